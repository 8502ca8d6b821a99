"""Finds where an expression ends, and has sqlglot parse it.

sqlglot gets only the expression's skeleton. Each operand is read first and stands there as a
number, because sqlglot would read a subquery with its own rules and a name as a keyword. Function
names are hidden too, so that it does not rewrite calls into their portable forms, and each
operator stands as one that binds as tightly.
"""

from functools import lru_cache
from typing import Any

from sqlglot import exp
from sqlglot.errors import ParseError
from sqlglot.tokenizer_core import Token, TokenType

from nistor.sql.limits import MAX_NESTING, StatementError, exceeded
from nistor.sql.syntax import clauses, operands
from nistor.sql.syntax.cursor import Cursor
from nistor.sql.syntax.lowering import Lowering
from nistor.sql.syntax.nodes import Clause, Expression, Name
from nistor.sql.syntax.tokens import DIALECT, NOT_NAMES, NUMBER, STRING

_T = TokenType
_TOKENS = {
    word: Token(kind, word)
    for word, kind in {
        "(": _T.L_PAREN,
        ")": _T.R_PAREN,
        "[": _T.L_BRACKET,
        "]": _T.R_BRACKET,
        ",": _T.COMMA,
        ".": _T.DOT,
        "=>": _T.FARROW,
        "+": _T.PLUS,
        "-": _T.DASH,
        "*": _T.STAR,
        "&": _T.AMP,
        "=": _T.EQ,
        **{word: getattr(_T, word) for word in ("AND", "OR", "NOT", "IS", "IN", "BETWEEN", "NULL")},
        **{word: getattr(_T, word) for word in ("CASE", "WHEN", "THEN", "ELSE", "END", "OVER")},
    }.items()
}
_OPERAND = Token(_T.NUMBER, "0")
_NAME = Token(_T.VAR, "f")
_BINARY = {
    word: _TOKENS[stand_in]
    for stand_in, words in {
        "*": "* / ||",
        "+": "+ -",
        "&": "& | ^",
        "=": "= != <> < <= > >=",
        "AND": "AND",
        "OR": "OR",
    }.items()
    for word in words.split()
}
_COMMON_LENGTH = 50
_SIGNS = frozenset({"-", "+", "~"})
_PREFIXES = _SIGNS | {"NOT"}
# What may follow a name or literal that is a whole expression, as most select items are.
_ENDS = frozenset({",", ")", "AS", "FROM", ";", "]", "ORDER", "DESC", "GROUP"})
# Each starts an operand with a grammar of its own.
_OFTEN_WHOLE = frozenset({"STRUCT", "CAST", "[", "ARRAY", "NULL", "TRUE", "FALSE", "@", "INTERVAL"})
_MODIFIERS = frozenset({"IGNORE", "RESPECT", "HAVING", "WHERE", "GROUP", "ORDER", "LIMIT", "WITH"})


def expression(cursor: Cursor) -> Expression:
    words, first = cursor.words, cursor.index
    word, operand = words[first], None
    if word not in NOT_NAMES and words[first + 1] != "(":
        name = cursor.path()
        if words[cursor.index] in _ENDS:
            return name
        cursor.index = first
    elif word in (STRING, NUMBER) and words[first + 1] in _ENDS:
        literal = operands.operand(cursor)
        assert literal is not None
        return literal
    cursor.enter()
    if word in _OFTEN_WHOLE:
        operand = operands.operand(cursor)
    if operand is None or words[cursor.index] not in _ENDS:
        operand = _Scanner(cursor, first).parse(operand)
    cursor.depth -= 1
    return operand


def _parse(*skeleton: Token) -> Any:
    (tree,) = DIALECT.parser().parse_into(exp.Condition, list(skeleton), "?")
    return tree


# Most expressions share their skeleton with many others, and lowering leaves a tree as it is.
_parse_once = lru_cache(maxsize=2048)(_parse)


class _Scanner:
    __slots__ = ("chains", "cursor", "held", "open", "skeleton", "starts")

    def __init__(self, cursor: Cursor, first: int) -> None:
        self.cursor = cursor
        # sqlglot's tokens, what each stands for, and the index of the real token where it starts.
        self.skeleton: list[Token] = []
        self.held: list[Any] = []
        self.starts = [first]
        # What is still to be closed: `(`, `[`, CASE, or `call`.
        self.open: list[str] = []
        # For each of those, the subscripts, fields and tests in a row, on which sqlglot recurses.
        self.chains = [0]

    def parse(self, operand: Expression | None) -> Expression:
        """`operand` is the first, if that has been read."""
        cursor = self.cursor
        if operand is None:
            self._operand()
        else:
            self._put(_OPERAND, operand)
        while self._operator():
            self._operand()
        if self.open:
            raise cursor.unexpected({"[": "]", "CASE": "END"}.get(self.open[-1], ")"))
        if len(self.held) == 1:
            only: Expression = self.held[0]
            return only
        try:
            parse = _parse_once if len(self.skeleton) <= _COMMON_LENGTH else _parse
            tree = parse(*self.skeleton)
        except ParseError as error:
            reason = error.errors[0]["description"].partition(" for <class")[0]
            at = cursor.tokens[self.starts[0]].start
            raise StatementError("syntax_error", f"Malformed expression: {reason}", at) from None
        return Lowering(cursor.tokens, self.held, self.starts).whole(tree)

    def _put(self, token: Token, held: object = None) -> None:
        """`token` stands for all that was read since the one before it."""
        self.skeleton.append(token)
        self.held.append(held)
        self.starts.append(self.cursor.index)

    def _copy(self) -> None:
        cursor = self.cursor
        self.skeleton.append(_TOKENS[cursor.words[cursor.index]])
        cursor.index += 1
        self.held.append(None)
        self.starts.append(cursor.index)

    def _open(self, what: str) -> None:
        self._copy()
        self.open.append(what)
        self.chains.append(0)
        self.cursor.enter()

    def _close(self) -> None:
        self._copy()
        self.open.pop()
        self.chains.pop()
        self.cursor.depth -= 1

    def _postfix(self, word: str) -> bool | None:
        self.chains[-1] += 1
        if sum(self.chains) > MAX_NESTING:
            raise exceeded("levels of nesting", MAX_NESTING, self.cursor.at)
        return _POSTFIXES[word](self)

    def _operand(self) -> None:
        """Reads prefixes and opening brackets, up to and including one operand."""
        cursor = self.cursor
        words = cursor.words
        while True:
            first = cursor.index
            word = words[first]
            if word in _PREFIXES:
                # sqlglot recurses on each prefix, so a run of them stands as one.
                run = _SIGNS if word in _SIGNS else ("NOT",)
                while words[cursor.index] in run:
                    cursor.index += 1
                self._put(_TOKENS["-" if run is _SIGNS else "NOT"], words[first : cursor.index])
            elif word == "CASE":
                self._open(word)
                if cursor.word == "WHEN":
                    self._copy()
            elif (operand := operands.operand(cursor)) is None:
                self._open("(")
            elif type(operand) is not Name or words[cursor.index] != "(":
                self._put(_OPERAND, operand)
                return
            elif not self._call(operand):
                return

    def _call(self, name: Name) -> bool:
        """Opens a call, and says whether an argument follows. Its bracket holds its modifiers."""
        cursor = self.cursor
        self._put(_NAME, name)
        self._open("call")
        if cursor.words[cursor.index] in ("DISTINCT", "ALL", "*"):
            keyword = cursor.span(cursor.index, Clause(cursor.advance()))
            self.held[-1] = [] if keyword.keyword == "ALL" else [keyword]
            self.starts[-1] = cursor.index
            if keyword.keyword == "*":
                self._put(_OPERAND, [])
                return False
        return cursor.words[cursor.index] != ")"

    def _operator(self) -> bool:
        """Reads on to where the next operand is due; False if the expression ends first."""
        cursor = self.cursor
        words = cursor.words
        while True:
            word = words[cursor.index]
            inside = self.open[-1] if self.open else None
            if word in _BINARY:
                cursor.index += 1
                if word in ("<", ">") and cursor.take(word):
                    self._put(_TOKENS["&"], word * 2)
                else:
                    self._put(_BINARY[word], "!=" if word == "<>" else word)
                self.chains[-1] = 0
                return True
            if (word == "," and inside in ("(", "call")) or (
                inside == "CASE" and word in ("WHEN", "THEN", "ELSE")
            ):
                self.chains[-1] = 0
                self._copy()
                return True
            if (word, inside) in _CLOSERS:
                self._close()
                if inside == "call" and words[cursor.index] == "OVER":
                    self._copy()
                    self._put(_NAME, clauses.window(cursor))
            elif word in _MODIFIERS and inside == "call":
                self._put(_TOKENS[","])
                modifiers = []
                while cursor.word != ")":
                    modifiers.append(clauses.modifier(cursor))
                self._put(_OPERAND, modifiers)
            elif word not in _POSTFIXES:
                return False
            elif (operand_due := self._postfix(word)) is not None:
                return operand_due

    # Each of these returns True if an operand is due, False at the end, and None to read on.

    def _subscript(self) -> bool | None:
        self._open("[")
        return True

    def _field(self) -> bool | None:
        cursor = self.cursor
        if cursor.peek() == "*":
            return False
        self._copy()
        # A chained call has its function in brackets if that has a prefix: `(a).(SAFE.LEFT)(2)`.
        is_bracketed = cursor.take("(")
        name = (
            cursor.path() if is_bracketed else cursor.span(cursor.index, Name(cursor.field_names()))
        )
        if is_bracketed:
            cursor.expect(")")
        if cursor.word == "(":
            return self._call(name) or None
        self._put(_NAME, name)
        return None

    def _is(self) -> bool | None:
        cursor = self.cursor
        cursor.index += 1
        negated = cursor.take("NOT")
        if cursor.take_all("DISTINCT", "FROM"):
            self._put(_TOKENS["="], "IS NOT DISTINCT FROM" if negated else "IS DISTINCT FROM")
            return True
        self._put(_TOKENS["IS"], negated)
        test = cursor.take_any("NULL", "TRUE", "FALSE", "UNKNOWN")
        if test is None:
            raise cursor.unexpected("NULL, TRUE or FALSE")
        self._put(_TOKENS["NULL"], test)
        return None

    def _test(self) -> bool | None:
        """IN, LIKE or BETWEEN, with any NOT before it."""
        cursor = self.cursor
        if cursor.word == "NOT" and cursor.peek() not in ("IN", "LIKE", "BETWEEN"):
            return False
        negated = cursor.take("NOT")
        operator = cursor.advance()
        if operator == "BETWEEN":
            self._put(_TOKENS["BETWEEN"], negated)
            self.chains[-1] = 0
            return True
        if operator == "LIKE":
            quantifier = cursor.take_any("ANY", "SOME", "ALL")
            if quantifier is None:
                self._put(_TOKENS["="], "NOT LIKE" if negated else "LIKE")
                return True
            operator = "LIKE ALL" if quantifier == "ALL" else "LIKE ANY"
        cursor.hint()
        self._put(_TOKENS["IN"], (negated, operator))
        self._put(_TOKENS["("])
        self._put(_OPERAND, _candidates(cursor))
        self._put(_TOKENS[")"])
        return None

    def _named_argument(self) -> bool | None:
        if self.open[-1:] != ["call"]:
            return False
        self._copy()
        return True


def _candidates(cursor: Cursor) -> dict[str, object]:
    """What follows IN, by the field of the node that it fills."""
    if cursor.take("UNNEST"):
        cursor.expect("(")
        array = cursor.expression()
        cursor.expect(")")
        return {"array": array}
    if cursor.opens_query(cursor.index):
        return {"query": operands.subquery(cursor, "scalar")}
    return {"values": clauses.bracketed_expressions(cursor)}


_CLOSERS = frozenset({(")", "("), (")", "call"), ("]", "["), ("END", "CASE")})
_POSTFIXES = {
    "[": _Scanner._subscript,
    ".": _Scanner._field,
    "IS": _Scanner._is,
    **dict.fromkeys(("NOT", "LIKE", "IN", "BETWEEN"), _Scanner._test),
    "=>": _Scanner._named_argument,
}
