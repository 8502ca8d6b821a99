"""Castor's table-to-dashboard links. Its matching is heuristic, so they are only suggestions."""

import re
from collections import defaultdict
from typing import Any

from msgspec import Struct

from nistor import ids
from nistor.errors import SourceError
from nistor.model import Asset, Problem, Report
from nistor.sources.base import FileSource, RemoteSource, Source, Tool
from nistor.sources.common.names import qualify
from nistor.sources.common.records import BadRecords, combine
from nistor.workspace.config import RemoteConfig, Text, Url, Variable
from nistor.workspace.files import convert, read_json
lazy from nistor.sources.castor.api import read_castor

# A link into MicroStrategy's Library names the project and the object.
_LIBRARY_LINK = re.compile(r"/app/(?:config/[0-9A-F]{32}/)?([0-9A-F]{32})/([0-9A-F]{32})\b")
_NAMES = ("name", "id")
_PARTS = ("TILE", "VIZ_MODEL")


class Link(Struct, frozen=True, rename="camel"):
    parent_table_id: str | None = None
    parent_dashboard_id: str | None = None
    child_dashboard_id: str | None = None


class Database(Struct, frozen=True):
    name: str


class Schema(Struct, frozen=True):
    name: str
    database: Database | None = None


class Table(Struct, frozen=True):
    id: str
    name: str
    schema: Schema


class Dashboard(Struct, frozen=True):
    id: str
    name: str | None = None
    url: str | None = None
    type: str | None = None


class Export(Struct, frozen=True):
    """Each row is read by itself, as a `Link`, a `Table` or a `Dashboard`."""

    lineages: list[Any]
    tables: list[Any]
    dashboards: list[Any]


class CastorConfig(RemoteConfig, frozen=True, kw_only=True, tag="castor"):
    path: Text | None = None
    url: Url = "https://api.castordoc.com/public/graphql"
    token_env: Variable = "CASTOR_TOKEN"


class Castor(Tool[CastorConfig]):
    settings = CastorConfig
    rank = 100

    def listed(self, entry: CastorConfig) -> Source:
        scan = self.scan
        if entry.path:
            path = scan.take(entry.path)
            name = entry.name or self.name_for(path)
            return CastorFile(name, scan.root, path, scan.default_project)

        def fetch(previous: Report) -> Report:
            return read_castor(entry, scan.default_project)

        return RemoteSource(entry.name or entry.kind, entry.kind, fetch)


class CastorFile(FileSource):
    """The three lists of an `Export`, or a saved answer to the three queries."""

    kind = "castor"

    def read(self, previous: Report | None) -> Report:
        data = read_json(self.root, self.file, dict[str, Any])
        if data.get("errors"):
            raise SourceError(f"{self.file}: the saved answer holds errors")
        if "data" in data:
            answers = convert(data["data"], dict[str, dict[str, Any]], self.file)
            for key, answer in answers.items():
                rows, total = answer.get("data"), answer.get("totalCount")
                if isinstance(rows, list) and isinstance(total, int) and len(rows) < total:
                    raise SourceError(f"{self.file}: {key} holds {len(rows)} of {total} rows")
            data = {key.removeprefix("get").lower(): a.get("data") for key, a in answers.items()}
        return report_of(convert(data, Export, self.file), self.default_project, self.file)


def report_of(export: Export, default_project: str | None, file: str | None = None) -> Report:
    bad = BadRecords(file)
    links = bad.each(export.lineages, Link, "Castor's link", *_NAMES)
    listed = bad.each(export.tables, Table, "Castor's table", *_NAMES)
    tables = {table.id: _table_id(table, default_project) for table in listed}
    dashboards = {
        d.id: d for d in bad.each(export.dashboards, Dashboard, "Castor's dashboard", *_NAMES)
    }
    shown: dict[str, set[str]] = defaultdict(set)
    children: dict[str, list[str]] = defaultdict(list)
    for link in links:
        if link.parent_dashboard_id and link.child_dashboard_id in dashboards:
            children[link.parent_dashboard_id].append(link.child_dashboard_id or "")
    unknown = 0
    for link in links:
        if not (link.parent_table_id and link.child_dashboard_id):
            continue
        if link.parent_table_id in tables and link.child_dashboard_id in dashboards:
            for key in _shown_on(link.child_dashboard_id, children, dashboards):
                shown[key].add(tables[link.parent_table_id])
        else:
            unknown += 1
    assets: dict[str, Asset] = {}
    for key in sorted(shown):
        asset_id = _dashboard_id(dashboards[key])
        earlier = assets[asset_id].suggested_upstream if asset_id in assets else ()
        assets[asset_id] = _asset(asset_id, dashboards[key], shown[key].union(earlier))
    message = f"{unknown} of Castor's links name a table or dashboard that it does not list"
    problems = (Problem("unreadable", message),) if unknown else ()
    return combine([bad.report(), Report(assets=tuple(assets.values()), problems=problems)])


def _shown_on(start: str, children: dict[str, list[str]], known: dict[str, Dashboard]) -> set[str]:
    """A table often reaches a dashboard only through a tile or a model."""
    seen, pending = {start}, [start]
    while pending:
        fresh = set(children.get(pending.pop(), ())) - seen
        seen |= fresh
        pending += fresh
    return {key for key in seen if known[key].type not in _PARTS} or {start}


def _table_id(table: Table, default_project: str | None) -> str:
    project = table.schema.database.name if table.schema.database else default_project
    return qualify(table.name, project, table.schema.name)


def _dashboard_id(dashboard: Dashboard) -> str:
    link = _LIBRARY_LINK.search(dashboard.url or "")
    return ids.asset_id("mstr", *link.groups()) if link else ids.asset_id("castor", dashboard.id)


def _asset(asset_id: str, dashboard: Dashboard, tables: set[str]) -> Asset:
    url = dashboard.url if re.match(r"https?://", dashboard.url or "") else None
    return Asset(
        asset_id,
        "dashboard",
        name=dashboard.name,
        url=url,
        suggested_upstream=tuple(sorted(tables)),
    )
