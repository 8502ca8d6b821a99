"""The check, with the consumers that only query history knows."""

import json
import shutil

import pytest

from nistor.demo import SHOP
from tests.check.support import catalog, outcome, run_check, states, write
from tests.support.estate import compile_folder
from tests.support.jobs import CONFIG, STUDIO, job, lines, recurring

VIEW = "CREATE VIEW d.v AS SELECT a, b FROM d.t"
DROP_B = {"v.sql": VIEW.replace(", b", "")}
BASE = {"catalog.json": catalog(t={"a": "INT64", "b": "STRING"}), "v.sql": VIEW}


def sides(tmp_path, jobs, edits, **files):
    more = {f"{name}.sql": sql for name, sql in files.items()}
    return states(tmp_path, BASE | {"nistor.toml": CONFIG, "jobs.json": lines(jobs)} | more, edits)


def check(base, head, *more):
    status, verdicts = outcome(base, head, *more)
    return status, [verdict for node, verdict in verdicts.items() if node.startswith("query:")]


def test_the_demo_has_a_report_that_only_history_knows(tmp_path):
    head = shutil.copytree(SHOP, tmp_path / "head")
    view = head / "sql/marts/product_margins.sql"
    view.write_text(view.read_text().replace("  SUM(i.quantity) AS units,\n", ""))
    result = run_check(SHOP, head, "--format", "markdown")
    assert result.exit_code == 1
    assert "a Looker Studio report, 12 runs, last on 2026-11-03" in result.stdout
    assert "1 one-off query" in result.stdout
    assert "buyer@" not in result.stdout


@pytest.mark.parametrize(
    ("jobs", "expected"),
    [
        (recurring("SELECT a FROM d.v WHERE b = 'x'"), (1, ["fails"])),
        (recurring("SELECT a FROM d.v"), (0, [])),
        (recurring("SELECT b FROM d.v", [1, 1]), (0, [])),
        ([*recurring("SELECT b FROM d.v", [200, 199]), job("SELECT 1")], (0, [])),
        (recurring("SELECT b FROM d.v", error_result={"reason": "stopped"}), (0, [])),
        (recurring("SELECT a FROM d.v WHERE ,, ~~"), (3, ["unknown"])),
        (recurring("EXECUTE IMMEDIATE 'SELECT ' || @c || ' FROM d.v'"), (3, ["unknown"])),
        (recurring("SELECT b FROM v", reads=["p.d.t"]), (3, ["unknown"])),
        ([*recurring("SELECT a FROM d.v"), job("SELECT 1", creation_time="then")], (0, [])),
    ],
)
def test_a_drop(tmp_path, jobs, expected):
    assert check(*sides(tmp_path, jobs, DROP_B)) == expected


@pytest.mark.parametrize(("literal", "fails"), [("'2026-01-31'", False), ("'never'", True)])
def test_a_retype_is_judged_as_the_literal_would_be(tmp_path, literal, fails):
    edits = {"v.sql": VIEW.replace(", b", ", DATE(b) AS b")}
    status, _ = check(*sides(tmp_path, recurring(f"SELECT a FROM d.v WHERE b = {literal}"), edits))
    assert status == fails


@pytest.mark.parametrize(
    ("own", "ran"),
    [
        ("CREATE OR REPLACE TABLE d.u AS SELECT a, b FROM d.v", None),
        (
            "INSERT d.log (k) SELECT a FROM d.v WHERE b = @day",
            "INSERT p.d.log (k) SELECT a FROM p.d.v WHERE b = 'x'",
        ),
        ("SELECT a, b FROM d.v -- the daily look", "SELECT a, b FROM d.v"),
    ],
)
def test_the_runs_of_a_file_that_is_edited_with_the_drop_are_no_second_consumer(tmp_path, own, ran):
    fixed = own.replace(", b", "").replace(" WHERE b = @day", "")
    edits = DROP_B | {"own.sql": fixed}
    assert check(*sides(tmp_path, recurring(ran or own), edits, own=own)) == (0, [])


def test_another_job_that_adds_to_the_same_table_is_a_consumer(tmp_path):
    jobs = recurring("INSERT d.log (k) SELECT LENGTH(b) FROM d.v")
    assert check(*sides(tmp_path, jobs, DROP_B, own="INSERT d.log (k) SELECT a FROM d.v"))[0] == 1


def test_an_older_text_of_a_job_is_no_consumer(tmp_path):
    own = "INSERT d.log (k) SELECT a FROM d.v"
    jobs = recurring(own + " WHERE b > ''", [9, 8]) + recurring(own)
    assert check(*sides(tmp_path, jobs, DROP_B, own=own)) == (0, [])


def test_the_runs_of_a_dbt_model_and_of_a_scheduled_query(tmp_path):
    project = {
        "dbt/dbt_project.yml": "name: shop\nprofile: shop\n",
        "dbt/models/m.sql": "SELECT a FROM p.d.v",
        "scheduled_queries.json": json.dumps(
            [{"displayName": "s", "destinationDatasetId": "d",
              "params": {"query": "SELECT a FROM d.v", "destination_table_name_template": "s"}}]
        ),
    }  # fmt: skip
    mark = '/* {"app": "dbt", "node_id": "model.shop.m"} */ '
    jobs = recurring(mark + "CREATE OR REPLACE TABLE dev.m__dbt_tmp AS SELECT b FROM d.v")
    jobs += recurring(
        "SELECT b FROM d.v", into="p.d.s", labels={"data_source_id": "scheduled_query"}
    )
    base, head = sides(tmp_path, jobs, DROP_B)
    assert check(write(base, project), write(head, project)) == (0, [])


def test_an_export_that_git_lacks_or_that_is_renewed_describes_both_sides(tmp_path):
    jobs = recurring("SELECT b FROM d.v")
    base, head = sides(tmp_path, [job("SELECT 1")], DROP_B | {"jobs.json": lines(jobs)})
    assert check(base, head) == (1, ["fails"])
    (base / "jobs.json").unlink()
    assert check(base, head) == (1, ["fails"])


def test_the_server_knows_the_history(tmp_path, database, live_server):
    jobs = [*recurring("SELECT b FROM d.v", labels=STUDIO), job("SELECT b, a FROM d.v")]
    compile_folder(database, sides(tmp_path / "server", jobs, {})[0])
    base, head = states(tmp_path, BASE | {"nistor.toml": 'default_project = "p"'}, DROP_B)
    arguments = (base, head, "--server", live_server.url, "--format", "json")
    result = run_check(*arguments, NISTOR_TOKEN=live_server.token)
    answer = json.loads(result.stdout)
    assert (result.exit_code, answer["one_off_queries"]) == (1, 1)
    assert answer["affected_nodes"][0]["usage"].startswith("a Looker Studio report, 2 runs")
    assert "ann@" not in result.stdout


def test_a_job_that_makes_a_table_passes_a_drop_on_and_hides_none(tmp_path):
    columns = {"a": "INT64", "b": "STRING"}
    jobs = recurring("CREATE OR REPLACE TABLE d.u AS SELECT * FROM d.v")
    jobs += recurring("SELECT b FROM d.u")
    for name, edits in {
        "upstream": DROP_B,
        "declared": {"catalog.json": catalog(t=columns, u={"a": "INT64"})},
    }.items():
        files = BASE | {"catalog.json": catalog(t=columns, u=columns), "jobs.json": lines(jobs)}
        status, verdicts = check(*states(tmp_path / name, files | {"nistor.toml": CONFIG}, edits))
        assert (status, verdicts.count("fails")) == (1, 1), name


@pytest.mark.parametrize(("days", "status"), [([9, 8], 0), ([2, 1], 1)])
def test_a_model_that_its_project_has_deleted_counts_only_while_it_runs(tmp_path, days, status):
    project = {"dbt/dbt_project.yml": "name: shop\n", "dbt/models/m.sql": "SELECT a FROM p.d.v"}
    sql = '/* {"app": "dbt", "node_id": "model.shop.gone"} */ SELECT b FROM d.v'
    base, head = sides(tmp_path, [*recurring(sql, days), job("SELECT 1")], DROP_B)
    assert check(write(base, project), write(head, project))[0] == status


LOOKML = "view: v { sql_table_name: p.d.t ;; dimension: a {} dimension: f { sql: ${TABLE}.b ;; } }"


@pytest.mark.parametrize(
    ("sql", "lookml", "expected"),
    [
        ("SELECT v.b AS v_f FROM d.t AS v", LOOKML.replace(".b", ".z"), (0, [])),
        ("SELECT v.b AS v_f FROM d.t AS v", LOOKML, (1, ["fails"])),
        (
            "SELECT v.b AS v_f FROM d.t AS v",
            LOOKML.replace("f { sql: ${TABLE}.b ;; }", "z {}"),
            (1, ["fails"]),
        ),
        ("SELECT b, by_hand FROM d.t", LOOKML.replace(".b", ".z"), (1, ["fails"])),
    ],
    ids=["mended", "not mended", "its field goes", "not from this LookML"],
)
def test_a_job_from_looker_gives_way_to_the_lookml_that_is_mended(tmp_path, sql, lookml, expected):
    old, new = (catalog(t=dict.fromkeys(("a", name, "by_hand"), "STRING")) for name in "bz")
    jobs = lines(recurring(sql, labels={"looker-context-user_id": "7"}))
    files = {"nistor.toml": CONFIG, "jobs.json": jobs, "catalog.json": old, "v.view.lkml": LOOKML}
    assert check(*states(tmp_path, files, {"catalog.json": new, "v.view.lkml": lookml})) == expected
