"""A ledger entry, and how it is put together from what the logs say of it."""

from collections.abc import Collection, Iterable, Mapping
from datetime import datetime
from typing import Literal

import msgspec
from msgspec import Struct

from nistor import ids
from nistor.operations.store import derived_id

Kind = Literal[
    "insert",
    "merge",
    "update",
    "delete",
    "truncate",
    "create",
    "query",
    "load",
    "copy",
    "stream",
    "refresh",
    "unknown",
]
Shape = Literal[
    "append", "merge", "update", "delete", "full_rewrite", "partition_rewrite", "create", "unknown"
]
Witness = Literal["job", "export", "data", "table"]

# The statements that write. A SELECT does only if it is given a destination.
STATEMENTS: dict[str, tuple[Kind, Shape]] = {
    "INSERT": ("insert", "append"),
    "MERGE": ("merge", "merge"),
    "UPDATE": ("update", "update"),
    "DELETE": ("delete", "delete"),
    "TRUNCATE_TABLE": ("truncate", "delete"),
    "CREATE_TABLE": ("create", "create"),
    "CREATE_TABLE_AS_SELECT": ("create", "full_rewrite"),
    "CREATE_MATERIALIZED_VIEW": ("create", "full_rewrite"),
    "CREATE_SNAPSHOT_TABLE": ("copy", "full_rewrite"),
    "LOAD_DATA": ("load", "unknown"),
    "SELECT": ("query", "unknown"),
}
_MAX_REFERENCED = 50  # BigQuery may list no more of the tables that a job read
# Where two witnesses differ, the earlier of these is believed.
_TRUST: tuple[Witness, ...] = ("job", "export", "data", "table")


class Sighting(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What one log entry, or one row of a JOBS export, says of a write.

    These are stored. Give a new field a default, and never rename one.
    """

    witness: Witness
    table: str
    at: datetime
    job_project: str | None = None
    job_id: str | None = None
    entry_id: str | None = None  # tells apart the writes that have no job
    partition: str | None = None
    started_at: datetime | None = None
    writer: str | None = None
    kind: Kind = "unknown"
    shape: Shape = "unknown"
    sources: tuple[str, ...] = ()
    views: tuple[str, ...] = ()
    sources_complete: bool = False
    files: tuple[str, ...] = ()
    aliases: tuple[str, ...] = ()  # the parent job's id and the values of the job's labels
    inserted: int | None = None
    updated: int | None = None
    deleted: int | None = None
    bytes_billed: int | None = None

    @property
    def write_id(self) -> str:
        return derived_id(self.job_project or "", self.job_id or self.entry_id or "", self.table)


class Write(Struct, frozen=True, kw_only=True):
    id: str
    table: str
    at: datetime  # when it ended
    started_at: datetime | None
    writer: str | None
    job_project: str | None
    job_id: str | None
    kind: Kind
    shape: Shape
    sources: tuple[str, ...]
    views: tuple[str, ...]
    # False if it may have read more: through a temp table, or the job's entry has not come.
    sources_complete: bool
    files: tuple[str, ...]
    aliases: tuple[str, ...]
    rows_written: int | None
    rows_inserted: int | None
    rows_updated: int | None
    rows_deleted: int | None


def asset_of(table: str) -> str:
    """What a table's writes are filed under: a date shard's go to its family."""
    return ids.shard_family(table) or table


def visible_sources(tables: Iterable[str], destination: str) -> tuple[str, ...]:
    return tuple(sorted({t for t in tables if t != destination and not ids.is_temporary(t)}))


def names_all(referenced: Collection[str]) -> bool:
    """Whether a job's list of tables is all that it read. A temp table hides what it came from."""
    return len(referenced) < _MAX_REFERENCED and not any(map(ids.is_temporary, referenced))


def with_sighting(known: Mapping[str, Sighting], new: Sighting) -> dict[str, Sighting]:
    """Keeps one sighting from each witness, and the same one in whatever order they come."""
    key = f"{new.witness}${new.partition or ''}"
    kept = max(known.get(key, new), new, key=_fullness)
    return dict(sorted({**known, key: kept}.items()))


def _fullness(sighting: Sighting) -> tuple[int, bytes]:
    text = msgspec.json.encode(sighting)
    return len(text), text


def combined(sightings: Iterable[Sighting]) -> Write:
    seen = sorted(sightings, key=lambda sighting: _TRUST.index(sighting.witness))
    best = seen[0]
    inserted, updated, deleted = _counts(seen)
    return Write(
        id=best.write_id,
        table=best.table,
        at=best.at,
        started_at=_first(s.started_at for s in seen),
        writer=_first(s.writer for s in seen),
        job_project=best.job_project,
        job_id=best.job_id,
        kind=next((s.kind for s in seen if s.kind != "unknown"), "unknown"),
        shape=_shape(seen, inserted, deleted),
        sources=tuple(sorted({source for s in seen for source in s.sources})),
        views=best.views,
        sources_complete=best.sources_complete,
        files=best.files,
        aliases=tuple(sorted({alias for s in seen for alias in s.aliases})),
        rows_written=_total((inserted, updated)),
        rows_inserted=inserted,
        rows_updated=updated,
        rows_deleted=deleted,
    )


def _counts(seen: list[Sighting]) -> tuple[int | None, int | None, int | None]:
    """From one witness only, since an export counts updates apart and the audit log does not."""
    for witness in ("export", "data", "job", "table"):
        said = [sighting for sighting in seen if sighting.witness == witness]
        counts = (
            _total(s.inserted for s in said),
            _total(s.updated for s in said),
            _total(s.deleted for s in said),
        )
        if counts != (None, None, None):
            return counts
    return None, None, None


def _shape(seen: list[Sighting], inserted: int | None, deleted: int | None) -> Shape:
    for sighting in seen:
        # A job that had to create its table may have filled it too.
        if sighting.shape != "unknown" and (sighting.shape != "create" or inserted == 0):
            return sighting.shape
    if deleted:
        return "merge" if inserted else "delete"
    return "append" if inserted else "unknown"


def _first[T](values: Iterable[T | None]) -> T | None:
    return next((value for value in values if value is not None), None)


def _total(counts: Iterable[int | None]) -> int | None:
    known = [count for count in counts if count is not None]
    return sum(known) if known else None
