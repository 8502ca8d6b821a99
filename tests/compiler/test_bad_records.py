"""One bad record costs only itself, and nothing that was stored can stop a compile."""

import json

import pytest

from nistor.compiler.buckets import StoredMap
from nistor.compiler.last_good import Item
from nistor.compiler.lease import Lease
from nistor.errors import SourceError
from nistor.model import Asset, Column, ColumnLink, Output, Report, Script
from tests.support.estate import Fixed, compile_folder, compile_sources, publish, table
from tests.support.operations import fetch

RAW = table("p.d.raw", a="INT64")
WIDE = "\U0001f34e" * 2000  # four bytes each


def listed(client):
    return {node["id"] for node in fetch(client, "nodes")["nodes"]}


def columns(client, node):
    return {c["name"]: c for c in fetch(client, "lineage/columns", node_id=node)["columns"]}


def catalog(*tables):
    objects = [
        {"name": name, "columns": [{"name": column, "dtype": dtype}]}
        for name, column, dtype in tables
    ]
    return '{"schema_objects": [\n' + ",\n".join(map(json.dumps, objects)) + "]}"


def test_a_pushed_path_too_long_for_an_index_keeps_its_lineage(database, client, tmp_path):
    fields = [{"name": f"{WIDE[1:]}{end}", "type": "INT64"} for end in "ab"]
    for _ in range(5):
        fields = [{"name": WIDE, "fields": fields}]
    output = {"namespace": "bigquery", "name": "p.d.deep", "facets": {"schema": {"fields": fields}}}
    event = {
        "eventTime": "2026-01-01T00:00:00Z",
        "job": {"namespace": WIDE, "name": WIDE},
        "outputs": [output],
    }
    assert client.post("/api/v1/lineage", json=event).is_success
    (tmp_path / "v.sql").write_text("CREATE VIEW p.d.v AS SELECT * FROM p.d.deep")
    assert compile_folder(database, tmp_path).status == "succeeded"
    paths = [".".join([*[WIDE] * 5, WIDE[1:] + end]) for end in "ab"]
    found = columns(client, "p.d.v")
    assert [[source["column_name"] for source in found[path]["sources"]] for path in paths] == [
        [path] for path in paths
    ]


def test_long_ids_are_shortened_alike_wherever_they_stand(database, client):
    long = f"p.d.{WIDE * 3}"
    link = ColumnLink(long, "a", "p.d.out", "a")
    job = Asset("job:x", "job", WIDE * 20, upstream=(long,), downstream=("p.d.out",))
    assets = (table(long, a="INT64"), job, Asset("p.d.out", "table", column_links=(link,)))
    script = Script(f"sql:{WIDE * 3}", "SELECT a FROM p.d.out", outputs=(Output(long + "2"),))
    run = compile_sources(database, Fixed(Report(assets, (script,)), name=WIDE * 3))
    assert (run.status, run.coverage.assets) == ("succeeded", 5)
    [source] = columns(client, "p.d.out")["a"]["sources"]
    assert len(source["node_id"]) == 1200
    assert not fetch(client, f"nodes/{source['node_id']}")["placeholder"]


@pytest.mark.parametrize("odd", ["\ud800", "\0"], ids=["surrogate", "nul"])
def test_what_is_not_text_is_replaced(database, client, tmp_path, odd):
    (tmp_path / "catalog.json").write_text(catalog((f"p.d.t{odd}", f"a{odd}", "INT64")))
    (tmp_path / "v.sql").write_text(r"CREATE VIEW p.d.v AS SELECT 1 AS `b\x00`")
    assert compile_folder(database, tmp_path).status == "succeeded"
    assert list(columns(client, "p.d.t\ufffd")) == ["a\ufffd"]
    assert list(columns(client, "p.d.v")) == ["b\ufffd"]


@pytest.mark.parametrize(
    "bad",
    [
        Report((Asset("p.d.bad", "table", labels={"size": 3}),)),
        Report((Asset(" ", "table"),)),
        Report((table("p.d.bad", **{"x" * 10**5: f"STRUCT<{', '.join(['INT64'] * 300)}>"}),)),
        Report(scripts=(Script("sql:bad", "SELECT 1", outputs=(Output("p.d.o", line=10**30),)),)),
    ],
    ids=["wrong type", "no name", "paths that multiply", "huge number"],
)
def test_a_record_that_cannot_be_stored_is_left_out_alone(database, client, bad):
    for _ in range(2):
        run = compile_sources(database, Fixed(Report((RAW, *bad.assets), bad.scripts)))
        assert (run.status, listed(client)) == ("partial", {"p.d.raw"})
    [spot] = fetch(client, "nodes/p.d.raw/impact")["blind_spots"]
    assert "is left out" in spot["message"]


def test_what_an_earlier_release_stored_cannot_stop_a_compile(database, client):
    publish(database)
    assets = [
        RAW,
        Asset("p.d.wrong", "table", name=7),
        Asset("p.d." + "x" * 9000, "table"),
        Asset("p.d.wide", "table", columns=(Column("x" * 40_000, "INT64"),)),
    ]
    with Lease.acquire(database, 30) as lease:
        items = {f"asset:{asset.id}": Item(asset=asset) for asset in assets}
        StoredMap("report:fixed", Item).save(lease, items)
    compile_sources(database, Fixed(SourceError("away \ud800")))
    assert {node[:8] for node in listed(client)} == {"p.d.raw", "p.d.xxxx", "p.d.wide"}


@pytest.mark.parametrize("form", ["json", "csv"])
def test_a_bad_table_in_a_catalog_keeps_its_last_schema(database, client, tmp_path, form):
    def compile_tables(*tables):
        rows = "".join(f"p,d,{name[4:]},{column},{dtype}\n" for name, column, dtype in tables)
        header = "table_catalog,table_schema,table_name,column_name,data_type\n"
        (tmp_path / f"c.{form}").write_text(header + rows if form == "csv" else catalog(*tables))
        return compile_folder(database, tmp_path)

    (tmp_path / "nistor.toml").write_text(f'[[sources]]\nkind = "catalog"\npath = "c.{form}"')
    compile_tables(("p.d.t", "a", "INT64"), ("p.d.gone", "a", "INT64"))
    run = compile_tables(("p.d.new", "a", "INT64"), ("p.d.t", "b", "ARRAY<"))
    assert run.sources[0].error.startswith(f"c.{form}:3: ")
    assert listed(client) == {"p.d.t", "p.d.new"}
    assert list(columns(client, "p.d.t")) == ["a"]


@pytest.mark.parametrize("fault", ['reeds = ["p.d.t"]', 'reads = ["t"]', "reads = 1"])
def test_a_bad_declared_asset_keeps_its_last_form(database, client, tmp_path, fault):
    config = tmp_path / "nistor.toml"
    config.write_text('[[assets]]\nid = "notebook:a"\nreads = ["p.d.t"]')
    compile_folder(database, tmp_path)
    sound = '[[assets]]\nid = "notebook:b"\nreads = { "p.d.t" = ["x"] }'
    config.write_text(f'[[assets]]\nid = "notebook:a"\n{fault}\n{sound}')
    compile_folder(database, tmp_path)
    impact = fetch(client, "nodes/p.d.t/impact")
    # Neither was given a name.
    assert [node["name"] for node in impact["affected_nodes"]] == ["a", "b"]
    assert impact["blind_spots"][0]["message"].startswith("nistor.toml:3: ")


def test_links_that_multiply_past_the_limit_leave_their_job_unknown(database, client):
    wide = f"STRUCT<{', '.join(f'f{n} INT64' for n in range(501))}>"
    link = ColumnLink("p.d.a", "s", "p.d.b", "s")
    job = Asset("job:x", "job", upstream=("p.d.a",), downstream=("p.d.b",), column_links=(link,))
    run = publish(database, table("p.d.a", s=wide), table("p.d.b", s=wide), job)
    assert [problem.code for problem in run.diagnostics] == ["limit_exceeded"]
    impact = fetch(client, "nodes/p.d.a/column_impact", column_name="s.f0")
    assert [node["verdict"] for node in impact["affected_nodes"]] == ["unknown", "unknown"]
