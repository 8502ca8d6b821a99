"""The types and the lineage of BigQuery's own functions and operators."""

from collections.abc import Callable, Sequence

from nistor.sql.analysis.context import Context
from nistor.sql.analysis.disguise import DISGUISES, disguised
from nistor.sql.analysis.flow import (
    as_sides,
    chosen,
    computed,
    either,
    is_constant,
    with_sides,
    wrapped,
)
from nistor.sql.analysis.typecheck import (
    Clashes,
    Doubt,
    argument,
    array_of,
    check_literal,
    lacks,
    shown,
)
from nistor.sql.analysis.values import (
    Array,
    Record,
    Scalar,
    Value,
    describe,
    inside,
    settled,
    size_of,
)
from nistor.sql.library.conversions import format_arguments
from nistor.sql.library.functions import Function, find
from nistor.sql.library.matching import Argument, Match, match, title
from nistor.sql.syntax.nodes import Expression, subject_of
from nistor.sql.types import NULL_TYPE, UNKNOWN

Rule = Callable[[Match, Sequence[Value], Clashes], Value]

_WRAPPERS = {
    **dict.fromkeys(("TRIM", "LTRIM", "RTRIM"), "whitespace"),
    **dict.fromkeys(("UPPER", "LOWER"), "case_fold"),
}


def apply(
    context: Context,
    name: str,
    values: Sequence[Value],
    written: Sequence[Expression],
    at: int,
    arguments: tuple[Argument, ...] | None = None,
) -> Value:
    """The result of a function of the library. `arguments` is due if any has a name or keyword."""
    function, arguments = find(name), arguments or tuple(map(argument, values))
    assert function
    found = match(name, arguments)
    context.spend(size_of(values))
    if found.fault:
        context.report("type_mismatch", found.fault, at, subject_of(written))
        return _computed(function, found.result, values)
    clashes = Clashes()
    for position, type_ in found.dates:
        check_literal(values[position], type_, values, clashes)
    if name == "FORMAT":
        _check_format(values, clashes)
    merged = _check_compound(found, values, clashes) if found.is_compound else None
    # The match has checked scalars already.
    value = _result(function, found, values, clashes if found.is_compound else Clashes(), merged)
    if function.name in DISGUISES and isinstance(value, Scalar):
        value = disguised(function.name, value, values, written)
    if found.is_open:
        is_settled = UNKNOWN not in shown(value)
        clashes.doubts = [*clashes.doubts, Doubt(values, name, arguments, is_settled)]
    if clashes or clashes.doubts:
        context.report_clashes(clashes, title(name).partition(" ")[2], at, subject_of(written))
    return value


def element_of(array: Value) -> Value | None:
    """None if the value is certainly no array."""
    if isinstance(array, Array):
        return array.element
    if isinstance(array, Scalar) and array.type in (UNKNOWN, NULL_TYPE):
        return inside(array, None)
    return None


def _check_format(values: Sequence[Value], clashes: Clashes) -> None:
    pattern, *given = values
    if not isinstance(pattern, Scalar) or pattern.constant is None or pattern.type != "STRING":
        clashes.doubt(given)
        return
    wanted = format_arguments(pattern.constant)
    if len(wanted) != len(given):
        clashes.add("type_mismatch", f"Its pattern takes {len(wanted)} values, not {len(given)}")
    for number, (types, value) in enumerate(zip(wanted, given, strict=False), 2):
        if types and describe(value) not in (*types, UNKNOWN, NULL_TYPE):
            message = f"Argument {number} must be {' or '.join(types)}, not {describe(value)}"
            clashes.add("type_mismatch", message)


def _check_compound(found: Match, values: Sequence[Value], clashes: Clashes) -> Value | None:
    """The match saw only the outside of structs.

    Gives the T arguments as one, if none is an array of T: whole rows are slow to merge twice.
    """
    shared = []
    for slot, given in zip(found.slots, values, strict=True):
        value = element_of(given) or given if slot.type.startswith("ARRAY<") else given
        need = slot.need or (found.slots[0].need if slot.is_shared else None)
        if need and lacks(value, need):
            clashes.add("type_mismatch", f"Values of type {shown(value)} cannot be {need}")
        if "STRUCT" in slot.type:
            # The library does not say which fields it needs.
            clashes.doubt([value])
        if slot.is_shared:
            shared.append(value)
    merged = either(shared, clashes) if shared else None
    return None if any(slot.type.startswith("ARRAY<") for slot in found.slots) else merged


def _result(
    function: Function,
    found: Match,
    values: Sequence[Value],
    clashes: Clashes,
    merged: Value | None,
) -> Value:
    name = function.name
    if name in _RULES and found.slots:
        return _RULES[name](found, values, clashes)
    if found.result in ("T", "ARRAY<T>"):
        return _picked(found, values, clashes, merged)
    if name in _WRAPPERS and len(values) == 1 and isinstance(values[0], Scalar):
        return wrapped(values[0], _WRAPPERS[name], "BYTES" if found.result == "BYTES" else "STRING")
    return _computed(function, found.result, values)


def _computed(function: Function, type_: str, values: Sequence[Value]) -> Value:
    if type_.startswith("ARRAY<"):
        return Array(_computed(function, type_[6:-1], values))
    type_ = UNKNOWN if type_ == "T" else type_
    return computed(type_, values) if function.holds else computed(type_, (), values)


def _picked(found: Match, values: Sequence[Value], clashes: Clashes, merged: Value | None) -> Value:
    """One of the T arguments, or their elements, in its own shape. The others only choose."""
    pairs = list(zip(found.slots, values, strict=True))
    value = either([value for slot, value in pairs if slot.is_shared]) if merged is None else merged
    if describe(value) == NULL_TYPE and not any(s.type == "ARRAY<T>" for s in found.slots):
        value = settled(value)  # with nothing else to go by, NULL is an INT64
    deciders = [value for slot, value in pairs if not slot.is_shared]
    given = next(slot.type for slot in found.slots if slot.is_shared)
    if given == found.result:
        return chosen(value, deciders)
    if given == "T":
        return array_of(chosen(value, deciders), clashes)
    return chosen(element_of(value) or value, deciders)


def _coalesce(found: Match, values: Sequence[Value], _: Clashes) -> Value:
    first, merged = values[0], either(values)
    if not all(map(is_constant, values[1:])) or describe(first) == NULL_TYPE:
        return chosen(merged)
    if isinstance(first, Scalar) and isinstance(merged, Scalar):
        return wrapped(first, "coalesce", None if merged.type == UNKNOWN else merged.type)
    return chosen(merged) if isinstance(first, Scalar) else wrapped(first, "coalesce")


def _nullif(found: Match, values: Sequence[Value], _: Clashes) -> Value:
    """It has the common type of both arguments, but only ever the value of the first."""
    value, merged = chosen(values[0], values[1:]), either(values)
    if isinstance(value, Scalar) and isinstance(merged, Scalar) and merged.type != value.type:
        return computed(merged.type, [value])
    return value


def _top(measure: str) -> Rule:
    def rule(found: Match, values: Sequence[Value], _: Clashes) -> Value:
        weight = computed(found.result, (), values[1:-1] or values[:1])
        return Array(Record(["value", measure], [chosen(values[0], values[1:]), weight]))

    return rule


_RULES: dict[str, Rule] = {
    **dict.fromkeys(("COALESCE", "IFNULL"), _coalesce),
    "NULLIF": _nullif,
    "APPROX_TOP_COUNT": _top("count"),
    "APPROX_TOP_SUM": _top("sum"),
    # The second argument of these is what their lambda returns.
    "ARRAY_FILTER": lambda _, values, __: with_sides(
        chosen(values[0]), as_sides(values[1:], "where")
    ),
    "ARRAY_TRANSFORM": lambda _, values, __: Array(chosen(values[-1])),
}
