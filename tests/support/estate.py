"""Puts graphs into the test database, through the real compiler."""

from dataclasses import dataclass
from functools import partial

from nistor.compiler.role import Compiler
from nistor.compiler.run import Inputs, workspace_inputs
from nistor.model import Asset, Column, Report, Script
from nistor.operations.targets import refresh_triggers


@dataclass
class Fixed:
    """A source that gives `report`, or raises it."""

    report: Report | Exception
    name: str = "fixed"
    kind: str = "catalog"
    local: bool = True

    def read(self, previous):
        if isinstance(self.report, Exception):
            raise self.report
        return self.report


def compile_with(database, load):
    run = Compiler(database, load, 30, partial(refresh_triggers, database)).run_once()
    assert run.status != "failed", run.error
    return run


def compile_sources(database, *sources):
    return compile_with(database, lambda: Inputs(sources))


def compile_folder(database, folder, default_project=None, **options):
    load = partial(workspace_inputs, database, folder, default_project, **options)
    return compile_with(database, load)


def table(name, **columns):
    return Asset(name, "table", columns=tuple(Column(*column) for column in columns.items()))


def report_of(*assets, **sql):
    """Each keyword is a script: `load="..."` becomes `sql:load.sql`."""
    scripts = (Script(f"sql:{name}.sql", text, file=f"{name}.sql") for name, text in sql.items())
    return Report(assets, tuple(scripts))


def publish(database, *assets, **sql):
    return compile_sources(database, Fixed(report_of(*assets, **sql)))


def publish_edges(database, edges, types=None):
    """Assets with FEEDS edges and nothing else. They are tables unless `types` says otherwise."""
    upstream = {node: [] for node in types or ()}
    for source, target in edges:
        upstream.setdefault(source, [])
        upstream.setdefault(target, []).append(source)
    assets = (
        Asset(node, (types or {}).get(node, "table"), upstream=tuple(sources))
        for node, sources in upstream.items()
    )
    return publish(database, *assets)


def dump(database):
    """The whole lineage graph, less the numbers of generations."""
    nodes = database.run_statement(
        "MATCH (n:Asset|Column) RETURN labels(n), properties(n) ORDER BY n.id"
    ).records
    edges = database.run_statement(
        "MATCH (a:Asset|Column)-[r]->(b) RETURN a.id, type(r), b.id, properties(r)"
    ).records

    def plain(properties):
        return sorted((key, value) for key, value in properties.items() if key != "since")

    return (
        [(sorted(labels), plain(properties)) for labels, properties in nodes],
        sorted(((a, kind, b, plain(properties)) for a, kind, b, properties in edges), key=repr),
    )
