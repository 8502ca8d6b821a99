"""Relations, and the names that a query can see."""

from collections.abc import Callable, MutableMapping, Sequence
from typing import cast

from msgspec import Struct
from msgspec.structs import replace

from nistor.sql.analysis.columns_in_view import ColumnsInView
from nistor.sql.analysis.flow import computed, is_constant, with_sides
from nistor.sql.analysis.values import (
    AMBIGUOUS,
    NOTHING,
    UNTRACED,
    Record,
    Rest,
    Scalar,
    Side,
    Value,
    inside,
    settled,
    union,
)
from nistor.sql.syntax.nodes import Window
from nistor.sql.types import UNKNOWN


class Relation(Struct):
    """The rows of a table or query."""

    row: Value
    # A value table's rows are single values, as after SELECT AS STRUCT.
    is_value_table: bool = False
    # What decides which rows there are, and what only sorts them.
    sides: frozenset[Side] = NOTHING
    ordering: frozenset[Side] = NOTHING
    # Where each column is made in the text, if that is known.
    positions: Sequence[int] = ()
    # Some of its columns may still be literals, which coerce in a set operation or an INSERT.
    has_literals: bool = False

    def settled(self) -> Relation:
        """As the queries that read it see it."""
        return (
            replace(self, row=settled(self.row), has_literals=False) if self.has_literals else self
        )

    @property
    def columns(self) -> Record:
        row = self.row
        if isinstance(row, Record):
            return row
        if isinstance(row, Scalar) and row.type == UNKNOWN and row.loose:
            return Record((), (), Rest(row))
        return Record([""], [row])


def as_value(relation: Relation) -> Value:
    """What a subquery gives where a value is due. Its filters become the value's own."""
    value = relation.settled().row
    if not relation.is_value_table and isinstance(value, Record):
        value = value.values[0] if len(value.values) == 1 else computed(UNKNOWN, [value])
    return with_sides(value, union((relation.sides, relation.ordering)))


class Found(Struct):
    value: Value
    # How it was found: `known`, `ambiguous`, `assumed` of the one unknown table, or `uncertain`.
    how: str = "known"
    # The scope whose FROM clause has it, and whether it is a range variable there.
    scope: Scope | None = None
    is_range: bool = False
    name: str | None = ""  # as the row that has it spells it; None if that does not list it


WHOLE_ROW = ("*",)


class Use(Struct, frozen=True, gc=False):
    """A column of a FROM clause, with any fields, in lower case. `table` is its range variable."""

    table: str | None
    path: tuple[str, ...]

    def holds(self, other: Use) -> bool:
        # A bare name is not ambiguous, so it is the column of any table that has it.
        is_same_table = self.table == other.table or None in (self.table, other.table)
        return is_same_table and WHOLE_ROW != self.path == other.path[: len(self.path)]


class Uses(Struct):
    """What a select list and the clauses after it read, each by the `id` of its node."""

    names: dict[int, Use] = {}
    aggregates: set[int] = set()
    windows: int = 0
    # These may be aggregates.
    unknown_calls: set[int] = set()

    def count(self) -> int:
        """How many calls of aggregate and window functions there have been."""
        return len(self.aggregates) + self.windows


class Scope:
    """The FROM clause of one query, inside those of the queries around it."""

    __slots__ = (
        "_sides",
        "aliases",
        "columns",
        "ctes",
        "is_joined",
        "loose_ranges",
        "ordering",
        "parent",
        "ranges",
        "tables",
        "uses",
        "value_tables",
        "windows",
    )

    def __init__(self, parent: Scope | None = None) -> None:
        self.parent = parent
        # It is the right side of a join, whose left side is its parent.
        self.is_joined = False
        self.columns = ColumnsInView()
        # Range variables, which come before columns of the same name.
        self.ranges: dict[str, Value] = {}
        # The names that a quoted `project.dataset.table` may go by, which come after columns.
        self.loose_ranges: MutableMapping[str, Value] = {}
        # The permanent tables in the FROM clause, with their aliases.
        self.tables: list[tuple[str, str]] = []
        # The select list, for the clauses that can see it.
        self.aliases: Record | None = None
        self.uses: Uses | None = None
        # The range variables that are single values, as after UNNEST, and not rows of columns.
        self.value_tables: set[str] = set()
        self.ctes: dict[str, Relation] | None = None
        self.windows: dict[str, Window] | None = None
        self._sides: list[frozenset[Side]] = []
        self.ordering: frozenset[Side] = NOTHING

    @property
    def parts(self) -> Sequence[Record]:
        """The columns in view, in the order of `*`."""
        return self.columns.in_order()

    @parts.setter
    def parts(self, rows: Sequence[Record]) -> None:
        self.columns = ColumnsInView(rows)

    @property
    def sides(self) -> frozenset[Side]:
        self._sides = [union(self._sides)]
        return self._sides[0]

    def add(self, relation: Relation, alias: str | None) -> None:
        row = relation.settled().row
        if isinstance(row, Record):
            self.columns.add(row)
        elif isinstance(row, Scalar) and row.type == UNKNOWN:
            # It may be a struct. A parameter with an alias seldom is, so `*` shows that name too.
            names = [alias] if alias and is_constant(row) else []
            is_bare = relation.is_value_table and not alias and not is_constant(row)
            rest = Rest(row, before=len(names), is_bare_element=is_bare)
            self.columns.add(Record(names, [row] * len(names), rest))
        else:
            self.columns.add(Record([alias or ""], [row]))
        if alias:
            self.ranges[alias.lower()] = row
            if relation.is_value_table:
                self.value_tables.add(alias.lower())
        self.restrict(relation.sides)
        if relation.ordering:
            self.ordering |= relation.ordering

    def restrict(self, sides: frozenset[Side]) -> None:
        if sides:
            self._sides.append(sides)

    def absorb(self, other: Scope) -> None:
        for part in other.parts:
            self.columns.add(part)
        self.ranges.update(other.ranges)
        self.loose_ranges.update(other.loose_ranges)
        self.tables += other.tables
        self.value_tables |= other.value_tables
        self._sides += other._sides
        if not other.ordering <= self.ordering:
            self.ordering |= other.ordering

    def replace_values(self, change: Callable[[Value], Value]) -> None:
        """`change` keeps shapes. A row that is in view twice is changed once."""
        changed = {
            id(v): v for v in (*self.parts, *self.ranges.values(), *self.loose_ranges.values())
        }
        changed = {key: change(value) for key, value in changed.items()}
        self.parts = [cast(Record, changed[id(part)]) for part in self.parts]
        for ranges in (self.ranges, self.loose_ranges):
            ranges.update({name: changed[id(value)] for name, value in ranges.items()})

    def cte(self, key: str) -> Relation | None:
        scope: Scope | None = self
        while scope is not None:
            if scope.ctes and key in scope.ctes:
                return scope.ctes[key]
            scope = scope.parent
        return None

    def column(self, key: str) -> Found | None:
        """The column of this FROM clause that is known to have the name."""
        found = None
        for part in self.columns.may_list(key):
            position = part.index.get(key)
            if position is not None:
                if found is not None or position == AMBIGUOUS:
                    return Found(UNTRACED, "ambiguous")
                found = Found(part.values[position], "known", self, False, part.names[position])
        return found

    def candidates(self, key: str) -> list[Scalar]:
        """The rows of this FROM clause that may have the column, although none is known to."""
        rows = self.columns.open_rows()
        return [part.rest.row for part in rows if part.rest and key not in part.rest.excluded]

    def bare_elements(self) -> list[Scalar]:
        rows = self.columns.open_rows()
        return [part.rest.row for part in rows if part.rest and part.rest.is_bare_element]


def binding(scope: Scope, values: dict[str, Value]) -> Scope:
    """The scope inside a lambda or a WITH expression."""
    inner = Scope(scope)
    inner.ranges = {name.lower(): value for name, value in values.items()}
    inner.windows = scope.windows
    return inner


def assume(candidates: Sequence[Scalar], name: str, beside_tables: bool = True) -> Found:
    """Finds a name in the rows that may have it, which is certain only if there is just one."""
    if len(candidates) > 1:
        candidates = [row for row in candidates if not is_constant(row)] or candidates[:1]
    first, *others = candidates
    # A name that falls to a parameter more likely is a column that its table has lost.
    is_opaque = not first.inputs and (first.gap or beside_tables)
    if is_opaque or (others and any(other.inputs != first.inputs for other in others)):
        return Found(UNTRACED, "uncertain")
    return Found(inside(first, name), "assumed", name=None)
