"""Verdicts for a BI tool's nodes, whose fields run apart: a field stops only what uses it."""

from collections.abc import Collection, Iterable, Iterator

from msgspec.structs import replace

from nistor.impact.verdicts import Evidence
from nistor.model import Script

# The names of some of a node's fields. None stands for the whole node.
Fields = frozenset[str] | None

_HOW = {"where": "filters on", "order_by": "sorts by", "join": "needs"}


def named_in(evidence: Iterable[Evidence]) -> Fields:
    found: set[str] = set()
    for each in evidence:
        if not each.fields:
            return None
        found.update(each.fields)
    return frozenset(found)


def uses_of(
    reader: Script,
    source: str,
    fields: Collection[str] | None,
    fate: str,
    clause: str | None = None,
) -> Iterator[Evidence]:
    """Where the reader's fields use these fields of the source, in `clause` or in any."""
    wanted = None if fields is None else {name.lower() for name in fields}
    users: dict[Evidence, list[str]] = {}
    for field in reader.fields:
        for use in field.uses:
            is_meant = use.asset == source and (wanted is None or use.field.lower() in wanted)
            if is_meant and clause in (None, use.clause):
                user = f'the tile "{field.tile}"' if field.tile else field.name
                how = _HOW.get(use.clause, "uses")
                message = f"{user} {how} {use.field} of {source}, which {fate}"
                evidence = Evidence.in_file(reader, message, use.line, use.clause, use.field)
                users.setdefault(evidence, []).append(field.name)
    return (replace(evidence, fields=tuple(names)) for evidence, names in users.items())
