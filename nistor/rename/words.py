"""Decides which words of a script get the new name."""

from collections.abc import Iterator
from typing import NamedTuple

from nistor.ids import is_within
from nistor.rename.renaming import Renaming
from nistor.sql.analysis.bindings import Giver, Stored, offset
from nistor.sql.mentions import Mentions
from nistor.sql.syntax import nodes


class Way(NamedTuple):
    propagates: bool = False
    # The offsets of the tables that it reads through a subquery, which gives back the old name.
    wrapped: frozenset[int] = frozenset()
    # Whether a name that only a star gives is changed by a query around the whole.
    around: bool = False


class Words:
    """The mentions of the old name, each by its offset, and what else each of them is."""

    def __init__(self, mentions: Mentions) -> None:
        self.offsets, self.bindings = mentions.offsets, mentions.bindings
        self.nodes = [node for each in mentions.statements for node in nodes.walk(each)]
        # Those that also name a result, as a select item with no alias does.
        self.unaliased: dict[int, nodes.Item | nodes.Table] = {}
        # The items such as `a AS b`, by whichever of the two is a mention.
        self.copies: dict[int, nodes.Item] = {}
        for node in self.nodes:
            at = offset(node.name.parts[-1]) if isinstance(node, nodes.Table) else None
            if isinstance(node, nodes.Table) and at and not node.alias:
                self.unaliased[at] = node
            for item in _named_items(node):
                names = filter(None, map(offset, (item.name, implied(item))))
                if item.alias is None:
                    self.unaliased |= dict.fromkeys(names, item)
                elif implied(item):
                    self.copies |= dict.fromkeys(names, item)


class NewWords:
    """Follows the new name from the tables that have it to the tables that the script makes."""

    def __init__(self, words: Words, renaming: Renaming, way: Way) -> None:
        self._words, self._renaming, self._way = words, renaming, way
        self.referring: set[int] = set()  # they refer to something with the new name
        self.giving: set[int] = set()  # they give the new name to something
        self._carried = set() if way.wrapped else set(self._carried_fields())
        self.passed_on = set(self._carried)
        size = -1
        while size < (size := len(self.referring) + len(self.giving) + len(self.passed_on)):
            self._spread()

    def is_new(self, giver: Giver) -> bool:
        if not isinstance(giver, Stored):
            return giver in self.giving
        is_renamed = self._renaming.has(giver.table, giver.path)
        is_passed_on = Stored(giver.table, giver.path) in self.passed_on
        return (is_renamed or is_passed_on) and giver.read_at not in self._way.wrapped

    def from_stars(self) -> Iterator[Stored]:
        """The fields that must get the new name, though no word of the script gives them theirs."""
        bindings = self._words.bindings
        for field, givers in bindings.outputs.items():
            if self.is_new(field) and not all(map(self.is_new, givers)):
                yield field
        for parent in {target for _, target in bindings.carried}:
            for path in self._renaming.paths.get(parent.table, ()):
                field = Stored(parent.table, path)
                if _is_below(path, parent) and field not in (*bindings.outputs, *self._carried):
                    yield field

    def _spread(self) -> None:
        words = self._words
        for at, givers in words.bindings.meanings.items():
            if givers and all(map(self.is_new, givers)):
                self.referring.add(at)
        self.giving.update(list(filter(self._passes_it_on, words.offsets)))
        for field, givers in words.bindings.outputs.items():
            if self.is_new(field) or any(map(self.is_new, givers)):
                self.passed_on.add(field)
                self.giving.update(at for at in givers if isinstance(at, int) and self._is_free(at))
        # BigQuery would take these by position, but their names would mislead.
        shown = {giver for givers in words.bindings.outputs.values() for giver in givers}
        for at, leaders in words.bindings.leaders.items():
            if all(map(self.is_new, leaders)) and self._is_free(at) and at not in shown:
                self.giving.add(at)

    def _is_free(self, at: int) -> bool:
        """The name in USING or REPLACE cannot differ from the one that it refers to."""
        return at in self._words.unaliased or not self._words.bindings.meanings.get(at)

    def _passes_it_on(self, at: int) -> bool:
        copy, node = self._words.copies.get(at), self._words.unaliased.get(at)
        if copy and offset(copy.name) == at:
            return self._way.propagates and offset(implied(copy)) in self.referring
        is_kept = copy or (node and not (self._way.propagates and isinstance(node, nodes.Item)))
        return at in self.referring and not is_kept

    def _carried_fields(self) -> Iterator[Stored]:
        """Those that a star or a struct takes along, although no schema lists them."""
        for source, target in self._words.bindings.carried:
            for path in self._renaming.paths.get(source.table, ()):
                if _is_below(path, source):
                    rest = path.removeprefix(source.path).removeprefix(".")
                    yield Stored(target.table, f"{target.path}.{rest}".removeprefix("."))


def implied(item: nodes.Item) -> str:
    """The name that it would have with no alias."""
    return nodes.Item(item.value, None, "").name


def _is_below(path: str, parent: Stored) -> bool:
    return not parent.path or (path != parent.path and is_within(path, parent.path))


def _named_items(node: nodes.Node) -> Iterator[nodes.Item]:
    """The items whose names count, and which may take an alias."""
    items: list[nodes.Item | nodes.Star] = []
    if isinstance(node, nodes.Select) and node.value_table != "VALUE":
        items = node.items
    elif isinstance(node, nodes.StructOf) and node.type is None:
        items = list(node.items)
    elif isinstance(node, nodes.PipeItems) and node.operator == "EXTEND":
        items = node.items
    elif isinstance(node, nodes.PipeAggregate):
        items = [*node.items, *nodes.grouping_keys(node.keys)]
    return (item for item in items if isinstance(item, nodes.Item))
