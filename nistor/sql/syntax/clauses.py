"""The small clauses that many constructs share: sort keys, windows, modifiers and options."""

from nistor.sql.syntax.cursor import Cursor
from nistor.sql.syntax.nodes import Clause, Expression, NamedArgument, SortKey, Window
from nistor.sql.syntax.tokens import NOT_NAMES


def expressions(cursor: Cursor) -> list[Expression]:
    return cursor.separated(type(cursor).expression)


def bracketed_expressions(cursor: Cursor) -> list[Expression]:
    return cursor.bracketed(type(cursor).expression)


def order_by(cursor: Cursor) -> list[SortKey]:
    return cursor.separated(sort_key) if cursor.take_all("ORDER", "BY") else []


def sort_key(cursor: Cursor) -> SortKey:
    first = cursor.index
    value = cursor.expression()
    collation = cursor.expression() if cursor.take("COLLATE") else None
    return cursor.span(first, SortKey(value, direction(cursor), collation))


def direction(cursor: Cursor) -> str:
    first = cursor.index
    cursor.take_any("ASC", "DESC")
    if cursor.take("NULLS") and not cursor.take_any("FIRST", "LAST"):
        raise cursor.unexpected("FIRST or LAST")
    return " ".join(cursor.words[first : cursor.index])


def window(cursor: Cursor) -> Window:
    first = cursor.index
    if not cursor.take("("):
        return cursor.span(first, Window(cursor.identifier().lower()))
    parsed = Window(cursor.identifier().lower() if cursor.word not in NOT_NAMES else None)
    if cursor.take_all("PARTITION", "BY"):
        parsed.partition = expressions(cursor)
    parsed.order = order_by(cursor) or ()
    parsed.unit = cursor.take_any("ROWS", "RANGE")
    if parsed.unit and cursor.take("BETWEEN"):
        start = _bound(cursor)
        cursor.expect("AND")
        parsed.bounds = [start, _bound(cursor)]
    elif parsed.unit:
        parsed.bounds = [_bound(cursor)]
    cursor.expect(")")
    return cursor.span(first, parsed)


def _bound(cursor: Cursor) -> Clause:
    first = cursor.index
    if cursor.take_all("CURRENT", "ROW"):
        return cursor.span(first, Clause("CURRENT ROW"))
    distance = [] if cursor.take("UNBOUNDED") else [cursor.expression()]
    side = cursor.take_any("PRECEDING", "FOLLOWING")
    if side is None:
        raise cursor.unexpected("PRECEDING or FOLLOWING")
    return cursor.span(first, Clause(side if distance else f"UNBOUNDED {side}", distance))


def modifier(cursor: Cursor) -> Clause:
    """One of the clauses that may follow an aggregate's arguments."""
    first = cursor.index
    if word := cursor.take_any("IGNORE", "RESPECT"):
        cursor.expect("NULLS")
        parsed = Clause(f"{word} NULLS")
    elif word := cursor.take_any("WHERE", "LIMIT"):
        parsed = Clause(word, [cursor.expression()])
    elif cursor.take("HAVING"):
        # In `HAVING MAX(x) > 1`, MAX is a call.
        if cursor.peek() != "(" or cursor.words[cursor.closer(cursor.index + 1) + 1] == ")":
            cursor.take_any("MAX", "MIN")
        parsed = Clause(cursor.keywords_since(first), [cursor.expression()])
    elif cursor.take_all("GROUP", "BY"):
        parsed = Clause("GROUP BY", expressions(cursor))
    elif keys := order_by(cursor):
        parsed = Clause("ORDER BY", keys)
    elif cursor.take_all("WITH", "REPORT"):
        parsed = Clause("WITH REPORT", [cursor.words_until((")",))])
    else:
        raise cursor.unexpected(")")
    return cursor.span(first, parsed)


def options(cursor: Cursor, *keywords: str) -> Clause | None:
    """`OPTIONS (a = 1)`, or such a list after other keywords."""
    first, keywords = cursor.index, keywords or ("OPTIONS",)
    if not cursor.take_all(*keywords):
        return None
    return cursor.span(
        first, Clause(" ".join(keywords), cursor.bracketed(_option, last_comma=True))
    )


def _option(cursor: Cursor) -> Expression:
    first = cursor.index
    name = ".".join(cursor.field_names()).lower() + (cursor.take_any("+", "-") or "")
    cursor.expect("=")
    return cursor.span(first, NamedArgument(name, cursor.expression()))
