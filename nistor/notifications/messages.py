"""The words of a digest."""

from collections.abc import Callable, Sequence
from typing import NamedTuple
from urllib.parse import quote as quote_url

from nistor.ids import console_path
from nistor.operations.notices import Delivery, NoticeKind

_HEADINGS: dict[NoticeKind, str] = {
    "incident_opened": "Incident opened",
    "incident_extended": "Incident extended",
    "incident_narrowed": "Incident narrowed",
    "incident_resolved": "Incident resolved",
    "incident_deleted": "Incident deleted",
    "check_failed": "Check failed",
    "new_break": "New break",
}
_MAX_TEXT = 300
_LAST_LINE = 100  # room for the count of what is left out


class Message(NamedTuple):
    subject: str
    body: str


def message(
    deliveries: Sequence[Delivery], base_url: str | None, quote: Callable[[str], str], limit: int
) -> Message:
    """Users' text is put on one line and through `quote`. The subject holds none of it."""
    items: list[str] = []
    room = limit - _LAST_LINE
    for delivery in deliveries:
        item = _item(delivery, base_url, quote)
        if items and len(item) > room:
            items.append(f"And {len(deliveries) - len(items):,} more. The console has them all.")
            break
        items.append(item[:room])
        room -= len(item) + 2
    counts = [(name, sum(d.kind == kind for d in deliveries)) for kind, name in _HEADINGS.items()]
    subject = ", ".join(f"{name.lower()}{f' ({n:,})' * (n > 1)}" for name, n in counts if n)
    return Message(f"Nistor: {subject}", "\n\n".join(items))


def _item(delivery: Delivery, base_url: str | None, quote: Callable[[str], str]) -> str:
    lines = [f"{_HEADINGS[delivery.kind]}: {quote(_line(delivery.title))}"]
    if detail := _line(delivery.detail):
        lines.append(quote(detail))
    if delivery.node_ids:
        named = ", ".join(quote(_line(node_id)) for node_id in delivery.node_ids)
        others = delivery.node_count - len(delivery.node_ids)
        lines.append(f"You own or follow: {named}{f' and {others:,} more' if others else ''}")
    if delivery.incident_id and delivery.kind != "incident_deleted":
        path = f"/incidents/{quote_url(delivery.incident_id, safe='')}"
    else:
        path = f"{console_path(delivery.origin)}?tab=impact"
    lines.append(f"{base_url}{path}" if base_url else f"In the console: {path}")
    return "\n".join(lines)


def _line(text: str) -> str:
    line = " ".join("".join(c if c.isprintable() else " " for c in text).split())
    return line if len(line) <= _MAX_TEXT else f"{line[:_MAX_TEXT]}…"
