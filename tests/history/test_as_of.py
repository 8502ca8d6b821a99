import os
import random
from datetime import timedelta
from functools import partial
from itertools import pairwise

import pytest

from nistor.compiler.lease import Lease, LeaseLostError
from nistor.compiler.role import Compiler
from nistor.compiler.run import Inputs
from nistor.errors import SourceError
from nistor.history.past import Past
from nistor.history.timeline import span
from nistor.store.queries import all_queries, query
from tests.check.support import catalog, write
from tests.history.support import answers, changes, now, published_at
from tests.support.estate import (
    Fixed,
    compile_folder,
    compile_sources,
    dump,
    publish,
    report_of,
    table,
)
from tests.support.jobs import CONFIG, job, lines, recurring
from tests.support.operations import fetch

TABLES = [f"p.d.t{number}" for number in range(4)]
RAW = table("p.d.raw", a="INT64", b="INT64")


def random_sql(rng, number):
    items = rng.choice(["*", "a, b", "a + 1 AS a, b", "b AS a", "a, a * b AS c", "a, nope"])
    source = rng.choice(["p.d.raw", *TABLES[:number], *TABLES[number - 1 : number], TABLES[-1]])
    query = f"SELECT {items}\nFROM {source} {rng.choice(['', 'WHERE a > 0', 'WHERE b > 1'])}"
    kind = rng.choice(["VIEW", "TABLE"])
    ending = rng.choice(["", "", "", "", ";\nSELEC 1"])
    return (
        "\n" * rng.randrange(2) + f"CREATE OR REPLACE {kind} {TABLES[number]} AS\n{query}{ending}"
    )


def random_edit(rng, state):
    number = rng.randrange(len(TABLES))
    match rng.randrange(8):
        case 0:
            state["sql"].pop(f"s{number}", None)
        case 1:
            columns = rng.choice([{"a": "INT64"}, {"a": "NUMERIC", "b": "INT64", "c": "STRING"}])
            state["raw"] = rng.choice([RAW, table("p.d.raw", **columns)])
        case _:
            state["sql"][f"s{number}"] = random_sql(rng, number)


def killed_compile(database, monkeypatch, source, writes):
    """Stops as a killed process does: after some writes, and with no cleaning up."""
    write, left = Lease.write, [writes]

    def write_or_die(self, name, /, **parameters):
        left[0] -= name.startswith(("publish/", "history/"))
        if left[0] < 0:
            raise LeaseLostError
        return write(self, name, **parameters)

    with monkeypatch.context() as patch:
        patch.setattr(Lease, "write", write_or_die)
        try:
            compile_sources(database, source)
        except LeaseLostError:
            return True
    return False


def shapes(given):
    """The type of each column of each table whose schema is known whole."""
    found = {}
    for name in ("p.d.raw", *TABLES):
        listed = given["lineage/columns", str({"node_id": name})]
        if listed != 404 and listed["schema_complete"]:
            found[name] = {
                c["name"]: c["type"] for c in listed["columns"] if c["type"] != "UNKNOWN"
            }
    return found


@pytest.mark.parametrize("seed", range(int(os.environ.get("NISTOR_TEST_HISTORIES", 1))))
def test_after_random_edits_and_kills_each_time_has_its_own_answers(
    database, client, monkeypatch, seed
):
    rng, nodes = random.Random(seed), ["p.d.raw", *TABLES]
    state = {"raw": RAW, "sql": {f"s{n}": random_sql(rng, n) for n in range(len(TABLES))}}
    publish(database, state["raw"], **state["sql"])
    given = {published_at(database): answers(client, nodes)}
    for _ in range(5):
        for _ in range(rng.randint(1, 2)):
            random_edit(rng, state)
        report = report_of(state["raw"], **state["sql"])
        source = Fixed(SourceError("away") if rng.random() < 0.15 else report)
        killed_compile(database, monkeypatch, source, rng.choice([99, rng.randrange(14)]))
        if (time := published_at(database)) not in given:
            given[time] = answers(client, nodes)
    for time, then in given.items():
        assert answers(client, nodes, as_of=time) == then

    for node in nodes:
        exists = any(then[f"nodes/{node}", "{}"] != 404 for then in given.values())
        listed = [c for c in changes(client, node) if c["node_id"] == node] if exists else []
        for earlier, later in pairwise(given):
            number = given[later]["nodes/p.d.raw", "{}"]["generation"]
            told = {(c["kind"], c["column_name"]) for c in listed if c["generation"] == number}
            assert_accounted_for(node, given[earlier], given[later], told)


def assert_accounted_for(node, earlier, later, told):
    was, now_is = (each[f"nodes/{node}", "{}"] for each in (earlier, later))
    if was == 404 or now_is == 404 or was["placeholder"] != now_is["placeholder"]:
        came = now_is != 404 and (was == 404 or was["placeholder"])
        assert told == (set() if was == now_is else {("added" if came else "removed", None)})
        return
    old, new = (
        {c["name"]: c for c in each["lineage/columns", str({"node_id": node})]["columns"]}
        for each in (earlier, later)
    )
    assert {name for kind, name in told if kind == "column_added"} <= new.keys() - old.keys()
    assert {name for kind, name in told if kind == "column_dropped"} <= old.keys() - new.keys()
    for name in shapes(later).get(node, {}).keys() - old.keys():
        assert ("column_added", name) in told
    for name in shapes(earlier).get(node, {}).keys() - new.keys():
        assert ("column_dropped", name) in told
    for name in old.keys() & new.keys():
        types = {old[name]["type"], new[name]["type"]}
        assert (("column_retyped", name) in told) == (len(types - {"UNKNOWN"}) == 2)
        if old[name]["sources"] != new[name]["sources"]:
            assert told & {("expression_changed", name), ("inputs_changed", name)}


def test_every_read_of_lineage_but_those_of_the_whole_estate_can_be_made_of_the_past():
    reads = {
        name.removeprefix("read/")
        for name, text in all_queries().items()
        if name.startswith("read/") and "$g" in text
    }
    assert {name for name in reads if not hasattr(Past, f"_read_{name}")} == {
        *("column_reads", "edges_into_columns", "list_assets", "neighbours_page", "owners"),
        *("personal_columns", "personal_data", "search_columns", "table_ids"),
        *("edges_with_values", "faulty_assets", "personal_sources"),
    }


def test_an_asset_that_has_gone_is_opened_as_it_was_and_is_not_in_the_graph(database, client):
    publish(database, RAW)
    fresh = dump(database)
    publish(database, RAW, v="CREATE VIEW p.d.v AS SELECT a FROM p.d.raw")
    then = now()
    publish(database, RAW)
    assert client.get("/api/v1/nodes/p.d.v").status_code == 404
    assert fetch(client, "nodes/p.d.v", as_of=then)["file"] == "v.sql"
    path = {
        "source_id": "p.d.raw",
        "source_column": "a",
        "target_id": "p.d.v",
        "target_column": "a",
    }
    assert len(fetch(client, "lineage/column_path", as_of=then, **path)["steps"]) == 1
    assert dump(database) == fresh


@pytest.mark.parametrize(
    ("time", "cause"), [("2020-01-01", "the history begins at 20"), ("Tuesday", "is not a time")]
)
def test_a_time_that_cannot_be_answered_is_refused(database, client, time, cause):
    publish(database, RAW)
    response = client.get("/api/v1/nodes/p.d.raw", params={"as_of": time})
    assert (response.status_code, cause in response.json()["detail"]) == (400, True)


def kept(database):
    return database.run_statement("MATCH (n:Past) RETURN count(n)").records[0][0]


def test_history_grows_only_with_changes(database):
    for _ in range(3):
        publish(database, RAW, v="CREATE VIEW p.d.v AS SELECT a FROM p.d.raw")
    assert kept(database) == 1


@pytest.mark.parametrize("is_killed", [False, True])
def test_old_history_ages_out(database, client, monkeypatch, is_killed):
    for kind in ("INT64", "STRING", "BOOL", "DATE"):
        publish(database, table("p.d.raw", a=kind))
    database.run_statement(
        "MATCH (n:PastGeneration) SET n.at = n.at - (4 - n.generation) * 5 * 86400000"
    )
    begins = database.answer(span).begins
    load = partial(Inputs, [Fixed(report_of(table("p.d.raw", a="DATE")))])
    with monkeypatch.context() as patch:
        if is_killed:
            patch.setattr("nistor.compiler.record.prune", lambda lease: None)
        Compiler(database, load, 30, history_days=7).run_once()
    assert client.get("/api/v1/nodes/p.d.raw", params={"as_of": str(begins)}).status_code == 400
    a_week_ago = begins + timedelta(days=8)
    columns = fetch(client, "lineage/columns", node_id="p.d.raw", as_of=str(a_week_ago))["columns"]
    assert columns[0]["type"] == "STRING"
    assert [change["after"] for change in changes(client, "p.d.raw")] == ["DATE", "BOOL"]
    Compiler(database, load, 30, history_days=0).run_once()
    assert kept(database) == 1


def test_a_publish_by_a_release_without_history_starts_it_again(database, client):
    publish(database, RAW)
    then = now()
    database.run_statement("MATCH (graph:Graph) SET graph.generation = 2")
    publish(database, table("p.d.raw", a="INT64"))
    assert client.get("/api/v1/nodes/p.d.raw", params={"as_of": then}).status_code == 400
    assert kept(database) == 1


def test_query_history_adds_neither_its_counts_nor_its_accounts(database, client, tmp_path):
    jobs = recurring("SELECT a FROM d.t", (9, 8))
    for days_ago in (3, 2, 1):
        jobs += [job("SELECT a FROM d.t", days_ago), job(None, days_ago)]
        files = {"nistor.toml": CONFIG, "catalog.json": catalog(t={"a": "INT64"})}
        assert compile_folder(
            database, write(tmp_path, files | {"jobs.json": lines(jobs)})
        ).published
    assert kept(database) == 1
    (query,) = fetch(client, "dependencies/descendants/p.d.t")["nodes"]
    then = now()
    compile_folder(
        database, write(tmp_path, {"jobs.json": lines([job("SELECT 1")])}), allow_empty=True
    )
    past = fetch(client, f"nodes/{query['id']}", as_of=then)
    assert "shop.example" not in str(past)


def test_a_query_that_times_out_as_of_a_time_gives_503(client, database, monkeypatch):
    publish(database, table("p.d.t", a="INT64"))
    then = published_at(database)
    publish(database, table("p.d.t", a="STRING"))
    slow_query = "UNWIND range(1, 1000000) AS a UNWIND range(1, 1000000) AS b RETURN sum(a % b)"
    monkeypatch.setattr(
        "nistor.store.database.query",
        lambda name, depth: slow_query if name == "history/outlines" else query(name, depth),
    )
    monkeypatch.setattr(client.app.state.database, "_timeout", 1)
    assert client.get("/nodes/p.d.t", params={"as_of": then}).status_code == 503
