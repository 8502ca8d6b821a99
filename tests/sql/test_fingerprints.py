"""What an edit changes: `rows`, and the columns whose values may differ."""

import pytest

from nistor.sql.fingerprints import fingerprints
from tests.sql.support import CATALOG, cases

DEDUPE = (
    "SELECT id FROM (SELECT id, ROW_NUMBER() OVER (PARTITION BY a ORDER BY b«| DESC») n FROM t)"
)
# `«old|new»` is the edit.
CHANGES = {
    f"{DEDUPE} WHERE n = 1": "rows",
    "SELECT id FROM v WHERE «(ok OR x > 1) AND id > 0|ok OR (x > 1 AND id > 0)»": "rows",
    "WITH k AS (SELECT «1|2» AS low, 5 AS other) SELECT id, other FROM t, k WHERE a > low": "rows",
    "WITH k AS (SELECT a * «1|2» AS x, id FROM t) SELECT x + 1 AS y, id FROM k": "y",
    "SELECT id, SUM(a) OVER (ORDER BY id ROWS «1|2» PRECEDING) AS s FROM t": "s",
    "SELECT id, SUM(a) OVER w AS s FROM t WINDOW w AS (ORDER BY id «ROWS|RANGE» 1 PRECEDING)": "s",
    "SELECT id, «a - id|id - a» AS d FROM t": "d",
    "SELECT id FROM t WHERE a «IN|NOT IN» (1, 2)": "rows",
    "SELECT t.id FROM t «|LEFT» JOIN u ON a = c": "rows",
    "SELECT t.id FROM t LEFT JOIN u ON a = c «AND|WHERE» e = ''": "rows",
    "SELECT «l|r».a FROM t l JOIN t r ON l.id = r.a": "a",
    "SELECT id FROM t ORDER BY a «ASC|DESC» LIMIT 1": "rows",
    "SELECT id FROM t LIMIT «1|2»": "rows",
    "SELECT id FROM (SELECT id FROM t ORDER BY a «ASC|DESC») LIMIT 1": "rows",
    "SELECT id FROM t TABLESAMPLE SYSTEM («1|2» PERCENT)": "rows",
    "SELECT «|DISTINCT» id FROM t": "rows",
    "SELECT MAX(id) AS m FROM t GROUP BY «a|b»": "rows",
    "SELECT a FROM t GROUP BY «a, b|ROLLUP (a, b)»": "rows",
    "SELECT id FROM t UNION «ALL|DISTINCT» SELECT id FROM u": "rows",
    "SELECT id, «1|2» AS k FROM t UNION ALL SELECT id, «2|1» FROM u": "k",
    "SELECT id, j.«a|A» AS f FROM n": "f",
    "SELECT id, DATE_TRUNC(day, «MONTH|YEAR») AS d FROM v": "d",
    "SELECT ARRAY_AGG(STRUCT(a, b || '«x|y»' AS c)) AS l FROM t": "l[].c",
    "SELECT ARRAY_AGG(STRUCT(a) ORDER BY b «ASC|DESC») AS l FROM t": "l[].a",
    "SELECT ARRAY(SELECT tag FROM UNNEST(tags) tag ORDER BY tag «ASC|DESC») AS l FROM n": "l[]",
    "SELECT IF(id > 0, «s, NULL|NULL, s») AS s FROM n": "s.f s.g",
    "SELECT «SAFE_CAST|CAST»(b AS INT64) AS k, a FROM t": "k",
    "SELECT TO_JSON_STRING(STRUCT(a AS «x|y»)) AS k, id FROM t": "k",
    "SELECT «x|y» AS k FROM missing, absent": "k",
    "DECLARE k INT64 DEFAULT «1|2»; SELECT id, a + k AS x FROM t": "x",
    "CREATE TEMP FUNCTION f(x INT64) AS (x * «2|3»); SELECT id, f(a) AS x FROM t": "x",
    "CREATE TEMP FUNCTION f(x INT64) RETURNS INT64 LANGUAGE js AS '«1|2»';"
    "SELECT id, f(a) AS x FROM t": "x",
    "CREATE TEMP TABLE s AS SELECT * FROM t; DELETE s WHERE a > «1|2»; SELECT id FROM s": "rows",
    "IF TRUE THEN «|SELECT 1; ELSE» INSERT dst SELECT a, b FROM t; END IF": "rows",
    "MERGE dst USING t ON k = a WHEN «MATCHED|NOT MATCHED BY SOURCE» THEN DELETE": "rows",
    "UPDATE dst SET val = '«x|y»', k = 1 WHERE TRUE": "val",
    "DECLARE k DEFAULT 0; WHILE k < 9 DO SET k = k + «1|2»; END WHILE; SELECT k": "rows k",
    "WITH RECURSIVE r AS (SELECT 1 n UNION ALL SELECT n + «1|2» FROM r WHERE n<9) FROM r": "rows n",
    "FROM t |> WHERE a > «1|2» |> SELECT id": "rows",
}
NO_CHANGES = [
    "SELECT id FROM v WHERE «ok AND x > 1 AND id > 0|(ok) AND ((x > 1) AND id > 0)»",
    "WITH «k|kept» AS (SELECT id, a + 1 AS «x|y» FROM t) SELECT «q|r».«x|y» AS z FROM «k q|kept r»",
    "SELECT «id AS id, t.a|id, a» FROM «t|`p.d.t` AS t»",
    "«SELECT id FROM (SELECT id FROM v WHERE ok)|WITH w AS (SELECT id FROM v WHERE ok) FROM w»",
    "SELECT id FROM t ORDER BY a «|ASC NULLS FIRST» LIMIT 1",
    "SELECT t.id FROM t «,|CROSS JOIN» u «JOIN|INNER JOIN» v ON a «!=|<>» v.id",
    "SELECT CASE WHEN ok THEN 1 «|ELSE NULL» END AS k, «current_date|CURRENT_DATE()» AS d FROM v",
    "SELECT SUM(a) OVER (ORDER BY a«| RANGE BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW») FROM t",
    "SELECT LAG(a«|, 1») OVER «w|(ORDER BY id ASC)» AS s FROM t «WINDOW w AS (ORDER BY id)|»",
    "SELECT tags[«0|OFFSET(0)»] AS k, CAST(id AS «INT|INT64») AS i FROM n",
    "SELECT a, COUNT(*) AS n FROM t GROUP BY «1|a»",
    "SELECT sku FROM o, «o.items|UNNEST(o.items) AS item»",
    "WITH «idle AS (SELECT 1),|» w AS (SELECT id«|, a + 1 AS unused» FROM t) SELECT id FROM w",
    "SELECT id FROM t «|ORDER BY a»",
    "CREATE TABLE x «|OPTIONS (description = 'x')» AS SELECT id FROM t",
    "DECLARE «k|least» DEFAULT 1; SELECT id FROM t WHERE a > «k|least»",
]


def changed(edit):
    pieces = [piece.split("|", 1) for piece in edit.replace("»", "«").split("«")]
    old, new = (
        "".join(piece[side] if at % 2 else "|".join(piece) for at, piece in enumerate(pieces))
        for side in (0, 1)
    )
    before, after = (fingerprints(sql, CATALOG, "p", "d") for sql in (old, new))
    (name,) = before.keys() & after.keys()
    columns = [
        key for key, value in after[name].columns.items() if before[name].columns[key] != value
    ]
    return " ".join(["rows"] * (before[name].rows != after[name].rows) + columns)


@pytest.mark.parametrize("edit", CHANGES)
def test_an_edit_shows_in_what_it_reaches(edit):
    assert changed(edit) == CHANGES[edit]


@pytest.mark.parametrize("edit", NO_CHANGES)
def test_another_way_to_say_the_same_is_no_change(edit):
    assert changed(edit) == ""


def test_layout_is_no_change_in_any_script():
    for case in (case for case in cases() if "#legacySQL" not in case.sql):
        first, again = (
            fingerprints(sql, CATALOG, "p", "d") for sql in (case.sql, f"\n {case.sql} -- ok")
        )
        assert first == again, case.title
