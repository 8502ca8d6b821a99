"""The filters with which templates put values into words."""

import re
import unicodedata
from datetime import UTC, datetime, timedelta
from urllib.parse import quote

from nistor import ids
from nistor.errors import InputError
from nistor.formats.times import parse_time
from nistor.model import PROCESS_TYPES, REPORT_TYPES

_PARAMETER_LABELS = {
    "as_of": "As of",
    "change": "Change",
    "column_name": "Field",
    "exclude_patterns": "Exclude",
    "max_depth": "Depth",
    "new_name": "To",
    "new_type": "To",
    "q": "Search",
    "since": "Since",
    "to": "To",
}


def number(value: int) -> str:
    return f"{value:,}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def moment(value: datetime) -> str:
    return f"{value.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def bare_time(value: datetime) -> str:
    """As a browser's time field holds it."""
    return value.astimezone(UTC).replace(tzinfo=None).isoformat(timespec="seconds")


def typed_time(text: str | None) -> str:
    """What was typed, for a time field to show again."""
    try:
        return bare_time(parse_time(text)) if text else ""
    except InputError:
        return ""


def segment(text: str) -> str:
    """As one part of a path."""
    return quote(text, safe=":@")


def exact_time(value: datetime, milliseconds_later: int = 0) -> str:
    moved = value.astimezone(UTC) + timedelta(milliseconds=milliseconds_later)
    return moved.replace(tzinfo=None).isoformat(timespec="milliseconds")


def words(name: str) -> str:
    return name.replace("_", " ")


def sentence(text: str) -> str:
    """Only a plain first word gets a capital: an id or a parameter keeps its spelling."""
    return text[0].upper() + text[1:] if re.match(r"[a-z]+ ", text) else text


def label_parameter(message: str) -> str:
    """Replace the parameter name that starts an error message with the label of its control."""
    name, separator, cause = message.partition(": ")
    return _PARAMETER_LABELS.get(name, name) + separator + cause


def family(asset_type: str) -> str:
    """Which icon and colour an asset's type gets."""
    if asset_type in ("table", "view", "materialized_view"):
        return asset_type.rpartition("_")[2]
    if asset_type in PROCESS_TYPES:
        return "process"
    return "report" if asset_type in REPORT_TYPES else "service"


def short_id(node_id: str) -> str:
    """A table without its project."""
    parts = ids.split_table(node_id)
    return ".".join(parts[1:]) if parts else node_id


def place(node_id: str) -> str | None:
    parts = ids.split_table(node_id)
    return parts[1] if parts else None


def last_part(name: str) -> str:
    """What tells a job from its neighbours: a file's name, or its folder's if that says more."""
    parts = re.split(r"[/:]", name.removesuffix(".sql").removesuffix(".sqlx"))
    generic = len(parts) > 1 and parts[-1] in ("query", "view", "script", "init", "main")
    return parts[-2 if generic else -1].rpartition(".")[2] or name


def fitted(text: str, room: float) -> str:
    """Cut in the middle to `room` characters, since names that are alike differ at an end."""
    wide = sum(unicodedata.east_asian_width(character) in "WF" for character in text)
    most = max(3, int(room * len(text) / (len(text) + wide or 1)))
    if len(text) <= most:
        return text
    return f"{text[: most // 2]}…{text[len(text) - (most - 1) // 2 :]}"


def is_web_address(url: str) -> bool:
    return url.lower().startswith(("http://", "https://"))
