"""Verifies JSON Web Tokens with the public keys that their issuer publishes."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

import httpx
import msgspec
from joserfc import jws, jwt
from joserfc.errors import InvalidKeyIdError, JoseError
from joserfc.jwk import KeySet, RSAKey

from nistor.errors import NistorError, UnavailableError
from nistor.settings import GOOGLE_ISSUER

log = logging.getLogger(__name__)

GOOGLE_ISSUERS = (GOOGLE_ISSUER, "accounts.google.com")
CLOCK_SKEW_SECONDS = 30
TIMEOUT_SECONDS = 10

# No HS256 and no `none`: only the holder of a published key may sign.
_ALGORITHMS = ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512")
_MAX_HEADER_BYTES = 16_384  # enough for a certificate chain in `x5c`
_TTL_SECONDS = 3600
_RETRY_SECONDS = 10  # so that tokens with made-up key ids cause few fetches


class AuthenticationError(NistorError):
    """The caller's credential does not prove their identity."""


class RemoteDocument[T]:
    """A cached document of an issuer. The last good copy is used during an outage."""

    def __init__(self, get_url: Callable[[], str], parse: Callable[[bytes], T]) -> None:
        self._get_url, self._parse = get_url, parse
        self._lock = threading.Lock()
        self._value: T | None = None
        self._fetched_at = self._tried_at = -float("inf")

    def get(self, *, refresh: bool = False) -> T:
        """With `refresh`, raise `UnavailableError` rather than return a copy known to be stale."""
        with self._lock:
            now = time.monotonic()
            is_expired = refresh or now > self._fetched_at + _TTL_SECONDS
            if is_expired and now > self._tried_at + _RETRY_SECONDS:
                self._tried_at, url = now, self._get_url()
                try:
                    response = httpx.get(url, timeout=TIMEOUT_SECONDS).raise_for_status()
                    self._value, self._fetched_at = self._parse(response.content), now
                except (httpx.HTTPError, JoseError, ValueError, KeyError, TypeError) as error:
                    log.warning("%s could not be read (%s)", url, type(error).__name__)
            if self._value is None or (refresh and self._fetched_at < self._tried_at):
                raise UnavailableError("the token's issuer is not answering")
            return self._value


def parse_jwks(document: bytes) -> KeySet:
    return KeySet.import_key_set(msgspec.json.decode(document))


def parse_certificates(document: bytes) -> KeySet:
    """Parse Google's format: a JSON object with a PEM certificate for each key id."""
    certificates = msgspec.json.decode(document, type=dict[str, str])
    return KeySet([RSAKey.import_key(pem, {"kid": key_id}) for key_id, pem in certificates.items()])


def verify_token(
    token: str,
    keys: RemoteDocument[KeySet],
    issuers: Sequence[str],
    audience: str | None,
    *,
    algorithms: Sequence[str] = _ALGORITHMS,
    validate: Callable[[jwt.Token], None] = lambda _: None,
) -> dict[str, Any]:
    """Return the claims, after checking the signature, issuer, audience and times.

    `validate` may raise a `JoseError` for any other claim.
    """
    # RFC 7515 has a verifier ignore the header parameters that it does not know.
    registry = jws.JWSRegistry(algorithms=list(algorithms), strict_check_header=False)
    registry.max_header_length = _MAX_HEADER_BYTES
    try:
        try:
            decoded = jwt.decode(token, keys.get(), registry=registry)
        except InvalidKeyIdError:  # the issuer may have a new key
            decoded = jwt.decode(token, keys.get(refresh=True), registry=registry)
        jwt.JWTClaimsRegistry(
            leeway=CLOCK_SKEW_SECONDS,
            iss={"essential": True, "values": list(issuers)},
            aud={"essential": True, "values": [audience or ""]},
            exp={"essential": True},
            iat={"essential": True},
        ).validate(decoded.claims)
        validate(decoded)
    except JoseError as error:
        claim = getattr(error, "claim", None)
        cause = f"its `{claim}` is wrong" if claim else error.error.replace("_", " ")
        raise AuthenticationError(f"the signed token was refused: {cause}") from None
    except ValueError, TypeError, AttributeError, RecursionError:
        raise AuthenticationError("the signed token was refused: it is malformed") from None
    return decoded.claims
