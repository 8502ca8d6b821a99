"""ALTER and DROP."""

from collections.abc import Iterable
from itertools import chain, pairwise

from msgspec.structs import replace

from nistor.model import Column, TableSchema
from nistor.sql.analysis.assignment import conform
from nistor.sql.analysis.context import Context
from nistor.sql.analysis.query import routines, tables
from nistor.sql.analysis.scope import Relation
from nistor.sql.analysis.script import ddl, layout, writes
from nistor.sql.analysis.targets import Kind
from nistor.sql.analysis.typecheck import Clashes
from nistor.sql.analysis.values import Record, shaped, type_of
from nistor.sql.names import qualify, temp_key
from nistor.sql.syntax.nodes import Literal, Name, NamedArgument
from nistor.sql.syntax.statements import (
    Alter,
    ColumnChange,
    CreateSchema,
    Drop,
    DropDataset,
    Statement,
    flatten,
    options_in,
)
from nistor.sql.types import UNKNOWN


def drop(context: Context, statement: Drop) -> None:
    parts, key = statement.name.parts, temp_key(statement.name.parts)
    if statement.kind == "routine":
        temporary = key in context.definitions
        context.definitions[routines.key_of(context, parts, temporary)] = None
    elif key in context.state.temp_tables:
        del context.state.temp_tables[key]
    else:
        name, known = tables.look_up(context, statement.name)
        # `DROP TABLE IF EXISTS stage` before making a temp table drops nothing permanent.
        if key is None or known:
            _drop_table(context, name, statement.kind)


def drop_dataset(context: Context, statement: DropDataset) -> None:
    context.dropped_datasets.add(_dataset(context, statement.name))


def any_case_datasets(context: Context, statements: Iterable[Statement]) -> tuple[str, ...]:
    """Those that the script makes case-insensitive."""
    return tuple(
        _dataset(context, action.name)
        for action in (statement.action for statement in flatten(statements))
        if isinstance(action, CreateSchema)
        for clause in action.clauses
        for option in clause.values
        if isinstance(option, NamedArgument) and option.name.lower() == "is_case_insensitive"
        if isinstance(option.value, Literal) and option.value.text.upper() == "TRUE"
    )


def _dataset(context: Context, name: Name) -> str:
    # A dataset takes the default project just as a table in it would.
    return qualify([*name.parts, "*"], context.defaults)[:-2]


def alter(context: Context, statement: Alter) -> None:
    context.clause = "alter"
    is_filtered = "require_partition_filter" in options_in(statement.clauses)
    if not (statement.changes or statement.new_name or is_filtered):
        return
    key = temp_key(statement.name.parts)
    if key and (table := tables.temp_table(context, statement.name)):
        row = _changed(context, table.row, statement)
        del context.state.temp_tables[key]
        key = statement.new_name.parts[-1].lower() if statement.new_name else key
        ddl.store_temp(context, key, replace(table, row=row, trails=frozenset((context.trail,))))
        return
    name, schema = tables.look_up(context, statement.name)
    if schema is None:
        tables.report_unknown(context, statement.name, name)
    folded: dict[str, tuple[Column, ...]] = {}
    if schema and not (context.bindings or statement.new_name):
        schema, folded = _folded(schema, statement)
    row = _changed(context, tables.stored_row(context, statement.name, name, schema), statement)
    if context.bindings:
        context.bindings.write(row, name)
    kind = schema.kind if schema else "table"
    if statement.new_name is not None:
        new_name = ".".join([*name.split(".")[:-1], statement.new_name.parts[-1]])
        context.trail.reads.add(name)
        context.trail.starred.add(name)
        ddl.define(context, new_name, kind, "replace", Relation(row), None)
        _drop_table(context, name, kind)
    elif is_filtered or any(c.action != "touch" or _frees(c) for c in statement.changes):
        into = writes.target(context, name, kind, "alter")
        into.schema = schema and _unfolded(
            _keeping_types(schema, ddl.schema_of(name, row, kind, schema.open), statement), folded
        )
        context.state.schemas[name] = into.schema
        into.reshaped = True
        for change in statement.changes:
            key = change.column.name.text.lower()
            if change.action in ("drop", "rename"):
                into.excluded |= {key}
            into.excluded -= {key if change.action == "add" else change.new_name.lower()}
            if change.action == "rename":
                into.rename(change.column.name.text, change.new_name)


def _folded(
    schema: TableSchema, statement: Alter
) -> tuple[TableSchema, dict[str, tuple[Column, ...]]]:
    """One stand-in for each run of columns that the statement does not name, and those runs.

    A table that a thousand migrations have widened then costs little more than a narrow one.
    """
    named = {change.column.name.parts[0].lower() for change in statement.changes}
    named |= {change.column.name.text.lower() for change in statement.changes}
    named |= {change.new_name.lower() for change in statement.changes}
    # One search of all the names is quicker than a look at each, and an added column is in none.
    listed = " ".join([column.name for column in schema.columns]).lower()
    searched = schema.columns if any(name and name in listed for name in named) else ()
    places = [at for at, column in enumerate(searched) if column.name.lower() in named]
    columns, runs = [], {}
    for last, place in pairwise([-1, *places, len(schema.columns)]):
        if run := schema.columns[last + 1 : place]:
            columns.append(Column(f"\0{place}", UNKNOWN))
            runs[columns[-1].name] = run
        columns += schema.columns[place : place + 1]
    return replace(schema, columns=tuple(columns)), runs


def _unfolded(schema: TableSchema, runs: dict[str, tuple[Column, ...]]) -> TableSchema:
    columns = (runs.get(column.name, (column,)) for column in schema.columns)
    return replace(schema, columns=tuple(chain.from_iterable(columns)))


def _keeping_types(old: TableSchema, new: TableSchema, statement: Alter) -> TableSchema:
    """Untouched columns stay exactly as they were declared."""
    changes = {change.column.name.text.lower(): change for change in statement.changes}
    before = {column.name.lower(): column for column in old.columns}
    before |= {
        c.new_name.lower(): before[key]
        for key, c in changes.items()
        if c.new_name and key in before
    }
    columns = []
    for column in new.columns:
        was, change = before.get(column.name.lower()), changes.get(column.name.lower())
        dtype = was.dtype if was and (change is None or change.action == "touch") else column.dtype
        is_required = was is not None and was.required and not (change and _frees(change))
        columns.append(Column(column.name, dtype, is_required))
    partition = layout.with_options(old.partition, statement.clauses)
    return replace(new, columns=tuple(columns), partition=partition)


def _frees(change: ColumnChange) -> bool:
    """After it, an INSERT may leave the column out."""
    return any(clause.keyword in ("DROP NOT NULL", "DEFAULT") for clause in change.column.clauses)


def _drop_table(context: Context, name: str, kind: Kind) -> None:
    writes.target(context, name, kind, "drop").schema = None
    context.state.schemas[name] = None


def _changed(context: Context, row: Record, statement: Alter) -> Record:
    for change in statement.changes:
        row = _add(context, row, change) if change.action == "add" else _edit(context, row, change)
    return row


def _add(context: Context, row: Record, change: ColumnChange) -> Record:
    name = change.column.name
    if ddl.is_required(change.column):
        message = f"Column {name.text} cannot be added as NOT NULL"
        context.report("invalid_sql", message, name.at, name.text)
    if name.text.lower() not in row.index:
        return Record(
            [*row.names, name.text], [*row.values, shaped(change.column.type, ddl.BLANK)], row.rest
        )
    if context.bindings and (value := row.get(name.text)):
        context.bindings.bind(name.parts[0], row.spelling(name.text), value)
    if not change.optional:
        context.report("duplicate_column", f"Column {name.text} already exists", name.at, name.text)
    return row


def _edit(context: Context, row: Record, change: ColumnChange) -> Record:
    name = change.column.name.parts[0]
    value = row.get(name)
    if value is None:
        if not change.optional:
            context.report("unknown_column", f"There is no column {name}", change.column.at, name)
        return row
    if not change.optional:
        context.refer(value.origins, change.column.at)
    if context.bindings:
        context.bindings.bind(name, row.spelling(name), value)
    layout.check_default(context, change.column, type_of(value))
    position = row.index.get(name.lower())
    if change.action == "drop":
        return row.without(frozenset((name.lower(),)))
    if position is None or len(change.column.name.parts) > 1:
        return row
    names, values = list(row.names), list(row.values)
    if change.action == "rename":
        names[position] = change.new_name
    elif change.action == "retype":
        values[position] = conform(value, change.column.type, Clashes(), "cast")
    return Record(names, values, row.rest)
