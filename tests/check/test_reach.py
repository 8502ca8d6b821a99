"""To pass over what a change cannot reach never alters the answer."""

import json
import random

import pytest

from nistor.estate import estate
from tests.check.support import catalog, run_check, states

COLUMNS = {"id": "INT64", "x": "INT64"}
TABLES = ["a", "b", "c", "e", "f", "log_20260101", "log_20260102", "my-table", "Upper"]
SPELLINGS = [
    *["`p.d.{}`"] * 8,
    "`d.{}`",
    "`p`.`d`.`{}`",
    "p . d . `{}`",
    "`{}`",
    "`p`.d.{}",
    "`p.d.*`",
    "`p`.d.`log_*`",
    "`p.other.{}`",
    "`${{project}}.d.{}`",
    "`p.${{dataset}}.{}`",
    "`p.d.${{table}}`",
    "`p.d.log_*`",
    "`p.d.log_20260303`",
    "`p.d.\\x61`",
]
QUERIES = [
    *["SELECT * FROM {}", "SELECT id, x FROM {}"] * 3,
    "SELECT id FROM {}",
    "SELECT id, CAST(x AS STRING) AS x FROM {}",
    "SELECT id, x + 1 AS x FROM {} -- ; from p.d.%s_v1\n",
    "SELECT l.id, r.x FROM {} l, {} r",
    "SELECT * FROM {} UNION ALL SELECT * FROM {}",
    "SELECT id, p.d.fn(x) AS x FROM {}",
    "SELECT id, x FROM {} WHERE WHERE",
    "SELECT EXTRACT(DAY FROM a.b.c) AS id, 1 x FROM {}",
]
STATEMENTS = [
    *["CREATE OR REPLACE VIEW {table} AS {query}", "CREATE TABLE {table} AS {query};"] * 4,
    "{query}",
    "INSERT {table} {query}",
    "MERGE INTO {table} t USING ({query}) s ON t.id = s.id WHEN MATCHED THEN UPDATE SET x = s.x",
    "CREATE TEMP FUNCTION t(v INT64) AS (v); CREATE OR REPLACE TABLE {table} AS {query}",
    "CREATE TEMP FUNCTION t(v INT64) AS (v v); {query}",
    "CREATE OR REPLACE FUNCTION p.d.fn(v INT64) AS ((SELECT MAX(x) FROM ({query})))",
    "CREATE PROCEDURE p.d.run() BEGIN CREATE OR REPLACE TABLE {table} AS {query}; END",
    "CALL p.d.run()",
    "ALTER TABLE {table} DROP COLUMN x",
    "DROP TABLE {table}",
    "EXECUTE IMMEDIATE CONCAT('SELECT x FROM p.', 'd.', 'b')",
    "EXECUTE IMMEDIATE @anything",
]


def script(chance, place):
    """It reads the tables before its own, since a cycle has no one right answer."""
    query = chance.choice(QUERIES)
    sources = [
        chance.choice(SPELLINGS).format(chance.choice(["raw", *TABLES[:place]])) for _ in "ab"
    ]
    table = f"`p.d.{TABLES[place]}`"
    return chance.choice(STATEMENTS).format(table=table, query=query.format(*sources))


def workspace_and_edit(seed):
    chance = random.Random(seed)
    places = {f"{n}/{TABLES[n % len(TABLES)]}.sql": n % len(TABLES) for n in range(12)}
    base = {file: script(chance, place) for file, place in places.items()}
    base["catalog.json"] = catalog(raw=COLUMNS)
    base["nistor.toml"] = 'default_project = "p"\n' + chance.choice(["", 'default_dataset = "d"'])
    file = chance.choice(list(places))
    edits = [
        {file: script(chance, places[file])},
        {file: base[file].replace("*", "id", 1).replace(", x", "")},
        {file: None},
        {"catalog.json": catalog(raw={"id": "INT64"})},
        {"load.py": f'run("CREATE TABLE p.d.{chance.choice(TABLES)} AS SELECT 1 AS id")'},
    ]
    return base, chance.choices(edits, [3, 3, 2, 2, 1])[0]


@pytest.mark.parametrize("seed", [*range(40), 814])
def test_the_answer_is_that_of_the_whole_estate(tmp_path, seed):
    folders = states(tmp_path, *workspace_and_edit(seed))
    part, whole = (run_check(*folders, "--format", "json", *more) for more in ([], ["--whole"]))
    assert json.loads(part.stdout) == json.loads(whole.stdout)


@pytest.mark.parametrize("made", ["IF NOT EXISTS`p.d1.v`", "p.d1. v"])
def test_an_oddly_spelt_view_passes_a_change_on(tmp_path, made):
    base = {
        "catalog.json": catalog(raw=COLUMNS),
        "view.sql": f"CREATE VIEW {made} AS SELECT * FROM p.d.raw",
        "reader.sql": "SELECT x FROM p.d1.v",
    }
    folders = states(tmp_path, base, {"catalog.json": catalog(raw={"id": "INT64"})})
    assert run_check(*folders).exit_code == 1


@pytest.mark.parametrize(
    ("source", "status"),
    [
        (", <project>.d.raw", 3),
        (",\n p.d.%s", 3),
        (", $(PROJECT).d.raw", 3),
        (", <table>", 3),
        (", $(TABLE)", 3),
        (", (SELECT 1 WHERE TRUE) `order`, %s", 3),
        (", -- where\n <project>.d.raw", 3),
        ("CROSS JOIN <table>", 3),
        ("CROSS JOIN /* a */ -- b\n <table>", 3),
        # These commas join no tables.
        ("ORDER BY id, %s.%s", 0),
        ("JOIN UNNEST([id, l.<column>])", 0),
    ],
)
def test_a_placeholder_beside_a_plain_name_may_be_the_table(tmp_path, source, status):
    base = {
        "catalog.json": catalog(raw=COLUMNS),
        "reader.sql": f"SELECT r.x FROM p.e.other l {source} r",
    }
    folders = states(tmp_path, base, {"catalog.json": catalog(raw={"id": "INT64"})})
    assert run_check(*folders).exit_code == status


def test_a_second_definition_of_a_view_does_not_start_to_read_its_tables(tmp_path):
    base = {f"{n}.sql": f"CREATE VIEW p.d.v AS SELECT * FROM p.d.t{n}" for n in (1, 2)}
    folders = states(tmp_path, base | {"t2.sql": "SELECT 1 AS x"}, {"t2.sql": None})
    result = json.loads(run_check(*folders, "--whole", "--format", "json").stdout)
    assert result["blind_spots"] == []
    assert [node["id"] for node in result["affected_nodes"]] == ["t2.sql"]


def test_only_what_is_reached_and_what_that_rests_on_is_analysed(tmp_path, monkeypatch):
    views = {"up": "raw", "edited": "up", "down": "edited", "beside": "up", "far": "raw"}
    base = {f"{v}.sql": f"CREATE VIEW p.d.{v} AS SELECT * FROM p.d.{t}" for v, t in views.items()}
    base |= {"catalog.json": catalog(raw=COLUMNS), "odd.sql": "EXECUTE IMMEDIATE @anything"}
    edit = {"edited.sql": "CREATE VIEW p.d.edited AS SELECT id FROM p.d.up"}
    files, summarise = set(), estate.summarise
    monkeypatch.setattr(
        estate, "summarise", lambda each, *rest: files.add(each.file) or summarise(each, *rest)
    )
    result = run_check(*states(tmp_path, base, edit), NISTOR_CACHE=str(tmp_path / "cache"))
    assert files == {"up.sql", "edited.sql", "down.sql", "odd.sql"}
    assert "odd.sql" in result.stdout
