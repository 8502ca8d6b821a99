"""Runs the real commands against a Neo4j of their own."""

import os
import secrets
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import httpx

from nistor.settings import Settings
from nistor.store.connect import connection_env, open_database
from nistor.store.database import Database

NISTOR = [sys.executable, "-m", "nistor"]


class Cost(NamedTuple):
    seconds: float  # of the whole process, start-up included
    peak_bytes: int
    status: int
    output: str


def measure(env: dict[str, str], *arguments: object) -> Cost:
    began = time.perf_counter()
    with subprocess.Popen(
        [*NISTOR, *map(str, arguments)], env=env, stdout=subprocess.PIPE, text=True
    ) as child:
        output = child.stdout.read() if child.stdout else ""
        _, status, usage = os.wait4(child.pid, 0)
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Cost(time.perf_counter() - began, peak, os.waitstatus_to_exitcode(status), output)


def environment(home: Path, **more: str) -> dict[str, str]:
    """Never the caller's own database."""
    token = secrets.token_hex(16)
    kept = {name: value for name, value in os.environ.items() if not name.startswith("NEO4J_")}
    ours = {"NISTOR_HOME": str(home), "NISTOR_ADMIN_TOKEN": token, "NISTOR_TOKEN": token}
    return kept | ours | {"NISTOR_LOG_LEVEL": "warning"} | more


@contextmanager
def neo4j(home: Path, **more: str) -> Iterator[tuple[Database, dict[str, str]]]:
    env = environment(home, **more)
    with open_database(Settings.from_env(env)) as database:
        yield database, env | connection_env(database.connection)


@contextmanager
def server(
    env: dict[str, str], *arguments: object, until: str = "/health/ready"
) -> Iterator[httpx.Client]:
    """Runs `nistor serve` or `nistor up`, and gives a client once the path `until` answers."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    call = [*NISTOR, *map(str, arguments), "--port", str(port)]
    client = httpx.Client(
        base_url=f"http://127.0.0.1:{port}/api/v1",
        headers={"Authorization": f"Bearer {env['NISTOR_TOKEN']}"},
        timeout=600,
    )
    with subprocess.Popen(call, env=env, stdout=subprocess.DEVNULL) as child, client:
        try:
            while not _answers(client, until):
                if child.poll() is not None:
                    raise SystemExit("the server did not start")
                time.sleep(0.2)
            yield client
        finally:
            child.terminate()


def print_table(rows: list[list[str]]) -> None:
    for row in (rows[0], ["---"] * len(rows[0]), *rows[1:]):
        print(f"| {' | '.join(row)} |")
    print(flush=True)


def _answers(client: httpx.Client, path: str) -> bool:
    with suppress(httpx.HTTPError):
        return client.get(client.base_url.join(path)).is_success
    return False
