"""Finds the tiles that a change puts on a BI tool's field which was failing already."""

from collections.abc import Iterator
from functools import cache

from msgspec.structs import replace

from nistor.estate.estate import Estate
from nistor.impact import fields
from nistor.impact.outcome import new_faults
from nistor.impact.verdicts import Evidence
from nistor.sql.result import FAULTS, Diagnostic


def tiles_on_broken_fields(old: Estate, new: Estate) -> Iterator[tuple[str, Evidence]]:
    """An old fault stops no change, but the tile is new and will not run."""
    edited = [s for s in new.scripts.values() if s.fields and s != old.scripts.get(s.id)]
    replaced = (s for s in old.scripts.values() if s.fields and s != new.scripts.get(s.id))
    # Without ids, which change when a file is moved.
    known = {(f.tile, use.field) for script in replaced for f in script.fields for use in f.uses}

    @cache
    def broken(node: str) -> fields.Fields:
        faults = _faults(new, node)
        fresh = new_faults(_faults(old, node), faults)
        lasting = (each for each in faults if each not in fresh)
        return fields.named_in(Evidence.at(new.scripts[node], d.message, d.line) for d in lasting)

    for script in edited:
        added = tuple(
            replace(f, uses=tuple(use for use in f.uses if (f.tile, use.field) not in known))
            for f in script.fields
            if f.tile
        )
        for source in sorted({use.asset for field in added for use in field.uses}):
            tiles = replace(script, fields=added)
            for found in fields.uses_of(tiles, source, broken(source), "fails already"):
                yield script.id, found


def _faults(estate: Estate, node: str) -> list[Diagnostic]:
    is_by_field = node in estate.scripts and estate.scripts[node].by_field
    steps = estate.detail(node).steps if is_by_field else ()
    return [each for step in steps for each in step.diagnostics if each.code in FAULTS]
