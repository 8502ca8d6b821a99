"""Makes a node of each view, explore, datagroup and data test."""

import posixpath
import re
from collections import defaultdict, deque
from collections.abc import Iterator
from functools import cache

from msgspec.structs import replace

from nistor import ids
from nistor.model import Flaw, Script
from nistor.sources.lookml.definitions import Definition, Explore, Library, Model
from nistor.sources.lookml.rendering import REFERENCE, Renderer
from nistor.sources.lookml.sql import ScriptWriter, Selected, Sql, all_of, at
from nistor.sources.lookml.syntax import Node

# The fields of an explore's node. Each join is one too.
BASE, ALWAYS, BY_DEFAULT = "base_view", "always_filter", "conditionally_filter"
# The objects that are just one query, with the parameter that holds it.
_QUERIES = {"datagroup": "sql_trigger", "test": "explore_source"}


def join_field(alias: str) -> str:
    return f"join_{alias}"


def node_id(kind: str, file: str, name: str) -> str:
    """Projects reuse a name in several folders."""
    return ids.asset_id("lookml", kind, *filter(None, [posixpath.dirname(file)]), name)


class Views:
    """A view that models refine or join in different ways is one node for each way."""

    def __init__(self, library: Library, template: Script, doubts: dict[str, str]) -> None:
        """`doubts` says, by a view's name, why it may not be as it seems."""
        self.library = library
        self._template, self._doubts = template, doubts
        self._renderers: dict[tuple[Model, str], Renderer | None] = {}
        self._ids: dict[object, str] = {}
        self._taken: set[str] = set()
        self._made: set[Definition | None] = set()
        self._pending: deque[tuple[str, Explore, str]] = deque()
        self._outside = cache(_outside)
        self._by_alias: dict[tuple[Explore, str], str] = {}
        self._named: dict[str, set[str]] = defaultdict(set)
        # Ids go by this order, whoever asks for them later.
        self._explores = [
            renderer
            for model in library.models
            for name in model.names("explore")
            if (renderer := self.renderer(model, name))
            if renderer.explore.definition and not renderer.explore.definition.is_template
        ]
        for explore in (renderer.explore for renderer in self._explores):
            self.explore_id(explore)
            for alias in (alias for alias, joined in explore.aliases.items() if joined.view):
                self.view_id(explore, alias)
        for model in library.models:
            for view in (model.find("view", name) for name in model.names("view")):
                if view and not view.is_template and view not in self._made:
                    self.view_id(Explore.around(model, view), view.name)

    def scripts(self) -> Iterator[Script]:
        done: set[str] = set()
        for renderer in self._explores:
            if (node := self.explore_id(renderer.explore)) not in done:
                done.add(node)
                yield self._explore(node, renderer)
        for model in self.library.models:
            for kind, key in _QUERIES.items():
                for found in filter(None, (model.find(kind, name) for name in model.names(kind))):
                    if found not in self._made and (query := found.node.get(key)):
                        self._made.add(found)
                        yield self._of_one_query(model, found, query)
        while self._pending:
            yield self._view(*self._pending.popleft())

    def renderer(self, model: Model, explore: str) -> Renderer | None:
        if (model, explore) not in self._renderers:
            found = model.find("explore", explore)
            renderer = Renderer(Explore.defined(model, found), self) if found else None
            self._renderers[model, explore] = renderer
        return self._renderers[model, explore]

    def view_id(self, explore: Explore, alias: str) -> str:
        if (explore, alias) not in self._by_alias:
            view = explore.joined(alias).view
            assert view
            key = self._way(explore, alias)
            if key not in self._ids:
                self._made.add(view)
                self._pending.append((self._new_id(key, "view", view, explore), explore, alias))
            self._by_alias[explore, alias] = self._ids[key]
            self._named[alias].add(self._ids[key])
        return self._by_alias[explore, alias]

    def named_in(self, text: str) -> set[str]:
        """The views whose fields a text that was not understood may use."""
        return {
            node for name in re.findall(r"(\w+)\.\w", text) for node in self._named.get(name, ())
        }

    def explore_id(self, explore: Explore) -> str:
        assert explore.definition
        key = (explore.definition, *(joined.view for joined in explore.aliases.values()))
        return self._ids.get(key) or self._new_id(key, "explore", explore.definition, explore)

    def _way(self, explore: Explore, alias: str) -> object:
        """All that the view's SQL takes from the explore and the model around it."""
        joined = explore.joined(alias)
        assert joined.view
        others = [explore.joined(name).view for name in self._outside(joined.view)]
        if query := joined.view.table and joined.view.table.get("explore_source"):
            renderer = self.renderer(explore.model, query.value)
            others += (each.view for each in renderer.explore.aliases.values()) if renderer else ()
        if joined.is_nested and joined.join:
            text = joined.join.text("sql")
            parents = {explore.base, *(found["view"] for found in REFERENCE.finditer(text))}
            others += (explore.joined(name).view for name in sorted(filter(None, parents)))
            return (joined.view, text, *others)
        return (joined.view, *others)

    def _new_id(self, key: object, kind: str, definition: Definition, explore: Explore) -> str:
        plain = node_id(kind, definition.first.file, definition.name)
        model = explore.model.name or posixpath.basename(explore.model.root).partition(".")[0]
        node, count = plain if plain not in self._taken else f"{plain}@{model}", 1
        while node in self._taken:
            node = f"{plain}@{model}~{(count := count + 1)}"
        self._taken.add(node)
        self._ids[key] = node
        return node

    def _script(
        self, node: str, kind: str, definition: Definition, fields: list[Selected]
    ) -> Script:
        script = replace(self._template, id=node, type=kind, name=definition.name)
        return ScriptWriter(definition.first).script(script, fields)

    def _view(self, node: str, explore: Explore, alias: str) -> Script:
        view = explore.joined(alias).view
        assert view
        shared = explore.definition and self.renderer(explore.model, explore.definition.name)
        renderer = shared or Renderer(explore, self)
        sources = cache(lambda aliases: renderer.source({alias, *aliases}, view.first))
        fields = []
        for name, member in view.fields.items():
            sql = renderer.field(alias, name)
            fields.append(Selected(name, member.node, sql, sources(sql.aliases)))
        own = sources(frozenset([alias]))
        if trigger := view.table and view.table.get("sql_trigger_value"):
            sql = Sql("(", renderer.text(trigger, alias), ")")
            fields.append(Selected("sql_trigger_value", trigger, sql, own))
        fields += _keys(view, alias, own)
        fields += _missing(renderer, view, own)
        for name, item in explore.dangling(alias).items():
            flaw = Sql(
                at(item, "NULL"), Flaw("unknown_column", f"there is no {name}", subject=name)
            )
            fields.append(Selected("missing_" + re.sub(r"\W", "_", name), item, flaw, own))
        if cause := self._doubts.get(view.name):
            flaw = Sql(at(view.first, "NULL"), Flaw("unsupported", cause))
            fields.append(Selected("unread_refinement", view.first, flaw, own))
        fields = fields or [Selected("count", view.first, Sql("COUNT(*)"), own)]
        return self._script(node, "lookml_view", view, fields)

    def _explore(self, node: str, renderer: Renderer) -> Script:
        explore, definition = renderer.explore, renderer.explore.definition
        assert definition
        home, base = definition.first, explore.base

        def selected(name: str, place: Node, sql: Sql) -> Selected:
            return Selected(name, place, sql, renderer.source({base, *sql.aliases}, home))

        fields = [selected(BASE, home, Sql("TRUE"))]
        fields += _missing(renderer, definition, fields[0].source)
        if always := renderer.always():
            fields.append(selected(ALWAYS, home, all_of(always, home)))
        for each in definition.node.all(BY_DEFAULT):
            fields.append(selected(BY_DEFAULT, each, all_of([*renderer.filters(each, base)], each)))
        for alias, joined in explore.aliases.items():
            if (join := joined.join) and join.get("sql") and not joined.is_nested:
                source = renderer.source([alias], home, with_conditions=True)
                fields.append(Selected(join_field(alias), join, Sql("TRUE"), source))
            elif join:
                fields.append(selected(join_field(alias), join, renderer.condition(alias)))
        for table in definition.node.all("aggregate_table"):
            for query in table.all("query"):
                items = (*query.items("dimensions"), *query.items("measures"))
                used = [Sql(renderer.named(i.value, base, i), " IS NULL") for i in items]
                sql = all_of([*used, *renderer.filters(query, base)], table)
                fields.append(selected(f"aggregate_table_{table.value}", table, sql))
        return self._script(node, "explore", definition, fields)

    def _of_one_query(self, model: Model, definition: Definition, query: Node) -> Script:
        explore, kind = Explore(model, None, definition.name), definition.first.key
        renderer = Renderer(explore, self)
        if kind == "test":
            sql = Sql("EXISTS ", renderer.native_table(query))
        else:
            sql = Sql("(", renderer.text(query, definition.name), ")")
        node = self._new_id(definition, kind, definition, explore)
        return self._script(node, kind, definition, [Selected(query.key, query, sql, Sql())])


def _keys(view: Definition, alias: str, source: Sql) -> Iterator[Selected]:
    """A derived table is not built without the columns that it is to be laid out by."""
    for key in ("partition_keys", "cluster_keys"):
        items = [i for i in (view.table.items(key) if view.table else ()) if i.value.isidentifier()]
        if items:
            used = [Sql(at(item, f"`{alias}`.`{item.value}` IS NULL")) for item in items]
            yield Selected(key, items[0], all_of(used, items[0]), source)


def _missing(renderer: Renderer, definition: Definition, source: Sql) -> Iterator[Selected]:
    for each in definition.missing:
        name = each.value.lstrip("+")
        yield Selected(
            f"extends_{name}", each, renderer.lacks(each, definition.first.key, name), source
        )


def _outside(view: Definition) -> list[str]:
    """The other views that its SQL names."""
    names: set[str] = set()
    pending = [view.node]
    while pending:
        node = pending.pop()
        pending += node.children
        if node.key.startswith("sql"):
            names.update(re.findall(r"\$\{\s*(\w+)\.", node.value))
        elif node.key == "field" or "." in node.key:
            names.add((node.value if node.key == "field" else node.key).rpartition(".")[0])
    return sorted(names - {"", view.name})
