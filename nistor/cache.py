"""Work that one run of a command keeps for the next: plain data in one SQLite file.

An entry's key is a hash of the code's version and of all that went into the work, and its checksum
covers that key too. So whatever is stale, damaged or another program's is only a miss.
"""

import hashlib
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

import msgspec
import platformdirs

MAX_BYTES = 200_000_000
_HASH_BYTES = 16
_HOUR = 3600
# SQLite's message may quote damaged bytes, and its page may claim any length.
_DAMAGE = (sqlite3.Error, UnicodeDecodeError, MemoryError)
_TABLES = """
PRAGMA auto_vacuum = FULL;
PRAGMA synchronous = OFF;
CREATE TABLE IF NOT EXISTS entries (key BLOB PRIMARY KEY, used INTEGER, value BLOB);
"""
_EVICT = """
DELETE FROM entries WHERE rowid IN (
  SELECT id FROM (
    SELECT rowid AS id, SUM(length(value)) OVER (ORDER BY used DESC, rowid DESC) AS bytes
    FROM entries
  ) WHERE bytes > ?
)
"""


class _Cache:
    def __init__(self, file: Path, version: str) -> None:
        self._file, self._version = file, version
        self._now = int(time.time()) // _HOUR
        self._new: dict[bytes, bytes] = {}
        self._used: set[bytes] = set()
        self._is_damaged = False
        self._reader: sqlite3.Connection | None = None
        # It takes no locks, which cost more than the reads. To meet another run's write is damage.
        with suppress(sqlite3.Error):
            self._reader = sqlite3.connect(
                f"{file.absolute().as_uri()}?immutable=1&mode=ro", uri=True
            )

    def get(self, inputs: tuple[str, ...]) -> bytes | None:
        key, row = self._key(inputs), None
        if key in self._new:
            return self._new[key]
        try:
            if self._reader and not self._is_damaged:
                query = "SELECT used, value FROM entries WHERE key = ?"
                row = self._reader.execute(query, [key]).fetchone()
        except _DAMAGE:
            self._is_damaged = True
        if row is None or not isinstance(row[1], bytes):
            return None
        if row[0] != self._now:
            self._used.add(key)
        checksum, value = row[1][:_HASH_BYTES], row[1][_HASH_BYTES:]
        return value if checksum == _hash(key + value) else None

    def put(self, inputs: tuple[str, ...], value: bytes) -> None:
        self._new[self._key(inputs)] = value

    def close(self) -> None:
        if self._reader:
            self._reader.close()
        with suppress(OSError):
            if self._is_damaged:
                self._file.unlink(missing_ok=True)
            try:
                if self._new or self._used:
                    self._save()
            except _DAMAGE as error:
                if "locked" not in str(error):
                    self._file.unlink()  # so that the next run starts a sound one

    def _save(self) -> None:
        """In one short transaction, as other runs may share the file."""
        self._file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        new = ((key, self._now, _hash(key + value) + value) for key, value in self._new.items())
        used = ((self._now, key) for key in self._used)
        with closing(sqlite3.connect(self._file, timeout=2)) as database, database:
            database.executescript(_TABLES)
            database.executemany("UPDATE entries SET used = ? WHERE key = ?", used)
            if self._new:
                database.executemany("REPLACE INTO entries VALUES (?, ?, ?)", new)
                database.execute(_EVICT, [MAX_BYTES])

    def _key(self, inputs: tuple[str, ...]) -> bytes:
        parts = (each.encode(errors="surrogatepass") for each in (self._version, *inputs))
        return _hash(b"".join(map(_hash, parts)))


_open: ContextVar[_Cache | None] = ContextVar("cache", default=None)


def get_cache_directory(configured: str) -> Path:
    """Return the directory that NISTOR_CACHE names, or the user's own if `configured` is empty."""
    return (
        Path(configured.strip() or platformdirs.user_cache_path("nistor")).expanduser().absolute()
    )


def _hash(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()[:_HASH_BYTES]


@contextmanager
def kept_in(file: Path, version: str) -> Iterator[None]:
    """Within this, `recall` and `keep` use the file. If it cannot be used, they do nothing."""
    with closing(_Cache(file, version)) as cache:
        token = _open.set(cache)
        try:
            yield
        finally:
            _open.reset(token)


def is_open() -> bool:
    return _open.get() is not None


def recall[T](shape: type[T], *inputs: str) -> T | None:
    """What was kept for these inputs. The first of them names the kind of work."""
    cache = _open.get()
    data = cache.get(inputs) if cache else None
    with suppress(msgspec.ValidationError):  # a struct checks its types only when it is read
        return None if data is None else msgspec.msgpack.decode(data, type=shape)
    return None


def keep(value: object, *inputs: str) -> None:
    if cache := _open.get():
        with suppress(UnicodeEncodeError, OverflowError):  # half a surrogate pair, a huge number
            cache.put(inputs, msgspec.msgpack.encode(value))
