"""The answers about rows, which may read BigQuery: a trace, a row's journey and a preview."""

from typing import Any

from msgspec import Struct
from msgspec.structs import asdict

from nistor import ids
from nistor.answers.lineage import assets
from nistor.answers.lineage.columns import stored_columns
from nistor.answers.writes.journey import AuditValues, Journey, audit_columns, journey
from nistor.answers.writes.trace import Bounds, Trace, trace_table
from nistor.errors import ConflictError, ForbiddenError, InputError, NotFoundError
from nistor.formats.times import parse_time
from nistor.ledger.writes import asset_of
from nistor.model import Access
from nistor.settings import Settings
from nistor.store.database import Database, Generation
from nistor.store.matching import not_found
lazy from nistor.answers.writes.live_table import LiveTable

MAX_PREVIEW_ROWS = 100

Key = tuple[str, str]  # a column, and its value in the row


class Preview(Struct, frozen=True):
    node_id: str
    columns: list[str]
    rows: list[dict[str, Any]]
    omitted_columns: list[str]
    total_rows: int | None
    truncated: bool


class Lookup(Struct, frozen=True):
    key_column: str
    found: bool
    unique: bool  # if not, the values are those of any one of the rows
    audit_columns: dict[str, Any]
    omitted_columns: list[str]
    estimated_bytes: int


class RowTrace(Trace, frozen=True, kw_only=True):
    row: Lookup | None


def row_trace(
    database: Database, settings: Settings, node_id: str, bounds: Bounds, key: Key | None
) -> RowTrace:
    if bounds.since > bounds.until:
        raise InputError("since is later than until")
    found = database.answer(lambda graph: trace_table(graph, node_id, bounds))
    return RowTrace(**asdict(found), row=key and _look_up(database, settings, node_id, *key))


def row_journey(
    database: Database, settings: Settings, node_id: str, row: Key | AuditValues, bounds: Bounds
) -> Journey:
    if not isinstance(row, AuditValues):
        row = _audit_values(_look_up(database, settings, node_id, *row), settings)
    return database.answer(lambda graph: journey(graph, node_id, row, bounds))


def preview(database: Database, settings: Settings, node_id: str, limit: int) -> Preview:
    with _live_table(database, settings, node_id, as_source=True) as table:
        rows = table.list_rows(limit)
    total = table.total_rows
    cut = len(rows) >= limit if total is None else total > len(rows)
    return Preview(node_id, table.readable, rows, table.guarded, total, cut)


def _look_up(database: Database, settings: Settings, node_id: str, column: str, key: str) -> Lookup:
    if not settings.row_trace_probes_enabled:
        raise ForbiddenError("a lookup by key runs a query; ROW_TRACE_BQ_PROBES_ENABLED is false")
    configured = {name.lower() for name in audit_columns(settings).values()}

    def audit(names: list[str]) -> list[str]:
        return [n for n in names if n.lower() in configured or n.upper().startswith("SYS_")]

    with _live_table(database, settings, node_id, as_source=False) as table:
        query = table.query_by_key(audit(table.readable), column, key)
        estimate = table.estimate(query)
        rows = table.run(query)
    values = rows[0] if rows else {}
    return Lookup(column, bool(rows), len(rows) < 2, values, audit(table.guarded), estimate)


def _audit_values(lookup: Lookup, settings: Settings) -> AuditValues:
    if not lookup.found:
        raise NotFoundError(f"no row has that {lookup.key_column}")
    if not lookup.unique:
        raise ConflictError(f"several rows have that {lookup.key_column}; name a unique key")
    values = {n.lower(): str(v) for n, v in lookup.audit_columns.items() if v is not None}
    time = values.get(settings.updated_at_column.lower())
    return AuditValues(
        values.get(settings.load_id_column.lower()),
        values.get(settings.ingestion_ref_column.lower()),
        parse_time(time, settings.updated_at_column) if time else None,
    )


def _live_table(
    database: Database, settings: Settings, node_id: str, *, as_source: bool
) -> LiveTable:
    """With `as_source`, the connection that discovered the table comes before the backend's."""
    flagged, of_node = database.answer(lambda graph: _what_is_known(graph, node_id))
    own = (
        settings.bigquery_access()
        if settings.bigquery_project or settings.bigquery_endpoint
        else None
    )
    access = (of_node or own) if as_source else (own or of_node)
    if access is None:
        raise ConflictError("reading rows needs a connection: set NISTOR_BIGQUERY_PROJECT")
    try:
        return LiveTable(settings, node_id, flagged, access)
    except ImportError:
        message = "reading rows needs Google's client: install Nistor's `google` extra"
        raise ConflictError(message) from None


def _what_is_known(graph: Generation, node_id: str) -> tuple[set[str], Access | None]:
    """The top-level columns, in lower case, that hold a field to guard, and the table's source."""
    known = assets.load(graph, [node_id, asset_of(node_id)])
    if not known:
        raise not_found(graph, node_id)
    kind = known[node_id].type if node_id in known else "table"
    if kind != "table" or not ids.split_table(node_id):
        raise InputError(f"{node_id} is not a BigQuery table (its type is {kind})")
    if node_id.endswith("*"):
        raise InputError(f"{node_id} stands for many tables; put a shard's date in place of the *")
    flagged = {
        column.name.partition(".")[0].removesuffix("[]").lower()
        for columns in stored_columns(graph, known).values()
        for column in columns
        if column.policy_tags or column.personal_data
    }
    return flagged, next(filter(None, (asset.facts.access for asset in known.values())), None)
