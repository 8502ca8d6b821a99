"""What may be in use is not listed as unused."""

import json

from click.testing import CliRunner

from nistor.cli.main import main
from tests.answers.usage.support import ALL, VIEWS, T, unused_of
from tests.check.support import catalog
from tests.support.jobs import job, recurring

KEYED = {"id": "INT64", "day": "DATE", "shop": "STRING", "spare": "STRING"}


def list_unused_tables(get, **params):
    answer = get("/lineage/unused", **params)
    return {table["id"] for table in (*answer["tables"], *answer["only_feed_unused"])}


def test_a_table_that_a_file_names_is_not_listed(publish, get):
    in_use = {
        "export.py": 'client.query("SELECT a FROM `p.d.in_python`")',
        "view.py": 'read_gbq("d.w")',
        "dynamic.py": 'sql = f"SELECT * FROM {dataset}.by_country_{country}"',
        "staged.py": 'copy(f"{env}_d.in_stage", "%(dataset)s.in_format", "p-dev.d.in_dev")',
        "shards.go": 'const table = "d.sharded_20260101"',
        "sync.yaml": "dataset: d\ntables:\n  - in_list\n",
        ".github/workflows/nightly.yml": "run: bq extract p:d.in_workflow gs://x",
        "bin/dump": "bq head d.in_shell",
        "look.ipynb": json.dumps({"cells": [{"source": ["SELECT 1\nFROM d.in_notebook"]}]}),
        "macro.sql": "SELECT 1 FROM {{ unknown_macro('in_macro') }}",
    }
    not_in_use = {
        "README.md": "p.d.in_prose is obsolete",
        "old.py": "# p.d.in_comment\nquery('SELECT 1 FROM other.elsewhere')",
        "old/catalog.json": catalog(in_prose=T),
        "plain.py": "variable = 1",
        ".gitignore": "build/",
        "build/copy.py": "'p.d.ignored'",
    }
    unused = {"in_prose", "in_comment", "elsewhere", "variable", "ignored"}
    used = "in_python by_country_fr sharded_20260101 in_list in_workflow in_shell in_notebook"
    tables = dict.fromkeys(
        [*unused, *used.split(), "in_macro", "in_stage", "in_format", "in_dev"], T
    )
    publish([job("SELECT 1")], VIEWS | in_use | not_in_use, **tables)
    assert list_unused_tables(get) == {f"p.d.{name}" for name in unused}
    assert unused_of(get, "p.d.in_python") == unused_of(get, "p.d.w") == set()
    assert "staged.py (3)" in get("/lineage/unused")["blind_spots"][-1]["message"]
    assert get("/nodes/p.d.t/readers", column_name="a")["files"] == [
        {"file": "view.py", "line": 1, "node_id": "p.d.w"}
    ]


def test_a_name_that_is_completed_at_run_time_keeps_each_match(publish, get):
    files = {
        "a.py": 'read(f"d.{env}_suffix", f"{dataset}.part{n}", "`p.d.wild*`", f"p.any.{table}")',
        "b.sh": 'bq extract "p:shell.$TABLE" gs://x',
        "c.rb": "sql = <<SQL\n  #{columns} FROM d.ruby_#{country}\nSQL",
        "d.sh": "bq query 'SELECT 1 FROM `p.star.*`'",
        "unrelated.py": 'run("SELECT d.* FROM x.y AS d", f"{name}.{extension}", f"{a}.{b}_{c}")',
        "ddl.sql": "".join(f"CREATE TABLE {d}.one (a INT64);" for d in ("any", "shell", "star")),
    }
    names = ("dev_suffix", "part1", "wildcard", "ruby_fr", "not_read")
    publish([job("SELECT 1")], files, **dict.fromkeys(names, T))
    assert list_unused_tables(get) == {"p.d.t", "p.d.not_read"}


def test_code_beside_a_description_is_searched(publish, get):
    cells = [
        {"source": ["Title"], "cell_type": "markdown"},
        {"source": ["read('d.in_cell')"], "cell_type": "code"},
    ]
    files = {
        "a.py": 'run(\n  description="d.t", sql="d.in_call")\ndescription = read("d.in_value")',
        "b.json": '{\n"description": "d.t", "table": "d.in_json"}',
        "c.yml": "description: >\n  It replaces d.t",
        "d.ipynb": json.dumps({"cells": cells}),
    }
    names = ("in_call", "in_value", "in_json", "in_cell")
    publish([job("SELECT 1")], files, **dict.fromkeys(names, T))
    assert list_unused_tables(get) == {"p.d.t"}


def test_the_unanalyzed_parts_of_a_source_are_searched(publish, get):
    files = {
        "call.sql": "CALL lib.export_table('d.in_call')",
        "main.tf": """resource "google_bigquery_table" "defined" {
              project = "p"
              dataset_id = "d"
              table_id = "defined"
              view { query = "SELECT a FROM p.d.t" }
            }
            resource "google_cloud_run_v2_job" "export" { args = ["${var.p}.d.in_service"] }""",
        "dbt/dbt_project.yml": "name: shop\nprofile: shop",
        "dbt/profiles.yml": "shop: {outputs: {default: {type: bigquery, project: p, dataset: d}}}",
        "dbt/models/model.sql": "SELECT 1 AS a",
        "dbt/macros/m.sql": "{% macro m() %}{{ run_query('FROM d.in_macro') }}{% endmacro %}",
        "dbt/target/run/model.sql": "CREATE VIEW d.model AS SELECT 1 AS a",
    }
    publish([job("SELECT 1")], files, in_call=T, in_service=T, in_macro=T)
    assert list_unused_tables(get) == {"p.d.t", "p.d.defined", "p.d.model"}


def test_a_column_in_a_terraform_row_access_policy_is_not_listed(publish, get):
    fields = json.dumps([{"name": name, "type": dtype} for name, dtype in KEYED.items()])
    files = {
        "table.tf": f"""resource "google_bigquery_table" "main" {{
              project = "p"
              dataset_id = "d"
              table_id = "filtered"
              schema = jsonencode({fields})
            }}""",
        "policy.tf": """resource "google_bigquery_row_access_policy" "north" {
              table_id = google_bigquery_table.main.table_id
              filter_predicate = <<-SQL
                shop IN (SELECT b FROM p.d.t)
              SQL
            }""",
    }
    publish([job("SELECT 1")], files)
    assert list_unused_tables(get) == {"p.d.filtered"}
    assert unused_of(get, "p.d.filtered") == KEYED.keys() - {"shop"}


def test_what_an_inactive_template_branch_names_is_not_listed(publish, get):
    sql = """CREATE TABLE d.made AS SELECT a{% if wide %}, b{% endif %} FROM d.t
    {% if wide %}JOIN d.optional USING (a){% endif %}"""
    publish([job("SELECT 1")], {"made.sql": sql}, "[vars]\nwide = false", optional=T)
    assert list_unused_tables(get) == {"p.d.made", "p.d.t"}
    assert unused_of(get) == ALL - {"a", "b"}


def test_a_name_that_starts_with_an_underscore_is_an_ordinary_table(publish, get):
    ddl = "".join(
        f"CREATE TABLE {name} (a INT64, b INT64);"
        for name in ("_work.t", "_work.anon_users", "d._t", "d._copied", "d._behind", "_work.idle")
    )
    jobs = [job("SELECT t.a, x.b FROM _work.t, d._t AS x")]
    jobs.append(job("SELECT a FROM _work.anon_users"))
    jobs.append(job(None, job_type="EXTRACT", reads=["p.d._copied"]))
    jobs.append(job("SELECT 1 FROM d.unknown_view", reads=["p.d._behind"]))
    jobs += recurring("SELECT a FROM d.t", into="p._work.made")
    publish([*jobs, job("SELECT a FROM _work.made")], {"ddl.sql": ddl})
    assert list_unused_tables(get) == {"p._work.idle"}
    assert (unused_of(get, "p._work.t"), unused_of(get, "p.d._t")) == ({"b"}, {"a"})
    assert "p._work.made" in [n["id"] for n in get("/dependencies/descendants/p.d.t")["nodes"]]


def test_a_table_that_a_continuous_query_reads_is_not_listed(publish, get):
    sql = "EXPORT DATA OPTIONS (format = 'CLOUD_PUBSUB') AS SELECT a FROM APPENDS(TABLE d.t, NULL)"
    publish([job(sql, 120, state="RUNNING"), job("SELECT 1")], idle=T)
    assert list_unused_tables(get) == {"p.d.idle"}
    assert "a" not in unused_of(get)


def test_partitioning_clustering_and_key_columns_are_not_listed(publish, get, client):
    columns = "id INT64, day DATE, shop STRING, spare STRING"
    fields = [{"name": name, "type": dtype} for name, dtype in KEYED.items()]
    parent = {"projectId": "p", "datasetId": "d", "tableId": "shown_parent"}
    pair = {"referencingColumn": "id", "referencedColumn": "id"}
    shown = {
        "tableReference": parent | {"tableId": "shown"},
        "schema": {"fields": fields},
        "timePartitioning": {"field": "day"},
        "clustering": {"fields": ["shop"]},
        "tableConstraints": {
            "foreignKeys": [{"referencedTable": parent, "columnReferences": [pair]}]
        },
    }
    terraform = f"""resource "google_bigquery_table" "t" {{
      project = "p"
      dataset_id = "d"
      table_id = "terraformed"
      schema = {json.dumps(json.dumps(fields))}
      clustering = ["day", "shop"]
      range_partitioning {{ field = "id" }}
    }}"""
    header = "table_schema,table_name,column_name,data_type,is_partitioning_column"
    files = {
        "shown.json": json.dumps(shown),
        "main.tf": terraform,
        "columns.csv": f"""{header},clustering_ordinal_position
            d,exported,id,INT64,NO,1
            d,exported,day,DATE,YES,
            d,exported,spare,STRING,NO,null""",
        "ddl.sql": f"""
            CREATE TABLE d.laid_out ({columns}, PRIMARY KEY (id) NOT ENFORCED)
              PARTITION BY day CLUSTER BY shop;
            CREATE TABLE d.inline (id INT64 REFERENCES `p.d.inline_parent`(id) NOT ENFORCED,
              day DATE PRIMARY KEY NOT ENFORCED, spare STRING);
            ALTER TABLE d.altered ADD CONSTRAINT k FOREIGN KEY (id, day, shop)
              REFERENCES d.altered_parent (id, day, shop) NOT ENFORCED;""",
        "built.sql": """CREATE TABLE d.built PARTITION BY day CLUSTER BY id
            AS SELECT 1 AS id, CURRENT_DATE() AS day, 'x' AS spare""",
    }
    catalogs = ("columns.csv", "shown.json", "catalog.json")
    settings = "".join(f'[[sources]]\nkind = "catalog"\npath = "{path}"\n' for path in catalogs)
    settings += '[[assets]]\nid = "p.d.declared"\nprimary_key = ["day", "shop"]\n'
    settings += 'foreign_keys = { id = "p.d.declared_parent.id" }\n'
    parents = ["shown_parent", "inline_parent", "declared_parent", "altered_parent"]
    tables = dict.fromkeys([*parents, "altered", "declared"], KEYED)
    publish([job("SELECT 1")], files, settings, **tables)
    children = ["shown", "terraformed", "exported", "laid_out", "inline", "built", "altered"]
    for name in (*children, "declared", "altered_parent"):
        assert unused_of(get, f"p.d.{name}") == {"spare"}, name
    assert list_unused_tables(get) == {f"p.d.{name}" for name in (*children, "declared", "t")}
    for name in parents[:3]:
        assert unused_of(get, f"p.d.{name}") == KEYED.keys() - {"id"}, name
    client.put("/api/v1/lineage/column_flags/p.d.t?column_name=a", json={"primary_key": True})
    assert unused_of(get) == ALL - {"a"}


def test_the_keys_in_a_dbt_configuration_are_not_listed(publish, get):
    model = """{{ config(materialized='incremental', unique_key='id', cluster_by=['shop'],
        partition_by={'field': 'day', 'data_type': 'date'}) }}
        SELECT 1 AS id, CURRENT_DATE() AS day, 'x' AS shop, 'y' AS spare"""
    files = {
        "dbt/dbt_project.yml": "name: shop\nprofile: shop",
        "dbt/profiles.yml": "shop: {outputs: {default: {type: bigquery, project: p, dataset: d}}}",
        "dbt/models/model.sql": model,
    }
    publish([job("SELECT 1")], files)
    assert unused_of(get, "p.d.model") == {"spare"}
    assert list_unused_tables(get) == {"p.d.model", "p.d.t"}


def test_a_materialized_view_of_a_queried_table_is_not_listed(publish, get):
    views = "".join(
        f"CREATE MATERIALIZED VIEW d.{name}_sums AS SELECT SUM(a) AS total FROM d.{name};"
        for name in ("t", "idle")
    )
    publish([job("SELECT SUM(a) FROM d.t")], {"views.sql": views}, idle=T)
    assert list_unused_tables(get) == {"p.d.idle", "p.d.idle_sums"}


def test_a_table_that_a_rule_checks_is_not_listed(publish, get, client):
    publish([job("SELECT 1")], VIEWS, idle=T)
    executor = {"type": "data_quality_check", "check": "row_count", "min_rows": 1}
    rule = {"name": "Has rows", "executor": executor, "targets": ["p.d.w"], "cron": "0 0 1 1 *"}
    response = client.post("/api/v1/rules", json=rule)
    assert response.is_success, response.text
    assert (list_unused_tables(get), unused_of(get, "p.d.w")) == ({"p.d.idle"}, set())


def test_a_prefix_matches_short_names_and_no_match_is_reported(publish, get, env):
    publish([job("SELECT 1")], {"m.sql": "CREATE TABLE marts.sales (a INT64)"})
    for prefix in ("p.marts", "marts", "marts.sa", "sales"):
        assert list_unused_tables(get, prefix=prefix) == {"p.marts.sales"}, prefix
    assert get("/lineage/unused", prefix="arts")["matched_tables"] == 0
    output = CliRunner(env=env).invoke(main, ["unused", "--prefix", "arts"]).stdout
    assert "no table matches --prefix 'arts'" in output
