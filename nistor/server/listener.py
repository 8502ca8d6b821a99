"""Runs the app on a socket, in a thread, so that the main thread is free to supervise."""

import os
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import uvicorn
lazy from litestar import Litestar

from nistor.errors import InputError, UnavailableError

DEFAULT_PORT = 8080


def listen(host: str, port: int | None) -> socket.socket:
    """Without a port, the first free one from 8080."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    if port is None:
        for candidate in range(DEFAULT_PORT, DEFAULT_PORT + 100):
            with suppress(InputError):
                return listen(host, candidate)
        port = DEFAULT_PORT
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, TypeError) as error:
        cause = os.strerror(n) if (n := getattr(error, "errno", 0) or 0) > 0 else "no such host"
        raise InputError(f"cannot listen on {host}:{port}: {cause}") from None
    # asyncio skips this on a socket made this way, and small answers would then wait 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


@contextmanager
def serving(app: Litestar, listener: socket.socket) -> Iterator[None]:
    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        server_header=False,
        lifespan="on",
        http="h11",  # httptools, which it would prefer, takes headers of any length
        ws="none",
        # Longer than a load balancer or a client keeps an idle connection.
        timeout_keep_alive=75,
        timeout_graceful_shutdown=5,
    )
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), name="http", daemon=True)
    thread.start()
    try:
        while not server.started:
            thread.join(0.01)
            if not thread.is_alive():
                raise UnavailableError("the backend did not start; the log has the cause")
        yield
    finally:
        server.should_exit = True
        thread.join(8)
        listener.close()
