"""The chosen column's own path: where its value comes from, and where it goes."""

from itertools import pairwise

from msgspec import Struct
from msgspec.structs import asdict

from nistor.answers.impact.personal_data import unflagged_copies
from nistor.answers.lineage.column_walk import (
    ColumnDependencies,
    ColumnTrace,
    FieldGroup,
    field_group,
    trace_column,
)
from nistor.answers.lineage.columns import ColumnEdge
from nistor.answers.lineage.inner_steps import InnerStep, Written, inner_steps
from nistor.answers.lineage.walk import Side, WalkOptions
from nistor.server.console.layout import Pair
from nistor.server.console.render import Slice, page_of
from nistor.server.console.view import View
from nistor.store.database import Generation

_MAX_COLUMNS = 5000
_STEPS = 60

ColumnKey = tuple[str, str]


class Step(Struct):
    """How one processing node or view computes one column."""

    node_id: str
    column_name: str
    via: str
    expression: str | None
    copy: bool
    sources: list[ColumnKey]

    @property
    def written(self) -> Written:
        return self.via, self.node_id, self.column_name

    def holds(self, text: str) -> bool:
        columns = (
            f"{id_}.{name}" for id_, name in [(self.node_id, self.column_name), *self.sources]
        )
        return text.lower() in " ".join((self.via, *columns)).lower()


class Trace(ColumnTrace, frozen=True):
    same_field: FieldGroup | None  # a struct has none
    steps: dict[Side, Slice]  # the page of each side that is listed
    inner: dict[Written, list[InnerStep] | None]
    forms: dict[ColumnKey, str]  # in which unflagged columns hold its personal data

    @property
    def edges(self) -> list[ColumnEdge]:
        return [edge for found in self.sides.values() for edge in found.edges]

    @property
    def columns(self) -> dict[str, set[str]]:
        """The columns on the path, by asset."""
        found = {self.node_id: {leaf.name for leaf in self.leaves}}
        for side in self.sides.values():
            for column in side.columns:
                found.setdefault(column.node_id, set()).add(column.column_name)
        return found

    def asset_edges(self, side: Side) -> list[Pair]:
        return [pair for edge in self.sides[side].edges for pair in pairwise(stops(edge))]


def _steps(found: ColumnDependencies) -> list[Step]:
    """Nearest first."""
    depths = {(column.node_id, column.column_name): column.depth for column in found.columns}
    steps: dict[tuple[str, str, str, str | None], Step] = {}
    for edge in found.edges:
        key = (edge.target, edge.target_column, edge.via, edge.expression)
        step = steps.setdefault(key, Step(*key, edge.copy and not edge.wrappers, []))
        step.sources.append((edge.source, edge.source_column))
    return sorted(steps.values(), key=lambda s: depths.get((s.node_id, s.column_name), 0))


def stops(edge: ColumnEdge) -> list[str]:
    """The assets that a value passes. A view is its own `via`."""
    via = [] if edge.via in (edge.source, edge.target) else [edge.via]
    return [edge.source, *via, edge.target]


def trace(graph: Generation, node_id: str, view: View, kinds: tuple[str, ...]) -> Trace | None:
    """It goes all the way, whatever the depth of the graph around it."""
    if not (name := view.column_name):
        return None
    node_id = view.column_of or node_id
    options = WalkOptions(None, view.exclude_patterns, max_nodes=_MAX_COLUMNS)
    found = trace_column(graph, node_id, name, view.direction, options)
    leaves = found.leaves
    same = field_group(graph, node_id, leaves[0].name, kinds) if len(leaves) == 1 else None
    steps = {
        side: page_of([s for s in _steps(path) if s.holds(view.q)], view.page_on(side), _STEPS)
        for side, path in found.sides.items()
    }
    inner = inner_steps(graph, [step.written for listed in steps.values() for step in listed.rows])
    # The history has no walk for personal data.
    is_personal = not view.as_of and any(leaf.personal_data for leaf in leaves)
    copies = unflagged_copies(graph, node_id, name).columns if is_personal else []
    forms: dict[ColumnKey, str] = {(c.node_id, c.column_name): c.form for c in copies}
    return Trace(**asdict(found), same_field=same, steps=steps, inner=inner, forms=forms)
