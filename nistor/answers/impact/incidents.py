"""How far incidents reach, and whom to tell of one."""

import threading
import time
from collections.abc import Callable
from datetime import UTC, datetime

from cachetools import TTLCache
from msgspec import Struct
from msgspec.structs import asdict, replace

from nistor.answers.impact.people import Person, find_contacts
from nistor.answers.impact.reach import AffectedNode, Tier, blast_radius
from nistor.answers.lineage.walk import MAX_NODES, WalkOptions
from nistor.impact.blind_spots import BlindSpot
from nistor.operations.incidents import Incident, IncidentStatus, get_incident, list_incidents
from nistor.store.database import Database, Generation

CACHE_SECONDS = 60
TOP_CONSUMERS = 3

# Dashboards, then what else people look at, then data, and last the steps between them.
_RANKS = {"dashboard": 0, "report": 1, "document": 1, "notebook": 1, "cube": 2, "service": 2}
_RANKS |= dict.fromkeys(("table", "view", "materialized_view"), 3)
_LAST_RANK = 4


class IncidentImpact(Struct, frozen=True):
    id: str
    title: str
    status: IncidentStatus
    node_ids: tuple[str, ...]
    missing_node_ids: list[str]  # no longer in the graph, so what they fed is not counted
    tier: Tier
    downstream_count: int
    top_consumers: list[AffectedNode]
    blind_spots: list[BlindSpot]


class ImpactSummary(Struct, frozen=True):
    incidents: list[IncidentImpact]
    computed_at: datetime
    generation: int


class IncidentDetail(Incident, frozen=True, kw_only=True):
    # These two cover the incident's own nodes, and all that lies downstream of them.
    people: list[Person]
    unowned: list[str]
    blind_spots: list[BlindSpot]


def incident_detail(graph: Generation, incident_id: str) -> IncidentDetail:
    incident = get_incident(graph, incident_id)
    return IncidentDetail(**asdict(incident), **asdict(find_contacts(graph, incident.node_ids)))


def impact_summary(graph: Generation) -> ImpactSummary:
    """Widest first. Each walk goes all the way, since dashboards lie at the far end."""
    incidents = [_impact(graph, incident) for incident in list_incidents(graph)]
    incidents.sort(key=lambda incident: -incident.downstream_count)
    return ImpactSummary(incidents, datetime.now(UTC), graph.number)


def _impact(graph: Generation, incident: Incident) -> IncidentImpact:
    radius = blast_radius(graph, incident.node_ids, WalkOptions(max_nodes=MAX_NODES))
    ranked = sorted(radius.affected_nodes, key=lambda node: _RANKS.get(node.type, _LAST_RANK))
    return IncidentImpact(
        id=incident.id,
        title=incident.title,
        status=incident.status,
        node_ids=incident.node_ids,
        missing_node_ids=sorted(set(incident.node_ids) - {node.id for node in radius.origins}),
        tier=radius.tier,
        downstream_count=radius.total,
        top_consumers=ranked[:TOP_CONSUMERS],
        blind_spots=radius.blind_spots,
    )


class SummaryCache:
    """One answer for every caller, computed by the first to find it too old."""

    def __init__(self, database: Database, clock: Callable[[], float] = time.monotonic) -> None:
        self._database = database
        self._lock = threading.Lock()
        self._cache: TTLCache[None, ImpactSummary] = TTLCache(1, CACHE_SECONDS, clock)

    def clear(self) -> None:
        with self._lock:
            self._cache.clear()

    def get(self, base_url: str = "") -> ImpactSummary:
        with self._lock:
            summary = self._cache.get(None)
            # Before the first publish nothing reaches anything, which is not worth keeping.
            if not (summary and summary.generation):
                summary = self._cache[None] = self._database.answer(impact_summary)
        # Added for each caller, or one caller's Host header would decide the links of all.
        return replace(summary, incidents=[_linked(found, base_url) for found in summary.incidents])

    def ongoing(self) -> tuple[list[Incident], dict[str, IncidentImpact]]:
        """The incidents that are ongoing now, widest first, and the impact of each by its id."""
        found, summary = self._database.reading(list_incidents), self.get()
        # The shared summary may be a minute old, and an incident opened since needs its tier too.
        if {(i.id, i.node_ids) for i in found} - {(i.id, i.node_ids) for i in summary.incidents}:
            summary = self._database.answer(impact_summary)
        reach = {incident.id: incident for incident in summary.incidents}
        found.sort(key=lambda i: -reach[i.id].downstream_count if i.id in reach else 0)
        return found, reach


def _linked(incident: IncidentImpact, base_url: str) -> IncidentImpact:
    consumers = [replace(node, url=base_url + node.url) for node in incident.top_consumers]
    return replace(incident, top_consumers=consumers)
