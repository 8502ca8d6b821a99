"""Edits a name that a template gives to a macro, as in `{{ not_null(["postcode"]) }}`."""

import re
from collections.abc import Collection, Iterator

from nistor.rename.patch import Edit
from nistor.rename.renaming import Renaming
from nistor.sql.syntax.tokens import STRING, tokenize

_TAG = re.compile(r"\{\{.*?\}\}", re.DOTALL)
_TEXT = re.compile(r"""'(?:\\.|[^'\\])*+'|"(?:\\.|[^"\\])*+\"""", re.DOTALL)
_RAISES = re.compile(r"\bERROR\s*\(|\bASSERT\b", re.IGNORECASE)


def argument_edits(source: str, lines: Collection[int], renaming: Renaming) -> Iterator[Edit]:
    """A guess: the name in each string of the tags on these lines."""
    word = re.compile(rf"(?<![\w@'\"]){re.escape(renaming.old)}(?![\w('\"])", re.IGNORECASE)
    for tag in _TAG.finditer(source):
        first = source.count("\n", 0, tag.start()) + 1
        if any(first <= line <= first + tag[0].count("\n") for line in lines):
            for text in _TEXT.finditer(source, *tag.span()):
                for found in word.finditer(text[0][1:-1]):
                    at = text.start() + 1 + found.start()
                    yield Edit(at, at + len(renaming.old), renaming.new)


def is_as_meant(rendered: str, meant: str, writes: bool) -> bool:
    """A macro may put the name in a string too. Only in a data check is that just a message."""

    def code(sql: str) -> list[str]:
        pairs = zip(*tokenize(sql), strict=True)
        return [kind if kind == STRING else token.text for token, kind in pairs]

    is_check = not writes and bool(_RAISES.search(meant))
    return rendered == meant or (is_check and code(rendered) == code(meant))
