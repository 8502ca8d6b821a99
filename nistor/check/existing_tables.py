"""What BigQuery or a tool refuses because a table is already there, as the base made it."""

from collections.abc import Iterator

from nistor.estate.estate import Estate
from nistor.estate.steps import Step, trace
from nistor.impact.outcome import new_faults
from nistor.impact.verdicts import Evidence
from nistor.model import Routine, Script, TableSchema
from nistor.sql.replacements import refusals
from nistor.sql.result import Schemas


def clashes(old: Estate, new: Estate, script: Script, step: Step) -> list[Evidence]:
    found = list(_clashes(old, new, script, step))
    return [] if not found or _is_dropped_elsewhere(old, new, script, step.target) else found


def _clashes(old: Estate, new: Estate, script: Script, step: Step) -> Iterator[Evidence]:
    if (existing := old.schema(step.target)) is None:
        return
    if step.mode == "replace" and not script.outputs:
        maker = old.scripts.get(old.maker(step.target) or "")
        if maker is None or maker.sql != script.sql:
            for message in refusals(existing, maker, script):
                yield Evidence.at(script, message, step.line, "create", step.target)
    elif step.mode == "create" and script.outputs and step.schema != existing:
        # No catalog has this table, which a tool appends to. The base shows what it is like.
        steps = trace(script, _WithTable(new.lookups(script.id), existing)).steps
        for fault in new_faults(step.diagnostics, (d for each in steps for d in each.diagnostics)):
            message = f"{fault.message}, unless the table is built afresh"
            yield Evidence.at(script, message, fault.line, fault.clause, fault.subject)


def _is_dropped_elsewhere(old: Estate, new: Estate, script: Script, table: str) -> bool:
    """The change may bring a migration of its own."""
    return any(
        table in summary.dropped.tables
        and (other not in old.summaries or table not in old.summaries[other].dropped.tables)
        for other, summary in new.summaries.items()
        if other != script.id
    )


class _WithTable:
    def __init__(self, schemas: Schemas, table: TableSchema) -> None:
        self._schemas, self._table = schemas, table

    def table(self, name: str) -> TableSchema | None:
        return self._table if name == self._table.name else self._schemas.table(name)

    def routine(self, name: str) -> Routine | None:
        return self._schemas.routine(name)
