"""Compiles of 100,000 generated assets: the first, into a new home, and those after an edit."""

import statistics
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from benchmarks import harness
from benchmarks.estate import generate
from benchmarks.speed.sides import Bench, Row

_ASSETS = 100_000
_EDITS = 3  # of each kind


def rows(bench: Bench) -> Iterator[Row]:
    generate(workspace := bench.scratch / "workspace", _ASSETS)
    environments = [
        side.environment(bench.scratch / side.name, NISTOR_NEO4J_PAGE_CACHE="3g")
        for side in bench.sides
    ]

    def compiled() -> list[float]:
        released, today = (harness.measure(env, "compile", workspace) for env in environments)
        if released.status or today.status or _changes(released) != _changes(today):
            raise SystemExit(f"the compiles differ:\n{released.output}{today.output}")
        return [released.seconds, today.seconds]

    def edited(files: list[Path], select: str) -> Iterator[float]:
        turns = []
        for file in files:
            file.write_text(
                file.read_text().replace("AS\n", f"AS\nSELECT {select} FROM (\n", 1) + ")"
            )
            turns.append(compiled())
        return map(statistics.median, zip(*turns, strict=True))

    def layer(number: int) -> list[Path]:
        return [workspace / f"domain0/l{number}_{each}.sql" for each in range(_EDITS)]

    yield Row(f"First compile of {_ASSETS:,} assets", "s", *compiled())
    with ExitStack() as stack:
        for env in environments:
            stack.enter_context(harness.server(env, "serve"))
        edited([workspace / "domain1/l14_0.sql"], "id")  # the servers plan their queries
        yield Row("There, one edited file that nothing reads", "s", *edited(layer(14), "id"))
        work = "There, a new column that `*` carries four layers on"
        yield Row(work, "s", *edited(layer(10), "*, 1 AS added"))
        (workspace / "new.sql").write_text("CREATE VIEW corp.shared.new AS SELECT 1 AS id")
        yield Row("There, a new file", "s", *compiled())
        (workspace / "new.sql").unlink()
        yield Row("There, a deleted file, which takes a whole run", "s", *compiled())


def _changes(cost: harness.Cost) -> list[str]:
    return [line for line in cost.output.splitlines() if line.startswith(("  added", "  removed"))]
