"""Evaluates a query to the relation that it returns."""

from collections.abc import Sequence

from msgspec.structs import replace

from nistor.sql.analysis.context import Context
from nistor.sql.analysis.query import (
    ctes,
    from_clause,
    keys,
    pipes,
    selects,
    set_operations,
)
from nistor.sql.analysis.scope import Relation, Scope
from nistor.sql.analysis.values import NOTHING
from nistor.sql.syntax.nodes import (
    Query,
    Select,
    SetOperation,
    SortKey,
)


def evaluate(context: Context, node: Query, outer: Scope) -> Relation:
    if node.with_:
        outer = ctes.define(context, node.with_, outer)
    body = node.body
    if isinstance(body, Select):
        relation = selects.select(context, body, outer, node.order)
    elif isinstance(body, Query):
        relation = _sorted(context, context.query(body, outer), node.order, outer)
    elif isinstance(body, SetOperation):
        relation = _sorted(context, _combined(context, body, outer), node.order, outer)
    else:
        scope = Scope(outer)
        from_clause.add(context, body, scope)
        scope.ordering |= keys.sides(context, "order_by", node.order, scope)
        if node.limit:
            scope.restrict(scope.ordering)
        return pipes.evaluate(context, node.pipes, scope, None)
    if node.limit and relation.ordering:
        relation = replace(relation, sides=relation.sides | relation.ordering, ordering=NOTHING)
    if node.pipes:
        return pipes.evaluate(context, node.pipes, scope_of(relation, outer), relation)
    return relation


def _combined(context: Context, node: SetOperation, outer: Scope) -> Relation:
    if isinstance(first := node.arms[0], SetOperation) and (
        first.operator.name,
        first.operator.distinct,
    ) != (node.operator.name, node.operator.distinct):
        context.report("invalid_sql", "Different set operations need brackets", node.operator.at)
    arms = []
    for position, arm in enumerate(node.arms):
        relation = context.query(Query(None, arm, at=arm.at, end=arm.end), outer)
        arms.append(replace(relation, row=context.placed(relation.row, arm, position)))
    return set_operations.combine(context, node.operator, arms, [arm.at for arm in node.arms])


def scope_of(relation: Relation, outer: Scope | None) -> Scope:
    scope = Scope(outer)
    scope.add(relation, None)
    return scope


def _sorted(
    context: Context, relation: Relation, order: Sequence[SortKey], outer: Scope
) -> Relation:
    if not order:
        return relation
    sides = selects.sort(context, order, scope_of(relation, outer), relation.columns)
    return replace(relation, ordering=relation.ordering | sides)
