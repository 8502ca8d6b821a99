"""The select list, with `*`, EXCEPT and REPLACE."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from nistor.sql.analysis.context import Context
from nistor.sql.analysis.query import expressions
from nistor.sql.analysis.query.resolution import note_whole_row
from nistor.sql.analysis.scope import Scope
from nistor.sql.analysis.values import (
    AMBIGUOUS,
    UNTRACED,
    Record,
    Rest,
    Scalar,
    Value,
    concatenate,
    describe,
    fields,
)
from nistor.sql.syntax.nodes import Item, Name, Star, subject_of
from nistor.sql.syntax.placeholders import RUN_TIME
from nistor.sql.types import NULL_TYPE, UNKNOWN


class Output(Struct):
    row: Record
    positions: list[int]
    # The items without an aggregate, by which GROUP BY ALL groups, by their offsets.
    plain: dict[int, Value]
    # How many columns had to be listed anew.
    built: int
    literals: bool


def evaluate(context: Context, items: Sequence[Item | Star], scope: Scope) -> Output:
    outer, context.clause = context.clause, "select"
    pieces: list[Record] = []
    names: list[str] = []
    values: list[Value] = []
    positions: list[int] = []
    plain: dict[int, Value] = {}
    literals = False
    calls = context.uses.count()
    for item in items:
        if isinstance(item, Item) and (name := item.name) != RUN_TIME:
            value = expressions.evaluate_item(context, item, scope)
            literals = literals or _may_be_literal(item, value)
            names.append(name)
            values.append(value)
            positions.append(item.at)
        else:
            if names:
                pieces.append(Record(names, values))
                names, values = [], []
            if isinstance(item, Star):
                value = _star(context, item, scope)
                literals = literals or bool(item.replaced)
            else:
                # A list that is built at run time may hold any number of columns.
                value = Record((), (), Rest(UNTRACED))
            pieces.append(value)
            positions += [item.at] * len(value.names)
        earlier, calls = calls, context.uses.count()
        if calls == earlier:
            plain[item.at] = value
    if names:
        pieces.append(Record(names, values))
    context.clause = outer
    row = concatenate(pieces)
    is_shared = any(row is part for part in scope.parts)
    return Output(row, positions, plain, 0 if is_shared else len(positions) // 8, literals)


def _may_be_literal(item: Item, value: Value) -> bool:
    if isinstance(value, Scalar):
        return value.literal or value.type == NULL_TYPE
    return type(item.value) is not Name


def existing(context: Context, row: Record, name: Name) -> list[Value]:
    """The columns that EXCEPT, REPLACE or a pipe operator names, of which there must be one."""
    key = name.text.lower()
    if row.index.get(key) == AMBIGUOUS:
        found = [value for each, value in fields(row) if each.lower() == key]
    else:
        found = [value] if (value := row.get(name.text)) is not None else []
    if not found:
        context.report("unknown_column", f"There is no column {name.text}", name.at, name.text)
    for value in found:
        context.refer(value.origins, name.at)
        if context.bindings:
            context.bindings.bind(name.text, row.spelling(name.text), value)
    return found


def dropped(context: Context, row: Record, names: Sequence[Name]) -> Record:
    for name in names:
        existing(context, row, name)
    return row.without(frozenset(name.text.lower() for name in names))


def replaced(context: Context, row: Record, items: Sequence[Item], scope: Scope) -> Record:
    names, values = list(row.names), list(row.values)
    unplaced = []
    for item in items:
        value = expressions.evaluate_item(context, item, scope)
        position = _only(context, row, Name([item.name], at=item.at))
        if position is None:
            unplaced.append((item.name, value))
        else:
            names[position], values[position] = item.name, value
    return _among_unknown(names, values, row.rest, unplaced)


def renamed(context: Context, row: Record, items: Sequence[Item]) -> Record:
    names, unplaced = list(row.names), []
    for item in items:
        position = _only(context, row, Name([subject_of([item.value]) or item.text], at=item.at))
        if position is None:
            unplaced.append((item.name, row.get(item.text) or UNTRACED))
        else:
            names[position] = item.name
    old_names = {item.text.lower() for item in items}
    rest = row.rest and replace(row.rest, excluded=row.rest.excluded | old_names)
    return _among_unknown(names, list(row.values), rest, unplaced)


def _among_unknown(
    names: list[str], values: list[Value], rest: Rest | None, found: Sequence[tuple[str, Value]]
) -> Record:
    """Columns that turn out to be among a row's unknown ones get no certain position."""
    if rest is not None:
        at = len(names) - rest.after
        names[at:at], values[at:at] = [name for name, _ in found], [value for _, value in found]
    return Record(names, values, rest)


def _only(context: Context, row: Record, name: Name) -> int | None:
    if len(existing(context, row, name)) > 1:
        context.report("ambiguous_column", f"Column {name.text} is ambiguous", name.at, name.text)
        return None
    return row.index.get(name.text.lower())


def _star(context: Context, star: Star, scope: Scope) -> Record:
    if star.base is None:
        for part in scope.parts:
            note_whole_row(context, part)
        row = concatenate(scope.parts)
    else:
        value = _quoted_table(star, scope) or context.evaluate(star.base, scope)
        row = _expanded(context, star, value)
        note_whole_row(context, row)
    if star.excepted:
        row = dropped(context, row, star.excepted)
    return replaced(context, row, star.replaced, scope) if star.replaced else row


def _quoted_table(star: Star, scope: Scope) -> Value | None:
    """In ``SELECT t.* FROM `p.d.t` ``, t is the table unless it is known to be a struct."""
    key = star.base.text.lower() if isinstance(star.base, Name) else ""
    if key not in scope.loose_ranges or key in scope.ranges:
        return None
    column = scope.column(key)
    return None if column and isinstance(column.value, Record) else scope.loose_ranges[key]


def _expanded(context: Context, star: Star, value: Value) -> Record:
    if isinstance(value, Record):
        return value
    if isinstance(value, Scalar) and value.type == UNKNOWN:
        return Record((), (), Rest(value))
    subject = subject_of([star.base]) if star.base else None
    message = f"Cannot expand a value of type {describe(value)} with .*"
    context.report("type_mismatch", message, star.at, subject)
    return Record((), (), Rest(UNTRACED))
