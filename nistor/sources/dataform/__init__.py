"""Dataform: the output of `dataform compile --json`, or a compilation result from its API."""

import posixpath
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Annotated

from msgspec import Meta

from nistor.errors import SourceError
from nistor.model import Problem, Report
from nistor.sources.base import RemoteSource, Source
from nistor.sources.common.projects import CompiledProject, ProjectTool
from nistor.sources.dataform import staleness
from nistor.workspace.config import GoogleConfig, Text
from nistor.workspace.files import as_prefix, is_broken_json, join, peek
lazy from nistor.formats.catalogs import looks_like_catalog
lazy from nistor.sources.dataform.api import read_dataform
lazy from nistor.sources.dataform.graph import looks_compiled, read_graph
lazy from nistor.sources.dataform.reader import report_of

_MARKERS = ("workflow_settings.yaml", "dataform.json")
_CODE_FOLDERS = ("definitions", "includes")
_NEVER_COMPILED = ("package.json", "package-lock.json", "dataform.json", "scheduled_queries.json")
_REPOSITORY = Meta(
    pattern=r"^projects/[^/]+/locations/[^/]+/repositories/[^/]+$",
    description="`{keys}`: must look like projects/P/locations/L/repositories/R",
)


class DataformConfig(GoogleConfig, frozen=True, kw_only=True, tag="dataform"):
    path: Text | None = None
    project_dir: Text | None = None
    repository: Annotated[str, _REPOSITORY] | None = None
    release_config: Text | None = None

    def __post_init__(self) -> None:
        if (self.path is None) == (self.repository is None):
            raise ValueError("give either `path` (compiled JSON) or `repository` (the API)")


class DataformFile(CompiledProject):
    kind = "dataform"
    title = "Dataform"
    how_to_compile = "has no compiled output; run `dataform compile --json > compiled.json` there"
    code = tuple(f"{folder}/**/*.js" for folder in _CODE_FOLDERS)
    prints_output = True
    stale_files = staticmethod(staleness.stale_files)

    def claims(self, file: str) -> bool:
        own = (join(self.project_dir, name) for name in (*_MARKERS, *_CODE_FOLDERS))
        return file == self.file or as_prefix(file).startswith(tuple(map(as_prefix, own)))

    def read_output(self, file: str, previous: Report | None) -> Report:
        graph = read_graph(self.root, file)
        return report_of(graph, self.project_dir, self.default_project, self.canonical)


class Dataform(ProjectTool[DataformConfig]):
    settings = DataformConfig
    rank = 20
    source = DataformFile
    markers = _MARKERS

    def listed(self, entry: DataformConfig) -> Source:
        if entry.path:
            return self.at(self.scan.take(entry.path), entry.name, entry.project_dir)

        def fetch(previous: Report) -> Report:
            return read_dataform(entry, self.scan.default_project, self.scan.canonical)

        return RemoteSource(entry.name or f"{entry.kind}@{entry.repository}", entry.kind, fetch)

    def owns(self, file: str) -> bool:
        if not file.lower().endswith(".json"):
            return file.startswith(self._code_folders)
        return looks_compiled(ends := peek(self.scan.root / file)) and not looks_like_catalog(ends)

    def outputs(self) -> list[str]:
        root = self.scan.root
        return [
            file
            for file in self.scan.tree.under("", ".json")
            if (name := posixpath.basename(file)).lower() not in _NEVER_COMPILED
            # A compile that fails can leave the file empty.
            if looks_compiled(peek(root / file))
            or (name == "compiled.json" and is_broken_json(root, file))
        ]

    def uncompiled(self, sources: Sequence[Source]) -> Iterator[Problem]:
        """`.sqlx` files show a project even if it has no project file."""
        yield from super().uncompiled(sources)
        known = tuple(map(as_prefix, self.folders))
        rest = {file for file in self.scan.tree.under("", ".sqlx") if not file.startswith(known)}
        for source in sources:
            if isinstance(source, DataformFile) and source.file and any(map(source.claims, rest)):
                rest = {file for file in rest if not source.claims(file)}
                yield from source.stale_files(self.scan.tree, source.file, source.project_dir)
        for file in sorted(rest):
            cause = f"this Dataform file's project {DataformFile.how_to_compile}"
            yield Problem("not_compiled", cause, file)

    def is_of_another(self, output: str, folder: str) -> bool:
        try:
            actions = read_graph(self.scan.root, output).actions()
        except SourceError:
            return True  # so that it fails by itself
        files = {join(folder, action.file_name) for action in actions if action.file_name}
        return bool(files) and 2 * sum((self.scan.root / f).exists() for f in files) < len(files)

    @cached_property
    def _code_folders(self) -> tuple[str, ...]:
        return tuple(as_prefix(join(d, name)) for d in self.folders for name in _CODE_FOLDERS)
