"""Row-level evidence: where a table's rows, or one row, came from."""

from typing import Annotated

from litestar import get
from litestar.params import QueryParameter

from nistor.answers.writes import rows, trace
from nistor.answers.writes.journey import (
    AuditValues,
    Journey,
    ProvenanceCoverage,
    provenance_coverage,
)
from nistor.answers.writes.rows import MAX_PREVIEW_ROWS, Preview
from nistor.answers.writes.trace import Bounds
from nistor.errors import InputError
from nistor.formats.times import parse_time
from nistor.ledger.store import require_ledger
from nistor.server.api.inject import Config, Db, requires
from nistor.server.api.params import NodeIdQuery

_Depth = Annotated[
    int, QueryParameter(ge=0, le=trace.MAX_DEPTH, description="Steps from a write to its sources.")
]
_Limit = Annotated[
    int, QueryParameter(ge=1, le=trace.MAX_LIMIT, description="Writes listed of each table read.")
]
_Time = Annotated[str | None, QueryParameter(description="ISO 8601, UTC if bare.")]
_Text = Annotated[str | None, QueryParameter(max_length=2000)]

_GUARDS = [requires("lineage:row_trace")]


@get("/lineage/row_trace", guards=_GUARDS, sync_to_thread=True)
def get_row_trace(
    database: Db,
    settings: Config,
    node_id: NodeIdQuery,
    max_depth: _Depth = trace.DEFAULT_DEPTH,
    limit: _Limit = trace.DEFAULT_LIMIT,
    since: _Time = None,
    until: _Time = None,
    key_column: _Text = None,
    key_value: _Text = None,
) -> rows.RowTrace:
    """A table's writes, and the earlier writes of their sources. With `key_column` and
    `key_value`, it also queries BigQuery for that row's audit columns."""
    require_ledger(settings)
    key = _key(key_column, key_value)
    bounds = Bounds(
        max_depth,
        limit,
        trace.BEGINNING if since is None else parse_time(since, "since"),
        trace.END if until is None else parse_time(until, "until"),
    )
    return rows.row_trace(database, settings, node_id, bounds, key)


@get("/lineage/row_journey", guards=_GUARDS, sync_to_thread=True)
def get_row_journey(
    database: Db,
    settings: Config,
    node_id: NodeIdQuery,
    load_id: _Text = None,
    ingestion_ref: _Text = None,
    updated_at: _Time = None,
    key_column: _Text = None,
    key_value: _Text = None,
    max_depth: _Depth = trace.DEFAULT_DEPTH,
    limit: _Limit = trace.DEFAULT_LIMIT,
) -> Journey:
    """The write that most likely left a row as it is, and the writes upstream of it. Give the
    row's audit values, or a key to look them up by."""
    require_ledger(settings)
    key = _key(key_column, key_value)
    if bool(key) == bool(load_id or ingestion_ref or updated_at):
        raise InputError(
            "give any of load_id, ingestion_ref and updated_at, or else key_column and key_value"
        )
    time = parse_time(updated_at, "updated_at") if updated_at else None
    row = key or AuditValues(load_id, ingestion_ref, time)
    return rows.row_journey(database, settings, node_id, row, Bounds(max_depth, limit))


@get("/lineage/row_preview", guards=_GUARDS, sync_to_thread=True)
def get_row_preview(
    database: Db,
    settings: Config,
    node_id: NodeIdQuery,
    limit: Annotated[int, QueryParameter(ge=1, le=MAX_PREVIEW_ROWS)] = MAX_PREVIEW_ROWS,
) -> Preview:
    """A table's first rows, read without a query job. Policy-tagged columns are left out."""
    require_ledger(settings)
    return rows.preview(database, settings, node_id, limit)


@get("/lineage/provenance_coverage", guards=_GUARDS, sync_to_thread=True)
def get_provenance_coverage(database: Db, settings: Config) -> ProvenanceCoverage:
    """For each BigQuery project, how many tables carry the audit columns."""
    return database.answer(lambda graph: provenance_coverage(graph, settings))


def _key(column: str | None, value: str | None) -> tuple[str, str] | None:
    if column is None and value is None:
        return None
    if column is None or value is None:
        raise InputError("key_column and key_value go together")
    return column, value
