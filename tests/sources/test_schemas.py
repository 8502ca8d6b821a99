import json

import pytest

from nistor.model import Column
from tests.check.support import outcome, run_check, states
from tests.sources.reading import by_id, read_all

FOLDER = "sql/shop/marts/orders"
READER = {"v.sql": "CREATE VIEW shop.marts.v AS SELECT id, amount FROM shop.marts.orders"}
FIELDS = [{"name": "id", "type": "INTEGER"}]


def schema(**types):
    return "fields:\n" + "".join(f"- name: {n}\n  type: {t}\n" for n, t in types.items())


@pytest.mark.parametrize(
    "file",
    [
        f"{FOLDER}/schema.json",
        "marts/orders/schema.json",
        "schemas/marts/orders.json",
        "marts/schemas/orders_schema.json",
        "schemas/orders.schema.json",
        "x/shop.marts.orders.json",
    ],
)
@pytest.mark.parametrize("content", [FIELDS, {"fields": FIELDS}, {"schema": {"fields": FIELDS}}])
def test_the_path_and_the_readers_name_the_table(write, file, content):
    (asset,) = read_all(write({file: content} | READER)).assets
    assert (asset.id, asset.columns) == ("shop.marts.orders", (Column("id", "INT64"),))


def test_a_file_that_cannot_be_placed_is_reported_until_a_destination_names_it(write):
    (problem,) = read_all(write({"exports/stock.json": FIELDS})).problems
    assert problem.file == "exports/stock.json"
    rule = '[[destinations]]\nfile = "exports/{t}.json"\ntable = "shop.raw.{t}"'
    assert list(by_id(read_all(write({"nistor.toml": rule})).assets)) == ["shop.raw.stock"]


def test_other_json_and_fixtures_are_passed_over(write):
    avro = {"type": "record", "name": "orders", "fields": [{"name": "id", "type": "string"}]}
    report = read_all(write({"orders.json": avro, "tests/shop.marts.orders.json": FIELDS}))
    assert (report.assets, report.problems) == ((), ())


def test_includes(write):
    text = """fields: !flatten-lists
- !include-fields {table: shop.raw.t, exclude_field_names: [b]}
- !include-field {file: /sql/shop/raw/t/schema.yaml, field: b, new_name: c}
- !include-field {table: shop.outside.t, field: x.y}
- {name: d, type: DATE, description: !include-field-description {file: /no.yaml, field: d}}
"""
    files = {
        f"{FOLDER}/schema.yaml": text,
        "sql/shop/raw/t/schema.yaml": schema(a="BOOL", b="JSON"),
    }
    columns = by_id(read_all(write(files)).assets)["shop.marts.orders"].columns
    found = [(c.name, c.dtype) for c in columns]
    assert found == [("a", "BOOL"), ("c", "JSON"), ("y", "UNKNOWN"), ("d", "DATE")]


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("fields: !include-fields {table: shop.outside.t}", "does not hold"),
        ("fields: !include-fields {file: .hidden.yaml}", "hidden or outside"),
        ("fields: !include-fields {table: shop.marts.orders}", "includes itself"),
        ("fields:\n- name: [a\n", "not valid YAML"),
        ("fields:\n- type: STRING\n", "has no name"),
        ("fields: 3", "not a list of fields"),
        ("fields: " + "[" * 900 + "]" * 900, "nested too deeply"),
        ("fields: []\n" + BOMB, "500,000 values"),
    ],
    ids=range(8),
)
def test_a_file_that_is_not_understood_costs_only_its_own_columns(write, text, cause):
    good = schema(a="BOOL")
    files = {
        f"{FOLDER}/schema.yaml": text,
        "sql/shop/raw/t/schema.yaml": good,
        ".hidden.yaml": good,
    }
    report = read_all(write(files))
    (problem,) = report.problems
    assert (problem.file, cause in problem.message) == (f"{FOLDER}/schema.yaml", True)
    assert [asset.id for asset in report.assets if asset.columns] == ["shop.raw.t"]


def test_metadata_describes_the_table_and_its_program(write):
    about = """description: Orders.
owners: [ada@shop.example]
labels: {incremental: true}
scheduling: {referenced_tables: [[shop, raw, t]]}
"""
    assets = by_id(
        read_all(write({f"{FOLDER}/metadata.yaml": about, f"{FOLDER}/query.py": ""})).assets
    )
    table, job = assets["shop.marts.orders"], assets["job:sql:shop:marts:orders:query.py"]
    assert (table.description, table.owners) == ("Orders.", ("ada@shop.example",))
    assert table.labels == {"incremental": "true"}
    assert (job.upstream, job.downstream) == (("shop.raw.t",), (table.id,))


QUERY, SCHEMA = f"{FOLDER}/query.sql", f"{FOLDER}/schema.yaml"
MAKE = "CREATE OR REPLACE TABLE shop.marts.orders AS SELECT "
BOTH = READER | {QUERY: MAKE + "1 AS id, 2 AS amount", SCHEMA: schema(id="INT64", amount="INTEGER")}
WIDER = {QUERY: MAKE + "1 AS id, 2 AS amount, 'x' AS note"}
LISTED = {SCHEMA: schema(id="INT64", amount="INT64", note="STRING")}


@pytest.mark.parametrize(
    ("base", "edit", "status"),
    [
        (BOTH | {QUERY: None}, {SCHEMA: schema(id="INT64")}, 1),
        (BOTH, {QUERY: MAKE + "1 AS id"}, 1),
        (BOTH, {SCHEMA: schema(id="INT64")}, 3),
        (BOTH, {SCHEMA: schema(id="INT64", amount="STRING")}, 3),
        (BOTH, {SCHEMA: "fields: ["}, 3),
        (BOTH, WIDER, 3),
        (BOTH, WIDER | LISTED, 0),
        (BOTH, LISTED, 0),
        (BOTH | WIDER, {SCHEMA: BOTH[SCHEMA] + "  description: Paid.\n"}, 0),
    ],
)
def test_an_edit_of_the_query_or_of_its_schema(tmp_path, base, edit, status):
    assert outcome(*states(tmp_path, base, edit))[0] == status


def test_a_disagreement_names_the_line_of_the_schema_file(tmp_path):
    folders = states(tmp_path, BOTH, {SCHEMA: schema(id="INT64", amount="STRING")})
    (node,) = json.loads(run_check(*folders, "--format", "json").stdout)["affected_nodes"]
    assert [(e["file"], e["line"]) for e in node["evidence"]] == [(SCHEMA, 4)]


@pytest.mark.parametrize(
    ("setting", "tables"),
    [
        ("{}", ["shop.marts.orders"]),
        ("{destination_table: 'all$20260101'}", ["shop.marts.all"]),
        ("{destination_table: null}", []),
    ],
)
def test_a_bare_query_fills_the_table_of_its_folder(write, setting, tables):
    files = {QUERY: "SELECT 1 AS id", f"{FOLDER}/metadata.yaml": f"scheduling: {setting}"}
    (script,) = read_all(write(files)).scripts
    assert [output.table for output in script.outputs] == tables


@pytest.mark.parametrize(
    ("edit", "status"),
    [
        ({QUERY: "SELECT 1 AS id"}, 3),
        ({SCHEMA: schema(id="INT64")}, 1),
        ({QUERY: "SELECT 1 AS id, 2 AS amount, 'x' AS note"}, 1),
        (LISTED, 0),
    ],
)
def test_an_edit_where_the_query_appends(tmp_path, edit, status):
    rule = f'[[destinations]]\nfile = "{QUERY}"\ntable = "shop.marts.orders"\nmode = "append"'
    base = BOTH | {QUERY: "SELECT 1 AS id, 2 AS amount", "nistor.toml": rule}
    assert outcome(*states(tmp_path, base, edit))[0] == status


@pytest.mark.parametrize("text", ["", f"// Orders\n{json.dumps(FIELDS)}"])
def test_a_broken_json_schema_does_not_look_deleted(write, text):
    report = read_all(write({f"{FOLDER}/schema.json": text}))
    assert (report.unread, report.problems[0].line) == (("shop.marts.orders",), 1)


def test_a_query_with_no_schema_fills_a_table_as_its_neighbours_do(write):
    files = {
        f"{FOLDER}/schema.yaml": schema(id="INT64"),
        "sql/shop/marts/refunds/query.sql": "SELECT 1 AS id",
        "sql/shop/drafts/idea/query.sql": "SELECT 1 AS id",
    }
    scripts = read_all(write(files)).scripts
    assert [[output.table for output in s.outputs] for s in scripts] == [[], ["shop.marts.refunds"]]


@pytest.mark.parametrize(
    "check",
    [
        "{{ not_null('kg') }}",
        "SELECT kg FROM `{{ project_id }}.{{ dataset_id }}.{{ table_name }}`",
    ],
)
def test_checks_read_the_table_of_their_folder_and_no_other(tmp_path, check):
    both = "SELECT 1 AS id, 2 AS kg"
    files = {
        "tests/checks/not_null.jinja": "{% macro not_null(c) %}"
        "SELECT 1 FROM {{ project_id }}.{{ dataset_id }}.{{ table_name }} WHERE {{ c }} IS NULL"
        "{% endmacro %}",
        "sql/p/d/t/checks.sql": check,
        **{f"sql/p/d/{table}/query.sql": both for table in "tu"},
        **{f"sql/p/d/{table}/metadata.yaml": "owners: [a]" for table in "tu"},
    }
    for table, status in (("t", 1), ("u", 0)):
        edit = {f"sql/p/d/{table}/query.sql": "SELECT 1 AS id"}
        assert run_check(*states(tmp_path / table, files, edit)).exit_code == status
