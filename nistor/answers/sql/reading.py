"""Runs the engine on a caller's SQL. A slow script goes to a process of its own."""

import multiprocessing
import re
import threading
from collections.abc import Callable, Collection
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from nistor import ids
from nistor.answers.lineage.published import PublishedGraph
from nistor.compiler.gather import published_reports
from nistor.errors import UnavailableError
from nistor.estate import order
from nistor.estate.steps import Trace, trace
from nistor.model import Routine, Script, TableSchema
from nistor.sql.catalog import Catalog
from nistor.sql.limits import hurried
from nistor.store.database import Generation

MAX_SLOW_SCRIPTS = 2
_QUICK_CHARACTERS = 30_000
# A routine may call one that calls another, and each round finds the next.
_MAX_ROUNDS = 20
_DEFINES = re.compile(r"\b(?:FUNCTION|PROCEDURE)\b", re.IGNORECASE)

_slow_places = threading.BoundedSemaphore(MAX_SLOW_SCRIPTS)


@dataclass
class Known:
    """The answers to the engine's lookups so far. It notes those that it could not give."""

    tables: dict[str, TableSchema | None] = field(default_factory=dict)
    routines: dict[str, Routine | None] = field(default_factory=dict)
    wanted_tables: set[str] = field(default_factory=set)
    wanted_routines: set[str] = field(default_factory=set)

    def table(self, name: str) -> TableSchema | None:
        self.wanted_tables.add(name)
        return self.tables.get(name)

    def routine(self, name: str) -> Routine | None:
        self.wanted_routines.add(name)
        return self.routines.get(name)


class Reading(NamedTuple):
    traced: Trace
    known: Known
    is_quick: bool = True


def read(script: Script, graph: Generation, published: PublishedGraph) -> Reading:
    """Raises UnavailableError if too many slow scripts are being read."""
    lookups = _Lookups(graph, published)
    known = lookups.fill(Known(), _likely_tables(script), ())
    if len(script.sql) <= _QUICK_CHARACTERS:
        with hurried():
            reading = lookups.settle(known, lambda given: _once(script, given))
        if all(each.code != "limit_exceeded" for each in reading.traced.diagnostics):
            return reading
    # The engine holds Python's one lock, so a thread would slow down every other request.
    if not _slow_places.acquire(blocking=False):
        raise UnavailableError(f"{MAX_SLOW_SCRIPTS} slow scripts are being checked; try again")
    try:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            reading = lookups.settle(
                known, lambda given: pool.submit(_once, script, given).result()
            )
    finally:
        _slow_places.release()
    return reading._replace(is_quick=False)


def _once(script: Script, known: Known) -> Reading:
    return Reading(trace(script, known), known)


def _likely_tables(script: Script) -> set[str]:
    """A right guess spares a second reading."""
    return {name for name in order.guess(script).uses if ids.split_table(name)}


class _Lookups:
    def __init__(self, graph: Generation, published: PublishedGraph) -> None:
        self._graph, self._published = graph, published

    def settle(self, known: Known, once: Callable[[Known], Reading]) -> Reading:
        for _ in range(_MAX_ROUNDS):
            reading = once(known)
            known = reading.known
            tables = known.wanted_tables - known.tables.keys()
            routines = known.wanted_routines - known.routines.keys()
            self.fill(known, tables, routines)
            if not (any(map(known.tables.get, tables)) or any(map(known.routines.get, routines))):
                break
        return reading

    def fill(self, known: Known, tables: Collection[str], routines: Collection[str]) -> Known:
        found = self._published.describe({name for table in tables for name in ids.names_of(table)})
        for table in tables:
            schemas = (found[name].facts.schema for name in ids.names_of(table) if name in found)
            known.tables[table] = next(filter(None, schemas), None)
        # One with no dataset can only be built in or temporary.
        known.routines |= {name: self._routine(name) if "." in name else None for name in routines}
        return known

    def _routine(self, name: str) -> Routine | None:
        listed, scripts = self._definitions
        short = name.rpartition(".")[2]
        made = (r for s in scripts if short in s.sql for r in trace(s, Catalog()).routines)
        return next((routine for routine in (*made, *listed) if routine.name == name), None)

    @cached_property
    def _definitions(self) -> tuple[list[Routine], list[Script]]:
        """The graph has no node for a routine."""
        reports = [held.report for held in published_reports(self._graph)]
        scripts = (script for report in reports for script in report.scripts)
        listed = [routine for report in reports for routine in report.routines]
        return listed, [script for script in scripts if _DEFINES.search(script.sql)]
