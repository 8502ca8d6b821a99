"""Sends rows to Neo4j in batches, on a thread, while the next are being built."""

import zlib
from collections.abc import Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import batched
from typing import Any, Self

import msgspec

from nistor.compiler.lease import Lease

BATCH_ROWS = 5000


class Batches:
    """Each query takes `$rows`, and answers with how many of them it `applied`."""

    def __init__(self, lease: Lease, **parameters: Any) -> None:
        self._lease = lease
        self._parameters = parameters
        self._rows: dict[str, list[object]] = {}
        self._held: list[tuple[str, bytes]] = []
        self._pool = ThreadPoolExecutor(1)
        self._running: Future[None] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown()

    def send(self, query: str, rows: Sequence[object]) -> None:
        """Writes the rows after all that were sent before."""
        for batch in batched(rows, BATCH_ROWS, strict=False):
            self._wait()
            self._running = self._pool.submit(self._write, query, batch)

    def hold(self, query: str, rows: Iterable[object]) -> None:
        """Keeps the rows, compressed, until `finish`. An edge must wait for both of its nodes."""
        waiting = self._rows.setdefault(query, [])
        waiting += rows
        if len(waiting) >= BATCH_ROWS:
            self._held.append((query, zlib.compress(msgspec.msgpack.encode(waiting), 1)))
            waiting.clear()

    def finish(self) -> None:
        for query, data in self._held:
            self.send(query, msgspec.msgpack.decode(zlib.decompress(data)))
        for query, rows in self._rows.items():
            self.send(query, rows)
        self._wait()

    def _wait(self) -> None:
        if self._running:
            self._running.result()

    def _write(self, query: str, rows: Sequence[object]) -> None:
        applied = self._lease.write(query, rows=rows, **self._parameters)[0]["applied"]
        if applied != len(rows):
            raise RuntimeError(f"{query} found the nodes for {applied} of its {len(rows)} rows")
