import pytest

from nistor.answers.writes import trace
from nistor.model import Asset
from tests.ledger.entries import ON, at, history, load, query, send, write
from tests.support import estate
from tests.support.operations import fetch, publish

ROUTES = ("row_trace", "row_journey", "row_preview", "provenance_coverage")


def jobs(writes):
    return [(found["job_id"], found["depth"]) for found in writes]


def statuses(client):
    return [client.get(f"/api/v1/lineage/{name}?node_id=p.d.none").status_code for name in ROUTES]


def test_only_an_administrator_may_trace_until_they_grant_it(client, make_client):
    viewer, operator = (make_client(role=role, **ON) for role in ("viewer", "operator"))
    assert statuses(viewer) == statuses(operator) == [403] * 4
    client.put("/api/v1/users/viewer1/permissions/lineage:row_trace")
    assert statuses(viewer) == statuses(client) == [404, 400, 404, 200]


def test_tracing_is_off_by_default(make_client):
    assert statuses(make_client()) == [403, 403, 403, 200]


def test_a_trace_follows_sources_back_in_time_only(client):
    send(client, load("a1", 1, "a"), write("b1", 5, "b", "a raw"), load("a2", 6, "a"))
    send(client, write("b2", 9.5, "b"), write("c1", 10, "c", "b"), write("b3", 11, "b", "a"))
    found = fetch(client, "lineage/row_trace", node_id="p.d.c")
    assert jobs(found["writes"]) == [("c1", 0), ("b2", 1), ("b1", 1), ("a1", 2)]
    c1, b2, b1, a1 = found["writes"]
    assert (c1["fed_by"], c1["concurrent"]) == ([b2["id"], b1["id"]], [b2["id"]])
    assert b1["fed_by"] == [a1["id"]]
    assert (found["unrecorded_sources"], found["truncated"]) == (["p.d.raw"], False)
    assert jobs(history(client, "b", since=at(2), until=at(10))) == [("b2", 0), ("b1", 0)]


def test_a_view_is_stepped_through_and_is_not_traced_itself(client, database):
    estate.publish_edges(database, [("p.d.a_*", "p.d.v"), ("p.d.v", "p.d.b")], {"p.d.v": "view"})
    send(client, load("a1", 1, "a_20260101"), write("b1", 5, "b", views="v"))
    assert jobs(history(client, "b")) == [("b1", 0), ("a1", 1)]
    assert client.get("/api/v1/lineage/row_trace?node_id=p.d.v").status_code == 400
    assert history(client, "a_20260102") == []


def test_a_trace_is_bounded_in_a_circle_and_says_where_it_stopped(client, monkeypatch):
    send(client, [query(str(n), n, "ab"[n % 2], "ba"[n % 2]) for n in range(60)])
    found = fetch(client, "lineage/row_trace", node_id="p.d.b", limit=1, max_depth=2)
    assert jobs(found["writes"]) == [("59", 0), ("58", 1), ("57", 2)]
    assert (found["truncated"], found["more_beyond_depth"]) == (True, True)
    assert len(history(client, "b", limit=200, max_depth=20)) == 60
    monkeypatch.setattr(trace, "MAX_WRITES", 35)
    found = fetch(client, "lineage/row_trace", node_id="p.d.b", limit=200)
    assert (len(found["writes"]), found["truncated"]) == (35, True)


def test_a_journey_says_how_sure_its_match_is(client):
    send(client, load("first", 0, "t", uri="gs://b/1.csv", labels={"run": "r1"}))
    send(client, write("second", 60, "t", "s"), write("third", 120, "t"), write("twin", 120.2, "t"))
    send(client, query("purge", 60, "t", statement="DELETE"))
    cases = [
        ({"load_id": "second"}, "second", "high"),
        ({"load_id": "p:EU.second"}, "second", "high"),
        ({"load_id": "r1"}, "first", "high"),
        ({"ingestion_ref": "gs://b/1.csv"}, "first", "high"),
        ({"load_id": "third", "updated_at": at(119.9)}, "third", "high"),
        ({"updated_at": at(59.5)}, "second", "medium"),
        ({"load_id": "first", "updated_at": at(59.5)}, "second", "medium"),
        ({"updated_at": at(119.9)}, "third", "low"),
        ({"updated_at": at(30)}, "second", "low"),
        ({"updated_at": at(500)}, None, "none"),
        ({"updated_at": at(-5000)}, None, "none"),
        ({"load_id": "unheard-of"}, None, "none"),
    ]
    for values, job_id, confidence in cases:
        match = fetch(client, "lineage/row_journey", node_id="p.d.t", **values)["match"]
        assert ((match["write"] or {}).get("job_id"), match["confidence"]) == (job_id, confidence)


def test_a_journey_has_the_writes_upstream_and_a_later_rewrite(client):
    send(client, load("s1", 1, "s"), write("t1", 5, "t", "s"), load("s2", 6, "s"))
    send(client, load("t2", 9, "t", "WRITE_TRUNCATE"))
    found = fetch(client, "lineage/row_journey", node_id="p.d.t", load_id="t1")
    assert jobs(found["writes"]) == [("t1", 0), ("s1", 1)]
    assert found["rewritten_by"]["job_id"] == "t2"


@pytest.mark.parametrize(
    "parameters", ["max_depth=21", "limit=0", "since=x", "key_column=id", "key_value=1"]
)
def test_a_bad_parameter_is_refused(client, database, parameters):
    publish(database, "t")
    assert client.get(f"/api/v1/lineage/row_trace?node_id=p.d.t&{parameters}").status_code == 400


def test_provenance_is_counted_by_project_under_the_configured_names(make_client, database):
    names = ("batch", "SYS_INGESTION_REF", "sys_row_key_hash", "SYS_UPDATED_AT")
    estate.publish(
        database,
        estate.table("p.d.all", **dict.fromkeys(names, "STRING")),
        estate.table("p.d.some", BATCH="STRING"),
        estate.table("p.d.none", SYS_LOAD_ID="STRING"),
        Asset("q.d.unread", "table"),
        view="CREATE VIEW p.d.v AS SELECT * FROM p.d.some",
    )
    client = make_client(ROW_TRACE_LOAD_ID_COLUMN="Batch")
    p, q = fetch(client, "lineage/provenance_coverage")["projects"]
    assert p == {
        "project": "p",
        "tables": 3,
        "with_provenance": 2,
        "with_all": 1,
        "unknown_schema": 0,
        "by_column": {"load_id": 2, "ingestion_ref": 1, "row_key_hash": 1, "updated_at": 1},
    }
    assert (q["tables"], q["with_provenance"], q["unknown_schema"]) == (1, 0, 1)
