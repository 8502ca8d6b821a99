"""Impact answers as CSV for a spreadsheet, or as a Mermaid diagram for a document."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

from nistor.answers.impact.column import ColumnImpact
from nistor.answers.impact.node import NodeImpact
from nistor.answers.impact.people import Contacts, UserIndex
from nistor.answers.text import explained
from nistor.answers.writes.evidence import ImpactNode
from nistor.impact.blind_spots import BlindSpot

_COLUMNS = ("id", "type", "name", "depth", "url", "rules")
_EVIDENCE_COLUMNS = (
    "first_write_at",
    "writes_since",
    "rows_written",
    "confirmed_from_origin",
    "took_in",
    "may_be_short",
    "rebuild_step",
)
_COLOURS = {"fails": "#fecaca", "blocked": "#fed7aa", "unknown": "#e5e7eb", "changes": "#fef08a"}


def as_csv(impact: NodeImpact) -> str:
    """A row for each node, then one for each blind spot, so that a partial list looks partial."""
    rules: dict[str, list[str]] = {}
    for rule in impact.rules:
        for target in rule.targets:
            rules.setdefault(target, []).append(rule.name)
    steps = {node_id: step for step, node_id in enumerate(impact.rebuild_order or (), 1)}
    header = (*_COLUMNS, *(_EVIDENCE_COLUMNS if impact.window else ()), "owners", "subscribers")
    subscribers = _subscribers(impact)
    rows: list[tuple[object, ...]] = [header]
    for node in impact.affected_nodes:
        names = "; ".join(rules.get(node.id, ()))
        evidence = _evidence_cells(node, steps.get(node.id)) if impact.window else ()
        people = ("; ".join(node.owners), "; ".join(subscribers.get(node.id, ())))
        rows.append(
            (node.id, node.type, node.name, node.depth, node.url, names, *evidence, *people)
        )
    notes = [impact.window.note] if impact.window and impact.window.note else []
    blanks = [""] * (len(header) - 3)
    rows += [("", "blind_spot", spot, *blanks) for spot in (*impact.blind_spots, *notes)]
    return csv_of(rows)


def _subscribers(impact: NodeImpact) -> dict[str, list[str]]:
    """By node, those to tell who do not own it."""
    people = UserIndex(person.name for person in impact.people)
    owned = {
        (node.id, name)
        for node in impact.affected_nodes
        for owner in node.owners
        for name in people.resolve_name(owner)
    }
    found: dict[str, list[str]] = {}
    for person in impact.people:
        for node_id in person.node_ids:
            if (node_id, person.name) not in owned:
                found.setdefault(node_id, []).append(person.name)
    return found


def format_contacts_csv(contacts: Contacts) -> str:
    """Return a row for each person, one for the unowned nodes, and one for each blind spot."""
    rows = [("type", "name", "node_ids")]
    rows += [("person", person.name, "; ".join(person.node_ids)) for person in contacts.people]
    if contacts.unowned:
        rows.append(("unowned", "", "; ".join(contacts.unowned)))
    rows += [("blind_spot", str(spot), "") for spot in contacts.blind_spots]
    return csv_of(rows)


def _evidence_cells(node: ImpactNode, step: int | None) -> list[object]:
    """What was not measured is an empty cell."""
    values = (
        node.first_write_at and node.first_write_at.isoformat(),
        node.writes_since,
        node.rows_written,
        node.confirmed_from_origin,
        node.took_in,
        "; ".join(node.may_be_short),
        step,
    )
    return ["" if value is None else value for value in values]


def as_mermaid(impact: NodeImpact) -> str:
    node_ids = [impact.node_id, *(node.id for node in impact.affected_nodes)]
    keys = {node_id: f"n{number}" for number, node_id in enumerate(node_ids)}
    lines = ["flowchart LR", *(f'{key}["{label(node_id)}"]' for node_id, key in keys.items())]
    lines += [
        f"{keys[edge.source]} {'-.->' if edge.rule else '-->'} {keys[edge.target]}"
        for edge in impact.edges
    ]
    lines += spots_box(impact.blind_spots)
    lines.append("style n0 stroke-width:3px")
    lines += [f"style {keys[table]} stroke:#c00" for table in impact.rebuild_order or ()]
    return "\n    ".join(lines) + "\n"


def csv_of(rows: Iterable[Iterable[object]]) -> str:
    output = io.StringIO()
    csv.writer(output).writerows([_cell(str(value)) for value in row] for row in rows)
    return output.getvalue()


def spots_box(spots: Sequence[BlindSpot]) -> list[str]:
    lines = "<br>".join(label(str(spot)) for spot in spots)
    return [f'blind_spots>"Blind spots:<br>{lines}"]'] if spots else []


def _cell(text: str) -> str:
    """A spreadsheet runs a cell that starts like a formula."""
    return f"'{text}" if re.match(r"[\t\r\n]|\s*[=+\-@]", text) else text


def label(text: str) -> str:
    return re.sub(r"[^\w .,:@*/()-]", lambda match: f"#{ord(match[0])};", text)


def verdicts_as_csv(impact: ColumnImpact) -> str:
    rows: list[tuple[object, ...]] = [("id", "type", "verdict", "columns", "evidence", "owners")]
    rows += [
        (
            node.id,
            node.type,
            node.verdict,
            *(
                "; ".join(items)
                for items in (node.columns, map(explained, node.evidence), node.owners)
            ),
        )
        for node in impact.affected_nodes
    ]
    return csv_of([*rows, *(("", "blind_spot", "", "", spot, "") for spot in impact.blind_spots)])


def verdicts_as_mermaid(impact: ColumnImpact) -> str:
    keys = {node.id: f"n{number}" for number, node in enumerate(impact.affected_nodes, 1)}
    keys[impact.node_id] = "n0"
    lines = [
        "flowchart LR",
        f'n0["{label(f"{impact.change} {impact.node_id}.{impact.column_name}")}"]',
    ]
    for node in impact.affected_nodes:
        lines.append(f'{keys[node.id]}["{label(node.id)}<br>{node.verdict}"]:::{node.verdict}')
    lines += [f"{keys[edge.source]} --> {keys[edge.target]}" for edge in impact.edges]
    lines += spots_box(impact.blind_spots)
    lines += [f"classDef {verdict} fill:{fill},color:#111" for verdict, fill in _COLOURS.items()]
    return "\n    ".join(lines) + "\n"
