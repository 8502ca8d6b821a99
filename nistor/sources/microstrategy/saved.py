"""A file of MicroStrategy's answers, for where Nistor cannot reach the server."""

from typing import Any

from msgspec import Struct

from nistor.errors import SourceError
from nistor.sources.common.records import as_record
from nistor.sources.microstrategy.api import Item, Named, Session


class Saved(Struct, frozen=True):
    project: Named
    objects: list[Any]  # as `/searches/results` lists them
    sql: dict[str, str] = {}  # each SQL view, by its object's id
    datasets: dict[str, list[Named]] = {}  # by the id of a dashboard or a document
    model: dict[str, dict[str, Any]] = {}  # by what follows `/model/`


class SavedSession(Session):
    def __init__(self, saved: Saved, url: str) -> None:
        self.library_url = url
        self._saved = saved

    def projects(self) -> list[Named]:
        return [self._saved.project]

    def objects(self, project: str, object_type: int) -> list[Any]:
        return [row for row in self._saved.objects if as_record(row, Item).type == object_type]

    def find(self, project: str, object_id: str, object_type: int) -> Item | None:
        return None

    def used_by(self, project: str, item: Item, object_type: int, recursive: bool) -> list[Item]:
        source = (self.model(project, "reports", item.id) or {}).get("dataSource", {})
        listed = (as_record(row, Item) for row in self.objects(project, object_type))
        return [other for other in listed if other.id == source.get("cube", {}).get("objectId")]

    def datasets(self, project: str, item: Item, is_dashboard: bool) -> list[Named]:
        if item.id not in self._saved.datasets:
            raise SourceError("the file does not list its datasets")
        return self._saved.datasets[item.id]

    def cube_sql(self, project: str, item: Item) -> str:
        return self._saved.sql.get(item.id, "")

    def report_sql(self, project: str, item: Item) -> str | None:
        return self.cube_sql(project, item)

    def model(self, project: str, route: str, key: str) -> dict[str, Any] | None:
        return self._saved.model.get(f"{route}/{key}")
