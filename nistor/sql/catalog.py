"""The tables, views and routines that SQL is read against."""

from collections.abc import Iterable, Mapping
from typing import Any

import msgspec
from msgspec import Struct

from nistor.errors import InputError
from nistor.model import Column, Partitioning, Routine, TableSchema
from nistor.sql.lookup import TableNames
from nistor.sql.types import parse_type, quote


class _TableArgument(Struct):
    name: str
    columns: list[Column]


class _Argument(Struct):
    """A function's is a name and a type; a table function's is one of the two others."""

    name: str = ""
    dtype: str = ""
    standard: Column | None = None
    table: _TableArgument | None = None


class _Details(Struct):
    columns: list[Column] | None = None
    arguments: list[_Argument] = []
    returns: str | list[Column] | None = None
    body: str | None = None


class _Object(_Details, kw_only=True):
    name: str
    kind: str | dict[str, _Details] = "table"


_TABLE_KINDS = {"table", "view", "materialized_view", "base_table", "external", "snapshot", "clone"}
_FUNCTION_KINDS = {"user_sql_function", "user_js_function", "table_function"}


class Catalog:
    """Names are `project.dataset.table`, in the case that BigQuery has them."""

    def __init__(
        self, tables: Iterable[TableSchema] = (), routines: Iterable[Routine] = ()
    ) -> None:
        self.tables = {table.name: table for table in tables}
        self.routines = {routine.name: routine for routine in routines}
        self._names = TableNames(self.tables)

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Catalog:
        """Reads `{"schema_objects": [...]}`, in either of inbq's forms. Raises InputError."""
        objects = data.get("schema_objects") if isinstance(data, Mapping) else None
        if not isinstance(objects, list | tuple):
            raise InputError('A catalog is an object with a list under "schema_objects"')
        catalog = cls()
        for position, each in enumerate(objects):
            try:
                catalog.add_object(each)
            except InputError as error:
                raise InputError(f"schema_objects[{position}]: {error}") from None
        return catalog

    def add_object(self, data: object) -> None:
        try:
            parsed = msgspec.convert(data, _Object)
        except msgspec.ValidationError as error:
            raise InputError(str(error)) from None
        kind, details = (
            parsed.kind,
            _Details(parsed.columns, parsed.arguments, parsed.returns, parsed.body),
        )
        if isinstance(kind, dict):
            if len(kind) != 1:
                raise InputError(f"{parsed.name}: its kind must have exactly one key")
            ((kind, details),) = kind.items()
        kind, name = kind.strip().lower().replace(" ", "_"), parsed.name.replace("`", "").strip()
        if kind in _FUNCTION_KINDS:
            self.routines[name] = Routine(name, _create_function(name, kind, details))
        elif kind not in _TABLE_KINDS:
            raise InputError(f"{name}: {kind!r} is not a kind of table, view or function")
        elif details.columns is None:
            raise InputError(f"{name}: it has no list of columns")
        else:
            self.add_table(name, details.columns, is_view=kind.endswith("view"))

    def add_table(
        self,
        name: str,
        columns: Iterable[Column],
        is_view: bool = False,
        partition: Partitioning | None = None,
    ) -> None:
        table = TableSchema(name, tuple(columns), "view" if is_view else "table", False, partition)
        seen = set()
        for column in table.columns:
            if not column.name.strip():
                raise InputError(f"{name}: a column has no name")
            if column.name.lower() in seen:
                raise InputError(f"{name}: column {column.name} is listed twice")
            seen.add(column.name.lower())
            try:
                parse_type(column.dtype)
            except InputError as error:
                raise InputError(f"{name}, column {column.name}: {error}") from None
        if self.tables.setdefault(name, table) != table:
            raise InputError(f"{name} is listed twice, with different columns")

    def table(self, name: str) -> TableSchema | None:
        """A wildcard and the shards that it covers find each other."""
        has_view = any(self.tables[each].kind == "view" for each in self._names.shards(name))
        name, known = self._names.find(name)
        if known is None or (known == name and not has_view):
            return self.tables.get(name)
        return TableSchema(name, self.tables[known].columns, "view" if has_view else "table")

    def routine(self, name: str) -> Routine | None:
        return self.routines.get(name)


def _create_function(name: str, kind: str, details: _Details) -> str:
    arguments = ", ".join(map(_argument, details.arguments))
    sql = f"CREATE {'TABLE ' if kind == 'table_function' else ''}FUNCTION `{name}`({arguments})"
    if details.returns:
        returns = details.returns
        sql += f" RETURNS {returns if isinstance(returns, str) else _table_type(returns)}"
    if details.body and kind != "user_js_function":
        sql += f" AS (\n{details.body}\n)"
    return sql


def _argument(argument: _Argument) -> str:
    if argument.table:
        return f"{quote(argument.table.name)} {_table_type(argument.table.columns)}"
    plain = argument.standard or argument
    return f"{quote(plain.name)} {plain.dtype}"


def _table_type(columns: Iterable[Column]) -> str:
    return f"TABLE<{', '.join(f'{quote(column.name)} {column.dtype}' for column in columns)}>"
