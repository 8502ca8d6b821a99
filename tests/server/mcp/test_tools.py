import asyncio
import json
import subprocess
import sys
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta

import httpx
import httpx2
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from nistor.server.mcp.compact import DEFAULT_NODES, DEFAULT_STEPS
from nistor.server.mcp.server import create_server
from tests.server.console.support import publish_shop
from tests.support.estate import publish, publish_edges, table

ORDERS = {"node_id": "shop.raw.orders"}
POSTCODE = ORDERS | {"column_name": "customer.address.postcode"}
CALLS = {
    "nistor_search": ({"query": "postcode"}, "customer.address.postcode"),
    "nistor_get_lineage": (ORDERS, "dashboard:revenue"),
    "nistor_impact_analysis": (ORDERS, "Every order has an id"),
    "nistor_column_lineage": (POSTCODE, "clean_postcode"),
    "nistor_column_impact": (POSTCODE, '"verdict":"fails"'),
    "nistor_check_sql": (
        {"sql": "SELECT customer.address.postcod FROM shop.raw.orders"},
        '"near_matches":["customer.address.postcode"',
    ),
    "nistor_changes": ({"node_id": "shop.raw.orders", "upstream": True}, '"history_begins"'),
    "nistor_readers": (ORDERS, "buyer@shop.example"),
    "nistor_unused": ({"prefix": "shop.raw.products"}, '"observed"'),
    "nistor_coverage": ({}, '"missing_schemas"'),
}
LIST = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}


@asynccontextmanager
async def over_http(server):
    async with (
        httpx2.AsyncClient(headers=server.headers, timeout=60, trust_env=False) as http,
        Client(streamable_http_client(f"{server.url}/mcp", http_client=http)) as client,
    ):
        yield client


def call(connection, tool, **arguments):
    async def run():
        async with connection as client:
            return await client.call_tool(tool, arguments)

    return asyncio.run(run())


@pytest.fixture
def ask(settings, database):
    return lambda tool, **arguments: call(
        Client(create_server(settings, database)), f"nistor_{tool}", **arguments
    )


def kinds(answer):
    return {spot["kind"] for spot in answer["blind_spots"]}


@pytest.mark.parametrize("transport", ["http", "stdio"])
def test_the_sdks_client_lists_and_calls_every_tool(transport, request, database, env):
    publish_shop(database)
    stdio = StdioServerParameters(command=sys.executable, args=["-m", "nistor", "mcp"], env=env)
    connection = (
        over_http(request.getfixturevalue("live_server")) if transport == "http" else Client(stdio)
    )

    async def run():
        async with connection as client:
            tools = (await client.list_tools()).tools
            return {
                tool.name: await client.call_tool(tool.name, CALLS[tool.name][0]) for tool in tools
            }

    results = asyncio.run(run())
    assert results.keys() == CALLS.keys()
    for name, result in results.items():
        assert CALLS[name][1] in result.content[0].text, name
        assert json.loads(result.content[0].text) == result.structured_content
        assert (result.structured_content["truncated"], result.is_error) == (False, False)


def test_impact_takes_the_routes_parameters_and_gives_its_answer(make_live_server, database):
    publish_shop(database)
    server = make_live_server(LINEAGE_LEDGER_ENABLED="true")
    asked = {
        "max_depth": 6,
        "exclude_patterns": ["^notebook:"],
        "include_scheduler_deps": True,
        "since": (datetime.now(UTC) - timedelta(hours=3)).isoformat(),
    }
    answer = call(over_http(server), "nistor_impact_analysis", **ORDERS, **asked).structured_content
    url = f"{server.url}/api/v1/nodes/shop.raw.orders/impact"
    route = httpx.get(url, params=asked, headers=server.headers, timeout=60).json()
    for field in ("affected_nodes", "summary", "tier", "rebuild_order", "blind_spots"):
        assert answer[field] == route[field]
    assert {node.get("writes_since") for node in answer["affected_nodes"]} >= {None, 0, 1}


def test_the_route_needs_a_token_and_a_known_host(make_client):
    client = make_client(NISTOR_ALLOWED_HOSTS="lineage.test")

    def status(**headers):
        accept = {"Accept": "application/json, text/event-stream", "Host": "localhost:1"}
        return client.post("/mcp", json=LIST, headers=accept | headers).status_code

    assert status() == status(Host="lineage.test") == 200
    assert status(Authorization="") == 401
    assert status(Host="other.test") == 421
    assert client.get("/mcp").status_code == 405


def test_stdio_writes_only_protocol_and_stops_when_asked(env):
    command = [sys.executable, "-m", "nistor", "mcp"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=env | {"NISTOR_LOG_LEVEL": "debug"}, **pipes) as server:
        server.stdin.write(b'{"jsonrpc": "2.0", "id": 1, "method": "ping"}\n')
        server.stdin.flush()
        assert json.loads(server.stdout.readline())["id"] == 1
        server.terminate()
        assert (server.wait(30), server.stdout.read()) == (0, b"")


def test_a_cut_answer_says_so_and_still_counts_everything(ask, database):
    publish_edges(database, [("p.d.hub", f"p.d.t{n}") for n in range(DEFAULT_NODES + 5)])
    impact = ask("impact_analysis", node_id="p.d.hub").structured_content
    lineage = ask("get_lineage", node_id="p.d.hub").structured_content
    assert len(impact["affected_nodes"]) == len(lineage["downstream"]) == DEFAULT_NODES
    assert impact["summary"]["affected_nodes"] == lineage["downstream_count"] == DEFAULT_NODES + 5
    for answer in (impact, lineage):
        assert answer["truncated"] and kinds(answer) == {"size_limit"}
    assert ask("search", query="p.d").structured_content["truncated"]
    assert not ask("get_lineage", node_id="p.d.hub", max_nodes=999).structured_content["truncated"]


@pytest.mark.parametrize(
    ("direction", "route", "node_id"),
    [("upstream", "column_ancestors", "p.d.b"), ("downstream", "column_descendants", "p.d.a")],
)
def test_a_column_walk_has_its_routes_blind_spots(ask, client, database, direction, route, node_id):
    publish(
        database,
        table("p.d.a", x="INT64"),
        good="CREATE TABLE p.d.b AS SELECT x FROM p.d.a",
        unread="INSERT p.d.b SELECT x FROM p.d.a WHERE (((",
    )
    answer = ask("column_lineage", node_id=node_id, column_name="x", direction=direction)
    spots = client.get(f"/api/v1/lineage/{route}/{node_id}?column_name=x").json()["blind_spots"]
    assert [spot["node_id"] for spot in spots] == ["sql:unread.sql"]
    assert spots[0] in answer.structured_content["blind_spots"]


def test_a_column_answer_says_where_it_is_blind_or_stops(ask, database):
    publish(
        database,
        table("p.d.a", x="INT64"),
        b="CREATE VIEW p.d.b AS SELECT x + 1 AS y FROM p.d.a",
        c="CREATE VIEW p.d.c AS SELECT y FROM p.d.b",
        broken="CREATE VIEW p.d.e AS SELECT y FROM p.d.c WHERE",
    )
    asked = {"node_id": "p.d.a", "column_name": "X"}
    whole = ask("column_lineage", **asked).structured_content
    assert [(s["depth"], s["target"]) for s in whole["downstream"]] == [(1, "p.d.b"), (2, "p.d.c")]
    assert kinds(whole) == {"unread_sql"}
    assert kinds(ask("column_lineage", **asked, max_depth=1).structured_content) == {"depth_limit"}
    assert ask("column_lineage", node_id="p.d.b").structured_content["columns"][0]["name"] == "y"


def test_a_column_with_many_sources_says_that_they_are_cut(ask, database):
    names = [f"column_number_{n}" for n in range(70)]
    view = f"CREATE VIEW p.d.v AS SELECT CONCAT({', '.join(names)}) AS y FROM p.d.a"
    publish(database, table("p.d.a", **dict.fromkeys(names, "STRING")), v=view)
    answer = ask("column_lineage", node_id="p.d.v", column_name="y").structured_content
    assert (len(answer["upstream"]), answer["truncated"]) == (DEFAULT_STEPS, True)


def test_a_wrong_call_is_an_error_that_helps(ask, database):
    publish_edges(database, [("p.d.orders", "p.d.b")])
    for arguments, words in [
        ({"node_id": "p.d.ordres"}, "Near matches: p.d.orders"),
        ({"node_id": "p.d.orders", "max_depth": 21}, "max_depth"),
        ({"node_id": "p.d.orders", "exclude_patterns": ["("]}, "RE2"),
        ({"node_id": "p.d.orders", "since": "soon"}, "not a time"),
    ]:
        result = ask("impact_analysis", **arguments)
        assert result.is_error and words in result.content[0].text
