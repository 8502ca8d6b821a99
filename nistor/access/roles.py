"""Permissions, and the role templates that bundle them. Reading lineage needs none."""

from typing import Literal, get_args

from msgspec import Struct

from nistor.errors import ForbiddenError

Role = Literal["viewer", "operator", "tenant-admin"]
Permission = Literal[
    "catalog:write",
    "compiler:run",
    "costs:write",
    "incidents:write",
    "ledger:write",
    "lineage:readers",
    "lineage:row_trace",
    "lineage:write",
    "rules:write",
    "users:admin",
]

PERMISSIONS: tuple[Permission, ...] = get_args(Permission)
ROLES: dict[Role, frozenset[Permission]] = {
    "viewer": frozenset(),
    "operator": frozenset(PERMISSIONS) - {"ledger:write", "lineage:row_trace", "users:admin"},
    "tenant-admin": frozenset(PERMISSIONS),
}


class User(Struct, frozen=True, omit_defaults=True):
    name: str
    role: Role
    permissions: tuple[Permission, ...]
    # These two are set for a user of single sign-on: who vouches for them, and for which address.
    issuer: str | None = None
    email: str | None = None
    shut_out: bool = False

    def require(self, permission: Permission) -> None:
        if permission not in self.permissions:
            raise ForbiddenError(f"this needs the permission {permission}, which {self.name} lacks")
