"""Which generations the history holds, and reads of the one that was current at a time."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from nistor.errors import InputError, NistorError
from nistor.history.past import Past
from nistor.store.database import Database, Generation

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MAX_CLOCK_SKEW = timedelta(seconds=30)  # between a client, the backend and Neo4j
_MILLISECOND = timedelta(milliseconds=1)


class Span(NamedTuple):
    """History is kept in the order of `generation`, which an import can take below 1."""

    first: int
    begins: datetime


def span(graph: Generation) -> Span | None:
    rows = graph.rows("history/span")
    return Span(rows[0]["first"], time_of(rows[0]["begins"])) if rows else None


def time_of(milliseconds: int) -> datetime:
    return _EPOCH + milliseconds * _MILLISECOND


def current_at(graph: Generation, held: Span, time: datetime) -> tuple[int, int] | None:
    """Its place in the history and the number that it was published under."""
    rows = graph.rows("history/generation_at", at=(time - _EPOCH) // _MILLISECOND, first=held.first)
    return (rows[0]["generation"], rows[0]["number"]) if rows else None


def last_seen(graph: Generation, node_id: str) -> datetime | None:
    """The moment before the asset was last replaced or removed, if the history holds that."""
    held = span(graph)
    removed = held and graph.value("history/last_replaced", id=node_id, then=held.first)
    return time_of(removed - 1) if removed else None


def answer_as_of[T](
    database: Database,
    time: datetime | None,
    work: Callable[[Generation], T],
    timeout: float | None = None,
) -> T:
    """`Database.answer`, on the graph as it was published at `time`, if one is given."""
    if time is None:
        return database.answer(work, timeout)
    if time > datetime.now(UTC) + _MAX_CLOCK_SKEW:
        raise InputError(f"as_of: {time:%Y-%m-%d %H:%M} UTC is in the future; give an earlier time")

    def then(graph: Generation) -> T:
        place, number = _require(graph, time)
        if place == graph.number:
            return work(graph)
        # The generation may age out meanwhile. After a database error, no query can check that.
        try:
            result = work(Past(graph, place, number))
        except NistorError, LookupError, TypeError, ValueError, AttributeError:
            _require(graph, time)
            raise
        _require(graph, time)
        return result

    return database.answer(then, timeout)


def _require(graph: Generation, time: datetime) -> tuple[int, int]:
    held = span(graph)
    if held is None:
        raise InputError("as_of: the history is empty; it begins with the next publish")
    if found := current_at(graph, held, time):
        return found
    begins = held.begins.isoformat(timespec="milliseconds").replace("+00:00", "Z")
    raise InputError(f"as_of: the history begins at {begins}")
