"""Credentials, retries and errors, alike for all of Google's clients."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import google.auth
import requests
from google.api_core import exceptions
from google.api_core.retry import Retry
from google.auth.credentials import AnonymousCredentials, Credentials
from google.auth.exceptions import GoogleAuthError, TransportError
from google.oauth2 import service_account
from google.protobuf import json_format

from nistor.errors import SourceError
from nistor.sources.base import OutageError
from nistor.workspace.config import GoogleConfig

_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]
_BROKEN = (
    requests.ConnectionError,
    requests.Timeout,
    requests.exceptions.ChunkedEncodingError,
    TransportError,
)


class NotThereError(SourceError):
    """The service answered 404."""


def credentials_for(config: GoogleConfig) -> Credentials:
    if config.anonymous:
        return AnonymousCredentials()  # type: ignore[no-untyped-call]
    found: Credentials
    try:
        if config.credentials_env is None:
            found, _ = google.auth.default(scopes=_SCOPES)
        elif path := os.environ.get(config.credentials_env):
            found = service_account.Credentials.from_service_account_file(path, scopes=_SCOPES)  # type: ignore[no-untyped-call]
        else:
            raise SourceError(f"{config.credentials_env} is not set")
    except GoogleAuthError, OSError, ValueError:
        # Google's message repeats the variable's value, which may be a key pasted by mistake.
        variable = config.credentials_env or "GOOGLE_APPLICATION_CREDENTIALS"
        raise SourceError(f"no Google credentials; point {variable} at a key file") from None
    return found


def client_options(config: GoogleConfig) -> dict[str, Any]:
    return {"api_endpoint": config.endpoint.rstrip("/")} if config.endpoint else {}


@contextmanager
def rest_client(client_class: Any, config: GoogleConfig) -> Iterator[Any]:
    """A generated client, over HTTP, so that proxies and timeouts work as for BigQuery."""
    with client_class(
        credentials=credentials_for(config), client_options=client_options(config), transport="rest"
    ) as client:
        yield client


def call_options(config: GoogleConfig) -> dict[str, Any]:
    """Left alone, the clients wait for ever or retry for ten minutes."""
    first_wait = min(1.0, config.retry_for / 20)
    retry = Retry(_is_passing, initial=first_wait, maximum=15, timeout=config.retry_for)
    return {"retry": retry, "timeout": config.timeout}


def as_json(message: Any) -> dict[str, Any]:
    """A generated client's message, spelled as the REST API spells it."""
    return json_format.MessageToDict(type(message).pb(message))


@contextmanager
def explained(subject: str) -> Iterator[None]:
    try:
        yield
    except exceptions.NotFound:
        raise NotThereError(f"{subject}: not found") from None
    except exceptions.RetryError as error:
        raise OutageError(f"{subject}: {_cause(error.cause)}") from None
    except json_format.Error, requests.JSONDecodeError, KeyError, AttributeError:
        raise SourceError(f"{subject}: the answer is not in the form that the API has") from None
    except (exceptions.GoogleAPIError, GoogleAuthError, requests.RequestException) as error:
        raise SourceError(f"{subject}: {_cause(error)}") from None


def _is_passing(error: Exception) -> bool:
    if isinstance(error, exceptions.GoogleAPICallError):
        # BigQuery's rate limits come as 403.
        reasons = [item.get("reason") for item in error.errors if isinstance(item, dict)]
        return (error.code or 0) in (429, 500, 502, 503, 504) or "rateLimitExceeded" in reasons
    return isinstance(error, _BROKEN)


def _cause(error: Exception) -> str:
    if isinstance(error, exceptions.GoogleAPICallError):
        detail = str(error.message).split(": ", 1)[-1]  # after the method and the address
        return f"HTTP {int(error.code or 0)}: {detail[:300]}"
    if isinstance(error, requests.Timeout):
        return "no answer in time"
    if isinstance(error, _BROKEN):
        return "the connection failed"
    if isinstance(error, GoogleAuthError):
        return "Google refused the credentials"
    return f"the request failed ({type(error).__name__})"
