import pytest
from msgspec import structs

from nistor.answers.lineage import assets
from nistor.answers.lineage.columns import columns_of
from nistor.model import Asset, ColumnLink, Output, Report, Script
from tests.support.estate import Fixed, compile_sources, publish, report_of, table

RAW = table("p.d.raw", a="INT64", s="STRUCT<f STRING, g STRING>")


def feeds(database):
    rows = database.run_statement("MATCH (a)-[:FEEDS]->(b) RETURN a.id, b.id").records
    return {tuple(row) for row in rows}


def sources(database, node):
    columns = database.answer(lambda graph: columns_of(graph, node)).columns
    return {c.name: [f"{s.node_id}:{s.column_name}" for s in c.sources] for c in columns}


def detail(database, node):
    return database.answer(lambda graph: assets.describe(graph, node))


def test_a_view_is_fed_directly_and_a_table_through_its_script(database):
    publish(
        database,
        RAW,
        v="CREATE VIEW p.d.v AS SELECT a FROM p.d.raw",
        t="CREATE TEMP TABLE x AS SELECT a FROM p.d.v; CREATE TABLE p.d.t AS SELECT * FROM x",
    )
    assert feeds(database) == {("p.d.raw", "p.d.v"), ("p.d.v", "sql:t.sql"), ("sql:t.sql", "p.d.t")}


def test_a_script_with_two_outputs_keeps_their_flows_apart(database):
    publish(
        database,
        two="""CREATE TABLE p.d.x AS SELECT a FROM p.d.one;
               CREATE TABLE p.d.y AS SELECT b FROM p.d.two""",
    )
    assert feeds(database) == {
        ("p.d.one", "sql:two.sql@p.d.x"),
        ("sql:two.sql@p.d.x", "p.d.x"),
        ("p.d.two", "sql:two.sql@p.d.y"),
        ("sql:two.sql@p.d.y", "p.d.y"),
    }


def test_a_star_expands_whatever_order_the_files_come_in(database):
    publish(
        database,
        RAW,
        a="CREATE VIEW p.d.third AS SELECT t.* FROM UNNEST([1]), p.d.second AS t",
        b="CREATE VIEW p.d.second AS SELECT t.* FROM UNNEST([1]), p.d.first AS t",
        c="CREATE TABLE p.d.first AS SELECT s FROM p.d.raw",
    )
    assert sources(database, "p.d.third") == {"s.f": ["p.d.second:s.f"], "s.g": ["p.d.second:s.g"]}


def test_a_table_in_no_catalog_is_a_placeholder_with_the_columns_that_are_read(database):
    publish(database, v="CREATE VIEW p.d.v AS SELECT x FROM p.d.mystery WHERE y > 0")
    assert detail(database, "p.d.mystery").placeholder
    assert not detail(database, "p.d.v").placeholder
    assert list(sources(database, "p.d.mystery")) == ["x", "y"]


def test_a_function_from_another_file_is_traced_through(database):
    publish(
        database,
        RAW,
        a="CREATE VIEW p.d.v AS SELECT p.d.first_of(s.f, s.g) AS x FROM p.d.raw",
        z="CREATE FUNCTION p.d.first_of(one STRING, two STRING) AS (UPPER(one))",
    )
    assert sources(database, "p.d.v") == {"x": ["p.d.raw:s.f"]}
    assert feeds(database) == {("p.d.raw", "p.d.v")}


def test_scripts_in_a_growing_cycle_come_to_rest(database):
    scripts = {
        "x": "CREATE OR REPLACE TABLE p.d.x AS SELECT STRUCT(a AS a) AS a FROM p.d.y",
        "y": "CREATE OR REPLACE TABLE p.d.y AS SELECT a FROM p.d.x",
    }
    publish(database, **scripts)
    assert len(feeds(database)) == 4
    assert not publish(database, **scripts).published


def test_sql_that_replaces_a_table_overrides_the_catalog_and_an_insert_does_not(database):
    old = {"a": "INT64", "gone": "INT64"}
    publish(
        database,
        RAW,
        table("p.d.replaced", **old),
        table("p.d.appended", **old),
        r="CREATE OR REPLACE TABLE p.d.replaced AS SELECT a FROM p.d.raw",
        i="INSERT p.d.appended (a) SELECT a FROM p.d.raw",
    )
    assert list(sources(database, "p.d.replaced")) == ["a"]
    assert list(sources(database, "p.d.appended")) == ["a", "gone"]


def test_shards_fold_into_their_family(database):
    publish(
        database,
        table("p.d.events_*", a="INT64"),
        one="CREATE VIEW p.d.one AS SELECT * FROM p.d.events_20260101",
        year="CREATE VIEW p.d.year AS SELECT * FROM `p.d.events_2026*`",
    )
    assert feeds(database) == {("p.d.events_*", "p.d.one"), ("p.d.events_*", "p.d.year")}


def test_a_wildcard_is_fed_by_each_table_that_it_matches(database):
    publish(
        database,
        table("p.d.log_eu", a="INT64"),
        table("p.d.log_us", a="INT64"),
        v="CREATE VIEW p.d.v AS SELECT * FROM `p.d.log_*`",
    )
    assert sources(database, "p.d.log_*") == {"a": ["p.d.log_eu:a", "p.d.log_us:a"]}
    assert sources(database, "p.d.v") == {"a": ["p.d.log_*:a"]}


def test_a_bare_query_keeps_its_columns_and_a_tool_can_give_it_an_output(database):
    scripts = (
        Script("mstr:report", "SELECT a AS n FROM p.d.raw", type="report"),
        Script("dbt:model", "SELECT a AS n FROM p.d.raw", type="model", outputs=(Output("p.d.m"),)),
    )
    compile_sources(database, Fixed(Report((RAW,), scripts)))
    assert sources(database, "mstr:report") == sources(database, "p.d.m") == {"n": ["p.d.raw:a"]}


def test_a_tools_column_links_expand_to_leaves(database):
    link = ColumnLink("p.d.raw", "s", "p.d.out", "t", copy=True)
    job = Asset(
        "job:copy", "job", upstream=("p.d.raw",), downstream=("p.d.out",), column_links=(link,)
    )
    publish(database, RAW, job, table("p.d.out", t="STRUCT<f STRING, g STRING>"))
    assert sources(database, "p.d.out") == {"t.f": ["p.d.raw:s.f"], "t.g": ["p.d.raw:s.g"]}


def test_two_sources_merge_by_precedence(database):
    live = structs.replace(table("p.d.t", live="INT64"), owners=("ana",))
    filed = structs.replace(table("p.d.t", old="INT64"), owners=("bo",), description="Orders")
    compile_sources(
        database, Fixed(report_of(filed), "file"), Fixed(report_of(live), "warehouse", "bigquery")
    )
    merged = detail(database, "p.d.t")
    assert list(sources(database, "p.d.t")) == ["live"]
    assert (merged.owners, merged.description) == (("ana", "bo"), "Orders")


def test_a_name_too_long_for_an_index_costs_only_its_script(database):
    run = publish(
        database,
        RAW,
        long=f"CREATE VIEW p.d.{'x' * 9000} AS SELECT a FROM p.d.raw",
        fine="CREATE VIEW p.d.v AS SELECT a FROM p.d.raw",
    )
    assert ("p.d.raw", "p.d.v") in feeds(database)
    assert [(d.code, d.file) for d in run.diagnostics] == [("limit_exceeded", "long.sql")]


def test_a_staging_table_that_is_dropped_again_keeps_the_chain_whole(database):
    publish(
        database,
        RAW,
        load="""CREATE TABLE p.d.stage AS SELECT a FROM p.d.raw;
                CREATE TABLE p.d.out AS SELECT * FROM p.d.stage;
                DROP TABLE p.d.stage""",
    )
    assert sources(database, "p.d.out") == {"a": ["p.d.stage:a"]}
    assert sources(database, "p.d.stage") == {"a": ["p.d.raw:a"]}


def test_a_last_select_after_a_write_makes_no_second_node(database):
    publish(database, RAW, t="CREATE TABLE p.d.t AS SELECT a FROM p.d.raw; SELECT a FROM p.d.t")
    assert feeds(database) == {("p.d.raw", "sql:t.sql"), ("sql:t.sql", "p.d.t")}


@pytest.mark.parametrize(
    ("sql", "statuses"),
    [
        ("DELETE p.d.t WHERE a IN (SELECT a FROM p.d.raw)", ["origin", "origin"]),
        ("TRUNCATE TABLE p.d.t", ["origin", "origin"]),
        ("UPDATE p.d.t SET a = r.a FROM p.d.raw r WHERE TRUE", ["traced", "origin"]),
        ("MERGE p.d.t USING p.d.raw ON TRUE WHEN MATCHED THEN DELETE", ["origin", "origin"]),
        ("ALTER TABLE p.d.t ADD COLUMN c INT64", ["origin"] * 3),
        ("DELETE p.d.t WHERE TRUE; INSERT p.d.t (a) SELECT a FROM p.d.raw", ["traced", "untraced"]),
        ("UPDATE p.d.t SET +* WHERE TRUE", ["untraced", "untraced"]),
    ],
)
def test_columns_that_a_statement_leaves_alone_keep_their_status(database, sql, statuses):
    publish(database, RAW, table("p.d.t", a="INT64", b="INT64"), edit=sql)
    columns = database.answer(lambda graph: columns_of(graph, "p.d.t")).columns
    assert [column.status for column in columns] == statuses


def test_a_script_may_read_a_wildcard_and_then_reshape_its_newest_table(database):
    sql = "CREATE VIEW p.d.v AS SELECT b FROM `p.d.log_*`; ALTER TABLE p.d.log_x DROP COLUMN b"
    publish(database, table("p.d.log_x", a="INT64", b="INT64"), named=sql)
    assert sources(database, "p.d.v") == {"b": ["p.d.log_*:b"]}
