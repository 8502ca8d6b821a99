import atexit
import json
from tempfile import TemporaryDirectory

from click.testing import CliRunner

from nistor.cli.main import main

CACHE = TemporaryDirectory(prefix="nistor-cache-")
atexit.register(CACHE.cleanup)


def catalog(**tables):
    objects = [
        {
            "name": f"p.d.{name}",
            "kind": "table",
            "columns": [{"name": column, "dtype": dtype} for column, dtype in columns.items()],
        }
        for name, columns in tables.items()
    ]
    return json.dumps({"schema_objects": objects})


def write(folder, files):
    """A file given as None is deleted."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if text is None:
            (folder / name).unlink(missing_ok=True)
        else:
            (folder / name).write_text(text)
    return folder


def run_check(*arguments, **env):
    runner = CliRunner(env={"GITHUB_ACTIONS": None, "NISTOR_CACHE": CACHE.name, **env})
    return runner.invoke(main, ["check", *map(str, arguments)], catch_exceptions=False)


def outcome(*arguments, **env):
    """The exit status and each node's verdict."""
    result = run_check(*arguments, "--format", "json", **env)
    assert result.stdout, result.stderr
    nodes = json.loads(result.stdout)["affected_nodes"]
    return result.exit_code, {node["id"]: node["verdict"] for node in nodes}


def states(tmp_path, base, edits):
    return write(tmp_path / "base", base), write(tmp_path / "head", base | edits)
