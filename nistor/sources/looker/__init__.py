"""The dashboards and Looks that people made in Looker."""

from nistor.model import Report
from nistor.sources.base import RemoteSource, Source, Tool
from nistor.sources.lookml import LookMLTool
from nistor.workspace.config import RemoteConfig, Url, Variable
lazy from nistor.sources.looker.reader import read_looker


class LookerConfig(RemoteConfig, frozen=True, kw_only=True, tag="looker"):
    url: Url
    client_id_env: Variable = "LOOKER_CLIENT_ID"
    client_secret_env: Variable = "LOOKER_CLIENT_SECRET"


class Looker(Tool[LookerConfig]):
    settings = LookerConfig
    rank = 69

    def listed(self, entry: LookerConfig) -> Source:
        def fetch(previous: Report) -> Report:
            tools = (tool for tool in self.scan.tools.values() if isinstance(tool, LookMLTool))
            projects = [source for tool in tools for source in tool.sources if source.files]
            return read_looker(entry, projects, previous)

        return RemoteSource(entry.name or entry.kind, entry.kind, fetch, extra="looker")
