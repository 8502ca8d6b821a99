import time

import click

from nistor.cli.serving import address_options, show_new_token, with_address
from nistor.cli.signals import exit_on_signals
from nistor.memory import settle
from nistor.server.backend import run_backend
from nistor.server.logs import configure_logs
from nistor.settings import Settings


@click.command()
@address_options
def command(host: str | None, port: int | None) -> None:
    """Run the backend: the API, MCP and the console."""
    settings = with_address(Settings.from_env(), host, port)
    configure_logs(settings)
    exit_on_signals()
    with run_backend(settings) as backend:
        settle()
        show_new_token(backend)
        click.echo(f"Nistor is listening on {backend.url}")
        while True:
            backend.keep_alive()
            time.sleep(0.5)
