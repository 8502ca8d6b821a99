"""`nistor up` on an empty folder, with an empty home and the jars in the cache, until ready."""

import statistics
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks import harness
from benchmarks.speed.sides import Bench, Row, Side
from nistor.settings import Settings
from nistor.store.local.jars import ensure_jars, locked_jars

_TURNS = 3


def rows(bench: Bench) -> Iterator[Row]:
    settings = Settings.from_env(harness.environment(bench.scratch))
    ensure_jars(locked_jars(), settings.cache, settings.maven_mirror)
    turns = [
        [_seconds(side, bench.scratch / f"{side.name}-{turn}") for side in bench.sides]
        for turn in range(_TURNS)
    ]
    yield Row(
        "`nistor up` on an empty folder", "s", *map(statistics.median, zip(*turns, strict=True))
    )


def _seconds(side: Side, folder: Path) -> float:
    (folder / "empty").mkdir(parents=True)
    began = time.perf_counter()
    with harness.server(side.environment(folder / "home"), "up", folder / "empty"):
        return time.perf_counter() - began
