"""Plays a schema change through the graph.

The edges show the SQL that touches a changed field, and the engine reads just that SQL again. They
alone could not tell whether two arms of a UNION still line up, or a name now binds elsewhere.
"""

from collections.abc import Mapping

from msgspec import structs

from nistor import ids
from nistor.estate.facts import Facts
from nistor.estate.graph import Graph, StoredLookups
from nistor.estate.steps import trace
from nistor.impact.field_change import FieldChange
from nistor.impact.judge import Change
from nistor.impact.outcome import Outcome, compare
from nistor.impact.readings import Reading, Readings
from nistor.impact.schema_diff import SchemaDiff
from nistor.model import Column, TableSchema
from nistor.sql.types import UNKNOWN

MAX_READINGS = 5000

# Every question about a table starts from the same readings of its consumers as they are.
_unchanged = Readings()


def simulate(graph: Graph, asked: FieldChange, leaves: frozenset[str]) -> Change:
    """`leaves` are the paths at or under the field."""
    table = asked.node_id
    if asked.change == "values":
        return Change(origins={table}, revalued={table: set(leaves)})
    before = graph.describe([table])[table].facts.schema
    if before and (after := asked.applied_to(before)) != before:
        renamed, adds_name = asked.change == "rename", bool(asked.new_name)
        return _Simulation(graph, renamed, adds_name).run({table: after})
    if before and not before.open and asked.change != "drop":
        return Change(origins={table})  # it has that name or type already
    # Only its readers say that the field exists.
    retyped = asked.change == "retype"
    diff = SchemaDiff(retyped=leaves) if retyped else SchemaDiff(removed=leaves, open=True)
    return Change(origins={table}, altered={table: diff})


def with_schemas(graph: Graph, schemas: dict[str, TableSchema]) -> Change:
    """These tables get these schemas, which may differ in any way."""
    return _Simulation(graph, renamed=False, adds_name=True).run(schemas)


class _Simulation:
    def __init__(self, graph: Graph, renamed: bool, adds_name: bool) -> None:
        self._graph = graph
        self._renamed = renamed
        # A new name can clash in SQL that never used the old one.
        self._all_readers = adds_name
        self._change = Change()
        self._schemas: dict[str, TableSchema] = {}
        self._before: dict[str, Reading] = {}
        self._outcomes: dict[str, list[Outcome]] = {}
        self._readings = 0

    def run(self, wave: dict[str, TableSchema]) -> Change:
        self._change.origins.update(wave)
        # A script with two changed inputs is read again when the second arrives.
        while wave := self._adopt(wave):
            wave = {
                table: schema
                for reader in self._touched(wave)
                for table, schema in self._read(reader).items()
            }
        self._change.outcomes = [o for outcomes in self._outcomes.values() for o in outcomes]
        return self._change

    def _adopt(self, wave: dict[str, TableSchema]) -> dict[str, TableSchema]:
        """Keeps the schemas that are news, and passes a shard's on to its wildcards."""
        stored = {table: a.facts.schema for table, a in self._graph.describe(wave).items()}
        news = {t: s for t, s in wave.items() if s != self._schemas.get(t, stored.get(t))}
        for table, schema in news.items():
            self._schemas[table] = schema
            self._change.altered[table] = SchemaDiff.between(stored.get(table), schema)
        wildcards = {
            reader.id: structs.replace(news[reader.source], name=reader.id)
            for reader in self._graph.readers(news)
            if reader.id.endswith("*") and self._shares_schema(reader.id, stored[reader.source])
        }
        return news | (self._adopt(wildcards) if wildcards else {})

    def _shares_schema(self, wildcard: str, shard: TableSchema | None) -> bool:
        schema = self._graph.describe([wildcard])[wildcard].facts.schema
        return bool(schema and shard and schema.columns == shard.columns)

    def _touched(self, tables: Mapping[str, TableSchema]) -> list[Facts]:
        """The scripts that use a changed field, take in all fields, or write to the tables."""
        altered = self._change.altered
        columns = [
            ids.column_id(table, path)
            for table in tables
            for path in altered[table].removed | altered[table].retyped
        ]
        nodes = {r.id for r in self._graph.readers(tables) if r.starred or self._all_readers}
        for uses in self._graph.uses(columns).values():
            nodes.update(use[0] for use in (*uses.flows, *uses.influences, *uses.mentions))
        written = [t for t, a in self._graph.describe(tables).items() if a.type == "table"]
        nodes.update(self._graph.feeders(written))
        # What they read and write, in one query and not one for each.
        jobs = [node for node in nodes if not ids.is_table(node)]
        outputs = [reader.id for reader in self._graph.readers(jobs)]
        self._graph.describe({*nodes, *self._graph.feeders(nodes), *outputs})

        scripts: dict[str, Facts] = {}
        for node, asset in sorted(self._graph.describe(nodes).items()):
            if not asset.facts.script:
                continue
            if self._readings + len(scripts) < MAX_READINGS:
                scripts[asset.facts.script.id] = asset.facts
            else:
                self._change.skipped.add(node)
        self._readings += len(scripts)
        return list(scripts.values())

    def _read(self, reader: Facts) -> dict[str, TableSchema]:
        """Notes what becomes of the script, and returns the schemas that it now makes."""
        script = reader.script
        assert script
        if script.id not in self._before:
            stored = StoredLookups(self._graph.describe, reader)
            self._before[script.id] = _unchanged.of(script, stored)
        reading = self._before[script.id]
        before = {step.node: step for step in reading.steps}
        changed = StoredLookups(self._graph.describe, reader, self._schemas)
        after = (
            reading.steps if reading.holds_for(script, changed) else trace(script, changed).steps
        )
        outcomes = self._outcomes[script.id] = [
            compare(
                script, before.get(step.node), step, self._change.altered, renamed=self._renamed
            )
            for step in after
        ]
        made = {}
        targets = self._graph.describe([outcome.step.target for outcome in outcomes])
        for outcome in outcomes:
            step, target = outcome.step, targets.get(outcome.step.target)
            decides = target and (target.facts.maker == script.id or step.kind == "result")
            if target and decides and step.schema and step.target not in self._change.origins:
                made[step.target] = _with_known_types(step.schema, target.facts.schema)
        return made


def _with_known_types(schema: TableSchema, before: TableSchema | None) -> TableSchema:
    """A broken column loses its type. That is no news to readers, who are blocked anyway."""
    types = {column.name: column.dtype for column in before.columns} if before else {}
    columns = (
        Column(column.name, types.get(column.name, UNKNOWN)) if column.dtype == UNKNOWN else column
        for column in schema.columns
    )
    return structs.replace(schema, columns=tuple(columns))
