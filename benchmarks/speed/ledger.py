"""Ledger events, each a Pub/Sub push in a request of its own, from 32 clients."""

import asyncio
import json
import statistics
import time
from collections.abc import Iterator
from contextlib import ExitStack

import httpx

from benchmarks import harness
from benchmarks.speed.sides import Bench, Row
from nistor.settings import Settings
from nistor.store.connect import connect
from tests.ledger import storm
from tests.ledger.entries import EVENTS, ON, push, stored

_CLIENTS = 32
_EVENTS_A_TURN = 1500
_TURNS = 5
_WARM_UP = 2  # of those turns


def rows(bench: Bench) -> Iterator[Row]:
    bodies = [json.dumps(push(entry)).encode() for entry in storm.entries(_TURNS * _EVENTS_A_TURN)]
    environments = [side.environment(bench.scratch / side.name, **ON) for side in bench.sides]
    empty = bench.scratch / "empty"
    empty.mkdir()
    with ExitStack() as stack:
        servers = [stack.enter_context(harness.server(env, "up", empty)) for env in environments]
        turns = [
            [asyncio.run(_seconds(server, bodies[at : at + _EVENTS_A_TURN])) for server in servers]
            for at in range(0, len(bodies), _EVENTS_A_TURN)
        ]
        released, today = (
            stored(stack.enter_context(connect(Settings.from_env(env)))) for env in environments
        )
    if released != today:
        raise SystemExit("the two ledgers differ")
    each = (statistics.median(s) / _EVENTS_A_TURN for s in zip(*turns[_WARM_UP:], strict=True))
    yield Row(f"1,000 ledger events from {_CLIENTS} clients", "s", *(1000 * s for s in each))


async def _seconds(server: httpx.Client, bodies: list[bytes]) -> float:
    """The clients share the cores, and httpx costs more than the server, so they write HTTP."""
    url, waiting = server.base_url, iter(bodies)
    head = (
        f"POST {EVENTS} HTTP/1.1\r\nHost: {url.host}\r\nContent-Type: application/json\r\n"
        f"Authorization: {server.headers['Authorization']}\r\nContent-Length: %d\r\n\r\n"
    ).encode()

    async def client() -> None:
        reader, writer = await asyncio.open_connection(url.host, url.port)
        for body in waiting:
            writer.write(head % len(body) + body)
            answer = (await reader.readuntil(b"\r\n\r\n")).lower()
            text = await reader.readexactly(int(answer.split(b"content-length:")[1].split()[0]))
            if not answer.startswith(b"http/1.1 200"):
                raise SystemExit(f"an event was refused: {text.decode()}")
        writer.close()

    began = time.perf_counter()
    await asyncio.gather(*(client() for _ in range(_CLIENTS)))
    return time.perf_counter() - began
