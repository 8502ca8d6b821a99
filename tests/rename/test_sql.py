"""Each script is shown with `[old|new]` where the patch must change it."""

import re
from pathlib import Path

import pytest

from nistor.sql.analyze import analyze
from nistor.sql.catalog import Catalog
from nistor.sql.mentions import find_mentions
from nistor.sql.names import Defaults
from tests.check.support import catalog, run_check, states
from tests.rename import support
from tests.rename.support import renamed

TABLES = catalog(
    t={
        "id": "INT64",
        "code": "STRING",
        "s": "STRUCT<code STRING, n INT64>",
        "items": "ARRAY<STRUCT<code STRING, n INT64>>",
    },
    u={"id": "INT64", "code": "STRING", "s": "STRUCT<code STRING, n INT64>"},
    z={"id": "INT64", "zip": "STRING"},
)
CASES = [
    (*heading.split(), sql)
    for group in Path(__file__).with_name("cases.txt").read_text().split("\n=== ")[1:]
    for heading, *scripts in [group.splitlines()]
    for sql in scripts
]


def assert_renames(tmp_path, table, column, marked, *flags):
    files = {"catalog.json": TABLES} | marked
    return support.assert_renames(tmp_path, table, column, files, *flags, unseen="catalog.json")


@pytest.mark.parametrize(("table", "column", "sql"), CASES)
def test_a_script(tmp_path, table, column, sql):
    assert_renames(tmp_path, table, column, {"q.sql": sql})


def test_a_star_passes_the_name_on(tmp_path):
    files = {
        "a.sql": "CREATE VIEW p.d.a AS SELECT * FROM p.d.t",
        "b.sql": "CREATE TABLE p.d.b AS SELECT ARRAY_AGG(a) AS rows_ FROM p.d.a",
        "c.sql": "CREATE VIEW p.d.c AS SELECT r.[code|zip AS code] FROM p.d.b, b.rows_ AS r",
        "d.sql": "SELECT code FROM p.d.c",
    }
    result = assert_renames(tmp_path, "d.t", "code", files)
    assert "ALTER TABLE `p.d.t` RENAME COLUMN code TO zip;" in result.stderr
    assert "p.d.b.rows_.code: BigQuery cannot rename a nested field in place" in result.stderr
    assert "p.d.a" not in result.stderr


def test_propagate_goes_through_copies_and_stops_at_anything_else(tmp_path):
    files = {
        "a.sql": "CREATE VIEW p.d.a AS SELECT id, [code|zip] FROM p.d.t",
        "b.sql": "CREATE VIEW p.d.b AS SELECT a.[code|zip] AS [code|zip] FROM p.d.a",
        "c.sql": "CREATE VIEW p.d.c AS SELECT UPPER([code|zip]) AS code FROM p.d.b",
        "d.sql": "SELECT code FROM p.d.c",
        "e.sql": "SELECT 1 FROM (SELECT [code|zip AS code] FROM p.d.a) JOIN p.d.u USING (code)",
    }
    assert_renames(tmp_path, "p.d.t", "code", files, "--propagate")


@pytest.mark.parametrize(
    "definition",
    [
        "CREATE VIEW p.d.v AS SELECT id, code AS zip FROM p.d.u",
        "CREATE VIEW p.d.v AS SELECT * FROM p.d.z",
        "CREATE TABLE p.d.v (code STRING); ALTER TABLE p.d.v RENAME COLUMN code TO zip",
    ],
)
def test_the_definition_has_the_new_name_already(tmp_path, definition):
    files = {
        "v.sql": definition,
        "done.sql": "SELECT zip, zip AS code FROM p.d.v",
        "star.sql": "CREATE VIEW p.d.star AS SELECT * FROM p.d.v",
        "left.sql": "SELECT [code|zip AS code] FROM p.d.star",
    }
    assert_renames(tmp_path, "p.d.v", "code", files)


def test_a_table_that_nothing_describes(tmp_path):
    files = {
        "a.sql": "CREATE VIEW p.d.a AS SELECT * FROM p.d.raw WHERE [code|zip] > ''",
        "b.sql": "SELECT [code|zip AS code] FROM p.d.a",
    }
    assert_renames(tmp_path, "p.d.raw", "code", files)


@pytest.mark.parametrize(
    ("column", "file", "text", "why"),
    [
        ("code", "q.sql", "EXECUTE IMMEDIATE 'SELECT code FROM p.d.t'", "Unrecognized name code"),
        ("code", "q.sql", "SELECT code FROM p.d.t WHERE )", "where it was not read"),
        ("code", "q.sql", "{% set c = 'code' %}SELECT {{ c }} FROM p.d.t", "a template or a macro"),
        ("code", "q.py", "run('SELECT code FROM p.d.t')", "Nistor does not read it"),
        ("code", "q.sql", "SELECT id{% if 1 > 2 %}, code{% endif %} FROM p.d.t", "not render"),
        (
            "code",
            "q.view.lkml",
            "view: q { derived_table: { sql: SELECT 1 FROM p.d.t\n-- if dev -- WHERE code\n;; } }",
            "q.view.lkml:2: a branch",
        ),
        ("s.code", "q.sql", "SELECT TO_JSON(s) AS j FROM p.d.t", "a key of JSON"),
    ],
)
def test_what_it_cannot_edit_is_listed_with_its_owner(tmp_path, column, file, text, why):
    files = {"catalog.json": TABLES, file: text, "CODEOWNERS": "q.* @team"}
    result, changed = renamed(tmp_path, files, "p.d.t", column, "zip")
    assert (result.exit_code, list(changed)) == (3, ["catalog.json"])
    assert why in result.stderr
    assert "(@team)" in result.stderr


@pytest.mark.parametrize(
    ("file", "text"),
    [
        (
            "q.sql",
            "{% for t in ['t', 'raw'] %}SELECT 1 FROM p.d.{{ t }} WHERE code > '';{% endfor %}",
        ),
        (
            "q.view.lkml",
            "view: base { extension: required dimension: x { sql: ${TABLE}.code ;; } }\n"
            "view: a { extends: [base] sql_table_name: p.d.t ;; }\n"
            "view: b { extends: [base] sql_table_name: p.d.raw ;; }",
        ),
    ],
)
def test_text_that_also_serves_a_table_with_no_schema_is_listed(tmp_path, file, text):
    result, _ = renamed(tmp_path, {"catalog.json": TABLES, file: text}, "p.d.t", "code", "zip")
    assert result.exit_code == 3
    assert "for another code as well" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (("p.d.t", "code", "ID"), 1, "p.d.t has ID already"),
        (("p.d.t", "s.code", "n"), 1, "p.d.t has s.n already"),
        (("p.d.t", "code", "other"), 1, "p.d.both has other already"),
        (("p.d.t", "cod", "zip2"), 2, "did you mean code"),
        (("p.d.tt", "code", "zip"), 2, "did you mean p.d.t"),
        (("p.d.t", "code", "code"), 2, "the name that it has"),
        (("p.d.t", "code", "_partitiontime"), 2, "BigQuery's own columns"),
        (("p.d.t", "code", "a; DROP"), 2, "is no name"),
    ],
)
def test_a_name_that_cannot_be_given(tmp_path, arguments, status, message):
    view = "CREATE VIEW p.d.both AS SELECT *, 1 AS other FROM p.d.t"
    result, changed = renamed(tmp_path, {"catalog.json": TABLES, "v.sql": view}, *arguments)
    assert (result.exit_code, changed) == (status, {})
    assert message in result.stderr


def test_a_reserved_word_is_quoted(tmp_path):
    files = {"catalog.json": TABLES, "q.sql": "SELECT code, `code` AS b FROM p.d.t"}
    _, changed = renamed(tmp_path, files, "p.d.t", "code", "order")
    assert changed["q.sql"] == "SELECT `order` AS code, `order` AS b FROM p.d.t"


def test_the_check_gives_the_command_that_finishes_a_rename(tmp_path):
    view = "CREATE VIEW p.d.v AS SELECT id, STRUCT(code AS {}) AS s FROM p.d.u"
    files = {
        "catalog.json": TABLES,
        "v.sql": view.format("code"),
        "star.sql": "CREATE VIEW p.d.star AS SELECT * FROM p.d.v",
        "q.sql": "SELECT s.code FROM p.d.star",
    }
    base, head = states(tmp_path, files, {"v.sql": view.format("zip")})
    (line,) = re.findall(r"^rename\?  nistor rename (.*)", run_check(base, head).stdout, re.M)
    assert line == f"p.d.v s.code zip {head} --write"
    assert support.run_rename(*line.split()).exit_code == 0
    after = run_check(base, head)
    assert (after.exit_code, "rename?" in after.stdout) == (0, False)


@pytest.mark.parametrize(
    ("column", "reader", "item"),
    [
        (
            "s.code",
            "SELECT s.[code|zip AS code] FROM p.d.v",
            "IF(s IS NULL, NULL, (SELECT AS STRUCT s.* EXCEPT (code), s.code AS zip)) AS s",
        ),
        (
            "items.code",
            "SELECT i.[code|zip AS code] FROM p.d.v, v.items AS i",
            "IF(items IS NULL, NULL, ARRAY(SELECT AS STRUCT items_item.* EXCEPT (code), "
            "items_item.code AS zip FROM UNNEST(items) AS items_item WITH OFFSET AS items_at "
            "ORDER BY items_at)) AS items",
        ),
    ],
)
def test_a_struct_that_is_taken_whole_is_built_again(tmp_path, column, reader, item):
    view = f"CREATE VIEW p.d.v AS [|SELECT * REPLACE ({item}) FROM (]SELECT * FROM p.d.t[|)]"
    assert_renames(tmp_path, "p.d.v", column, {"v.sql": view, "q.sql": reader})


def test_no_reader_gets_a_name_that_the_table_cannot(tmp_path):
    files = {
        "catalog.json": TABLES,
        "v.sql": "CREATE TABLE p.d.v LIKE p.d.t",
        "q.sql": "SELECT s.code FROM p.d.v",
    }
    result, changed = renamed(tmp_path, files, "p.d.v", "s.code", "zip")
    assert (result.exit_code, changed) == (3, {})
    assert "it takes s.code whole from another table" in result.stderr


def test_a_column_that_pivot_makes(tmp_path):
    view = (
        "CREATE VIEW p.d.v AS SELECT *[| EXCEPT (a), a AS zip] "
        "FROM (SELECT id, code FROM p.d.t) PIVOT (SUM(id) FOR code IN ('a', 'b'))"
    )
    assert_renames(tmp_path, "p.d.v", "a", {"v.sql": view})


@pytest.mark.parametrize(
    ("sql", "status"),
    [
        ("SELECT 1 FROM p.d.t WHERE id IN (SELECT n FROM p.d.x WHERE code > '')", 3),
        ("SELECT id FROM p.d.t UNION ALL SELECT n FROM p.d.x, p.d.y WHERE code > ''", 0),
        ("SELECT code FROM ML.PREDICT(MODEL p.d.m, TABLE p.d.t), p.d.x", 3),
    ],
)
def test_a_name_of_unknown_tables_is_in_doubt_only_where_the_table_is_in_scope(
    tmp_path, sql, status
):
    result, _ = renamed(tmp_path, {"catalog.json": TABLES, "q.sql": sql}, "p.d.t", "code", "zip")
    assert result.exit_code == status, result.stderr


def test_a_table_may_be_made_of_an_external_query(tmp_path):
    view = "CREATE VIEW p.d.v AS SELECT TO_HEX(code) AS [code|zip] FROM EXTERNAL_QUERY('c', 'q')"
    assert_renames(tmp_path, "p.d.v", "code", {"v.sql": view})


def test_a_column_that_a_function_names(tmp_path):
    files = {
        "f.sql": "CREATE FUNCTION p.d.f(x INT64) AS (STRUCT(x AS a, x AS b))",
        "v.sql": "CREATE VIEW p.d.v AS "
        "[|SELECT * EXCEPT (a), a AS zip FROM (]SELECT id, p.d.f(id).* FROM p.d.t[|)]",
    }
    assert_renames(tmp_path, "p.d.v", "a", files)


def test_a_struct_is_written_out_for_a_reader_that_goes_by_position(tmp_path):
    items = "* REPLACE (IF(s IS NULL, NULL, (SELECT AS STRUCT s.code AS zip, s.n)) AS s)"
    files = {
        "v.sql": f"CREATE VIEW p.d.v AS [|SELECT {items} FROM (]SELECT * FROM p.d.u[|)]",
        "q.sql": "SELECT * FROM p.d.u UNION ALL SELECT * FROM p.d.v",
    }
    assert_renames(tmp_path, "p.d.v", "s.code", files)


def test_a_table_that_reads_itself_keeps_the_order_of_its_columns(tmp_path):
    table = (
        "CREATE OR REPLACE TABLE p.d.u AS [|SELECT id, code AS zip, s FROM (]"
        "SELECT * EXCEPT (items) FROM p.d.t UNION ALL SELECT * FROM p.d.u[|)]"
    )
    assert_renames(tmp_path, "p.d.u", "code", {"u.sql": table})


def test_a_tracked_name_does_not_reach_a_later_analysis():
    sql, schemas = "SELECT seldom_named FROM p.d.unknown", Catalog()
    find_mentions(sql, "seldom_named", schemas, Defaults(None, None), ())
    (use,) = analyze(sql, schemas).references
    assert type(use.path) is str
