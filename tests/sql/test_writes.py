"""What a script does to each table, as the compiler needs it."""

import pytest

from nistor.model import Output, Routine
from tests.sql.support import CATALOG, only_write, outline, places, run, short


def dtypes(write):
    return {column.name: column.dtype for column in write.schema.columns}


def faults(analysis):
    return [(each.code, each.subject) for each in analysis.diagnostics]


@pytest.mark.parametrize(
    ("sql", "kind", "mode"),
    [
        ("CREATE TABLE made AS SELECT 1 AS k", "table", "replace"),
        ("CREATE VIEW IF NOT EXISTS made AS SELECT 1 AS k", "view", "create"),
        ("CREATE MATERIALIZED VIEW made AS SELECT a FROM t", "materialized_view", "replace"),
        ("DELETE dst WHERE k > 0", "table", "modify"),
        ("ALTER TABLE dst DROP COLUMN k", "table", "alter"),
        ("DROP VIEW d.gone", "view", "drop"),
        ("DROP TABLE dst; CREATE TABLE IF NOT EXISTS dst (k INT64)", "table", "replace"),
        ("SELECT 1", "result", "replace"),
    ],
)
def test_kinds_and_modes(sql, kind, mode):
    write = only_write(sql)
    assert (write.kind, write.mode) == (kind, mode)


def test_each_write_has_only_what_leads_to_it():
    first, second = run(
        """DECLARE k DEFAULT d.top_c();
        CREATE TEMP TABLE w AS SELECT *, gone FROM t;
        ASSERT EXISTS (SELECT 1 FROM o);
        IF (SELECT LOGICAL_OR(ok) FROM v) THEN INSERT dst (k) SELECT a FROM w; END IF;
        INSERT dst_n (k) VALUES (k)"""
    ).writes
    assert (first.reads, first.starred, first.calls) == (("p.d.t", "p.d.v"), ("p.d.t",), ())
    assert (second.reads, second.starred, second.calls) == (("p.d.u",), (), ("p.d.top_c",))
    assert (faults(first), faults(second)) == ([("unknown_column", "gone")], [])


def test_rows_are_decided_by_filters_but_not_by_windows_or_a_bare_order():
    sql = "SELECT DISTINCT SUM(a) OVER (ORDER BY t.id) FROM t, u WHERE e > '' ORDER BY c"
    plain = sql.replace("DISTINCT ", "")
    assert places(only_write(plain).side_inputs) == ["u:e"]
    assert places(only_write(f"{plain} LIMIT 1").side_inputs) == ["u:c", "u:e"]
    assert places(only_write(sql).side_inputs) == ["t:a", "t:id", "u:e"]


def test_a_delete_has_only_side_inputs():
    write = only_write("DELETE dst WHERE k IN (SELECT c FROM u)")
    assert (write.columns, places(write.side_inputs)) == ((), ["dst:k", "u:c"])


def test_the_sql_decides_the_schema_and_the_catalog_fills_in_unknown_types():
    write = only_write("CREATE OR REPLACE TABLE n AS SELECT b AS id, @given AS s FROM t")
    assert dtypes(write) == {"id": "STRING", "s": "STRUCT<f INT64, g STRING>"}


def test_alter_gives_the_new_schema():
    write = only_write("ALTER TABLE dst ALTER COLUMN k SET DATA TYPE NUMERIC, ADD COLUMN z DATE")
    assert dtypes(write) == {"k": "NUMERIC", "val": "STRING", "z": "DATE"}


def test_persistent_routines_are_returned_with_their_text():
    sql = "CREATE OR REPLACE FUNCTION lib.f(x INT64) AS (x + (SELECT MAX(a) FROM t))"
    analysis = run(f"CREATE TEMP FUNCTION g() AS (1);\n{sql};")
    assert analysis.routines == (Routine("p.lib.f", sql, "p", "d"),)
    assert (analysis.writes, analysis.reads) == ((), ("p.d.t",))


def test_the_catalog_is_asked_by_full_names_on_every_call():
    class Recorder:
        def __init__(self):
            self.asked = []

        def table(self, name):
            self.asked.append(name)
            return CATALOG.table(name)

        routine = table

    for _ in range(2):
        recorder = Recorder()
        run(
            "SELECT lib.f(1) FROM t, x.y, `q:r.s$2026`, `a.com:q.r.s`, x.INFORMATION_SCHEMA.JOBS",
            recorder,
        )
        assert recorder.asked == [
            "p.d.t",
            "p.x.y",
            "q.r.s",
            "a.com:q.r.s",
            "p.x.INFORMATION_SCHEMA.JOBS",
            "p.lib.f",
        ]


@pytest.mark.parametrize(
    ("sql", "name", "reads"),
    [
        ("CREATE VIEW w AS WITH c AS (SELECT ! FROM t) SELECT 1 FROM c JOIN d.u", "w", ["t", "u"]),
        ("INSERT INTO dst SELECT ! EXTRACT(DAY FROM ts) FROM v, o x, x.items", "dst", ["o", "v"]),
        ("MERGE dst USING `p.d.t` ON ! WHEN NOT MATCHED THEN INSERT ROW", "dst", ["t"]),
        ("SELECT ! FROM d.t", "!result", ["t"]),
        ("#legacySQL\nSELECT a FROM [p:d.t]", "!result", ["t"]),
        ("EXECUTE IMMEDIATE 'INSERT dst SELECT ' || @c || ' FROM t, d.' || @t", "dst", ["t"]),
    ],
)
def test_unreadable_sql_still_shows_its_tables(sql, name, reads):
    write = only_write(sql)
    assert (short(write.name), list(map(short, write.reads))) == (name, reads)
    assert (write.columns, write.schema, write.salvaged) == ((), None, True)
    assert write.diagnostics


def test_an_output_receives_the_last_query():
    analysis = run("SELECT b FROM t; SELECT a FROM t", outputs=[Output("p.d.made", "view")])
    assert outline(analysis) == ["[made]", "a <- t:a"]
    assert analysis.writes[0].kind == "view"


def test_outputs_to_one_table_add_up():
    outputs = [Output("p.d.made", mode="append", line=line) for line in (1, 2)]
    analysis = run("SELECT a AS k FROM t;\nSELECT c AS k FROM u", outputs=outputs)
    assert outline(analysis) == ["[made]", "k <- t:a u:c"]
    assert analysis.writes[0].mode == "create"


def test_an_append_matches_by_name():
    sql = "SELECT STRUCT(b AS two, a AS ONE) AS r, id AS k FROM t"
    analysis = run(sql, outputs=[Output("p.d.dst_n", mode="append")])
    assert outline(analysis) == ["[dst_n]", "k <- t:id", "r.one <- t:a", "r.two <- t:b"]


@pytest.mark.parametrize(
    ("items", "strict", "expected"),
    [
        ("id AS k, NULL AS r, b AS extra", True, [("column_mismatch", "extra")]),
        ("id AS k", True, [("column_mismatch", "r")]),
        ("id AS k", False, []),
        ("id AS k, STRUCT(a AS one) AS r", True, [("column_mismatch", "r.two")]),
        ("b AS k, NULL AS r", True, [("type_mismatch", "k")]),
    ],
)
def test_an_append_is_checked_against_its_table(items, strict, expected):
    output = Output("p.d.dst_n", mode="append", strict=strict)
    assert faults(run(f"SELECT {items} FROM t", outputs=[output])) == expected


def test_an_output_of_an_unreadable_query_is_still_written():
    write = only_write("SELECT ! FROM t", outputs=[Output("p.d.made")])
    assert (write.name, write.reads, write.salvaged) == ("p.d.made", ("p.d.t",), True)
