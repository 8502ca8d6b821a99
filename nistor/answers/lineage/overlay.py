"""Castor's table-to-dashboard links. They are guesses, so they are kept apart from lineage."""

from collections.abc import Sequence

from msgspec import Struct

from nistor.answers.lineage import assets
from nistor.store.database import Generation


class OverlayLink(Struct, frozen=True):
    source: str
    target: str
    target_type: str
    target_name: str
    badge: str = "castor"


class Overlay(Struct):
    enabled: bool
    links: list[OverlayLink]
    generation: int


def overlay(graph: Generation, node_id: str, enabled: bool) -> Overlay:
    assets.get(graph, node_id)
    return Overlay(enabled, overlay_links(graph, [node_id]) if enabled else [], graph.number)


def overlay_links(graph: Generation, node_ids: Sequence[str]) -> list[OverlayLink]:
    """The links that start or end at any of the nodes."""
    rows = sorted(graph.value("read/suggested", ids=list(node_ids)))
    targets = assets.load(graph, {target for _, target in rows})
    return [
        OverlayLink(source, target, targets[target].type, targets[target].name)
        for source, target in rows
    ]
