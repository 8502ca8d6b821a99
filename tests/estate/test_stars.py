import random

from nistor.estate.estate import Estate
from nistor.estate.nodes import build_edges, describe
from nistor.estate.plan import Plan
from nistor.estate.reports import SourceReport, merge
from nistor.model import Asset
from tests.support.estate import report_of, table


def planned(*assets, **views):
    sql = {name: f"CREATE VIEW p.d.{name} AS {query}" for name, query in views.items()}
    return Plan(Estate(merge([SourceReport("f", "sql", report_of(*assets, **sql))])), lambda *_: ())


def edges(plan, name):
    return build_edges(plan, describe(plan, name if "." in name else f"p.d.{name}"))


def sources(plan, name):
    return {e.target.partition("#")[2]: e.source[4:] for e in edges(plan, name).derives}


def statuses(plan, name):
    return {column.path: column.status for column in edges(plan, name).has_column}


def test_a_named_column_is_carried_back_through_every_star():
    plan = planned(
        low="SELECT * EXCEPT (secret) FROM p.d.raw",
        mid="SELECT *, 1 AS own FROM p.d.low",
        top="SELECT email, own, secret, s.f FROM p.d.mid",
    )
    assert sources(plan, "low") == {"email": "raw#email", "s.f": "raw#s.f"}
    assert statuses(plan, "low") == {"email": "traced", "s.f": "traced", "secret": "untraced"}
    assert all(edge.copy for edge in edges(plan, "mid").derives)
    assert "own" not in statuses(plan, "raw")


def test_the_star_of_a_struct_leads_into_it():
    plan = planned(low="SELECT r.s.* FROM p.d.raw r", top="SELECT f FROM p.d.low")
    assert sources(plan, "low") == {"f": "raw#s.f"}


def test_a_star_that_may_have_other_sources_is_not_called_traced():
    plan = planned(
        stacked="SELECT * FROM p.d.one UNION ALL SELECT * FROM p.d.two",
        joined="SELECT * FROM p.d.one, p.d.two",
        top="SELECT s.a, j.b FROM p.d.stacked s, p.d.joined j",
    )
    assert statuses(plan, "stacked") == {"a": "partial"}
    assert statuses(plan, "joined") == {"b": "untraced"}


def test_a_tagged_column_goes_forward_though_nothing_names_it():
    plan = planned(
        Asset("p.d.raw", "table", policy_tags={"email": ("pii",)}),
        low="SELECT * FROM p.d.raw",
        top="SELECT * FROM p.d.low",
        clean="SELECT * EXCEPT (email) FROM p.d.low",
    )
    assert [column.policy_tags for column in edges(plan, "raw").has_column] == [("pii",)]
    assert sources(plan, "top") == {"email": "low#email"}
    assert statuses(plan, "clean") == {}


def test_stars_in_a_cycle_end():
    plan = planned(
        one="SELECT t.a.* FROM p.d.two t", two="SELECT * FROM p.d.one", top="SELECT x FROM p.d.two"
    )
    assert sources(plan, "two")["x"] == "one#x"


def test_a_copy_of_an_export_may_have_newer_fields():
    plan = planned(
        low="SELECT device FROM p.analytics_1.`events_*`", top="SELECT device.fresh FROM p.d.low"
    )
    assert [d.code for d in describe(plan, "p.d.top").facts.diagnostics] == ["unresolved_column"]
    assert statuses(plan, "p.analytics_1.events_*")["event_params[].key"] == "origin"


def test_a_catalog_wins_over_a_well_known_schema():
    plan = planned(
        table("p.analytics_1.events_*", a="INT64"),
        top="SELECT event_name FROM p.analytics_1.`events_*`",
    )
    assert [d.code for d in describe(plan, "p.d.top").facts.diagnostics] == ["unknown_column"]


def test_every_carried_edge_is_one_that_the_schema_would_give():
    rng = random.Random(1)
    for _ in range(25):
        views, names = {}, ["a", "b", "c", "d", "e"]
        for level in range(rng.randint(1, 4)):
            one, other = rng.sample(names, 2)
            how = rng.choice(["", f"EXCEPT ({one})", f"REPLACE ({other} + 1 AS {one})"])
            names = [name for name in names if how != f"EXCEPT ({name})"]
            views[f"v{level + 1}"] = f"SELECT * {how} FROM p.d.v{level}"
        views["top"] = f"SELECT {', '.join(names)} FROM p.d.v{len(views)}"
        blind = planned(**views)
        known = planned(table("p.d.v0", **dict.fromkeys("abcde", "INT64")), **views)
        for view in views:
            assert sources(blind, view).items() <= sources(known, view).items()
            assert sources(blind, view).keys() >= set(names)
