"""A compiled Dataform project, from the CLI's JSON or the API's."""

import re
from pathlib import Path
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from nistor.errors import SourceError
from nistor.sources.common.records import MALFORMED, as_record, text_in, why_unread
from nistor.text import printable
from nistor.workspace.files import convert, parse_json, read_source_text

_API_GROUP = "compilationResultActions"
_GROUPS = (
    *("tables", "operations", "assertions", "declarations", "notebooks", "dataPreparations"),
    _API_GROUP,
)
_RELATIONS = {"TABLE": "table", "VIEW": "view", "INCREMENTAL_TABLE": "incremental"}


class _Shape(Struct, frozen=True, rename="camel"):
    pass


class Target(_Shape, frozen=True):
    name: str
    schema: str = ""
    database: str = ""


class ColumnDoc(_Shape, frozen=True):
    path: tuple[str, ...] = ()
    bigquery_policy_tags: tuple[str, ...] = ()


class Descriptor(_Shape, frozen=True):
    description: str | None = None
    columns: tuple[ColumnDoc, ...] = ()
    bigquery_labels: dict[str, str] = {}


class TableOptions(_Shape, frozen=True):
    labels: dict[str, str] = {}
    partition_by: str = ""
    cluster_by: tuple[str, ...] = ()


class Action(_Shape, frozen=True):
    target: Target
    canonical_target: Target | None = None
    file_name: str = ""
    type: str = ""
    enum_type: str | int = ""
    materialized: bool = False
    disabled: bool = False
    query: str = ""
    queries: tuple[str, ...] = ()
    pre_ops: tuple[str, ...] = ()
    post_ops: tuple[str, ...] = ()
    incremental_query: str = ""
    incremental_pre_ops: tuple[str, ...] = ()
    incremental_post_ops: tuple[str, ...] = ()
    unique_key: tuple[str, ...] = ()
    on_schema_change: str | int = ""
    has_output: bool = False
    tags: tuple[str, ...] = ()
    dependency_targets: tuple[Target, ...] = ()
    action_descriptor: Descriptor = Descriptor()
    bigquery: TableOptions = TableOptions()


class CompilationError(_Shape, frozen=True):
    message: str = "did not compile"
    file_name: str = ""
    path: str = ""  # the API's word for `fileName`


class GraphErrors(_Shape, frozen=True):
    compilation_errors: tuple[CompilationError, ...] = ()


class ProjectConfig(_Shape, frozen=True):
    default_database: str = ""


class UnitTest(_Shape, frozen=True):
    file_name: str = ""


class Graph(_Shape, frozen=True):
    tables: tuple[Action, ...] = ()
    operations: tuple[Action, ...] = ()
    assertions: tuple[Action, ...] = ()
    declarations: tuple[Action, ...] = ()
    notebooks: tuple[Action, ...] = ()
    data_preparations: tuple[Action, ...] = ()
    tests: tuple[UnitTest, ...] = ()
    graph_errors: GraphErrors = GraphErrors()
    project_config: ProjectConfig | None = None
    api_actions: tuple[Action, ...] | None = field(default=None, name=_API_GROUP)
    next_page_token: str = ""

    def actions(self) -> list[Action]:
        """Every action, with `type` filled in."""
        groups = {
            "operation": self.operations,
            "assertion": self.assertions,
            "declaration": self.declarations,
            "notebook": self.notebooks,
            "data_preparation": self.data_preparations,
        }
        return [
            *(
                replace(a, type=(a.type or str(a.enum_type) or "table").lower())
                for a in self.tables
            ),
            *(replace(a, type=kind) for kind, group in groups.items() for a in group),
            *(self.api_actions or ()),
        ]


def looks_compiled(ends: bytes) -> bool:
    def has(keys: str) -> bool:
        return re.search(rf'"(?:{keys})"\s*:'.encode(), ends) is not None

    return not has("dbt_schema_version") and (
        has("canonicalTarget|compilationResultActions")
        or (has("projectConfig") and has("graphErrors|dataformCoreVersion|warehouse"))
        or (
            (has("tables|operations|declarations") and has("target") and has("schema"))
            and has("database|fileName")
        )
    )


def read_graph(root: Path, file: str) -> Graph:
    text = read_source_text(root, file)
    # npm and the CLI can print a few lines before the JSON. Blank them, to keep line numbers.
    if start := re.search(r"(?m)^\{$", text[:20_000]):
        text = "\n" * text.count("\n", 0, start.start()) + text[start.start() :]
    graph = graph_of(parse_json(text, file, dict[str, Any]), file)
    if graph == Graph():
        raise SourceError(f"{file}: not the output of `dataform compile --json`")
    if graph.next_page_token:
        raise SourceError(f"{file}: holds only one page of the compilation result")
    return graph


def graph_of(data: dict[str, Any], origin: str) -> Graph:
    """An action that cannot be read counts as one that did not compile."""
    groups = {key: rows for key in _GROUPS if isinstance(rows := data.get(key), list)}
    actions: dict[str, list[Action]] = {key: [] for key in groups}
    errors = []
    for key, rows in groups.items():
        for number, row in enumerate(rows, 1):
            try:
                actions[key].append(as_record(_from_api(row) if key == _API_GROUP else row, Action))
            except MALFORMED as error:
                file = printable(text_in(row, "fileName", "filePath"))
                message = why_unread(f"action {number} of `{key}` in {origin}", error)
                errors.append(CompilationError(message, file))
    graph = convert(data | actions, Graph, origin)
    return replace(
        graph, graph_errors=GraphErrors((*graph.graph_errors.compilation_errors, *errors))
    )


def _from_api(action: dict[str, Any]) -> dict[str, Any]:
    """The action as the CLI spells it."""
    kinds = {
        "relation": "table",
        "operations": "operation",
        "assertion": "assertion",
        "declaration": "declaration",
        "notebook": "notebook",
        "dataPreparation": "data_preparation",
        "bigqueryUnitTest": "test",
    }
    key = next((key for key in kinds if isinstance(action.get(key), dict)), "")
    body = action.get(key, {})
    incremental = body.get("incrementalTableConfig") or {}
    relation = body.get("relationType", "")
    materialized = relation == "MATERIALIZED_VIEW"
    fields = {
        **body,
        "target": action.get("target"),
        "canonicalTarget": action.get("canonicalTarget"),
        "fileName": action.get("filePath"),
        "type": "view" if materialized else _RELATIONS.get(relation, kinds.get(key, "unknown")),
        "materialized": materialized,
        "query": body.get("selectQuery"),
        "preOps": body.get("preOperations"),
        "postOps": body.get("postOperations"),
        "incrementalQuery": incremental.get("incrementalSelectQuery"),
        "incrementalPreOps": incremental.get("incrementalPreOperations"),
        "incrementalPostOps": incremental.get("incrementalPostOperations"),
        "uniqueKey": incremental.get("uniqueKeyParts"),
        "bigquery": {
            "partitionBy": body.get("partitionExpression") or "",
            "clusterBy": body.get("clusterExpressions") or (),
        },
        "actionDescriptor": body.get("relationDescriptor"),
    }
    return {name: value for name, value in fields.items() if value is not None}
