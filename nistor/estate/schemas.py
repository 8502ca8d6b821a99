"""Decides each table's schema from what is declared and what SQL makes."""

from bisect import bisect_left, insort
from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache

import msgspec
from msgspec import Struct, structs

from nistor.estate.digest import digest, encode
from nistor.model import Asset, Routine, TableSchema
from nistor.sql.lookup import TableNames
from nistor.sql.types import leaves

# SQL that replaces a table overrides its declared schema; CREATE IF NOT EXISTS and appending
# outputs yield to it. ALTER then edits whichever won.
_RANK = {"replace": 0, "create": 2, "alter": 3}
_DECLARED = (1, 0)

_decoder = msgspec.msgpack.Decoder(TableSchema)


class Packed(Struct, frozen=True, array_like=True, gc=False):
    """A schema kept encoded: most are only ever compared."""

    digest: str
    data: bytes
    is_closed: bool = False  # it has columns, and no others than these

    @classmethod
    def of(cls, schema: TableSchema) -> Packed:
        data = encode(schema)
        return cls(digest(data), data, bool(schema.columns) and not schema.open)

    @classmethod
    def made(cls, schema: TableSchema) -> Packed:
        """For one that a script makes, and that the next script is likely to read."""
        packed = cls.of(schema)
        _unpacked(packed.digest)[:] = [schema]
        return packed

    def unpack(self) -> TableSchema:
        if not (held := _unpacked(self.digest)):
            held.append(_decoder.decode(self.data))
        return held[0]


@lru_cache(maxsize=4096)
def _unpacked(digest: str) -> list[TableSchema]:
    """Holds the schema, once that has been decoded."""
    return []


def declared_schema(asset: Asset | None) -> TableSchema | None:
    if asset is None or not asset.columns:
        return None
    schema = TableSchema(asset.id, asset.columns, partition=asset.partition)
    return structs.replace(schema, kind="view") if "view" in asset.type else schema


_Place = tuple[int, int]  # a claim's rank, then its script's


class Registry:
    """Every claim to a table's schema or a routine's body. Scripts are known by precedence."""

    def __init__(
        self,
        assets: Collection[Asset] = (),
        routines: Iterable[Routine] = (),
        given: Iterable[tuple[str, Packed]] = (),
    ) -> None:
        declared = filter(None, map(declared_schema, assets))
        self._tables = {schema.name: {_DECLARED: Packed.of(schema)} for schema in declared}
        self._tables |= {name: {_DECLARED: schema} for name, schema in given}
        self._places: dict[str, list[_Place]] = {}  # in order, of the tables that scripts claim
        self.names = TableNames(self._tables, assets)
        self._routines = {routine.name: {_DECLARED: routine} for routine in routines}
        self._claims: dict[int, tuple[list[tuple[str, _Place]], list[str]]] = {}

    def claim(
        self, script: int, tables: Iterable[tuple[str, str, Packed]], routines: Iterable[Routine]
    ) -> None:
        """Replaces what the script makes. Each table comes as name, mode and schema."""
        old_tables, old_routines = self._claims.pop(script, ((), ()))
        for name, place in old_tables:
            if self._tables[name].pop(place, None):
                del self._places[name][bisect_left(self._places[name], place)]
        for name in old_routines:
            self._routines[name].pop((0, script), None)
        claimed = self._claims[script] = ([], [])
        for name, mode, schema in tables:
            if mode in _RANK:
                claims, place = self._tables.setdefault(name, {}), (_RANK[mode], script)
                if name not in self._places:
                    self._places[name] = list(claims)
                if place not in claims:
                    insort(self._places[name], place)
                claims[place] = schema
                claimed[0].append((name, place))
        for routine in routines:
            self._routines.setdefault(routine.name, {})[0, script] = routine
            claimed[1].append(routine.name)

    def table(self, name: str, script: int | None = None) -> Packed | None:
        """The schema that `script` starts from, or the final one."""
        if self._tables.get(name) and not name.endswith("*"):
            return self._winner(name, script)
        shards = (self._winner(each, script) for each in self.names.shards(name))
        name, known = self.names.find(name)
        schema = self._winner(known, script) if known else None
        # SQL cannot read a wildcard that matches a view, so it gets to see one.
        if schema and script is not None and any(s and s.unpack().kind == "view" for s in shards):
            return Packed.of(structs.replace(schema.unpack(), name=name, kind="view"))
        if schema and known != name:
            return Packed.of(structs.replace(schema.unpack(), name=name))
        return schema

    def routine(self, name: str, script: int | None = None) -> Routine | None:
        claims = self._routines.get(name, {})
        places = [place for place in claims if place != (0, script)]
        return claims[min(places)] if places else None

    def maker(self, name: str) -> int | None:
        """The script whose schema for the table is the final one, unless a declared one is."""
        places = self._places.get(name)
        place = _winning_place(places, len(places)) if places else _DECLARED
        return None if place == _DECLARED else place[1]

    def _winner(self, name: str, script: int | None) -> Packed | None:
        claims = self._tables[name]
        if len(claims) == 1:
            ((place, schema),) = claims.items()
            return schema if place == _DECLARED or place[1] != script else None
        if (_RANK["replace"], script) in claims:
            return claims.get(_DECLARED)
        places = self._places[name]
        own = () if script is None else ((rank, script) for rank in _RANK.values())
        count = min((bisect_left(places, at) for at in own if at in claims), default=len(places))
        return claims[_winning_place(places, count)] if count else None


def _winning_place(places: list[_Place], count: int) -> _Place:
    """Among the first `count`."""
    return places[count - 1] if places[count - 1][0] == _RANK["alter"] else places[0]


class Lookups:
    """The schemas as one script sees them, or the final ones, with a record of what was asked."""

    def __init__(self, registry: Registry, script: int | None = None) -> None:
        self._registry = registry
        self._script = script
        self.tables: dict[str, str] = {}
        self.routines: dict[str, str] = {}

    def table(self, name: str) -> TableSchema | None:
        schema = self._registry.table(name, self._script)
        self.tables[name] = schema.digest if schema else ""
        return schema.unpack() if schema else None

    def routine(self, name: str) -> Routine | None:
        routine = self._registry.routine(name, self._script)
        self.routines[name] = digest(routine) if routine else ""
        return routine

    def still_give(self, tables: Mapping[str, str], routines: Mapping[str, str]) -> bool:
        for name, seen in tables.items():
            schema = self._registry.table(name, self._script)
            if (schema.digest if schema else "") != seen:
                return False
        for name in routines:
            self.routine(name)
        return self.routines == routines


def bare(path: str) -> str:
    """A path as users may type it: in any case, and without its `[]`."""
    return path.lower().replace("[]", "")


class PathIndex:
    def __init__(self, schema: TableSchema | None) -> None:
        self._index = _index(schema) if schema else {}

    def under(self, path: str) -> list[str]:
        """The leaves that `path` stands for; none if the schema lacks it."""
        return self._index.get(bare(path), [])


@lru_cache(maxsize=1024)
def _index(schema: TableSchema) -> dict[str, list[str]]:
    index: dict[str, list[str]] = {}
    for leaf, _ in leaves(schema.columns):
        path = bare(leaf)
        while path:
            index.setdefault(path, []).append(leaf)
            path = path.rpartition(".")[0]
    return index
