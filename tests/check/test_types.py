"""A retype is proved right, proved wrong or `unknown`, in every kind of statement."""

import pytest

from tests.check.support import catalog, outcome, states

FUNCTION = "CREATE FUNCTION p.d.twice(n INT64) AS (n * 2);\n"


def retyped(tmp_path, sql, old="INT64", new="STRING"):
    base = {"catalog.json": catalog(t={"id": "INT64", "x": old}), "q.sql": sql}
    return outcome(*states(tmp_path, base, {"catalog.json": catalog(t={"id": "INT64", "x": new})}))


@pytest.mark.parametrize(
    "sql",
    [
        "ASSERT (SELECT SUM(x) FROM p.d.t) > 0",
        "EXPORT DATA OPTIONS (uri = 'gs://b/*', format = 'CSV') AS SELECT x + 1 AS y FROM p.d.t",
        "CREATE MODEL p.d.m OPTIONS (model_type = 'kmeans') AS SELECT x + 1 AS y FROM p.d.t",
        "SELECT x + 1 FROM p.d.t; SELECT id FROM p.d.t",
        "SELECT x + 1 FROM p.d.t; CREATE VIEW p.d.v AS SELECT id FROM p.d.t",
        "CREATE TABLE p.d.u AS SELECT id FROM p.d.t; SELECT x + 1 FROM p.d.t",
        "WITH unused AS (SELECT x + 1 AS y FROM p.d.t) SELECT 1 AS one",
        FUNCTION + "ASSERT (SELECT SUM(x) FROM p.d.t) > 0",
        FUNCTION + "SELECT x + 1 FROM p.d.t",
        "SELECT id FROM p.d.t WHERE x = @wanted AND id = @wanted",
    ],
)
def test_a_clash_fails_in_a_statement_that_writes_nothing(tmp_path, sql):
    status, verdicts = retyped(tmp_path, sql)
    assert (status, verdicts["sql:q.sql"]) == (1, "fails")


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT p.d.unheard_of(x) AS y FROM p.d.t",
        "ASSERT (SELECT LOGICAL_AND(p.d.unheard_of(x)) FROM p.d.t)",
        "CREATE PROCEDURE p.d.go() BEGIN SELECT p.d.unheard_of(x) FROM p.d.t; END",
    ],
)
def test_a_use_that_cannot_be_checked_is_unknown(tmp_path, sql):
    status, verdicts = retyped(tmp_path, sql)
    assert (status, set(verdicts.values())) == (3, {"unknown"})


def test_a_struct_in_another_order_may_not_fit_an_unknown_function(tmp_path):
    old, new = "STRUCT<a INT64, b STRING>", "STRUCT<b STRING, a INT64>"
    assert retyped(tmp_path, "SELECT p.d.unheard_of(x) AS y FROM p.d.t", old, new)[0] == 3


def test_an_unchecked_use_of_another_column_is_no_doubt(tmp_path):
    assert retyped(tmp_path, "SELECT p.d.unheard_of(id) AS y FROM p.d.t") == (0, {})
