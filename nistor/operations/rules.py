"""Creates, reads, updates and deletes rules."""

from typing import Any
from urllib.parse import urlsplit

import msgspec
from msgspec import structs

from nistor.access.roles import User
from nistor.errors import InputError, NotFoundError
from nistor.operations.check_validation import resolve_check
from nistor.operations.model import Rule, RuleDraft, Webhook
from nistor.operations.store import all_rules, decode_rule, lock, new_id
from nistor.operations.targets import Targets, patterns_of, require_nodes, sync_triggers
from nistor.operations.updates import check_expected_fields, merge_fields
from nistor.operations.webhook import check_url
from nistor.settings import Settings
from nistor.store.database import Database, Transaction


def list_rules(database: Database) -> list[Rule]:
    return database.reading(all_rules)


def get_rule(tx: Transaction, rule_id: str) -> Rule:
    definition = tx.value("operations/rule", id=rule_id)
    if definition is None:
        near = [rule.id for rule in all_rules(tx) if rule.name.lower() == rule_id.lower()]
        raise NotFoundError(f"no rule has the id {rule_id}", near)
    return decode_rule(definition)


def as_seen_by(rule: Rule, user: User) -> Rule:
    """A webhook's path is often its secret, so only those who may edit rules see it."""
    if not isinstance(rule.executor, Webhook) or "rules:write" in user.permissions:
        return rule
    parts = urlsplit(rule.executor.url)
    return structs.replace(rule, executor=Webhook(f"{parts.scheme}://{parts.netloc}/..."))


def create_rule(database: Database, settings: Settings, draft: RuleDraft) -> Rule:
    rule = Rule(id=new_id(), **structs.asdict(draft))

    def create(tx: Transaction) -> Rule:
        validated = _validate_rule(tx, settings, rule, None)
        lock(tx)
        return save_rule(tx, validated)

    return database.writing(create)


def update_rule(
    database: Database,
    settings: Settings,
    rule_id: str,
    changes: dict[str, Any],
    expected: dict[str, Any],
) -> Rule:
    """Fields not in `changes` keep their values. `expected` has fields as the caller read them."""

    def update(tx: Transaction) -> Rule:
        lock(tx)
        old = get_rule(tx, rule_id)
        rule = _validate_rule(tx, settings, merge_fields(old, changes | {"id": old.id}), old)
        check_expected_fields(old, rule, expected)
        _update_queue(tx, rule)
        return save_rule(tx, rule, old)

    return database.writing(update)


def delete_rule(database: Database, rule_id: str) -> None:
    def delete(tx: Transaction) -> None:
        lock(tx)
        rule = structs.replace(get_rule(tx, rule_id), status="disabled")
        _update_queue(tx, rule)
        sync_triggers(tx, rule)
        tx.rows("operations/delete_rule", id=rule_id)

    database.writing(delete)


def save_rule(tx: Transaction, rule: Rule, old: Rule | None = None) -> Rule:
    """Stores the rule unchecked. The caller holds the lock."""
    tx.rows(
        "operations/save_rule",
        id=rule.id,
        definition=msgspec.json.encode(rule).decode(),
        name=rule.name,
        status=rule.status,
        priority=rule.priority,
        triggers=rule.triggers,
        # An edit must not lose a firing that is due and not yet queued.
        keep_schedule=old is not None and _schedule(old) == _schedule(rule),
        keep_throttle=old is not None and old.executor == rule.executor,
        next_fire_at=rule.next_firing() if rule.status == "active" else None,
    )
    sync_triggers(tx, rule)
    return rule


def _schedule(rule: Rule) -> tuple[str | None, ...]:
    return rule.cron, rule.timezone, rule.status


def _validate_rule(tx: Transaction, settings: Settings, rule: Rule, old: Rule | None) -> Rule:
    """Return `rule`, with its check's column resolved. Raise InputError or NotFoundError."""
    if not rule.targets and not rule.target_patterns:
        raise InputError("targets: a rule needs at least one target or pattern")
    patterns_of(rule)
    rule.next_firing()
    known = {*old.targets, *old.triggers} if old else set()
    require_nodes(tx, [node for node in (*rule.targets, *rule.triggers) if node not in known])
    # What was right when it was saved must not stand in the way of pausing the rule.
    if old and old.executor != rule.executor:
        old = None
    if isinstance(rule.executor, Webhook):
        if old is None:
            check_url(rule.executor.url, settings)
        return rule
    target_ids = [node for node in rule.targets if old is None or node not in old.targets]
    matched_ids: list[str] = []
    if old is None or old.target_patterns != rule.target_patterns:
        matched_ids = Targets(tx).of(structs.replace(rule, targets=()))
    check = resolve_check(tx.generation(), rule.executor, target_ids, matched_ids)
    return structs.replace(rule, executor=check)


def _update_queue(tx: Transaction, rule: Rule) -> None:
    is_off = rule.status == "disabled"
    tx.rows(
        "operations/cancel_actions",
        rule_id=rule.id,
        kept_targets=[] if is_off else Targets(tx).of(rule),
        detail="the rule was switched off" if is_off else "the rule no longer has this target",
    )
    tx.rows(
        "operations/update_waiting_actions",
        rule_id=rule.id,
        rule_name=rule.name,
        priority=rule.priority,
        executor_type=rule.executor_type,
    )
