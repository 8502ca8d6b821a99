"""Finds the partitioning, clustering, primary key and foreign key columns in a script's DDL."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from nistor.sql.limits import with_room
from nistor.sql.mentions import list_statements
from nistor.sql.names import Defaults, qualify
from nistor.sql.syntax.nodes import Call, Clause, Name
from nistor.sql.syntax.statements import Alter, CreateTable
from nistor.sql.syntax.tokens import tokenize

# Most scripts have none of these, and need not be parsed again. A window has `(PARTITION BY`.
_KEYWORD = re.compile(r"\b(?:PRIMARY|REFERENCES|CLUSTER)\b|[^(\s]\s*+\bPARTITION\b", re.IGNORECASE)


class KeyColumn(NamedTuple):
    table: str
    column: str
    is_referenced: bool  # it is the target of a foreign key


@with_room
def find_key_columns(sql: str, defaults: Defaults) -> list[KeyColumn]:
    keys: list[KeyColumn] = []
    for statement in list_statements(sql) if _KEYWORD.search(sql) else ():
        if not isinstance(statement, CreateTable | Alter):
            continue
        table = qualify(statement.name.parts, defaults)
        for clause in statement.clauses:
            if clause.keyword in ("PARTITION BY", "CLUSTER BY"):
                keys += (KeyColumn(table, c, False) for c in _list_layout_columns(clause))
            keys += _parse_constraint(sql, clause, table, None, defaults)
        for column in statement.columns if isinstance(statement, CreateTable) else ():
            for clause in column.clauses:
                keys += _parse_constraint(sql, clause, table, column.name.text, defaults)
    return keys


def _list_layout_columns(clause: Clause) -> Iterator[str]:
    for key in clause.values:
        column = key.arguments[0] if isinstance(key, Call) and key.arguments else key
        if isinstance(column, Name):
            yield column.text


def _parse_constraint(
    sql: str, clause: Clause, table: str, column: str | None, defaults: Defaults
) -> Iterator[KeyColumn]:
    """`column` is the column whose definition holds `clause`, if any."""
    tokens, words = tokenize(sql[clause.at : clause.end])
    if clause.values or not {"KEY", "REFERENCES"}.intersection(words):
        return
    if column:
        yield KeyColumn(table, column, False)
    name_start, referenced, in_list = None, None, False
    for index, word in enumerate(words):
        if word in ("(", ")"):
            in_list = word == "("
            if in_list and name_start:
                referenced = qualify(["".join(t.text for t in tokens[name_start:index])], defaults)
        elif in_list and word != ",":
            yield KeyColumn(referenced or table, tokens[index].text, referenced is not None)
        elif word == "REFERENCES":
            name_start = index + 1
