"""Asks the engine and its peers for column edges, each in the way that suits it best.

Each function imports its tool, and returns what prepares that for a catalog and a default project.
Only the standard library is imported here, since a peer may have an environment of its own.
"""

import os
import re
from typing import NamedTuple

_CREATE = re.compile(
    r"CREATE\s+(?:OR\s+REPLACE\s+)?(?:TABLE|VIEW)\s+(?:IF\s+NOT\s+EXISTS\s+)?(\S+)\s+AS\b", re.I
)


class Edge(NamedTuple):
    table: str | None  # None if the tool does not say what is written
    column: str
    source: str
    source_column: str


def columns_of(table):
    kind = table["kind"]
    return table["columns"] if isinstance(kind, str) else next(iter(kind.values()))["columns"]


def types_of(catalog):
    tables = catalog["schema_objects"]
    return {each["name"]: {c["name"]: c["dtype"] for c in columns_of(each)} for each in tables}


def one_by_one(edges):
    """Gives the edges of each text, as far as they come before the tool raises."""

    def caught(sql):
        try:
            yield from edges(sql)
        except Exception:
            return

    return lambda texts: map(caught, texts)


def parsing():
    import sqlglot

    def edges(sql):
        sqlglot.parse(sql, read="bigquery")
        return ()

    return lambda catalog, project: one_by_one(edges)


def edges_in(result):
    for table in result["lineage"]["objects"]:
        for node in table["nodes"]:
            for each in node["input"]:
                yield Edge(table["name"], node["name"], each["obj_name"], each["node_name"])


def nistor():
    from nistor import Catalog, extract_lineage

    def prepare(catalog, project):
        catalog = Catalog.from_dict(catalog)
        return one_by_one(lambda sql: edges_in(extract_lineage(sql, catalog, project).to_dict()))

    return prepare


def inbq():
    import inbq

    def edges(sql, result):
        made = [name.strip("`") for name in _CREATE.findall(sql)]
        objects = result.lineage.objects if hasattr(result, "lineage") else []
        queries = sorted(each.name for each in objects if each.kind == "anonymous_query")
        names = dict(zip(reversed(queries), reversed(made), strict=False))
        for table in objects:
            for node in table.nodes:
                for each in node.inputs:
                    name = names.get(table.name, table.name)
                    yield Edge(name, node.name, each.obj_name, each.node_name)

    def prepare(catalog, project):
        objects = [
            {"name": each["name"], "kind": {"table": {"columns": columns_of(each)}}}
            for each in catalog["schema_objects"]
        ]
        pipeline = inbq.Pipeline().config(raise_exception_on_error=False, parallel=False).parse()
        pipeline = pipeline.extract_lineage({"schema_objects": objects}, include_raw=False)

        def trace(texts):
            # It gives no lineage for a permanent CREATE ... AS, so it gets the bare query.
            try:
                found = inbq.run_pipeline([_CREATE.sub("", s) for s in texts], pipeline=pipeline)
            except BaseException as error:
                if type(error).__name__ != "PanicException" or len(texts) > 1:
                    raise
                return [()]
            return map(edges, texts, found.lineages, strict=False)

        return trace

    return prepare


def openlineage():
    import openlineage_sql

    def prepare(catalog, project):
        types = types_of(catalog)

        def edges(sql):
            found = openlineage_sql.parse([sql], dialect="bigquery")
            table = found.out_tables[0].qualified_name if found.out_tables else None
            reads = [each.qualified_name for each in found.in_tables]
            for column in found.column_lineage:
                for each in column.lineage:
                    # It takes no schemas, so the catalog places what it leaves without a table.
                    fitting = (name for name in reads if each.name in types.get(name, ()))
                    source = each.origin.qualified_name if each.origin else next(fitting, None)
                    if source:
                        yield Edge(table, column.descendant.name, source, each.name)

        return one_by_one(edges)

    return prepare


def sqlglot_lineage():
    import sqlglot
    from sqlglot import exp
    from sqlglot.lineage import lineage
    from sqlglot.schema import MappingSchema

    def name_of(table):
        return ".".join(part.name for part in table.parts)

    def prepare(catalog, project):
        nested, types = {}, types_of(catalog)
        for name, columns in types.items():
            owner, dataset, table = name.split(".")
            nested.setdefault(owner, {}).setdefault(dataset, {})[table] = columns
        schema = MappingSchema(nested, dialect="bigquery")

        def edges(sql):
            query, table, names = sqlglot.parse(sql, read="bigquery")[-1], None, []
            # It traces only queries, so the columns that one fills are found here.
            if isinstance(query, exp.Create | exp.Insert):
                table = name_of(query.this.find(exp.Table))
                names = [each.name for each in query.this.expressions]
                names = names or (list(types.get(table, ())) if type(query) is exp.Insert else [])
                query = query.expression.unnest()
            # Trimming copies each SELECT once for every column, and only serves display.
            options = {"dialect": "bigquery", "catalog": project, "trim_selects": False}
            roots = lineage(None, query, schema, **options)
            for name, root in zip(names or roots, roots.values(), strict=False):
                for node in root.walk():
                    if isinstance(node.expression, exp.Table):
                        column = node.name.rpartition(".")[2].strip('"`')
                        yield Edge(table, name, name_of(node.expression), column)

        return one_by_one(edges)

    return prepare


def datahub():
    os.environ["DATAHUB_TELEMETRY_ENABLED"] = "false"
    from datahub.sql_parsing.schema_resolver import SchemaResolver
    from datahub.sql_parsing.sqlglot_lineage import sqlglot_lineage

    def prepare(catalog, project):
        resolver = SchemaResolver(platform="bigquery")
        for name, columns in types_of(catalog).items():
            urn = f"urn:li:dataset:(urn:li:dataPlatform:bigquery,{name},PROD)"
            resolver.add_raw_schema_info(urn, columns)

        def edges(sql):
            for column in sqlglot_lineage(sql, resolver, default_db=project).column_lineage or ():
                made = column.downstream
                table = made.table and made.table.split(",")[1]
                for each in column.upstreams:
                    source = each.table.split(",")[1].replace("_yyyymmdd", "_*")
                    yield Edge(table, made.column, source, each.column)

        return one_by_one(edges)

    return prepare


TOOLS = {
    "parsing": parsing,
    "nistor": nistor,
    "inbq": inbq,
    "openlineage-sql": openlineage,
    "sqlglot.lineage": sqlglot_lineage,
    "datahub": datahub,
}
# These read one statement at a time.
BY_STATEMENT = ("openlineage-sql", "sqlglot.lineage", "datahub")
