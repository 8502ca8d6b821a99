"""The FROM clause."""

from nistor.sql.syntax import clauses, operands
from nistor.sql.syntax.cursor import Cursor
from nistor.sql.syntax.nodes import (
    Derived,
    Expression,
    Join,
    JoinStep,
    MatchRecognize,
    Name,
    NamedArgument,
    Pivot,
    Sampled,
    Source,
    Table,
    TableArgument,
    TableCall,
    TableOperator,
    Transformed,
    Unnest,
    Unpivot,
    UnpivotGroup,
    Words,
)
from nistor.sql.syntax.tokens import NOT_NAMES, QUOTED

JOIN_STARTS = frozenset({"JOIN", "INNER", "CROSS", "LEFT", "RIGHT", "FULL"})


def source(cursor: Cursor) -> Source:
    start = cursor.index
    first = _item(cursor)
    steps: list[JoinStep] = []
    while True:
        if cursor.take(","):
            steps.append(cursor.span(cursor.index - 1, JoinStep(",", _item(cursor))))
        elif cursor.word in JOIN_STARTS and not cursor.at_set_operator(cursor.index):
            steps.append(join_step(cursor))
        elif cursor.word not in ("ON", "USING") or not (
            _close_earlier_join(cursor, steps) or _filter_unnest(cursor, steps)
        ):
            return cursor.span(start, Join(first, steps)) if steps else first


def join_step(cursor: Cursor) -> JoinStep:
    first = cursor.index
    kind = cursor.take_any("INNER", "CROSS", "LEFT", "RIGHT", "FULL") or "INNER"
    cursor.take("OUTER")
    if cursor.take_any("HASH", "LOOKUP"):
        cursor.remark(cursor.index - 1)
    cursor.expect("JOIN")
    cursor.hint()
    step = JoinStep(kind, _item(cursor))
    if kind != "CROSS":
        _condition(cursor, step)
    return cursor.span(first, step)


def table_call(cursor: Cursor, first: int, name: Name) -> TableCall:
    cursor.enter()
    arguments = cursor.bracketed(_table_argument)
    cursor.leave()
    return cursor.span(first, TableCall(name, arguments, _alias(cursor)))


def operator(cursor: Cursor) -> TableOperator | None:
    if not _at_operator(cursor):
        return None
    return cursor.span(cursor.index, _OPERATORS[cursor.advance()](cursor))


def sample(cursor: Cursor) -> Words:
    """What follows TABLESAMPLE."""
    first = cursor.index
    cursor.identifier()
    cursor.skip_brackets()
    if cursor.take("REPEATABLE"):
        cursor.skip_brackets()
    return cursor.span(first, Words(cursor.words_since(first)))


def as_of(cursor: Cursor) -> Expression | None:
    if cursor.take_all("FOR", "SYSTEM_TIME") or cursor.take_all("FOR", "SYSTEM", "TIME"):
        cursor.expect("AS", "OF")
        return cursor.expression()
    return None


def _condition(cursor: Cursor, step: JoinStep) -> None:
    if cursor.take("ON"):
        step.on = cursor.expression()
    elif cursor.take("USING"):
        step.using = cursor.bracketed(Cursor.simple_name)


def _filter_unnest(cursor: Cursor, steps: list[JoinStep]) -> bool:
    """The docs give CROSS JOIN no ON, but views in use have one after an UNNEST."""
    if not steps or steps[-1].kind != "CROSS" or not isinstance(steps[-1].source, Unnest):
        return False
    steps[-1].kind = "INNER"
    _condition(cursor, steps[-1])
    steps[-1].end = cursor.tokens[cursor.index - 1].end + 1
    return True


def _close_earlier_join(cursor: Cursor, steps: list[JoinStep]) -> bool:
    """In `a JOIN b JOIN c ON x ON y`, y belongs to the first join, whose right side is b and c."""
    for position in range(len(steps) - 2, -1, -1):
        step = steps[position]
        if step.on is None and not step.using and step.kind not in (",", "CROSS"):
            if isinstance(step.source, Unnest):
                continue
            later = steps[position + 1 :]
            step.source = Join(step.source, later, at=step.source.at, end=later[-1].end)
            del steps[position + 1 :]
            _condition(cursor, step)
            step.end = cursor.tokens[cursor.index - 1].end + 1
            return True
    return False


def _item(cursor: Cursor) -> Source:
    first, parsed, depth = cursor.index, _primary(cursor), cursor.depth
    while True:
        if cursor.take("TABLESAMPLE"):
            parsed = cursor.span(first, Sampled(parsed, sample(cursor)))
        elif found := operator(cursor):
            parsed = cursor.span(first, Transformed(parsed, found))
        else:
            cursor.depth = depth
            return parsed
        cursor.enter()


def _primary(cursor: Cursor) -> Source:
    first = cursor.index
    if cursor.take("UNNEST"):
        cursor.expect("(")
        array = cursor.expression()
        cursor.expect(")")
        return cursor.span(first, Unnest(array, _alias(cursor), _offset(cursor)))
    if cursor.opens_query(first):
        return cursor.span(first, Derived(cursor.bracketed_query(), _alias(cursor)))
    if cursor.take("("):
        cursor.enter()
        inner = source(cursor)
        cursor.leave()
        cursor.expect(")")
        return inner
    name = cursor.table_name()
    if cursor.word == "(":
        return table_call(cursor, first, name)
    if cursor.word == "[":
        cursor.index = first
        return cursor.span(first, Unnest(cursor.expression(), _alias(cursor), _offset(cursor)))
    quoted = cursor.index == first + 1 and cursor.words[first] == QUOTED and len(name.parts) > 1
    cursor.table_names.append(name.text.lower())
    cursor.hint()
    moment = as_of(cursor)
    alias = _alias(cursor)
    return cursor.span(first, Table(name, alias, _offset(cursor), moment or as_of(cursor), quoted))


def _at_operator(cursor: Cursor) -> bool:
    return cursor.word in _OPERATORS and cursor.peek() in ("(", "INCLUDE", "EXCLUDE")


def _alias(cursor: Cursor) -> str | None:
    return None if _at_operator(cursor) else cursor.alias()


def _offset(cursor: Cursor) -> str | None:
    return (_alias(cursor) or "offset") if cursor.take_all("WITH", "OFFSET") else None


def _table_argument(cursor: Cursor) -> Expression:
    first, word = cursor.index, cursor.word
    if cursor.peek() == "=>":
        cursor.index += 2
        name = cursor.tokens[first].text.lower()
        return cursor.span(first, NamedArgument(name, _table_argument(cursor)))
    if word in ("MODEL", "CONNECTION") and cursor.peek() not in NOT_NAMES:
        return operands.resource(cursor)
    if word == "DESCRIPTOR" and cursor.peek() == "(":
        return cursor.words_until((",", ")"))
    table: Table | TableCall | Derived
    if word == "TABLE" and cursor.peek() not in NOT_NAMES:
        cursor.index += 1
        path = cursor.table_name()
        is_call = cursor.word == "("
        table = table_call(cursor, first + 1, path) if is_call else Table(path)
    elif word in ("SELECT", "FROM") or (word == "TABLE" and cursor.peek() == "("):
        cursor.take("TABLE")
        table = Derived(cursor.query(), None)
    else:
        return cursor.expression()
    return cursor.span(first, TableArgument(cursor.span(first + (word == "TABLE"), table)))


def _pivot(cursor: Cursor) -> TableOperator:
    cursor.expect("(")
    aggregates = cursor.separated(Cursor.item)
    cursor.expect("FOR")
    column = _before_in(cursor)
    values = cursor.bracketed(Cursor.item)
    cursor.expect(")")
    return Pivot(aggregates, column, values, _alias(cursor))


def _before_in(cursor: Cursor) -> Expression:
    """An expression that ends at IN, which would otherwise be read as its operator."""
    first = cursor.index
    cursor.skip_until(("IN",))
    cursor.expect("IN")
    end, cursor.index = cursor.index - 1, first
    cursor.words[end] = ","
    try:
        parsed = cursor.expression()
    finally:
        cursor.words[end] = "IN"
    cursor.expect("IN")
    return parsed


def _unpivot(cursor: Cursor) -> TableOperator:
    keeps_nulls = cursor.take_all("INCLUDE", "NULLS")
    cursor.take_all("EXCLUDE", "NULLS")
    cursor.expect("(")
    value_names = [name.text for name in _names(cursor)]
    cursor.expect("FOR")
    label_name = cursor.identifier()
    cursor.expect("IN")
    groups = cursor.bracketed(_unpivot_group)
    cursor.expect(")")
    return Unpivot(keeps_nulls, value_names, label_name, groups, _alias(cursor))


def _unpivot_group(cursor: Cursor) -> UnpivotGroup:
    first, names = cursor.index, _names(cursor)
    cursor.take("AS")
    label = None if cursor.word in (",", ")") else cursor.expression()
    return cursor.span(first, UnpivotGroup(names, label))


def _names(cursor: Cursor) -> list[Name]:
    return cursor.bracketed(Cursor.table_name) if cursor.word == "(" else [cursor.table_name()]


def _match_recognize(cursor: Cursor) -> TableOperator:
    cursor.expect("(")
    partition = cursor.separated(Cursor.unnamed_item) if cursor.take_all("PARTITION", "BY") else []
    order = clauses.order_by(cursor)
    measures = cursor.separated(Cursor.item) if cursor.take("MEASURES") else []
    pattern = cursor.words_until(("DEFINE", ")"))
    cursor.expect("DEFINE")
    definitions, options = cursor.separated(_definition), clauses.options(cursor)
    cursor.expect(")")
    return MatchRecognize(partition, order, measures, pattern, definitions, options, _alias(cursor))


def _definition(cursor: Cursor) -> tuple[str, Expression]:
    name = cursor.identifier()
    cursor.expect("AS")
    return name, cursor.expression()


_OPERATORS = {"PIVOT": _pivot, "UNPIVOT": _unpivot, "MATCH_RECOGNIZE": _match_recognize}
