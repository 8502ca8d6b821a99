"""Measures today's code beside the first release: `python -m benchmarks.speed CORPUS PROJECT`."""

import importlib
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from benchmarks import harness
from benchmarks.speed.sides import Bench, both_sides

# Each is a module beside this one, whose `rows(bench)` yields its rows.
WORK = ("compile", "large", "reads", "check", "ledger", "start", "lineage")


@click.command(help=__doc__)
@click.argument("corpus", type=click.Path(exists=True, resolve_path=True, path_type=Path))
@click.argument("project")
@click.option("--only", type=click.Choice(WORK), multiple=True, help="Only this kind of work.")
def main(corpus: Path, project: str, only: tuple[str, ...]) -> None:
    table = [["Work", "Released", "Today", "Times as fast"]]
    with TemporaryDirectory() as scratch:
        sides = both_sides(Path(scratch))
        for side in sides:
            subprocess.run([sys.executable, "-m", "compileall", "-q", side.code / "nistor"])
        for name in only or WORK:
            with TemporaryDirectory(dir=scratch) as folder:
                work = importlib.import_module(f"benchmarks.speed.{name}")
                for row in work.rows(Bench(sides, corpus, project, Path(folder))):
                    figures = (row.released, row.today, row.released / row.today)
                    table.append([f"{row.work}, {row.unit}", *(f"{f:,.2f}" for f in figures)])
                    click.echo(" | ".join(table[-1]), err=True)
    harness.print_table(table)


if __name__ == "__main__":
    main()
