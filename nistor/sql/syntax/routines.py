"""CREATE FUNCTION, CREATE TABLE FUNCTION and CREATE PROCEDURE."""

from typing import Literal

from nistor.sql.syntax import clauses
from nistor.sql.syntax.cursor import Cursor
from nistor.sql.syntax.nodes import Clause
from nistor.sql.syntax.statements import CreateRoutine, RoutineParameter
from nistor.sql.syntax.tokens import END, STRING

_TRAITS = ("NOT", "DETERMINISTIC", "REMOTE", "WITH", "EXTERNAL", "SQL", "SECURITY", "INVOKER")


def routine(cursor: Cursor, first: int, temporary: bool) -> CreateRoutine | None:
    """The routine whose CREATE is token `first`; None if it creates something else."""
    kind: Literal["function", "table_function", "procedure"]
    aggregate = cursor.take_all("AGGREGATE", "FUNCTION")
    if aggregate or cursor.take("FUNCTION"):
        kind = "function"
    elif cursor.take_all("TABLE", "FUNCTION"):
        kind = "table_function"
    elif cursor.take("PROCEDURE"):
        kind = "procedure"
    else:
        return None
    cursor.take_all("IF", "NOT", "EXISTS")
    keywords, name = cursor.keywords_since(first), cursor.table_name()
    parameters = cursor.bracketed(_parameter)
    parsed = CreateRoutine(keywords, name, kind, temporary, aggregate, parameters, [])
    while cursor.word not in (";", END):
        if cursor.take("RETURNS"):
            parsed.declared = cursor.type()
        elif cursor.word == "BEGIN" and kind == "procedure":
            parsed.body = cursor.block()
        elif cursor.word == "AS" and cursor.peek() != STRING:
            cursor.index += 1
            parsed.body = cursor.query() if kind == "table_function" else cursor.expression()
        else:
            parsed.clauses.append(cursor.span(cursor.index, _clause(cursor)))
    parsed.sql = cursor.full_text_since(first)
    return parsed


def _parameter(cursor: Cursor) -> RoutineParameter:
    first, mode = cursor.index, "IN"
    if cursor.word in ("IN", "OUT", "INOUT") and cursor.peek(2) not in (",", ")", "<", "("):
        mode = cursor.advance()
    name = cursor.identifier()
    if cursor.word == "TABLE" or cursor.peek() == "TABLE":
        mode = "TABLE"
    is_templated = cursor.take("ANY") and cursor.take_any("TYPE", "TABLE")
    declared, rest = None if is_templated else cursor.type(), cursor.index
    cursor.skip_until((",", ")"))
    cursor.remark(rest)
    return cursor.span(first, RoutineParameter(name, declared, mode))


def _clause(cursor: Cursor) -> Clause:
    if cursor.take("LANGUAGE"):
        return Clause(f"LANGUAGE {cursor.identifier().upper()}")
    if cursor.take("CONNECTION"):
        return Clause("CONNECTION", [] if cursor.take("DEFAULT") else [cursor.table_name()])
    if cursor.take("AS"):
        return Clause("AS", [cursor.expression()])
    if trait := cursor.take_any(*_TRAITS):
        return Clause(trait)
    if options := clauses.options(cursor):
        return options
    raise cursor.unexpected()
