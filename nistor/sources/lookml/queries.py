"""What a tile's query uses. Dashboard files and Looker's API describe one in the same words."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from nistor.model import Field, Flaw, Use
from nistor.sources.lookml.rendering import REFERENCE, Renderer, name_in
from nistor.sources.lookml.views import ALWAYS, BASE, BY_DEFAULT, Views, join_field

# These describe Looker itself, and read no warehouse.
OWN_MODELS = ("system__activity", "system_activity", "i__looker")
_SHOWN = ("fields", "dimensions", "measures", "pivots", "fill_fields")
_CUSTOM = ("dimension", "measure", "table_calculation")
_IN_HTML = re.compile(r"([\w.]+)\._(?:value|rendered_value|linked_value|filterable_value|link)\b")
# With these, Looker needs a view's primary key to count each of its rows once.
_SYMMETRIC = ("count", "sum", "average", "median", "percentile")


class Placed(str):
    """Text from a file, with its line."""

    line = 0


def line_of(text: object, otherwise: int = 0) -> int:
    return getattr(text, "line", otherwise)


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value in (None, "") else [value]


def tile_name(title: object) -> str:
    """It begins its columns' paths, in which some marks have a meaning."""
    return " ".join(re.sub(r"[.#\[\]]", " ", str(title)).split())[:200] or "Untitled"


def numbered(title: str, earlier: Counter[str]) -> str:
    """Tiles may share a title."""
    earlier[title.lower()] += 1
    return title if earlier[title.lower()] == 1 else f"{title} ({earlier[title.lower()]})"


def slim(query: Mapping[str, Any]) -> dict[str, Any]:
    """The names in a query, without the values that people filter on."""

    def names(holder: Mapping[str, Any]) -> list[str]:
        return [*(holder.get("filters") or ()), *_in_formula(holder.get("filter_expression"))]

    custom = [
        {key: each[key] for key in (*_CUSTOM, "based_on", "type") if each.get(key)}
        | {"filters": names(each), "args": as_list(each.get("args"))[:1]}
        | {"expression": ", ".join(f"${{{name}}}" for name in _in_formula(each.get("expression")))}
        for each in _custom_fields(query).values()
    ]
    kept = {key: query[key] for key in ("model", "explore", "sorts", *_SHOWN) if query.get(key)}
    return kept | {"filters": names(query), "dynamic_fields": custom}


def _custom_fields(query: Mapping[str, Any]) -> dict[str, Any]:
    custom = query.get("dynamic_fields")
    entries = as_list(json.loads(custom) if custom and isinstance(custom, str) else custom)
    return {each[key]: each for each in entries for key in _CUSTOM if each.get(key)}


def unread_tile(title: str, flaw: Flaw) -> Field:
    return Field(tile_name(title), flaw.line, flaws=(flaw,), tile=title)


class Tile:
    """Has one field for each column that it shows."""

    def __init__(
        self, views: Views, renderer: Renderer, title: str, query: Mapping[str, Any], line: int
    ) -> None:
        self._views, self._renderer, self._explore = views, renderer, renderer.explore
        self._title, self._query, self._line = title, query, line
        self._aliases: set[str] = set()
        self._measures: set[tuple[str, str]] = set()
        self._flaws: list[Flaw] = []
        self._custom = _custom_fields(query)

    def fields(self) -> Iterator[Field]:
        query = self._query
        shown = [name for key in _SHOWN for name in as_list(query.get(key))]
        shown += (name for name, each in self._custom.items() if "table_calculation" in each)
        columns = {name: tuple(self._uses(name, "select", self._line)) for name in shown}
        filtered = [*(query.get("filters") or ()), *_in_formula(query.get("filter_expression"))]
        sides = [use for name in filtered for use in self._uses(name, "where", self._line)]
        for sort in as_list(query.get("sorts")):
            name = str(sort).split()[0]
            if not name.startswith("__"):  # such as `__UNSORTED__`
                sides += self._uses(name, "order_by", line_of(sort, self._line))
        sides += self._needs(set(filtered))
        prefix, flaws = tile_name(self._title), tuple(self._flaws)
        for name, uses in (columns or {"": ()}).items():
            yield Field(
                f"{prefix}.{name}".rstrip("."),
                line_of(name, self._line),
                tuple(dict.fromkeys((*uses, *sides))),
                flaws,
                expression=self._formula(name),
                tile=self._title,
            )

    def _formula(self, name: str) -> str | None:
        custom = self._custom.get(name)
        return custom and str(
            custom.get("expression") or f"{custom.get('type')}({custom.get('based_on')})"
        )

    def _uses(self, name: str, clause: str, line: int, within: tuple[str, ...] = ()) -> list[Use]:
        line = line_of(name, line)
        if name in within:
            return []
        if custom := self._custom.get(name):
            values = [*as_list(custom.get("based_on")), *_in_formula(custom.get("expression"))]
            values += as_list(custom.get("args"))[:1]  # of a grouping or of bins
            sides = [*(custom.get("filters") or ()), *_in_formula(custom.get("filter_expression"))]
            pairs = [(each, clause) for each in values] + [(each, "where") for each in sides]
            return [use for each, c in pairs for use in self._uses(each, c, line, (*within, name))]
        alias, _, field = str(name).rpartition(".")
        alias = alias or self._explore.base
        view = self._explore.aliases[alias].view if alias in self._explore.aliases else None
        field = _under_alias(view.fields, field) if view else field
        if not (view and field in view.fields and self._explore.offers(alias, field)):
            code = "unknown_column" if self._explore.model.is_whole else "unsupported"
            message = f'the tile "{self._title}" uses {name}, which its explore does not have'
            self._flaws.append(Flaw(code, message, line, f"{self._title}: {name}"))
            return []
        node = view.fields[field].node
        self._aliases |= {alias, *self._renderer.field(alias, field).aliases}
        if node.key == "measure" and node.text("type") in _SYMMETRIC:
            self._measures.add((alias, node.text("type")))
        uses = [Use(self._views.view_id(self._explore, alias), field, clause, line)]
        # Looker adds these to the query.
        added = [
            item.value for item in (*node.items("required_fields"), *node.all("order_by_field"))
        ]
        for each in (*added, *_IN_HTML.findall(node.text("html"))):
            uses += self._uses(
                each if "." in each else f"{alias}.{each}", "join", line, (*within, name)
            )
        return uses

    def _needs(self, filtered: set[str]) -> Iterator[Use]:
        """The joins, filters and keys that the explore adds to the query."""
        explore, renderer = self._explore, self._renderer
        assert explore.definition
        parts, conditions = [BASE], renderer.always()
        parts += [ALWAYS] if conditions else []
        for each in explore.definition.node.all(BY_DEFAULT):
            unless = [item.value for item in each.items("unless")]
            lifted = {*unless, *(f"{explore.base}.{name}" for name in unless)}
            if lifted.isdisjoint(filtered):
                parts.append(BY_DEFAULT)
                conditions += renderer.filters(each, explore.base)
        aliases = self._aliases.union(*(sql.aliases for sql in conditions))
        needed = renderer.needed(aliases, with_conditions=True)
        joins = {alias: join for alias in needed if (join := explore.joined(alias).join)}
        for part in (*parts, *map(join_field, joins)):
            yield Use(self._views.explore_id(explore), part, "join", self._line)
        kinds = {a: join.text("relationship") or "many_to_one" for a, join in joins.items()}
        for alias, measure in sorted(self._measures):
            fans_out = any(kind.endswith("many") for a, kind in kinds.items() if a != alias)
            is_repeated = alias in kinds and (measure == "count" or kinds[alias].startswith("many"))
            view = explore.aliases[alias].view
            if (fans_out or is_repeated) and view and view.primary_key:
                yield Use(self._views.view_id(explore, alias), view.primary_key, "join", self._line)


def _under_alias(fields: Mapping[str, Any], name: str) -> str:
    """A renamed field lists its former names under `alias`."""
    if name in fields:
        return name
    for own, member in fields.items():
        for item in member.node.items("alias"):
            if name == own.replace(member.node.value, item.value, 1):
                return own
    return name


def _in_formula(formula: object) -> list[str]:
    text = re.sub(r"(?m)^\s*#.*|:(?:row_)?total(?=\})", "", str(formula or ""))
    return [name_in(found) for found in REFERENCE.finditer(text)]
