"""What can still be told from SQL that cannot be read: the tables that it names."""

from collections.abc import Iterator, Sequence

from nistor.model import Output, TableSchema
from nistor.sql.analysis.context import Context
from nistor.sql.analysis.flow import either
from nistor.sql.analysis.query import tables
from nistor.sql.analysis.script import ddl, writes
from nistor.sql.analysis.state import TempTable, Variable
from nistor.sql.analysis.targets import Kind, Mode
from nistor.sql.analysis.typecheck import HOLE
from nistor.sql.analysis.values import NOTHING, UNTRACED, Record, Rest
from nistor.sql.limits import StatementError
from nistor.sql.names import temp_key
from nistor.sql.result import RESULT
from nistor.sql.syntax.cursor import Cursor
from nistor.sql.syntax.nodes import Name
from nistor.sql.syntax.scripts import Parser
from nistor.sql.syntax.tokens import NOT_NAMES
from nistor.sql.types import UNKNOWN

_BEFORE_TABLE = frozenset({"JOIN", "USING", "CLONE", "COPY", "TABLE"})
_BEFORE_LISTED = frozenset({"FROM", ",", "(", "["})
_ENDS_FROM = frozenset(
    {"SELECT", "WHERE", "GROUP", "HAVING", "QUALIFY", "WINDOW", "ORDER", "LIMIT", "SET", "|>", ";"}
)
_DML = frozenset({"INSERT", "UPDATE", "DELETE", "MERGE", "TRUNCATE", "LOAD", "ALTER"})
_BEFORE_TARGET = frozenset(
    {"OR", "REPLACE", "TEMP", "TEMPORARY", "SNAPSHOT", "EXTERNAL", "MATERIALIZED", "TABLE", "VIEW"}
    | {"IF", "NOT", "EXISTS", "INTO", "FROM", "DATA", "OVERWRITE"}
)


def salvage(
    context: Context, sql: str, outputs: Sequence[Output] = (), is_result: bool = False
) -> None:
    """Records the reads and writes of `sql` under the statement at hand, with no columns."""
    cursor = Parser(sql)
    written = set()
    for position, word in enumerate(cursor.words):
        if position == 0 or cursor.words[position - 1] in (";", "BEGIN", "THEN", "ELSE", "DO"):
            cursor.index = position + 1
            if word == "CREATE" or (word in _DML and cursor.word not in ("ROW", "VALUES")):
                written.add(_target(context, cursor, word))
            elif word in ("SET", "DECLARE") and position == 0:
                _variables(context, cursor)
    for position, name in _table_names(cursor):
        if position not in written:
            _read(context, name)
    for output in outputs:
        table, _ = tables.look_up(context, Name(output.table.split("."), at=0))
        mode: Mode = "replace" if output.mode == "replace" else "modify"
        _write(context, table, output.kind, mode)
    if is_result and not outputs:
        writes.target(context, RESULT, "result", "replace", salvaged=True)


def _target(context: Context, cursor: Cursor, verb: str) -> int:
    """Records the table that a statement writes, and returns where its name stands."""
    words = set()
    while cursor.word in _BEFORE_TARGET and cursor.peek() != ".":
        words.add(cursor.advance())
    position = cursor.index
    if verb == "CREATE" and (not words & {"TABLE", "VIEW"} or cursor.word == "FUNCTION"):
        return position
    name = _name(cursor)
    if name is None:
        return position
    key = temp_key(name.parts)
    if key and (words & {"TEMP", "TEMPORARY"} or key in context.state.temp_tables):
        _spoil_temp(context, key, replaces=verb == "CREATE")
    elif verb != "CREATE":
        _write(context, tables.look_up(context, name)[0], "table", "modify")
    else:
        kind: Kind = "view" if "VIEW" in words else "table"
        kind = "materialized_view" if "MATERIALIZED" in words else kind
        _write(
            context,
            tables.look_up(context, name)[0],
            kind,
            "create" if "IF" in words else "replace",
        )
    return position


def _write(context: Context, name: str, kind: Kind, mode: Mode) -> None:
    into = writes.target(context, name, kind, mode, salvaged=True)
    into.is_incomplete = True
    if mode == "replace":
        into.schema = None
        context.state.schemas[name] = TableSchema(name, (), open=True)


def _spoil_temp(context: Context, key: str, replaces: bool) -> None:
    old = None if replaces else context.state.temp_tables.get(key)
    trails = frozenset((context.trail,))
    if old is None:
        table = TempTable(Record((), (), Rest(UNTRACED)), NOTHING, NOTHING, trails)
    else:
        row = either([old.row, ddl.emptied(old.row, UNTRACED)])
        assert isinstance(row, Record)
        table = TempTable(row, old.sides, old.ordering, old.trails | trails)
    context.state.temp_tables[key] = table


def _variables(context: Context, cursor: Cursor) -> None:
    cursor.take("(")
    while cursor.word not in NOT_NAMES:
        key = cursor.identifier().lower()
        context.state.variables[key] = Variable(UNTRACED, UNKNOWN, frozenset((context.trail,)))
        if not cursor.take(","):
            return


def _table_names(cursor: Cursor) -> Iterator[tuple[int, Name]]:
    """The paths that stand where a table can, less those that start with an alias or CTE."""
    found, local = [], set()
    for position, is_table in _names(cursor.words):
        cursor.index = position
        if not is_table and cursor.peek() != ".":
            local.add(cursor.identifier().lower())
        elif is_table and (name := _name(cursor)) and cursor.word != "(":
            found.append((position, name))
            local.add(name.parts[-1].lower() if len(name.parts) > 1 else "")
    for position, name in found:
        is_joined = cursor.words[position - 1] in (",", "JOIN")
        may_be_local = len(name.parts) == 1 or (len(name.parts) == 2 and is_joined)
        if not may_be_local or name.parts[0].lower() not in local:
            yield position, name


def _names(words: Sequence[str]) -> Iterator[tuple[int, bool]]:
    """Where each path starts, and whether a table can stand there."""
    # For each open bracket: the word before it, and whether a FROM clause is under way in it.
    openers, in_from = [""], [False]
    for position, word in enumerate(words):
        before = words[position - 1]
        is_listed = in_from[-1] and before in _BEFORE_LISTED
        # Legacy SQL has its table names in square brackets.
        if word in ("(", "["):
            openers.append(before)
            in_from.append(is_listed or before == "JOIN")
        elif word in (")", "]") and len(openers) > 1:
            del openers[-1], in_from[-1]
        elif word == "FROM" or word in _ENDS_FROM:
            in_from[-1] = word == "FROM" and openers[-1] != "EXTRACT" and before != "DISTINCT"
        elif word not in NOT_NAMES and before != ".":
            yield position, is_listed or before in _BEFORE_TABLE


def _name(cursor: Cursor) -> Name | None:
    try:
        name = cursor.table_name()
    except StatementError:
        return None
    return None if HOLE in name.text or "{" in name.text else name


def _read(context: Context, name: Name) -> None:
    if tables.temp_table(context, name) is None:
        full_name, _ = tables.look_up(context, name)
        if "." in full_name:
            context.trail.reads.add(full_name)
