"""Scripts: statements, blocks, branches and loops. A bad statement costs only itself."""

import gc
from collections.abc import Callable, Container
from itertools import takewhile

from nistor.sql.limits import StatementError, as_statement_error, with_room
from nistor.sql.syntax import clauses, ddl, dml, expressions, queries
from nistor.sql.syntax.cursor import Cursor
from nistor.sql.syntax.nodes import Expression, Name, Subquery, Words
from nistor.sql.syntax.statements import (
    Action,
    Assert,
    BareQuery,
    Block,
    Branches,
    CallProcedure,
    Command,
    Declare,
    ExecuteImmediate,
    Jump,
    Loop,
    Raise,
    SetVariables,
    Statement,
    Unreadable,
)
from nistor.sql.syntax.tokens import END, NOT_NAMES

_BLOCK_ENDS = frozenset({"END", "ELSE", "ELSEIF", "WHEN", "EXCEPTION", "UNTIL"})


class Parser(Cursor):
    expression = expressions.expression
    query = queries.query

    def block(self) -> Block:
        return self.span(self.index, _Script(self).block(None))


@with_room
def parse_script(sql: str) -> list[Statement]:
    # Tokens live just long enough to set off full garbage collections, which free nothing.
    # Only a call that finds the collector on touches it, so overlapping calls leave it on.
    was_on = gc.isenabled()
    if was_on:
        gc.disable()
    try:
        return _Script(Parser(sql)).statements(())
    finally:
        if was_on:
            gc.enable()


class _Script:
    def __init__(self, cursor: Cursor) -> None:
        self.cursor = cursor
        # Faults in the frame of a block. They are reported just before it, and its body stands.
        self.faults: list[Statement] = []

    def statements(self, ends: Container[str]) -> list[Statement]:
        cursor = self.cursor
        found: list[Statement] = []
        while True:
            while cursor.take(";"):
                pass
            if cursor.word == END or cursor.word in ends:
                return found
            statement = self._statement(ends)
            found += self.faults
            self.faults = []
            found.append(statement)

    def block(self, label: str | None) -> Block:
        self.cursor.expect("BEGIN")
        body, handler = self._body(), None
        if self.cursor.take("EXCEPTION"):
            self._expect("WHEN", "ERROR", "THEN")
            handler = self._body()
        self._expect("END")
        body += self.faults
        self.faults = []
        return Block(body, handler, label)

    def _statement(self, ends: Container[str]) -> Statement:
        cursor = self.cursor
        first, depth, outer = cursor.index, cursor.depth, cursor.remarks
        remarks: list[Words] = []
        cursor.remarks = remarks
        try:
            action = self._action()
            if cursor.word not in (";", END) and cursor.word not in ends:
                if not isinstance(action, Block | Branches | Loop):
                    raise cursor.unexpected()
                self._fault(cursor.unexpected(";"), cursor.index)
        except Exception as error:
            cursor.depth = depth
            cursor.index = max(cursor.index - 1, first)
            while cursor.word not in (";", END):
                cursor.index += 1
            action = Unreadable(as_statement_error(error), cursor.words_since(first))
        cursor.remarks = outer
        return self._spanned(first, action, remarks)

    def _spanned(self, first: int, action: Action, remarks: list[Words]) -> Statement:
        cursor = self.cursor
        text = cursor.full_text_since(first)
        is_last = cursor.word == END or (cursor.word == ";" and cursor.peek() == END)
        taken = list(takewhile(lambda token: is_last or token.start < cursor.at, cursor.unread))
        del cursor.unread[: len(taken)]
        unread = [Name([token.text], at=token.start, end=token.end + 1) for token in taken]
        return cursor.span(first, Statement(cursor.span(first, action), text, remarks, unread))

    def _fault(self, error: StatementError, first: int) -> None:
        action = Unreadable(error, self.cursor.words_since(first))
        self.faults.append(self._spanned(first, action, []))

    def _expect(self, *words: str) -> None:
        try:
            self.cursor.expect(*words)
        except StatementError as error:
            self._fault(error, self.cursor.index)

    def _body(self) -> list[Statement]:
        self.cursor.enter()
        body = _Script(self.cursor).statements(_BLOCK_ENDS)
        self.cursor.leave()
        return body

    def _condition(self, until: str) -> Expression:
        cursor = self.cursor
        first, depth = cursor.index, cursor.depth
        try:
            condition = cursor.expression()
            if cursor.word != until:
                raise cursor.unexpected(until)
        except StatementError as error:
            cursor.depth = depth
            while cursor.word not in (until, ";", END):
                cursor.index += 1
            if cursor.word != until:
                raise
            self._fault(error, first)
            condition = cursor.span(first, Words(cursor.words_since(first)))
        return condition

    def _action(self) -> Action:
        cursor = self.cursor
        cursor.hint()
        label = None
        if cursor.peek() == ":" and cursor.word not in NOT_NAMES:
            label = cursor.identifier().lower()
            cursor.index += 1
        word = cursor.word
        if word in queries.QUERY_STARTS:
            return BareQuery(cursor.query())
        if word == "BEGIN" and cursor.peek() not in ("TRANSACTION", "TRAN", ";", END):
            return self._end_label(self.block(label))
        if word in ("LOOP", "WHILE", "REPEAT", "FOR"):
            return self._end_label(self._loop(label))
        if word in ("IF", "CASE"):
            return self._branches()
        if word == "GRAPH":
            raise StatementError("unsupported", "Graph queries are not read", cursor.at)
        if word not in _STATEMENTS:
            raise cursor.unexpected("a statement")
        cursor.index += 1
        return _STATEMENTS[word](cursor)

    def _end_label(self, action: Block | Loop) -> Action:
        if action.label and self.cursor.tokens[self.cursor.index].text.lower() == action.label:
            self.cursor.index += 1
        return action

    def _branches(self) -> Branches:
        cursor = self.cursor
        keyword = cursor.advance()
        subject = None
        if keyword == "CASE":
            subject = None if cursor.word == "WHEN" else self._condition("WHEN")
            cursor.expect("WHEN")
        arms: list[tuple[Expression, list[Statement]]] = []
        while not arms or cursor.take("WHEN" if keyword == "CASE" else "ELSEIF"):
            condition = self._condition("THEN")
            cursor.expect("THEN")
            arms.append((condition, self._body()))
        otherwise = self._body() if cursor.take("ELSE") else []
        self._expect("END", keyword)
        return Branches(subject, arms, otherwise)

    def _loop(self, label: str | None) -> Loop:
        cursor = self.cursor
        keyword = cursor.advance()
        loop = Loop(keyword, [], label)
        if keyword == "WHILE":
            loop.condition = self._condition("DO")
            cursor.expect("DO")
        elif keyword == "FOR":
            loop.variable = cursor.identifier()
            cursor.expect("IN")
            rows = self._condition("DO")
            loop.query = rows.query if isinstance(rows, Subquery) else None
            cursor.expect("DO")
        loop.body = self._body()
        if keyword == "REPEAT" and cursor.take("UNTIL"):
            loop.condition = self._condition("END")
        self._expect("END", keyword)
        return loop


def _declare(cursor: Cursor) -> Action:
    names = cursor.separated(Cursor.simple_name)
    declared = None if cursor.word == "DEFAULT" else cursor.type()
    return Declare(names, declared, cursor.unnamed_item() if cursor.take("DEFAULT") else None)


def _variable(cursor: Cursor) -> Name:
    first = cursor.index
    if cursor.take_all("@", "@"):
        cursor.identifier()
        cursor.index -= 1
        return cursor.span(first, Name(["@@" + cursor.path().text]))
    return cursor.simple_name()


def _set(cursor: Cursor) -> Action:
    unpacks = cursor.word == "("
    names = cursor.bracketed(_variable) if unpacks else [_variable(cursor)]
    cursor.expect("=")
    return SetVariables(names, unpacks, cursor.unnamed_item())


def _call(cursor: Cursor) -> Action:
    return CallProcedure(cursor.table_name(), clauses.bracketed_expressions(cursor))


def _execute(cursor: Cursor) -> Action:
    cursor.expect("IMMEDIATE")
    statement = ExecuteImmediate(cursor.expression(), [], [])
    while keyword := cursor.take_any("INTO", "USING"):
        if keyword == "INTO":
            statement.into = cursor.separated(_variable)
        else:
            statement.using = cursor.separated(Cursor.item)
    return statement


def _assert(cursor: Cursor) -> Action:
    return Assert(cursor.expression(), cursor.expression() if cursor.take("AS") else None)


def _raise(cursor: Cursor) -> Action:
    has_message = cursor.take_all("USING", "MESSAGE", "=")
    return Raise(cursor.expression() if has_message else None)


def _label(cursor: Cursor) -> str | None:
    return None if cursor.word in NOT_NAMES else cursor.identifier().lower()


def _transaction(cursor: Cursor) -> Action:
    verb = cursor.words[cursor.index - 1]
    cursor.take_any("TRANSACTION", "TRAN")
    return Command((verb,))


_STATEMENTS: dict[str, Callable[[Cursor], Action]] = {
    "INSERT": dml.insert,
    "UPDATE": dml.update,
    "DELETE": dml.delete,
    "TRUNCATE": dml.delete,
    "MERGE": dml.merge,
    "CREATE": ddl.create,
    "ALTER": ddl.alter,
    "DROP": ddl.drop,
    "LOAD": ddl.load,
    "EXPORT": ddl.export,
    **dict.fromkeys(("GRANT", "REVOKE", "UNDROP"), ddl.command),
    **dict.fromkeys(("BEGIN", "COMMIT", "ROLLBACK"), _transaction),
    **dict.fromkeys(("BREAK", "LEAVE"), lambda cursor: Jump("break", _label(cursor))),
    **dict.fromkeys(("CONTINUE", "ITERATE"), lambda cursor: Jump("continue", _label(cursor))),
    "RETURN": lambda _: Jump("return"),
    "DECLARE": _declare,
    "SET": _set,
    "CALL": _call,
    "EXECUTE": _execute,
    "ASSERT": _assert,
    "RAISE": _raise,
}
