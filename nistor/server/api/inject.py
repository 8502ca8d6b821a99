"""What a handler declares: the permission that it needs, and the values that it is given.

It asks for a value by naming a parameter: `database: Db`, `settings: Config`, `user: Caller`,
`base_url: BaseUrl` or `summaries: Summaries`.
"""

from collections.abc import Callable
from typing import Any

from litestar import Request
from litestar.connection import ASGIConnection
from litestar.di import NamedDependency, Provide
from litestar.handlers import BaseRouteHandler
from litestar.params import SkipValidation
from litestar.types import Guard

from nistor.access.roles import Permission, User
from nistor.answers.impact.incidents import SummaryCache
from nistor.settings import Settings
from nistor.store.database import Database

Db = NamedDependency[SkipValidation[Database]]
Config = NamedDependency[SkipValidation[Settings]]
Caller = NamedDependency[SkipValidation[User]]
Summaries = NamedDependency[SkipValidation[SummaryCache]]
BaseUrl = NamedDependency[str]  # where the caller finds this server, with no last `/`
_Connection = ASGIConnection[Any, User, Any, Any]


def dependencies(settings: Settings, database: Database) -> dict[str, Provide]:
    def provide_user(request: Request[User, Any, Any]) -> User:
        return request.user

    def provide_base_url(request: Request[User, Any, Any]) -> str:
        return settings.public_url or str(request.base_url).rstrip("/")

    shared = {"database": database, "settings": settings, "summaries": SummaryCache(database)}
    providers = {name: _constant(value) for name, value in shared.items()}
    providers |= {"user": provide_user, "base_url": provide_base_url}
    return {name: Provide(provide, sync_to_thread=False) for name, provide in providers.items()}


def _constant(value: object) -> Callable[..., object]:
    return lambda: value


def requires(permission: Permission) -> Guard:
    async def guard(connection: _Connection, _: BaseRouteHandler) -> None:
        connection.user.require(permission)

    return guard


async def requires_self_or_admin(connection: _Connection, _: BaseRouteHandler) -> None:
    """For routes under `/users/{name}`."""
    if connection.path_params["name"] != connection.user.name:
        connection.user.require("users:admin")
