import shutil

import pytest

from nistor.errors import SourceError
from nistor.model import Column, TableSchema
from nistor.sources.load import load_workspace
from nistor.sql.analyze import analyze
from nistor.sql.catalog import Catalog
from tests.check.support import run_check
from tests.sources.reading import by_id, faults, read_all, statement_at


def model(name, materialized="table", reads=(), **more):
    return {
        "resource_type": "model",
        "name": name,
        "package_name": "shop",
        "database": "p",
        "schema": "d",
        "alias": f"{name}_v1",
        "original_file_path": f"models/{name}.sql",
        "raw_code": "select 1 as a",
        "compiled_code": "select 1 as a",
        "config": {"materialized": materialized, **more.pop("config", {})},
        "depends_on": {"nodes": list(reads)},
    } | more


@pytest.fixture
def project(write):
    def make(*nodes, adapter="bigquery", **more):
        manifest = {
            "metadata": {
                "dbt_schema_version": "v12",
                "adapter_type": adapter,
                "project_name": "shop",
            },
            "nodes": {f"{node['resource_type']}.shop.{node['name']}": node for node in nodes},
            "sources": {
                "source.shop.raw.o": {
                    "resource_type": "source",
                    "source_name": "raw",
                    "name": "o",
                    "identifier": "orders",
                    "database": "p",
                    "schema": "raw",
                }
            },
        }
        files = {f"dbt/{node['original_file_path']}": node["raw_code"] for node in nodes}
        return write(
            {"dbt/dbt_project.yml": "", "dbt/target/manifest.json": manifest | more, **files}
        )

    return make


def test_a_model_writes_its_alias_and_depends_through_ephemeral_models(project):
    root = project(
        model("e", "ephemeral", ["source.shop.raw.o"]), model("m", "incremental", ["model.shop.e"])
    )
    (script,) = read_all(root).scripts
    assert (script.id, script.type, script.file) == (
        "dbt:model.shop.m",
        "model",
        "dbt/models/m.sql",
    )
    assert [(o.table, o.mode) for o in script.outputs] == [("p.d.m_v1", "append")]
    assert script.depends_on == ("p.raw.orders",)


@pytest.mark.parametrize(
    ("change", "code"),
    [({"compiled_code": None}, "not_compiled"), ({"language": "python"}, "unsupported")],
)
def test_a_model_without_sql_keeps_its_edges_and_says_why(project, change, code):
    (script,) = read_all(project(model("m", "view", ["source.shop.raw.o"], **change))).scripts
    assert [problem.code for problem in script.problems] == [code]
    assert (script.depends_on, script.outputs[0].kind) == (("p.raw.orders",), "view")


def test_hooks_are_read_if_they_need_no_rendering(project):
    hooks = {
        "sql_header": "DECLARE n INT64;",
        "post-hook": [{"sql": "delete from {{ this }} where a < 0"}],
    }
    (script,) = read_all(project(model("m", config=hooks))).scripts
    assert (
        script.sql
        == "DECLARE n INT64\n;\nselect 1 as a\n;\ndelete from `p.d.m_v1` where a < 0\n;\n"
    )
    assert statement_at(script, script.outputs[0]) == "select 1 as a"


MACROS = {
    f"macro.shop.{name}": {
        "name": name,
        "macro_sql": f"{{% macro {name}(t) %}}{body}{{% endmacro %}}",
        "depends_on": {"macros": [f"macro.shop.{other}" for other in calls]},
    }
    for name, body, *calls in [
        ("share", "{# select x #}{% if execute %}GRANT `r` ON TABLE {{ t }} TO 'a'{% endif %}"),
        ("purge", "delete from {{ t }} where a in (select a from `q`.`legal`.`erased`)"),
        ("finish", "{{ share(t) }}; {{ purge(t) }}", "share", "purge"),
    ]
}


@pytest.fixture
def with_hook(project):
    def read(hook):
        node = model("m", reads=["source.shop.raw.o"], config={"post-hook": [{"sql": hook}]})
        return read_all(project(node, macros=MACROS)).scripts

    return read


@pytest.mark.parametrize(
    ("hook", "sql"),
    [
        ("{{ share(this) }}", ""),
        ("grant select on {{ this }} to {{ var('readers') }}", ""),
        ("alter table {{ this }} set options (labels = {{ var('labels') }})", ""),
        (
            "{% if is_incremental() %}delete {{ this }} where a = '{{ var('a') }}'{% endif %}",
            "delete `p.d.m_v1` where a = '?'\n;\n",
        ),
        (
            "insert {{ this.schema }}.log select a from {{- source('raw', \"o\") }}",
            "insert d.log select a from `p.raw.orders`\n;\n",
        ),
    ],
)
def test_a_hook_is_no_gap_if_its_jinja_cannot_hide_a_column(with_hook, hook, sql):
    (script,) = with_hook(hook)
    assert (script.sql, script.problems) == (f"select 1 as a\n;\n{sql}", ())


@pytest.mark.parametrize(
    ("hook", "more"),
    [
        ("{{ finish(this) }}", ("q.legal.erased",)),
        ("{{ var('cleanup') }}", ()),
        ("delete {{ this }} where {% if x %}a{% else %}b{% endif %}", ()),
    ],
)
def test_a_hook_that_cannot_be_rendered_is_a_gap_beside_the_model(with_hook, hook, more):
    built, hooks = with_hook(hook)
    assert (built.sql, built.problems) == ("select 1 as a\n;\n", ())
    assert (hooks.id, hooks.problems[0].code) == ("dbt:model.shop.m:hooks", "unsupported")
    assert hooks.depends_on == ("p.d.m_v1", "p.raw.orders", *more)


@pytest.mark.parametrize(
    ("kind", "config", "missing"),
    [
        ("table", {"partition_by": {"field": "day"}, "cluster_by": ["a", "b"]}, ["b", "day"]),
        ("table", {"unique_key": "id"}, []),
        ("view", {"cluster_by": "b"}, []),
        ("incremental", {"unique_key": "id"}, ["id"]),
        ("snapshot", {"strategy": "check", "unique_key": "a", "check_cols": "all"}, []),
        ("snapshot", {"strategy": "timestamp", "updated_at": "seen"}, ["seen"]),
    ],
)
def test_a_model_needs_the_keys_in_its_configuration(project, kind, config, missing):
    node = model("m", kind, config=config, resource_type=kind if kind == "snapshot" else "model")
    assert faults(read_all(project(node)).scripts[0]) == missing


def test_a_snapshot_needs_its_key_though_its_table_still_has_it(project):
    node = model("s", "snapshot", resource_type="snapshot", config={"unique_key": "id"})
    names = ["a", "id", "dbt_scd_id", "dbt_updated_at", "dbt_valid_from", "dbt_valid_to"]
    built = TableSchema("p.d.s_v1", tuple(Column(name, "UNKNOWN") for name in names))
    assert faults(read_all(project(node)).scripts[0], built) == ["id"]


def test_an_exposure_reaches_its_columns_through_a_metric(project):
    def on(key, **more):
        return {"name": "sales", "depends_on": {"nodes": [key]}, **more}

    semantic = on("model.shop.m", dimensions=[{"name": "day"}], measures=[{"name": "n", "expr": 1}])
    params = {"metric_aggregation_params": {"agg": "sum", "expr": "total"}}
    root = project(
        model("m"),
        semantic_models={"semantic_model.shop.s": semantic},
        metrics={"metric.shop.sales": on("semantic_model.shop.s", type_params=params)},
        exposures={"exposure.shop.e": on("metric.shop.sales")},
    )
    report = read_all(root)
    (reader,) = by_id(report.assets)["dbt:exposure.shop.e"].upstream
    assert " ".join(by_id(report.scripts)[reader].sql.split()) == (
        "SELECT `day` AS `day`, 1 AS `n`, total AS `sales` FROM `p.d.m_v1`"
    )


def test_another_projects_public_model_is_only_a_table(project, write):
    public = {"resource_type": "model", "package_name": "core", "schema": "d", "name": "x"}
    manifest = {"metadata": {"project_name": "shop"}, "nodes": {"model.core.x": public}}
    project()
    report = read_all(write({"dbt/target/manifest.json": manifest}), default_project="p")
    assert ([asset.id for asset in report.assets], report.scripts) == (["p.d.x"], ())


def test_an_external_table_has_no_known_columns(project, write):
    project()
    entry = {"columns": {"<unknown>": {"type": "<unknown>", "index": 1}}}
    root = write({"dbt/target/catalog.json": {"sources": {"source.shop.raw.o": entry}}})
    assert read_all(root).assets[0].columns is None


def test_a_catalog_with_errors_loses_no_schema(project, write):
    (source, _) = load_workspace(project()).sources
    entry = {"columns": {"a": {"type": "STRING"}}}
    write({"dbt/target/catalog.json": {"sources": {"source.shop.raw.o": entry}}})
    first = source.read(None)
    write({"dbt/target/catalog.json": {"sources": {}, "errors": ["Access Denied: raw"]}})
    second = source.read(first)
    assert (second.assets, second.unread) == (first.assets, ("p.raw.orders",))


def test_a_test_is_a_consumer_unless_it_is_disabled(project):
    off = model("off", "test", resource_type="test", compiled_code=None, config={"enabled": False})
    (script,) = read_all(project(model("on", "test", resource_type="test"), off)).scripts
    assert (script.id, script.type, script.outputs) == ("dbt:test.shop.on", "test", ())


@pytest.mark.parametrize(
    ("setting", "mode", "strict"),
    [
        ("ignore", "append", True),
        ("append_new_columns", "append", False),
        ("sync_all_columns", "replace", True),
    ],
)
def test_on_schema_change_decides_whether_a_table_keeps_its_schema(project, setting, mode, strict):
    root = project(model("m", "incremental", config={"on_schema_change": setting}))
    assert [(o.mode, o.strict) for o in read_all(root).scripts[0].outputs] == [(mode, strict)]


def test_a_snapshot_has_the_columns_that_dbt_adds(project):
    (script,) = read_all(project(model("s", "snapshot", resource_type="snapshot"))).scripts
    assert "CAST(NULL AS TIMESTAMP) AS dbt_valid_to FROM (\nselect 1 as a\n)" in script.sql
    node = model("s", "snapshot", resource_type="snapshot", config={"hard_deletes": "new_record"})
    assert "AS dbt_is_deleted FROM" in read_all(project(node)).scripts[0].sql


def test_the_catalog_gives_columns_in_their_order(project, write):
    project()
    columns = {
        "s.f": {"type": "INT64", "index": 3},
        "s": {"type": "STRUCT<`f` INT64>", "index": 2},
        "a": {"type": "STRING", "index": 1},
    }
    entry = {"metadata": {"type": "view"}, "columns": columns}
    root = write({"dbt/target/catalog.json": {"sources": {"source.shop.raw.o": entry}}})
    (asset,) = read_all(root).assets
    assert (asset.type, asset.columns) == (
        "view",
        (Column("a", "STRING"), Column("s", "STRUCT<`f` INT64>")),
    )


def test_exposures_and_owners(project):
    exposure = {
        "name": "kpis",
        "type": "dashboard",
        "url": "javascript:alert(1)",
        "owner": {"name": "Ada", "email": None},
        "depends_on": {"nodes": ["model.shop.m"]},
    }
    root = project(
        model("m", meta={"owner": "@bo"}, group="finance"),
        exposures={"exposure.shop.kpis": exposure},
        groups={"group.shop.finance": {"name": "finance", "owner": {"email": "f@shop.example"}}},
    )
    assets = by_id(read_all(root).assets)
    shown = assets["dbt:exposure.shop.kpis"]
    assert (shown.type, shown.owners, shown.upstream, shown.url) == (
        "dashboard",
        ("Ada",),
        ("p.d.m_v1",),
        None,
    )
    assert assets["p.d.m_v1"].owners == ("@bo", "f@shop.example")


def test_another_warehouses_sql_is_refused(project):
    with pytest.raises(SourceError, match="compiled for snowflake"):
        read_all(project(model("m"), adapter="snowflake"))


def test_models_that_the_manifest_does_not_reflect_are_named(project, write):
    root = project(
        *map(model, ("same", "edited", "gone")), disabled={"model.shop.off": [model("off")]}
    )
    (root / "dbt/models/gone.sql").unlink()
    write({f"dbt/models/{name}.sql": "select 2" for name in ("edited", "new")})
    write({f"dbt/models/{name}.sql": "select 1 as a\r\n" for name in ("same", "off")})
    stale = [problem.file for problem in load_workspace(root).uncompiled]
    assert stale == [f"dbt/models/{name}.sql" for name in ("edited", "gone", "new")]


def test_a_manifest_that_is_listed_and_was_never_compiled_is_named(write):
    entry = '[[sources]]\nkind = "dbt"\npath = "target/manifest.json"'
    files = {"dbt_project.yml": "", "models/m.sql": "select 1", "nistor.toml": entry}
    (problem,) = load_workspace(write(files)).uncompiled
    assert "run `dbt compile`" in problem.message


def function(**more):
    signature = {
        "arguments": [{"name": "n", "data_type": "INT64"}],
        "returns": {"data_type": "INT64"},
    }
    body = {"resource_type": "function", "compiled_code": "n * (SELECT MAX(rate) FROM p.raw.rates)"}
    return {
        "function.shop.f": model("f", "function", ["source.shop.raw.o"], **signature | body | more)
    }


@pytest.mark.parametrize(
    ("more", "reads"),
    [({}, ("p.raw.rates",)), ({"language": "python", "compiled_code": "def f(n): ..."}, ())],
)
def test_a_function_is_a_routine_that_models_are_traced_through(project, more, reads):
    (script,) = read_all(project(functions=function(**more))).scripts
    found = analyze(f"{script.sql}; SELECT p.d.f_v1(1) AS a", Catalog())
    assert (found.reads, {d.code for d in found.diagnostics} - {"unknown_table"}) == (reads, set())


def test_an_uncompiled_function_is_a_gap_on_what_it_reads(project):
    (script,) = read_all(project(functions=function(compiled_code=None))).scripts
    assert (script.depends_on, script.problems[0].code) == (("p.raw.orders",), "not_compiled")


@pytest.mark.parametrize(("properties", "scripts"), [({"dbt/functions/f.yml": ""}, 0), ({}, 1)])
def test_the_functions_folder_is_dbts_only_with_properties(project, write, properties, scripts):
    project()
    assert len(read_all(write({"dbt/functions/f.sql": "n * 2"} | properties)).scripts) == scripts


def test_before_dbt_1_the_disabled_nodes_are_a_list(project):
    report = read_all(project(model("m"), disabled=[model("off")]))
    assert [script.id for script in report.scripts] == ["dbt:model.shop.m"]


@pytest.mark.parametrize(
    "fault", [{"columns": 7}, {"config": {"meta": "ada"}}, {"description": "\ud800"}]
)
def test_a_bad_node_costs_only_itself(project, fault):
    (source,) = (
        s for s in load_workspace(project(model("a"), model("b"))).sources if s.kind == "dbt"
    )
    before = source.read(None)
    project(model("a"), model("b", **fault))
    report = source.read(before)
    assert [script.id for script in report.scripts] == ["dbt:model.shop.a"]
    assert report.unread == ("dbt:model.shop.b", "p.d.b_v1")
    assert report.problems[0].message.startswith("model.shop.b could not be read")


def test_a_check_does_not_take_a_bad_node_for_a_deleted_one(project, tmp_path_factory):
    base = shutil.copytree(project(model("a"), model("b")), tmp_path_factory.mktemp("old") / "w")
    result = run_check(base, project(model("a"), model("b", columns=7)))
    assert result.exit_code == 2
    assert "dbt/target/manifest.json: model.shop.b could not be read" in result.stderr
