"""Evaluates an expression to the lineage of its value."""

import re
from collections.abc import Callable
from typing import Any

from nistor.sql.analysis.assignment import conform
from nistor.sql.analysis.context import Context
from nistor.sql.analysis.flow import chosen, computed, either, is_constant, labelled, wrapped
from nistor.sql.analysis.query import calls, functions, operators
from nistor.sql.analysis.query.resolution import field, resolve
from nistor.sql.analysis.scope import Scope, as_value, binding
from nistor.sql.analysis.typecheck import Clashes, array_of
from nistor.sql.analysis.values import (
    NOTHING,
    NULL,
    UNTRACED,
    Record,
    Scalar,
    Value,
    describe,
    settled,
    size_of,
)
from nistor.sql.library.conversions import FORMATTED, SCALARS, TIMES, spells
from nistor.sql.syntax import nodes
from nistor.sql.syntax.nodes import Expression, Name, subject_of
from nistor.sql.syntax.placeholders import RUN_TIME
from nistor.sql.types import NULL_TYPE, UNKNOWN, ArrayType

_FORMATTED = [{"STRING", type_} for type_ in FORMATTED]
_TYPE_NAME = re.compile(r"\w+", re.ASCII)
_TYPES = {*SCALARS, UNKNOWN, NULL_TYPE, "STRUCT", "ARRAY"}
_POSITIONS = ("OFFSET", "SAFE_OFFSET", "ORDINAL", "SAFE_ORDINAL")


def evaluate(context: Context, node: Expression, scope: Scope) -> Value:
    return _EVALUATORS[type(node)](context, node, scope)


def evaluate_in(context: Context, clause: str, node: Expression, scope: Scope) -> Value:
    outer, context.clause = context.clause, clause
    value = context.evaluate(node, scope)
    context.clause = outer
    return value


def evaluate_item(context: Context, item: nodes.Item, scope: Scope) -> Value:
    value = context.evaluate(item.value, scope)
    # The fields of a struct that is only named keep their own expressions.
    is_passed = type(item.value) is Name and type(value) is not Scalar
    return value if is_passed else labelled(value, item.text)


def _literal(context: Context, node: nodes.Literal, scope: Scope) -> Value:
    if node.type in TIMES and "{" not in node.text and not spells(node.text, node.type):
        context.report("type_mismatch", f"Invalid {node.type} literal", node.at)
    constant = node.text if node.type == "STRING" else None
    return Scalar(node.type, gap=RUN_TIME in node.text, literal=True, constant=constant)


def _parameter(context: Context, node: nodes.Parameter, scope: Scope) -> Value:
    if variable := context.state.variables.get(node.name if node.name[0] == "@" else ""):
        context.trail.earlier |= variable.trails
        return variable.value
    unknown = Scalar(UNKNOWN, literal=True, constant=f"@{node.name}".replace("@@@", "@@"))
    return context.frame.parameters.get(node.name) or unknown


def _field(context: Context, node: nodes.Field, scope: Scope) -> Value:
    value = context.evaluate(node.base, scope)
    for part in node.name.parts:
        value = field(context, value, part, node.name)
        context.refer(value.origins, node.name.at)
    return value


def _subscript(context: Context, node: nodes.Subscript, scope: Scope) -> Value:
    base = context.evaluate(node.base, scope)
    position = context.evaluate(node.position, scope)
    context.spend(base.size)
    if isinstance(base, Record):
        return _nth_field(context, base, node)
    # OFFSET and ORDINAL are for arrays.
    is_plain = not (isinstance(node.position, nodes.Call) and node.position.function in _POSITIONS)
    is_json = describe(base) == "JSON" or (describe(base), describe(position)) == (
        UNKNOWN,
        "STRING",
    )
    if describe(position) not in ("INT64", "STRING" if is_json else "INT64", UNKNOWN, NULL_TYPE):
        message = f"A subscript cannot be of type {describe(position)}"
        context.report("type_mismatch", message, node.at, subject_of([node.position]))
    if is_json and is_plain:
        return computed("JSON", [base], [position])
    element = functions.element_of(base)
    if element is None:
        message = f"A value of type {describe(base)} has no elements"
        context.report("type_mismatch", message, node.at, subject_of([node.base]))
    return chosen(element or computed(UNKNOWN, [base]), [position])


def _nth_field(context: Context, record: Record, node: nodes.Subscript) -> Value:
    position, first = node.position, 0
    if isinstance(position, nodes.Call) and len(position.arguments) == 1:
        first = int(position.function.endswith("ORDINAL"))
        position = position.arguments[0]
    if not isinstance(position, nodes.Literal) or not position.text.isdigit():
        message = "A struct's field can be taken only by its name or by a literal position"
        context.report("type_mismatch", message, node.at, subject_of([node.base]))
        return computed(UNKNOWN, [record])
    if record.rest:
        return computed(UNKNOWN, [record])
    if not 0 <= int(position.text) - first < len(record.values):
        message = f"The struct has no field at position {position.text}"
        context.report("unknown_column", message, node.at, subject_of([node.base]))
        return UNTRACED
    value = record.values[int(position.text) - first]
    context.refer(value.origins, node.at)
    return value


def _cast(context: Context, node: nodes.Cast, scope: Scope) -> Value:
    clashes = Clashes()
    given = context.evaluate(node.value, scope)
    value = conform(given, node.type.type, clashes, "cast")
    ends = {describe(given), describe(value)}
    # Such as VARCHAR or TEXT, from another dialect.
    if _TYPE_NAME.fullmatch(name := describe(value)) and name not in _TYPES:
        context.report("invalid_sql", f"Type not found: {name}", node.type.at, name)
    if node.format and not ends & {UNKNOWN, NULL_TYPE} and ends not in _FORMATTED:
        clashes.add(
            "type_mismatch", f"FORMAT does not go from {describe(given)} to {describe(value)}"
        )
    elif node.time_zone and not ends & {"TIMESTAMP", UNKNOWN, NULL_TYPE}:
        clashes.add("type_mismatch", "AT TIME ZONE needs a TIMESTAMP")
    context.report_clashes(clashes, "CAST", node.at, subject_of([node.value]))
    if options := [option for option in (node.format, node.time_zone) if option]:
        return chosen(value, [context.evaluate(option, scope) for option in options])
    return wrapped(value, "cast")


def _struct(context: Context, node: nodes.StructOf, scope: Scope) -> Value:
    values = [evaluate_item(context, item, scope) for item in node.items]
    record = Record([item.name for item in node.items], values)
    if node.type is None:
        return record
    clashes = Clashes()
    value = conform(record, node.type.type, clashes)
    context.report_clashes(clashes, "STRUCT", node.at, None)
    return value


def _array(context: Context, node: nodes.ArrayOf, scope: Scope) -> Value:
    elements = [context.evaluate(element, scope) for element in node.elements] or [NULL]
    context.spend(size_of(elements))
    clashes = Clashes()
    if node.type and isinstance(node.type.type, ArrayType):
        elements = [conform(element, node.type.type.element, clashes) for element in elements]
    element = either(elements, clashes)
    # An array of literals is a literal.
    array = array_of(element if is_constant(element) else chosen(element), clashes)
    context.report_clashes(clashes, "Array", node.at, subject_of(node.elements))
    return array


def _subquery(context: Context, node: nodes.Subquery, scope: Scope) -> Value:
    saved = context.columns_first, context.flattens
    context.columns_first = context.flattens = False
    relation = context.query(node.query, scope)
    context.columns_first, context.flattens = saved
    if node.kind == "EXISTS":
        return Scalar("BOOL", NOTHING, relation.sides)
    if not relation.is_value_table and (count := len(relation.columns.values)) > 1:
        message = f"A subquery that is used as a value has {count} columns"
        context.report("column_mismatch", message, node.query.at)
    context.spend(relation.row.size)
    value = as_value(relation)
    if node.kind != "ARRAY":
        return value
    clashes = Clashes()
    array = array_of(value, clashes)
    context.report_clashes(
        clashes, "ARRAY", node.at, relation.columns.names[0] if clashes else None
    )
    return array


def _let(context: Context, node: nodes.Let, scope: Scope) -> Value:
    inner = binding(scope, {})
    for name, value in node.bindings:
        inner.ranges[name.lower()] = settled(context.evaluate(value, inner))
    return context.evaluate(node.body, inner)


_EVALUATORS: dict[type, Callable[[Context, Any, Scope], Value]] = {
    Name: resolve,
    nodes.Literal: _literal,
    nodes.Parameter: _parameter,
    nodes.Operation: operators.operation,
    nodes.Unary: operators.unary,
    nodes.Is: operators.is_,
    nodes.Between: operators.between,
    nodes.In: operators.in_,
    nodes.Case: operators.case,
    nodes.Extract: operators.extract,
    nodes.Interval: operators.interval,
    nodes.Words: lambda *_: Scalar(UNKNOWN, literal=True),
    nodes.SortKey: lambda context, node, scope: context.evaluate(node.value, scope),
    nodes.Call: calls.call,
    nodes.NamedArgument: lambda context, node, scope: context.evaluate(node.value, scope),
    nodes.Field: _field,
    nodes.Subscript: _subscript,
    nodes.Cast: _cast,
    nodes.StructOf: _struct,
    nodes.ArrayOf: _array,
    nodes.Subquery: _subquery,
    nodes.Let: _let,
    nodes.Lambda: lambda *_: UNTRACED,
    nodes.TableArgument: lambda *_: UNTRACED,
}
