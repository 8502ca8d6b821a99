import gzip
import json
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from uuid import uuid4

import pytest
from openlineage.client import OpenLineageClient
from openlineage.client import event_v2 as ol
from openlineage.client.facet_v2 import column_lineage_dataset as lineage
from openlineage.client.transport.http import HttpConfig, HttpTransport

from nistor.compiler.pushed import PushedEvents
from nistor.formats.openlineage import parse_event
from tests.sources.events import dataset, event
from tests.support.estate import compile_sources, publish, table

GZIP = {"Content-Encoding": "gzip"}


def sources_of(client, node_id):
    columns = client.get("/api/v1/lineage/columns", params={"node_id": node_id}).json()["columns"]
    return {c["name"]: [(s["node_id"], s["column_name"]) for s in c["sources"]] for c in columns}


def stored_jobs(database):
    return {asset.id: asset for asset in PushedEvents(database).read(None).assets}


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_events_from_the_real_client_reach_the_graph(database, live_server, client, compression):
    auth = {"type": "api_key", "apiKey": live_server.token}
    config = HttpConfig.from_dict(
        {"url": live_server.url, "auth": auth, "compression": compression}
    )
    producer = OpenLineageClient(transport=HttpTransport(config))
    copied = lineage.InputField(
        "bigquery", "p.d.a", "x", [lineage.Transformation("DIRECT", "IDENTITY")]
    )
    facet = lineage.ColumnLineageDatasetFacet({"y": lineage.Fields([copied])})
    run = {"run": ol.Run(str(uuid4())), "job": ol.Job("etl", "load")}
    for state, datasets in (
        (ol.RunState.START, {"inputs": [ol.InputDataset("bigquery", "p.d.a")]}),
        (
            ol.RunState.COMPLETE,
            {"outputs": [ol.OutputDataset("bigquery", "p.d.b", facets={"columnLineage": facet})]},
        ),
    ):
        now = datetime.now(UTC).isoformat()
        producer.emit(ol.RunEvent(eventType=state, eventTime=now, **run, **datasets))

    assert database.read("compiler/state")[0]["requested"]
    compile_sources(database, PushedEvents(database))
    nodes = client.get("/api/v1/dependencies/descendants/p.d.a").json()["nodes"]
    assert [(node["id"], node["depth"]) for node in nodes] == [("job:etl:load", 1), ("p.d.b", 2)]
    assert sources_of(client, "p.d.b") == {"y": [("p.d.a", "x")]}


def test_a_run_that_repeats_the_last_asks_for_no_compile(database, client):
    client.post("/api/v1/lineage", json=event(inputs="a"))
    compile_sources(database, PushedEvents(database))
    assert (
        client.post("/api/v1/lineage", json=event(run="2", minute=1, inputs="a")).status_code == 200
    )
    assert not database.read("compiler/state")[0]["requested"]


def test_events_that_arrive_at_once_all_count(database):
    events = [parse_event(json.dumps(event(inputs=[f"t{n}"])).encode()) for n in range(12)]
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda each: PushedEvents(database).store([each]), events))
    assert len(stored_jobs(database)["job:etl:load"].upstream) == 12


def test_a_bad_event_in_a_batch_costs_only_itself(database, client):
    answer = client.post(
        "/api/v1/lineage/batch", json=[event(job="a"), {"job": 1}, event(job="b")]
    ).json()
    assert (answer["status"], [e["index"] for e in answer["failed_events"]]) == (
        "partial_success",
        [1],
    )
    assert set(stored_jobs(database)) == {"job:etl:a", "job:etl:b"}


@pytest.mark.parametrize(
    ("path", "body", "headers", "status"),
    [
        ("", b"", {}, 400),
        ("", b'{"eventTime": 1}', {}, 400),
        ("", b"not gzip", GZIP, 400),
        ("", gzip.compress(json.dumps(event(job="a\0b")).encode()), GZIP, 400),
        ("", gzip.compress(b" " * 20_000), GZIP, 413),
        ("", b"{}", {"Content-Encoding": "br"}, 415),
        ("/batch", b"{}", {}, 400),
        ("/batch", json.dumps([{}] * 1001).encode(), {}, 413),
    ],
    ids=[
        "empty",
        "wrong",
        "not gzip",
        "NUL",
        "unpacks too large",
        "brotli",
        "no array",
        "too many",
    ],
)
def test_a_bad_body_is_refused(make_client, path, body, headers, status):
    client = make_client(NISTOR_MAX_BODY_BYTES="10000")
    assert (
        client.post(f"/api/v1/lineage{path}", content=body, headers=headers).status_code == status
    )


def test_only_a_writer_may_send_or_forget(database, client, make_client):
    viewer, path = make_client(role="viewer"), "/api/v1/lineage/openlineage/job:etl:load"
    assert viewer.post("/api/v1/lineage", json=event()).status_code == 403
    assert client.post("/api/v1/lineage", json=event()).json() == {"node_id": "job:etl:load"}
    assert [who.delete(path).status_code for who in (viewer, client, client)] == [403, 204, 404]
    assert not stored_jobs(database)


def test_the_export_gives_the_same_column_lineage_when_it_is_taken_in_again(database, client):
    publish(
        database,
        table("p.d.a", x="INT64", s="STRUCT<f INT64>", day="DATE"),
        view="CREATE VIEW p.d.v AS SELECT x, s.f + 1 AS g FROM p.d.a WHERE day > '2026-01-01'",
        load="CREATE TABLE p.d.t AS SELECT g AS h FROM p.d.v",
    )
    before = [sources_of(client, name) for name in ("p.d.v", "p.d.t")]
    events, after = [], ""
    while after is not None:
        page = client.get("/api/v1/lineage/openlineage", params={"after": after, "limit": 1}).json()
        events, after = events + page["events"], page["next_after"]

    assert [each["job"]["name"] for each in events] == ["p.d.v", "sql:load.sql"]
    facet = events[0]["outputs"][0]["facets"]["columnLineage"]
    assert facet["fields"]["x"]["inputFields"][0]["transformations"][0]["subtype"] == "IDENTITY"
    assert [(f["field"], f["transformations"][0]["subtype"]) for f in facet["dataset"]] == [
        ("day", "FILTER")
    ]

    assert client.post("/api/v1/lineage/batch", json=events).json()["status"] == "success"
    compile_sources(database, PushedEvents(database))
    assert [sources_of(client, name) for name in ("p.d.v", "p.d.t")] == before


def test_a_bad_event_in_a_batch_costs_only_what_cannot_be_read(client, database):
    batch = [
        event(inputs="a", job="half a pair: \ud800"),
        event(inputs="a", outputs=[dataset("b", schema={"fields": 7})], job="odd"),
        event(inputs="a", job="good"),
    ]
    answer = client.post("/api/v1/lineage/batch", content=json.dumps(batch)).json()
    assert [failed["index"] for failed in answer["failed_events"]] == [0, 1]
    assert answer["summary"] == {"received": 3, "successful": 1, "failed": 2}
    good, odd = PushedEvents(database).read(None).assets
    assert (good.partly_traced, odd.partly_traced, odd.downstream) == (False, True, ("p.d.b",))
