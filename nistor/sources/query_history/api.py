"""The jobs since the last read, from `jobs.list`, and the queries that created no job."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import closing
from datetime import UTC, datetime, timedelta
from typing import Any

from google.cloud import bigquery
from msgspec.structs import replace

from nistor import ids
from nistor.errors import SourceError
from nistor.formats.jobs import Job
from nistor.model import Cursor, Observed, Problem, Report
from nistor.sources.common import google_cloud
from nistor.sources.common.records import MALFORMED
from nistor.sources.query_history import QueryHistoryConfig
from nistor.sources.query_history.jobless import JoblessQueries
from nistor.sources.query_history.tally import MAX_JOB_SECONDS, Tally, is_continuous
from nistor.sources.query_history.window import Window

_PAGE_SIZE = 1000
# A job may be listed a little after it was made, and none runs for longer than a script's day.
_LATE = timedelta(minutes=10)
_LONGEST = timedelta(seconds=MAX_JOB_SECONDS)
_KEPT_BY_BIGQUERY = 180  # days
_MAX_BAD_JOBS = 20

_Resource = dict[str, Any]


def read_history(
    config: QueryHistoryConfig, projects: Sequence[str], dataset: str | None, previous: Report
) -> Report:
    before = previous.observed or Observed()
    window, now = Window(previous, config.days), datetime.now(UTC)
    oldest = now - timedelta(min(config.days, _KEPT_BY_BIGQUERY))
    cursors = {
        project: before.cursors[project] for project in projects if project in before.cursors
    }
    problems: list[Problem] = []
    failures: list[Problem] = []
    credentials, options = google_cloud.credentials_for(config), google_cloud.client_options(config)
    with closing(bigquery.Client(projects[0], credentials, client_options=options)) as client:
        jobless = JoblessQueries(client, config, before.jobless_until, oldest, now - _LATE)
        for project in projects:
            cursor = cursors.get(project, Cursor(oldest))
            listing = _Listing(
                client, config, project, replace(cursor, since=max(cursor.since, oldest)), now
            )
            # Only a whole listing counts, so that a failure can be made up for next time.
            try:
                with closing(Tally(config.tools, dataset, {})) as tally:
                    for job in listing.jobs():
                        tally.add(job)
                    tally.end_span(now.timestamp())
                    window.add(tally)
            except SourceError as error:
                failures.append(Problem("source_error", str(error)))
                continue
            window.cover(project, [(max(cursor.since, oldest).timestamp(), now.timestamp())])
            cursors[project] = listing.next_cursor()
            problems += listing.problems[:_MAX_BAD_JOBS]
            jobless.regions |= listing.regions
        if len(failures) == len(projects):
            raise SourceError("; ".join(failure.message for failure in failures))
        for tally in jobless.count_queries(projects, dataset):
            window.add(tally)
    report = window.report([*jobless.problems, *problems], cursors, jobless.cursors)
    # All that was known is in the report, so no id needs to be kept for it.
    return replace(report, problems=tuple(failures), unread=("jobs:",) if failures else ())


class _Listing:
    def __init__(
        self,
        client: bigquery.Client,
        config: QueryHistoryConfig,
        project: str,
        cursor: Cursor,
        now: datetime,
    ) -> None:
        self.problems: list[Problem] = []
        self.regions: set[str] = set()
        self._client, self._project, self._cursor = client, project, cursor
        self._now = now.timestamp()
        self._options = google_cloud.call_options(config)
        self._recent = now - _LONGEST
        self._resume_at = now - _LATE
        self._counted: list[tuple[datetime, int]] = []  # the recent ones

    def jobs(self) -> Iterator[Job]:
        # A continuous query may have started long before the cursor.
        for job, _ in self._listed(state_filter="running"):
            if job.is_running and is_continuous(job, self._now):
                yield job
        seen = set(self._cursor.seen)
        for job, resource in self._listed(min_creation_time=self._cursor.since):
            created_at, key = job.created_at or job.ended_at, _key(job)
            if job.is_running:
                if not is_continuous(job, self._now):
                    self._resume_at = min(self._resume_at, created_at)
                continue
            if created_at >= self._recent:
                self._counted.append((created_at, key))
            if key not in seen and created_at >= self._cursor.since:
                yield job
                if int(resource["statistics"].get("numChildJobs") or 0):
                    children = self._listed(parent_job=job.job_id)
                    yield from (replace(each, parent_job_id=job.job_id) for each, _ in children)

    def next_cursor(self) -> Cursor:
        since = max(self._resume_at, self._cursor.since)
        since -= timedelta(microseconds=since.microsecond % 1000)  # the API counts milliseconds
        return Cursor(since, tuple(sorted(key for at, key in self._counted if at >= since)))

    def _listed(self, **filters: Any) -> Iterator[tuple[Job, _Resource]]:
        subject = f"the jobs of {self._project}"
        with google_cloud.explained(subject):
            found: Any = self._client.list_jobs(
                self._project, all_users=True, page_size=_PAGE_SIZE, **filters, **self._options
            )
            # The pages as they came, since the client's job objects drop `unreachable`.
            for page in (page.raw_page for page in found.pages):
                if regions := page.get("unreachable"):
                    raise SourceError(f"{subject}: {', '.join(map(str, regions))} did not answer")
                for resource in page.get("jobs", ()):
                    try:
                        job = _job(resource, self._project)
                    except (*MALFORMED, OverflowError):
                        name = str(resource.get("id"))[:200] if isinstance(resource, dict) else ""
                        message = f"{subject}: {name} is not in the form that the API has"
                        self.problems.append(Problem("unread_job", message))
                    else:
                        self.regions.add(str(resource["jobReference"].get("location") or ""))
                        yield job, resource


def _key(job: Job) -> int:
    return int.from_bytes(hashlib.sha256(job.job_id.encode()).digest()[:7])


def _job(resource: _Resource, project: str) -> Job:
    statistics, status = resource["statistics"], resource.get("status", {})
    configuration, measured = resource.get("configuration", {}), statistics.get("query", {})
    kind = next((kind for kind in ("copy", "extract", "load") if kind in configuration), "query")
    asked = configuration.get(kind, {})
    sources = [*asked.get("sourceTables", ()), *filter(None, [asked.get("sourceTable")])]
    failed = bool(resource.get("errorResult") or status.get("errorResult"))
    is_done = (resource.get("state") or status.get("state", "DONE")) == "DONE"
    is_script = int(statistics.get("numChildJobs") or 0) > 0
    dataset, destination = asked.get("defaultDataset"), asked.get("destinationTable")
    return Job(
        project=project,
        job_id=str(resource["jobReference"]["jobId"]),
        ended_at=_parse_timestamp(statistics.get("endTime") or statistics["creationTime"]),
        created_at=_parse_timestamp(statistics["creationTime"]),
        parent_job_id=statistics.get("parentJobId"),
        session_id=statistics.get("sessionInfo", {}).get("sessionId"),
        user=resource.get("user_email") or resource.get("principal_subject"),
        job_type=kind.upper(),
        statement_type="SCRIPT" if is_script else measured.get("statementType"),
        succeeded=is_done and not failed and not configuration.get("dryRun"),
        failed=failed or bool(configuration.get("dryRun")),
        destination=destination and _table(destination),
        referenced_tables=tuple(map(_table, sources or measured.get("referencedTables", ()))),
        query=asked.get("query"),
        labels=dict(configuration.get("labels", {})),
        is_legacy_sql=asked.get("useLegacySql") is True,
        is_continuous=asked.get("continuous") is True and not configuration.get("dryRun"),
        default_dataset=dataset and f"{dataset.get('projectId') or project}.{dataset['datasetId']}",
        # To overwrite one partition leaves the table's schema as it is.
        replaces=asked.get("writeDisposition") == "WRITE_TRUNCATE"
        and "$" not in (destination or {}).get("tableId", ""),
    )


def _parse_timestamp(milliseconds: str) -> datetime:
    return datetime.fromtimestamp(int(milliseconds) / 1000, UTC)


def _table(reference: _Resource) -> str:
    return ids.table_id(reference["projectId"], reference["datasetId"], reference["tableId"])
