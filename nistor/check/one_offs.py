"""Counts the one-off queries that a change would have broken. They never stop a merge."""

from collections.abc import Iterable

from nistor.check.changes import ChangedAsset
from nistor.estate.estate import Estate
from nistor.estate.queries import one_offs
from nistor.estate.readings import reading_of
from nistor.estate.steps import VIEW_KINDS
from nistor.impact.verdicts import NodeVerdict


def count_one_offs(
    before: Estate, changes: Iterable[ChangedAsset], verdicts: Iterable[NodeVerdict]
) -> int:
    """Those that may use a column that goes or is retyped, or a table that goes or fails."""
    lost: dict[str, set[str] | None] = {}  # None stands for the whole table
    for view in (node for node in verdicts if node.type in VIEW_KINDS):
        lost[view.id] = None if view.verdict in ("fails", "blocked") else set(view.columns)
    for asset in changes:
        paths = {*asset.removed_columns, *asset.retyped_columns}
        lost[asset.id] = None if asset.change == "removed" else paths
    canonical, count = before.registry.names.canonical, 0
    for query in one_offs(before):
        if any(canonical(table) in lost for table in query.script.depends_on):
            read = reading_of(query.script, before).tables
            count += any(
                paths is None
                or (paths and (not read[table].is_whole or paths & {*read[table].columns}))
                for table, paths in lost.items()
                if table in read
            )
    return count
