"""Validates a check against the schemas of its targets, so that it cannot fail at every run."""

import difflib
from collections.abc import Collection, Sequence

from msgspec import json, structs

from nistor import ids
from nistor.errors import InputError
from nistor.estate.facts import Facts
from nistor.model import TableSchema
from nistor.operations.model import Check
from nistor.sql.types import leaves
from nistor.store.database import Generation

_PSEUDO_COLUMNS = ("_partitiontime", "_partitiondate", "_table_suffix", "_file_name")
# The fields of these types are in no schema.
_OPAQUE_TYPES = ("JSON", "UNKNOWN")
# BigQuery casts only these to TIMESTAMP.
_TIME_TYPES = ("TIMESTAMP", "DATETIME", "DATE", "STRING", "UNKNOWN")


def resolve_check(
    graph: Generation, check: Check, target_ids: Collection[str], matched_ids: Collection[str]
) -> Check:
    """Return `check` with `[]` after each array in its column's path.

    Raise InputError unless it can run on each of `target_ids`, and on one of `matched_ids`, which
    are the matches of the rule's patterns. A table with no complete schema accepts any column.
    """
    for target_id in target_ids:
        if not ids.split_table(target_id):
            raise InputError(f"targets: {target_id} is not a table or a view, so it has no rows")
    columns: dict[str, str | None] = {}
    match_errors: list[InputError] = []
    for row in graph.rows("read/assets", ids=sorted({*target_ids, *matched_ids})):
        schema = json.decode(row["facts"], type=Facts).schema
        try:
            columns[row["id"]] = _resolve_column(check, row["id"], row["type"], schema)
        except InputError as error:
            if row["id"] in target_ids:
                raise
            match_errors.append(error)
    if match_errors and columns.keys().isdisjoint(matched_ids):
        raise match_errors[0]
    paths = sorted(set(filter(None, columns.values())))
    if len(paths) > 1:
        raise InputError(
            f"executor.column: is {paths[0]} in one target and {paths[1]} in another; "
            "create a rule for each"
        )
    return structs.replace(check, column=paths[0]) if paths else check


def _resolve_column(
    check: Check, table_id: str, asset_type: str, schema: TableSchema | None
) -> str | None:
    """Return the path of the check's column in `schema`, or None if `schema` does not decide it."""
    column = check.column
    if check.check == "freshness" and column is None and asset_type != "table":
        raise InputError(f"executor.column: a value is required, since {table_id} is a view")
    if column is None or check.check == "row_count" or schema is None:
        return None
    schema_leaves = leaves(schema.columns)
    for path, leaf_type in schema_leaves:
        if ids.is_within(path, column):
            column_type = leaf_type if ids.is_within(column, path) else "STRUCT"
            if check.check == "freshness" and column_type.partition("(")[0] not in _TIME_TYPES:
                raise InputError(
                    f"executor.column: {column} has the type {column_type} in {table_id}; "
                    "a freshness check needs a TIMESTAMP, DATETIME, DATE or STRING"
                )
            return _mark_arrays(check, column.split("."), path.split("."))
        if leaf_type in _OPAQUE_TYPES and ids.is_within(column, path):
            return None
    if schema.open or column.lower() in _PSEUDO_COLUMNS:
        return None
    paths = {path.lower(): path for path, _ in schema_leaves}
    near = [paths[key] for key in difflib.get_close_matches(column.lower(), paths)]
    hint = f"; did you mean {', '.join(near)}?" if near else ""
    raise InputError(f"executor.column: {table_id} has no column {column!r}{hint}")


def _mark_arrays(check: Check, fields: Sequence[str], leaf_fields: Sequence[str]) -> str:
    """Join `fields`, with `[]` wherever `leaf_fields` has it."""
    path = ".".join(
        field.removesuffix("[]") + ("[]" if leaf_field.endswith("[]") else "")
        for field, leaf_field in zip(fields, leaf_fields, strict=False)
    )
    # Only `not_null` can apply to an array itself, as well as to its elements.
    is_whole_array = check.check == "not_null" and not fields[-1].endswith("[]")
    return path.removesuffix("[]") if is_whole_array else path
