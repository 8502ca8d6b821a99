import click

from nistor.errors import InputError
from nistor.settings import Settings
from nistor.store.connect import connect


@click.command()
def command() -> None:
    """Exit 0 if the Neo4j at NEO4J_URI answers, and 3 if not. For health checks."""
    settings = Settings.from_env()
    if not settings.neo4j_uri:
        raise InputError("NEO4J_URI is not set")
    with connect(settings) as database:
        generation = database.read("read/generation")[0]["generation"]
    click.echo(f"Neo4j answers; the graph is at generation {generation}")
