"""Users' subscriptions to nodes. Everyone may manage their own."""

from litestar import delete, get, put
from litestar.params import FromPath
from msgspec import Struct

from nistor.operations import subscriptions
from nistor.server.api.inject import Db, requires_self_or_admin
from nistor.server.api.params import NodeId

_OWN = [requires_self_or_admin]
_ONE = "/users/{name:str}/subscriptions/{node_id:str}"


class Subscriptions(Struct):
    node_ids: list[str]


@get("/users/{name:str}/subscriptions", guards=_OWN, sync_to_thread=True)
def list_subscriptions(database: Db, name: FromPath[str]) -> Subscriptions:
    return Subscriptions(subscriptions.subscriptions_of(database, name))


@put(_ONE, guards=_OWN, status_code=204, sync_to_thread=True)
def subscribe(database: Db, name: FromPath[str], node_id: NodeId) -> None:
    subscriptions.subscribe(database, name, node_id)


@delete(_ONE, guards=_OWN, sync_to_thread=True)
def unsubscribe(database: Db, name: FromPath[str], node_id: NodeId) -> None:
    subscriptions.unsubscribe(database, name, node_id)
