"""Writes out the SQL that Looker would run for a field, a join or a table of one explore."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Protocol

from nistor.model import ANY_OF, Flaw, Use
from nistor.sources.lookml import liquid
from nistor.sources.lookml.definitions import Definition, Explore, Joined, Member, Model
from nistor.sources.lookml.field_types import NAME_FIELDS, field_sql, unwritten
from nistor.sources.lookml.projects import CONSTANT
from nistor.sources.lookml.sql import (
    Part,
    Sql,
    Text,
    Variable,
    all_of,
    at,
    bounded,
    choice,
    into,
    listed,
    remark,
)
from nistor.sources.lookml.syntax import Node

REFERENCE = re.compile(r"\$\{\s*(?:(?P<view>\w+)\.)?(?P<name>\w+)(?P<cast>::\w+)?\s*\}")
TABLE_NAME = re.compile(
    r"(?:sql_table_name\s*:|\bfrom|\bjoin)\s+([`\w-]+(?:\.[`\w*-]+){1,2})", re.IGNORECASE
)
_ASKED_ABOUT = re.compile(r"(?<![\w.])(\w+(?:\.\w+)?)\._(?:in_query|is_selected|is_filtered)\b")
_QUALIFIER = re.compile(r"(?<![\w.{-])`?([A-Za-z_]\w*)`?\.")
_MAX_DEPTH = 40

_ALWAYS = ("sql_always_where", "sql_always_having")
_JOINS = {"type": "left_outer", "relationship": "many_to_one"}
_FILTERS = {"string": "({}) = ''", "number": "({}) = 0", "yesno": "{}"}
_PARAMETERS = {"number": "1", "string": "'value'", "yesno": "TRUE"}


class Nodes(Protocol):
    """The ids of views, and the renderers of other explores."""

    def view_id(self, explore: Explore, alias: str) -> str: ...

    def renderer(self, model: Model, explore: str) -> Renderer | None: ...


def name_in(reference: re.Match[str]) -> str:
    return ".".join(filter(None, reference.group("view", "name")))


class Renderer:
    def __init__(self, explore: Explore, nodes: Nodes) -> None:
        self.explore = explore
        self._nodes = nodes
        self._made: dict[tuple[object, ...], Sql] = {}
        self._open: list[tuple[object, ...]] = []

    def lacks(self, place: Node | Text, what: str, name: str) -> Sql:
        return Sql(at(place, "NULL"), self._lacking(what, name))

    def _lacking(self, what: str, name: str) -> Flaw:
        """A fault, unless it may be in a file or a project that could not be read."""
        code = "unknown_column" if self.explore.model.is_whole else "unsupported"
        return Flaw(code, f"there is no {what} {name}", subject=name)

    def field(self, alias: str, name: str) -> Sql:
        view = self.explore.joined(alias).view
        assert view
        member = view.fields[name]
        return self._once(("field", alias, name), member.node, lambda: self._field(alias, member))

    def named(self, name: str, home: str, place: Node | Text) -> Sql:
        """The field that `view.field` or `field` means in the view `home`."""
        alias, _, name = name.rpartition(".")
        alias = self._alias(alias, home)
        view = self.explore.joined(alias).view
        if view is None or name not in view.fields:
            return self.lacks(place, "field", f"{alias}.{name}")
        use = Use(self._nodes.view_id(self.explore, alias), name)
        return Sql(at(place, "("), use, "\n", self.field(alias, name), "\n", at(place, ")"))

    def text(self, node: Node, home: str) -> Sql:
        """The SQL of a parameter, such as `sql_on`, that stands in the view `home`."""
        text = self._with_constants(node.value, node.file).rstrip("; \n")
        source = Text(liquid.without_comments(text), node.file, node.line)

        def plain(piece: Text) -> Sql:
            return self._plain(piece, home, node)

        if "{%" not in text and "{{" not in text:
            return plain(source)
        flaws = [
            self._lacking("field", name)
            for name in dict.fromkeys(_ASKED_ABOUT.findall(source.text))
            if self._alias(name.rpartition(".")[0], home) == home and not self._member(name, home)
        ]
        if node.key == "sql" and (gist := liquid.only_references(source)):
            return Sql(*flaws, at(node, f"{ANY_OF}("), listed(map(plain, gist), ",\n"), ")")
        sql = liquid.render(source, plain, lambda name, place: self._value(name, home, place))
        return Sql(*flaws, sql)

    def condition(self, alias: str) -> Sql:
        """What a join joins on."""
        join = self.explore.aliases[alias].join
        assert join
        parts = [
            self.text(n, self.explore.base) for n in map(join.get, ("sql_on", "sql_where")) if n
        ]
        if key := join.get("foreign_key") or join.get("sql_foreign_key"):
            view = self.explore.aliases[alias].view
            own = view and view.primary_key and self.named(view.primary_key, alias, key)
            read = self.text if key.key.startswith("sql") else self._named_by
            parts.append(Sql(read(key, self.explore.base), " = ", own or "NULL"))
        required = (item.value for item in join.items("required_joins"))
        kind = (join.text(key) for key, usual in _JOINS.items() if join.text(key) != usual)
        return Sql(all_of(parts, join), remark(*kind), aliases=[alias, *required])

    def needed(self, aliases: Iterable[str], *, with_conditions: bool) -> list[str]:
        """These, after the views that their joins need."""
        order: dict[str, None] = {}
        seen: set[str] = set()

        def add(alias: str) -> None:
            if alias in seen:
                return
            seen.add(alias)
            joined = self.explore.joined(alias)
            if joined.join and (with_conditions or joined.is_nested):
                for other in (self.explore.base, *sorted(self._join(alias).aliases)):
                    add(other)
            order[alias] = None

        for alias in sorted(aliases, key=lambda alias: (alias != self.explore.base, alias)):
            add(alias)
        return list(order)

    def source(self, aliases: Iterable[str], place: Node, *, with_conditions: bool = False) -> Sql:
        """A FROM clause with these views."""
        needed = self.needed(aliases, with_conditions=with_conditions)

        def clause(alias: str) -> Sql:
            joined = self.explore.joined(alias)
            if joined.join and (with_conditions or joined.is_nested):
                return Sql("\n", self._join(alias))
            keyword = "FROM " if alias == needed[0] else "\nCROSS JOIN "
            return Sql(keyword, self.table(joined, place), f" AS `{alias}`")

        return self._once(
            ("from", with_conditions, *needed), place, lambda: Sql(*map(clause, needed))
        )

    def table(self, joined: Joined, place: Node | Text) -> Sql:
        if (view := joined.view) is None:
            return Sql("(SELECT ", self.lacks(place, "view", joined.view_name), " FROM `{view}`)")
        return self._once(("table", view), view.first, lambda: self._table(view))

    def filters(self, node: Node, home: str) -> Iterator[Sql]:
        """Its `filters`, as a list or as the older blocks."""
        for each in node.all("filters"):
            is_block = {child.key for child in each.children} == {"field", "value"}
            for item in each.all("field") if is_block else each.children:
                name, value = (
                    (item.value, each.text("value")) if is_block else (item.key, item.value)
                )
                yield Sql(self._filter(name, home, item), remark(value))

    def always(self) -> list[Sql]:
        """The conditions that every query of the explore has."""
        assert self.explore.definition
        node, base = self.explore.definition.node, self.explore.base
        found = [self.text(n, base) for n in map(node.get, _ALWAYS) if n]
        found += (sql for each in node.all("always_filter") for sql in self.filters(each, base))
        fields = (field for each in node.all("access_filter") for field in each.all("field"))
        found += (Sql(self._named_by(field, base), " IS NOT NULL") for field in fields)
        joins = [item.value for item in node.items("always_join")]
        return [*found, Sql("TRUE", aliases=joins)] if joins else found

    def _once(self, key: tuple[object, ...], place: Node, make: Callable[[], Sql]) -> Sql:
        if key in self._open:
            return Sql(
                at(place, "(SELECT NULL)"), Flaw("invalid_sql", f"{place.value} needs itself")
            )
        if len(self._open) > _MAX_DEPTH:
            flaw = Flaw(
                "limit_exceeded", f"more than {_MAX_DEPTH} fields name one another in a row"
            )
            return Sql(at(place, "(SELECT NULL)"), flaw)
        if key not in self._made:
            self._open.append(key)
            self._made[key] = bounded(make(), place)
            self._open.pop()
        return self._made[key]

    def _alias(self, written: str, home: str) -> str:
        """A view that is joined under another name may still call itself by its own."""
        is_own = (
            written not in self.explore.aliases and written == self.explore.joined(home).view_name
        )
        return home if is_own or not written else written

    def _named_by(self, node: Node, home: str) -> Sql:
        return self.named(node.value, home, node)

    def _member(self, name: str, home: str) -> Member | None:
        alias, _, name = name.rpartition(".")
        view = self.explore.joined(self._alias(alias, home)).view
        return view.fields.get(name) if view else None

    def _filter(self, name: str, home: str, place: Node) -> Sql:
        member = self._member(name, home)
        is_plain = member and member.node.key == "dimension"
        kind = (member.node.text("type") or "string") if member and is_plain else ""
        return into(_FILTERS.get(kind, "{} IS NOT NULL"), self.named(name, home, place))

    def _with_constants(self, text: str, file: str) -> str:
        def value(found: re.Match[str]) -> str:
            given = self.explore.model.library.projects.constant(found[1], file)
            return found[0] if given is None else liquid.without_comments(given).replace("\n", " ")

        # A constant may name another.
        for _ in range(4 if "@{" in text else 0):
            text = CONSTANT.sub(value, text) if len(text) < 1_000_000 else text
        return text

    def _plain(self, piece: Text, home: str, node: Node) -> Sql:
        text, line, start = piece.text, piece.line, 0
        parts: list[Part] = []
        for name in CONSTANT.findall(text):
            parts.append(Variable(name))
            if self.explore.model.library.projects.lacks_constant(name, piece.file):
                parts.append(Flaw("unknown_column", f"no manifest has {name}", subject=name))
        for found in REFERENCE.finditer(text):
            parts.append(Text(text[start : found.start()], piece.file, line))
            line += text.count("\n", start, found.start())
            place, start = Text("", piece.file, line), found.end()
            if found["name"] == "TABLE":
                alias = self._alias(found["view"] or "", home)
                parts.append(Sql(at(place, f"`{alias}`"), aliases=[alias]))
            elif found["name"] == "SQL_TABLE_NAME":
                view = self._view_named(found["view"] or self.explore.joined(home).view_name)
                parts.append(self.table(view, place))
            elif found["name"] == "EXTENDED" and node.children:
                parts.append(Sql("\n", self.text(node.children[0], home), "\n"))
            else:
                named = self.named(name_in(found), home, place)
                cast = "TIMESTAMP({})" if found["cast"] == "::datetime" else "DATE({})"
                parts.append(into(cast, named) if found["cast"] else named)
        # SQL may name a joined view by its alias, with no `${}`.
        aliases = self.explore.aliases.keys() & _QUALIFIER.findall(text)
        return Sql(*parts, Text(text[start:], piece.file, line), aliases=aliases)

    def _value(self, expression: str, home: str, place: Text) -> Sql:
        """What Liquid prints for a name."""
        name, _, attribute = expression.partition("|")[0].strip().rpartition(".")
        if attribute == "_sql":
            return self.named(name, home, place)
        if (name, attribute) == ("_view", "_name"):
            return Sql(at(place, home))
        if attribute == "_parameter_value" and (member := self._member(name, home)):
            kind = member.node.text("type") or "string"
            if kind != "unquoted":
                return Sql(at(place, _PARAMETERS.get(kind, f"{ANY_OF}()")))
            allowed = [each.text("value") for each in member.node.all("allowed_value")]
            if allowed and "|" not in expression:
                return choice([Sql(at(place, value)) for value in allowed])
        # `[vars]` may give it a value, as `region` for `_user_attributes['region']`.
        words = re.findall(r"[A-Za-z]\w*", name if attribute == "_parameter_value" else expression)
        word = words[-1 if "|" not in expression else 0] if words else "value"
        given = self.explore.model.library.projects.constant(word, place.file)
        if given is not None and "|" not in expression:
            return Sql(at(place, given))
        return Sql(at(place, f"{{{word}}}"), Variable(word))

    def _field(self, alias: str, member: Member) -> Sql:
        node = member.node
        written = {c.key: self.text(c, alias) for c in node.children if c.key.startswith("sql")}
        written |= {c.key: self._named_by(c, alias) for c in node.children if c.key in NAME_FIELDS}
        cases = (sql for case in node.all("case") for w in case.all("when") for sql in w.all("sql"))
        conditions = [*self.filters(node, alias), *(self.text(sql, alias) for sql in cases)]
        sql = field_sql(member, alias, written, conditions, self.explore.model)
        return Sql(sql, remark(*unwritten(node)), aliases=[alias])

    def _join(self, alias: str) -> Sql:
        joined = self.explore.aliases[alias]
        join = joined.join
        assert join

        def make() -> Sql:
            if sql := join.get("sql"):
                required = [item.value for item in join.items("required_joins")]
                return Sql(self.text(sql, self.explore.base), aliases=required)
            table = self.table(joined, join)
            return Sql("LEFT JOIN ", table, f" AS `{alias}` ON\n", self.condition(alias))

        return self._once(("join", alias), join, make)

    def _table(self, view: Definition) -> Sql:
        table = view.table
        if table is None:
            return Sql(at(view.first, "`{view}`" if view.missing else f"`{view.name}`"))
        if table.key == "sql_table_name":
            sql = self.text(table, view.name)
        elif query := table.get("sql"):
            sql = Sql("(\n", self.text(query, view.name), "\n)")
        elif query := table.get("explore_source"):
            sql = self.native_table(query)
        else:
            flaw = Flaw(
                "unsupported", "a derived table with no `sql` or `explore_source` is not read"
            )
            sql = Sql(at(table, "(SELECT * FROM `{view}`"), flaw, *self._tables_named(table), ")")
        # Its aliases are its own, and none of this explore's.
        sql = Sql(sql)
        sql.aliases = frozenset()
        return sql

    def _tables_named(self, node: Node) -> Iterator[Sql]:
        text = self._with_constants(node.value, node.file)
        yield from (Sql(at(node, f", {name}")) for name in TABLE_NAME.findall(text))
        for name in re.findall(r"\$\{(\w+)\.SQL_TABLE_NAME\}", text):
            yield Sql(", ", self.table(self._view_named(name), node))
        for child in node.children:
            yield from self._tables_named(child)

    def _view_named(self, name: str) -> Joined:
        return Joined(self.explore.model.find("view", name), name)

    def native_table(self, query: Node) -> Sql:
        """The subquery of an `explore_source`."""
        other = self._nodes.renderer(self.explore.model, query.value)
        if other is None:
            return Sql("(SELECT ", self.lacks(query, "explore", query.value), " FROM `{view}`)")
        return other._once(("query", query), query, lambda: other._query(query))

    def _query(self, query: Node) -> Sql:
        base = self.explore.base
        columns = [
            Sql(self.named(each.text("field") or each.value, base, each), f" AS `{each.value}`")
            for each in query.all("column")
        ]
        conditions = [*self.always(), *self.filters(query, base)]
        bound = (field for each in query.all("bind_filters") for field in each.all("to_field"))
        sorts = (item for each in query.all("sorts") for item in each.children)
        names = [(field.value, field) for field in bound] + [(item.key, item) for item in sorts]
        for custom in query.all("expression_custom_filter"):
            names += ((name_in(found), custom) for found in REFERENCE.finditer(custom.value))
        conditions += (Sql(self.named(name, base, place), " IS NOT NULL") for name, place in names)
        # Some are on measures, so they stand in the list, where either kind may.
        selected = listed([*columns, Sql(all_of(conditions, query), " AS _is_kept")], ",\n")
        source = self.source({base, *selected.aliases}, query, with_conditions=True)
        derived = [
            Sql(",\n", self.text(sql, base), f" AS `{each.value}`")
            for each in query.all("derived_column")
            for sql in each.all("sql")
        ]
        inner = Sql("\nFROM (SELECT\n", selected, "\n", source, "\n) WHERE _is_kept)")
        return Sql(at(query, "(SELECT * EXCEPT (_is_kept)"), *derived, inner)
