"""dbt's models, functions, sources, tests and exposures."""

import hashlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from nistor import ids
from nistor.errors import SourceError
from nistor.model import Asset, Column, Problem, Report, Script
from nistor.sources.common.records import BadRecords, combine, storable
from nistor.sources.common.scripts import Piece, join_pieces
from nistor.sources.dbt import builds
from nistor.sources.dbt.artifacts import (
    Catalog,
    CatalogEntry,
    Element,
    Function,
    Manifest,
    Node,
    SemanticModel,
    read_catalog,
    read_manifest,
)
from nistor.sources.dbt.builds import Hook, Hooks, Relations
from nistor.workspace.config import OWNER_LABELS
from nistor.workspace.files import join
from nistor.workspace.owners import owners_from_labels

# Properties of a table: its node, and a digest of all but the target that decides its name.
NODE, NAMING = "dbt_node", "dbt_naming"

_NAMING_MACROS = re.compile(r"generate_(database|schema|alias)_name")
_WITH_TABLE = ("model", "snapshot", "seed", "source")
_WITH_SQL = ("model", "snapshot", "test", "analysis", "operation")
# What the catalog lists for an external table, whose columns dbt cannot see.
_NO_COLUMNS = "<unknown>"


def read_project(
    root: Path, file: str, project_dir: str, default_project: str | None, previous: Report | None
) -> Report:
    """`file` is the manifest, with the catalog beside it."""
    manifest, faults = read_manifest(root, file)
    if (adapter := manifest.metadata.adapter_type) not in (None, "bigquery"):
        raise SourceError(f"{file}: compiled for {adapter}, and Nistor reads BigQuery SQL")
    catalog = read_catalog(root, file)
    return report_of(manifest, catalog, project_dir, default_project, previous, file, faults)


def report_of(
    manifest: Manifest,
    catalog: Catalog,
    project_dir: str,
    default_project: str | None = None,
    previous: Report | None = None,
    file: str | None = None,
    faults: dict[str, Exception] | None = None,
) -> Report:
    """`faults` are those of the entries that the manifest in `file` was read without."""
    project = _Project(manifest, project_dir, default_project)
    entries = catalog.nodes | catalog.sources
    known = {asset.id: asset for asset in previous.assets} if previous else {}
    tables = {asset.properties.get(NODE): asset.id for asset in known.values()}
    bad = BadRecords(file)

    def prefixes(key: str) -> list[str]:
        return [ids.asset_id("dbt", key), *filter(None, [tables.get(key)])]

    for key, fault in (faults or {}).items():
        bad.add(key, fault, *prefixes(key))
    parts = []
    # A model that is also declared as a source knows more of itself, so it comes last.
    for key in (
        *project.nodes,
        *manifest.functions,
        *manifest.exposures,
        *manifest.semantic_models,
    ):
        with bad.reading(key, *prefixes(key)):
            parts.append(storable(project.parts(key, entries.get(key))))
    report = combine([*parts, bad.report()])
    return _with_known_columns(report, catalog, known) if catalog.errors else report


def _with_known_columns(report: Report, catalog: Catalog, known: dict[str, Asset]) -> Report:
    """A catalog with errors lacks some tables, which keep the columns that they had."""
    listed = catalog.nodes.keys() | catalog.sources.keys()
    missing = [
        a for a in report.assets if NODE in a.properties and a.properties[NODE] not in listed
    ]
    kept = Report(
        assets=tuple(
            replace(a, columns=known[a.id].columns)
            for a in report.assets
            if not a.columns and a.id in known
        ),
        problems=tuple(
            Problem("source_error", f"dbt's catalog is incomplete: {error[:300]}")
            for error in catalog.errors or ()
        ),
        unread=tuple(asset.id for asset in missing),
    )
    return combine([report, kept])


class _Project:
    def __init__(self, manifest: Manifest, folder: str, default_project: str | None) -> None:
        self.nodes = manifest.sources | manifest.nodes
        self._groups = {group.name: group.owner for group in manifest.groups.values()}
        self._name = manifest.metadata.project_name
        self._manifest = manifest
        self._between = self.nodes | manifest.metrics | manifest.saved_queries | manifest.functions
        self._hooks = Hooks(manifest.macros)
        self._naming_macros = sorted(
            m.macro_sql for m in manifest.macros.values() if _NAMING_MACROS.fullmatch(m.name)
        )
        self._folder = folder
        self._default_project = default_project

    def table(self, node: Node) -> str | None:
        if node.resource_type not in _WITH_TABLE or _is_ephemeral(node):
            return None
        return self._relation(node)

    def _relation(self, node: Node) -> str:
        name = node.identifier or node.alias or node.name
        parts = (node.database or self._default_project, node.schema, name)
        return ".".join(filter(None, parts)).replace("`", "")

    def parts(self, key: str, entry: CatalogEntry | None) -> Report:
        """All that one entry of the manifest stands for."""
        manifest = self._manifest
        if key in manifest.functions:
            return Report(scripts=(self.function(key, manifest.functions[key]),))
        if key in manifest.exposures:
            return Report(assets=(self.exposure(key, manifest.exposures[key]),))
        if key in manifest.semantic_models:
            return Report(scripts=(self.semantic_model(key, manifest.semantic_models[key]),))
        node = self.nodes[key]
        runs = (
            node.resource_type in _WITH_SQL
            and not _is_ephemeral(node)
            # The tests of a disabled model stay among the nodes.
            and node.setting("enabled") is not False
            and not self.is_foreign(node)
        )
        return Report(
            assets=(self.asset(table, key, entry),) if (table := self.table(node)) else (),
            scripts=tuple(self.scripts(key, node)) if runs else (),
        )

    def is_foreign(self, node: Node) -> bool:
        """Another project's public model, of which the manifest has only the name."""
        has_code = node.original_file_path or node.raw_code or node.compiled_code
        return not has_code and self._name is not None and node.package_name not in ("", self._name)

    def asset(self, table: str, key: str, entry: CatalogEntry | None) -> Asset:
        node = self.nodes[key]
        built_as = str(entry.about.get("type")).lower().replace(" ", "_") if entry else "table"
        outside = node.resource_type == "source" and built_as in ("view", "materialized_view")
        return Asset(
            table,
            built_as if outside else builds.kind_of(node),
            description=node.description or None,
            columns=(_columns(entry) or None) if entry else None,
            primary_key=node.primary_key or (),
            policy_tags={path: c.policy_tags for path, c in node.columns.items() if c.policy_tags},
            labels=_labels(node),
            owners=self._owners(node),
            properties={NODE: key} | self._naming(node),
        )

    def exposure(self, key: str, node: Node) -> Asset:
        return Asset(
            ids.asset_id("dbt", key),
            node.type or "exposure",
            name=node.label or node.name,
            description=node.description or None,
            owners=_people(node.owner),
            url=node.url if re.match(r"https?://", node.url or "") else None,
            upstream=self._reads(node),
        )

    def scripts(self, key: str, node: Node) -> Iterator[Script]:
        file = self._file(node)
        table = self.table(node)
        output = builds.output_of(node, table) if table else None
        compiled = node.compiled_code if node.compiled_code is not None else node.compiled_sql
        problems: tuple[Problem, ...] = ()
        if node.language == "python":
            problems = (Problem("unsupported", f"{key} is Python, which is not read", file),)
        elif compiled is None:
            problems = (Problem("not_compiled", f"{key} has no SQL; run `dbt compile`", file),)
        before, after = (
            [h for name in names for h in self._hooks_of(node, name)]
            for names in (("sql_header", "pre-hook"), ("post-hook",))
        )
        pieces: list[Piece] = [
            *((hook.sql, None) for hook in before if hook.sql),
            (builds.query_of(node, compiled or ""), output),
            *((hook.sql, None) for hook in after if hook.sql),
            *(builds.key_check_of(node, compiled or "", output) if output else ()),
        ]
        sql, outputs = join_pieces(() if problems else pieces)
        script = Script(
            ids.asset_id("dbt", key),
            sql,
            type="model" if table else node.resource_type,
            name=node.name,
            file=file,
            verbatim=False,
            default_project=node.database or self._default_project,
            outputs=outputs or ((output,) if output else ()),
            depends_on=self._reads(node),
            owners=self._owners(node),
            properties={"materialized": str(node.setting("materialized"))} if table else {},
            problems=problems,
        )
        yield script
        if table and (unread := [hook for hook in (*before, *after) if hook.sql is None]):
            # A node of their own, so that the doubt stays off the model's lineage.
            text = script.sql.replace("`", "")
            # dbt counts what a hook refers to among the model's dependencies.
            reads = {t for t in script.depends_on if not re.search(rf"{re.escape(t)}(?!\w)", text)}
            reads.update([table], *(hook.tables for hook in unread))
            message = f"a hook of {node.name} has Jinja that only dbt can render"
            yield Script(
                f"{script.id}:hooks",
                "",
                name=f"{node.name} (hooks)",
                file=file,
                verbatim=False,
                depends_on=tuple(sorted(reads)),
                owners=script.owners,
                problems=(Problem("unsupported", message, file),),
            )

    def function(self, key: str, node: Function) -> Script:
        """It gets a node of its own only if its SQL cannot be read."""
        sql, file = builds.create_function(node, self._relation(node)), self._file(node)
        uncompiled = Problem("not_compiled", f"{key} has no SQL; run `dbt compile`", file)
        return Script(
            ids.asset_id("dbt", key),
            sql or "",
            name=node.name,
            file=file,
            verbatim=False,
            default_project=node.database or self._default_project,
            depends_on=self._reads(node),
            owners=self._owners(node),
            problems=() if sql else (uncompiled,),
        )

    def semantic_model(self, key: str, node: SemanticModel) -> Script:
        """The columns behind its metrics, as a query."""
        elements = [*node.entities, *node.dimensions, *node.measures]
        for metric in self._manifest.metrics.values():
            params = metric.type_params or {}
            direct = params.get("metric_aggregation_params")  # in place of a measure
            if key in metric.depends_on.nodes and isinstance(direct, dict):
                elements.append(Element(metric.name, direct.get("expr") or params.get("expr")))
        selected: dict[str, str] = {}
        for element in elements:
            name = element.name + (f"_{len(selected)}" if element.name in selected else "")
            value = f"`{element.name}`" if element.expr is None else str(element.expr).strip()
            selected[name] = f"{value}\n  AS `{name}`"
        reads = self._reads(node)
        tables = ", ".join(f"`{table}`" for table in reads)
        return Script(
            ids.asset_id("dbt", key),
            "SELECT\n" + ",\n".join(selected.values()) + f"\nFROM {tables}",
            type="semantic_model",
            name=node.name,
            file=self._file(node),
            verbatim=False,
            depends_on=reads,
            owners=self._owners(node),
        )

    def _naming(self, node: Node) -> dict[str, str]:
        # A manifest has a source's dataset only as rendered, so an edit looks like another target.
        if node.resource_type == "source":
            return {}
        keys = ("database", "schema", "alias", "target_database", "target_schema")
        settings = repr([*map(node.setting, keys), *self._naming_macros])
        return {NAMING: hashlib.sha256(settings.encode()).hexdigest()[:12]}

    def _hooks_of(self, node: Node, setting: str) -> Iterator[Hook]:
        if (table := self.table(node)) and (hooks := node.setting(setting)):
            yield from self._hooks.read(hooks, table, self._relations(node))

    def _relations(self, node: Node) -> Relations:
        found: dict[tuple[str, ...], str] = {}
        for other in filter(None, map(self.nodes.get, node.depends_on.nodes)):
            if (table := self.table(other)) and other.resource_type == "source":
                found["source", other.source_name, other.name] = table
            elif table:
                found["ref", other.name] = found["ref", other.package_name, other.name] = table
        return found

    def _file(self, node: Node) -> str | None:
        if not node.original_file_path:
            return None
        own = self._name is None or node.package_name in ("", self._name)
        package = "" if own else f"dbt_packages/{node.package_name}"
        return join(self._folder, package, node.original_file_path)

    def _reads(self, node: Node) -> tuple[str, ...]:
        """What it depends on. An ephemeral model or a metric is no asset, so look behind it."""
        tables: set[str] = set()
        seen: set[str] = set()
        pending = list(node.depends_on.nodes)
        while pending:
            key = pending.pop()
            if key in self._manifest.semantic_models:
                tables.add(ids.asset_id("dbt", key))
            if key in seen or key not in self._between:
                continue
            seen.add(key)
            if table := self.table(self._between[key]):
                tables.add(table)
            else:
                pending += self._between[key].depends_on.nodes
        return tuple(sorted(tables))

    def _owners(self, node: Node) -> tuple[str, ...]:
        meta = (node.setting("meta") or {}) | (node.meta or {})
        found = (
            *_people(meta.get("owner") or meta.get("owners")),
            *_people(self._groups.get(node.group or node.setting("group") or "")),
            *owners_from_labels(_labels(node), OWNER_LABELS),
        )
        return tuple(dict.fromkeys(found))


def _is_ephemeral(node: Node) -> bool:
    return bool(node.setting("materialized") == "ephemeral")


def _labels(node: Node) -> dict[str, str]:
    labels = node.setting("labels")
    return {key: str(value) for key, value in labels.items()} if isinstance(labels, dict) else {}


def _people(owner: Any) -> tuple[str, ...]:
    if isinstance(owner, dict):
        return _people(owner.get("email") or owner.get("name"))
    if isinstance(owner, list):
        return tuple(person for item in owner for person in _people(item))
    return (owner,) if owner and isinstance(owner, str) else ()


def _columns(entry: CatalogEntry) -> tuple[Column, ...]:
    """A nested field has a dotted entry of its own, but its column's type tells of it too."""
    ordered = sorted(entry.columns.items(), key=lambda item: item[1].index)
    return tuple(
        Column(name, c.type or "UNKNOWN")
        for name, c in ordered
        if "." not in name and name != _NO_COLUMNS
    )
