import click

from nistor.access.users import recover_admin
from nistor.settings import Settings
from nistor.store.connect import open_database


@click.command()
def command() -> None:
    """Print a new token for the user `admin`, for when the last one is lost."""
    with open_database(Settings.from_env()) as database:
        click.echo(recover_admin(database))
