"""Follows a cube's or a report's attributes and metrics, through the Modeling service."""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

from nistor.model import Field, Flaw, Script, Use
from nistor.sources.common.names import qualify
from nistor.sources.microstrategy.api import Session
from nistor.sql.analyze import analyze
from nistor.sql.catalog import Catalog

Json = Mapping[str, Any]
# A dataset's fields, by the id of the attribute or the metric.
Fields = dict[str, Field]

_ROUTES = {
    "attribute": "attributes",
    "fact": "facts",
    "metric": "metrics",
    "derived_metric": "metrics",
    "filter": "filters",
}
# These read no column of their own.
_INERT = (
    "function",
    "column",
    "logical_table",
    "attribute_form",
    "agg_metric",
    "prompt",
    "db_role",
)


class _Unit(NamedTuple):
    """An attribute, a metric or the like, as another object names it."""

    id: str
    kind: str
    name: str


class _Column(NamedTuple):
    table: str  # the id of a logical table
    name: str
    is_value: bool


class Modeling:
    """For one project. A definition that is missing leaves its dataset without fields."""

    def __init__(self, session: Session, project: str) -> None:
        self._session, self._project = session, project
        self._definitions: dict[tuple[str, str], Json | None] = {}

    def of_sql(self, route: str, key: str, script: Script) -> Fields:
        """The fields of a cube, or of a report that has SQL of its own."""
        if (definition := self._get(route, key)) is None:
            return {}
        source = definition.get("dataSource") or {}
        own = definition.get("table") or source.get("table") or {}
        outputs = {each["id"]: each for k in ("attributes", "metrics") for each in own.get(k, ())}
        template = (
            definition.get("template") or source.get("dataTemplate") or definition.get("grid")
        )
        tables = script.depends_on or _tables_in(script)
        return {
            unit.id: _of_free_form(unit, outputs[unit.id], script.id)
            if unit.id in outputs
            else self._of_warehouse(unit, script, tables)
            for unit in _units(template)
        }

    def on_cube(self, key: str, cubes: Mapping[str, tuple[str, Fields]]) -> Fields:
        """The fields of a report on one of these cubes, each of which has its node's id."""
        definition = self._get("reports", key) if cubes else None
        source = (definition or {}).get("dataSource") or {}
        cube = cubes.get((source.get("cube") or {}).get("objectId", ""))
        if not (definition and cube):
            return {}
        grid = definition.get("grid") or {}
        filters = [*_references([source.get("filter"), grid.get("viewFilter")])]
        found = {}
        for unit in _units(grid.get("viewTemplate")):
            parts = [*self._in_cube(unit, "select", *cube, ())]
            parts += (part for each in filters for part in self._in_cube(each, "where", *cube, ()))
            uses = tuple(dict.fromkeys(part for part in parts if isinstance(part, Use)))
            flaws = tuple(dict.fromkeys(part for part in parts if isinstance(part, Flaw)))
            formula = None if unit.id in cube[1] else self._formula(unit)
            found[unit.id] = Field(_path(unit.name), uses=uses, flaws=flaws, expression=formula)
        return found

    def _in_cube(
        self, unit: _Unit, clause: str, cube: str, fields: Fields, within: tuple[str, ...]
    ) -> Iterator[Use | Flaw]:
        """A report may work out a metric of its own from the cube's."""
        if field := fields.get(unit.id):
            yield from taken_from(cube, field, clause)
            return
        definition = None if unit.id in within else self._definition(unit)
        if definition is None or unit.kind in ("attribute", "fact"):
            yield Flaw("unsupported", f"{unit.name} could not be traced to the cube")
            return
        for other, is_value in _parts(definition):
            inner = clause if is_value else "where"
            yield from self._in_cube(other, inner, cube, fields, (*within, unit.id))

    def _of_warehouse(self, unit: _Unit, script: Script, tables: Collection[str]) -> Field:
        """A fact or a form can stand on several tables. The SQL shows which were chosen."""
        columns = list(self._columns(unit, True, ()))
        words = set(re.findall(r"\w+", script.sql.lower()))
        uses = {
            Use(table, column.name, "select" if column.is_value else "where"): None
            for column in columns
            if column and (not words or words.issuperset(re.findall(r"\w+", column.name.lower())))
            for table in self._physical(column.table, tables)
        }
        is_whole = all(columns) and (not columns or any(use.clause == "select" for use in uses))
        # The SQL says what it reads, so nothing is hidden but the way to this name.
        flaw = Flaw("unresolved_column", f"{unit.name} could not be traced to all of its columns")
        return Field(
            _path(unit.name),
            uses=tuple(uses),
            flaws=() if is_whole else (flaw,),
            expression=self._formula(unit),
            holds_value=unit.kind == "attribute" or _keeps_values(self._formula(unit)),
        )

    def _columns(
        self, unit: _Unit, is_value: bool, within: tuple[str, ...]
    ) -> Iterator[_Column | None]:
        """None stands for those that could not be found."""
        definition = None if unit.id in within else self._definition(unit)
        if definition is None:
            yield None
            return
        for written in _expressions(definition):
            for table in written.get("tables", ()):
                for name in _column_names(written.get("expression")):
                    yield _Column(table["objectId"], name, is_value)
        for other, gives_value in _parts(definition):
            yield from self._columns(other, is_value and gives_value, (*within, unit.id))

    def _physical(self, logical: str, tables: Collection[str]) -> list[str]:
        """Those of `tables` that it may be. Its namespace only settles a tie."""
        physical = (self._get("tables", logical) or {}).get("physicalTable") or {}
        name = qualify(physical.get("tableName") or "")
        named = [table for table in tables if name and f".{table}".endswith(f".{name}")]
        prefix = qualify(physical.get("tablePrefix") or physical.get("namespace") or "").strip(".")
        return [table for table in named if f".{table}".endswith(f".{prefix}.{name}")] or named

    def _formula(self, unit: _Unit) -> str | None:
        definition = self._definition(unit) or {}
        written = [each.get("expression") or {} for each in (definition, *_expressions(definition))]
        texts = dict.fromkeys(each["text"] for each in written if each.get("text"))
        return None if all(map(str.isidentifier, texts)) else ", ".join(texts)

    def _definition(self, unit: _Unit) -> Json | None:
        return self._get(_ROUTES[unit.kind], unit.id) if unit.kind in _ROUTES else None

    def _get(self, route: str, key: str) -> Json | None:
        if (route, key) not in self._definitions:
            self._definitions[route, key] = self._session.model(self._project, route, key)
        return self._definitions[route, key]


def taken_from(dataset: str, field: Field, clause: str = "select") -> Iterator[Use | Flaw]:
    """A change may reach a field that is traced in part with no edge to show it."""
    yield Use(dataset, field.name, clause)
    if field.flaws:
        yield Flaw("unsupported", f"{field.name} could not be traced to all of its columns")


def _of_free_form(unit: _Unit, written: Json, node: str) -> Field:
    uses = tuple(Use(node, name) for name in _column_names(written))
    return Field(_path(unit.name), uses=uses)


def _tables_in(script: Script) -> tuple[str, ...]:
    project, dataset = script.default_project, script.default_dataset
    return analyze(script.sql, Catalog(), default_project=project, default_dataset=dataset).reads


def _path(name: str) -> str:
    """In a column's path, some marks have a meaning."""
    return " ".join(re.sub(r"[.#\[\]]", " ", name).split()) or "Unnamed"


def _keeps_values(formula: str | None) -> bool:
    return not re.search(r"(?i)\b(?:sum|count|avg|stdev|var|median)\w*\s*[(<]", formula or "")


def _objects(value: Any) -> Iterator[Json]:
    if isinstance(value, dict):
        yield value
    for inner in (
        value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    ):
        yield from _objects(inner)


def _units(template: Any) -> Iterator[_Unit]:
    """What stands in its rows, its columns and its page-by."""
    if isinstance(template, list):
        yield from (unit for each in template for unit in _units(each))
    elif isinstance(template, dict):
        kind = template.get("subType") or template.get("type")
        if kind and kind != "metrics" and template.get("id"):
            yield _Unit(template["id"], kind, template.get("name") or template["id"])
        else:
            keys = ("viewTemplate", "rows", "columns", "pageBy", "units", "elements")
            yield from _units([template.get(key) for key in keys])


def _references(value: Any) -> Iterator[_Unit]:
    for each in _objects(value):
        kind = each.get("subType")
        if kind and "objectId" in each and not kind.startswith(_INERT):
            yield _Unit(each["objectId"], kind, each.get("name") or each["objectId"])


def _parts(definition: Json) -> Iterator[tuple[_Unit, bool]]:
    """The objects that a metric or a filter is made of, each with whether it gives the value."""
    yield from ((unit, True) for unit in dict.fromkeys(_references(definition.get("expression"))))
    shaping = [definition.get(key) for key in ("conditionality", "dimty", "qualification")]
    yield from ((unit, False) for unit in dict.fromkeys(_references(shaping)))


def _expressions(definition: Json) -> list[Json]:
    """A fact's, or those of an attribute's forms."""
    holders = (definition, *definition.get("forms", ()))
    return [each for holder in holders for each in holder.get("expressions", ())]


def _column_names(expression: Any) -> list[str]:
    leaves = (each for each in _objects(expression) if each.get("type") == "column_reference")
    names = (
        each.get("columnName") or (each.get("target") or each).get("name") or each.get("value")
        for each in leaves
    )
    return list(dict.fromkeys(filter(None, names)))
