"""Views that come to read themselves, which BigQuery cannot expand."""

from collections.abc import Collection, Iterator

from nistor.estate.estate import Estate
from nistor.estate.steps import VIEW_KINDS
from nistor.impact.verdicts import Evidence


def new_view_cycles(
    old: Estate, new: Estate, edited: Collection[str]
) -> Iterator[tuple[str, Evidence]]:
    """Each edited view that is now in a cycle, and was not."""
    was, now = _reads_of_views(old), _reads_of_views(new)
    for script, step in new.outlines():
        view = step.target
        if view in edited and (way := _way_back(now, view)) and not _way_back(was, view):
            message = f"it reads {way}, which leads back to it through views alone"
            yield step.node, Evidence.at_table(script, message, way)


def _reads_of_views(estate: Estate) -> dict[str, tuple[str, ...]]:
    """Where several scripts make one view, the order in which they run is not known."""
    makers: dict[str, list[tuple[str, ...]]] = {}
    for script, step in estate.outlines():
        # A script's reads are also those of its other statements, such as a condition's.
        is_plain = step.kind in VIEW_KINDS and ";" not in script.sql.strip().rstrip(";")
        makers.setdefault(step.target, []).append(step.reads if is_plain else ())
    return {view: reads[0] for view, reads in makers.items() if len(reads) == 1 and "{" not in view}


def _way_back(reads: dict[str, tuple[str, ...]], view: str) -> str | None:
    """The table among those that the view reads from which it is reached again."""
    seen: set[str] = set()
    for first in reads.get(view, ()):
        pending = [first]
        while pending:
            if (name := pending.pop()) == view:
                return first
            if name not in seen:
                seen.add(name)
                pending += reads.get(name, ())
    return None
