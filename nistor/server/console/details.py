"""A node's Details tab: its SQL, with the lines that diagnostics name, and its neighbours."""

from typing import Any, NamedTuple

from nistor.answers.lineage import assets
from nistor.answers.lineage.walk import DIRECTIONS, MAX_NODES, WalkOptions, dependencies
from nistor.compiler.directory import file_and_line
from nistor.model import Script
from nistor.server.console.render import page_of
from nistor.server.console.view import View
from nistor.store.database import Generation

_FIRST_LINES = 5000
_AROUND_FAULT = 10
_NEIGHBOURS = 50


class Line(NamedTuple):
    number: int  # in its file
    text: str
    fault: str | None  # the place of a diagnostic, which links lead to


class Listing(NamedTuple):
    lines: list[Line]
    total: int


def details(graph: Generation, node_id: str, view: View) -> dict[str, Any]:
    facts = assets.get(graph, node_id).facts
    places = {file_and_line(problem.file, problem.line) for problem in facts.diagnostics}
    sql = _listing(facts.script, places) if facts.script and facts.script.sql.strip() else None
    neighbours = {}
    for side, way in DIRECTIONS.items():
        nodes = dependencies(graph, node_id, way, WalkOptions(1, max_nodes=MAX_NODES)).nodes
        matching = [node for node in nodes if view.q.lower() in f"{node.id} {node.name}".lower()]
        neighbours[side] = page_of(matching, view.page_on(side), _NEIGHBOURS)
    diagnosed = {line.fault: node_id for line in sql.lines if line.fault} if sql else {}
    return {"sql": sql, "diagnosed": diagnosed, "neighbours": neighbours}


def _listing(script: Script, places: set[str]) -> Listing:
    """Of a very long script, the start and the lines around each diagnostic."""
    lines, unseen, shown = [], set(places), set(range(_FIRST_LINES))
    for index, text in enumerate(script.sql.rstrip().split("\n")):
        file, number = script.origin(script.file_line(index + 1))
        here = file_and_line(file or script.id, number)
        lines.append(Line(number or index + 1, text.rstrip(), here if here in unseen else None))
        if here in unseen:  # a loop in a template repeats its lines
            unseen.remove(here)
            shown.update(range(index - _AROUND_FAULT, index + _AROUND_FAULT + 1))
    return Listing([line for index, line in enumerate(lines) if index in shown], len(lines))
