from types import SimpleNamespace

from msgspec.structs import replace

from nistor.impact import readings
from nistor.model import Column, Script, TableSchema

VIEW = Script("sql:v.sql", "CREATE VIEW p.d.v AS SELECT * FROM p.d.t")


def lookups(*columns):
    schema = TableSchema("p.d.t", tuple(Column(name, "INT64") for name in columns))
    return SimpleNamespace(table={"p.d.t": schema}.get, routine={}.get)


def paths(reading):
    return [column.path for column in reading.steps[0].columns]


def test_a_reading_is_kept_only_while_its_script_and_its_schemas_are_the_same():
    kept = readings.Readings()
    first = kept.of(VIEW, lookups("a", "b"))
    assert kept.of(replace(VIEW), lookups("a", "b")) is first
    assert paths(kept.of(VIEW, lookups("a", "c"))) == ["a", "c"]
    edited = replace(VIEW, sql=VIEW.sql.replace("*", "c"))
    assert paths(kept.of(edited, lookups("a", "c"))) == ["c"]


def test_the_reading_that_was_used_longest_ago_makes_room(monkeypatch):
    monkeypatch.setattr(readings, "_MAX_WEIGHT", 2 * readings.Reading(VIEW, lookups("x")).weight())
    kept, (a, b, c) = readings.Readings(), (replace(VIEW, id=name) for name in "abc")
    of_a, of_b = kept.of(a, lookups("x")), kept.of(b, lookups("x"))
    kept.of(a, lookups("x"))
    kept.of(c, lookups("x"))
    assert kept.of(a, lookups("x")) is of_a
    assert kept.of(b, lookups("x")) is not of_b
