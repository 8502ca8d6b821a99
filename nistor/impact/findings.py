"""Collects verdicts with their evidence, and spreads them downstream."""

from collections.abc import Iterable

from msgspec import Struct

from nistor import ids
from nistor.estate.graph import Graph
from nistor.impact import fields
from nistor.impact.verdicts import VERDICTS, Evidence, NodeVerdict, Verdict, gravest_first, usage_of
from nistor.model import Script

MAX_EVIDENCE = 20


class _Finding(Struct):
    evidence: dict[Evidence, None] = {}
    inherited: bool = True


class Findings:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._found: dict[Verdict, dict[str, _Finding]] = {verdict: {} for verdict in VERDICTS}
        self._columns: dict[str, set[str]] = {}

    def add(
        self, verdict: Verdict, node: str, evidence: Iterable[Evidence], *, inherited: bool = False
    ) -> None:
        finding = self._found[verdict].setdefault(node, _Finding())
        finding.evidence |= dict.fromkeys(evidence)
        finding.inherited &= inherited

    def add_columns(self, nodes: Iterable[str], paths: Iterable[str]) -> None:
        for node in nodes:
            self._columns.setdefault(node, set()).update(paths)

    def having(self, verdict: Verdict) -> set[str]:
        return set(self._found[verdict])

    def spread(
        self,
        starts: set[str],
        verdict: Verdict,
        reason: str,
        stop_at: set[str],
        *,
        by_field: bool = False,
    ) -> None:
        """Gives the verdict to all that is downstream of `starts`, short of `stop_at`.

        With `by_field` it passes only from field to field, and is each user's own.
        """
        seen: dict[str, fields.Fields] = {}
        frontier = starts
        while frontier:
            scripts = self._scripts_by_field(frontier)
            wave = {n: self._fields(verdict, n) if n in scripts else None for n in frontier}
            wave = {n: hit for n, hit in wave.items() if n not in seen or seen[n] != hit}
            seen |= wave
            sources = [node for node in wave if node in scripts or not by_field]
            readers = [r for r in self._graph.readers(sources) if r.id not in stop_at]
            scripts = self._scripts_by_field({reader.id for reader in readers})
            frontier = set()
            for reader in readers:
                source, script = reader.source, scripts.get(reader.id)
                found = [Evidence(f"{source} feeds it, and {reason}", subject=source)]
                if script and ids.is_table(source):
                    found = [Evidence.at_table(script, found[0].message, source)]
                elif script and reader.traced:
                    if source in script.depends_on:  # a tile that was not read may use it
                        self.add("unknown", reader.id, found, inherited=True)
                    found = [*fields.uses_of(script, source, wave[source], reason)]
                elif by_field:
                    # It does not say which of the fields it uses.
                    self.add("unknown", reader.id, found, inherited=True)
                    continue
                if found:
                    self.add(verdict, reader.id, found, inherited=not by_field)
                    frontier.add(reader.id)

    def _scripts_by_field(self, nodes: set[str]) -> dict[str, Script]:
        described = self._graph.describe([node for node in nodes if not ids.is_table(node)])
        scripts = ((node, asset.facts.script) for node, asset in described.items())
        return {node: script for node, script in scripts if script and script.by_field}

    def _fields(self, verdict: Verdict, node: str) -> fields.Fields:
        finding = self._found[verdict].get(node)
        return fields.named_in(finding.evidence) if finding else None

    def verdicts(self, not_changed: set[str]) -> list[NodeVerdict]:
        """Gravest first. For the nodes in `not_changed`, `changes` is not worth saying."""
        gravest = {
            node: verdict
            for verdict in reversed(VERDICTS)
            for node in self._found[verdict]
            if verdict != "changes" or node not in not_changed
        }
        listed = []
        for node, asset in self._graph.describe(gravest).items():
            finding = self._found[gravest[node]][node]
            evidence = sorted(finding.evidence, key=lambda e: (not e.line, e.line or 0, e.message))
            hit = {name for each in evidence for name in each.fields or ()}
            listed.append(
                NodeVerdict(
                    id=node,
                    type=asset.type,
                    name=asset.name,
                    verdict=gravest[node],
                    columns=sorted(hit.union(self._columns.get(node, ()))),
                    evidence=evidence[:MAX_EVIDENCE],
                    owners=asset.facts.owners,
                    inherited=finding.inherited,
                    usage=usage_of(asset),
                )
            )
        return sorted(listed, key=gravest_first)
