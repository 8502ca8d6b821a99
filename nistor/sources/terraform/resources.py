"""Terraform's BigQuery resources, put into the forms that the other sources read."""

import json
from collections import Counter
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from nistor import ids
from nistor.errors import InputError
from nistor.model import REFUSED, Output, Problem, Report, Script
from nistor.sources import scheduled_queries
from nistor.sources.bigquery.resources import Resource, routine_report, table_report
from nistor.sources.common.files import MISSING_VARIABLES, SCHEMA_FILE
from nistor.sources.common.names import qualify
from nistor.sources.common.records import BadRecords
from nistor.sources.common.table_rules import field_faults, layout_faults, list_layout_columns
from nistor.sources.terraform.modules import Instance
from nistor.sources.terraform.values import EvaluationError, Text, Unknown, derived
from nistor.workspace.config import OWNER_LABELS


class Reader:
    """Reads one instance of a resource."""

    def __init__(self, instance: Instance) -> None:
        self._it, self._run = instance, instance.scope.run
        self._query: Any = None
        self.missing: Counter[str] = Counter()
        self.doubts = [instance.doubt.why] if instance.doubt else []
        # A module that Nistor stands in for has no file, so its caller answers for it.
        caller = instance.module.caller
        self.block = instance.block if instance.block.file or not caller else caller.block

    def read(self) -> Report:
        report = READERS[self._it.block.labels[0]](self)
        return replace(report, scripts=tuple(map(self._placed, report.scripts)))

    def table(self) -> Report:
        it = self._it
        reference = self._reference("table")
        table = ids.table_id(*reference.values())
        external = next(it.nested("external_data_configuration"), None)
        schema = it.get("schema") or (external and external.get("schema"))
        resource: Resource = {"tableReference": reference, "type": "EXTERNAL" if external else ""}
        for name, key in (("view", "view"), ("materialized_view", "materializedView")):
            for view in it.nested(name):
                sql, is_legacy = self._sql(view.get("query")), view.get("use_legacy_sql")
                if is_legacy is None:  # the provider's default, which no quoted name would survive
                    is_legacy = name == "view" and "`" not in sql
                view_ = {"query": sql, "useLegacySql": is_legacy in (True, "true")}
                resource |= {"type": name.upper(), key: view_}
        for each in it.nested("time_partitioning"):
            given = {key: self._optional(each, key) for key in ("field", "type")}
            needs_filter = self._optional(each, "require_partition_filter")
            partitioning = {key: str(value) for key, value in given.items() if value}
            resource["timePartitioning"] = partitioning | {"requirePartitionFilter": needs_filter}
        labels = self._optional(it, "labels") or {}
        resource |= {
            "requirePartitionFilter": self._optional(it, "require_partition_filter"),
            "description": str(self._optional(it, "description") or ""),
            "labels": {str(k): str(v) for k, v in labels.items() if isinstance(v, str)},
            "schema": {"fields": [] if "VIEW" in resource["type"] else self._fields(schema)},
        }
        report = table_report(table, resource, {}, OWNER_LABELS)
        (asset,) = report.assets
        origin = {SCHEMA_FILE: getattr(schema, "file", "") or self.block.file}
        properties = asset.properties | (origin if asset.columns else {})
        if self.missing and not report.scripts:
            properties[MISSING_VARIABLES] = " ".join(sorted(self.missing))
        layout = list_layout_columns(*self._layout())
        faults = [
            *field_faults(table, resource["schema"]["fields"]),
            *layout_faults(table, asset.columns or (), *self._layout()),
        ]
        return replace(
            report,
            assets=(replace(asset, url=None, properties=properties, layout_columns=layout),),
            problems=tuple(Problem(REFUSED, f, self.block.file, self.block.line) for f in faults),
        )

    def routine(self) -> Report:
        it = self._it
        arguments = [
            {"name": self._text(a.get("name") or ""), "mode": a.get("mode")}
            | {"dataType": self._json(a.get("data_type"))}
            for a in it.nested("arguments")
        ]
        resource = {
            "routineReference": self._reference("routine"),
            "routineType": self._text(it.get("routine_type") or "SCALAR_FUNCTION"),
            "language": self._text(it.get("language") or "SQL"),
            "definitionBody": self._sql(it.get("definition_body") or ""),
            "arguments": arguments,
            "returnType": self._json(it.get("return_type")),
        }
        routines = routine_report(resource).routines
        scripts = (Script("", r.sql, default_project=r.default_project) for r in routines)
        return Report(scripts=tuple(scripts))

    def transfer(self) -> Report:
        it = self._it
        if self._text(it.get("data_source_id")) != scheduled_queries.DATA_SOURCE:
            return Report()
        if isinstance(given := it.get("params"), Unknown):
            raise EvaluationError(derived(given, "params").why)
        keys = ("destination_table_name_template", "write_disposition")
        params = {key: self._text(given.get(key) or "") for key in keys}
        config = scheduled_queries.TransferConfig(
            display_name=str(self._optional(it, "display_name") or it.address),
            destination_dataset_id=self._text(it.get("destination_dataset_id") or ""),
            schedule=str(self._optional(it, "schedule") or ""),
            disabled=self._optional(it, "disabled") is True,
            params=params | {"query": self._sql(given["query"])},
        )
        return scheduled_queries.report_of(
            [config], self._text(it.project()), Report(), BadRecords()
        )

    def job(self) -> Report:
        scripts = []
        for query in self._it.nested("query"):
            project = self._text(self._it.project())
            replaces = query.get("write_disposition") == "WRITE_TRUNCATE"
            tables = [
                self._destination(each, project) for each in query.nested("destination_table")
            ]
            outputs = (
                Output(t) if replaces else Output(t, mode="append", strict=False) for t in tables
            )
            sql = self._sql(query.get("query"))
            scripts.append(Script("", sql, default_project=project, outputs=tuple(outputs)))
        return Report(scripts=tuple(scripts))

    def problem(self, message: str, code: str = "unsupported") -> Problem:
        return Problem(code, f"{self._it.address}: {message}", self.block.file, self.block.line)

    def _layout(self) -> tuple[Any, Any, Any]:
        """The keys that partition it by time and by range, and those that cluster it."""
        by_time, by_range = (
            next((self._optional(each, "field") for each in self._it.nested(block)), None)
            for block in ("time_partitioning", "range_partitioning")
        )
        return by_time, by_range, self._optional(self._it, "clustering")

    def _destination(self, table: Instance, project: str) -> str:
        name = self._text(table.get("table_id"))
        if name.startswith("projects/"):
            return ".".join(name.split("/")[1::2])
        home = self._text(table.get("project_id") or project)
        return qualify(name, home, self._text(table.get("dataset_id")))

    def _reference(self, kind: str) -> dict[str, str]:
        it = self._it
        values = (it.project(), it.get("dataset_id"), it.get(f"{kind}_id"))
        keys = ("projectId", "datasetId", f"{kind}Id")
        return dict(zip(keys, map(self._text, values), strict=True))

    def _text(self, value: Any) -> str:
        text = self._run.text(value)
        for unknown in self._run.unknowns(text):
            if unknown.why:
                self.doubts.append(unknown.why)
            else:
                self.missing[unknown.name] += 1
        return str(text)

    def _sql(self, value: Any) -> str:
        self._query = value
        return self._text(derived(value, "sql") if isinstance(value, Unknown) else value)

    def _optional(self, instance: Instance, name: str) -> Any:
        """No lineage hangs on it, so a value that is not known is left out."""
        try:
            return None if isinstance(value := instance.get(name), Unknown) else value
        except EvaluationError:
            return None

    def _json(self, value: Any) -> Any:
        if isinstance(value, Unknown):
            raise EvaluationError(derived(value, "json").why)
        try:
            return json.loads(value) if value else None
        except json.JSONDecodeError as error:
            file = getattr(value, "file", "")
            line = value.lines[min(error.lineno, len(value.lines)) - 1] if file else 0
            place = f" at {file}:{line}" if file else ""
            raise EvaluationError(f"not valid JSON{place}: {error.msg}") from None

    def _fields(self, schema: Any) -> Any:
        """A schema that is not understood costs only the columns."""
        try:
            fields = self._json(schema) or []
            if unknown := next(self._run.unknowns(_shape(fields)), None):
                raise EvaluationError(derived(unknown, "schema").why)
        except (EvaluationError, InputError) as error:
            self.doubts.append(f"its schema is not known: {error}")
            return []
        return fields

    def _placed(self, script: Script) -> Script:
        """With the file and lines that its SQL was written on."""
        query, folder = self._query, self._it.module.stack.folder
        file, lines = self.block.file, (self.block.line,)
        if isinstance(query, Text) and query.file:
            before = script.sql.count("\n", 0, max(script.sql.find(query), 0))
            file, lines = query.file, query.lines[:1] * before + query.lines  # type: ignore[assignment]
        own = ids.asset_id("terraform", *filter(None, (folder, self._it.address)))
        return replace(
            script,
            id=script.id if script.type == "scheduled_query" else own,
            name=script.name or self._it.address,
            file=file,
            verbatim=True,
            lines=lines,
            includes=tuple(sorted(self._run.files - {file})),
            missing_variables=dict(sorted(self.missing.items())),
            problems=tuple(replace(p, file=file, line=lines[0]) for p in script.problems),
        )


def _shape(fields: Any) -> Any:
    """What decides the columns, without their descriptions."""
    if isinstance(fields, dict):
        return [_shape(fields.get(key)) for key in ("name", "type", "mode", "fields")]
    return list(map(_shape, fields)) if isinstance(fields, list) else fields


READERS: dict[str, Callable[[Reader], Report]] = {
    "google_bigquery_table": Reader.table,
    "google_bigquery_routine": Reader.routine,
    "google_bigquery_data_transfer_config": Reader.transfer,
    "google_bigquery_job": Reader.job,
}
