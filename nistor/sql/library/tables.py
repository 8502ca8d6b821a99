"""Reads `tables.txt`: the tables whose columns Google decides, for when no catalog lists them."""

import re
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from importlib.resources import files

from nistor.model import Column, TableSchema
from nistor.sql.types import ArrayType, StructType, Type, parse_type, print_type

# Anybody may make a struct with the same one or two fields, such as `key` and `value`.
_TELLING_FIELDS = 3
_PLACEHOLDER = re.compile(r"\{[A-Za-z_]\w*\}")  # as in a table's id
_PREFIX = r"(?s:.*\.)?"


@lru_cache(maxsize=4096)
def well_known(name: str) -> TableSchema | None:
    """The schema is open, since Google adds columns.

    >>> well_known("shop.analytics_123.events_*").columns[0].name
    'event_date'
    >>> well_known("shop.analytics.events_*")
    """
    filled = _PLACEHOLDER.sub("0", name)
    for pattern, columns in _blocks() if _any_block().fullmatch(filled) else ():
        if pattern.fullmatch(filled):
            listed = (Column(field, print_type(type_)) for field, type_ in _row(columns).fields)
            return TableSchema(name, tuple(listed), open=True)
    return None


def is_well_known_struct(fields: Sequence[str]) -> bool:
    """Whether a struct with just these fields was most likely copied from such a table."""
    return tuple(fields) in _structs()


@cache
def _blocks() -> list[tuple[re.Pattern[str], str]]:
    found = []
    for block in files(__package__).joinpath("tables.txt").read_text("utf-8").split("\n\n"):
        lines = [line for line in block.splitlines() if not line.startswith("#")]
        if names := "|".join(line[2:] for line in lines if line.startswith("= ")):
            columns = " ".join(line for line in lines if not line.startswith("= "))
            found.append((re.compile(rf"{_PREFIX}(?:{names})"), columns))
    return found


@cache
def _any_block() -> re.Pattern[str]:
    names = (pattern.pattern.removeprefix(_PREFIX) for pattern, _ in _blocks())
    return re.compile(f"{_PREFIX}(?:{'|'.join(names)})")


def _row(columns: str) -> StructType:
    row = parse_type(f"STRUCT<{columns}>")
    assert isinstance(row, StructType)
    return row


@cache
def _structs() -> frozenset[tuple[str, ...]]:
    def within(type_: Type) -> Iterator[tuple[str, ...]]:
        if isinstance(type_, ArrayType):
            yield from within(type_.element)
        elif isinstance(type_, StructType):
            yield tuple(name for name, _ in type_.fields)
            for _, inner in type_.fields:
                yield from within(inner)

    types = (type_ for _, columns in _blocks() for _, type_ in _row(columns).fields)
    return frozenset(n for type_ in types for n in within(type_) if len(n) >= _TELLING_FIELDS)
