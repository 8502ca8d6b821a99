"""The queue of what each recipient is to be told. One scheduler at a time holds a recipient."""

from msgspec import Struct

from nistor.notifications.addresses import Recipient
from nistor.operations.model import Outcome
from nistor.operations.notices import Delivery, DeliveryStatus
from nistor.operations.store import derived_id, new_id
from nistor.store.database import Database, Transaction
from nistor.store.values import to_struct

# Longer than a send can take, so that only a scheduler that has died loses its claim.
LEASE_SECONDS = 180
MAX_ATTEMPTS = 28  # about a day
_FIRST_RETRY_SECONDS = 60
_LONGEST_RETRY_SECONDS = 3600


class Digest(Struct, frozen=True):
    id: str  # the same on every attempt, so that a receiver can discard a duplicate
    claim: str
    recipient: Recipient
    deliveries: list[Delivery]
    may_be_duplicate: bool  # an earlier attempt may have been delivered


def list_deliveries(
    database: Database, status: DeliveryStatus | None, limit: int, offset: int
) -> list[Delivery]:
    """Newest first."""
    rows = database.read("notifications/deliveries", status=status, limit=limit, offset=offset)
    return [to_struct(row["delivery"], Delivery) for row in rows]


def claim_digest(database: Database) -> Digest | None:
    """Claim the pending deliveries of the next recipient that is due, oldest first.

    A digest that may have been delivered is retried unchanged, and later deliveries wait for the
    next one: a receiver that discards the duplicate would discard them too.
    """
    claim = new_id()

    def work(tx: Transaction) -> Digest | None:
        tx.rows("notifications/lock")
        for due in tx.rows("notifications/next_recipient"):
            pending = tx.rows("notifications/pending", **due)
            earlier_id = next((row["digest_id"] for row in pending if row["digest_id"]), None)
            ids = [row["id"] for row in pending if row["digest_id"] == earlier_id]
            digest_id = earlier_id or derived_id(*ids)
            rows = tx.rows(
                "notifications/claim",
                ids=ids,
                digest_id=digest_id,
                claim=claim,
                lease_seconds=LEASE_SECONDS,
            )
            deliveries = [to_struct(row["delivery"], Delivery) for row in rows]
            recipient = Recipient(due["channel"], due["recipient"])
            return Digest(digest_id, claim, recipient, deliveries, earlier_id is not None)
        return None

    return database.writing(work) if database.read("notifications/next_recipient") else None


def finish(database: Database, digest: Digest, outcome: Outcome) -> None:
    attempts = max(delivery.attempts for delivery in digest.deliveries)

    def work(tx: Transaction) -> None:
        tx.rows("notifications/lock")
        tx.rows(
            "notifications/finish",
            claim=digest.claim,
            is_sent=outcome.result == "passed",
            max_attempts=0 if outcome.result == "refused" else MAX_ATTEMPTS,
            outcome=outcome.detail,
            keep_digest=digest.may_be_duplicate or not outcome.is_rejected,
            delay_ms=round(_compute_retry_delay(attempts, outcome.retry_after_seconds) * 1000),
        )

    database.writing(work)


def _compute_retry_delay(attempts: int, retry_after_seconds: float | None) -> float:
    """In seconds. With `Retry-After`, backoff starts at 1 s, so that a short delay stays short."""
    initial_seconds = _FIRST_RETRY_SECONDS if retry_after_seconds is None else 1
    backoff: int = min(initial_seconds * 3 ** (attempts - 1), _LONGEST_RETRY_SECONDS)
    return max(backoff, retry_after_seconds or 0)
