"""The `data_quality_check` executor: one BigQuery query, under a byte cap."""

import re
import time
from contextlib import closing

lazy from google.api_core.exceptions import GoogleAPICallError
lazy from google.cloud.bigquery import QueryJobConfig

from nistor import ids
from nistor.errors import SourceError
from nistor.formats.jobs import OWN_LABELS
from nistor.operations.model import Check, Outcome
from nistor.settings import Settings, parse_duration
lazy from nistor.operations.bigquery import bigquery_client, google_config
lazy from nistor.sources.common.google_cloud import call_options, explained

_MEASURES = {
    "not_null": "COUNTIF({column} IS NULL)",
    "unique": "COUNT({column}) - COUNT(DISTINCT {column})",
    "freshness": "UNIX_SECONDS(CAST(MAX({column}) AS TIMESTAMP))",
    "row_count": "COUNT(*)",
}


class _RefusedError(Exception):
    """Trying again would not help."""


def run_check(check: Check, table: str, settings: Settings, timeout: float) -> Outcome:
    # Names cannot be parameters, so one that could leave its quotes is never sent.
    if not ids.split_table(table) or re.search(r"[`\\\x00-\x1f]", table):
        return Outcome("refused", f"{table} is not a BigQuery table")
    if not settings.bigquery_project:
        return Outcome("refused", "set NISTOR_BIGQUERY_PROJECT to the project that runs checks")
    try:
        return judge(check, _measure(check, table, settings, timeout))
    except ImportError:
        return Outcome("refused", "checks need Google's client: install Nistor's `google` extra")
    except _RefusedError as error:
        return Outcome("refused", str(error))
    except SourceError as error:
        return Outcome("error", str(error))
    except TimeoutError:
        return Outcome("error", f"BigQuery did not finish within {timeout:g} s")


def check_sql(check: Check, table: str) -> str:
    """Each `[]` in the column's path becomes an UNNEST, so the check covers every element."""
    sources, column = [f"`{table}` AS `checked`"], "`checked`"
    for field in (check.column or "").split("."):
        column += f".`{field.removesuffix('[]')}`"
        if field.endswith("[]"):
            alias = f"`_element_{len(sources)}`"
            sources.append(f"UNNEST({column}) AS {alias}")
            column = alias
    if check.check == "row_count":
        del sources[1:]
    measure = _MEASURES[check.check].format(column=column)
    return f"SELECT {measure} AS measure FROM {' CROSS JOIN '.join(sources)}"


def judge(check: Check, measure: int | None) -> Outcome:
    if measure is None and check.check == "freshness":
        return Outcome("failed", f"{check.column} has no values")
    value = measure or 0
    unit = "elements" if "[]" in (check.column or "") else "rows"
    match check.check:
        case "not_null":
            passed, detail = value == 0, f"{unit} where {check.column} is null: {value:,}"
        case "unique":
            passed, detail = value == 0, f"{unit} that repeat a value of {check.column}: {value:,}"
        case "freshness":
            age = time.time() - value
            passed = age <= parse_duration(check.max_age)
            detail = f"the newest data is {age / 3600:,.1f} h old; the limit is {check.max_age}"
        case "row_count":
            most = value if check.max_rows is None else check.max_rows
            passed, detail = check.min_rows <= value <= most, f"rows: {value:,}"
    return Outcome("passed" if passed else "failed", detail)


def _measure(check: Check, table: str, settings: Settings, timeout: float) -> int | None:
    config = google_config(settings.bigquery_access(), timeout)
    options = call_options(config)
    cap = settings.check_max_bytes
    client = bigquery_client(config, settings.bigquery_project or "")
    with closing(client), explained(table):
        if check.check == "freshness" and check.column is None:
            found = client.get_table(table, **options)
            # A view's time is its definition's, and streamed rows do not move a table's.
            if found.table_type != "TABLE" or found.streaming_buffer or not found.modified:
                raise _RefusedError(f"the freshness of {table} needs a `column`")
            return int(found.modified.timestamp())
        try:
            rows = client.query_and_wait(
                check_sql(check, table),
                job_config=QueryJobConfig(maximum_bytes_billed=cap, labels=OWN_LABELS),
                api_timeout=timeout,
                wait_timeout=timeout,
                retry=options["retry"],
                job_retry=None,  # type: ignore[arg-type]
            )
        except GoogleAPICallError as error:
            if any(item.get("reason") == "bytesBilledLimitExceeded" for item in error.errors):
                message = f"it would scan more than NISTOR_CHECK_MAX_BYTES ({cap:,})"
                raise _RefusedError(message) from None
            raise
        measure: int | None = next(iter(rows))[0]
        return measure
