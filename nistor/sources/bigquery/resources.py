"""BigQuery's table and routine resources, as assets, scripts and routines."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal
from urllib.parse import quote

from msgspec.structs import replace

from nistor import ids
from nistor.formats.catalogs import rest_columns, rest_partitioning
from nistor.model import Asset, ColumnLink, ForeignKey, Output, Problem, Report, Routine, Script
from nistor.sources.common.names import qualify
from nistor.sources.common.table_rules import list_layout_columns
from nistor.workspace.owners import owners_from_labels

Resource = dict[str, Any]

_VIEWS: dict[str, tuple[Literal["view", "materialized_view"], str]] = {
    "VIEW": ("view", "view"),
    "MATERIALIZED_VIEW": ("materialized_view", "materializedView"),
}
_LEGACY_TABLE = re.compile(
    r"\[([\w.:-]+\.[\w-]+)(?:[@$][^\]]*)?\]|\b(?:FROM|JOIN)\s+(\w+\.\w+)", re.I
)
_LEGACY_SIGN = re.compile(r"\b(?:FROM|JOIN)\s+\[[\w.:-]+\]", re.I)


def table_report(
    asset_id: str, table: Resource, dataset_labels: dict[str, str], owner_labels: Sequence[str]
) -> Report:
    kind, key = _VIEWS.get(table.get("type", ""), (None, ""))
    fields = (table.get("schema") or {}).get("fields") or []
    constraints = table.get("tableConstraints") or {}
    labels = table.get("labels") or {}
    asset = Asset(
        asset_id,
        kind or "table",
        description=table.get("description") or None,
        columns=rest_columns(fields) if fields else None,
        partition=rest_partitioning(table),
        layout_columns=list_layout_columns(
            (table.get("timePartitioning") or {}).get("field"),
            (table.get("rangePartitioning") or {}).get("field"),
            (table.get("clustering") or {}).get("fields"),
        ),
        primary_key=tuple((constraints.get("primaryKey") or {}).get("columns") or ()),
        foreign_keys=tuple(_foreign_keys(constraints)),
        policy_tags=dict(policy_tags(fields)),
        labels=labels,
        owners=owners_from_labels(labels, owner_labels)
        or owners_from_labels(dataset_labels, owner_labels),
        url=None if asset_id.endswith("*") else _console_url(table["tableReference"]),
        streamed="streamingBuffer" in table,
        properties=_properties(table),
    )
    if kind is None:
        return Report(assets=(asset,))
    return Report(assets=(asset,), scripts=(_view(asset_id, kind, table, table.get(key) or {}),))


def linked_report(report: Report, source_dataset: str) -> Report:
    """A table or view of a linked dataset shows its source's, which also holds the view's SQL."""

    def linked(asset: Asset) -> Asset:
        source = f"{source_dataset}.{asset.id.rpartition('.')[2]}"
        names = (column.name for column in asset.columns or ())
        links = tuple(ColumnLink(source, name, asset.id, name, copy=True) for name in names)
        return replace(asset, upstream=(source,), column_links=links)

    return replace(report, assets=tuple(map(linked, report.assets)), scripts=())


def routine_report(routine: Resource) -> Report:
    reference = routine["routineReference"]
    project = reference["projectId"]
    name = f"{project}.{reference['datasetId']}.{reference['routineId']}"
    sql = _create_statement(name, routine)
    return Report(routines=(Routine(name, sql, project),) if sql else ())


def _view(
    asset_id: str, kind: Literal["view", "materialized_view"], table: Resource, view: Resource
) -> Script:
    project = table["tableReference"]["projectId"]
    sql = view.get("query") or ""
    problems: tuple[Problem, ...] = ()
    reads: set[str] = set()
    if view.get("useLegacySql", bool(_LEGACY_SIGN.search(sql))):
        problems = (Problem("unsupported", f"{asset_id} is written in legacy SQL"),)
        reads = {qualify(a or b, project) for a, b in _LEGACY_TABLE.findall(sql)}
    elif not sql:
        problems = (Problem("unreadable", f"BigQuery gave no SQL for {asset_id}"),)
    return Script(
        asset_id,
        sql,
        type=kind,
        default_project=project,
        outputs=(Output(asset_id, kind),),
        depends_on=tuple(sorted(reads)),
        problems=problems,
    )


def _properties(table: Resource) -> dict[str, str]:
    """Nothing that changes with the data, such as a row count: it would look like an edit."""
    partitioning = table.get("timePartitioning") or table.get("rangePartitioning") or {}
    found = {
        "table_type": table.get("type") if table.get("type") in ("EXTERNAL", "SNAPSHOT") else "",
        "location": table.get("location"),
        "partitioned_by": partitioning.get("field", "_PARTITIONTIME") if partitioning else "",
        "clustered_by": ", ".join((table.get("clustering") or {}).get("fields") or ()),
    }
    return {key: str(value) for key, value in found.items() if value}


def _console_url(reference: Resource) -> str:
    project, dataset, table = (
        quote(reference[k], "") for k in ("projectId", "datasetId", "tableId")
    )
    return f"https://console.cloud.google.com/bigquery?p={project}&d={dataset}&t={table}&page=table"


def _foreign_keys(constraints: Resource) -> Iterator[ForeignKey]:
    for key in constraints.get("foreignKeys") or ():
        other = key["referencedTable"]
        table = ids.table_id(other["projectId"], other["datasetId"], other["tableId"])
        for pair in key.get("columnReferences") or ():
            yield ForeignKey(pair["referencingColumn"], table, pair["referencedColumn"])


def policy_tags(
    fields: Sequence[Mapping[str, Any]], parent: str = ""
) -> Iterator[tuple[str, tuple[str, ...]]]:
    for field in fields:
        path = parent + field["name"] + ("[]" if field.get("mode") == "REPEATED" else "")
        holders = (field, field.get("dataPolicyList") or {})
        policies = [
            p.get("name") or "unnamed" for h in holders for p in h.get("dataPolicies") or ()
        ]
        governed = (field.get("dataGovernanceTagsInfo") or {}).get("dataGovernanceTags") or {}
        policies += [f"{key}/{value}" for key, value in sorted(governed.items())]
        if tags := tuple(
            filter(None, [*(field.get("policyTags") or {}).get("names", ()), *policies])
        ):
            yield path, tags
        yield from policy_tags(field.get("fields") or [], f"{path}.")


def _create_statement(name: str, routine: Resource) -> str | None:
    """None for a procedure that is not SQL, so that a call of it is reported as unknown."""
    body = routine.get("definitionBody") or ""
    is_sql = routine.get("language", "SQL") == "SQL" and bool(body)
    head = f"`{name}`({', '.join(_arguments(routine))})"
    returns = f" RETURNS {_type(routine['returnType'])}" if routine.get("returnType") else ""
    match routine.get("routineType"):
        case "PROCEDURE":
            if not re.match(r"(?is)(?:\s|--[^\n]*|#[^\n]*|/\*.*?\*/)*+BEGIN\b", body):
                body = f"BEGIN\n{body}\nEND"
            return f"CREATE PROCEDURE {head}\n{body}" if is_sql else None
        case "TABLE_VALUED_FUNCTION":
            return f"CREATE TABLE FUNCTION {head} AS (\n{body}\n)" if is_sql else None
        case "AGGREGATE_FUNCTION" if is_sql:
            return f"CREATE AGGREGATE FUNCTION {head}{returns} AS (\n{body}\n)"
    if is_sql:
        return f"CREATE FUNCTION {head}{returns} AS (\n{body}\n)"
    # Whatever its language, an opaque function takes all its arguments. Its body is of no use.
    return f"CREATE FUNCTION {head}{returns} LANGUAGE js AS 'opaque'"


def _arguments(routine: Resource) -> Iterator[str]:
    for position, argument in enumerate(routine.get("arguments") or ()):
        mode = argument.get("mode") if argument.get("mode") in ("OUT", "INOUT") else ""
        dtype = _type(argument["dataType"]) if argument.get("dataType") else "ANY TYPE"
        if table := argument.get("tableType"):
            dtype = f"TABLE<{_fields(table.get('columns') or [])}>"
        yield f"{mode} `{argument.get('name') or f'_{position}'}` {dtype}".lstrip()


def _type(dtype: Resource) -> str:
    match dtype.get("typeKind", "STRING"):
        case "ARRAY":
            return f"ARRAY<{_type(dtype.get('arrayElementType') or {})}>"
        case "RANGE":
            return f"RANGE<{_type(dtype.get('rangeElementType') or {})}>"
        case "STRUCT":
            return f"STRUCT<{_fields((dtype.get('structType') or {}).get('fields') or [])}>"
        case kind:
            return str(kind)


def _fields(fields: list[Resource]) -> str:
    return ", ".join(
        (f"`{field['name']}` " if field.get("name") else "") + _type(field.get("type") or {})
        for field in fields
    )
