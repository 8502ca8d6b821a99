"""How dbt builds a node's table: as what, with which query and hooks, and by which keys."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, Literal, NamedTuple

from msgspec.structs import replace

from nistor.model import Column, NewColumns, Output
from nistor.sources.common.names import qualify
from nistor.sources.common.scripts import Piece, key_check
from nistor.sources.dbt.artifacts import Function, Macro, Node

_NEW_COLUMNS: dict[str, NewColumns] = {"fail": "fail", "append_new_columns": "add_nested"}
_SNAPSHOT_COLUMNS = {
    "dbt_scd_id": "STRING",
    "dbt_updated_at": "TIMESTAMP",
    "dbt_valid_from": "TIMESTAMP",
    "dbt_valid_to": "TIMESTAMP",
    "dbt_is_deleted": "STRING",
}
_EXPRESSION = re.compile(r"\{\{-?\s*(.*?)\s*-?\}\}", re.DOTALL)
# A condition with no `else` is read as if it held.
_IDLE = re.compile(r"\{#.*?#\}|\{%-?\s*(?:if|endif)\b.*?%\}", re.DOTALL)
_REFERENCE = re.compile(r"(ref|source)\(\s*((?:['\"][\w.-]+['\"]\s*,?\s*){1,2})\)")
_STRING = re.compile(r"""'(?:\\.|[^'\\\n])*'|"(?:\\.|[^"\\\n])*\"""")
_HOLE = "\0"
_THIS_PARTS = {"database": 0, "project": 0, "schema": 1, "dataset": 1}
_THIS_PARTS |= dict.fromkeys(("name", "identifier", "table"), 2)

_COMMENT = re.compile(r"\{#.*?#\}|(?<!\S)--[^\n]*|(?<!\S)/\*.*?\*/", re.DOTALL)
_HOUSEKEEPING = re.compile(r"\b(?:grant|revoke)\s(?:\s*select\s)?|\bset\s+options\b", re.I)
_DATA_WORK = re.compile(
    r"\b(?:select|insert|update|delete|merge|truncate|create|drop|rename|column|immediate"
    r"|call(?!\s+statement))\s|\b(?:primary|foreign)\s+key\b",
    re.I,
)
_TABLE = re.compile(
    r"\b(?:from|join|into|update|merge|using|table)\s+([\w-]+(?:\.[\w*-]+){1,2})(?![\w.({])", re.I
)
_BUILT_IN = ("dbt", "dbt_bigquery")

# A table by the arguments of the `ref` or `source` that names it.
Relations = Mapping[tuple[str, ...], str]


def kind_of(node: Node) -> Literal["table", "view", "materialized_view"]:
    if node.setting("materialized") == "materialized_view":
        return "materialized_view"
    return "view" if node.setting("materialized") == "view" else "table"


def output_of(node: Node, table: str) -> Output:
    on_change = node.setting("on_schema_change")
    if node.resource_type == "snapshot":
        return Output(table, mode="append", strict=False, new_columns="add")
    output = Output(table, kind_of(node), contract=_contract(node), by_ddl=True)
    if node.setting("materialized") == "incremental" and on_change != "sync_all_columns":
        new_columns = _NEW_COLUMNS.get(on_change, "ignore")
        output = replace(
            output, mode="append", strict=new_columns != "add_nested", new_columns=new_columns
        )
    return output


def _contract(node: Node) -> tuple[Column, ...]:
    contract = node.setting("contract")
    if not isinstance(contract, dict) or not contract.get("enforced"):
        return ()
    return tuple(Column(name, doc.data_type or "UNKNOWN") for name, doc in node.columns.items())


def query_of(node: Node, compiled: str) -> str:
    if node.resource_type != "snapshot":
        return compiled
    renamed = node.setting("snapshot_meta_column_names") or {}
    added = ", ".join(
        f"CAST(NULL AS {dtype}) AS {renamed.get(name) or name}"
        for name, dtype in _SNAPSHOT_COLUMNS.items()
        if name != "dbt_is_deleted" or node.setting("hard_deletes") == "new_record"
    )
    return f"SELECT *, {added} FROM {_enclosed(compiled)}"


def key_check_of(node: Node, compiled: str, output: Output) -> list[Piece]:
    # A table that keeps the columns which its query drops cannot show that a key is gone.
    rows = f"`{output.table}`" if output.strict else _enclosed(query_of(node, compiled))
    return key_check(rows, _keys(node)) if output.kind == "table" else []


def create_function(node: Function, name: str) -> str | None:
    """The statement that dbt wraps around a function's body. None if it is not compiled."""
    arguments = ", ".join(f"`{a.name}` {a.data_type}" for a in node.arguments)
    dtype = node.returns and node.returns.data_type
    head = f"FUNCTION `{name}`({arguments})" + (f" RETURNS {dtype}" if dtype else "")
    if node.language not in (None, "sql"):
        # Whatever its language, an opaque function takes all its arguments.
        return f"CREATE {head} LANGUAGE js AS 'opaque'"
    if node.compiled_code is None:
        return None
    if node.setting("type") == "table":
        return f"CREATE TABLE FUNCTION `{name}`({arguments}) AS {_enclosed(node.compiled_code)}"
    kind = "AGGREGATE " if node.setting("type") == "aggregate" else ""
    return f"CREATE {kind}{head} AS {_enclosed(node.compiled_code)}"


def _enclosed(query: str) -> str:
    return f"(\n{query.strip().rstrip(';')}\n)"


def _keys(node: Node) -> Iterator[str]:
    partition = node.setting("partition_by")
    found = [node.setting("cluster_by")]
    if isinstance(partition, dict) and not partition.get("time_ingestion_partitioning"):
        found.append(partition.get("field"))
    if node.resource_type == "snapshot":
        compared = "check_cols" if node.setting("strategy") == "check" else "updated_at"
        found += [node.setting("unique_key"), node.setting(compared)]
    elif node.setting("materialized") == "incremental":
        found.append(node.setting("unique_key"))
    for keys in found:
        listed = keys if isinstance(keys, list) else [keys]
        yield from (key for key in listed if isinstance(key, str) and key != "all")


class Hook(NamedTuple):
    sql: str | None  # None if only dbt could tell what it runs
    tables: tuple[str, ...] = ()  # those that its text and its macros then spell out


class Hooks:
    """dbt renders a hook only as it runs it, so the manifest holds the hook's Jinja."""

    def __init__(self, macros: Mapping[str, Macro]) -> None:
        self._macros = {key: m for key, m in macros.items() if m.package_name not in _BUILT_IN}
        self._by_name: dict[str, list[str]] = defaultdict(list)
        for key, macro in self._macros.items():
            self._by_name[macro.name].append(key)

    def read(self, setting: Any, table: str, relations: Relations) -> Iterator[Hook]:
        """Leaves out a hook that only grants access or sets options: no column matters to it."""
        for hook in setting if isinstance(setting, list) else [setting]:
            text = hook.get("sql") if isinstance(hook, dict) else hook
            if not isinstance(text, str) or not text.strip():
                continue
            whole = _COMMENT.sub("", "\n".join([text, *self._called(text)]))
            rest, chores = _HOUSEKEEPING.subn("", whole)
            if chores and not _DATA_WORK.search(rest):
                continue
            if (sql := _rendered(text, table, relations)) is not None:
                yield Hook(sql)
                continue
            project = table.rsplit(".", 2)[0]
            names = _TABLE.findall(whole.replace("`", ""))
            yield Hook(None, tuple(qualify(name, project) for name in names))

    def _called(self, text: str) -> list[str]:
        """The text of every macro that it may reach."""
        pending = [
            k for name in re.findall(r"(\w+)\s*\(", text) for k in self._by_name.get(name, ())
        ]
        found: dict[str, str] = {}
        while pending:
            key = pending.pop()
            if key in self._macros and key not in found:
                found[key] = self._macros[key].macro_sql
                pending += self._macros[key].depends_on.macros
        return list(found.values())


def _rendered(text: str, table: str, relations: Relations) -> str | None:
    def value(found: re.Match[str]) -> str:
        name, _, part = found[1].partition(".")
        if found[1] == "this":
            return f"`{table}`"
        if name == "this" and part in _THIS_PARTS and table.count(".") >= 2:
            return table.rsplit(".", 2)[_THIS_PARTS[part]]
        call = _REFERENCE.fullmatch(found[1])
        known = call and relations.get((call[1], *re.findall(r"[\w.-]+", call[2])))
        return f"`{known}`" if known else _HOLE

    sql = _EXPRESSION.sub(value, _IDLE.sub("", text))
    # Whatever fills a hole within a string, the statement uses the same columns.
    return None if "{%" in sql or _HOLE in _STRING.sub("", sql) else sql.replace(_HOLE, "?")
