"""The users of single sign-on. One is known by issuer and subject, since addresses change hands."""

import re
from itertools import count

from msgspec import Struct, structs

from nistor.access.roles import User
from nistor.access.users import MAX_NAME_LENGTH, find_name, user_from
from nistor.errors import ForbiddenError
from nistor.store.database import Database, Row, Transaction


class Identity(Struct, frozen=True):
    issuer: str
    subject: str
    email: str


def admit(database: Database, identity: Identity, token_seconds: float) -> User:
    """The user whom a provider has just vouched for. A newcomer becomes a viewer."""
    known = structs.asdict(identity)

    def record(tx: Transaction) -> Row:
        tx.rows("access/lock")
        found = tx.value("access/user_of_identity", **known)
        name = found["name"] if found else _free_name(tx, identity.email)
        stored: Row = tx.value("access/sign_on", name=name, seconds=round(token_seconds), **known)
        return stored

    # A proxy vouches with every request, and most of those need no write.
    rows = database.read("access/user_of_identity", **known)
    is_current = rows and rows[0]["is_current"]
    user = user_from(rows[0]["user"] if is_current else database.writing(record))
    if user.shut_out:
        raise ForbiddenError(f"an administrator has shut {user.name} out")
    return user


def _free_name(tx: Transaction, email: str) -> str:
    """Whoever has the name already is someone else, and keeps it."""
    wanted = re.sub(r"^\W|[^\w.@+'-]", "_", email)[: MAX_NAME_LENGTH - 8]
    names = (wanted if number == 1 else f"{wanted}-{number}" for number in count(1))
    return next(name for name in names if not find_name(tx, name))
