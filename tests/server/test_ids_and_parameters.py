"""Routes and parameters come from the OpenAPI document, so new ones are covered too."""

import html
import json
import re
from datetime import UTC, datetime
from urllib.parse import quote

import httpx
import pytest
from click.testing import CliRunner
from mcp import Client

from nistor.cli.main import main
from nistor.model import Asset, Column
from nistor.server.mcp.server import create_server
from tests.check.support import write
from tests.server.mcp.test_tools import call
from tests.support.estate import compile_folder, publish, table

ODD_IDS = [
    *("p.d.in/out", "p.d.in%2Fout", "p.d.100%", "p.d.a/impact", "p.d.a//b/", "p.d.a/../b"),
    *("p.d.why?x=1#y", "p.d.a+b c;d\\e ", "p.d.größe", "impact"),
]
ODD_TEXTS = ["", " ", "%", "'\"`\\", "a.[]", "\n", "\U0001f600" * 2100, "9" * 30]
FITTING = {
    **dict.fromkeys(("node_id", "source_id", "target_id"), "p.d.t"),
    **dict.fromkeys(("column_name", "source_column", "target_column"), "a"),
    "name": "admin",
}


@pytest.fixture
def client(make_client):
    return make_client(LINEAGE_LEDGER_ENABLED="true")


@pytest.fixture
def estate(database):
    raw = table("p.d.t", a="INT64", b="INT64", s="STRUCT<x INT64, y INT64>")
    publish(database, raw, v="CREATE VIEW p.d.v AS SELECT a + 1 AS c FROM p.d.t")


def reads(client):
    """Each GET's path and parameters, but for those that need BigQuery."""
    for path, methods in client.get("/openapi.json").json()["paths"].items():
        if "get" in methods and not path.endswith(("row_preview", "row_journey")):
            yield path, {each["name"]: each for each in methods["get"].get("parameters", ())}


def ask(client, path, parameters, **given):
    required = {name: FITTING.get(name, 1) for name, each in parameters.items() if each["required"]}
    values = required | given
    in_path = {name: values.pop(name) for name, each in parameters.items() if each["in"] == "path"}
    escaped = {name: quote(str(value), safe="") for name, value in in_path.items()}
    return client.get(path.format(**escaped), params=values)


def wrong_values(schema):
    for form in schema.get("oneOf", [schema]):
        if "enum" in form or form.get("type") in ("integer", "boolean"):
            yield from ("maybe", "1.5", "-1", "9" * 30)


def test_every_listed_id_opens_everywhere(database, live_server, settings):
    columns = (Column("a", "INT64"),)
    publish(database, *(Asset(id_, "table", columns=columns) for id_ in ODD_IDS))
    with httpx.Client(base_url=live_server.url, headers=live_server.headers, timeout=60) as http:
        assert {hit["id"] for hit in http.get("/api/v1/nodes").json()["nodes"]} == set(ODD_IDS)
        routes = [route for route in reads(http) if "{node_id}" in route[0]]
        assert len(routes) > 10
        for id_ in ODD_IDS:
            for route in routes:
                answer = ask(http, *route, node_id=id_).raise_for_status().json()
                assert answer.get("node_id", answer.get("id", id_)) == id_, route[0]
            http.put(f"/api/v1/users/admin/subscriptions/{quote(id_, safe='')}").raise_for_status()
            found = call(
                Client(create_server(settings, database)), "nistor_get_lineage", node_id=id_
            )
            assert found.structured_content["node_id"] == id_
        assert set(http.get("/api/v1/users/admin/subscriptions").json()["node_ids"]) == set(ODD_IDS)

        links = set(re.findall(r'href="(/nodes/[^"]*)"', http.get("/").text))
        assert len(links) == len(ODD_IDS)
        for link in map(html.unescape, links):
            page = http.get(f"{link}?tab=impact").raise_for_status().text
            export = re.search(r'href="(/api/v1/nodes/[^"]*)"', page)[1]
            http.get(html.unescape(export)).raise_for_status()

    runner = CliRunner(env={"NISTOR_TOKEN": live_server.token})
    remote = runner.invoke(
        main, ["impact", "p.d.in/out", "--column=a", "--server", live_server.url]
    )
    assert remote.exit_code == 0, remote.output


@pytest.mark.parametrize("name", [".", "..", "p.d.a\0b"])
def test_a_name_that_no_address_can_hold_is_never_listed(client, database, tmp_path, name):
    event = {
        "eventTime": datetime.now(UTC).isoformat(),
        "producer": "test",
        "schemaURL": "test",
        "job": {"namespace": "etl", "name": "load"},
        "inputs": [{"namespace": "bigquery", "name": name.replace("\0", "")}],
    }
    client.post("/api/v1/lineage", json=event).raise_for_status()
    objects = [{"name": name, "kind": "table", "columns": [{"name": "a", "dtype": "INT64"}]}]
    files = {
        "catalog.json": json.dumps({"schema_objects": objects}),
        "v.sql": f"CREATE VIEW p.d.v AS SELECT a FROM `{name}`",
    }
    compile_folder(database, write(tmp_path / "estate", files))
    listed = [hit["id"] for hit in client.get("/api/v1/nodes").json()["nodes"]]
    assert len(listed) >= 3
    opened = [client.get(f"/api/v1/nodes/{quote(id_, safe='')}").json().get("id") for id_ in listed]
    assert opened == listed


def test_signing_in_leads_back_to_an_id_with_a_slash(make_client):
    assert 'value="/nodes/p.d.a%2Fb%25"' in make_client(role=None).get("/nodes/p.d.a%2Fb%25").text


def test_every_number_flag_and_choice_is_checked(client, estate):
    statuses = {
        (path, name, value): ask(client, path, parameters, **{name: value}).status_code
        for path, parameters in reads(client)
        for name, each in parameters.items()
        if each["in"] == "query"
        for value in wrong_values(each["schema"])
    }
    assert len(statuses) > 150
    assert {case: status for case, status in statuses.items() if status != 400} == {}


def test_no_text_in_any_parameter_is_a_server_error(client, estate):
    statuses = {
        (path, name, text[:9]): ask(client, path, parameters, **{name: text}).status_code
        for path, parameters in reads(client)
        for name, each in parameters.items()
        if not any(wrong_values(each["schema"]))
        for text in ODD_TEXTS
    }
    assert len(statuses) > 300
    assert {case: status for case, status in statuses.items() if status >= 500} == {}


@pytest.mark.parametrize("name", ["max_dept", "maxDepth", "max-depth", "exclude_patterns[]"])
def test_a_misspelt_parameter_is_refused(client, estate, settings, database, name):
    answer = client.get("/api/v1/nodes/p.d.t/impact", params={name: "1"})
    assert (answer.status_code, "did you mean" in answer.json()["detail"]) == (400, True)
    connection = Client(create_server(settings, database))
    result = call(connection, "nistor_get_lineage", node_id="p.d.t", **{name: 1})
    assert (result.is_error, "did you mean" in result.content[0].text) == (True, True)


@pytest.mark.parametrize(
    "name", ["_", "node_id", "trace", "_format", "x-format", "format_id", "since_ts", "max_tables"]
)
def test_a_parameter_of_the_clients_own_is_ignored(client, estate, name):
    assert client.get("/api/v1/nodes/p.d.t/impact", params={name: "1"}).status_code == 200


@pytest.mark.parametrize(
    ("column", "change", "value", "cause"),
    [
        ("a", "retype", "INTEGR", "did you mean INTEGER?"),
        ("a", "retype", "ARRAY<STRUCT<x INTEGR>>", "is not a GoogleSQL type"),
        ("a", "rename", "B", "has b already"),
        ("s.x", "rename", "y", "has s.y already"),
    ],
)
def test_a_change_that_bigquery_would_refuse_is_refused_everywhere(
    client, estate, settings, database, env, column, change, value, cause
):
    asked, name = {"column_name": column, "change": change}, f"new_{change.removeprefix('re')}"
    for answer in (
        client.get("/api/v1/nodes/p.d.t/column_impact", params=asked | {name: value}),
        client.get("/nodes/p.d.t", params=asked | {"tab": "impact", "to": value}),
    ):
        assert (answer.status_code, cause in answer.text) == (400, True)
    connection = Client(create_server(settings, database))
    result = call(connection, "nistor_column_impact", node_id="p.d.t", **asked, **{name: value})
    assert (result.is_error, cause in result.content[0].text) == (True, True)
    flags = ["--column", column, "--change", change, f"--{name.replace('_', '-')}", value]
    printed = CliRunner().invoke(main, ["impact", "p.d.t", *flags], env=env)
    assert (printed.exit_code, cause in printed.stderr) == (2, True)


def test_a_window_that_ends_before_it_begins_is_refused(client, estate):
    window = {"node_id": "p.d.t", "since": "2026-02-01", "until": "2026-01-01"}
    assert client.get("/api/v1/lineage/row_trace", params=window).status_code == 400


def test_every_word_of_a_long_search_counts(client, database):
    publish(database, table("p.d.abcefghij", x="INT64"))

    def found(words):
        return len(client.get("/api/v1/nodes", params={"q": words}).json()["nodes"])

    assert (found("a b c e f g h i j"), found("a b c e f g h i z")) == (1, 0)


def test_an_empty_column_is_not_a_question_about_the_whole_table(env):
    assert CliRunner().invoke(main, ["impact", "p.d.t", "--column", ""], env=env).exit_code == 2
