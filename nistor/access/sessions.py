"""Console sessions and one-time sign-in links. They live in Neo4j, so any backend can serve them.

Each stands on one of its user's tokens, and ends when that token does. Only a session from single
sign-on needs none.
"""

import hashlib
import hmac
import secrets

from nistor.access.roles import User
from nistor.access.users import hash_of, user_from
from nistor.errors import NistorError
from nistor.store.database import Database, Transaction

SESSION_SECONDS = 12 * 3600
LINK_SECONDS = 3600
MAX_FAILURES = 10
FAILURE_SECONDS = 300


class TooManyFailuresError(NistorError):
    """Too many sign-ins from one address have failed."""


def sign_in(database: Database, token: str, address: str) -> str | None:
    """The new session's secret, or None if the token is unknown."""
    database.write("console/prune")

    def attempt(tx: Transaction) -> str | None:
        tries = hash_of(address)
        if tx.value("console/count_try", hash=tries, seconds=FAILURE_SECONDS) > MAX_FAILURES:
            minutes = FAILURE_SECONDS // 60
            raise TooManyFailuresError(f"Too many failed attempts. Try again in {minutes} minutes.")
        if secret := _start(tx, hash_of(token)):
            tx.rows("console/forgive_try", hash=tries)
        return secret

    return database.writing(attempt)


def start_signed_on(database: Database, user: User) -> str:
    """The secret of a new session, for a user whom a provider has just vouched for."""
    database.write("console/prune")
    secret = secrets.token_hex(32)
    database.write(
        "console/start_signed_on_session",
        user=user.name,
        hash=hash_of(secret),
        seconds=SESSION_SECONDS,
    )
    return secret


def issue_link(database: Database, user: str) -> str | None:
    """The code for a one-time link, or None if the user has no token for it to stand on."""
    database.write("console/prune")
    code = secrets.token_hex(20)
    added = database.write("console/add_link", user=user, hash=hash_of(code), seconds=LINK_SECONDS)
    return code if added else None


def redeem_link(database: Database, code: str) -> str | None:
    """The new session's secret, or None if the link is unknown, used or too old."""

    def redeem(tx: Transaction) -> str | None:
        token_hash = tx.value("console/use_link", hash=hash_of(code))
        return _start(tx, token_hash) if token_hash else None

    return database.writing(redeem)


def session_user(database: Database, secret: str) -> User | None:
    rows = database.read("console/user_of_session", hash=hash_of(secret))
    return user_from(rows[0]["user"]) if rows else None


def sign_out(database: Database, secret: str) -> None:
    database.write("console/end_session", hash=hash_of(secret))


def csrf_token(secret: str) -> str:
    """Derived from the session's secret, which it does not give away."""
    return hmac.new(secret.encode(), b"csrf", hashlib.sha256).hexdigest()


def is_csrf_token(secret: str, offered: str) -> bool:
    return hmac.compare_digest(csrf_token(secret).encode(), offered.encode())


def _start(tx: Transaction, token_hash: str) -> str | None:
    secret = secrets.token_hex(32)
    started = tx.value(
        "console/start_session",
        token_hash=token_hash,
        hash=hash_of(secret),
        seconds=SESSION_SECONDS,
    )
    return secret if started else None
