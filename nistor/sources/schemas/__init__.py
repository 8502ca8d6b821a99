"""Schema files and `metadata.yaml`, beside a table's query or alone."""

import posixpath
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path, PurePosixPath

from msgspec.structs import replace

from nistor import ids
from nistor.errors import InputError
from nistor.model import REFUSED, Asset, Output, Problem, Report, Script
from nistor.sources.base import LocalSource, Scan, Source, Tool, relative
from nistor.sources.common.records import MALFORMED, combine, storable
from nistor.sources.common.table_rules import field_faults, layout_faults
from nistor.sources.sql_files import Destinations
from nistor.workspace.config import SourceConfig, Text
from nistor.workspace.files import FileError, join, peek
from nistor.workspace.templates.sql import Given
lazy from nistor.formats.catalogs import rest_columns
lazy from nistor.sources.bigquery.resources import policy_tags
lazy from nistor.sources.common.files import FIXTURES, SCHEMA_FILE, problem_of
lazy from nistor.sources.schemas.fields import Fields, Missing
lazy from nistor.sources.schemas.metadata import Metadata, read_metadata
lazy from nistor.sources.schemas.naming import Names, is_for_folder, place_of

_JSON_START = re.compile(rb'[^\[{]*+(?:\[\s*\{|\{\s*"(?:fields|schema)"\s*:)')
_YAML_FIELDS = re.compile(
    rb"^[^\s#]{0,3}?(?:fields *:|- +\{?(?:name|type|mode|description) *:)", re.M
)
_TYPED = re.compile(
    rb'"type"\s*:\s*"(?:STRING|BYTES|INT(?:EGER|64)|FLOAT(?:64)?|(?:BIG)?NUMERIC|BOOL(?:EAN)?'
    rb'|DATE(?:TIME)?|TIME(?:STAMP)?|RECORD|STRUCT|JSON|GEOGRAPHY)"',
    re.I,
)
_VIEWS = {"view.sql": "view", "materialized_view.sql": "materialized_view"}
# bqetl runs these against the table of their folder, and lends the first the macros of a folder.
_CHECKS = ("checks.sql", "bigeye_custom_rules.sql")
_CHECK_VARIABLES = ("project_id", "dataset_id", "table_name")
_CHECK_MACROS = "tests/checks"
_UNPLACED = "which table it describes is not known; name that table in [[destinations]]"


class SchemasConfig(SourceConfig, frozen=True, kw_only=True, tag="schemas"):
    path: Text = "."


class Schemas(Tool[SchemasConfig]):
    settings = SchemasConfig
    # An export may be old, and would then hide an edit of these files.
    rank = 55

    def __init__(self, scan: Scan) -> None:
        super().__init__(scan)
        self._sources: list[SchemaFiles] = []

    def listed(self, entry: SchemasConfig) -> SchemaFiles:
        scan, path = self.scan, relative(entry.path)
        is_file = (scan.root / path).is_file()
        files = [
            file
            for file in ([path] if is_file else scan.tree.under(path, (".json", ".yaml", ".yml")))
            if file not in scan.taken
            and not FIXTURES.search(file[len(path) :])
            and (is_file or _is_schema(scan.root, file) or self._is_of_a_table(file))
            and not scan.is_owned(file)
        ]
        scan.taken.update(files)
        self._sources.append(SchemaFiles(entry.name or self.name_for(path), scan, tuple(files)))
        return self._sources[-1]

    def discover(self) -> list[Source]:
        return [source] if (source := self.listed(SchemasConfig())).files else []

    def why_lost(self, path: str) -> str | None:
        return self.scan.why_unreadable(path)

    def adds_to_sql(self) -> bool:
        return any(source.files for source in self._sources)

    def complete(self, script: Script) -> Script:
        for source in self._sources:
            script = source.complete(script)
        return script

    def given_to(self, file: str) -> Given | None:
        if not file.endswith(_CHECKS):
            return None
        table = next(filter(None, (source.checked_by(file) for source in self._sources)), None)
        if not (parts := ids.split_table(table or "")):
            return None
        return Given(dict(zip(_CHECK_VARIABLES, parts, strict=True)), self._macros)

    @cached_property
    def _macros(self) -> dict[str, str]:
        names = sorted(file.stem for file in (self.scan.root / _CHECK_MACROS).glob("*.jinja"))
        return {name: f"{_CHECK_MACROS}/{name}.jinja" for name in names if name.isidentifier()}

    def _is_of_a_table(self, file: str) -> bool:
        folder, name = posixpath.split(file)
        beside = ("query.sql", "query.py", "script.sql", "schema.yaml", "schema.json", *_VIEWS)
        root = self.scan.root
        return name in ("metadata.yaml", "metadata.yml") and any(
            (root / folder / other).exists() for other in beside
        )


def _is_schema(root: Path, file: str) -> bool:
    """Goes by how it starts, so that a broken one is reported and does not look deleted."""
    is_named = PurePosixPath(file).stem.lower().endswith("schema")
    is_json = file.lower().endswith(".json")
    if not (is_named or is_json):
        return False
    if not (ends := peek(root / file)).strip():
        return is_named
    if not is_json:
        return _YAML_FIELDS.search(ends) is not None
    has_fields = _TYPED.search(ends) and b'"name"' in ends and b'"properties"' not in ends
    return bool(_JSON_START.match(ends) and has_fields and b'"tableReference"' not in ends)


def _is_metadata(file: str) -> bool:
    return posixpath.splitext(posixpath.basename(file))[0] == "metadata" and not file.endswith(
        ".json"
    )


@dataclass(frozen=True)
class SchemaFiles(LocalSource):
    name: str
    scan: Scan
    files: tuple[str, ...]
    kind = "schemas"

    def claims(self, file: str) -> bool:
        return file in self.tables or (file.endswith((".yaml", ".yml")) and file in self._read[1])

    def read(self, previous: Report | None) -> Report:
        return self._read[0]

    def checked_by(self, file: str) -> str | None:
        """The table whose data this SQL file checks."""
        folder, _, name = file.rpartition("/")
        if name not in _CHECKS:
            return None
        # The folder of a generated table may hold nothing else.
        return self._table_in(folder) or self._names.by_path(join(folder, "schema.yaml"))

    def complete(self, script: Script) -> Script:
        """A bare query fills the table that the files beside it describe."""
        folder, _, name = (script.file or "").rpartition("/")
        if checked := self.checked_by(script.file or ""):
            return replace(script, owners=self._metadata(folder).people, depends_on=(checked,))
        table = self._table_in(folder)
        is_described = table or folder in self._folders
        if name not in ("query.sql", "script.sql", *_VIEWS) or not is_described:
            return script
        about = self._metadata(folder)
        outputs = script.outputs
        is_named = any(rule.file == script.file for rule in self.scan.config.destinations)
        if table and name == "query.sql" and not is_named:
            wanted = about.destination(table)
            if not outputs or wanted != table:
                given = outputs or (Output(table),)
                outputs = tuple(replace(each, table=wanted) for each in given) if wanted else ()
        return replace(
            script,
            outputs=outputs,
            owners=script.owners or about.people,
            depends_on=script.depends_on or about.reads,
            default_project=script.default_project or (table and table.rsplit(".", 2)[0]),
        )

    @cached_property
    def _read(self) -> tuple[Report, set[str]]:
        """The report, and the files that were included."""
        schemas = {t: f for f, t in self.tables.items() if t and not _is_metadata(f)}
        fields = Fields(self.scan.root, schemas.get)
        assets: dict[str, Asset] = {}
        parts = []
        for file, table in self.tables.items():
            try:
                part = storable(self._report(file, table, fields))
            except (FileError, InputError, *MALFORMED) as error:
                cause = error if isinstance(error, FileError) else FileError(str(error))
                part = Report(
                    assets=(Asset(table, self._type(file)),) if table else (),
                    problems=(problem_of(cause, file),),
                    unread=(table,) if table else (),
                )
            for asset in part.assets:
                first = assets.setdefault(asset.id, asset)
                if first.columns and asset.columns and first.columns != asset.columns:
                    clash = f"{first.properties[SCHEMA_FILE]} gives {asset.id} other columns"
                    parts.append(Report(problems=(Problem("unsupported", clash, file),)))
                assets[asset.id] = _filled(first, asset)
            parts.append(part)
        return combine([*parts, Report(assets=tuple(assets.values()))]), fields.files

    def _report(self, file: str, table: str | None, fields: Fields) -> Report:
        if _is_metadata(file):
            return Report(assets=self._described(file, table) if table else ())
        listed = fields.of(file)
        if not table:
            return Report(problems=(Problem("unknown_table", _UNPLACED, file),))
        asset = Asset(table, self._type(file))
        if not isinstance(listed, Missing):
            asset = replace(asset, policy_tags=dict(policy_tags(listed)))
        if asset.type != "table":  # a view's columns are those of its query, whatever is listed
            return Report(assets=(asset,))
        if isinstance(listed, Missing):
            cause = f"it includes fields from {listed.what}, which the workspace does not hold"
            return Report((asset,), problems=(Problem("unknown_table", cause, file, listed.line),))
        columns = rest_columns(listed) or None
        faults = [*field_faults(table, listed)]
        if is_for_folder(file):
            layout = self._metadata(posixpath.dirname(file)).layout
            faults += layout_faults(table, columns or (), *layout)
        return Report(
            assets=(replace(asset, columns=columns, properties={SCHEMA_FILE: file}),),
            problems=tuple(Problem(REFUSED, fault, file) for fault in faults),
        )

    def _described(self, file: str, table: str) -> tuple[Asset, ...]:
        about = self._read_metadata(file)
        folder = self.scan.root / posixpath.dirname(file)
        asset = about.asset(table, self._type(file))
        if (folder / "query.py").exists():
            job = ids.asset_id("job", program := join(file, "../query.py"))
            made = Asset(job, "job", program, owners=about.people, upstream=about.reads)
            return asset, replace(made, downstream=(table,))
        is_made = (folder / "query.sql").exists() and about.destination(table) == table
        is_there = is_made or asset.type != "table" or any(folder.glob("schema.*"))
        return (asset,) if is_there else ()

    def _table_in(self, folder: str) -> str | None:
        return self._folders.get(folder, self._like_its_neighbours(folder))

    def _like_its_neighbours(self, folder: str) -> str | None:
        """A folder with no schema or metadata, among folders that are tables of one dataset."""
        parent, _, name = folder.rpartition("/")
        dataset = self._datasets.get(parent)
        return f"{dataset}.{name}" if dataset and re.fullmatch(r"\w+", name) else None

    @cached_property
    def _datasets(self) -> dict[str, str]:
        """The folders that are named after a dataset, and hold a folder for a table of it."""
        return {
            posixpath.dirname(folder): table.rpartition(".")[0]
            for folder, table in self._folders.items()
            if table and folder.split("/")[-2:] == table.split(".")[-2:]
        }

    def _metadata(self, folder: str) -> Metadata:
        for file in (join(folder, "metadata.yaml"), join(folder, "metadata.yml")):
            if file in self.tables:
                try:
                    return self._read_metadata(file)
                except FileError:
                    break  # `read` reports it
        return Metadata()

    @cached_property
    def _read_metadata(self) -> Callable[[str], Metadata]:
        return cache(partial(read_metadata, self.scan.root))

    def _type(self, file: str) -> str:
        names = map(posixpath.basename, self._names.sql_beside(file))
        by_name = next((_VIEWS[name] for name in names if name in _VIEWS), None)
        return by_name or (self._names.created(file) or ("", "table"))[1]

    @cached_property
    def _names(self) -> Names:
        scan = self.scan
        sql = (file for file in scan.tree.under("", ".sql") if not FIXTURES.search(file))
        return Names(scan.root, sql, scan.default_project, scan.config.default_dataset)

    @cached_property
    def _folders(self) -> dict[str, str | None]:
        files = (file for file in self.tables if is_for_folder(file) or _is_metadata(file))
        return {posixpath.dirname(file): self.tables[file] for file in files}

    @cached_property
    def tables(self) -> dict[str, str | None]:
        """The table of each file, if it can be told."""
        scan, names = self.scan, self._names
        rules = Destinations(scan.config.destinations, scan.variables)
        last = Counter(place_of(f)[-1:] for f in self.files if not _is_metadata(f))
        tables: dict[str, str | None] = {}
        for file in self.files:
            given = (
                output.table
                for each in (file, *names.sql_beside(file))
                for output in rules.of(each, scan.default_project, scan.config.default_dataset)
                if each == file or output.table.rpartition(".")[2] in place_of(file)[-1:]
            )
            tables[file] = (
                next(given, None)
                or (names.created(file) or [None])[0]
                or names.by_path(file)
                or (names.by_name(file) if last[place_of(file)[-1:]] < 2 else None)
            )
        return tables


def _filled(first: Asset, second: Asset) -> Asset:
    empty = (name for name in Asset.__struct_fields__ if not getattr(first, name))
    return replace(first, **{name: getattr(second, name) for name in empty})
