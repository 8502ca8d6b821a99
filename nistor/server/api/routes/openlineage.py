"""OpenLineage events, in and out."""

import codecs
import gzip
import io
import zlib
from typing import Annotated, Literal

from litestar import delete, get, post
from litestar.exceptions import HTTPException
from litestar.params import HeaderParameter, QueryParameter, RawBody
from msgspec import Struct

from nistor.answers.lineage.openlineage import EventPage, export_page
from nistor.compiler.pushed import PushedEvents
from nistor.compiler.runs import request_run
from nistor.errors import InputError
from nistor.formats.openlineage import Event, parse_event, split_batch, without_facets
from nistor.server.api.inject import Config, Db, requires
from nistor.server.api.params import NodeId
from nistor.sources.openlineage.state import state_id
from nistor.store.database import Database

MAX_BATCH = 1000

_WRITER = [requires("lineage:write")]
_Encoding = Annotated[str | None, HeaderParameter(name="content-encoding")]


class Receipt(Struct):
    node_id: str


class Counts(Struct):
    received: int
    successful: int
    failed: int


class FailedEvent(Struct):
    index: int
    reason: str
    retriable: bool = False


class BatchReceipt(Struct):
    status: Literal["success", "partial_success"]
    summary: Counts
    failed_events: list[FailedEvent]


@post("/lineage", guards=_WRITER, unaudited=True, status_code=200, sync_to_thread=True)
def receive_event(
    database: Db, settings: Config, body: RawBody, encoding: _Encoding = None
) -> Receipt:
    """Takes one OpenLineage run, job or dataset event as JSON. The next compile shows it."""
    event = parse_event(_unpacked(body, encoding, settings.max_body_bytes))
    _store(database, [event])
    return Receipt(state_id(event))


@post("/lineage/batch", guards=_WRITER, unaudited=True, status_code=200, sync_to_thread=True)
def receive_events(
    database: Db, settings: Config, body: RawBody, encoding: _Encoding = None
) -> BatchReceipt:
    """Takes a JSON array of events. One that is not valid costs only itself."""
    items = split_batch(_unpacked(body, encoding, settings.max_body_bytes))
    if len(items) > MAX_BATCH:
        raise HTTPException(f"a batch holds at most {MAX_BATCH:,} events", status_code=413)
    events, failed = [], []
    for index, item in enumerate(items):
        try:
            events.append(parse_event(item))
        except InputError as error:
            failed.append(FailedEvent(index, str(error)))
            events += filter(None, [without_facets(item)])
    _store(database, events)
    counts = Counts(len(items), len(items) - len(failed), len(failed))
    return BatchReceipt("partial_success" if failed else "success", counts, failed)


@delete("/lineage/openlineage/{node_id:str}", guards=_WRITER, sync_to_thread=True)
def forget_events(database: Db, node_id: NodeId) -> None:
    """Forgets what events have said of a job. No event tells that a job is gone."""
    PushedEvents(database).forget(node_id)
    request_run(database)


@get("/lineage/openlineage", sync_to_thread=True)
def export_events(
    database: Db,
    after: Annotated[str, QueryParameter(description="The last page's `next_after`.")] = "",
    limit: Annotated[int, QueryParameter(ge=1, le=1000, description="Assets to go through.")] = 200,
) -> EventPage:
    """The graph as OpenLineage job events, with schemas and column lineage."""
    return database.answer(lambda graph: export_page(graph, after, limit))


def _store(database: Database, events: list[Event]) -> None:
    if PushedEvents(database).store(events):
        request_run(database)


def _unpacked(body: bytes, encoding: str | None, limit: int) -> bytes:
    name = (encoding or "identity").strip().lower()
    if name not in ("gzip", "x-gzip", "identity"):
        raise HTTPException("send the body as it is, or with gzip", status_code=415)
    if name != "identity":
        try:
            body = gzip.GzipFile(fileobj=io.BytesIO(body)).read(limit + 1)
        except OSError, EOFError, zlib.error:
            raise InputError("the body is not valid gzip") from None
        if len(body) > limit:
            raise HTTPException(f"unpacked, the body is over {limit:,} bytes", status_code=413)
    return body.removeprefix(codecs.BOM_UTF8)
