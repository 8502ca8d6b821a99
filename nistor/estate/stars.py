"""Follows columns that no schema lists through `SELECT *`.

A column that a reader names must have come through the star, so it is carried back to the table
beneath. One with a policy tag is carried forward too, whether or not anything names it.
"""

import re
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from nistor import ids
from nistor.estate.schemas import PathIndex, bare
from nistor.model import TableSchema
from nistor.sql.result import Passed

# No table of BigQuery has deeper fields.
_MAX_DEPTH = 15
_PSEUDO_COLUMNS = ("_table_suffix", "_partitiontime", "_partitiondate", "_file_name")

Place = tuple[str, str]  # a table, and a path in it


class Star(NamedTuple):
    via: str
    target: str
    passed: Passed

    def shows(self, path: str) -> bool:
        name = re.split(r"[.\[]", path.lower(), maxsplit=1)[0]
        return name not in self.passed.hidden and name not in _PSEUDO_COLUMNS


class Carried(NamedTuple):
    via: str
    path: str
    source: str
    source_path: str
    is_whole: bool
    copy: bool


def carry(
    stars: Iterable[Star],
    named: Iterable[Place],
    tagged: Iterable[Place],
    schema_of: Callable[[str], TableSchema | None],
) -> Iterator[tuple[str, Carried]]:
    """Each edge that the stars make for these columns, with the table that it leads into."""
    into: dict[str, list[Star]] = defaultdict(list)
    out_of: dict[str, list[Star]] = defaultdict(list)
    for star in stars:
        into[star.target].append(star)
        out_of[star.passed.table].append(star)

    def forward(table: str, path: str) -> Iterator[Place]:
        for star in out_of.get(table, ()):
            prefix = f"{bare(star.passed.path)}." if star.passed.path else ""
            inner = path.split(".", prefix.count("."))[-1]
            if bare(path).startswith(prefix) and star.shows(inner):
                yield star.target, inner

    def sources(table: str, path: str) -> Iterator[tuple[Star, str]]:
        for star in (star for star in into.get(table, ()) if star.shows(path)):
            inner = f"{star.passed.path}.{path}" if star.passed.path else path
            # A table that unpacks a struct of its own would lead ever deeper.
            if inner.count(".") < _MAX_DEPTH and not (star.passed.path and star in looping):
                yield star, inner

    def back(table: str, path: str) -> Iterator[Place]:
        return ((star.passed.table, inner) for star, inner in sources(table, path))

    def beneath(table: str, _: str) -> Iterator[Place]:
        return ((star.passed.table, "") for star in into.get(table, ()))

    looping = {
        star
        for listed in into.values()
        for star in listed
        if star.passed.path and (star.target, "") in _reached([(star.passed.table, "")], beneath)
    }
    wanted = [place for place in (*named, *_reached(tagged, forward)) if place[0] in into]
    for table, path in _reached(wanted, back):
        for star, inner in sources(table, path):
            source, passed = star.passed.table, star.passed
            listed = PathIndex(schema_of(source)).under(inner)
            for leaf in listed or [inner]:
                own = path + leaf[len(inner) :] if ids.is_within(leaf, inner) else path
                yield table, Carried(star.via, own, source, leaf, passed.is_whole, passed.copy)


def _reached(
    starts: Iterable[Place], neighbours: Callable[[str, str], Iterable[Place]]
) -> list[Place]:
    """Each place once, in whatever letter case it is met."""
    found: dict[Place, Place] = {}
    pending = deque(sorted(starts))
    while pending:
        table, path = pending.popleft()
        if (table, path.lower()) not in found:
            found[table, path.lower()] = table, path
            pending += neighbours(table, path)
    return list(found.values())
