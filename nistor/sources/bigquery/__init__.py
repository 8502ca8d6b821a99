"""BigQuery's own tables, views and routines."""

from typing import Annotated

from msgspec import Meta

from nistor.model import Report
from nistor.sources.base import RemoteSource, Source, Tool
from nistor.workspace.config import OWNER_LABELS, GoogleConfig, Project, Text, Texts
lazy from nistor.sources.bigquery.api import read_bigquery


class BigQueryConfig(GoogleConfig, frozen=True, kw_only=True, tag="bigquery"):
    projects: tuple[Project, ...] = ()
    include: Texts = ("*",)
    exclude: tuple[Text, ...] = ()
    deleted: tuple[Text, ...] = ()
    owner_labels: tuple[Text, ...] = OWNER_LABELS
    concurrency: Annotated[int, Meta(ge=1, le=64)] = 8


class BigQuery(Tool[BigQueryConfig]):
    settings = BigQueryConfig
    rank = 10

    def listed(self, entry: BigQueryConfig) -> Source:
        projects = self.scan.projects(entry.projects)

        def fetch(previous: Report) -> Report:
            return read_bigquery(entry, projects, previous)

        return RemoteSource(entry.name or entry.kind, entry.kind, fetch)
