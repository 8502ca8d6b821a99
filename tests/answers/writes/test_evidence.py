import csv
import io

import pytest
from click.testing import CliRunner

from nistor.cli.commands import impact as impact_command
from nistor.model import Asset
from nistor.operations.scheduler import Scheduler
from nistor.settings import Settings
from tests.ledger.entries import ON, at, data, load, query, send, stored, streamed, write
from tests.support import estate
from tests.support.operations import fetch, full, publish
from tests.support.waiting import eventually

ANCHOR = load("anchor", -600, "elsewhere")
STRUCTURE = ("id", "type", "name", "depth", "url", "owners")
ZERO = {"writes_since": 0, "rows_written": 0, "confirmed_from_origin": False, "took_in": "no"}
DAY = 1440


def impact(client, origin, minute=0):
    return fetch(client, f"nodes/{full(origin)}/impact", since=at(minute), max_depth=20)


def evidence(client, origin, minute=0):
    return {
        node["id"].removeprefix("p.d."): {k: v for k, v in node.items() if k not in STRUCTURE}
        for node in impact(client, origin, minute)["affected_nodes"]
    }


def took_in(client, origin):
    return {name: found.get("took_in") for name, found in evidence(client, origin).items()}


def test_each_table_tells_its_writes_since_and_other_nodes_tell_nothing(client, database):
    publish(database, "a sql:x b c dashboard:d", "a quiet")
    send(client, ANCHOR, write("early", -5, "b", "a", 1000), write("1", 5, "b", "other", 3))
    send(client, write("2", 9, "b", "a", 4), write("3", 20, "c", "b", 7))
    assert evidence(client, "a") == {
        "sql:x": {},
        "dashboard:d": {},
        "quiet": ZERO,
        "b": {
            "first_write_at": at(5),
            "writes_since": 2,
            "rows_written": 7,
            "confirmed_from_origin": True,
            "took_in": "confirmed",
        },
        "c": {
            "first_write_at": at(20),
            "writes_since": 1,
            "rows_written": 7,
            "confirmed_from_origin": False,
            "took_in": "confirmed",
        },
    }


def test_a_zero_needs_a_window_that_starts_after_the_earliest_entry(client, database):
    publish(database, "a b", "a quiet")
    assert evidence(client, "a") == {"b": {}, "quiet": {}}
    send(client, write("j", 10, "b", "a"))
    for minute in (0, 10):
        found = evidence(client, "a", minute)
        assert found["quiet"] == {}
        assert (found["b"]["writes_since"], found["b"]["may_be_short"]) == (1, ["older_window"])
    assert evidence(client, "a", 10.001) == {"b": ZERO, "quiet": ZERO}


def test_without_since_or_with_the_ledger_off_there_is_no_evidence(client, make_client, database):
    publish(database, "a b")
    send(client, ANCHOR, write("j", 10, "b", "a"))
    assert tuple(fetch(client, "nodes/p.d.a/impact")["affected_nodes"][0]) == STRUCTURE
    assert evidence(make_client(), "a") == {"b": {}}
    assert "LINEAGE_LEDGER_ENABLED" in impact(make_client(), "a")["window"]["note"]


def test_what_retention_trimmed_is_not_measured_even_after_a_late_old_event(client, database):
    publish(database, "a b")
    send(client, load("first", -30 * DAY, "a"), write("j", -10 * DAY, "b", "a"), ANCHOR)
    assert evidence(client, "a", -20 * DAY)["b"]["writes_since"] == 1
    with Scheduler(database, Settings(ledger_enabled=True, ledger_retention_days=5)):
        eventually(lambda: len(stored(database)) == 1)
    send(client, load("first", -30 * DAY, "a"))
    assert evidence(client, "a", -20 * DAY) == {"b": {}}
    assert evidence(client, "a") == {"b": ZERO}


def test_a_streamed_table_says_that_its_count_may_be_short(client, database):
    estate.publish(
        database,
        Asset("p.d.declared", "table", upstream=("p.d.a",), streamed=True),
        Asset("p.d.seen", "table", upstream=("p.d.a",)),
    )
    send(client, ANCHOR, streamed(-5, "seen", 3))
    doubtful = ZERO | {"took_in": "possible", "may_be_short": ["streamed"]}
    assert evidence(client, "a") == {"declared": doubtful, "seen": doubtful}


def test_a_write_without_a_count_is_not_zero_rows(client, database):
    publish(database, "a b")
    send(client, ANCHOR, query("j", 5, "b", "a"))
    found = evidence(client, "a")["b"]
    assert ("rows_written" in found, found["may_be_short"]) == (False, ["rows_unknown"])


@pytest.mark.parametrize("named", [{"views": "w"}, {"reads": "w"}])
def test_a_source_read_through_a_view_is_confirmed(client, database, named):
    edges = [("p.d.a", "p.d.v"), ("p.d.v", "p.d.w"), ("p.d.w", "p.d.b")]
    estate.publish_edges(database, edges, {"p.d.v": "view", "p.d.w": "view"})
    send(client, ANCHOR, write("j", 5, "b", **named))
    assert took_in(client, "a") == {"v": None, "w": None, "b": "confirmed"}
    assert all(evidence(client, origin)["b"]["confirmed_from_origin"] for origin in "avw")


def test_date_shards_count_for_their_family(client, database):
    publish(database, "a_* b_*")
    send(client, ANCHOR, *(write(d, 5, f"b_2026010{d}", f"a_2026010{d}") for d in "12"))
    found = evidence(client, "a_*")["b_*"]
    assert (found["writes_since"], found["confirmed_from_origin"]) == (2, True)


def test_data_spreads_only_forward_in_time_and_is_rebuilt_sources_first(client, database):
    publish(database, "a z m c", "a c", "z early", "z unknown", "a unrelated")
    send(client, ANCHOR, write("1", 1, "c", "a m"), write("2", 2, "early", "z"))
    send(client, write("3", 3, "z", "a"), write("4", 4, "m", "z"), data("5", 5, "unknown", 1))
    send(client, write("6", 6, "unrelated", "other"))
    assert took_in(client, "a") == {
        **dict.fromkeys("zmc", "confirmed"),
        "unknown": "possible",
        "early": "no",
        "unrelated": "no",
    }
    assert impact(client, "a")["rebuild_order"] == ["p.d.z", "p.d.m", "p.d.c", "p.d.unknown"]


@pytest.mark.parametrize("cut", [{"max_depth": 1}, {"exclude_patterns": "far"}, {"max_nodes": 2}])
def test_data_is_followed_through_tables_that_the_answer_leaves_out(client, database, cut):
    publish(database, "a b far c", "a c")
    send(client, ANCHOR, write("1", 1, "b", "a"), data("2", 2, "far", 1), write("3", 3, "c", "far"))
    found = fetch(client, "nodes/p.d.a/impact", since=at(0), **cut)
    assert [node["took_in"] for node in found["affected_nodes"]] == ["confirmed", "possible"]
    assert found["rebuild_order"] == ["p.d.b", "p.d.c"]


def test_data_is_followed_through_staging_tables_that_the_graph_lacks(client, database):
    publish(database, "a dbt:b b", "a dbt:c c", "a dbt:d d", "loaded d")
    send(client, ANCHOR, write("1", 1, "b__dbt_tmp", "a"), write("2", 2, "b", "b__dbt_tmp"))
    send(client, load("3", 3, "c_stage"), write("4", 4, "c", "c_stage"))
    send(client, load("5", 5, "loaded"), write("6", 6, "d", "loaded"))
    found = took_in(client, "a")
    assert [found[name] for name in "bcd"] == ["confirmed", "possible", "no"]


def test_a_wildcard_shows_its_tables_as_a_view_does(client, database):
    tables = (estate.table(f"p.d.sales_{area}", x="INT64") for area in ("eu", "us"))
    estate.publish(database, *tables, b="CREATE TABLE p.d.b AS SELECT x FROM `p.d.sales_*`")
    send(client, ANCHOR, write("1", 1, "sales_eu"), write("2", 2, "b", "sales_*"))
    found = evidence(client, "sales_eu")
    assert found["sales_*"] == {}
    assert (found["b"]["took_in"], found["b"]["confirmed_from_origin"]) == ("confirmed", True)


def test_writes_to_an_ordinary_hidden_dataset_are_recorded(client, database):
    estate.publish_edges(database, [("p.d.a", "p._work.t"), ("p._work.t", "p.d.b")])
    send(client, ANCHOR, write("1", 1, "p._work.t", "a"), write("2", 2, "b", "p._work.t"))
    assert evidence(client, "a")["p._work.t"]["writes_since"] == 1
    assert took_in(client, "a") == {"p._work.t": "confirmed", "b": "confirmed"}


def test_a_hidden_table_without_recorded_writes_is_not_cleared(client, database):
    estate.publish_edges(database, [("p.d.a", "p._work.t"), ("p._work.t", "p.d.b")])
    send(client, ANCHOR, write("2", 2, "b", "p._work.t"))
    found = evidence(client, "a")
    assert (found["p._work.t"], found["b"]["took_in"]) == ({}, "possible")


def test_a_view_as_origin_need_not_be_named_by_a_write(client, database):
    estate.publish_edges(database, [("p.d.a", "p.d.v"), ("p.d.v", "p.d.b")], {"p.d.v": "view"})
    send(client, ANCHOR, write("1", 1, "b", "a"))
    assert took_in(client, "v") == {"b": "possible"}


def test_a_circle_is_rebuilt_before_what_it_feeds(client, database):
    publish(database, "a b c b", "c d")
    send(
        client, ANCHOR, write("1", 1, "b", "a c"), write("2", 2, "c", "b"), write("3", 3, "d", "c")
    )
    assert impact(client, "a")["rebuild_order"] == ["p.d.b", "p.d.c", "p.d.d"]


def test_a_temp_table_or_a_script_as_origin_makes_it_possible(client, database):
    publish(database, "a sql:x b")
    send(client, ANCHOR, write("1", 1, "b", "p._script1.temp"))
    assert took_in(client, "a")["b"] == took_in(client, "sql:x")["b"] == "possible"


@pytest.mark.parametrize(
    ("since", "status"),
    [("2026-01-31", 200), ("2026-01-31T09:00:00+01:00", 200), ("0001-01-01", 200), ("soon", 400)],
)
def test_since_is_a_time(client, database, since, status):
    publish(database, "a b")
    assert client.get(f"/api/v1/nodes/p.d.a/impact?since={since}").status_code == status


def test_csv_and_the_command_show_the_evidence(make_live_server, client, database, env):
    publish(database, "a b dashboard:d")
    send(client, ANCHOR, write("j", 5, "b", "a"))
    text = client.get("/api/v1/nodes/p.d.a/impact", params={"since": at(0), "format": "csv"}).text
    rows = list(csv.DictReader(io.StringIO(text)))
    assert [(row["writes_since"], row["rebuild_step"]) for row in rows] == [("1", "1"), ("", "")]
    server = make_live_server(**ON)
    for more in ([], ["--server", server.url]):
        call = ["p.d.a", "--since", at(0), *more]
        variables = env | ON | {"NISTOR_TOKEN": server.token}
        output = CliRunner().invoke(impact_command.command, call, env=variables).output
        assert "writes: 1, rows: 10" in output
        assert "rebuild  1. p.d.b" in output
