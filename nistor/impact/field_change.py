"""A change to one field. One that BigQuery would refuse is refused, as no verdict could hold."""

import difflib
import re
from typing import Literal

from msgspec import Struct

from nistor.errors import InputError
from nistor.impact.schema_diff import Field, edited
from nistor.model import TableSchema
from nistor.sql.types import UNKNOWN, ArrayType, StructType, Type, parse_type, print_type

PLAIN_TYPES = (
    *("BOOL", "INT64", "FLOAT64", "NUMERIC", "BIGNUMERIC", "STRING", "BYTES", "JSON", "GEOGRAPHY"),
    *("DATE", "DATETIME", "TIME", "TIMESTAMP", "INTERVAL"),
    *("RANGE<DATE>", "RANGE<DATETIME>", "RANGE<TIMESTAMP>"),
)
_WITH_LENGTH = re.compile(r"(?:STRING|BYTES)\(0*[1-9][0-9]{0,18}\)")
_DECIMAL = re.compile(r"(NUMERIC|BIGNUMERIC)\(([0-9]{1,3})(?:, ([0-9]{1,3}))?\)")
_DIGITS = {"NUMERIC": (29, 9), "BIGNUMERIC": (38, 38)}  # the most before and after the point

_UNUSED_NAME = "renamed_field_"
_MAX_NAME_LENGTH = 300
_NOT_IN_A_NAME = frozenset('!"$()*,./;?@[\\]^`{}~')


ChangeKind = Literal["drop", "rename", "retype", "values"]


class FieldChange(Struct, frozen=True):
    node_id: str
    column_name: str
    change: ChangeKind = "drop"
    new_name: str | None = None
    # Without one, the field becomes a STRING, or an INT64 if it is a STRING.
    new_type: str | None = None

    def validate(self) -> None:
        if self.new_name:
            if self.change != "rename":
                raise InputError("new_name goes with change=rename")
            check_name(self.new_name)
        if self.new_type:
            if self.change != "retype":
                raise InputError("new_type goes with change=retype")
            check_type(self.new_type)

    def applied_to(self, schema: TableSchema) -> TableSchema:
        return edited(schema, self.column_name, self._edit)

    def _edit(self, field: Field) -> Field | None:
        if self.change == "rename":
            return self.new_name or _UNUSED_NAME + field[0], field[1]
        if self.change == "retype":
            new = parse_type(self.new_type or "")
            element = self.column_name.endswith("[]") and not isinstance(new, ArrayType)
            return field[0], ArrayType(new) if element else new
        return None


def check_name(name: str) -> None:
    if len(name) > _MAX_NAME_LENGTH or not name.strip():
        raise InputError(f"new_name: a column's name has 1 to {_MAX_NAME_LENGTH} characters")
    for character in name:
        if character in _NOT_IN_A_NAME or not character.isprintable():
            raise InputError(f"new_name: give one name; a column's cannot hold {character!r}")


def check_type(text: str) -> None:
    try:
        _check(parse_type(text))
    except InputError as error:
        raise InputError(f"new_type: {error}") from None


def _check(type_: Type) -> None:
    if isinstance(type_, StructType):
        for _, inner in type_.fields:
            _check(inner)
    elif isinstance(type_, ArrayType):
        if isinstance(type_.element, ArrayType):
            raise InputError(
                f"{print_type(type_)[:80]} is an array of arrays; put a STRUCT between"
            )
        _check(type_.element)
    elif type_ == UNKNOWN:
        raise InputError("give the whole type, such as ARRAY<INT64> or STRUCT<id INT64>")
    elif not _is_scalar(type_):
        near = difflib.get_close_matches(type_[:80], (*PLAIN_TYPES, "INTEGER", "BOOLEAN"), n=1)
        hint = f"; did you mean {near[0]}?" if near else ""
        raise InputError(f"{type_[:80]!r} is not a GoogleSQL type{hint}")


def _is_scalar(name: str) -> bool:
    if decimal := _DECIMAL.fullmatch(name):
        precision, scale = int(decimal[2]), int(decimal[3] or 0)
        before, after = _DIGITS[decimal[1]]
        return scale <= after and max(1, scale) <= precision <= scale + before
    return name in PLAIN_TYPES or bool(_WITH_LENGTH.fullmatch(name))
