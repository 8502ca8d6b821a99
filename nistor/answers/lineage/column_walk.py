"""Follows a column's value across tables, and groups the columns that hold one field."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from msgspec import Struct

from nistor import ids
from nistor.answers.lineage.columns import ColumnEdge, StoredColumn, leaf_named, leaves_named
from nistor.answers.lineage.walk import Direction, Side, WalkOptions, blind_spots_of, sides, walk
from nistor.impact.blind_spots import BlindSpot
from nistor.store.database import Generation
from nistor.store.matching import Patterns

DEFAULT_GROUP_SIZE = 50
MAX_GROUP_SIZE = 500


class ReachedColumn(Struct, frozen=True, gc=False):
    node_id: str
    column_name: str
    type: str
    status: str  # `partial` and `untraced` say that it has sources which are not known
    depth: int


class ColumnDependencies(Struct, frozen=True):
    node_id: str
    column_names: list[str]  # the leaves that were asked for
    columns: list[ReachedColumn]
    edges: list[ColumnEdge]
    blind_spots: list[BlindSpot]
    truncated: bool
    more_beyond_depth: bool
    generation: int


class ColumnTrace(Struct, frozen=True):
    """A column's or struct's lineage on one side or both."""

    node_id: str
    name: str
    leaves: list[StoredColumn]
    sides: dict[Side, ColumnDependencies]
    # By asset and path, the status of each column on the way whose sources are not all known.
    gaps: dict[tuple[str, str], str]


class ColumnPath(Struct, frozen=True):
    found: bool
    steps: list[ColumnEdge]
    generation: int


class Detail(NamedTuple):
    node_id: str
    path: str
    type: str
    status: str
    # Source column id, via, expression, copy and wrappers.
    incoming: list[tuple[str, str, str | None, bool, list[str]]]


def details(graph: Generation, columns: Iterable[str]) -> dict[str, Detail]:
    rows = graph.value("read/column_details", ids=list(columns))
    return {row[0]: Detail(*row[1:]) for row in rows}


def column_dependencies(
    graph: Generation, node_id: str, column_name: str, direction: Direction, options: WalkOptions
) -> ColumnDependencies:
    """One edge of depth is one table. Patterns match the ids of assets, processing nodes too."""
    patterns = Patterns(options.exclude_patterns)
    names = [column.name for column in leaves_named(graph, node_id, column_name)]
    origins = [ids.column_id(node_id, name) for name in names]
    # One step further than asked tells whether the depth left something out.
    bound = options.max_depth and options.max_depth + 1

    def reach(excluded: set[str]) -> dict[str, int]:
        query = f"read/column_{direction}"
        return dict(graph.value(query, bound, ids=origins, excluded=list(excluded)))

    depths = reach(set())
    known = details(graph, [*origins, *depths])
    passed = {detail.node_id for detail in known.values()}
    passed.update(edge[1] for detail in known.values() for edge in detail.incoming)
    if left_out := patterns.matching(passed - {node_id}):
        depths = reach(left_out | {id_ for id_ in depths if known[id_].node_id in left_out})
    within = [id_ for id_, depth in depths.items() if depth != bound]
    kept = sorted(within, key=lambda id_: (depths[id_], id_))[: options.max_nodes]
    edges = _edges({id_: known[id_] for id_ in (*origins, *kept)})
    # SQL that touches a table on the way, and was not understood, may have edges of its own.
    tables = [node_id, *(known[id_].node_id for id_ in kept)]
    beside = walk(graph, tables, direction, WalkOptions(1, options.exclude_patterns))
    return ColumnDependencies(
        node_id=node_id,
        column_names=names,
        columns=[ReachedColumn(*known[id_][:4], depths[id_]) for id_ in kept],
        edges=[edge for edge in edges if edge.via not in left_out],
        blind_spots=blind_spots_of(graph, beside),
        truncated=len(kept) < len(within),
        more_beyond_depth=len(within) < len(depths),
        generation=graph.number,
    )


def trace_column(
    graph: Generation, node_id: str, name: str, wanted: str, options: WalkOptions
) -> ColumnTrace:
    leaves = leaves_named(graph, node_id, name)
    found = {
        side: column_dependencies(graph, node_id, name, way, options)
        for side, way in sides(wanted).items()
    }
    statuses = {(node_id, leaf.name): leaf.status for leaf in leaves}
    if upstream := found.get("upstream"):
        statuses |= {(c.node_id, c.column_name): c.status for c in upstream.columns}
    gaps = {key: status for key, status in statuses.items() if status in ("partial", "untraced")}
    return ColumnTrace(node_id, name, leaves, found, gaps)


def column_path(graph: Generation, source: tuple[str, str], target: tuple[str, str]) -> ColumnPath:
    """A shortest way by which the first column's value reaches the second. Each is (id, name)."""
    start, end = (
        ids.column_id(node, leaf_named(graph, node, name).name) for node, name in (source, target)
    )
    path = [start] if start == end else graph.value("read/column_path", source=start, target=end)
    known = details(graph, path or ())
    steps = [
        min(_edge(known[a], known[b], edge) for edge in known[b].incoming if edge[0] == a)
        for a, b in pairwise(path or ())
    ]
    return ColumnPath(path is not None, steps, graph.number)


def _edges(columns: dict[str, Detail]) -> list[ColumnEdge]:
    return sorted(
        _edge(columns[edge[0]], target, edge)
        for target in columns.values()
        for edge in target.incoming
        if edge[0] in columns
    )


def _edge(
    source: Detail, target: Detail, edge: tuple[str, str, str | None, bool, list[str]]
) -> ColumnEdge:
    return ColumnEdge(source.node_id, source.path, target.node_id, target.path, *edge[1:])


class Member(Struct, frozen=True):
    node_id: str
    column_name: str
    distance: int


class FieldGroup(Struct, frozen=True):
    columns: list[Member]
    truncated: bool
    generation: int


def field_group(
    graph: Generation,
    node_id: str,
    column_name: str,
    kinds: Sequence[str],
    max_size: int = DEFAULT_GROUP_SIZE,
) -> FieldGroup:
    """The asked column first, then the nearest. `kinds` are the wrappers that count as copies."""
    name = leaf_named(graph, node_id, column_name).name
    rows = graph.value(
        "read/same_field", id=ids.column_id(node_id, name), kinds=list(kinds), limit=max_size
    )
    members = [Member(node_id, name, 0), *(Member(*row) for row in rows)]
    return FieldGroup(members[:max_size], len(members) > max_size, graph.number)
