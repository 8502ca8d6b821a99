"""What people should hear of. A notice is stored with its cause, so that a crash loses neither."""

from datetime import UTC, datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct, field, structs

from nistor.operations.store import new_id
from nistor.store.database import Transaction

NoticeKind = Literal[
    "incident_opened",
    "incident_extended",
    "incident_narrowed",
    "incident_resolved",
    "incident_deleted",
    "check_failed",
    "new_break",
]
Channel = Literal["slack", "google_chat", "email"]
DeliveryStatus = Literal["queued", "sending", "sent", "failed"]


class Notice(Struct, frozen=True, kw_only=True):
    id: str = field(default_factory=new_id)
    kind: NoticeKind
    title: str
    detail: str = ""
    node_ids: Annotated[tuple[str, ...], Meta(min_length=1)]
    incident_id: str | None = None
    # For `incident_narrowed`: the incident's remaining nodes. What they reach is still affected.
    remaining_node_ids: tuple[str, ...] = ()
    at: datetime = field(default_factory=lambda: datetime.now(UTC))


class Delivery(Struct, frozen=True, kw_only=True):
    """One notice, for one recipient."""

    id: str
    channel: Channel
    recipient: str
    kind: NoticeKind
    title: str
    detail: str
    origin: str
    incident_id: str | None = None
    # The nearest of the nodes reached that the recipient owns or follows, and how many there are.
    node_ids: tuple[str, ...]
    node_count: int
    at: datetime
    status: DeliveryStatus = "queued"
    attempts: int = 0
    outcome: str | None = None


def post(tx: Transaction, *notices: Notice) -> None:
    tx.rows("notifications/post", notices=[structs.asdict(notice) for notice in notices])
