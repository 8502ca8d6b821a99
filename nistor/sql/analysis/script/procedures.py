"""CALL and EXECUTE IMMEDIATE, which run statements from elsewhere than the script's own text."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from msgspec.structs import replace

from nistor.sql.analysis.context import Context, Definition, Frame
from nistor.sql.analysis.flow import either, with_sides
from nistor.sql.analysis.query import routines
from nistor.sql.analysis.scope import Scope
from nistor.sql.analysis.script import control, dynamic, variables
from nistor.sql.analysis.script.salvage import salvage
from nistor.sql.analysis.state import Variable
from nistor.sql.analysis.typecheck import HOLE, Doubt
from nistor.sql.analysis.values import UNTRACED, Value, describe
from nistor.sql.syntax.nodes import Name
from nistor.sql.syntax.statements import Block, CallProcedure, ExecuteImmediate
from nistor.sql.types import NULL_TYPE, UNKNOWN


def call(script: control.Runner, statement: CallProcedure) -> None:
    context, name = script.context, statement.name
    context.clause = "call"
    values = [context.evaluate(argument, Scope()) for argument in statement.arguments]
    definition = routines.find(context, name.text, name.at)
    if definition is None or not isinstance(definition.routine.body, Block):
        if definition is not None:
            context.report("unknown_function", f"{definition.name} is not SQL", name.at, name.text)
        context.note_unchecked(Doubt(values), name.text, name.at, None)
        _spoil_arguments(context, statement)
    # A second level of recursion shows what the first passes on; deeper ones repeat it.
    elif context.calling.count(definition.name) < 2:
        _run(script, definition, definition.routine.body, statement, values)


def execute(script: control.Runner, statement: ExecuteImmediate) -> None:
    context = script.context
    context.clause = "execute"
    type_ = describe(context.evaluate(statement.text, Scope()))
    if type_ not in ("STRING", UNKNOWN, NULL_TYPE):
        message = f"EXECUTE IMMEDIATE needs a STRING, not {type_}"
        context.report("type_mismatch", message, statement.text.at)
    frame = Frame(captures=bool(statement.into))
    for position, item in enumerate(statement.using, 1):
        value = variables.coercible(context.evaluate(item.value, Scope()))
        frame.parameters[str(position)] = frame.parameters[item.name.lower()] = value
    texts = dynamic.texts(context, statement.text)
    control.either_way(script, [partial(_execute, script, t, frame, statement.into) for t in texts])


def _run(
    script: control.Runner,
    definition: Definition,
    body: Block,
    statement: CallProcedure,
    values: Sequence[Value],
) -> None:
    context, routine, at = script.context, definition.routine, statement.name.at
    arguments = routines.bind(context, definition, statement.arguments, values, at)
    written = routines.by_parameter(routine, statement.arguments, statement.arguments)
    texts = {key: dynamic.texts(context, argument) for key, argument in written.items()}
    # The procedure has variables of its own, which the caller's handlers must not see.
    outer, context.state.variables = context.state.variables, {}
    handled, script.handled = script.handled, []
    try:
        with context.inside(definition.name, at, Frame(), definition.defaults), context.under():
            for parameter in routine.parameters:
                key, type_ = parameter.name.lower(), parameter.type
                value = arguments.get(key, UNTRACED)
                variables.store(context, Name([key], at=at), value, type_, texts.get(key, (HOLE,)))
            with control.leavable(script, control.PROCEDURE):
                control.block(script, body)
    finally:
        inner, context.state.variables, script.handled = context.state.variables, outer, handled
    for parameter in routine.parameters:
        key = parameter.name.lower()
        if parameter.mode != "IN" and isinstance(name := written.get(key), Name):
            _hand_back(context, name, inner[key])


def _hand_back(context: Context, name: Name, variable: Variable) -> None:
    context.trail.earlier |= variable.trails
    variables.assign(context, name, variable.value, variable.texts)


def _spoil_arguments(context: Context, statement: CallProcedure) -> None:
    """A procedure that cannot be seen may set any variable that it is given."""
    for name in (argument for argument in statement.arguments if isinstance(argument, Name)):
        if old := context.state.variables.get(name.text.lower()):
            variables.assign(context, name, either([old.value, UNTRACED]))


@contextmanager
def _only_system_variables(script: control.Runner) -> Iterator[None]:
    """Dynamic SQL sees none of its script's variables, but for those that USING passes."""
    context = script.context
    own = {key: each for key, each in context.state.variables.items() if not key.startswith("@@")}
    context.state.variables = {k: v for k, v in context.state.variables.items() if k not in own}
    try:
        yield
    finally:
        context.state.variables |= own


def _execute(script: control.Runner, text: str, frame: Frame, into: Sequence[Name]) -> None:
    context = script.context
    script.last_query = None
    context.spend(len(text) // 4)
    if HOLE in text:
        context.report("dynamic_sql", "The text of EXECUTE IMMEDIATE is not constant", context.at)
    statements, is_known = dynamic.read(text)
    if not statements:
        salvage(context, text)
    else:
        frame = replace(frame, is_partly_known=not is_known)
        with (
            _only_system_variables(script),
            context.inside("EXECUTE IMMEDIATE", context.at, frame, context.defaults),
            context.under(),
        ):
            script.run(statements)
            if into:
                context.trail.earlier.update(context.trail_at(each.at) for each in statements)
    if into:
        rows = script.last_query
        variables.unpack(context, into, with_sides(rows.columns, rows.sides) if rows else UNTRACED)
