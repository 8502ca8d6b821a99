import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from nistor.answers.sql import reading
from tests.check.support import catalog, write
from tests.support.estate import compile_folder

VIEW = "CREATE OR REPLACE VIEW p.d.v AS SELECT {} FROM p.d.orders WHERE {}"
FILES = {
    "catalog.json": catalog(
        orders={
            "id": "INT64",
            "day": "DATE",
            "customer": "STRUCT<address STRUCT<postcode STRING>>",
        },
        **{"events_*": {"n": "INT64"}},
    ),
    "v.sql": VIEW.format("id, customer.address.postcode", "id > 1"),
    "by_code.sql": "CREATE VIEW p.d.by_code AS SELECT postcode FROM p.d.v",
    "by_id.sql": "CREATE VIEW p.d.by_id AS SELECT id FROM p.d.v",
    "open.sql": "CREATE VIEW p.d.open AS SELECT 1 AS known, * FROM p.far.away",
    "f.sql": "CREATE FUNCTION p.d.loud(x STRING) AS (UPPER(x))",
}


@pytest.fixture
def ask(database, make_client, tmp_path):
    compile_folder(database, write(tmp_path / "workspace", FILES))
    viewer = make_client("viewer")

    def ask(sql, status=200, **more):
        response = viewer.post("/api/v1/check/sql", json={"sql": sql, **more})
        assert response.status_code == status, response.text
        return response.json()

    return ask


def test_it_is_valid_wrong_or_cannot_be_told(ask):
    expected = {
        "SELECT p.d.loud(postcode) AS a FROM p.d.v WHERE id = @id": True,
        "SELECT n FROM `p.d.events_2026*`": True,
        "SELECT known FROM p.d.open": True,
        "SELECT p.d.loud(id) AS a FROM p.d.v": False,
        "SELECT day + 'a' FROM p.d.orders": False,
        "SELECT FROM": False,
        "SELECT other FROM p.d.open": None,
        "SELECT id FROM p.d.ordres": None,
        "SELECT p.d.quiet(id) FROM p.d.v": None,
        "EXECUTE IMMEDIATE @text": None,
    }
    answers = {sql: ask(sql) for sql in expected}
    assert {sql: answer["valid"] for sql, answer in answers.items()} == expected
    assert all(answer["blind_spots"] for answer in answers.values() if answer["valid"] is None)
    assert ask("SELECT id FROM v", default_project="p", default_dataset="d")["valid"]
    ask(" ", 400)
    ask("SELECT 1", 400, project="p")


def test_a_fault_has_its_place_and_the_name_that_was_meant(ask):
    expected = {
        "SELECT\n  o.customer.address.postcod FROM p.d.orders o": "customer.address.postcode",
        "SELECT\n  customer.adress.postcode FROM p.d.orders": "customer.address.postcode",
        "SELECT\n  postcode FROM p.d.orders": "customer.address.postcode",
        "SELECT\n  totl FROM (SELECT 1 AS total)": "total",
        "FROM\n  p.d.ordres": "p.d.orders",
    }
    for sql, meant in expected.items():
        (fault,) = ask(sql)["diagnostics"]
        assert (fault["line"], fault["column"], fault["near_matches"][0]) == (2, 3, meant)


def test_the_columns_and_the_personal_data(ask, client):
    flag = {"node_id": "p.d.orders", "column_name": "customer.address.postcode"}
    url = f"/api/v1/lineage/column_flags/p.d.orders?column_name={flag['column_name']}"
    client.put(url, json={"personal_data": True}).raise_for_status()
    answer = ask("SELECT id + 0.5 AS n FROM p.d.v WHERE postcode = 'a'")
    (column,) = answer["columns"]
    assert (column["name"], column["type"]) == ("n", "FLOAT64")
    assert column["sources"] == [{"node_id": "p.d.v", "column_name": "id"}]
    copy = {"node_id": "p.d.v", "column_name": "postcode"}
    assert answer["personal_data"] == [copy | {"flagged_sources": [flag]}]
    assert ask("SELECT id FROM p.d.v")["personal_data"] == []


def test_the_verdicts_downstream_of_a_replacement(ask, client):
    expected = {
        FILES["v.sql"].lower(): {},
        VIEW.format("id", "id > 1"): {"p.d.by_code": "fails"},
        VIEW.format("id, 'x' AS postcode", "id > 1"): {"p.d.by_code": "changes"},
        FILES["v.sql"].replace("> 1", "> 2"): {"p.d.by_code": "changes", "p.d.by_id": "changes"},
        "DROP VIEW p.d.v": {"p.d.by_code": "fails", "p.d.by_id": "fails"},
        "ALTER TABLE p.d.orders DROP COLUMN day": {},
    }
    for sql, verdicts in expected.items():
        assert {n["id"]: n["verdict"] for n in ask(sql)["affected_nodes"]} == verdicts, sql
    columns = client.get("/api/v1/lineage/columns", params={"node_id": "p.d.v"}).json()["columns"]
    assert [column["name"] for column in columns] == ["id", "postcode"]


def test_slow_scripts_are_read_apart_and_only_so_many_at_once(ask, monkeypatch):
    slow = " UNION ALL ".join(["SELECT postcode FROM p.d.v"] * 1500)
    assert ask(slow)["valid"]
    assert ask(f"SELECT {'(' * 300}1{')' * 300}")["diagnostics"][0]["code"] == "limit_exceeded"
    monkeypatch.setattr(reading, "_slow_places", threading.Semaphore(0))
    with ThreadPoolExecutor() as pool:
        refused, quick = pool.submit(ask, slow, 503), pool.submit(ask, "SELECT id FROM p.d.v")
    assert "slow scripts" in refused.result()["detail"]
    assert quick.result()["valid"]
