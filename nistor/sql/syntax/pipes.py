"""The operators of pipe syntax."""

from nistor.sql.limits import StatementError
from nistor.sql.syntax import clauses, from_clause, query_clauses
from nistor.sql.syntax.cursor import Cursor
from nistor.sql.syntax.nodes import (
    Item,
    Pipe,
    PipeAggregate,
    PipeAlias,
    PipeItems,
    PipeKeys,
    PipeSet,
    Query,
    Star,
)
from nistor.sql.syntax.tokens import END

_ENDS = frozenset({"|>", ")", ";", END})


def pipe(cursor: Cursor) -> Pipe:
    return cursor.span(cursor.index, _operator(cursor))


def _operator(cursor: Cursor) -> Pipe:
    if cursor.at_set_operator(cursor.index):
        return PipeSet(query_clauses.set_operator(cursor), _arms(cursor))
    if cursor.word in from_clause.JOIN_STARTS:
        return from_clause.join_step(cursor)
    if cursor.word == "SELECT":
        select = query_clauses.select_list(cursor)
        select.windows = query_clauses.named_windows(cursor)
        return select
    if cursor.word == "WITH":
        return query_clauses.with_clause(cursor)
    return query_clauses.limit(cursor) or from_clause.operator(cursor) or _keyword_operator(cursor)


def _keyword_operator(cursor: Cursor) -> Pipe:
    at = cursor.at
    match word := cursor.advance():
        case "EXTEND" | "WINDOW":
            items = query_clauses.select_items(cursor)
            return PipeItems("EXTEND", items, query_clauses.named_windows(cursor))
        case "SET" | "DROP" | "RENAME":
            items = [_edit(cursor, word)]
            while cursor.take(",") and cursor.word not in _ENDS:
                items.append(_edit(cursor, word))
            return PipeItems(word, items)
        case "AS":
            return PipeAlias(cursor.identifier())
        case "WHERE":
            return PipeKeys("where", [cursor.expression()])
        case "ORDER":
            cursor.expect("BY")
            keys = [clauses.sort_key(cursor)]
            while cursor.take(",") and cursor.word not in _ENDS:
                keys.append(clauses.sort_key(cursor))
            return PipeKeys("order_by", keys)
        case "ASSERT":
            return PipeKeys("assert", clauses.expressions(cursor))
        case "DISTINCT":
            return PipeKeys("distinct", [])
        case "TABLESAMPLE":
            return PipeKeys("sample", [from_clause.sample(cursor)])
        case "STATIC_DESCRIBE":
            return PipeKeys("describe", [])
        case "AGGREGATE":
            return _aggregate(cursor)
        case "CALL":
            return from_clause.table_call(cursor, cursor.index, cursor.table_name())
    raise StatementError("syntax_error", f"Unknown pipe operator {word}", at)


def _arms(cursor: Cursor) -> list[Query]:
    arms = [cursor.bracketed_query()]
    while cursor.take(",") and cursor.word == "(":
        arms.append(cursor.bracketed_query())
    return arms


def _edit(cursor: Cursor, operator: str) -> Item | Star:
    first = cursor.index
    column = cursor.simple_name()
    item = Item(column, None, column.text)
    if operator == "SET":
        cursor.expect("=")
        item = cursor.unnamed_item()
        item.alias = column.text
    elif operator == "RENAME":
        cursor.take("AS")
        item.alias = cursor.identifier()
    return cursor.span(first, item)


def _aggregate(cursor: Cursor) -> PipeAggregate:
    parsed = PipeAggregate([], [], False)
    while cursor.word != "GROUP" and cursor.word not in _ENDS:
        first, item = cursor.index, query_clauses.select_item(cursor)
        if isinstance(item, Item):
            item = query_clauses.sorted_by(cursor, first, item)
        parsed.items.append(item)
        if not cursor.take(","):
            break
    if cursor.take("GROUP"):
        parsed.sorts = cursor.take_all("AND", "ORDER")
        cursor.expect("BY")
        parsed.keys = query_clauses.grouping(cursor, last_comma=True)
    return parsed
