"""Discovers BigQuery's datasets, tables, views and routines."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from fnmatch import fnmatchcase
from functools import cached_property, partial
from typing import Any, NamedTuple

from google.auth.transport.requests import AuthorizedSession
from google.cloud import bigquery
from msgspec import structs
from requests.adapters import HTTPAdapter

from nistor import ids
from nistor.errors import SourceError
from nistor.model import Access, Problem, Report
from nistor.sources.base import OutageError
from nistor.sources.bigquery import BigQueryConfig
from nistor.sources.bigquery.resources import linked_report, routine_report, table_report
from nistor.sources.common import google_cloud
from nistor.sources.common.google_cloud import NotThereError, explained
from nistor.sources.common.records import (
    MALFORMED,
    BadRecords,
    combine,
    storable,
    unread,
    why_unread,
)

Task = Callable[[], Report]

_PAGE_SIZE = 1000
# Each failed call has used up its retries. So many in a row are an outage: stop asking.
_OUTAGE_AFTER = 10


class _Dataset(NamedTuple):
    labels: dict[str, str]
    case_insensitive: bool
    source: str | None  # the dataset that a linked one shows


def read_bigquery(config: BigQueryConfig, projects: Sequence[str], previous: Report) -> Report:
    credentials = google_cloud.credentials_for(config)
    session = AuthorizedSession(credentials)  # type: ignore[no-untyped-call]
    for scheme in ("http://", "https://"):
        session.mount(scheme, HTTPAdapter(pool_maxsize=config.concurrency))
    options = google_cloud.client_options(config)
    client = bigquery.Client(projects[0], credentials, session, client_options=options)
    with closing(client), ThreadPoolExecutor(config.concurrency) as pool:
        report = _Discovery(client, config, pool).read(projects, previous)
    access = Access(projects[0], config.endpoint, config.anonymous, config.credentials_env)
    assets = tuple(structs.replace(asset, access=access) for asset in report.assets)
    return structs.replace(report, assets=assets)


class _Discovery:
    def __init__(
        self, client: bigquery.Client, config: BigQueryConfig, pool: ThreadPoolExecutor
    ) -> None:
        self._client = client
        self._config = config
        self._pool = pool
        self._options = google_cloud.call_options(config)
        self._failures = 0

    def read(self, projects: Sequence[str], previous: Report) -> Report:
        datasets: list[str] = []
        failed: list[Report] = []
        for project in projects:
            try:
                datasets += self._datasets(project)
            except SourceError as error:
                failed.append(unread(error, f"{project}."))
        if len(failed) == len(projects):
            raise SourceError("; ".join(p.message for report in failed for p in report.problems))
        away = combine(failed)
        missing = [
            dataset
            for dataset in sorted(_datasets_in(previous) - set(datasets))
            if dataset.rpartition(".")[0] in projects
            and not f"{dataset}.".startswith(away.unread)
            and self._is_wanted(dataset)
            and not _matches(dataset, self._config.deleted)
        ]
        tasks = [task for found in self._pool.map(self._contents, datasets) for task in found]
        tasks += [partial(self._unlisted, dataset) for dataset in missing]
        return combine([away, *self._pool.map(lambda task: task(), tasks)])

    def _ask[T](self, subject: str, call: Callable[..., T]) -> T:
        if self._failures >= _OUTAGE_AFTER:
            raise OutageError("BigQuery kept failing, so the rest was not asked for")
        try:
            with explained(subject):
                result = call(**self._options)
        except OutageError:
            self._failures += 1
            raise
        except MALFORMED as error:
            raise SourceError(why_unread(subject, error)) from None
        self._failures = 0
        return result

    def _list(self, subject: str, call: Callable[..., Iterable[Any]]) -> list[Any]:
        return self._ask(subject, lambda **options: list(call(**options)))

    def _is_wanted(self, dataset: str) -> bool:
        config = self._config
        return _matches(dataset, config.include) and not _matches(dataset, config.exclude)

    def _datasets(self, project: str) -> list[str]:
        call = partial(self._client.list_datasets, project, include_all=True, page_size=_PAGE_SIZE)
        names = {f"{project}.{item.dataset_id}" for item in self._list(f"project {project}", call)}
        return sorted(n for n in names if self._is_wanted(n) and not ids.is_temporary(f"{n}.*"))

    def _unlisted(self, dataset: str) -> Report:
        """The list silently drops what the caller may no longer see. Only a 404 shows deletion."""
        try:
            self._ask(dataset, partial(self._client.get_dataset, _reference(dataset)))
            cause = "it still exists"
        except NotThereError:
            return Report()
        except SourceError as error:
            cause = str(error).removeprefix(f"{dataset}: ")
        message = (
            f"dataset {dataset} is no longer listed, and is kept until its deletion is certain "
            f"({cause}). If it is gone, add it to this source's `deleted`"
        )
        return Report(problems=(Problem("stale_dataset", message),), unread=(f"{dataset}.",))

    def _dataset(self, dataset: str) -> _Dataset:
        found = self._ask(dataset, partial(self._client.get_dataset, _reference(dataset)))
        resource = found.to_api_repr()
        shared = (resource.get("linkedDatasetSource") or {}).get("sourceDataset") or {}
        source = None
        if (project := str(shared.get("projectId") or "")) and shared.get("datasetId"):
            # The link may name the project by its number, which no SQL uses.
            project = self._project_ids.get(project, project) if project.isdigit() else project
            source = f"{project}.{shared['datasetId']}"
        return _Dataset(found.labels, bool(resource.get("isCaseInsensitive")), source)

    @cached_property
    def _project_ids(self) -> dict[str, str]:
        """By number, for the projects that the caller has a role in."""
        listed = self._list("the list of projects", self._client.list_projects)
        return {str(project.numeric_id): project.project_id for project in listed}

    def _contents(self, dataset: str) -> list[Task]:
        client, reference = self._client, _reference(dataset)
        try:
            about = self._dataset(dataset)
            tables = self._list(
                dataset, partial(client.list_tables, reference, page_size=_PAGE_SIZE)
            )
        except NotThereError:
            return []
        except SourceError as error:
            return [partial(unread, error, f"{dataset}.")]
        shards = defaultdict(list)
        for item in tables:
            name = f"{dataset}.{item.table_id}"
            family = ids.shard_family(name) if item.table_type == "TABLE" else None
            shards[family or name].append(item)
        tasks: list[Task] = [
            partial(self._table, name, items, about) for name, items in sorted(shards.items())
        ]
        try:
            routines = self._list(
                f"routines of {dataset}", partial(client.list_routines, reference)
            )
        except SourceError as error:
            return [*tasks, partial(unread, error, f"{dataset}.")]
        return tasks + [partial(self._routine, item.reference) for item in routines]

    def _table(self, asset_id: str, shards: list[Any], dataset: _Dataset) -> Report:
        bad = BadRecords()
        with bad.reading(asset_id, asset_id):
            report = self._newest(asset_id, shards, dataset.labels)
            if dataset.source:
                report = linked_report(report, dataset.source)
            if dataset.case_insensitive:
                assets = tuple(structs.replace(a, case_insensitive=True) for a in report.assets)
                report = structs.replace(report, assets=assets)
            return storable(report)
        return bad.report()

    def _newest(self, asset_id: str, shards: list[Any], dataset_labels: dict[str, str]) -> Report:
        """A wildcard takes the schema of the shard that was created last."""
        shards.sort(
            key=lambda item: (item.created.timestamp() if item.created else 0, item.table_id)
        )
        for item in reversed(shards):
            try:
                table = self._ask(asset_id, partial(self._client.get_table, item.reference))
            except NotThereError:
                continue  # dropped since it was listed
            except SourceError as error:
                return unread(error, asset_id)
            resource = table.to_api_repr()
            return table_report(asset_id, resource, dataset_labels, self._config.owner_labels)
        return Report()

    def _routine(self, reference: Any) -> Report:
        try:
            routine = self._ask(str(reference), partial(self._client.get_routine, reference))
        except NotThereError:
            return Report()
        except SourceError as error:
            return unread(error, str(reference))
        bad = BadRecords()
        with bad.reading(str(reference), str(reference)):
            return storable(routine_report(routine.to_api_repr()))
        return bad.report()


def _reference(dataset: str) -> bigquery.DatasetReference:
    project, _, name = dataset.rpartition(".")
    return bigquery.DatasetReference(project, name)


def _matches(dataset: str, patterns: Iterable[str]) -> bool:
    """A pattern with a dot is for `project.dataset`; one without, for the dataset's own name."""
    name = dataset.rpartition(".")[2]
    return any(fnmatchcase(dataset if "." in pattern else name, pattern) for pattern in patterns)


def _datasets_in(report: Report) -> set[str]:
    names = [*(asset.id for asset in report.assets), *(r.name for r in report.routines)]
    found = {name.rpartition(".")[0] for name in (*names, *report.unread)}
    return {dataset for dataset in found if "." in dataset}
