"""What changed in a node, or anywhere upstream of it."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from datetime import datetime, timedelta
from typing import get_args

from msgspec import Struct, structs

from nistor import ids
from nistor.answers.lineage import assets
from nistor.answers.lineage.columns import leaves_named
from nistor.answers.lineage.walk import WalkOptions, blind_spots_of, walk
from nistor.history import timeline, versions
from nistor.history.changes import Change, Kind, unpack_changes
from nistor.impact import blind_spots
from nistor.impact.blind_spots import BlindSpot
from nistor.store.database import Generation, Row

DEFAULT_LIMIT = 1000
MAX_LIMIT = 100_000

_ORDER = {kind: place for place, kind in enumerate(get_args(Kind))}
_MAX_UNTRACED = 20


class DatedChange(Change, frozen=True, kw_only=True):
    at: datetime  # when it was published
    generation: int
    # These two are given if just one commit can have made it.
    commit: str | None = None
    author: str | None = None
    # Of that commit or, if the change is `joint`, of all its commits.
    authors: tuple[str, ...] = ()


class Changes(Struct, frozen=True):
    changes: list[DatedChange]  # newest first
    total: int  # more than are listed, if `truncated`
    history_begins: datetime | None
    blind_spots: list[BlindSpot]
    truncated: bool
    generation: int


class Question(Struct, frozen=True):
    since: datetime | None = None
    upstream: bool = False
    column_name: str | None = None
    limit: int = DEFAULT_LIMIT


def changes_of(graph: Generation, node_id: str, asked: Question) -> Changes:
    """A node that has gone can be asked about, for as long as the history holds it."""
    if not timeline.last_seen(graph, node_id):
        assets.get(graph, node_id)
    return changes_among(graph, [node_id], asked)


def changes_among(
    graph: Generation, node_ids: Collection[str], asked: Question, until: datetime | None = None
) -> Changes:
    held = timeline.span(graph)
    then = held.first if held else graph.number
    if held and asked.since and asked.since > held.begins:
        just_before = asked.since - timedelta(microseconds=1)
        then, _ = timeline.current_at(graph, held, just_before) or (then, 0)
    nodes = _upstream(graph, node_ids, then) if asked.upstream else set(node_ids)
    found = _dated(graph.rows("history/changes", ids=list(nodes), then=then))
    found = [change for change in found if not until or change.at <= until]
    options = WalkOptions(max_depth=None if asked.upstream else 1)
    spots = blind_spots_of(graph, walk(graph, list(node_ids), "ancestors", options))
    if asked.column_name:
        columns = _ColumnsSince(graph, nodes, then)
        reached = columns.behind(columns.named(node_ids, asked.column_name))
        found = [change for change in found if _touches(change, reached)]
        spots += columns.untraced(reached)
    if held and asked.since and asked.since < held.begins:
        spots.append(blind_spots.before_history(held.begins))
    is_cut = len(found) > asked.limit
    if is_cut:
        message = f"only the newest {asked.limit:,} of {len(found):,} changes are listed"
        spots.append(BlindSpot("size_limit", message))
    begins = held.begins if held else None
    return Changes(found[: asked.limit], len(found), begins, spots, is_cut, graph.number)


def changes_in(graph: Generation, generation: int, limit: int) -> list[DatedChange]:
    """The first few of those that one run published."""
    rows = graph.rows("history/changes_of_generation", generation=generation, limit=limit)
    return _dated(rows)[:limit]


def _dated(rows: Iterable[Row]) -> list[DatedChange]:
    found = []
    for row in rows:
        for change in unpack_changes(row["data"]):
            only = (
                change.commits[0] if len(change.commits) == 1 and not change.uncommitted else None
            )
            confirmed = change.commits if only or change.joint else ()
            found.append(
                DatedChange(
                    **structs.asdict(change),
                    at=timeline.time_of(row["at"]),
                    generation=row["number"],
                    commit=only.id if only else None,
                    author=only.author if only else None,
                    authors=tuple(dict.fromkeys(commit.author for commit in confirmed)),
                )
            )
    found.sort(key=lambda c: (c.node_id, c.via or "", _ORDER[c.kind], c.column_name or ""))
    return sorted(found, key=lambda change: change.at, reverse=True)


def _upstream(graph: Generation, node_ids: Collection[str], then: int) -> set[str]:
    """With the nodes themselves. An edge counts if any generation from `then` on had it."""
    reached: set[str] = set()
    frontier = set(node_ids)
    while frontier:
        reached |= frontier
        earlier = graph.value("history/outlines_of", ids=list(frontier), then=then)
        feeders = {edge.source for data in earlier for edge in versions.unpack_outline(data).feeds}
        frontier = feeders.union(graph.value("read/feeders", ids=list(frontier))) - reached
    return reached


def _touches(change: Change, columns: set[str]) -> bool:
    if change.column_name:
        return ids.column_id(change.node_id, change.column_name) in columns
    return change.affects_rows


class _ColumnsSince:
    """The column edges into some nodes, in every generation from `then` on."""

    def __init__(self, graph: Generation, nodes: Collection[str], then: int) -> None:
        self._graph = graph
        self._paths: dict[str, set[str]] = defaultdict(set)
        self._sources: dict[str, set[str]] = defaultdict(set)
        self._deciding_rows: set[str] = set()
        self._untraced: dict[str, tuple[str, str]] = {}
        for chunk in versions.chunks(sorted(nodes)):
            latest = versions.published(graph, chunk)
            steps = {r["id"]: r["steps"] for r in graph.rows("history/undo", ids=chunk, then=then)}
            for node in chunk:
                for version in versions.going_back(node, latest.get(node), steps.get(node, ())):
                    self._add(version)

    def _add(self, version: versions.Version) -> None:
        for column in version.edges.has_column:
            self._paths[version.id].add(column.path)
            if column.status in ("partial", "untraced"):
                self._untraced[column.column] = version.id, column.path
        for edge in version.edges.derives:
            self._sources[edge.target].add(edge.source)
        for side in version.edges.influences:
            if not side.columns:
                self._deciding_rows.add(side.source)
            for path in side.columns:
                self._sources[ids.column_id(version.id, path)].add(side.source)

    def named(self, node_ids: Collection[str], name: str) -> set[str]:
        found: set[str] = set()
        for node in node_ids:
            paths = [path for path in self._paths[node] if ids.is_within(path, name)]
            paths = paths or [leaf.name for leaf in leaves_named(self._graph, node, name)]
            found.update(ids.column_id(node, path) for path in paths)
        return found

    def behind(self, columns: set[str]) -> set[str]:
        """With all that gives them their values, or that a filter or join on the way reads."""
        reached: set[str] = set()
        frontier = columns | self._deciding_rows
        while frontier:
            reached |= frontier
            frontier = {source for each in frontier for source in self._sources[each]} - reached
        return reached

    def untraced(self, columns: set[str]) -> list[BlindSpot]:
        found = [self._untraced[column] for column in sorted(columns & self._untraced.keys())]
        return [
            BlindSpot("unread_sql", f"not all sources of {path} are known", node_id=node)
            for node, path in found[:_MAX_UNTRACED]
        ]
