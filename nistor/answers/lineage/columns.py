"""An asset's columns, each with its flags and its direct sources."""

import difflib
from collections.abc import Iterable

from msgspec import UNSET, Struct, UnsetType, structs

from nistor import ids
from nistor.answers.lineage import assets
from nistor.errors import InputError, NotFoundError
from nistor.impact import blind_spots
from nistor.impact.blind_spots import BlindSpot
from nistor.model import Problem
from nistor.store.database import Database, Generation

_SUMMARY_LENGTH = 200
_WITHOUT_SOURCES = {
    "constant": "No source column",
    "untraced": "Not traced",
    "origin": "Originates here",
}


class StoredColumn(Struct, frozen=True, gc=False):
    name: str
    type: str
    status: str
    expression: str | None
    policy_tags: list[str]
    primary_key: bool
    personal_data: bool


class ColumnEdge(Struct, frozen=True, order=True, gc=False):
    source: str
    source_column: str
    target: str
    target_column: str
    via: str  # the processing node, or the view itself
    expression: str | None
    copy: bool
    wrappers: list[str]


class Source(Struct, frozen=True, gc=False):
    node_id: str
    column_name: str


class Derivation(Struct, frozen=True, gc=False):
    via: str
    expression: str | None


class ColumnLineage(Struct, frozen=True):
    name: str
    type: str
    has_lineage: bool
    # `traced`, `partial`, `untraced`, `constant`, or `origin` where nothing is known to write it.
    status: str
    summary: str
    sources: list[Source]
    derivations: list[Derivation]
    copy: bool
    primary_key: bool
    personal_data: bool
    policy_tags: list[str]


class Columns(Struct, frozen=True):
    node_id: str
    columns: list[ColumnLineage]
    schema_complete: bool
    diagnostics: tuple[Problem, ...]
    blind_spots: list[BlindSpot]
    generation: int


def stored_columns(graph: Generation, node_ids: Iterable[str]) -> dict[str, list[StoredColumn]]:
    """In schema order. An asset with no column is left out."""
    rows = graph.rows("read/columns", ids=list(node_ids))
    return {row["id"]: [StoredColumn(*column) for column in row["columns"]] for row in rows}


def column_edges(
    graph: Generation, into: Iterable[str], out_of: list[str] | None = None
) -> list[ColumnEdge]:
    rows = graph.value("read/column_sources", ids=list(into), sources=out_of)
    return sorted(ColumnEdge(*row) for row in rows)


def leaves_named(graph: Generation, node_id: str, name: str) -> list[StoredColumn]:
    """The leaf of that name, or all the leaves of a struct."""
    columns = stored_columns(graph, [node_id]).get(node_id, [])
    if found := [column for column in columns if ids.is_within(column.name, name)]:
        return found
    assets.get(graph, node_id)
    names = {column.name.lower(): column.name for column in columns}
    near = [names[key] for key in difflib.get_close_matches(name.lower()[:300], names, n=5)]
    raise NotFoundError(f"{node_id} has no column {name[:300]!r}", near)


def leaf_named(graph: Generation, node_id: str, name: str) -> StoredColumn:
    found = leaves_named(graph, node_id, name)
    exact = [column for column in found if ids.is_within(name, column.name)]
    if not exact:
        raise InputError(f"{name} is a struct; name one of its fields, such as {found[0].name}")
    return exact[0]


def columns_of(graph: Generation, node_id: str) -> Columns:
    asset = assets.get(graph, node_id)
    facts = asset.facts
    edges: dict[str, list[ColumnEdge]] = {}
    for edge in column_edges(graph, [node_id]):
        edges.setdefault(edge.target_column, []).append(edge)
    columns = [
        _lineage(column, edges.get(column.name, []))
        for column in stored_columns(graph, [node_id]).get(node_id, [])
    ]
    complete = bool(facts.schema and not facts.schema.open)
    spots = blind_spots.everywhere(assets.health(graph)) + blind_spots.unread(node_id, asset.gaps)
    return Columns(node_id, columns, complete, facts.diagnostics, spots, graph.number)


def _lineage(column: StoredColumn, edges: list[ColumnEdge]) -> ColumnLineage:
    sources = list(dict.fromkeys(Source(edge.source, edge.source_column) for edge in edges))
    return ColumnLineage(
        name=column.name,
        type=column.type,
        has_lineage=bool(edges),
        status=column.status,
        summary=_summary(column, edges, len(sources)),
        sources=sources,
        derivations=list(dict.fromkeys(Derivation(edge.via, edge.expression) for edge in edges)),
        copy=bool(edges) and edges[0].copy,
        primary_key=column.primary_key,
        personal_data=column.personal_data,
        policy_tags=column.policy_tags,
    )


def _summary(column: StoredColumn, edges: list[ColumnEdge], sources: int) -> str:
    if not edges:
        text = ": ".join(filter(None, (_WITHOUT_SOURCES[column.status], column.expression)))
    elif edges[0].copy and not edges[0].wrappers:
        text = f"Copy of {edges[0].source}.{edges[0].source_column}"
    else:
        expressions = dict.fromkeys(edge.expression for edge in edges if edge.expression)
        text = " | ".join(expressions) or f"Derived from {sources} column{'s' * (sources > 1)}"
    if column.status == "partial":
        text = f"Traced in part: {text}"
    line = " ".join(text.split())
    return line if len(line) <= _SUMMARY_LENGTH else f"{line[: _SUMMARY_LENGTH - 1]}…"


class FlagsUpdate(Struct, frozen=True, forbid_unknown_fields=True):
    """A flag that is left out stays as it is. Null hands it back to the sources."""

    primary_key: bool | UnsetType | None = UNSET
    personal_data: bool | UnsetType | None = UNSET


class ColumnFlags(Struct, frozen=True):
    name: str
    primary_key: bool
    personal_data: bool


def set_flags(
    database: Database, node_id: str, column_name: str, update: FlagsUpdate
) -> list[ColumnFlags]:
    """Flags a leaf, or each leaf of a struct. A flag outlives compiles, and overrides sources."""
    leaves = database.answer(lambda graph: leaves_named(graph, node_id, column_name))
    database.write(
        "flags/set",
        ids=[ids.column_id(node_id, leaf.name) for leaf in leaves],
        flags={name: flag for name, flag in structs.asdict(update).items() if flag is not UNSET},
    )
    leaves = database.answer(lambda graph: leaves_named(graph, node_id, column_name))
    return [ColumnFlags(leaf.name, leaf.primary_key, leaf.personal_data) for leaf in leaves]
