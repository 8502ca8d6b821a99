"""Feeds the ledger, then reads a large one: `python -m benchmarks.ledger [EVENTS [ENTRIES]]`."""

import math
import statistics
import sys
import time
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import harness
from nistor.answers.impact.node import node_impact
from nistor.answers.lineage.walk import WalkOptions
from nistor.answers.writes.trace import Bounds, trace_table
from nistor.ledger.store import record_all
from nistor.ledger.writes import Sighting
from nistor.store.database import Database, Generation
from tests.ledger import storm
from tests.ledger.entries import NOON, stored
from tests.support.database import clear
from tests.support.estate import publish_edges

_TABLES = 1000
_COPY_DAY = """
MATCH (write:Write) WHERE write.at >= $since
WITH properties(write) AS kept
WITH kept{.*, id: kept.id + '-' + $day, at: kept.at - duration({days: $day})} AS row
CREATE (copy:Write) SET copy = row
"""


def main(events: int = 10_000, entries: int = 1_000_000) -> None:
    with TemporaryDirectory() as home, harness.neo4j(Path(home)) as (database, env):
        if events:
            _feed(database, env, events)
        if entries:
            _read(database, entries)


def _feed(database: Database, env: dict[str, str], count: int) -> None:
    ordered = storm.entries(count)
    rows, ledgers = [["Run", "Requests", "Events a second", "Writes"]], []
    for name, events, clients, crashes in (
        ("in order, 1 client", ordered, 1, 0),
        ("shuffled, 32 clients, 3 kills", storm.jumbled(ordered), 32, 3),
    ):
        rate = len(events) / storm.deliver(events, env, clients, crashes)
        ledgers.append(stored(database))
        rows.append([name, f"{len(events):,}", f"{rate:,.0f}", f"{len(ledgers[-1]):,}"])
        clear(database)
    harness.print_table(rows)
    if ledgers[0] != ledgers[1]:
        raise SystemExit("the two ledgers differ")
    print("The two ledgers are the same.\n", flush=True)


def _read(database: Database, count: int) -> None:
    """The tables form a tree, and each is written once an hour. The ledger grows into the past,
    so the questions, which are about the last day, keep their answers."""
    edges = [(f"p.d.t{n // 4}", f"p.d.t{n}") for n in range(1, _TABLES + 1)]
    publish_edges(database, edges)
    since = NOON - timedelta(hours=23)
    bounds = Bounds(limit=5, since=since)
    questions: dict[str, Callable[[Generation], object]] = {
        "impact": lambda g: node_impact(g, "p.d.t0", WalkOptions(20)),
        "impact since": lambda g: node_impact(g, "p.d.t0", WalkOptions(20), since=since),
        "row trace": lambda g: trace_table(g, f"p.d.t{_TABLES}", bounds),
    }

    def timed(days: int) -> list[str]:
        times = (f"{_median_ms(database, ask):,.0f}" for ask in questions.values())
        return [f"{days * 24 * _TABLES:,}", *times]

    record_all(database, [_hourly(*edge, hour) for edge in edges for hour in range(24)])
    rows = [["Entries", *(f"{name}, ms" for name in questions)], timed(1)]
    days = math.ceil(count / 24 / _TABLES)
    for day in range(1, days):
        database.run_statement(_COPY_DAY, since=since, day=day)
    harness.print_table([*rows, timed(days)])


def _hourly(source: str, table: str, hours_ago: int) -> Sighting:
    return Sighting(
        witness="export",
        table=table,
        at=NOON - timedelta(hours=hours_ago),
        job_project="p",
        job_id=f"{table}-{hours_ago}",
        sources=(source,),
        sources_complete=True,
        inserted=100,
    )


def _median_ms(database: Database, ask: Callable[[Generation], object]) -> float:
    samples = []
    for _ in range(15):
        began = time.perf_counter()
        database.answer(ask)
        samples.append(time.perf_counter() - began)
    return 1000 * statistics.median(samples[5:])


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
