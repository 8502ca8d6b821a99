"""Against the real Dataform CLI and a BigQuery emulator, from `scripts/install-tools.sh`."""

import shutil
import socket
import subprocess
from pathlib import Path

import pytest
from google.auth.credentials import AnonymousCredentials
from google.cloud import bigquery

from nistor.demo import SHOP
from nistor.sources.load import load_workspace
from tests.sources.reading import by_id, read_all
from tests.support.waiting import eventually

pytestmark = pytest.mark.tools

TOOLS = Path(__file__).parents[2] / ".tools"
TAG = "projects/demo/locations/eu/taxonomies/1/policyTags/2"

AWKWARD_SQLX = {
    "blocks": """
        -- Before the config, with ${no_hole} and an apostrophe: it's fine
        config { type: "table", description: "a -- b }" }
        js {
          // it's a comment
          const column = (name) => { return `${name}_x`; };
        }
        pre_operations { DECLARE n INT64 DEFAULT 1 }
        SELECT r'\\d{2}' AS pattern, 'gs://b/*' AS uri, ${column("a")}, '${name()}' AS me
        FROM ${ref("sessions")} /* the end */
        post_operations { SELECT 1 }
    """,
    "steps": 'SELECT "{" AS a\n---\nSELECT 2 # second',
    "outside": 'config { type: "declaration" }',
}


@pytest.fixture
def project(tmp_path):
    folder = shutil.copytree(SHOP / "dataform", tmp_path / "dataform")
    modules = TOOLS / "dataform/node_modules"
    shutil.copytree(modules / "@dataform/core", folder / "node_modules/@dataform/core")
    return folder


def compile_dataform(folder, *options):
    command = [TOOLS / "dataform/node_modules/.bin/dataform", "compile", "--json", *options]
    with (folder / "compiled.json").open("wb") as output:
        subprocess.run(command, cwd=folder, stdout=output, timeout=120, check=False)


def test_the_demo_holds_what_the_cli_makes_of_it(project):
    shipped = read_all(project)
    compile_dataform(project)
    assert read_all(project) == shipped


def test_a_development_build_has_productions_names(project):
    production = read_all(project)
    compile_dataform(project, "--schema-suffix", "ada", "--table-prefix", "try")
    assert "shop.marts_ada.try_customer_value" in by_id(read_all(project).assets)
    canonical = read_all(project, canonical=True)
    assert canonical.assets == production.assets
    assert [(s.id, s.sql) for s in canonical.scripts] == [(s.id, s.sql) for s in production.scripts]


def test_a_fresh_compile_is_never_taken_for_a_stale_one(project):
    for name, text in AWKWARD_SQLX.items():
        (project / f"definitions/{name}.sqlx").write_text(text)
    compile_dataform(project)
    assert (read_all(project).problems, load_workspace(project).uncompiled) == ((), ())


def test_a_table_that_synchronizes_takes_its_querys_schema(project):
    file = project / "definitions/sessions.sqlx"
    file.write_text(file.read_text().replace("config {", 'config { onSchemaChange: "SYNCHRONIZE",'))
    compile_dataform(project)
    script = by_id(read_all(project).scripts)["dataform:shop.staging.sessions"]
    assert {output.mode for output in script.outputs} == {"replace"}


def test_a_file_that_does_not_compile_is_named(project):
    (project / "definitions/bad.sqlx").write_text('SELECT * FROM ${ref("nothing")}')
    compile_dataform(project)
    found = [(problem.code, problem.file) for problem in read_all(project).problems]
    assert ("compile_error", "definitions/bad.sqlx") in found


@pytest.fixture
def emulator(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        port, grpc_port = a.getsockname()[1], b.getsockname()[1]
    home = TOOLS / "bigquery"
    options = f"--host 127.0.0.1 --port {port} --grpc-port {grpc_port} --project demo".split()
    command = [home / "bin/local-bigquery", *options, "--data-dir", tmp_path / ".data"]

    def is_up():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(command, env={"HOME": str(home)}, stdout=subprocess.DEVNULL) as process:
        try:
            eventually(is_up)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()


def test_discovery_through_the_official_client(emulator, write):
    client = bigquery.Client(
        "demo", AnonymousCredentials(), client_options={"api_endpoint": emulator}
    )
    client.create_dataset("raw")
    sku = bigquery.SchemaField("sku", "STRING", policy_tags=bigquery.PolicyTagList([TAG]))
    schema = [
        bigquery.SchemaField("id", "INT64"),
        bigquery.SchemaField("items", "RECORD", "REPEATED", fields=[sku]),
    ]
    orders = bigquery.Table("demo.raw.orders", schema)
    orders.labels = {"owner": "ada"}
    client.create_table(orders)
    client.create_routine(bigquery.Routine("demo.raw.two", type_="SCALAR_FUNCTION", body="2"))
    for statement in (
        "CREATE TABLE raw.keyed (id INT64, PRIMARY KEY (id) NOT ENFORCED)",
        "CREATE TABLE raw.events_20260101 (a INT64)",
        "CREATE TABLE raw.events_20260102 (a INT64, b INT64)",
        "CREATE VIEW raw.ids AS SELECT id FROM raw.orders",
        "CREATE MATERIALIZED VIEW raw.counts AS SELECT COUNT(*) AS n FROM raw.orders",
    ):
        client.query_and_wait(statement)
    config = f"""
        [[sources]]
        kind = "bigquery"
        projects = ["demo"]
        endpoint = "{emulator}"
        anonymous = true
    """
    report = read_all(write({"nistor.toml": config}))
    assets = by_id(report.assets)
    del assets["demo.raw.two"]  # the emulator lists its routines among the tables too
    assert {
        key.removeprefix("demo.raw."): (a.type, len(a.columns)) for key, a in assets.items()
    } == {
        "orders": ("table", 2),
        "keyed": ("table", 1),
        "events_*": ("table", 2),
        "ids": ("view", 1),
        "counts": ("materialized_view", 1),
    }
    found = assets["demo.raw.orders"]
    assert (found.policy_tags, found.owners) == ({"items[].sku": (TAG,)}, ("ada",))
    assert assets["demo.raw.keyed"].primary_key == ("id",)
    assert [("orders" in script.sql, script.problems) for script in report.scripts] == [
        (True, ())
    ] * 2
    assert ([routine.name for routine in report.routines], report.problems) == (
        ["demo.raw.two"],
        (),
    )
