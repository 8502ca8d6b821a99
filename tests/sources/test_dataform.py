import shutil

import pytest

from nistor.demo import SHOP
from nistor.errors import SourceError
from nistor.sources.load import load_workspace
from tests.sources import fakes
from tests.sources.fakes import REPOSITORY, target
from tests.sources.reading import by_id, faults, read_all, statement_at

INCREMENTAL = {
    "type": "incremental",
    "target": target("t"),
    "fileName": "definitions/t.sqlx",
    "preOps": ["DECLARE since DATE;\n"],
    "query": "\n\nSELECT a\nFROM `shop.raw.s` -- all of it",
    "incrementalPreOps": ["DECLARE since DATE DEFAULT CURRENT_DATE()"],
    "incrementalQuery": "SELECT a FROM `shop.raw.s` WHERE day > since",
    "postOps": ["DELETE FROM `shop.marts.t` WHERE a IS NULL"],
    "dependencyTargets": [target("s", "raw"), target("setup")],
    "uniqueKey": ["a"],
}
PROJECT = {
    "tables": [INCREMENTAL],
    "operations": [{"target": target("setup"), "queries": ["SELECT 1", "SELECT 2"]}],
    "declarations": [{"target": target("s", "raw")}],
    "notebooks": [{"target": target("study")}],
}


@pytest.fixture
def shop(tmp_path):
    return shutil.copytree(SHOP / "dataform", tmp_path / "dataform")


def test_both_forms_of_an_incremental_table_write_it(write):
    report = read_all(write({"out.json": PROJECT}))
    script = by_id(report.scripts)["dataform:shop.marts.t"]
    assert [(o.table, o.mode, statement_at(script, o)) for o in script.outputs] == [
        ("shop.marts.t", "append", "SELECT a"),
        ("shop.marts.t", "append", "SELECT a FROM `shop.raw.s` WHERE day > since"),
    ]
    assert "-- all of it\n;\nDELETE" in script.sql
    assert (script.file, script.verbatim) == ("definitions/t.sqlx", False)
    assert by_id(report.assets)["shop.marts.t"].primary_key == ("a",)


def test_an_operation_without_output_is_no_table(write):
    report = read_all(write({"out.json": PROJECT}))
    assert set(by_id(report.assets)) == {"shop.marts.t", "shop.raw.s"}
    assert by_id(report.scripts)["dataform:shop.marts.t"].depends_on == ("shop.raw.s",)


def test_a_notebook_is_kept_as_unread(write):
    script = by_id(read_all(write({"out.json": PROJECT})).scripts)["dataform:shop.marts.study"]
    assert [problem.code for problem in script.problems] == ["unsupported"]


def test_canonical_names_undo_a_development_suffix(write):
    query = "SELECT * FROM `shop.marts_dev.x_a`, marts_dev.outside, `shop.raw.s`"
    tables = [
        {"target": target(f"x_{n}", "marts_dev"), "canonicalTarget": target(n), "query": query}
        for n in "ab"
    ]
    root = write({"out.json": {"tables": tables, "projectConfig": {"defaultDatabase": "shop"}}})
    plain, canonical = (read_all(root, canonical=flag).scripts[1] for flag in (False, True))
    assert plain.id == canonical.id == "dataform:shop.marts.b"
    assert (plain.outputs[0].table, canonical.outputs[0].table) == (
        "shop.marts_dev.x_b",
        "shop.marts.b",
    )
    assert canonical.sql.startswith(
        "SELECT * FROM `shop.marts.a`, `shop.marts.outside`, `shop.raw.s`"
    )


def test_a_compile_error_retires_nothing(write):
    errors = {"compilationErrors": [{"fileName": "definitions/u.sqlx", "message": "no such ref"}]}
    report = read_all(
        write({"flows/dataform.json": {}, "flows/out.json": PROJECT | {"graphErrors": errors}})
    )
    assert [(p.code, p.file) for p in report.problems] == [
        ("compile_error", "flows/definitions/u.sqlx")
    ]
    assert report.unread == ("",)


def test_the_source_outlives_a_half_written_output(shop):
    (shop / "compiled.json").write_text("")
    workspace = load_workspace(shop)
    assert workspace.sources[0].name == "dataform"
    with pytest.raises(SourceError, match=r"compiled\.json:1: .* the file is empty"):
        workspace.sources[0].read(None)


def test_lines_before_the_json_are_passed_over(shop):
    clean = read_all(shop)
    output = shop / "compiled.json"
    output.write_text("added 1 package\n" + output.read_text(), "utf-16")
    assert read_all(shop) == clean


@pytest.mark.parametrize(
    ("old", "new", "is_stale"),
    [
        ("  MAX(customer_id) AS customer_id,\n", "", True),
        ("GROUP BY session_id", "GROUP BY session_id, day", True),
        ("\n", "\r\n\r\n", False),
        ("One row", "A {row}", False),
    ],
)
def test_an_edit_since_the_compile_is_noticed(shop, old, new, is_stale):
    file = shop / "definitions/sessions.sqlx"
    file.write_text(file.read_text().replace(old, new))
    stale = [problem.file for problem in load_workspace(shop).uncompiled]
    assert stale == (["definitions/sessions.sqlx"] if is_stale else [])


def test_a_renamed_file_is_noticed_under_both_names(shop):
    (shop / "definitions/sessions.sqlx").rename(shop / "definitions/visits.sqlx")
    stale = {problem.file for problem in load_workspace(shop).uncompiled}
    assert stale == {"definitions/sessions.sqlx", "definitions/visits.sqlx"}


def test_the_api_and_the_cli_give_the_same_script(write, server, remote):
    from_file = read_all(write({"out.json": {"tables": [INCREMENTAL]}}))
    relation = {
        "relationType": "INCREMENTAL_TABLE",
        "selectQuery": INCREMENTAL["query"],
        "preOperations": INCREMENTAL["preOps"],
        "postOperations": INCREMENTAL["postOps"],
        "dependencyTargets": INCREMENTAL["dependencyTargets"],
        "incrementalTableConfig": {
            "incrementalSelectQuery": INCREMENTAL["incrementalQuery"],
            "incrementalPreOperations": INCREMENTAL["incrementalPreOps"],
            "uniqueKeyParts": ["a"],
        },
    }
    action = {"target": target("t"), "filePath": "definitions/t.sqlx", "relation": relation}
    fakes.Dataform(server).actions[:] = [action]
    assert remote("dataform", repository=REPOSITORY, release_config="prod").read(None) == from_file


def test_without_a_release_the_last_run_that_succeeded_is_read(server, remote):
    service = fakes.Dataform(server)
    service.releases.clear()
    service.errors.append({"message": "broken", "path": "definitions/a.sqlx"})
    service.runs += [
        {
            "state": state,
            "resolvedCompilationResult": f"{REPOSITORY}/compilationResults/day{day}",
            "invocationTiming": {"startTime": f"2026-01-0{day}T00:00:00Z"},
        }
        for day, state in ((1, "SUCCEEDED"), (3, "FAILED"), (2, "SUCCEEDED"))
    ]
    report = remote("dataform", repository=REPOSITORY).read(None)
    assert {request.path.rpartition("/")[2] for request in server.seen(":query")} == {"day2:query"}
    assert [(p.code, p.file) for p in report.problems] == [("compile_error", "definitions/a.sqlx")]


def test_among_several_releases_none_is_guessed(server, remote):
    service = fakes.Dataform(server)
    service.releases.append(service.releases[0] | {"name": f"{REPOSITORY}/releaseConfigs/staging"})
    with pytest.raises(SourceError, match="set `release_config`: prod, staging"):
        remote("dataform", repository=REPOSITORY).read(None)


@pytest.mark.parametrize(
    ("settings", "missing"),
    [
        ({"bigquery": {"partitionBy": "DATE(ts)", "clusterBy": ["a", "b"]}}, ["b", "ts"]),
        ({"bigquery": {"partitionBy": "_PARTITIONDATE"}, "uniqueKey": ["id"]}, []),
        ({"type": "incremental", "uniqueKey": ["id"]}, ["id"]),
    ],
)
def test_a_table_needs_the_keys_in_its_configuration(write, settings, missing):
    table = {"target": target("t"), "query": "SELECT 1 AS a"} | settings
    assert faults(read_all(write({"out.json": {"tables": [table]}})).scripts[0]) == missing


@pytest.mark.parametrize("place", ["exports/other.json", "dataform/other.json"])
def test_another_projects_output_is_a_source_of_its_own(shop, write, place):
    workspace = load_workspace(write({place: PROJECT}))
    assert [s.file for s in workspace.sources[:2]] == ["dataform/compiled.json", place]
    assert workspace.uncompiled == ()


@pytest.mark.parametrize("bad", [{"target": target("u"), "query": 7}, {}, None])
def test_a_bad_action_costs_only_itself(write, server, remote, bad):
    from_file = read_all(write({"out.json": PROJECT | {"tables": [bad, INCREMENTAL]}}))
    fakes.Dataform(server).actions.append({"filePath": "definitions/u.sqlx"})
    from_api = remote("dataform", repository=REPOSITORY).read(None)
    assert (len(from_file.scripts), len(from_api.scripts)) == (3, 3)
    assert from_file.unread == from_api.unread == ("",)
    assert "action 1 of `tables` in out.json could not be read" in from_file.problems[0].message
    assert from_api.problems[0].file == "definitions/u.sqlx"
