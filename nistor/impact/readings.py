"""Spares the engine from reading a script again while nothing that it looks up has changed."""

import threading
from contextlib import suppress

from cachetools import LRUCache

from nistor.estate.steps import Step, trace
from nistor.model import Routine, Script, TableSchema
from nistor.sql.result import Schemas

_MAX_WEIGHT = 300_000  # about 60 MB
_CHARACTERS_A_WEIGHT = 100


class _Noted:
    """Passes lookups on, and keeps what they gave."""

    def __init__(self, schemas: Schemas) -> None:
        self._schemas = schemas
        self.tables: dict[str, TableSchema | None] = {}
        self.routines: dict[str, Routine | None] = {}

    def table(self, name: str) -> TableSchema | None:
        found = self.tables[name] = self._schemas.table(name)
        return found

    def routine(self, name: str) -> Routine | None:
        found = self.routines[name] = self._schemas.routine(name)
        return found


class Reading:
    """A script's steps, with all that they depend on."""

    def __init__(self, script: Script, schemas: Schemas) -> None:
        noted = _Noted(schemas)
        self.steps: tuple[Step, ...] = trace(script, noted).steps
        self._script, self._tables, self._routines = script, noted.tables, noted.routines

    def holds_for(self, script: Script, schemas: Schemas) -> bool:
        return (
            script == self._script
            and all(schemas.table(name) == found for name, found in self._tables.items())
            and all(schemas.routine(name) == found for name, found in self._routines.items())
        )

    def weight(self) -> int:
        """Roughly the number of objects that it keeps alive."""
        columns = sum(2 + len(column.inputs) for step in self.steps for column in step.columns)
        looked_up = sum(len(schema.columns) for schema in self._tables.values() if schema)
        references = sum(len(step.references) for step in self.steps)
        return 10 + columns + looked_up + references + len(self._script.sql) // _CHARACTERS_A_WEIGHT


class Readings:
    """The readings that were used last. Each is checked when it is used, so none can be stale."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._cache: LRUCache[str, Reading] = LRUCache(_MAX_WEIGHT, Reading.weight)

    def of(self, script: Script, schemas: Schemas) -> Reading:
        with self._lock:
            cached = self._cache.get(script.id)
        if cached and cached.holds_for(script, schemas):
            return cached
        reading = Reading(script, schemas)
        with self._lock, suppress(ValueError):  # it alone weighs more than the limit
            self._cache[script.id] = reading
        return reading
