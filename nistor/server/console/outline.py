"""What the Lineage tab has to draw, read from the graph."""

from msgspec import Struct

from nistor.answers.lineage import assets, erd
from nistor.answers.lineage.columns import ColumnEdge, StoredColumn, stored_columns
from nistor.answers.lineage.overlay import overlay_links
from nistor.answers.lineage.walk import Side, dependencies, sides
from nistor.estate.facts import Described
from nistor.impact.blind_spots import BlindSpot
from nistor.server.console.column_trace import Trace, trace
from nistor.server.console.folding import Fold, Selection
from nistor.server.console.layout import Pair
from nistor.server.console.view import View
from nistor.settings import Settings
from nistor.store.database import Generation
from nistor.store.matching import Patterns

DEFAULT_DEPTH = 4
MAX_EDGES = 700
_MAX_OVERLAY = 30


class Outline(Struct):
    origin: str
    trace: Trace | None
    assets: dict[str, Described] = {}
    columns: dict[str, list[StoredColumn]] = {}
    edges: dict[Pair, str] = {}  # each with its kind: `feeds`, `rule`, `key` or `castor`
    column_edges: list[ColumnEdge] = []  # those of the ERD
    keys: list[ColumnEdge] = []  # foreign keys, from the column that is referred to
    guessed: set[str] = set()  # drawn only because Castor links to them
    folds: list[Fold] = []
    is_full: bool = False
    totals: dict[Side, int] = {}
    deeper: list[Side] = []
    blind_spots: list[BlindSpot] = []
    notes: list[str] = []


def outline(graph: Generation, node_id: str, view: View, settings: Settings) -> Outline:
    found = Outline(node_id, trace(graph, node_id, view, settings.same_field_kinds))
    selection = Selection(view.more)
    if view.erd:
        _add_erd(graph, found, view, selection)
    else:
        _add_lineage(graph, found, view, selection)
    for path in found.trace.sides.values() if found.trace else ():
        found.blind_spots += path.blind_spots
    found.blind_spots = list(dict.fromkeys(found.blind_spots))
    found.folds, found.is_full = selection.folds(), selection.is_full
    if settings.castor_links_enabled and not (view.erd or view.hide_castor):
        _add_overlay(graph, found, view, set(selection.shown))
    found.assets = assets.load(graph, [*selection.shown, *sorted(found.guessed)])
    found.columns = stored_columns(graph, found.assets)
    found.edges = {
        (source, target): kind
        for (source, target), kind in found.edges.items()
        if source in found.assets and target in found.assets and source != target
    }
    if (count := len(found.edges)) > MAX_EDGES:
        found.edges = _thinned(found.edges)
        found.notes.append(f"Only {MAX_EDGES:,} of the {count:,} edges between these are drawn.")
    return found


def _thinned(edges: dict[Pair, str]) -> dict[Pair, str]:
    """Each node keeps an edge in and an edge out. The chosen column's come first among the rest."""
    first_in = {pair[1]: pair for pair in reversed(edges)}
    first_out = {pair[0]: pair for pair in reversed(edges)}
    ranked = dict.fromkeys([*first_in.values(), *first_out.values(), *edges])
    return {pair: edges[pair] for pair in list(ranked)[:MAX_EDGES]}


def _add_lineage(graph: Generation, found: Outline, view: View, selection: Selection) -> None:
    if path := found.trace:
        lit = {side: path.asset_edges(side) for side in path.sides}
        selection.spread(path.node_id, dict(lit.items()))
        found.edges |= {pair: "feeds" for pairs in lit.values() for pair in pairs}
    options = view.walk_options(DEFAULT_DEPTH)
    walks = {
        side: dependencies(graph, found.origin, way, options)
        for side, way in sides(view.direction).items()
    }
    selection.spread(
        found.origin,
        {side: [(e.source, e.target) for e in walked.edges] for side, walked in walks.items()},
    )
    for side, walked in walks.items():
        found.edges |= {(e.source, e.target): "rule" if e.rule else "feeds" for e in walked.edges}
        found.totals[side] = walked.total
        found.deeper += [side] if walked.more_beyond_depth else []
        found.blind_spots += walked.blind_spots


def _add_erd(graph: Generation, found: Outline, view: View, selection: Selection) -> None:
    bundle = erd.without_columns(graph, found.origin, exclude_patterns=view.exclude_patterns)
    found.keys = [
        ColumnEdge(k.referenced_table, k.referenced_column, k.table, k.column, "", None, False, [])
        for k in bundle.foreign_keys
    ]
    found.edges = {(key.source, key.target): "key" for key in found.keys}
    found.edges |= {(edge.source, edge.target): "feeds" for edge in bundle.table_edges}
    pairs = [pair for pair in found.edges if found.origin in pair]
    selection.spread(found.origin, dict.fromkeys(sides(view.direction), pairs))
    # Only of the tables that are drawn: a wide table's neighbours have tens of thousands.
    found.column_edges = erd.column_edges_among(graph, bundle, selection.shown)
    for side in sides(view.direction):
        near_end = 1 if side == "upstream" else 0
        found.totals[side] = sum(
            pair[near_end] == found.origin and found.edges[pair] == "feeds" for pair in pairs
        )
    found.blind_spots += bundle.blind_spots
    if bundle.truncated:
        found.notes.append(f"Only the first {len(bundle.tables):,} tables were read.")


def _add_overlay(graph: Generation, found: Outline, view: View, shown: set[str]) -> None:
    patterns = Patterns(view.exclude_patterns)
    pairs = [(link.source, link.target) for link in overlay_links(graph, list(shown))]
    pairs = [pair for pair in pairs if not patterns.matching(set(pair) - shown)]
    pairs.sort(key=lambda pair: found.origin not in pair)
    for pair in pairs[:_MAX_OVERLAY]:
        found.edges.setdefault(pair, "castor")
        found.guessed |= set(pair) - shown
    if len(pairs) > _MAX_OVERLAY:
        found.notes.append(f"{len(pairs) - _MAX_OVERLAY:,} more Castor links are not drawn.")
