"""Dashboards that are LookML files."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import yaml
from msgspec.structs import replace

from nistor.model import Field, Flaw, Script
from nistor.sources.common.records import MALFORMED
from nistor.sources.lookml.definitions import Model
from nistor.sources.lookml.projects import distance
from nistor.sources.lookml.queries import (
    OWN_MODELS,
    Placed,
    Tile,
    as_list,
    line_of,
    numbered,
    unread_tile,
)
from nistor.sources.lookml.views import Views, node_id
from nistor.workspace.files import FileError

Dashboard = dict[str, Any]
_MAX_VALUES = 1_000_000  # YAML's aliases can multiply a small file


def parse(text: str, file: str) -> list[Dashboard]:
    """Every scalar is text with its line. Tags, such as Ruby's, are passed over."""
    count = 0

    def plain(node: yaml.Node) -> Any:
        nonlocal count
        if (count := count + 1) > _MAX_VALUES:
            raise RecursionError
        if isinstance(node, yaml.SequenceNode):
            return [plain(item) for item in node.value]
        if isinstance(node, yaml.MappingNode):
            found = {plain(key): plain(value) for key, value in node.value}
            shared = as_list(found.pop("<<", None))
            return {key: value for each in shared for key, value in each.items()} | found
        value = Placed(node.value)
        value.line = node.start_mark.line + 1
        return None if node.tag.endswith(":null") else value

    try:
        documents = [plain(each) for each in yaml.compose_all(text, yaml.CSafeLoader)]
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise FileError(f"{file}:{line}: not YAML: {error.problem}", "unsupported", line) from None
    except (yaml.YAMLError, *MALFORMED):
        raise FileError(f"{file}: not YAML, or too large", "unsupported") from None
    found = [each for document in documents for each in as_list(document)]
    if not all(isinstance(each, dict) and isinstance(each.get("dashboard"), str) for each in found):
        raise FileError(f"{file}: it holds something other than dashboards", "unsupported")
    return found


def scripts(dashboards: Mapping[str, list[Dashboard]], views: Views) -> Iterator[Script]:
    by_name = {each["dashboard"]: each for found in dashboards.values() for each in found}
    seen = Counter[str]()
    for file, found in dashboards.items():
        for dashboard in (each for each in found if each.get("extension") != "required"):
            node = node_id("dashboard", file, dashboard["dashboard"])
            seen[node] += 1
            fields = tuple(map(_as_stored, _fields(dashboard, by_name, file, views)))
            is_unread = any(flaw.code == "unsupported" for f in fields for flaw in f.flaws)
            yield Script(
                node if seen[node] == 1 else f"{node}~{seen[node]}",
                "",
                "dashboard",
                str(dashboard.get("title") or dashboard["dashboard"]),
                file,
                depends_on=tuple(sorted(views.named_in(str(dashboard)))) if is_unread else (),
                fields=fields,
                by_field=True,
            )


def _as_stored(field: Field) -> Field:
    uses = tuple(replace(use, field=str(use.field)) for use in field.uses)
    return replace(field, uses=uses)


def _fields(
    dashboard: Dashboard, by_name: Mapping[str, Dashboard], file: str, views: Views
) -> Iterator[Field]:
    start = line_of(dashboard["dashboard"])
    titles = Counter[str]()
    try:
        elements = _inherited(dashboard, "elements", by_name)
        filters = [each for each in _inherited(dashboard, "filters", by_name) if each.get("field")]
    except MALFORMED:
        flaw = Flaw(
            "unsupported", "its tiles, or a dashboard that it extends, cannot be read", start
        )
        yield unread_tile("Tiles", flaw)
        return
    elements += (
        each | {"title": f"Filter {each.get('name')}", "filters": [each["field"]]}
        for each in filters
    )
    for element in elements:
        title = numbered(str(element.get("title") or element.get("name") or "Untitled"), titles)
        line = line_of(next(iter(element), None), start)
        try:
            for query in _queries(element):
                yield from _tile(query, title, line, file, views)
        except MALFORMED:
            yield unread_tile(
                title, Flaw("unsupported", f'the tile "{title}" cannot be read', line)
            )


def _inherited(
    dashboard: Dashboard, key: str, by_name: Mapping[str, Dashboard]
) -> list[dict[str, Any]]:
    """With those of the dashboards that it extends, which take the line of its `extends`."""
    found: dict[object, dict[str, Any]] = {}
    for name in as_list(dashboard.get("extends")):
        for each in _inherited(by_name[name], key, by_name):
            found[each.get("name") or object()] = _at_line(each, line_of(name))
    inherited = set(found)
    for each in as_list(dashboard.get(key)):
        name = each["name"] if each.get("name") in inherited else object()
        found[name] = found.get(name, {}) | each
    return list(found.values())


def _at_line(value: Any, line: int) -> Any:
    if isinstance(value, dict):
        return {_at_line(key, line): _at_line(each, line) for key, each in value.items()}
    if isinstance(value, list):
        return [_at_line(each, line) for each in value]
    if value is not None:
        value = Placed(value)
        value.line = line
    return value


def _queries(element: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Each with the fields that the dashboard's filters set among its own filters."""
    merged = as_list(element.get("merged_queries"))
    listens = as_list(element.get("listen"))
    for place, query in enumerate(merged or [element]):
        heard = listens[place : place + 1] + (as_list(query.get("listen")) if merged else [])
        fields = [name for each in heard if each for name in each.values() if name]
        keys = [each["field_name"] for each in as_list(query.get("join_fields"))]
        if query.get("explore") or query.get("fields"):
            names = [*(query.get("filters") or ()), *fields, *keys]
            yield query | {"filters": names, "filter_values": _filter_values(query)}


def _filter_values(query: dict[str, Any]) -> str | None:
    given = query.get("filters")
    pairs = sorted(given.items()) if isinstance(given, dict) else ()
    formula = " ".join(str(query.get("filter_expression") or "").split())
    return (
        ", ".join(filter(None, (*(f"{name}: {value}" for name, value in pairs), formula))) or None
    )


def _tile(query: dict[str, Any], title: str, line: int, file: str, views: Views) -> Iterator[Field]:
    name, explore = query.get("model"), str(query.get("explore"))
    if name in OWN_MODELS:
        return
    models = _models(views, name, explore, file)
    if renderer := next(filter(None, (views.renderer(m, explore) for m in models)), None):
        fields = Tile(views, renderer, title, query, line).fields()
        yield from (replace(field, filters=query["filter_values"]) for field in fields)
        return
    is_sure = bool(models) and all(model.is_whole for model in models)
    message = f'the tile "{title}" needs the explore {explore}, which is not in {name or "a model"}'
    flaw = Flaw("unknown_column" if is_sure else "unsupported", message, line, explore)
    yield unread_tile(title, flaw)


def _models(views: Views, name: str | None, explore: str, file: str) -> list[Model]:
    """The one that it names; or else those that include it, or else any with the explore."""
    models = views.library.models
    if name and "@{" in name:
        name = views.library.projects.constant(name.strip()[2:-1], file)
    found = [model for model in models if name and model.name == name]
    found = found or [model for model in models if not name and file in model.files]
    found = found or [model for model in models if model.declares("explore", explore)]
    return sorted(found, key=lambda model: distance(model.root, file))
