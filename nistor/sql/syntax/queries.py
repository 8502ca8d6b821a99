"""A query: its WITH clause, its selects and set operations, and its pipes."""

from nistor.sql.syntax import clauses, from_clause, pipes, query_clauses
from nistor.sql.syntax.cursor import Cursor
from nistor.sql.syntax.nodes import Query, Select, SetOperation, Source
from nistor.sql.syntax.tokens import NOT_NAMES

QUERY_STARTS = frozenset({"SELECT", "WITH", "FROM", "("})


def query(cursor: Cursor) -> Query:
    cursor.enter()
    first = cursor.index
    cursor.hint()
    with_ = query_clauses.with_clause(cursor) if cursor.word == "WITH" else None
    body: Select | SetOperation | Query | Source
    is_from = cursor.take("FROM") or _at_aliased_query(cursor)
    body = from_clause.source(cursor) if is_from else _set_operations(cursor)
    order, limit, locks = clauses.order_by(cursor), query_clauses.limit(cursor), cursor.index
    if cursor.take_all("FOR", "UPDATE"):
        cursor.remark(locks)
    operators = []
    while cursor.take("|>"):
        operators.append(pipes.pipe(cursor))
    cursor.leave()
    return cursor.span(first, Query(with_, body, order, limit, operators))


def _at_aliased_query(cursor: Cursor) -> bool:
    """`(SELECT ...) AS q |> ...` starts a pipe as `FROM (SELECT ...) AS q` does."""
    if cursor.word != "(":
        return False
    after = cursor.closer(cursor.index) + 1
    after += cursor.words[after] == "AS"
    return cursor.words[after] not in NOT_NAMES and cursor.words[after + 1] == "|>"


def _set_operations(cursor: Cursor) -> Select | SetOperation | Query:
    first, depth = cursor.index, cursor.depth
    left = _arm(cursor)
    chain: SetOperation | None = None
    while cursor.at_set_operator(cursor.index):
        operator = query_clauses.set_operator(cursor)
        if chain is None or chain.operator != operator:
            cursor.enter()
            left = chain = SetOperation(operator, [left])
        chain.arms.append(_arm(cursor))
        cursor.span(first, chain)
    cursor.depth = depth
    return left


def _arm(cursor: Cursor) -> Select | SetOperation | Query:
    first = cursor.index
    if cursor.word == "(":
        return cursor.bracketed_query()
    select = query_clauses.select_list(cursor)
    if cursor.take("FROM"):
        select.source = from_clause.source(cursor)
    if cursor.take("WHERE"):
        select.where = cursor.expression()
    if cursor.take("GROUP"):
        cursor.hint()
        cursor.expect("BY")
        select.group_all = cursor.take("ALL")
        if not select.group_all:
            select.group = query_clauses.grouping(cursor)
    if cursor.take("HAVING"):
        select.having = cursor.expression()
    select.windows = query_clauses.named_windows(cursor)
    if cursor.take("QUALIFY"):
        select.qualify = cursor.expression()
        select.windows = select.windows or query_clauses.named_windows(cursor)
    return cursor.span(first, select)
