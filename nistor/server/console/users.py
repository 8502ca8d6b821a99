"""The pages of users, their tokens, and what they did. Their forms act through the API."""

from litestar import get
from litestar.params import FromPath, FromQuery

from nistor.access import users
from nistor.access.roles import PERMISSIONS, ROLES
from nistor.operations.audit import list_entries
from nistor.operations.subscriptions import subscriptions_of
from nistor.server.api.inject import Db, requires, requires_self_or_admin
from nistor.server.console.render import PAGE_SIZE, Page, PageNumber, Visit, page, page_of

_ADMIN = [requires("users:admin")]
_ROLES = {role: role for role in ROLES}


@get("/users", guards=_ADMIN, sync_to_thread=True)
def users_page(request: Visit, database: Db, number: PageNumber = 1) -> Page:
    return page(request, "users", listed=page_of(users.list_users(database), number), roles=_ROLES)


@get("/users/{name:str}", guards=[requires_self_or_admin], sync_to_thread=True)
def user_page(request: Visit, database: Db, name: FromPath[str]) -> Page:
    return page(
        request,
        "user",
        shown=users.get_user(database, name),
        tokens=users.list_tokens(database, name),
        subscriptions=subscriptions_of(database, name),
        roles=_ROLES,
        permissions=PERMISSIONS,
    )


@get("/audit", guards=_ADMIN, sync_to_thread=True)
def audit_page(
    request: Visit,
    database: Db,
    user_name: FromQuery[str] = "",
    subject: FromQuery[str] = "",
    number: PageNumber = 1,
) -> Page:
    found = database.reading(
        lambda tx: list_entries(
            tx,
            user=user_name.strip() or None,
            subject=subject.strip() or None,
            limit=PAGE_SIZE + 1,
            offset=(number - 1) * PAGE_SIZE,
        )
    )
    return page(
        request,
        "audit",
        entries=found[:PAGE_SIZE],
        has_more=len(found) > PAGE_SIZE,
        number=number,
        user_name=user_name,
        subject=subject,
    )


handlers = [users_page, user_page, audit_page]
