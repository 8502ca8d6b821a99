"""CREATE of tables and views, and the result of a bare query."""

from collections.abc import Sequence

from msgspec.structs import replace

from nistor.model import Column, Partitioning, TableSchema
from nistor.sql.analysis.assignment import conform, declared_shape
from nistor.sql.analysis.context import Context
from nistor.sql.analysis.query import tables
from nistor.sql.analysis.query.resolution import note_whole_row
from nistor.sql.analysis.scope import Relation, Scope
from nistor.sql.analysis.script import layout, writes
from nistor.sql.analysis.state import TempTable, either_by_name
from nistor.sql.analysis.targets import Mode
from nistor.sql.analysis.typecheck import Clashes
from nistor.sql.analysis.values import (
    NOTHING,
    UNTRACED,
    Record,
    Rest,
    Scalar,
    Value,
    by_position,
    fields,
    shaped,
    type_of,
    union,
)
from nistor.sql.names import temp_key
from nistor.sql.result import RESULT
from nistor.sql.syntax.nodes import Call, Cte, Name, Parameter, Query, Table, walk
from nistor.sql.syntax.placeholders import RUN_TIME
from nistor.sql.syntax.statements import ColumnDefinition, CreateTable, TableKind
from nistor.sql.types import UNKNOWN, StructType, Type, print_type

# A column that nothing has been written to. Adding rows to it leaves a copy a copy.
BLANK = Scalar(UNKNOWN, wrappers=NOTHING)

INGESTION = Record(
    ["_PARTITIONTIME", "_PARTITIONDATE"],
    [replace(BLANK, type=type_) for type_ in ("TIMESTAMP", "DATE")],
)


def create(context: Context, statement: CreateTable) -> None:
    relation = _contents(context, statement)
    context.clause = "create"
    _check_query(context, statement, relation)
    row = named(context, relation, statement.name.at)
    relation = replace(relation, row=row)
    key = temp_key(statement.name.parts)
    is_temp = key in context.state.temp_tables and not context.defaults.dataset
    if key and (statement.temporary or is_temp or len(statement.name.parts) == 2):
        layout.check(context, statement, own_scope(Relation(row), None))
        _create_temp(context, key, statement, relation)
        return
    name, known = tables.look_up(context, statement.name)
    if known and statement.external and statement.if_missing and not statement.columns:
        into = writes.target(context, name, "table", "modify")
        writes.record(context, into, _empty(tables.row_type(known), UNTRACED), NOTHING)
        return
    mode: Mode = "create" if statement.if_missing else "replace"
    row = define(context, name, statement.kind, mode, relation, known, statement)
    if context.bindings:
        row = context.bindings.read(row, name, statement.name.at)
    layout.check(context, statement, own_scope(Relation(row), None))


def define(
    context: Context,
    name: str,
    kind: TableKind,
    mode: Mode,
    relation: Relation,
    known: TableSchema | None,
    statement: CreateTable | None = None,
) -> Record:
    """Gives a permanent table the relation's schema and rows."""
    row, positions = relation.columns, relation.positions
    is_open = row.rest is not None
    if context.bindings:
        context.bindings.write(row, name)
    if known is not None:
        if is_open:
            positions, is_open = (), known.open
        row = _completed(row, known)
    into = writes.target(context, name, kind, mode)
    schema = schema_of(name, row, kind, is_open)
    if statement:
        schema = _as_declared(schema, statement)
    if kind == "view" and context.unfiltered:
        schema = replace(schema, partition=_passed_on(context, row))
    if mode == "replace" or into.schema is None:
        into.schema = schema
        into.excluded = row.rest.excluded.difference(row.index) if row.rest else NOTHING
    if mode == "replace" or known is None:
        context.state.schemas[name] = schema
    writes.record(context, into, row, relation.sides, relation.ordering, positions)
    if is_open:
        writes.pass_on(into, relation.columns)
    return Record(row.names, row.values, Rest(UNTRACED) if is_open else None)


def _check_query(context: Context, statement: CreateTable, relation: Relation) -> None:
    """What a bare query may do, and that of a CREATE may not."""
    if statement.if_missing and "OR REPLACE" in statement.keywords:
        message = "OR REPLACE cannot go with IF NOT EXISTS"
        context.report("invalid_sql", message, statement.name.at)
    if statement.query is None:
        return
    check_names(context, relation, statement.name.at)
    if statement.kind != "table":
        check_view(context, statement.query)
        _check_lasting(context, statement.query)


def _check_lasting(context: Context, query: Query) -> None:
    """A view outlives its script, and so all that is temporary."""
    temp_tables = context.state.temp_tables
    if not (temp_tables or context.definitions):
        return
    ctes = {node.name.lower() for node in walk(query) if isinstance(node, Cte)}
    for node in walk(query):
        if isinstance(node, Table):
            is_temp = temp_key(node.name.parts) in temp_tables.keys() - ctes
        elif isinstance(node, Call):
            definition = context.definitions.get(node.name.text.lower())
            is_temp = bool(definition and definition.routine.temporary)
        else:
            continue
        if is_temp:
            message = f"A view cannot use {node.name.text}, which is temporary"
            context.report("invalid_sql", message, node.name.at, node.name.text)


def check_names(context: Context, relation: Relation, at: int) -> None:
    names = relation.columns.names
    if "" in names and not relation.is_value_table:
        position = names.index("")
        message = f"Columns must be named, but column {position + 1} has no name"
        at = relation.positions[position] if relation.positions else at
        context.report("invalid_sql", message, at)


def check_view(context: Context, query: Query) -> None:
    for node in walk(query) if "@" in context.sql else ():
        # A template's placeholder for a value is read as a parameter.
        if isinstance(node, Parameter) and node.name.isidentifier():
            message = f"A view cannot use the query parameter @{node.name}"
            context.report("invalid_sql", message, node.at, f"@{node.name}")


def is_required(column: ColumnDefinition) -> bool:
    keywords = [clause.keyword for clause in column.clauses]
    return "NOT NULL" in keywords and not any(
        k.startswith(("DEFAULT", "GENERATED")) for k in keywords
    )


def _as_declared(schema: TableSchema, statement: CreateTable) -> TableSchema:
    required = {each.name.text for each in statement.columns if is_required(each)}
    columns = tuple(replace(c, required=True) if c.name in required else c for c in schema.columns)
    return replace(schema, columns=columns, partition=layout.partitioning(statement.clauses))


def _passed_on(context: Context, row: Record) -> Partitioning | None:
    """A view may leave the filter that its table needs to those who read it."""
    shown = [
        (place, name)
        for name, value in fields(row)
        if isinstance(value, Scalar)
        for each in value.inputs
        if (place := (each.table, each.path.lower())) in context.unfiltered
    ]
    for place, _ in shown:
        context.unfiltered.pop(place, None)
    # With several columns that would do, the filter could be on any.
    return Partitioning(shown[0][1].lower(), "", needs_filter=True) if len(shown) == 1 else None


def show(context: Context, relation: Relation) -> None:
    """Makes a query the script's result. BigQuery numbers a name that comes again."""
    row = relation.columns
    names, seen = [], set()
    for name in _column_names(row.names):
        unique, count = name, 0
        while unique.lower() in seen:
            count += 1
            unique = f"{name}_{count}"
        seen.add(unique.lower())
        names.append(unique)
    row = Record(names, row.values, Rest(UNTRACED) if context.frame.is_partly_known else row.rest)
    into = writes.target(context, RESULT, "result", "replace")
    schema = schema_of(RESULT, row, "table", row.rest is not None)
    into.schema = None if into.rows and schema != into.schema else schema
    writes.record(context, into, row, relation.sides, relation.ordering, relation.positions)
    writes.pass_on(into, row)


def schema_of(name: str, row: Record, kind: TableKind, is_open: bool) -> TableSchema:
    columns = map(Column, row.names, map(dtype_of, row.values), strict=False)
    return TableSchema(name, tuple(columns), "table" if kind == "table" else "view", is_open)


def dtype_of(value: Value) -> str:
    return print_type(type_of(value))


def store_temp(context: Context, key: str, table: TempTable) -> None:
    if context.inner_graph:
        cut = context.inner_graph.cut(
            "temp_table", key, Relation(table.row, False, table.sides), context.trail
        )
        table = replace(table, row=cut.columns, sides=cut.sides)
    context.state.temp_tables[key] = table


def emptied(row: Record, leaf: Scalar = BLANK) -> Record:
    blank = _empty(StructType(tuple(zip(row.names, map(type_of, row.values), strict=True))), leaf)
    return Record(blank.names, blank.values, row.rest and Rest(leaf))


def _empty(type_: StructType, leaf: Scalar) -> Record:
    return Record([name for name, _ in type_.fields], [shaped(t, leaf) for _, t in type_.fields])


def _completed(row: Record, known: TableSchema) -> Record:
    if not row.rest and not any(UNKNOWN in dtype_of(value) for value in row.values):
        return row
    completed = declared_shape(row, tables.row_type(known))
    assert isinstance(completed, Record)
    return completed


def _contents(context: Context, statement: CreateTable) -> Relation:
    if statement.query is not None:
        relation = context.query(statement.query, Scope())
    elif statement.model is not None:
        context.clause = "from"
        _, relation = tables.read(context, statement.model.name)
        note_whole_row(context, relation.columns)
        if statement.model.as_of is not None:
            context.evaluate(statement.model.as_of, Scope())
        if statement.model_keyword == "LIKE":
            relation = Relation(emptied(relation.columns))
    else:
        types = tuple((column.name.text, column.type) for column in statement.columns)
        row = _empty(StructType(types), UNTRACED if statement.external else BLANK)
        return Relation(Record(row.names, row.values, Rest(UNTRACED) if statement.open else None))
    columns = [(column.name, column.type) for column in statement.columns]
    if statement.query is not None and statement.model is not None:
        _, model = tables.read(context, statement.model.name)
        like, at = model.columns, statement.model.name.at
        if not like.rest:
            columns = [
                (Name([n], at=at), type_of(v)) for n, v in zip(like.names, like.values, strict=True)
            ]
    return _listed(context, statement.name, columns, relation) if columns else relation


def _listed(
    context: Context, table: Name, columns: Sequence[tuple[Name, Type]], relation: Relation
) -> Relation:
    """A list of columns after the table's name renames the query's, by position."""
    context.clause = "create"
    row, count = relation.columns, len(columns)
    given = len(row.values)
    if given > count or (given < count and not row.rest):
        message = f"{table.text} lists {count} columns, but its query has {given}"
        context.report("column_mismatch", message, table.at, table.text)
    values = []
    for (name, type_), value in zip(columns, by_position(row, count), strict=True):
        clashes = Clashes()
        values.append(conform(value, type_, clashes))
        context.report_clashes(clashes, f"Column {name.text}", name.at, name.text)
    return replace(relation, row=Record([name.text for name, _ in columns], values))


def named(context: Context, relation: Relation, at: int) -> Record:
    """The relation's columns, each with a name of its own."""
    row = relation.columns
    if context.frame.is_partly_known:
        row = row.without(frozenset(key for key in row.index if RUN_TIME in key))
        row = Record(row.names, row.values, Rest(UNTRACED))
    if "" in row.names:
        row = Record(_column_names(row.names), row.values, row.rest)
    if len(row.index) == len(row.names):
        return row
    first: dict[str, int] = {}
    for position, name in enumerate(row.names):
        if first.setdefault(name.lower(), position) != position:
            where = relation.positions[position] if relation.positions else at
            context.report("duplicate_column", f"Column {name} appears twice", where, name)
    kept = list(first.values())
    return Record([row.names[i] for i in kept], [row.values[i] for i in kept], row.rest)


def _column_names(names: Sequence[str]) -> list[str]:
    numbers = iter(range(len(names)))
    return [name or f"f{next(numbers)}_" for name in names]


def own_scope(table: Relation, alias: str | None) -> Scope:
    scope = Scope()
    scope.add(table, alias)
    scope.columns.add(INGESTION)
    return scope


def _create_temp(context: Context, key: str, statement: CreateTable, relation: Relation) -> None:
    trails = frozenset((context.trail,))
    table = TempTable(
        relation.settled().columns,
        union((relation.sides, context.guards)),
        relation.ordering,
        trails,
    )
    if statement.if_missing and (old := context.state.temp_tables.get(key)):
        if not statement.external:
            return
        row = either_by_name([old.row, emptied(old.row, UNTRACED)])
        table = replace(old, row=row, trails=old.trails | trails)
    store_temp(context, key, table)
