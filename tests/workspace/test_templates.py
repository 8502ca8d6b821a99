import json

import pytest
from click.testing import CliRunner

from nistor import Catalog, extract_lineage
from nistor.cli.main import main
from nistor.workspace.templates.sql import SqlTemplates

COLUMNS = {"id": "INT64", "kg": "FLOAT64", "day": "DATE"}


def catalog(columns, name="p.raw.loads"):
    listed = [{"name": name, "dtype": dtype} for name, dtype in columns.items()]
    return {"schema_objects": [{"name": name, "kind": "table", "columns": listed}]}


def drop_kg(root, files, *flags):
    """The exit status, and the file and line of each verdict that stops the merge."""
    for side, columns in (("base", COLUMNS), ("head", {"id": "INT64", "day": "DATE"})):
        for name, text in (files | {"catalog.json": json.dumps(catalog(columns))}).items():
            (root / side).mkdir(exist_ok=True)
            (root / side / name).write_bytes(text.encode())
    call = ["check", str(root / "base"), str(root / "head"), "--format", "json", *flags]
    done = CliRunner().invoke(main, call, catch_exceptions=False)
    nodes = json.loads(done.stdout)["affected_nodes"]
    stopping = (n for n in nodes if n["verdict"] in ("fails", "unknown") and not n["inherited"])
    return done.exit_code, {(e["file"], e["line"]) for n in stopping for e in n["evidence"]}


@pytest.mark.parametrize(
    ("text", "sql"),
    [
        ("${p}.{d}.@{t} ${n:-5} {params.days}", "shop.raw.loads 5 7"),
        ("'${p}' '{p}' `{p}.d.t` -- {p}", "'shop' '{p}' `shop.d.t` -- {p}"),
        ("t_{{ ds_nodash }} {{ macros.ds_add(ds, -params.days) }}", "t_20260131 2026-01-24"),
        ("{{ data_interval_start.subtract(days=1) | ds }}", "2026-01-30"),
        ("'{{ logical_date.strftime('%Y') }}' '{{ p | upper }}'", "'2026' 'SHOP'"),
        (
            "{{ p }} '{{\"a\": 1}}' r'\\d{{2}}' '{%s}' '{#'",
            "shop '{{\"a\": 1}}' r'\\d{{2}}' '{%s}' '{#'",
        ),
        ("{# it's #}{{ var.value.x }} {% raw %}'{{ p }}'{% endraw %}", "{var_value_x} '{{ p }}'"),
    ],
)
def test_values_are_filled_in_and_other_braces_stay(tmp_path, text, sql):
    variables = {"p": "shop", "d": "raw", "t": "loads", "params": {"days": 7}}
    found = SqlTemplates(tmp_path, variables).read(text, "q.sql")
    assert (found.text, found.problems) == (sql, ())


@pytest.mark.parametrize(
    ("rest", "codes"),
    [
        ("WHERE kg > ${least} AND id IN ({ids}) LIMIT {{ params.n }}", []),
        ("WHERE day BETWEEN {a} AND {b} OR day = '{{ day }}'", []),
        ("WHERE day > DATE_SUB(day, INTERVAL {n} DAY)", []),
        ("WHERE {condition}", ["placeholder_name"]),
        ("AS t WHERE t.{column} = 1", ["placeholder_name"]),
        ("{{ where }}", ["unread_placeholder"]),
        ("WHERE id = 1 ${more} ORDER BY id;", ["unread_placeholder"]),
    ],
)
def test_a_placeholder_is_a_value_a_name_or_a_clause(rest, codes):
    sql = f"CREATE TABLE p-{{env}}.{{{{ a.b }}}}.t AS SELECT kg FROM p.raw.loads {rest}"
    found = extract_lineage(sql, Catalog.from_dict(catalog(COLUMNS))).to_dict()
    (table,) = found["lineage"]["objects"]
    assert table["name"] == "p-{env}.{a_b}.t"
    assert table["nodes"][0]["input"] == [{"obj_name": "p.raw.loads", "node_name": "kg"}]
    assert [each["code"] for each in found["diagnostics"]] == codes


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_each_arm_is_checked_and_evidence_has_the_line_in_the_file(tmp_path, newline):
    text = (
        "CREATE TEMP FUNCTION f(x INT64) AS (x);\nSELECT\n{% for n in range(9) %}\n"
        "  f(id) AS id{{ n }},\n{% endfor %}\nFROM p.raw.loads\n"
        "{% if heavy %}\nWHERE kg > 1\n{% endif %}\n"
    )
    toml = '[[destinations]]\nfile = "q.sql"\ntable = "p.d.q"'
    files = {"q.sql": text.replace("\n", newline), "nistor.toml": toml}
    assert drop_kg(tmp_path, files) == (1, {("q.sql", 8)})
    assert drop_kg(tmp_path, files, "--var", "heavy=false") == (0, set())


@pytest.mark.parametrize(
    ("sql", "status"),
    [
        ("SELECT kg FROM `${table}`", 3),
        ("SELECT kg FROM {{ project }}.raw.loads", 3),
        ("SELECT id FROM {{ project }}.raw.loads", 0),
        ("SELECT kg FROM {{ project }}.raw.vans", 0),
        ("SELECT SUM({{ column }}) AS total FROM p.raw.loads", 3),
        ("SELECT id FROM p.raw.loads {{ where }}", 3),
        ("SELECT id FROM p.raw.loads WHERE id > {{ least }}", 0),
        ("SELECT id FROM p.raw.loads {% include '../secret' %}", 3),
    ],
)
def test_a_placeholder_may_be_what_changed(tmp_path, sql, status):
    assert drop_kg(tmp_path, {"q.sql": f"CREATE TABLE p.d.q AS {sql}"})[0] == status


def test_a_table_with_no_literal_name_is_not_shared(tmp_path):
    files = {
        "a.sql": "CREATE TABLE p.d.{table} AS SELECT * FROM p.raw.loads",
        "b.sql": "SELECT kg FROM p.d.{table}",
    }
    assert drop_kg(tmp_path, files)[0] == 3
    assert drop_kg(tmp_path, files, "--var", "table=t") == (1, {("b.sql", 1)})


def test_a_table_of_an_alias_is_that_table_of_the_project(tmp_path):
    files = {"q.sql": "SELECT\n  kg FROM `p-dev`.raw.loads", "r.sql": "SELECT kg FROM raw.loads"}
    toml = 'default_project = "p-dev"\n'
    assert drop_kg(tmp_path, files | {"nistor.toml": toml}) == (0, set())
    toml += '[project_aliases]\np-dev = "p"'
    assert drop_kg(tmp_path, files | {"nistor.toml": toml}) == (1, {("q.sql", 2), ("r.sql", 1)})


def test_a_reader_of_a_real_name_doubts_a_template_that_may_write_it(tmp_path):
    files = {
        "a.sql": "CREATE TABLE {{ project }}.d.t AS SELECT * FROM p.raw.loads",
        "b.sql": "CREATE TABLE IF NOT EXISTS p.d.t (id INT64, kg FLOAT64)",
        "uses.sql": "SELECT kg FROM p.d.t",
        "spared.sql": "SELECT id FROM p.d.t",
    }
    assert drop_kg(tmp_path, files) == (3, {("uses.sql", 1)})


@pytest.mark.parametrize(
    ("sql", "status"),
    [
        ("SELECT id, SUM(kg) AS kg FROM p.raw.loads {{ group_by }}", 3),
        ("SELECT v.make FROM p.raw.loads AS l {{ joins }}", 3),
        ("WITH c AS (SELECT {{ columns }} FROM p.raw.loads) SELECT kg FROM c", 3),
        ("INSERT p.raw.loads (id, {column}) VALUES (1, 2)", 3),
        ("SELECT nothing FROM p.raw.loads {{ where }}", 1),
        ("SELECT CAST(id AS {{ type }}) AS id FROM p.raw.loads", 0),
        ("-- a\n{% if a %}SELECT 1{% elif b %}SELECT 2{% endif %}", 0),
        (
            "SELECT\n{% if a == 1 %}id{% else %}no such mode{% endif %}\nFROM p.raw.loads",
            0,
        ),
        ("SELECT id FROM p.raw.loads {% if a %}WHERE kg >{% endif %}", 1),
        ("SELECT {{ 'x' * 10**10 }}", 3),
        ("SELECT {% if a %}1{% else %}2{% endif %} -- {{ 'x' | center(999) * 600 }}", 3),
        ("SELECT {% if a %} 1", 1),
        ("UPDATE p.raw.loads SET {{ assignments }} WHERE TRUE", 3),
        ("SELECT id FROM p.raw.loads {% include 'elsewhere.sql' %}", 3),
        ("SELECT id FROM p.raw.loads CROSS JOIN UNNEST([1]) AS n ON n = id", 0),
    ],
)
def test_a_new_template_fails_only_for_a_fault_that_no_value_could_mend(tmp_path, sql, status):
    for side in ("base", "head"):
        (tmp_path / side).mkdir()
        (tmp_path / side / "catalog.json").write_text(json.dumps(catalog(COLUMNS)))
    (tmp_path / "head/q.sql").write_text(sql)
    done = CliRunner().invoke(main, ["check", str(tmp_path / "base"), str(tmp_path / "head")])
    assert done.exit_code == status, done.output


def test_the_shard_of_the_day_is_any_of_its_family(tmp_path):
    files = {
        "a.sql": "CREATE OR REPLACE TABLE p.d.t_{{ ds_nodash }} AS SELECT * FROM p.raw.loads",
        "b.sql": "SELECT kg FROM `p.d.t_{{ yesterday_ds_nodash }}`",
    }
    assert drop_kg(tmp_path, files) == (1, {("b.sql", 1)})
