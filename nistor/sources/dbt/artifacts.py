"""dbt's manifest, catalog and project file."""

import posixpath
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import MsgspecError, Struct, field
from msgspec.json import decode
from msgspec.structs import fields, replace
lazy import yaml

from nistor.errors import SourceError
from nistor.model import Problem
from nistor.sources.common.records import MALFORMED, as_record, why_unread
from nistor.workspace.files import (
    Tree,
    convert,
    is_broken_json,
    join,
    parse_json,
    peek,
    read_json,
    read_source_text,
)
lazy from nistor.formats.catalogs import looks_like_catalog

PROJECT_FILE = "dbt_project.yml"
_MAX_BYTES = 10_000_000
_FOLDERS = {
    "model-paths": "models",
    "analysis-paths": "analyses",
    "test-paths": "tests",
    "snapshot-paths": "snapshots",
    "macro-paths": "macros",
    "function-paths": "functions",
    "target-path": "target",
    "packages-install-path": "dbt_packages",
}


class DependsOn(Struct, frozen=True):
    nodes: tuple[str, ...] = ()
    macros: tuple[str, ...] = ()


class Macro(Struct, frozen=True):
    name: str = ""
    package_name: str = ""
    macro_sql: str = ""
    depends_on: DependsOn = DependsOn()


class ColumnDoc(Struct, frozen=True):
    data_type: str | None = None
    policy_tags: tuple[str, ...] | None = None


class Node(Struct, frozen=True):
    """A model, seed, snapshot, test, source or exposure."""

    resource_type: str = ""
    name: str = ""
    package_name: str = ""
    database: str | None = None
    schema: str | None = None
    alias: str | None = None
    source_name: str = ""
    identifier: str | None = None
    original_file_path: str = ""
    description: str | None = None
    language: str | None = None
    raw_code: str | None = None
    compiled_code: str | None = None
    raw_sql: str | None = None  # before dbt 1.3
    compiled_sql: str | None = None
    config: dict[str, Any] | None = None
    meta: dict[str, Any] | None = None
    columns: dict[str, ColumnDoc] = {}
    primary_key: tuple[str, ...] | None = None
    depends_on: DependsOn = DependsOn()
    group: str | None = None
    type: str | None = None
    label: str | None = None
    url: str | None = None
    owner: dict[str, Any] | None = None

    def setting(self, key: str) -> Any:
        return (self.config or {}).get(key)


class Element(Struct, frozen=True):
    name: str
    expr: Any = None


class SemanticModel(Node, frozen=True):
    entities: tuple[Element, ...] = ()
    dimensions: tuple[Element, ...] = ()
    measures: tuple[Element, ...] = ()


class Metric(Node, frozen=True):
    type_params: dict[str, Any] | None = None


class Argument(Struct, frozen=True):
    name: str
    data_type: str


class Returns(Struct, frozen=True):
    data_type: str | None = None


class Function(Node, frozen=True):
    arguments: tuple[Argument, ...] = ()
    returns: Returns | None = None


class Metadata(Struct, frozen=True):
    dbt_schema_version: str | None = None
    adapter_type: str | None = None
    project_name: str | None = None


class Manifest(Struct, frozen=True):
    nodes: dict[str, Node]
    metadata: Metadata = Metadata()
    sources: dict[str, Node] = {}
    exposures: dict[str, Node] = {}
    groups: dict[str, Node] = {}
    macros: dict[str, Macro] = {}
    semantic_models: dict[str, SemanticModel] = {}
    metrics: dict[str, Metric] = {}
    saved_queries: dict[str, Node] = {}
    functions: dict[str, Function] = {}
    disabled: dict[str, list[Node]] | list[Node] | None = None  # a list before dbt 1.0


class Header(Struct, frozen=True):
    """What makes a file a manifest, whatever its nodes hold."""

    nodes: dict[str, Any]
    metadata: Metadata = Metadata()


class CatalogColumn(Struct, frozen=True):
    type: str | None = None
    index: int = 0


class CatalogEntry(Struct, frozen=True):
    columns: dict[str, CatalogColumn] = {}
    about: dict[str, Any] = field(default={}, name="metadata")


class Catalog(Struct, frozen=True):
    nodes: dict[str, CatalogEntry] = {}
    sources: dict[str, CatalogEntry] = {}
    errors: tuple[str, ...] | None = None


def is_artifact(path: Path) -> bool:
    ends = peek(path)
    return b'"dbt_schema_version"' in ends or b'"dbt_version"' in ends


def is_manifest(root: Path, file: str) -> bool:
    """Web apps have a `manifest.json` too. One that is broken may be dbt's, so it must fail."""
    if is_artifact(root / file) or is_broken_json(root, file):
        return True
    try:  # with its keys sorted, the metadata is at neither end
        return read_json(root, file, Header).metadata.dbt_schema_version is not None
    except SourceError:
        return False


def is_other_catalog(path: Path) -> bool:
    """Whether a `catalog.json` has one of the forms that a `catalog` source reads."""
    return not is_artifact(path) and looks_like_catalog(peek(path))


def read_manifest(root: Path, file: str) -> tuple[Manifest, dict[str, Exception]]:
    """Also gives the fault of each entry that was left out, by its unique id."""
    return _read_by_entry(root, file, Manifest)


def catalog_of(root: Path, manifest_file: str) -> str | None:
    file = join(posixpath.dirname(manifest_file), "catalog.json")
    return file if (root / file).exists() and not is_other_catalog(root / file) else None


def read_catalog(root: Path, manifest_file: str) -> Catalog:
    if not (file := catalog_of(root, manifest_file)):
        return Catalog()
    catalog, faults = _read_by_entry(root, file, Catalog)
    errors = (why_unread(key, fault) for key, fault in faults.items())
    return replace(catalog, errors=(*(catalog.errors or ()), *errors))


def _read_by_entry[T: Struct](
    root: Path, file: str, shape: type[T]
) -> tuple[T, dict[str, Exception]]:
    text = read_source_text(root, file)
    with suppress(MsgspecError, RecursionError):  # much the faster way, if all is well
        return decode(text, type=shape, strict=False), {}
    data = parse_json(text, file, dict[str, Any])
    faults: dict[str, Exception] = {}
    for section in fields(shape):
        entries = data.get(section.name)
        if entries is None and not section.required:
            data.pop(section.name, None)
        elif isinstance(entries, dict) and section.name != "metadata":
            for key in list(entries):
                try:
                    entries |= as_record({key: entries[key]}, section.type)
                except MALFORMED as error:
                    faults[key] = error
                    del entries[key]
    return convert(data, shape, file), faults


def project_settings(root: Path, project_dir: str) -> dict[str, Any]:
    try:
        settings = yaml.safe_load(
            read_source_text(root, join(project_dir, PROJECT_FILE), _MAX_BYTES)
        )
    except SourceError, yaml.YAMLError, RecursionError:
        return {}
    return settings if isinstance(settings, dict) else {}


def project_folders(root: Path, project_dir: str) -> dict[str, list[str]]:
    """The folders that a project's settings name, by setting."""
    settings = project_settings(root, project_dir)
    folders = {}
    for key, default in _FOLDERS.items():
        given = settings.get(key) or default
        names = given if isinstance(given, list) else [given]
        folders[key] = [join(project_dir, name) for name in names if isinstance(name, str)]
    if "function-paths" not in settings:
        # dbt needs each function's properties. Without any, the folder holds plain SQL.
        given = folders["function-paths"]
        folders["function-paths"] = [f for f in given if any((root / f).rglob("*.y*ml"))]
    return folders


def seed_folders(settings: dict[str, Any], project_dir: str) -> list[str]:
    given = settings.get("seed-paths") or settings.get("data-paths") or "seeds"
    return [
        join(project_dir, str(name)) for name in (given if isinstance(given, list) else [given])
    ]


def stale_files(tree: Tree, file: str, project_dir: str) -> Iterator[Problem]:
    try:
        manifest, faults = read_manifest(tree.root, file)
    except SourceError:
        return  # reading the source reports it
    if faults:
        return  # and these too
    disabled = manifest.disabled or []
    if isinstance(disabled, dict):
        disabled = [node for group in disabled.values() for node in group]
    models = {
        join(project_dir, node.original_file_path): node.raw_code or node.raw_sql
        for node in (*manifest.nodes.values(), *manifest.functions.values(), *disabled)
        if node.resource_type in ("model", "function")
        and manifest.metadata.project_name in (None, node.package_name or None)
    }
    kinds = project_folders(tree.root, project_dir)
    folders = kinds["model-paths"] + kinds["function-paths"]
    present = [path for folder in folders for path in tree.under(folder, ".sql")]
    for path in sorted({*present, *models}):
        if cause := _difference(tree.root, path, models, bool(manifest.metadata.project_name)):
            yield Problem("not_compiled", f"{path} {cause} {file}; run `dbt compile` again", path)


def _difference(root: Path, path: str, models: dict[str, str | None], own: bool) -> str | None:
    if not (root / path).exists():
        return "is gone, but is still in" if own else None
    try:
        text = read_source_text(root, path, _MAX_BYTES).strip()
    except SourceError:
        return "cannot be read, to compare it with"
    if path not in models:
        return "is not in" if text else None
    known = models[path]
    return None if known is None or known.split() == text.split() else "differs from"
