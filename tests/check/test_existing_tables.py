"""Rules that hold because a table is already there."""

import json

import pytest

from tests.check.support import catalog, outcome, states

CATALOG = catalog(t={"id": "INT64", "day": "DATE", "s": "STRUCT<a INT64>"})
SELECT = "AS SELECT id, day FROM p.d.t"
DAILY = f"CREATE OR REPLACE TABLE p.d.m PARTITION BY day {SELECT}"
MONTHLY = DAILY.replace("BY day", "BY DATE_TRUNC(day, MONTH)")


def failing(tmp_path, base, edits):
    _, verdicts = outcome(*states(tmp_path, {"catalog.json": CATALOG, **base}, edits))
    return [node for node, verdict in verdicts.items() if verdict in ("fails", "unknown")]


@pytest.mark.parametrize(
    ("edits", "expected"),
    [
        ({"m.sql": MONTHLY}, ["sql:m.sql"]),
        ({"m.sql": f"CREATE OR REPLACE TABLE p.d.m {SELECT}"}, ["sql:m.sql"]),
        ({"m.sql": DAILY.replace("BY day", "BY day CLUSTER BY id")}, ["sql:m.sql"]),
        ({"m.sql": f"CREATE OR REPLACE VIEW p.d.m {SELECT}"}, ["p.d.m"]),
        ({"m.sql": f"DROP TABLE IF EXISTS p.d.m; {MONTHLY}"}, []),
        ({"m.sql": MONTHLY, "migrate.sql": "DROP TABLE p.d.m"}, []),
        ({"m.sql": f"{DAILY} WHERE id > 0"}, []),
    ],
)
def test_replacing_a_table(tmp_path, edits, expected):
    assert failing(tmp_path, {"m.sql": DAILY}, edits) == expected


def test_a_new_view_under_a_wildcard(tmp_path):
    base = {
        "day.sql": f"CREATE TABLE p.d.ev_20260101 {SELECT}",
        "all.sql": "CREATE TABLE p.d.a AS SELECT id FROM `p.d.ev_*`",
        "year.sql": "CREATE TABLE p.d.y AS SELECT id FROM `p.d.ev_2026*`",
    }
    assert failing(tmp_path, base, {"v.sql": f"CREATE VIEW p.d.ev_last {SELECT}"}) == [
        "sql:all.sql"
    ]


def test_a_column_that_a_catalog_makes_required(tmp_path):
    header = "table_catalog,table_schema,table_name,column_name,data_type,is_nullable\n"
    listed = header + "p,d,k,a,INT64,YES\np,d,k,b,INT64,{}\n"
    base = {"columns.csv": listed.format("YES"), "fill.sql": "INSERT p.d.k (a) VALUES (1)"}
    base["nistor.toml"] = '[[sources]]\nkind = "catalog"\npath = "columns.csv"\n'
    base["nistor.toml"] += '[[sources]]\nkind = "sql"\npath = "."\n'
    assert failing(tmp_path, base, {"columns.csv": listed.format("NO")}) == ["sql:fill.sql"]


def manifest(query, columns=(), **config):
    node = {
        "resource_type": "model",
        "name": "m",
        "alias": "m",
        "database": "p",
        "schema": "d",
        "compiled_code": f"{query} FROM p.d.t",
        "config": config,
        "columns": {name: {"data_type": dtype} for name, dtype in dict(columns).items()},
    }
    metadata = {"dbt_schema_version": "https://schemas.getdbt.com/dbt/manifest/v12.json"}
    return {
        "target/manifest.json": json.dumps({"metadata": metadata, "nodes": {"model.x.m": node}})
    }


@pytest.mark.parametrize(
    ("query", "fails"),
    [
        ("SELECT s, id + 1 AS id", False),
        ("SELECT id", True),
        ("SELECT id, s, day", True),
        ("SELECT id / 2 AS id, s", True),
        ("SELECT id, STRUCT('x' AS a) AS s", True),
    ],
)
def test_a_dbt_contract(tmp_path, query, fails):
    columns = {"id": "integer", "s": "struct", "s.a": "int64"}
    base, edits = (
        manifest(q, columns, contract={"enforced": True}) for q in ("SELECT id, s", query)
    )
    assert failing(tmp_path, base, edits) == ["dbt:model.x.m"] * fails


@pytest.mark.parametrize(
    ("on_change", "query", "fails"),
    [
        ("ignore", "SELECT id", True),
        ("ignore", "SELECT id, s, day", False),
        ("ignore", "SELECT day AS id, s", True),
        ("fail", "SELECT id, s, day", True),
        ("append_new_columns", "SELECT STRUCT(s.a, day) AS s", False),
        ("sync_all_columns", "SELECT id", False),
    ],
)
def test_an_incremental_model_that_no_catalog_has(tmp_path, on_change, query, fails):
    config = {"materialized": "incremental", "on_schema_change": on_change}
    base, edits = (manifest(each, **config) for each in ("SELECT id, s", query))
    assert failing(tmp_path, base, edits) == ["dbt:model.x.m"] * fails
