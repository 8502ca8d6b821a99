"""Merges the sources' reports into one."""

from collections.abc import Iterable

from msgspec import Struct, structs

from nistor.estate.aliases import Aliases
from nistor.estate.schemas import Packed
from nistor.model import Asset, Observed, Problem, Query, Report, Routine, Script
from nistor.sources.registry import PRECEDENCE

_ADDED_UP = (
    "owners",
    "upstream",
    "downstream",
    "column_links",
    "suggested_upstream",
    "name_patterns",
    "layout_columns",
)
_BY_KEY = ("policy_tags", "labels", "properties")


class SourceReport(Struct, frozen=True):
    """What one source holds: its last good report, and the ids in it that could not be renewed."""

    source: str
    kind: str
    report: Report
    stale: frozenset[str] = frozenset()


class Activity(Struct, frozen=True):
    """How a recurring query has run. It is kept from its script, which is then parsed only once."""

    properties: dict[str, str] = {}
    url: str | None = None


class Inventory(Struct):
    """What the sources report, merged. None of its SQL has been read."""

    assets: dict[str, Asset] = {}
    scripts: dict[str, Script] = {}  # in order of precedence
    routines: dict[str, Routine] = {}
    reported_by: dict[str, list[str]] = {}
    stale: set[str] = set()
    problems: list[Problem] = []
    queries: dict[str, Query] = {}
    observed: dict[str, Observed] = {}  # by source
    # `estate.queries` fills these in: the queries that are scripts too, and the asset that a query
    # is a run of, by the query and by what its tool says that it ran.
    activity: dict[str, Activity] = {}
    run_of: dict[tuple[str, str | None], str] = {}
    # The scripts whose schema for a table counts only if no source declares one.
    yielding: frozenset[str] = frozenset()
    # In a part of an estate, the final schemas of the tables that scripts outside it make.
    made_elsewhere: dict[str, Packed] = {}


def by_precedence(reports: Iterable[SourceReport]) -> list[SourceReport]:
    def rank(held: SourceReport) -> tuple[int, str]:
        known = held.kind in PRECEDENCE
        return PRECEDENCE.index(held.kind) if known else len(PRECEDENCE), held.source

    return sorted(reports, key=rank)


def merge(reports: Iterable[SourceReport]) -> Inventory:
    """Earlier reports win."""
    inventory, reports = Inventory(), list(reports)
    aliases = Aliases(
        {k: v for r in reversed(reports) for k, v in r.report.project_aliases.items()}
    )
    aliased: list[tuple[Asset, str]] = []

    def add(asset: Asset, source: str) -> None:
        first = inventory.assets.get(asset.id)
        inventory.assets[asset.id] = _combine(first, asset) if first else asset
        if source not in (sources := inventory.reported_by.setdefault(asset.id, [])):
            sources.append(source)

    for held in reports:
        report, others = aliases.applied(held.report)
        aliased += ((asset, held.source) for asset in others)
        for asset in report.assets:
            add(asset, held.source)
        for script in sorted(report.scripts, key=lambda script: script.id):
            inventory.scripts.setdefault(script.id, script)
            inventory.reported_by.setdefault(script.id, []).append(held.source)
        for routine in report.routines:
            inventory.routines.setdefault(routine.name, routine)
        for query in report.queries:
            known = inventory.queries.get(key := query.script.id)
            inventory.queries[key] = _with_runs_of(known, query) if known else query
            inventory.reported_by.setdefault(key, []).append(held.source)
        if report.observed:
            inventory.observed[held.source] = report.observed
            inventory.problems += report.observed.problems
        inventory.stale.update(map(aliases.name, held.stale))
        inventory.problems += report.problems
    # What is known of a table under its own name wins over what is known of a copy.
    for asset, source in aliased:
        add(asset, source)
    return inventory


def _with_runs_of(first: Query, second: Query) -> Query:
    """Two sources may each have some of a query's runs. Those that end alike are the same."""
    known = {(runs.tool, runs.last_at) for runs in first.runs}
    more = (runs for runs in second.runs if (runs.tool, runs.last_at) not in known)
    referenced = tuple(sorted({*first.referenced, *second.referenced}))
    return structs.replace(first, runs=(*first.runs, *more), referenced=referenced)


def _combine(first: Asset, second: Asset) -> Asset:
    changes = {}
    for field in Asset.__struct_fields__:
        mine, theirs = getattr(first, field), getattr(second, field)
        if field in _ADDED_UP:
            changes[field] = tuple(dict.fromkeys(mine + theirs))
        elif field in _BY_KEY:
            changes[field] = theirs | mine
        # Some tools call everything a table.
        elif not mine or (field == "type" and mine == "table" and "view" in theirs):
            changes[field] = theirs
    return structs.replace(first, **changes)
