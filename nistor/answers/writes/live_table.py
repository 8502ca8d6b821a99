"""A table in BigQuery, less its policy-tagged columns. Importing this needs the `google` extra."""

import base64
import math
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from datetime import date, time
from decimal import Decimal
from typing import Any, NamedTuple, Self

from google.api_core.exceptions import GoogleAPICallError
from google.cloud import bigquery

from nistor import ids
from nistor.errors import ConflictError, ForbiddenError, InputError, NotFoundError, SourceError
from nistor.formats.jobs import OWN_LABELS
from nistor.model import Access
from nistor.operations.bigquery import bigquery_client, google_config
from nistor.settings import Settings
from nistor.sources.bigquery.resources import policy_tags
from nistor.sources.common.google_cloud import call_options, explained

Field = Mapping[str, Any]  # as the REST API spells it

_UNQUOTABLE = re.compile(r"[`\\\x00-\x1f]")
_SQL_TYPES = {"INTEGER": "INT64", "FLOAT": "FLOAT64", "BOOLEAN": "BOOL"}
_NOT_KEYS = ("RECORD", "STRUCT", "JSON", "GEOGRAPHY", "RANGE")
_LIMIT = "ROW_TRACE_MAX_SCAN_BYTES"


class Query(NamedTuple):
    sql: str
    key: bigquery.ScalarQueryParameter


class LiveTable:
    """Its schema is fetched on entering, since a tag may be newer than the graph."""

    def __init__(
        self, settings: Settings, table_id: str, flagged: Collection[str], access: Access
    ) -> None:
        parts = ids.split_table(table_id)
        if not parts or _UNQUOTABLE.search(table_id) or re.search(r"[?#%/]", table_id):
            raise InputError(f"{table_id} is not a BigQuery table")
        project, dataset, name = parts
        config = google_config(access, settings.query_timeout)
        self._id = table_id
        self._reference = bigquery.DatasetReference(project, dataset).table(name)
        self._flagged = flagged
        self._cap = settings.row_trace_max_scan_bytes
        self._options = call_options(config)
        self._client = bigquery_client(config, access.project or project)

    def __enter__(self) -> Self:
        try:
            self._table = self._fetch()
        except BaseException:
            self.__exit__()
            raise
        self._fields = _fields(self._table)
        self.total_rows: int | None = self._table.num_rows
        self.guarded = [
            f["name"]
            for f in self._fields
            if any(policy_tags([f])) or f["name"].lower() in self._flagged
        ]
        self.readable = [f["name"] for f in self._fields if f["name"] not in self.guarded]
        return self

    def __exit__(self, *_: object) -> None:
        self._client.close()  # type: ignore[no-untyped-call]

    def list_rows(self, limit: int) -> list[dict[str, Any]]:
        """Runs no job. Cells come back without names, so they are asked for in the table's order,
        and whole: the client cannot leave out one field of a record."""
        selected = [field for field in self._table.schema if field.name in self.readable]
        if not selected:
            return []  # asking for no column would fetch them all
        rows: list[dict[str, Any]] = []
        with self._explained():
            listed = self._client.list_rows(
                self._table, selected_fields=selected, max_results=limit, **self._options
            )
            for page in listed.pages:
                if any(len(row["f"]) != len(selected) for row in page.raw_page.get("rows", ())):
                    raise SourceError(f"{self._id}: BigQuery sent other columns than were asked")
                rows += [_plain(dict(row.items())) for row in page]
        if _fields(self._fetch()) != self._fields:
            raise SourceError(f"{self._id}: its schema changed while it was read; try again")
        return rows[:limit]

    def query_by_key(self, columns: list[str], key_column: str, key: str) -> Query:
        """Every name in the SQL is the schema's own. Two rows show that the key is not unique."""
        path, kind = self._key(key_column)
        if not columns:
            raise ConflictError(f"{self._id} has no audit column that may be read")
        selected = ", ".join(_quoted("traced", column) for column in columns)
        sql = (
            f"SELECT {selected} FROM {_quoted(self._id)} AS `traced` "
            f"WHERE {_quoted('traced', *path)} = @key LIMIT 2"
        )
        return Query(sql, bigquery.ScalarQueryParameter("key", kind, _key_value(key, kind)))

    def estimate(self, query: Query) -> int:
        """The bytes that a dry run says the query would scan. Refuses too many, or no figure."""
        config = bigquery.QueryJobConfig(
            dry_run=True, use_query_cache=False, query_parameters=[query.key]
        )
        with self._explained():
            job = self._client.query(query.sql, config, job_retry=None, **self._options)
        estimate: int | None = job.total_bytes_processed
        # The client has no accessor for this.
        statistics = job._properties.get("statistics", {}).get("query", {})
        accuracy = statistics.get("totalBytesProcessedAccuracy")
        if estimate is None or accuracy in ("UNKNOWN", "LOWER_BOUND"):
            raise ConflictError(f"BigQuery gave no estimate to hold against {_LIMIT}")
        if estimate > self._cap:
            raise ConflictError(
                f"the lookup would scan {estimate:,} bytes, and {_LIMIT} is {self._cap:,}"
            )
        return estimate

    def run(self, query: Query) -> list[dict[str, Any]]:
        config = bigquery.QueryJobConfig(
            maximum_bytes_billed=self._cap, query_parameters=[query.key], labels=OWN_LABELS
        )
        with self._explained():
            rows = self._client.query_and_wait(
                query.sql,
                job_config=config,
                api_timeout=self._options["timeout"],
                wait_timeout=self._options["timeout"],
                retry=self._options["retry"],
                job_retry=None,  # type: ignore[arg-type]
            )
            return [_plain(dict(row.items())) for row in rows]

    def _fetch(self) -> bigquery.Table:
        with self._explained():
            table = self._client.get_table(self._reference, **self._options)
        # A view hides its tables' tags, and an external table's estimate can be a false 0.
        if (table.table_type or "TABLE") not in ("TABLE", "SNAPSHOT"):
            raise InputError(f"{self._id} is not a stored table (its type is {table.table_type})")
        return table

    def _key(self, column: str) -> tuple[list[str], str]:
        path, fields = [], self._fields
        for part in column.lower().split("."):
            field = next((f for f in fields if f["name"].lower() == part), None)
            if field is None:
                raise InputError(f"key_column: {self._id} has no column {column[:300]!r}")
            if field.get("mode") == "REPEATED":
                raise InputError(f"key_column: {field['name']} is an array")
            path.append(field["name"])
            fields = field.get("fields") or []
            kind = field["type"].upper()
        if path[0] in self.guarded:
            # Whether a row is found would give the value away.
            raise ForbiddenError(f"key_column: {path[0]} has a policy tag or is personal data")
        if kind in _NOT_KEYS:
            raise InputError(f"key_column: a {kind} cannot be a key")
        return path, _SQL_TYPES.get(kind, kind)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        with explained(self._id):
            try:
                yield
            except TimeoutError:
                raise SourceError(f"{self._id}: BigQuery did not finish in time") from None
            except GoogleAPICallError as error:
                raise self._refusal(error) from None

    def _refusal(self, error: GoogleAPICallError) -> Exception:
        """Goes by the reason, since BigQuery answers 403 to quotas as well."""
        faults = {item.get("reason"): item for item in error.errors if isinstance(item, dict)}
        if "bytesBilledLimitExceeded" in faults:
            return ConflictError(f"the lookup would be billed more than {_LIMIT} ({self._cap:,})")
        if "accessDenied" in faults:
            return ForbiddenError(
                f"BigQuery denied the backend access to {self._id}. Its identity needs "
                "roles/bigquery.dataViewer there, and roles/bigquery.jobUser for a lookup"
            )
        if "invalidQuery" in faults:
            cause = str(faults["invalidQuery"].get("message"))[:300]
            return InputError(f"BigQuery refused the lookup: {cause}")
        return NotFoundError(f"BigQuery has no table {self._id}") if error.code == 404 else error


def _fields(table: bigquery.Table) -> list[Field]:
    return list(table.to_api_repr().get("schema", {}).get("fields", ()))


def _quoted(*path: str) -> str:
    if any(map(_UNQUOTABLE.search, path)):
        raise InputError(f"{'.'.join(path)!r} cannot be written as a name in SQL")
    return ".".join(f"`{part}`" for part in path)


def _key_value(text: str, kind: str) -> str | int | float:
    """BigQuery itself reads the other types from text."""
    try:
        return int(text) if kind == "INT64" else float(text) if kind == "FLOAT64" else text
    except ValueError:
        raise InputError(f"key_value: {text[:50]!r} is not of the column's type, {kind}") from None


def _plain(value: Any) -> Any:
    match value:
        case dict():
            return {name: _plain(item) for name, item in value.items()}
        case list():
            return [_plain(item) for item in value]
        case bytes():
            return base64.b64encode(value).decode()
        case date() | time():
            return value.isoformat()
        case Decimal():
            return f"{value:f}"
        case float() if not math.isfinite(value):
            return str(value)  # JSON would make it null
        case None | str() | int() | float():
            return value
    return str(value)
