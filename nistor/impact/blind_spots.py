"""Why an impact answer may be missing something."""

from collections.abc import Iterable
from datetime import datetime
from typing import Literal

from msgspec import Struct

from nistor.estate.facts import Health
from nistor.model import Problem


class BlindSpot(Struct, frozen=True, omit_defaults=True):
    kind: Literal[
        "unread_sql",
        "stale_source",
        "depth_limit",
        "size_limit",
        "server_away",
        "unknown_table",
        "before_history",
        "query_history",
    ]
    message: str
    node_id: str | None = None
    source: str | None = None
    code: str | None = None
    file: str | None = None
    line: int | None = None

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}" if self.file and self.line else self.file
        return ": ".join(filter(None, (place or self.node_id or self.source, self.message)))


def unread(node_id: str | None, problems: Iterable[Problem]) -> list[BlindSpot]:
    return [
        BlindSpot("unread_sql", p.message, node_id=node_id, code=p.code, file=p.file, line=p.line)
        for p in problems
    ]


def everywhere(health: Health) -> list[BlindSpot]:
    """These may hide a consumer of anything, so every answer has them."""
    spots = []
    for stale in health.stale_sources:
        last = f"{stale.last_success:%Y-%m-%d %H:%M} UTC" if stale.last_success else "never"
        message = f"{stale.reason} (last read whole: {last})"
        spots.append(BlindSpot("stale_source", message, source=stale.source))
    return spots + unread(None, health.unplaced)


def before_history(begins: datetime) -> BlindSpot:
    message = f"the history begins at {begins:%Y-%m-%d %H:%M} UTC; earlier changes are not known"
    return BlindSpot("before_history", message)


def cut_by_depth(max_depth: int | None) -> BlindSpot:
    return BlindSpot("depth_limit", f"more nodes lie beyond max_depth {max_depth}")


def cut_by_size(shown: int, total: int) -> BlindSpot:
    return BlindSpot("size_limit", f"only the nearest {shown:,} of {total:,} nodes are listed")
