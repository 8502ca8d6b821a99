"""Compares a built asset with what the graph holds of it."""

import msgspec
from msgspec import Struct

from nistor.compiler.coverage import ColumnCounts
from nistor.compiler.runs import Delta
from nistor.estate.facts import Described, Edges
from nistor.estate.steps import VIEW_KINDS
from nistor.history.versions import stored_edges
from nistor.model import PROCESS_TYPES, REPORT_TYPES
from nistor.store.database import Row

SEARCH_LENGTH = 4000  # a text index takes at most 32 kB
_MAX_GAPS = 5
_LABELS = {
    "Table": ("table",),
    "View": ("view", "materialized_view"),
    "Process": PROCESS_TYPES,
    "Report": REPORT_TYPES,
}
_LABEL_OF = {kind: label for label, kinds in _LABELS.items() for kind in kinds}
_encode = msgspec.json.Encoder(order="deterministic").encode


class Difference(Struct):
    added: Edges
    closed: list[str]  # Neo4j's ids of the edges that go


def card(asset: Described, edges: Edges) -> Row:
    """The asset's own properties."""
    gaps = [*asset.gaps[:_MAX_GAPS], *asset.facts.uncalled[:_MAX_GAPS]]
    counts = dict.fromkeys(ColumnCounts.__struct_fields__, 0)
    for column in edges.has_column:
        counts[column.status] += 1
    script = asset.facts.script
    view_file = script.file if script and asset.type in (*VIEW_KINDS, "lookml_view") else None
    return {
        "id": asset.id,
        "type": asset.type,
        "name": asset.name,
        # A view is named after its table, so only this has the name of its file.
        "search": f"{asset.id} {asset.name} {view_file or ''}".strip()[:SEARCH_LENGTH].lower(),
        "facts": _encode(asset.facts).decode(),
        "gaps": _encode(gaps).decode() if gaps else "",
        "label": _LABEL_OF.get(asset.type, "Service"),
        "placeholder": asset.facts.placeholder,
        "owners": asset.facts.owners,
        "counts": list(counts.values()),
    }


def compare(
    asset_id: str, edges: Edges, row: Row | None, added: Delta, removed: Delta
) -> Difference:
    """Also counts what comes and goes. An edge whose details alone change is neither."""
    if row is None:
        count_new(asset_id, edges, added)
        return Difference(edges, [])
    stored = stored_edges(row)
    difference = Difference(Edges(), [])
    for kind, old in stored.items():
        new = getattr(edges, kind)
        setattr(difference.added, kind, [edge for edge in new if edge not in old] if old else new)
        difference.closed += map(old.__getitem__, old.keys() - new) if old else ()
    was = _names(asset_id, Edges(**{kind: list(old) for kind, old in stored.items()}))
    for tally, names in _names(asset_id, edges).items():
        getattr(added, tally).add(names - was[tally])
        getattr(removed, tally).add(was[tally] - names)
    return difference


def count_new(asset_id: str, edges: Edges, added: Delta) -> None:
    added.assets.add([asset_id])
    for tally, names in _names(asset_id, edges).items():
        getattr(added, tally).add(names)


def _names(asset_id: str, edges: Edges) -> dict[str, set[str]]:
    return {
        "columns": {column.column for column in edges.has_column},
        "edges": {f"{edge.source} -> {asset_id}" for edge in edges.feeds},
        "column_edges": {f"{edge.source} -> {edge.target}" for edge in edges.derives},
    }
