"""Notes what each mention of one name means, so that the name can be changed.

A row's names are passed on as they are by `*`, a UNION's first arm and a struct that is selected
whole. So a name that remembers where it came from shows which mentions depend on it.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple, Self

from nistor.sql.analysis.values import Array, Record, Scalar, Value


class Stored(NamedTuple):
    """A field of a permanent table, by its path in lower case and without `[]`."""

    table: str
    path: str
    read_at: int | None = None  # the offset of the table's name, where that is known


# What gives a name: a table, or the offset of a word in the script, such as an alias.
Giver = Stored | int


class Tracked(str):
    giver: Giver

    def __new__(cls, text: str, giver: Giver) -> Self:
        name = super().__new__(cls, text)
        name.giver = giver
        return name


class Bindings:
    def __init__(self, name: str) -> None:
        self.name = name.lower()
        # By the offset of each mention that refers to something.
        self.meanings: dict[int, set[Giver]] = defaultdict(set)
        # By each field of that name in the tables that the script makes.
        self.outputs: dict[Stored, set[Giver]] = defaultdict(set)
        # Where a table takes over fields that nobody listed: the parents on both sides.
        self.carried: set[tuple[Stored, Stored]] = set()
        # In a set operation or an assignment, the names that each mention lines up with.
        self.leaders: dict[int, set[Giver]] = defaultdict(set)
        # The names that a mention means unless a nearer table of unknown columns has one too.
        self.perhaps_meant: set[Giver] = set()

    def bind(self, mention: str, name: str | None, value: Value) -> None:
        """`name` is None if the value's row does not list it."""
        if (at := offset(mention)) is not None:
            meanings = self.meanings[at]
            if isinstance(name, Tracked):
                meanings.add(name.giver)
            elif name is None:
                meanings.update(_stored(*place) for place in value.origins)

    def bind_perhaps(self, name: str | None) -> None:
        if isinstance(name, Tracked):
            self.perhaps_meant.add(name.giver)

    def read(self, row: Record, table: str, at: int) -> Record:
        """The table's row, with its names tracked."""

        def tracked(value: Value, path: str) -> Value:
            if isinstance(value, Array):
                return Array(tracked(value.element, path), value.origins)
            return record(value, f"{path}.") if isinstance(value, Record) else value

        def record(old: Record, prefix: str) -> Record:
            paths = [prefix + name.lower() for name in old.names]
            names = [
                Tracked(name, Stored(table, path, at)) if name.lower() == self.name else name
                for name, path in zip(old.names, paths, strict=True)
            ]
            return Record(
                names, list(map(tracked, old.values, paths, strict=False)), old.rest, old.origins
            )

        return record(row, "")

    def write(self, value: Value, table: str, path: str = "") -> None:
        """The table takes the value's names."""
        if isinstance(value, Array):
            self.write(value.element, table, path)
        elif isinstance(value, Scalar):
            self.carried.update((_stored(*place), Stored(table, path)) for place in value.loose)
        else:
            for name, inner in zip(value.names, value.values, strict=True):
                field = f"{path}.{name.lower()}".removeprefix(".")
                if isinstance(name, Tracked):
                    self.outputs[Stored(table, field)].add(name.giver)
                self.write(inner, table, field)
            if value.may_have(self.name) and self.name not in value.index and value.rest:
                self.write(value.rest.row, table, path)

    def line_up(self, leader: Value, follower: Value) -> None:
        """The follower's fields go by the leader's names, as those of a UNION's later arm do."""
        if isinstance(leader, Array) and isinstance(follower, Array):
            self.line_up(leader.element, follower.element)
        elif isinstance(leader, Record) and isinstance(follower, Record):
            for ours, theirs in zip(leader.names, follower.names, strict=False):
                if isinstance(ours, Tracked) and (at := offset(theirs)) is not None:
                    self.leaders[at].add(ours.giver)
            for pair in zip(leader.values, follower.values, strict=False):
                self.line_up(*pair)

    def line_up_by_name(self, rows: Sequence[Record]) -> None:
        """In a set operation by name, later arms follow the first arm that has the column."""
        columns = (
            Record([name], [value])
            for row in rows
            if (name := row.spelling(self.name)) and (value := row.get(name))
        )
        for leader, follower in pairwise(columns):
            self.line_up(leader, follower)


def offset(name: str) -> int | None:
    """Where it stands in the script, if it is a mention."""
    return name.giver if isinstance(name, Tracked) and isinstance(name.giver, int) else None


def _stored(table: str, path: str) -> Stored:
    return Stored(table, path.lower().replace("[]", ""))
