from pathlib import Path

import click
import msgspec

from nistor.answers.snapshot import take
from nistor.cli.remote import fetch, server_option
from nistor.errors import InputError
from nistor.estate import snapshot
from nistor.settings import Settings
from nistor.store.connect import open_database


@click.command()
@click.argument("file", required=False, type=click.Path(dir_okay=False, path_type=Path))
@click.option("-o", "--output", type=click.Path(dir_okay=False, path_type=Path), help="As FILE.")
@server_option
def command(file: Path | None, output: Path | None, server: str | None) -> None:
    """Save what `nistor check --snapshot` needs, to FILE or to standard output.

    It holds the estate's schemas, SQL and owners, and no data or credentials. Without --server it
    is read from the database.
    """
    settings = Settings.from_env()
    if server:
        data = fetch(server, settings.token, "/check/snapshot")
        snapshot.decode(data, "the server's answer")
    else:
        with open_database(settings) as database:
            data = msgspec.json.encode(take(database))
    if not (file := file or output):
        click.echo(data)
        return
    try:
        # A failed save leaves the last snapshot whole.
        partial = file.with_name(f"{file.name}.part")
        partial.write_bytes(data)
        partial.replace(file)
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}") from None
