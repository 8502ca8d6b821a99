import os
import threading

import click

from nistor.cli.signals import exit_on_signals
from nistor.server import demo as shop
from nistor.server.logs import configure_logs
from nistor.server.mcp.server import create_server
from nistor.settings import Settings
from nistor.store.connect import open_database


@click.command()
@click.option("--demo", is_flag=True, help="Use the database of `nistor up --demo`.")
def command(demo: bool) -> None:
    """Serve the MCP tools on standard input and output, from the local database or NEO4J_URI."""
    settings = Settings.from_env(shop.environment(os.environ) if demo else os.environ)
    configure_logs(settings)
    exit_on_signals()
    with open_database(settings) as database:
        # The SDK's read of standard input cannot be interrupted, so a signal must find this
        # thread free to stop the local Neo4j.
        serving = threading.Thread(
            target=create_server(settings, database, is_local=True).run, daemon=True
        )
        serving.start()
        serving.join()
