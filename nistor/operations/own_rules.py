"""The rules whose target is one node, and how they have fared there."""

from msgspec import Struct

from nistor.operations.actions import list_actions
from nistor.operations.model import Action, Rule
from nistor.operations.rules import list_rules
from nistor.operations.targets import matches
from nistor.store.database import Database

_MAX_FAILED = 20


class OwnRules(Struct, frozen=True):
    rules: list[Rule]
    actions: list[Action]  # those that wait, then the latest that failed
    failing: int  # how many of the rules failed when they last ran here


def own_rules(database: Database, node_id: str) -> OwnRules:
    rules = [r for r in list_rules(database) if node_id in r.targets or matches(r, [node_id])]
    if not rules:
        return OwnRules([], [], 0)
    recent = list_actions(database, node_id=node_id)
    failed = list_actions(database, node_id=node_id, status="failed", limit=_MAX_FAILED)
    finished = (a for a in reversed(recent) if a.status in ("succeeded", "failed"))
    last = {action.rule_id: action.status for action in finished}
    return OwnRules(
        rules,
        [action for action in recent if action.status in ("queued", "running")] + failed,
        sum(last.get(rule.id) == "failed" for rule in rules),
    )
