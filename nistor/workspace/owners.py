"""Who owns an asset: by id pattern, by CODEOWNERS and by label."""

import fnmatch
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from nistor.text import read_text
from nistor.workspace.files import as_prefix, join, matcher

# GitHub's order, then GitLab's own place.
_PLACES = (".github/CODEOWNERS", "CODEOWNERS", "docs/CODEOWNERS", ".gitlab/CODEOWNERS")
_MAX_BYTES = 3_000_000
_SECTION = re.compile(r"\^?\[[^\]]+\](?:\[\d+\])?(?:\s+(.*))?")
_WORD = re.compile(r"(?:\\.|\S)+")

_Rule = tuple[int, Callable[[str], bool], tuple[str, ...]]  # line, pattern, owners


class _Rules:
    """The last matching rule wins. Rules are filed by folder, so that a path tries only a few."""

    def __init__(self) -> None:
        self._by_folder: dict[str, list[_Rule]] = {}

    def add(self, line: int, pattern: str, owners: tuple[str, ...]) -> None:
        anchored = "/" in pattern.rstrip("/")
        literal = re.split(r"[*?\[\\!]", pattern.lstrip("/"))[0] if anchored else ""
        rule = line, _path_matcher(pattern), owners
        self._by_folder.setdefault(literal.rpartition("/")[0], []).append(rule)

    def owners(self, path: str) -> tuple[str, ...]:
        folder = path
        rules: list[_Rule] = []
        while folder:
            folder = folder.rpartition("/")[0]
            rules += self._by_folder.get(folder, ())
        return next((owners for _, matches, owners in sorted(rules)[::-1] if matches(path)), ())


class Owners:
    def __init__(self, root: Path, by_pattern: Mapping[str, tuple[str, ...]]) -> None:
        self._by_id = [
            (re.compile(fnmatch.translate(pattern)).match, owners)
            for pattern, owners in by_pattern.items()
        ]
        self.codeowners = _find_codeowners(root.resolve())
        self._prefix, text = self.codeowners
        self._sections = _parse(text) if text else []

    def of(self, node_id: str, file: str | None) -> tuple[str, ...]:
        found = [owner for matches, owners in self._by_id if matches(node_id) for owner in owners]
        if file is not None and self._sections:
            path = join(self._prefix, file)
            found += (owner for rules in self._sections for owner in rules.owners(path))
        return tuple(dict.fromkeys(found))


def owners_from_labels(labels: Mapping[str, str], keys: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(labels[key] for key in keys if labels.get(key)))


def _find_codeowners(root: Path) -> tuple[str, str]:
    """The workspace's path as the nearest CODEOWNERS sees it, and that file's text."""
    folders = [root, *root.parents]
    top = next((i for i, folder in enumerate(folders) if (folder / ".git").exists()), 0)
    for folder in folders[: top + 1]:
        for place in _PLACES:
            if (folder / place).is_file():
                text = read_text(folder / place, _MAX_BYTES)
                return as_prefix(root.relative_to(folder).as_posix()), text
    return "", ""


def _parse(text: str) -> list[_Rules]:
    """Each of GitLab's `[sections]` has a winner of its own."""
    sections = [_Rules()]
    default: tuple[str, ...] = ()
    for number, raw in enumerate(text.splitlines()):
        line = re.sub(r"(^|\s)#.*", "", raw).strip()
        if section := _SECTION.fullmatch(line):
            sections.append(_Rules())
            default = tuple((section[1] or "").split())
        elif line:
            pattern, *owners = _WORD.findall(line)
            try:
                sections[-1].add(number, pattern, tuple(owners) or default)
            except ValueError, re.error:
                continue  # GitHub skips a line that it cannot read, too
    return sections


def _path_matcher(pattern: str) -> Callable[[str], bool]:
    matches = matcher([pattern])
    if not pattern.endswith("/*") or "**" in pattern:
        return matches
    # Unlike in .gitignore, `docs/*` stops at the folder's own files.
    depth = pattern.lstrip("/").count("/")
    return lambda path: path.count("/") == depth and matches(path)
