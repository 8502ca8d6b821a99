"""Follows data from an origin through the writes that came after it, in order of time.

The data may pass through tables that the answer does not list: past its depth, excluded from it,
or unknown to the graph, as dbt's `__dbt_tmp` tables are.
"""

import heapq
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from datetime import datetime

from msgspec import Struct

from nistor import ids
from nistor.answers.impact.reach import BlastRadius
from nistor.answers.lineage.walk import MAX_NODES, Edge, WalkOptions, walk
from nistor.ledger.writes import asset_of
from nistor.store.database import Generation

_STORE_TYPES = ("table", "materialized_view")


class Group(Struct, frozen=True, gc=False):
    """The writes of one table that read the same sources. Times are microseconds, in order."""

    table: str
    sources: list[str]
    views: list[str]
    sources_complete: bool
    counted: int  # how many of them have a row count
    rows: int
    times: list[int]

    @property
    def reads(self) -> set[str]:
        named = {*self.sources, *self.views}
        return named | set(map(asset_of, named))


def is_wildcard_for(name: str, table: str) -> bool:
    return ids.covers(name, table)


class Spread:
    """Data waits at a node in `stores` until a write takes it in. It passes any other at once."""

    def __init__(
        self, origin: str, edges: Iterable[Edge], stores: Collection[str], groups: Iterable[Group]
    ) -> None:
        self._origin = origin
        self._stores = stores
        self._children: dict[str, list[str]] = defaultdict(list)
        self._parents: dict[str, list[str]] = defaultdict(list)
        self._groups: dict[str, list[Group]] = defaultdict(list)
        self._readers: dict[str, list[Group]] = defaultdict(list)
        for edge in edges:
            if not edge.rule:  # a rule starts a job, and carries no data
                self._children[edge.source].append(edge.target)
                self._parents[edge.target].append(edge.source)
        for group in groups:
            self._groups[group.table].append(group)
            for source in sorted(group.reads):
                self._readers[source].append(group)
                self._parents[group.table].append(source)

    def windows(self, views: Collection[str]) -> set[str]:
        """The wildcards and those of `views` that show the origin, with no table in between."""
        found, waiting = set(), [self._origin]
        while waiting:
            node = waiting.pop()
            for child in self._children[node]:
                if (child in views or is_wildcard_for(child, node)) and child not in found:
                    found.add(child)
                    waiting.append(child)
        return found

    def confirmed(self, since: int) -> dict[str, int]:
        """When the data reached each node, by writes that name their sources."""
        return self._arrivals(since, None, ())

    def possible(self, since: int, unseen: Collection[str], by_any: bool) -> dict[str, int]:
        """Adds writes with unknown sources, and the tables in `unseen`, whose writes may be
        missing. `by_any` is for an origin that a write may not name: a script, or a view."""
        first = self.windows(set(self._parents).difference(self._stores)) if by_any else set()
        return self._arrivals(since, unseen, first | {self._origin} if by_any else ())

    def _arrivals(
        self, since: int, unseen: Collection[str] | None, unnamed: Collection[str]
    ) -> dict[str, int]:
        arrived: dict[str, int] = {}
        waiting = [(since, self._origin)]
        while waiting:
            time, node = heapq.heappop(waiting)
            if node not in arrived:
                arrived[node] = time
                for step in self._steps(node, time, unseen, node in unnamed):
                    heapq.heappush(waiting, step)
        return arrived

    def _steps(
        self, node: str, time: int, unseen: Collection[str] | None, unnamed: bool
    ) -> Iterator[tuple[int, str]]:
        groups = list(self._readers[node])
        for child in self._children[node]:
            if child not in self._stores or child in (unseen or ()) or is_wildcard_for(child, node):
                yield time, child
            elif unseen is not None:
                groups += [g for g in self._groups[child] if unnamed or not g.sources_complete]
        for group in groups:
            position = bisect_left(group.times, time)
            if position < len(group.times):
                yield group.times[position], group.table

    def in_order(self, arrivals: Mapping[str, int]) -> list[str]:
        """Each node after all that it is made from, and those in a circle as the data met them.

        This is Kosaraju's search for strongly connected components.
        """

        def met(node: str) -> tuple[int, str]:
            return arrivals[node], node

        seen = {self._origin}
        starts = sorted(arrivals, key=met)
        finished = [node for start in starts for node in _deepest_first(start, self._parents, seen)]
        children: dict[str, list[str]] = defaultdict(list)
        for node in finished:
            for parent in self._parents[node]:
                children[parent].append(node)
        seen = set()
        circles = [_deepest_first(start, children, seen) for start in reversed(finished)]
        return [
            node
            for circle in reversed(circles)
            for node in sorted(filter(arrivals.__contains__, circle), key=met)
        ]


def _deepest_first(start: str, links: Mapping[str, list[str]], seen: set[str]) -> list[str]:
    """The nodes not yet `seen` that `start` leads to, in post-order. They are added to `seen`."""
    order = []
    stack = [] if start in seen else [(start, iter(links[start]))]
    seen.add(start)
    while stack:
        following = next((node for node in stack[-1][1] if node not in seen), None)
        if following is None:
            order.append(stack.pop()[0])
        else:
            seen.add(following)
            stack.append((following, iter(links[following])))
    return order


class Ways(Struct, frozen=True):
    types: dict[str, str]  # of the nodes downstream of the origin
    edges: list[Edge]
    groups: dict[str, list[Group]]  # the writes of each table on the way


def stores_among(types: Mapping[str, str]) -> set[str]:
    return {id_ for id_, kind in types.items() if kind in _STORE_TYPES and ids.split_table(id_)}


def ways_to(
    graph: Generation, radius: BlastRadius, tables: Collection[str], since: datetime, is_cut: bool
) -> Ways:
    origin = radius.origins[0].id
    types, edges = {node.id: node.type for node in radius.affected_nodes}, radius.edges
    if is_cut and tables:
        whole = walk(graph, [origin], "descendants", WalkOptions(max_nodes=MAX_NODES))
        types |= {node.id: node.type for node in whole.nodes}
        edges = list({*edges, *whole.edges})
    parents: dict[str, list[str]] = defaultdict(list)
    for edge in edges:
        if not edge.rule:
            parents[edge.target].append(edge.source)
    groups = _writes(graph, stores_among(types) & _upstream(tables, parents), origin, since)
    strays = [table for table, found in groups.items() if found and table not in types]
    staging = set(strays).difference(
        graph.value("operations/visible", ids=strays) if strays else ()
    )
    # A staging table is taken to be fed by what feeds its reader.
    guessed = {
        Edge(parent, source)
        for table, found in groups.items()
        for group in found
        for source in staging.intersection(group.sources)
        for parent in parents[table]
    }
    return Ways(types, sorted({*edges, *guessed}, key=lambda e: (e.target, e.source)), groups)


def _upstream(tables: Iterable[str], parents: Mapping[str, list[str]]) -> set[str]:
    found = set(tables)
    waiting = list(found)
    while waiting:
        new = set(parents.get(waiting.pop(), ())) - found
        found |= new
        waiting += new
    return found


def _writes(
    graph: Generation, tables: set[str], origin: str, since: datetime
) -> dict[str, list[Group]]:
    """The writes of `tables`, and of every table that those writes read, and so on."""
    groups: dict[str, list[Group]] = {}
    while tables:
        groups |= {table: [] for table in tables}
        asked = [(table, asset_of(table)) for table in tables]
        for *fields, times in graph.value("ledger/evidence", tables=asked, since=since):
            groups[fields[0]].append(Group(*fields, times=sorted(times)))  # type: ignore[misc]
        read = {source for table in tables for group in groups[table] for source in group.sources}
        tables = {
            source
            for source in read
            if all(name != origin and name not in groups for name in (source, asset_of(source)))
        }
    return groups
