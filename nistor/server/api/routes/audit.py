"""The audit log."""

from litestar import get
from litestar.params import FromQuery
from msgspec import Struct

from nistor.operations.audit import AuditEntry, list_entries
from nistor.server.api.inject import Db, requires
from nistor.server.api.params import Limit, Offset


class AuditEntries(Struct):
    entries: list[AuditEntry]
    truncated: bool


@get("/audit", guards=[requires("users:admin")], sync_to_thread=True)
def list_audit_entries(
    database: Db,
    user_name: FromQuery[str | None] = None,
    subject: FromQuery[str | None] = None,
    limit: Limit = 100,
    offset: Offset = 0,
) -> AuditEntries:
    """Who changed what, through the API or the console. Newest first."""
    found = database.reading(
        lambda tx: list_entries(tx, user=user_name, subject=subject, limit=limit + 1, offset=offset)
    )
    return AuditEntries(found[:limit], len(found) > limit)
