"""Plans an edit of a few scripts from the part of the estate that it can reach.

The part holds the edited scripts, the other writers of their tables, and the scripts that look up
a schema which changes. Every other schema is taken as the whole estate had it. That gives what the
whole estate would, but only for the plain cases that this module admits. A new script is among
them if it makes only tables that nothing else could mean.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from typing import NamedTuple, Protocol

from msgspec import structs

from nistor import ids
from nistor.estate.estate import Estate
from nistor.estate.reports import Inventory
from nistor.estate.schemas import Packed
from nistor.estate.summary import Summary
from nistor.estate.ties import (
    Overview,
    Ties,
    final_digest,
    goes_round,
    is_exact,
    made_from,
    targets_of,
)
from nistor.model import Routine


class NotLocalError(Exception):
    """The edit may bear on more than a part shows. The message says why."""


class Whole(Protocol):
    """The estate before the edit, of which only what is asked for is loaded."""

    overview: Overview

    def ties(self, tables: Collection[str]) -> Mapping[str, Ties]: ...
    def summaries(self, scripts: Collection[str]) -> Mapping[str, list[Summary]]: ...
    def routines(self, names: Collection[str]) -> Mapping[str, Routine]: ...


class Part(NamedTuple):
    before: Estate
    after: Estate
    nodes: list[str]  # those that may differ
    ties: dict[str, Ties]  # those that may differ, as they are now
    new_scripts: set[str]


def part_for(
    edited: Collection[str],
    whole: Whole,
    inventories: Callable[[Collection[str]], tuple[Inventory, Inventory]],
    most: int,
) -> Part:
    """`inventories` gives the states before and after, each with at least the given scripts."""
    scripts, tables, routines = set(edited), set[str](), set[str]()
    cache: dict[str, list[Summary]] = {}
    details: dict[str, bytes] = {}
    parsed: set[str] = set()
    new = scripts - inventories(scripts)[0].scripts.keys()
    fresh: set[str] = set()  # the tables that only the new scripts know

    def needs_more(summaries: Iterable[Summary]) -> bool:
        count = len(tables) + len(routines)
        for summary in summaries:
            tables.update(summary.tables, targets_of(summary), *(s.reads for s in summary.steps))
            routines.update(summary.routines)
        return len(tables) + len(routines) > count

    while True:
        _require(len(scripts) <= most, "it reaches many scripts")
        for script, known in whole.summaries(scripts - new - cache.keys()).items():
            cache[script] = list(known)
            needs_more(known)
        _require(cache.keys() | new == scripts, "a script has no summary")
        ties = dict(whole.ties(tables))
        ties |= {table: Ties("", None, [], {}, is_shared=False) for table in fresh}
        _require(ties.keys() == tables, "it names a new table, a wildcard or a placeholder")
        given = _made_elsewhere(ties, scripts, whole)
        before, after = (
            Estate(_cut(each, held, tables, whole.routines(routines), given), cache, details)
            for each, held in zip(inventories(scripts), (scripts - new, scripts), strict=True)
        )
        parsed |= after.parsed
        for estate in (before, after):
            for script in estate.parsed:
                cache[script] = [*cache.get(script, ()), *estate.cache[script]]
        fresh.update(table for script in new for table in targets_of(after.summaries[script]))
        _require(not whole.ties(fresh), "a new file writes a table that was there")
        if needs_more([*before.summaries.values(), *after.summaries.values()]):
            continue
        targets = {table for summary in before.summaries.values() for table in targets_of(summary)}
        reshaped = {
            table for table in targets if final_digest(after, table) != final_digest(before, table)
        }
        reached = {script for table in targets for script in ties[table].writers}
        reached.update(script for table in reshaped for script in ties[table].lookers)
        if reached <= scripts:
            break
        scripts |= reached

    after.parsed = parsed
    for table in tables:
        _require(final_digest(before, table) == ties[table].schema, f"{table} is not as it was")
    for table in reshaped:
        is_plain = _is_closed(before, table) and _is_closed(after, table)
        _require(is_plain and not ties[table].is_shared, f"more than SQL rests on {table}")
    for script in scripts - new:
        _require(_keeps_its_place(script, before, after), f"{script} changes its place")
    if whole.overview.has_cycle:
        _require(_order_of(before) == _order_of(after), "it may change where a cycle is entered")
    for script in new:
        _require(_only_adds(script, after, whole.overview), f"{script} may bear on what was there")
    targets |= fresh
    changed = _retied(ties, targets, new, before, after)
    _require(not _leads_to_a_cycle(targets, changed, whole), "schemas go round")
    nodes = targets.union(step.node for _, step in after.outlines())
    new_nodes = [step.node for _, step in after.outlines(new)]
    _require(not whole.ties(new_nodes), "a new file gives a node that was there")
    return Part(before, after, sorted(nodes), changed, new)


def _require(holds: bool, why_not: str) -> None:
    if not holds:
        raise NotLocalError(why_not)


def _is_closed(estate: Estate, table: str) -> bool:
    schema = estate.registry.table(table)
    return bool(schema and schema.is_closed)


def _made_elsewhere(ties: Mapping[str, Ties], scripts: set[str], whole: Whole) -> dict[str, Packed]:
    """A table that the part writes is left out, as all its writers will join the part."""
    makers = {
        table: each.maker
        for table, each in ties.items()
        if each.maker and scripts.isdisjoint(each.writers)
    }
    known = whole.summaries(set(makers.values()))
    return {
        table: step.schema
        for table, maker in makers.items()
        for summary in known.get(maker, ())
        for step in summary.steps
        if step.schema and step.schema.digest == ties[table].schema
    }


def _cut(
    inventory: Inventory,
    scripts: set[str],
    tables: set[str],
    routines: Mapping[str, Routine],
    given: dict[str, Packed],
) -> Inventory:
    _require(scripts <= inventory.scripts.keys(), "a script is not where it was")
    return structs.replace(
        inventory,
        assets={key: each for key, each in inventory.assets.items() if key in tables},
        scripts={key: each for key, each in inventory.scripts.items() if key in scripts},
        routines=dict(routines),
        made_elsewhere=given,
    )


def _keeps_its_place(script: str, before: Estate, after: Estate) -> bool:
    """Whether it gives the same nodes, and adds to no other node anything that it did not."""
    old, new = before.summaries[script], after.summaries[script]
    if after.scripts[script].fields or old.defines or new.defines:
        return False
    if (old.unlisted, old.routines, old.any_case_datasets, len(old.steps)) != (
        new.unlisted,
        new.routines,
        new.any_case_datasets,
        len(new.steps),
    ):
        return False
    for was, now in zip(old.steps, new.steps, strict=True):
        free = {"schema": None, "reads": (), "starred": ()}
        if now.passed or structs.replace(was, **free) != structs.replace(now, **free):
            return False
        # Any other table may be in the graph, or count as missing, for this reader's sake.
        others = set(was.reads).symmetric_difference(now.reads)
        if was.starred != now.starred and now.kind != "result":
            others.add(now.target)
        if not all(_is_closed(after, table) for table in others):
            return False
    return True


def _order_of(estate: Estate) -> dict[str, object]:
    """All that decides in which order the scripts are read."""
    return {script: (each.hints, [*each.tables]) for script, each in estate.summaries.items()}


def _only_adds(script: str, after: Estate, overview: Overview) -> bool:
    """Whether a new script makes tables with a known schema from others, and does no more."""
    summary = after.summaries[script]
    if summary.defines or summary.routines or summary.unlisted or summary.any_case_datasets:
        return False
    return bool(summary.steps) and all(
        ids.is_table(step.target)
        and is_exact(after, step.target)
        and not overview.may_mean(step.target)
        and all(_is_closed(after, table) for table in (step.target, *step.reads))
        and not step.passed
        for step in summary.steps
    )


def _retied(
    ties: Mapping[str, Ties], targets: set[str], new: set[str], before: Estate, after: Estate
) -> dict[str, Ties]:
    changed = {
        table: structs.replace(
            each,
            schema=final_digest(after, table),
            maker=after.maker(table) if table in targets else each.maker,
            lookers={key: made for key, made in each.lookers.items() if key not in before.scripts},
        )
        for table, each in ties.items()
    }
    for script, step in after.outlines(script for script in after.scripts if script in new):
        changed.setdefault(step.node, Ties("", None, [], {}, is_shared=False))
        if script.id not in (writers := changed[step.target].writers):
            writers.append(script.id)
    for script_id, summary in after.summaries.items():
        for table in summary.tables:
            changed[table].lookers[script_id] = made_from(table, summary, changed[table])
    return changed


def _leads_to_a_cycle(start: set[str], new: Mapping[str, Ties], whole: Whole) -> bool:
    """Before or after the edit. Schemas in a cycle depend on where their settling starts."""
    follows: dict[str, set[str]] = {}
    while start:
        found = {table: new[table] for table in start & new.keys()} | dict(whole.ties(start))
        _require(found.keys() == start, "it leads to a wildcard or a placeholder")
        for table in start:
            follows[table] = found[table].followers | new.get(table, found[table]).followers
        start = {table for each in start for table in follows[each]} - follows.keys()
    return goes_round(follows)
