import json
import tomllib

import pytest
from click.testing import CliRunner

from nistor.cli.main import main


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def init(root, files, *flags):
    write(root, files)
    done = CliRunner().invoke(main, ["init", str(root), "--format", "json", *flags])
    return done.exit_code, json.loads(done.stdout)


def test_it_says_how_much_of_each_file_it_read(tmp_path):
    files = {
        "good.sql": "SELECT {% include 'parts/columns.sql' %} FROM {{ params.raw }}.t",
        "parts/columns.sql": "a, b",
        "macros.sql": "{% macro one() %}1{% endmacro %}",
        "clause.sql": "SELECT a FROM d.t {{ filter }}",
        "half.sql": "SELECT 1;\nSELEC 2",
        "bomb.sql": "SELECT {{ 'x' * 10**10 }}",
        "df/workflow_settings.yaml": "defaultProject: p",
        "df/definitions/a.sqlx": "SELECT 1",
    }
    status, found = init(tmp_path, files, "--dry-run")
    assert (status, (tmp_path / "nistor.toml").exists()) == (0, False)
    assert {f["path"]: f["status"] for f in found["files"] if ".sql" in f["path"]} == {
        "good.sql": "read",
        "parts/columns.sql": "read",
        "macros.sql": "read",
        "clause.sql": "partly_read",
        "half.sql": "partly_read",
        "bomb.sql": "unread",
        "df/definitions/a.sqlx": "unread",
    }
    compile_command = f"(cd {tmp_path}/df && dataform compile --json > compiled.json)"
    assert found["next_commands"] == [compile_command, f"nistor up {tmp_path}"]


@pytest.mark.parametrize(
    "layout",
    [
        "sql/{project}/{dataset}/{table}/query.sql",
        "{dataset}/{table}.sql",
        "queries/{dataset}.{table}.sql",
    ],
)
def test_it_infers_the_layout_and_the_project(tmp_path, layout):
    queries = {
        ("stage", "orders"): "SELECT id FROM shop.raw.orders",
        ("marts", "sales"): "SELECT id FROM stage.orders",
        ("marts", "top"): "SELECT id FROM `shop.marts.sales`",
    }
    files = {
        layout.format(project="shop", dataset=dataset, table=table): sql
        for (dataset, table), sql in queries.items()
    }
    _, found = init(tmp_path, files)
    config = tomllib.loads((tmp_path / "nistor.toml").read_text())
    assert config["default_project"] == "shop"
    assert [rule["file"] for rule in config["destinations"]] == [layout]
    assert found["queries_without_destination"] == []
    assert init(tmp_path, {})[1]["destinations"] == []


def test_a_query_fills_the_table_of_its_name_that_another_reads(tmp_path):
    files = {
        "01_orders.sql": "SELECT id FROM {{ p }}.raw.orders",
        "report.sql": "SELECT id FROM {{ p }}.{{ params.stage }}.orders",
        "people.sql": "SELECT id FROM shop.raw.people",
        "other.sql": "SELECT id FROM shop.raw.people",
        "udf/orders.sql": "CREATE FUNCTION shop.udf.orders() AS (1); SELECT id FROM shop.raw.t",
    }
    _, found = init(tmp_path, files)
    assert [(rule["file"], rule["table"]) for rule in found["destinations"]] == [
        ("01_orders.sql", "${p}.${params.stage}.orders")
    ]
    assert "01_orders.sql" not in init(tmp_path, {})[1]["queries_without_destination"]


def test_it_lists_the_variables_that_need_values_most_used_first(tmp_path):
    files = {
        "a.sql": "SELECT '{{ ds }}', r'\\p{L}' FROM ${project}.{{ params.raw }}.t LIMIT {{ n }}",
        "b.sql": "SELECT 1 FROM {project}.d.t",
    }
    _, found = init(tmp_path, files, "--var", "n=5")
    assert [(v["name"], v["uses"]) for v in found["variables"]] == [
        ("project", 2),
        ("params.raw", 1),
    ]
    filled = found["config"].replace('# project = ""', 'project = "p"')
    filled = filled.replace('# params.raw = ""', 'params.raw = "raw"')
    _, again = init(tmp_path, {"nistor.toml": filled})
    assert (again["variables"], again["config_status"]) == ([], "kept")
    assert (tmp_path / "nistor.toml").read_text() == filled


def test_with_nothing_to_read_it_writes_nothing(tmp_path):
    write(tmp_path, {"README.md": "Hello"})
    done = CliRunner().invoke(main, ["init", str(tmp_path)])
    assert (done.exit_code, (tmp_path / "nistor.toml").exists()) == (1, False)
    assert "nothing to read" in done.stdout


def test_a_schema_file_gets_the_table_whose_dataset_its_path_names(tmp_path):
    files = {
        "raw/schemas/orders.json": '[{"name": "id", "type": "INT64"}]',
        "a.sql": "SELECT id FROM shop.{{ raw_dataset }}.orders",
        "b.sql": "SELECT id FROM shop.marts.orders UNION ALL SELECT id FROM shop.old.orders",
    }
    _, found = init(tmp_path, files)
    assert [rule["table"] for rule in found["destinations"]] == ["shop.${raw_dataset}.orders"]
    assert {file["status"] for file in init(tmp_path, {})[1]["files"]} == {"read"}
