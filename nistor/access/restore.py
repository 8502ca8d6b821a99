"""Merges an export's users and tokens into the database without undoing a revocation.

Whatever takes access away from a user stores a `Revocation`, and exports hold them too. A side that
has a revocation which the other side lacks is the authority on that user up to its time.
"""

import logging
from collections import defaultdict
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from msgspec import Struct

from nistor.access.roles import Role
from nistor.access.users import encode_permissions, user_from
from nistor.store.database import Row, Transaction

log = logging.getLogger(__name__)

type Records = Mapping[str, list[Row]]


class _User(Struct):
    role: Role
    granted: list[str]
    withdrawn: list[str]


class _Token(Struct):
    user: str
    created_at: datetime


class _Revocation(Struct):
    user: str
    at: datetime
    is_deletion: bool


class _Latch(Struct):
    configured_hash: str | None = None
    imported_hashes: list[str] = []


class _Subscription(Struct):
    user: str


# The labels that `import_access` stores, each with the properties that it reads.
SHAPES = frozendict[str, type[Struct]](
    User=_User, Token=_Token, Revocation=_Revocation, Latch=_Latch, Subscription=_Subscription
)


class _Side:
    """The records of the database or of the export."""

    def __init__(self, records: Records, other: Records) -> None:
        self.users = {user["name"]: user for user in records["User"]}
        self.tokens = {token["hash"]: token for token in records["Token"]}
        # By user, the revocations that the other side lacks.
        self.revocations: defaultdict[str, list[Row]] = defaultdict(list)
        shared = {revocation["id"] for revocation in other["Revocation"]}
        for revocation in records["Revocation"]:
            if revocation["id"] not in shared:
                self.revocations[revocation["user"]].append(revocation)

    def has_revoked(self, token: Row) -> bool:
        times = (revocation["at"] for revocation in self.revocations[token["user"]])
        return token["hash"] not in self.tokens and any(at >= token["created_at"] for at in times)

    def has_deleted(self, name: str) -> bool:
        return any(revocation["is_deletion"] for revocation in self.revocations[name])


def import_access(tx: Transaction, records: Records) -> dict[str, int]:
    """Store an export's `records`, less what was revoked since. Return the counts by label."""
    tx.rows("access/lock")
    stored_records = tx.rows("access/records")[0]
    stored, exported = _Side(stored_records, records), _Side(records, stored_records)

    users = {
        name: user
        for name in exported.users
        if (user := _merge_user(name, stored, exported)) is not None
    }
    for token in stored.tokens.values():
        if exported.has_revoked(token) or users.get(token["user"], {}).get("shut_out"):
            tx.rows("access/delete_token_by_hash", hash=token["hash"])
    for name in stored.users.keys() - exported.users.keys():
        if _is_deleted_by_export(name, stored, exported):
            log.warning("Deleting %s, whom the export records as deleted", name)
            tx.rows("access/delete_user", name=name)
    stored_hashes = tx.value("access/configured_hashes")
    latches = [_merge_latch(latch, stored_hashes) for latch in records["Latch"]]
    tokens = [
        token
        for token in records["Token"]
        if token["user"] in users
        and not users[token["user"]].get("shut_out")
        and not stored.has_revoked(token)
    ]

    if names := [name for name, user in exported.users.items() if users.get(name) != user]:
        log.warning("Keeping what was revoked from these users: %s", ", ".join(names))
    if count := len(records["Token"]) - len(tokens):
        log.warning("Revoked tokens that were not imported: %d", count)
    subscriptions = [row for row in records["Subscription"] if not stored.has_deleted(row["user"])]
    accepted: dict[str, Any] = {
        "User": list(users.values()),
        "Token": tokens,
        "Revocation": records["Revocation"],
        "Latch": latches,
        "Subscription": subscriptions,
    }
    tx.rows("access/import_records", **accepted)
    return {label: len(rows) for label, rows in accepted.items()}


def _is_deleted_by_export(name: str, stored: _Side, exported: _Side) -> bool:
    """Whether the export deleted a stored user who has had no new token or sign-on since."""
    active_times = [
        token["created_at"] for token in stored.tokens.values() if token["user"] == name
    ]
    if signed_on_at := stored.users[name].get("signed_on_at"):
        active_times.append(signed_on_at)
    return any(
        revocation["is_deletion"] and all(at <= revocation["at"] for at in active_times)
        for revocation in exported.revocations[name]
    )


def _merge_latch(exported: Row, stored_hashes: list[str]) -> Row:
    """Keep both sides' hashes of NISTOR_ADMIN_TOKEN.

    The next start would not replace a token whose hash is lost, and would add it again if revoked.
    """
    hashes = [*stored_hashes, exported.get("configured_hash"), *exported.get("imported_hashes", ())]
    first, *others = dict.fromkeys(filter(None, hashes)) or [None]
    return exported | {"configured_hash": first, "imported_hashes": others or None}


def _merge_user(name: str, stored: _Side, exported: _Side) -> Row | None:
    """Return the record to store for an exported user, or None if the user stays deleted."""
    if not stored.revocations[name]:
        return exported.users[name]
    current = stored.users.get(name)
    if current is None or not exported.revocations[name]:
        return current
    # Each side has revoked something that the other has not.
    ours, theirs = user_from(current), user_from(exported.users[name])
    held = frozenset(ours.permissions) & frozenset(theirs.permissions)
    changes: dict[str, Any] = {"shut_out": True} if theirs.shut_out else {}
    return current | encode_permissions(ours.role, held) | changes
