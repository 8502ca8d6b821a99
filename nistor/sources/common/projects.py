"""Tools whose projects are compiled, so that Nistor reads the output and not the files."""

import posixpath
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import ClassVar

from nistor.errors import SourceError
from nistor.model import Problem, Report
from nistor.sources.base import LocalSource, Source, Tool
from nistor.workspace.config import SourceConfig
from nistor.workspace.files import Tree, as_prefix, is_bare, join


@dataclass(frozen=True)
class CompiledProject(LocalSource):
    name: str
    root: Path
    file: str | None  # the output, if there is one yet
    project_dir: str
    default_project: str | None
    canonical: bool

    kind: ClassVar[str]
    title: ClassVar[str]
    how_to_compile: ClassVar[str]
    # Code whose edits the output does not show, as patterns within the project.
    code: ClassVar[tuple[str, ...]]
    prints_output: ClassVar[bool] = False  # its compiler prints JSON, and saves none

    @property
    def can_read_files(self) -> bool:
        """Whether it can do without the output."""
        return False

    def read(self, previous: Report | None) -> Report:
        if self.file is None:
            raise SourceError(f"{self.subject(self.project_dir)} {self.how_to_compile}")
        return self.read_output(self.file, previous)

    @classmethod
    def subject(cls, folder: str) -> str:
        return f"the {cls.title} project in {folder or '.'}"

    @abstractmethod
    def read_output(self, file: str, previous: Report | None) -> Report: ...

    @staticmethod
    @abstractmethod
    def stale_files(tree: Tree, file: str, project_dir: str) -> Iterable[Problem]:
        """The project's files that differ from the output."""


class ProjectTool[Settings: SourceConfig](Tool[Settings]):
    source: ClassVar[type[CompiledProject]]
    markers: ClassVar[tuple[str, ...]]  # the names of the files that make a folder a project

    @abstractmethod
    def outputs(self) -> list[str]:
        """Every compiled output in the workspace."""

    @abstractmethod
    def is_of_another(self, output: str, folder: str) -> bool:
        """Whether the output's content shows that it is not of the project in this folder."""

    def usual_output(self, folder: str) -> str | None:
        return None

    @cached_property
    def folders(self) -> list[str]:
        return sorted(set(map(posixpath.dirname, self.scan.named(*self.markers))))

    def at(self, output: str, name: str | None, project_dir: str | None) -> Source:
        """The source for an output that an entry lists."""
        home = self._home(output) if project_dir is None else join(project_dir)
        return self._source(_lone_home(output) if home is None else home, output, name)

    def discover(self) -> Iterator[Source]:
        """A project with several outputs takes the one in its usual place, or else the newest."""
        outputs, root = self.outputs(), self.scan.root
        homes = {output: self._home(output) for output in outputs}
        for output, home in homes.items():
            if home is None or output == self.usual_output(home):
                continue
            in_doubt = len(outputs) > 1 or not output.startswith(as_prefix(home))
            if in_doubt and self.is_of_another(output, home):
                homes[output] = None
        for folder in self.folders:
            own = self.usual_output(folder)
            if own is None or not (root / own).exists():
                found = [output for output, home in homes.items() if home == folder]
                own = max(found, key=lambda file: (root / file).stat().st_mtime_ns, default=None)
            if own not in self.scan.taken:
                yield self._source(folder, own)
        for output, home in homes.items():
            if home is None and output not in self.scan.taken:
                yield self._source(_lone_home(output), output, self.name_for(output))

    def why_lost(self, path: str) -> str | None:
        cause = self.scan.why_unreadable(path)
        if not cause and path and is_bare(self.scan.root / path):
            return f"{path}/: the folder is empty; delete it if so meant"
        return cause

    def uncompiled(self, sources: Sequence[Source]) -> Iterator[Problem]:
        # Of two outputs in one folder, the first is the project's own.
        projects = {s.project_dir: s for s in reversed(sources) if isinstance(s, self.source)}
        for folder in self.folders:
            project, subject = projects.get(folder), self.source.subject(folder)
            if project is None:
                message = f"{subject} is not among the local sources; list it, or `exclude` it"
                yield Problem("not_compiled", message, folder or None)
            elif project.file is None and project.can_read_files:
                continue
            elif project.file is None or not (project.root / project.file).exists():
                yield Problem("not_compiled", f"{subject} {project.how_to_compile}", folder or None)
            else:
                yield from project.stale_files(self.scan.tree, project.file, folder)

    def _source(self, folder: str, output: str | None, name: str | None = None) -> Source:
        # Named by folder, so that the source lives on while its output is missing or half written.
        scan, name = self.scan, name or self.name_for(folder)
        return self.source(name, scan.root, output, folder, scan.default_project, scan.canonical)

    def _home(self, output: str) -> str | None:
        """The project that an output belongs to: the nearest above it, or the only one there is."""
        above = [folder for folder in self.folders if output.startswith(as_prefix(folder))]
        return max(above, key=len, default=self.folders[0] if len(self.folders) == 1 else None)


def _lone_home(output: str) -> str:
    """Where the project's files would be, for an output that has none around it."""
    folder = posixpath.dirname(output)
    return posixpath.dirname(folder) if posixpath.basename(folder) == "target" else folder
