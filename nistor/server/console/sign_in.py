"""Signing in and out."""

import re
import secrets
from http import HTTPStatus
from urllib.parse import parse_qsl, urlsplit

from litestar import get, post
from litestar.concurrency import sync_to_thread
from litestar.datastructures import Cookie
from litestar.response import Response

from nistor.access import sessions
from nistor.access.providers import OpenId
from nistor.access.sign_on import admit
from nistor.access.signed_tokens import AuthenticationError
from nistor.errors import ForbiddenError, NotFoundError, UnavailableError
from nistor.server.console.cookies import (
    Connection,
    session_cookie,
    session_secret,
    sign_on_attempt,
    sign_on_cookie,
)
from nistor.server.console.render import Page, Visit, page
from nistor.store.database import Database

CALLBACK_PATH = "/sign-on/callback"

_MAX_KEPT_PATH = 1500  # a cookie holds 4 KB
# Browsers read `//host` and `/\host` as another site, and drop tabs and line breaks first.
_OWN_PATH = re.compile(r"/(?![/\\])[!-~]*")


def link_path(code: str) -> str:
    return f"/sign-in?code={code}"


def sign_in_form(request: Visit, status: int, then: str, error: str | None = None) -> Page:
    has_sign_on = request.app.state.open_id is not None
    response = page(request, "sign_in", status, then=then, error=error, has_sign_on=has_sign_on)
    if status == HTTPStatus.UNAUTHORIZED:
        response.headers["WWW-Authenticate"] = "Bearer"
    return response


@get("/sign-in", exclude_from_auth=True, sync_to_thread=True)
def open_sign_in(request: Visit) -> Page:
    if not (code := request.query_params.get("code")):
        return sign_in_form(request, 200, "/")
    database = prepared_database(request)
    if secret := sessions.redeem_link(database, code):
        return _go(request, "/", secret)
    if (secret := session_secret(request)) and sessions.session_user(database, secret):
        return _go(request, "/", secret)
    return sign_in_form(request, 401, "/", "That link has been used or has expired.")


@post("/sign-in", exclude_from_auth=True)
async def sign_in(request: Visit) -> Page:
    form = await _own_form(request)
    then = _own_path(form.get("next", ""))
    token, address = form.get("token", "").strip(), request.client.host if request.client else ""
    try:
        secret = await sync_to_thread(sessions.sign_in, prepared_database(request), token, address)
    except sessions.TooManyFailuresError as error:
        refusal = sign_in_form(request, 429, then, str(error))
        refusal.headers["Retry-After"] = str(sessions.FAILURE_SECONDS)
        return refusal
    if secret is None:
        return sign_in_form(request, 401, then, "That token is unknown or has been revoked.")
    return _go(request, then, secret)


@get("/sign-on", exclude_from_auth=True, sync_to_thread=True)
def start_sign_on(request: Visit) -> Page:
    then = _own_path(request.query_params.get("next", ""))
    attempt = f"{secrets.token_hex(32)}.{then.encode().hex() if len(then) < _MAX_KEPT_PATH else ''}"
    try:
        return _redirect(_provider(request).address(attempt), sign_on_cookie(request, attempt))
    except UnavailableError as error:
        return _sign_on_failed(request, 503, then, error)


@get(CALLBACK_PATH, exclude_from_auth=True, sync_to_thread=True)
def finish_sign_on(request: Visit) -> Page:
    provider, database = _provider(request), prepared_database(request)
    attempt, query = sign_on_attempt(request), request.query_params
    kept = re.fullmatch(r"\w+\.((?:[0-9a-f]{2})+)", attempt)
    then = _own_path(bytes.fromhex(kept[1]).decode(errors="replace") if kept else "")
    try:
        if not query.get("code"):
            raise AuthenticationError("the provider did not sign you in")
        identity = provider.identify(attempt, query.get("state", ""), query["code"])
        user = admit(database, identity, request.app.state.settings.sign_on_token_seconds)
    except AuthenticationError as error:
        return _sign_on_failed(request, 401, then, error)
    except ForbiddenError as error:
        return _sign_on_failed(request, 403, then, error)
    except UnavailableError as error:
        return _sign_on_failed(request, 503, then, error)
    session = session_cookie(request, sessions.start_signed_on(database, user))
    return _redirect(then, session, sign_on_cookie(request, ""))


@post("/sign-out", exclude_from_auth=True)
async def sign_out(request: Visit) -> Page:
    form = await _own_form(request)
    if secret := session_secret(request):
        if not sessions.is_csrf_token(secret, form.get("csrf", "")):
            raise ForbiddenError("that form is out of date; reload the page and try again")
        await sync_to_thread(sessions.sign_out, prepared_database(request), secret)
    return _go(request, "/sign-in", "")


def require_own_site(connection: Connection) -> None:
    """Where there is no session, only the browser can say who sent a request."""
    headers = connection.headers
    if site := headers.get("Sec-Fetch-Site"):
        is_own = site in ("same-origin", "none")
    elif origin := headers.get("Origin"):
        public = urlsplit(connection.app.state.settings.public_url or "").netloc
        is_own = origin.partition("://")[2] in filter(None, (headers.get("Host"), public))
    else:
        is_own = True  # not a browser
    if not is_own:
        raise ForbiddenError("that form was sent from another site")


def prepared_database(connection: Connection) -> Database:
    if not connection.app.state.prepared.is_set():
        raise UnavailableError("Neo4j is not answering yet")
    database: Database = connection.app.state.database
    return database


async def _own_form(request: Visit) -> dict[str, str]:
    require_own_site(request)
    return dict(parse_qsl((await request.body()).decode(errors="replace")))


def _own_path(path: str) -> str:
    return path if _OWN_PATH.fullmatch(path) else "/"


def _provider(request: Visit) -> OpenId:
    provider: OpenId | None = request.app.state.open_id
    if provider is None:
        raise NotFoundError("single sign-on is not set up")
    return provider


def _sign_on_failed(request: Visit, status: int, then: str, error: Exception) -> Page:
    return sign_in_form(request, status, then, f"Single sign-on failed: {error}.")


def _go(request: Visit, path: str, secret: str) -> Page:
    return _redirect(path, session_cookie(request, secret))


def _redirect(address: str, *cookies: Cookie) -> Page:
    return Response(
        "",
        status_code=HTTPStatus.SEE_OTHER,
        media_type="text/html",
        headers={"Location": address, "Cache-Control": "no-store"},
        cookies=cookies,
    )


handlers = [open_sign_in, sign_in, start_sign_on, finish_sign_on, sign_out]
