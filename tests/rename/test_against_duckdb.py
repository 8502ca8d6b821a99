"""Seeded estates run on DuckDB before and after a rename, and every consumer keeps its rows."""

import re
from random import Random

import duckdb
import pytest
import sqlglot
from sqlglot import exp

from tests.check.support import write
from tests.rename.support import git_apply, run_rename

NAMES = ("a", "b", "c", "e")
# Each takes two tables with the columns `id`, `x`, `y` and `s`, and gives those columns again.
QUERIES = [
    "SELECT * FROM {t}",
    "SELECT id, {x}, {y}, s FROM {t} WHERE {x} > 0",
    "SELECT id, {y} AS {x}, {x} AS {y}, s FROM {t}",
    "SELECT * REPLACE ({x} + 1 AS {x}) FROM {t} AS l WHERE l.s.{x} < 90",
    "SELECT * EXCEPT (s), STRUCT(l.s.{y} AS {x}, {y}) AS s FROM {t} AS l",
    "WITH w AS (SELECT * FROM {t}) SELECT id, {x}, w.s.{y}, s FROM w",
    "SELECT l.id, l.{x}, r.{y}, r.s FROM {t} AS l JOIN {u} AS r ON l.{x} >= r.s.{x}",
    "SELECT l.id, {x}, r.{y}, l.s FROM {t} AS l LEFT JOIN {u} AS r USING ({x})",
    "SELECT l.* FROM {t} AS l JOIN {u} AS r USING (id, {y})",
    "SELECT id, {x}, {y}, STRUCT(l.s.{x}, l.s.{y}) AS s FROM {t} AS l "
    "UNION ALL SELECT id, {y}, {x}, STRUCT(1 AS {x}, 2 AS {y}) FROM {u}",
    "SELECT MIN(id) AS id, {x}, SUM({y}) AS {y}, STRUCT(MAX(l.s.{x}) AS {x}, 0 AS {y}) AS s "
    "FROM {t} AS l GROUP BY 2",
    "SELECT * FROM {t} AS l WHERE EXISTS (SELECT 1 FROM {u} WHERE {x} >= l.{y})",
    "SELECT id, {x}, RANK() OVER (ORDER BY l.{y}) AS {y}, s FROM {t} AS l",
    # Only one arm has `s`, since DuckDB, unlike BigQuery, also matches a struct's fields by name.
    "SELECT * FROM {t} FULL UNION ALL BY NAME SELECT {y}, {x}, id FROM {u}",
    "SELECT * FROM {t} FULL UNION ALL BY NAME SELECT 9 AS id, 7 AS {x}",
    "SELECT id, {x}, {y}, s FROM {t} FULL UNION ALL BY NAME SELECT * EXCEPT (s) FROM {u}",
    "SELECT * FROM {t} WHERE id IN (SELECT id FROM (SELECT id, {x} + 1 AS fresh FROM {u}) "
    "WHERE EXISTS (SELECT 1 FROM {t} WHERE {x} = fresh))",
]
# Each makes the table `{made}`, which nothing reads. The rename may have to list these.
COPY = "DECLARE fresh INT64 DEFAULT 2; CREATE TABLE {made} AS SELECT * FROM {t}; "
SCRIPTS = [
    "DECLARE fresh INT64 DEFAULT 2; CREATE TABLE {made} AS SELECT * FROM {t} WHERE {x} < fresh",
    COPY + "DELETE FROM {made} WHERE {x} = fresh",
    COPY + "DELETE FROM {made} WHERE s.{x} > 1",
    COPY + "UPDATE {made} SET {x} = {y} + 5 WHERE id < fresh",
    COPY + "UPDATE {made} SET {y} = {x} + 5 WHERE {x} > 1",
    COPY + "INSERT INTO {made} ({y}, {x}, id) SELECT {x}, {y}, id FROM {u}",
    "CREATE TABLE {made} AS SELECT id, {x}, s.{y} AS n FROM `p.d.shard_*`",
    "CREATE TABLE {made} AS SELECT id FROM `p.d.shard_*`",
]
WILDCARD = "(SELECT * FROM p.d.shard_1 UNION ALL BY NAME SELECT * FROM p.d.shard_0)"


def estate(random):
    """Its files, in the order in which they run."""
    x, y = random.sample(NAMES, 2)
    files = {}
    for table in ("t0", "t1"):
        rows = (
            "({}, {}, {}, STRUCT({} AS {x}, {} AS {y}))".format(
                n, *random.choices(range(4), k=4), x=x, y=y
            )
            for n in range(5)
        )
        files[table] = (
            f"CREATE TABLE p.d.{table} (id INT64, {x} INT64, {y} INT64, "
            f"s STRUCT<{x} INT64, {y} INT64>);\nINSERT INTO p.d.{table} (id, {x}, {y}, s) VALUES "
            + ", ".join(rows)
        )
    for number in range(2, 10):
        t, u = (f"p.d.{name}" for name in random.choices(list(files), k=2))
        query = random.choice(QUERIES).format(t=t, u=u, x=x, y=y)
        files[f"t{number}"] = f"CREATE {random.choice(['TABLE', 'VIEW'])} p.d.t{number} AS {query}"
    tables = [f"p.d.{name}" for name in files]
    for number in range(2):
        files[f"shard_{number}"] = f"CREATE TABLE p.d.shard_{number} AS SELECT * FROM p.d.t{number}"
    for number, script in enumerate(random.sample(SCRIPTS, 3)):
        t, u = random.choices(tables, k=2)
        files[f"leaf{number}"] = script.format(made=f"p.d.leaf{number}", t=t, u=u, x=x, y=y)
    return {f"{name}.sql": sql for name, sql in files.items()}, (x, y)


def translate_script(sql):
    """Yield DuckDB's statements. The variable is an outer scope, so that a column hides it."""
    for statement in sqlglot.parse(sql, "bigquery"):
        if isinstance(statement, exp.Declare):
            continue
        scope = "SELECT q.* FROM (SELECT 2 AS fresh), LATERAL ({}) AS q"
        if isinstance(statement, exp.Delete | exp.Update):
            where = statement.args["where"].pop().sql("duckdb")
            row_ids = scope.format(f"SELECT rowid FROM {statement.this.sql('duckdb')} {where}")
            yield f"{statement.sql('duckdb')} WHERE rowid IN ({row_ids})"
        elif isinstance(statement, exp.Create) and sql.startswith("DECLARE"):
            query = scope.format(statement.expression.sql("duckdb"))
            yield f"CREATE TABLE {statement.this.sql('duckdb')} AS {query}"
        else:
            text = statement.sql("duckdb").replace("FULL UNION", "UNION")
            yield re.sub(r'"p"."d"."shard_\*"', WILDCARD, text)


def fetch_rows(directory, files):
    """Return each file's rows, with no column or field names."""
    db = duckdb.connect()
    db.execute("ATTACH ':memory:' AS p; CREATE SCHEMA p.d")
    rows_by_file = {}
    for file in files:
        for statement in translate_script((directory / file).read_text()):
            db.execute(statement)
        rows = db.execute(f"SELECT * FROM p.d.{file.removesuffix('.sql')}").fetchall()
        rows_by_file[file] = sorted(re.sub(r"'\w+': ", "", repr(row)) for row in rows)
    return rows_by_file


@pytest.mark.parametrize("flags", [(), ("--propagate",)])
@pytest.mark.parametrize("seed", range(20))
def test_every_consumer_keeps_its_rows(tmp_path, seed, flags):
    random = Random(seed)
    files, names = estate(random)
    before = fetch_rows(write(tmp_path, files), files)
    column = random.choice(["", "s."]) + random.choice(names)
    result = run_rename(f"p.d.t{random.randrange(2)}", column, "fresh", tmp_path, *flags)
    listed = {file for file in files if f" {file}" in result.stderr}
    assert result.exit_code == (3 if listed else 0), result.stderr
    git_apply(tmp_path, result.stdout_bytes)
    assert b"fresh" in result.stdout_bytes
    for file in listed:
        assert re.search(r"shard_\*|(DELETE|UPDATE).*fresh", files[file]), result.stderr
        assert (tmp_path / file).read_text() == files[file]
    unlisted = [file for file in files if file not in listed]
    assert fetch_rows(tmp_path, unlisted) == {file: before[file] for file in unlisted}
