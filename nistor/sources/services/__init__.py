"""Pub/Sub and Cloud Run."""

from nistor.model import Report
from nistor.sources.base import RemoteSource, Source, Tool
from nistor.workspace.config import GoogleConfig, Project, Text
lazy from nistor.sources.services.api import read_services


class ServicesConfig(GoogleConfig, frozen=True, kw_only=True, tag="services"):
    projects: tuple[Project, ...] = ()
    regions: tuple[Text, ...] = ()


class Services(Tool[ServicesConfig]):
    settings = ServicesConfig
    rank = 80

    def listed(self, entry: ServicesConfig) -> Source:
        projects = self.scan.projects(entry.projects)

        def fetch(previous: Report) -> Report:
            return read_services(entry, projects, previous)

        return RemoteSource(entry.name or entry.kind, entry.kind, fetch)
