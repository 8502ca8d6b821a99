import subprocess
import sys

from nistor.cli.commands import check
from tests.check.support import outcome, states

VIEW = {"v.sql": "CREATE VIEW p.d.v AS SELECT 1 AS a"}
PROGRAM = """
import atexit, sys
from nistor.cli.main import main
atexit.register(lambda: print(*sys.modules, file=sys.stderr))
main()
"""


def test_the_check_loads_neither_the_compiler_nor_the_driver(tmp_path):
    command = [sys.executable, "-c", PROGRAM, "check", *states(tmp_path, VIEW, {})]
    loaded = set(subprocess.run(command, capture_output=True, text=True, check=True).stderr.split())
    assert "nistor.estate" in loaded
    assert loaded.isdisjoint({"nistor.compiler", "nistor.store", "neo4j"})


def test_each_workspace_is_loaded_once(tmp_path, monkeypatch):
    roots, load = [], check.load_workspace

    def counted(root, *arguments, **options):
        roots.append(root.name)
        return load(root, *arguments, **options)

    monkeypatch.setattr(check, "load_workspace", counted)
    assert outcome(*states(tmp_path, VIEW, {})) == (0, {})
    assert roots == ["base", "head"]
