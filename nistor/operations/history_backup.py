"""Takes the history through an export.

History is kept as steps back from today's graph, so an export holds that graph too. An import
publishes it in a database that has none. Otherwise the file's history goes before the database's.
"""

import time
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import get_args

import msgspec
from msgspec import Struct, structs

from nistor.compiler import publish, record
from nistor.compiler.batches import Batches
from nistor.compiler.coverage import Coverage
from nistor.compiler.lease import Lease
from nistor.errors import ConflictError
from nistor.estate.facts import Health
from nistor.history import compare, timeline, versions
from nistor.history.changes import Change, unpack_changes
from nistor.history.past import Past
from nistor.history.versions import Version
from nistor.store.database import Database, Generation, Row, Transaction

_GENERATIONS_AT_ONCE = 50
_LEASE_SECONDS = 30
_TIMEOUT = 600


class PublishedGraph(Struct, frozen=True):
    generation: int
    first: int
    health: str
    coverage: str

    def __post_init__(self) -> None:
        msgspec.json.decode(self.health, type=Health)
        msgspec.json.decode(self.coverage, type=Coverage)


class PublishedAsset(Struct, frozen=True):
    asset: str
    data: bytes

    def version(self) -> Version:
        return Version.of_parts(self.asset, versions.unpack(self.data))


class PastGeneration(Struct, frozen=True):
    generation: int
    number: int
    at: int
    health_before: str | None = None


class PastAsset(Struct, frozen=True):
    generation: int
    asset: str
    outline: bytes | None = None
    undo: bytes | None = None


class PastChange(Struct, frozen=True):
    generation: int
    node: str
    data: bytes
    via: str | None = None


Kept = PastGeneration | PastAsset | PastChange
Record = PublishedGraph | PublishedAsset | Kept
LABELS: dict[str, type[Record]] = {shape.__name__: shape for shape in get_args(Record)}


def exported(database: Database) -> Iterator[tuple[str, Row]]:
    """One generation and its past, whatever is published meanwhile."""

    def start(graph: Generation) -> tuple[timeline.Span | None, Row, list[str]]:
        state = graph.rows("publish/state")[0]
        return timeline.span(graph), state, sorted(graph.value("operations/all_visible"))

    held, state, asset_ids = database.answer(start, _TIMEOUT)
    if not held:
        return
    last = state["generation"]
    for chunk in versions.chunks(asset_ids):
        found = database.answer(partial(_versions_at, last, chunk), _TIMEOUT)
        for asset_id in chunk:
            yield (
                "PublishedAsset",
                {"asset": asset_id, "data": versions.pack(found[asset_id].parts())},
            )
    for after in range(held.first - 1, last, _GENERATIONS_AT_ONCE):
        until = min(after + _GENERATIONS_AT_ONCE, last)
        rows = database.read("history/page", after=after, until=until)
        yield from ((row["label"], row["properties"]) for row in rows)
    # Read last, so that an import passes over whatever has aged out since the export began.
    first = (database.answer(timeline.span) or held).first
    if first > last:
        raise ConflictError("the history aged out while it was exported; try again")
    graph = PublishedGraph(last, first, state["health"], state["coverage"])
    yield "PublishedGraph", structs.asdict(graph)


def _versions_at(place: int, asset_ids: Sequence[str], graph: Generation) -> dict[str, Version]:
    return versions.published(_at(graph, place), asset_ids)


def _at(graph: Generation, place: int) -> Generation:
    return graph if place == graph.number else Past(graph, place, place)


def check(label: str, properties: Row) -> None:
    """Raises ValueError for a record that would break an answer."""
    found = msgspec.convert(properties, LABELS[label])
    try:
        match found:
            case PublishedAsset():
                found.version()
            case PastAsset(outline=bytes(outline), undo=bytes(undo)):
                versions.unpack_outline(outline)
                versions.unpack(undo)
            case PastChange():
                unpack_changes(found.data)
    except zlib.error, KeyError:
        raise ValueError(f"the {label} is damaged") from None


class _File:
    def __init__(self, graph: PublishedGraph, records: Sequence[Record]) -> None:
        self.graph = graph
        self.assets = {each.asset: each for each in records if isinstance(each, PublishedAsset)}
        past = [each for each in records if isinstance(each, Kept)]
        self.past = sorted(past, key=lambda each: each.generation)
        self.generations = [
            each
            for each in self.past
            if isinstance(each, PastGeneration) and each.generation >= graph.first
        ]

    def health_at(self, place: int) -> str:
        later = (each.health_before for each in self.generations if each.generation > place)
        return next(filter(None, later), self.graph.health)

    def steps_back_to(self, place: int) -> dict[str, list[bytes | None]]:
        steps = defaultdict(list)
        for each in reversed(self.past):
            if isinstance(each, PastAsset) and each.generation > place:
                steps[each.asset].append(each.undo)
        return steps


def restore(database: Database, records: Sequence[Record]) -> None:
    """It shows nothing until it is whole, so it can be stopped and run again."""
    graph = next((each for each in records if isinstance(each, PublishedGraph)), None)
    if not (graph and (file := _File(graph, records)).generations):
        return
    while not (lease := Lease.acquire(database, _LEASE_SECONDS)):
        time.sleep(1)
    with lease:
        current = database.read("read/generation")[0]["generation"]
        publish.settle(lease, current)
        if not current:
            assets = (each.version() for each in file.assets.values())
            at = file.generations[-1].at
            publish.restore(lease, assets, graph.generation, at, graph.health, graph.coverage)
        if held := database.answer(timeline.span):
            _put_before(lease, file, held)


def _put_before(lease: Lease, file: _File, held: timeline.Span) -> None:
    """Takes in what the file holds of the time before the database's own history."""
    earlier = [each for each in file.generations if timeline.time_of(each.at) <= held.begins]
    if not earlier:
        return
    last = earlier[-1]
    # The two histories share a generation, or else one step has to lead from one to the other.
    is_shared = timeline.time_of(last.at) == held.begins
    shift = held.first - (not is_shared) - last.generation
    taken = (
        each
        for each in file.past
        if file.graph.first <= each.generation <= last.generation and each is not last
    )
    with Batches(lease) as batches:
        batches.send("history/add", list(_rows(taken if is_shared else [*taken, last], shift)))
        batches.finish()
    if not is_shared:
        _bridge(lease, file, last.generation, held.first)
    health = last.health_before if is_shared else file.health_at(last.generation)
    lease.write("history/extend", first=file.graph.first + shift, health_before=health)
    record.prune(lease)


def _rows(records: Iterable[Kept], shift: int) -> Iterator[Row]:
    for each in records:
        properties = structs.asdict(each) | {"generation": each.generation + shift}
        yield {"label": type(each).__name__, "properties": properties}


def _bridge(lease: Lease, file: _File, last: int, first: int) -> None:
    """Writes the step from the database's `first` generation back to the file's `last`."""
    database, back = lease.database, file.steps_back_to(last)

    def every_id(graph: Generation) -> set[str]:
        changed = graph.value("history/outlines", then=first)
        return {*graph.value("operations/all_visible"), *(asset for asset, _ in changed)}

    asset_ids = sorted(database.answer(every_id, _TIMEOUT).union(file.assets, back))
    with Batches(lease) as batches:
        steps = record.Steps(batches, first)
        for chunk in versions.chunks(asset_ids):
            ours = database.answer(partial(_versions_at, first, chunk), _TIMEOUT)
            for asset in chunk:
                latest = file.assets[asset].version() if asset in file.assets else None
                theirs = versions.rewound(asset, latest, back.get(asset, ()))
                if theirs or asset in ours:
                    steps.add(asset, theirs, ours.get(asset))
        steps.flush()
        batches.finish()

    def changes(tx: Transaction) -> list[Change]:
        old, new = (_at(tx.generation(), place) for place in (first - 1, first))
        return [found.change for found in compare.between(old, new, steps.telling)]

    record.write_changes(lease, first, database.reading(changes, record.COMPARE_TIMEOUT))
