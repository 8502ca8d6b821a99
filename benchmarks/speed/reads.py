"""Reads of the compiled Mozilla corpus over HTTP, from one client."""

import http.client
import json
import statistics
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from typing import Any

import httpx

from benchmarks import harness
from benchmarks.speed.sides import Bench, Row

_HUB = "telemetry_derived.clients_daily_v6"  # a change to it reaches over 300 assets
_HUB_COLUMNS = (
    *("app_name", "os", "client_id", "country", "locale", "active_hours_sum"),
    *("city", "normalized_channel", "sample_id", "app_version", "default_search_engine"),
)
_WIDEST = "telemetry_stable.main_v5"
_FEW_COLUMNS = 50
_NODES = 300
_TURNS = 12
_WARM_UP = 6  # of those turns


class _Reader:
    """Asks through `http.client`, since httpx takes half as long as the answer of one node."""

    def __init__(self, server: httpx.Client) -> None:
        self._connection = http.client.HTTPConnection(server.base_url.host, server.base_url.port)
        self._headers = {"Authorization": server.headers["Authorization"]}
        self.seconds: list[float] = []
        self.size = 0

    def close(self) -> None:
        self._connection.close()

    def get(self, route: str) -> Any:
        began = time.perf_counter()
        self._connection.request("GET", f"/api/v1/{route}", headers=self._headers)
        response = self._connection.getresponse()
        body = response.read()
        self.seconds.append(time.perf_counter() - began)
        self.size = len(body)
        if response.status != 200:
            raise SystemExit(f"{route}: {body.decode()}")
        return json.loads(body)


def rows(bench: Bench) -> Iterator[Row]:
    with ExitStack() as stack:
        call = ("up", bench.corpus, "--default-project", bench.project, "--every", "24h")
        environments = [
            side.environment(bench.scratch / side.name, NISTOR_SCHEDULER_ENABLED="false")
            for side in bench.sides
        ]
        servers = [stack.enter_context(harness.server(env, *call)) for env in environments]
        for server in servers:
            # The compile goes on for a while after it has published.
            while server.get("compiler/runs").json()["runs"][0]["status"] == "running":
                time.sleep(1)
        readers = [stack.enter_context(closing(_Reader(server))) for server in servers]
        yield _node(readers)
        yield from _column_impact(readers, f"{bench.project}.{_HUB}")
        yield _erd(readers, f"{bench.project}.{_WIDEST}")


def _node(readers: list[_Reader]) -> Row:
    listed = readers[0].get("nodes?limit=10000")["nodes"]
    tables = sorted(node["id"] for node in listed if node["type"] in ("table", "view"))
    routes = [f"nodes/{table}" for table in tables[:: len(tables) // _NODES][:_NODES]]
    for _ in range(_TURNS):
        released, today = ([reader.get(route) for route in routes] for reader in readers)
    for before, now in zip(released, today, strict=True):
        # The engine has learnt more since, so its diagnostics may differ.
        if any(before[key] != now[key] for key in ("id", "type", "name", "file", "sql")):
            raise SystemExit(f"the two answers about {now['id']} differ")
    counted = (_TURNS - _WARM_UP) * len(routes)
    return Row("One node", "ms", *(1000 * statistics.median(r.seconds[-counted:]) for r in readers))


def _column_impact(readers: list[_Reader], hub: str) -> Iterator[Row]:
    """No question is asked twice. The first has to read the hub's consumers as they are, too."""
    for column in _HUB_COLUMNS:
        released, today = (
            reader.get(f"nodes/{hub}/column_impact?column_name={column}") for reader in readers
        )
        if _verdicts(released) != _verdicts(today):
            raise SystemExit(f"the verdicts on dropping {column} differ")
    seconds = [reader.seconds[-len(_HUB_COLUMNS) :] for reader in readers]
    yield Row("Column impact on a hub, the first question", "s", *(s[0] for s in seconds))
    later = (statistics.median(s[1:]) for s in seconds)
    yield Row("Column impact on a hub, each other column", "s", *later)


def _verdicts(impact: Any) -> dict[str, str]:
    return {node["id"]: node["verdict"] for node in impact["affected_nodes"]}


def _erd(readers: list[_Reader], table: str) -> Row:
    released, today = readers
    released.get(f"lineage/erd/{table}")
    today.get(f"lineage/erd/{table}?max_columns={_FEW_COLUMNS}")
    work = f"The widest table's ERD, whole and with `max_columns={_FEW_COLUMNS}`"
    return Row(work, "MB", released.size / 1e6, today.size / 1e6)
