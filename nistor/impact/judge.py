"""Gives every consumer of a change its verdict.

The API and the pre-merge check share this. Each has the engine read again the SQL whose inputs
change shape, and hands over the outcomes. The judge adds what only the edges can tell: consumers
without SQL, values that flow on, and all that lies downstream of a failure.
"""

from collections.abc import Collection, Iterable, Mapping

from msgspec import Struct

from nistor import ids
from nistor.estate.graph import Graph, Reader, Uses
from nistor.estate.schemas import PathIndex
from nistor.impact import blind_spots, fields
from nistor.impact.blind_spots import BlindSpot
from nistor.impact.findings import Findings
from nistor.impact.outcome import Outcome
from nistor.impact.schema_diff import SchemaDiff
from nistor.impact.verdicts import Evidence, NodeVerdict, Verdict
from nistor.model import Script

Paths = dict[str, set[str]]  # by table

_NAMES_SHOWN = 5


class Change(Struct):
    """A change, and what the engine has found that it does."""

    # The tables whose columns were changed from outside SQL. A failing writer does not block them.
    origins: set[str] = set()
    # The nodes that the change itself edits.
    edited: set[str] = set()
    # Those of them whose rows or values the edit can change, if that is to be said.
    recomputed: set[str] = set()
    # The node that makes each table whose shape it edits. No other writer blocks that table.
    makers: dict[str, str] = {}
    altered: dict[str, SchemaDiff] = {}
    revalued: Paths = {}
    other_rows: set[str] = set()  # the tables that get them, beside what the outcomes show
    # The tables that lose a column which their schema never listed.
    unlisted: set[str] = set()
    # The tables that had columns nobody listed, and now have only listed ones.
    narrowed: set[str] = set()
    outcomes: list[Outcome] = []
    # What is known of nodes beside the outcomes, as that they read a removed table.
    findings: list[tuple[Verdict, str, Evidence]] = []
    # Nodes that would have had to be read again, past a limit.
    skipped: set[str] = set()


def judge(change: Change, graph: Graph) -> tuple[list[NodeVerdict], list[BlindSpot]]:
    return _Judge(change, graph).run()


class _Judge:
    def __init__(self, change: Change, graph: Graph) -> None:
        self._change = change
        self._graph = graph
        self._findings = Findings(graph)
        self._revalued: Paths = {table: set(paths) for table, paths in change.revalued.items()}
        self._other_rows = set(change.other_rows)
        self._unread: set[str] = set()

    def run(self) -> tuple[list[NodeVerdict], list[BlindSpot]]:
        change, findings = self._change, self._findings
        for outcome in change.outcomes:
            self._take(outcome)
        for verdict, node, evidence in change.findings:
            findings.add(verdict, node, [evidence])
        self._removed_columns()
        self._changed_fields()
        findings.spread(findings.having("fails"), "fails", "fails", change.origins, by_field=True)
        self._block()
        self._follow_values()
        self._doubt_readers()
        findings.spread(self._other_rows, "changes", "its rows change", change.origins)
        findings.spread(findings.having("unknown"), "unknown", "may be affected", change.origins)
        verdicts = findings.verdicts((change.origins | change.edited) - change.recomputed)
        spots = [
            spot
            for node, asset in sorted(
                self._graph.describe(self._unread | {v.id for v in verdicts}).items()
            )
            for spot in blind_spots.unread(node, asset.gaps)
        ]
        return verdicts, spots

    def _take(self, outcome: Outcome) -> None:
        step = outcome.step
        nodes = {step.node, step.target}
        diff = self._change.altered.get(step.target) if step.schema else None
        altered = diff.paths if diff and step.target not in self._change.origins else set()
        self._findings.add_columns(nodes, altered | outcome.revalued)
        # A table of unknown schema cannot have had the name too, or the SQL was ambiguous before.
        lost = [e for table, e in outcome.rebound if self._is_open(table) and self._goes(e.subject)]
        if faults := outcome.faults + (lost if step.node not in self._change.edited else []):
            self._findings.add("fails", step.node, faults)
            return
        if doubts := outcome.doubts + lost:
            self._findings.add("unknown", step.node, doubts)
        self._revalued.setdefault(step.target, set()).update(outcome.revalued)
        if outcome.rows:
            self._other_rows.add(step.target)
        if message := _effects(outcome, diff if altered else None):
            touched = (c.line for c in step.columns if c.path in outcome.revalued)
            line = min(touched, default=step.line)
            for node in nodes:
                self._findings.add(
                    "changes", node, [Evidence.at(outcome.script, message, line, "select")]
                )

    def _is_open(self, table: str | None) -> bool:
        asset = self._graph.describe([table]).get(table) if table else None
        return asset is None or asset.facts.schema is None or asset.facts.schema.open

    def _goes(self, column: str | None) -> bool:
        return any(
            ids.is_within(f"{table}.{path}", column or "")
            for table, diff in self._change.altered.items()
            for path in diff.removed
        )

    def _removed_columns(self) -> None:
        """Judges the uses that the engine could not: those without SQL, or of an open table."""
        altered = self._change.altered
        removed = {table: _with_emptied_parents(shape.removed) for table, shape in altered.items()}
        for table, path, uses in self._uses(removed):
            message = f"it uses {table}.{path}, which goes away"
            for flow in uses.flows:
                self._findings.add_columns({flow.via, flow.target}, [flow.path])
            for via in {use.via for use in uses.flows} | {use.via for use in uses.influences}:
                if via.endswith("*"):
                    self._findings.add("changes", via, [Evidence(message, subject=path)])
                elif self._script(via) is None:
                    self._findings.add("fails", via, [Evidence(message, subject=path)])
            for use in uses.mentions if altered[table].open else ():
                is_the_change = use.clause == "alter" and table in self._change.unlisted
                if ids.is_within(use.path, path) and not is_the_change:
                    script = self._script(use.via)
                    evidence = Evidence.at(script, message, use.line, use.clause, use.path)
                    self._findings.add("fails", use.via, [evidence])

    def _changed_fields(self) -> None:
        """Judges a BI tool's uses of the fields that go, or that change type under a filter."""
        altered = {node: diff for node, diff in self._change.altered.items() if diff.takes_away}
        pairs = {(r.source, r.id) for r in self._graph.readers(altered)}
        for source, node in sorted(pairs | {(node, node) for node in altered}):
            script, diff = self._script(node), altered[source]
            if script is None or not script.fields:
                continue
            if gone := [*fields.uses_of(script, source, diff.removed, "goes away")]:
                self._findings.add("fails", node, gone)
            if doubts := [*fields.uses_of(script, source, diff.retyped, "changes type", "where")]:
                self._findings.add("unknown", node, doubts)

    def _block(self) -> None:
        spared = dict(self._change.makers)
        failing = {node for node in self._findings.having("fails") if not self._is_by_field(node)}
        while True:
            self._findings.spread(
                failing, "blocked", "cannot run", self._change.origins | {*spared}
            )
            stopped = self._stopped()
            if stopped.isdisjoint(spared.values()):
                return
            spared = {table: maker for table, maker in spared.items() if maker not in stopped}

    def _is_by_field(self, node: str) -> bool:
        script = self._script(node)
        return bool(script and script.by_field)

    def _stopped(self) -> set[str]:
        return self._findings.having("fails") | self._findings.having("blocked")

    def _follow_values(self) -> None:
        stopped = self._stopped()
        for table, diff in self._change.altered.items():
            self._revalued.setdefault(table, set()).update(diff.retyped)
        wave = {table: set(paths) for table, paths in self._revalued.items()}
        while wave := {table: paths for table, paths in wave.items() if table not in stopped}:
            reached: Paths = {}
            for table, path, uses in self._uses(wave):
                self._follow(table, path, uses, reached)
            wave = {t: paths - self._revalued.setdefault(t, set()) for t, paths in reached.items()}
            for table, paths in wave.items():
                self._revalued[table] |= paths

    def _follow(self, table: str, path: str, uses: Uses, reached: Paths) -> None:
        def note(via: str, target: str, paths: Iterable[str], effect: str, at: Evidence) -> None:
            message = f"{table}.{path} {effect}"
            evidence = Evidence.at(self._script(via), message, at.line, at.clause, path)
            reached.setdefault(target, set()).update(paths)
            self._findings.add_columns({via, target}, paths)
            for node in (via, target):
                self._findings.add("changes", node, [evidence])

        for flow in uses.flows:
            place = Evidence("", line=flow.line, clause="select")
            note(flow.via, flow.target, [flow.path], f"flows into {flow.path}", place)
        for side in uses.influences:
            lines = [
                m.line for m in uses.mentions if m.via == side.via and m.clause in side.clauses
            ]
            place = Evidence(
                "", line=min(lines, default=None), clause=min(side.clauses, default=None)
            )
            effect = f"shapes {_listed(side.paths)}" if side.paths else "decides its rows"
            note(side.via, side.target, side.paths, effect, place)
            if not side.paths:
                self._other_rows.add(side.target)

    def _doubt_readers(self) -> None:
        """Marks the readers of changed columns that may use them without an edge to show it."""
        changed = {table: set(paths) for table, paths in self._revalued.items()}
        for table, diff in self._change.altered.items():
            changed.setdefault(table, set()).update(diff.removed)
        tables = self._graph.describe(changed)
        unlisted = self._change.unlisted | {
            table
            for table, asset in tables.items()
            if table in self._change.origins
            and self._is_open(table)
            and not all(map(PathIndex(asset.facts.schema).under, changed[table]))
        }
        # Other values of the same types stop no reader, whichever columns it uses.
        keeps_shapes = not (
            self._change.narrowed or any(d.takes_away for d in self._change.altered.values())
        )
        for reader in self._graph.readers(
            [t for t in tables if changed[t] or t in self._change.altered]
        ):
            if reader.unread:
                self._unread.add(reader.id)
            at_risk = changed[reader.source] or reader.source in self._change.narrowed
            if at_risk and keeps_shapes and not (reader.traced or reader.unread):
                message = f"it reads {reader.source}, whose values change"
                self._findings.add("changes", reader.id, [Evidence(message, subject=reader.source)])
                self._other_rows.add(reader.id)
            elif at_risk and (doubts := self._doubts(reader, unlisted)):
                self._findings.add("unknown", reader.id, doubts)
        retyped = {t: d.retyped for t, d in self._change.altered.items() if t in unlisted}
        for table, path, uses in self._uses(retyped):
            message = f"the schema of {table} is not known, so its use of {path} was not checked"
            for use in uses.mentions:
                evidence = Evidence.at(self._script(use.via), message, use.line, use.clause, path)
                self._findings.add("unknown", use.via, [evidence])
        for node in self._change.skipped:
            self._findings.add("unknown", node, [Evidence("too much SQL depends on the field")])

    def _doubts(self, reader: Reader, unlisted: set[str]) -> list[Evidence]:
        table = reader.source
        if not (reader.unread or not reader.traced or table in unlisted):
            return []
        asset = self._graph.describe([reader.id])[reader.id]
        script = asset.facts.script
        if asset.gaps:
            return [
                Evidence.at_gap(script, f"it reads {table}, and {gap.message}", gap, table)
                for gap in asset.gaps
            ]
        if not reader.traced:
            return [Evidence(f"it reads {table}, and has no column lineage", subject=table)]
        vague = any(problem.code == "unresolved_column" for problem in asset.facts.diagnostics)
        if table in unlisted and (reader.starred or vague):
            message = f"it may use the field, as the schema of {table} is not known"
            return [Evidence.at_table(script, message, table)]
        return []

    def _uses(self, columns: Mapping[str, Collection[str]]) -> list[tuple[str, str, Uses]]:
        named = {
            ids.column_id(t, path): (t, path) for t, paths in columns.items() for path in paths
        }
        found = self._graph.uses(named)
        vias = {flow.via for uses in found.values() for flow in uses.flows}
        self._graph.describe(vias.union(i.via for uses in found.values() for i in uses.influences))
        return [(*named[column], uses) for column, uses in found.items()]

    def _script(self, node: str) -> Script | None:
        asset = self._graph.describe([node]).get(node)
        return asset.facts.script if asset else None


def _with_emptied_parents(paths: Collection[str]) -> set[str]:
    """A struct is a column of its own only once it is missing and something still names it."""
    found = set(paths)
    for path in paths:
        while path := path.rpartition(".")[0]:
            found |= {path, path.removesuffix("[]")}
    return found


def _effects(outcome: Outcome, diff: SchemaDiff | None) -> str:
    diff = diff or SchemaDiff()
    phrases = {
        "it loses {}": diff.removed,
        "it gains {}": diff.added,
        "it changes the type of {}": diff.retyped,
        "the values of {} change": outcome.revalued,
    }
    effects = [phrase.format(_listed(paths)) for phrase, paths in phrases.items() if paths]
    if outcome.rows:
        effects.append("its rows change")
    return "; ".join(effects)


def _listed(paths: Collection[str]) -> str:
    more = len(paths) - _NAMES_SHOWN
    return ", ".join(sorted(paths)[:_NAMES_SHOWN]) + (f" and {more} more" if more > 0 else "")
