"""Finds the columns that hold personal data without being flagged, and in what form."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct

from nistor import ids
from nistor.answers.lineage import assets
from nistor.answers.lineage.column_walk import details
from nistor.answers.lineage.columns import Source, leaves_named, stored_columns
from nistor.answers.lineage.walk import DEFAULT_MAX_NODES, WalkOptions, blind_spots_of, walk
from nistor.impact.blind_spots import BlindSpot
from nistor.sql.result import Form
from nistor.store.database import Generation

_MOST_SHOWN_FIRST = ("clear", "masked", "hashed")


class Exposure(Struct, frozen=True):
    node_id: str
    column_name: str
    depth: int
    flagged_sources: list[Source]
    form: Form


class PersonalData(Struct, frozen=True):
    flagged: list[Source]
    columns: list[Exposure]
    blind_spots: list[BlindSpot]
    truncated: bool
    generation: int


class _Edge(NamedTuple):
    target: str
    copy: bool
    disguise: Form | None
    is_traced: bool  # all of the target's sources are known


def unflagged_copies(
    graph: Generation, node_id: str | None = None, column_name: str | None = None
) -> PersonalData:
    """Starts from the flagged columns of the estate, of one asset or of one of its fields."""
    flagged = origins = graph.value("read/personal_columns")
    if node_id is not None:
        assets.get(graph, node_id)
        columns = (
            leaves_named(graph, node_id, column_name)
            if column_name
            else stored_columns(graph, [node_id]).get(node_id, [])
        )
        origins = [ids.column_id(node_id, c.name) for c in columns if c.personal_data]
    rows = sorted(graph.value("read/personal_data", ids=origins, flagged=flagged))
    kept = rows[:DEFAULT_MAX_NODES]
    forms = _forms(graph, origins, [*flagged, *(row[0] for row in rows)])
    known = details(graph, [*origins, *(row[0] for row in kept)])
    sources = {id_: Source(known[id_].node_id, known[id_].path) for id_ in sorted(origins)}
    tables = [source.node_id for source in sources.values()]
    return PersonalData(
        flagged=list(sources.values()),
        columns=[
            Exposure(
                known[id_].node_id,
                known[id_].path,
                depth,
                [sources[o] for o in sorted(found)],
                forms[id_],
            )
            for id_, depth, found in kept
        ],
        blind_spots=blind_spots_of(graph, walk(graph, tables, "descendants", WalkOptions())),
        truncated=len(kept) < len(rows),
        generation=graph.number,
    )


def _forms(graph: Generation, origins: Sequence[str], reached: Sequence[str]) -> dict[str, Form]:
    """The form of each column that the origins reach. The way that shows the most decides."""
    onward: dict[str, list[_Edge]] = defaultdict(list)
    for row in graph.value("read/edges_with_values", ids=list(reached)):
        onward[row[0]].append(_Edge(*row[1:]))
    forms: dict[str, Form] = {}
    for origin in origins:
        for column, states in _states(origin, onward).items():
            shown = states - {"hashed"}
            # Two masks may each show what the other hides.
            is_masked = len(shown) == 1 and shown.isdisjoint(("copy", "clear"))
            form: Form = "masked" if is_masked else "clear" if shown else "hashed"
            forms[column] = min(form, forms.get(column, form), key=_MOST_SHOWN_FIRST.index)
    return forms


def _states(origin: str, onward: Mapping[str, list[_Edge]]) -> dict[str, set[str]]:
    """How the value arrives in each column: `copy`, `clear`, `hashed`, or by which mask."""
    states: dict[str, set[str]] = defaultdict(set)
    pending = [(origin, "copy")]
    for source, before in pending:
        for edge in onward.get(source, ()):
            if not edge.is_traced:
                after = "clear"  # what was not understood may bring the value too
            elif edge.disguise == "hashed":
                after = "hashed"
            elif before != "copy" or edge.copy:
                after = before
            else:
                after = f"mask of {source} in {edge.target}" if edge.disguise else "clear"
            if after not in states[edge.target]:
                states[edge.target].add(after)
                pending.append((edge.target, after))
    return states
