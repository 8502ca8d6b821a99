"""Terraform's tables, views, routines and scheduled queries, as the files declare them."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from msgspec.structs import replace

from nistor import ids
from nistor.model import Asset, Problem, Report, Script
from nistor.sources.base import LocalSource, Scan, Source, Tool, relative
from nistor.sources.common.records import combine
from nistor.workspace.config import SourceConfig, Text
from nistor.workspace.files import FileError, as_prefix, join
lazy from nistor.sources.common.files import SCHEMA_FILE, read_inside
lazy from nistor.sources.terraform.reader import BIGQUERY, RootModule

_CALL = re.compile(r'^[^#\n]*?\bsource\s*=\s*"(\.\.?(?:/[^"\n]*)?)"', re.MULTILINE)
_AUTOMATIC = re.compile(r"(?:terraform|.*\.auto)\.tfvars(?:\.json)?")
_NOT_APPLIED = "it is not known whether these values apply; list production's in `var_files`"


class TerraformConfig(SourceConfig, frozen=True, kw_only=True, tag="terraform"):
    path: Text = "."
    var_files: tuple[Text, ...] | None = None


class Terraform(Tool[TerraformConfig]):
    settings = TerraformConfig
    rank = 35
    suffixes = (".tf", ".tfvars")

    def __init__(self, scan: Scan) -> None:
        super().__init__(scan)
        self._sources: list[TerraformFiles] = []

    def listed(self, entry: TerraformConfig) -> TerraformFiles:
        path = relative(entry.path)
        taken = {folder for source in self._sources for folder in source.roots}
        roots = [f for f in self._roots if as_prefix(f).startswith(as_prefix(path))]
        if path and path in self._folders and path not in roots:
            roots = [path]
        name = entry.name or self.name_for(path)
        var_files = None if entry.var_files is None else tuple(map(relative, entry.var_files))
        own = tuple(folder for folder in roots if folder not in taken or entry.name)
        self._sources.append(TerraformFiles(name, self.scan, own, self._folders, var_files))
        return self._sources[-1]

    def discover(self) -> list[Source]:
        return [source] if (source := self.listed(TerraformConfig())).roots else []

    def owns(self, file: str) -> bool:
        return any(source.claims(file) for source in self._sources)

    @cached_property
    def _folders(self) -> dict[str, list[str]]:
        folders = defaultdict(list)
        for file in self.scan.tree.under("", (".tf", ".tf.json")):
            folders[posixpath.dirname(file)].append(file)
        return dict(folders)

    @cached_property
    def _roots(self) -> list[str]:
        """The modules that no other calls, and that have to do with BigQuery. None is parsed."""
        calls: dict[str, set[str]] = {}
        wanted = set()
        for folder, files in self._folders.items():
            text = "\n".join(self._texts(files))
            calls[folder] = {join(folder, path) for path in _CALL.findall(text)} - {folder}
            if BIGQUERY.search(text):
                wanted.add(folder)
        while more := {folder for folder in calls if calls[folder] & wanted} - wanted:
            wanted |= more
        called = set[str]().union(*calls.values())
        return sorted(wanted - called or wanted)

    def _texts(self, files: list[str]) -> Iterator[str]:
        for file in files:
            text = "bigquery"  # one that cannot be read may be about it, and must be reported
            with suppress(FileError):
                text = read_inside(self.scan.root, file)
            yield text


@dataclass(frozen=True)
class TerraformFiles(LocalSource):
    name: str
    scan: Scan
    roots: tuple[str, ...]
    folders: dict[str, list[str]]
    var_files: tuple[str, ...] | None
    kind = "terraform"

    def claims(self, file: str) -> bool:
        return file in self._read[1]

    def read(self, previous: Report | None) -> Report:
        return self._read[0]

    @cached_property
    def _read(self) -> tuple[Report, set[str]]:
        """The report, and the files that went into it."""
        scan, reports, files = self.scan, [], set()
        given = scan.tree.under("", (".tfvars", ".tfvars.json")) if self.roots else []
        for folder in self.roots:
            beside = (file for file in given if posixpath.dirname(file) == folder)
            own = [file for file in beside if _AUTOMATIC.fullmatch(posixpath.basename(file))]
            own.sort(key=lambda file: ".auto." in file)
            module = RootModule(scan.root, folder, self.folders, scan.default_project)
            module.read([*own, *(self.var_files or ())], scan.variables)
            reports += module.reports
            files |= module.files
        if self.var_files is None and any(report.assets or report.scripts for report in reports):
            homes = tuple(map(as_prefix, self.roots))
            unused = [file for file in given if file not in files and file.startswith(homes)]
            reports += (Report(problems=(Problem("unsupported", _NOT_APPLIED, f),)) for f in unused)
            files.update(unused)
        return combine(_kept_apart(reports)), files


def _kept_apart(reports: list[Report]) -> Iterator[Report]:
    """Two environments can give one name to different things, and neither may hide the other."""
    assets: dict[str, Asset] = {}
    scripts: dict[str, Script] = {}
    for report in reports:
        yield Report(problems=report.problems, unread=report.unread)
        for asset in report.assets:
            first = assets.setdefault(asset.id, asset)
            if asset.columns and not first.columns:
                assets[asset.id] = asset
            elif asset.columns and asset.columns != first.columns:
                files = [each.properties[SCHEMA_FILE] for each in (first, asset)]
                cause = f"{asset.id} is declared twice, with different columns"
                yield Report(problems=tuple(Problem("unsupported", cause, file) for file in files))
        for script in report.scripts:
            key, count = script.id, 1
            while scripts.setdefault(key, replace(script, id=key)) != replace(script, id=key):
                key = ids.shortened(f"{script.id}~{(count := count + 1)}")
    yield Report(tuple(assets.values()), tuple(scripts.values()))
