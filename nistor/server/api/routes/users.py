"""Users, their permissions and their tokens."""

from litestar import delete, get, post, put
from litestar.params import FromPath, JSONBody
from msgspec import Struct

from nistor.access import users
from nistor.access.roles import Permission, Role, User
from nistor.access.users import NewToken, NewUser, Token, TokenCreate, UserCreate
from nistor.server.api.inject import Caller, Db, requires, requires_self_or_admin

_ADMIN = [requires("users:admin")]
_OWN = [requires_self_or_admin]


class Users(Struct):
    users: list[User]


class Tokens(Struct):
    tokens: list[Token]


class RoleUpdate(Struct, forbid_unknown_fields=True):
    role: Role


@get("/me", sync_to_thread=False)
def get_caller(user: Caller) -> User:
    return user


@get("/users", guards=_ADMIN, sync_to_thread=True)
def list_users(database: Db) -> Users:
    return Users(users.list_users(database))


@post("/users", guards=_ADMIN, sync_to_thread=True)
def create_user(database: Db, data: JSONBody[UserCreate]) -> NewUser:
    """The answer holds the user's first token, which is never shown again."""
    return users.create_user(database, data.name, data.role)


@get("/users/{name:str}", guards=_OWN, sync_to_thread=True)
def get_user(database: Db, name: FromPath[str]) -> User:
    return users.get_user(database, name)


@delete("/users/{name:str}", guards=_ADMIN, sync_to_thread=True)
def delete_user(database: Db, name: FromPath[str]) -> None:
    users.delete_user(database, name)


@put("/users/{name:str}/role", guards=_ADMIN, sync_to_thread=True)
def set_role(database: Db, name: FromPath[str], data: JSONBody[RoleUpdate]) -> User:
    """The user is left with exactly the role's permissions."""
    return users.set_role(database, name, data.role)


@put("/users/{name:str}/permissions/{permission:str}", guards=_ADMIN, sync_to_thread=True)
def grant_permission(database: Db, name: FromPath[str], permission: FromPath[Permission]) -> User:
    return users.set_permission(database, name, permission, held=True)


@delete("/users/{name:str}/permissions/{permission:str}", guards=_ADMIN, sync_to_thread=True)
def withdraw_permission(
    database: Db, name: FromPath[str], permission: FromPath[Permission]
) -> None:
    """Works also on a permission that came with the role."""
    users.set_permission(database, name, permission, held=False)


@put("/users/{name:str}/shut_out", guards=_ADMIN, sync_to_thread=True)
def shut_out_user(database: Db, name: FromPath[str]) -> User:
    """Revokes the user's tokens, ends their sessions and refuses their single sign-on."""
    return users.set_shut_out(database, name, shut_out=True)


@delete("/users/{name:str}/shut_out", guards=_ADMIN, sync_to_thread=True)
def let_user_back_in(database: Db, name: FromPath[str]) -> None:
    """The tokens that were revoked stay revoked."""
    users.set_shut_out(database, name, shut_out=False)


@get("/users/{name:str}/tokens", guards=_OWN, sync_to_thread=True)
def list_tokens(database: Db, name: FromPath[str]) -> Tokens:
    return Tokens(users.list_tokens(database, name))


@post("/users/{name:str}/tokens", guards=_OWN, sync_to_thread=True)
def issue_token(
    database: Db, name: FromPath[str], data: JSONBody[TokenCreate | None] = None
) -> NewToken:
    return users.issue_token(database, name, data.label if data else "")


@delete("/users/{name:str}/tokens", guards=_OWN, sync_to_thread=True)
def revoke_all_tokens(database: Db, name: FromPath[str]) -> None:
    users.revoke_tokens(database, name)


@delete("/users/{name:str}/tokens/{token_id:str}", guards=_OWN, sync_to_thread=True)
def revoke_token(database: Db, name: FromPath[str], token_id: FromPath[str]) -> None:
    users.revoke_tokens(database, name, token_id)
