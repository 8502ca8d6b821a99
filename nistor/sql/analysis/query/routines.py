"""Finds routines, and traces a call through a SQL function's body."""

from collections.abc import Callable, Sequence
from functools import lru_cache

from msgspec.structs import replace

from nistor.sql.analysis.assignment import conform
from nistor.sql.analysis.context import Context, Definition, Frame
from nistor.sql.analysis.flow import chosen, computed
from nistor.sql.analysis.scope import Relation, Scope, Uses
from nistor.sql.analysis.typecheck import Clashes, Doubt
from nistor.sql.analysis.values import (
    UNTRACED,
    Scalar,
    Value,
    map_leaves,
    settled,
    shaped,
    signature,
)
from nistor.sql.limits import MAX_CHARACTERS
from nistor.sql.names import Defaults, qualify
from nistor.sql.syntax import nodes
from nistor.sql.syntax.lowering import NAMESPACES
from nistor.sql.syntax.scripts import parse_script
from nistor.sql.syntax.statements import Block, CreateRoutine
from nistor.sql.types import UNKNOWN

_CALL_STEPS = 20


def key_of(context: Context, parts: Sequence[str], temporary: bool) -> str:
    return ".".join(parts).lower() if temporary else qualify(parts, context.defaults)


def body_defaults(name: str, project: str | None, dataset: str | None) -> Defaults:
    """A persistent routine's own project is the default inside it."""
    own_project = name.rsplit(".", 2)[0] if name.count(".") >= 2 else None
    return Defaults(own_project or project, dataset)


def find(context: Context, written: str, at: int) -> Definition | None:
    """The routine of that name, from the script or else the catalog. Reports it if unknown."""
    written = written[5:] if written[:5].upper() == "SAFE." else written
    definition = context.definitions.get(written.lower())
    if definition is None or not definition.routine.temporary:
        name = qualify([written], context.defaults)
        is_local = name in context.definitions
        definition = context.definitions[name] if is_local else _stored(context, name)
        if definition is None and in_namespace(written):
            return None
        if definition is None:
            context.report("unknown_function", f"Routine {written} is not known", at, written)
        if definition or "." in written:
            context.trail.calls.add(name)
    if definition:
        context.called.add(definition.name)
    return definition


def in_namespace(name: str) -> bool:
    """Whether a name is in one of the families of built-in routines, which keep growing."""
    return name.rpartition(".")[0].upper() in NAMESPACES


def _stored(context: Context, name: str) -> Definition | None:
    stored = context.schemas.routine(name)
    routine = _parse(stored.sql) if stored else None
    if stored is None or routine is None:
        return None
    return Definition(
        routine, name, body_defaults(name, stored.default_project, stored.default_dataset)
    )


def call_function(
    context: Context, definition: Definition | None, call: nodes.Call, scope: Scope
) -> Value:
    values = [context.evaluate(argument, scope) for argument in call.arguments]
    routine = definition.routine if definition else None
    # Without a body, only a declared type says what a parameter takes.
    if routine is None or (routine.body is None and not _is_typed(routine)):
        subject = nodes.subject_of(call.arguments)
        context.note_unchecked(Doubt(values), call.name.text, call.name.at, subject)
    if definition is None or routine is None:
        is_own = in_namespace(call.function.removeprefix("SAFE."))
        return computed(UNKNOWN, values if is_own else [*values, UNTRACED])
    arguments = bind(context, definition, call.arguments, values, call.name.at)
    body = routine.body
    if body is None or isinstance(body, Block | nodes.Query) or definition.name in context.calling:
        return shaped(routine.returns, computed(UNKNOWN, values))

    def evaluate_body() -> Value:
        outer, context.uses = context.uses, Uses()
        value = context.evaluate(body, Scope())
        context.uses = outer
        clashes = Clashes()
        value = conform(value, routine.returns, clashes)
        context.report_clashes(clashes, "RETURNS", call.name.at, call.name.text)
        return _unlabelled(value)

    value = expand(context, definition, Frame(arguments), call.name.at, evaluate_body)
    return chosen(value) if routine.aggregate else value


def _is_typed(routine: CreateRoutine) -> bool:
    return bool(routine.parameters) and all(each.declared for each in routine.parameters)


def expand[Result: (Value, Relation)](
    context: Context, definition: Definition, frame: Frame, at: int, evaluate: Callable[[], Result]
) -> Result:
    """Evaluates a body once for each distinct set of arguments within one outermost call.

    Otherwise functions that each call the previous one twice would take exponential time.
    """
    key = (
        definition.name,
        context.clause,
        tuple(map(signature, frame.arguments.values())),
        tuple((signature(table.row), table.sides) for table in frame.tables.values()),
    )
    context.spend(_CALL_STEPS + sum(value.size for value in frame.arguments.values()))
    known = context.call_results
    if known is not None and key in known:
        return known[key]  # type: ignore[return-value]
    context.call_results = results = {} if known is None else known
    variables = context.state.variables
    if not definition.routine.temporary:
        context.state.variables = {}
    try:
        with context.inside(definition.name, at, frame, definition.defaults):
            results[key] = result = evaluate()
    finally:
        context.call_results, context.state.variables = known, variables
    return result


def bind(
    context: Context,
    definition: Definition,
    written: Sequence[nodes.Expression],
    values: Sequence[Value],
    at: int,
) -> dict[str, Value]:
    """The value of each parameter that is not a table, in the type that it declares."""
    _check_count(context, definition, len(written), at)
    given = by_parameter(definition.routine, written, values)
    arguments = {}
    for parameter in definition.routine.parameters:
        if parameter.mode != "TABLE":
            key, clashes = parameter.name.lower(), Clashes()
            value = given.get(key, Scalar(UNKNOWN))
            arguments[key] = settled(conform(value, parameter.type, clashes))
            where = f"Argument {parameter.name} of {definition.name}"
            context.report_clashes(clashes, where, at, definition.name)
    return arguments


def _check_count(context: Context, definition: Definition, given: int, at: int) -> None:
    routine = definition.routine
    wanted = len(routine.parameters)
    # A catalog may list a routine with neither its body nor its parameters.
    is_known = wanted or routine.body is not None
    if is_known and given != wanted and definition is not context.on_trial:
        message = f"{definition.name} is given {given} arguments for {wanted} parameters"
        context.report("type_mismatch", message, at, definition.name)


def by_parameter[T](
    routine: CreateRoutine, written: Sequence[nodes.Expression], values: Sequence[T]
) -> dict[str, T]:
    names = [parameter.name.lower() for parameter in routine.parameters]
    given = {}
    for position, (argument, value) in enumerate(zip(written, values, strict=True)):
        if isinstance(argument, nodes.NamedArgument):
            given[argument.name] = value
        elif position < len(names):
            given[names[position]] = value
    return given


def _unlabelled(value: Value) -> Value:
    """The call says more about a column than the text inside the function does."""
    return map_leaves(
        value, lambda leaf: replace(leaf, expression=None, literal=False, constant=None)
    )


@lru_cache(maxsize=2048)
def _parse(sql: str) -> CreateRoutine | None:
    if len(sql) > MAX_CHARACTERS:
        return None
    actions = (statement.action for statement in parse_script(sql))
    return next((action for action in actions if isinstance(action, CreateRoutine)), None)
