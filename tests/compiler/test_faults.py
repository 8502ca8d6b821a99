import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import msgspec
import pytest

from nistor.answers.impact.reach import blast_radius
from nistor.answers.lineage import assets
from nistor.answers.lineage.columns import columns_of
from nistor.answers.lineage.walk import WalkOptions
from nistor.compiler import runs
from nistor.compiler.lease import Lease, LeaseLostError
from tests.support.estate import compile_folder, dump

ROOT = Path(__file__).parents[2]
STATES = {
    "old": {
        "raw": "CREATE TABLE p.d.raw (a INT64, b INT64)",
        "mid": "CREATE TABLE p.d.mid AS SELECT a FROM p.d.raw WHERE b > 0",
        "end": "CREATE VIEW p.d.last AS SELECT * FROM p.d.mid",
        "gone": "CREATE VIEW p.d.gone AS SELECT a FROM p.d.last",
    },
    "new": {
        "raw": "CREATE TABLE p.d.raw (b INT64, c STRING)",
        "mid": "CREATE VIEW p.d.mid AS SELECT c, b FROM p.d.raw WHERE c != ''",
        "end": "CREATE VIEW p.d.last AS SELECT * FROM p.d.mid",
        "born": "CREATE VIEW p.d.born AS SELECT b FROM p.d.last; SELEC 1 FROM p.d.raw",
    },
}
STEPS = [
    "compiler/save_buckets",
    "publish/mark",
    "publish/retire",
    "publish/add/has_column",
    "history/add",
    "publish/close",
    "publish/add/feeds",
    "publish/add/derives",
    "publish/add/influences",
    "publish/add/named_by",
    "publish/flip",
    "publish/sweep",
]


@pytest.fixture
def folders(tmp_path):
    for state, files in STATES.items():
        (tmp_path / state).mkdir()
        for name, sql in files.items():
            (tmp_path / state / f"{name}.sql").write_text(sql)
    return {state: tmp_path / state for state in STATES}


def answer(database):
    def read(graph):
        return [
            blast_radius(graph, ["p.d.raw"], WalkOptions()),
            columns_of(graph, "p.d.last").columns,
            assets.get(graph, "p.d.mid"),
        ]

    return msgspec.json.encode(database.answer(read))


def quick_answer(database):
    """The read of one node, which checks the generation by itself."""
    while not (rows := database.read("read/current_asset", node_id="p.d.mid")):
        pass  # a publish overtook it
    return msgspec.structs.replace(assets.describe_current(rows[0]), generation=0)


@pytest.fixture
def whole(database, folders):
    """Each state's answer and graph. The database is left in the old one."""
    found = {}
    for state in ("new", "old"):
        compile_folder(database, folders[state], switch_workspace=True)
        found[state] = (answer(database), dump(database), quick_answer(database))
    return found


@contextmanager
def reading(database):
    seen, done = set(), threading.Event()

    def loop():
        while not done.wait(0.002):
            seen.add(answer(database))

    with ThreadPoolExecutor(1) as pool:
        reader = pool.submit(loop)
        try:
            yield seen
        finally:
            done.set()
        reader.result()


def test_a_compiler_killed_at_any_step_leaves_a_whole_graph(database, env, folders, whole):
    with reading(database) as seen:
        for number, step in enumerate(STEPS):
            call = [sys.executable, "-m", "tests.compiler.crashing", folders["new"], step]
            killed = subprocess.run(call, env=os.environ | env, cwd=ROOT)
            assert killed.returncode == -signal.SIGKILL, step
            flipped = number >= STEPS.index("publish/flip")
            assert answer(database) == whole["new" if flipped else "old"][0], step
            assert quick_answer(database) == whole["new" if flipped else "old"][2], step
            # The source may have gone back in the meantime, or not.
            for state in ("new", "old")[number % 2 :]:
                compile_folder(database, folders[state], switch_workspace=True)
                assert dump(database) == whole[state][1], step
    assert seen <= {whole["old"][0], whole["new"][0]}
    killed = [run for run in runs.recent(database, 100) if run.status == "interrupted"]
    assert len(killed) == len(STEPS)
    # The last two had published.
    assert [(run.published, run.removed.assets.ids) for run in killed[:3]] == [
        (True, ["p.d.gone", "sql:mid.sql"]),
        (True, ["p.d.gone", "sql:mid.sql"]),
        (False, []),
    ]


def test_racing_compilers_take_turns(database, folders, whole):
    with reading(database) as seen, ThreadPoolExecutor(2) as pool:
        done = list(
            pool.map(
                lambda state: compile_folder(database, folders[state], switch_workspace=True),
                [*STATES] * 5,
            )
        )
    assert seen <= {whole["old"][0], whole["new"][0]}
    published = [run.generation for run in done if run.published]
    assert len(published) == len(set(published))
    assert dump(database) in (whole["old"][1], whole["new"][1])


def test_one_of_many_contenders_gets_the_lease(database):
    with ThreadPoolExecutor(8) as pool:
        assert (
            len(list(filter(None, pool.map(lambda _: Lease.acquire(database, 30), range(8))))) == 1
        )


def test_a_compiler_that_slept_through_its_lease_cannot_write(database):
    sleeper = Lease.acquire(database, 0.01)
    time.sleep(0.05)
    assert Lease.acquire(database, 30)
    with pytest.raises(LeaseLostError):
        sleeper.write("publish/flip", next=9, health="{}", coverage="{}", run=None)
    assert runs.status(database).generation == 0
