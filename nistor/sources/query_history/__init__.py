"""The queries that ran, from exports of `INFORMATION_SCHEMA.JOBS` or from BigQuery's API."""

import hashlib
from contextlib import closing
from dataclasses import dataclass
from typing import Annotated

from msgspec import Meta, field
from msgspec.structs import replace

from nistor.errors import InputError, SourceError
from nistor.model import Problem, Report
from nistor.sources.base import FileSource, RemoteSource, Source, Tool
from nistor.text import open_text
from nistor.workspace.config import GoogleConfig, Project, Text
from nistor.workspace.files import walk
lazy from nistor.formats.jobs import BadRow, stream_jobs
lazy from nistor.sources.query_history.api import read_history
lazy from nistor.sources.query_history.tally import Tally
lazy from nistor.sources.query_history.window import Window

_SUFFIXES = (".json", ".jsonl", ".ndjson", ".csv", ".tsv")
_MAX_BAD_ROWS = 20
_PARSER_VERSION = 2  # in the fingerprint: increase it when an unchanged export gives other queries
_BQ_ROWS = 100  # all that `bq query` prints unless told otherwise


class QueryHistoryConfig(GoogleConfig, frozen=True, kw_only=True, tag="query_history"):
    path: Text | None = None
    projects: tuple[Project, ...] = ()
    days: Annotated[int, Meta(ge=2, le=730)] = 90
    # The tool behind each account, for those that do not label their jobs. `*` matches anything.
    tools: dict[Text, Text] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.path and self.projects:
            raise ValueError("give either `path` (an export) or `projects` (the API)")


class QueryHistory(Tool[QueryHistoryConfig]):
    settings = QueryHistoryConfig
    rank = 95
    is_export = is_history = True

    def listed(self, entry: QueryHistoryConfig) -> Source:
        scan, dataset = self.scan, self.scan.config.default_dataset
        if dataset and scan.default_project:
            dataset = f"{scan.default_project}.{dataset}"
        if entry.path:
            path = scan.take(entry.path)
            name = entry.name or self.name_for(path)
            return Exports(name, scan.root, path, scan.default_project, entry, dataset)
        projects = scan.projects(entry.projects)

        def fetch(previous: Report) -> Report:
            return read_history(entry, projects, dataset, previous)

        return RemoteSource(entry.name or entry.kind, entry.kind, fetch)


@dataclass(frozen=True)
class Exports(FileSource):
    """One export, or a folder of them. They may overlap each other, and those read before."""

    config: QueryHistoryConfig
    default_dataset: str | None
    kind = "query_history"

    def read(self, previous: Report | None) -> Report:
        try:
            return self._read(previous or Report())
        except InputError as error:
            raise SourceError(str(error)) from None
        except OSError as error:
            raise SourceError(f"{self.file}: {error.strerror}") from None

    def _read(self, previous: Report) -> Report:
        files = self._files()
        fingerprint = self._fingerprint(files)
        if previous.fingerprint == fingerprint:
            return previous
        window = Window(previous, self.config.days)
        with closing(Tally(self.config.tools, self.default_dataset, window.spans)) as tally:
            problems = [problem for file in files for problem in self._count(file, tally)]
            window.add(tally)
        return replace(window.report(problems), fingerprint=fingerprint)

    def _files(self) -> tuple[str, ...]:
        if not (self.root / self.file).is_dir():
            return (self.file,)
        if files := walk(self.root, self.file, _SUFFIXES).files:
            return files
        raise SourceError(f"{self.file}: holds no file that ends in {', '.join(_SUFFIXES)}")

    def _fingerprint(self, files: tuple[str, ...]) -> str:
        """The compiler asks every few minutes, and an export changes once a day."""
        states = [(file, (s := (self.root / file).stat()).st_size, s.st_ctime_ns) for file in files]
        read = (_PARSER_VERSION, states, self.config, self.default_dataset)
        return hashlib.sha256(repr(read).encode(errors="replace")).hexdigest()

    def _count(self, file: str, tally: Tally) -> list[Problem]:
        messages, rows, bad = [], 0, 0
        with open_text(self.root / file, file) as text:
            for job in stream_jobs(text, file, "query"):
                if not isinstance(job, BadRow):
                    rows += 1
                    tally.add(job)
                elif (bad := bad + 1) <= _MAX_BAD_ROWS:
                    messages.append(job.message)
        tally.end_span()
        if bad > _MAX_BAD_ROWS:
            messages.append(f"{file}: {bad - _MAX_BAD_ROWS:,} more rows could not be read")
        problems = [_problem(file, message) for message in messages]
        if rows == _BQ_ROWS:
            hint = f"{file} has just {rows} jobs; did `bq query` lack --max_rows?"
            problems.append(Problem("unread_job", hint))
        return problems


def _problem(file: str, message: str) -> Problem:
    line, _, cause = message.removeprefix(f"{file}:").partition(" ")
    return Problem("unread_job", cause, file, int(line[:-1]) if line[:-1].isdigit() else None)
