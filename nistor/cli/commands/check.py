import os
import shlex
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import get_args

import click
import msgspec
from msgspec.structs import replace

from nistor.check import render, trees
from nistor.check.compiled import require_fresh_output
from nistor.check.files import Listing
from nistor.check.gate import CheckResult, check
from nistor.check.policy import FailOn, read_policy
from nistor.check.trees import Tree
from nistor.cli.caching import user_cache
from nistor.cli.ci_log import inert, inert_json
from nistor.cli.outside import outside_options, read_outside
from nistor.cli.variables import var_option
from nistor.errors import InputError
from nistor.memory import rarer_collection
from nistor.sources.load import load_workspace
from nistor.sources.registry import TOOLS
from nistor.workspace.config import as_tuple, read_config
from nistor.workspace.owners import Owners
from nistor.workspace.templates.variables import parse_assignments


@click.command()
@click.argument(
    "folders", metavar="[BASE_DIR HEAD_DIR | DIR]", nargs=-1, type=click.Path(path_type=Path)
)
@click.option("--base", metavar="GIT_REF", help="Compare DIR with where its branch left this ref.")
@click.option(
    "--format", "form", type=click.Choice(["text", "markdown", "json", "github"]), default="text"
)
@outside_options
@click.option("--compile-command", metavar="COMMAND", help="Run it in a copy of each state first.")
@click.option(
    "--fail-on",
    type=click.Choice(get_args(FailOn)),
    help="The mildest verdict that stops the merge.  [default: unknown]",
)
@click.option("--waive", multiple=True, metavar="ID=REASON", help="Let one consumer through.")
@click.option("--default-project", metavar="P", help="The project of names that give none.")
@click.option("--whole", is_flag=True, help="Analyse every script, as to fill the cache.")
@var_option
@rarer_collection()
def command(
    folders: tuple[Path, ...],
    base: str | None,
    form: str,
    server: str | None,
    saved: Path | None,
    compile_command: str | None,
    fail_on: FailOn | None,
    waive: tuple[str, ...],
    default_project: str | None,
    whole: bool,
    assignments: tuple[str, ...],
) -> None:
    """Say what a change to a workspace breaks.

    Exits with 1 if something fails or can no longer be read, 3 if the change reaches a consumer
    that cannot be judged or the server is away, and 2 if the check could not be made.
    """
    if len(folders) not in ((0, 1) if base else (2,)):
        raise click.UsageError("give BASE_DIR and HEAD_DIR, or --base GIT_REF and at most one DIR")
    load = partial(load_workspace, canonical=True, variables=parse_assignments(assignments))
    folder = folders[-1] if folders else Path()
    config = read_config(folder, {kind: tool.settings for kind, tool in TOOLS.items()}).config
    policy = read_policy(config.check, fail_on, waive)
    # From the checkout, as a compiled copy has no .git to say where CODEOWNERS may be.
    owners = Owners(folder, {key: as_tuple(names) for key, names in config.owners.items()})
    outside = read_outside(server, saved)
    # Without a project, the workspace's names would match nothing outside, and all would pass.
    if not (default_project or config.default_project):
        default_project = outside.snapshot.default_project()
    new = trees.checkout_of(folder) if base else Tree(folder)
    with TemporaryDirectory(prefix="nistor-check-") as name, user_cache(new.root, *folders):
        scratch = Path(name)
        old = trees.export(new, base, scratch / "base") if base else Tree(folders[0])
        files = trees.files_in(old), trees.files_in(new, by_git=bool(base))
        listing = Listing.of(old.workspace, files[0], new.workspace, files[1])
        if compile_command:
            old, new = trees.compiled(old, new, compile_command, scratch)
        # A first nistor.toml renames no table: it says what the names have meant all along.
        earlier = load(old.workspace, default_project, naming=config)
        known = [source.name for source in earlier.sources]
        head = load(new.workspace, default_project, earlier=known)
        if not compile_command:
            require_fresh_output(earlier, head)
        result = check(earlier, head, listing, policy, outside, owners.of, whole=whole)
    # The rename must read the workspace as this command did.
    words = [str(folder)] * (folder != Path()) + ["--write"]
    words += ["--default-project", default_project] if default_project else []
    words += [word for each in assignments for word in ("--var", each)]
    renames = [replace(r, command=f"{r.command} {shlex.join(words)}") for r in result.renames]
    result = replace(result, renames=renames)
    _print(result, form, _repository_prefix(folder))
    raise SystemExit(result.exit_status)


def _repository_prefix(folder: Path) -> str:
    try:
        return trees.checkout_of(folder).prefix
    except InputError:
        return ""


def _print(result: CheckResult, form: str, prefix: str) -> None:
    if form == "json":
        click.echo(inert_json(msgspec.json.format(msgspec.json.encode(result)).decode()))
    else:
        click.echo(inert((render.as_markdown if form == "markdown" else render.as_text)(result)))
    # The runner reads both streams, and the comment may be on its way to a file.
    wanted = form == "github" or os.environ.get("GITHUB_ACTIONS") == "true"
    if wanted and (annotations := render.as_annotations(result, prefix)):
        click.echo(annotations, err=form in ("json", "markdown"))
