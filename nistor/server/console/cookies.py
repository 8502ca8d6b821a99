"""The cookies of a session, and of a single sign-on that is under way."""

from typing import Any

from litestar.connection import ASGIConnection
from litestar.datastructures import Cookie

from nistor.access.sessions import SESSION_SECONDS

Connection = ASGIConnection[Any, Any, Any, Any]

_SIGN_ON_SECONDS = 600


def session_secret(connection: Connection) -> str | None:
    return connection.cookies.get(_name(connection, "session")) or None


def session_cookie(connection: Connection, secret: str) -> Cookie:
    """An empty secret removes the cookie."""
    return _cookie(connection, "session", secret, SESSION_SECONDS)


def sign_on_attempt(connection: Connection) -> str:
    return connection.cookies.get(_name(connection, "sign_on"), "")


def sign_on_cookie(connection: Connection, attempt: str) -> Cookie:
    return _cookie(connection, "sign_on", attempt, _SIGN_ON_SECONDS)


def _cookie(connection: Connection, purpose: str, value: str, seconds: int) -> Cookie:
    return Cookie(
        key=_name(connection, purpose),
        value=value,
        max_age=seconds if value else 0,
        httponly=True,
        secure=_is_https(connection),
        samesite="lax",
    )


def _name(connection: Connection, purpose: str) -> str:
    # Browsers share cookies among a host's ports, and two Nistors may run side by side.
    port = connection.headers.get("Host", "").rpartition(":")[2]
    name = f"nistor_{purpose}_{port}" if port.isascii() and port.isdigit() else f"nistor_{purpose}"
    return f"__Host-{name}" if _is_https(connection) else name


def _is_https(connection: Connection) -> bool:
    public_url: str = connection.app.state.settings.public_url or ""
    return public_url.lower().startswith("https:") or connection.scope["scheme"] == "https"
