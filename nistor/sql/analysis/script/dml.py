"""INSERT, UPDATE, DELETE and MERGE, on permanent and temp tables."""

from collections.abc import Sequence

from msgspec.structs import replace

from nistor.sql.analysis.assignment import check_required, check_unknown, conform
from nistor.sql.analysis.context import Context
from nistor.sql.analysis.flow import as_sides, either, either_record, with_sides
from nistor.sql.analysis.query import expressions, from_clause, keys, tables
from nistor.sql.analysis.query.projection import existing
from nistor.sql.analysis.query.resolution import field, note_whole_row
from nistor.sql.analysis.scope import Relation, Scope
from nistor.sql.analysis.script import ddl, writes
from nistor.sql.analysis.state import TempTable
from nistor.sql.analysis.targets import Kind
from nistor.sql.analysis.typecheck import Clashes, Doubt
from nistor.sql.analysis.values import (
    NOTHING,
    NULL,
    UNTRACED,
    Record,
    Side,
    Value,
    by_position,
    concatenate,
    fields,
    scalars,
    settled,
    type_of,
    union,
)
from nistor.sql.names import temp_key
from nistor.sql.syntax.nodes import JoinStep, Literal, Table
from nistor.sql.syntax.statements import Delete, Insert, Merge, Modify, Update

# A column's path, its new value, and where that is made.
Change = tuple[Sequence[str], Value, int]


class _Target:
    """The table that a statement modifies."""

    def __init__(self, context: Context, table: Table) -> None:
        self.context = context
        self.table = table
        self.name: str | None = None
        self.kind: Kind = "table"
        self.in_place = True
        if temp := tables.temp_table(context, table.name):
            self.relation = Relation(temp.row, False, temp.sides)
        else:
            self.name, schema = tables.look_up(context, table.name)
            if schema is None:
                tables.report_unknown(context, table.name, self.name)
            elif schema.kind == "view":
                message = f"{self.name} is a view, and DML can change only a table"
                context.report("invalid_sql", message, table.name.at, self.name)
            self.relation = Relation(tables.stored_row(context, table.name, self.name, schema))
        self.row = self.relation.columns

    def scope(self) -> Scope:
        scope = Scope(Scope())
        from_clause.add_table(scope, self.table, self.name, self.relation)
        return scope

    def write(
        self, changes: Sequence[Change], sides: frozenset[Side], overwrites: bool = False
    ) -> None:
        context = self.context
        if self.name is None:
            self._write_temp(changes, sides, overwrites)
            return
        row = Record([".".join(path) for path, _, _ in changes], [value for _, value, _ in changes])
        into = writes.target(context, self.name, self.kind, "modify", in_place=self.in_place)
        writes.record(context, into, row, sides, positions=[at for _, _, at in changes])
        if any(each.table == self.name for leaf in scalars(row) for each in leaf.inputs):
            context.trail.reads.add(self.name)

    def clear(self) -> None:
        if self.name is None:
            key = temp_key(self.table.name.parts) or ""
            old = self.context.state.temp_tables[key]
            trails = frozenset((self.context.trail,))
            self.context.state.temp_tables[key] = TempTable(
                ddl.emptied(old.row), NOTHING, NOTHING, trails
            )

    def _write_temp(
        self, changes: Sequence[Change], sides: frozenset[Side], overwrites: bool
    ) -> None:
        context, key = self.context, temp_key(self.table.name.parts) or ""
        old = context.state.temp_tables[key]
        context.spend(len(old.row.names) // 8)
        row = _merged(old.row, [(path, value) for path, value, _ in changes], overwrites)
        sides = union((old.sides, sides, context.guards))
        ddl.store_temp(
            context, key, TempTable(row, sides, old.ordering, frozenset((context.trail,)))
        )


def modify(context: Context, statement: Modify) -> None:
    context.clause = type(statement.action).__name__.lower()
    target = _Target(context, statement.target)
    action, where = statement.action, statement.where
    if isinstance(action, Insert):
        _insert(context, target, action, Scope(), NOTHING)
        return
    if where is None and not (isinstance(action, Delete) and action.truncates):
        context.report("invalid_sql", f"{context.clause.upper()} needs a WHERE clause", context.at)
    scope = target.scope()
    if statement.source is not None:
        from_clause.join(context, JoinStep(",", statement.source), scope)
    if where is not None:
        scope.restrict(keys.condition(context, "where", where, scope))
    is_all = where is None or (isinstance(where, Literal) and where.text == "TRUE")
    if isinstance(action, Update):
        changes = _update(context, target, action, scope)
        target.write(changes, scope.sides, is_all and statement.source is None)
    else:
        target.write([], scope.sides)
        if is_all:
            target.clear()


def merge(context: Context, statement: Merge) -> None:
    context.clause = "merge"
    target = _Target(context, statement.target)
    scopes = {"target": target.scope(), "source": Scope(Scope()), "both": target.scope()}
    from_clause.add(context, statement.source, scopes["source"])
    both = scopes["both"]
    both.absorb(scopes["source"])
    both.restrict(keys.condition(context, "merge_join", statement.on, both))
    # An earlier clause's condition also decides which rows reach the later ones.
    for when in statement.whens:
        if when.condition is not None:
            both.restrict(keys.condition(context, "merge_cond", when.condition, scopes[when.sees]))
    for when in statement.whens:
        if isinstance(when.action, Insert):
            context.clause = "merge_insert"
            _insert(context, target, when.action, scopes[when.sees], both.sides)
        elif isinstance(when.action, Update):
            context.clause = "merge_update"
            target.write(_update(context, target, when.action, scopes[when.sees]), both.sides)
        else:
            target.write([], both.sides)


def _insert(
    context: Context, target: _Target, insert: Insert, scope: Scope, sides: frozenset[Side]
) -> None:
    target.in_place = False
    relation, listed = _inserted(context, insert, scope)
    row, sides = relation.columns, union((sides, relation.sides))
    if target.row.rest and not insert.columns:
        # Without the table's columns, nothing says where each value goes.
        context.note_unchecked(Doubt([row]), "INSERT", insert.at, target.table.name.text)
        unplaced = [([name], UNTRACED, insert.at) for name in target.row.names]
        target.write(unplaced, sides | as_sides([row], "insert"))
        return
    if insert.columns and target.name:
        clashes, (_, schema) = Clashes(), tables.look_up(context, target.table.name)
        check_required(schema, (name.text for name in insert.columns), clashes)
        context.report_clashes(clashes, "INSERT", insert.at, None)
    columns = _receiving(context, target.row, insert)
    given, count = len(row.values), len(columns)
    if relation.is_value_table and count == 1 and isinstance(columns[0][1], Record):
        # The rows of a value table may fill a lone struct column.
        if given != 1 or not isinstance(row.values[0], Record):
            row = Record([""], [row])
    elif given > count or (given < count and not row.rest):
        table = target.table.name.text
        message = f"INSERT has {given} values for {count} columns of {table}"
        context.report("column_mismatch", message, insert.at, table)
    elif row.rest:
        context.note_unchecked(
            Doubt([row, target.row]), "INSERT", insert.at, target.table.name.text
        )
    positions = relation.positions if len(relation.positions) == count else [insert.at] * count
    changes: list[Change] = []
    for position, value in enumerate(by_position(row, count)):
        (name, column), at = columns[position], positions[position]
        if column is not None:
            if len(listed) > 1:
                # Each row of VALUES is coerced to the table's types by itself.
                each = (by_position(row, count)[position] for row in listed)
                value = either([_assigned(context, one, column, name, at) for one in each])
            value = with_sides(_assigned(context, value, column, name, at), relation.ordering)
            changes.append(([name], value, at))
    target.write(changes, sides)


def _receiving(context: Context, table: Record, insert: Insert) -> list[tuple[str, Value | None]]:
    """The columns that an INSERT fills, with None for a listed one that the table lacks."""
    if not insert.columns:
        return list(fields(table))
    # The time of ingestion may be set, but is no column of the table.
    return [
        (
            _spelled(table, name.text),
            None
            if name.text.upper() == "_PARTITIONTIME"
            else next(iter(existing(context, table, name)), None),
        )
        for name in insert.columns
    ]


def _inserted(context: Context, insert: Insert, scope: Scope) -> tuple[Relation, list[Record]]:
    """Its rows as one relation, and each row of any VALUES."""
    if insert.query is not None:
        # Only NULL still coerces as a literal, once a query has selected it.
        relation = context.query(insert.query, scope)
        if relation.has_literals:
            relation = replace(relation, row=settled(relation.row, nulls=False))
        return relation, []
    if not insert.rows:
        for part in scope.parts:
            note_whole_row(context, part)
        return Relation(concatenate(scope.parts)), []
    rows = [
        Record(
            [""] * len(row),
            [expressions.evaluate_item(context, item, scope) for item in row],
        )
        for row in insert.rows
    ]
    if any(len(row.values) != len(rows[0].values) for row in rows):
        context.report("column_mismatch", "The rows of VALUES differ in length", insert.at)
    return Relation(either_record(rows, Clashes())), rows


def _update(context: Context, target: _Target, update: Update, scope: Scope) -> list[Change]:
    changes: list[Change] = []
    alias = (target.table.alias or target.table.name.parts[-1]).lower()
    for assignment in update.assignments:
        if assignment.target.parts[-1].upper() == "_PARTITIONTIME":
            context.evaluate(assignment.value.value, scope)
            continue
        value = expressions.evaluate_item(context, assignment.value, scope)
        written, parts = assignment.target, assignment.target.parts
        first = parts[0].lower()
        is_alias = target.table.alias or first not in target.row.index
        if len(parts) > 1 and (
            first == target.table.name.text.lower() or (first == alias and is_alias)
        ):
            parts = parts[1:]
        column: Value = target.row
        path = []
        for part in parts:
            path.append(_spelled(column, part))
            column = field(context, column, part, written)
        if column is not UNTRACED:
            context.refer(column.origins, written.at)
            changes.append(
                (path, _assigned(context, value, column, written.text, written.at), written.at)
            )
    return changes


def _assigned(context: Context, value: Value, column: Value, name: str, at: int) -> Value:
    clashes = Clashes()
    if context.bindings:
        context.bindings.line_up(column, value)
    check_unknown(value, column, clashes)
    value = conform(value, type_of(column), clashes)
    context.report_clashes(clashes, f"Column {name}", at, name)
    return value


def _spelled(row: Value, name: str) -> str:
    return (row.spelling(name) if isinstance(row, Record) else None) or name


def _merged(
    row: Record, changes: Sequence[tuple[Sequence[str], Value]], overwrites: bool
) -> Record:
    """A temp table's row after some of its columns or fields got new values."""
    names, values = list(row.names), list(row.values)
    for (name, *inner), value in changes:
        position = row.index.get(name.lower())
        if position is None:
            position = len(names)
            names.append(name)
            values.append(row.get(name) or NULL)
        old = values[position]
        if inner and isinstance(old, Record):
            values[position] = _merged(old, [(inner, value)], overwrites)
        else:
            values[position] = value if overwrites and not inner else either([old, value])
    return Record(names, values, row.rest)
