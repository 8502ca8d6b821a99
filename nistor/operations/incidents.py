"""Incidents: opened by a person, or by a check that failed."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, Struct, UnsetType, structs

from nistor.errors import ConflictError, InputError, NotFoundError
from nistor.formats.times import optional_time
from nistor.operations.model import NodeId, Outcome, Rule, Title
from nistor.operations.notices import Notice, NoticeKind, post
from nistor.operations.store import lock, new_id
from nistor.operations.targets import require_nodes
from nistor.operations.updates import check_expected_fields
from nistor.store.database import Database, Transaction
from nistor.store.values import to_struct

IncidentStatus = Literal["open", "acknowledged", "resolved"]
ONGOING: tuple[IncidentStatus, ...] = ("open", "acknowledged")

_Nodes = Annotated[tuple[NodeId, ...], Meta(min_length=1, max_length=1000)]
_Description = Annotated[str, Meta(max_length=20_000)]
_Time = Annotated[str, Meta(max_length=100, description="ISO 8601, UTC if bare.")]


class IncidentCreate(Struct):
    title: Title
    node_ids: _Nodes
    description: _Description = ""
    began_at: _Time | None = None


class IncidentUpdate(Struct, forbid_unknown_fields=True):
    title: Title | UnsetType = UNSET
    node_ids: _Nodes | UnsetType = UNSET
    description: _Description | UnsetType = UNSET
    status: IncidentStatus | UnsetType = UNSET
    began_at: _Time | UnsetType | None = UNSET
    expected: dict[str, Any] = {}  # fields as the caller read them


class Incident(Struct, frozen=True, kw_only=True):
    id: str
    title: str
    node_ids: tuple[str, ...]
    description: str = ""
    status: IncidentStatus = "open"
    began_at: datetime | None = None  # when the problem began; None while that is unknown
    opened_at: datetime
    opened_by: str | None = None
    rule_id: str | None = None  # the check that opened it
    resolved_at: datetime | None = None

    @property
    def earliest_at(self) -> datetime:
        """The earliest time at which the problem is known to have existed."""
        return self.began_at or self.opened_at


def list_incidents(
    tx: Transaction,
    statuses: tuple[IncidentStatus, ...] = ONGOING,
    node_id: str | None = None,
    limit: int = 2**31 - 1,
    offset: int = 0,
) -> list[Incident]:
    """Newest first."""
    rows = tx.rows(
        "operations/incidents", statuses=statuses, node_id=node_id, limit=limit, offset=offset
    )
    return [to_struct(row["incident"], Incident) for row in rows]


def get_incident(tx: Transaction, incident_id: str) -> Incident:
    stored = tx.value("operations/incident", id=incident_id)
    if stored is None:
        raise NotFoundError(f"no incident has the id {incident_id}")
    return to_struct(stored, Incident)


def open_incident(database: Database, draft: IncidentCreate, user: str) -> Incident:
    opened_at = datetime.now(UTC)
    incident = Incident(
        id=new_id(),
        title=draft.title,
        node_ids=tuple(dict.fromkeys(draft.node_ids)),
        description=draft.description,
        began_at=_parse_began_at(draft.began_at, opened_at),
        opened_at=opened_at,
        opened_by=user,
    )

    def create(tx: Transaction) -> Incident:
        require_nodes(tx, incident.node_ids)
        _post_notice(tx, "incident_opened", incident)
        return save_incident(tx, incident)

    return database.writing(create)


def update_incident(database: Database, incident_id: str, update: IncidentUpdate) -> Incident:
    changes = {key: value for key, value in structs.asdict(update).items() if value is not UNSET}
    del changes["expected"]
    if update.node_ids is not UNSET:
        changes["node_ids"] = tuple(dict.fromkeys(update.node_ids))

    def work(tx: Transaction) -> Incident:
        lock(tx)
        old = get_incident(tx, incident_id)
        if update.began_at is not UNSET:
            changes["began_at"] = _parse_began_at(update.began_at, old.opened_at)
        incident = structs.replace(old, **changes)
        if (old.status, incident.status) == ("resolved", "acknowledged"):
            raise ConflictError("the incident is resolved; reopen it before acknowledging it")
        check_expected_fields(old, incident, update.expected)
        require_nodes(tx, _subtract_ids(incident.node_ids, old.node_ids))
        _announce_update(tx, old, incident)
        return save_incident(tx, incident)

    return database.writing(work)


def delete_incident(database: Database, incident_id: str) -> None:
    def work(tx: Transaction) -> None:
        lock(tx)
        incident = get_incident(tx, incident_id)
        if incident.status in ONGOING:
            _post_notice(tx, "incident_deleted", incident)
        tx.rows("operations/delete_incident", id=incident.id)

    database.writing(work)


def record_check(tx: Transaction, rule: Rule, node_id: str, outcome: Outcome) -> None:
    """A rule has at most one ongoing incident for each target. The caller holds the lock."""
    ongoing = [found for found in list_incidents(tx, node_id=node_id) if found.rule_id == rule.id]
    if outcome.result == "passed":
        for incident in ongoing:
            _post_notice(tx, "incident_resolved", incident)
            save_incident(tx, structs.replace(incident, status="resolved"))
    elif not ongoing:
        incident = Incident(
            id=new_id(),
            title=f"{rule.name} failed on {node_id}",
            node_ids=(node_id,),
            description=outcome.detail,
            opened_at=datetime.now(UTC),
            rule_id=rule.id,
        )
        _post_notice(tx, "check_failed", incident)
        save_incident(tx, incident)


def save_incident(tx: Transaction, incident: Incident) -> Incident:
    resolved_at = incident.resolved_at or datetime.now(UTC)
    incident = structs.replace(
        incident, resolved_at=resolved_at if incident.status == "resolved" else None
    )
    tx.rows("operations/save_incident", incident=structs.asdict(incident))
    return incident


def _parse_began_at(text: str | None, opened_at: datetime) -> datetime | None:
    began_at = optional_time(text, "began_at")
    if began_at and began_at.year < 1970:
        raise InputError(f"began_at: must be in 1970 or later; got the year {began_at.year}")
    # A time that is too late would clear tables that have the bad data.
    if began_at and began_at > opened_at:
        limit = f"{opened_at:%Y-%m-%d %H:%M:%S} UTC"
        raise InputError(f"began_at: must not be after the incident's opening, at {limit}")
    return began_at


def _subtract_ids(node_ids: Sequence[str], excluded_ids: Sequence[str]) -> tuple[str, ...]:
    excluded = set(excluded_ids)
    return tuple(node_id for node_id in node_ids if node_id not in excluded)


def _announce_update(tx: Transaction, old: Incident, new: Incident) -> None:
    """Post notices so that each recipient gets both the start and the end of the incident."""
    if old.status not in ONGOING:
        if new.status in ONGOING:
            _post_notice(tx, "incident_opened", new)
    elif new.status not in ONGOING:
        _post_notice(tx, "incident_resolved", new, old.node_ids)
    else:
        if added_ids := _subtract_ids(new.node_ids, old.node_ids):
            _post_notice(tx, "incident_extended", new, added_ids)
        if removed_ids := _subtract_ids(old.node_ids, new.node_ids):
            _post_notice(tx, "incident_narrowed", new, removed_ids)


def _post_notice(
    tx: Transaction, kind: NoticeKind, incident: Incident, node_ids: tuple[str, ...] = ()
) -> None:
    """Post a notice about `node_ids`, by default all of the incident's nodes."""
    detail = "" if kind in ("incident_resolved", "incident_deleted") else incident.description
    if kind == "incident_extended":
        detail = f"Added {', '.join(node_ids)}. {detail}"
    elif kind == "incident_narrowed":
        detail = f"Removed {', '.join(node_ids)}. The incident continues on its other nodes."
    notice = Notice(
        kind=kind,
        title=incident.title,
        detail=detail,
        node_ids=node_ids or incident.node_ids,
        incident_id=incident.id,
        remaining_node_ids=incident.node_ids if kind == "incident_narrowed" else (),
    )
    post(tx, notice)
