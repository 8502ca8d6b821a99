"""Follows writes back in time: a table's, then those of the sources that each one read."""

from collections.abc import Iterable
from datetime import UTC, datetime

from msgspec import Struct
from msgspec.structs import asdict

from nistor import ids
from nistor.answers.lineage import assets
from nistor.errors import InputError
from nistor.ledger import store
from nistor.ledger.writes import Write, asset_of
from nistor.store.database import Generation
from nistor.store.matching import not_found

DEFAULT_DEPTH = 5
MAX_DEPTH = 20
DEFAULT_LIMIT = 20
MAX_LIMIT = 200
MAX_WRITES = 2000
MAX_LOOKUPS = 5000

BEGINNING = datetime(1, 1, 2, tzinfo=UTC)
END = datetime(9999, 1, 1, tzinfo=UTC)


class Bounds(Struct, frozen=True):
    max_depth: int = DEFAULT_DEPTH
    limit: int = DEFAULT_LIMIT  # writes of the table, and of each source of each write
    since: datetime = BEGINNING
    until: datetime = END


class TracedWrite(Write, frozen=True, kw_only=True):
    depth: int
    fed_by: list[str]  # ids of its sources' writes, newest first
    # Those of `fed_by` that ended after it began, and that it may not have seen.
    concurrent: list[str]


class Trace(Struct, frozen=True, kw_only=True):
    node_id: str
    writes: list[TracedWrite]  # by depth, then newest first
    # Sources of which the ledger has no write early enough. The trace ends there, the data not.
    unrecorded_sources: list[str]
    ledger_starts_at: datetime | None
    truncated: bool
    more_beyond_depth: bool
    generation: int


def require_table(graph: Generation, node_id: str) -> None:
    """The ledger also knows tables that the graph does not."""
    known = assets.load(graph, [node_id, asset_of(node_id)])
    if not known and not _histories(graph, [(node_id, END)], BEGINNING, 1):
        raise not_found(graph, node_id)
    kind = known[node_id].type if node_id in known else "table"
    if kind not in ("table", "materialized_view") or not ids.split_table(node_id):
        raise InputError(f"{node_id} is not a BigQuery table (its type is {kind})")


def trace_table(graph: Generation, node_id: str, bounds: Bounds) -> Trace:
    require_table(graph, node_id)
    found = _histories(graph, [(node_id, bounds.until)], bounds.since, bounds.limit + 1).get(0, [])
    first = store.load(graph, found[: bounds.limit]).values()
    return trace_from(graph, node_id, first, bounds, cut=len(found) > bounds.limit)


def trace_from(
    graph: Generation, node_id: str, first: Iterable[Write], bounds: Bounds, cut: bool = False
) -> Trace:
    tracer = _Tracer(graph, bounds)
    level = tracer.add(first, 0)
    for depth in range(1, bounds.max_depth + 1):
        level = tracer.add(tracer.feeders(level), depth)
    traced = tracer.traced
    for write in traced.values():
        write.fed_by.sort(key=lambda id_: (traced[id_].at, id_), reverse=True)
        began = write.started_at or write.at
        write.concurrent.extend(id_ for id_ in write.fed_by if traced[id_].at > began)
    return Trace(
        node_id=node_id,
        writes=list(traced.values()),
        unrecorded_sources=sorted(tracer.unrecorded),
        ledger_starts_at=store.earliest(graph),
        truncated=cut or tracer.truncated,
        more_beyond_depth=any(write.sources or write.views for write in level),
        generation=graph.number,
    )


class _Tracer:
    def __init__(self, graph: Generation, bounds: Bounds) -> None:
        self._graph = graph
        self._bounds = bounds
        self._lookups_left = MAX_LOOKUPS
        self._beneath: dict[str, set[str]] = {}
        self.traced: dict[str, TracedWrite] = {}
        self.unrecorded: set[str] = set()
        self.truncated = False

    def add(self, writes: Iterable[Write], depth: int) -> list[TracedWrite]:
        newest_first = sorted(writes, key=lambda write: (write.at, write.id), reverse=True)
        level = [
            TracedWrite(**asdict(write), depth=depth, fed_by=[], concurrent=[])
            for write in newest_first
        ]
        self.traced |= {write.id: write for write in level}
        return level

    def feeders(self, level: list[TracedWrite]) -> Iterable[Write]:
        """Links each write to those that fed it, and returns the ones not yet traced."""
        wanted = [(write, table) for write in level for table in self._tables_read(write)]
        asked = wanted[: self._lookups_left]
        self._lookups_left -= len(asked)
        self.truncated |= len(asked) < len(wanted)
        if not asked:
            return ()
        since, limit = self._bounds.since, self._bounds.limit
        found = _histories(self._graph, [(t, w.at) for w, t in asked], since, limit + 1)
        new: set[str] = set()
        for position, (write, table) in enumerate(asked):
            history = [id_ for id_ in found.get(position, ()) if id_ != write.id]
            self.truncated |= len(found.get(position, ())) > limit
            if not history:
                self.unrecorded.add(table)
            for id_ in history[:limit]:
                if id_ not in self.traced and len(self.traced) + len(new) < MAX_WRITES:
                    new.add(id_)
                if id_ not in self.traced and id_ not in new:
                    self.truncated = True
                elif id_ not in write.fed_by:
                    write.fed_by.append(id_)
        return store.load(self._graph, new).values()

    def _tables_read(self, write: Write) -> list[str]:
        names = (*write.sources, *write.views)
        return sorted({table for name in names for table in self._tables_in(name)})

    def _tables_in(self, name: str) -> set[str]:
        """A view has no writes, so it stands for the tables that the graph has beneath it."""
        if name not in self._beneath:
            self._beneath[name] = set()  # ends a circle of views
            asset = assets.load(self._graph, [name]).get(name)
            if asset and asset.type == "view":
                parents = self._graph.value("read/feeders", ids=[name])
                self._beneath[name] = {t for parent in parents for t in self._tables_in(parent)}
            else:
                self._beneath[name] = {asset_of(name) if name.endswith("*") else name}
        return self._beneath[name]


def _histories(
    graph: Generation, asked: list[tuple[str, datetime]], since: datetime, limit: int
) -> dict[int, list[str]]:
    """The ids of each table's writes up to its time, newest first, by its position in `asked`."""
    rows = graph.rows(
        "ledger/history",
        asked=[{"table": t, "asset": asset_of(t), "before": before} for t, before in asked],
        since=since,
        limit=limit,
    )
    return {row["position"]: row["ids"] for row in rows}
