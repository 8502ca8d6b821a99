"""Compares what the engine makes of one step before and after a change."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from msgspec import Struct, structs

from nistor import ids
from nistor.estate.schemas import bare
from nistor.estate.steps import Step, is_gap
from nistor.impact.schema_diff import SchemaDiff
from nistor.impact.verdicts import Evidence
from nistor.model import Script
from nistor.sql.result import FAULTS, ColumnLineage, Diagnostic, Input, SideInput
from nistor.sql.unchecked import Unchecked, after_change

_UNRESOLVED = "unresolved_column"
_Used = Input | SideInput


class Outcome(Struct):
    """What a change does to one step."""

    script: Script
    step: Step
    faults: list[Evidence]
    revalued: set[str] = set()
    rows: bool = False
    # Names that meant a column which has gone, with the table that each is now taken to be from.
    rebound: list[tuple[str | None, Evidence]] = []
    doubts: list[Evidence] = []


def compare(
    script: Script,
    before: Step | None,
    after: Step,
    altered: Mapping[str, SchemaDiff],
    *,
    renamed: bool = False,
) -> Outcome:
    """With `renamed`, the change only gives a field another name."""
    faults, doubts = judge_unchecked(
        script, before.unchecked if before else (), after.unchecked, altered
    )
    for found in new_faults(before.diagnostics if before else (), after.diagnostics):
        # BigQuery may well run what Nistor cannot follow.
        is_refused = found.code in FAULTS or found.code == "syntax_error"
        evidence = Evidence.at(script, found.message, found.line, found.clause, found.subject)
        (faults if is_refused else doubts).append(evidence)
    doubts += _unlikely_names(script, before, after)
    if before is None:
        # One more writer of a table adds to its rows. A new table has had no readers.
        return Outcome(
            script, after, faults, rows=after.mode in ("create", "modify"), doubts=doubts
        )
    old, new = ({c.path.lower(): c for c in step.columns} for step in (before, after))
    revalued = {new[key].path for key in old.keys() & new if _differ(old[key], new[key], renamed)}
    if after.mode == "modify":
        revalued |= {(old | new)[key].path for key in old.keys() ^ new.keys()}
    rows = _others(before.side_inputs, after.side_inputs, renamed)
    return Outcome(script, after, faults, revalued, rows, _rebound(script, before, after), doubts)


def _unlikely_names(script: Script, before: Step | None, after: Step) -> list[Evidence]:
    """A new name with no dataset is likelier a slip than something that nothing describes."""
    known = {each.subject for each in before.diagnostics} if before else set()
    bare_tables = {table for table in after.reads if "." not in table}
    return [
        Evidence.at(script, each.message, each.line, each.clause, each.subject)
        for each in after.diagnostics
        if each.subject and each.subject.isidentifier() and each.subject not in known
        if (each.code == "unknown_function" and each.subject.upper() != "EXTERNAL_QUERY")
        or (each.code == "unknown_table" and each.subject in bare_tables and before)
    ]


def judge_unchecked(
    script: Script | None,
    before: Sequence[Unchecked],
    after: Sequence[Unchecked],
    altered: Mapping[str, SchemaDiff],
) -> tuple[list[Evidence], list[Evidence]]:
    """Of the uses of changed columns that the engine could not check: the wrong, the doubtful."""

    def is_changed(table: str, path: str) -> bool:
        shape = altered.get(table, SchemaDiff())
        return any(ids.is_within(leaf, path) for leaf in shape.paths | shape.reordered)

    found: dict[str, list[Evidence]] = {"fails": [], "unknown": []}
    for finding in after_change(before, after, is_changed):
        use = finding.use
        found[finding.verdict].append(
            Evidence.at(script, finding.message, use.line, use.clause, use.subject)
        )
    return found["fails"], found["unknown"]


def _rebound(script: Script, before: Step, after: Step) -> list[tuple[str | None, Evidence]]:
    def name(path: str) -> str:
        return bare(path).rpartition(".")[2]

    was, now = ({(r.table, bare(r.path)) for r in step.references} for step in (before, after))
    lost = {name(path): f"{table}.{path}" for table, path in sorted(was - now)}
    vague = {d.subject for d in before.diagnostics if d.code == _UNRESOLVED}
    places: list[tuple[str | None, str, int, str | None]] = [
        (r.table, r.path, r.line, r.clause)
        for r in after.references
        if (r.table, bare(r.path)) not in was
    ]
    places += [
        (None, d.subject, d.line, d.clause)
        for d in after.diagnostics
        if d.code == _UNRESOLVED and d.subject and d.subject not in vague
    ]
    return [
        (table, Evidence.at(script, f"it names {column}, which goes away", line, clause, column))
        for table, path, line, clause in places
        if (column := lost.get(name(path)))
    ]


def new_faults(before: Iterable[Diagnostic], after: Iterable[Diagnostic]) -> list[Diagnostic]:
    """Lines move and messages count columns, so neither tells one fault from another."""
    known = Counter((d.code, (d.subject or "").lower()) for d in before)
    found = []
    for fault in after:
        key = (fault.code, (fault.subject or "").lower())
        known[key] -= 1
        if known[key] < 0 and (fault.code in FAULTS or is_gap(fault.code)):
            found.append(fault)
    return found


def _differ(before: ColumnLineage, after: ColumnLineage, renamed: bool) -> bool:
    # A name reaches a value only through a function of a whole struct, as in TO_JSON_STRING.
    by_name = "(" in (after.expression or "")
    return _others(before.inputs, after.inputs, renamed and not by_name) or _others(
        before.side_inputs, after.side_inputs, renamed
    )


def _others(before: Sequence[_Used], after: Sequence[_Used], names_aside: bool) -> bool:
    if names_aside:
        return sorted(used.table for used in before) != sorted(used.table for used in after)
    return before != after and _in_any_case(before) != _in_any_case(after)


def _in_any_case(used: Sequence[_Used]) -> set[_Used]:
    return {structs.replace(item, path=item.path.lower()) for item in used}
