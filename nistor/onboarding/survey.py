"""Reads a folder with no database, and says how much of it was understood."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

from msgspec import Struct

from nistor.errors import SourceError
from nistor.estate.estate import Estate
from nistor.estate.file_status import FileStatus, status_of
from nistor.estate.reports import SourceReport, by_precedence, merge
from nistor.estate.storable import storable
from nistor.model import Problem, Script
from nistor.onboarding import inference
from nistor.sources.common.files import MISSING_VARIABLES, SCHEMA_FILE
from nistor.sources.common.projects import CompiledProject
from nistor.sources.load import Workspace, load_workspace
from nistor.sources.sql_files import SUFFIXES
from nistor.workspace.config import FILE_NAME
from nistor.workspace.files import as_prefix
from nistor.workspace.templates.variables import Variables


class FoundSource(Struct, frozen=True):
    name: str
    kind: str
    scripts: int = 0
    assets: int = 0
    error: str | None = None


class Variable(Struct, frozen=True):
    name: str
    uses: int
    files: int
    example: str  # one of those files


class Survey(Struct, frozen=True):
    sources: list[FoundSource]
    files: list[FileStatus]
    default_project: str | None
    destinations: list[inference.Inferred]
    queries_without_destination: list[str]
    variables: list[Variable]  # those that need values, most used first
    next_commands: list[str]
    # What became of nistor.toml (`written`, `kept` or `not_written`), and what was proposed.
    config_status: str = "not_written"
    config: str = ""

    @property
    def found_anything(self) -> bool:
        return any(file.status != "ignored" for file in self.files)


def survey(
    root: Path, project: str | None, variables: Variables, say: Callable[[str], None]
) -> Survey:
    """`say` is told of the progress."""
    workspace = load_workspace(root, project, variables=variables)
    reports, failures = _read(workspace)
    if not (project := workspace.default_project):
        first = merge(reports)
        if project := inference.default_project(first.scripts.values(), first.assets):
            workspace = load_workspace(root, project, variables=variables)
            reports, failures = _read(workspace)
    inventory = merge(reports)
    say(f"Reading {len(inventory.scripts):,} scripts")
    estate = Estate(inventory)
    rules, unplaced = inference.destinations(estate, project)
    sources = [
        FoundSource(held.source, held.kind, len(held.report.scripts), len(held.report.assets))
        for held in reports
        if held.report.scripts or held.report.assets or held.report.routines
    ]
    sources += [
        FoundSource(source.name, source.kind, error=failures[source.name])
        for source in workspace.sources
        if source.name in failures
    ]
    files = list(_statuses(workspace, estate, failures))
    commands = [*_compile_commands(workspace), f"nistor up {shlex.quote(str(root))}"]
    return Survey(sources, files, project, rules, unplaced, _variables(estate), commands)


def _read(workspace: Workspace) -> tuple[list[SourceReport], dict[str, str]]:
    reports, failures = [], {}
    for source in (source for source in workspace.sources if source.local):
        try:
            reports.append(SourceReport(source.name, source.kind, storable(source.read(None))))
        except SourceError as error:
            failures[source.name] = str(error)
    return by_precedence(reports), failures


def _statuses(
    workspace: Workspace, estate: Estate, failures: dict[str, str]
) -> Iterator[FileStatus]:
    scripts: dict[str, list[Script]] = defaultdict(list)
    users: dict[str, list[Script]] = defaultdict(list)
    for script in estate.scripts.values():
        scripts[script.file or ""].append(script)
        for file in script.includes:
            users[file].append(script)
    problems: dict[str | None, Problem] = {}
    for problem in (*estate.inventory.problems, *workspace.uncompiled):
        problems.setdefault(problem.file, problem)
    uncompiled = [p for p in workspace.uncompiled if p.code == "not_compiled"]
    for file in sorted({*workspace.files, *users}):
        source = workspace.source_of(file)
        is_sql = file.lower().endswith((*SUFFIXES, ".sqlx"))
        held = [*scripts.get(file, ()), *(s for s in users.get(file, ()) if s.by_field)]
        if held and (found := status_of(file, estate, held)).status != "read":
            yield found
        elif source and source.name in failures:
            yield FileStatus(file, "unread", failures[source.name])
        elif file in problems:
            yield FileStatus(file, "partly_read" if source else "unread", problems[file].message)
        elif file in users and file not in scripts:
            found = status_of(file, estate, users[file])
            reason = f"{users[file][0].file} includes it"
            yield FileStatus(file, "read" if found.status == "read" else "partly_read", reason)
        elif file in scripts or (source and file != FILE_NAME):
            yield FileStatus(file, "read", f"the source {source.name} reads it" if source else "")
        elif is_sql and workspace.excludes(file):
            yield FileStatus(file, "ignored", f"{FILE_NAME} leaves it out")
        elif is_sql:
            around = (p.message for p in uncompiled if file.startswith(as_prefix(p.file or "")))
            reason = next(around, "")
            yield FileStatus(
                file, "unread" if reason else "ignored", reason or "no source reads it"
            )


def _variables(estate: Estate) -> list[Variable]:
    uses = Counter[str]()
    files: dict[str, list[str]] = defaultdict(list)
    for script in estate.scripts.values():
        uses.update(script.missing_variables)
        for name in script.missing_variables:
            files[name].append(script.file or script.id)
    for asset in estate.assets.values():
        for name in asset.properties.get(MISSING_VARIABLES, "").split():
            uses[name] += 1
            files[name].append(asset.properties.get(SCHEMA_FILE, asset.id))
    ordered = sorted(uses, key=lambda name: (-uses[name], name))
    return [Variable(name, uses[name], len(files[name]), min(files[name])) for name in ordered]


def _compile_commands(workspace: Workspace) -> Iterator[str]:
    for source in workspace.sources:
        if (
            isinstance(source, CompiledProject)
            and source.file is None
            and not source.can_read_files
        ):
            command = source.how_to_compile.split("`")[1]
            folder = workspace.root / source.project_dir
            yield command if folder == Path() else f"(cd {shlex.quote(str(folder))} && {command})"
