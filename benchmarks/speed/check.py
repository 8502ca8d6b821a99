"""`nistor check` of one edited view, which loses a column: with no cache, and with main's.

The figure is the mean over the most widely read view and two seeded others that have readers.
"""

import json
import random
import re
import shutil
import statistics
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from benchmarks import harness
from benchmarks.speed.sides import Bench, Row, Side
from nistor import Catalog, extract_lineage

ROUNDS = 2
_VIEW = re.compile(r"^CREATE OR REPLACE VIEW\s+`([^`]+)`\s+AS\b", re.MULTILINE)


def rows(bench: Bench) -> Iterator[Row]:
    released, today = bench.sides
    head = shutil.copytree(bench.corpus, bench.scratch / "head")
    of_main, cache = bench.scratch / "main", bench.scratch / "cache"
    _check(bench, today, bench.corpus, of_main, "--whole")
    seconds: dict[str, list[float]] = {"released": [], "cold": [], "cached": []}
    for file, edited in _edits(head):
        text = file.read_text("utf-8")
        file.write_text(edited, "utf-8")
        runs: dict[str, list[harness.Cost]] = {name: [] for name in seconds}
        for _ in range(ROUNDS):
            runs["released"].append(_check(bench, released, head, cache))
            shutil.rmtree(cache, ignore_errors=True)
            runs["cold"].append(_check(bench, today, head, cache))
            shutil.copytree(of_main, cache, dirs_exist_ok=True)
            runs["cached"].append(_check(bench, today, head, cache))
        _compare(file, *(costs[0] for costs in runs.values()))
        for name, costs in runs.items():
            seconds[name].append(min(cost.seconds for cost in costs))
        file.write_text(text, "utf-8")
    for name in ("cold", "cached"):
        means = (statistics.mean(seconds[each]) for each in ("released", name))
        yield Row(f"`nistor check` of one edit, {name}", "seconds", *means)


def _check(bench: Bench, side: Side, head: Path, cache: Path, *more: str) -> harness.Cost:
    env = side.environment(bench.scratch, NISTOR_CACHE=str(cache))
    options = ["--default-project", bench.project, "--format", "json", *more]
    return harness.measure(env, "check", bench.corpus, head, *options)


def _compare(file: Path, released: harness.Cost, cold: harness.Cost, cached: harness.Cost) -> None:
    if cold.output != cached.output:
        raise SystemExit(f"{file.name}: the cache changes the answer")
    was, now = (
        {
            node["id"]
            for node in json.loads(c.output)["affected_nodes"]
            if node["verdict"] == "fails"
        }
        for c in (released, cold)
    )
    if was - now:
        raise SystemExit(f"{file.name}: only the release says that {min(was - now)} fails")


def _edits(folder: Path) -> Iterator[tuple[Path, str]]:
    """Each file, with a text in which its view lacks the column that most readers name."""
    texts = {file: file.read_text("utf-8") for file in sorted(folder.rglob("*.sql"))}
    views = {found[1]: file for file, text in texts.items() if (found := _VIEW.search(text))}
    readers: dict[str, list[str]] = {view: [] for view in views}
    for file, text in texts.items():
        for view in views.keys() & re.findall(r"`([^`]+)`", text):
            readers[view] += [text] * (file != views[view])
    widest, *others = sorted(filter(readers.get, views), key=lambda view: -len(readers[view]))
    random.Random(0).shuffle(others)
    edits = (
        (view, column) for view in (widest, *others) if (column := _named(view, readers[view]))
    )
    for _, (view, column) in zip(range(3), edits, strict=False):
        start, query = re.split(r"(?<=`)\s+AS\b", texts[views[view]], maxsplit=1)
        query = query.rstrip().removesuffix(";")
        yield views[view], f"{start} AS SELECT * EXCEPT ({column}) FROM ({query}\n)"


def _named(view: str, readers: list[str]) -> str | None:
    counts = Counter(
        re.split(r"[.\[]", node["name"])[0]
        for sql in readers
        for table in extract_lineage(sql, Catalog()).to_dict()["referenced_columns"]["objects"]
        if table["name"] == view
        for node in table["nodes"]
    )
    return max(counts, key=counts.__getitem__, default=None)
