"""Incidents."""

from typing import Literal

from litestar import delete, get, patch, post
from litestar.params import FromPath, FromQuery, JSONBody
from msgspec import Struct

from nistor.answers.impact.incidents import IncidentDetail, incident_detail
from nistor.operations import incidents
from nistor.operations.incidents import (
    ONGOING,
    Incident,
    IncidentCreate,
    IncidentStatus,
    IncidentUpdate,
)
from nistor.server.api.inject import Caller, Db, requires
from nistor.server.api.params import Limit, Offset

_WRITE = [requires("incidents:write")]
_STATUSES: dict[str | None, tuple[IncidentStatus, ...]] = {
    None: (*ONGOING, "resolved"),
    "ongoing": ONGOING,
    "open": ("open",),
    "acknowledged": ("acknowledged",),
    "resolved": ("resolved",),
}


class Incidents(Struct):
    incidents: list[Incident]
    truncated: bool


@get("/incidents", sync_to_thread=True)
def list_incidents(
    database: Db,
    status: FromQuery[Literal["ongoing", "open", "acknowledged", "resolved"] | None] = None,
    node_id: FromQuery[str | None] = None,
    limit: Limit = 100,
    offset: Offset = 0,
) -> Incidents:
    """Newest first. `ongoing` is open or acknowledged."""
    found = database.reading(
        lambda tx: incidents.list_incidents(tx, _STATUSES[status], node_id, limit + 1, offset)
    )
    return Incidents(found[:limit], len(found) > limit)


@post("/incidents", guards=_WRITE, sync_to_thread=True)
def open_incident(database: Db, user: Caller, data: JSONBody[IncidentCreate]) -> Incident:
    return incidents.open_incident(database, data, user.name)


@get("/incidents/{incident_id:str}", sync_to_thread=True)
def get_incident(database: Db, incident_id: FromPath[str]) -> IncidentDetail:
    """With the owners and subscribers of its nodes, and of all that they reach."""
    return database.answer(lambda graph: incident_detail(graph, incident_id))


@patch("/incidents/{incident_id:str}", guards=_WRITE, sync_to_thread=True)
def update_incident(
    database: Db, incident_id: FromPath[str], data: JSONBody[IncidentUpdate]
) -> Incident:
    """Set `status` to acknowledge, resolve or reopen it.

    `expected` holds fields as they were read. If one has changed since, the status is 409.
    """
    return incidents.update_incident(database, incident_id, data)


@delete("/incidents/{incident_id:str}", guards=_WRITE, sync_to_thread=True)
def delete_incident(database: Db, incident_id: FromPath[str]) -> None:
    incidents.delete_incident(database, incident_id)
