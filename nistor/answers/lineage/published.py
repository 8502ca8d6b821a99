"""The published graph, as `impact` asks about it."""

from collections.abc import Collection

from nistor.answers.lineage import assets
from nistor.estate.facts import Described
from nistor.estate.graph import Flow, Influence, Mention, Reader, Uses
from nistor.store.database import Generation


class PublishedGraph:
    """Cypher finds the part of the estate that a change can reach."""

    def __init__(self, graph: Generation) -> None:
        self._graph = graph
        self._described: dict[str, Described | None] = {}
        self._readers: dict[str, list[Reader]] = {}

    def readers(self, sources: Collection[str]) -> list[Reader]:
        if missing := [id_ for id_ in dict.fromkeys(sources) if id_ not in self._readers]:
            rows = self._graph.value("read/readers", ids=missing)
            self._readers |= {id_: [] for id_ in missing}
            for reader in map(Reader._make, rows):
                self._readers[reader.source].append(reader)
        return [reader for source in sources for reader in self._readers[source]]

    def feeders(self, targets: Collection[str]) -> list[str]:
        return self._graph.value("read/feeders", ids=list(targets)) if targets else []

    def uses(self, columns: Collection[str]) -> dict[str, Uses]:
        rows = self._graph.value("read/column_uses", ids=list(columns)) if columns else []
        return {
            column: Uses(
                [Flow(*flow) for flow in flows],
                [Influence(*influence) for influence in influences],
                [Mention(via, *use) for via, *lists in named for use in zip(*lists, strict=True)],
            )
            for column, flows, influences, named in rows
        }

    def describe(self, ids: Collection[str]) -> dict[str, Described]:
        if missing := [id_ for id_ in ids if id_ not in self._described]:
            self._described |= dict.fromkeys(missing) | assets.load(self._graph, missing)
        return {id_: found for id_ in ids if (found := self._described[id_])}
