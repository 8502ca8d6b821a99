"""Reads `functions.txt`, whose heading explains its notation."""

import re
from collections.abc import Iterator
from functools import cache, lru_cache
from importlib.resources import files
from typing import cast

from msgspec import Struct

from nistor.sql.library.conversions import Need

_SIGNATURE = re.compile(r"(!?)\((.*?)\) (\S+)")
_FAMILY = re.compile(r"\b[NFSJDW]\b")
_SLOT = re.compile(r"(?:(\w+)(=>|=))?(.*?)(!?)(\?|\.\.\.)?")
_NEED = re.compile(r":(\w+)")
_KEYWORDS = re.compile(r"(INTERVAL|)<([a-z_]+)>")


class Slot(Struct, frozen=True):
    """One argument of a signature."""

    type: str
    optional: bool = False
    repeats: bool = False
    is_constant: bool = False
    name: str | None = None
    by_position: bool = True
    # What its type must allow.
    need: Need | None = None
    # For the types KEYWORD and STEP, which is `INTERVAL n part`.
    keywords: frozenset[str] = frozenset()

    @property
    def is_shared(self) -> bool:
        return self.type in ("T", "ARRAY<T>")


class Signature(Struct, frozen=True):
    slots: tuple[Slot, ...]
    result: str
    # No string may stand for a date or time in it.
    is_strict: bool


class Function(Struct, frozen=True):
    name: str
    kind: str  # scalar, aggregate or window
    # Its arguments can be had back from its result, at least in part.
    holds: bool
    signatures: tuple[Signature, ...]
    # The position of an argument that is a keyword such as DAY, whatever columns there are.
    keyword_at: int | None
    has_constants: bool


def names() -> list[str]:
    return list(_sections())


@cache
def _entries() -> dict[tuple[str, str], str]:
    """What follows each name, by section and name."""
    found: dict[tuple[str, str], str] = {}
    section = ""
    for line in files(__package__).joinpath("functions.txt").read_text("utf-8").splitlines():
        if line.startswith("["):
            section = line[1:-1]
        elif line and not line.startswith("#"):
            listed, _, text = line.partition(": ")
            found |= {(section, name): text for name in listed.split()}
    return found


@cache
def _sections() -> dict[str, str]:
    return {name: section for section, name in _entries() if " " in section}


@lru_cache(maxsize=2048)
def find(name: str) -> Function | None:
    return _function(name) if name in _sections() else None


@cache
def _function(name: str) -> Function:
    section = _sections()[name]
    kind, role = section.split()
    signatures = tuple(
        Signature(
            tuple(map(_slot, arguments.split(", "))) if arguments else (), result, bool(strict)
        )
        for written in _entries()[section, name].split(" | ")
        for strict, arguments, result in _SIGNATURE.findall(" ".join(_members(written)))
    )
    keywords = (i for i, slot in enumerate(signatures[0].slots) if slot.type == "KEYWORD")
    has_constants = any(slot.is_constant for each in signatures for slot in each.slots)
    return Function(name, kind, role == "holds", signatures, next(keywords, None), has_constants)


def _members(signature: str) -> list[str]:
    family = _FAMILY.search(signature)
    members = _entries()["families", family[0]].split() if family else [""]
    return [_FAMILY.sub(member, signature) for member in members]


def _slot(text: str) -> Slot:
    match = _SLOT.fullmatch(text)
    assert match
    name, arrow, type_, constant, count = match.groups()
    need, keywords = _NEED.search(type_), _KEYWORDS.fullmatch(type_)
    if keywords:
        type_ = "STEP" if keywords[1] else "KEYWORD"
    return Slot(
        _NEED.sub("", type_),
        optional=count == "?" or arrow == "=>",
        repeats=count == "...",
        is_constant=bool(constant),
        name=name,
        by_position=arrow != "=>",
        need=cast(Need, need[1]) if need else None,
        keywords=frozenset(_keywords(keywords[2]) if keywords else ()),
    )


def _keywords(name: str) -> Iterator[str]:
    for word in _entries()["keywords", name].split():
        yield from _keywords(word[1:-1]) if word.startswith("<") else (word,)
