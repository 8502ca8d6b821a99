"""The blast radius of a set of nodes."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from nistor.answers.lineage.assets import owners_of
from nistor.answers.lineage.walk import Edge, Node, WalkOptions, blind_spots_of, walk
from nistor.ids import console_path
from nistor.impact import blind_spots
from nistor.impact.blind_spots import BlindSpot
from nistor.store.database import Generation

Tier = Literal["critical", "high", "medium", "low"]

DEFAULT_DEPTH = 3
MAX_DEPTH = 20


class AffectedNode(Struct, frozen=True, gc=False):
    id: str
    type: str
    name: str
    depth: int
    url: str
    owners: tuple[str, ...]


class BlastRadius(Struct, frozen=True):
    origins: list[Node]  # those that exist; raise `assets.not_found` if one is required
    affected_nodes: list[AffectedNode]
    edges: list[Edge]
    total: int  # more than are listed, if `truncated`
    tier: Tier
    blind_spots: list[BlindSpot]
    truncated: bool


def tier_of(count: int) -> Tier:
    return (
        "critical" if count >= 20 else "high" if count >= 10 else "medium" if count >= 3 else "low"
    )


def blast_radius(
    graph: Generation, origins: Sequence[str], options: WalkOptions, base_url: str = ""
) -> BlastRadius:
    found = walk(graph, origins, "descendants", options)
    owners = owners_of(graph, (node.id for node in found.nodes))
    affected = [
        AffectedNode(
            n.id, n.type, n.name, n.depth, base_url + console_path(n.id), owners.get(n.id, ())
        )
        for n in found.nodes
    ]
    spots = blind_spots_of(graph, found)
    if found.deeper:
        spots.append(blind_spots.cut_by_depth(options.max_depth))
    return BlastRadius(
        found.origins,
        affected,
        found.edges,
        found.total,
        tier_of(found.total),
        spots,
        found.truncated,
    )
