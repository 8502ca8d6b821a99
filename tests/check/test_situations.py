"""Small workspaces, each with one way for a break to hide or a harmless edit to look like one."""

import json

import pytest

from tests.check.support import catalog, outcome, run_check, states

PAIR = {"a": "INT64", "b": "INT64"}
CATALOG = {"catalog.json": catalog(raw=PAIR, log=PAIR)}


def view(name, query):
    return {f"{name}.sql": f"CREATE OR REPLACE VIEW p.d.{name} AS {query}"}


def table(name, columns):
    return {f"{name}.sql": f"CREATE OR REPLACE TABLE p.d.{name} AS SELECT {columns} FROM p.d.raw"}


def user(sql):
    return {"user.sql": sql}


def migration(sql):
    return {"migration.sql": sql}


def dataform(*names):
    actions = [
        {
            "type": "incremental",
            "query": "SELECT a, b FROM p.d.raw",
            "target": {"database": "p", "schema": "d", "name": name},
        }
        for name in names
    ]
    graph = {"tables": actions, "projectConfig": {}, "dataformCoreVersion": "3.0.0"}
    return {"compiled.json": json.dumps(graph)}


def routine_catalog(name):
    kind = {
        "user_sql_function": {"arguments": [{"name": "x", "dtype": "INT64"}], "returns": "INT64"}
    }
    return json.dumps({"schema_objects": [{"name": name, "kind": kind}]})


MID, NO_B = table("mid", "a, b"), table("mid", "a")
READER = view("reader", "SELECT b FROM p.d.mid")
LOG_READER = view("reader", "SELECT b FROM p.d.log")
STAR, STAR_LESS_B = (view("mid", f"SELECT * {rest} FROM x.y.z") for rest in ("", "EXCEPT (b)"))
PROCEDURE = "CREATE PROCEDURE p.d.r(n INT64) BEGIN\nINSERT p.d.log (a)\nSELECT {} FROM p.d.mid; END"
SHARD = table("day_20260101", "a, b") | view("reader", "SELECT b FROM `p.d.day_*`")
SCHEDULE = {
    "name": "projects/1/locations/us/transferConfigs/abc",
    "dataSourceId": "scheduled_query",
    "params": {"query": "SELECT nope FROM p.d.mid"},
}

FUNCTION = "CREATE FUNCTION p.d.r(x INT64) AS (x)"
CALLER = view("reader", "SELECT p.d.r(1) AS one")
LISTED_FUNCTION = {"routines/catalog.json": routine_catalog("p.d.r")}
ELSEWHERE = {"far.sql": "CREATE VIEW p.far.v AS SELECT b FROM p.d.log"}
POLICY = "CREATE ROW ACCESS POLICY own ON p.d.mid GRANT TO ('user:a') FILTER USING ({} = 1)"
INDEX = "CREATE VECTOR INDEX i ON p.d.mid (a) STORING ({}) OPTIONS (index_type = 'IVF')"

PASSES = (0, {})
READER_FAILS = (1, {"p.d.reader": "fails"})
ROUTINE_FAILS = (1, {"p.d.r": "fails"})
USER_FAILS = (1, {"sql:user.sql": "fails"})
USER_UNKNOWN = (3, {"sql:user.sql": "unknown"})
WRITER_FAILS = (1, {"sql:user.sql": "fails", "p.d.mid": "blocked"})

CASES = {
    "a procedure that nothing calls": (MID | user(PROCEDURE.format("b")), NO_B, ROUTINE_FAILS),
    "a procedure that uses another column": (MID | user(PROCEDURE.format("a")), NO_B, PASSES),
    "a procedure whose table goes": (
        MID | user(PROCEDURE.format("a")),
        {"mid.sql": None},
        ROUTINE_FAILS,
    ),
    "a table function that nothing calls": (
        MID | user("CREATE TABLE FUNCTION p.d.r(n INT64) AS SELECT b FROM p.d.mid WHERE a = n"),
        NO_B,
        ROUTINE_FAILS,
    ),
    "a procedure that makes a table with a column less": (
        user(f"CREATE PROCEDURE p.d.r() BEGIN {MID['mid.sql']}; END") | READER,
        user(f"CREATE PROCEDURE p.d.r() BEGIN {NO_B['mid.sql']}; END"),
        READER_FAILS,
    ),
    "a failing writer, beside a reader of another column": (
        MID | user("UPDATE p.d.mid SET b = 1 WHERE TRUE") | view("ok", "SELECT a FROM p.d.mid"),
        NO_B,
        USER_FAILS,
    ),
    "an edited table whose own SQL fails": (
        MID | view("reader", "SELECT a FROM p.d.mid"),
        table("mid", "a, nope"),
        (1, {"sql:mid.sql": "fails", "p.d.mid": "blocked", "p.d.reader": "blocked"}),
    ),
    "a star that becomes a list, before SQL that cannot be read": (
        STAR | user("SELECT b FROM p.d.mid WHERE !"),
        view("mid", "SELECT a FROM x.y.z"),
        USER_UNKNOWN,
    ),
    "a function that gains a parameter": (
        user(FUNCTION) | CALLER,
        user("CREATE FUNCTION p.d.r(x INT64, y INT64) AS (x + y)"),
        READER_FAILS,
    ),
    "a removed function": (user(FUNCTION) | CALLER, {"user.sql": None}, READER_FAILS),
    "a removed function that the catalog lists": (
        user(FUNCTION) | CALLER | LISTED_FUNCTION,
        {"user.sql": None},
        READER_FAILS,
    ),
    "a removed function that nothing calls": (user(FUNCTION), {"user.sql": None}, PASSES),
    "a function that moves": (
        user(FUNCTION) | CALLER,
        {"user.sql": None, "r.sql": FUNCTION},
        PASSES,
    ),
    "DROP FUNCTION": (CALLER | LISTED_FUNCTION, migration("DROP FUNCTION p.d.r"), READER_FAILS),
    "DROP FUNCTION of one that nothing lists": (
        CALLER,
        migration("DROP FUNCTION IF EXISTS p.d.r"),
        READER_FAILS,
    ),
    "DROP FUNCTION of another": (CALLER, migration("DROP FUNCTION p.d.other"), PASSES),
    "a function that is dropped and made again": (
        CALLER | user(FUNCTION),
        user(f"DROP FUNCTION p.d.r; {FUNCTION}"),
        PASSES,
    ),
    "DROP PROCEDURE": (
        user("CALL p.d.r()"),
        migration("DROP PROCEDURE p.d.r"),
        USER_FAILS,
    ),
    "DROP SCHEMA": (
        ELSEWHERE,
        migration("DROP SCHEMA IF EXISTS p.d CASCADE"),
        (1, {"p.far.v": "fails"}),
    ),
    "DROP SCHEMA of a function's dataset": (
        user("SELECT p.lib.f(1) AS one"),
        migration("DROP SCHEMA `p.lib` CASCADE"),
        USER_FAILS,
    ),
    "DROP SCHEMA that needs it empty": (ELSEWHERE, migration("DROP SCHEMA p.d"), PASSES),
    "DROP SCHEMA of another": (ELSEWHERE, migration("DROP SCHEMA p.dd CASCADE"), PASSES),
    "DROP SCHEMA after a copy": (
        {},
        migration("CREATE TABLE p.kept.log COPY p.d.log; DROP SCHEMA p.d CASCADE"),
        PASSES,
    ),
    "a row access policy": (MID | user(POLICY.format("b")), NO_B, USER_FAILS),
    "a policy on another column": (MID | user(POLICY.format("a")), NO_B, PASSES),
    "an index": (MID | user(INDEX.format("b")), NO_B, USER_FAILS),
    "an index of all columns": (
        MID | user("CREATE SEARCH INDEX i ON p.d.mid (ALL COLUMNS)"),
        NO_B,
        PASSES,
    ),
    "the second of two files that make a table": (
        MID | READER | user(MID["mid.sql"]),
        user(NO_B["mid.sql"]),
        READER_FAILS,
    ),
    "a later migration that replaces a table": (MID | READER, user(NO_B["mid.sql"]), READER_FAILS),
    "a removed table that something still writes": (
        MID | READER | user("DELETE p.d.mid WHERE a = 1"),
        {"mid.sql": None},
        (1, WRITER_FAILS[1] | READER_FAILS[1]),
    ),
    "a table that is now added to": (
        MID | view("reader", "SELECT 1 AS one FROM p.d.mid"),
        {"mid.sql": "INSERT p.d.mid (a) VALUES (1)"},
        (0, {"p.d.reader": "changes"}),
    ),
    "a written table that becomes a view": (
        MID | user("INSERT p.d.mid (a) VALUES (1)"),
        view("mid", "SELECT a, b FROM p.d.raw"),
        (1, {"sql:user.sql": "fails", "p.d.mid": "fails"}),
    ),
    "a removed incremental model that the catalog lists": (
        dataform("log", "other") | LOG_READER,
        dataform("other"),
        READER_FAILS,
    ),
    "RENAME TO": (LOG_READER, migration("ALTER TABLE p.d.log RENAME TO old"), READER_FAILS),
    "a staging table that is dropped after use": (
        {},
        user("CREATE TABLE p.d.s AS SELECT 1 AS a; SELECT a FROM p.d.s; DROP TABLE p.d.s"),
        PASSES,
    ),
    "the last shard of a wildcard": (SHARD, {"day_20260101.sql": None}, READER_FAILS),
    "one shard of two": (SHARD | table("day_20260102", "a, b"), {"day_20260101.sql": None}, PASSES),
    "EXCEPT on an unknown table": (STAR | READER, STAR_LESS_B, READER_FAILS),
    "EXCEPT of a column that nobody names": (
        STAR | view("reader", "SELECT a FROM p.d.mid"),
        STAR_LESS_B,
        PASSES,
    ),
    "EXCEPT on an unknown table, behind a star": (
        STAR | view("reader", "SELECT * FROM p.d.mid"),
        STAR_LESS_B,
        (3, {"p.d.reader": "unknown"}),
    ),
    "listed columns that become a star": (
        view("mid", "SELECT a, b FROM x.y.z") | READER,
        STAR,
        PASSES,
    ),
    "DROP COLUMN on an unknown table": (
        READER,
        migration("ALTER TABLE p.d.mid DROP COLUMN b"),
        READER_FAILS,
    ),
    "DROP COLUMN of what nobody names": (
        READER,
        migration("ALTER TABLE p.d.mid DROP COLUMN a"),
        PASSES,
    ),
    "a migration that the catalog already shows": (
        LOG_READER,
        migration("ALTER TABLE p.d.log ADD COLUMN c INT64")
        | {"catalog.json": catalog(raw=PAIR, log=PAIR | {"c": "INT64"})},
        PASSES,
    ),
    "a migration that adds a column twice": (
        {},
        migration("ALTER TABLE p.d.log ADD COLUMN b INT64"),
        (1, {"sql:migration.sql": "fails", "p.d.log": "blocked"}),
    ),
    "a star that fills an unknown table": (
        MID | user("INSERT x.y.z SELECT * FROM p.d.mid"),
        NO_B,
        (3, {"sql:user.sql": "unknown", "x.y.z": "unknown"}),
    ),
    "a name without its project": (MID | user("SELECT b FROM d.mid"), NO_B, USER_UNKNOWN),
    "a templated project": (MID | user("SELECT b FROM `{{ p }}.d.mid`"), NO_B, USER_UNKNOWN),
    "a templated dataset": (MID | user("SELECT b FROM ${dataset}.mid"), NO_B, USER_UNKNOWN),
    "the same name in another dataset": (MID | user("SELECT b FROM `{{ p }}.e.mid`"), NO_B, PASSES),
    "an edit of a view that cannot be read": (
        view("mid", "SELECT a, b FROM !") | READER,
        view("mid", "SELECT a FROM !"),
        (3, {"mid.sql": "unknown", "p.d.reader": "unknown"}),
    ),
    "an old fault in a query that is moved and edited": (
        user("SELECT nope FROM p.d.raw"),
        {"user.sql": None, "old/user.sql": "-- Retired\nSELECT nope FROM p.d.raw"},
        PASSES,
    ),
    "an export of scheduled queries that only the head has": (
        MID,
        {"scheduled_queries.json": json.dumps([SCHEDULE])},
        PASSES,
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_a_break_is_found_and_a_harmless_edit_passes(tmp_path, case):
    base, edits, expected = CASES[case]
    assert outcome(*states(tmp_path, CATALOG | base, edits)) == expected


def test_a_routine_has_evidence_at_its_line_and_can_be_waived_by_its_file(tmp_path):
    folders = states(tmp_path, CATALOG | MID | user("-- Nightly\n" + PROCEDURE.format("b")), NO_B)
    assert "user.sql:4: Unrecognized name b" in run_check(*folders).stdout
    assert run_check(*folders, "--waive", "user.sql=retired").exit_code == 0


def test_a_newly_read_table_that_nothing_describes_is_a_blind_spot(tmp_path):
    old = view("old", "SELECT a FROM x.y.z")
    new = view("new", "SELECT a FROM x.y.z\nJOIN p.d.rwa USING (a) JOIN p.d.raw USING (a)")
    result = run_check(*states(tmp_path, CATALOG | old, new), "--format", "json")
    (spot,) = json.loads(result.stdout)["blind_spots"]
    assert (result.exit_code, spot["kind"]) == (0, "unknown_table")
    assert (spot["file"], spot["line"], "p.d.rwa" in spot["message"]) == ("new.sql", 2, True)


def test_a_new_federated_query_is_no_slip(tmp_path):
    query = "CREATE TABLE p.d.far AS SELECT * FROM EXTERNAL_QUERY('p.eu.c', 'SELECT 1')"
    assert outcome(*states(tmp_path, {"a.sql": "SELECT 1"}, {"far.sql": query})) == (0, {})


@pytest.mark.parametrize(
    ("files", "status"),
    [
        ({"v.sql": "CREATE VIEW ${view} AS SELECT * FROM ${table}"}, 0),
        ({"v.sql": "CREATE VIEW p.d.v AS SELECT * FROM ${t}", "q.sql": "SELECT a FROM p.d.v"}, 0),
        ({"v.sql": "CREATE VIEW p.d.v AS SELECT * FROM ${t}", "q.sql": "SELECT b FROM p.d.v"}, 3),
        ({"v.sql": "SELECT b FROM ${table}"}, 3),
        ({"v.sql": "SELECT * FROM ${project}.d.t"}, 3),
        ({"v.sql": "INSERT p.d.u SELECT * FROM ${table}"}, 3),
        ({"v.sql": "INSERT ${table} SELECT * FROM p.d.u"}, 3),
        ({"v.sql": "SELECT * FROM ${table} UNION ALL SELECT * FROM p.d.u"}, 3),
    ],
)
def test_sql_that_may_read_any_table_stops_only_a_drop_that_it_would_miss(tmp_path, files, status):
    both = {"a": "INT64", "b": "INT64"}
    base, edit = ({"catalog.json": catalog(t=t, u=both)} for t in (both, {"a": "INT64"}))
    assert outcome(*states(tmp_path, base | files, edit))[0] == status
