import asyncio
import io
import json
import random
from datetime import timedelta

import pytest
from click.testing import CliRunner

from nistor.cli.commands import import_jobs
from nistor.errors import UnavailableError
from nistor.ledger import events, store
from nistor.ledger.audit import read_entry
from nistor.operations.backup import export_to, import_from
from nistor.store.database import Database, Transaction
from tests.ledger import storm
from tests.ledger.entries import (
    EVENTS,
    NOON,
    ON,
    at,
    data,
    history,
    push,
    query,
    send,
    stored,
    streamed,
    write,
)
from tests.support.database import clear
from tests.support.operations import add_rule, fetch, publish

TOKENS = "/api/v1/users/admin/tokens"


def exported(job_id, minute, table, **more):
    row = {"project_id": "p", "job_id": job_id, "end_time": at(minute), "job_type": "QUERY"}
    return row | {"statement_type": "MERGE", "destination_table": f"p.d.{table}"} | more


def actions(database):
    return database.run_statement("MATCH (a:Action) RETURN count(a)").records[0][0]


def test_the_ledger_is_off_by_default(make_client, database):
    response = make_client().post(EVENTS, json=query("j", 0, "t"))
    assert (response.status_code, stored(database)) == (403, [])
    assert "LINEAGE_LEDGER_ENABLED" in response.json()["detail"]


def test_events_need_ledger_write(client, make_client):
    operator = make_client(role="operator", **ON)
    assert make_client(role=None, **ON).post(EVENTS, json={}).status_code == 401
    assert (
        client.post(EVENTS, json={}, headers={"Authorization": "Bearer a.b.c"}).status_code == 401
    )
    assert operator.post(EVENTS, json={}).status_code == 403
    client.put("/api/v1/users/operator1/permissions/ledger:write")
    assert send(operator, query("j", 0, "t"))["new_writes"] == 1


@pytest.mark.parametrize("order", [(0, 1), (1, 0, 1, 0)])
def test_a_jobs_two_entries_make_one_write(client, order):
    halves = [push(query("j", 0, "t", "s t", "MERGE", views="v")), data("j", 0, "t", 5, 2)]
    send(client, *(halves[index] for index in order))
    [found] = history(client, "t")
    assert found == found | {
        "table": "p.d.t",
        "at": at(0),
        "writer": "etl@p.example",
        "job_project": "p",
        "job_id": "j",
        "sources": ["p.d.s"],
        "views": ["p.d.v"],
        "rows_inserted": 5,
        "rows_deleted": 2,
        "shape": "merge",
    }


def test_streaming_writes_are_told_apart_without_a_job(client):
    send(client, streamed(0, "t", 5), streamed(1, "t", 5), streamed(0, "t", 5))
    assert [found["kind"] for found in history(client, "t")] == ["stream", "stream"]


@pytest.mark.parametrize(
    "body", [{"message": {}}, {"message": {"data": "%%%"}}, {"message": 1}, push([[]]), push("x")]
)
def test_an_unreadable_push_is_acknowledged_so_that_it_does_not_come_back(client, body):
    assert send(client, body)["unreadable"]


def test_any_other_caller_gets_400_if_nothing_can_be_read(client, database):
    response = client.post(EVENTS, json=[data("k", 0, "t") | {"timestamp": "x"}])
    assert response.status_code == 400
    assert response.json()["detail"].startswith("entry 1: timestamp: 'x' is not a time")
    assert client.post(EVENTS, content=b"{oops").status_code == 400
    assert stored(database) == []


@pytest.mark.parametrize(
    ("route", "good", "bad"),
    [
        ("events", query("j", 0, "a"), data("k", 5, "t", insertedRowsCount="many")),
        ("events", query("j", 0, "a"), query("\ud800", 5, "t")),
        ("jobs", exported("j", 0, "a"), exported("k", 5, "t", total_bytes_billed="many")),
    ],
)
def test_a_bad_record_costs_only_itself_and_its_table_reports_no_zero(
    client, database, route, good, bad
):
    publish(database, "a t b")
    answer = client.post(f"/api/v1/ledger/{route}", content=json.dumps([good, bad])).json()
    assert (answer["new_writes"], bool(answer["unreadable"])) == (1, True)

    def evidence(minute):
        nodes = fetch(client, "nodes/p.d.a/impact", since=at(minute))["affected_nodes"]
        return next(
            (n.get("writes_since"), n.get("may_be_short")) for n in nodes if n["id"] == "p.d.t"
        )

    assert (evidence(1), evidence(6)) == ((None, ["unreadable"]), (0, None))


@pytest.mark.parametrize("table", ["p._3fa9.anon77", "t"])
def test_a_dry_run_has_no_job_and_is_no_write(client, table):
    dry_run = query("j", 0, table, statement="SELECT", event="jobInsertion")
    dry_run["protoPayload"]["resourceName"] = "projects/p/jobs"
    del dry_run["protoPayload"]["metadata"]["jobInsertion"]["job"]["jobName"]
    receipt = send(client, [query("k", 0, "t"), dry_run])
    assert receipt == {"recorded": 1, "new_writes": 1, "ignored": 1, "unreadable": None}


@pytest.mark.parametrize(
    ("call", "writes"),
    [
        ("CREATE_WRITE_STREAM", 0),
        ("FINALIZE_WRITE_STREAM", 0),
        ("APPEND_ROWS", 1),
        ("BATCH_COMMIT_WRITE_STREAMS", 1),
    ],
)
def test_opening_or_closing_a_stream_is_no_write(client, call, writes):
    assert send(client, data(None, 0, "t", reason=f"WRITE_API_{call}"))["new_writes"] == writes


def statement(kind, **more):
    row = exported(kind, 1, "t", statement_type=kind, destination_table=None)
    return row | {"transaction_id": "tx", "parent_job_id": "script"} | more


SCRIPT = statement("SCRIPT", job_id="script", transaction_id=None, parent_job_id=None)


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize(
    ("session", "end", "writes"),
    [
        (None, [statement("COMMIT_TRANSACTION"), SCRIPT], 1),
        (None, [statement("ROLLBACK_TRANSACTION")], 0),
        (None, [statement("COMMIT_TRANSACTION", error_reason="conflict")], 0),
        (None, [statement("SELECT", error_reason="invalidQuery")], 0),
        (None, [SCRIPT], 0),
        ({"session_id": "s"}, [SCRIPT], 1),
        (None, [], 1),
    ],
)
def test_a_transaction_that_ends_without_a_commit_wrote_nothing(
    client, database, session, end, writes, step
):
    insert = statement("INSERT", destination_table="p.d.t", session_info=session)
    client.post("/api/v1/ledger/jobs", json=[insert])  # exported while it was open
    answer = client.post("/api/v1/ledger/jobs", json=[insert, *end][::step]).json()
    assert (answer["recorded"], len(stored(database))) == (writes, writes)


def test_an_event_is_not_acknowledged_unless_it_is_stored(client, database, monkeypatch):
    def too_slow(self, work, timeout=None):
        return self._execute(lambda tx: tx.run(endless).consume(), 0.01, write=True)

    endless = "UNWIND range(1, 100000) AS a UNWIND range(1, 100000) AS b RETURN sum(a % b)"
    monkeypatch.setattr(Database, "writing", too_slow)
    assert client.post(EVENTS, json=push(query("j", 0, "t"))).status_code == 503


def test_a_write_fires_its_rules_once_and_counts_its_cost_once(client, database):
    publish(database, "a t_* b")
    add_rule(client, "b", triggers="t_*")
    send(client, *write("j", 0, "t_20260101", "a") * 2, write("other", 0, "a"))
    assert actions(database) == 1
    assert fetch(client, "nodes/p.d.t_*/cost")["estimate"]["cost_30d"] == 6.25


def test_events_that_trigger_nothing_take_three_queries(client, database, monkeypatch):
    publish(database, "a t b")
    add_rule(client, "b", triggers="a")
    names, rows = [], Transaction.rows

    def counted(tx, name, *arguments, **parameters):
        names.append(name)
        return rows(tx, name, *arguments, **parameters)

    monkeypatch.setattr(Transaction, "rows", counted)
    send(client, write("1", 0, "t", "a") + write("2", 1, "t", "a"))
    assert names == ["access/users_of_tokens", "ledger/lock", "ledger/save"]


def test_a_backfill_fires_nothing_and_joins_the_logged_write(client, database):
    publish(database, "a t b")
    add_rule(client, "b", triggers="t")
    counts = {"inserted_row_count": "3", "updated_row_count": "2", "deleted_row_count": "0"}
    rows = [
        exported("j", 0, "t", dml_statistics=counts, referenced_tables=["p.d.a"]),
        exported("view", 0, "t", statement_type="CREATE_VIEW"),
        exported("failed", 0, "t", error_result={"reason": "invalid"}),
        exported("old", -200 * 1440, "t"),
    ]
    assert client.post("/api/v1/ledger/jobs", json=rows).json() == {
        "jobs": 4, "recorded": 1, "new_writes": 1, "not_writes": 2, "older_than_retention": 1,
    }  # fmt: skip
    assert actions(database) == 0
    send(client, data("j", 0, "t", 5, 2))
    [found] = history(client, "t")
    assert (found["rows_written"], found["rows_updated"], found["sources"]) == (5, 2, ["p.d.a"])
    assert actions(database) == 1


@pytest.mark.parametrize(("variables", "writes"), [(ON, 1), ({}, 0)])
def test_import_jobs_fills_the_ledger_when_it_is_on(database, env, tmp_path, variables, writes):
    file = tmp_path / "jobs.json"
    file.write_text(json.dumps([exported("j", 0, "t")]))
    result = CliRunner().invoke(import_jobs.command, [str(file)], env=env | variables)
    assert (result.exit_code, len(stored(database))) == (0, writes)


def test_an_export_that_bq_may_have_cut_gets_a_warning(env, tmp_path):
    file = tmp_path / "jobs.json"
    file.write_text(json.dumps([exported(str(number), 0, "t") for number in range(100)]))
    assert "--max_rows" in CliRunner().invoke(import_jobs.command, [str(file)], env=env).stderr


def test_the_backend_trims_and_a_trimmed_write_fires_no_second_time(
    make_client, database, monkeypatch
):
    client = make_client(**ON, LINEAGE_LEDGER_RETENTION_DAYS="5")
    publish(database, "t b")
    old = query("old", -timedelta(days=10).total_seconds() / 60, "t")
    send(client, old)
    monkeypatch.setattr(store, "TRIM_EVERY_SECONDS", 0)
    send(client, query("new", 0, "t"))
    assert [found["at"].to_native() for found in stored(database)] == [NOON]
    add_rule(client, "b", triggers="t")
    send(client, old)
    assert actions(database) == 0


def test_the_ledger_survives_export_and_import(client, database):
    send(client, write("j", 0, "t", "s"))
    before, file = stored(database), io.BytesIO()
    export_to(database, file)
    clear(database)
    import_from(database, file.getvalue().decode().splitlines(), "backup")
    assert stored(database) == before


def test_a_storm_across_a_crash_gives_the_ordered_runs_ledger(client, database, env):
    entries = storm.entries(200)
    send(client, entries)
    ordered = stored(database)
    database.run_statement("MATCH (w:Write) DELETE w")
    storm.deliver(storm.jumbled(entries), env, clients=32, crashes=1)
    assert stored(database) == ordered
    assert len(ordered) > 100


@pytest.mark.parametrize(("asset", "table"), [("t_*", "t_202601"), ("*_t", "20260101_t")])
def test_a_destination_whose_table_was_written_reports_no_zero(client, database, asset, table):
    publish(database, f"a {asset}")
    send(client, query("first", 0, "a"), query("j", 5, table, "a"))
    counts = [
        node.get("writes_since")
        for minute in (1, 6)
        for node in fetch(client, "nodes/p.d.a/impact", since=at(minute))["affected_nodes"]
    ]
    assert counts == [None, 0]


@pytest.mark.parametrize("seed", range(3))
def test_a_shared_commit_stores_what_one_by_one_does(client, database, seed):
    pick = random.Random(seed)
    entries = pick.choices(storm.entries(24), k=50)
    deliveries = [[read_entry(entry) for entry in entries[n : n + 2]] for n in range(0, 50, 2)]

    def outcome(record):
        database.run_statement("MATCH (n:Write|JobCost|Action) DELETE n")
        new = database.writing(record)
        costs = database.run_statement("MATCH (c:JobCost) RETURN properties(c) ORDER BY c.id")
        return new, stored(database), costs.records, actions(database)

    written = deliveries[0][0].table.removeprefix("p.d.")
    publish(database, f"{written} b")
    add_rule(client, "b", triggers=written)
    alone = outcome(lambda tx: [store.record(tx, delivery) for delivery in deliveries])
    assert outcome(lambda tx: store.record_each(tx, deliveries)) == alone
    assert all(alone)


def test_concurrent_events_share_a_commit_and_one_that_fails_costs_only_itself(
    database, monkeypatch
):
    def record_each(tx, deliveries):
        sizes.append(len(deliveries))
        new = store.record_each(tx, deliveries)
        if any(sighting.job_id == "bad" for delivery in deliveries for sighting in delivery):
            raise UnavailableError("it cannot be stored")
        return new

    async def together(*jobs):
        inbox = events.Inbox(database)
        sent = (inbox.receive(json.dumps(query(job, 0, "t")).encode()) for job in jobs)
        answers = await asyncio.gather(*sent, return_exceptions=True)
        return [getattr(answer, "new_writes", type(answer)) for answer in answers]

    sizes = []
    monkeypatch.setattr(events, "record_each", record_each)
    assert (asyncio.run(together("a", "b", "a")), sizes) == ([1, 1, 0], [3])
    assert asyncio.run(together("c", "bad", "d")) == [1, UnavailableError, 1]
    assert len(stored(database)) == 4


def test_a_revoked_token_stops_at_once(client, make_client):
    sender = make_client(**ON)
    sender.headers["Authorization"] = "Bearer " + client.post(TOKENS).json()["token"]
    assert send(sender, query("j", 0, "t"))["new_writes"] == 1
    client.delete(f"{TOKENS}/{client.get(TOKENS).json()['tokens'][-1]['id']}")
    assert sender.post(EVENTS, json=query("k", 0, "t")).status_code == 401
