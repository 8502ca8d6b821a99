"""Queues a rule's actions: on its schedule, on a write to a trigger, or on request."""

from datetime import UTC, datetime

from nistor.errors import ConflictError
from nistor.ids import names_of
from nistor.operations.model import Action, Rule
from nistor.operations.rules import get_rule
from nistor.operations.store import decode_rule, derived_id, lock, new_id
from nistor.operations.targets import Targets
from nistor.store.database import Database, Transaction
from nistor.store.values import to_struct


def fire_on_write(tx: Transaction, node_id: str, write_id: str) -> list[Action]:
    """Tells the rules that `node_id` was written. Telling of one `write_id` again does nothing.

    It takes a transaction, so that a write and its actions are stored together or not at all.
    """
    node_ids = names_of(node_id)
    lock(tx)
    chain = tuple(tx.value("operations/attribute_write", node_ids=node_ids) or ())
    firing = f"{node_id} {write_id}"
    return [
        action
        for definition in tx.value("operations/rules_triggered_by", node_ids=node_ids)
        for action in _queue(tx, decode_rule(definition), firing, f"write to {node_id}", chain)
    ]


def fire_due(database: Database, now: datetime) -> None:
    """Fires the rules whose time has come. Firings missed while no scheduler ran become one."""

    def fire(tx: Transaction) -> None:
        lock(tx)
        for row in tx.rows("operations/rules_due", now=now):
            rule = decode_rule(row["definition"])
            cause = f"schedule at {datetime.fromtimestamp(row['due'], UTC):%Y-%m-%dT%H:%MZ}"
            _queue(tx, rule, cause, cause)
            tx.rows("operations/set_next_fire", id=rule.id, next_fire_at=rule.next_firing(now))

    # Until the first publish no rule has a target, and its firing would be lost.
    if database.reading(
        lambda tx: tx.rows("operations/rules_due", now=now) and tx.value("read/generation")
    ):
        database.writing(fire)


def fire_now(database: Database, rule_id: str, user: str) -> list[Action]:
    firing = new_id()

    def fire(tx: Transaction) -> list[Action]:
        lock(tx)
        rule = get_rule(tx, rule_id)
        if rule.status != "active":
            raise ConflictError(f"the rule is {rule.status}")
        return _queue(tx, rule, firing, f"request by {user}")

    return database.writing(fire)


def _queue(
    tx: Transaction, rule: Rule, firing: str, cause: str, chain: tuple[str, ...] = ()
) -> list[Action]:
    in_circle = rule.id in chain
    rows = tx.rows(
        "operations/queue_actions",
        actions=[
            {"id": derived_id(rule.id, firing, target), "node_id": target}
            for target in Targets(tx).of(rule)
        ],
        shared={
            "rule_id": rule.id,
            "rule_name": rule.name,
            "executor_type": rule.executor_type,
            "priority": rule.priority,
            "cause": cause,
            "chain": chain,
            "status": "skipped" if in_circle else "queued",
            "detail": "this rule's own action led to the write" if in_circle else None,
        },
    )
    return [to_struct(row["action"], Action) for row in rows]
