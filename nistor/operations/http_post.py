"""POSTs JSON to a webhook, and maps the response to an `Outcome`."""

import asyncio
from collections.abc import Mapping
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

import httpx

from nistor.formats.times import in_utc
from nistor.operations.model import Outcome

_MAX_RETRY_AFTER_SECONDS = 86_400


def post_json(url: httpx.URL, body: bytes, headers: Mapping[str, str], timeout: float) -> Outcome:
    """The outcome's `detail` names only the host, since the path and query may be secrets."""
    try:
        # httpx applies its timeout to each read, so only cancellation bounds a slow response.
        response = asyncio.run(asyncio.wait_for(_send_request(url, body, headers), timeout))
    except TimeoutError:
        return Outcome("error", f"{url.host} did not answer within {timeout:g} s")
    except httpx.HTTPError as error:
        detail = f"{url.host} could not be reached ({type(error).__name__})"
        return Outcome("error", detail, is_rejected=isinstance(error, httpx.ConnectError))
    detail = f"{url.host} answered {response.status_code}"
    if response.is_success:
        return Outcome("passed", detail)
    is_transient = response.is_server_error or response.status_code in (408, 429)
    return Outcome(
        "error" if is_transient else "failed",
        detail,
        retry_after_seconds=parse_retry_after(response.headers.get("Retry-After", "")),
        is_rejected=not response.is_server_error,
    )


def parse_retry_after(header: str) -> float | None:
    """Return the delay in seconds, at most a day, or None if `header` is malformed.

    >>> [parse_retry_after(header) for header in ("30", "Sun, 06 Nov 1994 08:49:37 GMT", "soon")]
    [30.0, 0.0, None]
    """
    try:
        if header.isdecimal():
            seconds = float(header)
        else:
            seconds = (in_utc(parsedate_to_datetime(header)) - datetime.now(UTC)).total_seconds()
    except ValueError, OverflowError:
        return None
    return min(max(seconds, 0.0), _MAX_RETRY_AFTER_SECONDS)


async def _send_request(url: httpx.URL, body: bytes, headers: Mapping[str, str]) -> httpx.Response:
    # A redirect could lead to a host that is not allowed. The response's body is never read.
    headers = {"Content-Type": "application/json", **headers}
    async with (
        httpx.AsyncClient(timeout=None, follow_redirects=False) as client,
        client.stream("POST", url, content=body, headers=headers) as response,
    ):
        return response
