"""Names, literals, subqueries, and the operands that have a grammar of their own."""

from collections.abc import Callable

from nistor.sql.syntax.cursor import Cursor
from nistor.sql.syntax.nodes import (
    ArrayOf,
    Cast,
    Expression,
    Extract,
    Interval,
    Lambda,
    Let,
    Literal,
    Parameter,
    StructOf,
    Subquery,
    Words,
)
from nistor.sql.syntax.tokens import BYTES, NOT_NAMES, NUMBER, STRING
from nistor.sql.types import print_type

_LITERAL_TYPES = {
    **{name: name for name in ("DATE", "TIME", "DATETIME", "TIMESTAMP", "JSON")},
    **dict.fromkeys(("NUMERIC", "DECIMAL"), "NUMERIC"),
    **dict.fromkeys(("BIGNUMERIC", "BIGDECIMAL"), "BIGNUMERIC"),
}
_RESERVED_FUNCTIONS = frozenset(
    {"IF", "LEFT", "RIGHT", "GROUPING", "COLLATE", "RANGE", "ROLLUP", "CUBE"}
)


def operand(cursor: Cursor) -> Expression | None:
    """The operand here, which for a call is just its name; None at a plain opening bracket."""
    first = cursor.index
    word, after = cursor.words[first], cursor.words[first + 1]
    if word in NOT_NAMES:
        if word in _FORMS:
            parsed = _FORMS[word](cursor)
            return parsed and cursor.span(first, parsed)
        if word in _RESERVED_FUNCTIONS and after == "(":
            return cursor.path()
        raise cursor.unexpected("an expression")
    if after == STRING and word in _LITERAL_TYPES:
        cursor.index += 1
        return cursor.span(first, Literal(_LITERAL_TYPES[word], _string(cursor).text))
    if after == "(" and word == "SAFE_CAST":
        return cursor.span(first, _cast(cursor))
    if after == "->":
        return cursor.span(first, _lambda(cursor, [cursor.identifier()]))
    # `MODEL d.m` is an argument. Anywhere else, `model` is a column.
    is_argument = word in ("MODEL", "CONNECTION") and cursor.words[first - 1] in ("(", "=>")
    return resource(cursor) if is_argument and after not in NOT_NAMES else cursor.path()


def subquery(cursor: Cursor, kind: str) -> Subquery:
    return cursor.span(cursor.index, Subquery(kind, cursor.bracketed_query()))


def resource(cursor: Cursor) -> Words:
    """`MODEL d.m` or `CONNECTION us.c`."""
    first = cursor.index
    return cursor.span(first, Words((cursor.advance(), cursor.table_name().text)))


def _string(cursor: Cursor) -> Literal:
    words, tokens = cursor.words, cursor.tokens
    word, start = words[cursor.index], tokens[cursor.index].start
    text = ""
    while words[cursor.index] in (STRING, BYTES):
        text += tokens[cursor.index].text
        cursor.index += 1
    if cursor.sql[start] in "'\"":
        return Literal("STRING", text)
    prefix = cursor.sql[start : start + 2].lower()
    is_bytes = word == BYTES or prefix in ("rb", "br")
    is_raw = "\\" in text and (prefix[0] == "r" or prefix == "br")
    return Literal("BYTES" if is_bytes else "STRING", text, is_raw)


def _number(cursor: Cursor) -> Literal:
    cursor.index += 1
    text = cursor.full_text_since(cursor.index - 1)
    return Literal("INT64" if text.isdigit() or text[:2] in ("0x", "0X") else "FLOAT64", text)


def _fraction(cursor: Cursor) -> Literal:
    cursor.expect(".", NUMBER)
    return Literal("FLOAT64", cursor.full_text_since(cursor.index - 2))


def _constant(cursor: Cursor) -> Literal:
    word = cursor.advance()
    return Literal("BOOL", word) if word in ("TRUE", "FALSE") else Literal("NULL")


def _parameter(cursor: Cursor) -> Parameter:
    if cursor.take("?"):
        cursor.positional_parameters += 1
        return Parameter(str(cursor.positional_parameters))
    cursor.expect("@")
    if cursor.take("@"):
        cursor.field_names()
        cursor.index -= 1
        return Parameter("@@" + cursor.path().text.lower())
    return Parameter(".".join(cursor.field_names()).lower())


def _bracket(cursor: Cursor) -> Expression | None:
    if cursor.opens_query(cursor.index):
        return subquery(cursor, "scalar")
    if cursor.peek(3) == "->" or (cursor.peek(2) == "," and cursor.peek(5) == "->"):
        return _lambda(cursor, cursor.bracketed(Cursor.identifier))
    return None


def _lambda(cursor: Cursor, parameters: list[str]) -> Lambda:
    cursor.expect("->")
    return Lambda(parameters, cursor.expression())


def _exists(cursor: Cursor) -> Expression:
    cursor.index += 1
    cursor.hint()
    return subquery(cursor, "EXISTS")


def _array(cursor: Cursor) -> Expression:
    type_ = None
    if cursor.word == "ARRAY" and cursor.peek() == "<":
        type_ = cursor.type()
    elif cursor.take("ARRAY") and cursor.word == "(":
        return subquery(cursor, "ARRAY")
    cursor.expect("[")
    elements = [] if cursor.word == "]" else cursor.separated(type(cursor).expression)
    cursor.expect("]")
    return ArrayOf(elements, type_)


def _struct(cursor: Cursor) -> Expression:
    type_ = None
    if cursor.peek() == "(":
        cursor.index += 1
    else:
        type_ = cursor.type()
    return StructOf(cursor.bracketed(Cursor.item), type_)


def _cast(cursor: Cursor) -> Expression:
    safe = cursor.advance() == "SAFE_CAST"
    cursor.expect("(")
    value = cursor.expression()
    cursor.expect("AS")
    type_ = cursor.type()
    format_ = cursor.expression() if cursor.take("FORMAT") else None
    time_zone = _time_zone(cursor)
    cursor.expect(")")
    return Cast(safe, value, type_, format_, time_zone)


def _extract(cursor: Cursor) -> Expression:
    cursor.expect("EXTRACT", "(")
    part = cursor.identifier().upper()
    if cursor.word == "(":
        first = cursor.index
        cursor.skip_brackets()
        part += "".join(cursor.words_since(first))
    cursor.expect("FROM")
    parsed = Extract(part, cursor.expression(), _time_zone(cursor))
    cursor.expect(")")
    return parsed


def _time_zone(cursor: Cursor) -> Expression | None:
    return cursor.expression() if cursor.take_all("AT", "TIME", "ZONE") else None


def _interval(cursor: Cursor) -> Expression:
    cursor.index += 1
    amount = cursor.expression()
    part = cursor.identifier()
    if cursor.take("TO"):
        part += f" TO {cursor.identifier()}"
    return Interval(amount, part.upper())


def _range(cursor: Cursor) -> Expression:
    if cursor.peek() != "<":
        return cursor.path()
    type_ = cursor.type()
    cursor.expect(STRING)
    return Literal(print_type(type_.type), cursor.tokens[cursor.index - 1].text)


def _let(cursor: Cursor) -> Expression:
    cursor.expect("WITH", "(")
    bindings = []
    while cursor.peek() == "AS":
        name = cursor.identifier()
        cursor.index += 1
        bindings.append((name, cursor.expression()))
        cursor.expect(",")
    body = cursor.expression()
    cursor.expect(")")
    return Let(bindings, body)


_FORMS: dict[str, Callable[[Cursor], Expression | None]] = {
    STRING: _string,
    BYTES: _string,
    NUMBER: _number,
    ".": _fraction,
    "NULL": _constant,
    "TRUE": _constant,
    "FALSE": _constant,
    "DEFAULT": lambda cursor: Words((cursor.advance(),)),
    "@": _parameter,
    "?": _parameter,
    "(": _bracket,
    "[": _array,
    "ARRAY": _array,
    "STRUCT": _struct,
    "EXISTS": _exists,
    "CAST": _cast,
    "EXTRACT": _extract,
    "INTERVAL": _interval,
    "RANGE": _range,
    "WITH": _let,
}
