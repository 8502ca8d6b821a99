"""What the ledger says of the nodes in a blast radius."""

from datetime import UTC, datetime, timedelta
from itertools import chain
from typing import Literal

from msgspec import Struct
from msgspec.structs import astuple, replace

from nistor.answers.impact.reach import AffectedNode, BlastRadius
from nistor.answers.writes.spread import Group, Spread, is_wildcard_for, stores_among, ways_to
from nistor.ids import is_hidden
from nistor.ledger import store
from nistor.ledger.writes import asset_of
from nistor.store.database import Generation

Shortfall = Literal["streamed", "older_window", "rows_unknown", "unreadable"]

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_CLOCK_SKEW = timedelta(minutes=5)
_CUTS = ("depth_limit", "size_limit")


class ImpactNode(AffectedNode, frozen=True, gc=False, omit_defaults=True):
    """A field that is left out was not measured, which does not mean that nothing was written."""

    first_write_at: datetime | None = None
    writes_since: int | None = None
    rows_written: int | None = None
    confirmed_from_origin: bool | None = None
    # Whether the origin's data has reached it, by way of other tables too.
    took_in: Literal["confirmed", "possible", "no"] | None = None
    may_be_short: tuple[Shortfall, ...] = ()  # why there may be more than was counted


class Window(Struct, frozen=True):
    since: datetime
    ledger_starts_at: datetime | None
    covered: bool  # only then does a table without writes report 0
    note: str | None


class Evidence(Struct, frozen=True):
    nodes: list[ImpactNode]
    window: Window | None = None
    rebuild_order: list[str] | None = None


def unmeasured(radius: BlastRadius, since: datetime | None) -> Evidence:
    """For a question without `since`, or with the ledger off."""
    nodes = [ImpactNode(*astuple(node)) for node in radius.affected_nodes]
    return Evidence(nodes, Window(since, None, False, store.OFF) if since else None)


def measure(
    graph: Generation, radius: BlastRadius, since: datetime, has_exclusions: bool
) -> Evidence:
    window = _window(graph, since)
    origin = radius.origins[0].id
    nodes = unmeasured(radius, None).nodes
    listed = stores_among({node.id: node.type for node in nodes})
    is_cut = has_exclusions or any(spot.kind in _CUTS for spot in radius.blind_spots)
    ways = ways_to(graph, radius, listed, since, is_cut)
    stores = stores_among(ways.types) | (ways.groups.keys() - ways.types.keys())
    tables = [(table, asset_of(table)) for table in ways.groups]
    streamed = set(graph.value("ledger/streamed", tables=tables))
    gaps = set(graph.value("ledger/gaps", tables=tables, since=since))
    # What these show can change with no write of their own.
    wildcards = {edge.target for edge in ways.edges if is_wildcard_for(edge.target, edge.source)}
    live = {id_ for id_, kind in ways.types.items() if kind == "materialized_view"}
    if unwritten := [id_ for id_, groups in ways.groups.items() if "*" in id_ and not groups]:
        live.update(graph.value("ledger/written_beneath", wildcards=unwritten, since=since))
    # Earlier releases recorded no write to a hidden dataset, so the absence of one proves nothing.
    live.update(filter(is_hidden, stores))

    spread = Spread(origin, ways.edges, stores, chain.from_iterable(ways.groups.values()))
    windows = spread.windows({id_ for id_, kind in ways.types.items() if kind == "view"})
    start = (since - _EPOCH) // _MICROSECOND
    unseen = streamed | gaps | live if window.covered else stores
    is_stored = bool(stores_among({origin: radius.origins[0].type}))
    confirmed = spread.confirmed(start)
    possible = spread.possible(start, unseen, by_any=not is_stored)

    def measured(node: ImpactNode) -> ImpactNode:
        found = ways.groups[node.id]
        short: tuple[Shortfall, ...] = ("streamed",) if node.id in streamed else ()
        short += ("unreadable",) if node.id in gaps else ()
        is_open = node.id in live or node.id in wildcards or node.id in gaps
        if not found and (not window.covered or is_open):
            return replace(node, may_be_short=short)
        return replace(
            _counted(node, found, short if window.covered else (*short, "older_window")),
            confirmed_from_origin=any(
                origin in group.reads or not windows.isdisjoint(group.reads) for group in found
            ),
            took_in=(
                "confirmed" if node.id in confirmed else "possible" if node.id in possible else "no"
            ),
        )

    nodes = [measured(node) if node.id in listed else node for node in nodes]
    took_in = {n.id: possible[n.id] for n in nodes if n.took_in in ("confirmed", "possible")}
    return Evidence(nodes, window, spread.in_order(took_in))


def _counted(node: ImpactNode, groups: list[Group], short: tuple[Shortfall, ...]) -> ImpactNode:
    writes = sum(len(group.times) for group in groups)
    counted = sum(group.counted for group in groups)
    return replace(
        node,
        first_write_at=min((_EPOCH + g.times[0] * _MICROSECOND for g in groups), default=None),
        writes_since=writes,
        rows_written=sum(group.rows for group in groups) if counted or not writes else None,
        may_be_short=short if counted == writes else (*short, "rows_unknown"),
    )


def _window(graph: Generation, since: datetime) -> Window:
    start = store.earliest(graph)
    if start is None:
        return Window(since, None, False, "the ledger is empty, so nothing was measured")
    if since > datetime.now(UTC) + _CLOCK_SKEW:
        return Window(since, start, False, "`since` is in the future, so nothing was measured")
    if since > start:
        return Window(since, start, True, None)
    note = (
        f"the ledger only starts at {start:%Y-%m-%d %H:%M:%S} UTC, so a table without evidence "
        "may have been written too"
    )
    return Window(since, start, False, note)
