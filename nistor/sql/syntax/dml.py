"""INSERT, UPDATE, DELETE, TRUNCATE and MERGE, each from just after its first word."""

from typing import Literal

from nistor.sql.syntax import from_clause
from nistor.sql.syntax.cursor import Cursor
from nistor.sql.syntax.nodes import Expression, Table
from nistor.sql.syntax.queries import QUERY_STARTS
from nistor.sql.syntax.statements import Assignment, Delete, Insert, Merge, Modify, Update, When


def insert(cursor: Cursor) -> Modify:
    cursor.take("INTO")
    first, name = cursor.index, cursor.table_name()
    target = cursor.span(first, Table(name, cursor.alias() if cursor.word != "VALUES" else None))
    return Modify(target, _insert_action(cursor))


def update(cursor: Cursor) -> Modify:
    target = _target(cursor)
    action = _update_action(cursor)
    source = from_clause.source(cursor) if cursor.take("FROM") else None
    return Modify(target, action, source, _where(cursor))


def delete(cursor: Cursor) -> Modify:
    truncates = cursor.words[cursor.index - 1] == "TRUNCATE"
    action = cursor.span(cursor.index - 1, Delete(truncates))
    if truncates:
        cursor.expect("TABLE")
    cursor.take("FROM")
    return Modify(_target(cursor), action, None, _where(cursor))


def merge(cursor: Cursor) -> Merge:
    cursor.take("INTO")
    target = _target(cursor)
    cursor.expect("USING")
    source = from_clause.source(cursor)
    cursor.expect("ON")
    on = cursor.expression()
    whens = [_when(cursor)]
    while cursor.word == "WHEN":
        whens.append(_when(cursor))
    return Merge(target, source, on, whens)


def _where(cursor: Cursor) -> Expression | None:
    return cursor.expression() if cursor.take("WHERE") else None


def _target(cursor: Cursor) -> Table:
    first = cursor.index
    name = cursor.table_name()
    quoted = cursor.index == first + 1 and len(name.parts) > 1
    return cursor.span(first, Table(name, cursor.alias(), quoted=quoted))


def _when(cursor: Cursor) -> When:
    first = cursor.index
    cursor.expect("WHEN")
    sees: Literal["both", "source", "target"] = "source" if cursor.take("NOT") else "both"
    cursor.expect("MATCHED")
    if sees == "source" and not cursor.take_all("BY", "TARGET") and cursor.take_all("BY", "SOURCE"):
        sees = "target"
    condition = cursor.expression() if cursor.take("AND") else None
    cursor.expect("THEN")
    action: Insert | Update | Delete
    if cursor.take("DELETE"):
        action = cursor.span(cursor.index - 1, Delete())
    elif cursor.take("UPDATE"):
        action = _update_action(cursor)
    else:
        cursor.expect("INSERT")
        action = _insert_action(cursor, in_merge=True)
    return cursor.span(first, When(sees, condition, action))


def _insert_action(cursor: Cursor, in_merge: bool = False) -> Insert:
    first, parsed = cursor.index, Insert([], [], None)
    if cursor.word == "(" and cursor.peek() not in QUERY_STARTS:
        parsed.columns = cursor.bracketed(Cursor.simple_name)
    if cursor.take("VALUES"):
        parsed.rows = cursor.separated(lambda cursor: cursor.bracketed(Cursor.unnamed_item))
    elif not (in_merge and cursor.take("ROW")):
        parsed.query = cursor.query()
    return cursor.span(first, parsed)


def _update_action(cursor: Cursor) -> Update:
    first = cursor.index
    cursor.expect("SET")
    return cursor.span(first, Update(cursor.separated(_assignment)))


def _assignment(cursor: Cursor) -> Assignment:
    first = cursor.index
    cursor.identifier()
    cursor.index = first
    target = cursor.path()
    cursor.expect("=")
    return cursor.span(first, Assignment(target, cursor.unnamed_item()))
