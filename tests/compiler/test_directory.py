from nistor.model import Asset, Column, ForeignKey
from tests.support.estate import publish, table
from tests.support.operations import fetch

ORDERS = table("p.d.orders", customer_id="INT64", items="ARRAY<STRUCT<sku STRING>>")


def test_a_column_is_found_as_people_write_it(client, database):
    publish(database, ORDERS, table("p.d.customers", customer_id="INT64", sku="STRING"))
    for words, column in [
        ("orders.customer_id", "customer_id"),
        ("`p.d.Orders`.customer_id", "customer_id"),
        ("items.sku", "items[].sku"),
        ("orders.items[].sku", "items[].sku"),
    ]:
        hits = fetch(client, "nodes", q=words)["nodes"]
        assert [(hit["id"], hit["column_name"]) for hit in hits] == [("p.d.orders", column)], words


def test_a_function_is_found_with_its_callers_until_it_goes(client, database):
    publish(
        database,
        ORDERS,
        used="CREATE FUNCTION p.d.twice(x INT64) AS (x * 2)",
        idle="CREATE FUNCTION p.d.twice_more(x INT64) AS (x * 4)",
        v="CREATE VIEW p.d.v AS SELECT p.d.twice(customer_id) AS n FROM p.d.orders",
    )
    found = fetch(client, "nodes", q="TWICE()")["routines"]
    assert [(each["name"], each["file"], each["callers"]) for each in found] == [
        ("p.d.twice", "used.sql", ["p.d.v"]),
        ("p.d.twice_more", "idle.sql", []),
    ]
    publish(database, ORDERS)
    assert fetch(client, "nodes", q="twice")["routines"] == []


def test_the_erd_has_keys_that_refer_to_the_table_and_leaves_out_what_is_excluded(client, database):
    key = ForeignKey("who", "p.d.orders", "customer_id")
    notes = Asset("p.d.notes", "table", columns=(Column("who", "INT64"),), foreign_keys=(key,))
    publish(database, ORDERS, notes, job="CREATE TABLE p.d.copy AS SELECT * FROM p.d.orders")

    def drawn(**asked):
        erd = fetch(client, "lineage/erd/p.d.orders", **asked)
        return [t["id"] for t in erd["tables"][1:]] + [k["table"] for k in erd["foreign_keys"]]

    assert drawn() == ["p.d.copy", "p.d.notes"]
    assert drawn(exclude_patterns="notes") == ["p.d.copy"]
    assert drawn(exclude_patterns="job") == ["p.d.notes"]
