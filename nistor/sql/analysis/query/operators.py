"""Operators, and the forms that have a grammar of their own, such as CASE and EXTRACT."""

from collections.abc import Sequence

from nistor.sql.analysis.context import Context
from nistor.sql.analysis.flow import chosen, either
from nistor.sql.analysis.query import functions, keys
from nistor.sql.analysis.scope import Scope
from nistor.sql.analysis.typecheck import Clashes, argument
from nistor.sql.analysis.values import NULL, Value, settled, size_of
from nistor.sql.library.matching import Argument
from nistor.sql.syntax import nodes
from nistor.sql.syntax.nodes import Expression, subject_of

_SYNONYMS = {
    "NOT LIKE": "LIKE",
    "IS DISTINCT FROM": "IS_DISTINCT_FROM",
    "IS NOT DISTINCT FROM": "IS_DISTINCT_FROM",
}


def _apply(context: Context, name: str, written: Sequence[Expression], scope: Scope) -> Value:
    values = [context.evaluate(operand, scope) for operand in written]
    return functions.apply(context, name, values, written, written[0].at)


def operation(context: Context, node: nodes.Operation, scope: Scope) -> Value:
    operators, operands = node.operators, node.operands
    if operators[0] in ("AND", "OR", "||") and len(set(operators)) == 1:
        return _apply(context, operators[0], operands, scope)
    value = context.evaluate(operands[0], scope)
    for position, operator in enumerate(operators):
        written = operands[position : position + 2]
        pair = [value, context.evaluate(written[1], scope)]
        value = functions.apply(context, _SYNONYMS.get(operator, operator), pair, written, node.at)
    return value


def unary(context: Context, node: nodes.Unary, scope: Scope) -> Value:
    value = context.evaluate(node.value, scope)
    # None of them changes a type, so each needs checking once.
    for operator in dict.fromkeys(reversed(node.operators)):
        name = operator if operator == "NOT" else f"unary{operator}"
        value = functions.apply(context, name, [value], [node.value], node.at)
    return value


def is_(context: Context, node: nodes.Is, scope: Scope) -> Value:
    return _apply(context, f"IS_{node.test}", [node.value], scope)


def between(context: Context, node: nodes.Between, scope: Scope) -> Value:
    return _apply(context, "BETWEEN", [node.value, node.low, node.high], scope)


def in_(context: Context, node: nodes.In, scope: Scope) -> Value:
    name = node.operator.partition(" ")[0]
    if node.query:
        # No literal coerces to the type of a subquery's rows.
        pair = [
            settled(context.evaluate(node.value, scope), nulls=False),
            context.evaluate(node.query, scope),
        ]
        return functions.apply(context, f"{name}_QUERY", pair, [node.value], node.at)
    if node.array is None:
        return _apply(context, name, [node.value, *node.values], scope)
    value = context.evaluate(node.value, scope)
    flattens, context.flattens = context.flattens, True
    array = context.evaluate(node.array, scope)
    context.flattens = flattens
    # An array of unknown type still shows that its elements are what is read.
    elements = functions.element_of(array) if argument(array).type == "UNKNOWN" else array
    written = [node.value, node.array]
    return functions.apply(context, f"{name}_UNNEST", [value, elements or array], written, node.at)


def case(context: Context, node: nodes.Case, scope: Scope) -> Value:
    if node.subject:
        tests = [_apply(context, "=", [node.subject, *node.tests], scope)]
    else:
        tests = [context.evaluate(test, scope) for test in node.tests]
        for value, test in zip(tests, node.tests, strict=True):
            keys.check_condition(context, value, test)
    written = [*node.results, node.otherwise] if node.otherwise else node.results
    results = [context.evaluate(result, scope) for result in written]
    context.spend(size_of(results))
    clashes = Clashes()
    value = either(results if node.otherwise else [*results, NULL], clashes)
    context.report_clashes(clashes, "CASE", node.at, subject_of(written))
    return chosen(value, tests)


def extract(context: Context, node: nodes.Extract, scope: Scope) -> Value:
    written = [node.value, node.time_zone] if node.time_zone else [node.value]
    if node.part in ("DATE", "TIME", "DATETIME"):
        return _apply(context, f"EXTRACT_{node.part}", written, scope)
    value, *zone = (context.evaluate(operand, scope) for operand in written)
    part = Argument("KEYWORD", keyword="WEEK()" if node.part.startswith("WEEK(") else node.part)
    arguments = (argument(value), part, *map(argument, zone))
    return functions.apply(context, "EXTRACT", [value, NULL, *zone], written, node.at, arguments)


def interval(context: Context, node: nodes.Interval, scope: Scope) -> Value:
    amount = context.evaluate(node.amount, scope)
    given = argument(amount)
    if given.type == "STRING" and not given.literal:
        message = "INTERVAL takes an INT64 or a string literal, not a STRING"
        context.report("type_mismatch", message, node.at, subject_of([node.amount]))
    return functions.apply(context, "INTERVAL", [amount], [node.amount], node.at)
