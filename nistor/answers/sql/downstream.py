"""The verdicts downstream of SQL that replaces, alters or drops a published table."""

from msgspec import structs

from nistor.answers.lineage.published import PublishedGraph
from nistor.answers.sql.reading import Reading
from nistor.estate.edits import Edit, Edits
from nistor.estate.estate import Estate
from nistor.estate.facts import Described
from nistor.estate.graph import StoredLookups
from nistor.estate.reports import SourceReport, merge
from nistor.estate.schemas import PathIndex
from nistor.estate.steps import Step, trace
from nistor.impact.blind_spots import BlindSpot
from nistor.impact.judge import judge
from nistor.impact.simulate import with_schemas
from nistor.impact.verdicts import Evidence, NodeVerdict
from nistor.model import Asset, Report, Script


def verdicts_downstream(
    script: Script, reading: Reading, graph: PublishedGraph
) -> tuple[list[NodeVerdict], list[BlindSpot]]:
    steps = {
        step.target: step
        for step in reading.traced.steps
        if step.mode in ("replace", "alter") and step.kind != "result"
    }
    tables = graph.describe(steps)
    dropped = graph.describe(reading.traced.dropped.tables)
    if not (tables or dropped):
        return [], []
    change = with_schemas(graph, {t: schema for t in tables if (schema := steps[t].schema)})
    change.origins |= {*tables, *dropped}
    for reader in graph.readers([*dropped, *(t for t in tables if not steps[t].schema)]):
        is_gone = reader.source in dropped
        what = "is dropped" if is_gone else "is made by SQL that could not be read"
        evidence = Evidence(f"it reads {reader.source}, which {what}", subject=reader.source)
        change.findings.append(("fails" if is_gone else "unknown", reader.id, evidence))
    for table in (table for table in tables.values() if steps[table.id].mode == "replace"):
        edit = _edit(script, reading, steps[table.id], table, graph)
        kept = PathIndex(table.facts.schema)
        change.revalued[table.id] = {path for path in edit.columns if kept.under(path)}
        change.other_rows |= {table.id} if edit.rows else set()
    return judge(change, graph)


def _edit(
    script: Script, reading: Reading, step: Step, table: Described, graph: PublishedGraph
) -> Edit:
    """How the SQL differs from that which makes the table today. Without that, all may differ."""
    nodes = graph.describe([table.id, *graph.feeders([table.id])]).values()
    scripts = (node.facts for node in nodes if node.facts.script)
    maker = next((f for f in scripts if f.script and f.script.id == table.facts.maker), None)
    if not (maker and maker.script and reading.is_quick):
        return Edit(True, rows=True)
    lookups = StoredLookups(graph.describe, maker)
    before = next((s for s in trace(maker.script, lookups).steps if s.target == table.id), None)
    if before is None:
        return Edit(True, rows=True)
    schemas = filter(None, (*map(lookups.table, before.reads), *reading.known.tables.values()))
    assets = {s.name: Asset(s.name, s.kind, columns=s.columns) for s in schemas}
    routines = {r.name: r for r in (*maker.routines, *reading.known.routines.values()) if r}
    report = Report(tuple(assets.values()), (maker.script,), tuple(routines.values()))
    old = Estate(merge([SourceReport("sql", "sql", report)]))
    now = structs.replace(script, id=maker.script.id)
    return Edits(old, old.with_scripts([now])).of(maker.script, before, now, step)
