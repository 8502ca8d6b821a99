"""All that the check needs to know of the estate outside its workspace."""

import base64
import zlib
from datetime import datetime

import msgspec
from msgspec import Struct, field

from nistor.errors import InputError
from nistor.estate.digest import code_version
from nistor.estate.facts import Health
from nistor.estate.reports import SourceReport
from nistor.estate.summary import Summary

FORMAT = 1


class _Header(Struct):
    nistor_snapshot: int


class Snapshot(Struct, frozen=True):
    nistor_snapshot: int = FORMAT
    taken_at: datetime | None = None
    generation: int | None = None
    sources: list[SourceReport] = field(default_factory=list, name="holdings")
    owners: dict[str, tuple[str, ...]] = {}
    tables: tuple[str, ...] = ()  # all that the graph has, placeholders too
    health: Health = field(default_factory=Health)
    # The server's parse results. They save work when both sides run the same code.
    cache_version: str = ""
    cache: str = ""

    def default_project(self) -> str | None:
        """The one that the server reads its SQL files with, if they share one."""
        files = (source.report.scripts for source in self.sources if source.kind == "sql")
        projects = {script.default_project for scripts in files for script in scripts}
        return projects.pop() if len(projects) == 1 else None

    def parse_cache(self) -> dict[str, list[Summary]]:
        if self.cache_version != code_version():
            return {}
        try:
            data = zlib.decompress(base64.b64decode(self.cache))
            return msgspec.msgpack.decode(data, type=dict[str, list[Summary]])
        except ValueError, zlib.error:
            return {}


def decode(text: str | bytes, name: str) -> Snapshot:
    try:
        if (version := msgspec.json.decode(text, type=_Header).nistor_snapshot) > FORMAT:
            raise InputError(f"{name}: the snapshot is in format {version}; upgrade Nistor")
        return msgspec.json.decode(text, type=Snapshot)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{name}: not a whole snapshot from `nistor snapshot`: {error}") from None
