"""The one lookup from a name in SQL to the known table that it means."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Mapping

from nistor import ids
from nistor.model import Asset


class TableNames:
    """`known` may grow meanwhile. A table with an empty entry in it is not known."""

    def __init__(self, known: Mapping[str, object], assets: Iterable[Asset] = ()) -> None:
        self.any_case_datasets: set[str] = set()  # in lower case
        self._known = known
        # Two indexes of `known`, made when they are first needed and again once it has grown.
        self._sorted: list[str] = []
        self._lowered: dict[str, str] = {}
        self._lowered_from = 0
        self._any_case: dict[str, str] = {}
        self._templates: dict[str, dict[str, re.Pattern[str]]] = defaultdict(dict)  # by dataset
        for asset in assets:
            if asset.case_insensitive:
                self._any_case[asset.id.lower()] = asset.id
            if asset.name_patterns:
                pattern = re.compile("|".join(asset.name_patterns))
                self._templates[_dataset(asset.id)][asset.id] = pattern

    def canonical(self, name: str) -> str:
        """Folds `events_20260101` and `events_2026*` into `events_*`, if that is known."""
        if self._known.get(name):
            return name
        exact = ids.names_of(name)
        likely = [*exact, *map(self._in_any_case, exact), *self.destinations_of(name)]
        if name.endswith("*") and not self.shards(name):
            likely += (f"{name[:end]}*" for end in range(len(name) - 2, name.rfind("."), -1))
        return next(filter(self._known.get, likely), name)

    def find(self, name: str) -> tuple[str, str | None]:
        """The id that the name means, and the known table whose schema that has."""
        name = self.canonical(name)
        if self._known.get(name):
            return name, name
        # BigQuery gives a wildcard the schema of its newest table, and `v10` is newer than `v9`.
        return name, max(self.shards(name), key=_by_number, default=None)

    def shards(self, name: str) -> list[str]:
        """The other known tables that a wildcard reads."""
        if not name.endswith("*"):
            return []
        if len(self._sorted) != len(self._known):
            self._sorted = sorted(self._known)
        start, end = (bisect_left(self._sorted, name[:-1] + last) for last in ("", "\U0010ffff"))
        return [other for other in self._sorted[start:end] if other != name and self._known[other]]

    def destinations_of(self, table: str) -> list[str]:
        """The templated destinations that the table's name fits."""
        if not (templates := self._templates.get(_dataset(table))):
            return []
        return sorted(name for name, pattern in templates.items() if pattern.fullmatch(table))

    def is_destination(self, name: str) -> bool:
        return name in self._templates.get(_dataset(name), ())

    def _in_any_case(self, name: str) -> str:
        if _dataset(name).lower() not in self.any_case_datasets:
            return self._any_case.get(name.lower(), name)
        if self._lowered_from != len(self._known):
            self._lowered = {table.lower(): table for table in sorted(self._known, reverse=True)}
            self._lowered_from = len(self._known)
        return self._lowered.get(name.lower(), name)


def _by_number(table: str) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), table)


def _dataset(table: str) -> str:
    return table.rpartition(".")[0]
