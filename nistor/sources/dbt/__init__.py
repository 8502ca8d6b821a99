"""dbt: a project's manifest and the catalog beside it, or else the project's own files."""

import posixpath
from dataclasses import dataclass, replace
from functools import cached_property

from nistor.errors import SourceError
from nistor.model import Report
from nistor.sources.base import Source, relative
from nistor.sources.common.projects import CompiledProject, ProjectTool
from nistor.sources.dbt import artifacts, targets, uncompiled
from nistor.workspace.config import SourceConfig, Text
from nistor.workspace.files import as_prefix, join, read_json
lazy from nistor.sources.dbt.reader import read_project


class DbtConfig(SourceConfig, frozen=True, kw_only=True, tag="dbt"):
    path: Text = "target/manifest.json"
    project_dir: Text | None = None


@dataclass(frozen=True)
class DbtArtifacts(CompiledProject):
    defaults: uncompiled.Defaults | None = None
    kind = "dbt"
    title = "dbt"
    how_to_compile = "has no manifest.json; run `dbt compile` there"
    code = ("macros/**/*.sql",)
    stale_files = staticmethod(artifacts.stale_files)

    def claims(self, file: str) -> bool:
        return as_prefix(file).startswith(self._paths)

    @property
    def can_read_files(self) -> bool:
        return (self.root / self.project_dir / artifacts.PROJECT_FILE).exists()

    def read(self, previous: Report | None) -> Report:
        # A manifest that is being made again must not turn into a poorer reading meanwhile.
        scripts = previous.scripts if previous else ()
        had_manifest = any(uncompiled.UNCOMPILED not in script.properties for script in scripts)
        if self.file or had_manifest or not (self.defaults and self.can_read_files):
            return super().read(previous)
        return uncompiled.read_files(self.root, self.project_dir, self.defaults)

    def read_output(self, file: str, previous: Report | None) -> Report:
        return read_project(self.root, file, self.project_dir, self.default_project, previous)

    @cached_property
    def _paths(self) -> tuple[str, ...]:
        paths = [self.file] if self.file else []
        if self.file and (catalog := artifacts.catalog_of(self.root, self.file)):
            paths.append(catalog)
        if (self.root / (marker := join(self.project_dir, artifacts.PROJECT_FILE))).exists():
            folders = artifacts.project_folders(self.root, self.project_dir).values()
            paths += [marker, *(folder for named in folders for folder in named)]
            if not self.file:
                settings = artifacts.project_settings(self.root, self.project_dir)
                paths += artifacts.seed_folders(settings, self.project_dir)
        return tuple(map(as_prefix, paths))


class Dbt(ProjectTool[DbtConfig]):
    settings = DbtConfig
    rank = 30
    source = DbtArtifacts
    markers = (artifacts.PROJECT_FILE,)
    production_names = staticmethod(targets.production_names)

    def listed(self, entry: DbtConfig) -> Source:
        if not (path := relative(entry.path)).lower().endswith(".json"):
            beside = join(path, "manifest.json")
            is_there = (self.scan.root / beside).exists()
            is_project = not is_there and path in self.folders
            folder, path = path, beside if is_there else join(path, "target/manifest.json")
            if is_project and not (self.scan.root / path).exists():
                self.scan.take(path)
                return self._source(folder, None, entry.name)
        return self.at(self.scan.take(path), entry.name, entry.project_dir)

    def owns(self, file: str) -> bool:
        if not file.lower().endswith(".json"):
            return file.startswith(self._sql_folders)
        path = self.scan.root / file
        is_beside = posixpath.dirname(file) in map(posixpath.dirname, self._manifests)
        return artifacts.is_artifact(path) or (is_beside and not artifacts.is_other_catalog(path))

    def outputs(self) -> list[str]:
        return self._manifests

    def usual_output(self, folder: str) -> str | None:
        given = self._project_folders[folder]["target-path"]
        return join(given[0], "manifest.json") if given else None

    def is_of_another(self, output: str, folder: str) -> bool:
        try:
            name = read_json(self.scan.root, output, artifacts.Header).metadata.project_name
        except SourceError:
            return True
        own = artifacts.project_settings(self.scan.root, folder).get("name")
        return bool(name and own) and name != own

    def _source(self, folder: str, output: str | None, name: str | None = None) -> Source:
        scan, source = self.scan, super()._source(folder, output, name)
        assert isinstance(source, DbtArtifacts)
        defaults = (scan.default_project, scan.config.default_dataset, scan.variables)
        return replace(source, defaults=uncompiled.Defaults(*defaults))

    @cached_property
    def _manifests(self) -> list[str]:
        named = self.scan.named("manifest.json")
        return [file for file in named if artifacts.is_manifest(self.scan.root, file)]

    @cached_property
    def _project_folders(self) -> dict[str, dict[str, list[str]]]:
        return {d: artifacts.project_folders(self.scan.root, d) for d in self.folders}

    @cached_property
    def _sql_folders(self) -> tuple[str, ...]:
        """They hold templates and what was made of them, and no SQL that runs as it is."""
        named = (f for kinds in self._project_folders.values() for fs in kinds.values() for f in fs)
        made = (join(file, "..", name) for file in self._manifests for name in ("compiled", "run"))
        return tuple(map(as_prefix, (*named, *made)))
