"""Measures what ten times the input costs: `python -m benchmarks.growth`.

One script goes through `extract_lineage`. Many files go through `nistor check`, with no cache and
an edit of the catalog that bears on them all, and through all of a compile but Neo4j.
"""

import gc
import json
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import click
from click.testing import CliRunner

from benchmarks import harness
from nistor import Catalog, extract_lineage
from nistor.check.states import read_reports
from nistor.cli.main import main as nistor
from nistor.estate.estate import Estate
from nistor.estate.nodes import build_edges, describe
from nistor.estate.plan import Plan
from nistor.estate.reports import merge
from nistor.memory import rarer_collection
from nistor.sources.load import load_workspace

Work = Callable[[], object]
# Each run has names of its own, so that none finds what an earlier one left in memory.
_runs = count()


def chain(body: str, size: int) -> str:
    rest = ", ".join(f"w{i + 1} AS ({body.format(f'w{i}')})" for i in range(size))
    return f"WITH w0 AS (SELECT a FROM d.t), {rest} SELECT * FROM w{size}"


def nested_functions(size: int) -> str:
    define = "CREATE TEMP FUNCTION f{}(x INT64) AS ({});"
    rest = "".join(define.format(i + 1, f"f{i}(x) + f{i}(x + 1)") for i in range(size))
    return f"{define.format(0, 'x')}{rest} SELECT f{size}(a) FROM d.t"


def joins(join: str, size: int) -> str:
    return "SELECT t.a FROM d.t " + " ".join(join.format(i=i) for i in range(size))


def columns(size: int) -> str:
    return f"SELECT {', '.join(f'c{i} + 1 AS k{i}' for i in range(size))} FROM d.wide"


SCRIPTS: dict[str, tuple[int, Callable[[int], str]]] = {
    "UNION arms": (5000, lambda size: " UNION ALL ".join(["SELECT a FROM d.t"] * size)),
    "Chained CTEs": (2000, partial(chain, "SELECT a + 1 AS a FROM {0}")),
    "CTEs that use the last twice": (
        2000,
        partial(chain, "SELECT x.a + y.a AS a FROM {0} x, {0} y"),
    ),
    "Functions that use the last twice": (240, nested_functions),
    "Columns": (10_000, columns),
    "Joins with ON": (4000, partial(joins, "JOIN d.t{i} ON t{i}.a = t.a AND b{i} > 0")),
    "Joins with USING": (4000, partial(joins, "JOIN d.t{i} USING (a)")),
    "Joins of subqueries": (4000, partial(joins, "JOIN (SELECT a FROM d.t{i}) s{i} USING (a)")),
}
FILES = {
    "Files that replace one table": (1600, "CREATE OR REPLACE TABLE {t} AS SELECT * FROM p.d.raw"),
    "Files that replace and read one table": (
        1600,
        "CREATE OR REPLACE TABLE {t} AS SELECT r.* FROM p.d.raw r JOIN {t} USING (a)",
    ),
    "Files that insert into one table": (1600, "INSERT {t} (a) SELECT a + {i} FROM p.d.raw"),
    "Files that ALTER one column": (1000, "ALTER TABLE {t} ALTER COLUMN a DROP NOT NULL -- {i}"),
    "Files that each add a column": (1000, "ALTER TABLE {t} ADD COLUMN c{i} INT64"),
}


def catalog(tables: dict[str, list[str]], dtype: str = "INT64") -> dict[str, object]:
    objects = [
        {"name": table, "columns": [{"name": name, "dtype": dtype} for name in names]}
        for table, names in tables.items()
    ]
    return {"schema_objects": objects}


def lineage(make: Callable[[int], str], size: int, _: Path) -> Work:
    tables = {"d.t": ["a"], "d.wide": [f"c{i}" for i in range(size)]}
    known = Catalog.from_dict(catalog(tables | {f"d.t{i}": ["a", f"b{i}"] for i in range(size)}))
    sql = make(size)

    def work() -> None:
        assert not extract_lineage(sql, known).to_dict()["diagnostics"]

    return work


def write(folder: Path, sql: str, size: int, table: str, dtype: str) -> Path:
    folder.mkdir()
    tables = catalog({table: ["a"], "p.d.raw": ["a"]}, dtype)
    (folder / "catalog.json").write_text(json.dumps(tables))
    for i in range(size):
        (folder / f"{i:05}.sql").write_text(sql.format(t=table, i=i))
    return folder


def check(sql: str, size: int, folder: Path) -> Work:
    table = f"p.d.t{next(_runs)}"
    states = [str(write(folder / dtype, sql, size, table, dtype)) for dtype in ("INT64", "NUMERIC")]

    def work() -> None:
        # A cache inside a checked folder is not used.
        done = CliRunner(env={"NISTOR_CACHE": states[0]}).invoke(nistor, ["check", *states])
        assert done.exit_code == 0, done.output

    return work


def compile_(sql: str, size: int, folder: Path) -> Work:
    workspace = write(folder / "files", sql, size, f"p.d.t{next(_runs)}", "INT64")

    def work() -> None:
        loaded = load_workspace(workspace)
        plan = Plan(Estate(merge(read_reports(loaded))), loaded.owners_of)
        for node in plan.nodes:
            plan.fingerprint(node)
            build_edges(plan, describe(plan, node))

    return work


def inputs() -> Iterator[tuple[str, str, int, Callable[[int, Path], Work]]]:
    for name, (size, make) in SCRIPTS.items():
        yield name, "lineage", size, partial(lineage, make)
    for name, (size, sql) in FILES.items():
        yield name, "check", size, partial(check, sql)
        yield name, "compile", size, partial(compile_, sql)


def seconds(prepare: Callable[[int, Path], Work], size: int) -> float:
    with TemporaryDirectory() as folder, rarer_collection():
        work = prepare(size, Path(folder))
        gc.collect()
        start = time.process_time()
        work()
        return time.process_time() - start


@click.command(help=__doc__)
@click.option("--only", default="", help="Only the inputs with this in their name.")
@click.option("--rounds", default=3, help="The best of these counts.")
def main(only: str, rounds: int) -> None:
    table = [["Input", "Through", "Size", "CPU seconds", "Times a tenth of that size"]]
    for name, way, size, prepare in inputs():
        if only in name:
            seconds(prepare, 2)  # imports
            runs = [(seconds(prepare, size // 10), seconds(prepare, size)) for _ in range(rounds)]
            small, large = map(min, zip(*runs, strict=True))
            table.append([name, way, f"{size:,}", f"{large:.2f}", f"{large / small:.1f}"])
    harness.print_table(table)


if __name__ == "__main__":
    main()
