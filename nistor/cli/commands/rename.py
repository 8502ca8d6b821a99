import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from nistor.answers.text import spot_lines, verdict_lines
from nistor.check.policy import FAILED, PASSED, UNSURE, read_policy
from nistor.cli.caching import user_cache
from nistor.cli.ci_log import inert
from nistor.cli.outside import outside_options, read_outside
from nistor.cli.variables import var_option
from nistor.errors import ConflictError
from nistor.memory import rarer_collection
from nistor.rename.patch import unified_diff, write_all
from nistor.rename.run import Renamed, Renamer, Request
from nistor.sources.load import load_workspace
from nistor.text import printable
from nistor.workspace.templates.variables import parse_assignments


@click.command()
@click.argument("table")
@click.argument("column")
@click.argument("new_name")
@click.argument("folder", metavar="[DIR]", default=".", type=click.Path(path_type=Path))
@click.option("--write", is_flag=True, help="Change the files too: all of them or none.")
@click.option("--propagate", is_flag=True, help="Carry the new name on through plain copies.")
@outside_options
@click.option("--default-project", metavar="P", help="The project of names that give none.")
@var_option
@rarer_collection()
def command(
    table: str,
    column: str,
    new_name: str,
    folder: Path,
    write: bool,
    propagate: bool,
    server: str | None,
    saved: Path | None,
    default_project: str | None,
    assignments: tuple[str, ...],
) -> None:
    """Print the patch that renames a column, or a nested field such as address.postcode.

    Exits with 3 if it lists consumers that it could not edit or judge, and 1 if the name is taken.
    """
    outside, variables = read_outside(server, saved), parse_assignments(assignments)
    workspace = load_workspace(folder, default_project, variables=variables)
    project = workspace.default_project or outside.snapshot.default_project()
    load = partial(load_workspace, default_project=project, canonical=True, variables=variables)
    policy = read_policy(workspace.config.check, None, ())
    if sys.stderr.isatty():
        _say(f"Reading {folder}")
    with TemporaryDirectory(prefix="nistor-rename-") as scratch, user_cache(folder):
        renamer = Renamer(folder, load, policy, outside, workspace.owners_of)
        try:
            result = renamer.rename(Request(table, column, new_name, propagate), Path(scratch))
        except ConflictError as error:
            _say(f"nistor: {error}")
            raise SystemExit(FAILED) from None
    patch = unified_diff(folder, result.files)
    if write:
        write_all(folder, result.files)
    click.echo(patch, nl=False)
    _say(*_summary(result, write))
    raise SystemExit(UNSURE if result.left or result.blind_spots else PASSED)


def _summary(result: Renamed, is_written: bool) -> list[str]:
    count = f"{len(result.files):,} file{'' if len(result.files) == 1 else 's'}"
    lines = [f"Changed {count}." if is_written else f"The patch changes {count}."]
    if result.left or result.blind_spots:
        lines += ["These could not be edited or judged:", *verdict_lines(result.left)]
        lines += spot_lines(result.blind_spots)
    else:
        lines.append("The check passes on the result.")
    lines += [f"Compile again, since {file} is now out of date." for file in result.to_compile]
    return lines + (["For the stored tables:", *result.migrations] if result.migrations else [])


def _say(*lines: str) -> None:
    click.echo(inert("\n".join(map(printable, lines))), err=True)
