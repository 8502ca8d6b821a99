"""The FROM clause: tables, arrays, subqueries and joins."""

from collections import ChainMap
from collections.abc import MutableMapping

from nistor.sql.analysis.context import Context
from nistor.sql.analysis.flow import as_sides, computed, either
from nistor.sql.analysis.query import (
    expressions,
    functions,
    keys,
    table_functions,
    table_operators,
    tables,
)
from nistor.sql.analysis.query.resolution import range_named, report_name
from nistor.sql.analysis.scope import Found, Relation, Scope, assume
from nistor.sql.analysis.values import NOTHING, UNTRACED, Record, Scalar, Value, describe
from nistor.sql.syntax import nodes
from nistor.sql.types import UNKNOWN


def add(context: Context, source: nodes.Source, scope: Scope) -> None:
    """Brings the source's columns and range variable into `scope`."""
    outer, context.clause = context.clause, "from"
    if isinstance(source, nodes.Table):
        _table(context, source, scope)
    elif isinstance(source, nodes.Join):
        add(context, source.first, scope)
        for step in source.steps:
            join(context, step, scope)
    elif isinstance(source, nodes.Unnest):
        _unnest(context, source, scope)
    elif isinstance(source, nodes.Derived):
        scope.add(context.query(source.query, _beside(scope)), source.alias)
    elif isinstance(source, nodes.TableCall):
        scope.add(table_functions.call(context, source, scope), source.alias)
    elif isinstance(source, nodes.Sampled):
        add(context, source.source, scope)
    else:
        inner = _right_of(scope)
        add(context, source.source, inner)
        scope.add(table_operators.apply(context, source.operator, inner), source.operator.alias)
    if isinstance(source, nodes.Table | nodes.Unnest | nodes.Derived | nodes.TableCall):
        context.note_source(source, scope)
    context.clause = outer


def join(context: Context, step: nodes.JoinStep, scope: Scope) -> None:
    right = _right_of(scope)
    add(context, step.source, right)
    right.replace_values(lambda value: context.placed(value, step, len(scope.columns)))
    _check_join(context, step, scope, right)
    if step.using:
        outer, context.clause = context.clause, "join"
        _using(context, step, scope, right)
        context.clause = outer
    scope.absorb(right)
    if step.on is not None:
        scope.restrict(keys.condition(context, "join", step.on, scope))


def _check_join(context: Context, step: nodes.JoinStep, left: Scope, right: Scope) -> None:
    outer, context.clause = context.clause, "join"
    is_table = isinstance(step.source, nodes.Table) and not right.value_tables
    if is_table and step.kind not in (",", "CROSS") and not (step.on or step.using):
        context.report("invalid_sql", f"{step.kind} JOIN needs ON or USING", step.at)
    # A column of USING may be the alias of an array on both sides.
    shared = {name.text.lower() for name in step.using}
    for alias in sorted((left.ranges.keys() & right.ranges.keys()) - shared):
        context.report("invalid_sql", f"Two tables have the alias {alias}", step.at, alias)
    context.clause = outer


def _right_of(scope: Scope) -> Scope:
    right = Scope(scope)
    right.is_joined = True
    return right


def _beside(scope: Scope) -> Scope:
    """What a subquery in FROM sees: the queries around this one, but not its fellow sources."""
    around = scope
    while around.is_joined and around.parent:
        around = around.parent
    # BigQuery does let a joined subquery unnest an array of the left side by its range variable.
    beside = Scope(around.parent)
    ranges: list[MutableMapping[str, Value]] = []
    while scope is not around and scope.parent:
        scope = scope.parent
        ranges += (scope.ranges, scope.loose_ranges)
    if ranges:
        beside.loose_ranges = ChainMap({}, *ranges)
    return beside


def _table(context: Context, table: nodes.Table, scope: Scope) -> None:
    name = table.name
    first = name.parts[0].lower()
    alias = table.alias or name.parts[-1]
    if len(name.parts) == 1 and (relation := scope.cte(first) or context.frame.tables.get(first)):
        scope.add(relation, alias)
        return
    if _is_array_path(context, table, scope):
        _unnest(context, nodes.Unnest(name, alias, table.offset, at=name.at), scope)
        return
    if table.as_of is not None:
        moment = keys.typed(context, "from", table.as_of, _beside(scope), "TIMESTAMP", "AS OF")
        scope.restrict(as_sides([moment], "from"))
    full_name, relation = tables.read(context, name, queried=True)
    add_table(scope, table, full_name, relation)


def add_table(scope: Scope, table: nodes.Table, full_name: str | None, relation: Relation) -> None:
    alias = table.alias or table.name.parts[-1]
    if table.quoted and not table.alias:
        scope.add(relation, None)
        scope.loose_ranges.update(
            dict.fromkeys((alias.lower(), table.name.text.lower()), relation.row)
        )
    else:
        scope.add(relation, alias)
    if full_name:
        scope.tables.append((full_name, alias.lower()))


def _is_array_path(context: Context, table: nodes.Table, scope: Scope) -> bool:
    """`FROM orders o, o.items`. A dataset may have the name of an alias, too."""
    parts = table.name.parts
    if table.offset:
        return True
    if len(parts) == 1 or table.quoted:
        return False
    value = range_named(context, parts[0].lower(), scope)
    if value is None:
        return False
    for part in parts[1:]:
        if isinstance(value, Record) and part.lower() in value.index:
            value = value.get(part)
        else:
            return tables.look_up(context, table.name)[1] is None
    return True


def _unnest(context: Context, node: nodes.Unnest, scope: Scope) -> None:
    flattens, context.flattens = context.flattens, True
    array = expressions.evaluate_in(context, "unnest", node.array, scope)
    context.flattens = flattens
    element = functions.element_of(array)
    if element is None:
        context.clause = "unnest"
        message = f"UNNEST needs an array, not {describe(array)}"
        context.report("type_mismatch", message, node.at, nodes.subject_of([node.array]))
        element = computed(UNKNOWN, [array, UNTRACED])
    is_literal = not isinstance(node.array, nodes.Name)
    scope.add(Relation(element, True, has_literals=is_literal), node.alias)
    if node.offset:
        offset = Scalar("INT64", NOTHING, as_sides([array], "unnest"), expression="WITH OFFSET")
        scope.columns.add(Record([node.offset], [offset]))


def _using(context: Context, step: nodes.JoinStep, left: Scope, right: Scope) -> None:
    """Each key appears once, before all other columns, with the value of the side that is kept."""
    values = []
    for name in step.using:
        ours, theirs = _key(context, name, left), _key(context, name, right)
        functions.apply(context, "=", [ours, theirs], [name], name.at)
        sides = as_sides([ours, theirs], "join")
        left.restrict(sides)
        context.note_filter(sides)
        kept = {"RIGHT": [theirs], "FULL": [ours, theirs]}.get(step.kind, [ours])
        values.append(either(kept))
    used = frozenset(name.text.lower() for name in step.using)
    for scope in (left, right):
        scope.columns.remove(used)
        for key in used & scope.ranges.keys():
            if not isinstance(scope.ranges[key], Record):
                del scope.ranges[key]
    left.columns.add_keys(Record([name.text for name in step.using], values))


def _key(context: Context, name: nodes.Name, scope: Scope) -> Value:
    key = name.text.lower()
    found = scope.column(key)
    if found is None and key in scope.ranges and not isinstance(scope.ranges[key], Record):
        found = Found(scope.ranges[key])
    if found is None and (candidates := scope.candidates(key)):
        found = assume(candidates, name.text)
    if found is None and key in scope.ranges:
        found = Found(scope.ranges[key])
    if found is None or found.how in ("ambiguous", "uncertain"):
        report_name(context, found, name)
        return UNTRACED
    context.refer(found.value.origins, name.at)
    if context.bindings:
        context.bindings.bind(name.text, found.name, found.value)
    return found.value
