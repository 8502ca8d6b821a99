"""What has been sent to whom, and what is still to be."""

from litestar import get
from litestar.params import FromQuery
from msgspec import Struct

from nistor.notifications.deliveries import list_deliveries
from nistor.operations.notices import Delivery, DeliveryStatus
from nistor.server.api.inject import Db, requires
from nistor.server.api.params import Limit, Offset


class Notifications(Struct):
    notifications: list[Delivery]
    truncated: bool


@get("/notifications", guards=[requires("users:admin")], sync_to_thread=True)
def list_notifications(
    database: Db,
    status: FromQuery[DeliveryStatus | None] = None,
    limit: Limit = 100,
    offset: Offset = 0,
) -> Notifications:
    """Newest first. They are kept for 30 days."""
    found = list_deliveries(database, status, limit + 1, offset)
    return Notifications(found[:limit], len(found) > limit)
