"""GoogleSQL types as trees: parsing, printing and leaves.

A scalar type is its name, with any parameters: `INT64`, `NUMERIC(10, 2)`, `RANGE<DATE>`.
"""

import re
from collections.abc import Sequence
from functools import lru_cache

from msgspec import Struct

from nistor.errors import InputError
from nistor.model import Column
from nistor.sql.keywords import RESERVED
from nistor.sql.limits import MAX_TYPE_DEPTH

UNKNOWN = "UNKNOWN"
# The type of a NULL that has not yet been given one.
NULL_TYPE = "NULL"


class ArrayType(Struct, frozen=True):
    element: Type


class StructType(Struct, frozen=True):
    # A field without a name has "".
    fields: tuple[tuple[str, Type], ...]


Type = str | ArrayType | StructType


class TypeTooDeepError(InputError):
    def __init__(self) -> None:
        super().__init__(f"More than {MAX_TYPE_DEPTH} levels in one type")


_SYNONYMS = {
    **dict.fromkeys(("INT", "INTEGER", "SMALLINT", "BIGINT", "TINYINT", "BYTEINT"), "INT64"),
    "FLOAT": "FLOAT64",
    "BOOLEAN": "BOOL",
    "DECIMAL": "NUMERIC",
    "BIGDECIMAL": "BIGNUMERIC",
}
_TOKEN = re.compile(
    r"""(?:--|\#)[^\n]*|/\*.*?\*/
    |(\w+|`[^`]*`|'{3}.*?'{3}|"{3}.*?"{3}|'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|\S)""",
    re.VERBOSE | re.DOTALL,
)
ATTRIBUTES = frozenset({"NOT", "COLLATE", "OPTIONS", "DEFAULT"})
_PLAIN_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


@lru_cache(maxsize=16_384)
def parse_type(text: str) -> Type:
    """Raises InputError if `text` is no type. NOT NULL, COLLATE and OPTIONS are passed over.

    >>> parse_type("array<struct<sku string not null>>")
    ArrayType(element=StructType(fields=(('sku', 'STRING'),)))
    """
    tokens = [token for token in _TOKEN.findall(text) if token]
    try:
        parsed, end = _parse([*tokens, ""], 0, 0)
    except TypeTooDeepError:
        raise
    except IndexError, ValueError:
        end = -1
    if end != len(tokens):
        raise InputError(f"{text[:80]!r} is not a GoogleSQL type")
    return parsed


def type_or_unknown(text: str) -> Type:
    try:
        return parse_type(text)
    except InputError:
        return UNKNOWN


def print_type(type_: Type) -> str:
    if isinstance(type_, str):
        return type_
    if isinstance(type_, ArrayType):
        return f"ARRAY<{print_type(type_.element)}>"
    fields = (
        f"{quote(name)} {print_type(inner)}" if name else print_type(inner)
        for name, inner in type_.fields
    )
    return f"STRUCT<{', '.join(fields)}>"


@lru_cache(maxsize=16_384)
def quote(name: str) -> str:
    return name if _PLAIN_NAME.fullmatch(name) and name.upper() not in RESERVED else f"`{name}`"


def leaves(columns: Sequence[Column]) -> list[tuple[str, str]]:
    """The path and type of every leaf. A column whose type cannot be read is one UNKNOWN leaf.

    >>> leaves([Column("items", "ARRAY<STRUCT<sku STRING>>")])
    [('items[].sku', 'STRING')]
    """
    return [
        (column.name + suffix, type_)
        for column in columns
        for suffix, type_ in _suffixes(column.dtype)
    ]


def field_name(name: str, position: int) -> str:
    """What BigQuery calls a struct's field in a table, even if the SQL gave it no name."""
    return name or f"_field_{position + 1}"


@lru_cache(maxsize=16_384)
def _suffixes(dtype: str) -> tuple[tuple[str, str], ...]:
    found: list[tuple[str, str]] = []

    def visit(path: str, type_: Type) -> None:
        if isinstance(type_, str):
            found.append((path, type_))
        elif isinstance(type_, ArrayType):
            visit(f"{path}[]", type_.element)
        else:
            for position, (name, inner) in enumerate(type_.fields):
                visit(f"{path}.{field_name(name, position)}", inner)

    visit("", type_or_unknown(dtype))
    return tuple(found)


def _parse(tokens: list[str], at: int, depth: int) -> tuple[Type, int]:
    name = tokens[at].strip("`").upper()
    if depth > MAX_TYPE_DEPTH:
        raise TypeTooDeepError
    if not name.isidentifier():
        raise ValueError
    at += 1
    parsed: Type = _SYNONYMS.get(name, name)
    if name in ("STRUCT", "RECORD", "TABLE") and tokens[at] == "<":
        parsed, at = _parse_fields(tokens, at + 1, depth)
    elif name in ("ARRAY", "RANGE") and tokens[at] == "<":
        inner, at = _parse(tokens, at + 1, depth + 1)
        if tokens[at] != ">":
            raise ValueError
        parsed = ArrayType(inner) if name == "ARRAY" else f"RANGE<{print_type(inner)}>"
        at += 1
    elif name in ("STRUCT", "RECORD", "ARRAY"):
        parsed = UNKNOWN
    elif tokens[at] == "(":
        end = tokens.index(")", at) + 1
        parsed, at = f"{parsed}{''.join(tokens[at:end]).replace(',', ', ')}", end
    if tokens[at].upper() in ATTRIBUTES:
        at = _skip_attributes(tokens, at)
    return parsed, at


def _parse_fields(tokens: list[str], at: int, depth: int) -> tuple[StructType, int]:
    fields = []
    while tokens[at] != ">":
        name, after = "", tokens[at + 1]
        if after not in (",", ">", "<", "(") and after.upper() not in ("NOT", "COLLATE"):
            name, at = tokens[at].strip("`"), at + 1
        inner, at = _parse(tokens, at, depth + 1)
        fields.append((name, inner))
        if tokens[at] == ",":
            at += 1
        elif tokens[at] != ">":
            raise ValueError
    return StructType(tuple(fields)), at + 1


def _skip_attributes(tokens: list[str], at: int) -> int:
    depth = 0
    while depth or tokens[at] not in (",", ">", ""):
        depth += (tokens[at] in ("(", "[")) - (tokens[at] in (")", "]"))
        at += 1
    return at
