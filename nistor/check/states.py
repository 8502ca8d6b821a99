"""Plans the graph as it is before and after a change, with the outside estate around both."""

from collections.abc import Collection, Iterable, Sequence

from msgspec import Struct, structs

from nistor.check.reach import only, within_reach
from nistor.check.remembered import Remembered
from nistor.errors import InputError, SourceError
from nistor.estate.estate import Estate, ParseCache
from nistor.estate.plan import Owners, Plan
from nistor.estate.queries import with_queries, with_queries_of
from nistor.estate.reports import Inventory, SourceReport, by_precedence, merge
from nistor.estate.snapshot import Snapshot
from nistor.estate.storable import storable
from nistor.estate.summary import Outline
from nistor.model import BAD_RECORD, Script
from nistor.sources.load import Workspace
from nistor.sources.registry import TOOLS

_CLASH = "~server"
_EXPORTS = [kind for kind, tool in TOOLS.items() if tool.is_export]
_HISTORIES = [kind for kind, tool in TOOLS.items() if tool.is_history]
_MODELS = ("action", "model")


class State(Struct, frozen=True):
    estate: Estate
    plan: Plan
    own: Inventory  # the workspace alone
    owners: Owners

    def own_steps(self) -> list[Outline]:
        return [step for _, step in self.estate.outlines(self.own.scripts) if step.kind != "result"]

    def made(self) -> set[str]:
        """The tables and views that the workspace's own SQL would create."""
        made = {step.target for step in self.own_steps() if step.mode in ("replace", "create")}
        # An incremental model owns its table, though it only adds to one that is known.
        models = (script for script in self.own.scripts.values() if script.type in _MODELS)
        return made.union(output.table for script in models for output in script.outputs)


def without_history(base: Workspace) -> Workspace:
    """The head's stands for both sides, and git may hold none."""
    return base.with_sources(source for source in base.sources if source.kind not in _HISTORIES)


def read_reports(workspace: Workspace) -> list[SourceReport]:
    reports = []
    for source in (source for source in workspace.sources if source.local):
        try:
            report = storable(source.read(None))
        except SourceError as error:
            raise InputError(str(error)) from None
        # With no earlier report to stand in, a record that is left out would look deleted.
        if bad := next((p for p in report.problems if p.code == BAD_RECORD), None):
            raise InputError(str(bad))
        # In the order in which the compiler would hold them.
        assets = sorted(report.assets, key=lambda asset: asset.id)
        reports.append(
            SourceReport(source.name, source.kind, structs.replace(report, assets=tuple(assets)))
        )
    return by_precedence(reports)


def in_production_names(
    base: list[SourceReport], head: list[SourceReport], outside: Sequence[SourceReport]
) -> tuple[list[SourceReport], list[SourceReport]]:
    """A tool may have compiled for a development target, whose tables no consumer reads."""
    reports = [[held.report for held in side] for side in (base, head, outside)]
    renames = {kind: tool.production_names(*reports) for kind, tool in TOOLS.items()}

    def renamed(held: SourceReport) -> SourceReport:
        rename = renames.get(held.kind)
        return structs.replace(held, report=rename(held.report)) if rename else held

    return list(map(renamed, base)), list(map(renamed, head))


def plan_both(
    base: Sequence[SourceReport],
    head: Sequence[SourceReport],
    outside: Snapshot,
    owners_of: Owners,
    cache: ParseCache,
    changed_files: Collection[str] | None = None,
) -> tuple[State, State]:
    """Given `changed_files`, the states may lack the scripts that the change cannot bear on."""
    # An export of production that git does not hold describes both states.
    known = {held.source for held in base}
    base = by_precedence(
        [*base, *(h for h in head if h.kind in _EXPORTS and h.source not in known)]
    )
    own_before, own_after = merge(base), merge(head)
    remembered = Remembered(cache)
    # To tell whose a job or a deployed script is takes all of the workspace's.
    is_alone = not (outside.sources or own_before.queries or own_after.queries)
    if changed_files is not None and is_alone:
        needed = within_reach(own_before, own_after, changed_files, remembered.estate)
        if needed is not None:
            own_before, own_after = only(own_before, needed), only(own_after, needed)
    ours = own_after.scripts | own_before.scripts
    others = [_set_apart(held, own_before, own_after) for held in outside.sources]

    def owners(node: str, file: str | None) -> tuple[str, ...]:
        theirs = outside.owners.get(node.replace(_CLASH, ""), ())
        return owners_of(node, file if file in files else None) or theirs

    files = {script.file for script in ours.values()}
    old = with_queries(_estate(base, own_before, others, remembered), cache)
    before = State(old, Plan(old, owners), own_before, owners)
    if base == head:
        return before, before
    remaining = [_only(held, old) for held in others]
    new = with_queries_of(_estate(head, own_after, remaining, remembered), old)
    return before, State(new, Plan(new, owners), own_after, owners)


def with_edited_writers_first(before: State, after: State) -> tuple[State, State] | None:
    """Where several scripts make one table, any may run last: these states let the edited win."""
    old, new = before.estate, after.estate
    edited_first = {
        script.id
        for script, step in new.outlines()
        if script.id in after.own.scripts
        and step.mode == "replace"
        and step.kind != "result"
        and step.schema not in (None, new.registry.table(step.target))
        and script != old.scripts.get(script.id)
    }

    def reordered(state: State) -> State:
        scripts = sorted(
            state.estate.scripts.values(), key=lambda script: script.id not in edited_first
        )
        estate = state.estate.with_scripts(scripts)
        return structs.replace(state, estate=estate, plan=Plan(estate, state.owners))

    return (reordered(before), reordered(after)) if edited_first else None


def _estate(
    reports: Sequence[SourceReport],
    own: Inventory,
    others: list[SourceReport],
    remembered: Remembered,
) -> Estate:
    """The workspace comes first, and its SQL stands in for the deployed form of that SQL."""
    estate = remembered.estate(merge([*reports, *others]) if others else own)
    written = _targets(estate, own.scripts)
    kept = [
        script
        for script in estate.scripts.values()
        if script.id in own.scripts or not _is_deployed_form(script, estate, written)
    ]
    return estate.with_scripts(kept) if len(kept) < len(estate.scripts) else estate


def _is_deployed_form(script: Script, estate: Estate, written: set[str]) -> bool:
    targets = _targets(estate, [script.id])
    if script.id.endswith(_CLASH):
        return not targets or not targets.isdisjoint(written)
    # Another job that only adds to one of our tables is a consumer, not a copy of ours.
    steps = estate.summaries[script.id].steps
    replaces = all(step.mode == "replace" for step in steps if step.kind != "result")
    return bool(targets) and targets <= written and replaces and script.type != "scheduled_query"


def _targets(estate: Estate, scripts: Iterable[str]) -> set[str]:
    return {step.target for _, step in estate.outlines(scripts) if step.kind != "result"}


def _set_apart(held: SourceReport, before: Inventory, after: Inventory) -> SourceReport:
    """Drops the scripts that are the workspace's own, and renames those that only share an id."""
    scripts = []
    for script in held.report.scripts:
        ours = [own.scripts[script.id] for own in (before, after) if script.id in own.scripts]
        if not ours:
            scripts.append(script)
        elif script.id not in before.scripts or all(own.sql != script.sql for own in ours):
            scripts.append(structs.replace(script, id=script.id + _CLASH))
    report = structs.replace(held.report, scripts=tuple(scripts), problems=())
    return structs.replace(held, report=report)


def _only(held: SourceReport, estate: Estate) -> SourceReport:
    scripts = tuple(script for script in held.report.scripts if script.id in estate.scripts)
    return structs.replace(held, report=structs.replace(held.report, scripts=scripts))
