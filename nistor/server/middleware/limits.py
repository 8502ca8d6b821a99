"""Refuses requests that no route should have to handle: too large, too deep, or holding NUL."""

from typing import Any
from urllib.parse import unquote_to_bytes

import msgspec
from litestar.concurrency import sync_to_thread
from litestar.enums import ScopeType
from litestar.exceptions import HTTPException
from litestar.middleware import ASGIMiddleware
from litestar.types import ASGIApp, HTTPRequestEvent, Receive, ReceiveMessage, Scope, Send

from nistor.errors import InputError

MAX_JSON_DEPTH = 100
_TOO_DEEP = f"the body is nested more than {MAX_JSON_DEPTH} deep"
_QUICK_BYTES = 20_000  # a smaller body takes less time to check than to hand to a thread


class RequestLimits(ASGIMiddleware):
    scopes = (ScopeType.HTTP,)

    def __init__(self, max_body_bytes: int) -> None:
        self._limit = max_body_bytes

    async def handle(self, scope: Scope, receive: Receive, send: Send, next_app: ASGIApp) -> None:
        _check_address(scope["raw_path"] + b"?" + scope["query_string"])
        if scope.get("method") in ("POST", "PUT", "PATCH"):
            body = await self._read_body(scope, receive)
            if len(body) < _QUICK_BYTES:
                _check_json(body)
            else:
                await sync_to_thread(_check_json, body)
            receive = _replay(body, receive)
        await next_app(scope, receive, send)

    async def _read_body(self, scope: Scope, receive: Receive) -> bytes:
        declared = int(dict(scope["headers"]).get(b"content-length", 0))
        body = bytearray()
        while max(declared, len(body)) <= self._limit:
            message = await receive()
            if message["type"] != "http.request":
                raise InputError("the body was cut short")
            body += message.get("body", b"")
            if not message.get("more_body") and len(body) <= self._limit:
                return bytes(body)
        detail = f"the body is larger than the limit of {self._limit:,} bytes"
        raise HTTPException(detail, status_code=413)


def _replay(body: bytes, receive: Receive) -> Receive:
    waiting = [HTTPRequestEvent(type="http.request", body=body, more_body=False)]

    async def replayed() -> ReceiveMessage:
        return waiting.pop() if waiting else await receive()

    return replayed


def _check_address(address: bytes) -> None:
    try:
        if "\0" in unquote_to_bytes(address).decode():
            raise InputError("the address holds a NUL character")
    except UnicodeDecodeError:
        raise InputError("the address is not valid UTF-8") from None


def _check_json(body: bytes) -> None:
    try:
        level: list[Any] = [msgspec.json.decode(body)]
    except RecursionError:
        raise InputError(_TOO_DEEP) from None
    except msgspec.DecodeError, UnicodeDecodeError:
        return  # the route knows whether it wanted JSON
    for _ in range(MAX_JSON_DEPTH + 1):
        below: list[Any] = []
        for value in level:
            if isinstance(value, dict):
                below += [*value, *value.values()]
            elif isinstance(value, list):
                below += value
            elif isinstance(value, str) and "\0" in value:
                raise InputError("the body holds a NUL character")
        if not below:
            return
        level = below
    raise InputError(_TOO_DEEP)
