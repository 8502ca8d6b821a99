import re
import subprocess
from datetime import datetime, timedelta, timezone

import pytest
from click.testing import CliRunner

from nistor.cli.main import main
from tests.check.support import write
from tests.check.test_lookml import BASE, COUNT, model, refined, tile
from tests.history.support import changes, now, told
from tests.server.console.support import text_of
from tests.support.estate import compile_folder, publish, table
from tests.support.operations import fetch

RAW = table("p.d.raw", a="INT64", b="INT64", c="INT64")
MID = """CREATE OR REPLACE TABLE p.d.mid AS
SELECT
  a + 1 AS a,
  b,
  c
FROM p.d.raw
WHERE a > 0"""
TOP = "CREATE VIEW p.d.top AS SELECT a, b FROM p.d.mid WHERE c > 0"


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("-- a note\n" + " ".join(MID.split()).replace("SELECT", "select"), []),
        (MID.replace("a + 1", "a + 2"), [("expression_changed", "a", "a + 1", "a + 2", 3)]),
        (MID.replace("> 0", "> 5"), [("rows_changed", None, "WHERE a > 0", "WHERE a > 5", 7)]),
        (MID.replace("  b,", "  b,\n  'x' AS d,"), [("column_added", "d", None, "STRING", 5)]),
        (MID.replace("  b,\n", ""), [("column_dropped", "b", "INT64", None, 4)]),
        (
            MID.replace("  b,", "  CAST(b AS STRING) AS b,").replace("> 0", "> 5"),
            [
                ("column_retyped", "b", "INT64", "STRING", 4),
                ("expression_changed", "b", "b", "CAST(b AS STRING)", 4),
                ("rows_changed", None, "WHERE a > 0", "WHERE a > 5", 7),
            ],
        ),
    ],
)
def test_an_edit_is_named_with_its_place(database, client, sql, expected):
    publish(database, RAW, mid=MID)
    publish(database, RAW, mid=sql)
    for node in ("p.d.mid", "sql:mid.sql"):
        found = told(client, node, "before", "after", "line", "file")
        assert found == [("p.d.mid", *change, "mid.sql") for change in expected]


def test_a_field_gets_only_what_can_have_touched_it(database, client):
    publish(database, RAW, mid=MID, top=TOP)
    for old, new in (("a + 1", "a + 2"), ("  b,", "  -b AS b,"), ("  c\n", "  -c AS c\n")):
        since, sql = now(), MID.replace(old, new)
        publish(database, RAW, mid=sql, top=TOP)
        touched = {
            column
            for column in "ab"
            if changes(client, "p.d.top", upstream=True, since=since, column_name=column)
        }
        # The view's filter reads `c`.
        assert touched == {"a + 1": {"a"}, "  b,": {"b"}, "  c\n": {"a", "b"}}[old]
        publish(database, RAW, mid=MID, top=TOP)
    assert changes(client, "p.d.top") == []


def test_upstream_is_as_it_was_or_is(database, client):
    view = "CREATE VIEW p.d.v AS SELECT a FROM p.d.{}".format
    publish(database, table("p.d.old", a="INT64"), RAW, v=view("old"))
    publish(database, table("p.d.old", a="STRING"), RAW, v=view("old"))
    publish(database, RAW, v=view("raw"))
    assert told(client, "p.d.v", "generation", upstream=True, column_name="a") == [
        ("p.d.old", "removed", None, 3),
        ("p.d.v", "column_retyped", "a", 3),
        ("p.d.v", "expression_changed", "a", 3),
        ("p.d.v", "rows_changed", None, 3),
        ("p.d.v", "inputs_changed", None, 3),
        ("p.d.old", "column_retyped", "a", 2),
        ("p.d.v", "column_retyped", "a", 2),
    ]
    assert told(client, "p.d.old")[0] == ("p.d.old", "removed", None)
    assert client.get("/api/v1/nodes/p.d.never/changes").status_code == 404
    cut = fetch(client, "nodes/p.d.v/changes", since="2020-01-01", limit=1)
    assert [spot["kind"] for spot in cut["blind_spots"]] == ["before_history", "size_limit"]


def test_a_renamed_file_touches_no_field(database, client):
    publish(database, RAW, mid=MID)
    publish(database, RAW, moved=MID)
    assert told(client, "p.d.mid") == [("p.d.mid", "inputs_changed", None)]
    assert changes(client, "p.d.mid", upstream=True, column_name="a") == []


def test_an_edited_routine_shows_in_the_columns_that_call_it(database, client):
    view = "CREATE VIEW p.d.v AS SELECT p.d.f(a) AS a, b FROM p.d.raw"
    for body in ("x + 1", "x + 2"):
        publish(database, RAW, v=view, f=f"CREATE FUNCTION p.d.f(x INT64) AS ({body})")
    (change,) = changes(client, "p.d.v")
    assert (change["kind"], change["column_name"]) == ("expression_changed", "a")
    assert "x + 2" in change["after"]


def test_a_new_reader_of_a_table_without_a_schema_does_not_change_it(database, client):
    publish(database, v="CREATE VIEW p.d.v AS SELECT a FROM p.d.unlisted")
    publish(database, v="CREATE VIEW p.d.v AS SELECT a, b FROM p.d.unlisted")
    assert told(client, "p.d.v", upstream=True) == [("p.d.v", "column_added", "b")]


def git(folder, *arguments, author="Ana"):
    identity = ("-c", f"user.name={author}", "-c", "user.email=someone@example.com")
    call = ["git", "-C", folder, *identity, *arguments]
    return subprocess.run(call, check=True, capture_output=True, text=True).stdout.strip()


@pytest.fixture
def repository(tmp_path):
    folder = tmp_path / "repository" / "warehouse"
    folder.mkdir(parents=True)
    (folder / "raw.sql").write_text("CREATE TABLE p.d.raw (a INT64, b INT64, c INT64)")
    git(folder.parent, "init")
    commit(folder, MID, "Ana")
    return folder


def commit(folder, sql, author):
    (folder / "mid.sql").write_text(sql)
    git(folder, "add", ".")
    git(folder, "commit", "-m", f"By {author}", author=author)
    return git(folder, "rev-parse", "HEAD")


def test_each_change_gets_its_own_of_several_commits(database, client, env, repository):
    compile_folder(database, repository)
    first = commit(repository, sql := MID.replace("a + 1", "a + 2"), "Bo")
    second = commit(repository, sql := sql.replace("  b,\n", ""), "Cy")
    commit(repository, sql := sql.replace("a + 2", "a+2"), "A formatter")
    (repository / "mid.sql").write_text(sql.replace("> 0", "> 5"))
    compile_folder(database, repository)
    assert told(client, "p.d.mid", "commit", "author", "uncommitted") == [
        ("p.d.mid", "column_dropped", "b", second, "Cy", False),
        ("p.d.mid", "expression_changed", "a", first, "Bo", False),
        ("p.d.mid", "rows_changed", None, None, None, True),
    ]
    printed = CliRunner().invoke(main, ["changes", "p.d.mid", "--upstream"], env=env).output
    assert f"mid.sql:3\n    - a + 1\n    + a+2\n    by {first[:10]} Bo: By Bo" in printed


FILTERED = f"{MID} AND b > 1"
ALIASED = FILTERED.replace("p.d.raw", "p.d.raw AS r").replace("AND b", "AND r.b")


@pytest.mark.parametrize(
    ("revisions", "authors"),
    [
        ([FILTERED, ALIASED], ["0"]),
        ([MID.replace("WHERE a", "AS r WHERE r.a"), ALIASED], ["1"]),
        ([FILTERED.replace("AND", "AN"), FILTERED], ["0"]),
        ([f"{MID} AND (b > 1", f"{MID} AND (b > 1)", ALIASED], ["0"]),
        ([f"{MID} )", FILTERED], ["1"]),
        ([f"{MID} LIMIT 1", MID, FILTERED], ["2"]),
        ([FILTERED, f"{FILTERED} AND c > 2"], ["1", "0"]),
        ([FILTERED, ALIASED, f"{ALIASED} AND c > 2"], ["2", "0"]),
    ],
)
def test_only_the_commits_that_changed_the_rows_are_named(
    database, client, repository, revisions, authors
):
    compile_folder(database, repository)
    for index, sql in enumerate(revisions):
        commit(repository, sql, str(index))
    compile_folder(database, repository)
    (change,) = changes(client, "p.d.mid")
    assert [each["author"] for each in change["commits"]] == change["authors"] == authors
    is_joint = len(authors) > 1
    assert (change["joint"], change["author"]) == (is_joint, None if is_joint else authors[0])


@pytest.mark.parametrize(
    ("file", "revisions"),
    [
        (
            "models/m.sql",
            [
                "{{ config(materialized='table') }}\nSELECT a FROM {{ ref('base') }} " + clauses
                for clauses in ("", "WHERE a > 0", "AS b WHERE b.a > 0")
            ],
        ),
        (
            "f.sql",
            [
                f"CREATE FUNCTION p.d.f({name} INT64) AS ({name} + {term})"
                for name, term in (("x", 1), ("x", 2), ("y", 2))
            ],
        ),
    ],
    ids=["a dbt model", "a function"],
)
def test_a_later_alias_is_not_named_in_other_files(database, client, repository, file, revisions):
    files = {
        "nistor.toml": 'default_project = "p"\ndefault_dataset = "d"\n',
        "dbt_project.yml": "name: s\nprofile: s\n",
        "models/base.sql": "SELECT 1 AS a",
        "models/m.sql": "SELECT p.d.f(a) AS a FROM {{ ref('base') }}",
    }
    write(repository, files)
    for index, sql in enumerate(revisions):
        commit(write(repository, {file: sql}), MID, str(index))
        if index != 1:
            compile_folder(database, repository)
    assert [change["author"] for change in changes(client, "p.d.m")] == ["1"]


def test_edits_on_two_branches_name_both_authors(database, client, env, repository):
    compile_folder(database, repository)
    git(repository, "branch", "other")
    commit(repository, MID.replace("SELECT", "SELECT DISTINCT"), "Bo")
    git(repository, "checkout", "other")
    commit(repository, FILTERED, "Cy")
    git(repository, "merge", "-", "-m", "Merge", author="Di")
    compile_folder(database, repository)
    (change,) = (each for each in changes(client, "p.d.mid") if each["kind"] == "rows_changed")
    assert sorted(change["authors"]) == ["Bo", "Cy"]
    printed = CliRunner().invoke(main, ["changes", "p.d.mid"], env=env).output
    assert re.search(r"by \w+ (Bo|Cy): .*\n +and \w+ (Bo|Cy): ", printed)
    page = text_of(client.get("/nodes/p.d.mid?tab=history"))
    assert re.search(r"(Bo|Cy): By \w+\s+and \w+ (Bo|Cy): ", page)


@pytest.mark.parametrize("unseen", [0, 1])
def test_a_shallow_clone_names_a_commit_only_if_it_is_sure(database, client, repository, unseen):
    def compile_clone(name):
        git(repository.parents[1], "clone", "--depth=1", repository.parent.as_uri(), name)
        compile_folder(database, repository.parents[1] / name / "warehouse")

    compile_clone("first")
    edit = commit(repository, sql := MID.replace("a + 1", "a + 2"), "Bo")
    for _ in range(unseen):
        commit(repository, f"{sql} -- a note", "Cy")
    compile_clone("second")
    assert [change["commit"] for change in changes(client, "p.d.mid")] == [None if unseen else edit]


def test_a_new_view_gets_the_commit_that_brought_its_file(database, client, repository):
    compile_folder(database, repository)
    made = []
    for note, author in (("", "Bo"), ("-- a view of mid", "Cy")):
        (repository / "top.sql").write_text(f"{note}\n{TOP}")
        made.append(commit(repository, MID, author))
    compile_folder(database, repository)
    assert told(client, "p.d.top", "commit", "file") == [
        ("p.d.top", "added", None, made[0], "top.sql")
    ]


@pytest.mark.parametrize(
    ("node", "holding"),
    [
        (
            "lookml:view:views:orders",
            lambda v: refined(f'measure: count {{ filters: [status: "{v}"] }}'),
        ),
        ("lookml:dashboard:new", lambda v: tile(COUNT + f"filters: {{orders.status: {v}}}")),
    ],
    ids=["a measure", "a tile"],
)
def test_the_value_of_a_lookml_filter_is_edited(database, client, tmp_path, node, holding):
    for value in ("paid", "open"):
        compile_folder(database, write(tmp_path, BASE | holding(value)))
    (change,) = changes(client, node)
    assert change["kind"] == "expression_changed"
    assert "paid" in change["before"]
    assert "open" in change["after"]


@pytest.mark.parametrize(
    ("node", "lookml"),
    [
        ("lookml:explore:orders", "explore: +orders { join: buyers { type: %s } }"),
        ("lookml:view:views:orders", "view: +orders { dimension: id { type: tier tiers: [%s] } }"),
    ],
)
def test_a_setting_of_lookml_that_has_no_sql_is_edited(database, client, tmp_path, node, lookml):
    values = ("left_outer", "inner") if "join" in lookml else ("10", "20")
    for value in values:
        compile_folder(database, write(tmp_path, BASE | model(lookml % value)))
    (change,) = changes(client, node)
    assert values[1] in change["after"]


def test_the_commands_ask_a_server_about_a_time_in_another_zone(database, env, live_server):
    publish(database, RAW, mid=MID)
    then = datetime.now(timezone(timedelta(hours=5, minutes=30))).isoformat()
    publish(database, RAW, mid=MID.replace("  b,\n", ""))
    runner = CliRunner(env=env | {"NISTOR_TOKEN": live_server.token})
    for arguments, expected in [
        (["changes", "p.d.mid", "--since", then], "column_dropped"),
        (["impact", "p.d.raw", "--column", "b", "--as-of", then], "Unrecognized name b"),
    ]:
        here, there = (
            runner.invoke(main, arguments + more).stdout
            for more in ([], ["--server", live_server.url])
        )
        assert expected in there
        assert here == there
