"""The clauses that a standard query and a pipe both have."""

from nistor.sql.syntax import clauses
from nistor.sql.syntax.cursor import Cursor
from nistor.sql.syntax.nodes import (
    Clause,
    Cte,
    Expression,
    GroupingSet,
    Item,
    Limit,
    Select,
    SetOperator,
    Star,
    Window,
    With,
)
from nistor.sql.syntax.tokens import END

# A select list may end in a comma before any of these.
_AFTER_ITEMS = frozenset(
    {"FROM", ")", ";", END, "|>", "UNION", "INTERSECT", "EXCEPT", "ORDER", "LIMIT"}
    | {"WHERE", "GROUP", "WINDOW"}
)


def with_clause(cursor: Cursor) -> With:
    first = cursor.index
    cursor.expect("WITH")
    recursive = cursor.take("RECURSIVE")
    ctes = [_cte(cursor, recursive)]
    while cursor.take(",") and cursor.word != "|>":
        ctes.append(_cte(cursor, recursive))
    return cursor.span(first, With(ctes, recursive))


def limit(cursor: Cursor) -> Limit | None:
    first = cursor.index
    if not cursor.take("LIMIT"):
        return None
    count = None if cursor.take("ALL") else cursor.expression()
    return cursor.span(first, Limit(count, cursor.expression() if cursor.take("OFFSET") else None))


def set_operator(cursor: Cursor) -> SetOperator:
    first = cursor.index
    mode = cursor.take_any("INNER", "LEFT", "FULL")
    if cursor.take("OUTER"):
        mode = mode or "FULL"
    name = cursor.advance()
    cursor.hint()
    quantifier = cursor.take_any("ALL", "DISTINCT")
    if quantifier is None:
        raise cursor.unexpected("ALL or DISTINCT")
    if cursor.take_all("BY", "NAME") or cursor.take_all("STRICT", "CORRESPONDING"):
        mode = mode or "STRICT"
    elif cursor.take("CORRESPONDING"):
        mode = mode or "INNER"
    elif mode:
        raise cursor.unexpected("BY NAME")
    columns = cursor.bracketed(Cursor.simple_name) if mode and cursor.take_any("ON", "BY") else ()
    return cursor.span(first, SetOperator(name, quantifier == "DISTINCT", mode, columns))


def select_list(cursor: Cursor) -> Select:
    """SELECT and its items. The caller reads the clauses that follow, and gives it its span."""
    cursor.expect("SELECT")
    cursor.hint()
    privacy, first = None, cursor.index
    if cursor.word == "WITH" and cursor.peek() != "(":
        cursor.index += 1
        keyword, options = cursor.identifier().upper(), clauses.options(cursor)
        privacy = cursor.span(first, Clause(keyword, options.values if options else ()))
    distinct = cursor.take_any("ALL", "DISTINCT") == "DISTINCT"
    value_table = None
    if cursor.take("AS") and not (value_table := cursor.take_any("STRUCT", "VALUE")):
        raise cursor.unexpected("STRUCT or VALUE")
    return Select(select_items(cursor), distinct, value_table, privacy)


def select_items(cursor: Cursor) -> list[Item | Star]:
    items = [select_item(cursor)]
    while cursor.take(",") and cursor.words[cursor.index] not in _AFTER_ITEMS:
        items.append(select_item(cursor))
    return items


def select_item(cursor: Cursor) -> Item | Star:
    first = cursor.index
    if cursor.take("*"):
        return cursor.span(first, _star(cursor, None))
    parsed = cursor.item()
    if cursor.words[cursor.index] == "." and parsed.alias is None:
        cursor.expect(".", "*")
        return cursor.span(first, _star(cursor, parsed.value))
    return parsed


def named_windows(cursor: Cursor) -> dict[str, Window] | None:
    return dict(cursor.separated(_named_window)) if cursor.take("WINDOW") else None


def grouping(cursor: Cursor, last_comma: bool = False) -> list[Item | GroupingSet]:
    """What follows GROUP BY. Only in a pipe may it end in a comma."""
    keys = [_grouping_key(cursor)]
    while cursor.take(",") and not (last_comma and cursor.word in _AFTER_ITEMS):
        keys.append(_grouping_key(cursor))
    return keys


def sorted_by(cursor: Cursor, first: int, item: Item) -> Item:
    """The item that starts at token `first`, with any direction that follows it."""
    item.direction = clauses.direction(cursor)
    return cursor.span(first, item)


def _grouping_key(cursor: Cursor) -> Item | GroupingSet:
    first = cursor.index
    nested = cursor.take_any("ROLLUP", "CUBE") or cursor.take_all("GROUPING", "SETS")
    if not nested and not _at_key_list(cursor):
        return sorted_by(cursor, first, cursor.item())
    cursor.enter()
    parsed = GroupingSet(cursor.keywords_since(first), cursor.bracketed(_grouping_key))
    cursor.leave()
    return cursor.span(first, parsed) if nested or len(parsed.keys) != 1 else parsed.keys[0]


def _at_key_list(cursor: Cursor) -> bool:
    if cursor.word != "(" or cursor.opens_query(cursor.index):
        return False
    return cursor.peek() == ")" or cursor.words[cursor.closer(cursor.index) + 1] in (",", ")")


def _cte(cursor: Cursor, recursive: bool) -> Cte:
    first, earlier = cursor.index, len(cursor.table_names)
    name = cursor.identifier()
    cursor.expect("AS")
    parsed = cursor.bracketed_query()
    mentions = frozenset(cursor.table_names[earlier:] if recursive else ())
    return cursor.span(first, Cte(name, parsed, mentions))


def _star(cursor: Cursor, base: Expression | None) -> Star:
    excepted, replaced = [], []
    if cursor.word == "EXCEPT" and cursor.peek() == "(":
        cursor.index += 1
        excepted = cursor.bracketed(Cursor.simple_name)
    if cursor.word == "REPLACE" and cursor.peek() == "(":
        cursor.index += 1
        replaced = cursor.bracketed(Cursor.item)
    return Star(base, excepted, replaced)


def _named_window(cursor: Cursor) -> tuple[str, Window]:
    name = cursor.identifier().lower()
    cursor.expect("AS")
    return name, clauses.window(cursor)
