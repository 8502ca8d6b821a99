"""A card's columns as a tree of rows."""

from collections.abc import Collection, Iterator, Sequence

from msgspec import Struct

from nistor.answers.lineage.columns import StoredColumn
from nistor.server.console.view import View
from nistor.server.console.wording import counted

_FIRST_ROWS = 20
_UNFOLDED_ROWS = 50
_MAX_LIT = 30


class Row(Struct):
    path: str
    label: str
    level: int
    column: StoredColumn | None = None  # a struct has none
    leaves: int = 0
    lit: bool = False
    pinned: bool = False  # drawn even if its card is shut, or it is far down
    is_open: bool = False
    href: str = ""
    toggle: str = ""
    fields: dict[str, Row] = {}

    @property
    def type(self) -> str:
        return self.column.type if self.column else counted(self.leaves, "field")


def rows_of(
    node_id: str,
    columns: Sequence[StoredColumn],
    lit: Collection[str],
    linked: Collection[str],
    view: View,
    is_open: bool,
) -> tuple[list[Row], int]:
    """The rows to draw, and how many columns none of them stands for.

    A card that is shut still shows its columns on the lit path, and those that the ERD links.
    """
    lit = set([column.name for column in columns if column.name in lit][:_MAX_LIT])
    roots = _tree(columns, lit, lit.union(linked))
    few = len(columns) <= _FIRST_ROWS

    def visible(rows: dict[str, Row]) -> Iterator[Row]:
        for row in (row for row in rows.values() if is_open or row.pinned):
            row.is_open = view.is_open(f"{node_id}#{row.path}", few or row.pinned)
            yield row
            if row.is_open:
                yield from visible(row.fields)

    most = _FIRST_ROWS + _UNFOLDED_ROWS * view.more.count(f"columns:{node_id}")
    # The fields of a struct that was opened by hand never push the other rows out.
    extra = len(columns) if few else 0
    rows: list[Row] = []
    for row in visible(roots):
        if len(rows) < most + extra or row.pinned:
            rows.append(row)
            if f"{node_id}#{row.path}" in view.open:
                extra += min(len(row.fields), _UNFOLDED_ROWS)
    covered = sum(row.leaves for row in rows if row.column or not row.is_open)
    return rows, len(columns) - covered


def _tree(columns: Sequence[StoredColumn], lit: set[str], pinned: set[str]) -> dict[str, Row]:
    roots: dict[str, Row] = {}
    for column in columns:
        parts, siblings = column.name.split("."), roots
        for level, part in enumerate(parts):
            # A table known only from its readers can have one path as a leaf and as a struct.
            key = part if level == len(parts) - 1 else f"{part}."
            row = siblings.setdefault(key, Row(".".join(parts[: level + 1]), part, level))
            row.leaves += 1
            row.lit |= column.name in lit
            row.pinned |= column.name in pinned
            siblings = row.fields
        row.column = column
    return roots
