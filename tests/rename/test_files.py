"""The files that people write, each shown with `[old|new]` where the patch must change it."""

import json
import shutil
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import nistor.demo
from nistor.check.states import read_reports
from nistor.estate.reports import merge
from nistor.rename.patch import Edit, edited
from nistor.sources.load import load_workspace
from nistor.sql.types import leaves
from tests.check.support import catalog, write
from tests.rename.support import assert_renames, git_apply, renamed, run_rename

READER = {"q.sql": "SELECT [code|zip AS code] FROM p.d.t"}
INNER = {"q.sql": "SELECT s.[code|zip] AS c FROM p.d.t"}
ROWS = "table_catalog,table_schema,table_name,column_name,data_type\n"
SCHEMA = """fields:
- name: {top}  # the code
  type: STRING
  description: code
- name: s
  type: RECORD
  fields:
  - {{name: "{inner}", type: STRING}}
"""
SHOWN = """{"tableReference": {"projectId": "p", "datasetId": "d", "tableId": "%s"},
  "schema": {"fields": [{"type": "STRING", "name": "%s"}]}, "clustering": {"fields": ["%s"]}}
"""
CHANGE = "[code|zip]"
LISTED = '[[sources]]\nkind = "sql"\n[[sources]]\nkind = "catalog"\npath = "%s"\n'
TERRAFORM = """provider "google" { project = "p" }
resource "google_bigquery_table" "t" {
  dataset_id = "d"
  table_id   = "t"
  clustering = ["[code|zip]"]
  schema     = jsonencode([{ name = "[code|zip]", type = "STRING" }])
}
resource "google_bigquery_table" "u" {
  dataset_id = "d"
  table_id   = "u"
  schema     = <<EOF
[{"name": "code", "type": "STRING"}]
EOF
}
resource "google_bigquery_table" "v" {
  dataset_id = "d"
  table_id   = "v"
  view {
    use_legacy_sql = false
    query          = "SELECT [code|zip AS code] FROM `${"p"}.d.t` WHERE [code|zip] != 'code'"
  }
}
"""
DBT = {
    "dbt_project.yml": "name: shop\nprofile: shop\n",
    "nistor.toml": 'default_project = "p"\ndefault_dataset = "d"\n',
    "models/t.sql": "{{ config(materialized='table', cluster_by=['[code|zip]']) }}\n"
    "SELECT code[| AS zip] FROM {{ source('raw', 't') }}",
    "models/light.sql": "{{ config(materialized='ephemeral') }}\n"
    "SELECT [code|zip AS code] FROM {{ ref('t') }}",
    "models/r.sql": "SELECT code\nFROM [|(SELECT * EXCEPT (zip), zip AS code FROM ]{{ ref('t') }}"
    "[|)] x JOIN {{ ref('light') }} USING (code)",
    "models/schema.yml": """sources:
- name: raw
  tables:
  - name: t
    columns: [{name: code, data_type: string}]
models:
- name: t
  columns:
  - name: [code|zip]
    tests: [not_null]
- name: r
  columns:
  - name: code
    tests:
    - relationships: {to: "ref('t')", field: [code|zip]}
""",
}
LOOKML = """view: t {
  sql_table_name: p.d.t ;;
  dimension: code {
    [|sql: ${TABLE}.zip ;;
    ]type: string
  }
  dimension: loud { sql: UPPER(${code}) || ${TABLE}.[code|zip] ;; }
  measure: codes { type: count_distinct sql: ${code} ;; }
}
view: few {
  derived_table: {
    sql: SELECT [code|zip AS code] FROM p.d.t ;;
    cluster_keys: ["code"]
  }
  dimension: code {}
}
view: all {
  derived_table: {
    sql: SELECT * FROM p.d.t ;;
    cluster_keys: ["[code|zip]"]
  }
}
"""
PLAIN = {"catalog.json": catalog(t={CHANGE: "STRING"}, u={"code": "STRING"})}
CHECKED = {
    "tests/checks/not_null.jinja": "{% macro not_null(columns, where) %}{% for c in columns %}"
    "SELECT IF(COUNTIF({{ c }} IS NULL) > 0, ERROR('{{ c }}'), NULL) "
    "FROM {{ project_id }}.{{ dataset_id }}.{{ table_name }} WHERE {{ where }};"
    "{% endfor %}{% endmacro %}",
    "sql/p/d/t/schema.yaml": SCHEMA.format(top=CHANGE, inner="code"),
    "sql/p/d/t/checks.sql": """#fail
{{ not_null(
  ["[code|zip]", "s"], "[code|zip] = @code OR [code|zip] = 'code'") }}
SELECT 1 FROM `{{ project_id }}.{{ dataset_id }}.{{ table_name }}` WHERE [code|zip] = ''
""",
    "sql/p/d/t/bigconfig.yml": """tag_deployments:
- deployments:
  - column_selectors:
    - name: source.p.d.t.[code|zip]
    metrics:
    - rct_overrides:
      - [code|zip]
      parameters:
      - {key: col_1, column_name: [code|zip]}
      - {key: col_1_string, string_value: [code|zip]}
table_deployments:
- deployments:
  - fq_table_name: source.p.d.t
    columns:
    - column_name: [code|zip]
""",
}
WORKSPACES = {
    "a catalog": ("code", PLAIN | READER),
    "a type in a catalog": (
        "s.code",
        {"catalog.json": catalog(t={"code": "DATE", "s": f"STRUCT<{CHANGE} DATE>"})} | INNER,
    ),
    "rows of CSV": (
        "s.code",
        {
            "c.csv": f'{ROWS}p,d,t,s,"STRUCT<n INT64, {CHANGE} STRING>"\np,d,t,code,STRING\n',
            "nistor.toml": LISTED % "c.csv",
        }
        | INNER,
    ),
    "bq show": (
        "code",
        {"catalog.json": SHOWN % ("t", CHANGE, CHANGE) + SHOWN % ("u", "code", "code")} | READER,
    ),
    "a schema file": (
        "s.code",
        {"sql/p/d/t/schema.yaml": SCHEMA.format(top="code", inner=CHANGE)} | INNER,
    ),
    "a query with its schema, its settings and a schema that includes it": (
        "code",
        {
            "sql/p/d/t/query.sql": "SELECT 'a' AS [code|zip], STRUCT('b' AS code) AS s",
            "sql/p/d/t/schema.yaml": SCHEMA.format(top=CHANGE, inner="code"),
            "sql/p/d/t/metadata.yaml": "bigquery:\n  clustering:\n    fields:\n    - [code|zip]\n"
            "monitoring:\n  partition_column: [code|zip]\n",
            "sql/p/d/u/query.sql": READER["q.sql"],
            "sql/p/d/u/schema.yaml": "fields:\n- !include-field\n  table: p.d.t\n"
            "  [|new_name: code\n  ]field: [code|zip]\n",
        },
    ),
    "data checks and monitors": ("code", CHECKED),
    "Terraform": ("code", {"main.tf": TERRAFORM}),
    "Jinja": (
        "code",
        PLAIN
        | {
            "part.sql": "WHERE [code|zip] != '{{ skipped }}'",
            "q.sql": "{% for n in (1, 2) %}\nSELECT {{ n }} AS n, [code|zip AS code]\nFROM p.d.t\n"
            "{% include 'part.sql' %}\n{% if not loop.last %}UNION ALL{% endif %}{% endfor %}",
        },
    ),
    "dbt": ("code", DBT),
    "LookML": ("code", PLAIN | {"t.view.lkml": LOOKML}),
}


@pytest.mark.parametrize("kind", WORKSPACES)
def test_a_kind_of_file(tmp_path, kind):
    column, files = WORKSPACES[kind]
    assert_renames(tmp_path, "p.d.t", column, files)


def test_a_clustering_column_cannot_be_renamed_in_place(tmp_path):
    result = assert_renames(tmp_path, "p.d.t", "code", {"main.tf": TERRAFORM})
    assert "BigQuery cannot rename a clustering column in place" in result.stderr
    assert "ALTER TABLE" not in result.stderr


def test_dataform_is_edited_in_its_sqlx(tmp_path):
    shop = shutil.copytree(Path(nistor.demo.__file__).with_name("shop"), tmp_path / "shop")
    result = run_rename("customer_value", "customer_id", "buyer_id", shop, "--write")
    model = (shop / "dataform/definitions/customer_value.sqlx").read_text()
    assert 'nonNull: ["buyer_id"]' in model
    assert "  c.customer_id AS buyer_id,\n" in model
    assert "USING (customer_id)" in model
    assert "dataform/compiled.json is now out of date" in result.stderr
    assert "buyer_id" not in (shop / "dataform/compiled.json").read_text()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("writes", [False, True])
def test_all_other_bytes_stay(tmp_path, encoding, writes):
    def saved(name):
        mark = "\ufeff" if encoding == "utf-16-be" else ""
        return f"{mark}-- café\r\nSELECT {name}\nFROM p.d.t\r\nWHERE TRUE".encode(encoding)

    file = write(tmp_path, {"catalog.json": catalog(t={"code": "STRING"})}) / 'a "b" é.sql'
    file.write_bytes(saved("code"))
    result = run_rename("p.d.t", "code", "zip", tmp_path, *["--write"][:writes])
    if not writes:
        assert file.read_bytes() == saved("code")
        git_apply(tmp_path, result.stdout_bytes)
    assert (result.exit_code, file.read_bytes()) == (0, saved("zip AS code"))


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(["a", "é", "\n", "\r\n", "\r", " "])), st.data())
def test_an_edit_lands_on_its_word_whatever_the_line_ends(pieces, data):
    at = data.draw(st.integers(0, len(pieces)))
    before, after = "".join(pieces[:at]), "".join(pieces[at:])
    start = len(before.replace("\r\n", "\n"))
    result = edited(f"{before}old{after}".encode(), "f", [Edit(start, start + 3, "new")])
    assert result.decode() == f"{before}new{after}"


def test_write_changes_all_files_or_none(tmp_path, monkeypatch):
    files = {"catalog.json": catalog(t={"code": "STRING"}), "q.sql": "SELECT code FROM p.d.t"}
    write(tmp_path, files)
    replace = Path.replace

    def replace_until_the_disk_fills(path, target):
        if target.name == "q.sql":
            raise OSError(28, "No space left on device")
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", replace_until_the_disk_fills)
    result = run_rename("p.d.t", "code", "zip", tmp_path, "--write")
    assert (result.exit_code, result.stdout) == (2, "")
    assert "q.sql: No space left on device; no file was changed" in result.stderr
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == files


def test_a_consumer_outside_the_workspace_is_listed(tmp_path):
    script = {"id": "sql:far.sql", "sql": "CREATE VIEW p.far.v AS SELECT code FROM p.d.t"}
    snapshot = {
        "nistor_snapshot": 1,
        "holdings": [{"source": "sql", "kind": "sql", "report": {"scripts": [script]}}],
        "owners": {"p.far.v": ["@far"]},
    }
    write(tmp_path, {"ws/catalog.json": catalog(t={"code": "STRING"}), "s": json.dumps(snapshot)})
    result = run_rename("p.d.t", "code", "zip", tmp_path / "ws", "--snapshot", tmp_path / "s")
    assert result.exit_code == 3
    assert "fails    p.far.v  (@far)" in result.stderr


def test_the_conditions_in_the_settings_of_dbt(tmp_path):
    files = {
        "nistor.toml": 'default_project = "p"',
        "dbt_project.yml": "name: s\nprofile: s\n",
        "models/sources.yml": """sources:
- name: d
  database: p
  tables:
  - name: t
    freshness: {filter: "[code|zip] > ''"}
    columns:
    - name: [code|zip]
    - name: id
      tests:
      - not_null: {config: {where: "[code|zip] IS NOT NULL"}}
""",
        "models/m.sql": "{{ config(materialized='incremental', "
        "on_schema_change='sync_all_columns', "
        "incremental_predicates=['DBT_INTERNAL_DEST.[code|zip] IS NULL']) }}\n"
        "SELECT * FROM {{ source('d', 't') }}",
    }
    assert_renames(tmp_path, "p.d.t", "code", files)


@pytest.mark.parametrize(("kind", "type_"), [("time", "DATE"), ("range", "INT64")])
def test_the_partitioning_in_metadata(tmp_path, kind, type_):
    files = {
        "sql/p/d/t/schema.yaml": f"fields:\n- name: {CHANGE}\n  type: {type_}\n",
        "sql/p/d/t/metadata.yaml": f"bigquery:\n  {kind}_partitioning:\n    field: {CHANGE}\n",
    }
    result = assert_renames(tmp_path, "p.d.t", "code", files)
    assert "cannot rename a partitioning column" in result.stderr


def test_a_program_that_fills_the_table_is_listed(tmp_path):
    files = {
        "sql/p/d/t/schema.yaml": SCHEMA.format(top="code", inner="n"),
        "sql/p/d/t/metadata.yaml": "owners: [ann]",
        "sql/p/d/t/query.py": "load(fetch(), arguments.table)",
    }
    result, _ = renamed(tmp_path, files, "p.d.t", "code", "zip")
    assert result.exit_code == 3
    assert "query.py: it fills p.d.t" in result.stderr


def test_an_argument_that_is_also_a_label_is_not_edited(tmp_path):
    template = (
        "{% macro total(c) %}'{{ c }}' AS label, COUNT({{ c }}) AS n{% endmacro %}\n"
        "SELECT {{ total('code') }} FROM p.d.t"
    )
    files = {"catalog.json": catalog(t={"code": "STRING"}), "q.sql": template}
    result, changed = renamed(tmp_path, files, "p.d.t", "code", "zip")
    assert (result.exit_code, list(changed)) == (3, ["catalog.json"])


@pytest.mark.parametrize(
    ("table", "column", "query", "columns"),
    [
        ("u", "code", "SELECT * FROM p.d.t", ["zip", "s.code"]),
        ("u", "s.code", "SELECT * FROM p.d.t", ["code", "s.zip"]),
        ("t", "code", "SELECT code, s FROM p.d.t", ["code", "s.code"]),
        ("t", "code", "SELECT * FROM p.d.t", ["zip", "s.code"]),
    ],
)
@pytest.mark.parametrize(
    "schema",
    [
        "fields: !include-fields\n  table: p.d.t\n",
        "fields: !flatten-lists\n- !include-fields\n  table: p.d.t\n  exclude_field_names: x\n",
        "fields: !include-fields\n  table: p.d.t\n  exclude_field_names:\n  - x\n",
    ],
)
def test_a_schema_that_includes_fields(tmp_path, schema, table, column, query, columns):
    files = {
        "sql/p/d/t/schema.yaml": SCHEMA.format(top="code", inner="code"),
        "sql/p/d/u/schema.yaml": schema,
        "sql/p/d/u/query.sql": query,
    }
    result, _ = renamed(tmp_path, files, f"p.d.{table}", column, "zip")
    assert result.exit_code == 0, result.stderr
    assets = merge(read_reports(load_workspace(tmp_path))).assets
    assert [path for path, _ in leaves(assets["p.d.u"].columns)] == columns


@pytest.mark.parametrize(
    ("table", "query", "columns"),
    [
        ("u", "SELECT * FROM p.d.t", ["code", "s.zip"]),
        ("t", "SELECT code, STRUCT(s.code) AS s FROM p.d.t", ["code", "s.code"]),
    ],
)
def test_an_include_with_replacements_gets_one_more(tmp_path, table, query, columns):
    include = "fields: !include-fields\n  table: p.d.t\n  field_replacements:\n"
    files = {
        "sql/p/d/t/schema.yaml": SCHEMA.format(top="code", inner="code"),
        "sql/p/d/u/schema.yaml": f"{include}  - name: code\n    type: STRING\n",
        "sql/p/d/u/query.sql": query,
    }
    result, _ = renamed(tmp_path, files, f"p.d.{table}", "s.code", "zip")
    assert result.exit_code == 0, result.stderr
    assets = merge(read_reports(load_workspace(tmp_path))).assets
    assert [path for path, _ in leaves(assets["p.d.u"].columns)] == columns


def test_replacements_in_a_flow_list_are_left_even_after_a_long_comment(tmp_path):
    include = f"fields: !include-fields\n  table: p.d.t\n  field_replacements: {'#' * 80}\n"
    files = {
        "sql/p/d/t/schema.yaml": SCHEMA.format(top="code", inner="code"),
        "sql/p/d/u/schema.yaml": f"{include}    [{{name: code, type: STRING}}]\n",
        "sql/p/d/u/query.sql": "SELECT * FROM p.d.t",
    }
    result, _ = renamed(tmp_path, files, "p.d.u", "s.code", "zip")
    assert result.exit_code == 3


@pytest.mark.parametrize(
    ("setting", "status"),
    [
        ("marts:\n      t:\n        +cluster_by: [%s]", 0),
        ("marts:\n      +partition_by: {field: %s, data_type: date}", 0),
        ("+cluster_by: %s", 3),
    ],
)
def test_the_settings_in_dbt_project(tmp_path, setting, status):
    project = f"name: s\nprofile: s\nmodels:\n  s:\n    +materialized: table\n    {setting}\n"
    files = {
        "nistor.toml": DBT["nistor.toml"],
        "dbt_project.yml": project % "code",
        "models/marts/t.sql": "SELECT CURRENT_DATE() AS code",
        "models/u.sql": "SELECT CURRENT_DATE() AS code",
    }
    result, changed = renamed(tmp_path, files, "p.d.t", "code", "zip")
    assert result.exit_code == status, result.stderr
    assert changed.get("dbt_project.yml") == (None if status else project % "zip")
