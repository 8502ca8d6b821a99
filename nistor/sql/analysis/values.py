"""What the engine knows of a value: its shape, and where each of its leaves comes from.

Values never change once made, so tables, CTEs and threads share them freely.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import lru_cache
from operator import attrgetter
from typing import Any, ClassVar

from msgspec import Struct
from msgspec.structs import replace

from nistor.sql.limits import MAX_LEAVES, MAX_TYPE_DEPTH, exceeded
from nistor.sql.result import Input
from nistor.sql.types import NULL_TYPE, UNKNOWN, ArrayType, StructType, Type, field_name

# A table and a path in it. The path "" is the whole row of a table whose columns are not known.
Place = tuple[str, str]
# A table, a path, and the clause that reads it.
Side = tuple[str, str, str]

NOTHING: frozenset[Any] = frozenset()
AMBIGUOUS = -1
# The table of a side input that is no column, but a mark that `fingerprints` follows.
MARK = ""

_MAX_PATH = 30
_size, _depth = attrgetter("size"), attrgetter("depth")


class Scalar(Struct, frozen=True, gc=False):
    """A leaf. One of UNKNOWN type may really be a struct or an array."""

    type: str
    inputs: frozenset[Input] = NOTHING
    sides: frozenset[Side] = NOTHING
    # None once it has been through anything but a wrapper, so that it is no copy.
    wrappers: frozenset[str] | None = None
    # It has inputs that could not be traced.
    gap: bool = False
    # The table columns that naming this value refers to.
    origins: frozenset[Place] = NOTHING
    # Inputs from unknown tables that have this value's shape, so `x.f` traces to their `f`.
    loose: frozenset[Place] = NOTHING
    expression: str | None = None
    # Literals coerce more freely than columns do.
    literal: bool = False
    # While it is a literal: the text of a string, or the name of a query parameter.
    constant: str | None = None

    size: ClassVar[int] = 1
    depth: ClassVar[int] = 0


class Rest(Struct, frozen=True):
    """The columns of a row that are not known, as after `SELECT *` on an unknown table."""

    # Stands for the whole row that they come from.
    row: Scalar
    # Names, in lower case, that are known not to be among them.
    excluded: frozenset[str] = NOTHING
    # How many known columns are certain to come before them, and after them.
    before: int = 0
    after: int = 0
    # The row is an element of an array that UNNEST gave no alias.
    is_bare_element: bool = False


class Record:
    """A struct or a row. A field without a name has ""."""

    __slots__ = ("_index", "depth", "names", "origins", "rest", "size", "values")

    def __init__(
        self,
        names: Sequence[str],
        values: Sequence[Value],
        rest: Rest | None = None,
        origins: frozenset[Place] = NOTHING,
    ) -> None:
        self.names = names
        self.values = values
        self.rest = rest
        self.origins = origins
        self.size: int = sum(map(_size, values))
        self.depth: int = 1 + max(map(_depth, values)) if values else 1
        self._index: dict[str, int] | None = None
        if self.size > MAX_LEAVES:
            raise exceeded("fields in one row", MAX_LEAVES)
        if self.depth > MAX_TYPE_DEPTH:
            raise exceeded("levels in one type", MAX_TYPE_DEPTH)

    @property
    def index(self) -> dict[str, int]:
        """Positions by name in lower case; AMBIGUOUS for a name that two fields have."""
        if self._index is None:
            keys = list(map(str.lower, self.names))
            index = dict(zip(keys, range(len(keys)), strict=True))
            if len(index) < len(keys):
                for position, key in enumerate(keys):
                    if index[key] != position:
                        index[key] = AMBIGUOUS
            index.pop("", None)
            self._index = index
        return self._index

    def with_values(self, values: Sequence[Value], rest: Rest | None) -> Record:
        changed = Record(self.names, values, rest, self.origins)
        changed._index = self._index
        return changed

    def may_have(self, key: str) -> bool:
        return self.rest is not None and key not in self.rest.excluded

    def get(self, name: str) -> Value | None:
        key = name.lower()
        position = self.index.get(key)
        if position is not None:
            return UNTRACED if position == AMBIGUOUS else self.values[position]
        return inside(self.rest.row, name) if self.rest and self.may_have(key) else None

    def spelling(self, name: str) -> str | None:
        """The name as the row has it; None if the row does not list it."""
        key = name.lower()
        if (position := self.index.get(key)) == AMBIGUOUS:
            return next(each for each in self.names if each.lower() == key)
        return None if position is None else self.names[position]

    def without(self, keys: frozenset[str]) -> Record:
        kept = [i for i, name in enumerate(self.names) if name.lower() not in keys]
        rest = self.rest
        if rest is not None:
            first_after = len(self.names) - rest.after
            before, after = sum(i < rest.before for i in kept), sum(i >= first_after for i in kept)
            rest = Rest(rest.row, rest.excluded | keys, before, after)
        names, values = [self.names[i] for i in kept], [self.values[i] for i in kept]
        return Record(names, values, rest, self.origins)


class Array:
    __slots__ = ("depth", "element", "origins", "size")

    def __init__(self, element: Value, origins: frozenset[Place] = NOTHING) -> None:
        self.element = element
        self.origins = origins
        self.size: int = element.size
        self.depth: int = element.depth + 1
        if self.depth > MAX_TYPE_DEPTH:
            raise exceeded("levels in one type", MAX_TYPE_DEPTH)


Value = Scalar | Record | Array

UNTRACED = Scalar(UNKNOWN, gap=True)
NULL = Scalar(NULL_TYPE, literal=True)


def source(table: str, path: str, type_: Type) -> Value:
    """A table's column, as it is stored."""
    place = frozenset(((table, path),))
    if isinstance(type_, str):
        inputs = frozenset((Input(table, path),))
        return Scalar(
            type_.partition("(")[0], inputs, NOTHING, NOTHING, False, place, NOTHING, path
        )
    if isinstance(type_, ArrayType):
        return Array(source(table, f"{path}[]", type_.element), place)
    names = [field_name(name, position) for position, (name, _) in enumerate(type_.fields)]
    values = [
        source(table, f"{path}.{name}", inner)
        for name, (_, inner) in zip(names, type_.fields, strict=True)
    ]
    return Record(names, values, None, place)


def unknown_row(table: str) -> Scalar:
    place = frozenset(((table, ""),))
    return Scalar(UNKNOWN, frozenset((Input(table, ""),)), NOTHING, NOTHING, False, place, place)


@lru_cache(maxsize=4096)
def inside(value: Scalar, name: str | None) -> Scalar:
    """A field of a value whose shape is not known or, without a name, one of its elements."""
    name = name and str(name)  # the result is shared, so it must hold no `Tracked` name
    moved: dict[Place, Place] = {}
    for table, path in value.loose:
        # A longer path than BigQuery's tables can have is one into JSON, which is a leaf.
        if path.count(".") + path.count("[") <= _MAX_PATH:
            inner = f"{path}[]" if name is None else f"{path}.{name}" if path else name
            moved[table, path] = table, inner
    if not moved:
        return replace(value, wrappers=None, loose=NOTHING, expression=None, literal=False)
    inputs = [Input(*place) for place in moved.values()]
    if len(value.inputs) > len(moved):
        inputs += [i for i in value.inputs if not i.holds_value or (i.table, i.path) not in moved]
    origins = loose = frozenset(moved.values())
    if value.origins != value.loose:
        origins = frozenset([moved.get(place, place) for place in value.origins])
    expression = value.expression if value.wrappers is None else min(loose)[1]
    return Scalar(
        UNKNOWN,
        frozenset(inputs),
        value.sides,
        value.wrappers,
        value.gap,
        origins,
        loose,
        expression,
    )


def size_of(values: Iterable[Value]) -> int:
    return sum(map(_size, values))


def scalars(value: Value) -> list[Scalar]:
    """Every leaf, and what stands for the unknown columns of any open row."""
    if type(value) is Scalar:
        return [value]
    found: list[Scalar] = []
    pending: list[Value] = [value]
    for each in pending:
        if isinstance(each, Scalar):
            found.append(each)
        elif isinstance(each, Array):
            pending.append(each.element)
        else:
            pending += each.values
            if each.rest:
                found.append(each.rest.row)
    return found


def map_leaves(value: Value, change: Callable[[Scalar], Scalar]) -> Value:
    if isinstance(value, Scalar):
        return change(value)
    if isinstance(value, Array):
        return Array(map_leaves(value.element, change), value.origins)
    values = [change(v) if type(v) is Scalar else map_leaves(v, change) for v in value.values]
    return value.with_values(values, value.rest and replace(value.rest, row=change(value.rest.row)))


def settled(value: Value, nulls: bool = True) -> Value:
    """A literal is one no longer once it is a column. With `nulls`, NULL is then an INT64."""

    def settle(leaf: Scalar) -> Scalar:
        if not leaf.literal and leaf.type != NULL_TYPE:
            return leaf
        type_ = "INT64" if nulls and leaf.type == NULL_TYPE else leaf.type
        return replace(leaf, type=type_, literal=False, constant=None)

    return map_leaves(value, settle)


def shaped(type_: Type, leaf: Scalar) -> Value:
    """A value of this type, every leaf of which has the lineage of `leaf`."""
    if isinstance(type_, str):
        return replace(leaf, type=type_.partition("(")[0])
    if isinstance(type_, ArrayType):
        return Array(shaped(type_.element, leaf))
    names = [name for name, _ in type_.fields]
    return Record(names, [shaped(inner, leaf) for _, inner in type_.fields])


def type_of(value: Value) -> Type:
    """An untyped NULL counts as UNKNOWN: its table may well declare another type than INT64."""
    if isinstance(value, Scalar):
        return UNKNOWN if value.type == NULL_TYPE else value.type
    if isinstance(value, Array):
        return ArrayType(type_of(value.element))
    if value.rest:
        return UNKNOWN
    return StructType(tuple(zip(value.names, map(type_of, value.values), strict=True)))


def describe(value: Value) -> str:
    return (
        value.type
        if isinstance(value, Scalar)
        else "ARRAY"
        if isinstance(value, Array)
        else "STRUCT"
    )


def signature(value: Value) -> Hashable:
    """Equal for values with equal shape and lineage."""
    if isinstance(value, Scalar):
        return replace(value, expression=None)
    if isinstance(value, Array):
        return (signature(value.element),)
    return tuple(value.names), tuple(map(signature, value.values)), value.rest


def concatenate(records: Sequence[Record]) -> Record:
    """The columns of `records`, side by side."""
    if len(records) == 1:
        return records[0]
    names: list[str] = []
    values: list[Value] = []
    opened: list[tuple[int, int, Rest]] = []
    for record in records:
        if record.rest:
            opened.append((len(names), len(names) + len(record.names), record.rest))
        names += record.names
        values += record.values
    if not opened:
        return Record(names, values)
    (start, _, first), (_, end, last) = opened[0], opened[-1]
    # With two unknown tables, nothing tells which of them has a given column.
    row = first.row if len(opened) == 1 else UNTRACED
    excluded = first.excluded.intersection(*(rest.excluded for _, _, rest in opened))
    return Record(
        names, values, Rest(row, excluded, start + first.before, len(names) - end + last.after)
    )


def by_position(record: Record, count: int) -> list[Value]:
    """The values of an open row that is to fill `count` columns."""
    rest = record.rest or Rest(UNTRACED, before=len(record.values))
    head = record.values[: rest.before]
    tail = record.values[len(record.values) - rest.after :]
    return [*head, *[UNTRACED] * (count - len(head) - len(tail)), *tail][:count]


def union(sets: Iterable[frozenset[Any]]) -> frozenset[Any]:
    """Returns a set that is already there if it can, since most hold all of the others."""
    present = [*filter(None, sets)]
    if len(present) < 2:
        return present[0] if present else NOTHING
    return present[0].union(*present[1:])


def fields(record: Record) -> Iterator[tuple[str, Value]]:
    return zip(record.names, record.values, strict=True)
