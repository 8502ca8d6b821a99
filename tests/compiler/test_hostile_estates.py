"""Whatever is fed in, the compile finishes and every read route answers about what it made.

Set NISTOR_TEST_ESTATES for more estates than the few of a usual run.
"""

import os
from urllib.parse import quote

import pytest

from tests.compiler.hostile import Hostile
from tests.server.console.support import sign_in
from tests.support.estate import compile_folder
from tests.support.operations import fetch

SEEDS = range(int(os.environ.get("NISTOR_TEST_ESTATES", "3")))


def read_routes(client):
    """From the app's own description, so that a new route is covered without a word here."""
    paths = client.get("/openapi.json").json()["paths"]
    for path, methods in paths.items():
        if "get" in methods:
            yield path, {each["name"]: each for each in methods["get"].get("parameters", ())}
    for page in ("/", "/coverage", "/runs", "/runs/{run_id}"):
        yield page, {"run_id": {"required": True}} if "{" in page else {}
    yield "/nodes/{node_id}", {"node_id": {"required": True}, "tab": {}}
    yield "/nodes/{node_id}", {"node_id": {"required": True}, "column_name": {"required": True}}


def ask(client, path, parameters, values):
    if any(each.get("required") and name not in values for name, each in parameters.items()):
        return
    in_path = {name: quote(str(values[name]), safe="") for name in values if f"{{{name}}}" in path}
    query = {name: values[name] for name in parameters if name in values.keys() - in_path}
    if query.get("format") not in parameters.get("format", {}).get("schema", {}).get("enum", ()):
        query.pop("format", None)  # the route has other formats
    answer = client.get(path.format(**in_path), params=query)
    assert answer.status_code < 500, ascii((path, values))[:2000]
    # What was listed can be opened.
    if "node_id" in in_path and "column_name" not in query:
        assert answer.status_code == 200, ascii((path, values, answer.text))[:2000]


@pytest.mark.parametrize("seed", SEEDS)
def test_no_estate_stops_the_compiler_or_a_route(database, make_client, tmp_path, seed):
    client, draw = make_client(LINEAGE_LEDGER_ENABLED="true"), Hostile(seed)
    sign_in(client)
    # The second round edits the first, so it meets the diff, the sweep and the last good forms.
    for _ in range(2):
        (tmp_path / "catalog.json").write_bytes(draw.catalog())
        for name in draw.sample(["a", "b", "c", "d e", "é#"], 4):
            (tmp_path / f"{name}.sql").write_bytes(draw.script())
        for event in draw.some(draw.event, 2):
            headers = {"Content-Type": "application/json"}
            assert client.post("/api/v1/lineage", content=event, headers=headers).status_code < 500
        run = compile_folder(database, tmp_path)
        assert not [source for source in run.sources if "unexpected" in (source.error or "")]
        assert "internal_error" not in run.coverage.diagnostics_by_code, run.diagnostics
    assert not compile_folder(database, tmp_path).published

    routes = list(read_routes(client))
    for path, parameters in routes:
        ask(client, path, parameters, {"run_id": run.id})
    nodes = [node["id"] for node in fetch(client, "nodes", limit=100)["nodes"]]
    assert nodes
    for node in nodes:
        values = {"node_id": node, "tab": draw.choice(["lineage", "impact", "details"])}
        if columns := fetch(client, "lineage/columns", node_id=node)["columns"]:
            column, other = (draw.choice(columns)["name"] for _ in range(2))
            values |= {
                "column_name": column,
                "change": draw.choice(["drop", "rename", "retype", "values"]),
                "format": draw.choice(["json", "csv", "mermaid"]),
                "source_id": node,
                "source_column": column,
                "target_id": node,
                "target_column": other,
            }
        for path, parameters in routes:
            if parameters.keys() & values.keys():
                ask(client, path, parameters, values)
