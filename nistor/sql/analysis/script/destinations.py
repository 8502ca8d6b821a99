"""Bare queries whose rows a tool sends to a table, as dbt does with a model's."""

from collections.abc import Sequence

from msgspec.structs import replace

from nistor.model import Column, Output, TableSchema
from nistor.sql.analysis.assignment import check_required, check_unknown, conform_by_name
from nistor.sql.analysis.context import Context
from nistor.sql.analysis.query import tables
from nistor.sql.analysis.scope import Relation
from nistor.sql.analysis.script import ddl, writes
from nistor.sql.analysis.targets import Mode
from nistor.sql.analysis.typecheck import Clashes
from nistor.sql.analysis.values import Record, fields, type_of
from nistor.sql.library.conversions import SCALARS
from nistor.sql.syntax.nodes import Name
from nistor.sql.types import (
    UNKNOWN,
    ArrayType,
    StructType,
    Type,
    leaves,
    print_type,
    type_or_unknown,
)


def send(context: Context, relation: Relation, output: Output, at: int) -> None:
    context.clause = "create" if output.mode == "replace" else "insert"
    name, known = tables.look_up(context, Name(output.table.split("."), at=at))
    if output.by_ddl:
        ddl.check_names(context, relation, at)
    relation = replace(relation, row=ddl.named(context, relation, at))
    if output.contract:
        context.report_clashes(
            _breaches(relation.columns, output.contract), "The contract", at, None
        )
    if output.mode == "replace" or known is None:
        mode: Mode = "replace" if output.mode == "replace" else "create"
        ddl.define(context, name, output.kind, mode, relation, known)
    else:
        _append(context, relation, output, known, at)


def _breaches(row: Record, contract: Sequence[Column]) -> Clashes:
    """A contract may give a struct whole, or by its fields, whose names then have dots."""
    given, wanted = (
        {path.lower().replace("[]", ""): type_.partition("(")[0] for path, type_ in leaves(columns)}
        for columns in (ddl.schema_of("", row, "table", False).columns, contract)
    )
    clashes = Clashes()
    for path in sorted(given.keys() | wanted.keys()):
        ours, theirs = given.get(path), wanted.get(path)
        if ours in SCALARS and theirs in SCALARS and ours != theirs:
            clashes.add("type_mismatch", f"{path} must be {theirs}, not {ours}", path)
        elif theirs is None and not _may_hold(wanted, path):
            clashes.add("column_mismatch", f"it does not list {path}", path)
        elif (
            ours is None and not _may_hold(given, path) and not row.may_have(path.partition(".")[0])
        ):
            clashes.add("column_mismatch", f"the query has no column {path}", path)
    return clashes


def _may_hold(types: dict[str, str], path: str) -> bool:
    """Whether it has fields of the path, or a struct around it whose fields are not known."""
    inner = [each for each in types if each.startswith(f"{path}.")]
    parents = (
        each for each, type_ in types.items() if type_ == UNKNOWN and path.startswith(f"{each}.")
    )
    return bool(inner) or any(
        not any(other.startswith(f"{each}.") for other in types) for each in parents
    )


def _append(
    context: Context, relation: Relation, output: Output, known: TableSchema, at: int
) -> None:
    given, clashes = relation.columns, Clashes()
    if context.bindings:
        context.bindings.write(given, known.name)
    new = given.without(frozenset(column.name.lower() for column in known.columns))
    schema = known
    if output.new_columns in ("add", "add_nested") and not known.open:
        columns = known.columns
        if output.new_columns == "add_nested":
            columns = tuple(_widened(column, given) for column in columns)
        schema = replace(known, columns=columns + ddl.schema_of("", new, "table", False).columns)
    into = writes.target(context, known.name, output.kind, "modify" if schema == known else "alter")
    if schema != known:
        into.schema = context.state.schemas[known.name] = schema
    type_ = tables.row_type(schema)
    if known.open:
        type_ = StructType((*type_.fields, *((column, UNKNOWN) for column in new.names)))
    elif output.new_columns == "ignore":
        given = given.without(frozenset(new.index))
    stored = tables.row_of(known.name, known)
    for name, value in fields(given):
        if (column := stored.get(name)) is not None:
            check_unknown(value, column, clashes)
    row = conform_by_name(given, type_, clashes, "", output.strict)
    assert isinstance(row, Record)
    if not output.strict:
        check_required(known, row.names, clashes)
    context.report_clashes(clashes, known.name, at, None)
    made_at = dict(zip(map(str.lower, relation.columns.names), relation.positions, strict=False))
    positions = [made_at.get(column.lower(), at) for column in row.names]
    writes.record(context, into, row, relation.sides, relation.ordering, positions)
    if known.open:
        writes.pass_on(into, relation.columns)


def _widened(column: Column, row: Record) -> Column:
    """With the fields that the row's column of that name has beyond its own."""
    value, old = row.get(column.name), type_or_unknown(column.dtype)
    new = _with_fields(old, type_of(value)) if value else old
    return column if new == old else replace(column, dtype=print_type(new))


def _with_fields(old: Type, new: Type) -> Type:
    if isinstance(old, ArrayType) and isinstance(new, ArrayType):
        return ArrayType(_with_fields(old.element, new.element))
    if not isinstance(old, StructType) or not isinstance(new, StructType):
        return old
    others = {name.lower(): (name, inner) for name, inner in new.fields}
    kept = [
        (name, _with_fields(inner, others.pop(name.lower(), ("", inner))[1]))
        for name, inner in old.fields
    ]
    return StructType((*kept, *others.values()))
