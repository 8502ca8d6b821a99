"""Times `nistor_check_sql` through a real MCP client, beside reading a node of the demo."""

import asyncio
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import httpx
import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from benchmarks import harness

_SQL = "SELECT order_id, customer.address.postcod FROM shop.raw.orders"
_WARM_UP, _ROUNDS = 100, 200


async def timed(api: httpx.Client) -> tuple[list[float], list[float]]:
    """The two take turns, so that a busy spell weighs on both."""
    url = str(api.base_url).removesuffix("api/v1/") + "mcp"
    reads, checks = [], []
    async with (
        httpx2.AsyncClient(headers=dict(api.headers), trust_env=False) as http,
        Client(streamable_http_client(url, http_client=http)) as client,
    ):
        for _ in range(_WARM_UP + _ROUNDS):
            began = time.perf_counter()
            api.get("nodes/shop.raw.orders").raise_for_status()
            between = time.perf_counter()
            answer = await client.call_tool("nistor_check_sql", {"sql": _SQL})
            reads.append(between - began)
            checks.append(time.perf_counter() - between)
            near = answer.structured_content["diagnostics"][-1]["near_matches"]
            assert near[0] == "customer.address.postcode", near
    return reads[_WARM_UP:], checks[_WARM_UP:]


def main() -> None:
    with (
        TemporaryDirectory() as home,
        harness.neo4j(Path(home)) as (_, env),
        harness.server(env, "up", "--demo") as api,
    ):
        read, check = (median(each) * 1000 for each in asyncio.run(timed(api)))
    rows = [["Reading a node, ms", "Checking SQL, ms", "Ratio"]]
    harness.print_table([*rows, [f"{read:.1f}", f"{check:.1f}", f"{check / read:.1f}"]])


if __name__ == "__main__":
    main()
