"""An HTTP server on loopback that plays a service, and fails on request."""

import json
import re
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

HANG = "hang"
ALWAYS = 10**6


@dataclass
class Request:
    method: str
    path: str
    query: dict
    headers: object
    json: object


@dataclass
class Reply:
    status: int = 200
    body: object = None
    headers: dict = field(default_factory=dict)


def error(status, reason="backendError"):
    detail = {"code": status, "message": reason, "errors": [{"reason": reason}]}
    return Reply(status, {"error": detail})


def google_page(request, key, items, size=2):
    """One page, in the form that all of Google's lists have. An empty list is left out."""
    start = int(request.query.get("pageToken") or 0)
    body = {key: items[start : start + size]} if items else {}
    return body | ({"nextPageToken": str(start + size)} if start + size < len(items) else {})


class Server:
    def __init__(self):
        self.url = ""
        self.requests = []
        self.guard = lambda request: None  # may return a refusal
        self.released = threading.Event()
        self._routes = []
        self._faults = []
        self._lock = threading.Lock()

    def route(self, pattern, handler):
        """A later route hides an earlier one. `pattern` is for "METHOD /path"."""
        self._routes.insert(0, (re.compile(pattern), handler))

    def fail(self, pattern, fault, times=ALWAYS):
        """`fault` is a status, a Reply or HANG."""
        self._faults.append([re.compile(pattern), fault, times])

    def seen(self, pattern):
        return [r for r in self.requests if re.search(pattern, f"{r.method} {r.path}")]

    def answer(self, request):
        line = f"{request.method} {request.path}"
        with self._lock:
            self.requests.append(request)
            for fault in self._faults:
                if fault[2] and fault[0].search(line):
                    fault[2] -= 1
                    return error(fault[1]) if isinstance(fault[1], int) else fault[1]
            if refusal := self.guard(request):
                return refusal
            for pattern, handler in self._routes:
                if found := pattern.fullmatch(line):
                    reply = handler(request, *found.groups())
                    return reply if isinstance(reply, Reply) else Reply(200, reply)
        return error(404, "notFound")


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        data = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        query = dict(parse_qsl(url.query))
        is_form = "form-urlencoded" in self.headers.get("Content-Type", "")
        sent = dict(parse_qsl(data.decode())) if is_form else json.loads(data or "null")
        request = Request(self.command, unquote(url.path), query, self.headers, sent)
        reply = self.server.service.answer(request)
        if reply == HANG:
            self.server.service.released.wait()
            return
        body = (
            reply.body or b""
            if isinstance(reply.body, bytes | None)
            else json.dumps(reply.body).encode()
        )
        self.send_response(reply.status)
        headers = {"Content-Type": "application/json", "Content-Length": len(body)}
        for name, value in (headers | reply.headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def do_POST(self):
        self.do_GET()

    def log_message(self, *_):
        pass


@contextmanager
def serving():
    service = Server()
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.service = service
        service.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield service
        finally:
            service.released.set()
            server.shutdown()
