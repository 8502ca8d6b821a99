import pytest

from nistor.sql.analysis.inner_graph import InnerGraph
from nistor.sql.result import FAULTS, UNREADABLE
from tests.sql.support import cases, outline, run

CASES = list(cases())


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.file}: {case.title}")
def test_case(case):
    analysis = run(case.sql)
    if case.file == "faults":
        found = [
            f"{each.code} {each.line} {each.clause} {each.subject}"
            for each in analysis.diagnostics
            if each.code in FAULTS | UNREADABLE
        ]
        assert found == case.expected
    else:
        assert outline(analysis, with_sides=case.file == "sides") == case.expected


def test_the_inner_graph_can_be_had_for_every_case():
    for case in CASES:
        codes = {each.code for each in run(case.sql, inner_graph=InnerGraph()).diagnostics}
        assert not codes & {"internal_error", "limit_exceeded"}, case.title
