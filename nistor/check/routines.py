"""Judges functions and procedures themselves, since their callers may be outside the estate."""

import re
from collections.abc import Iterator

from nistor.check.states import State
from nistor.estate.estate import Estate
from nistor.estate.schemas import Lookups
from nistor.estate.steps import is_gap
from nistor.impact.outcome import judge_unchecked, new_faults
from nistor.impact.schema_diff import SchemaDiff
from nistor.impact.verdicts import Evidence, NodeVerdict, Verdict
from nistor.model import Routine, Script
from nistor.sql.analyze import analyze
from nistor.sql.result import FAULTS, Analysis

_WORD = re.compile(r"\w+")


def broken_routines(
    old: Estate, after: State, altered: dict[str, SchemaDiff], gone: set[str]
) -> Iterator[NodeVerdict]:
    new = after.estate
    homes = _homes(new)
    edited = _edited(old, new)
    words = {name.rpartition(".")[2].rstrip("*") for name in (*altered, *gone, *edited)}
    for name in sorted({*homes, *after.estate.inventory.routines} - gone):
        routine, script = new.registry.routine(name), homes.get(name)
        # Only one that names something changed is worth reading again.
        if not routine or (name not in edited and words.isdisjoint(_WORD.findall(routine.sql))):
            continue
        earlier = old.registry.routine(name)
        before = _trial(earlier, old) if earlier else None
        verdict, reasons = _judged(before, _trial(routine, new), altered, gone)
        if reasons:
            evidence = [_placed(script, routine, *reason) for reason in dict.fromkeys(reasons)]
            people = after.owners(name, script.file if script else None)
            short = name.rpartition(".")[2]
            yield NodeVerdict(name, "routine", short, verdict, [], evidence, people, False)


def narrowed_by_procedures(old: Estate, new: Estate) -> Iterator[tuple[str, SchemaDiff]]:
    """The tables that an edited procedure makes with fewer columns, where nothing calls it."""
    for name in sorted(_edited(old, new)):
        was, now = old.registry.routine(name), new.registry.routine(name)
        if was is None or now is None:
            continue
        earlier = {write.name: write.schema for write in _trial(was, old).writes}
        for write in _trial(now, new).writes:
            removed = SchemaDiff.between(earlier.get(write.name), write.schema).removed
            is_replaced = write.mode == "replace" and write.kind != "result"
            if removed and is_replaced and not new.maker(write.name):
                yield write.name, SchemaDiff(removed, open=True)


def _edited(old: Estate, new: Estate) -> set[str]:
    names = _homes(old).keys() | _homes(new).keys()
    return {name for name in names if old.registry.routine(name) != new.registry.routine(name)}


def _homes(estate: Estate) -> dict[str, Script]:
    return {
        routine.name: script
        for script in reversed(estate.scripts.values())
        for routine in estate.summaries[script.id].defines
    }


def _trial(routine: Routine, estate: Estate) -> Analysis:
    return analyze(
        routine.sql,
        Lookups(estate.registry),
        default_project=routine.default_project,
        default_dataset=routine.default_dataset,
        run_procedures=True,
    )


def _judged(
    before: Analysis | None, after: Analysis, altered: dict[str, SchemaDiff], gone: set[str]
) -> tuple[Verdict, list[tuple[str, str | None, str | None]]]:
    """The verdict, and for each of its reasons a message, a clause and a subject."""
    found = new_faults(before.diagnostics if before else (), after.diagnostics)
    reasons = [(d.message, d.clause, d.subject) for d in found if d.code in FAULTS]
    earlier = before.unchecked if before else ()
    clashes, doubts = judge_unchecked(None, earlier, after.unchecked, altered)
    reasons += [(e.message, e.clause, e.subject) for e in clashes]
    used = {*after.reads, *after.calls, *(w.name for w in after.writes if w.mode == "modify")}
    reasons += [(f"it uses {n}, which the change removes", None, n) for n in sorted(used & gone)]
    if reasons:
        return "fails", reasons
    gaps = [d for d in after.diagnostics if is_gap(d.code)]
    touched = {table for table, shape in altered.items() if shape.takes_away}
    return "unknown", [(e.message, e.clause, e.subject) for e in doubts] + [
        (f"it uses {table}, and {gap.message}", None, table)
        for table in sorted(used & touched)
        for gap in gaps[:1]
    ]


def _placed(
    script: Script | None, routine: Routine, message: str, clause: str | None, subject: str | None
) -> Evidence:
    """The engine reports at the call, so the line is found by the subject's name."""
    if script is None:
        return Evidence(message, clause=clause, subject=subject)
    word = re.escape((subject or routine.name).rpartition(".")[2])
    named = re.search(rf"\b{word}\b", routine.sql, re.IGNORECASE)
    at = max(script.sql.find(routine.sql), 0) + (named.start() if named else 0)
    line = script.file_line(script.sql.count("\n", 0, at) + 1)
    return Evidence.at(script, message, line, clause, subject)
