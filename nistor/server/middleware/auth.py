"""A caller shows a bearer token, a console session or Identity-Aware Proxy's signed header.

Routes opt out with `exclude_from_auth`. One that needs a single row may name its query in
`read_with_token`. That gets the path's parameters, shares the round trip of a token's check, and
leaves its row in `request.auth`.
"""

from litestar.concurrency import sync_to_thread
from litestar.exceptions import NotAuthorizedException
from litestar.middleware import AbstractAuthenticationMiddleware, AuthenticationResult

from nistor.access.providers import IAP_HEADER
from nistor.access.roles import User
from nistor.access.sessions import is_csrf_token, session_user
from nistor.access.sign_on import admit
from nistor.access.signed_tokens import AuthenticationError
from nistor.access.users import authenticate, authenticate_and_read
from nistor.errors import ForbiddenError
from nistor.server.console.cookies import Connection, session_secret
from nistor.server.console.sign_in import prepared_database, require_own_site

SIGN_IN_HINT = "send the header `Authorization: Bearer TOKEN`"

_SAFE_METHODS = ("GET", "HEAD", "OPTIONS")


class Authentication(AbstractAuthenticationMiddleware):
    async def authenticate_request(self, connection: Connection) -> AuthenticationResult:
        return await sync_to_thread(_caller, connection)


def _caller(connection: Connection) -> AuthenticationResult:
    scheme, _, token = connection.headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return _by_token(connection, token.strip())
    secret = session_secret(connection)
    if user := (secret and _by_session(connection, secret)) or _by_proxy(connection):
        return AuthenticationResult(user, None)
    raise NotAuthorizedException("the session has ended" if secret else SIGN_IN_HINT)


def _by_token(connection: Connection, token: str) -> AuthenticationResult:
    if not token:
        raise NotAuthorizedException(SIGN_IN_HINT)
    database = prepared_database(connection)
    if query := connection.route_handler.opt.get("read_with_token"):
        if found := authenticate_and_read(database, token, query, **connection.path_params):
            return AuthenticationResult(*found)
    elif user := authenticate(database, token):
        return AuthenticationResult(user, None)
    raise NotAuthorizedException("the token is unknown, has expired or has been revoked")


def _by_session(connection: Connection, secret: str) -> User | None:
    user = session_user(prepared_database(connection), secret)
    # A browser adds the cookie to another site's requests too, but never this header.
    offered = connection.headers.get("X-CSRF-Token", "")
    if user and _is_change(connection) and not is_csrf_token(secret, offered):
        raise ForbiddenError("with a console session, this needs its token in `X-CSRF-Token`")
    return user


def _by_proxy(connection: Connection) -> User | None:
    state, assertion = connection.app.state, connection.headers.get(IAP_HEADER)
    if not (state.proxy and assertion):
        return None
    try:
        identity = state.proxy.identify(assertion)
    except AuthenticationError as error:
        raise NotAuthorizedException(str(error)) from None
    # The proxy signs another site's requests too, and there is no session to hold a token.
    if _is_change(connection):
        require_own_site(connection)
    return admit(prepared_database(connection), identity, state.settings.sign_on_token_seconds)


def _is_change(connection: Connection) -> bool:
    return connection.scope.get("method") not in _SAFE_METHODS
