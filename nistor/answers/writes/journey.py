"""A row's audit columns: which tables have them, and which write their values point to."""

from collections import defaultdict
from datetime import datetime, timedelta
from typing import Literal

from msgspec import Struct
from msgspec.structs import asdict

from nistor import ids
from nistor.answers.writes.trace import Bounds, Trace, require_table, trace_from
from nistor.ledger import store
from nistor.ledger.writes import Write, asset_of
from nistor.settings import Settings
from nistor.store.database import Generation

Confidence = Literal["high", "medium", "low", "none"]

# How far the clock that stamped the row may be from BigQuery's.
SKEW = timedelta(seconds=60)
_CANDIDATES = 20
_LEAVE_ROWS = ("append", "merge", "update", "full_rewrite", "partition_rewrite", "unknown")


class AuditValues(Struct, frozen=True):
    load_id: str | None = None
    ingestion_ref: str | None = None
    updated_at: datetime | None = None


class Match(Struct, frozen=True):
    confidence: Confidence
    reason: str
    write: Write | None = None
    alternatives: list[Write] = []


class Journey(Trace, frozen=True, kw_only=True):
    audit_values: AuditValues
    match: Match
    # A later write that replaced the whole table, and so must have carried the row along.
    rewritten_by: Write | None


def journey(graph: Generation, node_id: str, values: AuditValues, bounds: Bounds) -> Journey:
    require_table(graph, node_id)
    match = _match(graph, node_id, values)
    write = match.write
    trace = trace_from(graph, node_id, [write] if write else [], bounds)
    rewrite = write and _rewrite_after(graph, write)
    return Journey(**asdict(trace), audit_values=values, match=match, rewritten_by=rewrite)


def _match(graph: Generation, table: str, values: AuditValues) -> Match:
    time = values.updated_at
    names = [name for name in (values.load_id, values.ingestion_ref) if name]
    named = _find(graph, "named", table, names=names + [_bare(n) for n in names]) if names else []
    if time is None:
        if named:
            return _by_name(named)
        return Match("none", "no write goes by the row's ids, and it has no update time")
    # An update may move the time and keep the load id. A write that had ended by then is not it.
    if current := [write for write in named if write.at >= time - SKEW]:
        running = [write for write in current if _was_running(write, time, SKEW)]
        return _by_name(running or current)
    return _by_time(graph, table, time, named)


def _by_name(writes: list[Write]) -> Match:
    if len(writes) == 1:
        return Match("high", "its job goes by the row's load id or ingestion reference", writes[0])
    reason = "several writes go by the row's load id or ingestion reference; this is the latest"
    return Match("medium", reason, writes[0], writes[1:])


def _by_time(graph: Generation, table: str, time: datetime, named: list[Write]) -> Match:
    writes = _find(graph, "following", table, since=time - SKEW)
    running = [write for write in writes if _was_running(write, time, timedelta())]
    running = running or [write for write in writes if _was_running(write, time, SKEW)]
    running.sort(key=lambda write: abs(write.at - time))
    if len(running) == 1:
        return Match("medium", "it alone was running at the row's update time", running[0], named)
    if running:
        reason = "several writes were running at the row's update time; this one ended nearest"
        return Match("low", reason, running[0], running[1:] + named)
    if named:
        reason = "it goes by the row's ids, but ended before the row's update time"
        return Match("low", reason, named[0], named[1:] + writes[:1])
    start = store.earliest(graph)
    if start is None or time < start - timedelta(hours=1):
        return Match("none", "the row was last updated before the ledger's earliest entry")
    if writes:
        reason = "it is the first write after the row's update time, which it may have copied"
        return Match("low", reason, writes[0])
    return Match("none", "the ledger has no write at or after the row's update time")


def _was_running(write: Write, time: datetime, slack: timedelta) -> bool:
    return (write.started_at or write.at) - slack <= time <= write.at + slack


def _bare(name: str) -> str:
    """A job's id, from `projects/P/jobs/J` or `project:location.J`."""
    if name.startswith("projects/"):
        return name.rpartition("/")[2]
    return name.rpartition(":")[2].rpartition(".")[2] if ":" in name and "/" not in name else name


def _find(graph: Generation, query: str, table: str, **parameters: object) -> list[Write]:
    found = graph.value(
        f"ledger/{query}",
        None,
        table=table,
        asset=asset_of(table),
        shapes=_LEAVE_ROWS,
        limit=_CANDIDATES,
        **parameters,
    )
    return list(store.load(graph, found).values())


def _rewrite_after(graph: Generation, write: Write) -> Write | None:
    later = graph.value(
        "ledger/latest_rewrite", table=write.table, asset=asset_of(write.table), after=write.at
    )
    return store.load(graph, [later])[later] if later else None


class ProjectCoverage(Struct, frozen=True):
    project: str
    tables: int
    with_provenance: int  # with any of the columns
    with_all: int
    unknown_schema: int  # none of their columns is known, so they may have some too
    by_column: dict[str, int]


class ProvenanceCoverage(Struct, frozen=True):
    columns: dict[str, str]
    projects: list[ProjectCoverage]
    generation: int


def audit_columns(settings: Settings) -> dict[str, str]:
    return {
        "load_id": settings.load_id_column,
        "ingestion_ref": settings.ingestion_ref_column,
        "row_key_hash": settings.row_key_hash_column,
        "updated_at": settings.updated_at_column,
    }


def provenance_coverage(graph: Generation, settings: Settings) -> ProvenanceCoverage:
    columns = audit_columns(settings)
    wanted = {name.lower() for name in columns.values()}
    by_project: dict[str, list[set[str] | None]] = defaultdict(list)
    for table, has_schema, found in graph.value("ledger/provenance", columns=list(wanted)):
        if parts := ids.split_table(table):
            by_project[parts[0]].append(set(found) if has_schema else None)
    projects = [
        ProjectCoverage(
            project=project,
            tables=len(tables),
            with_provenance=sum(map(bool, tables)),
            with_all=tables.count(wanted),
            unknown_schema=tables.count(None),
            by_column={
                role: sum(name.lower() in found for found in tables if found)
                for role, name in columns.items()
            },
        )
        for project, tables in sorted(by_project.items())
    ]
    return ProvenanceCoverage(columns, projects, graph.number)
