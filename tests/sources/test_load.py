import os

import pytest

from nistor.errors import SourceError
from nistor.model import ForeignKey, Output
from nistor.sources import sql_files
from nistor.sources.load import load_workspace
from tests.sources.fakes import target, transfer_config
from tests.sources.reading import by_id, read_all

CATALOG = {
    "schema_objects": [
        {"name": "p.d.t", "kind": "table", "columns": [{"name": "a", "dtype": "INT64"}]}
    ]
}
DBT_METADATA = {"metadata": {"dbt_schema_version": "v12"}, "nodes": {}}


def names(root):
    return [source.name for source in load_workspace(root).sources]


def files(root):
    return [script.file for script in read_all(root).scripts]


def test_discovery_tells_each_tools_files_apart(write):
    root = write(
        {
            "catalog.json": CATALOG,
            "exports/scheduled_queries.json": [transfer_config("a")],
            "flows/workflow_settings.yaml": "",
            "flows/definitions/raw.sql": "SELECT 1",
            "flows/any name.json": {"tables": [{"target": target("t"), "query": "SELECT 1"}]},
            "dbt_project.yml": "model-paths: [transforms]",
            "transforms/model.sql": "select {{ ref('x') }}",
            "target/manifest.json": DBT_METADATA,
            "target/catalog.json": DBT_METADATA,
            "target/compiled/model.sql": "select 1",
            "web/manifest.json": {"name": "an app"},
            "models/plain.SQL": "SELECT 1",
            ".git/x.sql": "",
            "node_modules/x.sql": "",
            "env/pyvenv.cfg": "",
            "env/lib/x.sql": "",
        }
    )
    assert names(root) == [
        "catalog:catalog.json",
        "scheduled_queries:exports/scheduled_queries.json",
        "dataform:flows",
        "dbt",
        "sql",
    ]
    claims = {
        "catalog.json": "catalog",
        "exports/scheduled_queries.json": "scheduled_queries",
        "flows/definitions/raw.sql": "dataform",
        "flows/any name.json": "dataform",
        "dbt_project.yml": "dbt",
        "transforms/model.sql": "dbt",
        "target/catalog.json": "dbt",
        "models/plain.SQL": "sql",
        "web/manifest.json": None,
    }
    source_of = load_workspace(root).source_of
    assert {file: getattr(source_of(file), "kind", None) for file in claims} == claims
    report = read_all(root)
    assert [script.id for script in report.scripts if script.type == "script"] == [
        "sql:models:plain.SQL"
    ]
    assert by_id(report.assets)["p.d.t"].columns[0].name == "a"


@pytest.mark.parametrize("file", ["target/manifest.json", "compiled.json"])
@pytest.mark.parametrize("text", ["", "{}", '{"meta'])
def test_a_tools_broken_output_is_an_error_with_no_project_beside_it(write, file, text):
    with pytest.raises(SourceError, match=file):
        read_all(write({file: text}))


def test_a_manifest_is_known_wherever_its_metadata_stands(write):
    padding = {"x": "-" * 20_000}
    manifest = {"docs": padding, **DBT_METADATA, "parent_map": padding}
    assert names(write({"manifest.json": manifest})) == ["dbt:manifest.json", "sql"]


def test_an_export_beside_a_manifest_is_not_taken_for_dbts_catalog(write):
    row = {"table_schema": "d", "table_name": "t", "column_name": "a", "data_type": "INT64"}
    root = write({"manifest.json": DBT_METADATA, "catalog.json": [row]})
    assert [asset.id for asset in read_all(root).assets] == ["d.t"]


def test_listed_sources_end_discovery_unless_it_is_asked_for(write):
    listed = '[[sources]]\nkind = "bigquery"\nprojects = ["p"]'
    assert names(write({"nistor.toml": listed, "catalog.json": CATALOG})) == ["bigquery"]
    root = write({"nistor.toml": f"discover = true\n{listed}"})
    assert names(root) == ["bigquery", "catalog:catalog.json", "sql"]


def test_each_sql_file_goes_to_the_first_source_that_wants_it(write):
    config = """
        default_project = "p"
        exclude = ["old/"]
        discover = true
        [[sources]]
        kind = "sql"
        path = 'eu\\sales'
        exclude = ["*.draft.sql"]
        default_dataset = "sales"
    """
    paths = ["eu/sales/a.sql", "eu/sales/b.draft.sql", "old/c.sql"]
    scripts = read_all(write({"nistor.toml": config, **dict.fromkeys(paths, "")})).scripts
    assert [(s.file, s.default_project, s.default_dataset) for s in scripts] == [
        ("eu/sales/a.sql", "p", "sales"),
        ("eu/sales/b.draft.sql", "p", None),
    ]


def test_a_missing_folder_is_unread_rather_than_empty(write):
    report = read_all(write({"nistor.toml": '[[sources]]\nkind = "sql"\npath = "gone"'}))
    assert report.unread == ("sql:gone:",)
    assert report.problems[0].message == "gone/: No such file or directory"


def test_a_file_that_cannot_be_read_stays_with_its_cause(write, monkeypatch):
    monkeypatch.setattr(sql_files, "MAX_SQL_BYTES", 50)
    root = write(
        {
            "big.sql": "x" * 51,
            "binary.sql": b"SELECT\n1 \x81\xff\x00",
            "wide.sql": "SELECT 'é'\r\n".encode("utf-16"),
        }
    )
    (root / "broken.sql").symlink_to("nowhere")
    found = {
        s.file: (s.sql, [(p.code, p.line) for p in s.problems]) for s in read_all(root).scripts
    }
    assert found == {
        "big.sql": ("", [("limit_exceeded", None)]),
        "binary.sql": ("", [("unreadable", 2)]),
        "broken.sql": ("", [("unreadable", None)]),
        "wide.sql": ("SELECT 'é'\n", []),
    }


def test_links_are_followed_once_and_pipes_not_at_all(write):
    root = write({"shared/a.sql": "", "work/own/b.sql": ""}) / "work"
    (root / "linked").symlink_to("../shared")
    (root / "own/loop").symlink_to("..")
    os.mkfifo(root / "pipe.sql")
    assert files(root) == ["linked/a.sql", "own/b.sql"]


def test_files_whose_ids_would_clash_are_both_kept(write):
    assert files(write({"a/b.sql": "", "a:b.sql": ""})) == ["a/b.sql", "a:b.sql"]


def test_a_broken_catalog_fails_by_its_relative_name(write):
    with pytest.raises(SourceError, match=r"^schemas/catalog\.json"):
        read_all(write({"schemas/catalog.json": '{"schema_objects": [\n'}))


def test_a_select_file_takes_its_destination_by_name_or_by_template(write):
    config = """
        default_project = "p"
        destinations = [
            { file = "sql/{dataset}/{table}.sql", table = "{dataset}.{table}", kind = "view" },
            { file = "./sql/d/log.sql", table = "q:e.log", mode = "append" },
        ]
    """
    paths = ["sql/d/log.sql", "sql/d/v.sql", "sql/other.sql"]
    scripts = read_all(write({"nistor.toml": config, **dict.fromkeys(paths, "SELECT 1")})).scripts
    assert [script.outputs for script in scripts] == [
        (Output("q.e.log", mode="append", strict=False),),
        (Output("p.d.v", "view"),),
        (),
    ]


def test_a_destination_for_a_file_that_is_not_there_is_reported(write):
    root = write({"nistor.toml": '[[destinations]]\ntable = "p.d.t"\nfile = "typo.sql"'})
    assert [(p.code, p.line) for p in read_all(root).problems] == [("unknown_file", 3)]


def test_declared_assets_take_the_default_project(write):
    config = """
        default_project = "p"
        [[assets]]
        id = "d.t"
        foreign_keys = { customer_id = "d.customers.id" }
        policy_tags = { email = "personal" }
        [[assets]]
        id = "notebook:team/churn"
        owners = "ada"
        reads = ["d.t", "mstr:A:B"]
        writes = ["d.scores"]
    """
    table, notebook = read_all(write({"nistor.toml": config})).assets
    assert (table.id, table.policy_tags) == ("p.d.t", {"email": ("personal",)})
    assert table.foreign_keys == (ForeignKey("customer_id", "p.d.customers", "id"),)
    assert (notebook.id, notebook.type, notebook.owners) == (
        "notebook:team:churn",
        "notebook",
        ("ada",),
    )
    assert (notebook.upstream, notebook.downstream) == (("p.d.t", "mstr:A:B"), ("p.d.scores",))
