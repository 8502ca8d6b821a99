"""Lets one bad record of a source cost only itself."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import msgspec

from nistor.errors import SourceError
from nistor.model import BAD_RECORD, Problem, Report

# What reading raises when a record is not of the form that its tool documents.
MALFORMED = (
    msgspec.MsgspecError,
    ValueError,
    TypeError,
    LookupError,
    AttributeError,
    RecursionError,
)


class BadRecords:
    """The records that were left out. What the source last said of them stays, marked stale."""

    def __init__(self, file: str | None = None) -> None:
        self._file = file
        self._problems: list[Problem] = []
        self._unread: list[str] = []

    @contextmanager
    def reading(self, record: str, *prefixes: str) -> Iterator[None]:
        """`prefixes` are of the ids that the record may describe. Without any, it may be all."""
        try:
            yield
        except (SourceError, *MALFORMED) as error:
            self.add(record, error, *prefixes)

    def each[T](self, rows: Iterable[Any], shape: type[T], what: str, *name_keys: str) -> list[T]:
        """The rows that have the shape. A message names any other by one of `name_keys`."""
        records = []
        for number, row in enumerate(rows, 1):
            with self.reading(f"{what} {text_in(row, *name_keys) or f'number {number}'}"):
                records.append(as_record(row, shape))
        return records

    def add(self, record: str, error: Exception, *prefixes: str) -> None:
        self._problems.append(Problem(BAD_RECORD, why_unread(record, error), self._file))
        self._unread += map(_storable, prefixes or ("",))

    def report(self) -> Report:
        return Report(problems=tuple(self._problems), unread=tuple(dict.fromkeys(self._unread)))


def as_record[T](data: Any, shape: type[T]) -> T:
    record = msgspec.convert(data, shape, strict=False)
    msgspec.json.encode(record)  # JSON may hold half a surrogate pair, which cannot be stored
    return record


def storable(report: Report) -> Report:
    """For a report made of unchecked values. Raises if it could not be stored and read back."""
    return msgspec.json.decode(msgspec.json.encode(report), type=Report)


def text_in(record: Any, *keys: str) -> str:
    """The first of these keys that has text, to name a record that may have any form."""
    values = map(record.get, keys) if isinstance(record, dict) else ()
    return next((value for value in values if value and isinstance(value, str)), "")


def why_unread(record: str, error: Exception) -> str:
    is_worded = isinstance(error, SourceError | msgspec.MsgspecError | ValueError)
    cause = str(error) if is_worded else f"it is not in the expected form ({error})"
    return _storable(f"{record[:300]} could not be read: {cause[:300]}")


def _storable(text: str) -> str:
    return text.encode(errors="replace").decode()


def combine(parts: Iterable[Report]) -> Report:
    reports = list(parts)
    return Report(
        assets=tuple({a.id: a for report in reports for a in report.assets}.values()),
        scripts=tuple({s.id: s for report in reports for s in report.scripts}.values()),
        routines=tuple(routine for report in reports for routine in report.routines),
        problems=tuple(dict.fromkeys(p for report in reports for p in report.problems)),
        unread=tuple(dict.fromkeys(prefix for report in reports for prefix in report.unread)),
    )


def unread(error: SourceError, prefix: str) -> Report:
    """Says that the ids under `prefix` could not be looked at."""
    return Report(problems=(Problem("source_error", str(error)),), unread=(prefix,))
