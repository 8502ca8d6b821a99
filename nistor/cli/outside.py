"""The estate beyond a workspace, from a server or a snapshot."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from nistor.check.gate import Outside
from nistor.cli.remote import fetch, server_option
from nistor.errors import UnavailableError
from nistor.estate import snapshot
from nistor.text import read_text
lazy from nistor.settings import Settings

_MAX_SNAPSHOT_BYTES = 2**31


def outside_options[F: Callable[..., Any]](function: F) -> F:
    saved = click.option(
        "--snapshot", "saved", type=click.Path(path_type=Path), help="From `nistor snapshot`."
    )
    return server_option(saved(function))


def read_outside(server: str | None, saved: Path | None) -> Outside:
    if server and saved:
        raise click.UsageError("give either --server or --snapshot")
    if saved:
        return Outside(snapshot.decode(read_text(saved, _MAX_SNAPSHOT_BYTES), str(saved)))
    if not server:
        return Outside()
    try:
        answer = fetch(server, Settings.from_env().token, "/check/snapshot")
    except UnavailableError as error:
        return Outside(away=str(error))
    return Outside(snapshot.decode(answer, "the server's answer"))
