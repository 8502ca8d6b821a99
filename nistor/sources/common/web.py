"""HTTP for the services that have no client of their own: deadlines, retries, plain errors."""

import json
import os
import time
from collections.abc import Callable
from typing import Any, Self

import httpx
import msgspec

from nistor.errors import SourceError
from nistor.sources.base import OutageError
from nistor.workspace.config import RemoteConfig

MAX_ANSWER_BYTES = 200_000_000
_PASSING = (429, 500, 502, 503, 504)


class Answer(msgspec.Struct, frozen=True):
    subject: str
    status: int
    headers: httpx.Headers
    body: bytes

    def checked(self) -> Self:
        # The body stays out of the message: an error page can echo the request's secrets.
        if not 200 <= self.status < 300:
            raise SourceError(f"{self.subject}: HTTP {self.status}")
        return self

    def json[T](self, shape: type[T]) -> T:
        try:
            # The standard parser takes a broken escape, which then costs only its own record.
            return msgspec.convert(json.loads(self.checked().body), shape, strict=False)
        except (msgspec.ValidationError, ValueError, RecursionError) as error:
            cause = f"not the JSON that was expected ({error})" if self.body else "empty"
            raise SourceError(f"{self.subject}: the answer is {cause}") from None


class Http:
    """Keeps cookies, and follows no redirect, since that could hand a token to another host."""

    def __init__(
        self,
        service: str,
        config: RemoteConfig,
        is_final: Callable[[Answer], bool] = lambda _: False,
    ) -> None:
        """`is_final` tells the errors that no retry would mend, whatever their status."""
        self._is_final = is_final
        self._service = service
        self._config = config
        self.client = httpx.Client(timeout=config.timeout, headers={"Accept": "application/json"})

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.client.close()

    def send(self, method: str, url: str, retry: bool = True, **options: Any) -> Answer:
        subject = f"{self._service}: {method} {httpx.URL(url).path}"
        deadline = time.monotonic() + (self._config.retry_for if retry else 0)
        wait = min(1.0, self._config.retry_for / 20)
        while True:
            try:
                answer = self._once(subject, method, url, options)
                if answer.status not in _PASSING or self._is_final(answer):
                    return answer
                cause = f"HTTP {answer.status}"
                if (asked := answer.headers.get("Retry-After", "")).isdecimal():
                    wait = max(wait, int(asked))
            except httpx.TimeoutException:
                cause = "no answer in time"
            except httpx.HTTPError:
                cause = "the connection failed"
            if time.monotonic() + wait > deadline:
                raise OutageError(f"{subject}: {cause}")
            time.sleep(wait)
            wait = min(wait * 2, 15)

    def _once(self, subject: str, method: str, url: str, options: dict[str, Any]) -> Answer:
        # httpx times each read, so an answer that trickles in would never time out.
        deadline = time.monotonic() + self._config.timeout
        body = bytearray()
        with self.client.stream(method, url, **options) as response:
            for chunk in response.iter_bytes():
                body += chunk
                if len(body) > MAX_ANSWER_BYTES:
                    raise SourceError(f"{subject}: the answer is over {MAX_ANSWER_BYTES:,} bytes")
                if time.monotonic() > deadline:
                    raise httpx.ReadTimeout("too slow")
        return Answer(subject, response.status_code, response.headers, bytes(body))


def secret(variable: str) -> str:
    if not (value := os.environ.get(variable, "").strip("\r\n")):
        raise SourceError(f"the environment variable {variable} is not set")
    return value
