import re

import neo4j

from nistor.store.queries import ROOT, all_queries
from tests.server.console.support import publish_shop
from tests.support.estate import publish, table


def run(database, name):
    return database.run_statement(all_queries()[name]).records


def test_every_query_is_valid_cypher_25_too(database):
    uri, auth = database.connection.uri, (database.connection.user, database.connection.password)
    with neo4j.GraphDatabase.driver(uri, auth=auth, telemetry_disabled=True) as driver:
        for name, text in all_queries().items():
            if name.startswith("browser/"):
                assert driver.execute_query(f"EXPLAIN CYPHER 25 {text}").summary.plan, name


def test_every_query_runs_as_pasted_and_agrees_with_the_api(client, database):
    publish_shop(database)
    rows = {
        name.removeprefix("browser/"): run(database, name)
        for name in all_queries()
        if name.startswith("browser/")
    }
    assert len(rows) >= 5 and all(rows.values())

    def api(path, key, field, **query):
        return {row[field] for row in client.get(f"/api/v1/{path}", params=query).json()[key]}

    assert {row["source"]["id"] for row in rows["upstream"]} == api(
        "dependencies/ancestors/shop.marts.daily_revenue", "nodes", "id"
    )
    assert {row["consumer"]["id"] for row in rows["blast_radius"]} == api(
        "dependencies/descendants/shop.raw.orders", "nodes", "id"
    )
    assert {row["source"].partition("#")[2] for row in rows["column_path"]} == api(
        "lineage/column_ancestors/shop.marts.daily_revenue",
        "columns",
        "column_name",
        column_name="revenue",
    )
    copies = api(
        "lineage/column_field_group/shop.raw.orders",
        "columns",
        "node_id",
        column_name="customer.id",
    )
    assert {row["asset"]["id"] for row in rows["same_field"]} == copies and len(copies) > 1

    styled = set(re.findall(r"^node\.(\w+)", (ROOT / "browser/nistor.grass").read_text(), re.M))
    labels = database.run_statement("MATCH (n:Asset|Column) UNWIND labels(n) AS l RETURN l").records
    assert styled == {label for (label,) in labels}


def test_untraced_columns_come_before_those_of_raw_tables(database):
    publish(database, table("p.d.a", x="INT64"), v="CREATE VIEW p.d.v AS SELECT nope FROM p.d.a")
    statuses = [(row["column"], row["status"]) for row in run(database, "browser/untraced_columns")]
    assert (statuses[0], statuses[-1][1]) == (("nope", "untraced"), "origin")
