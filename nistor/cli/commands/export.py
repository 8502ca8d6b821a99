import sys
import tempfile
from collections import Counter
from pathlib import Path

import click

from nistor.errors import InputError
from nistor.operations.backup import describe, export_to
from nistor.settings import Settings
from nistor.store.connect import open_database
from nistor.store.database import Database


@click.command()
@click.argument("file", default="-", type=click.Path(dir_okay=False, allow_dash=True))
def command(file: str) -> None:
    """Write everything that a compile cannot rebuild to FILE, or to standard output."""
    with open_database(Settings.from_env()) as database:
        try:
            counts = (
                export_to(database, sys.stdout.buffer) if file == "-" else _save(database, file)
            )
        except OSError as error:
            raise InputError(f"{file}: {error.strerror}") from None
    click.echo(f"Exported {describe(counts)}", err=True)


def _save(database: Database, file: str) -> Counter[str]:
    """Only its owner can read the file, and a failure leaves the last export whole."""
    path = Path(file)
    if path.exists() and not path.is_file():  # a pipe or a device must not be replaced
        with path.open("wb") as output:
            return export_to(database, output)
    path = path.resolve()
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder, "export")
        draft.touch(mode=0o600)
        with draft.open("wb") as output:
            counts = export_to(database, output)
        if not counts and path.exists() and path.stat().st_size > draft.stat().st_size:
            raise InputError(f"the database is empty, so {file} is kept; check NISTOR_HOME")
        draft.replace(path)
    return counts
