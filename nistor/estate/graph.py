"""The questions that impact asks of an estate's graph, and their answers from memory."""

from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple, Protocol

from msgspec import Struct

from nistor.estate.facts import Described, Facts
from nistor.estate.nodes import build_edges, describe, feeds
from nistor.estate.plan import Plan
from nistor.model import PROCESS_TYPES, Routine, TableSchema


class Reader(NamedTuple):
    source: str
    id: str
    starred: bool
    traced: bool
    unread: bool  # it has a blind spot, most often SQL that was not understood


class Flow(NamedTuple):
    via: str
    target: str
    path: str
    line: int | None


class Influence(NamedTuple):
    via: str
    target: str
    paths: Collection[str]  # none if it decides the rows
    clauses: Collection[str]


class Mention(NamedTuple):
    via: str
    path: str
    clause: str
    line: int


class Uses(Struct):
    flows: list[Flow] = []
    influences: list[Influence] = []
    mentions: list[Mention] = []


class Graph(Protocol):
    """An estate in memory, or the published one in Neo4j."""

    def feeders(self, targets: Collection[str]) -> list[str]: ...

    def readers(self, sources: Collection[str]) -> list[Reader]: ...

    def uses(self, columns: Collection[str]) -> dict[str, Uses]:
        """By column id. A column that nothing uses may be left out."""

    def describe(self, ids: Collection[str]) -> dict[str, Described]:
        """An id that does not exist is left out."""


class StoredLookups:
    """Gives a script what the estate's lookup gave it, but for the schemas that are replaced."""

    def __init__(
        self,
        describe: Callable[[Collection[str]], dict[str, Described]],
        reader: Facts,
        replaced: Mapping[str, TableSchema] = frozendict(),
    ) -> None:
        self._describe = describe
        self._reader = reader
        self._replaced = replaced

    def table(self, name: str) -> TableSchema | None:
        table = self._reader.meant.get(name, name)
        asset = self._describe([table]).get(table)
        if not (asset and asset.facts.schema):
            return None
        if self._reader.script and asset.facts.maker == self._reader.script.id:
            return asset.facts.declared
        return self._replaced.get(table, asset.facts.schema)

    def routine(self, name: str) -> Routine | None:
        return next((routine for routine in self._reader.routines if routine.name == name), None)


class PlannedGraph:
    """Builds only the nodes that it is asked about."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._described: dict[str, Described] = {}
        self._built: set[str] = set()
        self._uses: dict[str, Uses] = {}
        self._readers: dict[str, list[tuple[str, bool, bool]]] = {}
        for asset_id in plan.nodes:
            for edge in feeds(plan, asset_id):
                reader = (asset_id, edge.starred, edge.traced)
                self._readers.setdefault(edge.source, []).append(reader)

    def feeders(self, targets: Collection[str]) -> list[str]:
        return sorted({edge.source for node in targets for edge in feeds(self._plan, node)})

    def readers(self, sources: Collection[str]) -> list[Reader]:
        return [
            Reader(source, reader, starred, traced, bool(self._describe(reader).gaps))
            for source in sources
            for reader, starred, traced in self._readers.get(source, ())
        ]

    def uses(self, columns: Collection[str]) -> dict[str, Uses]:
        tables = {column.rpartition("#")[0] for column in columns}
        readers = {reader.id for reader in self.readers(tables)}
        processes = [reader for reader in readers if self._describe(reader).type in PROCESS_TYPES]
        writers = [
            self._plan.outline(ref).node
            for t in tables
            if t in self._plan.nodes
            for ref in self._plan.nodes[t].writers
        ]
        for asset_id in sorted(
            {*tables, *writers, *readers, *(r.id for r in self.readers(processes))}
        ):
            if asset_id in self._plan.nodes and asset_id not in self._built:
                self._build(asset_id)
        return {column: self._uses[column] for column in columns if column in self._uses}

    def describe(self, ids: Collection[str]) -> dict[str, Described]:
        return {id_: self._describe(id_) for id_ in ids if id_ in self._plan.nodes}

    def _describe(self, asset_id: str) -> Described:
        if asset_id not in self._described:
            self._described[asset_id] = describe(self._plan, asset_id)
        return self._described[asset_id]

    def _build(self, asset_id: str) -> None:
        self._built.add(asset_id)
        edges = build_edges(self._plan, self._describe(asset_id))
        paths = {column.column: column.path for column in edges.has_column}
        for edge in edges.derives:
            self._of(edge.source).flows.append(
                Flow(edge.via, asset_id, paths[edge.target], edge.line)
            )
        for side in edges.influences:
            influence = Influence(side.via, asset_id, side.columns, side.clauses)
            self._of(side.source).influences.append(influence)
        for named in edges.named_by:
            places = zip(named.paths, named.clauses, named.lines, strict=True)
            self._of(named.source).mentions += [Mention(asset_id, *place) for place in places]

    def _of(self, column: str) -> Uses:
        return self._uses.setdefault(column, Uses())
