"""Takes in audit log entries: one, an array of them, or one in a Pub/Sub push."""

import asyncio
import base64
import json
import logging
import re
from datetime import datetime
from typing import Any

from msgspec import Struct

from nistor.errors import InputError
from nistor.formats.jobs import listed
from nistor.formats.times import parse_time
from nistor.ledger.audit import read_entry, table_in
from nistor.ledger.batcher import Batcher
from nistor.ledger.store import note_gaps, record_all, record_each
from nistor.ledger.writes import Sighting
from nistor.store.database import Database
from nistor.text import decode, printable

log = logging.getLogger(__name__)

_SMALL_BYTES = 20_000  # takes less time to read than to hand to a thread
_FEW = 10  # more entries fill a transaction of their own, and hold up no other request
_DESTINATION = re.compile(r'"destinationTable": ("(?:[^"\\]|\\.)*")')
_RESOURCE = re.compile(r'"resourceName": ("(?:[^"\\]|\\.)*")')


class Receipt(Struct, frozen=True):
    recorded: int  # entries that tell of a write, be it known already
    new_writes: int
    ignored: int
    unreadable: str | None = None


class _Delivery(Struct):
    sightings: list[Sighting] = []
    ignored: int = 0
    gaps: list[tuple[str | None, datetime | None]] = []
    unreadable: str | None = None
    refused: bool = False


class Inbox:
    """Concurrent small deliveries share a commit. Nothing waits here once it is acknowledged."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._commits: Batcher[list[Sighting], int] = Batcher(
            lambda deliveries: database.writing(lambda tx: record_each(tx, deliveries))
        )

    async def receive(self, body: bytes, pushed: bool = False) -> Receipt:
        """Returns once all is stored. An entry that cannot be read costs only itself. If nothing
        can be, the caller gets the error, but for Pub/Sub, which would send it again for a week."""
        is_small = len(body) < _SMALL_BYTES
        found = _read(body, pushed) if is_small else await asyncio.to_thread(_read, body, pushed)
        if found.gaps:
            await asyncio.to_thread(note_gaps, self._database, found.gaps)
        if found.unreadable and found.refused:
            raise InputError(found.unreadable)
        if found.unreadable:
            log.warning("Ledger events were dropped: %s", found.unreadable)
        if len(found.sightings) > _FEW:
            new = await asyncio.to_thread(record_all, self._database, found.sightings)
        else:
            new = await self._commits.submit(found.sightings) if found.sightings else 0
        return Receipt(len(found.sightings), new, found.ignored, found.unreadable)


def _read(body: bytes, pushed: bool) -> _Delivery:
    try:
        data = _json(body, "the body")
        if isinstance(data, dict) and "message" in data and "protoPayload" not in data:
            pushed = True
            data = _json(_unwrapped(data["message"]), "message.data")
    except InputError as error:
        return _Delivery(ignored=1, unreadable=str(error), refused=not pushed)
    entries = data if isinstance(data, list) else [data]
    found, faults = _Delivery(), []
    for number, entry in enumerate(entries, 1):
        try:
            found.sightings += filter(None, [read_entry(entry)])
        except InputError as error:
            faults.append(f"entry {number}: {error}" if isinstance(data, list) else str(error))
            found.gaps.append(_gap(entry))
    found.ignored = len(entries) - len(found.sightings)
    found.unreadable = listed(faults)
    found.refused = len(faults) == len(entries) and not pushed
    return found


def _gap(entry: Any) -> tuple[str | None, datetime | None]:
    """The table and the time of an entry that cannot be read, as far as its text shows them."""
    text = json.dumps(entry)
    named = _DESTINATION.search(text) or _RESOURCE.search(text)
    table = table_in(printable(json.loads(named[1]))) if named else None
    try:
        return table, parse_time(entry["timestamp"])
    except InputError, KeyError, TypeError:
        return table, None


def _unwrapped(message: Any) -> bytes:
    try:
        # Either alphabet, with or without padding, as JSON for protocol buffers allows.
        return base64.urlsafe_b64decode(message["data"] + "==")
    except KeyError, TypeError, ValueError:
        raise InputError("message.data is missing, or is not base64") from None


def _json(data: bytes, name: str) -> Any:
    text = decode(data, name)
    try:
        # The standard parser takes a broken escape, which then costs only its own entry.
        return json.loads(text)
    except ValueError as error:
        raise InputError(f"{name}: {error}") from None
    except RecursionError:
        raise InputError(f"{name} is nested too deeply") from None
