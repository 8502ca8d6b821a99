import json

import pytest

from tests.check.support import catalog, outcome, run_check, states, write

TABLES = {
    "raw": {"a": "INT64", "b": "INT64", "s": "STRUCT<f STRING, g STRING>"},
    "mid": {"a": "INT64", "b": "INT64", "c": "INT64"},
    "log": {"a": "INT64", "b": "INT64"},
}


def mid(select="a, b, a * 2 AS c", rest=""):
    return {"mid.sql": f"CREATE OR REPLACE VIEW p.d.mid AS SELECT {select} FROM p.d.raw {rest}"}


BASE = mid() | {
    "catalog.json": catalog(**TABLES),
    "uses_a.sql": "CREATE VIEW p.d.uses_a AS\nSELECT a FROM p.d.mid",
    "uses_c.sql": "CREATE VIEW p.d.uses_c AS\nSELECT p.d.twice(c) AS d FROM p.d.mid",
    "top.sql": "CREATE VIEW p.d.top AS SELECT * FROM p.d.uses_a",
    "twice.sql": "CREATE FUNCTION p.d.twice(x INT64) AS (x * 2)",
    "log.sql": "INSERT p.d.log SELECT a, b FROM p.d.raw",
    "old_fault.sql": "CREATE VIEW p.d.old_fault AS SELECT nope FROM p.d.raw",
}
A_FAILS = {"p.d.uses_a": "fails", "p.d.top": "blocked"}
ALL_READERS = ["p.d.uses_a", "p.d.uses_c", "p.d.top"]

CASES = {
    "a dropped column that the catalog still lists": (mid("b, a * 2 AS c"), 1, A_FAILS),
    "a dropped column that nobody uses": (mid("a, a * 2 AS c"), 0, {}),
    "a consumer fixed in the same change": (
        mid("a, b") | {"uses_c.sql": "CREATE VIEW p.d.uses_c AS SELECT b AS d FROM p.d.mid"},
        0,
        {},
    ),
    "an added column": (mid("a, b, a * 2 AS c, s"), 0, {}),
    "comments and layout": (mid("A,\n b, -- why\n a*2 AS c"), 0, {}),
    "another constant": (mid("a, b, a * 3 AS c"), 0, {"p.d.uses_c": "changes"}),
    "a new filter": (mid(rest="WHERE b > 0"), 0, dict.fromkeys(ALL_READERS, "changes")),
    "a removed view": (
        {"mid.sql": None},
        1,
        A_FAILS | {"p.d.uses_c": "fails"},
    ),
    "a removed view that nobody reads": ({"top.sql": None}, 0, {}),
    "a renamed view": (
        {"uses_a.sql": "CREATE VIEW p.d.renamed AS SELECT a FROM p.d.mid"},
        1,
        {"p.d.top": "fails"},
    ),
    "moved files": (
        {
            "mid.sql": None,
            "x/m.sql": BASE["mid.sql"],
            "old_fault.sql": None,
            "x/o.sql": BASE["old_fault.sql"],
        },
        0,
        {},
    ),
    "a table taken out of the catalog": (
        {"catalog.json": catalog(mid=TABLES["mid"], log=TABLES["log"])},
        1,
        dict.fromkeys(["p.d.mid", "sql:log.sql", "p.d.old_fault"], "fails")
        | dict.fromkeys([*ALL_READERS, "p.d.log"], "blocked"),
    ),
    "a DROP statement": ({"drop.sql": "DROP TABLE p.d.log", "log.sql": None}, 0, {}),
    "an INSERT that outgrows its target": (
        {"log.sql": "INSERT p.d.log SELECT a, b, 1 FROM p.d.raw"},
        1,
        {"sql:log.sql": "fails", "p.d.log": "blocked"},
    ),
    "an INSERT that grows with its target": (
        {
            "log.sql": "INSERT p.d.log SELECT a, b, 1 FROM p.d.raw",
            "catalog.json": catalog(**TABLES | {"log": TABLES["mid"]}),
        },
        0,
        {},
    ),
    "a new file that names a missing column": (
        {"new.sql": "CREATE VIEW p.d.fresh AS SELECT z FROM p.d.mid"},
        1,
        {"p.d.fresh": "fails"},
    ),
    "a file that stops parsing": (
        {"uses_a.sql": "CREATE VIEW p.d.uses_a AS SELECT ) FROM p.d.mid"},
        1,
        A_FAILS,
    ),
    "an old fault that moves down a line": ({"old_fault.sql": "\n" + BASE["old_fault.sql"]}, 0, {}),
    "a removed function": ({"twice.sql": None}, 1, {"p.d.uses_c": "fails"}),
    "an edited function": (
        {"twice.sql": "CREATE FUNCTION p.d.twice(x INT64) AS (x * 3)"},
        0,
        {"p.d.uses_c": "changes"},
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_the_gate_stops_a_break_and_lets_a_near_miss_through(tmp_path, case):
    edits, status, verdicts = CASES[case]
    assert outcome(*states(tmp_path, BASE, edits)) == (status, verdicts)


NOTEBOOK = '[[assets]]\nid = "notebook:churn"\nreads = ["p.d.mid"]\nowners = ["@science"]\n'


@pytest.mark.parametrize(
    ("edits", "flags", "status"),
    [
        (mid("a, a * 2 AS c"), [], 3),
        (mid("a, a * 2 AS c"), ["--fail-on", "fails"], 0),
        (mid("a, a * 2 AS c"), ["--waive", "notebook:*=uses only a"], 0),
        (mid("a, b, a * 2 AS c, s"), [], 0),
        (mid("a, b, a * 3 AS c"), [], 0),
        (mid("a, b, a * 3 AS c"), ["--fail-on", "changes"], 1),
        (mid("b, a * 2 AS c"), ["--fail-on", "never"], 0),
        (mid("b, a * 2 AS c"), ["--waive", "uses_a.sql=retired"], 3),
        (mid("b, a * 2 AS c"), ["--waive", "p.d.top=retired"], 1),
        (mid("b, a * 2 AS c"), ["--waive", "p.d.uses_a"], 2),
    ],
)
def test_the_exit_status_follows_the_policy(tmp_path, edits, flags, status):
    folders = states(tmp_path, BASE | {"nistor.toml": NOTEBOOK}, edits)
    assert run_check(*folders, *flags).exit_code == status


@pytest.mark.parametrize(("until", "status"), [("2999-01-01", 0), ("2020-01-01", 1)])
def test_a_waiver_is_shown_and_runs_out(tmp_path, until, status):
    waiver = f'[[check.waivers]]\nid = "p.d.uses_a"\nreason = "goes on Friday"\nuntil = {until}\n'
    folders = states(tmp_path, BASE, mid("b, a * 2 AS c") | {"nistor.toml": waiver})
    result = run_check(*folders, "--format", "markdown")
    assert result.exit_code == status
    assert "p.d.uses_a: goes on Friday" in result.stdout


def test_the_comment_is_grouped_by_owner_and_keeps_names_as_text(tmp_path):
    files = BASE | {
        "CODEOWNERS": "uses_a.sql @shop/sales\n",
        "<b>|@all`.sql": "CREATE VIEW p.d.odd AS SELECT a FROM p.d.mid",
    }
    comment = run_check(
        *states(tmp_path, files, mid("b, a * 2 AS c")), "--format", "markdown"
    ).stdout
    sections = {part.partition("\n")[0]: part for part in comment.split("### ")[1:]}
    assert "`uses_a.sql:2`" in sections["@shop/sales"]
    assert "`<b>\\|@all'.sql:1`" in sections["No owner"]


def test_annotations_name_the_failing_lines(tmp_path):
    folders = states(tmp_path, BASE, mid("b, a * 2 AS c"))
    assert (
        "\n::error file=uses_a.sql,line=2,title="
        in run_check(*folders, "--format", "github").stdout
    )
    in_actions = run_check(*folders, "--format", "json", GITHUB_ACTIONS="true")
    assert in_actions.stderr.startswith("::error file=uses_a.sql")
    assert json.loads(in_actions.stdout)["changes"][0]["removed_columns"] == ["a"]


@pytest.mark.parametrize("form", ["github", "text", "markdown", "json"])
@pytest.mark.parametrize(
    "name",
    ["::stop-commands::x", " ::add-mask::a", "a\n::debug::b", "\u200b::group::", "a##[group]"],
)
def test_a_files_name_is_never_a_workflow_command(tmp_path, form, name):
    files = BASE | {f"{name}.sql": "SELECT a FROM p.d.mid"}
    folders = states(tmp_path, files, mid("b, a * 2 AS c"))
    result = run_check(*folders, "--format", form, GITHUB_ACTIONS="true")
    lines = result.output.splitlines()
    ours = [line for line in lines if line.startswith("::error file=")]
    others = [line for line in lines if line not in ours]
    assert len(ours) == 2
    assert [
        line for line in others if line.lstrip(" \u200b").startswith("::") or "##[" in line
    ] == []
    if form == "json":
        nodes = json.loads(result.stdout)["affected_nodes"]
        assert f"{name}.sql" in {e["file"] for node in nodes for e in node["evidence"]}


def test_a_failed_compile_commands_output_is_never_a_workflow_command(tmp_path):
    command = "echo first; echo ::add-mask::x; false"
    result = run_check(*states(tmp_path, BASE, {}), "--compile-command", command)
    assert (result.exit_code, result.stderr.splitlines()[-1]) == (2, r"\::add-mask::x")


def test_a_catalog_that_only_the_head_has_serves_both(tmp_path):
    assert outcome(*states(tmp_path, BASE | {"catalog.json": None}, BASE)) == (0, {})


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({}, "no SQL"),
        (BASE | {"catalog.json": '{"schema_objects": [\n{"name": }]}'}, "catalog.json:2"),
        (BASE | {"nistor.toml": "[check]\nfail_in = 1"}, "fail_in"),
        (BASE | {"workflow_settings.yaml": "", "definitions/a.sqlx": "SELECT 1"}, "not compiled"),
    ],
)
def test_what_cannot_be_checked_is_never_a_pass(tmp_path, files, cause):
    folder = write(tmp_path, files)
    result = run_check(folder, folder)
    assert result.exit_code == 2
    assert cause in result.stderr
