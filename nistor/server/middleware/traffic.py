"""Around every request: its id, its log line, its metrics, and shedding when there are too many."""

import logging
import re
import secrets
import time
from http import HTTPMethod
from urllib.parse import quote

import msgspec
from litestar.datastructures import Headers, MutableScopeHeaders
from litestar.response.base import ASGIResponse
from litestar.types import ASGIApp, Message, Receive, Scope, Send
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from nistor.server.api.problems import MEDIA_TYPE, problem
from nistor.server.logs import request_id

log = logging.getLogger("nistor.requests")

_REQUEST_ID = re.compile(r"[A-Za-z0-9._-]{1,64}")


class Traffic:
    def __init__(self, app: ASGIApp, max_in_flight: int, registry: CollectorRegistry) -> None:
        self._app = app
        self._max_in_flight = max_in_flight
        self._in_flight = 0
        labels = ("method", "route", "status")
        self._seconds = Histogram(
            "nistor_http_request_seconds", "Time to answer", labels, registry=registry
        )
        self._shed = Counter("nistor_http_shed", "Requests refused for load", registry=registry)
        gauge = Gauge("nistor_http_in_flight", "Requests being answered", registry=registry)
        gauge.set_function(lambda: self._in_flight)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        offered = Headers.from_scope(scope).get("X-Request-Id", "")
        identifier = offered if _REQUEST_ID.fullmatch(offered) else secrets.token_hex(8)
        request_id.set(identifier)
        started, status = time.perf_counter(), 500

        async def send_marked(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                headers = MutableScopeHeaders.from_message(message)
                headers["X-Request-Id"] = identifier
                headers["X-Content-Type-Options"] = "nosniff"
            await send(message)

        # A busy backend that failed its probes would be restarted, and make things worse.
        is_probe = scope["path"].startswith("/health/")
        app = self._app if is_probe or self._in_flight < self._max_in_flight else self._refuse
        self._in_flight += 1
        try:
            await app(scope, receive, send_marked)
        finally:
            self._in_flight -= 1
            self._record(scope, status, time.perf_counter() - started, is_probe)

    async def _refuse(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._shed.inc()
        refusal = problem(503, f"{self._max_in_flight} requests are in flight already; try again")
        body = msgspec.json.encode(refusal.content)
        await ASGIResponse(
            body=body, status_code=503, media_type=MEDIA_TYPE, headers=refusal.headers
        )(scope, receive, send)

    def _record(self, scope: Scope, status: int, seconds: float, is_probe: bool) -> None:
        # Labels come from fixed sets, or a caller could grow the metrics without end.
        method = str(scope.get("method"))
        method = method if method in HTTPMethod.__members__ else "OTHER"
        self._seconds.labels(method, scope.get("path_template", ""), status).observe(seconds)
        path = quote(scope["path"], safe="/:@*%")
        fields = {
            "method": method,
            "path": path,
            "status": status,
            "duration_ms": round(seconds * 1000, 1),
            "user": getattr(scope.get("user"), "name", None),
        }
        level = logging.DEBUG if is_probe else logging.INFO
        log.log(level, "%s %s %s", method, path, status, extra={"fields": fields})
