import shutil
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nistor.errors import SourceError
from nistor.estate import digest
from nistor.model import Report
from tests.support.database import clear
from tests.support.estate import Fixed, compile_sources, dump, publish, report_of, table

RAW = table("p.d.raw", a="INT64", b="INT64")
CHAIN = {
    "one": "CREATE VIEW p.d.one AS SELECT * FROM p.d.raw",
    "two": "CREATE VIEW p.d.two AS SELECT a FROM p.d.one",
    "three": "CREATE VIEW p.d.three AS SELECT * FROM p.d.two",
}


def impact(client, node="p.d.raw"):
    return client.get(f"/api/v1/nodes/{node}/impact").json()


def reached(answer):
    return {node["id"] for node in answer["affected_nodes"]}


def test_a_run_with_no_change_parses_and_writes_nothing(database):
    first, second = publish(database, RAW, **CHAIN), publish(database, RAW, **CHAIN)
    assert (first.scripts_parsed, first.added.assets.count, first.added.columns.count) == (3, 4, 6)
    assert (second.scripts_parsed, second.assets_written, second.published) == (0, 0, False)
    assert second.generation == first.generation


def test_a_schema_change_is_parsed_only_as_far_as_it_reaches(database):
    publish(database, RAW, **CHAIN)
    run = publish(database, table("p.d.raw", a="INT64"), **CHAIN)
    assert (run.scripts_parsed, run.assets_written) == (2, 2)
    assert sorted(run.removed.columns.ids) == ["p.d.one#b", "p.d.raw#b"]
    assert run.removed.column_edges.ids == ["p.d.raw#b -> p.d.one#b"]


def test_a_failed_source_retires_nothing_and_is_a_blind_spot(database, client):
    publish(database, RAW, **CHAIN)
    run = compile_sources(database, Fixed(SourceError("the service is away")))
    answer = impact(client)
    assert (run.status, run.removed.assets.count, len(reached(answer))) == ("partial", 0, 3)
    assert [(spot["kind"], spot["source"]) for spot in answer["blind_spots"]] == [
        ("stale_source", "fixed")
    ]
    assert client.get("/api/v1/nodes/p.d.two").json()["stale"]
    assert not compile_sources(database, Fixed(SourceError("the service is away"))).published
    publish(database, RAW, **CHAIN)
    assert impact(client)["blind_spots"] == []


def test_an_unexpected_error_is_not_quoted(database):
    run = compile_sources(database, Fixed(KeyError("password=hunter2")))
    assert run.sources[0].error == "unexpected KeyError"


def test_a_partial_answer_keeps_only_what_it_could_not_see(database):
    publish(database, table("p.seen.t", a="INT64"), table("p.hidden.t", a="INT64"))
    run = compile_sources(database, Fixed(Report(unread=("p.hidden.",))))
    assert run.removed.assets.ids == ["p.seen.t"]


def test_a_source_that_is_taken_out_loses_what_it_held(database):
    compile_sources(database, Fixed(report_of(RAW), "a"), Fixed(report_of(table("p.d.b")), "b"))
    assert compile_sources(database, Fixed(report_of(RAW), "a")).removed.assets.ids == ["p.d.b"]


def test_a_file_that_stops_parsing_keeps_its_edges_flagged(database, client):
    publish(database, RAW, **CHAIN)
    for _ in range(2):
        publish(database, RAW, **CHAIN | {"two": "-- oops\nCREATE VIEW p.d.two AS SELEC a FRM"})
        answer = impact(client)
        assert reached(answer) == {"p.d.one", "p.d.two", "p.d.three"}
        assert {"code": "syntax_error", "file": "two.sql", "line": 2}.items() <= answer[
            "blind_spots"
        ][0].items()
    assert client.get("/api/v1/lineage/coverage").json()["scripts_with_gaps"] == 1


def test_a_file_that_never_parsed_still_shows_as_a_reader(database, client):
    publish(database, RAW, bad="INSERT p.d.out SELECT a +* ) FROM p.d.raw")
    answer = impact(client)
    assert reached(answer) == {"sql:bad.sql", "p.d.out"}
    assert answer["blind_spots"][0]["node_id"] == "sql:bad.sql"


@pytest.mark.parametrize("sql", ["{{ rollup('raw') }}", CHAIN["one"] + ";\n{{ rollup('raw') }}"])
def test_unreadable_sql_that_names_no_table_is_a_blind_spot_everywhere(database, client, sql):
    publish(database, RAW, table("p.d.other", a="INT64"), macro=sql)
    for route in (
        "nodes/p.d.other/impact",
        "nodes/p.d.other/column_impact?column_name=a",
        "lineage/erd/p.d.other",
    ):
        spots = client.get(f"/api/v1/{route}").json()["blind_spots"]
        assert [(spot["kind"], spot["file"]) for spot in spots] == [("unread_sql", "macro.sql")]


@pytest.mark.parametrize("view_file", ["a", "c"])
def test_a_table_definition_is_edited_whose_name_is_also_a_view(database, view_file):
    raw = table("p.d.raw", a="INT64", b="INT64")
    view = {view_file: "CREATE VIEW p.d.x AS SELECT a FROM p.d.raw"}
    publish(database, raw, **view, b="CREATE TABLE p.d.x AS SELECT a FROM p.d.raw")
    edited = view | {"b": "CREATE TABLE p.d.x AS SELECT b AS a FROM p.d.raw"}
    publish(database, raw, **edited)
    incremental = dump(database)
    clear(database)
    publish(database, raw, **edited)
    assert incremental == dump(database)


def test_an_upgrade_of_any_module_drops_cached_results(tmp_path, monkeypatch):
    package = Path(digest.__file__).parents[1]
    copy = shutil.copytree(package, tmp_path / "nistor", ignore=shutil.ignore_patterns("*.pyc"))
    monkeypatch.setattr(digest, "__file__", copy / "estate/digest.py")
    versions = {digest.code_version.__wrapped__()}
    for module in ("ids.py", "model.py"):
        (copy / module).write_text("# another release")
        versions.add(digest.code_version.__wrapped__())
    assert len(versions) == 3


_names = st.sampled_from(["p.d.t0", "p.d.t1", "p.d.t2", "p.d.t3", "p.d.t_20260101", "`p.d.t*`"])
_targets = st.sampled_from(["p.d.t0", "p.d.t1", "p.d.t2", "p.d.t3"])
_queries = st.builds(
    "SELECT {} FROM {} {}".format,
    st.sampled_from(["*", "a", "A, b", "b AS a, s", "s.*", "p.d.f(a, b) AS b", "* EXCEPT (a)"]),
    _names,
    st.sampled_from(["", "WHERE b > 0"]),
)
_statements = st.one_of(
    st.builds("CREATE OR REPLACE VIEW {} AS {}".format, _targets, _queries),
    st.builds("CREATE OR REPLACE TABLE {} AS {}".format, _targets, _queries),
    st.builds("CREATE TABLE IF NOT EXISTS {} AS {}".format, _targets, _queries),
    st.builds("INSERT {} {}".format, _targets, _queries),
    st.builds("ALTER TABLE {} ADD COLUMN z INT64".format, _targets),
    st.builds("CREATE FUNCTION p.d.f(x INT64, y INT64) AS ({})".format, st.sampled_from("xy")),
    _queries,
)
_columns = st.sampled_from(
    [{"a": "INT64"}, {"b": "INT64", "A": "INT64"}, {"a": "INT64", "s": "STRUCT<b INT64, c INT64>"}]
)
_edits = st.one_of(
    st.tuples(
        st.sampled_from("vwxyz"),
        st.none() | st.lists(_statements, min_size=1, max_size=2).map(";\n".join),
    ),
    st.tuples(_targets | st.just("p.d.t_*"), st.none() | _columns),
)


@settings(max_examples=20)
@given(st.lists(st.lists(_edits, min_size=2, max_size=5), min_size=2, max_size=5))
def test_any_series_of_edits_gives_the_graph_of_one_fresh_compile(shared_database, rounds):
    def compile_state():
        tables = [table(key, **value) for key, value in state.items() if isinstance(value, dict)]
        scripts = {key: value for key, value in state.items() if isinstance(value, str)}
        return publish(shared_database, *tables, **scripts).coverage, dump(shared_database)

    state = {}
    clear(shared_database)
    for edits in rounds:
        state |= dict(edits)
        stepwise = compile_state()
    clear(shared_database)
    assert compile_state() == stepwise
