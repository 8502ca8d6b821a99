"""Query history, from an export in a workspace to each face."""

import base64
import io
import json
import zlib

import pytest
from click.testing import CliRunner

from benchmarks.query_history import History
from nistor.cli.main import main
from nistor.operations.backup import export_to
from tests.answers.usage.support import ALL, VIEWS, T, dump_stored_bytes, unused_of
from tests.check.support import catalog, write
from tests.support.estate import compile_folder
from tests.support.jobs import CONFIG, STUDIO, job, lines, recurring


def test_a_read_through_views_is_of_the_columns_that_it_needs(publish, get):
    report = recurring("SELECT x FROM d.w", labels=STUDIO, reads=["p.d.t"])
    publish([*report, job("SELECT i.sku FROM d.t, UNNEST(items) i", user="bob@x")], VIEWS)
    answer = get("/nodes/p.d.t/readers")
    assert [(r["principal"], r["tool"], r["runs"], r["columns"]) for r in answer["readers"]] == [
        ("ann@shop.example", "looker_studio", 2, ["a", "b"]),
        ("bob@x", None, 1, ["items[].sku"]),
    ]
    assert answer["readers"][0]["through"] == ["p.d.w"]
    assert answer["observed"]["from"] < answer["observed"]["to"]
    for column, count in {"c": 0, "b": 1, "items": 1, "items.n": 0}.items():
        assert len(get("/nodes/p.d.t/readers", column_name=column)["readers"]) == count


@pytest.mark.parametrize("days", [[1], [2, 1]], ids=["one-off", "recurring"])
def test_what_a_query_may_read_is_never_unused(publish, get, days):
    cases = [
        ("SELECT a FROM {t} WHERE b = 'x'", {"a", "b"}),
        ("SELECT 1 FROM {t} x JOIN {t} y ON x.a = y.a ORDER BY x.c", {"a", "c"}),
        ("SELECT i.sku FROM {t}, UNNEST(items) i", {"items[].sku"}),
        ("SELECT COUNT(*) FROM {t}, UNNEST(items)", {"items[].sku", "items[].n"}),
        ("SELECT COUNT(*) FROM {t}", set()),
        ("SELECT * FROM {t}", ALL),
        ("SELECT TO_JSON_STRING(x) FROM {t} x", ALL),
        ("SELECT * FROM {t}; SELECT 1", ALL),
        ("SELECT items FROM {t}; SELECT 1", {"items[].sku", "items[].n"}),
        ("EXPORT DATA OPTIONS (uri = 'gs://x') AS SELECT * FROM {t}", ALL),
        ("SELECT a FROM `{t}*`", {"a"}),
        ("SELECT a FROM {t} WHERE ~~ ??? ,,", ALL),
        ("EXECUTE IMMEDIATE 'SELECT c FROM {t}'", {"c"}),
        ("EXECUTE IMMEDIATE 'SELECT ' || @what || ' FROM {t}'", ALL),
        ("SELECT b FROM {t} JOIN d.unknown USING (a)", {"a", "b"}),
        ("SELECT b FROM {bare}", ALL),
        ("SELECT x FROM d.unknown_view_{bare}", ALL),
        ("SELECT x FROM d.unknown_function_{bare}()", ALL),
        ("", ALL),
    ]
    names = [f"case_{chr(ord('a') + number)}_t" for number in range(len(cases))]
    jobs = []
    for name, (sql, _) in zip(names, cases, strict=True):
        reads = [] if sql == "SELECT b FROM {bare}" or "EXECUTE" in sql else [f"p.d.{name}"]
        jobs += recurring(sql.format(t=f"d.{name}", bare=name), days, reads=reads)
    publish(jobs, **dict.fromkeys(names, T))
    answer = get("/lineage/unused")
    assert [table["id"] for table in answer["tables"]] == ["p.d.t"]
    for name, (sql, read) in zip(names, cases, strict=True):
        listed = {c["column_name"] for c in answer["columns"] if c["node_id"] == f"p.d.{name}"}
        # A wildcard that is in the graph takes every column of its tables.
        assert listed == (set() if "*`" in sql and days[1:] else ALL - read), sql


def test_what_an_asset_may_read_is_never_unused(publish, get):
    declared = '[[assets]]\nid = "dashboard:x"\nreads = { "d.t" = ["c"] }\n'
    declared += '[[assets]]\nid = "notebook:y"\nreads = ["d.u"]\n'
    files = {"q.sql": "SELECT 1 FROM d.t WHERE a > 0", "bad.sql": "SELECT FROM FROM d.z"}
    publish([job("SELECT 1")], files, declared, u=T, z=T)
    assert unused_of(get) == {"b", "items[].sku", "items[].n"}
    assert unused_of(get, "p.d.u") == unused_of(get, "p.d.z") == set()


def test_a_chain_that_only_feeds_what_is_unused_and_its_cost(publish, get, client):
    sql = "CREATE OR REPLACE TABLE d.end AS SELECT x FROM d.w"
    jobs = recurring(sql, into="p.d.end", total_bytes_billed=str(2**40))
    publish(jobs, VIEWS | {"end.sql": sql})
    client.post("/api/v1/costs/jobs", content=lines(jobs))
    answer = get("/lineage/unused")
    assert [(t["id"], t["cost_30d"]) for t in answer["tables"]] == [("p.d.end", 12.5)]
    chain = {table["id"]: table["leads_to"] for table in answer["only_feed_unused"]}
    assert chain == {"p.d.t": ["p.d.v"], "p.d.v": ["p.d.w"], "p.d.w": ["p.d.end"]}
    assert [r["node_ids"] for r in get("/nodes/p.d.t/readers")["readers"]] == [["sql:end.sql"]]


def test_without_history_nothing_is_unused(database, tmp_path, get):
    compile_folder(database, write(tmp_path / "w", {"catalog.json": catalog(t=T)}))
    answer = get("/lineage/unused")
    assert (answer["tables"], answer["columns"], answer["observed"]["from"]) == ([], [], None)
    assert "query_history" in answer["blind_spots"][0]["message"]


def test_gaps_and_redacted_jobs_are_blind_spots(publish, get):
    publish([job("SELECT 1", 40), job(None, 1)])
    spots = " ".join(spot["message"] for spot in get("/lineage/unused")["blind_spots"])
    assert all(words in spots for words in ("a gap", "SQL is hidden", "Storage Read API"))
    assert (
        "hidden" in get("/nodes/p.d.t/column_impact", column_name="a")["blind_spots"][0]["message"]
    )


def test_jobs_that_may_have_read_anything_are_told_of_first(publish, get, env):
    publish([job(None), job("EXECUTE IMMEDIATE @sql"), job("SELECT a FROM d.t")])
    warning = "2 jobs could not be followed, and may have read any table or field"
    answer = get("/lineage/unused")
    assert list(answer)[:2] == ["observed", "blind_spots"]
    assert answer["observed"]["unfollowed_jobs"] == 2
    assert answer["blind_spots"][0]["message"] == warning
    first, *_, last = CliRunner(env=env).invoke(main, ["unused"]).stdout.splitlines()
    assert first.endswith(warning)
    assert last.endswith(warning)


def test_an_export_alone_gives_a_graph(database, tmp_path, get):
    jobs = recurring("SELECT a + 5 AS total FROM d.t", into="p.d.daily_20260101")
    jobs += recurring("CREATE OR REPLACE TABLE d.sums AS SELECT total FROM `d.daily_*`")
    jobs.append(job("SELECT once FROM d.t"))
    compile_folder(
        database, write(tmp_path / "w", {"nistor.toml": CONFIG, "jobs.json": lines(jobs)})
    )
    tables = [
        n["id"] for n in get("/dependencies/descendants/p.d.t")["nodes"] if n["type"] != "job"
    ]
    assert tables == ["p.d.daily_*", "p.d.sums"]
    (column,) = get("/lineage/columns", node_id="p.d.daily_*")["columns"]
    assert column["sources"] == [{"node_id": "p.d.t", "column_name": "a"}]
    assert get("/nodes/p.d.t/readers", column_name="once")["runs"] == 1


def test_recurring_queries_get_verdicts_and_one_offs_a_count(publish, get):
    report = recurring("SELECT a FROM d.t WHERE b = 'x'", labels=STUDIO)
    publish([*report, job("SELECT b FROM d.t"), job("SELECT b FROM d.t")])
    answer = get("/nodes/p.d.t/column_impact", column_name="b")
    (node,) = answer["affected_nodes"]
    assert (node["id"][:6], node["verdict"], answer["one_off_queries"]) == ("query:", "fails", 1)
    assert node["usage"].startswith("a Looker Studio report, 2 runs, last yesterday, https://")


def test_to_read_the_same_jobs_again_changes_nothing(publish):
    jobs = recurring("SELECT a FROM d.t", [3, 2, 1])
    publish(jobs)
    assert not publish(jobs[1:] * 2).published


def test_no_literal_is_stored_and_no_account_reaches_a_viewer(publish, database, make_client):
    texts = [
        "SELECT 'hush' AS k, a FROM d.t WHERE b = 'hush' AND a = 48151623 -- hush",
        "SELECT a FROM d.t WHERE DATE(2026, 1, 1) = 'hush'",
        "SELECT 'hush' 'hush' FROM FROM d.t",
        "CREATE OR REPLACE TABLE d.u AS SELECT * FROM d.t PIVOT(SUM(a) FOR b IN ('hush'))",
    ]
    publish([each for text in texts for each in recurring(text, user="zed@shop.example")])
    stored = dump_stored_bytes(database)
    export_to(database, file := io.BytesIO())
    assert b"zed@" in stored
    assert not any(word in stored + file.getvalue() for word in (b"hush", b"48151623"))

    viewer, operator = make_client("viewer"), make_client("operator")
    snapshot = operator.get("/api/v1/check/snapshot")
    assert b"zed@" not in snapshot.content + zlib.decompress(
        base64.b64decode(snapshot.json()["cache"])
    )
    call = {"name": "nistor_readers", "arguments": {"node_id": "p.d.t"}}
    asked = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}
    headers = {"Accept": "application/json, text/event-stream", "Host": "localhost"}
    for client, sees in ((viewer, False), (operator, True)):
        answers = [
            client.get(p) for p in ("/api/v1/nodes/p.d.t/readers", "/nodes/p.d.t?tab=readers")
        ]
        answers.append(client.post("/mcp", json=asked, headers=headers))
        assert [(a.status_code, "zed@" in a.text) for a in answers] == [(200, sees)] * 3
    hits = viewer.get("/api/v1/nodes", params={"q": "query"}).text
    query = hits[hits.index("query:") :][:22]
    pages = [f"/nodes/{query}?tab=details", "/unused?show=columns", "/unused"]
    routes = ["nodes?q=", f"nodes/{query}", "nodes/p.d.t/impact", "compiler/runs"]
    for path in (*pages, *(f"/api/v1/{route}" for route in routes)):
        answer = viewer.get(path)
        assert (answer.status_code, "zed@" in answer.text) == (200, False), path


def test_the_commands(publish, env, live_server):
    publish([job("SELECT a, b, items FROM d.t")], u={"k": "INT64"})

    def run(*arguments):
        runner = CliRunner(env=env | {"NISTOR_TOKEN": live_server.token})
        return runner.invoke(main, arguments, catch_exceptions=False).stdout

    assert run("unused").startswith("blind ")
    assert "\ntable    p.d.u\nfields   p.d.t: c\n" in run("unused")
    assert run("unused", "--server", live_server.url) == run("unused")
    assert json.loads(run("unused", "--format", "json"))["observed"]["days"] == 1
    assert "ann@shop.example  (1 runs" in run("readers", "p.d.t", "--server", live_server.url)
    assert "reader " not in run("readers", "p.d.t", "--column", "c")


def test_a_bi_field_that_no_dashboard_shows_is_a_use(publish, get):
    view = "view: t { sql_table_name: p.d.t ;; dimension: a {}"
    view += " measure: m { sql: MAX(${TABLE}.c) ;; } }"
    publish([job("SELECT 1")], {"t.view.lkml": view})
    assert unused_of(get) == ALL - {"a", "c"}


def test_a_generated_history_gives_the_generators_truth(database, tmp_path):
    columns = {f"c{n}": ("STRING", "INT64", "DATE")[n % 3] for n in range(30)}
    text = catalog(**dict.fromkeys("tuwx", columns | {"s": "STRUCT<a INT64, b STRUCT<c DATE>>"}))
    history = History(json.loads(text), shapes=21)
    history.write(root := write(tmp_path / "w", {"catalog.json": text}), 100)
    compile_folder(database, root)
    assert history.runs
    assert history.differences(database) == []
