"""The steps that a column's value takes inside a script: temp tables, CTEs and variables.

The graph joins a script's inputs straight to what it writes, so the script is read again.
"""

from collections.abc import Collection, Iterable

from msgspec import Struct

from nistor.answers.lineage.published import PublishedGraph
from nistor.estate.facts import Described
from nistor.estate.graph import StoredLookups
from nistor.estate.templated import OwnTables
from nistor.model import Script
from nistor.sql.analysis.inner_graph import InnerGraph
from nistor.sql.analyze import analyze
from nistor.sql.result import Input, Schemas
from nistor.store.database import Generation

MAX_CHARACTERS = 100_000  # of all the SQL that is read for one answer

Written = tuple[str, str, str]  # the node with the SQL, the table that it writes, and the column


class InnerStep(Struct, frozen=True):
    holder: str
    kind: str
    column_name: str
    expression: str | None


def inner_steps(
    graph: Generation, wanted: Collection[Written]
) -> dict[Written, list[InnerStep] | None]:
    """From the written column back to its sources. None where the SQL was past the limit."""
    published = PublishedGraph(graph)
    found: dict[Written, list[InnerStep] | None] = {}
    room = MAX_CHARACTERS
    for node in published.describe(list(dict.fromkeys(via for via, _, _ in wanted))).values():
        script, asked = node.facts.script, [each for each in wanted if each[0] == node.id]
        if script is None or script.by_field:
            continue
        if len(script.sql) > room:
            found |= dict.fromkeys(asked)
            continue
        room -= len(script.sql)
        found |= _within(node, script, StoredLookups(published.describe, node.facts), asked)
    return found


def _within(
    node: Described, script: Script, schemas: Schemas, asked: list[Written]
) -> dict[Written, list[InnerStep]]:
    inner = InnerGraph()
    analysis = analyze(
        script.sql,
        OwnTables(script, schemas),
        default_project=script.default_project,
        default_dataset=script.default_dataset,
        outputs=script.outputs,
        inner_graph=inner,
    )
    found = {}
    for write in analysis.writes:
        table = node.id if write.kind == "result" else node.facts.meant.get(write.name, write.name)
        for column in write.columns:
            written = next((w for w in asked if w[1:] == (table, column.path)), None)
            if written and (steps := _behind(inner, column.inputs)):
                last = InnerStep(table, "table", column.path, column.expression)
                found[written] = [last, *steps]
    return found


def _behind(inner: InnerGraph, inputs: Iterable[Input]) -> list[InnerStep]:
    steps: dict[tuple[str, str], InnerStep] = {}
    pending = sorted(inputs)
    for each in pending:
        holder = inner.objects.get(each.table)
        leaf = holder.leaves.get(each.path) if holder else None
        if holder and leaf and (each.table, each.path) not in steps:
            step = InnerStep(holder.name, holder.kind, each.path, leaf.expression)
            steps[each.table, each.path] = step
            pending += sorted(leaf.inputs)
    return list(steps.values())
