"""Keeps an escaped `/` inside its segment of the path, so that any id can be routed.

The HTTP server decodes the whole path before the router splits it. So `/` and `%` are escaped again
for the router, and decoded in the parameters that it finds.
"""

from urllib.parse import unquote

from litestar.types import ASGIApp, Receive, Scope, Send


def keep_segments(app: ASGIApp) -> ASGIApp:
    """Goes before the router."""

    async def escaped(scope: Scope, receive: Receive, send: Send) -> None:
        raw = scope["raw_path"].partition(b"?")[0].decode(errors="replace")
        scope["path"] = "/".join(
            unquote(segment).replace("%", "%25").replace("/", "%2F") for segment in raw.split("/")
        )
        await app(scope, receive, send)

    return escaped


def decode_parameters(app: ASGIApp) -> ASGIApp:
    """Goes after the router."""

    async def decoded(scope: Scope, receive: Receive, send: Send) -> None:
        scope["path_params"] = {
            name: unquote(value) if isinstance(value, str) else value
            for name, value in scope["path_params"].items()
        }
        await app(scope, receive, send)

    return decoded
