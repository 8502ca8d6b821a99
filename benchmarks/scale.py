"""Compiles and reads two generated estates: `python -m benchmarks.scale [SMALL LARGE]`.

Each estate has a fresh Neo4j. Both are then read in turns, so that they share the machine's moods.
"""

import http.client
import statistics
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple
from unittest.mock import patch

import httpx
import neo4j
from litestar.testing import TestClient

from benchmarks import harness
from benchmarks.estate import HUBS, generate
from nistor.server.app import create_app
from nistor.settings import Settings
from nistor.store.database import Database, Transaction
from nistor.store.queries import query

_WARM_UP, _SAMPLES, _SECONDS_EACH = 60, 300, 6
# These go through the whole estate, so they cannot have answers of one size.
_WHOLE = ("lineage/provenance_coverage", "lineage/unused", "check/snapshot")
_Call = Callable[[], object]


class Estate(NamedTuple):
    database: Database
    env: dict[str, str]
    client: httpx.Client
    figures: dict[str, float]


def main(sizes: list[int]) -> None:
    with TemporaryDirectory() as scratch, ExitStack() as stack:
        small, large = (_load(stack, Path(scratch, str(size)), size) for size in sizes)
        harness.print_table(
            [["", "Small", "Large", "Ratio"]]
            + [
                [
                    name,
                    f"{figure:,.1f}",
                    f"{large.figures[name]:,.1f}",
                    f"{large.figures[name] / figure:.1f}",
                ]
                for name, figure in small.figures.items()
            ]
        )
        header = [
            "Route",
            "Small p50 / p95",
            "Large p50 / p95",
            "Large ÷ small, p95",
            "Cypher p50 / p95",
            "API ÷ Cypher, p50",
        ]
        routes = _routes(small.client)
        # Each estate gives its records ids of its own.
        own = [_records(estate.client) for estate in (small, large)]
        paths = {name: (path, path) for name, path in routes.items()}
        paths |= {name: (own[0][name], own[1][name]) for name in own[0]}
        harness.print_table([header, *(_compare(*route, small, large) for route in paths.items())])
        whole = [[path, *(_seconds(e.client, path) for e in (small, large))] for path in _WHOLE]
        harness.print_table([["Route", "Small, s", "Large, s"], *whole])
        began = time.perf_counter()
        answer = large.client.get(f"nodes/{HUBS[0]}/impact?max_depth=20").json()
        print(
            f"Depth-20 impact of a hub: {len(answer['affected_nodes']):,} nodes, truncated "
            f"{answer['truncated']}, in {time.perf_counter() - began:.1f} s"
        )


def _load(stack: ExitStack, folder: Path, size: int) -> Estate:
    workspace = folder / "workspace"
    generate(workspace, size)
    more = {"NISTOR_NEO4J_PAGE_CACHE": "3g", "LINEAGE_LEDGER_ENABLED": "true"}
    cold = harness.measure(harness.environment(folder / "home", **more), "compile", workspace)
    database, env = stack.enter_context(harness.neo4j(folder / "home", **more))
    edits = []
    for number in range(3):
        leaf = workspace / "domain0" / f"l14_{number}.sql"
        leaf.write_text(leaf.read_text().replace("AS\n", "AS\nSELECT id FROM (\n", 1) + ")")
        edits.append(harness.measure(env, "compile", workspace))
    (workspace / "new.sql").write_text("CREATE VIEW corp.shared.new AS SELECT 1 AS id")
    whole = harness.measure(env, "compile", workspace)
    if any(cost.status for cost in (cold, whole, *edits)):
        raise SystemExit("a compile failed")
    client = stack.enter_context(harness.server(env, "serve"))
    coverage = client.get("lineage/coverage").json()
    one_file = statistics.median(cost.seconds for cost in edits)
    files = (folder / "home/neo4j/data/databases").rglob("*")
    figures = {
        "Assets": coverage["assets"],
        "Columns": sum(coverage["columns"].values()),
        "Cold compile, s": cold.seconds,
        "Largest process of a compile, Neo4j's included, MiB": max(
            cost.peak_bytes for cost in (cold, whole)
        )
        / 2**20,
        "One-file compile, s": one_file,
        "Compile after a new file, s": whole.seconds,
        "Store, MiB": sum(file.stat().st_size for file in files if file.is_file()) / 2**20,
    }
    return Estate(database, env, client, figures)


def _routes(client: httpx.Client) -> dict[str, str]:
    """Questions about the first domain, whose answers are the same in both estates."""
    tables = [
        f"corp.domain0.l{layer}_{number}" for layer in range(1, 12) for number in range(0, 40, 3)
    ]
    tables += [f"corp.domain0.raw_{number}" for number in range(60)]
    reach = {t: len(client.get(f"dependencies/descendants/{t}").json()["nodes"]) for t in tables}
    few, many = (min(reach, key=lambda table: abs(reach[table] - size)) for size in (30, 1000))
    deep, field = "corp.domain0.l14_7", "column_name=customer.address.postcode"
    source = client.get(f"lineage/column_ancestors/{deep}?{field}").json()["columns"][-1]["node_id"]
    ends = f"source_id={source}&source_column=id&target_id={deep}&target_column=id"
    return {
        "node": f"nodes/{few}",
        "search": "nodes?q=domain0.l3_11",
        f"descendants, {reach[few]} nodes": f"dependencies/descendants/{few}",
        f"descendants, {reach[many]:,} nodes": f"dependencies/descendants/{many}",
        f"impact, {reach[many]:,} nodes": f"nodes/{many}/impact?max_depth=20",
        "ancestors": f"dependencies/ancestors/{deep}",
        "first_ancestors": f"dependencies/first_ancestors/{deep}",
        "first_descendants": f"dependencies/first_descendants/{many}",
        "columns": f"lineage/columns?node_id={deep}",
        "column_ancestors": f"lineage/column_ancestors/{deep}?{field}",
        "column_descendants": f"lineage/column_descendants/{few}?{field}",
        "column_path": f"lineage/column_path?{ends}",
        "column_field_group": f"lineage/column_field_group/{few}?{field}",
        "erd": f"lineage/erd/{few}",
        "column_impact": f"nodes/{few}/column_impact?{field}",
        "personal_data": f"lineage/personal_data?node_id={few}",
        "castor_links": f"lineage/castor_links/{few}",
        "row_trace": f"lineage/row_trace?node_id={few}",
        "row_journey": f"lineage/row_journey?node_id={few}&load_id=1",
        "coverage": "lineage/coverage",
        "changes": f"nodes/{deep}/changes?upstream=true",
        "readers": f"nodes/{few}/readers",
        "audit": "audit",
        "list of nodes": "nodes",
        "openlineage, 20 assets": "lineage/openlineage?limit=20",
        "cost": f"nodes/{few}/cost",
        "runs": "compiler/runs",
        "users": "users",
        "subscriptions": "users/admin/subscriptions",
    }


def _records(client: httpx.Client) -> dict[str, str]:
    """Stores 20 rules with an action each and 20 incidents, and gives the routes that read them."""
    check = {"type": "data_quality_check", "check": "not_null", "column": "id"}
    for number in range(20):
        table = f"corp.domain0.l12_{number}"
        body = {"name": table, "targets": [table], "cron": "@yearly", "executor": check}
        rule = client.post("rules", json=body).raise_for_status().json()["id"]
        client.post(f"rules/{rule}/runs").raise_for_status()
        client.post("incidents", json={"title": table, "node_ids": [table]}).raise_for_status()
    return {
        "rules": "rules",
        "rule's impact": f"rules/{rule}/impact",
        "actions": "actions",
        "incidents": "incidents",
        "impact-summary, cached": "dashboard/impact-summary",
    }


def _seconds(client: httpx.Client, path: str) -> str:
    answers = (client.get(path).raise_for_status() for _ in range(3))
    return f"{statistics.median(answer.elapsed.total_seconds() for answer in answers):.2f}"


def _compare(name: str, paths: tuple[str, str], small: Estate, large: Estate) -> list[str]:
    with ExitStack() as stack:
        calls = [
            _over_http(stack, small, paths[0]),
            _over_http(stack, large, paths[1]),
            _bare(stack, large, paths[1]),
        ]
        times: list[list[float]] = [[] for _ in calls]
        deadline = time.perf_counter() + _SECONDS_EACH
        while len(times[0]) < _WARM_UP + _SAMPLES and (
            len(times[0]) < 2 * _WARM_UP or time.perf_counter() < deadline
        ):
            for call, seen in zip(calls, times, strict=True):
                began = time.perf_counter()
                call()
                seen.append(1000 * (time.perf_counter() - began))
    cuts = [statistics.quantiles(seen[_WARM_UP:], n=20) for seen in times]
    (_, small95), (large50, large95), (bare50, _) = figures = [(cut[9], cut[18]) for cut in cuts]
    shown = [f"{p50:.1f} / {p95:.1f}" for p50, p95 in figures]
    return [name, *shown[:2], f"{large95 / small95:.2f}", shown[2], f"{large50 / bare50:.2f}"]


def _over_http(stack: ExitStack, estate: Estate, path: str) -> _Call:
    connection = http.client.HTTPConnection("127.0.0.1", estate.client.base_url.port)
    stack.callback(connection.close)
    headers = {"Authorization": estate.client.headers["Authorization"]}

    def call() -> None:
        connection.request("GET", f"/api/v1/{path}", headers=headers)
        response = connection.getresponse()
        body = response.read()
        if response.status != 200:
            raise SystemExit(f"{path}: {body!r}")

    return call


def _bare(stack: ExitStack, estate: Estate, path: str) -> _Call:
    """The route's own queries, less sign-in and the generation checks, in one transaction."""
    recorded: list[tuple[Any, dict[str, Any]]] = []
    rows = Transaction.rows

    def record(self: Transaction, name: str, /, max_depth: int | None = None, **given: Any) -> Any:
        if name not in ("access/users_of_tokens", "read/generation"):
            recorded.append((query(name, max_depth), self._shared | given))
        return rows(self, name, max_depth, **given)

    app = create_app(Settings.from_env(estate.env), estate.database)
    with TestClient(app) as client, patch.object(Transaction, "rows", record):
        client.get(
            f"/api/v1/{path}", headers={"Authorization": estate.client.headers["Authorization"]}
        )
    to = estate.database.connection
    driver = neo4j.GraphDatabase.driver(
        to.uri,
        auth=(to.user, to.password),
        telemetry_disabled=True,
        notifications_min_severity="OFF",
    )
    session = stack.enter_context(stack.enter_context(driver).session(database=to.database))
    return lambda: session.execute_read(lambda tx: [list(tx.run(*asked)) for asked in recorded])


if __name__ == "__main__":
    main([int(size) for size in sys.argv[1:]] or [10_000, 100_000])
