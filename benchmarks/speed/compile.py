"""The first compile of the corpus, into a server that has just started and holds nothing."""

import statistics
from collections.abc import Iterator
from pathlib import Path

from benchmarks import harness
from benchmarks.speed.sides import Bench, Row, Side

_TURNS = 2


def rows(bench: Bench) -> Iterator[Row]:
    turns = [
        [_seconds(bench, side, bench.scratch / f"{side.name}-{turn}") for side in bench.sides]
        for turn in range(_TURNS)
    ]
    yield Row("First compile of the corpus", "s", *map(statistics.mean, zip(*turns, strict=True)))


def _seconds(bench: Bench, side: Side, home: Path) -> float:
    env = side.environment(home)
    with harness.server(env, "serve", until="/api/v1/users"):  # it is ready only with a graph
        cost = harness.measure(env, "compile", bench.corpus, "--default-project", bench.project)
    if cost.status:
        raise SystemExit(cost.output)
    return cost.seconds
