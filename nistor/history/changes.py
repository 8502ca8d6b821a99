"""What a change is, and how the changes of one generation are stored."""

import zlib
from collections import defaultdict
from collections.abc import Iterable
from typing import Literal

import msgspec
from msgspec import Struct, structs

from nistor.history.git import Commit
from nistor.history.versions import pack
from nistor.store.database import Row

Kind = Literal[
    "added",
    "removed",
    "type_changed",
    "column_added",
    "column_dropped",
    "column_retyped",
    "expression_changed",
    "rows_changed",
    "inputs_changed",
]


class Change(Struct, frozen=True, kw_only=True):
    """It is stored, so give a new field a default."""

    node_id: str
    kind: Kind
    column_name: str | None = None
    before: str | None = None
    after: str | None = None
    # The job that writes the node, if the change is in that job.
    via: str | None = None
    file: str | None = None
    line: int | None = None
    # Whether it can have changed which rows the node holds.
    affects_rows: bool = False
    # The commits that may have made it, newest first, and whether an uncommitted edit may have.
    commits: tuple[Commit, ...] = ()
    uncommitted: bool = False
    # If there are several of these edits: each made a part of it. Otherwise any one may have.
    joint: bool = False
    diff: str | None = None  # of the SQL, in unified form


class _Stored(Struct):
    """The changes that one job or view made to one node share their diff."""

    diff: str | None
    changes: list[Change]


def change_rows(generation: int, changes: Iterable[Change]) -> list[Row]:
    """For `history/add`."""
    groups: dict[tuple[str, str | None, str | None], list[Change]] = defaultdict(list)
    for change in changes:
        groups[change.node_id, change.via, change.diff].append(structs.replace(change, diff=None))
    return [
        {
            "label": "PastChange",
            "properties": {
                "generation": generation,
                "node": node,
                "via": via,
                "data": pack(_Stored(diff, listed)),
            },
        }
        for (node, via, diff), listed in groups.items()
    ]


def unpack_changes(data: bytes) -> list[Change]:
    stored = msgspec.json.decode(zlib.decompress(data), type=_Stored)
    return [structs.replace(change, diff=stored.diff) for change in stored.changes]
