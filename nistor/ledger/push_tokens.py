"""Verifies the OIDC token that Pub/Sub sends with a push."""

from nistor.access.signed_tokens import (
    GOOGLE_ISSUERS,
    RemoteDocument,
    parse_certificates,
    verify_token,
)
from nistor.errors import ForbiddenError
from nistor.settings import Settings


class PushTokens:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._keys = RemoteDocument(lambda: settings.ledger_push_certs_url, parse_certificates)

    def verify(self, token: str) -> None:
        audience = self._settings.ledger_push_audience
        claims = verify_token(token, self._keys, GOOGLE_ISSUERS, audience)
        # Google signs a token for any audience, for anyone who has an account.
        account, accounts = str(claims.get("email")).lower(), self._settings.ledger_push_accounts
        if claims.get("email_verified") is not True or account not in accounts:
            raise ForbiddenError("the token's account is not in LINEAGE_LEDGER_PUSH_ACCOUNT")
