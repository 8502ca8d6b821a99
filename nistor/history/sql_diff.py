"""Shows where two texts of a script differ. Whether that matters is for their trees to say."""

import difflib
import re
from collections.abc import Collection
from typing import NamedTuple

from nistor.estate.facts import Facts

_MAX_DIFF_LINES = 400
_MAX_LINE_LENGTH = 500
_MAX_EXCERPT = 1000


class Excerpt(NamedTuple):
    before: str | None
    after: str | None
    line: int | None  # in the later file, unless only a routine differs


class SqlDiff:
    """The routines that a script calls count as part of its text, after its own lines."""

    def __init__(self, old: Facts, new: Facts) -> None:
        self._script = new.script
        self._old, self._new = _lines(old), _lines(new)
        old_keys, new_keys = (
            ["".join(line.lower().split()) for line in text] for text in (self._old, self._new)
        )
        blocks = difflib.SequenceMatcher(None, old_keys, new_keys).get_opcodes()
        if all(tag == "equal" for tag, *_ in blocks):  # as when a literal changes its case
            blocks = difflib.SequenceMatcher(None, self._old, self._new).get_opcodes()
        self._blocks = [block[1:] for block in blocks if block[0] != "equal"]

    def unified(self) -> str:
        lines = list(difflib.unified_diff(self._old, self._new, n=2, lineterm=""))[2:]
        shown = [line[:_MAX_LINE_LENGTH] for line in lines[:_MAX_DIFF_LINES]]
        more = len(lines) - len(shown)
        return "\n".join([*shown, *[f"@@ {more:,} more lines @@"] * bool(more)])

    def excerpt(self, explained: Collection[int | None] = (), naming: str = "") -> Excerpt:
        """The lines that differ, less those of the file that other changes have `explained`.

        If some of them name the column `naming`, only those are given.
        """
        blocks = [
            (old_start, old_end, start, end)
            for old_start, old_end, start, end in self._blocks
            if _code(self._old[old_start:old_end]) or _code(self._new[start:end])
        ] or self._blocks
        blocks = [
            block
            for block in blocks
            if not any(self._file_line(index) in explained for index in range(*block[2:]))
        ] or blocks
        if name := naming.rpartition(".")[2].removesuffix("[]"):
            word = re.compile(rf"\b{re.escape(name)}\b", re.IGNORECASE)
            blocks = [b for b in blocks if any(map(word.search, self._new[b[2] : b[3]]))] or blocks
        before = _code([line for start, end, _, _ in blocks for line in self._old[start:end]])
        after = _code([line for _, _, start, end in blocks for line in self._new[start:end]])
        return Excerpt(before, after, self._file_line(blocks[0][2]) if blocks else None)

    def _file_line(self, index: int) -> int | None:
        if not self._script or index > self._script.sql.count("\n") + 1:
            return None
        return self._script.file_line(index + 1)


def _lines(facts: Facts) -> list[str]:
    texts = [facts.script.sql if facts.script else "", *(each.sql for each in facts.routines)]
    return [line.rstrip() for line in "\n\n".join(texts).rstrip().split("\n")]


def _code(lines: list[str]) -> str | None:
    kept = (line for line in map(str.strip, lines) if line and not line.startswith(("--", "#")))
    return "\n".join(kept)[:_MAX_EXCERPT] or None
