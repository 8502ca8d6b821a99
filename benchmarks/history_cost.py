"""What a long history costs: `python -m benchmarks.history_cost`.

One database takes many small compiles of a generated estate. A second gets one compile of the
result, and both are then read in turn, so that they share whatever else the machine is doing.
"""

import random
import re
import statistics
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from benchmarks import estate
from benchmarks.harness import neo4j, print_table
from nistor.answers.impact.node import node_impact
from nistor.answers.lineage.column_walk import column_dependencies
from nistor.answers.lineage.columns import columns_of
from nistor.answers.lineage.walk import WalkOptions, dependencies
from nistor.compiler.role import Compiler
from nistor.compiler.run import workspace_inputs
from nistor.history.timeline import answer_as_of
from nistor.store.database import Database, Generation

_RAW, _LAST = "corp.domain0.raw_0", "corp.domain0.l4_0"
_READS: dict[str, Callable[[Generation], object]] = {
    "Descendants of a hub": lambda g: dependencies(g, estate.HUBS[0], "descendants", WalkOptions()),
    "Impact, depth 3": lambda g: node_impact(g, _RAW, WalkOptions(3)),
    "A table's columns": lambda g: columns_of(g, _LAST),
    "A column's ancestors": lambda g: column_dependencies(
        g, _LAST, "m3", "ancestors", WalkOptions()
    ),
}


def compile_once(database: Database, folder: Path) -> float:
    run = Compiler(database, partial(workspace_inputs, database, folder, None), 120).run_once()
    if not (run.published and run.seconds):
        raise SystemExit(f"the compile published nothing: {run.error}")
    return run.seconds


def edit(file: Path, number: int) -> None:
    """Changes a filter or an expression. One edit in four also moves every line down."""
    sql, done = re.subn(r"> \d+|IS NOT NULL|!= '\d+'", partial(_other, number), file.read_text())
    if not done:
        sql = re.sub(r"( \+ \d+)? AS m", f" + {number} AS m", sql)
    file.write_text(f"-- edit {number}\n{sql}" if number % 4 == 0 else sql)


def _other(number: int, test: re.Match[str]) -> str:
    return f"> {number}" if test[0].startswith(">") else f"!= '{number}'"


def store_bytes(home: Path) -> int:
    """Records and indexes, of a server that has stopped. Transaction logs come and go."""
    files = (file for file in home.rglob("*") if file.is_file() and "databases" in file.parts)
    return sum(file.stat().st_size for file in files if "system" not in file.parts)


def medians(reads: list[Callable[[], object]], rounds: int) -> list[float]:
    taken: list[list[float]] = [[] for _ in reads]
    for turn in range(2 * rounds):
        for place in sorted(range(len(reads)), reverse=bool(turn % 2)):
            began = time.perf_counter()
            reads[place]()
            taken[place].append(time.perf_counter() - began)
    return [statistics.median(times[rounds:]) * 1000 for times in taken]  # the rest warmed up


@click.command()
@click.option("--layers", type=click.IntRange(4, 14), default=14, help="Of 170 assets each.")
@click.option("--compiles", default=1000)
@click.option("--minutes", default=60.0, help="Compile no more after this long.")
@click.option("--rounds", default=100, help="How often each read is timed.")
def main(layers: int, compiles: int, minutes: float, rounds: int) -> None:
    with TemporaryDirectory(prefix="nistor-history-") as scratch:
        folder, aged, fresh = (Path(scratch, name) for name in ("estate", "aged", "fresh"))
        estate.generate(folder, estate.DOMAIN_ASSETS)
        for file in list(folder.rglob("l*.sql")):
            if int(file.name[1:].partition("_")[0]) > layers:
                file.unlink()
        with neo4j(aged) as (database, _):
            compile_once(database, folder)
        first, began, rng = store_bytes(aged), datetime.now(UTC), random.Random(1)
        files = sorted(folder.rglob("*.sql"))
        with neo4j(aged) as (database, _):
            for number in range(1, compiles + 1):
                edit(rng.choice(files), number)
                seconds = compile_once(database, folder)
                if number % 20 == 0:
                    click.echo(f"compile {number} took {seconds:.2f} s", err=True)
                if datetime.now(UTC) - began > timedelta(minutes=minutes):
                    break
        last = store_bytes(aged)
        sizes = [f"{first / 1e6:.1f} MB", f"{last / 1e6:.1f} MB", f"{last / first - 1:.1%}"]
        print_table([["After the first compile", f"After {number:,} more", "Growth"], sizes])
        with neo4j(fresh) as (database, _):
            compile_once(database, folder)
        rows = [["Read", "Fresh", "With history", "Ratio", "As of the first compile"]]
        with neo4j(fresh) as (new, _), neo4j(aged) as (old, _):
            both = {
                name: medians([partial(each.answer, read) for each in (new, old)], rounds)
                for name, read in _READS.items()
            }
            for name, (without, with_history) in both.items():
                (past,) = medians([partial(answer_as_of, old, began, _READS[name])], 5)
                times = [f"{without:.1f} ms", f"{with_history:.1f} ms"]
                rows.append([name, *times, f"{with_history / without:.2f}", f"{past:.0f} ms"])
        print_table(rows)


if __name__ == "__main__":
    main()
