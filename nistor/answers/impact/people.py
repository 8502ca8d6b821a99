"""Whom to tell: the owners and the subscribers of a set of nodes."""

from collections.abc import Iterable, Mapping, Sequence

from msgspec import Struct

from nistor.answers.impact.reach import blast_radius
from nistor.answers.lineage.assets import owners_of
from nistor.answers.lineage.walk import MAX_NODES, WalkOptions
from nistor.impact.blind_spots import BlindSpot
from nistor.operations.subscriptions import subscribers_of
from nistor.store.database import Generation, Transaction

OwnersByNode = Mapping[str, Sequence[str]]

_WHOLE_GRAPH = WalkOptions(max_nodes=MAX_NODES)


class Person(Struct, frozen=True):
    name: str
    node_ids: list[str]


class Contacts(Struct, frozen=True):
    """Whom to tell of a problem in some nodes. It covers those nodes and what is downstream."""

    people: list[Person]
    unowned: list[str]
    blind_spots: list[BlindSpot]


class UserIndex:
    """Resolves the name of an owner or a subscriber to user names.

    CODEOWNERS, labels and user names often spell one name in different cases, so a name matches in
    any case. Two users whose names differ only in case are still different people.
    """

    def __init__(self, user_names: Iterable[str]) -> None:
        self._by_folded_name: dict[str, list[str]] = {}
        for name in user_names:
            self._by_folded_name.setdefault(name.casefold(), []).append(name)

    def list_case_variants(self, name: str) -> list[str]:
        """Return the user names that equal `name` in all but case, without `name` itself."""
        return [other for other in self._by_folded_name.get(name.casefold(), ()) if other != name]

    def resolve_name(self, name: str) -> tuple[str, ...]:
        """Return the user with exactly this name, or else all users that match it in any case."""
        matches = self._by_folded_name.get(name.casefold(), ())
        return (name,) if name in matches else tuple(matches)


def find_contacts(
    graph: Generation, node_ids: Sequence[str], options: WalkOptions = _WHOLE_GRAPH
) -> Contacts:
    owners, blind_spots = owners_reached(graph, node_ids, options)
    return Contacts(people_of(graph, owners), unowned(owners), blind_spots)


def owners_reached(
    graph: Generation, node_ids: Sequence[str], options: WalkOptions = _WHOLE_GRAPH
) -> tuple[OwnersByNode, list[BlindSpot]]:
    """The owners of these nodes and of all that lies downstream, nearest first."""
    radius = blast_radius(graph, node_ids, options)
    own = owners_of(graph, node_ids)
    owners = {node.id: own.get(node.id, ()) for node in radius.origins}
    return owners | {node.id: node.owners for node in radius.affected_nodes}, radius.blind_spots


def people_of(tx: Transaction, owners: OwnersByNode) -> list[Person]:
    """Those with the most nodes first. Each one's nodes keep the order of `owners`."""
    concerned = {node_id: list(names) for node_id, names in owners.items()}
    for subscriber in subscribers_of(tx, owners):
        for node_id in subscriber.node_ids:
            concerned[node_id].append(subscriber.name)
    users = UserIndex(tx.value("access/user_names"))
    people: dict[tuple[str, ...], Person] = {}
    for node_id, names in concerned.items():
        for name in names:
            identity = users.resolve_name(name) or (name.casefold(),)
            person = people.setdefault(identity, Person(name, []))
            if person.node_ids[-1:] != [node_id]:
                person.node_ids.append(node_id)
    return sorted(people.values(), key=lambda p: (-len(p.node_ids), p.name.casefold()))


def unowned(owners: OwnersByNode) -> list[str]:
    return [node_id for node_id, names in owners.items() if not names]
