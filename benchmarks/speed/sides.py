"""The two versions that are compared. Each is run as a user runs it, by its commands alone."""

import subprocess
import tarfile
from pathlib import Path
from typing import NamedTuple

from benchmarks import harness

RELEASE = "af65a4f32fc4a59563ae6d3fa8a8845627ea7c6b"
ROOT = Path(__file__).parents[2]


class Side(NamedTuple):
    name: str
    code: Path

    def environment(self, home: Path, **more: str) -> dict[str, str]:
        """Makes `harness.measure` and `harness.server` run this side's code."""
        return harness.environment(home, PYTHONPATH=str(self.code), PYTHONSAFEPATH="1", **more)


class Bench(NamedTuple):
    sides: tuple[Side, Side]  # the release, then today's code
    corpus: Path  # SQL files and their catalog.json; never to be written
    project: str  # the corpus's default project
    scratch: Path  # an empty folder for this work alone


class Row(NamedTuple):
    work: str
    unit: str  # of a cost, so that less is better
    released: float
    today: float


def both_sides(scratch: Path) -> tuple[Side, Side]:
    archive = scratch / "release.tar"
    subprocess.run(["git", "archive", "--output", archive, RELEASE], cwd=ROOT, check=True)
    with tarfile.open(archive) as files:
        files.extractall(scratch / "release", filter="data")
    return Side("released", scratch / "release"), Side("today", ROOT)
