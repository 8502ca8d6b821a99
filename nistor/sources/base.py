"""What every tool provides: a `Tool` makes sources, and a `Source` reads a report."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import filterfalse
from pathlib import Path
from typing import Any, ClassVar, Protocol

from nistor.errors import SourceError
from nistor.model import Problem, Report, Script
from nistor.workspace.config import ConfigFile, SourceConfig
from nistor.workspace.files import SUFFIXES, Tree, as_prefix, is_broken_json, join, matcher, walk
from nistor.workspace.templates.sql import Given
from nistor.workspace.templates.variables import merged


class OutageError(SourceError):
    """The service kept failing until the retries ran out."""


class Source(Protocol):
    @property
    def name(self) -> str:
        """Unique in the workspace, and the same from run to run and from machine to machine."""

    @property
    def kind(self) -> str: ...

    @property
    def local(self) -> bool:
        """Whether it reads only the workspace's files."""

    def read(self, previous: Report | None) -> Report:
        """All that the source sees now. `previous` is its last good report.

        Raises SourceError, with no secret in the message. A partial answer sets `Report.unread`
        and says why in `Report.problems`.
        """


class LocalSource(ABC):
    local = True

    @abstractmethod
    def claims(self, file: str) -> bool:
        """Whether this file of the workspace is the source's to understand."""


@dataclass(frozen=True)
class FileSource(LocalSource):
    """Reads one file, or the files of one folder."""

    name: str
    root: Path
    file: str
    default_project: str | None

    def claims(self, file: str) -> bool:
        return file == self.file or file.startswith(as_prefix(self.file))


@dataclass(frozen=True)
class RemoteSource:
    """Asks a service. `fetch` imports the client, so that loading a workspace stays quick."""

    name: str
    kind: str
    fetch: Callable[[Report], Report]
    extra: str = "google"  # of Nistor's package, which brings the client
    local = False

    def read(self, previous: Report | None) -> Report:
        try:
            return self.fetch(previous or Report())
        except ImportError as error:
            if not (error.name or "").startswith((self.extra, "requests")):
                raise
            raise SourceError(
                f"the {self.kind} source needs {self.extra.title()}'s clients: "
                f"install Nistor's `{self.extra}` extra"
            ) from None


class Tool[Settings: SourceConfig](ABC):
    """Makes the sources of one kind. Each load of a workspace has one instance."""

    settings: type[Settings]
    rank: ClassVar[int]  # where two sources disagree, the lower wins
    suffixes: ClassVar[tuple[str, ...]] = ()  # of its files, beyond those that are always listed
    # Its files are copied from production, so one that git lacks describes both sides of a check.
    is_export: ClassVar[bool] = False
    # It tells what has happened, which no change alters. So a check reads only the head's.
    is_history: ClassVar[bool] = False

    def __init__(self, scan: Scan) -> None:
        self.scan = scan

    @classmethod
    def kind(cls) -> str:
        return str(cls.settings.__struct_config__.tag)

    @abstractmethod
    def listed(self, entry: Settings) -> Source:
        """The source for an entry of `[[sources]]`. Raises ValueError if the entry is wrong."""

    def discover(self) -> Iterable[Source]:
        """The sources that the workspace's files show, and that no entry lists."""
        return ()

    def owns(self, file: str) -> bool:
        """Whether a file that looks like plain SQL or a catalog is this tool's instead."""
        return False

    def adds_to_sql(self) -> bool:
        """Whether `complete` or `given_to` has anything for any file."""
        return False

    def complete(self, script: Script) -> Script:
        """Adds what its own files say of a plain SQL file, such as the table that it fills."""
        return script

    def given_to(self, file: str) -> Given | None:
        """What it gives to the template in a plain SQL file, if it is the one to run that."""
        return None

    def why_lost(self, path: str) -> str | None:
        """Why discovery may have missed the source that was at `path`. None if it is gone."""
        return None

    def uncompiled(self, sources: Sequence[Source]) -> Iterable[Problem]:
        """Its files that the compiled output, which these sources read, does not reflect."""
        return ()

    @staticmethod
    def production_names(
        base: Sequence[Report], head: Sequence[Report], deployed: Sequence[Report]
    ) -> Callable[[Report], Report]:
        """For a check: gives the tables in one of its reports their names in production."""
        return lambda report: report

    def name_for(self, path: str | None) -> str:
        return f"{self.kind()}:{path}" if path else self.kind()


class Scan:
    """One look at a workspace, which its tools share. The folder is listed only if one asks."""

    def __init__(
        self, root: Path, file: ConfigFile, default_project: str | None, canonical: bool
    ) -> None:
        self.root = root
        self.file = file
        self.config = file.config
        self.default_project = default_project
        self.canonical = canonical
        self.variables = merged(file.config.vars)  # `--var` is added when the workspace loads
        self.tools: dict[str, Tool[Any]] = {}
        self.taken: set[str] = set()  # each file goes to the first source that wants it
        self.is_excluded = matcher(file.config.exclude)

    @cached_property
    def everything(self) -> Tree:
        """All that a source could want, those that are excluded too."""
        return self._walk("")

    @cached_property
    def tree(self) -> Tree:
        return self.tree_of("")

    def tree_of(self, folder: str) -> Tree:
        tree = self._walk(folder) if folder else self.everything
        files = tuple(file for file in tree.files if not self.is_excluded(file))
        unlisted = {name: why for name, why in tree.unlisted.items() if not self.is_excluded(name)}
        return Tree(self.root, files, unlisted)

    def named(self, *names: str) -> list[str]:
        """The files with one of these names, in any folder and any letter case."""
        ending = self.tree.under("", names)
        return [file for file in ending if file.rpartition("/")[2].lower() in names]

    def take(self, path: str) -> str:
        """An entry's `path`, tidied. Discovery then passes over that file."""
        self.taken.add(path := relative(path))
        return path

    def is_owned(self, file: str) -> bool:
        return any(tool.owns(file) for tool in self._owning)

    def unowned(self, files: Iterable[str]) -> set[str]:
        for tool in self._owning:
            files = filterfalse(tool.owns, files)
        return set(files)

    @cached_property
    def _owning(self) -> list[Tool[Any]]:
        return [tool for tool in self.tools.values() if type(tool).owns is not Tool.owns]

    @cached_property
    def adding(self) -> list[Tool[Any]]:
        """The tools that add to plain SQL files, once all sources are known."""
        return [tool for tool in self.tools.values() if tool.adds_to_sql()]

    def complete(self, script: Script) -> Script:
        for tool in self.adding:
            script = tool.complete(script)
        return script

    def given_to(self, file: str) -> Given | None:
        for tool in self.adding:
            if given := tool.given_to(file):
                return given
        return None

    def projects(self, listed: Iterable[str], key: str = "projects") -> tuple[str, ...]:
        """The Google Cloud projects that an entry lists under `key`, or else the default."""
        if projects := tuple(dict.fromkeys(listed)):
            return projects
        if not self.default_project:
            raise ValueError(f"name the `{key}`, or set `default_project`")
        return (self.default_project,)

    def why_unreadable(self, path: str) -> str | None:
        """For JSON that is there, but cannot show whose it is."""
        for folder, why in self.tree.unlisted.items():
            if folder and as_prefix(path).startswith(folder):
                return f"{folder}: {why}"
        if path in self.tree.files and is_broken_json(self.root, path):
            return f"{path}: empty, or not valid JSON"
        return None

    def _walk(self, folder: str) -> Tree:
        own = (suffix for tool in self.tools.values() for suffix in tool.suffixes)
        return walk(self.root, folder, (*SUFFIXES, *own))


def relative(path: str) -> str:
    if Path(path := join(path)).is_absolute():
        raise ValueError("`path` must be relative to the workspace")
    return path
