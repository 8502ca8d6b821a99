"""What breaks if one field is dropped, renamed or retyped, or its values change."""

from datetime import datetime

from msgspec import structs

from nistor import ids
from nistor.answers.lineage import assets
from nistor.answers.lineage.columns import leaves_named, stored_columns
from nistor.answers.lineage.published import PublishedGraph
from nistor.answers.lineage.walk import DEFAULT_MAX_NODES, Edge
from nistor.answers.usage.readers import count_one_offs
from nistor.errors import InputError
from nistor.history.past import Past
from nistor.history.timeline import answer_as_of
from nistor.impact import blind_spots
from nistor.impact.blind_spots import BlindSpot
from nistor.impact.field_change import FieldChange
from nistor.impact.judge import judge
from nistor.impact.simulate import MAX_READINGS, simulate
from nistor.impact.verdicts import VERDICTS, NodeVerdict
from nistor.sql.types import parse_type, print_type
from nistor.store.database import Database, Generation

_TIMEOUT = 120  # the engine works inside the read


class ColumnImpact(FieldChange, frozen=True, kw_only=True):
    affected_nodes: list[NodeVerdict]
    edges: list[Edge]  # between the asked node and those listed
    summary: dict[str, int]
    blind_spots: list[BlindSpot]
    truncated: bool
    generation: int
    # Those that query history shows to have read the field. They get no verdict.
    one_off_queries: int = 0


def column_impact(
    database: Database,
    asked: FieldChange,
    base_url: str = "",
    max_nodes: int = DEFAULT_MAX_NODES,
    as_of: datetime | None = None,
) -> ColumnImpact:
    asked.validate()
    return answer_as_of(
        database, as_of, lambda graph: _answer(graph, asked, base_url, max_nodes), _TIMEOUT
    )


def _answer(graph: Generation, asked: FieldChange, base_url: str, max_nodes: int) -> ColumnImpact:
    leaves = leaves_named(graph, asked.node_id, asked.column_name)
    if asked.change == "retype":
        assumed = "INT64" if leaves[0].type.startswith("STRING") else "STRING"
        asked = structs.replace(asked, new_type=print_type(parse_type(asked.new_type or assumed)))
    if asked.new_name:
        _require_free(graph, asked, asked.new_name)
    published = PublishedGraph(graph)
    change = simulate(published, asked, frozenset(leaf.name for leaf in leaves))
    verdicts, spots = judge(change, published)
    spots = blind_spots.everywhere(assets.health(graph)) + spots
    tables = [asked.node_id, *(node.id for node in verdicts)]
    for table, asset in published.describe(tables).items():
        spots += blind_spots.unread(table, asset.facts.uncalled)
    if change.skipped:
        message = f"only {MAX_READINGS:,} scripts were read again; the rest are `unknown`"
        spots.append(BlindSpot("size_limit", message))
    if len(verdicts) > max_nodes:
        spots.append(blind_spots.cut_by_size(max_nodes, len(verdicts)))
    listed = {asked.node_id, *(node.id for node in verdicts[:max_nodes])}
    # They are kept only as they are now.
    is_past = isinstance(graph, Past)
    one_offs = 0 if is_past else count_one_offs(graph, asked.node_id, asked.column_name)
    return ColumnImpact(
        **structs.asdict(asked),
        affected_nodes=[
            structs.replace(node, url=base_url + ids.console_path(node.id))
            for node in verdicts[:max_nodes]
        ],
        edges=[Edge(r.source, r.id) for r in sorted(published.readers(listed)) if r.id in listed],
        summary={
            verdict: sum(node.verdict == verdict for node in verdicts) for verdict in VERDICTS
        },
        blind_spots=spots,
        truncated=len(verdicts) > max_nodes,
        generation=graph.number,
        one_off_queries=one_offs,
    )


def _require_free(graph: Generation, asked: FieldChange, new_name: str) -> None:
    parent, dot, _ = asked.column_name.rpartition(".")
    path = parent + dot + new_name
    for column in stored_columns(graph, [asked.node_id])[asked.node_id]:
        if ids.is_within(column.name, path) and not ids.is_within(column.name, asked.column_name):
            raise InputError(f"new_name: {asked.node_id} has {column.name} already")
