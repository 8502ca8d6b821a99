"""The WITH clause, recursive or not."""

from collections.abc import Sequence

from msgspec.structs import replace

from nistor.sql.analysis.assignment import conform
from nistor.sql.analysis.context import Context
from nistor.sql.analysis.flow import either
from nistor.sql.analysis.scope import Relation, Scope
from nistor.sql.analysis.typecheck import Clashes
from nistor.sql.analysis.values import UNTRACED, Record, Rest, signature, type_of
from nistor.sql.syntax.nodes import (
    Cte,
    Query,
    SetOperation,
    With,
)


def define(context: Context, with_: With, outer: Scope) -> Scope:
    scope = Scope(outer)
    scope.ctes = {}
    for cte in _in_order(with_.ctes) if with_.recursive else with_.ctes:
        if cte.name.lower() in scope.ctes:
            context.report("invalid_sql", f"WITH defines {cte.name} twice", cte.at, cte.name)
        if cte.name.lower() in cte.mentions:
            relation = _recursive(context, cte, scope)
        else:
            relation = context.query(cte.query, scope)
        relation = relation.settled()
        if context.inner_graph:
            relation = context.inner_graph.cut(
                "cte", cte.name, relation, (cte.query.at, context.call_site)
            )
        scope.ctes[cte.name.lower()] = relation
    return scope


def _recursive(context: Context, cte: Cte, scope: Scope) -> Relation:
    """Starts from the first arm, and adds turns until they bring nothing new."""
    assert scope.ctes is not None
    query, outer = cte.query, scope
    while isinstance(query.body, Query) and not query.with_:
        query = query.body
    if not isinstance(query.body, SetOperation):
        return context.query(cte.query, scope)
    if query.with_:
        scope.ctes[cte.name.lower()] = Relation(Record((), (), Rest(UNTRACED)))
        outer = define(context, query.with_, scope)
    relation = context.query(Query(None, query.body.arms[0]), outer)
    first = relation = relation.settled()
    while True:
        scope.ctes[cte.name.lower()] = relation
        turn = context.query(cte.query, scope)
        context.spend(turn.row.size)
        if relation is first:
            # The first arm alone decides the types.
            clashes = Clashes()
            conform(turn.row, type_of(first.row), clashes)
            context.report_clashes(clashes, f"The recursive part of {cte.name}", cte.at, cte.name)
        turn = replace(turn, row=either([turn.row, relation.row]))
        if turn.sides == relation.sides and signature(turn.row) == signature(relation.row):
            return turn
        relation = turn


def _in_order(ctes: Sequence[Cte]) -> list[Cte]:
    """Under WITH RECURSIVE, a CTE may read one that is written after it."""
    waiting = {cte.name.lower(): cte for cte in ctes}
    ordered: list[Cte] = []

    def visit(cte: Cte) -> None:
        for name in sorted(cte.mentions & waiting.keys()):
            if name in waiting:
                visit(waiting.pop(name))
        ordered.append(cte)

    for cte in ctes:
        if waiting.pop(cte.name.lower(), None):
            visit(cte)
    return ordered
