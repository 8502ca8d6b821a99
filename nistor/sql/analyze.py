"""The engine's entry point."""

import re
from collections.abc import Sequence

from nistor.model import Output
from nistor.sql.analysis.context import Context
from nistor.sql.analysis.inner_graph import InnerGraph
from nistor.sql.analysis.query import expressions, queries
from nistor.sql.analysis.script import writes
from nistor.sql.analysis.script.alteration import any_case_datasets
from nistor.sql.analysis.script.outputs import assign_outputs
from nistor.sql.analysis.script.runner import Script
from nistor.sql.analysis.script.variables import check_declarations
from nistor.sql.analysis.state import combined, rested_on
from nistor.sql.limits import (
    MAX_CHARACTERS,
    StatementError,
    as_statement_error,
    exceeded,
    with_room,
)
from nistor.sql.names import Defaults
from nistor.sql.result import FAULTS, Analysis, Schemas
from nistor.sql.syntax.scripts import parse_script
from nistor.sql.syntax.statements import Statement, Unreadable

# Enough of an oversized script to show what it writes.
_HEAD = 100_000
_LEADING_COMMENTS = re.compile(r"(?:\s+|(?:#|--)[^\n]*)*+")
_LEGACY = re.compile(r"\s*#legacySQL\b", re.IGNORECASE)


class Analyzer(Context):
    evaluate = expressions.evaluate
    query = queries.evaluate

    def __init__(self, sql: str, schemas: Schemas, defaults: Defaults) -> None:
        sql = sql.removeprefix("\ufeff")
        super().__init__(sql[:MAX_CHARACTERS], schemas, defaults)
        self.statements = parse(sql)

    def run(self, outputs: Sequence[Output]) -> Script:
        script = Script(self, assign_outputs(self, self.statements, outputs))
        script.run(self.statements)
        # A tool with outputs runs its hooks apart, though they are read as one script here.
        if not outputs:
            check_declarations(self, self.statements)
        return script


@with_room
def analyze(
    sql: str,
    schemas: Schemas,
    *,
    default_project: str | None = None,
    default_dataset: str | None = None,
    outputs: Sequence[Output] = (),
    inner_graph: InnerGraph | None = None,
    run_procedures: bool = False,
) -> Analysis:
    """Never raises: whatever cannot be read becomes a diagnostic.

    With `inner_graph`, lineage stops at CTEs, temp tables and variables, which are put there.
    With `run_procedures`, one that the script defines and never calls is run all the same.
    """

    def attempt(trusts_names: bool, graph: InnerGraph | None = None) -> tuple[Analysis, bool]:
        context = Analyzer(sql, schemas, Defaults(default_project, default_dataset))
        context.trusts_names, context.inner_graph = trusts_names, graph
        return _analysis(context, outputs, run_procedures), bool(context.assumed)

    found, has_assumed = attempt(True)
    trusts_names = True
    # SQL that does not fit a well-known table shows that this one only has such a name.
    if has_assumed and _faults(found):
        plain, _ = attempt(False)
        if _faults(plain) < _faults(found):
            found, trusts_names = plain, False
    return found if inner_graph is None else attempt(trusts_names, inner_graph)[0]


def _faults(analysis: Analysis) -> int:
    return sum(each.code in FAULTS for each in analysis.diagnostics)


def _analysis(context: Analyzer, outputs: Sequence[Output], run_procedures: bool) -> Analysis:
    script = context.run(outputs)
    is_idle = not any(each.reads or each.diagnostics for each in context.trails.values())
    script.check_uncalled(run_procedures)
    trail = combined(context.trails.values())
    written = tuple(writes.finish(context, target) for target in context.targets.values())
    # Most scripts are one write and nothing else, and that has all of this in order already.
    whole = None
    if len(written) == 1:
        (target,) = context.targets.values()
        whole = written[0] if rested_on(target.trails) == {*context.trails.values()} else None
    return Analysis(
        writes=written,
        reads=tuple(sorted(trail.reads)),
        starred=tuple(sorted(trail.starred)),
        references=whole.references if whole else writes.references(context, trail),
        diagnostics=whole.diagnostics if whole else writes.diagnostics(trail),
        routines=tuple(script.routines.values()),
        calls=tuple(sorted(trail.calls)),
        dropped_routines=tuple(sorted(n for n, now in context.definitions.items() if not now)),
        unchecked=whole.unchecked if whole else writes.unchecked(trail),
        only_defines=is_idle and bool(script.routines),
        any_case_datasets=any_case_datasets(context, context.statements),
        dropped_datasets=tuple(sorted(context.dropped_datasets)),
    )


def parse(sql: str) -> list[Statement]:
    try:
        if len(sql) > MAX_CHARACTERS:
            raise exceeded("characters in one script", MAX_CHARACTERS)
        if _LEGACY.match(sql):
            raise StatementError("unsupported", "Legacy SQL is not read")
        return parse_script(sql)
    except Exception as error:
        head = _LEADING_COMMENTS.sub("", sql[:_HEAD], count=1)
        return [Statement(Unreadable(as_statement_error(error), (sql,)), head, end=len(sql))]
