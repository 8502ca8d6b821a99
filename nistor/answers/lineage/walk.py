"""Breadth-first walks between assets."""

from collections.abc import Sequence
from operator import itemgetter
from typing import Any, Literal

import msgspec
from msgspec import Struct

from nistor.answers.lineage import assets
from nistor.impact import blind_spots
from nistor.impact.blind_spots import BlindSpot
from nistor.model import Problem
from nistor.store.database import Generation
from nistor.store.matching import Patterns, not_found

Direction = Literal["ancestors", "descendants"]
Side = Literal["upstream", "downstream"]

DIRECTIONS: dict[Side, Direction] = {"upstream": "ancestors", "downstream": "descendants"}
DEFAULT_MAX_NODES = 250_000
MAX_NODES = 1_000_000
MAX_DEPTH = 10_000

_ID, _TYPE, _NAME, _DEPTH, _GAPS, _FED_BY, _TRIGGERED_BY = range(7)
_problems = msgspec.json.Decoder(list[Problem])


class WalkOptions(Struct, frozen=True):
    max_depth: int | None = None
    exclude_patterns: Sequence[str] = ()
    include_scheduler_deps: bool = False
    max_nodes: int = DEFAULT_MAX_NODES


class Node(Struct, frozen=True, gc=False):
    id: str
    type: str
    name: str
    depth: int


class Edge(Struct, frozen=True, gc=False, omit_defaults=True):
    """Always points downstream. `rule` marks a link that a rule makes."""

    source: str
    target: str
    rule: bool = False


class Walk(Struct, frozen=True):
    origins: list[Node]
    nodes: list[Node]  # nearest first
    edges: list[Edge]
    # For each origin or node with SQL that was not understood, its problems as JSON.
    gaps: dict[str, str]
    total: int  # how many nodes were reached, before `max_nodes` cut the list
    deeper: bool  # whether there is more past `max_depth`

    @property
    def truncated(self) -> bool:
        return self.total > len(self.nodes)


class Dependencies(Struct, frozen=True):
    node_id: str
    nodes: list[Node]
    edges: list[Edge]
    total: int  # more than are listed, if `truncated`
    blind_spots: list[BlindSpot]
    truncated: bool
    more_beyond_depth: bool
    generation: int


def sides(wanted: str) -> dict[Side, Direction]:
    """`wanted` is a side, or `both`."""
    return {side: way for side, way in DIRECTIONS.items() if wanted in (side, "both")}


def dependencies(
    graph: Generation, node_id: str, direction: Direction, options: WalkOptions
) -> Dependencies:
    found = walk(graph, [node_id], direction, options)
    if not found.origins:
        raise not_found(graph, node_id)
    spots, cut = blind_spots_of(graph, found), found.truncated
    return Dependencies(
        node_id, found.nodes, found.edges, found.total, spots, cut, found.deeper, graph.number
    )


def blind_spots_of(graph: Generation, found: Walk) -> list[BlindSpot]:
    spots = blind_spots.everywhere(assets.health(graph))
    for node_id, gaps in found.gaps.items():
        spots += blind_spots.unread(node_id, _problems.decode(gaps))
    if found.truncated:
        spots.append(blind_spots.cut_by_size(len(found.nodes), found.total))
    return spots


def walk(
    graph: Generation, origins: Sequence[str], direction: Direction, options: WalkOptions
) -> Walk:
    """Skips origins that do not exist. An origin is among the nodes only if another reaches it."""
    patterns = Patterns(options.exclude_patterns)
    rules = options.include_scheduler_deps
    starts = graph.value("read/origins", ids=list(dict.fromkeys(origins)), rules=rules)

    def reach(excluded: set[str]) -> list[list[Any]]:
        rows: list[list[Any]] = graph.value(
            f"read/{direction}",
            options.max_depth,
            ids=[row[_ID] for row in starts],
            excluded=list(excluded),
            rules=rules,
        )
        return rows

    rows = reach(set()) if starts else []
    # Neo4j's regular expressions can run for ever, so ids are matched here. Leaving nodes out
    # only shrinks the reach, so the first walk has seen every id that matters.
    if excluded := patterns.matching(row[_ID] for row in rows):
        rows = reach(excluded)
    rows.sort(key=itemgetter(_DEPTH, _ID))
    kept = rows[: options.max_nodes]
    return Walk(
        origins=[Node(*row[:_GAPS]) for row in starts],
        nodes=[Node(*row[:_GAPS]) for row in kept],
        edges=_edges({row[_ID]: row for row in (*starts, *kept)}),
        gaps={row[_ID]: row[_GAPS] for row in (*starts, *kept) if row[_GAPS]},
        total=len(rows),
        deeper=_goes_deeper(graph, starts, rows, direction, options, patterns),
    )


def _edges(rows: dict[str, list[Any]]) -> list[Edge]:
    edges = []
    for target, row in rows.items():
        edges += [Edge(source, target) for source in sorted(row[_FED_BY]) if source in rows]
        if row[_TRIGGERED_BY]:
            triggers = sorted(set(row[_TRIGGERED_BY]).difference(row[_FED_BY], [target]))
            edges += [Edge(source, target, rule=True) for source in triggers if source in rows]
    return edges


def _goes_deeper(
    graph: Generation,
    starts: list[list[Any]],
    rows: list[list[Any]],
    direction: Direction,
    options: WalkOptions,
    patterns: Patterns,
) -> bool:
    frontier = [row for row in rows if row[_DEPTH] == options.max_depth]
    if not frontier:
        return False
    reached = [row[_ID] for row in (*starts, *rows)]
    if direction == "ancestors":
        parents = {id_ for row in frontier for id_ in (*row[_FED_BY], *(row[_TRIGGERED_BY] or ()))}
        beyond = parents.difference(reached)
    else:
        beyond = set(
            graph.value(
                "read/beyond",
                frontier=[row[_ID] for row in frontier],
                reached=reached,
                rules=options.include_scheduler_deps,
                limit=MAX_NODES if patterns else 1,
            )
        )
    return bool(beyond - patterns.matching(beyond))
