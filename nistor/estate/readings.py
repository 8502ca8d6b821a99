"""Which columns of which tables one observed query reads."""

from msgspec import Struct

from nistor import ids
from nistor.estate.estate import Estate
from nistor.estate.schemas import Lookups, PathIndex
from nistor.estate.steps import Step, is_gap, trace
from nistor.estate.storable import as_text
from nistor.estate.summary import text_digest
from nistor.model import Script, TableSchema
from nistor.sql.result import Diagnostic
from nistor.sql.types import leaves

# After these, a name may have meant a column of any of the tables.
_VAGUE = ("unresolved_column", "ambiguous_column")


class TableRead(Struct, frozen=True, array_like=True, gc=False):
    columns: tuple[str, ...]
    is_whole: bool  # False if it may read more of them
    is_starred: bool


class Reading(Struct, frozen=True, array_like=True, gc=False):
    # What it was worked out from, as in a `Summary`.
    text: str
    schemas: dict[str, str]
    routines: dict[str, str]
    tables: dict[str, TableRead]
    # Some of it was not understood, so it may read other tables too.
    has_gap: bool


def reading_of(script: Script, estate: Estate, earlier: Reading | None = None) -> Reading:
    text = text_digest(script)
    if (
        earlier
        and earlier.text == text
        and Lookups(estate.registry).still_give(earlier.schemas, earlier.routines)
    ):
        return earlier
    lookups = Lookups(estate.registry)
    traced = trace(script, lookups)
    has_gap = bool(script.problems) or any(is_gap(each.code) for each in traced.diagnostics)
    has_gap |= any(step.calls and not step.reads for step in traced.steps)
    is_vague = has_gap or any(map(is_doubt, traced.diagnostics))
    columns: dict[str, set[str]] = {name: set() for step in traced.steps for name in step.reads}
    starred = {table for step in traced.steps for table in step.starred}
    for step in traced.steps:
        for table, path in _used(step, is_alone=";" not in script.sql):
            schema = lookups.table(table)
            found = PathIndex(schema).under(path) if path else all_leaves(schema)
            columns.setdefault(table, set()).update(found or filter(None, [path]))
    tables = {}
    for table, paths in columns.items():
        schema = lookups.table(table)
        is_open = table in starred and (schema is None or schema.open)
        name = estate.registry.names.canonical(table)
        if ids.is_table(name):
            tables[name] = TableRead(
                tuple(sorted(paths)), not (is_vague or is_open), table in starred
            )
    return as_text(Reading(text, lookups.tables, lookups.routines, tables, has_gap))


def is_doubt(diagnostic: Diagnostic) -> bool:
    """Whether the SQL may use more columns than its lineage shows."""
    return is_gap(diagnostic.code) or diagnostic.code in _VAGUE


def _used(step: Step, is_alone: bool) -> set[tuple[str, str]]:
    """Tables and paths. The path "" stands for every column."""
    used = {(each.table, each.path) for each in step.side_inputs}
    for column in step.columns:
        used.update((each.table, each.path) for each in column.inputs)
        used.update((each.table, each.path) for each in column.side_inputs)
    # To name a struct or an array on the way to one of its fields is not to read the others.
    for each in sorted(step.references, key=lambda each: -len(each.path)):
        is_passed = each.clause == "unnest" or (is_alone and step.columns)
        inner = (path for table, path in used if table == each.table)
        if not (is_passed and any(ids.is_within(path, each.path) for path in inner)):
            used.add((each.table, each.path))
    # Only a script's last result has lineage that shows where a `*` leads.
    if not (is_alone and step.columns):
        used |= {(table, "") for table in step.starred}
    return used


def all_leaves(schema: TableSchema | None) -> list[str]:
    return [path for path, _ in leaves(schema.columns)] if schema else []
