"""A catalog file: schemas and routines, saved by hand or exported from BigQuery."""

import hashlib
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from nistor import cache
from nistor.errors import InputError, SourceError
from nistor.model import BAD_RECORD, Asset, Problem, Report
from nistor.sources.base import FileSource, Source, Tool
from nistor.sources.common.names import qualify
from nistor.sql.analyze import analyze
from nistor.sql.catalog import Catalog
from nistor.workspace.config import OWNER_LABELS, SourceConfig, Text
from nistor.workspace.files import is_broken_json
lazy from nistor.formats.catalogs import LeftOut, read_records
lazy from nistor.sources.bigquery.resources import Resource, table_report


class CatalogConfig(SourceConfig, frozen=True, kw_only=True, tag="catalog"):
    path: Text = "catalog.json"


class CatalogTool(Tool[CatalogConfig]):
    settings = CatalogConfig
    rank = 60
    is_export = True

    def listed(self, entry: CatalogConfig) -> Source:
        scan, path = self.scan, self.scan.take(entry.path)
        return CatalogFile(entry.name or self.name_for(path), scan.root, path, scan.default_project)

    def discover(self) -> list[Source]:
        files = (file for file in self.scan.named("catalog.json") if file not in self.scan.taken)
        return [self.listed(CatalogConfig(path=f)) for f in files if not self.scan.is_owned(f)]

    def why_lost(self, path: str) -> str | None:
        return self.scan.why_unreadable(path)


class CatalogFile(FileSource):
    kind = "catalog"

    def read(self, previous: Report | None) -> Report:
        if previous or not cache.is_open() or (content := self._content()) is None:
            return self._read(previous)
        inputs = "catalog", content, self.file, repr(self.default_project)
        if (report := cache.recall(Report, *inputs)) is None:
            report = self._read(previous)
            if not report.problems and self._content() == content:
                cache.keep(report, *inputs)
        return report

    def _content(self) -> str | None:
        """A digest of it, unless it is a folder or cannot be read."""
        with suppress(OSError):
            if (path := self.root / self.file).is_file():
                with path.open("rb") as file:
                    return hashlib.file_digest(file, "sha256").hexdigest()
        return None

    def _read(self, previous: Report | None) -> Report:
        try:
            catalog, resources, left_out, layouts = read_records(self.root / self.file)
        except InputError as error:
            raise SourceError(self._explained(error)) from None
        assets: dict[str, Asset] = {}
        for table in catalog.tables.values():
            name = qualify(table.name, self.default_project)
            layout = tuple(layouts.get(table.name, ()))
            try:
                assets[name] = (
                    self._shown(name, resources[table.name])
                    if table.name in resources
                    else Asset(
                        name, table.kind, columns=table.columns or None, layout_columns=layout
                    )
                )
            except InputError as error:
                left_out.append(LeftOut(table.name, error))
        if not (assets or catalog.routines):
            if left_out:
                raise SourceError(self._explained(left_out[0].error))
            # An export that found no rows is `[]`. A person writes `{"schema_objects": []}`.
            if previous and previous.assets and is_broken_json(self.root, self.file):
                raise SourceError(f"{self.file}: it lists nothing; if that is meant, delete it")
        return Report(
            assets=tuple(assets.values()),
            routines=tuple(catalog.routines.values()),
            problems=tuple(Problem(BAD_RECORD, self._explained(each.error)) for each in left_out),
            unread=tuple(qualify(each.table, self.default_project) for each in left_out),
        )

    def _explained(self, error: InputError) -> str:
        """With the file as the workspace names it."""
        return str(error).replace(str(self.root / self.file), self.file)

    def _shown(self, name: str, resource: Resource) -> Asset:
        """A saved view gets edges but no script, which would hide a change to the view's file."""
        try:
            report = table_report(name, resource, {}, OWNER_LABELS)
            report = msgspec.convert(msgspec.to_builtins(report), Report)
        except AttributeError, KeyError, TypeError, ValueError, msgspec.ValidationError:
            raise InputError(f"{self.file}: {name} is not as `bq show` prints it") from None
        reads = {
            table
            for view in report.scripts
            for table in view.depends_on
            or analyze(view.sql, Catalog(), default_project=view.default_project).reads
        }
        return replace(report.assets[0], upstream=tuple(sorted(reads)))
