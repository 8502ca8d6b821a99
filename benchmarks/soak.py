"""Reads under publishes and a crash of Neo4j: `python -m benchmarks.soak [SECONDS]`.

32 clients read from `nistor up` while its workspace flips between two states, another client stores
rules, incidents and ledger entries, and Neo4j is killed once.
Before that, first loads are killed, with the importer and without it.
"""

import os
import random
import signal
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import msgspec

from benchmarks import harness
from benchmarks.estate import generate
from nistor.store.database import Database

_CLIENTS = 32
_EDITED = "corp.domain0.l9_0"
_PATHS = [
    f"dependencies/descendants/{_EDITED}",
    "dependencies/ancestors/corp.domain0.l14_0",
    "nodes/corp.domain0.raw_119/impact?max_depth=4",
    "lineage/columns?node_id=corp.domain0.l10_0",
    f"lineage/column_descendants/{_EDITED}?column_name=customer",
    f"lineage/erd/{_EDITED}",
    f"nodes/{_EDITED}",
]
_LEDGER_TABLE = "corp.domain0.raw_118"


class Soak:
    def __init__(self, client: httpx.Client, workspace: Path) -> None:
        self.client = client
        self.file = workspace / "domain0/l9_0.sql"
        # The second state has another source and one more field, which `*` carries downstream.
        second = "SELECT *, m1 AS extra FROM `corp.domain0.raw_119`"
        self.texts = [self.file.read_text(), f"CREATE OR REPLACE VIEW `{_EDITED}` AS {second}"]
        self.state_of: dict[int, int] = {}
        self.expected = [self._settle(state) for state in (1, 0)][::-1]
        self.deadline = 0.0

    def _settle(self, state: int) -> dict[str, bytes]:
        self.file.write_text(self.texts[state])
        self.client.post("compiler/runs?wait=true").raise_for_status()
        return {path: _parts(self.client.get(path))[1] for path in _PATHS}

    def read(self, seed: int) -> list[tuple[float, str]]:
        rng, seen = random.Random(seed), []
        while time.monotonic() < self.deadline:
            response = self.client.get(path := rng.choice(_PATHS))
            seen.append((time.monotonic(), self._judge(path, response)))
            time.sleep(0 if response.is_success else 0.2)
        return seen

    def _judge(self, path: str, response: httpx.Response) -> str:
        if not response.is_success:
            return str(response.status_code)
        generation, body = _parts(response)
        states = [state for state in (0, 1) if self.expected[state][path] == body]
        if len(states) == 1 and self.state_of.setdefault(generation, states[0]) != states[0]:
            return "mixed"
        return "right" if states else "wrong"

    def flip(self) -> None:
        for turn in count(1):
            if time.monotonic() > self.deadline:
                return
            self.file.with_suffix(".new").write_text(self.texts[turn % 2])
            self.file.with_suffix(".new").replace(self.file)
            if not self.client.post("compiler/runs?wait=true&timeout=60").is_success:
                time.sleep(1)

    def store(self) -> tuple[list[str], set[str]]:
        """What the server said that it stored: addresses of rules and incidents, and job ids."""
        addresses, jobs, began = [], set(), time.monotonic()
        aside = ["corp.domain0.l1_1"]  # in none of the answers that are compared
        check = {"type": "data_quality_check", "check": "not_null", "column": "id"}
        while time.monotonic() < self.deadline:
            name = f"n{time.monotonic_ns()}"
            rule = {"name": name, "targets": aside, "triggers": aside, "executor": check}
            for route, body in (("rules", rule), ("incidents", {"title": name, "node_ids": aside})):
                if (response := self.client.post(route, json=body)).is_success:
                    addresses.append(f"{route}/{response.json()['id']}")
            if self.client.post("ledger/events", json=_write_event(name)).is_success:
                jobs.add(name)
            time.sleep(max(1, (self.deadline - began) / 190))  # a trace gives 200 writes
        return addresses, jobs


def kill_first_loads(scratch: Path) -> None:
    """Each dies at a later step than the last. The compile after them must give the whole graph."""
    generate(workspace := scratch / "workspace", 7500)
    call = [*harness.NISTOR, "compile", workspace]
    env = harness.environment(scratch / "imported", NISTOR_LOG_LEVEL="info")
    for step, delay in (("1 of 4", 1), ("2 of 4", 0.5), ("3 of 4", 3), ("4 of 4", 8)):
        with subprocess.Popen(call, env=env, stderr=subprocess.PIPE, text=True) as load:
            next(line for line in load.stderr or () if step in line)
            time.sleep(delay)
            load.kill()
        if (scratch / "imported/neo4j").exists():
            raise SystemExit(f"a load that was killed in step {step} left a database")
    harness.measure(env, "compile", workspace)
    with harness.neo4j(scratch / "imported") as (database, _):
        imported = _size(database)
    with harness.neo4j(scratch / "written") as (database, env):
        for share in (0.2, 0.8):
            with subprocess.Popen(call, env=env) as load:
                while not share <= sum(_size(database)) / sum(imported) < share + 0.15:
                    if load.poll() is not None:
                        raise SystemExit("a load ended before it could be killed")
                    time.sleep(0.1)
                load.kill()
            if database.answer(lambda graph: graph.number):
                raise SystemExit("a load that was killed left a generation")
        harness.measure(env, "compile", workspace)
        if (written := _size(database)) != imported:
            raise SystemExit(f"after the kills, the graphs differ: {imported} and {written}")
    print("After 6 killed first loads, both graphs have {:,} nodes and {:,} edges".format(*written))


def _size(database: Database) -> tuple[int, int]:
    counts = ("(:Asset)", "(:Column)", "()-->()")
    assets, columns, edges = (
        database.run_statement(f"MATCH {each} RETURN count(*)").records[0][0] for each in counts
    )
    return assets + columns, edges


def main(seconds: float) -> None:
    with TemporaryDirectory() as name:
        kill_first_loads(Path(name))
    with TemporaryDirectory() as name:
        home, workspace = Path(name, "home"), Path(name, "workspace")
        generate(workspace, 2500)
        env = harness.environment(home, LINEAGE_LEDGER_ENABLED="true")
        with (
            harness.server(env, "up", workspace) as client,
            ThreadPoolExecutor(_CLIENTS + 2) as pool,
        ):
            soak = Soak(client, workspace)
            soak.deadline = time.monotonic() + seconds
            readers = [pool.submit(soak.read, seed) for seed in range(_CLIENTS)]
            flipper, storer = pool.submit(soak.flip), pool.submit(soak.store)
            time.sleep(seconds * 0.4)
            killed = time.monotonic()
            os.kill(
                msgspec.json.decode((home / "neo4j/server.json").read_bytes())["pid"],
                signal.SIGKILL,
            )
            seen = [answer for reader in readers for answer in reader.result()]
            flipper.result()
            addresses, jobs = storer.result()
            lost = sum(not client.get(address).is_success for address in addresses)
            asked = {"node_id": _LEDGER_TABLE, "limit": 200}
            trace = client.get("lineage/row_trace", params=asked).raise_for_status().text
            lost += sum(job not in trace for job in jobs)
    refusals = [moment - killed for moment, kind in seen if kind == "503"]
    print(
        f"Answers: {dict(Counter(kind for _, kind in seen))}, of {len(soak.state_of)} generations"
    )
    print(f"503 from {min(refusals):.1f} s to {max(refusals):.1f} s after the kill")
    print(f"Lost {lost} of {len(addresses) + len(jobs)} stored rules, incidents and ledger entries")
    if lost or {kind for _, kind in seen} != {"right", "503"}:
        raise SystemExit(1)


def _parts(response: httpx.Response) -> tuple[int, bytes]:
    answer = msgspec.json.decode(response.content)
    return answer.pop("generation"), msgspec.json.encode(answer)


def _write_event(job: str) -> dict[str, object]:
    change = {"insertedRowsCount": "1", "reason": "QUERY", "jobName": f"projects/corp/jobs/{job}"}
    return {
        "insertId": job,
        "timestamp": datetime.now(UTC).isoformat(),
        "protoPayload": {
            "resourceName": "projects/{}/datasets/{}/tables/{}".format(*_LEDGER_TABLE.split(".")),
            "metadata": {
                "@type": "type.googleapis.com/google.cloud.audit.BigQueryAuditMetadata",
                "tableDataChange": change,
            },
        },
    }


if __name__ == "__main__":
    main(float(sys.argv[1]) if sys.argv[1:] else 300)
