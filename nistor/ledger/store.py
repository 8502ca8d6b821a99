"""Keeps writes in Neo4j. They name tables by id, so a compile never touches them."""

import logging
import threading
import time
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta
from functools import partial, reduce
from itertools import batched

import msgspec

from nistor.errors import ForbiddenError, UnavailableError
from nistor.ids import names_of
from nistor.ledger.writes import Sighting, Write, asset_of, combined, with_sighting
from nistor.operations.costs import JobCost, cost_rows
from nistor.operations.firing import fire_on_write
from nistor.operations.store import prune
from nistor.settings import Settings
from nistor.store.database import Database, Row, Transaction

OFF = "the ledger is off; set LINEAGE_LEDGER_ENABLED=true on the backend"

_BATCH = 500
_sightings = msgspec.json.Decoder(dict[str, Sighting])
log = logging.getLogger(__name__)
TRIM_EVERY_SECONDS = 600


def require_ledger(settings: Settings) -> None:
    if not settings.ledger_enabled:
        raise ForbiddenError(OFF)


def record_all(database: Database, sightings: Sequence[Sighting]) -> int:
    """Returns how many writes were new."""
    return sum(
        database.writing(partial(record, sightings=batch))
        for batch in batched(sightings, _BATCH, strict=False)
    )


def record(tx: Transaction, sightings: Sequence[Sighting]) -> int:
    """Stores the writes with their costs and the actions they trigger. Returns how many are new."""
    return record_each(tx, [sightings])[0]


def record_each(tx: Transaction, deliveries: Sequence[Sequence[Sighting]]) -> list[int]:
    """Has the effect of `record` on each delivery in turn, for the queries of one."""
    told = [_by_write(sightings) for sightings in deliveries]
    stored = tx.rows("ledger/lock", ids=sorted(set().union(*told)))  # in order, against deadlocks
    known = {row["id"]: _sightings.decode(row["sightings"] or "{}") for row in stored}
    trimmed_before = stored[0]["trimmed_before"] if stored else None
    changed: dict[str, Row] = {}
    new, costs, firing = [], [], []
    for sightings, writes in zip(deliveries, told, strict=True):
        new.append(sum(not known[write_id] for write_id in writes))
        has_news = False
        for write_id in sorted(writes):
            before = known[write_id]
            after = known[write_id] = reduce(with_sighting, writes[write_id], before)
            if after == before:
                continue
            has_news = True
            write = combined(after.values())
            changed[write_id] = _properties(write, after)
            # A write from the trimmed past may have fired once already.
            trimmed = trimmed_before and write.at < trimmed_before.to_native()
            if _is_logged(after) and not _is_logged(before) and not trimmed:
                firing.append(write)
        costs += _costs(sightings) if has_news else []
    if changed:
        _save(tx, list(changed.values()), costs, firing)
    return new


def _by_write(sightings: Iterable[Sighting]) -> dict[str, list[Sighting]]:
    told: dict[str, list[Sighting]] = {}
    for sighting in sightings:
        told.setdefault(sighting.write_id, []).append(sighting)
    return told


def _save(tx: Transaction, rows: list[Row], costs: list[JobCost], firing: list[Write]) -> None:
    written = [name for write in firing for name in names_of(write.table)]
    triggers = set(tx.value("ledger/save", rows=rows, costs=cost_rows(costs), written=written))
    # Most writes trigger nothing, and so never wait for the rules' lock.
    for write in firing:
        if not triggers.isdisjoint(names_of(write.table)):
            fire_on_write(tx, write.table, write.id)


def note_gaps(database: Database, gaps: Iterable[tuple[str | None, datetime | None]]) -> None:
    """Each is the table and the time of a record that could not be read, as far as it gave them."""
    now = datetime.now(UTC)
    found = {(asset_of(table), min(at or now, now)) for table, at in gaps if table}
    if found:
        rows = [{"asset": asset, "at": at} for asset, at in sorted(found)]
        database.write("ledger/note_gaps", gaps=rows)


def undo(database: Database, sightings: Sequence[Sighting]) -> None:
    """Takes out writes that turned out to have been rolled back."""
    if sightings:
        database.write("ledger/undo", ids=sorted({sighting.write_id for sighting in sightings}))


def load(tx: Transaction, write_ids: Iterable[str]) -> dict[str, Write]:
    rows = tx.value("ledger/writes", ids=list(write_ids))
    return {id_: combined(_sightings.decode(text).values()) for id_, text in rows}


def earliest(tx: Transaction) -> datetime | None:
    """The ledger knows nothing of the time before this."""
    at = tx.value("ledger/earliest")
    return None if at is None else at.to_native().astimezone(UTC)


def _is_logged(sightings: dict[str, Sighting]) -> bool:
    """A backfill tells of the past, and fires nothing."""
    return any(sighting.witness != "export" for sighting in sightings.values())


def _costs(sightings: Iterable[Sighting]) -> list[JobCost]:
    return [
        JobCost(s.job_project, s.job_id, s.table, s.bytes_billed, s.at)
        for s in sightings
        if s.job_project and s.job_id and s.bytes_billed is not None
    ]


def _properties(write: Write, sightings: dict[str, Sighting]) -> Row:
    """The sightings are the record. The rest is what queries filter and sum by."""
    asset = asset_of(write.table)
    return {
        "id": write.id,
        "sightings": msgspec.json.encode(sightings).decode(),
        "table": write.table,
        "asset": asset,
        "streamed_asset": asset if write.kind == "stream" else None,
        "at": write.at.isoformat(),  # the driver is slow to pack a time
        "shape": write.shape,
        "sources": write.sources,
        "views": write.views,
        "sources_complete": write.sources_complete,
        "rows_written": write.rows_written,
        "names": [*filter(None, [write.job_id]), *write.aliases, *write.files],
    }


class Retention:
    """Trims the ledger from a backend. The scheduler does so too, but an estate may run none."""

    def __init__(self, days: int) -> None:
        self._kept = timedelta(days)
        self._lock = threading.Lock()
        self._last = time.monotonic()

    def take_turn(self) -> bool:
        """True for one caller in each period."""
        with self._lock:
            if time.monotonic() < self._last + TRIM_EVERY_SECONDS:
                return False
            self._last = time.monotonic()
            return True

    def trim(self, database: Database) -> None:
        try:
            prune(database, "ledger/trim", self._kept)
        except UnavailableError as error:
            log.warning("The ledger was not trimmed: %s", error)
