"""A column's type changes beside something whose type is not known."""

import pytest

from nistor.sql.catalog import Catalog
from nistor.sql.unchecked import after_change
from tests.sql.support import run, table


def verdicts(sql, old, new):
    before, after = (run(sql, Catalog([table("t", f"x {type_}; y INT64")])) for type_ in (old, new))
    found = after_change(before.unchecked, after.unchecked, lambda _, path: path.startswith("x"))
    return sorted({each.verdict for each in found})


@pytest.mark.parametrize(
    ("sql", "old", "new", "expected"),
    [
        # The parameter is a number, whichever.
        ("SELECT 1 FROM t WHERE x = @p", "INT64", "FLOAT64", []),
        ("SELECT 1 FROM t WHERE x = @p", "INT64", "STRING", ["fails"]),
        # It may be a DATE, or a STRING that stands for one.
        ("SELECT 1 FROM t WHERE x = @p", "DATE", "TIMESTAMP", ["unknown"]),
        ("SELECT 1 FROM t WHERE x = @p", "DATE", "DATETIME", []),
        ("SELECT LOWER(@p) FROM t WHERE x = @p", "DATE", "TIMESTAMP", []),
        ("SELECT 1 FROM t JOIN missing m ON x = m.k", "STRING", "INT64", ["fails"]),
        ("SELECT x + @p FROM t", "INT64", "NUMERIC", ["unknown"]),
        ("SELECT mystery(x) FROM t", "INT64", "NUMERIC", ["unknown"]),
        ("SELECT mystery(x) FROM t", "STRUCT<a INT64>", "STRUCT<a INT64, b BOOL>", ["unknown"]),
        ("SELECT mystery(y), x FROM t WHERE y = @p", "INT64", "STRING", []),
        ("SELECT mystery(CAST(x AS STRING)) FROM t", "INT64", "BOOL", []),
        ("INSERT missing (k) SELECT x FROM t", "NUMERIC", "INT64", []),
        ("INSERT missing (k) SELECT x FROM t", "INT64", "NUMERIC", ["unknown"]),
        ("UPDATE t SET x = @p WHERE TRUE", "BOOL", "INT64", ["fails"]),
        ("SELECT x FROM t UNION ALL SELECT * FROM missing", "INT64", "NUMERIC", ["unknown"]),
        ("SELECT * FROM ML.PREDICT(MODEL m, TABLE t)", "INT64", "STRING", ["unknown"]),
    ],
)
def test_a_retype(sql, old, new, expected):
    assert verdicts(sql, old, new) == expected


@pytest.mark.parametrize(
    "sql",
    [
        "UPDATE t SET {} = @p WHERE TRUE",
        "INSERT t ({}) SELECT k FROM missing",
        "MERGE t USING missing m ON y = 1 WHEN NOT MATCHED THEN INSERT ({}) VALUES (m.k)",
    ],
)
@pytest.mark.parametrize("type_", ["STRING", "STRUCT<a INT64>"])
def test_a_renamed_column_takes_what_it_took_before_unless_its_type_changes_too(sql, type_):
    def uses(name, dtype):
        return run(sql.format(name), Catalog([table("t", f"{name} {dtype}; y INT64")])).unchecked

    before = uses("x", type_)
    assert not list(after_change(before, uses("z", type_), lambda *_: True))
    assert list(after_change(before, uses("z", "BOOL"), lambda *_: True))


def test_a_rename_leaves_the_columns_of_a_union_paired_as_they_were():
    def uses(name):
        sql = f"SELECT {name}, {name} IS NULL OR m IS NULL FROM t UNION ALL SELECT a, b FROM gone"
        return run(sql, Catalog([table("t", f"{name} STRING; m STRING")])).unchecked

    assert len(uses("k")) == 2
    assert not list(after_change(uses("k"), uses("z"), lambda *_: True))
