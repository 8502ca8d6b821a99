"""UNION, INTERSECT and EXCEPT, by position and by name."""

from collections.abc import Sequence

from msgspec.structs import replace

from nistor.sql.analysis.assignment import conform
from nistor.sql.analysis.context import Context
from nistor.sql.analysis.flow import as_sides, either, either_record
from nistor.sql.analysis.query import keys
from nistor.sql.analysis.scope import Relation
from nistor.sql.analysis.typecheck import Clashes
from nistor.sql.analysis.values import (
    AMBIGUOUS,
    NULL,
    UNTRACED,
    Record,
    Rest,
    Scalar,
    Value,
    type_of,
    union,
)
from nistor.sql.syntax.nodes import SetOperator


def combine(
    context: Context, operator: SetOperator, arms: Sequence[Relation], starts: Sequence[int]
) -> Relation:
    """`starts` has where each arm begins, for what has to be said about it."""
    outer, context.clause = context.clause, operator.name.lower()
    first = arms[0]
    context.spend(sum(arm.row.size for arm in arms) // 4)
    rows = [_row(arm, first) for arm in arms]
    if operator.by_name:
        if context.bindings:
            context.bindings.line_up_by_name([arm.columns for arm in arms])
        rows = list(_by_name(context, operator, [arm.columns for arm in arms], starts))
    elif context.bindings:
        for later in rows[1:]:
            context.bindings.line_up(rows[0], later)
    clashes = Clashes()
    row = _merge(rows, clashes)
    if clashes:
        _blame(context, operator, rows, starts, clashes)
    for position, doubt in enumerate(clashes.doubts):
        operation = f"{operator.name} BY NAME" if operator.by_name else operator.name
        context.note_unchecked(
            doubt, operation, operator.at, None, 0 if operator.by_name else position
        )
    if operator.distinct:
        keys.check_distinct(context, row, f"{operator.name} DISTINCT", operator.at)
    sides = [arm.sides for arm in arms]
    if operator.name != "UNION":
        sides.append(as_sides(rows, context.clause))
    elif operator.distinct:
        sides.append(as_sides([row], "distinct"))
    # The later arms of EXCEPT only take rows away.
    if operator.name == "EXCEPT":
        row = rows[0] if clashes else conform(rows[0], type_of(row), Clashes())
    context.clause = outer
    positions = () if operator.by_name else first.positions
    has_literals = all(arm.has_literals for arm in arms) or bool(operator.by_name)
    ordering = union(arm.ordering for arm in arms)
    return Relation(row, first.is_value_table, union(sides), ordering, positions, has_literals)


def _row(arm: Relation, first: Relation) -> Value:
    """A value table goes with a table of one column."""
    row = arm.row
    if arm.is_value_table == first.is_value_table:
        return row
    if not isinstance(first.row, Record) or not isinstance(row, Record):
        return arm.columns.values[0] if first.is_value_table and arm.columns.values else arm.columns
    if first.is_value_table and len(row.values) == 1 and not isinstance(row.values[0], Scalar):
        return row.values[0]
    wants_struct = len(first.row.values) == 1 and isinstance(first.row.values[0], Record)
    return Record([""], [row]) if arm.is_value_table and wants_struct else row


def _merge(rows: Sequence[Value], clashes: Clashes) -> Value:
    records = [row for row in rows if isinstance(row, Record)]
    return either_record(records, clashes) if len(records) == len(rows) else either(rows, clashes)


def _blame(
    context: Context,
    operator: SetOperator,
    rows: Sequence[Value],
    starts: Sequence[int],
    clashes: Clashes,
) -> None:
    """Reports the first arm that does not fit those before it."""
    so_far, at = rows[0], operator.at
    for row, start in zip(rows[1:], starts[1:], strict=True):
        found = Clashes()
        merged = _merge([so_far, row], found)
        if {each.code for each in found} & {each.code for each in clashes}:
            subject = _first_clash(so_far, row)
            context.report_clashes(found, operator.name, start, subject)
            return
        so_far = merged
    context.report_clashes(clashes, operator.name, at, None)


def _first_clash(a: Value, b: Value) -> str | None:
    if not isinstance(a, Record) or not isinstance(b, Record) or len(a.names) != len(b.names):
        return None
    for name, left, right in zip(a.names, a.values, b.values, strict=True):
        found = Clashes()
        either([left, right], found)
        if found:
            return name or None
    return None


def _by_name(
    context: Context, operator: SetOperator, rows: Sequence[Record], starts: Sequence[int]
) -> Sequence[Record]:
    """The rows, each with the same columns in the same order."""
    mode = operator.by_name
    listed = [name.text for name in operator.columns]
    everything = {name.lower(): name for row in reversed(rows) for name in row.names}
    lowered = dict.fromkeys(name.lower() for row in rows for name in row.names)
    names = listed or [everything[key] for key in lowered]
    if mode == "LEFT" or (mode == "STRICT" and not listed):
        wanted = [name for name in names if listed or rows[0].get(name) is not None]
    elif mode == "INNER" and not listed:
        wanted = [name for name in names if all(row.get(name) is not None for row in rows)]
    else:
        wanted = names
    for position, (row, at) in enumerate(zip(rows, starts, strict=True)):
        must_have = mode in ("STRICT", "INNER") or (mode == "LEFT" and position == 0)
        _check_arm(context, row, wanted, must_have, mode == "STRICT", at)
    if not wanted and not any(row.rest for row in rows):
        context.report("column_mismatch", "The arms have no column in common", operator.at)
    rest = None if listed else _shared_rest(mode, rows)
    return [Record(wanted, [row.get(name) or NULL for name in wanted], rest) for row in rows]


def _check_arm(
    context: Context, row: Record, wanted: Sequence[str], needs_all: bool, is_strict: bool, at: int
) -> None:
    for name in wanted:
        if row.index.get(name.lower()) == AMBIGUOUS:
            context.report("duplicate_column", f"BY NAME: column {name} appears twice", at, name)
        elif needs_all and row.get(name) is None:
            context.report("column_mismatch", f"BY NAME: this arm has no column {name}", at, name)
    lowered = {name.lower() for name in wanted}
    for name in row.names if is_strict else ():
        if name.lower() not in lowered:
            context.report("column_mismatch", f"BY NAME: only this arm has {name}", at, name)


def _shared_rest(mode: str | None, rows: Sequence[Record]) -> Rest | None:
    """Every arm of a strict or inner match has each column; of the others, any arm may lack it."""
    rests = [row.rest for row in rows if row.rest]
    if mode in ("STRICT", "INNER"):
        if len(rests) < len(rows):
            return None
        row = either([rest.row for rest in rests])
        return (
            Rest(row, union(rest.excluded for rest in rests)) if isinstance(row, Scalar) else None
        )
    if mode == "LEFT":
        rests = rests[:1] if rows[0].rest else []
    if not rests:
        return None
    is_certain = mode == "LEFT" or len(rests) == 1
    row = either([rests[0].row, NULL]) if is_certain else UNTRACED
    assert isinstance(row, Scalar)
    return Rest(replace(row, gap=row.gap or sum(bool(r.rest) for r in rows) > 1))
