"""How lineage moves from operands to a result."""

from collections.abc import Iterable, Sequence

from msgspec.structs import astuple, replace

from nistor.sql.analysis.typecheck import Clashes, check_literal, is_known
from nistor.sql.analysis.values import (
    AMBIGUOUS,
    MARK,
    NOTHING,
    Array,
    Record,
    Rest,
    Scalar,
    Side,
    Value,
    by_position,
    describe,
    inside,
    map_leaves,
    scalars,
    union,
)
from nistor.sql.library.conversions import TIMES, supertype
from nistor.sql.result import Input
from nistor.sql.types import NULL_TYPE, UNKNOWN


def computed(type_: str, held: Iterable[Value], used: Iterable[Value] = ()) -> Scalar:
    """A new value made from all leaves of its operands. Those only `used` cannot be had back."""
    inputs: set[Input] = set()
    sides: frozenset[Side] = NOTHING
    gap = False
    for holds, values in ((True, held), (False, used)):
        for value in values:
            for leaf in (value,) if type(value) is Scalar else scalars(value):
                if holds:
                    inputs |= leaf.inputs
                else:
                    for each in leaf.inputs:
                        inputs.add(Input(each.table, each.path, False))
                if leaf.sides and leaf.sides is not sides:
                    sides = sides | leaf.sides if sides else leaf.sides
                if leaf.gap:
                    gap = True
    return Scalar(type_, frozenset(inputs), sides, None, gap)


def chosen(value: Value, deciders: Sequence[Value] = ()) -> Value:
    """`value` in its own shape, but no longer a copy: a branch of CASE, say, or a maximum."""
    extra = computed(UNKNOWN, (), deciders) if deciders else Scalar(UNKNOWN)

    def choose(leaf: Scalar) -> Scalar:
        inputs = leaf.inputs | extra.inputs if extra.inputs else leaf.inputs
        sides = leaf.sides | extra.sides if extra.sides else leaf.sides
        gap = leaf.gap or extra.gap
        # The fields of a chosen struct still go by their table's names; a chosen scalar has none.
        origins = leaf.origins if leaf is not value or leaf.loose else NOTHING
        return Scalar(leaf.type, inputs, sides, None, gap, origins, leaf.loose)

    return map_leaves(value, choose)


def wrapped(value: Value, wrapper: str, type_: str | None = None) -> Value:
    def wrap(leaf: Scalar) -> Scalar:
        wrappers = None if leaf.wrappers is None else leaf.wrappers | {wrapper}
        loose = NOTHING if type_ else leaf.loose
        origins = leaf.origins if leaf is not value or loose else NOTHING
        return Scalar(
            type_ or leaf.type, leaf.inputs, leaf.sides, wrappers, leaf.gap, origins, loose
        )

    return map_leaves(value, wrap)


def with_sides(value: Value, sides: frozenset[Side]) -> Value:
    if not sides:
        return value
    return map_leaves(
        value, lambda leaf: replace(leaf, sides=leaf.sides | sides if leaf.sides else sides)
    )


def as_sides(values: Iterable[Value], clause: str) -> frozenset[Side]:
    """What a clause depends on if it reads these values."""
    sides: set[Side] = set()
    for value in values:
        for leaf in scalars(value):
            for each in leaf.inputs:
                sides.add((each.table, each.path, clause))
            if leaf.sides:
                sides |= leaf.sides
                # A filter on a row number is as good as a filter on the window's keys.
                sides.update(
                    (table, path, clause) for table, path, kind in leaf.sides if kind == "window"
                )
    return frozenset(sides)


def labelled(value: Value, text: str) -> Value:
    """Gives `text` as their expression to the leaves that it computed."""
    if isinstance(value, Scalar):
        return value if value.expression else replace(value, expression=text)
    if not text or all(leaf.expression for leaf in scalars(value)):
        return value
    return map_leaves(
        value, lambda leaf: leaf if leaf.expression else replace(leaf, expression=text)
    )


def is_constant(value: Value) -> bool:
    for leaf in scalars(value):
        if leaf.inputs or leaf.gap or (leaf.sides and any(side[0] != MARK for side in leaf.sides)):
            return False
    return True


def either(values: Sequence[Value], clashes: Clashes | None = None, exact: bool = False) -> Value:
    """A value that may be any one of `values`. Structs match by position.

    Inside an array, types must be `exact`: only literals coerce there.
    """
    first = values[0]
    if values[-1] is first and all(value is first for value in values):
        return first
    clashes = Clashes() if clashes is None else clashes
    leaves = [value for value in values if type(value) is Scalar]
    if len(leaves) == len(values):
        return _either_scalar(leaves, clashes, exact)
    model = next(value for value in values if not isinstance(value, Scalar))
    origins = union(value.origins for value in values)
    for value in values:
        if type(value) is not type(model) and describe(value) not in (UNKNOWN, NULL_TYPE):
            clashes.add("type_mismatch", f"{describe(model)} does not match {describe(value)}")
    if any(describe(value) == UNKNOWN for value in values):
        clashes.doubt(values)
    if isinstance(model, Array):
        return Array(either([_element(value) for value in values], clashes, True), origins)
    records = [value for value in values if isinstance(value, Record)]
    others = [_spread(value) for value in values if not isinstance(value, Record)]
    merged = either_record(records, clashes, others, exact)
    return Record(merged.names, merged.values, merged.rest, origins)


def either_record(
    records: Sequence[Record], clashes: Clashes, others: Sequence[Scalar] = (), exact: bool = False
) -> Record:
    """The first record names the fields. Each of `others` flows into every one of them."""
    first = records[0]
    if any(record.rest != first.rest for record in records):
        clashes.doubt(records)
    if first.rest:
        return _either_open(records, clashes, others)
    count, earlier = len(first.names), len(clashes)
    rows = []
    for record in records:
        size = len(record.names)
        if size > count or (size < count and not record.rest):
            clashes.add("column_mismatch", f"{size} columns do not line up with {count}")
        rows.append(
            record.values if size == count and not record.rest else by_position(record, count)
        )
    columns = zip(*rows, strict=True)
    values = [either([*column, *others], clashes, exact) for column in columns]
    if len(clashes) > earlier:
        values = [
            _displaced(records, position, others) or value for position, value in enumerate(values)
        ]
    return Record(first.names, values, None, union(record.origins for record in records))


def _displaced(records: Sequence[Record], position: int, others: Sequence[Scalar]) -> Value | None:
    """A field that rows which do not line up hold in different places.

    SQL that runs cannot do that, so a schema is out of order. Its name is the better guide, though
    no sure one.
    """
    key = records[0].names[position].lower()
    places = [record.index.get(key, AMBIGUOUS) for record in records]
    if places[0] != position or set(places) <= {position, AMBIGUOUS}:
        return None
    found = (r.values[at] for r, at in zip(records, places, strict=True) if at != AMBIGUOUS)
    by_name = either([*found, *others])
    return map_leaves(by_name, lambda leaf: replace(leaf, gap=True, wrappers=None))


def _either_open(records: Sequence[Record], clashes: Clashes, others: Sequence[Scalar]) -> Record:
    """Only the columns on either side of the unknown ones have a certain position."""
    first, *later = records
    assert first.rest
    if all(record.rest == first.rest and record.names == first.names for record in later):
        columns = zip(*(record.values for record in records), strict=True)
        merged = [either([*column, *others], clashes) for column in columns]
        return first.with_values(merged, first.rest)
    count, rest = len(first.names), first.rest
    unplaced = Scalar(UNKNOWN, gap=True)
    values = []
    for position, value in enumerate(first.values):
        column = [value, *others]
        for record in later:
            size = len(record.names)
            before, after = (record.rest.before, record.rest.after) if record.rest else (size, size)
            if position < min(rest.before, before):
                column.append(record.values[position])
            elif count - position <= min(rest.after, after):
                column.append(record.values[position - count])
            else:
                column.append(unplaced)
        values.append(either(column, clashes))
    row = replace(rest.row, wrappers=None, gap=True)
    return first.with_values(values, Rest(row, rest.excluded, rest.before, rest.after))


def _either_scalar(leaves: Sequence[Scalar], clashes: Clashes, exact: bool) -> Scalar:
    type_ = supertype(leaves)
    if exact and len({x.type for x in leaves if is_known(x) and not x.literal} - {NULL_TYPE}) > 1:
        type_ = None
    if type_ == UNKNOWN:
        clashes.doubt(leaves, "COALESCE")
    elif type_ in TIMES:
        for leaf in leaves:
            check_literal(leaf, type_, leaves, clashes)
    elif type_ is None:
        types = " and ".join(dict.fromkeys(x.type for x in leaves if x.type != NULL_TYPE))
        clashes.add("type_mismatch", f"{types} have no common type")
    _, inputs, sides, wrappers, gaps, origins, loose, texts, literals, _ = zip(
        *map(astuple, leaves), strict=True
    )
    return Scalar(
        type_ or UNKNOWN,
        union(inputs),
        union(sides),
        None if None in wrappers else union(wrappers),
        any(gaps),
        union(origins),
        union(loose),
        _expression_among(leaves) or next(filter(None, texts), None),
        all(literals),
    )


def _expression_among(leaves: Sequence[Scalar]) -> str | None:
    """That of the first which is computed from columns, or else of the first with any."""
    fed = [leaf for leaf in leaves if leaf.inputs]
    for leaf in fed:
        if leaf.wrappers != NOTHING:
            return leaf.expression or fed[0].expression
    return fed[0].expression if fed else None


def _element(value: Value) -> Value:
    if isinstance(value, Array):
        return value.element
    if isinstance(value, Scalar) and value.type == UNKNOWN:
        return inside(value, None)
    return _spread(value)


def _spread(value: Value) -> Scalar:
    """What stands in each leaf of a shape that `value` does not have."""
    if isinstance(value, Scalar) and value.type == NULL_TYPE:
        return value
    return computed(NULL_TYPE, [value])
