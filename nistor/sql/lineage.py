"""The library call, and its result as JSON."""

from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from operator import attrgetter
from typing import Any

from msgspec.structs import asdict, replace

from nistor.model import Routine, TableSchema
from nistor.sql.analysis.inner_graph import InnerGraph, InnerObject
from nistor.sql.analysis.script.writes import side_inputs
from nistor.sql.analyze import analyze
from nistor.sql.catalog import Catalog
from nistor.sql.result import Analysis, Diagnostic, SideInput, Write

Json = dict[str, Any]

_path = attrgetter("path")


class _Schemas:
    """Lets a catalog leave out the default project, as the SQL may."""

    def __init__(self, catalog: Catalog, project: str | None) -> None:
        self.catalog = catalog
        self.prefix = f"{project}." if project else ""

    def table(self, name: str) -> TableSchema | None:
        found = self.catalog.table(name)
        if found is None and self.prefix and name.startswith(self.prefix):
            short = self.catalog.table(name.removeprefix(self.prefix))
            return short and replace(short, name=self.prefix + short.name)
        return found

    def routine(self, name: str) -> Routine | None:
        return self.catalog.routine(name) or self.catalog.routine(name.removeprefix(self.prefix))


class Lineage:
    """The lineage of one script."""

    def __init__(
        self, sql: str, catalog: Catalog, project: str | None, dataset: str | None
    ) -> None:
        self._analyze = partial(
            analyze,
            sql,
            _Schemas(catalog, project),
            default_project=project,
            default_dataset=dataset,
        )
        self._analysis = self._analyze()

    def to_dict(self, raw: bool = False) -> Json:
        """Plain data, ready for `json.dumps`. `raw` adds the graph inside the script."""
        analysis = self._analysis
        result = {
            "lineage": {"objects": [_object(write) for write in shown_writes(analysis)]},
            "referenced_columns": {"objects": _referenced(analysis)},
            "diagnostics": [_diagnostic(each) for each in analysis.diagnostics],
        }
        if raw:
            graph = InnerGraph()
            writes = shown_writes(self._analyze(inner_graph=graph))
            objects = [*map(_inner_object, graph.objects.values()), *map(_object, writes)]
            result["raw"] = {"objects": objects}
        return result


def extract_lineage(
    sql: str,
    catalog: Catalog,
    default_project: str | None = None,
    default_dataset: str | None = None,
) -> Lineage:
    """Traces every column that `sql` writes. Bad SQL gives a diagnostic, never an exception.

    >>> result = extract_lineage("CREATE VIEW d.v AS SELECT a + 1 AS b FROM d.t", Catalog())
    >>> result.to_dict()["lineage"]["objects"][0]["nodes"][0]["input"]
    [{'obj_name': 'd.t', 'node_name': 'a'}]
    """
    return Lineage(sql, catalog, default_project, default_dataset)


def analysis_of(lineage: Lineage) -> Analysis:
    """For Nistor's own commands. It is no method, since a method would be public."""
    return lineage._analysis


def unread(reason: Diagnostic) -> Json:
    """The result of a file whose text could not be had."""
    return {
        "lineage": {"objects": []},
        "referenced_columns": {"objects": []},
        "diagnostics": [_diagnostic(reason)],
    }


def shown_writes(analysis: Analysis) -> list[Write]:
    return [w for w in analysis.writes if not w.salvaged and (w.mode != "drop" or w.columns)]


def _diagnostic(diagnostic: Diagnostic) -> Json:
    return {key: value for key, value in asdict(diagnostic).items() if value is not None}


def _object(write: Write) -> Json:
    # Most columns of a table have the same side inputs, in the very same tuple.
    sides: dict[int, list[Json]] = {}
    nodes = []
    for column in write.columns:
        key = id(column.side_inputs)
        if key not in sides:
            sides[key] = _sides(column.side_inputs)
        nodes.append(
            {
                "name": column.path,
                "type": column.type,
                "expression": column.expression,
                "status": column.status,
                "copy": column.copy,
                "wrappers": list(column.wrappers),
                "line": column.line,
                "input": [
                    {"obj_name": i.table, "node_name": i.path}
                    for i in sorted(column.inputs, key=_path)
                ],
                "side_inputs": sides[key],
            }
        )
    return {
        "name": write.name,
        "kind": write.kind,
        "nodes": nodes,
        "open": bool(write.schema and write.schema.open),
        "reads": list(write.reads),
        "side_inputs": _sides(write.side_inputs),
    }


def _inner_object(inner: InnerObject) -> Json:
    nodes = [
        {
            "name": path,
            "type": leaf.type,
            "expression": leaf.expression,
            "input": [
                {"obj_name": table, "node_name": name}
                for table, name in sorted({(i.table, i.path) for i in leaf.inputs if i.path})
            ],
            "side_inputs": _sides(side_inputs(leaf.sides)),
        }
        for path, leaf in inner.leaves.items()
    ]
    sides = _sides(side_inputs(inner.sides))
    return {"name": inner.name, "kind": inner.kind, "nodes": nodes, "side_inputs": sides}


def _sides(sides: Iterable[SideInput]) -> list[Json]:
    return [{"obj_name": s.table, "node_name": s.path, "sides": list(s.clauses)} for s in sides]


def _referenced(analysis: Analysis) -> list[Json]:
    tables: dict[str, dict[str, Json]] = defaultdict(dict)
    for reference in analysis.references:
        nodes, key = tables[reference.table], reference.path.lower()
        clause, line = reference.clause, reference.line
        if (node := nodes.get(key)) is None:
            nodes[key] = {"name": reference.path, "referenced_in": [clause], "lines": [line]}
            continue
        if clause not in node["referenced_in"]:
            node["referenced_in"].append(clause)
        if node["lines"][-1] != line:
            node["lines"].append(line)
    return [{"name": name, "nodes": list(tables[name].values())} for name in sorted(tables)]
