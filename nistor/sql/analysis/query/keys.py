"""The expressions by which a clause filters, groups or sorts rows, and the types that it takes."""

from collections.abc import Sequence
from typing import Literal

from nistor.sql.analysis.assignment import conform
from nistor.sql.analysis.context import Context
from nistor.sql.analysis.flow import as_sides
from nistor.sql.analysis.scope import Scope
from nistor.sql.analysis.typecheck import Clashes, lacks, shown
from nistor.sql.analysis.values import Record, Scalar, Side, Value, describe, fields, size_of
from nistor.sql.library.conversions import NUMBERS
from nistor.sql.syntax.nodes import Expression, SortKey, Window, subject_of
from nistor.sql.types import NULL_TYPE, UNKNOWN

Allowed = Sequence[Literal["aggregate", "window"]]


def evaluate(
    context: Context, clause: str, keys: Sequence[Expression], scope: Scope
) -> list[Value]:
    outer, context.clause = context.clause, clause
    values = [context.evaluate(key, scope) for key in keys]
    for key, value in zip(keys, values, strict=True):
        if type(key) is SortKey:
            check_sorted(context, value, key.at, subject_of([key.value]))
    context.clause = outer
    context.spend(size_of(values))
    return values


def sides(
    context: Context, clause: str, keys: Sequence[Expression], scope: Scope
) -> frozenset[Side]:
    """What a clause with these keys depends on."""
    return as_sides(evaluate(context, clause, keys, scope), clause)


def condition(
    context: Context, clause: str, test: Expression, scope: Scope, allows: Allowed = ()
) -> frozenset[Side]:
    """`allows` has the kinds of function, beside scalar ones, that may stand in it."""
    windows, aggregates = context.uses.windows, len(context.uses.aggregates)
    (value,) = evaluate(context, clause, [test], scope)
    outer, context.clause = context.clause, clause
    check_condition(context, value, test)
    aggregates = len(context.uses.aggregates) - aggregates
    windows = context.uses.windows - windows
    for kind, count in (("aggregate", aggregates), ("window", windows)):
        if count and kind not in allows:
            context.report(
                "invalid_sql", f"No {kind} function is allowed in {clause.upper()}", test.at
            )
    context.clause = outer
    found = as_sides([value], clause)
    context.note_filter(found)
    return found


def typed(
    context: Context, clause: str, key: Expression, scope: Scope, type_: str, what: str
) -> Value:
    """A value that `what` takes only in this type."""
    (value,) = evaluate(context, clause, [key], scope)
    clashes = Clashes()
    conform(value, type_, clashes)
    context.report_clashes(clashes, what, key.at, subject_of([key]))
    return value


def check_condition(context: Context, value: Value, test: Expression) -> None:
    if describe(value) not in ("BOOL", UNKNOWN, NULL_TYPE):
        message = f"A condition must be BOOL, not {describe(value)}"
        context.report("type_mismatch", message, test.at, subject_of([test]))


def check_sorted(context: Context, value: Value, at: int, subject: str | None) -> None:
    if lacks(value, "ordered"):
        message = f"ORDER BY does not support expressions of type {shown(value)}"
        context.report("type_mismatch", message, at, subject)


def check_grouped(context: Context, value: Value, what: str, at: int, subject: str | None) -> None:
    if lacks(value, "grouped"):
        message = f"{what} does not support expressions of type {shown(value)}"
        context.report("type_mismatch", message, at, subject)
    elif what not in ("GROUP BY", "SELECT DISTINCT") and not isinstance(value, Scalar):
        # BigQuery's docs let only those two group arrays and structs. Its analyser lets all.
        clashes = Clashes()
        clashes.doubt([value])
        context.report_clashes(clashes, what, at, subject)


def check_distinct(context: Context, row: Value, what: str, at: int) -> None:
    for name, value in fields(row) if isinstance(row, Record) else [("", row)]:
        check_grouped(context, value, what, at, name or None)


def window(context: Context, node: Window, scope: Scope) -> frozenset[Side]:
    outer, context.clause = context.clause, "window"
    if node.base and node.base not in (scope.windows or {}):
        context.report("invalid_sql", f"There is no window {node.base}", node.at, node.base)
    partition = evaluate(context, "window", node.partition, scope)
    for key, value in zip(node.partition, partition, strict=True):
        check_partition(context, value, key)
    order = evaluate(context, "window", node.order, scope)
    if node.unit == "RANGE" and any(bound.values for bound in node.bounds):
        for key, value in zip(node.order, order, strict=True):
            if describe(value) not in (*NUMBERS, UNKNOWN, NULL_TYPE):
                message = f"A RANGE frame with a distance needs a number, not {shown(value)}"
                context.report("type_mismatch", message, key.at, subject_of([key.value]))
    context.clause = outer
    return as_sides([*partition, *order], "window")


def check_partition(context: Context, value: Value, key: Expression) -> None:
    if describe(value) == "FLOAT64":
        message = "PARTITION BY does not support expressions of type FLOAT64"
        context.report("type_mismatch", message, key.at, subject_of([key]))
    else:
        check_grouped(context, value, "PARTITION BY", key.at, subject_of([key]))
