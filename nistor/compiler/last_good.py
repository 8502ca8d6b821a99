"""Keeps what a source said before, wherever it cannot say it now."""

from collections.abc import Iterable

from msgspec import Struct, structs

from nistor.estate.reports import SourceReport
from nistor.estate.schemas import Lookups, Registry
from nistor.estate.steps import Trace, problems_of, trace
from nistor.estate.storable import storable
from nistor.model import Asset, Observed, Problem, Query, Report, Routine, Script
from nistor.sql.result import UNREADABLE

KEPT = "kept_last_good"


class Item(Struct, frozen=True, omit_defaults=True, gc=False):
    """One stored part of a source's report."""

    asset: Asset | None = None
    script: Script | None = None
    routine: Routine | None = None
    query: Query | None = None
    observed: Observed | None = None
    kind: str | None = None  # the source's, in an item of its own
    stale: bool = False
    project_aliases: dict[str, str] = {}
    fingerprint: str = ""


Items = dict[str, Item]


def renew(previous: Items, kind: str, report: Report, allow_empty: bool = False) -> Items:
    """`report` must be storable. With `allow_empty`, a script that was emptied is meant to be."""
    own = Item(kind=kind, project_aliases=report.project_aliases, fingerprint=report.fingerprint)
    items = {"kind:": own}
    if report.unread:
        unseen = {
            key: item
            for key, item in previous.items()
            if key.partition(":")[2].startswith(report.unread)
        }
        # An earlier release stored what it was given.
        items |= _items(storable(as_report("", unseen).report), stale=True)
    items |= _items(report, stale=False)
    for script in report.scripts:
        before = previous.get(f"script:{script.id}")
        if before and before.script and before.script != script and not script.by_field:
            script = _readable_form(before.script, script, allow_empty)
            items[f"script:{script.id}"] = Item(script=script, stale=is_kept(script))
    return items


def as_report(source: str, items: Items, problems: Iterable[Problem] = ()) -> SourceReport:
    ordered = [items[key] for key in sorted(items)]
    report = Report(
        assets=tuple(item.asset for item in ordered if item.asset),
        scripts=tuple(item.script for item in ordered if item.script),
        routines=tuple(item.routine for item in ordered if item.routine),
        queries=tuple(item.query for item in ordered if item.query),
        observed=items.get("observed:", Item()).observed,
        problems=tuple(problems),
        project_aliases=items.get("kind:", Item()).project_aliases,
        fingerprint=items.get("kind:", Item()).fingerprint,
    )
    stale = frozenset(key.partition(":")[2] for key, item in items.items() if item.stale)
    kind = items.get("kind:", Item()).kind
    return SourceReport(source, kind or "", report, stale)


def is_kept(script: Script) -> bool:
    """Whether this is older text than its file has now."""
    return any(problem.code == KEPT for problem in script.problems)


def _items(report: Report, stale: bool) -> Items:
    return (
        {f"asset:{asset.id}": Item(asset=asset, stale=stale) for asset in report.assets}
        | {f"script:{script.id}": Item(script=script, stale=stale) for script in report.scripts}
        | {f"routine:{each.name}": Item(routine=each, stale=stale) for each in report.routines}
        | {f"query:{each.script.id}": Item(query=each, stale=stale) for each in report.queries}
        | ({"observed:": Item(observed=report.observed)} if report.observed else {})
    )


def _readable_form(before: Script, now: Script, allow_empty: bool) -> Script:
    """The new script or, if less of it can be read, the old text with the new text's faults."""
    if not before.sql.strip():
        return now
    if is_kept(before):
        before = structs.replace(before, problems=())
    if not (now.sql.strip() or now.problems):
        if allow_empty or not (now.file and _says_something(before)):
            return now
        message = "the file is empty; if that is meant, delete it or leave a comment in it"
        return _kept(before, now, (Problem("emptied", message, now.file),), set())
    faults, reads = _unreadable(now)
    if not faults or len(_unreadable(before)[0]) >= len(faults):
        return now
    return _kept(before, now, faults, reads)


def _kept(before: Script, now: Script, faults: tuple[Problem, ...], reads: set[str]) -> Script:
    note = Problem(KEPT, "the lineage shown is from the last text that could be read", now.file)
    kept = structs.replace(
        before,
        owners=now.owners,
        depends_on=tuple(sorted(reads.union(now.depends_on))),
        problems=(*faults, note),
    )
    return next(iter(storable(Report(scripts=(kept,))).scripts), now)


def _says_something(script: Script) -> bool:
    traced = _traced_alone(script)
    return bool(traced.steps or traced.routines)


def _traced_alone(script: Script) -> Trace:
    return trace(script, Lookups(Registry()))


def _unreadable(script: Script) -> tuple[tuple[Problem, ...], set[str]]:
    traced = _traced_alone(script)
    faults = problems_of(script, (d for d in traced.diagnostics if d.code in UNREADABLE))
    return faults, {table for step in traced.steps for table in step.reads}
