"""The record of each compile, and the requests by which any process asks for one."""

from collections.abc import Collection
from datetime import UTC, datetime
from typing import Literal

import msgspec
from msgspec import Struct, field, structs

from nistor import ids
from nistor.compiler.coverage import Coverage
from nistor.compiler.lease import Lease
from nistor.history.changes import Change, Kind
from nistor.model import Problem
from nistor.store.database import Database, Row

# Of the runs that changed the graph, and again of those that did not.
KEPT_RUNS = 200
MAX_EXAMPLES = 200
MAX_DIAGNOSTICS = 500


class Tally(Struct):
    """A count, with the first few of what was counted."""

    count: int = 0
    ids: list[str] = []

    def add(self, ids: Collection[str]) -> None:
        self.count += len(ids)
        if room := MAX_EXAMPLES - len(self.ids):
            self.ids += sorted(ids)[:room]

    def merge(self, other: Tally) -> None:
        self.count += other.count
        self.ids = (self.ids + other.ids)[:MAX_EXAMPLES]


class Delta(Struct):
    assets: Tally = field(default_factory=Tally)
    columns: Tally = field(default_factory=Tally)
    edges: Tally = field(default_factory=Tally)
    column_edges: Tally = field(default_factory=Tally)

    def merge(self, other: Delta) -> None:
        for mine, theirs in zip(structs.astuple(self), structs.astuple(other), strict=True):
            mine.merge(theirs)


class Edits(Struct):
    """What stayed in the graph, and changed."""

    retyped_columns: Tally = field(default_factory=Tally)
    expressions: Tally = field(default_factory=Tally)
    rows: Tally = field(default_factory=Tally)

    def add(self, changes: Collection[Change]) -> None:
        def names(kind: Kind) -> set[str]:
            return {
                ids.column_id(c.node_id, c.column_name) if c.column_name else c.node_id
                for c in changes
                if c.kind == kind
            }

        self.retyped_columns.add(names("column_retyped"))
        self.expressions.add(names("expression_changed"))
        self.rows.add(names("rows_changed"))


class SourceRun(Struct, frozen=True):
    name: str
    kind: str
    status: Literal["ok", "partial", "failed"]
    last_success: datetime | None
    assets: int = 0
    scripts: int = 0
    error: str | None = None


class Run(Struct):
    id: int
    # `partial`: a source failed or answered in part. `interrupted`: its compiler died.
    status: Literal["running", "succeeded", "partial", "failed", "interrupted"]
    started_at: datetime
    seconds: float | None = None
    error: str | None = None
    generation: int | None = None
    published: bool = False
    sources: list[SourceRun] = []
    scripts_parsed: int = 0
    assets_written: int = 0
    added: Delta = field(default_factory=Delta)
    removed: Delta = field(default_factory=Delta)
    edited: Edits = field(default_factory=Edits)
    coverage: Coverage | None = None
    diagnostics: tuple[Problem, ...] = ()


class Status(Struct, frozen=True):
    generation: int
    published_at: datetime | None
    # When a run last brought the graph up to date, or found that it was.
    compiled_at: datetime | None
    sources: list[SourceRun]


def outcome(sources: Collection[SourceRun]) -> Literal["succeeded", "partial"]:
    return "succeeded" if all(source.status == "ok" for source in sources) else "partial"


def status(database: Database) -> Status:
    row = database.read("compiler/state")[0]
    return Status(
        generation=row["generation"],
        published_at=row["published"] and _time(row["published"]),
        compiled_at=row["last_success"] and _time(row["last_success"]),
        sources=msgspec.json.decode(row["sources"] or "[]", type=list[SourceRun]),
    )


def start(lease: Lease) -> Run:
    row = lease.write("compiler/start_run")[0]
    return Run(row["number"], "running", _time(row["started"]))


def finish(lease: Lease, run: Run) -> None:
    _lift_diagnostics(run)
    lease.write(
        "compiler/finish_run",
        **as_row(run),
        status=run.status,
        changed=run.published,
        keep=KEPT_RUNS,
    )


def as_row(run: Run) -> Row:
    """The record of the run so far."""
    record = structs.replace(run)
    _lift_diagnostics(record)
    sources = msgspec.json.encode(run.sources).decode() if run.sources or run.coverage else None
    return {"number": run.id, "record": msgspec.json.encode(record).decode(), "sources": sources}


def _lift_diagnostics(run: Run) -> None:
    if run.coverage and run.coverage.diagnostics:
        run.diagnostics = run.coverage.diagnostics[:MAX_DIAGNOSTICS]
        run.coverage = structs.replace(run.coverage, diagnostics=())


def recent(database: Database, limit: int, before: int | None = None) -> list[Run]:
    rows = database.read("compiler/runs", limit=limit, before=2**62 if before is None else before)
    return [_run(row) for row in rows]


def serving(database: Database, ticket: int) -> Run | None:
    """The first finished run that began after the ticket was given."""
    rows = database.read("compiler/run_for_ticket", ticket=ticket)
    return _run(rows[0]) if rows else None


def _run(row: Row) -> Run:
    if row["record"]:
        return structs.replace(msgspec.json.decode(row["record"], type=Run), status=row["status"])
    return Run(row["number"], row["status"], _time(row["started"]))


def _time(milliseconds: int) -> datetime:
    return datetime.fromtimestamp(milliseconds / 1000, UTC)


def request_run(database: Database, allow_empty: bool = False) -> int:
    """Returns a ticket. A run that starts from now on serves it."""
    ticket: int = database.write("compiler/request_run", allow_empty=allow_empty)[0]["ticket"]
    return ticket


def empty_is_allowed(database: Database) -> bool:
    """Whether a request that is still to be served said that what was emptied may be retired."""
    return bool(database.read("compiler/state")[0]["allow_empty"])


def is_requested(database: Database) -> bool:
    """Whether a run was requested and no run has served the request yet."""
    return bool(database.read("compiler/state")[0]["requested"])


def is_due(database: Database, every: float) -> bool:
    """Whether a run was asked for, or no replica has finished one within the period."""
    state = database.read("compiler/state")[0]
    return bool(
        state["requested"] or state["idle_seconds"] is None or state["idle_seconds"] >= every
    )
