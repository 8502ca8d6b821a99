"""MicroStrategy's cubes, reports and dashboards."""

from dataclasses import dataclass
from typing import Literal

from nistor.model import Report
from nistor.sources.base import FileSource, RemoteSource, Source, Tool
from nistor.workspace.config import Dataset, Project, RemoteConfig, Text, Url, Variable
from nistor.workspace.files import read_json
lazy from nistor.sources.microstrategy.api import Session
lazy from nistor.sources.microstrategy.reader import read_microstrategy
lazy from nistor.sources.microstrategy.saved import Saved, SavedSession


class MicroStrategyConfig(RemoteConfig, frozen=True, kw_only=True, tag="microstrategy"):
    url: Url | None = None
    path: Text | None = None
    login_mode: Literal["standard", "ldap", "api_token"] = "standard"
    username_env: Variable = "MICROSTRATEGY_USERNAME"
    password_env: Variable = "MICROSTRATEGY_PASSWORD"
    projects: tuple[Text, ...] = ()
    default_project: Project | None = None
    default_dataset: Dataset | None = None


class MicroStrategy(Tool[MicroStrategyConfig]):
    settings = MicroStrategyConfig
    rank = 70

    def listed(self, entry: MicroStrategyConfig) -> Source:
        project = entry.default_project or self.scan.default_project
        if entry.path:
            path = self.scan.take(entry.path)
            return SavedAnswers(
                entry.name or self.name_for(path), self.scan.root, path, project, entry
            )
        if not entry.url:
            raise ValueError(
                "give the `url` of the Library, or the `path` of a file of its answers"
            )

        def fetch(previous: Report) -> Report:
            with Session(entry) as session:
                return read_microstrategy(session, entry, project, previous)

        return RemoteSource(entry.name or entry.kind, entry.kind, fetch)


@dataclass(frozen=True)
class SavedAnswers(FileSource):
    config: MicroStrategyConfig
    kind = "microstrategy"

    def read(self, previous: Report | None) -> Report:
        url = (self.config.url or "").rstrip("/")
        session = SavedSession(read_json(self.root, self.file, Saved), url)
        return read_microstrategy(session, self.config, self.default_project, Report())
