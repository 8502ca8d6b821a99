"""Counts jobs by shape, origin and day.

A job counts once, however often it is listed, and a script's jobs come in any order. So each leaves
a few numbers in a temporary SQLite file, and memory follows the shapes alone.
"""

import re
import sqlite3
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, groupby
from operator import attrgetter, itemgetter
from typing import NamedTuple

from msgspec.structs import replace

from nistor import ids
from nistor.formats.jobs import Job
from nistor.model import Query
from nistor.sources.query_history.origins import Origin, completed, is_own, origin_of
from nistor.sources.query_history.statements import (
    Parsed,
    Shapes,
    Statement,
    dataset_among,
    folded,
    query_of,
)

DAY = 86_400
# Only a continuous query runs for longer: a script stops after 24 hours.
MAX_JOB_SECONDS = 30 * 3600
Period = tuple[float, float]

_BATCH = 5000
_MAX_CONTINUOUS_DAYS = 150  # BigQuery's limit
_COPIES = ("COPY", "EXTRACT")
# They read no data, and what they define is better told by the catalog.
_DEFINITIONS = ("DROP_", "ALTER_", "CREATE_FUNCTION", "CREATE_TABLE_FUNCTION", "CREATE_PROCEDURE")
_PLACE = re.compile(r"_([0-9]{1,9})$")
_HIDDEN_TEXT = ("", "REDACTED")


class _Run(NamedTuple):
    job: int  # a hash, as are `script` and `session`
    statement: int
    origin: int
    at: float
    is_new: bool
    script: int | None  # the job that it is a part of, or its own if it is a script
    session: int | None
    place: int  # in its script, since a time may be only to the second


class Count(NamedTuple):
    day: int
    runs: int
    new_runs: int  # those at a time that had not been read before
    last_at: float


class _Numbered[T](dict[T, int]):
    def __init__(self) -> None:
        self.listed: list[T] = []

    def __missing__(self, item: T) -> int:
        self.listed.append(item)
        return self.setdefault(item, len(self))


def is_continuous(job: Job, end: float) -> bool:
    """Whether `job`, which ran until `end`, is a continuous query. An export may lack the flag."""
    return job.is_continuous or end - _get_start(job) > MAX_JOB_SECONDS


def _get_start(job: Job) -> float:
    return (job.created_at or job.started_at or job.ended_at).timestamp()


class Tally:
    def __init__(
        self, tools: Mapping[str, str], dataset: str | None, read: Mapping[str, Sequence[Period]]
    ) -> None:
        """`read` has each project's spans of time that were counted before."""
        self.spans: dict[str, list[Period]] = defaultdict(list)
        self.days: set[int] = set()
        self._tools, self._dataset, self._read = tools, dataset, read
        self._span: dict[str, list[float]] = {}
        self._open_jobs: list[Job] = []  # running or continuous, so counted when the span ends
        self._tomorrow = time.time() + DAY
        self._shapes = Shapes()
        self._statements = _Numbered[Statement | str]()  # or why it is not known
        self._origins = _Numbered[Origin]()
        self._referenced: dict[int, set[str]] = defaultdict(set)
        self._waiting: list[tuple[object, ...]] = []
        self._file = sqlite3.connect("")
        self._file.execute(f"CREATE TABLE runs ({', '.join(_Run._fields)})")

    def close(self) -> None:
        self._file.close()

    def add(self, job: Job) -> None:
        start = _get_start(job)
        if start > self._tomorrow:
            self._note(job, "they are dated in the future", self._tomorrow - DAY)
        elif job.is_running or is_continuous(job, job.ended_at.timestamp()):
            self._open_jobs.append(job)
        else:
            self._extend_span(job.project, start)
            if job.succeeded:
                self._count(job, start)

    def _extend_span(self, project: str, at: float) -> None:
        span = self._span.setdefault(project, [at, at])
        if not span[0] <= at <= span[1]:
            span[at > span[1]] = at
        self.days.add(int(at // DAY))

    def _count_open_job(self, job: Job, now: float) -> None:
        """Count a continuous query once on each day that it ran, and any other job once."""
        start, end = _get_start(job), now if job.is_running else min(job.ended_at.timestamp(), now)
        if not is_continuous(job, end):
            self._extend_span(job.project, start)
            self._count(job, start)
            return
        # Its start does not extend the span: the other jobs of that time may not be listed.
        self._extend_span(job.project, end)
        job = replace(job, is_continuous=True, session_id=None)
        last_day = int(end // DAY)
        for day in range(max(int(start // DAY), last_day - _MAX_CONTINUOUS_DAYS), last_day + 1):
            self._count(job, min(end, (day + 1) * DAY - 1))

    def _count(self, job: Job, at: float) -> None:
        is_definition = (job.statement_type or "").startswith(_DEFINITIONS)
        if job.job_type == "LOAD" or is_definition or is_own(job):
            return
        referenced = [table for table in job.referenced_tables if not ids.is_temporary(table)]
        sql = job.query or ""
        if job.job_type in _COPIES:
            if not referenced:
                self._note(job, "they copy or export tables that they do not name", at)
                return
            sql = " UNION ALL ".join(f"SELECT * FROM `{table}`" for table in referenced)
        if len(sql) < 20 and sql.strip("<>[]* ").upper() in _HIDDEN_TEXT:
            self._note(job, "their SQL is hidden, as it is without bigquery.jobs.listAll", at)
            if not referenced:
                return
            shape = self._shapes.redacted(referenced)
        else:
            shape = self._shapes.legacy(sql) if job.is_legacy_sql else self._shapes.of(sql)
        dataset = destination = None
        if shape.bare_names:
            dataset = job.default_dataset or dataset_among(shape, referenced)
        if job.target_table and not shape.writes:
            destination = folded(job.target_table)
        statement = Statement(shape, job.project, dataset, destination, job.replaces)
        number = self._statements[statement]
        self._referenced[number].update(referenced)
        may_have_parts = not job.statement_type and (shape.is_dynamic or ";" in shape.sql)
        is_script = job.statement_type == "SCRIPT" or may_have_parts
        script = job.parent_job_id or (job.job_id if is_script else None)
        self._record(job, number, at, None if job.is_continuous else script, job.session_id)

    def end_span(self, now: float | None = None) -> None:
        """The jobs since the last call were all that ran in their time.

        `now` is when they were listed. It defaults to the latest time among them.
        """
        times = [end for _, end in self._span.values()]
        times += (min(job.ended_at.timestamp(), time.time()) for job in self._open_jobs)
        now = now or max(times, default=0)
        for job in self._open_jobs:
            self._count_open_job(job, now)
        self._open_jobs = []
        for project, (start, end) in self._span.items():
            self.spans[project].append((start, end))
        self._span = {}

    def counts(self) -> Iterator[tuple[Query | str, Origin, list[Count]]]:
        """A text stands for jobs of which nothing is known, and says why."""
        self._flush()
        self._regroup("script", self._as_one_script)
        self._regroup("session", self._with_earlier_statements)
        queries = list(self._queries())
        origins = [completed(origin, self._tools) for origin in self._origins.listed]
        rows = self._file.execute(
            f"SELECT statement, origin, CAST(at / {DAY} AS INTEGER) AS day, count(DISTINCT job), "
            "count(DISTINCT CASE WHEN is_new THEN job END), max(at) "
            "FROM runs GROUP BY statement, origin, day"
        )
        for (statement, origin), days in groupby(rows, itemgetter(0, 1)):
            if query := queries[statement]:
                who = Origin(None, None) if isinstance(query, str) else origins[origin]
                yield query, who, [Count(*row[2:]) for row in days]

    def _note(self, job: Job, why: str, at: float) -> None:
        self._record(job, self._statements[why], at, None, None)

    def _record(
        self, job: Job, statement: int, at: float, script: str | None, session: str | None
    ) -> None:
        project, read = job.project, self._read.get(job.project)
        was_read = read and any(start <= at <= end for start, end in read)
        self._waiting.append(
            (
                hash((project, job.job_id)),
                statement,
                self._origins[origin_of(job)],
                at,
                not (was_read or job.is_continuous),  # that is listed again on each read
                script and hash((project, script)),
                session and hash(session),
                int(place[1]) if script and (place := _PLACE.search(job.job_id)) else 0,
            )
        )
        if len(self._waiting) >= _BATCH:
            self._flush()

    def _flush(self) -> None:
        self._file.executemany("INSERT INTO runs VALUES (?, ?, ?, ?, ?, ?, ?, ?)", self._waiting)
        self._waiting = []

    def _regroup(self, column: str, merged: Callable[[list[_Run]], Iterable[_Run]]) -> None:
        """Puts other runs in the place of those that share a script, or a session."""
        file = self._file
        file.execute(f"CREATE TABLE {column} AS SELECT * FROM runs WHERE {column} IS NOT NULL")
        file.execute(f"DELETE FROM runs WHERE {column} IS NOT NULL")
        rows = file.execute(f"SELECT DISTINCT * FROM {column} ORDER BY {column}, at, place")
        for _, group in groupby(map(_Run._make, rows), attrgetter(column)):
            self._waiting += merged(list(group))
            if len(self._waiting) >= _BATCH:
                self._flush()
        self._flush()

    def _as_one_script(self, runs: list[_Run]) -> Iterator[_Run]:
        """A script's own text is all of it, unless it builds SQL: that shows only in its parts."""
        whole = next((run for run in runs if run.job == run.script), None)
        parts = [run for run in runs if run.job != run.script]
        shape = self._statement(whole).shape if whole else None
        if whole and shape and (not parts or (shape.sql and not shape.is_dynamic)):
            self._referenced[whole.statement].update(
                *(self._referenced[r.statement] for r in parts)
            )
            yield whole
            return
        yield from (run for run in parts if not self._statement(run).shape.sql)
        if parsed := [run for run in parts if self._statement(run).shape.sql]:
            run = whole or parsed[0]
            yield run._replace(statement=self._joined(parsed, shape))

    def _with_earlier_statements(self, runs: list[_Run]) -> Iterator[_Run]:
        """A statement of a session, together with those whose temp tables and variables it uses."""
        providers: dict[str, dict[int, _Run]] = {}  # by name, and then by statement
        standing: dict[int, list[list[_Run]]] = defaultdict(list)  # those that no later one uses
        for run in runs:
            shape, needed = self._statement(run).shape, dict[int, _Run]()
            for name in sorted(shape.words & providers.keys()):
                needed |= providers[name]
            needed.pop(run.statement, None)
            for statement in needed:
                standing.pop(statement, None)
            standing[run.statement].append([*sorted(needed.values(), key=attrgetter("at")), run])
            providers |= dict.fromkeys(shape.provides, needed | {run.statement: run})
        for parts in chain.from_iterable(standing.values()):
            yield parts[-1]._replace(statement=self._joined(parts))

    def _joined(self, runs: Sequence[_Run], script: Parsed | None = None) -> int:
        numbers = list(dict.fromkeys(run.statement for run in runs))  # a loop repeats its jobs
        if len(numbers) == 1 and not script:
            return numbers[0]
        parts = [self._statement(run) for run in {run.statement: run for run in runs}.values()]
        shape = self._shapes.joined([part.shape for part in parts], script)
        dataset = next((part.dataset for part in parts if part.dataset), None)
        number = self._statements[parts[-1]._replace(shape=shape, dataset=dataset)]
        self._referenced[number].update(*(self._referenced[each] for each in numbers))
        return number

    def _statement(self, run: _Run) -> Statement:
        statement = self._statements.listed[run.statement]
        assert isinstance(statement, Statement)
        return statement

    def _queries(self) -> Iterator[Query | str | None]:
        """A job that was answered from the cache names no table, but others of its shape do."""
        datasets = defaultdict(set)
        for each in self._statements:
            if isinstance(each, Statement) and each.dataset:
                datasets[each.shape, each.project].add(each.dataset)
        for number, each in enumerate(self._statements):
            if isinstance(each, str):
                yield each
                continue
            referenced, others = self._referenced[number], datasets[each.shape, each.project]
            dataset = each.dataset or dataset_among(each.shape, referenced)
            if not dataset:
                dataset = min(others) if len(others) == 1 else None if others else self._dataset
            yield query_of(each._replace(dataset=dataset), referenced)
