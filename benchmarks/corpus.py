"""Compiles a corpus and cross-checks its verdicts: `python -m benchmarks.corpus DIR PROJECT`.

DIR holds `catalog.json` and `sql/`, with one file for each table or view, named after it.
"""

import json
import random
import re
import shutil
import sys
from collections import Counter
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import httpx

from benchmarks import harness
from nistor.impact.schema_diff import edited
from nistor.model import Column, TableSchema

_HEADER = re.compile(r"CREATE\s+OR\s+REPLACE\s+VIEW\s+\S+\s+AS\b")


class Corpus:
    def __init__(self, scratch: Path, project: str, env: dict[str, str]) -> None:
        self.scratch, self.base, self.head = scratch, scratch / "base", scratch / "head"
        self.env, self.flags = env, ["--default-project", project]
        self.rng = random.Random(1)

    def time_compiles(self) -> float:
        def run() -> harness.Cost:
            return harness.measure(self.env, "compile", self.base, *self.flags)

        cold, unchanged = run(), run()
        leaf = next(f for f in sorted(self.base.glob("sql/*")) if _HEADER.search(f.read_text()))
        original = leaf.read_text()
        leaf.write_text(_wrapped(original, "*, 1 AS added"))
        one = run()
        leaf.write_text(original)
        run()
        for name, cost in (("Cold", cold), ("Unchanged", unchanged), ("One file", one)):
            print(f"{name}: {cost.seconds:.1f} s, {cost.seconds / cold.seconds:.1%} of cold")
            print(*cost.output.splitlines()[: 2 if cost is not unchanged else 1], sep="\n")
        return cold.seconds

    def check(self, *arguments: object) -> tuple[dict[str, str], float]:
        cost = harness.measure(self.env, "check", *arguments, "--format=json", *self.flags)
        return _verdicts(json.loads(cost.output)), cost.seconds

    def drop_from_catalog(self, client: httpx.Client, count: int) -> None:
        """Fields that something reads, of tables whose schema only the catalog gives."""
        text = (self.base / "catalog.json").read_text()
        candidates = [
            entry["name"]
            for entry in json.loads(text)["schema_objects"]
            if not (self.base / "sql" / f"{entry['name']}.sql").exists()
            and _readers(client, entry["name"])
        ]
        agreed, seen = 0, Counter[str]()
        for table in self.rng.choices(candidates, k=count):
            field = self.rng.choice(_columns(client, table))
            catalog = json.loads(text)
            entry = next(entry for entry in catalog["schema_objects"] if entry["name"] == table)
            schema = TableSchema(table, tuple(Column(**column) for column in entry["columns"]))
            left = edited(schema, field, lambda _: None).columns
            entry["columns"] = [{"name": column.name, "dtype": column.dtype} for column in left]
            (self.head / "catalog.json").write_text(json.dumps(catalog))
            graph = _verdicts(
                client.get(f"nodes/{table}/column_impact", params={"column_name": field}).json()
            )
            agreed += _agree(f"{table} {field}", graph, self.check(self.base, self.head)[0])
            seen.update(graph.values())
        (self.head / "catalog.json").write_text(text)
        print(
            f"The graph and the check agree on {agreed} of {count} drops: {dict(seen)}", flush=True
        )

    def drop_from_views(self, client: httpx.Client, count: int, cold: float) -> None:
        """Columns of widely read views, each checked from a workspace of that view alone."""
        server, snapshot = str(client.base_url), self.scratch / "snapshot.json"
        harness.measure(self.env, "snapshot", snapshot, "--server", server)
        files = [f for f in sorted(self.base.glob("sql/*")) if _HEADER.search(f.read_text())]
        whole = [f for f in files if client.get(f"nodes/{f.stem}").json().get("schema_complete")]
        views = sorted(whole, key=lambda file: -_readers(client, file.stem))[:10]
        agreed, seen, times = 0, Counter[str](), []
        for number, file in enumerate(self.rng.choices(views, k=count)):
            column = re.split(r"[.\[]", self.rng.choice(_columns(client, file.stem)))[0]
            texts = (file.read_text(), _wrapped(file.read_text(), f"* EXCEPT (`{column}`)"))
            alone = [self.scratch / f"{side}{number}" for side in ("base", "head")]
            for folder, text in zip(alone, texts, strict=True):
                folder.mkdir()
                (folder / "view.sql").write_text(text)
            (self.head / "sql" / file.name).write_text(texts[1])
            expected = self.check(self.base, self.head)[0]
            (self.head / "sql" / file.name).write_text(texts[0])
            served, seconds = self.check(*alone, "--server", server)
            saved = self.check(*alone, "--snapshot", snapshot)[0]
            agreed += _agree(f"{file.stem} {column}", expected, served, saved)
            seen.update(expected.values())
            times.append(seconds)
        print(f"Server, snapshot and whole corpus agree on {agreed} of {count} drops: {dict(seen)}")
        print(
            f"With --server: median {median(times):.1f} s, at most {max(times) / cold:.1%} of cold"
        )


def main(corpus: Path, project: str) -> None:
    with TemporaryDirectory() as name, harness.neo4j(Path(name, "home")) as (_, env):
        run = Corpus(Path(name), project, env)
        for copy in (run.base, run.head):
            shutil.copytree(corpus, copy)
        cold = run.time_compiles()
        with harness.server(env, "serve") as client:
            run.drop_from_views(client, 20, cold)
            run.drop_from_catalog(client, 50)


def _wrapped(view: str, select: str) -> str:
    opened = _HEADER.sub(lambda header: f"{header[0]} SELECT {select} FROM (", view, 1)
    return opened.rstrip().removesuffix(";") + "\n)"


def _readers(client: httpx.Client, table: str) -> int:
    return len(client.get(f"dependencies/first_descendants/{table}").json()["nodes"])


def _columns(client: httpx.Client, table: str) -> list[str]:
    answer = client.get("lineage/columns", params={"node_id": table}).json()
    return [column["name"] for column in answer["columns"]]


def _verdicts(answer: Any) -> dict[str, str]:
    return {node["id"]: node["verdict"] for node in answer["affected_nodes"]}


def _agree(case: str, first: dict[str, str], *others: dict[str, str]) -> bool:
    for other in others:
        if other != first:
            print(f"  differ on {case}: {sorted(first.items() ^ other.items())[:6]}", flush=True)
    return all(other == first for other in others)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
