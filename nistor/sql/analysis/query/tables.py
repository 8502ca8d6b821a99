"""Reads permanent and temp tables."""

import re
from functools import lru_cache

from msgspec.structs import replace

from nistor.model import Column, TableSchema
from nistor.sql.analysis.context import Context
from nistor.sql.analysis.scope import Relation
from nistor.sql.analysis.state import TempTable
from nistor.sql.analysis.values import Record, Rest, Scalar, Value, map_leaves, source, unknown_row
from nistor.sql.library.tables import well_known
from nistor.sql.limits import StatementError
from nistor.sql.names import qualify, temp_key
from nistor.sql.syntax.nodes import Name
from nistor.sql.syntax.placeholders import RUN_TIME
from nistor.sql.types import UNKNOWN, StructType, type_or_unknown

_RUN_TIME_SUFFIX = re.compile(rf"(?:(?!{RUN_TIME}).)*\w{RUN_TIME}[^.]*")


def look_up(context: Context, name: Name) -> tuple[str, TableSchema | None]:
    """A permanent table's name in lineage, and its schema at this point of the script."""
    full_name = qualify(name.parts, context.defaults)
    if RUN_TIME in full_name:
        if not _RUN_TIME_SUFFIX.fullmatch(full_name):
            raise StatementError("dynamic_sql", "The name of a table is built at run time")
        # It may be any table that starts as it does.
        full_name = full_name.partition(RUN_TIME)[0] + "*"
    changed = context.state.schemas
    if full_name in changed:
        return full_name, changed[full_name]
    schema = context.schemas.table(full_name)
    if schema is None:
        return full_name, None
    return schema.name, changed.get(schema.name, schema)


def temp_table(context: Context, name: Name) -> TempTable | None:
    key = temp_key(name.parts)
    table = context.state.temp_tables.get(key) if key else None
    if table is not None:
        context.trail.earlier |= table.trails
    return table


def read(context: Context, name: Name, queried: bool = False) -> tuple[str | None, Relation]:
    """The table's rows and, if it is permanent, its name in lineage."""
    if table := temp_table(context, name):
        return None, Relation(table.row, False, table.sides, table.ordering)
    full_name, schema = look_up(context, name)
    context.trail.reads.add(full_name)
    if schema is None and context.trusts_names and (schema := well_known(full_name)):
        context.assumed.add(full_name)
    if schema is None:
        report_unknown(context, name, full_name)
    elif queried:
        _check_queried(context, name, schema)
    return full_name, Relation(stored_row(context, name, full_name, schema))


def _check_queried(context: Context, name: Name, schema: TableSchema) -> None:
    """What BigQuery asks of a query that has this permanent table in its FROM clause."""
    if schema.kind == "view" and name.text.endswith("*"):
        message = f"Views cannot be queried through a prefix, and {name.text} matches one"
        context.report("invalid_sql", message, name.at, name.text)
    # A routine's callers may filter its rows.
    if schema.partition and schema.partition.needs_filter and not context.on_trial:
        context.unfiltered[schema.name, schema.partition.column] = context.position(name.at)


def report_unknown(context: Context, name: Name, full_name: str) -> None:
    context.report("unknown_table", f"Table {full_name} is not in the catalog", name.at, name.text)


def stored_row(context: Context, name: Name, full_name: str, schema: TableSchema | None) -> Record:
    """The row of a permanent table that the script names."""
    row = row_of(full_name, schema)
    return context.bindings.read(row, full_name, name.at) if context.bindings else row


def row_of(name: str, schema: TableSchema | None) -> Record:
    return _row(schema or TableSchema(name, (), open=True))


def row_type(schema: TableSchema) -> StructType:
    return StructType(tuple((c.name, type_or_unknown(c.dtype)) for c in schema.columns))


@lru_cache(maxsize=512)
def _row(schema: TableSchema) -> Record:
    names = [column.name for column in schema.columns]
    values = [_column(schema.name, column) for column in schema.columns]
    if schema.open and well_known(schema.name):
        values = [map_leaves(value, _with_any_fields) for value in values]
    rest = Rest(unknown_row(schema.name)) if schema.open else None
    return Record(names, values, rest, frozenset(((schema.name, ""),)))


def _with_any_fields(leaf: Scalar) -> Scalar:
    return replace(leaf, loose=leaf.origins) if leaf.type == UNKNOWN else leaf


def _column(table: str, column: Column) -> Value:
    return source(table, column.name, type_or_unknown(column.dtype))
