"""DECLARE and SET."""

from collections.abc import Sequence

from msgspec.structs import replace

from nistor.sql.analysis.assignment import conform
from nistor.sql.analysis.context import Context
from nistor.sql.analysis.flow import computed, with_sides
from nistor.sql.analysis.query import expressions
from nistor.sql.analysis.scope import Relation, Scope
from nistor.sql.analysis.script import dynamic
from nistor.sql.analysis.script.ddl import BLANK
from nistor.sql.analysis.state import Variable
from nistor.sql.analysis.typecheck import HOLE, Clashes
from nistor.sql.analysis.values import Record, Scalar, Value, by_position, shaped, type_of
from nistor.sql.syntax.nodes import Name
from nistor.sql.syntax.statements import (
    Block,
    Branches,
    CreateRoutine,
    Declare,
    Loop,
    SetVariables,
    Statement,
    Unreadable,
)
from nistor.sql.types import UNKNOWN, Type


def coercible(value: Value) -> Value:
    """A variable or parameter may be let stand for a date or a NUMERIC, as a literal is."""
    return replace(value, literal=True) if isinstance(value, Scalar) else value


def declare(context: Context, statement: Declare) -> None:
    context.clause = "default_var"
    texts: tuple[str, ...] = ()
    declared = statement.declared.type if statement.declared else None
    if statement.value is None:
        value = shaped(declared or UNKNOWN, BLANK)
    else:
        value = expressions.evaluate_item(context, statement.value, Scope())
        texts = dynamic.texts(context, statement.value.value)
    for name in statement.names:
        store(context, Name(name.parts, at=context.at), value, declared or type_of(value), texts)


def set_(context: Context, statement: SetVariables) -> None:
    context.clause = "set_var"
    value = expressions.evaluate_item(context, statement.value, Scope())
    if statement.unpacks:
        unpack(context, statement.names, value)
    else:
        assign(context, statement.names[0], value, dynamic.texts(context, statement.value.value))


def unpack(context: Context, names: Sequence[Name], value: Value) -> None:
    values: list[Value]
    if not isinstance(value, Record):
        values = [value if len(names) == 1 else computed(UNKNOWN, [value])] * len(names)
    else:
        if len(value.values) != len(names) and not value.rest:
            message = f"{len(value.values)} values do not line up with {len(names)} variables"
            context.report("column_mismatch", message, context.at)
        values = by_position(value, len(names))
    for name, each in zip(names, values, strict=True):
        assign(context, name, each)


def assign(context: Context, name: Name, value: Value, texts: tuple[str, ...] = (HOLE,)) -> None:
    key = name.text.lower()
    if len(texts) == 1 and HOLE not in texts[0]:
        if key == "@@dataset_id":
            context.defaults = replace(context.defaults, dataset=texts[0])
        elif key == "@@dataset_project_id":
            context.defaults = replace(context.defaults, project=texts[0])
    old = context.state.variables.get(key)
    store(context, name, value, old.type if old else UNKNOWN, texts)


def store(
    context: Context, name: Name, value: Value, type_: Type, texts: tuple[str, ...] = (HOLE,)
) -> None:
    clashes = Clashes()
    value = with_sides(conform(value, type_, clashes), context.guards)
    context.report_clashes(clashes, f"Variable {name.text}", name.at, name.text)
    if context.inner_graph:
        cut = context.inner_graph.cut(
            "variable", name.text, Relation(Record([name.text], [value])), context.trail
        )
        value = cut.columns.values[0]
    trails = frozenset((context.trail,))
    context.state.variables[name.text.lower()] = Variable(coercible(value), type_, trails, texts)


def check_declarations(context: Context, statements: Sequence[Statement]) -> None:
    """DECLARE may stand only at the start of a script or of a BEGIN block."""
    bodies: list[tuple[Sequence[Statement], bool]] = [(statements, True)]
    for body, may_declare in bodies:
        for statement in body:
            action = statement.action
            if isinstance(action, Declare) and not may_declare:
                context.begin(statement.at)
                message = "DECLARE is allowed only at the start of a script or a BEGIN block"
                context.report("invalid_sql", message, statement.at, action.names[0].text)
            # What could not be read may have been a DECLARE.
            may_declare &= isinstance(action, Declare | Unreadable)
            block = action.body if isinstance(action, CreateRoutine) else action
            if isinstance(block, Block):
                bodies += [(block.body, True), (block.handler or (), False)]
            elif isinstance(action, Loop):
                bodies.append((action.body, False))
            elif isinstance(action, Branches):
                bodies += [
                    (arm, False) for arm in (*(arm for _, arm in action.arms), action.otherwise)
                ]
