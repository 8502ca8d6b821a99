"""Dataform's actions as scripts and assets."""

from collections.abc import Iterator, Sequence
from typing import Literal

from msgspec.structs import replace

from nistor import ids
from nistor.model import Asset, NewColumns, Output, Problem, Report, Script
from nistor.sources.common.names import rename_tables
from nistor.sources.common.scripts import Piece, join_pieces, key_check
from nistor.sources.dataform.graph import Action, Graph, Target
from nistor.workspace.config import OWNER_LABELS
from nistor.workspace.files import join
from nistor.workspace.owners import owners_from_labels

_RELATIONS = ("table", "view", "incremental")
_WITH_SQL = (*_RELATIONS, "operation", "assertion")
# An enum comes by its name or its number.
_NEW_COLUMNS: dict[str | int, NewColumns] = {"FAIL": "fail", 1: "fail", "EXTEND": "add", 2: "add"}
_SYNCHRONIZE = ("SYNCHRONIZE", 3)


def report_of(
    graph: Graph, project_dir: str, default_project: str | None, canonical: bool = False
) -> Report:
    """With `canonical`, tables take the names that they have without development overrides."""
    actions = [action for action in graph.actions() if action.type != "test"]
    config = graph.project_config
    names = _Names(actions, (config and config.default_database) or default_project, canonical)
    assets = {a.id: a for action in actions if (a := _asset(action, names))}
    scripts = {
        (script := _script(action, names, project_dir)).id: script
        for action in actions
        if action.type != "declaration"
    }
    problems = tuple(
        Problem("compile_error", e.message, join(project_dir, e.file_name or e.path) or None)
        for e in graph.graph_errors.compilation_errors
    )
    return Report(
        assets=tuple(assets.values()),
        scripts=tuple(scripts.values()),
        problems=problems,
        unread=("",) if problems else (),
    )


class _Names:
    def __init__(self, actions: Sequence[Action], project: str | None, canonical: bool) -> None:
        self.project = project
        self._tables: dict[str, str] = {}
        self._datasets: dict[str, str] = {}
        self.written = {self.given(a.target) for a in actions if _has_table(a)}
        # Declared tables take no overrides, so their datasets are real ones.
        real = {self.given(a.canonical_target or a.target).rpartition(".")[0] for a in actions}
        for action in actions if canonical else ():
            given, wanted = self.given(action.target), self.canonical(action)
            if given != wanted:
                self._tables[given] = wanted
                if (dataset := given.rpartition(".")[0]) not in real:
                    self._datasets[dataset] = wanted.rpartition(".")[0]

    def given(self, target: Target) -> str:
        return ".".join(filter(None, (target.database or self.project, target.schema, target.name)))

    def canonical(self, action: Action) -> str:
        return self.given(action.canonical_target or action.target)

    def table(self, target: Target) -> str:
        return self._renamed(self.given(target))

    def project_of(self, action: Action) -> str | None:
        parts = ids.split_table(self.table(action.target))
        return parts[0] if parts else self.project

    def rewrite(self, sql: str) -> str:
        return rename_tables(sql, self._renamed, self.project) if self._tables else sql

    def _renamed(self, table: str) -> str:
        dataset, _, name = table.rpartition(".")
        return self._tables.get(table) or f"{self._datasets.get(dataset, dataset)}.{name}"


def _has_table(action: Action) -> bool:
    return action.type in (*_RELATIONS, "declaration") or action.has_output


def _kind(action: Action) -> Literal["table", "view", "materialized_view"]:
    if action.type != "view":
        return "table"
    return "materialized_view" if action.materialized else "view"


def _labels(action: Action) -> dict[str, str]:
    return action.bigquery.labels | action.action_descriptor.bigquery_labels


def _asset(action: Action, names: _Names) -> Asset | None:
    # What an operation makes may be a function or a model. Only its SQL tells.
    if action.type not in (*_RELATIONS, "declaration"):
        return None
    described = action.action_descriptor
    return Asset(
        names.table(action.target),
        _kind(action),
        description=described.description,
        primary_key=action.unique_key,
        policy_tags={
            ".".join(column.path): column.bigquery_policy_tags
            for column in described.columns
            if column.bigquery_policy_tags
        },
        labels=_labels(action),
        owners=owners_from_labels(_labels(action), OWNER_LABELS),
    )


def _script(action: Action, names: _Names, project_dir: str) -> Script:
    table = names.table(action.target)
    file = join(project_dir, action.file_name) if action.file_name else None
    sql, outputs = join_pieces((names.rewrite(text), out) for text, out in _pieces(action, table))
    problems: tuple[Problem, ...] = ()
    if action.type not in _WITH_SQL:
        what = action.type.replace("_", " ")
        problems = (Problem("unsupported", f"a Dataform {what} has no SQL to read", file),)
    elif action.type in _RELATIONS and not action.query.strip():
        problems = (Problem("not_compiled", f"{table} has no compiled query", file),)
        outputs = (Output(table, _kind(action)),)
    properties = {
        "action_type": action.type,
        "target": table,
        "canonical_target": names.canonical(action),
        "tags": ", ".join(action.tags),
        "disabled": "true" if action.disabled else "",
    }
    return Script(
        ids.asset_id("dataform", names.canonical(action)),
        sql,
        type="action",
        name=(action.canonical_target or action.target).name,
        file=file,
        verbatim=False,
        default_project=names.project_of(action),
        outputs=outputs,
        # The rest of the dependencies only order the run.
        depends_on=tuple(
            names.table(target)
            for target in action.dependency_targets
            if names.given(target) in names.written
        ),
        owners=owners_from_labels(_labels(action), OWNER_LABELS),
        properties={key: value for key, value in properties.items() if value},
        problems=problems,
    )


def _pieces(action: Action, table: str) -> Iterator[Piece]:
    keeps_schema = action.type == "incremental" and action.on_schema_change not in _SYNCHRONIZE
    output = None
    if action.type in _RELATIONS:
        output = Output(table, _kind(action), by_ddl=True)
    if output and keeps_schema:
        new_columns = _NEW_COLUMNS.get(action.on_schema_change, "ignore")
        output = replace(output, mode="append", new_columns=new_columns)
    first = (action.pre_ops, action.query, action.post_ops)
    later = (action.incremental_pre_ops, action.incremental_query, action.incremental_post_ops)
    forms = [first, later] if action.incremental_query and later != first else [first]
    for before, query, after in forms:
        yield from ((sql, None) for sql in before)
        yield query, output
        yield from ((sql, None) for sql in after)
    yield from ((sql, None) for sql in action.queries)
    if output and output.kind == "table" and action.query.strip():
        merged_by = action.unique_key if action.type == "incremental" else ()
        options = action.bigquery
        yield from key_check(f"`{table}`", (options.partition_by, *options.cluster_by, *merged_by))
