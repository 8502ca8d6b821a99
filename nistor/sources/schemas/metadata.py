"""`metadata.yaml`, which says who owns a table and how its query is run."""

import json
from pathlib import Path
from typing import Any

import msgspec
from msgspec import UNSET, Struct, UnsetType

from nistor.model import Asset
from nistor.sources.common.files import read_cached_yaml
from nistor.sources.common.names import qualify
from nistor.sources.common.table_rules import list_layout_columns
from nistor.sources.scheduled_queries import wildcard_of
from nistor.workspace.config import OWNER_LABELS
from nistor.workspace.files import FileError
from nistor.workspace.owners import owners_from_labels


class Scheduling(Struct, frozen=True):
    # Null says that the query writes no table of its own.
    destination_table: str | UnsetType | None = UNSET
    referenced_tables: tuple[str | tuple[str, ...], ...] | None = None


class Metadata(Struct, frozen=True):
    description: Any = None
    owners: str | tuple[str, ...] | None = None
    labels: dict[Any, Any] | None = None
    scheduling: Scheduling | None = None
    bigquery: Any = None

    @property
    def layout(self) -> tuple[Any, Any, Any]:
        """The keys that partition the table by time and by range, and those that cluster it."""

        def setting(section: str, key: str) -> Any:
            given = self.bigquery.get(section) if isinstance(self.bigquery, dict) else None
            return given.get(key) if isinstance(given, dict) else None

        by_time, by_range = (setting(f"{each}_partitioning", "field") for each in ("time", "range"))
        return by_time, by_range, setting("clustering", "fields")

    @property
    def people(self) -> tuple[str, ...]:
        named = (self.owners,) if isinstance(self.owners, str) else self.owners
        return named or owners_from_labels(self._labels, OWNER_LABELS)

    @property
    def reads(self) -> tuple[str, ...]:
        listed = (self.scheduling and self.scheduling.referenced_tables) or ()
        return tuple(qualify(t if isinstance(t, str) else ".".join(t)) for t in listed)

    def destination(self, table: str) -> str | None:
        """Where the query in the folder of `table` puts its rows."""
        given = self.scheduling.destination_table if self.scheduling else UNSET
        if given is UNSET:
            return table
        if not given:
            return None
        name = given.partition("$")[0].replace("{{", "{").replace("}}", "}")
        project, dataset, _ = table.rsplit(".", 2)
        return qualify(wildcard_of(name), project, dataset)

    def asset(self, table: str, kind: str) -> Asset:
        text = self.description.strip() if isinstance(self.description, str) else ""
        return Asset(
            table,
            kind,
            description=text or None,
            labels=self._labels,
            owners=self.people,
            layout_columns=list_layout_columns(*self.layout),
        )

    @property
    def _labels(self) -> dict[str, str]:
        given = ((key, v) for key, v in (self.labels or {}).items() if v is not None)
        return {
            str(key): v if isinstance(v, str) else json.dumps(v, default=str) for key, v in given
        }


def read_metadata(root: Path, file: str) -> Metadata:
    try:
        return msgspec.convert(read_cached_yaml(root, file) or {}, Metadata)
    except msgspec.ValidationError as error:
        raise FileError(f"{file}: {error}") from None
