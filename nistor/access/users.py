"""Users and their tokens. Only a token's hash is stored."""

import difflib
import hashlib
import secrets
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Annotated

from msgspec import Meta, Struct

from nistor.access.roles import PERMISSIONS, ROLES, Permission, Role, User
from nistor.errors import ConflictError, NotFoundError
from nistor.store.database import Database, Row, Transaction
from nistor.store.values import to_struct

FIRST_ADMIN = "admin"
MAX_NAME_LENGTH = 128


class UserCreate(Struct, forbid_unknown_fields=True):
    name: Annotated[str, Meta(pattern=r"^\w[\w.@+' -]*$(?<!\s)(?!\n)", max_length=MAX_NAME_LENGTH)]
    role: Role


class TokenCreate(Struct, forbid_unknown_fields=True):
    label: Annotated[str, Meta(max_length=200, description="What the token is for.")] = ""


class NewUser(User, frozen=True, kw_only=True):
    token: str


class NewToken(Struct, omit_defaults=True):
    id: str
    token: str
    expires_at: datetime | None = None


class Token(Struct, omit_defaults=True):
    id: str
    created_at: datetime
    expires_at: datetime | None = None
    label: str | None = None
    prefix: str | None = None  # how a generated token starts; it holds the id, and nothing secret


class _Standing(Struct):
    shut_out: bool = False
    # Counted from the last sign-on, or a token could renew itself after its user has left.
    tokens_until: datetime | None = None


def authenticate(database: Database, token: str) -> User | None:
    return authenticate_each(database, [token])[0]


def authenticate_and_read(
    database: Database, token: str, query: str, **parameters: object
) -> tuple[User, Row] | None:
    """With the row of a query, which runs only if the token is good."""
    rows = database.read(f"access/users_of_tokens+{query}", hashes=[hash_of(token)], **parameters)
    return (user_from(rows[0]["user"]), rows[0]) if rows else None


def authenticate_each(database: Database, tokens: list[str]) -> list[User | None]:
    hashes = [hash_of(token) for token in tokens]
    rows = database.read("access/users_of_tokens", hashes=list(set(hashes)))
    users = {row["hash"]: user_from(row["user"]) for row in rows}
    return [users.get(digest) for digest in hashes]


def list_users(database: Database) -> list[User]:
    return [user_from(row["user"]) for row in database.read("access/users")]


def get_user(database: Database, name: str) -> User:
    return user_from(database.reading(lambda tx: _stored(tx, name)))


def create_user(database: Database, name: str, role: Role) -> NewUser:
    def create(tx: Transaction) -> NewUser:
        if existing := find_name(tx, name):
            raise ConflictError(f"there is a user named {existing} already")
        user = _save(tx, name, role)
        return NewUser(
            name, role, user.permissions, token=_add_token(tx, name, "First token").token
        )

    return _change(database, create)


def delete_user(database: Database, name: str) -> None:
    def delete(tx: Transaction) -> None:
        tx.rows("access/delete_user", name=_stored(tx, name)["name"])
        _record_revocation(tx, name, is_deletion=True)

    _change(database, delete)


def find_name(tx: Transaction, name: str) -> str | None:
    """Return the name of a user that equals `name` but for letter case."""
    names: list[str] = tx.value("access/user_names")
    return next((other for other in names if other.casefold() == name.casefold()), None)


def set_role(database: Database, name: str, role: Role) -> User:
    """Gives exactly the role's permissions: single grants and withdrawals are forgotten."""
    return _change(database, lambda tx: _save(tx, _stored(tx, name)["name"], role))


def set_permission(database: Database, name: str, permission: Permission, *, held: bool) -> User:
    def update(tx: Transaction) -> User:
        user = user_from(_stored(tx, name))
        others = frozenset(user.permissions) - {permission}
        return _save(tx, name, user.role, others | {permission} if held else others)

    return _change(database, update)


def set_shut_out(database: Database, name: str, *, shut_out: bool) -> User:
    """Shutting a user out revokes their tokens and ends their sessions for good."""

    def update(tx: Transaction) -> User:
        tx.rows("access/set_shut_out", name=_stored(tx, name)["name"], shut_out=shut_out)
        if shut_out:
            _record_revocation(tx, name)
        return user_from(_stored(tx, name))

    return _change(database, update)


def list_tokens(database: Database, name: str) -> list[Token]:
    rows = database.reading(lambda tx: tx.rows("access/tokens", user=_stored(tx, name)["name"]))
    return [to_struct(row, Token) for row in rows]


def issue_token(database: Database, name: str, label: str = "") -> NewToken:
    return _change(database, lambda tx: _add_token(tx, name, label.strip()))


def revoke_tokens(database: Database, name: str, token_id: str | None = None) -> None:
    """Revokes one token, or all that the user has."""

    def revoke(tx: Transaction) -> None:
        deleted = tx.value("access/delete_tokens", user=_stored(tx, name)["name"], id=token_id)
        if token_id is not None and not deleted:
            raise NotFoundError(f"{name} has no token with the id {token_id}")
        _record_revocation(tx, name)

    _change(database, revoke)


def ensure_admin(database: Database, configured: str | None) -> str | None:
    """Sees that an administrator can sign in. Returns a token only if it had to generate one.

    A new configured token replaces the last configured one. One that was revoked stays revoked.
    """

    def ensure(tx: Transaction) -> str | None:
        tx.rows("access/lock")
        if configured:
            previous_hashes, digest = tx.value("access/configured_hashes"), hash_of(configured)
            for replaced_hash in set(previous_hashes) - {digest}:
                if owner := tx.value("access/delete_token_by_hash", hash=replaced_hash):
                    _record_revocation(tx, owner)
            tx.rows("access/set_configured_token", hash=digest)
            if digest not in previous_hashes or not _has_admin(tx):
                _add_admin_token(tx, "NISTOR_ADMIN_TOKEN", configured)
        return None if _has_admin(tx) else _add_admin_token(tx, "First token")

    return database.writing(ensure)


def recover_admin(database: Database) -> str:
    """A new token for the first administrator, restored if deleted, demoted or shut out."""
    return _change(database, lambda tx: _add_admin_token(tx, "nistor admin-token"))


def _change[T](database: Database, work: Callable[[Transaction], T]) -> T:
    def guarded(tx: Transaction) -> T:
        tx.rows("access/lock")
        had_admin = _has_admin(tx)
        result = work(tx)
        if had_admin and not _has_admin(tx):
            raise ConflictError("that would leave no administrator who can sign in")
        return result

    return database.writing(guarded)


def _has_admin(tx: Transaction) -> bool:
    users = (user_from(row["user"]) for row in tx.rows("access/users") if row["can_sign_in"])
    return any("users:admin" in user.permissions for user in users)


def _stored(tx: Transaction, name: str) -> Row:
    stored: Row | None = tx.value("access/user", name=name)
    if stored is None:
        names = tx.value("access/user_names")
        raise NotFoundError(f"no user is named {name}", difflib.get_close_matches(name, names))
    return stored


def _save(
    tx: Transaction, name: str, role: Role, permissions: frozenset[Permission] | None = None
) -> User:
    held = ROLES[role] if permissions is None else permissions
    previous = tx.value("access/user", name=name)
    if previous and not held.issuperset(user_from(previous).permissions):
        _record_revocation(tx, name)
    tx.rows("access/save_user", name=name, role=role, **encode_permissions(role, held))
    return user_from(_stored(tx, name))


def _record_revocation(tx: Transaction, name: str, *, is_deletion: bool = False) -> None:
    """An import reads these, so that it gives back nothing that was taken away since its export."""
    tx.rows("access/add_revocation", user=name, is_deletion=is_deletion)


def encode_permissions(role: Role, held: frozenset[Permission]) -> Row:
    # Only the difference from the role is stored, so a role gains what later releases add to it.
    return {"granted": sorted(held - ROLES[role]), "withdrawn": sorted(ROLES[role] - held)}


def user_from(stored: Row) -> User:
    held = (ROLES[stored["role"]] | set(stored["granted"])) - set(stored["withdrawn"])
    return User(
        stored["name"],
        stored["role"],
        tuple(p for p in PERMISSIONS if p in held),
        stored.get("issuer"),
        stored.get("email"),
        stored.get("shut_out", False),
    )


def _add_admin_token(tx: Transaction, label: str, token: str | None = None) -> str:
    _save(tx, FIRST_ADMIN, "tenant-admin")
    tx.rows("access/set_shut_out", name=FIRST_ADMIN, shut_out=False)
    return _add_token(tx, FIRST_ADMIN, label, token).token


def _add_token(tx: Transaction, name: str, label: str, token: str | None = None) -> NewToken:
    standing = to_struct(_stored(tx, name), _Standing)
    until = standing.tokens_until
    if standing.shut_out:
        raise ConflictError(f"{name} is shut out")
    if until and until <= datetime.now(UTC):
        raise ConflictError(f"{name} must sign on again before they can have a token")
    token_id = secrets.token_hex(6)
    prefix = f"nistor_{token_id}"
    new = NewToken(token_id, token or prefix + secrets.token_hex(24), until)
    details: Row = {
        "label": label or None,
        "prefix": None if token else prefix,
        "expires_at": until,
    }
    tx.rows("access/add_token", id=token_id, user=name, hash=hash_of(new.token), **details)
    return new


def hash_of(token: str) -> str:
    # Tokens are long and random, so a fast hash is safe, and it lets an index find them.
    return hashlib.sha256(token.encode()).hexdigest()
