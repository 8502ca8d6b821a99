"""Fills the ledger's past from an export of `INFORMATION_SCHEMA.JOBS`."""

from datetime import UTC, datetime, timedelta

from msgspec import Struct

from nistor.formats.jobs import Job, JobsExport
from nistor.ledger.store import note_gaps, record_all, undo
from nistor.ledger.writes import STATEMENTS, Kind, Shape, Sighting, names_all, visible_sources
from nistor.store.database import Database

# The export has no write disposition, so it does not say whether these append or replace.
_JOB_TYPES: dict[str, tuple[Kind, Shape]] = {
    "LOAD": ("load", "unknown"),
    "COPY": ("copy", "unknown"),
}
_ENDS = ("COMMIT_TRANSACTION", "ROLLBACK_TRANSACTION")


class Backfill(Struct, frozen=True, omit_defaults=True):
    jobs: int
    recorded: int
    new_writes: int
    not_writes: int
    older_than_retention: int
    unreadable: str | None = None


def backfill(database: Database, export: JobsExport, retention_days: int) -> Backfill:
    jobs, undone = export.jobs, _rolled_back(export.jobs)
    told = [(job.transaction_id in undone, write) for job in jobs if (write := _sighting(job))]
    writes = [write for is_undone, write in told if not is_undone]
    undo(database, [write for is_undone, write in told if is_undone])
    note_gaps(database, ((row.table, row.at) for row in export.bad_rows))
    oldest = datetime.now(UTC) - timedelta(retention_days)
    # Newest first, so that a backfill that is cut short leaves no gap after the earliest entry.
    kept = sorted((w for w in writes if w.at >= oldest), key=lambda w: w.at, reverse=True)
    new = record_all(database, kept)
    not_writes, too_old = len(jobs) - len(writes), len(writes) - len(kept)
    return Backfill(len(jobs), len(kept), new, not_writes, too_old, export.unreadable)


def _rolled_back(jobs: list[Job]) -> set[str]:
    """The transactions that ended without a commit. One whose end is not shown may yet commit."""
    ended = {(job.project, job.job_id) for job in jobs if job.succeeded or job.failed}
    committed, over = set(), set()
    for job in jobs:
        if not job.transaction_id:
            continue
        if job.statement_type == "COMMIT_TRANSACTION" and not job.failed:
            committed.add(job.transaction_id)
        # Only a session keeps a transaction open past an error, or past the end of its script.
        script_over = job.failed or (job.project, job.parent_job_id) in ended
        if job.statement_type in _ENDS or (script_over and not job.session_id):
            over.add(job.transaction_id)
    return over - committed


def _sighting(job: Job) -> Sighting | None:
    table = job.written_table
    what = STATEMENTS.get(job.statement_type) if job.statement_type else ("unknown", "unknown")
    if not table or not what:
        return None
    kind, shape = _JOB_TYPES.get(job.job_type or "", what)
    read = job.referenced_tables
    return Sighting(
        witness="export",
        table=table,
        at=job.ended_at,
        started_at=job.started_at,
        job_project=job.project,
        job_id=job.job_id,
        writer=job.user,
        kind=kind,
        shape=shape,
        sources=visible_sources(read, table),
        # An export may have left the column out, so no sources is no proof of none.
        sources_complete=bool(read) and names_all(read),
        aliases=(job.parent_job_id,) if job.parent_job_id else (),
        inserted=job.inserted_rows,
        updated=job.updated_rows,
        deleted=job.deleted_rows,
    )
