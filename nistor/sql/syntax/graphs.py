"""CREATE PROPERTY GRAPH, as far as it names tables and their columns."""

from nistor.sql.syntax.cursor import Cursor
from nistor.sql.syntax.nodes import Clause, Expression, Name, Table
from nistor.sql.syntax.statements import CreateGraph, GraphElement
from nistor.sql.syntax.tokens import END


def graph(cursor: Cursor, keywords: str, name: Name) -> CreateGraph:
    cursor.expect("NODE", "TABLES")
    nodes = cursor.bracketed(_element, last_comma=True)
    edges = cursor.bracketed(_element, last_comma=True) if cursor.take_all("EDGE", "TABLES") else []
    first = cursor.index
    cursor.skip_until(())
    cursor.remark(first)
    return CreateGraph(keywords, name, nodes, edges)


def _element(cursor: Cursor) -> GraphElement:
    first, name = cursor.index, cursor.table_name()
    table = cursor.span(first, Table(name, cursor.identifier() if cursor.take("AS") else None))
    element = GraphElement(table, [])
    while cursor.word not in (",", ")", ";", END):
        element.clauses.append(cursor.span(cursor.index, _clause(cursor)))
    return cursor.span(first, element)


def _clause(cursor: Cursor) -> Clause:
    first = cursor.index
    if cursor.take("REFERENCES"):
        # The alias of a node table, and then columns of that one.
        node = cursor.simple_name()
        return Clause(
            "REFERENCES",
            [node, *(cursor.bracketed(Cursor.simple_name) if cursor.word == "(" else ())],
        )
    if cursor.word in ("KEY", "EXCEPT", "PROPERTIES") and cursor.peek() == "(":
        return Clause(cursor.advance(), cursor.bracketed(_property))
    cursor.advance()
    if cursor.word == "(":
        cursor.skip_brackets()
    return Clause(cursor.keywords_since(first))


def _property(cursor: Cursor) -> Expression:
    value, first = cursor.expression(), cursor.index
    cursor.skip_until((",", ")"))
    cursor.remark(first)
    return value
