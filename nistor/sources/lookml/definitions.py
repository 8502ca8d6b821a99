"""Views and explores as one model sees them, with their extends and refinements applied."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from nistor.sources.lookml.projects import Projects, distance, model_name
from nistor.sources.lookml.syntax import Node

_FIELDS = ("dimension", "measure", "filter", "parameter")
_MERGED = (*_FIELDS, "dimension_group", "join", "derived_table", "explore_source", "column")
_ADDED_UP = ("filters", "access_filter", "allowed_value", "bind_filters")
_RIVALS = {
    "sql_table_name": "derived_table",
    "derived_table": "sql_table_name",
    "sql": "explore_source",
    "explore_source": "sql",
}
_TIMEFRAMES = """raw time date week month quarter year time_of_day hour hour_of_day minute second
    millisecond microsecond day_of_week day_of_week_index day_of_month day_of_year week_of_year
    month_num month_name quarter_of_year fiscal_month_num fiscal_quarter fiscal_quarter_of_year
    fiscal_year"""
_INTERVALS = "second minute hour day week month quarter year"


def merged(earlier: Node, later: Node) -> Node:
    """Parameter by parameter. It stands where the later does."""

    def slot(node: Node) -> object:
        if node.key in _ADDED_UP:
            return node
        is_named = node.key in (*_MERGED, "set", "derived_column", "aggregate_table")
        return ("field" if node.key in _FIELDS else node.key, node.value if is_named else "")

    slots = {slot(child): child for child in earlier.children}
    for child in later.children:
        slots.pop((_RIVALS.get(child.key), ""), None)
        old = slots.get(slot(child))
        if old and child.key in _MERGED:
            child = merged(old, child)
        elif old and "${EXTENDED}" in child.value:
            child = replace(child, children=(old,))
        slots[slot(child)] = child
    return replace(later, children=tuple(slots.values()))


class Member(NamedTuple):
    """A field. One of a dimension group has its timeframe or its interval."""

    node: Node
    part: str = ""


class Definition:
    """A view or an explore. Models that put it together alike share one."""

    def __init__(self, own: list[Node], layers: tuple[Node, ...], missing: list[Node]) -> None:
        self.first = own[0]
        self.name = self.first.value.lstrip("+")
        self.layers = layers
        self.missing = missing  # what it extends or refines, and the model lacks
        self.is_template = any(node.text("extension") == "required" for node in own)
        self.node = layers[0]
        for layer in layers[1:]:
            self.node = merged(self.node, layer)

    @cached_property
    def table(self) -> Node | None:
        return self.node.get("derived_table") or self.node.get("sql_table_name")

    @cached_property
    def fields(self) -> dict[str, Member]:
        found = {}
        for node in self.node.children:
            if node.key in _FIELDS:
                found[node.value] = Member(node)
            elif node.key == "dimension_group":
                found |= {name: member for name, member in _group(node) if name not in found}
        return found

    @cached_property
    def listed(self) -> list[Node]:
        """The items of its sets, and of its own and its fields' `drill_fields`."""
        found = [item for each in self.node.all("set") for item in each.items("fields")]
        holders = (self.node, *self.node.children)
        return found + [item for each in holders for item in each.items("drill_fields")]

    @cached_property
    def listable(self) -> set[str]:
        """The names that a list of fields may have. That of a set ends in `*`."""
        names = {"ALL_FIELDS*", "*", *(f"{each.value}*" for each in self.node.all("set"))}
        for name, (node, _) in self.fields.items():
            former = (name.replace(node.value, item.value, 1) for item in node.items("alias"))
            names.update((name, node.value), former)
        return names

    @cached_property
    def primary_key(self) -> str | None:
        keys = (name for name, f in self.fields.items() if f.node.text("primary_key") == "yes")
        return next(keys, None)


def _group(node: Node) -> Iterator[tuple[str, Member]]:
    if node.text("type") == "duration":
        for interval in [item.value for item in node.items("intervals")] or _INTERVALS.split():
            yield f"{interval}s_{node.value}", Member(node, interval)
        return
    for frame in [item.value for item in node.items("timeframes")] or _TIMEFRAMES.split():
        yield node.value if frame == "yesno" else f"{node.value}_{frame}", Member(node, frame)


class Library:
    """What all models share."""

    def __init__(self, projects: Projects, unreadable: Iterable[str]) -> None:
        self.projects = projects
        self.unreadable = set(unreadable)
        self.definitions: dict[tuple[Node, ...], Definition] = {}
        self.declared: dict[tuple[str, str], list[Node]] = defaultdict(list)
        for tree in projects.trees.values():
            for node in tree.children:
                self.declared[node.key, node.value].append(node)
        self.models = [Model(self, root, files) for root, files in projects.roots()]


class Model:
    """A model file with what it includes. A file that no model includes stands as one."""

    def __init__(self, library: Library, root: str, files: list[str]) -> None:
        self.library, self.root, self.files = library, root, files
        self.name = model_name(root)
        # Only then is something that it lacks a fault.
        self.is_whole = library.unreadable.isdisjoint(files if self.name else library.unreadable)
        self.is_whole &= library.projects.import_unknown.isdisjoint(files)
        self._nodes: dict[tuple[str, str], list[Node]] = defaultdict(list)
        self._found: dict[tuple[str, str], Definition | None] = {}
        for tree in filter(None, map(library.projects.trees.get, files)):
            for node in tree.children:
                self._nodes[node.key, node.value.lstrip("+")].append(node)

    def names(self, kind: str) -> list[str]:
        return [name for key, name in self._nodes if key == kind]

    def declares(self, kind: str, name: str) -> bool:
        return (kind, name) in self._nodes

    def find(self, kind: str, name: str) -> Definition | None:
        if (kind, name) not in self._found:
            self._found[kind, name] = None  # which is what a cycle of extends gets
            self._found[kind, name] = self._put_together(kind, name)
        return self._found[kind, name]

    def view_in(self, holder: Node, name: str) -> Definition | None:
        """An explore or a join may put its view on another table."""
        view, table = self.find("view", name), holder.get("sql_table_name")
        if view is None or table is None:
            return view
        known, key = self.library.definitions, (*view.layers, table)
        if key not in known:
            layers = (*view.layers, replace(view.first, children=(table,)))
            known[key] = Definition([view.first], layers, view.missing)
        return known[key]

    def _put_together(self, kind: str, name: str) -> Definition | None:
        nodes = self._nodes.get((kind, name), [])
        declared = [node for node in nodes if node.value == name][-1:]
        if not (declared or self.name):
            declared = self._nearest(kind, name)
        own = declared + [node for node in nodes if node.value != name]
        if not own:
            return None
        missing = [] if declared else own[:1]
        inherited: list[Node] = []
        for item in (item for node in own for item in node.items("extends")):
            parent = self.find(kind, item.value)
            inherited += parent.layers if parent else ()
            missing += parent.missing if parent else [item]
        layers = tuple(dict.fromkeys([*inherited, *own]))
        if layers not in self.library.definitions:
            self.library.definitions[layers] = Definition(own, layers, missing)
        return self.library.definitions[layers]

    def _nearest(self, kind: str, name: str) -> list[Node]:
        """A file may count on a model that is not here to include what it needs."""
        found = self.library.declared.get((kind, name), [])
        return sorted(found, key=lambda node: distance(node.file, self.root))[:1]


class Joined(NamedTuple):
    """A view under its alias. The explore's first view has no join."""

    view: Definition | None
    view_name: str
    join: Node | None = None

    @property
    def is_nested(self) -> bool:
        """Its rows are those that the join's own SQL brings, as from an UNNEST."""
        return bool(self.join and self.join.get("sql") and not (self.view and self.view.table))


class Explore:
    """The views that a query can name. Without a definition, it holds one view by itself."""

    def __init__(self, model: Model, definition: Definition | None, base: str) -> None:
        self.model, self.definition, self.base = model, definition, base
        self.aliases: dict[str, Joined] = {}

    @classmethod
    def defined(cls, model: Model, definition: Definition) -> Explore:
        node = definition.node
        base = node.text("view_name") or definition.name
        if not (node.get("from") or node.get("view_name") or model.find("view", base)):
            base = definition.layers[0].value  # the explore that it extends
        explore = cls(model, definition, base)
        name = node.text("from") or base
        explore.aliases[base] = Joined(model.view_in(node, name), name)
        for join in node.all("join"):
            name = join.text("from") or join.value
            explore.aliases.setdefault(join.value, Joined(model.view_in(join, name), name, join))
        return explore

    @classmethod
    def around(cls, model: Model, view: Definition) -> Explore:
        """Looker's generator names the view of an array `parent__field`, and gives it no table."""
        parent = "" if view.table else view.name
        while parent := parent.rpartition("__")[0]:
            found, field = model.find("view", parent), view.name[len(parent) + 2 :]
            if found and field in found.fields:
                explore = cls.around(model, found)
                text = f"LEFT JOIN UNNEST(${{{parent}.{field}}}) AS `{view.name}`"
                sql = replace(view.first, key="sql", value=text, children=())
                join = replace(view.first, key="join", children=(sql,))
                explore.aliases[view.name] = Joined(view, view.name, join)
                return explore
        explore = cls(model, None, view.name)
        explore.aliases[view.name] = Joined(view, view.name)
        return explore

    def joined(self, alias: str) -> Joined:
        """A view that it does not join can only be the model's view of that name."""
        return self.aliases.get(alias) or Joined(self.model.find("view", alias), alias)

    def dangling(self, alias: str) -> dict[str, Node]:
        """What the view's sets and `drill_fields` name in vain, with the first place of each.

        Looker passes over those of a view that is not there, as when an explore does not join it.
        """
        own, found = self.joined(alias).view, dict[str, Node]()
        for item in own.listed if own else ():
            other, _, name = item.value.lstrip("-").rpartition(".")
            view = self.joined(other).view if other else own
            if view and not view.missing and name not in view.listable:
                kind = "set" if name.endswith("*") else "field"
                found.setdefault(f"{kind} {view.name}.{name.rstrip('*')}", item)
        return found

    def offers(self, alias: str, field: str) -> bool:
        """Whether the `fields` lists of the explore and of the join let the field through."""
        for node in (self.definition and self.definition.node, self.aliases[alias].join):
            if node and node.get("fields"):
                home = alias if node.key == "join" else self.base
                if not self._lists(node.items("fields"), home, (alias, field), ()):
                    return False
        return True

    def _lists(
        self, items: list[Node], home: str, wanted: tuple[str, str], within: tuple[Node, ...]
    ) -> bool:
        def covers(item: str) -> bool:
            alias, _, name = item.rpartition(".")
            alias = alias if alias in self.aliases else home
            view = self.aliases[alias].view
            if item == "ALL_FIELDS*" or (name in ("ALL_FIELDS*", "*") and alias == wanted[0]):
                return True
            if not name.endswith("*"):
                member = view and view.fields.get(wanted[1])
                return alias == wanted[0] and name in (wanted[1], member and member.node.value)
            sets = (s for s in view.node.all("set") if s.value == name[:-1]) if view else ()
            return any(
                self._lists(each.items("fields"), alias, wanted, (*within, each))
                for each in sets
                if each not in within
            )

        names = [item.value for item in items]
        given = [name for name in names if not name.startswith("-")]
        is_taken_out = any(covers(name[1:]) for name in names if name.startswith("-"))
        return not is_taken_out and (any(map(covers, given)) or bool(names and not given))
