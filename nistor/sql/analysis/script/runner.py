"""Runs a script's statements over lineage instead of data."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from nistor.model import Output, Routine
from nistor.sql.analysis.context import Context, Definition
from nistor.sql.analysis.query import routines
from nistor.sql.analysis.scope import Scope
from nistor.sql.analysis.script import (
    alteration,
    control,
    ddl,
    destinations,
    dml,
    procedures,
    readers,
    variables,
)
from nistor.sql.analysis.script.outputs import is_query
from nistor.sql.analysis.script.salvage import salvage
from nistor.sql.limits import StatementError, as_statement_error
from nistor.sql.result import RESULT, UNREAD_PLACEHOLDER
from nistor.sql.syntax import nodes
from nistor.sql.syntax import statements as ast
from nistor.sql.syntax.placeholders import RUN_TIME

_STATEMENT_STEPS = 100

_SIMPLE: dict[type, Callable[[Context, Any], None]] = {
    ast.CreateTable: ddl.create,
    ast.Modify: dml.modify,
    ast.Merge: dml.merge,
    ast.Alter: alteration.alter,
    ast.Drop: alteration.drop,
    ast.DropDataset: alteration.drop_dataset,
    ast.Attach: readers.attach,
    ast.Command: lambda *_: None,
    ast.CreateSchema: lambda *_: None,
    ast.CreateModel: readers.model,
    ast.CreateGraph: readers.graph,
    ast.ExportData: readers.export,
    ast.Assert: readers.assert_,
    ast.Raise: readers.raise_,
    ast.Declare: variables.declare,
    ast.SetVariables: variables.set_,
}
_COMPOUND: dict[type, Callable[[control.Runner, Any], None]] = {
    ast.Block: control.block,
    ast.Branches: control.branch,
    ast.Loop: control.loop,
    ast.Jump: control.jump,
    ast.CallProcedure: procedures.call,
    ast.ExecuteImmediate: procedures.execute,
}


class Script(control.Runner):
    def __init__(self, context: Context, outputs: dict[int, list[Output]]) -> None:
        super().__init__(context)
        # By the offset of the query that each one receives.
        self.outputs = outputs
        self.routines: dict[str, Routine] = {}
        self._defined: list[tuple[Definition, int]] = []

    def run(self, statements: Sequence[ast.Statement]) -> None:
        for statement in statements:
            self._guarded(statement)
            for state in self.handled:
                state.absorb(self.context.state)

    def check_uncalled(self, procedures: bool) -> None:
        """BigQuery checks a function when it is defined. Later ones go first: they call others."""
        context = self.context
        for definition, at in reversed(self._defined):
            routine = definition.routine
            if definition.name not in context.called and (
                procedures or routine.kind != "procedure"
            ):
                context.definitions[definition.name] = context.on_trial = definition
                self._guarded(
                    ast.Statement(_bare_call(definition), routine.sql, at=at, end=routine.end)
                )

    def _guarded(self, statement: ast.Statement) -> None:
        """Runs one statement, so that its failure costs nothing else."""
        context = self.context
        is_repeated = bool(self.loops or context.calling)
        if not is_repeated:
            context.budget.start_statement(statement.end)
        outer = context.trail, context.at
        context.begin(statement.at)
        try:
            context.spend(_STATEMENT_STEPS)
            for name in (name for name in statement.unread if name.text != RUN_TIME):
                message = f"{name.text} has no value, and stands for SQL that was not read"
                context.report(UNREAD_PLACEHOLDER, message, name.at, name.text)
            self._run(statement)
            context.report_unfiltered()
        except Exception as error:
            context.unfiltered = {}
            if is_repeated and context.budget.is_spent:
                raise
            self._give_up(statement, as_statement_error(error))
        finally:
            context.trail, context.at = outer

    def _run(self, statement: ast.Statement) -> None:
        action = statement.action
        if type(action) in _SIMPLE:
            _SIMPLE[type(action)](self.context, action)
            # A query is the script's result only if no table is written after it.
            if isinstance(action, ast.CreateTable | ast.Modify | ast.Merge):
                self._forget_result()
        elif isinstance(action, ast.BareQuery):
            self._query(action.query, statement.at)
        elif isinstance(action, ast.CreateRoutine):
            self._define(action, statement.at)
        elif isinstance(action, ast.Unreadable):
            self._give_up(statement, action.error)
        else:
            _COMPOUND[type(action)](self, action)

    def _give_up(self, statement: ast.Statement, error: StatementError) -> None:
        context = self.context
        context.clause = ""
        context.report(error.code, error.message, error.at)
        is_result = is_query(statement) and not context.frame.captures
        if is_result:
            self._forget_result()
        # Whatever failed may fail again here, and the statement has its diagnostic already.
        with suppress(Exception):
            salvage(context, statement.text, self._outputs_at(statement.at), is_result)

    def _outputs_at(self, at: int) -> Sequence[Output]:
        return self.outputs.get(at, ()) if self.context.call_site is None else ()

    def _forget_result(self) -> None:
        if not self.branches:
            self.context.targets.pop(RESULT, None)

    def _query(self, query: nodes.Query, at: int) -> None:
        context = self.context
        relation = self.last_query = context.query(query, Scope())
        if context.frame.captures:
            return
        self._forget_result()
        outputs = self._outputs_at(at)
        for output in outputs:
            if output.kind != "table":
                ddl.check_view(context, query)
            destinations.send(context, relation, output, at)
        if not outputs:
            ddl.show(context, relation)

    def _define(self, routine: ast.CreateRoutine, at: int) -> None:
        context = self.context
        defaults = context.defaults
        name = routines.key_of(context, routine.name.parts, routine.temporary)
        if not routine.temporary:
            self.routines[name] = Routine(name, routine.sql, defaults.project, defaults.dataset)
            defaults = routines.body_defaults(name, defaults.project, defaults.dataset)
        context.definitions[name] = definition = Definition(routine, name, defaults)
        if context.call_site is None:
            self._defined.append((definition, at))
        if isinstance(routine.body, ast.Block):
            for each in ast.flatten([ast.Statement(routine.body, "", at=at)]):
                if isinstance(each.action, ast.Unreadable):
                    error = each.action.error
                    context.report(error.code, error.message, error.at or each.at)


def _bare_call(definition: Definition) -> ast.Action:
    """A call with no arguments, which leaves each parameter a constant of its type."""
    name = nodes.Name([definition.name], at=definition.routine.name.at)
    if definition.routine.kind == "procedure":
        return ast.CallProcedure(name, [])
    if definition.routine.kind == "table_function":
        return ast.ExportData([], nodes.Query(None, nodes.TableCall(name, [], None)))
    call = nodes.Item(nodes.Call(definition.name, name, []), None, "")
    return ast.ExportData([], nodes.Query(None, nodes.Select([call])))
