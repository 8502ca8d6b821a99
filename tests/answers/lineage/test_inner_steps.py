from nistor.answers.lineage import inner_steps as module
from nistor.answers.lineage.columns import column_edges
from nistor.answers.lineage.inner_steps import inner_steps
from tests.support.estate import publish, table

SCRIPT = """
DECLARE best FLOAT64 DEFAULT (SELECT MAX(rate) FROM p.d.raw);
CREATE TEMP TABLE t AS SELECT id, amount * best AS euros FROM p.d.raw;
UPDATE t SET euros = ROUND(euros, 2) WHERE TRUE;
CREATE TABLE p.d.out AS
WITH sums AS (SELECT SUM(euros) AS total FROM t)
SELECT total + 1 AS total, (SELECT MIN(id) FROM p.d.raw) AS first FROM sums
"""


def steps_by_column(database):
    publish(database, table("p.d.raw", id="INT64", amount="FLOAT64", rate="FLOAT64"), job=SCRIPT)

    def answer(graph):
        edges = column_edges(graph, ["p.d.out"])
        return inner_steps(graph, [(e.via, e.target, e.target_column) for e in edges])

    return {column: steps for (_, _, column), steps in database.answer(answer).items()}


def test_each_expression_on_the_way_is_a_step(database):
    found = steps_by_column(database)
    assert list(found) == ["total"]
    assert [(step.kind, step.expression) for step in found["total"]] == [
        ("table", "total + 1"),
        ("cte", "SUM(euros)"),
        ("temp_table", "ROUND(euros, 2)"),
        ("temp_table", "amount * best"),
        ("variable", "MAX(rate)"),
    ]


def test_sql_past_the_limit_is_not_taken_for_sql_without_steps(database, monkeypatch):
    monkeypatch.setattr(module, "MAX_CHARACTERS", 10)
    assert steps_by_column(database) == {"total": None, "first": None}
