"""A position among the tokens, with the small moves that every parser here makes."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Container

from sqlglot.tokenizer_core import Token, TokenType

from nistor.errors import InputError
from nistor.sql.limits import MAX_NESTING, StatementError, exceeded
from nistor.sql.syntax.nodes import Expression, Item, Name, Node, Query, TypeName, Words
from nistor.sql.syntax.placeholders import has_placeholder, spelled
from nistor.sql.syntax.statements import Block
from nistor.sql.syntax.tokens import (
    BROKEN,
    BYTES,
    END,
    NOT_NAMES,
    NUMBER,
    QUOTED,
    STRING,
    tokenize,
)
from nistor.sql.types import ATTRIBUTES, UNKNOWN, TypeTooDeepError, parse_type

MAX_EXPRESSION_TEXT = 500

_LOOKAHEAD = 6
_AFTER_QUERY = frozenset(
    {")", "|>", "UNION", "INTERSECT", "EXCEPT", "ORDER", "LIMIT"},
)
_SET_MODES = frozenset({"INNER", "LEFT", "FULL", "OUTER"})
_SET_OPERATORS = frozenset({"UNION", "INTERSECT", "EXCEPT"})


class Cursor(ABC):
    """Expressions, queries and blocks hold one another, so their parsers meet through this."""

    def __init__(self, sql: str) -> None:
        self.sql = sql
        # The placeholders that stand for a clause, and that no statement has taken yet.
        self.unread: list[Token] = []
        self.tokens, self.words = tokenize(sql, self.unread)
        self.tokens += [Token(TokenType.VAR, "", start=len(sql), end=len(sql))] * _LOOKAHEAD
        self.words += [END] * _LOOKAHEAD
        self.index = 0
        self.depth = 0
        self.positional_parameters = 0
        # Every name so far that stood for a table in a FROM clause, in lower case.
        self.table_names: list[str] = []
        # The remarks of the statement at hand.
        self.remarks: list[Words] = []
        self._closers: dict[int, int] = {}

    @abstractmethod
    def expression(self) -> Expression: ...

    @abstractmethod
    def query(self) -> Query: ...

    @abstractmethod
    def block(self) -> Block: ...

    @property
    def word(self) -> str:
        return self.words[self.index]

    @property
    def at(self) -> int:
        return self.tokens[self.index].start

    def peek(self, ahead: int = 1) -> str:
        return self.words[self.index + ahead]

    def advance(self) -> str:
        word = self.words[self.index]
        if word == END:
            raise self.unexpected()
        self.index += 1
        return word

    def take(self, word: str) -> bool:
        if self.words[self.index] == word:
            self.index += 1
            return True
        return False

    def take_all(self, *words: str) -> bool:
        end = self.index + len(words)
        if self.words[self.index] == words[0] and tuple(self.words[self.index : end]) == words:
            self.index = end
            return True
        return False

    def take_any(self, *words: str) -> str | None:
        return self.advance() if self.words[self.index] in words else None

    def expect(self, *words: str) -> None:
        for word in words:
            if self.words[self.index] != word:
                raise self.unexpected(word)
            self.index += 1

    def unexpected(self, wanted: str | None = None) -> StatementError:
        token = self.tokens[self.index]
        if self.word == BROKEN:
            return StatementError("syntax_error", "Unclosed quote or comment", token.start)
        text = self.sql[token.start : token.end + 1][:40]
        found = f"`{text}`" if text else "end of text"
        message = f"Expected {wanted} but found {found}" if wanted else f"Unexpected {found}"
        at = token.start if text else self.tokens[max(self.index - 1, 0)].end
        return StatementError("syntax_error", message, at)

    def enter(self) -> None:
        self.depth += 1
        if self.depth > MAX_NESTING:
            raise exceeded("levels of nesting", MAX_NESTING, self.at)

    def leave(self) -> None:
        self.depth -= 1

    def span[N: Node](self, first: int, node: N) -> N:
        """Gives the node the text from token `first` to here."""
        node.at = self.tokens[first].start
        node.end = self.tokens[self.index - 1].end + 1 if self.index > first else node.at
        return node

    def words_since(self, first: int) -> tuple[str, ...]:
        """The tokens from `first` to here, with case only where it matters."""
        words, tokens = self.words, self.tokens
        return tuple(
            words[at] + tokens[at].text
            if words[at] in (STRING, BYTES, NUMBER, QUOTED)
            else tokens[at].text
            if "." in (words[at - 1], words[at + 1])
            else words[at]
            for at in range(first, self.index)
        )

    def keywords_since(self, first: int) -> str:
        return " ".join(self.words_since(first))

    def words_until(self, words: Container[str]) -> Words:
        first = self.index
        self.skip_until(words)
        return self.span(first, Words(self.words_since(first)))

    def remark(self, first: int) -> None:
        """Keeps the tokens from `first` to here, if any, among the statement's remarks."""
        if self.index > first:
            self.remarks.append(self.span(first, Words(self.words_since(first))))

    def text_since(self, index: int) -> str:
        """The text from token `index` to here, cut short if it is long."""
        start, end = self.tokens[index].start, self.tokens[self.index - 1].end + 1
        if end - start <= MAX_EXPRESSION_TEXT:
            return self.sql[start:end]
        return self.sql[start : start + MAX_EXPRESSION_TEXT - 1] + "…"

    def full_text_since(self, index: int) -> str:
        return self.sql[self.tokens[index].start : self.tokens[self.index - 1].end + 1]

    def separated[T](self, parse: Callable[[Cursor], T]) -> list[T]:
        items = [parse(self)]
        while self.take(","):
            items.append(parse(self))
        return items

    def bracketed[T](self, parse: Callable[[Cursor], T], last_comma: bool = False) -> list[T]:
        """`(a, b)`, which may be empty. Only some lists may end in a comma."""
        self.expect("(")
        items = [] if self.word == ")" else [parse(self)]
        while items and self.take(",") and not (last_comma and self.word == ")"):
            items.append(parse(self))
        self.expect(")")
        return items

    def closer(self, index: int) -> int:
        """Where the bracket at `index` closes, or where its statement ends if it never does."""
        if index not in self._closers:
            words, opened, position = self.words, [index], index
            while opened:
                position += 1
                word = words[position]
                if word in ("(", "["):
                    opened.append(position)
                elif word in (")", "]"):
                    self._closers[opened.pop()] = position
                elif word in (";", END):
                    self._closers.update(dict.fromkeys(opened, position))
                    break
        return self._closers[index]

    def skip_brackets(self) -> None:
        if self.word != "(":
            raise self.unexpected("(")
        self.index = self.closer(self.index)
        self.expect(")")

    def skip_until(self, words: Container[str]) -> None:
        """Moves to the first of `words` outside brackets, or to the statement's end."""
        while self.word not in words and self.word not in (";", END):
            if self.word == BROKEN:
                raise self.unexpected()
            if self.word == "(":
                self.skip_brackets()
            else:
                self.index += 1

    def hint(self) -> None:
        first = self.index
        if self.words[first] == "@" and self.peek() == "{":
            self.skip_until(("}",))
            self.expect("}")
            self.remark(first)

    def bracketed_query(self) -> Query:
        self.expect("(")
        parsed = self.query()
        self.expect(")")
        return parsed

    def item(self) -> Item:
        """An expression and its alias, if it has one."""
        first = self.index
        value = self.expression()
        text = self.text_since(first)
        return self.span(first, Item(value, self.alias(), text))

    def unnamed_item(self) -> Item:
        first = self.index
        return self.span(first, Item(self.expression(), None, self.text_since(first)))

    def opens_query(self, index: int) -> bool:
        """Tells `((SELECT 1) UNION ALL ...)` from `((SELECT 1) + 2)` and from a join."""
        words = self.words
        if words[index] != "(":
            return False
        inner = index + 1
        while words[inner] == "(":
            inner += 1
        word = words[inner]
        if word != "SELECT" and word != "FROM" and (word != "WITH" or words[inner + 1] == "("):
            return False
        return all(
            words[after] in _AFTER_QUERY or self.at_set_operator(after)
            for after in (self.closer(opener) + 1 for opener in range(index + 1, inner))
        )

    def at_set_operator(self, index: int) -> bool:
        while self.words[index] in _SET_MODES:
            index += 1
        return self.words[index] in _SET_OPERATORS

    def identifier(self) -> str:
        if self.words[self.index] in NOT_NAMES:
            raise self.unexpected("a name")
        self.index += 1
        return self.tokens[self.index - 1].text

    def simple_name(self) -> Name:
        return self.span(self.index, Name([self.identifier()]))

    def alias(self) -> str | None:
        word = self.words[self.index]
        if word == "AS":
            self.index += 1
        elif word in NOT_NAMES:
            return None
        return self.identifier()

    def path(self) -> Name:
        """`a.b.c`, up to any `.*`. The first word is taken as a name whatever it is."""
        token = self.tokens[self.index]
        parts = [token.text]
        self.index += 1
        words = self.words
        while words[self.index] == "." and words[self.index + 1] != "*":
            self.index += 1
            parts += self.field_names()
        return Name(parts, at=token.start, end=self.tokens[self.index - 1].end + 1)

    def field_names(self) -> list[str]:
        """What follows a dot, where keywords are names, and `1st.b` comes as number and name."""
        word, first = self.words[self.index], self.index
        if word == QUOTED or word.isidentifier():
            self.index += 1
            return [self.tokens[first].text]
        if word != NUMBER:
            raise self.unexpected("a name")
        self.index += 1
        while self._touches() and (self.word == NUMBER or self.word.isidentifier()):
            self.index += 1
        return self.full_text_since(first).split(".")

    def table_name(self) -> Name:
        """A path whose project may have dashes, and whose last part may end in `*`."""
        first = self.index
        if self.words[first] in NOT_NAMES and not (self.peek() == "-" and self.word.isalpha()):
            raise self.unexpected("a table")
        text = self.tokens[first].text
        self.index += 1
        while self._continues_name(text):
            token = self.tokens[self.index]
            text += token.text if self.word == QUOTED else self.sql[token.start : token.end + 1]
            self.index += 1
        if text.endswith((".", "-")):
            raise self.unexpected("a name")
        return self.span(first, Name(spelled(text).split(".")))

    def _continues_name(self, text: str) -> bool:
        word = self.words[self.index]
        if word == ".":
            return True
        is_part = word in (QUOTED, NUMBER) or word.isidentifier()
        if text.endswith("."):
            return is_part or word == "*"
        if not self._touches() or self.words[self.index - 1] in (QUOTED, "*"):
            return False
        return word in ("-", "*", ":") or (is_part and (word != QUOTED))

    def _touches(self) -> bool:
        return self.tokens[self.index].start == self.tokens[self.index - 1].end + 1

    def type(self) -> TypeName:
        first = self.index
        if not (self.word == QUOTED or self.word.isidentifier()):
            raise self.unexpected("a type")
        self.index += 1
        if self.word == "<":
            self._skip_angles()
        elif self.word == "(" and self.peek() in (NUMBER, "MAX"):
            self.skip_brackets()
        else:
            self.take("<>")
        self.take_all("COLLATE", STRING)
        try:
            text = self.full_text_since(first)
            type_ = UNKNOWN if has_placeholder(text) else parse_type(text)
        except InputError as error:
            code = "limit_exceeded" if isinstance(error, TypeTooDeepError) else "syntax_error"
            raise StatementError(code, str(error), self.tokens[first].start) from None
        is_plain = ATTRIBUTES.isdisjoint(self.words[first : self.index])
        return self.span(first, TypeName(type_, () if is_plain else self.words_since(first)))

    def _skip_angles(self) -> None:
        depth = 0
        while True:
            self.skip_until(("<", ">"))
            if self.word not in ("<", ">"):
                raise self.unexpected(">")
            depth += 1 if self.advance() == "<" else -1
            if not depth:
                return
