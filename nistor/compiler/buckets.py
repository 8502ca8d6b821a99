"""A large map kept in Neo4j in a few compressed buckets: quick to load whole, cheap to change."""

import zlib
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from types import GenericAlias

import msgspec

from nistor.compiler.lease import Lease
from nistor.estate.digest import digest, encode
from nistor.estate.summary import Summary
from nistor.store.database import Database, Row, Transaction

_BUCKETS = 64


class StoredMap[T]:
    def __init__(self, name: str, item: type[T]) -> None:
        self._name = name
        self._item = item
        self._decoder = msgspec.msgpack.Decoder(GenericAlias(dict, (str, item)))
        self._stored: dict[str, str] = {}  # each bucket's digest

    def load(self, database: Database) -> dict[str, T]:
        return self.unpack(database.read("compiler/load_buckets", name=self._name))

    def whole(self, tx: Transaction) -> dict[str, T]:
        return self.unpack(tx.rows("compiler/load_buckets", name=self._name))

    def some(self, tx: Transaction, keys: Collection[str]) -> dict[str, T]:
        """Those of `keys` that it has. Only their buckets are loaded."""
        items = self.unpack(tx.rows("read/buckets", keys=list(set(map(self.bucket, keys)))))
        return {key: items[key] for key in keys if key in items}

    def bucket(self, key: str) -> str:
        return f"{self._name}#{zlib.crc32(key.encode()) % _BUCKETS}"

    def unpack(self, buckets: Iterable[Row]) -> dict[str, T]:
        items: dict[str, T] = {}
        for row in buckets:
            data = zlib.decompress(row["data"])
            self._stored[row["key"]] = digest(data)
            try:
                items |= self._decoder.decode(data)
            except msgspec.ValidationError:
                items |= self._readable_items(data)
        return items

    def _readable_items(self, data: bytes) -> dict[str, T]:
        """An item of another shape, as an earlier release may have stored, costs only itself."""
        items = {}
        for key, item in msgspec.msgpack.decode(data, type=dict[str, msgspec.Raw]).items():
            with suppress(msgspec.ValidationError):
                items[key] = msgspec.msgpack.decode(item, type=self._item)
        return items

    def save(self, lease: Lease, items: Mapping[str, T], only: Collection[str] = ()) -> None:
        """Writes the buckets that differ from those that were loaded, all or none.

        With `only`, no other bucket differs.
        """
        buckets: dict[str, dict[str, T]] = {}
        for key, item in items.items():
            buckets.setdefault(self.bucket(key), {})[key] = item
        changes: dict[str, bytes | None] = dict.fromkeys(self._stored.keys() - buckets.keys())
        stored = {bucket: self._stored.get(bucket, "") for bucket in buckets}
        for bucket in only or buckets:
            data = encode(buckets[bucket])
            stored[bucket] = digest(data)
            if stored[bucket] != self._stored.get(bucket):
                changes[bucket] = zlib.compress(data, 1)
        if changes:
            rows = [{"key": key, "data": data} for key, data in changes.items()]
            lease.write("compiler/save_buckets", name=self._name, rows=rows)
        self._stored = stored

    def replace(self, lease: Lease, items: Mapping[str, T]) -> None:
        """`save`, for a map whose old items are of no use."""
        for row in lease.database.read("compiler/load_buckets", name=self._name):
            self._stored[row["key"]] = digest(zlib.decompress(row["data"]))
        self.save(lease, items)


class MapInParts[T]:
    """Loads each bucket of a map when a key in it is first asked for."""

    def __init__(self, stored: StoredMap[T], database: Database) -> None:
        self._stored = stored
        self._database = database
        self._buckets: set[str] = set()
        self._items: dict[str, T] = {}

    def some(self, keys: Collection[str]) -> dict[str, T]:
        if wanted := set(map(self._stored.bucket, keys)) - self._buckets:
            self._items |= self._stored.unpack(self._database.read("read/buckets", keys=[*wanted]))
            self._buckets |= wanted
        return {key: self._items[key] for key in keys if key in self._items}

    def update(self, lease: Lease, items: Mapping[str, T]) -> None:
        if self.some(items) != items:
            self._items |= items
            self._stored.save(lease, self._items, only=set(map(self._stored.bucket, items)))


def stored_cache() -> StoredMap[list[Summary]]:
    """The summaries of the last run. They are only a cache, so another format is dropped."""
    return StoredMap("summaries", list[Summary])


def map_names(database: Database, prefix: str) -> list[str]:
    return sorted(database.read("compiler/map_names", prefix=prefix)[0]["names"])
