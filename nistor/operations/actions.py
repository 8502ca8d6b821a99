"""The queue. A scheduler holds an action under a lease, so a dead one's work is taken over."""

from collections.abc import Collection

from msgspec import Struct

from nistor.operations import incidents
from nistor.operations.model import Action, ActionStatus, Check, Outcome, Rule
from nistor.operations.store import decode_rule, lock, new_id
from nistor.store.database import Database, Transaction
from nistor.store.values import to_struct

FIRST_RETRY_SECONDS = 10.0
_LONGEST_RETRY_SECONDS = 3600


class Claim(Struct, frozen=True):
    id: str
    action: Action
    rule: Rule


def list_actions(
    database: Database,
    *,
    rule_id: str | None = None,
    node_id: str | None = None,
    status: ActionStatus | None = None,
    limit: int = 100,
    offset: int = 0,
) -> list[Action]:
    """Newest first."""
    filters = {"rule_id": rule_id, "node_id": node_id, "status": status}
    rows = database.read("operations/actions", limit=limit, offset=offset, **filters)
    return [to_struct(row["action"], Action) for row in rows]


def waiting_on(tx: Transaction, node_ids: Collection[str]) -> list[Action]:
    """Queued and running actions, in the order in which they run."""
    rows = tx.rows("operations/waiting_actions", node_ids=list(node_ids)) if node_ids else []
    return [to_struct(row["action"], Action) for row in rows]


def claim_next(database: Database, lease_seconds: float) -> Claim | None:
    claim_id = new_id()

    def claim(tx: Transaction) -> Claim | None:
        lock(tx)
        lease_ms = round(lease_seconds * 1000)
        for row in tx.rows("operations/claim_action", claim=claim_id, lease_ms=lease_ms):
            return Claim(claim_id, to_struct(row["action"], Action), decode_rule(row["definition"]))
        return None

    return database.writing(claim) if database.read("operations/any_action_due")[0]["due"] else None


def renew(database: Database, claim_ids: list[str], lease_seconds: float) -> None:
    def work(tx: Transaction) -> None:
        lock(tx)
        tx.rows("operations/renew_claims", claims=claim_ids, lease_ms=round(lease_seconds * 1000))

    database.writing(work)


def finish(database: Database, claim: Claim, outcome: Outcome) -> None:
    """Stores the outcome and, in the same transaction, opens or resolves a check's incident."""
    action, rule = claim.action, claim.rule
    status: ActionStatus = "succeeded" if outcome.result == "passed" else "failed"
    if outcome.result == "error" and action.attempts < rule.max_attempts:
        status = "queued"
    pause = min(FIRST_RETRY_SECONDS * 3 ** (action.attempts - 1), _LONGEST_RETRY_SECONDS)

    def work(tx: Transaction) -> None:
        lock(tx)
        still_ours = tx.value(
            "operations/finish_action",
            id=action.id,
            claim=claim.id,
            status=status,
            detail=outcome.detail,
            pause_ms=round(pause * 1000),
        )
        if still_ours and outcome.result == "error" and outcome.retry_after_seconds:
            delay_ms = round(outcome.retry_after_seconds * 1000)
            tx.rows("operations/throttle_rule", id=rule.id, delay_ms=delay_ms)
        is_answer = outcome.result in ("passed", "failed")
        if still_ours and is_answer and isinstance(rule.executor, Check):
            incidents.record_check(tx, rule, action.node_id, outcome)

    database.writing(work)
