"""Finds the tables and routines that a change removes, and the SQL that cannot do without them."""

from collections import Counter
from collections.abc import Iterable, Iterator

from msgspec import structs

from nistor import ids
from nistor.check.states import State
from nistor.estate.graph import Graph
from nistor.estate.steps import VIEW_KINDS, Dropped
from nistor.impact.verdicts import Evidence


def removed_tables(before: State, after: State) -> set[str]:
    """What the workspace made or declared and no longer does, whatever production still lists."""
    new = after.estate
    declared = {asset.id for asset in before.own.assets.values() if asset.columns}
    gone = (before.made() | (declared - after.own.assets.keys())) - after.made()
    # A table that goes from being replaced to being added to stays.
    gone -= set(_writers(after) - _writers(before))
    gone = {table for table in gone if not new.maker(table)}
    emptied = _in_dropped_datasets(filter(ids.is_table, before.plan.nodes), before, after)
    gone |= ((_dropped(after) - _dropped(before)) | emptied) - after.made()
    wildcards = (
        name
        for name, planned in before.plan.nodes.items()
        if planned.shards and not new.maker(name)
    )
    return gone | {name for name in wildcards if gone.issuperset(_behind(name, before, after))}


def removed_routines(before: State, after: State) -> set[str]:
    """The same for functions and procedures."""
    old, new = before.estate, after.estate
    called = {name for summary in new.summaries.values() for name in summary.routines}
    known = {*called, *before.estate.inventory.routines}
    gone = _defined(before) | (before.own.routines.keys() - after.own.routines.keys())
    gone |= {
        name for name in known if old.registry.routine(name) and not new.registry.routine(name)
    }
    was, now = ({r for d in _drops(state) for r in d.routines} for state in (before, after))
    return (gone | (now - was) | _in_dropped_datasets(known, before, after)) - _defined(after)


def callers(after: State, removed: set[str]) -> Iterator[tuple[str, Evidence]]:
    """The nodes that call a removed routine."""
    estate = after.estate
    for script in estate.scripts.values():
        summary = estate.summaries[script.id]
        for name in sorted(removed.intersection(summary.routines) - {*summary.dropped.routines}):
            message = f"it calls {name}, which the change removes"
            evidence = structs.replace(Evidence.at_table(script, message, name), clause=None)
            # A call that leads to no write still stops the script.
            for step in [step for step in summary.steps if name in step.calls] or summary.steps:
                yield step.node, evidence


def users_of_removed(
    before: State, after: State, removed: set[str], graph: Graph
) -> Iterator[tuple[str, Evidence]]:
    """The nodes that read or write a removed table, or write to one that becomes a view."""
    for reader in graph.readers(removed):
        script = graph.describe([reader.id])[reader.id].facts.script
        is_moot = reader.id.endswith("*") or reader.id in removed
        if not (is_moot or (script and _drops_itself(after, script.id, reader.source))):
            message = f"it reads {reader.source}, which the change removes"
            yield reader.id, Evidence.at_table(script, message, reader.source)
    yield from _users_by_another_name(before, after, removed)
    fates = dict.fromkeys(_views(after) - _views(before), "makes a view")
    fates |= dict.fromkeys(removed, "removes")
    for script, step in after.estate.outlines():
        if step.mode == "modify" and step.kind == "table" and step.target in fates:
            message = f"it writes {step.target}, which the change {fates[step.target]}"
            yield step.node, Evidence.at_table(script, message, step.target)


def _users_by_another_name(
    before: State, after: State, removed: set[str]
) -> Iterator[tuple[str, Evidence]]:
    """A shard's name, or one in other letter case, leads to a table only while that is known."""
    for script, step in after.estate.outlines():
        for name in (*step.reads, *([step.target] if step.mode == "modify" else [])):
            if name in before.plan.nodes or after.estate.registry.table(name):
                continue
            table = before.estate.registry.names.canonical(name)
            if table != name and (table in removed or table.lower() == name.lower()):
                message = f"it uses {name}, which meant {table} before the change"
                yield step.node, Evidence.at_table(script, message, name)


def _writers(state: State) -> Counter[str]:
    return Counter(step.target for step in state.own_steps() if step.mode == "modify")


def _views(state: State) -> set[str]:
    return {step.target for step in state.own_steps() if step.kind in VIEW_KINDS}


def _defined(state: State) -> set[str]:
    summaries = state.estate.summaries
    return {routine.name for script in state.own.scripts for routine in summaries[script].defines}


def _drops(state: State) -> list[Dropped]:
    return [state.estate.summaries[script].dropped for script in state.own.scripts]


def _in_dropped_datasets(names: Iterable[str], before: State, after: State) -> set[str]:
    was, now = ({name for d in _drops(state) for name in d.datasets} for state in (before, after))
    datasets = now - was
    return {name for name in names if name.rpartition(".")[0] in datasets}


def _dropped(state: State) -> set[str]:
    """A dropped shard goes by its wildcard's name, and leaves the other shards."""
    tables = (table for script in state.own.scripts for table in _dropped_by(state, script))
    return {table for table in tables if not table.endswith("*")}


def _drops_itself(state: State, script: str, table: str) -> bool:
    datasets = state.estate.summaries[script].dropped.datasets
    return table in _dropped_by(state, script) or table.rpartition(".")[0] in datasets


def _dropped_by(state: State, script: str) -> set[str]:
    """With those that it reads first, as a rename does."""
    summary = state.estate.summaries[script]
    return {
        *summary.dropped.tables,
        *(step.target for step in summary.steps if step.mode == "drop"),
    }


def _behind(wildcard: str, before: State, after: State) -> set[str]:
    """The tables that keep a wildcard alive in either state, itself included if it is declared."""
    tables = {
        *before.plan.nodes[wildcard].shards,
        *after.estate.registry.names.shards(wildcard),
    }
    return tables | ({wildcard} & after.estate.assets.keys())
