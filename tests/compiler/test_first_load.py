import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from litestar.testing import TestClient

from nistor.access.users import ensure_admin
from nistor.compiler import first_load, runs
from nistor.demo import SHOP
from nistor.errors import UnavailableError
from nistor.estate.estate import Estate
from nistor.estate.reports import SourceReport, merge
from nistor.server.app import create_app
from nistor.sources.load import load_workspace
from nistor.store.connect import open_database
from tests.compiler.hostile import Hostile
from tests.support.database import ADMIN_TOKEN, local_settings
from tests.support.estate import compile_folder, dump, report_of, table

# The command, as if any workspace were large and any few scripts worth a core.
COMMAND = """
import os, signal, sys
from nistor.cli.main import main
from nistor.compiler import cores, first_load
first_load.LEAST_SQL_FILES, cores._WORTH_A_PROCESS = 1, 2
if step := os.environ.get("DIE_AT"):
    setattr(first_load, step, lambda *_: os.kill(os.getpid(), signal.SIGKILL))
main()
"""
ODD = '''CREATE VIEW p.d.odd AS SELECT CONCAT(a, """x"\r\n\\\\",;é😀""") AS `b c`, "" AS blank
FROM p.d.nowhere'''


def nistor_compile(home, folder, **more):
    env = {name: value for name, value in os.environ.items() if not name.startswith("NEO4J_")}
    env |= {"NISTOR_HOME": str(home), "NISTOR_NEO4J_HEAP": "1g", "NISTOR_NEO4J_PAGE_CACHE": "256m"}
    call = [sys.executable, "-c", COMMAND, "compile", folder]
    return subprocess.run(call, env=env | more, capture_output=True, text=True)


def graph_of(database):
    nodes, edges = dump(database)
    return sorted(
        (repr(names), [pair for pair in properties if pair[1] != []])
        for *names, properties in (*nodes, *edges)
    )


def answers_of(database, settings):
    ensure_admin(database, ADMIN_TOKEN)
    headers = {"Authorization": f"Bearer {ADMIN_TOKEN}"}
    with TestClient(create_app(settings, database)) as client:

        def get(path, **query):
            answer = client.get(f"/api/v1/{path}", params=query, headers=headers)
            assert answer.status_code == 200, answer.text
            return json.loads(json.dumps(answer.json()), object_hook=without_times)

        found = [get("lineage/coverage"), get("lineage/personal_data"), get("lineage/openlineage")]
        for node in ("shop.raw.orders", "shop.staging.orders"):
            found += [get(f"nodes/{node}/impact"), get(f"lineage/erd/{node}")]
            found.append(columns := get("lineage/columns", node_id=node))
            for route in ("ancestors", "descendants", "field_group"):
                name = columns["columns"][0]["name"]
                found.append(get(f"lineage/column_{route}/{node}", column_name=name))
            found.append(get(f"nodes/{node}/column_impact", column_name=name))
        return found


def without_times(found):
    own = ("sources", "eventTime", "runId")
    return {
        key: value for key, value in found.items() if not key.endswith("_at") and key not in own
    }


def test_an_imported_graph_is_the_one_that_a_compile_writes(database, tmp_path):
    home, folder = tmp_path / "new", shutil.copytree(SHOP, tmp_path / "shop")
    (folder / "odd.sql").write_bytes(ODD.encode())
    for seed in range(3):
        (folder / f"hostile{seed}.sql").write_bytes(Hostile(seed).script())
    (folder / "hostile.json").write_bytes(Hostile(1).catalog())

    assert nistor_compile(home, folder, DIE_AT="import_graph").returncode == -signal.SIGKILL
    assert not (home / "neo4j").exists()
    loaded = nistor_compile(home, folder)
    assert "importing" in loaded.stderr and "without the importer" not in loaded.stderr
    assert not (home / "first-load").exists()

    written, settings = compile_folder(database, folder), local_settings(home)
    with open_database(settings) as imported:
        (run,) = runs.recent(imported, 10)
        assert (run.status, run.generation, run.published) == (written.status, 1, True)
        assert (run.added, run.coverage) == (written.added, written.coverage)
        assert graph_of(imported) == graph_of(database)
        assert answers_of(imported, settings) == answers_of(database, settings)
        assert not compile_folder(imported, folder).published

        for file in folder.rglob("*.sql"):
            file.write_bytes(file.read_bytes() + b"\n-- edited")
        (folder / "odd.sql").unlink()
        ours, theirs = compile_folder(imported, folder), compile_folder(database, folder)
        assert (ours.added, ours.removed) == (theirs.added, theirs.removed)
        assert ours.edited == theirs.edited
        assert graph_of(imported) == graph_of(database)


@pytest.fixture
def small(tmp_path, monkeypatch):
    monkeypatch.setattr(first_load, "LEAST_SQL_FILES", 1)
    (folder := tmp_path / "sql").mkdir()
    (folder / "a.sql").write_text("CREATE VIEW p.d.a AS SELECT 1 AS x")
    return local_settings(tmp_path / "home"), lambda: load_workspace(folder)


def test_a_failed_import_leaves_the_home_to_an_ordinary_compile(small, monkeypatch, caplog):
    def fail(*_):
        raise UnavailableError("no room")

    monkeypatch.setattr(first_load, "import_graph", fail)
    assert first_load.first_load(*small) is None
    assert "no room" in caplog.text
    assert [path for path in small[0].home.iterdir() if path.is_dir()] == []


def test_a_home_that_has_a_database_is_never_imported_into(small):
    (kept := Path(small[0].home, "neo4j", "data")).mkdir(parents=True)
    assert first_load.first_load(*small) is None
    assert [*small[0].home.rglob("*")] == [kept.parent, kept]


STATEMENTS = (
    "CREATE VIEW p.d.t{} AS SELECT * FROM p.d.t{}",
    "CREATE TABLE p.d.t{} AS SELECT *, 1 AS n{} FROM p.d.t0",
    "ALTER TABLE p.d.t{} ADD COLUMN c{} INT64",
    "INSERT p.d.t{} SELECT * FROM p.d.t{}",
    "CREATE TABLE p.d.t{} LIKE p.d.t{}",
)
NUMBER = st.integers(0, 4)


@given(st.lists(st.builds(str.format, st.sampled_from(STATEMENTS), NUMBER, NUMBER), max_size=8))
def test_parsing_ahead_changes_no_result(texts):
    report = report_of(table("p.d.t0", a="INT64"), **{f"s{n}": t for n, t in enumerate(texts)})
    inventory = merge([SourceReport("sql", "sql", report)])
    ahead = Estate(inventory, spread=lambda work, scripts: [work([each]) for each in scripts])
    assert ahead.summaries == Estate(inventory).summaries
