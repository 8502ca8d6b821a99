import csv
import io

import pytest
from click.testing import CliRunner
from msgspec import structs

from nistor.answers.impact.column import column_impact
from nistor.cli.main import main
from nistor.impact import simulate
from nistor.impact.field_change import FieldChange
from nistor.model import Asset, ColumnLink
from tests.support.estate import publish, table

RAW = table("p.d.raw", a="INT64", s="STRUCT<f STRING, g STRING>")


@pytest.fixture
def ask(client):
    def call(column, node="p.d.raw", **params):
        url = f"/api/v1/nodes/{node}/column_impact"
        response = client.get(url, params={"column_name": column, **params})
        assert response.status_code == 200, response.text
        return response.json()

    return call


def verdicts(answer):
    return {node["id"]: node["verdict"] for node in answer["affected_nodes"]}


def test_evidence_has_file_line_clause_and_owners(database, ask):
    owned = Asset("p.d.v", "view", owners=("@sales",))
    publish(database, RAW, owned, v="CREATE VIEW p.d.v AS\nSELECT a FROM p.d.raw\nWHERE s.f = 'x'")
    (node,) = ask("S.F")["affected_nodes"]
    (evidence,) = node["evidence"]
    assert (node["verdict"], node["owners"]) == ("fails", ["@sales"])
    assert (evidence["file"], evidence["line"], evidence["clause"]) == ("v.sql", 3, "where")


def test_a_reader_that_cannot_be_judged_is_unknown_with_all_that_it_feeds(database, ask):
    board = Asset("dash:board", "dashboard", upstream=("p.d.raw",))
    publish(database, RAW, board, bad="INSERT p.d.out SELECT ) a FROM p.d.raw")
    answer = ask("s.g")
    assert verdicts(answer) == dict.fromkeys(["dash:board", "sql:bad.sql", "p.d.out"], "unknown")
    assert [spot["file"] for spot in answer["blind_spots"]] == ["bad.sql"]


def test_a_dashboard_behind_a_view_is_blocked_unknown_or_safe_as_the_view_is(database, ask):
    boards = [Asset(f"dash:{v}", "dashboard", upstream=(f"p.d.{v}",)) for v in ("f", "g", "s")]
    publish(
        database,
        RAW,
        *boards,
        f="CREATE VIEW p.d.f AS SELECT s.f FROM p.d.raw",
        g="CREATE VIEW p.d.g AS SELECT s.g FROM p.d.raw",
        s="CREATE VIEW p.d.s AS SELECT s FROM p.d.raw",
    )
    assert verdicts(ask("s.f")) == {
        "p.d.f": "fails",
        "dash:f": "blocked",
        "p.d.s": "changes",
        "dash:s": "unknown",
    }


def test_a_job_without_sql_is_judged_by_the_lineage_that_it_reports(database, ask):
    job = Asset("job:spark", "job", upstream=("p.d.raw",), downstream=("p.d.out",))
    link = ColumnLink("p.d.raw", "a", "p.d.out", "b")
    publish(database, RAW, structs.replace(job, column_links=(link,)))
    assert verdicts(ask("a")) == {"job:spark": "fails", "p.d.out": "blocked"}
    assert verdicts(ask("a", change="values")) == {"job:spark": "changes", "p.d.out": "changes"}
    assert verdicts(ask("s")) == {}


def test_a_field_of_a_table_with_no_schema(database, ask):
    publish(
        database,
        names="CREATE VIEW p.d.names AS SELECT x FROM p.d.raw",
        other="CREATE VIEW p.d.other AS SELECT y FROM p.d.raw",
        star="CREATE VIEW p.d.star AS SELECT * FROM p.d.raw",
        vague="CREATE VIEW p.d.vague AS SELECT x FROM p.d.raw, p.d.second",
    )
    assert verdicts(ask("x")) == {
        "p.d.names": "fails",
        "p.d.star": "unknown",
        "p.d.vague": "unknown",
    }


def test_a_fault_that_is_there_already_is_not_blamed_on_the_change(database, ask):
    publish(database, RAW, v="CREATE VIEW p.d.v AS SELECT missing, s FROM p.d.raw")
    assert verdicts(ask("s.f")) == {"p.d.v": "changes"}


def test_a_struct_that_no_longer_fits_its_target_fails(database, ask):
    target = table("p.d.kept", s="STRUCT<f STRING, g STRING>")
    publish(database, RAW, target, load="INSERT p.d.kept (s) SELECT s FROM p.d.raw")
    assert verdicts(ask("s.f")) == {"sql:load.sql": "fails", "p.d.kept": "blocked"}


def test_a_failing_writer_does_not_block_the_readers_of_other_columns(database, ask):
    publish(
        database,
        RAW,
        load="INSERT p.d.raw (a) VALUES (1)",
        v="CREATE VIEW p.d.v AS SELECT s FROM p.d.raw",
    )
    assert verdicts(ask("a")) == {"sql:load.sql": "fails"}


def test_only_the_flow_that_uses_the_field_is_listed(database, ask):
    publish(
        database,
        RAW,
        two="""CREATE TABLE p.d.x AS SELECT a FROM p.d.raw;
               CREATE TABLE p.d.y AS SELECT s.f FROM p.d.raw""",
    )
    assert verdicts(ask("a")) == {"sql:two.sql@p.d.x": "fails", "p.d.x": "blocked"}


def test_a_new_type_fails_where_it_cannot_fit_and_changes_the_rest(database, ask):
    publish(
        database,
        RAW,
        table("p.d.typed", n="NUMERIC"),
        load="INSERT p.d.typed SELECT a FROM p.d.raw",
        v="CREATE VIEW p.d.v AS SELECT a FROM p.d.raw",
    )
    assert verdicts(ask("a", change="retype"))["sql:load.sql"] == "fails"
    widened = verdicts(ask("a", change="retype", new_type="numeric"))
    assert widened == dict.fromkeys(["sql:load.sql", "p.d.typed", "p.d.v"], "changes")


def test_a_new_name_can_clash_in_sql_that_never_used_the_old_one(database, ask):
    other = table("p.d.other", b="INT64")
    publish(database, RAW, other, v="CREATE VIEW p.d.v AS SELECT b FROM p.d.raw, p.d.other")
    assert verdicts(ask("a", change="rename")) == {}
    assert verdicts(ask("a", change="rename", new_name="b")) == {"p.d.v": "fails"}


def test_a_field_used_inside_a_function_of_another_file(database, ask):
    publish(
        database,
        RAW,
        f="CREATE FUNCTION p.d.f_of(x ANY TYPE) AS (x.f)",
        v="CREATE VIEW p.d.v AS SELECT p.d.f_of(s) AS f FROM p.d.raw",
    )
    assert (verdicts(ask("s.f")), verdicts(ask("s.g"))) == ({"p.d.v": "fails"}, {})


def test_a_shards_field_reaches_the_readers_of_its_wildcard(database, ask):
    shard = table("p.d.log_eu", a="INT64", b="INT64")
    publish(database, shard, v="CREATE VIEW p.d.v AS SELECT a FROM `p.d.log_*`")
    assert verdicts(ask("a", "p.d.log_eu")) == {"p.d.v": "fails", "p.d.log_*": "changes"}


def test_past_the_limit_consumers_are_unknown_and_not_safe(database, ask, monkeypatch):
    monkeypatch.setattr(simulate, "MAX_READINGS", 1)
    publish(database, RAW, **{n: f"CREATE VIEW p.d.{n} AS SELECT a FROM p.d.raw" for n in "xy"})
    answer = ask("a")
    assert verdicts(answer) == {"p.d.x": "fails", "p.d.y": "unknown"}
    assert answer["blind_spots"][0]["kind"] == "size_limit"


@pytest.mark.parametrize(
    ("params", "status"),
    [
        ({"column_name": "nope"}, 404),
        ({"column_name": "a", "change": "melt"}, 400),
        ({"column_name": "a", "change": "retype", "new_type": "STRUCT<"}, 400),
        ({"column_name": "a", "new_name": "b"}, 400),
        ({}, 400),
    ],
)
def test_bad_questions_are_refused(database, client, params, status):
    publish(database, RAW)
    assert client.get("/api/v1/nodes/p.d.raw/column_impact", params=params).status_code == status


def test_verdicts_as_csv_mermaid_and_in_the_terminal(database, client, env, live_server):
    owned = Asset("p.d.v", "view", owners=("=cmd()",))
    publish(database, RAW, owned, v="CREATE VIEW p.d.v AS SELECT a FROM p.d.raw")
    url = "/api/v1/nodes/p.d.raw/column_impact?column_name=a&format="
    (row,) = csv.DictReader(io.StringIO(client.get(url + "csv").text))
    assert (row["id"], row["verdict"], row["owners"]) == ("p.d.v", "fails", "'=cmd()")
    assert "n0 --> n1" in client.get(url + "mermaid").text

    env |= {"NISTOR_TOKEN": live_server.token}
    for where in ([], ["--server", live_server.url]):
        field = CliRunner(env=env).invoke(main, ["impact", "p.d.raw", "--column", "a", *where])
        assert "fails    p.d.v" in field.stdout
        assert "v.sql:1" in field.stdout
        node = CliRunner(env=env).invoke(main, ["impact", "p.d.raw", *where])
        assert node.stdout.endswith("1 affected, tier low\n")


@pytest.mark.parametrize("unknown", ["p.d.mystery", "p.d.mystery, p.d.riddle"])
def test_a_lost_name_is_not_assumed_to_be_in_a_table_of_unknown_schema(database, ask, unknown):
    publish(database, RAW, v=f"CREATE VIEW p.d.v AS SELECT s FROM p.d.raw, {unknown} WHERE a > 0")
    assert verdicts(ask("a")) == verdicts(ask("s")) == {"p.d.v": "fails"}


def test_a_struct_that_goes_into_an_unknown_function_cannot_be_judged(database, ask):
    publish(database, RAW, v="CREATE VIEW p.d.v AS SELECT p.lib.tidy(s) AS t FROM p.d.raw")
    assert verdicts(ask("s.f")) == {"p.d.v": "unknown"}


def test_a_procedure_that_nothing_calls_is_a_blind_spot_of_its_tables(database, ask, client):
    procedure = "CREATE PROCEDURE p.d.load() BEGIN INSERT p.d.out SELECT a FROM p.d.raw; END"
    publish(database, RAW, load=procedure)
    for answer in (ask("a"), client.get("/api/v1/nodes/p.d.raw/impact").json()):
        assert [(s["code"], s["file"]) for s in answer["blind_spots"]] == [
            ("uncalled_routine", "load.sql")
        ]
    for scripts in (
        {"load": procedure, "run": "CALL p.d.load()"},
        {"run": f"{procedure}; CALL p.d.load()"},
    ):
        publish(database, RAW, **scripts)
        answer = ask("a")
        assert (verdicts(answer)["sql:run.sql"], answer["blind_spots"]) == ("fails", [])


def test_a_retype_is_judged_where_types_are_not_known_and_where_nothing_is_written(database):
    publish(
        database,
        table("p.d.t", id="INT64", x="INT64"),
        asserts="ASSERT (SELECT SUM(x) FROM p.d.t) > 0",
        calls="SELECT p.d.unheard_of(x) AS y FROM p.d.t",
        compares="SELECT id FROM p.d.t WHERE x = @wanted AND id = @wanted",
        guesses="SELECT x + 1 AS y FROM p.d.unlisted",
    )

    def verdicts(node):
        answer = column_impact(database, FieldChange(node, "x", "retype", new_type="STRING"))
        return {found.name: found.verdict for found in answer.affected_nodes}

    expected = {"asserts.sql": "fails", "calls.sql": "unknown", "compares.sql": "fails"}
    assert verdicts("p.d.t") == expected
    assert verdicts("p.d.unlisted") == {"guesses.sql": "unknown"}
