"""Blocks, branches, loops and jumps. Every path that the script may take counts."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from nistor.sql.analysis.context import Context
from nistor.sql.analysis.query import keys
from nistor.sql.analysis.scope import Relation, Scope
from nistor.sql.analysis.script import variables
from nistor.sql.analysis.state import State
from nistor.sql.analysis.values import UNTRACED, Side, union
from nistor.sql.syntax.nodes import Expression, In, Name
from nistor.sql.syntax.statements import Block, Branches, Declare, Jump, Loop, Statement
from nistor.sql.types import UNKNOWN

# The labels by which RETURN leaves a procedure, and a plain BREAK or CONTINUE a loop.
PROCEDURE = "!procedure"
_LOOP = "!loop"


class Runner(ABC):
    """Runs the statements inside a block or a procedure, and knows what is around them."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self.last_query: Relation | None = None
        # How many of each are around the statement at hand.
        self.branches = 0
        self.loops = 0
        # For each block or loop around it: its labels, and the states in which a jump left it.
        self.exits: list[tuple[Sequence[str | None], list[State]]] = []
        # For each handler around it: any state that an error may have left.
        self.handled: list[State] = []

    @abstractmethod
    def run(self, statements: Sequence[Statement]) -> None: ...


def block(script: Runner, node: Block) -> None:
    context = script.context
    declarations = (each.action for each in node.body if isinstance(each.action, Declare))
    declared = [name.text.lower() for declaration in declarations for name in declaration.names]
    hidden = {key: context.state.variables.get(key) for key in declared}
    with leavable(script, node.label):
        if node.handler is None:
            script.run(node.body)
        else:
            _handle(script, node.body, node.handler)
    for key, variable in hidden.items():
        context.state.variables.pop(key, None)
        if variable is not None:
            context.state.variables[key] = variable


def branch(script: Runner, node: Branches) -> None:
    context = script.context
    tests = [test for test, _ in node.arms]
    if node.subject:
        tests = [In(node.subject, False, "IN", tests, at=node.subject.at)]
    bodies = [*(body for _, body in node.arms), node.otherwise]
    with context.under(_conditions(context, tests)):
        either_way(script, [partial(script.run, body) for body in bodies])


def loop(script: Runner, node: Loop) -> None:
    """Turns until a turn adds nothing. The body may also never run."""
    context = script.context

    def turn() -> None:
        with context.under(_start_turn(context, node)), leavable(script, node.label, _LOOP):
            script.run(node.body)
        if node.variable:
            context.state.variables.pop(node.variable.lower(), None)

    script.loops += 1
    try:
        before = None
        while before is None or not context.state.same_lineage(before):
            before = context.state
            either_way(script, [lambda: None, turn])
    finally:
        script.loops -= 1


def jump(script: Runner, node: Jump) -> None:
    state = script.context.state
    wanted = PROCEDURE if node.kind == "return" else node.label or _LOOP
    for labels, states in reversed(script.exits):
        if wanted in labels:
            states.append(state.copy())
            break
    state.is_reached = False


def either_way(script: Runner, paths: Sequence[Callable[[], None]]) -> None:
    """Takes each path from the present state, and leaves the state that any of them may end in."""
    context = script.context
    before, outcomes = context.state, []
    context.spend(len(paths) * before.size() // 8)
    script.branches += len(paths) > 1
    try:
        for path in paths:
            context.state = before.copy()
            path()
            outcomes.append(context.state)
    finally:
        script.branches -= len(paths) > 1
    context.state = outcomes[0]
    for outcome in outcomes[1:]:
        context.state.absorb(outcome)


@contextmanager
def leavable(script: Runner, *labels: str | None) -> Iterator[None]:
    """The states in which a jump leaves what runs inside join the state at its end."""
    states: list[State] = []
    script.exits.append((labels, states))
    try:
        yield
    finally:
        script.exits.pop()
    for state in states:
        script.context.state.absorb(state)


def _handle(script: Runner, body: Sequence[Statement], handler: Sequence[Statement]) -> None:
    context = script.context
    script.handled.append(context.state.copy())
    try:
        script.run(body)
    finally:
        failed = script.handled.pop()

    def recover() -> None:
        context.state = failed
        script.run(handler)

    either_way(script, [lambda: None, recover])


def _conditions(context: Context, tests: Sequence[Expression]) -> frozenset[Side]:
    return union([keys.condition(context, "condition", test, Scope()) for test in tests])


def _start_turn(context: Context, node: Loop) -> frozenset[Side]:
    if node.variable is None:
        return _conditions(context, [node.condition] if node.condition else [])
    rows = context.query(node.query, Scope()) if node.query else Relation(UNTRACED)
    variables.store(context, Name([node.variable], at=context.at), rows.row, UNKNOWN)
    return rows.sides
