from typing import BinaryIO

import click

from nistor.operations.backup import describe, import_from
from nistor.settings import Settings
from nistor.store.connect import open_database
from nistor.text import decode


@click.command()
@click.argument("file", type=click.File("rb"))
def command(file: BinaryIO) -> None:
    """Load a file from `nistor export`. Compile afterwards to rebuild the graph."""
    lines = decode(file.read(), file.name).split("\n")
    with open_database(Settings.from_env()) as database:
        click.echo(f"Imported {describe(import_from(database, lines, file.name))}")
