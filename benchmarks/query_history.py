"""Reads a generated job history over the Mozilla corpus's tables, and checks the answers.

    python -m benchmarks.query_history CORPUS [--jobs 1000000] [--shapes 5000]

CORPUS is the folder that `benchmarks.corpus` writes. The generator knows which columns each of
its queries reads, so it has the truth to compare with.
"""

import argparse
import json
import random
import resource
import shutil
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime, timedelta
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.harness import measure, neo4j, print_table
from nistor.answers.usage.readers import readers_of
from nistor.answers.usage.unused import MAX_LIMIT, unused
from nistor.model import Column
from nistor.sources.load import load_workspace
from nistor.sql.syntax.tokens import DIALECT
from nistor.sql.types import leaves
from nistor.store.database import Database

_CONFIG = 'discover = true\n[[sources]]\nkind = "query_history"\npath = "jobs.json"\n'
_DAYS = 80
_TESTS = {"STRING": "= '{word}'", "INT64": "> {number}", "DATE": ">= '{day}'"}

Columns = dict[str, str]  # each leaf's type, by its path


class Shape(NamedTuple):
    template: str
    table: str
    columns: frozenset[str]  # of that table, through any view
    user: str
    labels: list[dict[str, str]]


class History:
    def __init__(self, catalog: dict[str, Any], shapes: int, seed: int = 1) -> None:
        self._random = random.Random(seed)
        self.tables: dict[str, Columns] = {
            each["name"]: _leaves(each["columns"])
            for each in catalog["schema_objects"]
            if "columns" in each and not each["name"].endswith("*")
        }
        usable = [table for table, columns in self.tables.items() if len(_plain(columns)) > 5]
        usable = self._random.sample(usable, max(1, len(usable) * 3 // 4))
        self.views: dict[str, str] = {}
        self.read: dict[str, set[str]] = defaultdict(set)  # by views and by jobs
        self.runs: dict[str, Counter[str]] = defaultdict(Counter)
        self.columns: dict[tuple[str, str], set[str]] = defaultdict(set)
        self._shapes = [self._shape(n, self._random.choice(usable)) for n in range(shapes)]

    def _shape(self, number: int, table: str) -> Shape:
        pick, types = self._random, self.tables[table]
        columns = pick.sample(_plain(types), pick.randint(3, min(12, len(_plain(types)))))
        spelled = {path: ".".join(f"`{part}`" for part in path.split(".")) for path in columns}
        source, used = f"`{table}`", set(columns)
        if number % 20 == 0:
            # Of a view's columns, only those that the query needs are read.
            view, (dropped, filtered, *columns) = f"bench.views.v{number}", columns
            items = ", ".join(f"t.{spelled[c]} AS v{n}" for n, c in enumerate([*columns, dropped]))
            where = f"t.{spelled[filtered]} IS NOT NULL"
            self.views[view] = f"CREATE VIEW {view} AS SELECT {items} FROM {source} t WHERE {where}"
            self.read[table] |= used
            source, used = view, used - {dropped}
            spelled = {column: f"v{n}" for n, column in enumerate(columns)}
        key, *shown = columns
        test = _TESTS.get(types[key], "IS NOT NULL")
        items = "".join(f",\n    t.{spelled[column]} AS c{n}" for n, column in enumerate(shown))
        template = (
            f"-- report {number}, run for {{word}}\nWITH base AS (\n  SELECT\n    '{{day}}' AS day"
            f"{items}\n  FROM {source} AS t\n  WHERE t.{spelled[key]} {test}\n)\n"
            f"SELECT base.*, COUNT(*) OVER () AS rows_{number}\nFROM base\nORDER BY 1\nLIMIT 500"
        )
        label = {"key": "looker_studio_report_id", "value": f"report-{number}"}
        user = f"user{pick.randrange(300)}@example.com"
        return Shape(template, table, frozenset(used), user, [label] * (number % 2))

    def jobs(self, count: int) -> Iterator[dict[str, Any]]:
        """Oldest first. A shape's literals change from day to day, and a tenth fail."""
        start = datetime.now(UTC) - timedelta(_DAYS)
        for number in range(count):
            shape = self._random.choice(self._shapes)
            at = start + timedelta(_DAYS) * number / count
            has_failed = self._random.random() < 0.1
            if not has_failed:
                self.runs[shape.table][shape.user] += 1
                self.columns[shape.table, shape.user] |= shape.columns
                self.read[shape.table] |= shape.columns
            values = {"day": f"{at:%Y-%m-%d}", "word": f"w{at:%j}", "number": at.toordinal()}
            parts = ("project_id", "dataset_id", "table_id")
            yield {
                "project_id": "bench",
                "job_id": f"job_{number:09}",
                "creation_time": f"{at:%Y-%m-%d %H:%M:%S.%f} UTC",
                "user_email": shape.user,
                "job_type": "QUERY",
                "statement_type": "SELECT",
                "state": "DONE",
                "error_result": {"reason": "stopped"} if has_failed else None,
                "query": shape.template.format(**values),
                "labels": shape.labels,
                "destination_table": dict(
                    zip(parts, ("bench", "_9f", f"anon{number}"), strict=True)
                ),
                "referenced_tables": [dict(zip(parts, shape.table.split("."), strict=True))],
                "total_bytes_billed": "10485760",
            }

    def write(self, folder: Path, count: int) -> None:
        (folder / "nistor.toml").write_text(_CONFIG)
        (folder / "views.sql").write_text(";\n".join(self.views.values()))
        with (folder / "jobs.json").open("w") as file:
            file.writelines(json.dumps(job) + "\n" for job in self.jobs(count))

    def differences(self, database: Database) -> list[str]:
        """Where Nistor's readers and unused columns are not the generator's."""
        found = []
        for table, runs in self.runs.items():
            counted, columns = Counter[str](), defaultdict(set)
            answer = database.answer(lambda g, t=table: readers_of(g, t, names_accounts=True))  # type: ignore[misc]
            for reader in answer.readers:
                counted[reader.principal] += reader.runs
                columns[reader.principal].update(reader.columns)
            if counted != runs or any(columns[u] != self.columns[table, u] for u in runs):
                found.append(f"the readers of {table}")
        idle = unused(database, 0, limit=MAX_LIMIT)
        listed = {(c.node_id, c.column_name) for c in idle.columns if c.node_id in self.tables}
        truth = {
            (t, path) for t, paths in self.tables.items() for path in paths.keys() - self.read[t]
        }
        return found + [f"{table}.{path}" for table, path in sorted(listed ^ truth)]


def _leaves(columns: list[dict[str, str]]) -> Columns:
    return dict(leaves([Column(column["name"], column["dtype"]) for column in columns]))


def _plain(columns: Columns) -> list[str]:
    return [path for path, type_ in columns.items() if "[]" not in path and type_ != "UNKNOWN"]


def _baseline(folder: Path) -> tuple[float, int]:
    began, seen = time.process_time(), set()
    with (folder / "jobs.json").open() as file:
        for line in file:
            if (sql := json.loads(line)["query"]) not in seen:
                seen.add(sql)
                DIALECT.tokenize(sql)
    return time.process_time() - began, len(seen)


def _read(folder: Path) -> tuple[float, int, int]:
    source = load_workspace(folder).sources[0]
    began = time.process_time()
    shapes = len(source.read(None).queries)
    return time.process_time() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, shapes


def _alone(work: Any, folder: Path) -> Any:
    """In a process of its own, so that its peak memory is its own."""
    with ProcessPoolExecutor(1, get_context("forkserver")) as pool:
        return pool.submit(work, folder).result()


def _check(history: History, folder: Path, home: Path) -> None:
    with neo4j(home) as (database, env):
        cost = measure(env, "compile", folder)
        wrong = history.differences(database)
        print(f"First compile: {cost.seconds:.0f} s, {cost.peak_bytes / 2**20:.0f} MB")
        print(f"Differences from the truth: {len(wrong)} {wrong[:5]}")
        generation = database.answer(lambda graph: graph.number)
        # The newer half, twice over.
        lines = folder / "jobs.json"
        with lines.open() as whole, (folder / "half").open("w") as half:
            for _ in range(2):
                whole.seek(lines.stat().st_size // 2)
                whole.readline()
                shutil.copyfileobj(whole, half)
        (folder / "half").replace(lines)
        measure(env, "compile", folder)
        is_same = database.answer(lambda graph: graph.number) == generation
        print(f"After an overlapping export: {len(history.differences(database))}", end=" ")
        print(f"differences, and {'the same' if is_same else 'A NEW'} generation")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--jobs", type=int, default=1_000_000)
    parser.add_argument("--shapes", type=int, default=5000)
    parser.add_argument("--no-check", action="store_true", help="time the reading only")
    asked = parser.parse_args()
    catalog = json.loads((asked.corpus / "catalog.json").read_text())
    rows = [["Jobs", "Texts", "Shapes", "Decode and tokenize", "Read", "Ratio", "Peak memory"]]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "workspace")
        folder.mkdir()
        shutil.copy(asked.corpus / "catalog.json", folder)
        for count in (asked.jobs // 10, asked.jobs):
            history = History(catalog, asked.shapes)
            history.write(folder, count)
            floor, texts = _alone(_baseline, folder)
            seconds, peak, shapes = _alone(_read, folder)
            counts = [f"{number:,}" for number in (count, texts, shapes)]
            times = [f"{floor:.1f} s", f"{seconds:.1f} s", f"{seconds / floor:.2f}"]
            rows.append([*counts, *times, f"{peak / 1024:.0f} MB"])
        print_table(rows)
        if not asked.no_check:
            _check(history, folder, Path(scratch, "home"))


if __name__ == "__main__":
    main()
