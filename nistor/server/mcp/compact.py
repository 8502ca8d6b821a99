"""Puts answers in a form small enough for an assistant's context, and says what that cost."""

from typing import Any

import msgspec
from msgspec import structs

from nistor import ids
from nistor.answers.impact.node import NodeImpact
from nistor.answers.impact.people import Person
from nistor.answers.lineage.column_walk import ColumnDependencies, ColumnTrace
from nistor.answers.lineage.columns import Columns
from nistor.answers.lineage.walk import Dependencies, Side, WalkOptions
from nistor.impact import blind_spots
from nistor.impact.blind_spots import BlindSpot

Answer = dict[str, Any]

DEFAULT_NODES = 200
DEFAULT_STEPS = 60  # a step of a column's path takes several times the room of a node
MAX_SPOTS = 25
_GAPS = {"untraced": "could not be traced", "partial": "is traced only in part"}


def shortened(answer: Answer, most: int) -> Answer:
    """Cuts each list to `most` entries, with a blind spot for each cut."""
    cut = {
        name: value
        for name, value in answer.items()
        if isinstance(value, list) and len(value) > most and name != "blind_spots"
    }
    spots = [size_limit(name, most, len(value)) for name, value in cut.items()]
    return answer | {
        **{name: value[:most] for name, value in cut.items()},
        "truncated": answer["truncated"] or bool(cut),
        "blind_spots": [*spots, *answer["blind_spots"]],
    }


def size_limit(name: str, shown: int, total: int | None = None) -> BlindSpot:
    of = f" of {total:,}" if total else ""
    return BlindSpot("size_limit", f"`{name}` lists only the first {shown:,}{of}; raise max_nodes")


def plain(answer: Answer) -> Answer:
    """As JSON values, with no nulls. The limits come first among the blind spots."""
    if spots := list(dict.fromkeys(answer.get("blind_spots", ()))):
        spots.sort(key=lambda spot: not spot.kind.endswith("_limit"))
        if len(spots) > MAX_SPOTS:
            more = f"{len(spots) - MAX_SPOTS:,} more blind spots are not listed"
            spots[MAX_SPOTS:] = [BlindSpot("size_limit", more)]
        answer = answer | {"blind_spots": spots}
    found: Answer = _without_nulls(msgspec.to_builtins(answer))
    # This null is an answer: it cannot be told.
    return {"valid": answer["valid"]} | found if "valid" in answer else found


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return [_without_nulls(item) for item in value] if isinstance(value, list | tuple) else value


def with_few_nodes_each(impact: NodeImpact, most: int) -> NodeImpact:
    """Everyone to tell stays, but with only those of their nodes that will be listed."""
    listed = {node.id for node in impact.affected_nodes[:most]}
    return structs.replace(
        impact,
        people=[Person(p.name, [n for n in p.node_ids if n in listed]) for p in impact.people],
        unowned=[node_id for node_id in impact.unowned if node_id in listed],
    )


def of_asset(
    node_id: str, kind: str, walks: dict[Side, Dependencies], options: WalkOptions
) -> Answer:
    answer: Answer = {"node_id": node_id, "type": kind}
    fed_by: dict[str, list[str]] = {}
    for edge in dict.fromkeys(edge for found in walks.values() for edge in found.edges):
        fed_by.setdefault(edge.target, []).append(edge.source)
    answer["fed_by"] = fed_by.get(node_id)
    spots = []
    for name, found in walks.items():
        answer[f"{name}_count"] = found.total
        answer[name] = [
            {"id": node.id, "type": node.type, "depth": node.depth, "fed_by": fed_by.get(node.id)}
            for node in found.nodes
        ]
        spots += found.blind_spots
        if found.more_beyond_depth:
            spots.append(blind_spots.cut_by_depth(options.max_depth))
    return answer | _ending(spots, any(side.truncated for side in walks.values()), found.generation)


def of_columns(found: Columns) -> Answer:
    kept = ("name", "type", "has_lineage", "status", "summary", "sources")
    return {
        "node_id": found.node_id,
        "columns": [{name: getattr(column, name) for name in kept} for column in found.columns],
        "schema_complete": found.schema_complete,
    } | _ending(found.blind_spots, False, found.generation)


def of_column(trace: ColumnTrace, options: WalkOptions) -> Answer:
    answer: Answer = {"node_id": trace.node_id, "column_name": trace.name}
    spots = [
        BlindSpot("unread_sql", f"{column} {_GAPS[status]}", node_id=table)
        for (table, column), status in trace.gaps.items()
    ]
    truncated = False
    for side, found in trace.sides.items():
        answer[side] = _steps(found, side)[: options.max_nodes]
        spots += found.blind_spots
        if found.truncated or len(found.edges) > options.max_nodes:
            truncated = True
            spots.append(size_limit(side, len(answer[side])))
        elif found.more_beyond_depth:
            spots.append(blind_spots.cut_by_depth(options.max_depth))
    return answer | _ending(spots, truncated, found.generation)


def _steps(found: ColumnDependencies, side: Side) -> list[Answer]:
    depths = {ids.column_id(c.node_id, c.column_name): c.depth for c in found.columns}
    steps = []
    for edge in found.edges:
        far = (edge.source, edge.source_column)
        if side == "downstream":
            far = (edge.target, edge.target_column)
        step = {"depth": depths.get(ids.column_id(*far), 0), **structs.asdict(edge)}
        steps.append({key: value for key, value in step.items() if key not in ("copy", "wrappers")})
    return sorted(steps, key=lambda step: step["depth"])


def _ending(spots: list[BlindSpot], truncated: bool, generation: int) -> Answer:
    return {"blind_spots": spots, "truncated": truncated, "generation": generation}
