"""Reads catalogs as people have them: inbq's JSON, INFORMATION_SCHEMA exports and `bq show`."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from nistor.errors import InputError
from nistor.formats.rows import Row, column_key, json_rows, read_rows
from nistor.model import Column, Partitioning
from nistor.sql.catalog import Catalog
from nistor.sql.limits import MAX_TYPE_DEPTH
from nistor.sql.types import UNKNOWN, ArrayType, StructType, Type, parse_type, print_type
from nistor.text import read_text

MAX_BYTES = 1_000_000_000

_SUFFIXES = (".json", ".jsonl", ".ndjson", ".csv", ".tsv")
_REQUIRED = ("table_schema", "table_name", "column_name", "data_type")
_REFERENCE = ("projectId", "datasetId", "tableId")
_SIGNS = re.compile(rb'"(?:schema_objects|tableReference)"|"column_name"\s*:\s*"', re.I)
_SCHEMA_OBJECTS = re.compile(r'"schema_objects"\s*:\s*(?=\[)')
_NO_HEADER = (
    "not a catalog: expected JSON, or CSV with the columns "
    "table_schema, table_name, column_name and data_type"
)

Resources = dict[str, dict[str, Any]]


class LeftOut(NamedTuple):
    """A record that could not be read. `table` is "" if it does not even say whose it is."""

    table: str
    error: InputError


class CatalogReading(NamedTuple):
    catalog: Catalog
    resources: Resources  # all that `bq show` said of each table that it described
    left_out: list[LeftOut]
    layout_columns: dict[str, list[str]]  # by table, as INFORMATION_SCHEMA.COLUMNS marks them


def read_catalog(path: Path) -> Catalog:
    """Reads one file, or every JSON and CSV file under a folder. Raises InputError."""
    reading = read_records(path)
    if reading.left_out:
        raise reading.left_out[0].error
    return reading.catalog


def read_records(path: Path) -> CatalogReading:
    """Reads all that it can. A bad record costs its table, and bad syntax the rest of its file."""
    reading = CatalogReading(Catalog(), {}, [], {})
    files = [path]
    if path.is_dir():
        files = sorted(file for file in path.rglob("*") if file.suffix.lower() in _SUFFIXES)
        if not files:
            raise InputError(f"{path}: no JSON or CSV file in this folder")
    for file in files:
        try:
            _Reader(file, reading).read()
        except InputError as error:
            reading.left_out.append(LeftOut("", error))
    return reading


def looks_like_catalog(sample: bytes) -> bool:
    return _SIGNS.search(sample) is not None


def rest_columns(fields: Sequence[Mapping[str, Any]]) -> tuple[Column, ...]:
    """The columns of a schema as BigQuery's REST API gives it. Raises InputError."""
    return tuple(
        Column(name, print_type(type_), _is_required(field))
        for (name, type_), field in zip(list(_rest_fields(fields, 0)), fields, strict=True)
    )


def _is_required(field: Mapping[str, Any]) -> bool:
    return str(field.get("mode")).upper() == "REQUIRED" and not field.get("defaultValueExpression")


def rest_partitioning(table: Mapping[str, Any]) -> Partitioning | None:
    """How a table is partitioned, from its REST resource."""
    by_time = table.get("timePartitioning")
    found = by_time or table.get("rangePartitioning")
    if not isinstance(found, Mapping):
        return None
    column = str(found.get("field") or "_partitiontime").lower()
    needs_filter = table.get("requirePartitionFilter") or found.get("requirePartitionFilter")
    unit = str(found.get("type") or "DAY") if by_time else "RANGE"
    return Partitioning(column, unit, needs_filter is True)


def _rest_fields(fields: object, depth: int) -> Iterator[tuple[str, Type]]:
    if not isinstance(fields, list | tuple) or depth > MAX_TYPE_DEPTH:
        raise InputError(f"a schema is a list of fields, at most {MAX_TYPE_DEPTH} levels deep")
    for field in fields:
        if not isinstance(field, Mapping) or not field.get("name"):
            raise InputError("a field of the schema has no name")
        name = str(field.get("type") or UNKNOWN).upper()
        type_ = parse_type(name)
        if name in ("RECORD", "STRUCT") and field.get("fields"):
            type_ = StructType(tuple(_rest_fields(field["fields"], depth + 1)))
        elif name == "RANGE" and isinstance(element := field.get("rangeElementType"), Mapping):
            type_ = parse_type(f"RANGE<{element.get('type')}>")
        is_repeated = str(field.get("mode")).upper() == "REPEATED"
        yield str(field["name"]), ArrayType(type_) if is_repeated else type_


class _Reader:
    def __init__(self, path: Path, reading: CatalogReading) -> None:
        self.catalog, self.resources, self.left_out, self.layout_columns = reading
        self.path = path
        self.text = read_text(path, MAX_BYTES)
        # From exports with a row for each column: each table's first line, and its columns.
        self.tables: dict[str, tuple[int, list[tuple[int, Column]]]] = {}
        self.views: set[str] = set()
        # From `bq show --schema`, which does not name its table.
        self.fields: list[Mapping[str, Any]] = []

    def read(self) -> None:
        text, name = self.text, str(self.path)
        if not text.strip():
            raise InputError(f"{name}: the file is empty")
        is_json = self.path.suffix.lower() == ".json" or text.lstrip()[0] in "[{"
        for row in (
            json_rows(text, name) if is_json else read_rows(text, name, _REQUIRED, _NO_HEADER)
        ):
            self._read_row(row)
        if not (is_json or self.tables or self.left_out):
            raise InputError(f"{name}: the file has a header but no columns")
        # Without one of its rows, a table would seem to have lost a column.
        for each in self.left_out:
            self.tables.pop(each.table, None)
        for name, (line, columns) in self.tables.items():
            columns.sort(key=lambda entry: entry[0])
            with self._record(line, {"name": name}):
                ordered = dict.fromkeys(column for _, column in columns)
                self.catalog.add_table(name, ordered, name in self.views)
        if self.fields:
            with self._record(1, None):
                if "." not in self.path.stem:
                    raise InputError(
                        "name a bare schema after its table: project.dataset.table.json"
                    )
                self.catalog.add_table(self.path.stem, rest_columns(self.fields))

    @contextmanager
    def _record(self, line: int, record: object) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self._leave_out(line, record, error)

    def _leave_out(self, line: int, record: object, error: InputError) -> None:
        self.left_out.append(LeftOut(_table_of(record), InputError(f"{self.path}:{line}: {error}")))

    def _read_row(self, row: Row) -> None:
        value = row.value
        if row.fault and value is None:
            line = self.text.count("\n", 0, row.offset) + 1 if row.offset else row.line
            raise InputError(f"{self.path}:{line}: {row.fault}")
        if row.fault:
            self._leave_out(row.line, value, InputError(row.fault))
        elif not isinstance(value, dict) or "schema_objects" not in value:
            with self._record(row.line, value):
                self._add(value, row.line)
        elif isinstance(value["schema_objects"], list):
            self._add_objects(value["schema_objects"], row.offset)
        else:
            raise InputError(f'{self.path}:{row.line}: "schema_objects" must be a list')

    def _add_objects(self, objects: list[object], start: int) -> None:
        lines: list[int] = []
        for position, each in enumerate(objects):
            try:
                self.catalog.add_object(each)
            except InputError as error:
                lines = lines or self._lines_of_objects(start, len(objects))
                self._leave_out(lines[min(position, len(lines) - 1)], each, error)

    def _lines_of_objects(self, start: int, count: int) -> list[int]:
        match = _SCHEMA_OBJECTS.search(self.text, start)
        rows = json_rows(self.text, str(self.path), match.end() if match else start)
        lines = []
        with suppress(InputError):  # an empty list among the objects leads the walk past their end
            for row in islice(rows, count):
                lines.append(row.line)
        return lines or [1]

    def _add(self, value: object, line: int) -> None:
        if not isinstance(value, dict):
            raise InputError("expected a JSON object")
        row = {column_key(key): cell for key, cell in value.items()}
        if "tableReference" in value:
            self._add_resource(value)
        elif "column_name" in row or "table_name" in row:
            self._add_row(row, line)
        elif "name" in value and ("kind" in value or "columns" in value):
            self.catalog.add_object(value)
        elif "name" in value and "type" in value:
            self.fields.append(value)
        else:
            raise InputError(
                'not a catalog: expected "schema_objects", the output of `bq show`, '
                "or rows of INFORMATION_SCHEMA.COLUMNS"
            )

    def _add_resource(self, table: dict[str, Any]) -> None:
        reference, schema = table["tableReference"], table.get("schema")
        if not isinstance(reference, dict) or not all(reference.get(key) for key in _REFERENCE):
            raise InputError("tableReference needs projectId, datasetId and tableId")
        name = ".".join(str(reference[key]) for key in _REFERENCE)
        if not isinstance(schema, dict):
            raise InputError(f"{name} has no schema; save it with `bq show`, not `bq ls`")
        kind = str(table.get("type") or ("VIEW" if "view" in table else "")).strip().upper()
        columns = rest_columns(schema.get("fields") or [])
        self.catalog.add_table(name, columns, "VIEW" in kind, rest_partitioning(table))
        self.resources[name] = table | {"type": kind}

    def _add_row(self, row: Mapping[str, object], line: int) -> None:
        cells = {key: "" if cell is None else str(cell).strip() for key, cell in row.items()}
        if missing := [key for key in _REQUIRED if not cells.get(key)]:
            raise InputError(f"the row has no {' or '.join(missing)}")
        column = cells["column_name"]
        # Pseudo-columns, and the nested rows of COLUMN_FIELD_PATHS, whose parent says it all.
        is_hidden = cells.get("is_hidden", "").upper() in ("YES", "TRUE")
        if is_hidden or (cells.get("field_path") or column).lower() != column.lower():
            return
        name = _table_of_row(cells)
        parse_type(cells["data_type"])
        if cells.get("table_type", "").upper().endswith("VIEW"):
            self.views.add(name)
        columns = self.tables.setdefault(name, (line, []))[1]
        # An export shows a column with no default as the word NULL, and an array as not nullable.
        is_required = (
            cells.get("is_nullable", "").upper() == "NO"
            and cells.get("column_default", "").upper() in ("", "NULL")
            and not cells["data_type"].upper().startswith("ARRAY")
        )
        is_partitioning = cells.get("is_partitioning_column", "").upper() in ("YES", "TRUE")
        if is_partitioning or cells.get("clustering_ordinal_position", "")[:1].isdigit():
            self.layout_columns.setdefault(name, []).append(column)
        found = Column(column, cells["data_type"], is_required)
        columns.append((_position(cells, len(columns)), found))


def _table_of(record: object) -> str:
    """The table that a record of any form is about, or "" if it does not say."""
    if not isinstance(record, dict):
        return ""
    if isinstance(reference := record.get("tableReference"), dict):
        parts = [reference.get(key) for key in _REFERENCE]
        return ".".join(map(str, parts)) if all(parts) else ""
    cells = {column_key(key): str(cell or "").strip() for key, cell in record.items()}
    if cells.get("table_schema") and cells.get("table_name"):
        return _table_of_row(cells)
    return cells.get("name", "")


def _table_of_row(cells: Mapping[str, str]) -> str:
    parts = (cells.get(key) for key in ("table_catalog", "table_schema", "table_name"))
    return ".".join(filter(None, parts))


def _position(cells: Mapping[str, str], default: int) -> int:
    text = cells.get("ordinal_position") or str(default)
    # A spreadsheet may have written it as 1.0 or 1,00.
    match = re.fullmatch(r"\+?(\d{1,9})(?:[.,]0*)?", text)
    if match is None:
        raise InputError(f"ordinal_position is {text!r}, which is no whole number")
    return int(match[1])
