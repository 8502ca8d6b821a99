"""The audit log: who changed what."""

from collections.abc import Iterable
from datetime import datetime

from msgspec import Struct, structs

from nistor.store.database import Transaction
from nistor.store.values import to_struct


class AuditEntry(Struct, frozen=True, kw_only=True):
    id: str
    at: datetime
    user: str
    action: str  # such as `update_incident`
    subject: str = ""  # the id of the incident, rule or node, or the name of the user
    subject_name: str | None = None  # the incident's title or the rule's name, at that time
    detail: str = ""


def save_entry(tx: Transaction, entry: AuditEntry) -> None:
    tx.rows("operations/save_audit_entry", entry=structs.asdict(entry))


def get_names(tx: Transaction, ids: Iterable[str], user: str | None = None) -> dict[str, str]:
    """Return the name of each incident, rule and labelled token of `user` among `ids`."""
    rows = tx.rows("operations/names_by_id", ids=list(ids), user=user)
    return {row["id"]: row["name"] for row in rows}


def list_entries(
    tx: Transaction,
    *,
    user: str | None = None,
    subject: str | None = None,
    limit: int = 100,
    offset: int = 0,
) -> list[AuditEntry]:
    """Newest first."""
    rows = tx.rows(
        "operations/audit_entries", user=user, subject=subject, limit=limit, offset=offset
    )
    entries = [to_struct(row["entry"], AuditEntry) for row in rows]
    # An entry of format 2 has no `subject_name`, so it gets the current one.
    names = get_names(tx, {entry.subject for entry in entries if entry.subject_name is None})
    return [
        structs.replace(entry, subject_name=entry.subject_name or names.get(entry.subject))
        for entry in entries
    ]
