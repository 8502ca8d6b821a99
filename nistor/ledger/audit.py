"""Finds the write, if there is one, in a BigQuery audit log entry."""

import re
from contextlib import suppress
from typing import Any

import msgspec
from msgspec.structs import replace

from nistor import ids
from nistor.errors import InputError
from nistor.formats.times import parse_time
from nistor.ledger.audit_entry import (
    DataChange,
    Entry,
    Job,
    JobEvent,
    Payload,
    QueryStats,
    TableEvent,
    Task,
)
from nistor.ledger.writes import (
    STATEMENTS,
    Kind,
    Shape,
    Sighting,
    Witness,
    names_all,
    visible_sources,
)
from nistor.operations.store import derived_id

MAX_FILES = 100

# These open and close a stream. Rows come with its appends, flushes and commits.
_WITHOUT_ROWS = ("WRITE_API_CREATE_WRITE_STREAM", "WRITE_API_FINALIZE_WRITE_STREAM")

# A view of INFORMATION_SCHEMA has a dot in its name. `$` gives a partition, and `@` a time.
_TABLE = re.compile(
    r"(?:^|/)projects/([^/]+)/datasets/([^/]+)/tables/([^/$@]+)(?:\$([^/@]*))?(?:@[^/]*)?(/|$)"
)
_JOB = re.compile(r"(?:^|/)projects/([^/]+)/(?:locations/[^/]+/)?jobs/([^/]+)$")


def read_entry(data: Any) -> Sighting | None:
    """None for what is no write: a read, a failed job, a query's results, the older format."""
    try:
        entry = msgspec.convert(data, Entry, strict=False)
        msgspec.json.encode(entry)  # JSON may hold half a surrogate pair, which cannot be stored
    except (msgspec.ValidationError, UnicodeError) as error:
        raise InputError(f"not an audit log entry: {error}") from None
    payload = entry.payload
    if payload.status.code or not payload.service_name.startswith("bigquery"):
        return None
    # No fault matters in what tells of a query's results or a temp table.
    if (destination := table_in(_destination(payload))) and ids.is_temporary(destination):
        return None
    said = payload.metadata
    if job := said.job_change or said.job_insertion:
        found = _of_job(entry, job)
    elif said.table_data_change:
        found = _of_data(entry, said.table_data_change)
    elif said.table_creation:
        found = _of_creation(entry, said.table_creation)
    elif said.table_change and said.table_change.truncated:
        found = _of_replacement(entry, said.table_change)
    elif payload.method_name.endswith("BigQueryWrite.AppendRows"):
        found = replace(_base(entry, "data", payload.resource_name), kind="stream", shape="append")
    else:
        return None
    return found


def table_in(name: str) -> str | None:
    with suppress(InputError):
        return _table(name)[0]
    return None


def _destination(payload: Payload) -> str:
    said = payload.metadata
    if event := said.job_change or said.job_insertion:
        task = event.job.job_config.task
        return (task and task.destination_table) or ""
    change = None if said.table_data_change else said.table_creation or said.table_change
    return (change and change.table.table_name) or payload.resource_name


def _of_job(entry: Entry, event: JobEvent) -> Sighting | None:
    job = event.job
    config, stats = job.job_config, job.job_stats
    task = config.task
    done = (job.job_status.job_state or event.after) == "DONE" and not job.job_status.error_result
    if not (done and task and task.destination_table):
        return None
    if config.query_config and (task.statement_type or "SELECT") not in STATEMENTS:
        return None
    name = job.job_name or entry.payload.resource_name
    if not job.job_name and not _JOB.search(name) and not entry.payload.metadata.job_change:
        return None  # a dry run, which creates no job
    base = _base(entry, "job", task.destination_table, name, stats.end_time)
    parent = [stats.parent_job_name.rpartition("/")[2]] if stats.parent_job_name else []
    base = replace(
        base,
        started_at=parse_time(stats.start_time, "startTime") if stats.start_time else None,
        aliases=tuple(sorted({*parent, *filter(None, config.labels.values())})),
        shape=_disposition(task, base),
    )
    if config.query_config:
        return _of_query(base, job, task)
    if config.load_config:
        return replace(base, kind="load", files=task.source_uris[:MAX_FILES])
    known = bool(task.source_tables) and not task.source_tables_truncated
    return _reading(replace(base, kind="copy"), task.source_tables, known)


def _of_query(base: Sighting, job: Job, task: Task) -> Sighting:
    stats = job.job_stats.query_stats or QueryStats()
    kind, shape = STATEMENTS[task.statement_type or "SELECT"]
    inserted = stats.output_row_count if kind in ("query", "create") else None
    if shape == "delete" or (shape == "create" and not stats.referenced_tables):
        inserted = 0
    query = replace(
        base,
        kind=kind,
        shape=base.shape if shape == "unknown" else shape,
        views=visible_sources(_tables(stats.referenced_views), base.table),
        inserted=inserted,
        bytes_billed=stats.total_billed_bytes,
    )
    # LOAD DATA reads files, as a load job does.
    known = job.job_stats.query_stats is not None and kind != "load"
    return _reading(query, stats.referenced_tables, known)


def _reading(sighting: Sighting, names: tuple[str, ...], known: bool) -> Sighting:
    tables = _tables(names)
    return replace(
        sighting,
        sources=visible_sources(tables, sighting.table),
        sources_complete=known and len(tables) == len(names) and names_all(tables),
    )


def _tables(names: tuple[str, ...]) -> list[str]:
    """A source with a name of some other form must not cost the write."""
    return list(filter(None, map(table_in, names)))


def _of_data(entry: Entry, change: DataChange) -> Sighting | None:
    if change.reason in _WITHOUT_ROWS:
        return None
    base = _base(entry, "data", entry.payload.resource_name, change.job_name)
    kind: Kind = "unknown"
    if change.reason == "MATERIALIZED_VIEW_REFRESH":
        kind = "refresh"
    elif change.stream_name or change.reason.startswith("WRITE_API"):
        kind = "stream"
    inserted, deleted = change.inserted_rows_count, change.deleted_rows_count
    # A zero is left out, so no count at all means no rows only from DML, which always counts.
    if inserted is not None or deleted is not None or change.reason == "QUERY":
        base = replace(base, inserted=inserted or 0, deleted=deleted or 0)
    if change.truncated:
        return replace(base, kind=kind, shape=_rewrite(base))
    return replace(base, kind=kind, shape="append" if kind == "stream" else "unknown")


def _of_creation(entry: Entry, event: TableEvent) -> Sighting | None:
    if event.table.view is not None:
        return None
    base = _of_table(entry, event)
    if event.job_name:
        return replace(base, kind="create", shape="create")
    return replace(base, kind="create", shape="create", inserted=0, sources_complete=True)


def _of_replacement(entry: Entry, event: TableEvent) -> Sighting | None:
    base = _of_table(entry, event)
    return replace(base, shape=_rewrite(base)) if event.table.view is None else None


def _of_table(entry: Entry, event: TableEvent) -> Sighting:
    name = event.table.table_name or entry.payload.resource_name
    return _base(entry, "table", name, event.job_name)


def _base(
    entry: Entry, witness: Witness, name: str, job_name: str | None = None, end: str | None = None
) -> Sighting:
    time = end or entry.timestamp
    if not time:
        raise InputError("the entry has no timestamp")
    table, partition = _table(name)
    who = entry.payload.authentication_info
    base = Sighting(
        witness=witness,
        table=table,
        partition=partition,
        at=parse_time(time, "endTime" if end else "timestamp"),
        writer=who.principal_email or who.principal_subject,
    )
    if witness != "job" and not job_name:
        # Cloud Logging tells entries apart by their time and insertId together.
        own = entry.insert_id or msgspec.json.encode(entry).decode()
        return replace(base, entry_id=derived_id(time, own))
    if not (job := _JOB.search(job_name or "")):
        raise InputError(f"{(job_name or '')[:200]!r} is not a job such as projects/P/jobs/J")
    return replace(base, job_project=job[1], job_id=job[2])


def _table(name: str) -> tuple[str, str | None]:
    """The table's id, and its partition if the name has a decorator."""
    found = _TABLE.search(name)
    if not found or len(name) > ids.MAX_ID_LENGTH:
        raise InputError(f"{name[:200]!r} is not a table such as projects/P/datasets/D/tables/T")
    return ids.table_id(found[1], found[2], found[3]), found[4]


def _disposition(task: Task, sighting: Sighting) -> Shape:
    if task.write_disposition.startswith("WRITE_TRUNCATE"):
        return _rewrite(sighting)
    return "append" if task.write_disposition in ("WRITE_APPEND", "WRITE_EMPTY") else "unknown"


def _rewrite(sighting: Sighting) -> Shape:
    return "partition_rewrite" if sighting.partition else "full_rewrite"
