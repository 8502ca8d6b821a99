"""The whole impact answer: the walk, joined with the rules and actions on what it reaches."""

from datetime import datetime
from typing import Any

from msgspec import Struct

from nistor.answers.impact.people import Person, people_of, unowned
from nistor.answers.impact.reach import AffectedNode, BlastRadius, Tier, blast_radius
from nistor.answers.lineage.walk import Edge, WalkOptions
from nistor.answers.writes.evidence import ImpactNode, Window, measure, unmeasured
from nistor.formats.times import in_utc
from nistor.impact.blind_spots import BlindSpot
from nistor.operations import actions, costs
from nistor.operations.costs import CostEstimate
from nistor.operations.model import Action, Check, ExecutorType, Rule, RuleStatus
from nistor.operations.rules import get_rule
from nistor.operations.store import all_rules
from nistor.operations.subscriptions import Subscriber, subscribers_of
from nistor.operations.targets import Targets, matches
from nistor.store.database import Generation
from nistor.store.matching import not_found


class AffectedRule(Struct, frozen=True):
    id: str
    name: str
    executor_type: ExecutorType
    priority: int
    status: RuleStatus
    targets: list[str]  # only those that are affected
    check: Check | None


class Summary(Struct, frozen=True):
    affected_nodes: int
    rules: int
    dq_checks: int
    scheduled_actions: int


class Impact(Struct, frozen=True, kw_only=True):
    tier: Tier
    summary: Summary
    edges: list[Edge]
    rules: list[AffectedRule]
    dq_checks: list[AffectedRule]
    scheduled_actions: list[Action]
    blind_spots: list[BlindSpot]
    truncated: bool
    generation: int


class NodeImpact(Impact, frozen=True, kw_only=True):
    node_id: str
    affected_nodes: list[ImpactNode]
    people: list[Person]  # the owners and subscribers of the affected nodes
    unowned: list[str]
    # These two come with `since`. The order holds the tables that took in the origin's data.
    window: Window | None = None
    rebuild_order: list[str] | None = None


class RuleImpact(Impact, frozen=True, kw_only=True):
    rule_id: str
    affected_nodes: list[AffectedNode]
    targets: list[str]  # what the rule resolves to, where the walk starts
    subscribers: list[Subscriber]
    cost_estimates: list[CostEstimate]


def node_impact(
    graph: Generation,
    node_id: str,
    options: WalkOptions,
    base_url: str = "",
    since: datetime | None = None,
    ledger_enabled: bool = True,
) -> NodeImpact:
    """With `since`, pass the setting as `ledger_enabled`: a ledger that is off measures nothing."""
    radius = blast_radius(graph, [node_id], options, base_url)
    if not radius.origins:
        raise not_found(graph, node_id)
    since = since and in_utc(since)
    if since and ledger_enabled:
        found = measure(graph, radius, since, bool(options.exclude_patterns))
    else:
        found = unmeasured(radius, since)
    owners = {node.id: node.owners for node in found.nodes}
    return NodeImpact(
        node_id=node_id,
        affected_nodes=found.nodes,
        people=people_of(graph, owners),
        unowned=unowned(owners),
        window=found.window,
        rebuild_order=found.rebuild_order,
        **_joined(graph, radius),
    )


def rule_impact(
    graph: Generation, rule_id: str, options: WalkOptions, price_per_tib: float, base_url: str = ""
) -> RuleImpact:
    targets = Targets(graph).of(get_rule(graph, rule_id))
    radius = blast_radius(graph, targets, options, base_url)
    affected = [node.id for node in radius.affected_nodes]
    return RuleImpact(
        rule_id=rule_id,
        affected_nodes=radius.affected_nodes,
        targets=targets,
        subscribers=subscribers_of(graph, affected),
        cost_estimates=costs.estimates(graph, affected, price_per_tib),
        **_joined(graph, radius),
    )


def _joined(graph: Generation, radius: BlastRadius) -> dict[str, Any]:
    """The fields of `Impact`."""
    affected = {node.id for node in radius.affected_nodes}
    rules = [
        _affected_rule(rule, targets)
        for rule in all_rules(graph)
        if (targets := affected.intersection(rule.targets) | matches(rule, affected))
    ]
    checks = [rule for rule in rules if rule.check]
    # Editing or deleting a rule cancels its actions, so only its targets can have any waiting.
    waiting = actions.waiting_on(graph, {target for rule in rules for target in rule.targets})
    return {
        "tier": radius.tier,
        "summary": Summary(radius.total, len(rules), len(checks), len(waiting)),
        "edges": radius.edges,
        "rules": rules,
        "dq_checks": checks,
        "scheduled_actions": waiting,
        "blind_spots": radius.blind_spots,
        "truncated": radius.truncated,
        "generation": graph.number,
    }


def _affected_rule(rule: Rule, targets: set[str]) -> AffectedRule:
    check = rule.executor if isinstance(rule.executor, Check) else None
    return AffectedRule(
        rule.id, rule.name, rule.executor_type, rule.priority, rule.status, sorted(targets), check
    )
