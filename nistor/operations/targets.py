"""Which assets a rule acts on, and the TRIGGERS edges that lead to them.

A rule names assets by id, so they can come and go with compiles.
"""

from collections.abc import Collection, Iterable, Sequence
from functools import cached_property, lru_cache

from nistor import ids
from nistor.errors import InputError
from nistor.operations.model import Check, Rule
from nistor.operations.store import all_rules, lock
from nistor.store.database import Database, Transaction
from nistor.store.matching import Patterns, not_found

_Edge = tuple[str, str, str]  # rule, trigger, target


class Targets:
    """Resolves rules against the assets that are visible now."""

    def __init__(self, tx: Transaction) -> None:
        self._graph = tx.generation()

    def of(self, rule: Rule) -> list[str]:
        everything = self._everything if rule.target_patterns else ()
        return sorted(matches(rule, everything).union(self.visible(rule.targets)))

    def visible(self, node_ids: Sequence[str]) -> list[str]:
        return self._graph.value("operations/visible", ids=node_ids) if node_ids else []

    @cached_property
    def _everything(self) -> list[str]:
        found: list[str] = self._graph.value("operations/all_visible")
        return found


def matches(rule: Rule, node_ids: Collection[str]) -> set[str]:
    """Those of `node_ids` that the rule's patterns take. For a check, they take only tables."""
    found = patterns_of(rule).matching(node_ids)
    return set(filter(ids.is_table, found)) if isinstance(rule.executor, Check) else found


def patterns_of(rule: Rule) -> Patterns:
    return _compiled(rule.target_patterns)


def require_nodes(tx: Transaction, node_ids: Sequence[str]) -> None:
    """A mistyped id would otherwise be stored, and silently match nothing."""
    visible = set(Targets(tx).visible(node_ids))
    for node_id in node_ids:
        if node_id not in visible:
            raise not_found(tx.generation(), node_id)


@lru_cache(maxsize=1024)
def _compiled(patterns: tuple[str, ...]) -> Patterns:
    if "" in patterns:
        raise InputError("target_patterns: a pattern is empty")
    return Patterns(patterns, "target_patterns")


def refresh_triggers(database: Database) -> None:
    """Keeps the edges that `include_scheduler_deps` follows true, after assets come or go."""

    def work(tx: Transaction) -> None:
        lock(tx)
        _replace(tx, all_rules(tx), None)

    database.writing(work)


def sync_triggers(tx: Transaction, rule: Rule) -> None:
    _replace(tx, [rule], rule.id)


def _replace(tx: Transaction, rules: Iterable[Rule], only: str | None) -> None:
    targets = Targets(tx)
    wanted: set[_Edge] = set()
    for rule in rules:
        if rule.status == "active" and (sources := targets.visible(rule.triggers)):
            wanted |= {(rule.id, s, t) for t in targets.of(rule) for s in sources if s != t}
    stored = {tuple(edge) for edge in tx.value("operations/trigger_edges", rule=only)}
    if gone := stored - wanted:
        tx.rows("operations/delete_trigger_edges", edges=sorted(gone))
    if new := wanted - stored:
        tx.rows("operations/add_trigger_edges", edges=sorted(new))
