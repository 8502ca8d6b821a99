"""Who vouches for a user: an OpenID Connect provider, or Identity-Aware Proxy."""

import hashlib
import hmac
from typing import Any

import httpx
import msgspec
import requests
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.requests_client import OAuth2Session
from authlib.oidc.core import CodeIDToken
from joserfc import jwt
from msgspec import Struct

from nistor.access.sign_on import Identity
from nistor.access.signed_tokens import (
    CLOCK_SKEW_SECONDS,
    GOOGLE_ISSUERS,
    TIMEOUT_SECONDS,
    AuthenticationError,
    RemoteDocument,
    parse_jwks,
    verify_token,
)
from nistor.errors import ForbiddenError, UnavailableError
from nistor.settings import Settings

IAP_HEADER = "x-goog-iap-jwt-assertion"
IAP_ISSUER = "https://cloud.google.com/iap"


class _Discovery(Struct):
    issuer: str
    authorization_endpoint: str
    token_endpoint: str
    jwks_uri: str
    userinfo_endpoint: str | None = None
    token_endpoint_auth_methods_supported: tuple[str, ...] = ("client_secret_basic",)


class OpenId:
    """The code flow. An `attempt` is a random secret that only the user's browser holds.

    The state, the nonce and the PKCE verifier all derive from it, so any backend can finish.
    """

    def __init__(self, settings: Settings, callback_path: str) -> None:
        self._settings = settings
        self._callback = f"{settings.public_url}{callback_path}"
        issuer = settings.oidc_issuer.rstrip("/")
        self._discovery = RemoteDocument(
            lambda: f"{issuer}/.well-known/openid-configuration", _parse_discovery
        )
        self._keys = RemoteDocument(lambda: self._provider().jwks_uri, parse_jwks)

    def address(self, attempt: str) -> str:
        """Where to send the browser."""
        url: str = self._client().create_authorization_url(
            self._provider().authorization_endpoint,
            state=_derived(attempt, "state"),
            nonce=_derived(attempt, "nonce"),
            code_verifier=_derived(attempt, "verifier"),
        )[0]
        return url

    def identify(self, attempt: str, state: str, code: str) -> Identity:
        if not (
            attempt and hmac.compare_digest(state.encode(), _derived(attempt, "state").encode())
        ):
            raise AuthenticationError("the sign-on took too long, or began in another browser")
        issuer, answer = self._provider().issuer, self._exchange(attempt, code)
        client_id, access_token = self._settings.oidc_client_id, answer.get("access_token")
        expected = {
            "client_id": client_id,
            "nonce": _derived(attempt, "nonce"),
            "access_token": access_token,
        }

        def validate_id_token(token: jwt.Token) -> None:
            CodeIDToken(token.claims, token.header, {}, expected).validate(
                leeway=CLOCK_SKEW_SECONDS
            )

        issuers = GOOGLE_ISSUERS if issuer in GOOGLE_ISSUERS else [issuer]
        id_token = str(answer.get("id_token"))
        claims = verify_token(id_token, self._keys, issuers, client_id, validate=validate_id_token)
        domain_claim = self._settings.oidc_domain_claim
        required = {"email", "email_verified" if domain_claim == "email" else domain_claim}
        # In the code flow, a provider such as Okta gives these claims only through UserInfo.
        if required - claims.keys() and (url := self._provider().userinfo_endpoint):
            user_info = _fetch_user_info(url, str(access_token), claims["sub"])
            # `email_verified` vouches only for the address in its own document.
            if "email" in user_info:
                claims |= {"email_verified": None} | user_info
            else:
                claims = user_info | {"email_verified": None} | claims
        return _identity(issuer, claims, domain_claim, self._settings)

    def _exchange(self, attempt: str, code: str) -> dict[str, Any]:
        try:
            with self._client() as client:
                return dict(
                    client.fetch_token(
                        self._provider().token_endpoint,
                        grant_type="authorization_code",
                        code=code,
                        code_verifier=_derived(attempt, "verifier"),
                        timeout=TIMEOUT_SECONDS,
                        allow_redirects=False,
                    )
                )
        except AuthlibBaseError as error:
            raise AuthenticationError(f"the provider refused the code ({error.error})") from None
        except requests.RequestException, ValueError, TypeError:
            raise UnavailableError("the sign-on provider did not exchange the code") from None

    def _client(self) -> OAuth2Session:
        methods = self._provider().token_endpoint_auth_methods_supported
        is_basic = "client_secret_basic" in methods
        return OAuth2Session(
            self._settings.oidc_client_id,
            self._settings.oidc_client_secret,
            token_endpoint_auth_method="client_secret_basic" if is_basic else "client_secret_post",
            scope="openid email",
            redirect_uri=self._callback,
            code_challenge_method="S256",
        )

    def _provider(self) -> _Discovery:
        found = self._discovery.get()
        if found.issuer.rstrip("/") != self._settings.oidc_issuer.rstrip("/"):
            raise UnavailableError("the provider's own name for itself is not NISTOR_OIDC_ISSUER")
        return found


class IdentityAwareProxy:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._keys = RemoteDocument(lambda: settings.iap_keys_url, parse_jwks)

    def identify(self, assertion: str) -> Identity:
        audience = self._settings.iap_audience
        claims = verify_token(assertion, self._keys, [IAP_ISSUER], audience, algorithms=["ES256"])
        return _identity(IAP_ISSUER, claims, "hd", self._settings)


def _parse_discovery(document: bytes) -> _Discovery:
    return msgspec.json.decode(document, type=_Discovery)


def _fetch_user_info(url: str, access_token: str, subject: str) -> dict[str, Any]:
    headers = {"Authorization": f"Bearer {access_token}", "Accept": "application/json"}
    try:
        response = httpx.get(url, headers=headers, timeout=TIMEOUT_SECONDS).raise_for_status()
        claims = msgspec.json.decode(response.content, type=dict[str, Any])
    except httpx.HTTPError, ValueError:
        raise UnavailableError("the sign-on provider's UserInfo endpoint gave no claims") from None
    if claims.get("sub") != subject:
        raise AuthenticationError("the `sub` claim of UserInfo differs from the ID token's")
    return claims


def _identity(
    issuer: str, claims: dict[str, Any], domain_claim: str, settings: Settings
) -> Identity:
    subject, email = claims.get("sub"), claims.get("email")
    if not (subject and isinstance(subject, str) and isinstance(email, str) and "@" in email):
        raise AuthenticationError("the provider gave no `sub` claim or no address in `email`")
    domain = claims.get(domain_claim)
    if domain_claim == "email":
        domain = email.rpartition("@")[2] if claims.get("email_verified") is True else None
    if not isinstance(domain, str) or domain.lower() not in settings.sign_on_domains:
        raise ForbiddenError(f"the account {email} belongs to no domain that may sign on here")
    return Identity(issuer, subject, email.lower())


def _derived(attempt: str, purpose: str) -> str:
    return hmac.new(attempt.encode(), purpose.encode(), hashlib.sha256).hexdigest()
