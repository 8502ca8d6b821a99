"""What BigQuery refuses in the definition of a table, where that is data and not DDL."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from nistor.model import Column
from nistor.sql.library.conversions import CLUSTERED, MAX_CLUSTERED, SCALARS
from nistor.sql.types import UNKNOWN, parse_type

_RECORDS = ("RECORD", "STRUCT")
_MODES = ("", "NULLABLE", "REQUIRED", "REPEATED")
_BY_TIME = ("DATE", "DATETIME", "TIMESTAMP")


def field_faults(table: str, fields: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    """For fields that `rest_columns` has read. A type of None is one that is not known."""
    for field in fields:
        path, given = f"{table}.{field['name']}", str(field.get("type") or "").upper()
        if str(field.get("mode") or "").upper() not in _MODES:
            yield f"{path} has the mode {field['mode']}, which BigQuery does not have"
        if given in _RECORDS and not field.get("fields"):
            yield f"{path} is a {given} with no fields"
        elif given in _RECORDS:
            yield from field_faults(path, field["fields"])
        elif given.isidentifier() and given != "RANGE" and parse_type(given) not in SCALARS:
            yield f"{path} has the type {given}, which BigQuery does not have"


def list_layout_columns(by_time: Any, by_range: Any, clustering: Any) -> tuple[str, ...]:
    """Return the partitioning and clustering columns whose names are known."""
    keys = (by_time, by_range, *(clustering if isinstance(clustering, list | tuple) else ()))
    return tuple(key for key in keys if key and isinstance(key, str))


def layout_faults(
    table: str, columns: Sequence[Column], by_time: Any, by_range: Any, clustering: Any
) -> Iterator[str]:
    """A key that is not plain text is not known, and is not judged."""
    types = {column.name.lower(): column.dtype.partition("(")[0] for column in columns}
    clustering = clustering if isinstance(clustering, list | tuple) else ()
    if len(clustering) > MAX_CLUSTERED:
        yield f"{table} is clustered by more than {MAX_CLUSTERED} columns"
    keys = [("partitioned", by_time, _BY_TIME), ("partitioned", by_range, ("INT64",))]
    for verb, key, taken in (*keys, *(("clustered", key, CLUSTERED) for key in clustering)):
        if not (types and isinstance(key, str) and key.isidentifier()):
            continue
        if (found := types.get(key.lower())) is None:
            if not key.upper().startswith("_PARTITION"):
                yield f"{table} is {verb} by {key}, which its schema lacks"
        elif found not in (*taken, UNKNOWN):
            yield f"{table} cannot be {verb} by {key}, which is {found}"
