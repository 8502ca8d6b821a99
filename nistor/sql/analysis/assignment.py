"""Gives a value the type of the column, variable or parameter that receives it."""

from collections.abc import Iterable
from typing import Literal

from msgspec.structs import replace

from nistor.model import TableSchema
from nistor.sql.analysis.flow import computed
from nistor.sql.analysis.typecheck import Clash, Clashes, check_literal, is_known
from nistor.sql.analysis.values import (
    NOTHING,
    Array,
    Record,
    Scalar,
    Value,
    by_position,
    describe,
    fields,
    inside,
    scalars,
    shaped,
)
from nistor.sql.library.conversions import SCALARS, assignable, castable
from nistor.sql.types import NULL_TYPE, UNKNOWN, ArrayType, StructType, Type, print_type
from nistor.sql.unchecked import ASSIGNMENT

# The elements of an array keep their types, unless they are literals.
Conversion = Literal["coerce", "cast", "keep", "cast elements"]


def conform(value: Value, type_: Type, clashes: Clashes, how: Conversion = "coerce") -> Value:
    """Struct fields match by position, and take the names that `type_` gives them."""
    if type_ == UNKNOWN:
        return value
    if isinstance(value, Scalar):
        if isinstance(type_, str):
            type_ = type_.partition("(")[0]
            if value.type != type_:
                _check_scalar(value, type_, clashes, how)
            if value.type == type_ and not value.literal:
                return value
            return replace(value, type=type_, loose=NOTHING, literal=False, constant=None)
        if value.type == UNKNOWN and isinstance(type_, ArrayType):
            return Array(conform(inside(value, None), type_.element, clashes), value.origins)
    elif isinstance(value, Array) and isinstance(type_, ArrayType):
        how = "cast elements" if how.startswith("cast") else "keep"
        return Array(conform(value.element, type_.element, clashes, how), value.origins)
    elif isinstance(value, Record) and isinstance(type_, StructType):
        return _conform_record(value, type_, clashes, how)
    if describe(value) not in (UNKNOWN, NULL_TYPE):
        wanted = type_ if isinstance(type_, str) else print_type(type_).partition("<")[0]
        _refuse(describe(value), wanted, clashes, how)
    return _spread(value, type_)


def check_required(table: TableSchema | None, filled: Iterable[str], clashes: Clashes) -> None:
    given = {name.lower() for name in filled}
    for column in table.columns if table else ():
        if column.required and column.name.lower() not in given:
            message = f"{column.name} is NOT NULL and has no default, so it needs a value"
            clashes.add("column_mismatch", message, column.name)


def check_unknown(value: Value, column: Value, clashes: Clashes) -> None:
    """Notes an assignment to a column in which the type of either side is not known whole."""
    if isinstance(value, Scalar) and isinstance(column, Scalar):
        if not (is_known(value) and is_known(column)):
            clashes.doubt([value, column], ASSIGNMENT, settled=True)
    elif not all(map(is_known, [*scalars(value), *scalars(column)])):
        clashes.doubt([value, column])


def _check_scalar(value: Scalar, type_: str, clashes: Clashes, how: Conversion) -> None:
    if how.startswith("cast"):
        fits = castable(value.type, type_)
    else:
        is_kept = how == "keep" and not value.literal and value.type in SCALARS and type_ in SCALARS
        fits = assignable(value, type_) and not is_kept
    if not fits:
        _refuse(value.type, type_, clashes, how)
    elif how == "cast elements" and not value.literal:
        # BigQuery's docs let an array be cast only to its own type. Its analyser allows more.
        clashes.doubt([value])
    elif value.constant is not None and how != "cast":
        check_literal(value, type_, [value], clashes)


def _refuse(given: str, wanted: str, clashes: Clashes, how: Conversion) -> None:
    is_cast = how.startswith("cast")
    message = (
        f"Invalid cast from {given} to {wanted}"
        if is_cast
        else f"{given} cannot be assigned to {wanted}"
    )
    clashes.add("type_mismatch", message)


def conform_by_name(value: Value, type_: Type, clashes: Clashes, path: str, strict: bool) -> Value:
    """As a query's rows are appended to a table. If not `strict`, the table may have more."""
    if isinstance(value, Array) and isinstance(type_, ArrayType):
        element = conform_by_name(value.element, type_.element, clashes, path, strict)
        return Array(element, value.origins)
    if isinstance(value, Scalar) and value.loose and not isinstance(type_, str):
        return declared_shape(value, type_)
    if not isinstance(value, Record) or not isinstance(type_, StructType):
        found = Clashes()
        conformed = conform(value, type_, found)
        clashes += [Clash(each.code, f"{path}: {each.message}", path) for each in found]
        return conformed
    prefix = f"{path}." if path else ""
    wanted = {name.lower() for name, _ in type_.fields}
    for name in value.names:
        if name.lower() not in wanted:
            clashes.add("column_mismatch", f"The table has no column {prefix}{name}", prefix + name)
    names, values = [], []
    for name, inner in type_.fields:
        if (given := value.get(name)) is not None:
            names.append(name)
            values.append(conform_by_name(given, inner, clashes, prefix + name, strict))
        elif strict:
            clashes.add("column_mismatch", f"The query has no column {prefix}{name}", prefix + name)
    return Record(names, values, None, value.origins)


def declared_shape(value: Value, type_: Type) -> Value:
    """`value`, with what the SQL leaves unknown of its type taken from the declared one."""
    if isinstance(value, Array):
        if isinstance(type_, ArrayType):
            return Array(declared_shape(value.element, type_.element), value.origins)
        return value
    if isinstance(value, Record):
        return _declared_record(value, type_) if isinstance(type_, StructType) else value
    if value.type not in (UNKNOWN, NULL_TYPE) or type_ == UNKNOWN:
        return value
    if isinstance(type_, str):
        return replace(value, type=type_.partition("(")[0], loose=NOTHING)
    if not value.loose:
        return _spread(value, type_)
    if isinstance(type_, ArrayType):
        return Array(declared_shape(inside(value, None), type_.element), value.origins)
    values = [declared_shape(inside(value, name), inner) for name, inner in type_.fields]
    return Record([name for name, _ in type_.fields], values, None, value.origins)


def _declared_record(record: Record, type_: StructType) -> Record:
    declared = {name.lower(): inner for name, inner in type_.fields}
    columns = [
        (name, declared_shape(value, declared.get(name.lower(), UNKNOWN)))
        for name, value in fields(record)
    ]
    if record.rest:
        columns += [
            (name, declared_shape(inside(record.rest.row, name), inner))
            for name, inner in type_.fields
            if name.lower() not in record.index and record.may_have(name.lower())
        ]
        # Only the declaration knows where the unknown columns stand.
        order = {key: position for position, key in enumerate(declared)}
        columns.sort(key=lambda column: order.get(column[0].lower(), len(order)))
    names, values = [name for name, _ in columns], [value for _, value in columns]
    return Record(names, values, None, record.origins)


def _conform_record(record: Record, type_: StructType, clashes: Clashes, how: Conversion) -> Record:
    given, count = len(record.values), len(type_.fields)
    values = record.values
    if record.rest or given != count:
        if given > count or not record.rest:
            clashes.add("column_mismatch", f"{given} fields do not line up with {count}")
        values = by_position(record, count)
    conformed = [
        conform(value, inner, clashes, how)
        for value, (_, inner) in zip(values, type_.fields, strict=True)
    ]
    return Record([name for name, _ in type_.fields], conformed, None, record.origins)


def _spread(value: Value, type_: Type) -> Value:
    expression = value.expression if isinstance(value, Scalar) else None
    return shaped(type_, replace(computed(UNKNOWN, [value]), expression=expression))
