"""Reads an export of `INFORMATION_SCHEMA.JOBS`: a JSON array, JSON lines or CSV."""

import io
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from itertools import chain, repeat
from typing import Any, TextIO

from msgspec import Struct
from msgspec.json import encode

from nistor import ids
from nistor.errors import InputError
from nistor.formats.rows import Row, column_key, stream_rows
from nistor.formats.times import AmbiguousDateError, SheetTimes, parse_time
from nistor.text import printable

MAX_FILE_BYTES = 2 * 10**9
# On the jobs that Nistor itself runs, so that query history can leave them out.
OWN_LABELS = {"requestor": "nistor"}

_MAX_LISTED = 100
_TABLE_PARTS = ("project_id", "dataset_id", "table_id")
_COUNTS = ("inserted_row_count", "updated_row_count", "deleted_row_count")
_COUNT_KEYS = (*_COUNTS, *(f"dml_statistics_{key}" for key in _COUNTS))
_DESTINATIONS = [
    [prefix + part for part in _TABLE_PARTS] for prefix in ("destination_table_", "destination_")
]
_RECORDS = frozenset(
    {"destination_table", "referenced_tables", "dml_statistics", "error_result", "session_info"}
    | {"labels", "default_dataset"}
)
_TIMES = ("end_time", "creation_time", "start_time")
_INVALID_JSON = "\0invalid JSON"  # replaces the cell, so that the rest of its row can be parsed
_NULLS = frozenset({"", "null", "NULL"})
_DML = ("INSERT", "UPDATE", "DELETE", "MERGE", "TRUNCATE_TABLE")
_STATES = ("PENDING", "RUNNING", "DONE")
# Statements that have a destination, yet put no data there.
_NOT_WRITES = ("SCRIPT", "CREATE_VIEW", "ALTER_", "DROP_")
_Row = dict[str, Any]


class _CellError(ValueError):
    """`cause` leaves the value out, since a row whose cells have slipped may have SQL anywhere.

    `keys` are the columns that hold the invalid value.
    """

    def __init__(self, message: str, cause: str, *keys: str) -> None:
        super().__init__(message)
        self.cause, self.keys = cause, keys


class Job(Struct, frozen=True, kw_only=True):
    project: str
    job_id: str
    ended_at: datetime  # or when it was created, if the export has no end
    started_at: datetime | None = None
    created_at: datetime | None = None  # if the export has an end too
    parent_job_id: str | None = None
    transaction_id: str | None = None
    session_id: str | None = None
    user: str | None = None
    job_type: str | None = None
    statement_type: str | None = None
    succeeded: bool = True
    failed: bool = False  # a job that still runs has done neither
    destination: str | None = None
    referenced_tables: tuple[str, ...] = ()
    bytes_billed: int | None = None
    inserted_rows: int | None = None
    updated_rows: int | None = None
    deleted_rows: int | None = None
    # Its text may hold anything, so it is never stored or quoted.
    query: str | None = None
    labels: dict[str, str] = {}
    is_legacy_sql: bool = False
    is_continuous: bool = False
    # JOBS has neither of these, but the API has.
    default_dataset: str | None = None
    replaces: bool = False

    @property
    def is_running(self) -> bool:
        return not (self.succeeded or self.failed)

    @property
    def written_table(self) -> str | None:
        """None for a failed job, a script's parent (its children have rows of their own), a change
        of definition, and a plain SELECT, whose results go to a temporary table."""
        return self.target_table if self.succeeded else None

    @property
    def target_table(self) -> str | None:
        """The permanent table that the job writes if it succeeds."""
        table, statement = self.destination or "", self.statement_type or ""
        is_permanent = ids.split_table(table) and not ids.is_temporary(table)
        return table if is_permanent and not statement.startswith(_NOT_WRITES) else None


class BadRow(Struct, frozen=True):
    message: str
    # What can still be told of the write that it may have described.
    table: str | None = None
    at: datetime | None = None


class JobsExport(Struct, frozen=True):
    jobs: list[Job]
    bad_rows: list[BadRow]

    @property
    def unreadable(self) -> str | None:
        return listed([row.message for row in self.bad_rows])


def read_jobs(text: str, name: str) -> JobsExport:
    """For costs and the ledger. Raises InputError if the file is broken, or has no good row."""
    rows = list(stream_jobs(io.StringIO(text), name, "destination_table"))
    jobs = [row for row in rows if isinstance(row, Job)]
    return JobsExport(jobs, [row for row in rows if isinstance(row, BadRow)])


def stream_jobs(file: TextIO, name: str, needed: str) -> Iterator[Job | BadRow]:
    """A bad row costs only itself. If `needed` is "query", a bad cell costs only that cell: the
    row gives a `BadRow` and then a `Job`.

    Raises InputError if the file is broken, has no good row or lacks the `needed` column.
    """
    has_needed = False
    last_job: Job | None = None
    faults: list[str] = []
    no_header = "not a JOBS export: no header has a job_id column"
    times = SheetTimes()
    # These rows need another row: for the order in a date such as 1/2/2026, or for a default.
    deferred: list[Row] = []
    rows = stream_rows(file, name, ["job_id"], no_header)
    for row, may_defer in chain(zip(rows, repeat(True)), zip(deferred, repeat(False))):
        flat: _Row = {}
        job = None
        try:
            if row.fault:
                raise ValueError(row.fault)
            flat = _flatten(row.value)
            job = _parse_storable_job(flat, times)
        except (ValueError, OverflowError, RecursionError) as error:
            is_repairable = needed == "query" and bool(flat.get("query"))
            is_repairable &= isinstance(error, _CellError | UnicodeError)
            is_ambiguous = isinstance(error.__cause__, AmbiguousDateError)
            if is_repairable:
                job = _repair_job(flat, times, _get_defaults(last_job, f"{name}:{row.line}"))
            if may_defer and (is_ambiguous or (is_repairable and not job and not last_job)):
                deferred.append(row)
                continue
            cause = error.cause if isinstance(error, _CellError) and "query" in flat else error
            outcome = "; its query still counts as a read" if job else ""
            bad_row = _bad_row(f"{name}:{row.line}: {cause}{outcome}", flat)
            faults += [] if last_job else [bad_row.message]
            yield bad_row
        has_needed = has_needed or _has(flat, needed)
        if job:
            yield (last_job := job)
    if not last_job:
        raise InputError(listed(faults) or f"{name}:1: the export has no rows; export it again")
    if not has_needed:
        raise InputError(f"{name}:1: no row has a {needed}; add it to the export's query")


def parse_job(row: Mapping[str, Any]) -> Job:
    """Parse one row of `INFORMATION_SCHEMA.JOBS`. Raises ValueError if a cell is invalid."""
    return _parse_storable_job(_flatten(dict(row)), SheetTimes())


def _parse_storable_job(row: _Row, times: SheetTimes) -> Job:
    job = _job(row, times)
    encode(job)  # JSON may hold half a surrogate pair, which cannot be stored
    return job


def _get_defaults(last_job: Job | None, location: str) -> _Row:
    """Return values for the required columns. An export covers one project and one period."""
    if last_job is None:
        return {"job_id": location}
    time = last_job.created_at or last_job.ended_at
    return {"job_id": location, "project_id": last_job.project, "creation_time": time.isoformat()}


def _repair_job(row: _Row, times: SheetTimes, defaults: _Row) -> Job | None:
    """Parse `row` without its invalid cells. `defaults` replace the required ones, once each."""
    text = json.dumps(row, ensure_ascii=False)
    row, defaults = json.loads(text.encode(errors="replace")), dict(defaults)
    while True:
        try:
            return _job(row, times)
        except _CellError as error:
            invalid_keys = [key for key in error.keys if row.get(key) is not None]
            default_keys = [key for key in error.keys if key in defaults]
        if not (invalid_keys or default_keys):
            return None
        row |= dict.fromkeys(invalid_keys) or {key: defaults.pop(key) for key in default_keys}


def _has(row: _Row, column: str) -> bool:
    """A record may have come as a column for each of its fields."""
    prefix = column.removesuffix("table")
    return column in row or (column in _RECORDS and any(key.startswith(prefix) for key in row))


def listed(faults: list[str]) -> str | None:
    """One text for the faults of a batch, however many they are."""
    more = len(faults) - _MAX_LISTED
    return "; ".join(faults[:_MAX_LISTED] + ([f"and {more:,} more"] if more > 0 else [])) or None


def _bad_row(message: str, row: _Row) -> BadRow:
    table = at = None
    with suppress(ValueError, RecursionError):
        table = printable(_destination(row) or "") or None
        at = parse_time(row.get("end_time"))
    return BadRow(printable(message), table, at)


def _flatten(row: Any, prefix: str = "") -> _Row:
    """Gives a record one spelling, whether it came nested, dotted or through TO_JSON_STRING."""
    if not isinstance(row, dict):
        raise ValueError("a row is not an object")
    flat: _Row = {}
    for key, value in zip(_keys(prefix, *row), row.values(), strict=True):
        if type(value) is str:
            value = value.strip()
            if len(value) < 5 and value in _NULLS:
                value = None
            elif key in _RECORDS and value[0] in "{[":
                value = _parse_record(value)
        if type(value) is dict and key != "labels":
            flat |= _flatten(value, f"{key}_")
        else:
            flat[key] = value
    return flat


def _parse_record(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError, RecursionError:
        return _INVALID_JSON


@lru_cache(maxsize=256)
def _keys(prefix: str, *names: str) -> list[str]:
    return [prefix + column_key(name) for name in names]


@lru_cache(maxsize=256)
def _error_keys(*keys: str) -> list[str]:
    return [key for key in keys if key.startswith("error")]


def _job(row: _Row, times: SheetTimes) -> Job:
    cell = row.get
    if _INVALID_JSON in row.values():
        key = next(key for key, value in row.items() if value == _INVALID_JSON)
        raise _CellError(cause := f"{key} is not valid JSON", cause, key)
    ended_at, created_at, started_at = (_time(row, key, times) for key in _TIMES)
    time, project, job_id = ended_at or created_at or started_at, cell("project_id"), cell("job_id")
    if not (time and project and job_id):
        missing = "creation_time" if project and job_id else "job_id" if project else "project_id"
        raise _CellError(cause := f"the row has no {missing}", cause, missing)
    if not _is_project(str(project)):
        raise _CellError(cause := "project_id is not a project", cause, "project_id")
    failed = any(map(cell, _error_keys(*row)))
    state = str(cell("state") or "DONE").upper()
    if state not in _STATES:
        known = f"not one of {', '.join(_STATES)}"
        raise _CellError(
            f"state is {str(row['state'])[:50]!r}, {known}", f"state is {known}", "state"
        )
    job_type = str(cell("job_type") or "").upper() or None
    statement = str(cell("statement_type") or "").upper() or None
    inserted = updated = deleted = None
    if not row.keys().isdisjoint(_COUNT_KEYS):
        inserted, updated, deleted = _row_counts(row, job_type, statement)
    referenced = cell("referenced_tables") or []
    if not isinstance(referenced, list):
        referenced = re.split(r"\s*[,;]\s*", str(referenced))
    return Job(
        project=str(project),
        job_id=str(job_id),
        ended_at=time,
        started_at=started_at,
        created_at=ended_at and created_at,
        parent_job_id=_text(cell("parent_job_id")),
        transaction_id=_text(cell("transaction_id")),
        session_id=_text(cell("session_info_session_id") or cell("session_id")),
        user=_text(cell("user_email")),
        job_type=job_type,
        statement_type=statement,
        succeeded=not failed and state == "DONE",
        failed=failed,
        destination=_destination(row),
        referenced_tables=tuple(filter(None, (_table(t, "referenced_tables") for t in referenced))),
        bytes_billed=_count(row, "total_bytes_billed"),
        inserted_rows=inserted,
        updated_rows=updated,
        deleted_rows=deleted,
        query=_text(cell("query")),
        labels=_labels(cell("labels")),
        is_legacy_sql="LEGACY" in str(cell("query_dialect") or "").upper(),
        is_continuous=str(cell("continuous")).upper() == "TRUE",
        default_dataset=_default_dataset(row),
    )


def _text(value: Any) -> str | None:
    return None if value is None else str(value)


@lru_cache(maxsize=256)
def _is_project(text: str) -> bool:
    return re.fullmatch(r"[\w.:-]+", text) is not None


def _time(row: _Row, key: str, times: SheetTimes) -> datetime | None:
    try:
        return times.parse(row[key]) if row.get(key) else None
    except InputError as error:
        raise _CellError(
            str(error), f"{key} is not a time such as 2026-01-31 09:00:00", key
        ) from error


def _row_counts(row: _Row, job_type: str | None, statement: str | None) -> list[int | None]:
    counts = [
        _count(row, f"dml_statistics_{key}" if f"dml_statistics_{key}" in row else key)
        for key in _COUNTS
    ]
    # Only DML is counted, so the zeros of any other job are no measurement.
    is_dml = statement in _DML if statement else job_type in (None, "QUERY")
    return counts if is_dml or any(counts) else [None] * len(counts)


def _labels(value: Any) -> dict[str, str]:
    """JOBS has a list of pairs, and the API a map. Labels in another form only name no tool."""
    if isinstance(value, list):
        return {
            str(pair.get("key")): str(pair.get("value")) for pair in value if isinstance(pair, dict)
        }
    return {key: str(text) for key, text in value.items()} if isinstance(value, dict) else {}


def _default_dataset(row: _Row) -> str | None:
    if dataset := row.get("default_dataset_dataset_id"):
        return f"{row.get('default_dataset_project_id') or row['project_id']}.{dataset}"
    return _text(row.get("default_dataset"))


def _destination(row: _Row) -> str | None:
    for keys in _DESTINATIONS:
        if row.get(keys[-1]):
            return _table_of(map(row.get, keys), keys[-1])
    return _table(row.get("destination_table"), "destination_table")


def _table(value: Any, key: str) -> str | None:
    if value is None:
        return None
    if isinstance(value, dict):
        record = value if "table_id" in value else _flatten(value)
        return _table_of(map(record.get, _TABLE_PARTS), key)
    # bq writes project:dataset.table.
    dotted = re.sub(r":(?=[^.:]+\.[^.]+$)", ".", str(value).strip("`"))
    if not (parts := ids.split_table(dotted)):
        raise _not_a_table(str(value), key)
    return _table_of(parts, key)


def _table_of(parts: Iterable[Any], key: str) -> str:
    project, dataset, name = parts
    table = ids.table_id(project, dataset, str(name))
    is_whole = name and dataset and project and _is_project(str(project))
    if not is_whole or len(table) > ids.MAX_ID_LENGTH:
        raise _not_a_table(table, key)
    return re.sub(r"@[-\d]+$", "", table) if "@" in table else table  # as it was at a time


def _not_a_table(text: str, key: str) -> _CellError:
    fix = "give project, dataset and table"
    message = f"{text[:200]!r} is not a table: {fix}"
    return _CellError(message, f"a table is not named whole: {fix}", key)


def _count(row: _Row, key: str) -> int | None:
    if row.get(key) is None:
        return None
    # A spreadsheet groups thousands, and writes large numbers as 1.2E+12.
    text = str(row[key])
    if not text.isdigit() and re.fullmatch(r"\d{1,3}([,.' \u00a0\u202f]\d{3})+", text):
        text = re.sub(r"\D", "", text)
    try:
        count = int(text) if text.isdigit() else int(float(text.replace(",", ".")))
    except ValueError, OverflowError:
        count = -1
    if not 0 <= count < 2**56:
        raise _CellError(
            f"{key} is {text[:50]!r}, which is not a count", f"{key} is not a count", key
        )
    return count
