"""Stores the usage that each compile replaces, so that readers can be listed as of a time."""

import zlib
from collections.abc import Collection, Iterable, Mapping
from datetime import UTC, datetime, timedelta
from itertools import groupby

import msgspec
from msgspec import Struct

from nistor.compiler.lease import Lease
from nistor.estate.file_mentions import FileMention
from nistor.estate.usage import TableUsage, Use, Watch
from nistor.store.database import Row, Transaction

_NAME = "usage_steps"
# The steps of a day are merged once they are this old. The API can give one for each compile.
_MERGE_AGE = timedelta(days=2)


class TableStep(Struct, array_like=True, gc=False):
    uses: dict[str, Use | None]  # by query; None if the query did not read the table yet
    mentions: tuple[FileMention, ...]


class UsageStep(Struct):
    """The values that one compile replaced."""

    watch: Watch | None
    tables: dict[str, TableStep]


def compute_step(
    watch: Watch | None, old: Mapping[str, TableUsage], new: Mapping[str, TableUsage]
) -> UsageStep:
    tables = {}
    for table in old.keys() | new.keys():
        before, after = old.get(table, TableUsage()), new.get(table, TableUsage())
        old_uses, new_uses = _index_uses(before), _index_uses(after)
        changed = (q for q in old_uses | new_uses if old_uses.get(q) != new_uses.get(q))
        uses = {query: old_uses.get(query) for query in changed}
        if uses or before.mentions != after.mentions:
            tables[table] = TableStep(uses, before.mentions)
    return UsageStep(watch, tables)


def save_step(lease: Lease, time: datetime, step: UsageStep) -> None:
    _write_steps(lease, {_format_key(time): step})


def load_step_since(tx: Transaction, time: datetime) -> UsageStep | None:
    """Return the steps after `time` as one, or None if usage has not changed since."""
    rows = tx.rows("usage/steps", name=_NAME, after=_format_key(time), keys=None)
    return _merge_steps(rows) if rows else None


def undo_step(
    step: UsageStep, current: Mapping[str, TableUsage], tables: Collection[str]
) -> dict[str, TableUsage]:
    """Return the uses and mentions that `tables` had before `step`."""
    restored = dict(current)
    for table in step.tables.keys() & tables:
        uses = _index_uses(current.get(table, TableUsage())) | step.tables[table].uses
        mentions = step.tables[table].mentions
        restored[table] = TableUsage(list(filter(None, uses.values())), mentions=mentions)
    return restored


def compact_steps(lease: Lease, history_days: float) -> None:
    """Delete the steps older than `history_days`, and merge the steps of each old day."""
    now = datetime.now(UTC)
    keys = lease.database.read("usage/step_keys", name=_NAME)[0]["keys"]
    oldest, newest = (_format_key(now - age) for age in (timedelta(history_days), _MERGE_AGE))
    if expired := [key for key in keys if key < oldest]:
        _write_steps(lease, dict.fromkeys(expired))
    old_keys = (key for key in keys if oldest <= key < newest)
    for _, group in groupby(old_keys, lambda key: key.partition("T")[0]):
        if len(day_keys := list(group)) > 1:
            rows = lease.database.read("usage/steps", name=_NAME, after="", keys=day_keys)
            _write_steps(lease, dict.fromkeys(day_keys) | {day_keys[-1]: _merge_steps(rows)})


def _merge_steps(rows: Iterable[Row]) -> UsageStep:
    """`rows` are newest first, so the oldest value of each use wins."""
    merged = UsageStep(None, {})
    for row in rows:
        step = msgspec.msgpack.decode(zlib.decompress(row["data"]), type=UsageStep)
        merged.watch = step.watch
        for table, older in step.tables.items():
            newer = merged.tables.setdefault(table, older)
            newer.uses |= older.uses
            newer.mentions = older.mentions
    return merged


def _write_steps(lease: Lease, steps: Mapping[str, UsageStep | None]) -> None:
    """A value of None deletes the step."""
    rows = [
        {"key": key, "data": step and zlib.compress(msgspec.msgpack.encode(step))}
        for key, step in steps.items()
    ]
    lease.write("compiler/save_buckets", name=_NAME, rows=rows)


def _format_key(time: datetime) -> str:
    """Keys sort by time."""
    return f"{_NAME}#{time.astimezone(UTC).isoformat(timespec='microseconds')}"


def _index_uses(usage: TableUsage) -> dict[str, Use | None]:
    return {use.query: use for use in usage.uses}
