"""Calls of functions: their arguments, modifiers and windows, and where they may stand."""

from collections.abc import Iterator, Sequence

from nistor.sql.analysis.context import Context
from nistor.sql.analysis.flow import as_sides, chosen, with_sides
from nistor.sql.analysis.query import functions, keys, routines
from nistor.sql.analysis.scope import Scope, binding
from nistor.sql.analysis.typecheck import argument, is_known
from nistor.sql.analysis.values import NULL, UNTRACED, Scalar, Side, Value, scalars, union
from nistor.sql.library import functions as library
from nistor.sql.library.matching import Argument, match
from nistor.sql.syntax import nodes
from nistor.sql.syntax.nodes import Call, Expression, subject_of

# Differential privacy adds these arguments to aggregates.
_BOUNDS = ("contribution_bounds_per_group", "contribution_bounds_per_row")
# Arguments that a signature knows by more than their type.
_FORMS = (nodes.Interval, nodes.NamedArgument, nodes.Lambda)
_ORDERED = frozenset(
    {
        "RANK",
        "DENSE_RANK",
        "PERCENT_RANK",
        "CUME_DIST",
        "NTILE",
        "LAG",
        "LEAD",
        "FIRST_VALUE",
        "LAST_VALUE",
        "NTH_VALUE",
    }
)


def call(context: Context, node: Call, scope: Scope) -> Value:
    name = node.function.removeprefix("SAFE.")
    function = None if name.lower() in context.definitions else library.find(name)
    definition = None if function else routines.find(context, node.name.text, node.name.at)
    aggregate = (
        definition.routine.aggregate if definition else function and function.kind != "scalar"
    )
    outer, aggregates = context.columns_first, context.uses.aggregates
    before = len(aggregates)
    if aggregate or node.window:
        context.uses.windows += node.window is not None
        context.columns_first = outer or not node.window
    if function:
        value = _builtin(context, function, node, scope)
    else:
        value = routines.call_function(context, definition, node, scope)
    if node.window or (node.modifiers and any(modifier.values for modifier in node.modifiers)):
        value = with_sides(chosen(value), union(_sides(context, node, scope)))
    context.columns_first = outer
    if aggregate and not node.window:
        if len(aggregates) > before and function and not node.has("GROUP BY"):
            _misplaced(context, node, "cannot take the result of another aggregate")
        aggregates.add(id(node))
    elif not function and not definition:
        context.uses.unknown_calls.add(id(node))
    return value


def _builtin(context: Context, function: library.Function, node: Call, scope: Scope) -> Value:
    name, written = function.name, node.arguments
    if function.kind != "scalar":
        written = [a for a in written if not (type(a) is nodes.NamedArgument and a.name in _BOUNDS)]
        name = "COUNT(*)" if name == "COUNT" and node.has("*") else name
    if function.kind == "scalar" and (node.window or node.modifiers):
        _misplaced(context, node, "is neither an aggregate nor a window function")
    elif function.kind == "window" and not node.window and len(written) == len(node.arguments):
        _misplaced(context, node, "needs an OVER clause")
    elif name in _ORDERED and node.window and not (node.window.order or node.window.base):
        _misplaced(context, node, "needs ORDER BY in its window")
    flattens, context.flattens = context.flattens, context.flattens or name == "FLATTEN"
    values: list[Value] = []
    arguments = []
    for position, each in enumerate(written):
        if position == function.keyword_at:
            value: Value = NULL
            arguments.append(Argument("KEYWORD", keyword=_keyword(each)))
        else:
            value = _argument(context, each, values, scope)
            arguments.append(_described(each, value) if type(each) in _FORMS else argument(value))
        values.append(value)
    context.flattens = flattens
    if node.modifiers and values and node.has("DISTINCT"):
        keys.check_grouped(context, values[0], "DISTINCT", node.name.at, subject_of(written))
    if function.has_constants:
        slots = match(name, tuple(arguments)).slots
        _check_constants(context, node, slots, values, function.kind != "scalar")
    return functions.apply(context, name, values, written, node.name.at, tuple(arguments))


def _check_constants(
    context: Context,
    node: Call,
    slots: Sequence[library.Slot],
    values: Sequence[Value],
    is_aggregate: bool,
) -> None:
    # What a variable or a routine's argument was computed from is no column of this query.
    has_columns_only = not context.state.variables and not context.calling
    for number, (slot, value) in enumerate(zip(slots, values, strict=False), 1):
        is_computed = isinstance(node.arguments[number - 1], Call | nodes.Operation)
        is_column = has_columns_only and any(is_known(x) and x.inputs for x in scalars(value))
        if slot.is_constant and (is_column or (is_computed and is_aggregate)):
            _misplaced(context, node, f"needs a literal or a parameter as argument {number}")


def _argument(context: Context, node: Expression, earlier: Sequence[Value], scope: Scope) -> Value:
    if isinstance(node, nodes.Lambda) and earlier:
        element = functions.element_of(earlier[0]) or UNTRACED
        bound = dict(zip(node.parameters, (element, Scalar("INT64")), strict=False))
        return context.evaluate(node.body, binding(scope, bound))
    return context.evaluate(node, scope)


def _described(node: Expression, value: Value) -> Argument:
    if isinstance(node, nodes.Interval):
        return Argument("INTERVAL", keyword=node.part)
    if isinstance(node, nodes.NamedArgument):
        return argument(value)._replace(name=node.name)
    return Argument("LAMBDA")


def _keyword(node: Expression) -> str | None:
    """DAY, or WEEK() for a week that starts on any day."""
    if isinstance(node, Call):
        return f"{node.function}()"
    return node.text.upper() if isinstance(node, nodes.Name) else None


def _misplaced(context: Context, node: Call, why: str) -> None:
    context.report("invalid_sql", f"{node.function} {why}", node.name.at, node.function)


def _sides(context: Context, node: Call, scope: Scope) -> Iterator[frozenset[Side]]:
    for modifier in node.modifiers:
        keyword = modifier.keyword
        if keyword in ("WHERE", "HAVING"):
            yield keys.condition(context, keyword.lower(), modifier.values[0], scope, ["aggregate"])
        elif modifier.values:
            clause = "having" if keyword.startswith("HAVING") else keyword.lower().replace(" ", "_")
            values = keys.evaluate(context, clause, modifier.values, scope)
            if clause == "having":
                keys.check_sorted(context, values[0], modifier.at, subject_of(modifier.values))
            yield as_sides(values, clause)
    window, seen = node.window, set()
    while window is not None and window.base not in seen:
        yield keys.window(context, window, scope)
        seen.add(window.base)
        window = (scope.windows or {}).get(window.base or "")
