"""The whole `nistor lineage --jobs 1`, in CPU, against sqlglot's parsing of the same files."""

import json
import resource
import statistics
import subprocess
import sys
from collections.abc import Iterator

from benchmarks import harness
from benchmarks.speed.sides import ROOT, Bench, Row, Side

ROUNDS = 5


def rows(bench: Bench) -> Iterator[Row]:
    ratios: dict[Side, list[float]] = {side: [] for side in bench.sides}
    for _ in range(ROUNDS):
        parsing = _parsing(bench)
        for side in bench.sides:
            ratios[side].append(_lineage(bench, side) / parsing)
    # Later code corrects some columns, so only the files that were read must be the same.
    released, today = (json.loads((bench.scratch / side.name).read_bytes()) for side in bench.sides)
    if released.keys() != today.keys():
        raise SystemExit("the two sides read different files")
    yield Row("`nistor lineage`", "times bare parsing", *map(statistics.median, ratios.values()))


def _parsing(bench: Bench) -> float:
    """Without its imports and the reading of files."""
    command = [sys.executable, "-m", "benchmarks.engine", bench.corpus, "--only", "parsing"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, check=True)
    return float(json.loads(done.stdout)["seconds"])


def _lineage(bench: Bench, side: Side) -> float:
    options = ["--catalog", bench.corpus / "catalog.json", "--default-project", bench.project]
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    with (bench.scratch / side.name).open("wb") as output:
        command = [*harness.NISTOR, "lineage", "--jobs", "1", *options, bench.corpus]
        subprocess.run(command, env=side.environment(bench.scratch), stdout=output, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
