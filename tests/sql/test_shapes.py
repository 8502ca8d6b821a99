import pytest
from hypothesis import given
from hypothesis import strategies as st

from nistor.model import Column, TableSchema
from nistor.sql.analyze import analyze
from nistor.sql.catalog import Catalog
from nistor.sql.shapes import likeness, shape_of

TYPES = ("STRING", "INT64", "FLOAT64", "NUMERIC", "DATE", "TIMESTAMP", "TIME", "BYTES", "JSON")
HIDING_PLACES = [
    "SELECT a FROM d.t WHERE b = '{}' -- {}",
    'SELECT r"{}", b"{}", rb\'{}\', """{}""" /* {} */ FROM d.t # {}',
    "SELECT JSON_VALUE(j, '$.{}'), j['{}'], JSON '{{\"{}\": 1}}' FROM d.t",
    "SELECT a FROM `d.events_*` WHERE _TABLE_SUFFIX = '{}' AND b LIKE '%{}%'",
    "SELECT FORMAT('{} %s', a), CAST(b AS STRING FORMAT '{}') FROM d.t",
    "SELECT * FROM d.t PIVOT(SUM(a) FOR b IN ('{}', 'x{}' AS other))",
    "SELECT * FROM d.t UNPIVOT(v FOR k IN (a AS '{}'))",
    "EXECUTE IMMEDIATE \"SELECT '{}' FROM d.t -- {}\" USING '{}' AS x",
    "DECLARE q STRING DEFAULT 'SELECT {} FROM d.t'; EXECUTE IMMEDIATE q || ' -- {}'",
    "CREATE TEMP FUNCTION f() RETURNS STRING LANGUAGE js AS 'return \"{}\"'; SELECT f()",
    "CREATE TABLE d.u OPTIONS (description = '{}', labels = [('k', '{}')]) AS SELECT 1 AS a",
    "SET @@query_label = 'user:{}'; ASSERT TRUE AS '{}'",
    "SELECT * FROM VECTOR_SEARCH(TABLE d.t, 'a', (SELECT '{}' AS a), query_value => '{}')",
    "SELECT a FROM d.t WHERE b = 'cut short {}",
    "SELECT a FROM [p:d.t] // {}",
]


@given(st.sampled_from(HIDING_PLACES), st.from_regex(r"zq[a-z0-9_]{4,12}", fullmatch=True))
def test_no_literal_or_comment_is_left(template, secret):
    sql = template.format(*[secret] * 6)
    assert "zq" not in shape_of(sql).sql


@pytest.mark.parametrize("template", HIDING_PLACES)
def test_each_place_that_may_hide_a_literal(template):
    assert "secret" not in shape_of(template.format(*["secret"] * 6)).sql


@pytest.mark.parametrize(
    ("sql", "shape"),
    [
        ("SELECT 48151, 4.8, .48, 4e8, 0x48, -48", "SELECT 1, 1.0, .1, 1.0, 1, -1"),
        ("SELECT a FROM t GROUP BY x + 48, 2 ORDER BY 3 DESC LIMIT 48", None),
        ("SELECT s[OFFSET(2)], [48] FROM shop-123.d.t", None),
        ("SELECT a FROM t WHERE b IN (48, 49) AND c IN ('x', 'y')", "IN (1) AND c IN ('...')"),
        (
            "SELECT e_20260131.sum_20260131 FROM d.e_20260131",
            "e_19700101.sum_20260131 FROM d.e_1970",
        ),
        ("SELECT a FROM `p.d.t$20260131`, `p.d.e_2026*`", "`p.d.t`, `p.d.e_2*`"),
    ],
)
def test_what_stays_and_what_goes(sql, shape):
    assert (shape or sql.replace("48", "1")) in shape_of(sql).sql


def test_runs_of_one_query_have_one_digest():
    texts = [
        "SELECT a FROM `p.d.e_20260101` WHERE b IN ('x') AND c > 5 AND d = TRUE",
        "/* again */ select a\n from `p.d.e_20260102` where b in (\"7\", '') and c>60 and d=false;",
    ]
    assert len({shape_of(text).digest for text in texts}) == 1
    assert shape_of("SELECT a, b FROM t ORDER BY 1") != shape_of("SELECT a, b FROM t ORDER BY 2")


LITERALS = st.sampled_from(
    [
        "'x'",
        "'12'",
        "'2026-01-31'",
        "'2026-02-30'",
        "'2026-01-31 09:00:00'",
        "'09:30:00'",
        "7",
        "'2026-01-31 09:00:00+01'",
        "123456",
        "7.5",
        "b'x'",
        "DATE '2026-01-31'",
        "NUMERIC '1.5'",
    ]
)
USES = st.sampled_from(
    [
        "SELECT c FROM d.t WHERE c = {}",
        "SELECT IFNULL(c, {}) AS v FROM d.t",
        "SELECT c FROM d.t UNION ALL SELECT {}",
        "INSERT d.t (c) VALUES ({})",
        "SELECT FORMAT('%05d of %s', c, {}) AS v FROM d.t",
        "SELECT * FROM d.t PIVOT(COUNT(*) FOR c IN ({} AS v))",
    ]
)


@given(USES, LITERALS, LITERALS)
def test_a_stand_in_neither_makes_nor_hides_a_fault(use, literal, other):
    def faults(sql, type_):
        catalog = Catalog([TableSchema("d.t", (Column("c", type_),))])
        return [each.code for each in analyze(sql, catalog).diagnostics]

    sql = use.format(literal)
    for type_ in TYPES if "PIVOT" not in use else ("STRING", "INT64"):
        assert faults(shape_of(sql).sql, type_) == faults(sql, type_)
    if likeness(sql) == likeness(use.format(other)):
        assert shape_of(sql) == shape_of(use.format(other))


def test_a_column_that_a_pivot_made_is_still_there():
    sql = "SELECT north, _2026 FROM d.t PIVOT(SUM(n) FOR c IN ('north', '_2026'))"
    catalog = Catalog([TableSchema("d.t", (Column("c", "STRING"), Column("n", "INT64")))])
    assert analyze(shape_of(sql).sql, catalog).diagnostics == ()
