"""The columns that a FROM clause has in view. A join costs the same however many came before."""

from collections.abc import Iterable, Sequence

from nistor.sql.analysis.values import Record

# Up to this many rows, to look through them all is quicker than to index their names.
_FEW = 8


class ColumnsInView:
    """Rows side by side. The keys of each USING come before all that were there."""

    __slots__ = ("_holders", "_indexed", "_keys", "_open", "_rows", "_without")

    def __init__(self, rows: Iterable[Record] = ()) -> None:
        self._rows: list[Record] = []
        # Places in `_rows`: of the keys of each USING, and of the rows with unknown columns.
        self._keys: list[int] = []
        self._open: list[int] = []
        # The places of the rows that list each name, among the first `_indexed`.
        self._holders: dict[str, list[int]] = {}
        self._indexed = 0
        # For each key, how many of the open rows have given it up already.
        self._without: dict[str, int] = {}
        for row in rows:
            self.add(row)

    def __len__(self) -> int:
        return len(self._rows)

    def in_order(self) -> Sequence[Record]:
        """As `*` gives them."""
        if not self._keys:
            return self._rows
        keys = dict.fromkeys(reversed(self._keys))
        others = (row for place, row in enumerate(self._rows) if place not in keys)
        return [*(self._rows[place] for place in keys), *others]

    def add(self, row: Record) -> None:
        if row.rest:
            self._open.append(len(self._rows))
        self._rows.append(row)

    def add_keys(self, row: Record) -> None:
        self._keys.append(len(self._rows))
        self._rows.append(row)

    def open_rows(self) -> Iterable[Record]:
        return map(self._rows.__getitem__, self._open)

    def may_list(self, key: str) -> Sequence[Record]:
        """Some of the rows, with all that list the name among them."""
        if len(self._rows) <= _FEW:
            return self._rows
        return [self._rows[place] for place in self._places().get(key, ())]

    def remove(self, keys: frozenset[str]) -> None:
        """No row has these columns any more, listed or not."""
        if len(self._rows) <= _FEW:
            places = {
                at for at, row in enumerate(self._rows) if not row.index.keys().isdisjoint(keys)
            }
        else:
            places = {place for key in keys for place in self._places().pop(key, ())}
        places.update(self._open[min(self._without.get(key, 0) for key in keys) :])
        self._without.update(dict.fromkeys(keys, len(self._open)))
        for place in places:
            self._rows[place] = self._rows[place].without(keys)

    def _places(self) -> dict[str, list[int]]:
        for place in range(self._indexed, len(self._rows)):
            for key in self._rows[place].index:
                self._holders.setdefault(key, []).append(place)
        self._indexed = len(self._rows)
        return self._holders
