"""The queries that created no job. `jobs.list` omits them, and INFORMATION_SCHEMA.JOBS has them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from datetime import datetime, timedelta
from itertools import product
from typing import Any

import msgspec
from google.cloud import bigquery

from nistor.errors import SourceError
from nistor.formats.jobs import OWN_LABELS, Job, parse_job
from nistor.model import UNREAD_JOBLESS, Problem
from nistor.sources.common import google_cloud
from nistor.sources.query_history import QueryHistoryConfig
from nistor.sources.query_history.tally import Tally

# BigQuery bills each query of the view, and the compiler runs every few minutes.
_MIN_INTERVAL = timedelta(hours=1)
_QUERY_TIMEOUT = 600  # seconds
_REGION = re.compile(r"[a-z0-9-]+")
_SQL = """\
SELECT project_id, job_id, session_info, user_email, creation_time, job_type, statement_type, state,
  error_result, query, labels, referenced_tables
FROM `region-{region}`.INFORMATION_SCHEMA.JOBS
WHERE creation_time >= @since AND creation_time < @until
  AND job_creation_reason.code IS NULL AND job_type = 'QUERY' AND parent_job_id IS NULL"""


class JoblessQueries:
    """Reads each project and region from its cursor, or from `oldest`, up to `until`."""

    def __init__(
        self,
        client: bigquery.Client,
        config: QueryHistoryConfig,
        cursors: Mapping[str, datetime],
        oldest: datetime,
        until: datetime,
    ) -> None:
        self.cursors = dict(cursors)
        self.problems: list[Problem] = []
        # The view is regional. The caller adds the regions in which it has seen a job.
        self.regions = {key.rpartition("/")[2] for key in cursors}
        self._client, self._config = client, config
        self._oldest, self._until = oldest, until
        self._options = google_cloud.call_options(config)

    def count_queries(self, projects: Sequence[str], dataset: str | None) -> Iterator[Tally]:
        """Yield a tally for each project and region that was read completely."""
        for project in projects:
            try:
                self.regions |= self._list_dataset_regions(project)
            except SourceError as error:
                self._add_problem(error)
        regions = sorted(set(filter(_REGION.fullmatch, map(str.lower, self.regions))))
        for project, region in product(projects, regions):
            key = f"{project}/{region}"
            since = max(self.cursors.setdefault(key, self._oldest), self._oldest)
            if self._until - since < _MIN_INTERVAL:
                continue
            with closing(Tally(self._config.tools, dataset, {})) as tally:
                try:
                    for job in self._query_view(project, region, since):
                        tally.add(job)
                except SourceError as error:
                    self._add_problem(error)
                    continue
                tally.end_span()
                self.cursors[key] = self._until
                yield tally

    def _add_problem(self, error: SourceError) -> None:
        message = f"queries that created no job are missing from the history: {error}"
        self.problems.append(Problem(UNREAD_JOBLESS, message))

    def _list_dataset_regions(self, project: str) -> set[str]:
        with google_cloud.explained(f"the datasets of {project}"):
            datasets: Any = self._client.list_datasets(project, **self._options)
            # The client's list items do not expose `location`.
            resources = (
                item for page in datasets.pages for item in page.raw_page.get("datasets", ())
            )
            return {str(resource.get("location") or "") for resource in resources}

    def _query_view(self, project: str, region: str, since: datetime) -> Iterator[Job]:
        parameters = [
            bigquery.ScalarQueryParameter(name, "TIMESTAMP", time)
            for name, time in (("since", since), ("until", self._until))
        ]
        subject = f"INFORMATION_SCHEMA.JOBS of {project} in {region}"
        with google_cloud.explained(subject):
            try:
                rows = self._client.query_and_wait(
                    _SQL.format(region=region),
                    job_config=bigquery.QueryJobConfig(
                        labels=OWN_LABELS, query_parameters=parameters
                    ),
                    project=project,
                    location=region.upper() if region in ("us", "eu") else region,
                    api_timeout=self._options["timeout"],
                    wait_timeout=_QUERY_TIMEOUT,
                    retry=self._options["retry"],
                    job_retry=self._options["retry"],
                )
                yield from (parse_job(msgspec.to_builtins(dict(row))) for row in rows)
            except TimeoutError:
                raise SourceError(f"{subject}: no result within {_QUERY_TIMEOUT} seconds") from None
            except ValueError, TypeError:
                raise SourceError(f"{subject}: a row does not match the view's schema") from None
