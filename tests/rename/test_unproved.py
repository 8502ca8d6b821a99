"""An edit that is not proved is never written, and its consumer is listed."""

import re

import pytest

from tests.check.support import catalog, write
from tests.rename.support import assert_renames, renamed, run_rename
from tests.rename.test_sql import TABLES

DBT = {
    "nistor.toml": 'default_project = "p"\ndefault_dataset = "d"\n',
    "dbt_project.yml": "name: s\nprofile: s\n",
    "models/t.sql": "SELECT 1 AS id, 'a' AS [code|zip]",
    "models/r.sql": "SELECT [code|zip AS code] FROM {{ ref('t') }}",
}
POLICY = """resource "google_bigquery_table" "main" {
  project    = "p"
  dataset_id = "d"
  table_id   = "t"
  schema     = jsonencode([{ name = "[code|zip]", type = "STRING" }])
}
resource "google_bigquery_row_access_policy" "north" {
  dataset_id       = "d"
  table_id         = %s
  filter_predicate = "%s"
}
"""


def assert_listed(tmp_path, files, cause, table="p.d.t", column="code", flags=()):
    result, changed = renamed(
        tmp_path, {"catalog.json": TABLES} | files, table, column, "zip", *flags
    )
    assert result.exit_code == 3, result.stderr
    assert cause in result.stderr
    assert changed.keys() <= {"catalog.json"}


@pytest.mark.parametrize(
    ("column", "sql", "cause"),
    [
        ("code", "DECLARE zip STRING; DELETE p.d.t WHERE code = zip", "what a name refers to"),
        (
            "code",
            "DECLARE zip STRING; UPDATE p.d.t SET code = zip WHERE TRUE",
            "what a name refers",
        ),
        (
            "code",
            "CREATE PROCEDURE p.d.f(zip STRING) BEGIN MERGE p.d.t USING p.d.z AS z ON FALSE "
            "WHEN NOT MATCHED BY SOURCE AND code = zip THEN DELETE; END",
            "what a name refers to",
        ),
        (
            "s.code",
            "DECLARE zip STRING; SELECT 1 FROM (SELECT s.* FROM p.d.t) WHERE code = zip",
            "refers",
        ),
        ("s.code", "EXPORT DATA OPTIONS (format = 'JSON') AS SELECT s FROM p.d.t", "exported file"),
        ("s.code", "SELECT lib.f(s) AS x FROM p.d.t", "a field name that lib.f receives"),
        ("s.code", "SELECT TYPEOF(s) AS x FROM p.d.t", "the result of TYPEOF"),
        ("code", "CREATE PROPERTY GRAPH p.d.g NODE TABLES (p.d.t KEY (id))", "a property name"),
        ("code", "CREATE PROPERTY GRAPH g NODE TABLES (p.d.t PROPERTIES (code))", "property name"),
        ("code", "CALL lib.deduplicate('p.d.t', 'id, code')", "a procedure that no source"),
        ("code", "SELECT * FROM p.d.INFORMATION_SCHEMA.COLUMNS WHERE table_name = 't'", "look"),
        (
            "code",
            """CREATE VIEW p.d.v OPTIONS (privacy_policy = '{"join_restriction_policy": """
            """{"join_allowed_columns": ["code"]}}') AS SELECT * FROM p.d.t""",
            "its privacy_policy names code",
        ),
        ("code", "LOAD DATA INTO p.d.t FROM FILES (format = 'PARQUET')", "from files"),
        ("code", "SELECT 1 FROM p.d.INFORMATION_SCHEMA.COLUMNS WHERE column_name = 'code'", "look"),
        ("code", "{% set c = 'code' %}SELECT code AS a FROM p.d.t WHERE {{ c }} > ''", "a macro"),
        (
            "code",
            "{% for t in ['t', 'u'] %}SELECT 1 FROM p.d.{{ t }} WHERE code > '';{% endfor %}",
            "for another code as well",
        ),
        (
            "code",
            "SELECT {% if 1 > 2 %}code{% else %}UPPER(code) AS code{% endif %} FROM p.d.t",
            "not render",
        ),
        ("code", "DELETE p.d.t WHERE code = {% if 1 > 2 %}zip{% else %}''{% endif %}", "names zip"),
        ("code", "SELECT {{ 'code' if 1 > 2 else 'id' }} AS x FROM p.d.t", "not render"),
        ("code", "{% set c = 'code' %}SELECT 1 {% if 0 %},{{ c }}{% endif %} FROM p.d.t", "render"),
        ("code", "SELECT code FROM {% if 1 > 2 %}p.d.t{% else %}p.d.u{% endif %}", "names t"),
        ("code", "SELECT id {% if 1 > 2 %}, {{ f('code') }}{% endif %} FROM p.d.t", "not render"),
    ],
)
def test_a_script_is_listed_and_unchanged(tmp_path, column, sql, cause):
    assert_listed(tmp_path, {"q.sql": sql}, cause, column=column)


def test_a_macro_that_runs_its_own_query_is_listed(tmp_path):
    files = {
        "dbt_project.yml": DBT["dbt_project.yml"],
        "models/m.sql": "SELECT 1 AS a",
        "macros/m.sql": "{% macro m() %}{{ run_query('SELECT code FROM p.d.t') }}{% endmacro %}",
    }
    assert_listed(tmp_path, files, "macros/m.sql:1: it names p.d.t and code")


def test_a_query_in_another_terraform_resource_is_listed(tmp_path):
    text = """resource "google_bigquery_dataset" "d" { dataset_id = "d" }
    resource "google_cloud_run_v2_job" "j" { args = ["SELECT code FROM p.d.t"] }"""
    assert_listed(tmp_path, {"main.tf": text}, "main.tf:2: it names p.d.t and code")


def test_an_unproved_script_does_not_propagate_the_name(tmp_path):
    files = {
        "v.sql": "DECLARE zip STRING; DELETE p.d.t WHERE code = zip; "
        "CREATE VIEW p.d.v AS SELECT code FROM p.d.t",
        "q.sql": "SELECT code FROM p.d.v",
    }
    assert_listed(tmp_path, files, "what a name refers to", flags=["--propagate"])


def test_an_include_in_an_unrendered_branch_is_searched(tmp_path):
    files = {
        "filter.inc": "WHERE code > ''",
        "q.sql": "SELECT id FROM p.d.t {% if 1 > 2 %}{% include 'filter.inc' %}{% endif %}",
    }
    assert_listed(tmp_path, files, "filter.inc:1")


def test_a_waiver_does_not_hide_a_withheld_edit(tmp_path):
    files = {
        "nistor.toml": '[[check.waivers]]\nid = "q.sql"\nreason = "Reviewed"\n',
        "q.sql": "SELECT id, code FROM p.d.t {% if 1 > 2 %}ORDER BY t.code{% endif %}",
    }
    assert_listed(tmp_path, files, "not render")


def test_a_wildcard_in_an_uncalled_procedure_is_listed(tmp_path):
    files = {
        "catalog.json": catalog(v_a={"code": "STRING"}, v_b={"code": "STRING"}),
        "q.sql": "CREATE PROCEDURE p.d.f() BEGIN SELECT code FROM `p.d.v_*`; END",
    }
    assert_listed(tmp_path, files, "other tables keep code", table="p.d.v_a")


def test_one_shard_of_a_family_is_refused(tmp_path):
    files = {
        "catalog.json": catalog(**{"e_*": {"code": "STRING"}}),
        "q.sql": "SELECT code FROM `p.d.e_*`",
    }
    assert_listed(tmp_path, files, "give that as TABLE", table="p.d.e_20260101")


def test_json_of_a_table_with_no_schema_is_listed(tmp_path):
    files = {"q.sql": "SELECT TO_JSON_STRING(r) AS j FROM p.d.raw AS r WHERE code > ''"}
    assert_listed(tmp_path, files, "a key of JSON", table="p.d.raw")


def test_a_caller_is_proved_against_the_edited_routine(tmp_path):
    files = {
        "catalog.json": catalog(t={"[code|zip]": "STRING"}),
        "f.sql": "CREATE TABLE FUNCTION p.d.f() AS SELECT [code|zip AS code] FROM p.d.t",
        "q.sql": "SELECT code FROM p.d.f() WHERE code IN (SELECT [code|zip AS code] FROM p.d.t)",
    }
    assert_renames(tmp_path, "p.d.t", "code", files)


@pytest.mark.parametrize("suffixes", [("a", "b"), ("b", "a"), ("20260101", "20260102")])
@pytest.mark.parametrize("items", ["code", "*"])
def test_one_table_of_a_wildcard_is_listed(tmp_path, suffixes, items):
    files = {
        "catalog.json": catalog(**{f"v_{suffix}": {"code": "STRING"} for suffix in suffixes}),
        "q.sql": f"CREATE VIEW p.d.q AS SELECT {items} FROM `p.d.v_*`",
    }
    assert_listed(tmp_path, files, "p.d.v_*", table=f"p.d.v_{suffixes[0]}")


@pytest.mark.parametrize("suffixes", [("a", "b"), ("20260101", "20260102")])
def test_a_wildcard_renames_all_its_tables(tmp_path, suffixes):
    files = {
        "catalog.json": catalog(**{f"v_{each}": {"[code|zip]": "STRING"} for each in suffixes}),
        "all.sql": "SELECT [code|zip AS code] FROM `p.d.v_*`",
        "one.sql": f"SELECT [code|zip AS code] FROM p.d.v_{suffixes[0]}",
    }
    assert_renames(tmp_path, "p.d.v_*", "code", files)


def test_a_wildcard_reader_of_other_columns_is_not_listed(tmp_path):
    columns = {"id": "INT64"}
    files = {
        "catalog.json": catalog(
            v_a=columns | {"[code|zip]": "STRING"}, v_b=columns | {"code": "STRING"}
        ),
        "q.sql": "SELECT id FROM `p.d.v_*`",
    }
    assert_renames(tmp_path, "p.d.v_a", "code", files)


@pytest.mark.parametrize(
    ("file", "text", "encoding", "status"),
    [
        ("q.sql", "-- 郵便番号、\nSELECT code FROM p.d.t", "shift_jis", 3),
        ("q.sql", "-- 郵便番号、\nCREATE VIEW p.d.v AS SELECT * FROM p.d.t", "shift_jis", 3),
        ("q.sql", "-- é\nSELECT code FROM p.d.t", "utf-16-le", 3),
        ("q.py", "# 郵便番号、\nrun('SELECT code FROM p.d.t')", "shift_jis", 3),
        ("q.view.lkml", "view: q { sql_table_name: p.d.t ;; dimension: code {", "utf-8", 3),
        ("q.sql", "CREATE VIEW p.d.v AS SELECT * FROM p.d.t WHERE )", "utf-8", 3),
        ("q.sql", "-- 郵便番号、\nSELECT code FROM p.d.u", "shift_jis", 0),
    ],
)
def test_an_unreadable_file_is_searched(tmp_path, file, text, encoding, status):
    write(tmp_path, {"catalog.json": TABLES})
    (tmp_path / file).write_bytes(text.encode(encoding))
    result = run_rename("p.d.t", "code", "zip", tmp_path)
    assert (result.exit_code, file in result.stderr) == (status, status == 3), result.stderr


def test_the_keys_and_policy_tags_in_nistor_toml(tmp_path):
    config = """default_project = "p"
[[assets]]
id = "d.t"  # code
description = "code"
primary_key = ["id", "[code|zip]"]
foreign_keys = { [code|zip] = "d.u.code" }
[assets.policy_tags]
[code|zip] = "code"
"s.code" = "personal"
[[assets]]
id = "d.u"
primary_key = ["code"]
foreign_keys.code = "d.t.[code|zip]"
"""
    files = {"catalog.json": TABLES, "nistor.toml": config}
    assert_renames(tmp_path, "p.d.t", "code", files, unseen="catalog.json")


def test_a_nested_policy_tag_in_nistor_toml(tmp_path):
    config = '[[assets]]\nid = "p.d.t"\npolicy_tags = { code = "a", "items[].[code|zip]" = "b" }\n'
    files = {"catalog.json": TABLES, "nistor.toml": config}
    assert_renames(tmp_path, "p.d.t", "items.code", files, unseen="catalog.json")


def test_a_declared_writer_is_listed(tmp_path):
    files = {"nistor.toml": '[[assets]]\nid = "service:loader"\nwrites = ["p.d.t"]\n'}
    assert_listed(tmp_path, files, "it fills p.d.t")


def test_the_unit_tests_metrics_and_constraints_of_dbt(tmp_path):
    properties = """unit_tests:
- name: reads
  model: r
  given:
  - input: ref('t')
    rows: [{id: 1, [code|zip]: code}]
  expect: {rows: [{code: code}]}
- name: makes
  model: t
  given: []
  expect: {rows: [{[code|zip]: a}]}
models:
- name: t
  description: code
  metrics:
  - {name: code, type: simple, agg: count, expr: 'IF([code|zip] = ''code'', 1, 0)'}
  columns:
  - name: [code|zip]
    dimension: {name: code, type: categorical}
    data_tests: [{accepted_values: {values: [code]}}]
- name: r
  constraints:
  - {type: foreign_key, columns: [code], to: ref('t'), to_columns: [ [code|zip] ]}
"""
    assert_renames(tmp_path, "p.d.t", "code", DBT | {"models/p.yml": properties})


@pytest.mark.parametrize(
    "properties",
    [
        "unit_tests: [{name: u, model: t, expect: {format: csv, rows: 'id,code'}}]",
        "unit_tests: [{name: u, model: t, expect: {format: csv, fixture: rows}}]",
        "models: [{name: t, metrics: [{name: code, type: simple, agg: count}]}]",
        "models: [{name: t, columns: [{name: code, dimension: {type: categorical}}]}]",
        "models: [{name: t, config: {custom_sort: code}}]",
    ],
)
def test_a_dbt_setting_with_no_proved_edit_is_listed(tmp_path, properties):
    files = DBT | {
        "models/t.sql": "SELECT 1 AS id, 'a' AS code",
        "models/r.sql": "SELECT id FROM {{ ref('t') }}",
        "models/p.yml": properties,
        "tests/fixtures/rows.csv": "id,code\n",
    }
    result, _ = renamed(tmp_path, files, "p.d.t", "code", "zip")
    assert result.exit_code == 3
    assert re.search("names? code", result.stderr)


@pytest.mark.parametrize("table_id", ['"t"', "google_bigquery_table.main.table_id"])
def test_a_row_access_policy(tmp_path, table_id):
    predicate = r"[code|zip] IN ('code', \"code\") OR [code|zip] IN (SELECT u.code FROM p.d.u)"
    assert_renames(tmp_path, "p.d.t", "code", {"main.tf": POLICY % (table_id, predicate)})


def test_a_row_access_policy_in_a_heredoc(tmp_path):
    policy = POLICY.replace('"%s"', "<<-SQL\n    %s\n  SQL") % ('"t"', "[code|zip] = 'code'")
    assert_renames(tmp_path, "p.d.t", "code", {"main.tf": policy})


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('id         = "t"', "id = local.table", "its table is not known"),
        ('"code = 1"', "local.predicate", "a variable holds"),
        ("  schema ", 'external_data_configuration { source_format = "AVRO" }\nschema ', "files"),
    ],
)
def test_terraform_with_no_proved_edit_is_listed(tmp_path, old, new, cause):
    text = (POLICY % ('"t"', "code = 1")).replace("[code|zip]", "code").replace(old, new)
    result, _ = renamed(tmp_path, {"main.tf": text}, "p.d.t", "code", "zip")
    assert (result.exit_code, cause in result.stderr) == (3, True), result.stderr
