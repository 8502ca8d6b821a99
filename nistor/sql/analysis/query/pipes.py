"""Pipe syntax. Each operator turns the scope before it into the scope after it."""

from collections.abc import Sequence

from msgspec.structs import replace

from nistor.sql.analysis.context import Context
from nistor.sql.analysis.flow import as_sides
from nistor.sql.analysis.query import (
    ctes,
    expressions,
    from_clause,
    keys,
    projection,
    selects,
    set_operations,
    table_functions,
    table_operators,
)
from nistor.sql.analysis.query.resolution import note_whole_row
from nistor.sql.analysis.scope import Relation, Scope, Uses
from nistor.sql.analysis.values import Record, concatenate
from nistor.sql.syntax import nodes


def evaluate(
    context: Context, pipes: Sequence[nodes.Pipe], scope: Scope, made: Relation | None
) -> Relation:
    """`made` is the relation whose columns the scope has, until an operator edits them."""
    # Their aggregates are not those of a select list around them.
    outer, context.uses = context.uses, Uses()
    for pipe in pipes:
        context.spend(len(scope.parts))
        if isinstance(pipe, nodes.PipeKeys):
            _keys(context, pipe, scope)
        elif isinstance(pipe, nodes.Limit):
            scope.restrict(scope.ordering)
        elif isinstance(pipe, nodes.With):
            scope.parent = ctes.define(context, pipe, scope.parent or Scope())
        elif isinstance(pipe, nodes.JoinStep):
            from_clause.join(context, pipe, scope)
            made = None
        elif isinstance(pipe, nodes.PipeItems):
            _edit(context, pipe, scope)
            made = None
        else:
            made, alias = _remake(context, pipe, scope, made)
            scope = Scope(scope.parent)
            scope.add(made, alias)
    context.uses = outer
    return _relation(context, scope, made)


def _relation(context: Context, scope: Scope, made: Relation | None) -> Relation:
    if made is not None:
        return replace(made, sides=scope.sides, ordering=scope.ordering)
    for part in scope.parts:
        note_whole_row(context, part)
    return Relation(concatenate(scope.parts), False, scope.sides, scope.ordering)


def _remake(
    context: Context,
    pipe: nodes.Select
    | nodes.PipeAggregate
    | nodes.PipeAlias
    | nodes.PipeSet
    | nodes.TableCall
    | nodes.TableOperator,
    scope: Scope,
    made: Relation | None,
) -> tuple[Relation, str | None]:
    if isinstance(pipe, nodes.Select):
        return selects.project(context, pipe, scope, ()), None
    if isinstance(pipe, nodes.PipeAggregate):
        return _aggregate(context, pipe, scope), None
    if isinstance(pipe, nodes.PipeAlias):
        return _relation(context, scope, made), pipe.alias
    outer = scope.parent or Scope()
    if isinstance(pipe, nodes.PipeSet):
        arms = [_relation(context, scope, made)]
        arms += [context.query(arm, outer) for arm in pipe.arms]
        starts = [pipe.operator.at, *(arm.at for arm in pipe.arms)]
        return set_operations.combine(context, pipe.operator, arms, starts), None
    if isinstance(pipe, nodes.TableCall):
        piped = _relation(context, scope, made)
        return table_functions.call(context, pipe, Scope(outer), piped), pipe.alias
    return table_operators.apply(context, pipe, scope), pipe.alias


def _keys(context: Context, pipe: nodes.PipeKeys, scope: Scope) -> None:
    if pipe.clause == "distinct":
        keys.check_distinct(context, concatenate(scope.parts), "SELECT DISTINCT", pipe.at)
        scope.restrict(as_sides(scope.parts, "distinct"))
    elif pipe.clause == "order_by":
        order = [key for key in pipe.keys if isinstance(key, nodes.SortKey)]
        row = concatenate(scope.parts)
        scope.ordering |= selects.sort(context, order, scope, row)
    elif pipe.clause == "where":
        scope.restrict(keys.condition(context, "where", pipe.keys[0], scope, ["window"]))
    else:
        scope.restrict(keys.sides(context, pipe.clause, pipe.keys, scope))


def _edit(context: Context, pipe: nodes.PipeItems, scope: Scope) -> None:
    """Range variables still show the columns as they were."""
    if pipe.operator == "EXTEND":
        scope.windows = pipe.windows
        added = projection.evaluate(context, pipe.items, scope).row
        scope.parts = [*scope.parts, Relation(added, has_literals=True).settled().columns]
        return
    outer, context.clause = context.clause, pipe.operator.lower()
    items = [item for item in pipe.items if isinstance(item, nodes.Item)]
    row = _relation(context, scope, None).columns
    context.spend(len(row.names) // 8)
    if pipe.operator == "SET":
        row = projection.replaced(context, row, items, scope)
    elif pipe.operator == "RENAME":
        row = projection.renamed(context, row, items)
    else:
        row = projection.dropped(context, row, [nodes.Name([i.name], at=i.at) for i in items])
    scope.parts = [row]
    for item in items:
        scope.ranges.pop((item.text if pipe.operator == "RENAME" else item.name).lower(), None)
    context.clause = outer


def _aggregate(context: Context, pipe: nodes.PipeAggregate, scope: Scope) -> Relation:
    outer, context.clause = context.clause, "group_by"
    items = nodes.grouping_keys(pipe.keys)
    values = [expressions.evaluate_item(context, item, scope) for item in items]
    for item, value in zip(items, values, strict=True):
        keys.check_grouped(context, value, "GROUP BY", item.at, item.name or None)
    context.clause = outer
    scope.restrict(as_sides(values, "group_by"))
    # ROLLUP and GROUPING SETS may name a key twice, but it is output once.
    distinct = {
        (item.name or item.text).lower(): (item.name, value)
        for item, value in zip(items, values, strict=True)
    }
    grouped = Record([name for name, _ in distinct.values()], [v for _, v in distinct.values()])
    scope.aliases = grouped
    aggregates = projection.evaluate(context, pipe.items, scope).row
    return Relation(concatenate([grouped, aggregates]), False, scope.sides, scope.ordering)
