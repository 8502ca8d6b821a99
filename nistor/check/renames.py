"""Spots a change that looks like a rename, and has left readers behind."""

import shlex
from collections.abc import Iterator, Sequence

from msgspec import Struct

from nistor.check.changes import ChangedAsset
from nistor.estate.estate import Estate
from nistor.estate.schemas import bare
from nistor.impact.verdicts import NodeVerdict
from nistor.model import TableSchema
from nistor.sql.types import UNKNOWN, leaves


class LikelyRename(Struct, frozen=True):
    table: str
    column: str
    new_name: str
    command: str  # which finishes it


def likely_renames(
    old: Estate, new: Estate, changes: Sequence[ChangedAsset], verdicts: Sequence[NodeVerdict]
) -> list[LikelyRename]:
    causes = (node for node in verdicts if node.verdict == "fails" and not node.inherited)
    missed = {part for n in causes for e in n.evidence for part in bare(e.subject or "").split(".")}
    found = {
        change.id: {*_renamed(change, old.schema(change.id), new.schema(change.id))}
        for change in changes
        if change.removed_columns and change.added_columns
    }

    def is_inherited(table: str, name: str) -> bool:
        """A star passes a new name on, and the rename is that of the table behind it."""
        script = new.maker(table)
        if script is None or new.scripts[script] != old.scripts.get(script):
            return False
        read = {each for _, step in new.outlines([script]) for each in step.reads} - {table}
        return any(name == other for each in read for _, other in found.get(each, ()))

    return [
        LikelyRename(table, path, name, shlex.join(["nistor", "rename", table, path, name]))
        for table, pairs in found.items()
        for path, name in sorted(pairs)
        if path.rpartition(".")[2].lower() in missed and not is_inherited(table, name)
    ]


def _renamed(
    change: ChangedAsset, before: TableSchema | None, after: TableSchema | None
) -> Iterator[tuple[str, str]]:
    """Pairs what goes with what comes, in order. One word of the path differs, and no type."""
    was, now = (dict(leaves(schema.columns if schema else ())) for schema in (before, after))
    gone = [path for path in was if path in change.removed_columns]
    come = [path for path in now if path in change.added_columns]
    for path in gone:
        ours = path.replace("[]", "").split(".")
        for other in come:
            theirs = other.replace("[]", "").split(".")
            differ = [
                at for at, pair in enumerate(zip(ours, theirs, strict=False)) if len({*pair}) > 1
            ]
            is_alike = len({was[path], now[other]} - {UNKNOWN}) < 2 and len(ours) == len(theirs)
            if is_alike and len(differ) == 1:
                come.remove(other)
                yield ".".join(ours[: differ[0] + 1]), theirs[differ[0]]
                break
