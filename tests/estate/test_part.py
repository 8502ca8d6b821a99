import os
from collections import Counter
from random import Random

import pytest
from msgspec import structs

from nistor import ids
from nistor.compiler.coverage import coverage
from nistor.compiler.directory import directory
from nistor.compiler.quick import planned_part
from nistor.estate.estate import Estate
from nistor.estate.nodes import build_edges, describe, unplaced
from nistor.estate.part import NotLocalError, part_for
from nistor.estate.plan import Plan
from nistor.estate.reports import SourceReport, merge
from nistor.estate.ties import ties_of, winning_routines
from nistor.model import Asset, ColumnLink
from tests.support.edits import HEADS, ODD, USUAL
from tests.support.estate import report_of, table

ESTATES = int(os.environ.get("NISTOR_TEST_EDITS", "2")) * 100
TABLES = ["p.d.r", *(f"p.d.t{number}" for number in range(1, 7))]
NEW_TABLES = ["p.d.t1", "p.d.t9", "p.d.unknown", "p.d.e_20260101", *["p.n.new"] * 4, "p.n.NEW"]
MEANING_THEM = [
    "CREATE VIEW p.d.wild AS SELECT * FROM `p.n.ne*`",
    "CREATE VIEW p.d.early AS SELECT a FROM p.n.new",
    "CREATE PROCEDURE p.d.uncalled() BEGIN SELECT a FROM p.n.new; END",
    "CREATE SCHEMA p.n OPTIONS (is_case_insensitive = TRUE); SELECT a FROM p.n.New",
]


class Whole:
    def __init__(self, plan):
        def some(items):
            return lambda keys: {key: items[key] for key in keys if key in items}

        self.all_ties, self.overview = ties_of(plan)
        self.ties, self.summaries = some(self.all_ties), some(plan.estate.cache)
        self.routines = some(winning_routines(plan.estate))
        self.fingerprints = some(fingerprints(plan, plan.nodes))


def no_owners(*_):
    return ()


def fingerprints(plan, nodes):
    return {node: plan.fingerprint(node) for node in nodes}


def totals(plan, more_files=0):
    counted = coverage(plan, ()).with_files_read(more_files)
    return structs.replace(counted, tables=None), directory(plan), unplaced(plan.estate)


def inventory(assets, texts):
    return merge([SourceReport("sql", "sql", report_of(*assets, **texts))])


def assets_of(draw):
    columns = dict.fromkeys("abc", "INT64")
    link = ColumnLink(draw.choice(TABLES), draw.choice("abc"), draw.choice([*TABLES, "bi:x"]), "b")
    rare = [
        Asset("bi:x", "report", upstream=(link.source,), column_links=(link,)),
        Asset("job:y", "job", downstream=(draw.choice(TABLES),)),
        table(draw.choice(TABLES[1:]), **columns),
        table("p.d.t*", **columns),
    ]
    return [table("p.d.r", **columns), *(each for each in rare if draw.random() < 0.15)]


def test_a_part_gives_what_the_whole_estate_would_or_declines():
    outcomes = Counter()
    for seed in range(ESTATES):
        outcomes[compare(Random(seed))] += 1
    assert outcomes["edited"] > ESTATES / 12 and outcomes["added"] > 2, outcomes
    assert outcomes["declined"]


@pytest.mark.parametrize("seed", range(ESTATES // 100))
def test_an_asset_whose_fingerprint_is_unchanged_is_unchanged(seed):
    """Six files define three names, as views and as tables."""
    draw = Random(seed)

    def draw_script(head):
        names = dict(zip(("x", "y", "any"), draw.choices(TABLES[:4], k=3), strict=True))
        body = draw.choice(ODD if draw.random() < 0.2 else USUAL)
        return f"{head} {body.format(**names, n=draw.randrange(3))}"

    def build_assets(assets, texts):
        plan = Plan(Estate(inventory(assets, texts)), no_owners)
        described = (describe(plan, node) for node in plan.nodes)
        return {(d.id, plan.fingerprint(d.id)): (d, build_edges(plan, d)) for d in described}

    for _ in range(20):
        heads = {f"s{n}": draw.choice(HEADS).format(draw.choice(TABLES[1:4])) for n in range(6)}
        assets, texts = assets_of(draw), {name: draw_script(head) for name, head in heads.items()}
        before = build_assets(assets, texts)
        name = draw.choice(list(heads))
        after = build_assets(assets, texts | {name: draw_script(heads[name])})
        for key in before.keys() & after.keys():
            assert before[key] == after[key], (key, texts, name)


def test_a_new_reader_of_a_cycle_is_declined():
    old = {
        "s1": "CREATE VIEW p.d.t1 AS SELECT * FROM p.d.r",
        "s2": "CREATE OR REPLACE TABLE p.d.r AS SELECT *, 1 AS n FROM p.d.t1",
    }
    new = old | {"a": "CREATE VIEW p.n.new AS SELECT a FROM p.d.t1"}
    states = [inventory([table("p.d.r", a="INT64")], texts) for texts in (old, new)]
    whole = Whole(Plan(Estate(states[0]), no_owners))
    with pytest.raises(NotLocalError, match="cycle"):
        part_for(["sql:a.sql"], whole, lambda _: states, 100)


def compare(draw):
    heads = {n: draw.choice(HEADS if draw.random() < 0.3 else HEADS[:2]) for n in range(1, 9)}
    targets = {n: TABLES[n] if n < 7 else draw.choice([*TABLES, *["p.d.more"] * 7]) for n in heads}

    def sql(number, odd):
        names = dict(zip("xy", draw.choices(TABLES[:number], k=2), strict=True))
        body = draw.choice(ODD if draw.random() < odd else USUAL)
        body = body.format(**names, any=draw.choice(TABLES), n=draw.randrange(3))
        return f"{heads[number].format(targets[number])} {body}"

    assets = assets_of(draw)
    old = {f"s{n}": sql(n, 0.1) for n in heads} | {"f": "CREATE FUNCTION p.d.f(x INT64) AS (x)"}
    edits = {f"s{n}": sql(n, 0.3) for n in draw.sample(list(heads), draw.choice([1, 1, 2]))}
    if draw.random() < 0.4:
        edits = edits if draw.random() < 0.3 else {}
        for name in draw.sample(["a", "z"], draw.choice([1, 1, 2])):
            heads[9], targets[9] = draw.choice(HEADS), draw.choice(NEW_TABLES)
            edits[name] = sql(9, 0.1)
        old |= {f"o{n}": text for n, text in enumerate(MEANING_THEM) if draw.random() < 0.1}
    states = inventory(assets, old), inventory(assets, old | edits)
    before, after = (Plan(Estate(each), no_owners) for each in states)
    whole = Whole(before)
    try:
        part = part_for([f"sql:{name}.sql" for name in edits], whole, lambda _: states, 100)
        plan = planned_part(part, no_owners, whole.fingerprints(part.nodes))
    except NotLocalError:
        return "declined"
    patched = fingerprints(before, before.nodes) | fingerprints(plan, part.nodes)
    assert patched == fingerprints(after, after.nodes), (old, edits)
    assert totals(before, len(part.new_scripts)) == totals(after), (old, edits)
    was, now = (coverage(each, ()).tables for each in (before, after))
    new_tables = sum(map(ids.is_table, after.nodes.keys() - before.nodes.keys()))
    assert structs.replace(was, known=was.known + new_tables) == now, (old, edits)
    ties, overview = ties_of(after)
    noted = whole.all_ties | part.ties  # a name that is no longer looked up may stay
    assert {table: noted.get(table) for table in ties} == ties, (old, edits)
    assert overview.loose_datasets <= whole.overview.loose_datasets, (old, edits)
    assert overview.has_cycle <= whole.overview.has_cycle, (old, edits)
    return "added" if part.new_scripts else "edited"
