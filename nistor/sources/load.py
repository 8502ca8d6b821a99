"""Loads a workspace: its `nistor.toml`, and the sources that it lists or that its files show."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from nistor.errors import InputError, SourceError
from nistor.model import Problem, Report, Script
from nistor.sources.base import FileSource, LocalSource, Scan, Source
from nistor.sources.declared import declared_source
from nistor.sources.registry import BUILT_IN, TOOLS
from nistor.sources.sql_files import SUFFIXES
from nistor.workspace.config import FILE_NAME, Config, as_tuple, read_config
from nistor.workspace.files import FileError, matcher, read_source_text, walk
from nistor.workspace.owners import Owners
from nistor.workspace.templates.variables import Variables, merged


class Workspace:
    def __init__(self, root: Path, scan: Scan, sources: Iterable[Source], given: Variables) -> None:
        self.root = root
        self.given_variables = given  # with `--var`
        self.sources = tuple(sources)
        self.default_project = scan.default_project
        self.default_dataset = scan.config.default_dataset
        self.config = scan.config
        self.config_text = scan.file.text
        self._owners = Owners(root, {key: as_tuple(v) for key, v in scan.config.owners.items()})
        self._scan = scan

    @property
    def files(self) -> tuple[str, ...]:
        """Its SQL, JSON and other files of the kinds that sources read, the excluded ones too."""
        return self._scan.everything.files

    def context(self) -> str:
        """All that decides a plain SQL file's script and owners, beside its text and includes."""
        scan = self._scan
        files = scan.tree.under("", SUFFIXES) if scan.adding else ()
        added = [(scan.complete(Script("", "", file=f)), scan.given_to(f)) for f in files]
        settings = self.config_text, self.default_project, scan.variables
        return repr((settings, self._owners.codeowners, added))

    def with_sources(self, sources: Iterable[Source]) -> Workspace:
        return Workspace(self.root, self._scan, sources, self.given_variables)

    def source_of(self, file: str) -> Source | None:
        """The first source that claims a file."""
        claiming = (s for s in self.sources if isinstance(s, LocalSource) and s.claims(file))
        return next(claiming, None)

    def list_all_files(self) -> list[str]:
        """List the files of any kind, less those that `exclude` or `.gitignore` leaves out."""
        try:
            is_ignored = matcher(read_source_text(self.root, ".gitignore").splitlines())
        except FileError:
            is_ignored = matcher(())
        files = walk(self.root, suffixes=("",), hidden=True).files
        return [f for f in files if not (self._scan.is_excluded(f) or is_ignored(f))]

    def is_owned(self, file: str) -> bool:
        """Whether `file` is a source's input or a tool's output."""
        return bool(self.source_of(file)) or self._scan.is_owned(file)

    def excludes(self, file: str) -> bool:
        """By `exclude` or, for a SQL file that no source claims, by the list of sources."""
        if self._scan.is_excluded(file):
            return True
        return file.lower().endswith(".sql") and file in self._listed and not self.source_of(file)

    @cached_property
    def _listed(self) -> frozenset[str]:
        return frozenset(self.files)

    def owners_of(self, node_id: str, file: str | None) -> tuple[str, ...]:
        """The owners that id patterns and CODEOWNERS give to an asset and the file behind it."""
        return self._owners.of(node_id, file)

    @cached_property
    def uncompiled(self) -> tuple[Problem, ...]:
        """The files that their project's compiled output does not reflect."""
        tools = self._scan.tools.values()
        return tuple(problem for tool in tools for problem in tool.uncompiled(self.sources))


@dataclass(frozen=True)
class _Lost(FileSource):
    """Stands for a source that was found before, so that what it said is kept."""

    kind: str
    cause: str

    def read(self, previous: Report | None) -> Report:
        raise SourceError(self.cause)


def load_workspace(
    root: Path,
    default_project: str | None = None,
    canonical: bool = False,
    earlier: Iterable[str] = (),
    lenient: bool = False,
    config_root: Path | None = None,
    variables: Variables | None = None,
    discover: bool = True,
    naming: Config | None = None,
) -> Workspace:
    """`default_project` overrides the file's. With `canonical`, tables take their
    production names, whatever development schema they were compiled for. `earlier` names the
    sources that the workspace had before. If `lenient`, a bad `[[assets]]` entry is a problem
    of its source, not an error. With `config_root`, that folder's `nistor.toml` stands in.
    `variables` win over the file's. Without `discover`, it has only the sources that are listed.
    A folder with no `nistor.toml` names its tables as `naming` does."""
    if not root.is_dir():
        raise InputError(f"{root}: not a folder")
    file = read_config(config_root or root, {kind: tool.settings for kind, tool in TOOLS.items()})
    if naming and not (root / FILE_NAME).exists():
        file = replace(file, config=naming.names_alone())
    config = file.config
    scan = Scan(root.absolute(), file, default_project or config.default_project, canonical)
    scan.variables = merged(config.vars, variables or {})
    scan.tools = {kind: tool(scan) for kind, tool in TOOLS.items()}
    sources = _listed(scan)
    if discover and (config.discover or (config.discover is None and not config.sources)):
        for source in (found for tool in scan.tools.values() for found in tool.discover()):
            sources.setdefault(source.name, source)
        sources |= {lost.name: lost for lost in _lost(scan, set(earlier) - sources.keys())}
    if declared := declared_source(scan, lenient):
        sources[declared.name] = declared
    return Workspace(root, scan, sources.values(), variables or {})


def _listed(scan: Scan) -> dict[str, Source]:
    sources: dict[str, Source] = {}
    for index, entry in enumerate(scan.config.sources):
        try:
            source = scan.tools[entry.kind].listed(entry)
        except ValueError as error:
            raise scan.file.error(str(error), "sources", index) from None
        if source.name in sources or source.name in BUILT_IN:
            cause = f"the source name `{source.name}` is taken; give this source another `name`"
            raise scan.file.error(cause, "sources", index)
        sources[source.name] = source
    return sources


def _lost(scan: Scan, names: Iterable[str]) -> Iterator[Source]:
    """Discovery knows a file by its content, so it misses one that can no longer be read."""
    for name in sorted(names):
        kind, _, path = name.partition(":")
        tool = scan.tools.get(kind)
        if tool and path not in scan.taken and (cause := tool.why_lost(path)):
            yield _Lost(name, scan.root, path, None, kind, cause)
