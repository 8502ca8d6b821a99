"""Matches asset ids: against a caller's patterns, and against an id that was mistyped."""

import difflib
from collections.abc import Iterable, Sequence

import re2

from nistor.errors import InputError, NotFoundError
from nistor.store.database import Generation

MAX_PATTERNS = 20
MAX_PATTERN_LENGTH = 512

_NEAR_CANDIDATES = 300
_OPTIONS = re2.Options()
_OPTIONS.log_errors = False
_OPTIONS.never_capture = True


class Patterns:
    """RE2 runs in linear time, whatever the pattern. Errors name `parameter`."""

    def __init__(self, patterns: Sequence[str], parameter: str = "exclude_patterns") -> None:
        if len(patterns) > MAX_PATTERNS:
            raise InputError(f"{parameter}: at most {MAX_PATTERNS} patterns")
        # An empty form field would otherwise exclude everything.
        self._compiled = [_compile(pattern, parameter) for pattern in patterns if pattern]

    def __bool__(self) -> bool:
        return bool(self._compiled)

    def matching(self, ids: Iterable[str]) -> set[str]:
        if not self._compiled:
            return set()
        return {id_ for id_ in ids if any(pattern.search(id_) for pattern in self._compiled)}


def _compile(pattern: str, parameter: str) -> re2._Regexp:
    if len(pattern) > MAX_PATTERN_LENGTH:
        raise InputError(f"{parameter}: at most {MAX_PATTERN_LENGTH} characters each")
    try:
        return re2.compile(pattern, _OPTIONS)
    except re2.error as error:
        cause = error.args[0].decode(errors="replace") if error.args else ""
        raise InputError(f"{parameter}: {pattern!r} is not RE2 syntax: {cause}") from None


def not_found(graph: Generation, node_id: str) -> NotFoundError:
    unknown = f"no node has the id {node_id[:300]!r}"
    if not graph.number:
        return NotFoundError(f"{unknown}: no compile has been published to this database")
    text = node_id.lower().strip("` ")[:300]
    name = text.replace(":", ".").rpartition(".")[2]
    candidates: dict[str, str] = {}
    # A typo leaves one end of the name whole.
    for part in dict.fromkeys((name, name[:4], name[-4:], text[: -len(name)] or text)):
        if part:
            rows = graph.value(
                "read/search_assets", longest=part, words=[], text=name, candidates=_NEAR_CANDIDATES
            )
            candidates |= {row[0].lower(): row[0] for row in rows}
    named = sorted(key for key in candidates if name and key.endswith((f".{name}", f":{name}")))
    close = difflib.get_close_matches(text, candidates, n=5)
    near = [candidates[key] for key in dict.fromkeys([*named[:3], *close])]
    return NotFoundError(unknown, near[:5])
