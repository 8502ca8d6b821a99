"""`--fail-on changes` stops an edit that can change rows or values, and no other."""

import pytest

from tests.check.support import catalog, outcome, states

CATALOG = catalog(t={"id": "INT64", "x": "INT64"})
MADE = "CREATE TABLE p.d.m AS WITH k AS (SELECT {}) SELECT id, x FROM p.d.t, k WHERE x > n"


def checked(tmp_path, base, edits, *flags):
    return outcome(*states(tmp_path, {"catalog.json": CATALOG, **base}, edits), *flags)


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ((), (0, {})),
        (("--fail-on", "changes"), (1, {"sql:m.sql": "changes", "p.d.m": "changes"})),
    ],
)
def test_other_rows_with_nothing_downstream(tmp_path, flags, expected):
    base, edits = ({"m.sql": MADE.format(f"{n} AS n")} for n in (1, 2))
    assert checked(tmp_path, base, edits, *flags) == expected


def test_another_spelling_passes(tmp_path):
    base = {"m.sql": MADE.format("1 AS n"), "v.sql": "CREATE VIEW p.d.v AS SELECT x FROM p.d.m"}
    edited = MADE.format("(1) AS low, 2 AS idle").replace("x > n", "(t.x > low)")
    assert checked(tmp_path, base, {"m.sql": edited}, "--fail-on", "changes") == (0, {})


def test_an_edited_function_changes_only_the_readers_of_its_result(tmp_path):
    function = "CREATE FUNCTION p.d.f(v INT64) AS (v * {})"
    base = {
        "f.sql": function.format(2),
        "m.sql": "CREATE TABLE p.d.m AS SELECT id + 1 AS id, p.d.f(x) AS y FROM p.d.t",
        "ids.sql": "CREATE VIEW p.d.ids AS SELECT id FROM p.d.m",
        "ys.sql": "CREATE VIEW p.d.ys AS SELECT y FROM p.d.m",
    }
    changed = dict.fromkeys(("sql:m.sql", "p.d.m", "p.d.ys"), "changes")
    assert checked(tmp_path, base, {"f.sql": function.format(3)}) == (0, changed)
