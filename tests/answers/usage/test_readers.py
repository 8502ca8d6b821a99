"""The assets among a field's readers, readers as of a time, and misquoted values."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from click.testing import CliRunner

from nistor.cli.main import main
from nistor.compiler import usage_history
from nistor.compiler.lease import Lease
from tests.answers.usage.support import VIEWS, dump_stored_bytes, unused_of
from tests.history.support import now
from tests.support.jobs import job, recurring

READERS = "/nodes/p.d.t/readers"


def test_readers_include_the_views_jobs_and_dashboards_that_use_a_field(publish, get, env):
    files = VIEWS | {
        "copy.sql": "CREATE TABLE d.copy AS SELECT y FROM d.w",
        "t.view.lkml": "view: t { sql_table_name: p.d.t ;; dimension: a {} dimension: c {} }",
        "m.model.lkml": 'include: "*.view" explore: t {}',
        "d.dashboard.lookml": "- dashboard: d\n  elements:\n"
        "  - {name: e, model: m, explore: t, fields: [t.c]}",
    }
    declared = '[[assets]]\nid = "dashboard:x"\nreads = { "d.w" = ["x"] }\n'
    publish([job("SELECT 1")], files, declared)

    def list_asset_types(column):
        assets = get(READERS, column_name=column)["assets"]
        return {asset["id"] if "look" not in asset["id"] else asset["type"] for asset in assets}

    views = {"p.d.v", "p.d.w"}
    assert list_asset_types("a") - {"explore"} == views | {"dashboard:x", "lookml_view"}
    assert list_asset_types("b") == views | {"dashboard:x", "sql:copy.sql"}
    assert list_asset_types("c") - {"explore"} == views | {
        "sql:copy.sql",
        "lookml_view",
        "dashboard",
    }
    assert list_asset_types("items") == set()
    output = CliRunner(env=env).invoke(main, ["readers", "p.d.t", "--column", "a"]).stdout
    assert "asset    dashboard:x  (dashboard)\n         a, b\n" in output


@pytest.fixture
def times(publish):
    """The time after each of three compiles. The second and third add jobs and edit a view."""
    jobs = recurring("SELECT x FROM d.v")
    publish(jobs, VIEWS)
    first = now()
    jobs += [job("SELECT x FROM d.v"), job("SELECT c FROM d.t", user="bob@x")]
    publish(jobs, {"v.sql": "CREATE VIEW d.v AS SELECT c AS x FROM d.t"})
    second = now()
    publish([*jobs, job("SELECT x FROM d.v")], {"late.py": "'p.d.t'"})
    return first, second, now()


def list_readers(get, as_of):
    readers = get(READERS, as_of=as_of)["readers"]
    return [(reader["principal"][:3], reader["runs"], reader["columns"]) for reader in readers]


def test_readers_and_changes_as_of_a_time_are_those_of_that_time(times, get, client, env):
    assert [list_readers(get, time) for time in times] == [
        [("ann", 2, ["a", "b"])],
        [("ann", 3, ["c"]), ("bob", 1, ["c"])],
        [("ann", 4, ["c"]), ("bob", 1, ["c"])],
    ]
    assert [len(get(READERS, as_of=time)["files"]) for time in times] == [0, 0, 1]
    changes = [get("/nodes/p.d.w/changes", as_of=t, upstream=True, column_name="x") for t in times]
    assert [bool(answer["changes"]) for answer in changes] == [False, True, True]
    arguments = ["readers", "p.d.t", "--as-of", times[0], "--format", "json"]
    assert json.loads(CliRunner(env=env).invoke(main, arguments).stdout)["runs"] == 2
    tomorrow = (datetime.now(UTC) + timedelta(1)).isoformat()
    for path in (READERS, "/nodes/p.d.t/changes", "/nodes/p.d.t"):
        response = client.get(f"/api/v1{path}", params={"as_of": tomorrow})
        assert (response.status_code, "in the future" in response.text) == (400, True)


def test_old_usage_is_merged_by_day_and_then_deleted(times, get, database, monkeypatch):
    monkeypatch.setattr(usage_history, "_MERGE_AGE", timedelta())
    with Lease.acquire(database, 30) as lease:
        usage_history.compact_steps(lease, 90)
        assert len(database.read("usage/step_keys", name="usage_steps")[0]["keys"]) <= 2
        assert list_readers(get, times[2])[0] == ("ann", 4, ["c"])
        usage_history.compact_steps(lease, 0)
    answer = get(READERS, as_of=times[0])
    assert (answer["readers"], answer["blind_spots"][0]["kind"]) == ([], "before_history")


def test_misquoted_text_is_not_stored_unless_it_resolves_as_a_name(publish, get, database):
    texts = [
        "SELECT a FROM d.t WHERE b = \u201chush\u201d",
        "SELECT \u2018hush hush\u2019, \u201cO'hush\u201d, a FROM d.t",
        "SELECT a FROM d.t WHERE b = \u201chush",
        "SELECT a FROM d.t WHERE b = `hush`",
        "SELECT `hush@hush.example` AS k, a FROM d.t WHERE b IN (`hush 1`, `hush 2`)",
        "SELECT `Hush` FROM d.no_schema WHERE x = `hush hush`",
        "EXECUTE IMMEDIATE 'SELECT a FROM d.t WHERE b = `hush`'",
        "SELECT `A` AS `Total Sales` FROM `p.d.named` WHERE `b` = `c` ORDER BY `Total Sales`",
    ]
    jobs = [each for text in texts for each in recurring(text)]
    publish(jobs, named={"a": "INT64", "b": "STRING", "c": "STRING", "spare": "STRING"})
    assert b"hush" not in dump_stored_bytes(database).lower()
    assert get(READERS)["runs"] == 12
    assert get("/nodes/p.d.named/readers")["readers"][0]["columns"] == ["a", "b", "c"]
    assert unused_of(get, "p.d.named") == {"spare"}
    (reader,) = get("/nodes/p.d.no_schema/readers", column_name="any")["readers"]
    assert not reader["columns_complete"]
