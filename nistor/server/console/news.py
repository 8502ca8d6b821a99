"""The message that the person on call copies and sends."""

from collections.abc import Sequence

from msgspec import Struct

from nistor.answers.impact.people import Person

_MAX_NODES = 25


class News(Struct, frozen=True):
    headline: str
    url: str
    is_partial: bool

    def to(self, people: Sequence[Person]) -> str:
        node_ids = list(dict.fromkeys(node_id for person in people for node_id in person.node_ids))
        lines = [
            f"To: {', '.join(person.name for person in people)}",
            self.headline,
            "You own or subscribe to these, which may be affected:",
            *(f"- {node_id}" for node_id in node_ids[:_MAX_NODES]),
        ]
        if len(node_ids) > _MAX_NODES:
            lines.append(f"- and {len(node_ids) - _MAX_NODES:,} more")
        if self.is_partial:
            lines.append("This list may be incomplete.")
        return "\n".join([*lines, f"Details: {self.url}"])
