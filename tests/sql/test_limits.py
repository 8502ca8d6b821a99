"""Large input is read, and input past a limit is refused. benchmarks/growth.py times both."""

import sys

import pytest

from nistor import extract_lineage
from nistor.sql import limits
from nistor.sql.catalog import Catalog
from nistor.sql.limits import MAX_CHARACTERS
from tests.sql.support import only_write, outline, run, table


def ctes(count, body):
    rest = (f"w{i + 1} AS ({body.format(f'w{i}')})" for i in range(count))
    return f"WITH w0 AS (SELECT a FROM t), {', '.join(rest)} SELECT * FROM w{count}"


def functions(count, body):
    rest = (
        f"CREATE TEMP FUNCTION f{i + 1}(x INT64) AS ({body.format(f'f{i}')});" for i in range(count)
    )
    return (
        f"CREATE TEMP FUNCTION f0(x INT64) AS (x); {''.join(rest)} SELECT f{count}(a) AS a FROM t"
    )


def nested(levels):
    return f"{'STRUCT<a ' * levels}INT64{'>' * levels}"


WITHIN = {
    "union arms": " UNION ALL ".join(["SELECT a FROM t"] * 5000),
    "chained CTEs": ctes(2000, "SELECT a + 1 AS a FROM {0}"),
    "CTEs that use the last twice": ctes(200, "SELECT x.a + y.a AS a FROM {0} x, {0} y"),
    "functions that use the last twice": functions(200, "{0}(x) + {0}({0}(x + 1))"),
    "a long sum": f"SELECT {' + '.join(['-a'] * 5000)} AS a FROM t",
    "a long list": f"SELECT a IN ({', '.join(['1'] * 5000)}) AS a FROM t",
    "deep calls": f"SELECT {'IF(TRUE, 1, ' * 240}a{')' * 240} AS a FROM t",
    "deep subqueries": f"{'SELECT * FROM (' * 240}SELECT a FROM t{')' * 240}",
    "many prefixes": f"SELECT {('- ' * 200 + '(') * 100}a{')' * 100} AS a FROM t",
}
BEYOND = {
    "size": "SELECT 1" + " " * MAX_CHARACTERS,
    "brackets": f"SELECT {'(' * 5000}1{')' * 5000}",
    "subscripts": f"SELECT j{'[0]' * 5000} FROM n",
    "a type in a cast": f"SELECT CAST(NULL AS {nested(101)})",
    "a type of a column": f"CREATE TABLE deep (a {nested(101)})",
    "a type of a variable": f"DECLARE a {nested(5000)}",
    "call depth": functions(300, "{0}(x)"),
    "doubling columns": ctes(40, "SELECT * FROM {0} x, {0} y"),
    "doubling structs": ctes(40, "SELECT STRUCT(a AS l, a AS r) AS a FROM {0}"),
}


@pytest.mark.parametrize("name", WITHIN)
def test_within_the_limits(name):
    assert outline(run(WITHIN[name])) == ["a <- t:a"]


@pytest.mark.parametrize("name", BEYOND)
def test_beyond_the_limits(name):
    assert {each.code for each in run(BEYOND[name]).diagnostics} == {"limit_exceeded"}


def test_a_refused_statement_costs_only_itself():
    assert outline(run(f"{BEYOND['brackets']}; SELECT a FROM t")) == [
        "a <- t:a",
        "! limit_exceeded",
    ]


def test_a_script_has_one_budget_for_all_its_calls(monkeypatch):
    monkeypatch.setattr(limits, "MAX_STEPS", 30_000)
    monkeypatch.setattr(limits, "MAX_SCRIPT_STEPS", 60_000)
    doubling = "".join(
        f"CREATE PROCEDURE p{i + 1}() BEGIN CALL p{i}(); CALL p{i}(); END;" for i in range(30)
    )
    calls = "\nCALL p30();" * 50
    analysis = run(f"CREATE PROCEDURE p0() BEGIN END; {doubling}{calls} SELECT a FROM t")
    assert outline(analysis) == ["a <- t:a", "! limit_exceeded"]
    assert analysis.diagnostics[0].message == "More than 30,000 steps of expansion"
    assert analysis.diagnostics[-1].message == "More than 60,000 steps of expansion in one script"


def test_a_wide_table_does_not_repeat_its_keys_on_every_column():
    wide = Catalog([table("wide", "; ".join(f"c{i} INT64" for i in range(10_000)))])
    write = only_write("SELECT * FROM wide GROUP BY ALL", catalog=wide)
    assert (len(write.columns), len(write.side_inputs)) == (10_000, 10_000)
    assert write.columns[-1].side_inputs == ()


def test_recursion_into_an_unknown_value_ends():
    sql = "WITH RECURSIVE r AS (SELECT x FROM missing UNION ALL SELECT x.next FROM r) FROM r"
    assert outline(run(sql))[0].startswith("x <- missing:x missing:x.next ")


def test_a_catalog_that_raises_is_an_internal_error():
    class Broken:
        def table(self, name):
            raise RuntimeError("away")

    assert outline(run("SELECT a FROM t", Broken())) == ["! internal_error"]


def test_deep_sql_leaves_the_recursion_limit_as_it_was():
    found = sys.getrecursionlimit()
    sys.setrecursionlimit(700)
    try:
        assert outline(run(WITHIN["deep subqueries"])) == ["a <- t:a"]
        assert sys.getrecursionlimit() == 700
    finally:
        sys.setrecursionlimit(found)


@pytest.mark.parametrize("before", [0, 5, 20])
def test_using_and_ambiguity_are_the_same_after_many_joins(before):
    joins = "".join(f" CROSS JOIN (SELECT 1 AS f{i})" for i in range(before))
    sql = f"""CREATE VIEW d.v AS SELECT * FROM (SELECT a AS k, a AS j, 1 AS x FROM d.t){joins}
        JOIN (SELECT 1 AS k, 2 AS y) USING (k) RIGHT JOIN (SELECT b AS j FROM d.u) USING (j)
        JOIN (SELECT 1 AS k) USING (k);
        SELECT z FROM (SELECT 1 AS z){joins}, (SELECT 2 AS z)"""
    result = extract_lineage(sql, Catalog()).to_dict()
    nodes = result["lineage"]["objects"][0]["nodes"]
    assert [n["name"] for n in nodes] == ["k", "j", "x", *(f"f{i}" for i in range(before)), "y"]
    assert [n["input"][0]["obj_name"] for n in nodes[:2]] == ["d.t", "d.u"]
    assert {d["code"] for d in result["diagnostics"]} == {"unknown_table", "ambiguous_column"}
