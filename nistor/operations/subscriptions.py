"""Who wants to be told when a node is affected."""

from collections.abc import Collection

from msgspec import Struct

from nistor.access.users import get_user
from nistor.operations.store import derived_id
from nistor.operations.targets import require_nodes
from nistor.store.database import Database, Transaction


class Subscriber(Struct, frozen=True):
    name: str
    node_ids: list[str]


def subscribe(database: Database, user: str, node_id: str) -> None:
    get_user(database, user)

    def work(tx: Transaction) -> None:
        require_nodes(tx, [node_id])
        save_subscription(tx, user, node_id)

    database.writing(work)


def save_subscription(tx: Transaction, user: str, node_id: str) -> None:
    tx.rows("operations/subscribe", id=derived_id(user, node_id), user=user, node_id=node_id)


def unsubscribe(database: Database, user: str, node_id: str) -> None:
    get_user(database, user)
    database.write("operations/unsubscribe", id=derived_id(user, node_id))


def subscriptions_of(database: Database, user: str) -> list[str]:
    get_user(database, user)
    node_ids: list[str] = database.read("operations/subscriptions", user=user)[0]["node_ids"]
    return node_ids


def subscribers_of(tx: Transaction, node_ids: Collection[str]) -> list[Subscriber]:
    return [Subscriber(**row) for row in tx.rows("operations/subscribers", node_ids=list(node_ids))]
