from nistor.estate.estate import Estate
from nistor.estate.graph import PlannedGraph
from nistor.estate.plan import Plan
from nistor.estate.reports import SourceReport, merge
from nistor.impact.field_change import FieldChange
from nistor.impact.judge import judge
from nistor.impact.simulate import simulate
from nistor.model import Script
from tests.support.estate import report_of, table

REPORT = report_of(
    table("p.d.raw", a="INT64", b="INT64"),
    mid="CREATE VIEW p.d.mid AS SELECT a, b FROM p.d.raw",
    top="CREATE VIEW p.d.top AS SELECT * FROM p.d.mid",
    other="CREATE VIEW p.d.other AS SELECT a FROM p.d.raw",
)


def estate():
    return Estate(merge([SourceReport("files", "sql", REPORT)]))


def test_an_edit_gives_a_new_estate_and_parses_only_what_it_reaches():
    before = estate()
    edited = Script("sql:mid.sql", "CREATE VIEW p.d.mid AS SELECT a FROM p.d.raw")
    after = before.with_scripts((before.scripts | {edited.id: edited}).values())
    assert [len(each.schema("p.d.top").columns) for each in (before, after)] == [2, 1]
    assert after.parsed == {"sql:mid.sql", "sql:top.sql"}


def test_a_change_to_a_field_is_judged_with_no_database():
    graph = PlannedGraph(Plan(estate(), lambda *_: ()))
    verdicts, _ = judge(simulate(graph, FieldChange("p.d.raw", "b"), frozenset("b")), graph)
    assert {node.id: node.verdict for node in verdicts} == {
        "p.d.mid": "fails",
        "p.d.top": "blocked",
    }
