"""The SQL that sources put together is SQL that the engine traces."""

import json

import pytest

from nistor.model import Report
from nistor.sources.load import load_workspace
from nistor.sources.openlineage import report_of
from tests.sources import fakes
from tests.sources.events import dataset, event, field
from tests.sources.fakes import table, transfer_config, view
from tests.sources.test_dataform import PROJECT
from tests.sources.test_dbt import function, model
from tests.sources.test_load import CATALOG, DBT_METADATA
from tests.sources.test_microstrategy import PREFIX, SAVED_VIEW
from tests.sources.test_openlineage import state_after
from tests.support import estate

INT = {"typeKind": "INT64"}


@pytest.fixture
def get(client):
    return lambda path, **params: client.get(f"/api/v1{path}", params=params).json()


def sources_of(get, node_id):
    assert get(f"/nodes/{node_id}")["diagnostics"] == []
    columns = get("/lineage/columns", node_id=node_id)["columns"]
    return {
        c["name"]: [f"{s['node_id']}.{s['column_name']}" for s in c["sources"]] for c in columns
    }


def test_a_cubes_columns_are_traced_through_its_passes(database, server, remote, get):
    fakes.MicroStrategy(server).sql["CUBE"] = SAVED_VIEW
    orders = estate.table("shop.marts.orders", region="STRING", total="INT64", y="INT64")
    source = remote("microstrategy", default_dataset="marts")
    estate.compile_sources(database, source, estate.Fixed(Report((orders,))))
    assert sources_of(get, f"{PREFIX}CUBE") == {
        "region": ["shop.marts.orders.region"],
        "WJXBFS1": ["shop.marts.orders.total"],
    }
    upstream = get(f"/dependencies/ancestors/{PREFIX}BOARD")["nodes"]
    assert [node["id"] for node in upstream] == [f"{PREFIX}CUBE", "shop.marts.orders"]


def test_a_view_is_traced_through_routines_and_shards(database, server, remote, get):
    service = fakes.BigQuery(server)
    pair = [{"name": name, "dataType": {"typeKind": "STRING"}} for name in "ab"]
    service.routines["shop.raw"] = {
        "first": {"routineType": "SCALAR_FUNCTION", "arguments": pair, "definitionBody": "a"},
        "js": {
            "routineType": "SCALAR_FUNCTION",
            "arguments": pair,
            "language": "JAVASCRIPT",
            "returnType": INT,
        },
    }
    service.datasets["shop.raw"] = {"e_20260101": table("x", "y")}
    sql = "SELECT raw.first(x, y) AS f, raw.js(x, y) AS j FROM raw.e_20260101"
    service.datasets["shop.marts"] = {"v": view(sql, "f", "j")}
    estate.compile_sources(database, remote("bigquery"))
    assert sources_of(get, "shop.marts.v") == {
        "f": ["shop.raw.e_*.x"],
        "j": ["shop.raw.e_*.x", "shop.raw.e_*.y"],
    }


def test_a_hidden_dataset_stays_stale_from_run_to_run(database, server, remote, get):
    service, source = fakes.BigQuery(server), remote("bigquery")
    estate.compile_sources(database, source)
    service.forbidden.add("shop.marts")
    for _ in range(2):
        estate.compile_sources(database, source)
    assert get("/nodes/shop.marts.v")["stale"]
    assert sources_of(get, "shop.marts.v") == {"x": ["shop.raw.a.x"]}
    service.forbidden.clear()
    del service.datasets["shop.marts"]
    estate.compile_sources(database, source)
    assert get("/dependencies/descendants/shop.raw.a")["nodes"] == []


def test_a_dated_destination_leads_on_to_a_declared_reader_of_a_nested_field(database, write, get):
    query = "SELECT [STRUCT(@run_date AS day, 1 AS n)] AS items"
    config = transfer_config("a", query, destination_table_name_template="t_{run_date}")
    declared = 'id = "notebook:n"\nreads = { "marts.t_20260101" = ["items[].day"] }'
    files = {"scheduled_queries.json": [config], "nistor.toml": f"[[assets]]\n{declared}"}
    estate.compile_folder(database, write(files), "shop")
    assert list(sources_of(get, "notebook:n").values()) == [["shop.marts.t_*.items[].day"]]


def verdicts(get, node_id, column, **params):
    answer = get(f"/nodes/{node_id}/column_impact", column_name=column, **params)
    return {node["id"].removeprefix(PREFIX): node["verdict"] for node in answer["affected_nodes"]}


def test_a_report_on_a_cube_shares_the_cubes_fate(database, server, remote, get):
    service = fakes.MicroStrategy(server)
    service.sql["CUBE"] = "select a11.x x, a12.* from orders a11, more a12"
    orders = estate.table("shop.marts.orders", x="INT64", y="INT64", idle="INT64")
    more = estate.table("shop.marts.more", a="INT64", b="INT64")
    source = remote("microstrategy", default_dataset="marts")
    estate.compile_sources(database, source, estate.Fixed(Report((orders, more))))
    assert verdicts(get, orders.id, "x") == {
        "CUBE": "fails",
        "ONCUBE": "blocked",
        "BOARD": "blocked",
    }
    assert verdicts(get, more.id, "b") == {
        "CUBE": "changes",
        "ONCUBE": "unknown",
        "BOARD": "unknown",
    }
    assert verdicts(get, orders.id, "idle") == {}


def test_a_cube_whose_tables_have_no_dataset_is_a_blind_spot(database, server, remote, get):
    fakes.MicroStrategy(server)
    orders = estate.table("shop.marts.orders", x="INT64")
    estate.compile_sources(database, remote("microstrategy"), estate.Fixed(Report((orders,))))
    spots = get(f"/nodes/{orders.id}/column_impact", column_name="x")["blind_spots"]
    assert [spot["file"] for spot in spots] == [f"{PREFIX}CUBE", f"{PREFIX}GRID"]
    assert "set `default_dataset`" in spots[0]["message"]


def test_a_declared_consumers_evidence_names_the_table(database, write, get):
    declared = '[[assets]]\nid = "notebook:n"\nreads = { "d.t" = ["b", "items[].sku"] }'
    sql = "CREATE TABLE d.t AS SELECT 1 AS b, [STRUCT(1 AS sku, 2 AS n)] AS items"
    estate.compile_folder(database, write({"nistor.toml": declared, "t.sql": sql}), "p")
    for column in ("b", "items[].sku"):
        (node,) = get("/nodes/p.d.t/column_impact", column_name=column)["affected_nodes"]
        assert node["evidence"][0]["subject"] == f"p.d.t.{column}"


def test_a_view_that_bq_showed_is_a_consumer_until_sql_defines_it(database, write, get):
    def shown(name, resource):
        return resource | {"tableReference": {"projectId": "p", "datasetId": "d", "tableId": name}}

    guarded = table("a", "b", labels={"owner": "ada"})
    guarded["schema"]["fields"][1]["dataGovernanceTagsInfo"] = {"dataGovernanceTags": {"p/k": "v"}}
    saved = [shown("t", guarded), shown("v", view("SELECT a FROM d.t", "a"))]
    estate.compile_folder(database, write({"catalog.json": saved}))
    assert verdicts(get, "p.d.t", "a") == {"p.d.v": "unknown"}
    assert get("/nodes/p.d.t")["owners"] == ["ada"]
    assert get("/lineage/columns", node_id="p.d.t")["columns"][1]["policy_tags"] == ["p/k/v"]
    estate.compile_folder(database, write({"v.sql": "CREATE VIEW p.d.v AS SELECT 'x' AS a"}))
    assert verdicts(get, "p.d.t", "a") == {}


def test_a_job_is_traced_only_if_all_its_outputs_are(database, get):
    traced = dataset("b", columnLineage={"fields": {"x": {"inputFields": [field("a", "x")]}}})
    source = estate.Fixed(Report((estate.table("p.d.a", x="INT64", y="INT64"),)))
    for outputs, verdict in (([traced], None), ([traced, "c"], "unknown")):
        jobs = report_of([state_after(event(inputs="a", outputs=outputs))])
        estate.compile_sources(database, source, estate.Fixed(jobs, "jobs", "openlineage"))
        assert verdicts(get, "p.d.a", "y").get("job:etl:load") == verdict


def test_files_that_are_cut_short_retire_nothing(database, write):
    files = {
        "flows/out.json": PROJECT,
        "dbt/manifest.json": DBT_METADATA | {"nodes": {"model.shop.m": model("m")}},
        "dbt/catalog.json": CATALOG,
        "catalog.json": json.loads(json.dumps(CATALOG).replace("p.d.t", "p.d.u")),
        "scheduled_queries.json": [transfer_config("a")],
    }
    root = write(files)
    estate.compile_folder(database, root, "shop")
    for length in (60, 5, 0):
        write({name: json.dumps(content)[:length] for name, content in files.items()})
        run = estate.compile_folder(database, root, "shop")
        assert (run.removed.assets.count, run.removed.edges.count) == (0, 0)
        assert sum(source.status == "failed" for source in run.sources) == len(files)
    (root / "flows/out.json").unlink()
    assert estate.compile_folder(database, root, "shop").removed.assets.count


def scheduled(write, template, sql="SELECT id FROM shop.raw.visits"):
    config = transfer_config(
        "a", sql, destination_table_name_template=template, write_disposition="WRITE_TRUNCATE"
    )
    root = write({"scheduled_queries.json": [config]})
    return load_workspace(root, default_project="shop").sources


def upstream_tables(get, node_id):
    nodes = get(f"/dependencies/ancestors/{node_id}")["nodes"]
    return {node["id"] for node in nodes if node["type"] == "table"}


@pytest.mark.parametrize(
    ("template", "asset", "known", "unlisted", "unrelated"),
    [
        ("{run_date}_t", "*_t", "20260101_t", "20260102_t", "old_t"),
        ('t_{run_time|"%Y%m"}', "t_*", "t_202601", "t_202602", "t_archive"),
        ('t_{run_time|"%Y_%m"}_eu', "t_*_eu", "t_2026_01_eu", "t_2026_02_eu", "t_2026_01_us"),
        ('{run_date}_t_{run_time|"%H"}', "*_t_*", "20260101_t_09", "20260101_t_10", "20260101_t_x"),
    ],
)
def test_a_destination_stands_only_for_the_tables_that_fit_its_template(
    database, write, get, template, asset, known, unlisted, unrelated
):
    asset, known, unlisted, unrelated = (
        f"shop.marts.{name}" for name in (asset, known, unlisted, unrelated)
    )
    tables = (estate.table(name, id="INT64") for name in ("shop.raw.visits", known, unrelated))
    views = estate.report_of(
        *tables,
        a=f"CREATE VIEW shop.bi.a AS SELECT id FROM `{known}`",
        b=f"CREATE VIEW shop.bi.b AS SELECT id FROM `{unlisted}`",
    )
    estate.compile_sources(database, *scheduled(write, template), estate.Fixed(views))
    assert upstream_tables(get, asset) == {"shop.raw.visits", known}
    assert upstream_tables(get, "shop.bi.a") == {"shop.raw.visits", known}
    assert sources_of(get, known) == {"id": ["shop.raw.visits.id"]}
    assert sources_of(get, "shop.bi.b") == {"id": [f"{asset}.id"]}
    assert verdicts(get, asset, "id")["shop.bi.b"] == "fails"


def test_a_query_on_a_destinations_wildcard_still_reads_all_with_its_prefix(database, write, get):
    tables = (estate.table(name, id="INT64") for name in ("shop.raw.visits", "shop.marts.t_old"))
    views = estate.report_of(*tables, a="CREATE VIEW shop.bi.a AS SELECT id FROM `shop.marts.t_*`")
    estate.compile_sources(database, *scheduled(write, "t_{run_date}"), estate.Fixed(views))
    assert "shop.marts.t_old" in upstream_tables(get, "shop.bi.a")


def test_only_a_case_insensitive_dataset_answers_to_other_spellings(database, server, remote, get):
    service = fakes.BigQuery(server)
    service.about["shop.raw"] = {"isCaseInsensitive": True}
    service.datasets["shop.marts"] = {
        "v": view("SELECT x FROM RAW.A", "x"),
        "w": view("SELECT x FROM TMP.T", "x"),
    }
    loads = estate.report_of(
        fill="INSERT shop.Raw.B (x) SELECT x FROM shop.tmp.t",
        make="CREATE OR REPLACE TABLE shop.Raw.C AS SELECT x FROM shop.tmp.t",
    )
    estate.compile_sources(database, remote("bigquery"), estate.Fixed(loads))
    assert sources_of(get, "shop.marts.v") == {"x": ["shop.raw.a.x"]}
    assert verdicts(get, "shop.raw.a", "x") == {"shop.marts.v": "fails"}
    assert upstream_tables(get, "shop.marts.w") == {"shop.TMP.T"}
    assert sources_of(get, "shop.raw.b") == sources_of(get, "shop.raw.c") == {"x": ["shop.tmp.t.x"]}


@pytest.mark.parametrize("project", ["shop", "4815"])
def test_a_linked_dataset_leads_to_its_source(database, server, remote, get, project):
    service = fakes.BigQuery(server)
    source = {"projectId": project, "datasetId": "raw"}
    service.about["shop.tmp"] = {"linkedDatasetSource": {"sourceDataset": source}}
    service.datasets["shop.tmp"] = {"a": table("x"), "v": view("SELECT x FROM tmp.a", "x")}
    service.datasets["shop.raw"]["v"] = view("SELECT x FROM raw.b", "x")
    service.datasets["shop.marts"] = {"v": view("SELECT x FROM tmp.a", "x")}
    estate.compile_sources(database, remote("bigquery"))
    assert sources_of(get, "shop.tmp.a") == {"x": ["shop.raw.a.x"]}
    assert sources_of(get, "shop.tmp.v") == {"x": ["shop.raw.v.x"]}
    assert verdicts(get, "shop.raw.a", "x").keys() == {"shop.tmp.a", "shop.marts.v"}


@pytest.mark.parametrize(
    ("body", "reached", "is_blind"),
    [
        ("n * (SELECT MAX(rate) FROM p.raw.rates)", {"p.d.m_v1": "fails"}, False),
        ("n * (SELECT FROM p.raw.rates WHERE", {"dbt:function.shop.f": "unknown"}, True),
    ],
)
def test_a_dbt_function_leads_to_its_callers_or_is_a_blind_spot(
    database, write, get, body, reached, is_blind
):
    nodes = {"model.shop.m": model("m", "view", compiled_code="SELECT p.d.f_v1(1) AS a")}
    manifest = {"metadata": {"dbt_schema_version": "v12"}, "nodes": nodes}
    root = write({"target/manifest.json": manifest | {"functions": function(compiled_code=body)}})
    rates = estate.Fixed(Report((estate.table("p.raw.rates", rate="INT64"),)))
    estate.compile_sources(database, *load_workspace(root).sources, rates)
    assert verdicts(get, "p.raw.rates", "rate") == reached
    assert bool(get("/nodes/p.raw.rates/impact")["blind_spots"]) == is_blind


def test_templates_and_aliases_reach_the_graph(database, tmp_path, get):
    (tmp_path / "nistor.toml").write_text('[project_aliases]\nshop-dev = "shop"')
    (tmp_path / "t.sql").write_text(
        "CREATE TABLE {{ project }}.marts.t AS SELECT\n"
        "{% if gross %} total {% else %} net {% endif %} AS amount FROM shop-dev.raw.orders"
    )
    estate.compile_sources(database, *load_workspace(tmp_path).sources)
    (spot,) = get("/nodes/shop.raw.orders/impact")["blind_spots"]
    assert (spot["code"], spot["file"]) == ("placeholder_name", "t.sql")

    given = load_workspace(tmp_path, variables={"project": "shop-dev"})
    estate.compile_sources(database, *given.sources)
    assert get("/nodes/shop.raw.orders/impact")["blind_spots"] == []
    (column,) = get("/lineage/columns", node_id="shop.marts.t")["columns"]
    assert {(s["node_id"], s["column_name"]) for s in column["sources"]} == {
        ("shop.raw.orders", "net"),
        ("shop.raw.orders", "total"),
    }
