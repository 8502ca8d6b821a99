"""Look-ups that the graph has no edges for. Each is stored as JSON on the `Graph` node."""

from collections import defaultdict
from typing import Literal

import msgspec
from msgspec import Struct

from nistor.estate.plan import Plan, routine_homes
from nistor.estate.steps import problems_of
from nistor.store.database import Generation

Part = Literal["routines", "referrers", "diagnosed"]


class RoutineUse(Struct, frozen=True):
    """A function or procedure, and the nodes whose SQL calls it."""

    name: str
    file: str | None
    callers: list[str]


def directory(plan: Plan) -> dict[Part, str]:
    callers, referrers = defaultdict(list), defaultdict(set)
    diagnosed = {}
    for node_id in sorted(plan.nodes):
        if own := plan.nodes[node_id].own:
            outline = plan.outline(own)
            for name in outline.calls:
                callers[name].append(node_id)
            for problem in problems_of(plan.estate.scripts[own[0]], outline.diagnostics):
                diagnosed[file_and_line(problem.file, problem.line)] = node_id
        if asset := plan.estate.assets.get(node_id):
            for key in asset.foreign_keys:
                referrers[key.table].add(node_id)
    files = {name: file for name, (_, file) in routine_homes(plan.estate).items()}
    routines = [RoutineUse(n, files.get(n), callers[n]) for n in sorted({*files, *callers})]
    parts: dict[Part, object] = {
        "routines": routines,
        "referrers": referrers,
        "diagnosed": diagnosed,
    }
    return {
        part: msgspec.json.encode(found, order="sorted").decode() for part, found in parts.items()
    }


def file_and_line(file: str | None, line: int | None) -> str:
    return f"{file}:{line}" if line else file or ""


def routines(graph: Generation) -> list[RoutineUse]:
    return _stored(graph, "routines", list[RoutineUse])


def referrers(graph: Generation, table: str) -> list[str]:
    """The tables with a foreign key to this one."""
    return _stored(graph, "referrers", dict[str, list[str]]).get(table, [])


def diagnosed(graph: Generation) -> dict[str, str]:
    """By the `file_and_line` of a diagnostic, a node whose SQL has it."""
    return _stored(graph, "diagnosed", dict[str, str])


def _stored[T](graph: Generation, part: Part, shape: type[T]) -> T:
    text = graph.value("read/directory", part=part)
    return msgspec.json.decode(text, type=shape) if text else shape()
