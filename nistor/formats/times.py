"""Reads a time as exports, logs and people write it."""

import re
from datetime import UTC, datetime, timedelta

import dateutil.parser

from nistor.errors import InputError

_SHEET_EPOCH = datetime(1899, 12, 30, tzinfo=UTC)
_PLAIN = re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:[\d.]+")


def parse_time(value: object, name: str | None = None) -> datetime:
    """ISO 8601, or seconds or milliseconds since 1970. Without a zone it is in UTC.

    Errors start with `name`.
    """
    text = str(value).strip().upper().removesuffix("UTC").strip()
    try:
        if _PLAIN.fullmatch(text):  # as nearly all are, and an export has millions
            return datetime.fromisoformat(f"{text}Z")
        # An offset's `+` that was not escaped in an address arrives as a space.
        text = re.sub(r"(:\d\d(?:\.\d+)?) (\d\d:?\d\d)$", r"\1+\2", text)
        if re.fullmatch(r"\d{9,10}(\.\d+)?|\d\.\d+E9", text):
            return datetime.fromtimestamp(float(text), UTC)
        if re.fullmatch(r"\d{13}", text):  # some would pass for a date in the 18th century
            return datetime.fromtimestamp(int(text) / 1000, UTC)
        return in_utc(datetime.fromisoformat(text.replace("/", "-")))
    except ValueError, OverflowError:
        cause = f"{str(value)[:50]!r} is not a time such as 2026-01-31 09:00:00"
        raise InputError(f"{name}: {cause}" if name else cause) from None


def optional_time(value: str | None, name: str) -> datetime | None:
    return None if value is None else parse_time(value, name)


def in_utc(time: datetime) -> datetime:
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)


class AmbiguousDateError(InputError):
    """Either number may be the month."""


class SheetTimes:
    """Reads the times of one file, which a spreadsheet may have written in its own way.

    >>> times = SheetTimes()
    >>> [f"{times.parse(t):%b %d %H}" for t in ("1/31/2026 9:00 PM", "2/1/26 9:00", "46053.5")]
    ['Jan 31 21', 'Feb 01 09', 'Jan 31 12']
    """

    def __init__(self) -> None:
        self._day_first: bool | None = None  # until a date shows it

    def parse(self, value: object) -> datetime:
        try:
            return parse_time(value)
        except InputError as error:
            text = str(value).strip()
            if re.fullmatch(r"[45]\d{4}([.,]\d+)?", text):
                seconds = round(float(text.replace(",", ".")) * 86_400)
                return _SHEET_EPOCH + timedelta(seconds=seconds)
            numbers = re.match(r"(\d\d?)([./-])(\d\d?)\2\d\d(\d\d)?\b", text)
            if not (numbers or re.search(r"[A-Za-z]{3}.*\b\d{4}\b", text)):
                raise
            if numbers:
                first, second = int(numbers[1]), int(numbers[3])
                if max(first, second) > 12 or numbers[2] == ".":
                    self._day_first = second <= 12
                elif self._day_first is None and first != second:
                    raise AmbiguousDateError(str(error)) from None
            try:
                return in_utc(dateutil.parser.parse(text, dayfirst=self._day_first))
            except ValueError, OverflowError:
                raise error from None
