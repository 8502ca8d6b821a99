"""Rules, and the actions that they queue."""

from typing import Any

from litestar import delete, get, patch, post, put
from litestar.params import FromPath, FromQuery, JSONBody
from msgspec import Struct, to_builtins

from nistor.errors import InputError
from nistor.operations import actions, firing, rules
from nistor.operations.model import Action, ActionStatus, Rule, RuleDraft
from nistor.server.api.inject import Caller, Config, Db, requires
from nistor.server.api.params import Limit, Offset

_WRITE = [requires("rules:write")]


class Rules(Struct):
    rules: list[Rule]


class RuleReplacement(RuleDraft, frozen=True, kw_only=True):
    id: str | None = None  # ignored, so that a rule can be sent back as it was read


class Actions(Struct):
    actions: list[Action]
    truncated: bool = False


@get("/rules", sync_to_thread=True)
def list_rules(database: Db, user: Caller) -> Rules:
    return Rules([rules.as_seen_by(rule, user) for rule in rules.list_rules(database)])


@post("/rules", guards=_WRITE, sync_to_thread=True)
def create_rule(database: Db, settings: Config, data: JSONBody[RuleDraft]) -> Rule:
    return rules.create_rule(database, settings, data)


@get("/rules/{rule_id:str}", sync_to_thread=True)
def get_rule(database: Db, user: Caller, rule_id: FromPath[str]) -> Rule:
    return rules.as_seen_by(database.reading(lambda tx: rules.get_rule(tx, rule_id)), user)


@put("/rules/{rule_id:str}", guards=_WRITE, sync_to_thread=True)
def replace_rule(
    database: Db, settings: Config, rule_id: FromPath[str], data: JSONBody[RuleReplacement]
) -> Rule:
    return rules.update_rule(database, settings, rule_id, to_builtins(data), {})


@patch("/rules/{rule_id:str}", guards=_WRITE, sync_to_thread=True)
def update_rule(
    database: Db, settings: Config, rule_id: FromPath[str], data: JSONBody[dict[str, Any]]
) -> Rule:
    """Takes any of a rule's fields. The others keep their values.

    `expected` holds fields as they were read. If one has changed since, the status is 409.
    """
    expected = data.pop("expected", {})
    if not isinstance(expected, dict):
        raise InputError("expected: must be an object that maps fields to values")
    return rules.update_rule(database, settings, rule_id, data, expected)


@delete("/rules/{rule_id:str}", guards=_WRITE, sync_to_thread=True)
def delete_rule(database: Db, rule_id: FromPath[str]) -> None:
    """Cancels its waiting actions too."""
    rules.delete_rule(database, rule_id)


@post("/rules/{rule_id:str}/runs", guards=_WRITE, status_code=202, sync_to_thread=True)
def run_rule(database: Db, user: Caller, rule_id: FromPath[str]) -> Actions:
    """Fires the rule now, and returns the actions queued."""
    return Actions(firing.fire_now(database, rule_id, user.name))


@get("/actions", sync_to_thread=True)
def list_actions(
    database: Db,
    rule_id: FromQuery[str | None] = None,
    node_id: FromQuery[str | None] = None,
    status: FromQuery[ActionStatus | None] = None,
    limit: Limit = 100,
    offset: Offset = 0,
) -> Actions:
    """Newest first. Finished actions are kept for 30 days."""
    found = actions.list_actions(
        database, rule_id=rule_id, node_id=node_id, status=status, limit=limit + 1, offset=offset
    )
    return Actions(found[:limit], len(found) > limit)
