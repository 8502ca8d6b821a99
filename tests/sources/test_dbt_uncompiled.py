import json

import pytest
from click.testing import CliRunner

from nistor.cli.main import main
from nistor.errors import SourceError
from nistor.model import Report, Script
from nistor.sources.load import load_workspace
from tests.check.support import outcome, run_check, states
from tests.sources.reading import by_id, read_all

PROJECT = {
    "nistor.toml": '[vars]\ntarget = { project = "shop", dataset = "dw" }',
    "dbt_project.yml": "name: shop\nvars: {days: 7}\nmodels: {shop: {marts: {+schema: marts}}}",
    "models/sources.yml": "sources:\n- {name: raw, tables: [{name: sales, identifier: s_v2}]}",
    "macros/cents.sql": "{% macro cents(c) %}\n{{ return(c ~ ' * 100') }}\n{% endmacro %}",
    "models/orders.sql": "select id, amount, day from {{ source('raw', 'sales') }}",
    "models/marts/totals.sql": """{{ config(materialized='incremental', alias='sums') }}
{# A comment
   of two lines #}
select id,
  {{ cents('amount') }} as cents
from {{ ref('orders') }}
{% if is_incremental() %}
where day > current_date() - {{ var('days') }}
{% endif %}""",
}


def model(write, text, **more):
    report = read_all(write(PROJECT | {"models/m.sql": text} | more))
    return by_id(report.scripts)["dbt:model.shop.m"], report


def test_models_take_dbts_names_and_settings(write):
    report = read_all(write(PROJECT))
    types = {asset.id: asset.type for asset in report.assets}
    assert types == {
        "shop.raw.s_v2": "table",
        "shop.dw.orders": "view",
        "shop.dw_marts.sums": "table",
    }
    totals = by_id(report.scripts)["dbt:model.shop.totals"]
    assert "amount * 100 as cents" in totals.sql
    assert "current_date() - 7" in totals.sql
    assert (totals.depends_on, totals.includes) == (("shop.dw.orders",), ("macros/cents.sql",))
    assert report.problems == ()


def test_the_projects_own_naming_macro_wins(write):
    macro = "{% macro generate_schema_name(name, node) %}{{ name or node.name }}{% endmacro %}"
    assets = by_id(read_all(write(PROJECT | {"macros/names.sql": macro})).assets)
    assert {"shop.marts.sums", "shop.orders.orders"} < assets.keys()


def test_installed_packages_give_models_and_dispatched_macros(write):
    files = {
        "dbt_packages/kit/dbt_project.yml": "name: kit",
        "dbt_packages/kit/models/days.sql": "select 1 as n",
        "dbt_packages/kit/macros/m.sql": """
            {% macro one() %}{{ return(adapter.dispatch('one', 'kit')()) }}{% endmacro %}
            {% macro default__one() %}wrong{% endmacro %}
            {% macro bigquery__one() %}n{% endmacro %}""",
    }
    script, _ = model(write, "select {{ kit.one() }} from {{ ref('kit', 'days') }}", **files)
    assert script.sql.startswith("select n from `shop.dw.days`")


def test_seeds_snapshots_versions_tests_and_exposures(write):
    files = {
        "seeds/rates.csv": "\ufeffcode,rate\r\nEUR,1\r\n",
        "snapshots/s.sql": "{% snapshot past %}\n{{ config(target_schema='old') }}\n"
        "select * from {{ ref('rates') }}\n{% endsnapshot %}",
        "models/fx_v2.sql": "select 1 as id",
        "models/docs.yml": """models:
- name: fx
  versions: [{v: 2}]
  columns:
  - name: id
    tests:
    - relationships: {to: "ref('orders')", field: id}
exposures:
- {name: board, type: dashboard, depends_on: ["ref('fx')"]}""",
    }
    report = read_all(write(PROJECT | files))
    assets = by_id(report.assets)
    assert [column.name for column in assets["shop.dw.rates"].columns] == ["code", "rate"]
    assert "shop.old.past" in assets
    assert assets["dbt:exposure.shop.board"].upstream == ("shop.dw.fx_v2",)
    (test,) = (script for script in report.scripts if script.type == "test")
    assert (test.depends_on, test.lines[0]) == (("shop.dw.fx_v2", "shop.dw.orders"), 7)
    assert report.problems == ()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{% for c in run_query('select 1').rows %}{{ c }},{% endfor %}", "needs the warehouse"),
        ("{{ adapter.get_columns_in_relation(this) }}", "needs the warehouse"),
        ("{{ kit.star() }}", "run `dbt deps`"),
        ("{{ ref('nothing') }}", "not in the workspace"),
        ("{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}", "steps"),
        ("{{ ref.__globals__ }}", "may not use"),
        ("{% if %}", "Not valid Jinja"),
    ],
)
def test_what_cannot_be_rendered_is_reported_and_keeps_its_inputs(write, text, cause):
    script, report = model(write, "select id,\n" + text + " from {{ ref('orders') }}")
    (problem,) = report.problems
    assert (problem.file, problem.line, cause in problem.message) == ("models/m.sql", 2, True)
    assert (script.depends_on, len(report.scripts)) == (("shop.dw.orders",), 3)


def test_the_environment_is_not_read(write, monkeypatch):
    monkeypatch.setenv("TOKEN", "hunter2")
    script, _ = model(write, "select '{{ env_var('TOKEN') }}', {{ env_var('HOME', '1') }}")
    assert (script.sql.split("\n")[0], script.missing_variables) == (
        "select '{TOKEN}', 1",
        {"TOKEN": 1},
    )


def test_init_lists_the_variables(write):
    root = write(PROJECT | {"nistor.toml": "", "models/m.sql": "select {{ var('n') }} as n"})
    found = json.loads(CliRunner().invoke(main, ["init", str(root), "--format", "json"]).stdout)
    assert {v["name"] for v in found["variables"]} == {"target.project", "target.dataset", "n"}
    assert {file["status"] for file in found["files"]} == {"read"}


def test_a_profile_beside_the_project_names_the_target(write):
    files = {
        "nistor.toml": "",
        "dbt_project.yml": "name: shop\nprofile: p",
        "profiles.yml": "p: {target: dev, outputs: {dev: {}, prod: {project: a, dataset: b}}}",
    }
    assert "a.b.orders" in by_id(read_all(write(PROJECT | files)).assets)


def test_a_manifest_that_goes_missing_keeps_its_last_report(write):
    (source,) = (s for s in load_workspace(write(PROJECT)).sources if s.kind == "dbt")
    assert source.read(first := source.read(None)) == first
    with pytest.raises(SourceError, match="has no manifest"):
        source.read(Report(scripts=(Script("dbt:model.shop.orders", "select 1"),)))


def orders(columns):
    return {"models/orders.sql": f"select {columns} from {{{{ source('raw', 'sales') }}}}"}


@pytest.mark.parametrize(("columns", "line"), [("id, day", 5), ("id, amount", 8)])
def test_a_lost_column_fails_at_the_line_of_the_template(tmp_path, columns, line):
    result = run_check(*states(tmp_path, PROJECT, orders(columns)), "--format", "json")
    failing = (n for n in json.loads(result.stdout)["affected_nodes"] if n["verdict"] == "fails")
    places = {(e["file"], e["line"]) for node in failing for e in node["evidence"]}
    assert (result.exit_code, places) == (1, {("models/marts/totals.sql", line)})


ASKING = {
    "macros/ask.sql": "{% macro ask() %}{% if run_query('x') %}{% endif %}1{% endmacro %}",
    "models/m.sql": "select {{ ask() }} as n",
}
EPHEMERAL = {
    "models/orders.sql": "{{ config(materialized='ephemeral') }}"
    "select 1 id, 2 amount, current_date() day"
}
MANIFEST = {"target/manifest.json": '{"nodes": {}, "metadata": {"dbt_schema_version": "v12"}}'}


@pytest.mark.parametrize(
    ("base", "edit", "status"),
    [
        ({}, orders("id, amount, day, note"), 0),
        ({}, orders("id, amount, day, note") | MANIFEST, 0),
        ({}, {"macros/cents.sql": "{% macro cents(c) %}price{% endmacro %}"}, 1),
        ({}, {"models/orders.sql": None}, 1),
        ({}, ASKING, 3),
        (ASKING, orders("id, amount, day, note"), 0),
        (ASKING, {"macros/ask.sql": ASKING["macros/ask.sql"].replace("'x'", "'y'")}, 3),
        (
            EPHEMERAL,
            {"models/orders.sql": EPHEMERAL["models/orders.sql"].replace("amount", "x")},
            1,
        ),
    ],
)
def test_edits(tmp_path, base, edit, status):
    assert outcome(*states(tmp_path, PROJECT | base, edit))[0] == status


def test_a_model_that_needs_the_warehouse_is_partly_read(tmp_path):
    result = run_check(*states(tmp_path, PROJECT, ASKING), "--format", "json")
    statuses = {file["path"]: file["status"] for file in json.loads(result.stdout)["files"]}
    assert statuses == dict.fromkeys(ASKING, "partly_read")
