"""Checks a repository's real commits, each against its parent: `python -m benchmarks.replay DIR`.

DIR is a git checkout in which `nistor init` has run. It is cloned, and left as it is.
"""

import base64
import shutil
import subprocess
import zlib
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import msgspec

from benchmarks.harness import print_table
from nistor.check import trees
from nistor.check.files import Listing
from nistor.check.gate import CheckResult, Outside, check
from nistor.check.policy import read_policy
from nistor.check.states import read_reports
from nistor.errors import InputError
from nistor.estate.digest import code_version
from nistor.estate.estate import Estate
from nistor.estate.reports import merge
from nistor.estate.snapshot import Snapshot
from nistor.sources.load import load_workspace
from nistor.sources.registry import TOOLS
from nistor.workspace.config import FILE_NAME, read_config

_OUTCOMES = {0: "passes", 1: "fails", 3: "unknown"}
_SETTINGS = {kind: tool.settings for kind, tool in TOOLS.items()}
_SHOWN = 8


def git(folder: Path, *arguments: object) -> str:
    call = ["git", "-C", str(folder), *map(str, arguments)]
    return subprocess.run(call, check=True, capture_output=True, text=True).stdout


def parsed_once(folder: Path) -> Outside:
    """Only a parse cache, which spares each check the scripts that no commit has reached."""
    estate = Estate(merge(read_reports(load_workspace(folder, None, canonical=True))))
    packed = base64.b64encode(zlib.compress(msgspec.msgpack.encode(estate.cache), 1))
    return Outside(Snapshot(cache_version=code_version(), cache=packed.decode()))


def checked(base: Path, head: Path, outside: Outside) -> CheckResult:
    old, new = (trees.files_in(trees.Tree(folder)) for folder in (base, head))
    earlier = load_workspace(base, None, canonical=True)
    known = [source.name for source in earlier.sources]
    later = load_workspace(head, None, canonical=True, earlier=known)
    policy = read_policy(read_config(head, _SETTINGS).config.check, None, ())
    return check(earlier, later, Listing.of(base, old, head, new), policy, outside, later.owners_of)


def print_causes(result: CheckResult) -> None:
    causes = (n for n in result.affected_nodes if n.verdict in ("fails", "unknown"))
    for node in [node for node in causes if not node.inherited][:_SHOWN]:
        for evidence in node.evidence[:2]:
            click.echo(f"  {node.verdict} {evidence.file}:{evidence.line}: {evidence.message}")


@click.command()
@click.argument("repository", type=click.Path(exists=True, resolve_path=True, path_type=Path))
@click.option("--commits", default=30, help="How many, of those that touch --path.")
@click.option("--until", default="HEAD", help="The newest of them.")
@click.option("--path", "pathspec", default="sql/*.sql", help="A git pathspec.")
def main(repository: Path, commits: int, until: str, pathspec: str) -> None:
    log = ("log", "--first-parent", f"-{commits}", "--format=%h %s", until, "--", pathspec)
    outcomes = Counter[str]()
    with TemporaryDirectory(prefix="nistor-replay-") as scratch:
        base, head = Path(scratch, "base"), Path(scratch, "head")
        for folder in (base, head):
            git(repository, "clone", "--shared", "--no-checkout", ".", folder)
            shutil.copy(repository / FILE_NAME, folder)
        outside = None
        for line in git(repository, *log).splitlines():
            commit = line.split()[0]
            git(base, "checkout", "--detach", f"{commit}^")
            git(head, "checkout", "--detach", commit)
            try:
                outside = outside or parsed_once(base)
                result = checked(base, head, outside)
            except InputError as error:
                outcomes["not checked"] += 1
                click.echo(f"not checked {line}\n  {error}")
                continue
            outcomes[_OUTCOMES[result.exit_status]] += 1
            click.echo(f"{_OUTCOMES[result.exit_status]} {line}")
            print_causes(result)
    print_table([list(outcomes), [str(count) for count in outcomes.values()]])


if __name__ == "__main__":
    main()
