"""Calls a Nistor server from the command line."""

from collections.abc import Callable, Mapping
from typing import Any

import click
lazy import httpx
lazy from httpx import Response

from nistor.errors import InputError, UnavailableError


def server_option[F: Callable[..., Any]](function: F) -> F:
    return click.option(
        "--server", metavar="URL", help="A Nistor server. The token comes from NISTOR_TOKEN."
    )(function)


def fetch(
    server: str, token: str | None, path: str, params: Mapping[str, Any] = frozendict()
) -> bytes:
    """GETs `path` under /api/v1."""
    if not server.startswith(("http://", "https://")):
        raise InputError("--server takes an address that starts with http:// or https://")
    url = f"{server.rstrip('/').removesuffix('/api/v1')}/api/v1{path}"
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    try:
        response = httpx.get(
            url, params=params, headers=headers, timeout=httpx.Timeout(180, connect=10)
        )
    except httpx.InvalidURL:
        raise InputError("--server is not a valid address") from None
    except httpx.HTTPError as error:
        raise UnavailableError(f"the server did not answer ({type(error).__name__})") from None
    if response.is_success:
        return response.content
    if response.status_code == 401:
        raise InputError("the server refused the token; set NISTOR_TOKEN to a valid one")
    away = response.status_code >= 500 or response.status_code in (408, 429)
    raise (UnavailableError if away else InputError)(_cause(response))


def _cause(response: Response) -> str:
    try:
        problem = response.json()
        near = problem.get("near_matches")
        return str(problem["detail"]) + (f"; did you mean {' or '.join(near)}?" if near else "")
    except ValueError, KeyError, AttributeError:
        return f"the server answered {response.status_code}"
