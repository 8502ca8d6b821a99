"""Turns each notice into a delivery for everyone whom it concerns."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import timedelta

from msgspec import structs

from nistor.access.roles import User
from nistor.access.users import list_users
from nistor.answers.impact.people import UserIndex, owners_reached, people_of
from nistor.notifications.addresses import EVERYTHING, AddressBook, Recipient
from nistor.operations.notices import Delivery, Notice
from nistor.operations.store import derived_id
from nistor.store.database import Database, Generation
from nistor.store.values import to_struct

_AT_ONCE = 100
_MAX_DETAIL = 500
_NODES_NAMED = 3


def route(database: Database, book: AddressBook, wait: timedelta) -> None:
    """A delivery is due after `wait`, so that what follows it goes into the same digest."""
    while waiting := database.read("notifications/notices", limit=_AT_ONCE):
        users = {user.name: user for user in list_users(database)}
        for row in waiting:
            _route(database, to_struct(row["notice"], Notice), book, users, wait)


def _route(
    database: Database, notice: Notice, book: AddressBook, users: dict[str, User], wait: timedelta
) -> None:
    concerned = database.answer(lambda graph: _concerned(graph, notice, book, users))
    deliveries = [
        Delivery(
            id=derived_id(notice.id, *recipient),
            channel=recipient.channel,
            recipient=recipient.name,
            kind=notice.kind,
            title=notice.title,
            detail=notice.detail[:_MAX_DETAIL],
            origin=notice.node_ids[0],
            incident_id=notice.incident_id,
            node_ids=tuple(node_ids)[:_NODES_NAMED],
            node_count=len(node_ids),
            at=notice.at,
        )
        for recipient, node_ids in concerned.items()
    ]
    database.write(
        "notifications/route",
        id=notice.id,
        deliveries=[structs.asdict(delivery) for delivery in deliveries],
        due_at=notice.at + wait,
    )


def _concerned(
    graph: Generation, notice: Notice, book: AddressBook, users: Mapping[str, User]
) -> dict[Recipient, dict[str, None]]:
    """For each recipient, their own nodes among those that are reached, nearest first."""
    found: dict[Recipient, dict[str, None]] = {each: {} for each in book.recipients(EVERYTHING)}
    for recipient, node_ids in _people(graph, notice, book, users):
        found.setdefault(recipient, {}).update(dict.fromkeys(node_ids))
    return found


def _people(
    graph: Generation, notice: Notice, book: AddressBook, users: Mapping[str, User]
) -> Iterator[tuple[Recipient, Sequence[str]]]:
    owners = dict(owners_reached(graph, notice.node_ids)[0])
    if notice.remaining_node_ids:
        for node_id in owners_reached(graph, notice.remaining_node_ids)[0]:
            owners.pop(node_id, None)
    index = UserIndex(users)
    for person in people_of(graph, owners):
        for name in index.resolve_name(person.name) or (person.name,):
            user = users.get(name)
            if user and user.shut_out:
                continue
            email = user.email if user else None
            for recipient in book.recipients(name, email, index.list_case_variants(name)):
                yield recipient, person.node_ids
