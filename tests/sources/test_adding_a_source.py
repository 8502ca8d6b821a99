"""Follows docs/adding-a-source.md in a copy of the package."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import nistor

PACKAGE = Path(nistor.__file__).parent
GUIDE = Path(__file__).parents[2] / "docs/adding-a-source.md"
CLAIMS = """
from pathlib import Path
from nistor.sources.load import load_workspace
print(load_workspace(Path("base")).source_of("bi/sales.report").name)
"""


def test_a_source_is_one_file_and_one_line(tmp_path, write):
    module, line = re.findall(r"(?s)```\w*\n(.*?)```", GUIDE.read_text())
    sources = shutil.copytree(PACKAGE, tmp_path / "nistor") / "sources"
    (sources / "reports.py").write_text(module)
    registry, last = sources / "registry.py", '    "sql_files:'
    registry.write_text(registry.read_text().replace(last, line + last))
    assert line.count("\n") == 1

    def run(*arguments):
        env = os.environ | {"PYTHONPATH": str(tmp_path)}
        command = [sys.executable, *arguments]
        return subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)

    for side, columns in (("base", "1 AS id, 2 AS total"), ("head", "1 AS id")):
        write({f"{side}/orders.sql": f"CREATE OR REPLACE TABLE p.d.orders AS SELECT {columns}"})
        write({f"{side}/bi/sales.report": "SELECT total FROM p.d.orders"})
    checked = run("-m", "nistor", "check", "base", "head")
    assert checked.returncode == 1, checked.stderr
    assert "bi/sales.report" in checked.stdout
    assert run("-c", CLAIMS).stdout == "reports\n"
    write({"base/nistor.toml": '[[sources]]\nkind = "reports"\npath = "bi"'})
    assert run("-c", CLAIMS).stdout == "reports:bi\n"
