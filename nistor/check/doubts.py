"""Changes that the engine finds no fault with, and that may still stop a reader."""

from collections.abc import Iterator, Mapping

from msgspec import structs

from nistor import ids
from nistor.estate.estate import Estate
from nistor.estate.graph import Graph
from nistor.estate.schemas import Lookups
from nistor.estate.steps import Step, trace
from nistor.impact.judge import Change
from nistor.impact.outcome import compare
from nistor.impact.verdicts import Evidence
from nistor.model import Script
from nistor.sql.result import Input, Reference, SideInput
from nistor.sql.types import UNKNOWN, leaves

_Column = tuple[str, str]  # a table, and a path in lower case
_Doubts = Iterator[tuple[str, Evidence]]  # each with its node


def type_doubts(old: Estate, new: Estate, graph: Graph, change: Change) -> _Doubts:
    yield from _next_runs(old, new, change)
    yield from _uses_of_unknown_types(old, new, change)
    yield from _shards_that_disagree(new, graph, change)


def _next_runs(old: Estate, new: Estate, change: Change) -> _Doubts:
    """A script that replaces a table which it reads gets its own output the next time."""

    def next_run(estate: Estate, script: Script, target: str) -> Step | None:
        steps = trace(script, Lookups(estate.registry)).steps
        return next((step for step in steps if step.target == target), None)

    for outcome in change.outcomes:
        script, table = outcome.script, outcome.step.target
        reads_itself = outcome.step.mode == "replace" and table in outcome.step.reads
        if not (reads_itself and table in change.altered and script.id in old.scripts):
            continue
        was, now = next_run(old, old.scripts[script.id], table), next_run(new, script, table)
        if was and now:
            found = compare(script, was, now, change.altered)
            for each in found.faults + found.doubts:
                message = f"once it has replaced {table}, which it reads: {each.message}"
                yield outcome.step.node, structs.replace(each, message=message)


def _uses_of_unknown_types(old: Estate, new: Estate, change: Change) -> _Doubts:
    """An edited expression may have changed its type, if that is known on one side only."""
    unsure = dict(_of_unsure_type(old, change))
    seen = set(unsure)
    while unsure:
        tables, copies = {table for table, _ in unsure}, {}
        readers = {script.id for script, step in new.outlines() if tables.intersection(step.reads)}
        for script in sorted(readers):
            for step in new.detail(script).steps:
                for use in _unchecked_uses(step, unsure):
                    message = f"{use.table}.{use.path} may have another type, which was not checked"
                    place = (use.line, use.clause, use.path)
                    yield step.node, Evidence.at(new.scripts[script], message, *place)
                for column in step.columns:
                    for source in unsure.keys() & map(_key, column.inputs if column.copy else ()):
                        copies[step.target, column.path.lower()] = unsure[source]
        unsure = {column: type_ for column, type_ in copies.items() if column not in seen}
        seen.update(unsure)


def _of_unsure_type(old: Estate, change: Change) -> Iterator[tuple[_Column, str]]:
    """The edited columns whose type is known in one state only, each with its new type."""
    for outcome in change.outcomes:
        step = outcome.step
        if step.node in change.edited and step.schema and not outcome.faults:
            types = _types(old, step.target)
            for column in step.columns:
                was = types.get(column.path.lower(), column.type)
                is_unsure = was != column.type and UNKNOWN in (was, column.type)
                # TRIM, LOWER and COALESCE only show the type that was there.
                is_computed = not column.copy or "cast" in column.wrappers
                if is_unsure and is_computed and column.path in outcome.revalued:
                    yield (step.target, column.path.lower()), column.type


def _unchecked_uses(step: Step, types: Mapping[_Column, str]) -> list[Reference]:
    """Of a column whose type is not known, that is any use but a plain copy."""
    used = set(map(_key, step.side_inputs))
    for column in step.columns:
        used.update(map(_key, column.side_inputs))
        used.update(map(_key, column.inputs if column.wrappers or not column.copy else ()))
    unchecked = {(table, path.lower()) for use in step.unchecked for table, path in use.columns}
    return [
        use
        for use in step.references
        if _key(use) in types and _key(use) in (used if types[_key(use)] == UNKNOWN else unchecked)
    ]


def _shards_that_disagree(new: Estate, graph: Graph, change: Change) -> _Doubts:
    """A wildcard cannot read a column that has another type in one of its tables."""
    retyped = {table: diff.retyped for table, diff in change.altered.items() if diff.retyped}
    columns = {
        (reader.id, path)
        for reader in graph.readers(retyped)
        if reader.id.endswith("*") and ids.is_table(reader.id)
        for path in retyped[reader.source]
    }
    for wildcard, path in sorted(columns):
        shards = new.registry.names.shards(wildcard)
        if len({_types(new, shard).get(path.lower(), UNKNOWN) for shard in shards} - {UNKNOWN}) > 1:
            message = f"the tables under {wildcard} now disagree on the type of {path}"
            for uses in graph.uses([ids.column_id(wildcard, path)]).values():
                users = {use[0] for use in (*uses.flows, *uses.influences, *uses.mentions)}
                for node, user in graph.describe(users).items():
                    yield node, Evidence.at_table(user.facts.script, message, wildcard)


def _key(column: Input | SideInput | Reference) -> _Column:
    return column.table, column.path.lower()


def _types(estate: Estate, table: str) -> dict[str, str]:
    schema = estate.schema(table)
    return {path.lower(): type_ for path, type_ in leaves(schema.columns if schema else ())}
