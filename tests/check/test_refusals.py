"""What dbt, Terraform or BigQuery would refuse, though no reader loses a column."""

import json

import pytest

from tests.check.support import catalog, outcome, run_check, states

DBT = {
    "nistor.toml": '[vars]\ntarget = { project = "p", dataset = "d" }',
    "dbt_project.yml": "name: shop\nvars: {least: 1}",
    "models/a.sql": "select 1 as id",
    "models/b.sql": "select id from {{ ref('a') }} where id > {{ var('least') }}",
    "models/b.yml": "models:\n- {name: b, description: \"{{ doc('b') }}\"}\n"
    "exposures:\n- {name: board, depends_on: [ref('b')]}",
    "models/b.md": "{% docs b %}Ids{% enddocs %}",
}
AS_TABLE = "{{ config(materialized='table') }} "
TERRAFORM = """
resource "google_bigquery_table" "t" {
  project    = "p"
  dataset_id = "d"
  table_id   = "t"
  schema     = file("t.json")
  clustering = ["depot"]
  time_partitioning {
    field = "day"
  }
}
"""
METADATA = "bigquery: {time_partitioning: {field: day}, clustering: {fields: [depot]}}"
DAY, DEPOT = {"name": "day", "type": "DATE"}, {"name": "depot", "type": "STRING"}


def stops(tmp_path, base, edits, cause, status=1):
    result = run_check(*states(tmp_path, base, edits))
    return result.exit_code == status and cause in result.stdout


@pytest.mark.parametrize(
    ("edits", "cause"),
    [
        ({"models/c.sql": "select * from {{ ref('x') }}"}, "`ref` names x"),
        ({"models/c.sql": "select * from {{ source('x', 'y') }}"}, "`source` names x.y"),
        ({"models/a.sql": "select id from {{ ref('b') }}"}, "a cycle of a, b"),
        ({"models/more/a.sql": "select 1 as id"}, "2 resources are named shop.a"),
        ({"models/c.sql": "{{ config(alias='a') }} select 1 as id"}, "build `p.d.a`"),
        ({"models/c.yml": "models: [{name: b}]"}, "two entries"),
        ({"models/b.sql": None}, "in board, `ref` names b"),
        ({"models/b.md": None}, "no docs block is named b"),
        ({"models/c.sql": AS_TABLE + "select 1 as id;\n"}, "ends with a semicolon"),
        ({"models/c.sql": AS_TABLE.replace("le", "el") + "select 1 as id"}, "tabel"),
        ({"models/c.sql": "select count(*) from {{ ref('a') }}"}, "column 1 has no name"),
        ({"models/c.sql": "select @day as day"}, "cannot use the query parameter @day"),
    ],
)
def test_what_dbt_would_refuse_fails(tmp_path, edits, cause):
    assert stops(tmp_path, DBT, edits, cause)


@pytest.mark.parametrize(
    "edits",
    [
        {"models/c.sql": AS_TABLE + "select 1 as id -- one;\n"},
        {"models/more/a.sql": "{{ config(enabled=false) }} select 1 as id"},
        {
            "models/c.sql": "{{ config(materialized='own') }} select 1 as id",
            "macros/own.sql": "{% materialization own, default %}{% endmaterialization %}",
        },
    ],
)
def test_what_dbt_would_take_passes(tmp_path, edits):
    assert outcome(*states(tmp_path, DBT, edits))[0] == 0


def test_a_model_may_be_in_a_package_that_is_not_installed(tmp_path):
    base = DBT | {"packages.yml": "packages: [{package: kit/ads, version: 1.0.0}]"}
    assert stops(tmp_path, base, {"models/c.sql": "select * from {{ ref('x') }}"}, "names x", 3)


def test_a_variable_that_loses_its_value_is_unknown(tmp_path):
    assert stops(tmp_path, DBT, {"dbt_project.yml": "name: shop"}, "least no longer has", 3)


@pytest.mark.parametrize(
    ("schema", "others"),
    [
        ("t.json", {"main.tf": TERRAFORM}),
        ("sql/p/d/t/schema.json", {"sql/p/d/t/metadata.yaml": METADATA}),
    ],
)
class TestTableDefinitions:
    @pytest.mark.parametrize(
        ("fields", "cause"),
        [
            ([DEPOT], "partitioned by day, which its schema lacks"),
            ([DAY], "clustered by depot, which its schema lacks"),
            ([DAY | {"type": "STRING"}, DEPOT], "cannot be partitioned by day"),
            ([DAY, DEPOT | {"mode": "REPEATED"}], "cannot be clustered by depot"),
            ([DAY, DEPOT, {"name": "x", "type": "VARCHAR"}], "the type VARCHAR"),
            ([DAY, DEPOT, {"name": "x", "type": "RECORD"}], "with no fields"),
            ([DAY, DEPOT | {"mode": "OPTIONAL"}], "the mode OPTIONAL"),
        ],
    )
    def test_a_new_fault_fails(self, tmp_path, schema, others, fields, cause):
        base = others | {schema: json.dumps([DAY, DEPOT])}
        assert stops(tmp_path, base, {schema: json.dumps(fields)}, cause)

    def test_an_old_fault_does_not(self, tmp_path, schema, others):
        names = ("integer", "FLOAT", "BOOLEAN", "BIGNUMERIC", "JSON", "DECIMAL")
        more = [{"name": f"a_{name}", "type": name} for name in names]
        base, edits = others | {schema: json.dumps([DAY])}, {schema: json.dumps([DAY, *more])}
        assert outcome(*states(tmp_path, base, edits)) == (0, {})


@pytest.mark.parametrize(
    "name", ["<PROJECT>.d.t", "$(PROJECT).d.t", "[PROJECT].d.t", "PROJECT_ID.d.t", "p.__SET__.t"]
)
def test_a_name_that_a_build_script_fills_in_may_be_the_changed_table(tmp_path, name):
    base = {"catalog.json": catalog(t={"a": "INT64", "b": "INT64"})}
    base["q.sql"] = f"SELECT b FROM `{name}`"
    edits = {"catalog.json": catalog(t={"a": "INT64"})}
    assert outcome(*states(tmp_path, base, edits)) == (3, {"sql:q.sql": "unknown"})


VIEWS = {
    "catalog.json": catalog(t={"a": "INT64", "day": "DATE"}),
    "v.sql": "CREATE OR REPLACE VIEW p.d.v AS SELECT a FROM p.d.t",
    "w.sql": "CREATE OR REPLACE VIEW p.d.w AS SELECT a FROM p.d.v",
}
TEMP_TABLE = "CREATE TEMP TABLE x AS SELECT 1 AS a; CREATE VIEW p.d.n AS "


@pytest.mark.parametrize(
    ("sql", "cause"),
    [
        (TEMP_TABLE + "SELECT a FROM x", "x, which is temporary"),
        ("CREATE TEMP FUNCTION f() AS (1); CREATE VIEW p.d.n AS SELECT f() AS a", "is temporary"),
        ("INSERT p.d.v (a) VALUES (1)", "p.d.v is a view"),
        ("CREATE OR REPLACE TABLE IF NOT EXISTS p.d.n (a INT64)", "IF NOT EXISTS"),
        ("CREATE TABLE p.d.n PARTITION BY day AS SELECT * FROM p.d.t ORDER BY a", "ORDER BY"),
        ("CREATE TABLE p.d.n CLUSTER BY a,b,c,d,e AS SELECT 1 a, 2 b, 3 c, 4 d, 5 e", "at most 4"),
    ],
)
def test_a_statement_that_bigquery_would_refuse_fails(tmp_path, sql, cause):
    assert stops(tmp_path, VIEWS, {"n.sql": sql}, cause)


def test_a_cte_hides_a_temp_table_from_a_view(tmp_path):
    edits = {"n.sql": TEMP_TABLE + "WITH x AS (SELECT 2 AS a) SELECT a FROM x"}
    assert outcome(*states(tmp_path, VIEWS, edits)) == (0, {})


@pytest.mark.parametrize("read", ["p.d.v", "p.d.w"])
def test_a_view_that_comes_to_read_itself_fails(tmp_path, read):
    assert stops(tmp_path, VIEWS, {"v.sql": VIEWS["v.sql"].replace("p.d.t", read)}, "leads back")


def test_a_cycle_through_a_table_passes(tmp_path):
    assert (
        outcome(*states(tmp_path, VIEWS, {"n.sql": "INSERT p.d.t (a) SELECT a FROM p.d.w"}))[0] == 0
    )


def test_a_terraform_resource_that_is_declared_twice_fails(tmp_path):
    base = {"main.tf": TERRAFORM, "t.json": json.dumps([DAY, DEPOT])}
    assert stops(tmp_path, base, {"more.tf": TERRAFORM}, "declared twice")
