from functools import partial
from pathlib import Path

import click
import msgspec

from nistor.cli.ci_log import inert, inert_json
from nistor.cli.variables import var_option
from nistor.errors import InputError
from nistor.memory import rarer_collection
from nistor.onboarding import render
from nistor.onboarding.survey import survey
from nistor.workspace.config import FILE_NAME
from nistor.workspace.templates.variables import parse_assignments


@click.command()
@click.argument("folder", metavar="[DIR]", default=".", type=click.Path(path_type=Path))
@click.option("--dry-run", is_flag=True, help="Write nothing.")
@click.option("--format", "form", type=click.Choice(["text", "json"]), default="text")
@click.option("--default-project", metavar="P", help="The project of names that give none.")
@var_option
@rarer_collection()
def command(
    folder: Path,
    dry_run: bool,
    form: str,
    default_project: str | None,
    assignments: tuple[str, ...],
) -> None:
    """Say what Nistor understands of DIR, and write a nistor.toml for it.

    It never overwrites one. Exits with 1 if there is nothing to read.
    """
    variables = parse_assignments(assignments)
    say = partial(click.echo, err=True) if form == "text" else lambda _: None
    found = survey(folder, default_project, variables, say)
    config, path = render.as_toml(found, variables), folder / FILE_NAME
    status = "kept" if path.exists() or path.is_symlink() else "not_written"
    if status != "kept" and found.found_anything and not dry_run:
        try:
            with path.open("x", encoding="utf-8") as file:
                file.write(config)
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}") from None
        status = "written"
    found = msgspec.structs.replace(found, config=config, config_status=status)
    if form == "json":
        click.echo(inert_json(msgspec.json.format(msgspec.json.encode(found)).decode()))
    else:
        click.echo(inert(render.as_text(found)))
    raise SystemExit(0 if found.found_anything else 1)
