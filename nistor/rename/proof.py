"""Has the engine show that an edited script computes what it did before."""

from collections import Counter
from typing import NamedTuple

from nistor.model import Routine, TableSchema
from nistor.rename.renaming import Renaming
from nistor.rename.trace import Trace
from nistor.sql.result import FAULTS, RESULT, UNREADABLE, Analysis, Schemas
from nistor.workspace.code_search import get_line_number

# The schemas and routines that edited scripts make, by those that they made before.
Remade = dict[TableSchema | Routine, TableSchema | Routine]

_WRONG = FAULTS | UNREADABLE | {"unresolved_column"}


class Obstacle(NamedTuple):
    message: str
    line: int | None = None
    # The table cannot get the new name, so no reader may be given it.
    stops_all: bool = False


class SchemasAfter:
    def __init__(self, before: Schemas, renaming: Renaming, remade: Remade) -> None:
        self._before, self._renaming, self._remade = before, renaming, remade

    def table(self, name: str) -> TableSchema | None:
        if (schema := self._before.table(name)) is None:
            return None
        edited = self._remade.get(schema)
        return edited if isinstance(edited, TableSchema) else self._renaming.schema_after(schema)

    def routine(self, name: str) -> Routine | None:
        routine = self._before.routine(name)
        edited = routine and self._remade.get(routine)
        return edited if isinstance(edited, Routine) else routine


def remade_by(before: Analysis, after: Analysis) -> Remade:
    old = {write.name: write.schema for write in before.writes if write.name != RESULT}
    remade: Remade = dict(zip(before.routines, after.routines, strict=False))
    remade.update((was, w.schema) for w in after.writes if w.schema and (was := old.get(w.name)))
    return remade


def find_new_error(before: Analysis, after: Analysis) -> Obstacle | None:
    known = Counter(each.code for each in before.diagnostics)
    for each in after.diagnostics:
        known[each.code] -= 1
        if known[each.code] < 0 and each.code in _WRONG:
            return Obstacle(f"with the new name it would fail: {each.message}", each.line)
    return None


def compare_traces(sql: str, analysis: Analysis, before: Trace, after: Trace) -> Obstacle | None:
    """Return the first difference between the traces. `sql` and `analysis` are the original's."""
    unreadable_count = sum(each.code in UNREADABLE for each in analysis.diagnostics)
    if max(before.skipped_statement_count, after.skipped_statement_count) > unreadable_count:
        return Obstacle("a statement exceeds the engine's limits, so its edit cannot be verified")
    for event in before.events:
        if event not in after.events:
            line = None if event.offset is None else get_line_number(sql, event.offset)
            return Obstacle(f"the new name would change {event.subject}", line)
    return None
