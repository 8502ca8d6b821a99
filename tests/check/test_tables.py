"""Tables that go by other names, read themselves, or have a schema that is known in part."""

import pytest

from tests.check.support import catalog, outcome, states

WIDE, NARROW = {"id": "INT64", "kg": "INT64"}, {"id": "INT64"}
DROP = {"catalog.json": catalog(loads=WIDE)}, {"catalog.json": catalog(loads=NARROW)}


def status(tmp_path, base, edits):
    return outcome(*states(tmp_path, base, edits))[0]


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("SELECT kg FROM `4242.d.loads`", 3),
        ("SELECT * FROM `4242.d.loads`", 3),
        ("INSERT `4242.d.loads` VALUES (1, 2)", 3),
        ("SELECT id FROM `4242.d.loads`", 0),
        ("SELECT kg FROM `4242.other.loads`", 0),
        ("SELECT kg FROM `q.d.loads`", 0),
        ("SELECT kg FROM `${table}`", 3),
        ("SELECT kg FROM {{ params.table }}", 3),
        ("SELECT kg FROM p.d.lo{{ end }}", 3),
        ("SELECT kg FROM `$PROJECT.d.loads`", 3),
        ("SELECT id FROM `${table}`", 0),
        ("SELECT kg FROM `p.other.${table}`", 0),
        ("SELECT kg FROM p.D.Loads", 0),
    ],
)
def test_a_name_that_may_be_the_changed_table(tmp_path, sql, expected):
    assert status(tmp_path, DROP[0] | {"q.sql": sql}, DROP[1]) == expected


def test_a_table_made_under_its_projects_number_may_be_read_under_its_id(tmp_path):
    make = "CREATE TABLE `4242.d.t` ({})"
    base = {"t.sql": make.format("a INT64, b INT64"), "q.sql": "SELECT b FROM p.d.t"}
    assert status(tmp_path, base, {"t.sql": make.format("a INT64")}) == 3


@pytest.mark.parametrize(
    ("dataset", "expected"),
    [
        ("CREATE SCHEMA p.d OPTIONS (location = 'EU', is_case_insensitive = true)", 1),
        ("ALTER SCHEMA IF EXISTS p.d SET OPTIONS (is_case_insensitive = TRUE)", 1),
        ("CREATE SCHEMA p.d OPTIONS (is_case_insensitive = FALSE)", 0),
        ("CREATE SCHEMA p.other OPTIONS (is_case_insensitive = TRUE)", 0),
    ],
)
@pytest.mark.parametrize(
    "sql", ["SELECT kg FROM p.D.Loads", "UPDATE p.d.LOADS SET kg = 1 WHERE TRUE"]
)
def test_a_dataset_may_ignore_letter_case(tmp_path, dataset, sql, expected):
    assert status(tmp_path, DROP[0] | {"a.sql": sql, "z.sql": dataset}, DROP[1]) == expected


@pytest.mark.parametrize(
    ("tables", "expected"),
    [
        ({"t_v10": NARROW}, 1),
        ({"t_v9": NARROW}, 0),
        ({"t_v11": NARROW}, 1),
        ({"t_v9": WIDE | {"kg": "STRING"}}, 3),
        ({"t_v9": WIDE | {"id": "STRING"}}, 0),
        ({name: WIDE | {"kg": "FLOAT64"} for name in ("t_v9", "t_v10")}, 0),
    ],
)
def test_a_wildcard_has_the_schema_of_its_newest_table(tmp_path, tables, expected):
    versions = {"t_v9": WIDE, "t_v10": WIDE}
    base = {"catalog.json": catalog(**versions), "q.sql": "SELECT kg FROM `p.d.t_v*`"}
    assert status(tmp_path, base, {"catalog.json": catalog(**versions | tables)}) == expected


@pytest.mark.parametrize(
    ("select", "expected"),
    [
        ("id, CAST(kg AS STRING) AS kg", 3),
        ("id", 3),
        ("id, kg * 1.5 AS kg", 0),
        ("id, kg, 1 AS more", 0),
    ],
)
def test_a_table_that_reads_itself_must_fit_its_next_run(tmp_path, select, expected):
    sql = "CREATE OR REPLACE TABLE p.d.loads AS SELECT {} FROM p.d.loads WHERE kg > 0"
    base = DROP[0] | {"q.sql": sql.format("id, kg")}
    assert status(tmp_path, base, {"q.sql": sql.format(select)}) == expected


def test_a_table_that_reads_itself_is_checked_against_its_declared_type(tmp_path):
    sql = "CREATE OR REPLACE TABLE p.d.loads AS SELECT 1 AS kg FROM p.d.loads WHERE kg > @least"
    edits = {"catalog.json": catalog(loads=WIDE | {"kg": "STRING"})}
    assert status(tmp_path, DROP[0] | {"q.sql": sql}, edits) in (1, 3)


def tables(**queries):
    return {
        f"{name}.sql": f"CREATE OR REPLACE TABLE p.d.{name} AS {sql}"
        for name, sql in queries.items()
    }


@pytest.mark.parametrize(
    ("edits", "expected"),
    [
        (tables(a="SELECT *, 1 AS ok FROM p.x.raw", b="SELECT * EXCEPT (ok) FROM p.d.a"), 0),
        (
            tables(
                a="SELECT *, STRUCT(1 AS f) AS ok FROM p.x.raw", b="SELECT * EXCEPT (ok) FROM p.d.a"
            ),
            0,
        ),
        (tables(b="SELECT * EXCEPT (n) FROM (SELECT *, 1 AS n FROM p.d.a) WHERE n = 1"), 0),
        (tables(b="SELECT * EXCEPT (id) FROM p.d.a"), 1),
    ],
)
def test_a_column_that_is_added_and_left_out_again_is_not_lost(tmp_path, edits, expected):
    reader = "SELECT id, (SELECT v FROM UNNEST(pairs) WHERE k = 'x') AS x FROM p.d.b"
    base = tables(a="SELECT * FROM p.x.raw", b="SELECT * FROM p.d.a", c=reader)
    assert status(tmp_path, base, edits) == expected


@pytest.mark.parametrize(
    ("source", "select", "reader", "expected"),
    [
        ("p.d.loads", "p.d.unheard_of(kg)", "SELECT kg + 1 AS more FROM p.d.b", 3),
        ("p.d.loads", "p.d.unheard_of(kg)", "SELECT id FROM p.d.b WHERE kg > 0", 3),
        ("p.d.loads", "p.d.unheard_of(kg)", "SELECT kg, id + 1 AS next FROM p.d.b", 0),
        (
            "p.x.raw",
            "CAST(kg AS STRING)",
            "SELECT 1 AS one FROM p.d.b JOIN p.x.other o ON o.n = b.kg",
            3,
        ),
        ("p.x.raw", "TRIM(kg)", "SELECT id FROM p.d.b WHERE kg = @wanted", 0),
    ],
)
def test_an_expression_whose_type_is_known_on_one_side_only(
    tmp_path, source, select, reader, expected
):
    a = f"SELECT id, {{}} AS kg FROM {source}"
    base = DROP[0] | tables(a=a.format("kg"), b="SELECT * FROM p.d.a", c=reader)
    assert status(tmp_path, base, tables(a=a.format(select))) == expected


ANY_CASE = "CREATE SCHEMA p.d OPTIONS (is_case_insensitive = TRUE)"


@pytest.mark.parametrize(
    ("edits", "expected"),
    [
        ({"t.sql": None}, 1),
        ({"d.sql": ANY_CASE.replace("TRUE", "FALSE")}, 1),
        ({"t.sql": "CREATE TABLE p.d.LOADS (kg INT64)"}, 0),
    ],
)
def test_a_name_in_other_letter_case_can_lose_its_table(tmp_path, edits, expected):
    base = {
        "d.sql": ANY_CASE,
        "t.sql": "CREATE TABLE p.d.loads (kg INT64)",
        "q.sql": "SELECT kg FROM p.d.Loads",
    }
    assert status(tmp_path, base, edits) == expected


def test_a_shard_goes_with_its_family(tmp_path):
    base = {
        "catalog.json": catalog(other=WIDE, **{"events_*": WIDE}),
        "q.sql": "SELECT kg FROM p.d.events_20260101",
    }
    assert status(tmp_path, base, {"catalog.json": catalog(other=WIDE)}) == 1


@pytest.mark.parametrize(
    ("columns", "passes"),
    [
        ("a INT64", False),
        ("a INT64, b STRING, c DATE", False),
        ("a INT64, b DATE", False),
        ("b STRING, a INT64", False),
        ("a INT64, b STRING /* as before */", True),
    ],
)
def test_a_table_that_appends_to_itself_must_still_line_up(tmp_path, columns, passes):
    base = tables(history="SELECT * FROM p.d.history UNION ALL SELECT * FROM p.d.t")
    base["t.sql"] = "CREATE TABLE p.d.t (a INT64, b STRING)"
    assert (status(tmp_path, base, {"t.sql": f"CREATE TABLE p.d.t ({columns})"}) == 0) == passes
