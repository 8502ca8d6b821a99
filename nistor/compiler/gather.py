"""Reads every source, and stores what each holds."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from typing import NamedTuple

from nistor import ids
from nistor.compiler import last_good
from nistor.compiler.buckets import StoredMap, map_names
from nistor.compiler.lease import Lease
from nistor.compiler.runs import SourceRun
from nistor.errors import NistorError
from nistor.estate.reports import SourceReport, by_precedence
from nistor.estate.storable import as_text, storable
from nistor.model import Problem, Report
from nistor.sources.base import Source
from nistor.store.database import Database, Generation, Row

_PREFIX = "report:"
_PARALLEL_SOURCES = 4

log = logging.getLogger(__name__)


class Gathered(NamedTuple):
    items: last_good.Items
    held: SourceReport
    run: SourceRun


def forget_others(lease: Lease, sources: Sequence[Source]) -> None:
    """A source that is no longer configured loses what it held."""
    for name in set(held_sources(lease.database)) - set(map(stored_name, sources)):
        stored_report(name).replace(lease, {})


def gather(
    lease: Lease, sources: Sequence[Source], before: Mapping[str, SourceRun], allow_empty: bool
) -> list[Gathered]:
    def renew(source: Source) -> Gathered:
        stored = stored_report(stored_name(source))
        found = _read(source, stored.load(lease.database), before, allow_empty)
        stored.save(lease, found.items)
        return found

    with ThreadPoolExecutor(_PARALLEL_SOURCES) as pool:
        return list(pool.map(renew, sources))


def read_afresh(sources: Sequence[Source]) -> list[Gathered]:
    """For a database that does not exist yet. `store` keeps the result once it does."""
    with ThreadPoolExecutor(_PARALLEL_SOURCES) as pool:
        return list(pool.map(lambda source: _read(source, {}, {}, allow_empty=False), sources))


def store(lease: Lease, gathered: Iterable[Gathered]) -> None:
    for each in gathered:
        stored_report(each.run.name).save(lease, each.items)


def stored_report(name: str) -> StoredMap[last_good.Item]:
    return StoredMap(_PREFIX + name, last_good.Item)


def stored_name(source: Source) -> str:
    return ids.shortened(as_text(source.name))


def held_sources(database: Database) -> list[str]:
    return [name.removeprefix(_PREFIX) for name in map_names(database, _PREFIX)]


def published_reports(graph: Generation) -> list[SourceReport]:
    """What each source held when the generation was made, whatever a run has stored since."""
    # In this order, a bucket that changes meanwhile is among the earlier ones.
    rows = graph.rows("read/reports", prefix=_PREFIX) + graph.rows("read/earlier_reports")
    by_name: dict[str, list[Row]] = {}
    for row in {row["key"]: row for row in rows}.values():
        if row["data"] is not None:
            by_name.setdefault(row["name"], []).append(row)
    return by_precedence(
        last_good.as_report(
            name.removeprefix(_PREFIX), StoredMap(name, last_good.Item).unpack(buckets)
        )
        for name, buckets in sorted(by_name.items())
    )


def _read(
    source: Source, previous: last_good.Items, before: Mapping[str, SourceRun], allow_empty: bool
) -> Gathered:
    name = stored_name(source)
    # It is by its last report that a source of files knows what has been emptied.
    remembers = previous and not (allow_empty and source.local)
    error = None
    try:
        report = storable(
            source.read(last_good.as_report(name, previous).report if remembers else None)
        )
    except NistorError as failure:
        error = as_text(str(failure))
    except Exception as failure:
        # Its text may quote a request, and so a secret.
        error = f"unexpected {type(failure).__name__}"
        log.error("source %s failed with an %s", name, error)
    if error is not None:
        report = Report(problems=(Problem("source_failed", f"{name}: {error}"),), unread=("",))
    items = last_good.renew(previous, source.kind, report, allow_empty)
    held = last_good.as_report(name, items, report.problems)
    if report.unread and error is None:
        reason = report.problems[0].message if report.problems else "it answered in part"
    else:
        reason = error or ""
    earlier = before[name].last_success if name in before else None
    run = SourceRun(
        name=name,
        kind=source.kind,
        status="failed" if error is not None else "partial" if report.unread else "ok",
        last_success=earlier if report.unread else datetime.now(UTC),
        assets=len(held.report.assets),
        scripts=len(held.report.scripts),
        error=reason or None,
    )
    return Gathered(items, held, run)
