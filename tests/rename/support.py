import re
import subprocess

from click.testing import CliRunner

from nistor.cli.main import main
from tests.check.support import CACHE, write


def run_rename(*arguments):
    runner = CliRunner(env={"NISTOR_CACHE": CACHE.name})
    return runner.invoke(main, ["rename", *map(str, arguments)], catch_exceptions=False)


def git_apply(folder, patch):
    if patch:
        subprocess.run(["git", "apply", "--whitespace=nowarn"], cwd=folder, input=patch, check=True)


def renamed(folder, files, *arguments):
    """The command's result, and the text of each file that its patch changes."""
    write(folder, files)
    result = run_rename(*arguments, folder)
    git_apply(folder, result.stdout_bytes)
    now = {name: (folder / name).read_text() for name in files}
    return result, {name: text for name, text in now.items() if text != files[name]}


def assert_renames(folder, table, column, marked, *flags, unseen=None):
    """Each file is given with `[old|new]` where renaming the column to `zip` must change it."""
    change = r"\[([^\[\]|]*)\|([^\[\]|]*)\]"
    old, new = ({n: re.sub(change, side, t) for n, t in marked.items()} for side in (r"\1", r"\2"))
    result, changed = renamed(folder, old, table, column, "zip", *flags)
    changed.pop(unseen, None)
    assert changed == {name: text for name, text in new.items() if text != old[name]}, result.stderr
    assert result.exit_code == 0, result.stderr
    return result
