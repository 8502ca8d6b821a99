"""Cuts one script's analysis into steps: one for each node that the script puts in the graph."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct, structs

from nistor import ids
from nistor.estate.fields import with_fields
from nistor.estate.templated import OwnTables, as_in_file
from nistor.model import Problem, Routine, Script, TableSchema
from nistor.sql.analyze import analyze
from nistor.sql.result import (
    FAULTS,
    RESULT,
    Analysis,
    ColumnLineage,
    Diagnostic,
    Passed,
    Reference,
    Schemas,
    SideInput,
    Write,
)
from nistor.sql.unchecked import Unchecked

VIEW_KINDS = ("view", "materialized_view")
# With these the SQL was understood, though not all that it names is known.
_UNDERSTOOD = FAULTS | {"unknown_table", "unknown_function", "unresolved_column"}

Mode = Literal["replace", "create", "modify", "alter", "drop"]


class Step(Struct, frozen=True):
    """One flow from `reads` through `node` into `target`.

    A view is both node and target. So is a script that writes no table, such as a report.
    """

    node: str
    target: str
    kind: str
    mode: Mode
    schema: TableSchema | None
    reads: tuple[str, ...]
    starred: tuple[str, ...]
    calls: tuple[str, ...]
    # Their side inputs are only those that concern the one column, such as a window's keys.
    columns: tuple[ColumnLineage, ...]
    side_inputs: tuple[SideInput, ...]
    references: tuple[Reference, ...]
    diagnostics: tuple[Diagnostic, ...]
    line: int
    excluded: tuple[str, ...] = ()
    in_place: bool = False
    unchecked: tuple[Unchecked, ...] = ()
    passed: tuple[Passed, ...] = ()


class Dropped(Struct, frozen=True, array_like=True, gc=False):
    """What a script drops. A table that it also uses has a step instead."""

    tables: tuple[str, ...] = ()
    routines: tuple[str, ...] = ()
    datasets: tuple[str, ...] = ()


class Trace(Struct, frozen=True):
    steps: tuple[Step, ...]
    routines: tuple[Routine, ...]
    dropped: Dropped
    diagnostics: tuple[Diagnostic, ...]
    any_case_datasets: tuple[str, ...] = ()


def is_gap(code: str) -> bool:
    """Whether a problem of this kind can hide an edge between assets."""
    return code not in _UNDERSTOOD


def problems_of(script: Script, diagnostics: Iterable[Diagnostic]) -> tuple[Problem, ...]:
    found = []
    for each in diagnostics:
        file, line = script.origin(each.line)
        column = None if script.by_field else each.column
        found.append(Problem(each.code, each.message, file or script.id, line, column))
    return (*script.problems, *found)


def _analysed(script: Script, schemas: Schemas) -> Analysis:
    if script.by_field:
        return with_fields(script, schemas, None)
    analysis = analyze(
        script.sql,
        OwnTables(script, schemas),
        default_project=script.default_project,
        default_dataset=script.default_dataset,
        outputs=script.outputs,
    )
    analysis = as_in_file(script, analysis)
    return with_fields(script, schemas, analysis) if script.fields else analysis


def trace(script: Script, schemas: Schemas) -> Trace:
    analysis = _analysed(script, schemas)
    # A staging table that is filled and then dropped is still on the way of the data.
    dropped = tuple(
        w.name for w in analysis.writes if w.mode == "drop" and not (w.columns or w.reads)
    )
    writes = [write for write in analysis.writes if write.name not in dropped]
    tables = sum(write.kind == "table" for write in writes)
    # After a write, a last SELECT is a check or a message. What it reads joins the remainder.
    steps = [_step(script, w, tables > 1) for w in writes if not (tables and w.name == RESULT)]
    steps += _unreached_outputs(script, steps, analysis)
    steps = _with_remainder(script, steps, analysis)
    if script.problems or any(is_gap(d.code) for d in analysis.diagnostics):
        steps = [_with_declared_reads(script, step) for step in steps]
    gone = Dropped(dropped, analysis.dropped_routines, analysis.dropped_datasets)
    return Trace(
        tuple(steps), analysis.routines, gone, analysis.diagnostics, analysis.any_case_datasets
    )


def unread(script: Script, fault: Diagnostic) -> Trace:
    """A script of which nothing can be kept."""
    step = structs.replace(_empty_step(script.id, script.id, "result"), diagnostics=(fault,))
    return Trace((_with_declared_reads(script, step),), (), Dropped(), (fault,))


def _step(script: Script, write: Write, several: bool) -> Step:
    if write.name == RESULT:
        node = target = script.id
    elif write.kind in VIEW_KINDS:
        node = target = write.name
    else:
        node, target = ids.step_id(script.id, write.name) if several else script.id, write.name
    return Step(
        node=node,
        target=target,
        kind=write.kind,
        mode=write.mode,
        schema=write.schema and structs.replace(write.schema, name=target),
        reads=write.reads,
        starred=write.starred,
        calls=write.calls,
        columns=_without_row_inputs(write),
        side_inputs=write.side_inputs,
        references=write.references,
        diagnostics=write.diagnostics,
        line=write.line,
        excluded=write.excluded,
        in_place=write.in_place,
        unchecked=write.unchecked,
        passed=write.passed,
    )


def _without_row_inputs(write: Write) -> tuple[ColumnLineage, ...]:
    of_rows = set(write.side_inputs)
    own: dict[int, tuple[SideInput, ...]] = {}  # most columns share one tuple
    columns = []
    for column in write.columns:
        key = id(column.side_inputs)
        if key not in own:
            own[key] = tuple(side for side in column.side_inputs if side not in of_rows)
        columns.append(structs.replace(column, side_inputs=own[key]))
    return tuple(columns)


def _empty_step(node: str, target: str, kind: str) -> Step:
    return Step(node, target, kind, "modify", None, (), (), (), (), (), (), (), 1)


def _unreached_outputs(script: Script, steps: list[Step], analysis: Analysis) -> list[Step]:
    """A tool's output is written even if its SQL is missing or could not be read."""
    if any(step.kind != "result" for step in steps) or not script.outputs:
        return []
    output = script.outputs[0]
    node = output.table if output.kind in VIEW_KINDS else script.id
    step = _empty_step(node, output.table, output.kind)
    return [structs.replace(step, reads=analysis.reads, diagnostics=analysis.diagnostics)]


def _with_remainder(script: Script, steps: list[Step], analysis: Analysis) -> list[Step]:
    """Gives the statements that lead to no write, such as ASSERT, to the script's own node."""
    reads = _beyond(analysis.reads, (step.reads for step in steps))
    references = _beyond(analysis.references, (step.references for step in steps))
    diagnostics = _beyond(analysis.diagnostics, (step.diagnostics for step in steps))
    unchecked = _beyond(analysis.unchecked, (step.unchecked for step in steps))
    has_gap = any(is_gap(d.code) for d in diagnostics) or (script.problems and not steps)
    if not has_gap and (
        not (reads or references or diagnostics or unchecked)
        or (analysis.only_defines and not steps)
    ):
        return steps
    own = next((step for step in steps if step.node == script.id), None)
    step = own or _empty_step(script.id, script.id, "result")
    fuller = structs.replace(
        step,
        reads=tuple(sorted({*step.reads, *(read for read in reads if read != step.target)})),
        starred=step.starred + _beyond(analysis.starred, (s.starred for s in steps)),
        references=step.references + references,
        diagnostics=step.diagnostics + diagnostics,
        unchecked=step.unchecked + unchecked,
    )
    return [*(other for other in steps if other is not own), fuller]


def _beyond[T](whole: tuple[T, ...], parts: Iterable[tuple[T, ...]]) -> tuple[T, ...]:
    taken = set[T]().union(*parts)
    return tuple(item for item in whole if item not in taken)


def _with_declared_reads(script: Script, step: Step) -> Step:
    declared = set(script.depends_on) - {step.node, step.target}
    return structs.replace(step, reads=tuple(sorted(declared.union(step.reads))))
