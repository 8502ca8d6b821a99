"""CREATE, ALTER, DROP, LOAD and EXPORT, each from just after its first word."""

from typing import Literal

from nistor.sql.syntax import clauses, from_clause, graphs, query_clauses, routines
from nistor.sql.syntax.cursor import Cursor
from nistor.sql.syntax.nodes import Clause, Expression, Name, Query, Table
from nistor.sql.syntax.statements import (
    Action,
    Alter,
    Attach,
    ColumnChange,
    ColumnDefinition,
    Command,
    CreateModel,
    CreateSchema,
    CreateTable,
    Drop,
    DropDataset,
    ExportData,
    TableKind,
)
from nistor.sql.syntax.tokens import END

# Objects that hold no rows, by the word that their kind starts with.
_OTHER_OBJECTS = frozenset(
    {"SCHEMA", "EXTERNAL", "ROW", "ALL", "SEARCH", "VECTOR", "INDEX", "MODEL", "PROPERTY"}
    | {"CAPACITY", "RESERVATION", "ASSIGNMENT", "CONNECTION", "DATA_POLICY", "DATABASE"}
    | {"ORGANIZATION", "PROJECT", "BI_CAPACITY"}
)
_LISTS = (("OPTIONS",), ("SET", "OPTIONS"), ("FROM", "FILES"))
_AFTER_COLUMN = (",", ")", ";", END)


def create(cursor: Cursor) -> Action:
    first = cursor.index - 1
    cursor.take_all("OR", "REPLACE")
    temporary = cursor.take_any("TEMP", "TEMPORARY") is not None
    if routine := routines.routine(cursor, first, temporary):
        return routine
    if cursor.take("MODEL"):
        return _model(cursor, first)
    if cursor.take_all("PROPERTY", "GRAPH"):
        return graphs.graph(cursor, *_named(cursor, first))
    if cursor.take("SCHEMA"):
        return CreateSchema(*_named(cursor, first), _settings(cursor))
    external = cursor.word == "EXTERNAL"
    kind = _table_kind(cursor)
    if kind is None:
        return _attachment(cursor, first) or _other_object(cursor, first)
    keywords, name = _named(cursor, first)
    if_missing = keywords.endswith("EXISTS")
    table = CreateTable(keywords, name, kind, temporary, if_missing, [], [], external=external)
    _table_clauses(cursor, table)
    return table


def load(cursor: Cursor) -> Action:
    first = cursor.index - 1
    cursor.expect("DATA")
    overwrites = cursor.take("OVERWRITE")
    if not overwrites:
        cursor.expect("INTO")
    temporary = cursor.take_all("TEMP", "TABLE") or cursor.take_all("TEMPORARY", "TABLE")
    table = CreateTable(*_named(cursor, first), "table", temporary, True, [], [], external=True)
    _table_clauses(cursor, table)
    table.if_missing = not (overwrites and table.columns)
    return table


def export(cursor: Cursor) -> Action:
    if not cursor.take("DATA"):
        return command(cursor)
    settings = _settings(cursor)
    cursor.expect("AS")
    return ExportData(settings, cursor.query())


def drop(cursor: Cursor) -> Action:
    first = cursor.index - 1
    if cursor.take("SCHEMA"):
        dataset = DropDataset(*_named(cursor, first))
        return dataset if cursor.take("CASCADE") else command(cursor, first)
    is_routine = cursor.take_all("TABLE", "FUNCTION") or cursor.take_any("FUNCTION", "PROCEDURE")
    kind = None if is_routine else _table_kind(cursor)
    if not is_routine and kind is None:
        return _other_object(cursor, first)
    return Drop(*_named(cursor, first), kind or "routine")


def alter(cursor: Cursor) -> Action:
    first = cursor.index - 1
    if cursor.take("SCHEMA"):
        named, options = _named(cursor, first), clauses.options(cursor, "SET", "OPTIONS")
        return CreateSchema(*named, [options]) if options else command(cursor, first)
    if _table_kind(cursor) is None:
        return _other_object(cursor, first)
    statement = Alter(*_named(cursor, first), [], [])
    while True:
        if cursor.take_all("RENAME", "TO"):
            statement.new_name = cursor.table_name()
        elif cursor.peek() == "COLUMN":
            statement.changes.append(cursor.span(cursor.index, _column_change(cursor)))
        elif cursor.word in ("SET", "ADD", "DROP", "ALTER"):
            statement.clauses.append(clauses.options(cursor, "SET", "OPTIONS") or _other(cursor))
        else:
            raise cursor.unexpected("ADD, DROP, RENAME, ALTER or SET")
        if not cursor.take(","):
            return statement


def command(cursor: Cursor, first: int | None = None) -> Action:
    """The rest of a statement that starts at token `first`, or else at the last one."""
    first = cursor.index - 1 if first is None else first
    cursor.skip_until(())
    return Command(cursor.words_since(first))


def _other_object(cursor: Cursor, first: int) -> Action:
    if cursor.word not in _OTHER_OBJECTS:
        raise cursor.unexpected("TABLE, VIEW, FUNCTION or another kind of object")
    return command(cursor, first)


def _named(cursor: Cursor, first: int) -> tuple[str, Name]:
    """The statement's keywords, with any IF EXISTS, and the name after them."""
    if not cursor.take_all("IF", "EXISTS"):
        cursor.take_all("IF", "NOT", "EXISTS")
    return cursor.keywords_since(first), cursor.table_name()


def _table_kind(cursor: Cursor) -> TableKind | None:
    if cursor.take_all("MATERIALIZED", "VIEW"):
        return "materialized_view"
    if cursor.take("VIEW"):
        return "view"
    if cursor.peek() == "TABLE":
        cursor.take_any("SNAPSHOT", "EXTERNAL")
    return "table" if cursor.take("TABLE") else None


def _table_clauses(cursor: Cursor, table: CreateTable) -> None:
    if cursor.word == "(":
        _columns(cursor, table)
    table.open = table.external and not table.columns
    while cursor.word not in (";", END):
        first = cursor.index
        if cursor.take_any("LIKE", "COPY", "CLONE") or cursor.take_all("AS", "REPLICA", "OF"):
            table.model_keyword = cursor.keywords_since(first)
            start, name = cursor.index, cursor.table_name()
            table.model = cursor.span(start, Table(name, as_of=from_clause.as_of(cursor)))
        elif cursor.take("AS"):
            table.query = cursor.query()
            return
        elif cursor.take_all("WITH", "PARTITION", "COLUMNS"):
            # How many columns come before those of the partitions.
            keyword = f"WITH PARTITION COLUMNS {len(table.columns)}"
            table.clauses.append(cursor.span(first, Clause(keyword)))
            if cursor.word == "(":
                _columns(cursor, table)
            else:
                table.open = True
        else:
            table.clauses.append(_setting(cursor))
    if table.kind != "table" and table.model is None:
        raise cursor.unexpected("AS")


def _settings(cursor: Cursor) -> list[Clause]:
    found = []
    while cursor.word not in ("AS", ";", END):
        found.append(_setting(cursor))
    return found


def _setting(cursor: Cursor) -> Clause:
    first = cursor.index
    for keywords in _LISTS:
        if options := clauses.options(cursor, *keywords):
            return options
    values: list[Expression]
    if cursor.take_all("PARTITION", "BY") or cursor.take_all("CLUSTER", "BY"):
        keyword, values = cursor.keywords_since(first), clauses.expressions(cursor)
    elif cursor.take_all("DEFAULT", "COLLATE"):
        keyword, values = "DEFAULT COLLATE", [cursor.expression()]
    elif cursor.take_all("WITH", "CONNECTION") or cursor.take_all("REMOTE", "WITH", "CONNECTION"):
        keyword = cursor.keywords_since(first)
        values = [] if cursor.take("DEFAULT") else [cursor.table_name()]
    elif cursor.take_any("PARTITIONS", "INPUT", "OUTPUT") or cursor.take_all(
        "OVERWRITE", "PARTITIONS"
    ):
        cursor.skip_brackets()
        keyword, values = cursor.keywords_since(first), []
    else:
        raise cursor.unexpected()
    return cursor.span(first, Clause(keyword, values))


def _other(cursor: Cursor, *until: str) -> Clause:
    """A constraint or a setting that bears on no value, as a clause of nothing but keywords."""
    first = cursor.index
    cursor.advance()
    cursor.skip_until((",", ")", *until))
    return cursor.span(first, Clause(cursor.keywords_since(first)))


def _columns(cursor: Cursor, table: CreateTable) -> None:
    def column(cursor: Cursor) -> None:
        first = cursor.index
        if (cursor.word in ("PRIMARY", "FOREIGN") and cursor.peek() == "KEY") or (
            cursor.word == "CONSTRAINT" and cursor.peek(2) in ("PRIMARY", "FOREIGN")
        ):
            table.clauses.append(_other(cursor))
        else:
            name = cursor.simple_name()
            has_type = table.kind == "table" and cursor.word not in (",", ")", "OPTIONS")
            table.columns.append(_definition(cursor, first, name, has_type))

    cursor.bracketed(column, last_comma=True)


def _definition(cursor: Cursor, first: int, name: Name, has_type: bool) -> ColumnDefinition:
    declared, found = cursor.type() if has_type else None, []
    while cursor.word not in _AFTER_COLUMN:
        start = cursor.index
        if cursor.take_all("NOT", "NULL"):
            found.append(cursor.span(start, Clause("NOT NULL")))
        elif cursor.take("DEFAULT") or cursor.take_all("SET", "DEFAULT"):
            found.append(cursor.span(start, Clause("DEFAULT", [cursor.expression()])))
        elif cursor.word == "DROP":
            found.append(_other(cursor))
        else:
            found.append(clauses.options(cursor) or _other(cursor, "NOT", "DEFAULT", "OPTIONS"))
    return cursor.span(first, ColumnDefinition(name, declared, found))


def _column_change(cursor: Cursor) -> ColumnChange:
    verb = cursor.take_any("ADD", "DROP", "RENAME", "ALTER")
    cursor.expect("COLUMN")
    optional = cursor.take_all("IF", "EXISTS") or cursor.take_all("IF", "NOT", "EXISTS")
    first, name = cursor.index, cursor.table_name()
    if verb == "RENAME":
        column = cursor.span(first, ColumnDefinition(name, None))
        cursor.expect("TO")
        return ColumnChange("rename", column, optional, cursor.identifier())
    action: Literal["add", "drop", "retype", "touch"]
    if verb in ("ADD", "DROP"):
        action = "add" if verb == "ADD" else "drop"
    else:
        action = "retype" if cursor.take_all("SET", "DATA", "TYPE") else "touch"
    has_type = action in ("add", "retype")
    return ColumnChange(action, _definition(cursor, first, name, has_type), optional)


def _model(cursor: Cursor, first: int) -> Action:
    model = CreateModel(*_named(cursor, first), [], [], [])
    while cursor.word not in ("AS", ";", END):
        if cursor.take("TRANSFORM"):
            model.transform = cursor.bracketed(query_clauses.select_item, last_comma=True)
        else:
            model.clauses.append(_setting(cursor))
    if cursor.take("AS"):
        is_list = cursor.word == "(" and cursor.peek(2) == "AS" and cursor.peek() != "SELECT"
        model.queries = cursor.bracketed(_named_query) if is_list else [("", cursor.query())]
    return model


def _named_query(cursor: Cursor) -> tuple[str, Query]:
    name = cursor.identifier()
    cursor.expect("AS")
    return name, cursor.bracketed_query()


def _attachment(cursor: Cursor, first: int) -> Attach | None:
    """A row access policy or an index. Neither moves data, but each needs its columns."""
    is_policy = cursor.take_all("ROW", "ACCESS", "POLICY")
    if not (is_policy or cursor.take_all("SEARCH", "INDEX") or cursor.take_all("VECTOR", "INDEX")):
        return None
    cursor.skip_until(("ON",))
    cursor.expect("ON")
    keywords, table = _named(cursor, first)
    if is_policy:
        _pass_over(cursor, "FILTER")
        cursor.expect("FILTER", "USING")
        return Attach(keywords, table, "where", clauses.bracketed_expressions(cursor))
    columns: list[Expression] = []
    if cursor.peek() == "ALL":
        _pass_over(cursor, "STORING", "PARTITION")
    else:
        columns += cursor.bracketed(_indexed_column)
    if cursor.take("STORING"):
        cursor.remark(cursor.index - 1)
        columns += cursor.bracketed(_indexed_column)
    if cursor.take_all("PARTITION", "BY"):
        cursor.remark(cursor.index - 2)
        columns.append(cursor.expression())
    _pass_over(cursor)
    return Attach(keywords, table, "create", columns)


def _indexed_column(cursor: Cursor) -> Name:
    name = cursor.path()
    _pass_over(cursor, ",", ")")
    return name


def _pass_over(cursor: Cursor, *until: str) -> None:
    first = cursor.index
    cursor.skip_until(until)
    cursor.remark(first)
