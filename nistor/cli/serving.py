"""What `nistor serve` and `nistor up` share."""

from collections.abc import Callable
from typing import Any

import click

from nistor.server.backend import Backend
from nistor.settings import Settings


def address_options(command: Callable[..., Any]) -> Callable[..., Any]:
    host = click.option("--host", help="The address to listen on.  [default: 127.0.0.1]")
    port = click.option(
        "--port", type=click.IntRange(0, 65535), help="[default: 8080, or the next that is free]"
    )
    return host(port(command))


def with_address(settings: Settings, host: str | None, port: int | None) -> Settings:
    return settings.model_copy(
        update={"host": host or settings.host, "port": settings.port if port is None else port}
    )


def show_new_token(backend: Backend) -> None:
    if backend.new_token:
        click.echo(f"Administrator's token (keep it; no later start shows it): {backend.new_token}")
