"""MicroStrategy's cubes, reports, dashboards and documents, and the tables behind them."""

from collections.abc import Iterator
from contextlib import suppress

from msgspec.structs import replace

from nistor import ids
from nistor.errors import SourceError
from nistor.model import Asset, Field, Flaw, Problem, Report, Script, Use
from nistor.sources.base import OutageError
from nistor.sources.common.names import qualify
from nistor.sources.common.records import (
    MALFORMED,
    BadRecords,
    as_record,
    combine,
    storable,
    text_in,
    unread,
)
from nistor.sources.microstrategy import MicroStrategyConfig
from nistor.sources.microstrategy.api import (
    Item,
    LoginError,
    Named,
    NoSqlError,
    NotInMetadataError,
    Session,
)
from nistor.sources.microstrategy.modeling import Fields, Modeling, taken_from
from nistor.sources.microstrategy.sql_view import as_script

_REPORT_TYPE, _DOCUMENT_TYPE, _DATABASE_TABLE_TYPE = 3, 55, 53
_CUBES = (776, 779)
_REFRESH_REPORTS = (777, 780)
_DATAMART = 772
_DOCUMENT = 14081
_FILE_IMPORTS = (272, 288)
# Each failed call has used up its retries. So many in a row are an outage: stop asking.
_OUTAGE_AFTER = 5


def read_microstrategy(
    session: Session, config: MicroStrategyConfig, default_project: str | None, previous: Report
) -> Report:
    visible = session.projects()
    if not visible:
        raise SourceError("MicroStrategy shows this user no project")
    # A project that was read before may be idle, or hidden by a lost permission.
    known = {(a.id.split(":")[1], a.properties.get("project", "")) for a in previous.assets}
    asked = set(config.projects) or {key for key, _ in known} | {p.id for p in visible}
    parts = []
    for name in sorted(asked - {key for p in visible for key in (p.id, p.name)}):
        key = next((key for key, title in known if title == name), name)
        cause = f"MicroStrategy shows no project {name}; if it is gone, list the other `projects`"
        parts.append(unread(SourceError(cause), ids.asset_id("mstr", key, "")))
    for project in visible:
        if asked & {project.id, project.name}:
            reader = _Project(session, project, default_project, config.default_dataset)
            parts += reader.read(previous)
    return combine(parts)


def _kind(item: Item) -> str | None:
    if item.type == _REPORT_TYPE:
        return "cube" if item.subtype in _CUBES else "report"
    if item.subtype != _DOCUMENT:
        return None  # a theme or a bot
    return "dashboard" if item.view_media & 0xE8000000 == 0x60000000 else "document"


class _Project:
    def __init__(
        self, session: Session, project: Named, default_project: str | None, dataset: str | None
    ) -> None:
        self._session = session
        self._project = project
        self._default_project = default_project
        self._default_dataset = dataset
        self._items: dict[str, Item] = {}
        self._refused: set[str] = set()
        self._failures = 0
        self._modeling = Modeling(session, project.id)
        self._fields: dict[str, Fields] = {}  # of the datasets that have been read

    def read(self, previous: Report) -> Iterator[Report]:
        try:
            yield self._list()
            yield from self._unlisted(previous)
            yield from self._objects()
        except SourceError as error:
            yield unread(error, self._id(""))

    def _list(self) -> Report:
        bad = BadRecords()
        for object_type in (_REPORT_TYPE, _DOCUMENT_TYPE):
            for row in self._session.objects(self._project.id, object_type):
                key = text_in(row, "id")
                name = text_in(row, "name", "id") or "with no id"
                self._refused.add(key)
                with bad.reading(f"MicroStrategy's object {name}", self._id(key)):
                    if _kind(item := as_record(row, Item)):
                        self._items[item.id] = item
                    self._refused.remove(key)
        return bad.report()

    def _unlisted(self, previous: Report) -> Iterator[Report]:
        """The list comes from an index, which can lag, so it does not show that one is gone."""
        for asset in previous.assets:
            key = asset.id.removeprefix(self._id(""))
            is_embedded = "project" not in asset.properties
            if key == asset.id or key in self._items or key in self._refused or is_embedded:
                continue
            object_type = _REPORT_TYPE if asset.type in ("cube", "report") else _DOCUMENT_TYPE
            try:
                item = self._session.find(self._project.id, key, object_type)
            except SourceError as error:
                yield self._failed(f"{asset.name} is no longer listed", key, error)
                self._refused.add(key)
                continue
            self._failures = 0
            if item and _kind(item):
                self._items[key] = item

    def _objects(self) -> Iterator[Report]:
        # Cubes, then reports, then documents: each takes its fields from those before it.
        for item in sorted(
            self._items.values(), key=lambda i: (i.type, i.subtype not in _CUBES, i.id)
        ):
            try:
                yield self._object(item)
                self._failures = 0
            except SourceError as error:
                yield self._failed(item.name, item.id, error)

    def _object(self, item: Item) -> Report:
        try:
            report = self._document(item) if item.type == _DOCUMENT_TYPE else self._dataset(item)
        except NotInMetadataError:
            # The index still lists what was just deleted. Or else it lacks an object that it needs.
            if self._session.find(self._project.id, item.id, item.type):
                raise
            return Report()
        bad = BadRecords()
        with bad.reading(item.name, self._id(item.id)):
            return storable(report)
        return bad.report()

    def _failed(self, subject: str, object_id: str, error: SourceError) -> Report:
        """Raises the error if no later call can do better."""
        self._failures += isinstance(error, OutageError)
        if isinstance(error, LoginError) or self._failures >= _OUTAGE_AFTER:
            raise error
        return unread(SourceError(f"{subject}: {error}"), self._id(object_id))

    def _id(self, object_id: str) -> str:
        # A copied project keeps its objects' ids.
        return ids.asset_id("mstr", self._project.id, object_id)

    def _asset(self, item: Item, upstream: list[str]) -> Asset:
        page = f"{self._session.library_url}/app/{self._project.id}/{item.id}"
        return Asset(
            self._id(item.id),
            _kind(item) or "report",
            name=item.name,
            description=item.description or None,
            owners=(item.owner.name,) if item.owner and item.owner.name else (),
            url=page if self._session.library_url and item.subtype not in _CUBES else None,
            properties={"project": self._project.name},
            upstream=tuple(sorted({self._id(key) for key in upstream})),
        )

    def _script(self, asset: Asset, sql: str, cause: str | None = None) -> Script:
        return Script(
            asset.id,
            sql,
            type=asset.type,
            name=asset.name,
            verbatim=False,
            default_project=self._default_project,
            default_dataset=self._default_dataset,
            owners=asset.owners,
            problems=(Problem("unreadable", f"{asset.name}: {cause}"),) if cause else (),
        )

    def _document(self, item: Item) -> Report:
        datasets = self._session.datasets(self._project.id, item, _kind(item) == "dashboard")
        embedded = [
            Asset(self._id(dataset.id), "cube", name=dataset.name)
            for dataset in datasets
            if dataset.id not in self._items and dataset.id not in self._refused
        ]
        cause = "this dataset is embedded or hidden, and reading its SQL would run it"
        asset = self._asset(item, [dataset.id for dataset in datasets])
        # Only a running dashboard says which fields each visualisation shows.
        fields = [
            _shown(self._id(dataset.id), field)
            for dataset in datasets
            for field in self._fields.get(dataset.id, {}).values()
        ]
        scripts = [self._script(each, "", cause) for each in embedded]
        scripts += [replace(self._script(asset, ""), fields=tuple(fields))] if fields else []
        return Report((asset, *embedded), tuple(scripts))

    def _with_fields(self, item: Item, script: Script, cubes: list[str] | None = None) -> Script:
        """A definition that is not in the documented form costs only the fields."""
        with suppress(*MALFORMED):
            if cubes:
                known = {c: (self._id(c), self._fields[c]) for c in cubes if self._fields.get(c)}
                self._fields[item.id] = self._modeling.on_cube(item.id, known)
            else:
                route = "cubes" if item.subtype in _CUBES else "reports"
                self._fields[item.id] = self._modeling.of_sql(route, item.id, script)
        return replace(script, fields=tuple(self._fields.get(item.id, {}).values()))

    def _dataset(self, item: Item) -> Report:
        session, project = self._session, self._project.id
        used = [o for o in session.used_by(project, item, _REPORT_TYPE, False) if o.id != item.id]
        cubes = [other.id for other in used if other.subtype in _CUBES]
        if item.subtype in _REFRESH_REPORTS:  # it fills the cube that it names
            asset = replace(self._asset(item, []), downstream=tuple(map(self._id, cubes)))
        else:
            asset = self._asset(item, [other.id for other in used])
            if item.ext_type in _FILE_IMPORTS:
                return Report(assets=(asset,))
            if cubes and item.subtype not in _CUBES:
                script = self._with_fields(item, self._script(asset, ""), cubes)
                return Report((asset,), (script,) if script.fields else ())
        sql_view = session.cube_sql if item.subtype in _CUBES else session.report_sql
        try:
            view = sql_view(project, item)
            cause = (
                "its prompts need answers" if view is None else "MicroStrategy shows no SQL for it"
            )
        except NoSqlError as error:
            view, cause = None, str(error)
        if sql := as_script(view or "", item.subtype == _DATAMART):
            script = self._script(asset, sql)
            fills_table = item.subtype in (_DATAMART, *_REFRESH_REPORTS)
            return Report((asset,), (script if fills_table else self._with_fields(item, script),))
        tables = {
            qualify(table.name, self._default_project, self._default_dataset)
            for table in session.used_by(project, item, _DATABASE_TABLE_TYPE, True)
        }
        script = replace(self._script(asset, "", cause), depends_on=tuple(sorted(tables)))
        return Report((asset,), (self._with_fields(item, script),))


def _shown(dataset: str, field: Field) -> Field:
    parts = list(taken_from(dataset, field))
    uses = tuple(part for part in parts if isinstance(part, Use))
    return Field(field.name, uses=uses, flaws=tuple(p for p in parts if isinstance(p, Flaw)))
