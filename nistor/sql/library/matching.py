"""Finds the signature that a call's arguments fit.

It sees only the outside of a struct, and not the text of a literal. Those are left to the caller.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from msgspec import Struct

from nistor.sql.library import functions
from nistor.sql.library.conversions import (
    CASTS,
    COERCIONS,
    LITERAL_COERCIONS,
    RANGES,
    SCALARS,
    TIMES,
    allows,
    supertype,
)
from nistor.sql.library.functions import Signature, Slot
from nistor.sql.types import NULL_TYPE, UNKNOWN

# What it costs to coerce a literal, another value, and any value to its text.
_LITERAL, _VALUE, _TEXT = 1, 1_000, 1_000_000
_EXACT = ("NUMERIC", "BIGNUMERIC")


class Argument(NamedTuple):
    # A scalar type, STRUCT, ARRAY<one of those>, KEYWORD or LAMBDA.
    type: str
    literal: bool = False
    name: str | None = None
    # The keyword, or the part of `INTERVAL n part`.
    keyword: str | None = None


class Match(Struct, frozen=True):
    # UNKNOWN if it depends on an argument whose type is not known.
    result: str
    # The slot of each argument; () if none fits, or if several signatures may.
    slots: tuple[Slot, ...] = ()
    # Why BigQuery refuses the call.
    fault: str | None = None
    # The string literals that must spell a date or time: their positions, and the types.
    dates: tuple[tuple[int, str], ...] = ()
    # An argument is a struct or an array, whose inside is still to be checked.
    is_compound: bool = False
    # Whether it is right depends on an argument whose type is not known.
    is_open: bool = False


@lru_cache(maxsize=16_384)
def match(name: str, arguments: tuple[Argument, ...]) -> Match:
    function = functions.find(name)
    assert function
    fitting = sorted(_fitting(function.signatures, arguments), key=lambda found: found[0])
    has_unknown = any(UNKNOWN in argument.type for argument in arguments)
    fitting = [
        each for each in (fitting if has_unknown else fitting[:1]) if each[1].result != "REFUSED"
    ]
    if not fitting:
        return Match(_common(function.signatures), fault=_no_signature(function, arguments))
    faults = [_wrong_keyword(name, slots, arguments) for _, _, slots in fitting]
    possible = [each for each, fault in zip(fitting, faults, strict=True) if not fault]
    result = _common([signature for _, signature, _ in possible or fitting])
    if not possible:
        return Match(result, fault=faults[0])
    slots = possible[0][2]
    shared = [_inner(*pair) for pair in zip(arguments, slots, strict=True) if pair[1].is_shared]
    is_open = has_unknown and (
        len(function.signatures) > 1
        or (len(shared) > 1 and any(UNKNOWN in each.type for each in shared))
    )
    if len(possible) > 1 and not (shared and all(each[2][0].is_shared for each in possible)):
        return Match(result, is_open=is_open)
    common = supertype(shared) if len({_outside(each) for each in shared} - {""}) < 2 else None
    if common is None:
        return Match(result, fault=_no_signature(function, arguments))
    dates = []
    for position, (argument, slot) in enumerate(zip(arguments, slots, strict=True)):
        given = _inner(argument, slot).type
        if slot.need and not allows(given, slot.need):
            return Match(
                result, fault=f"Values of type {given} cannot be {slot.need}, in {title(name)}"
            )
        wanted = common if slot.is_shared else slot.type
        if (
            slot.type == "ARRAY<T>"
            and not argument.literal
            and given in SCALARS
            and common not in (given, UNKNOWN)
        ):
            return Match(result, fault=_no_signature(function, arguments))
        if given == "STRING" and wanted in TIMES:
            dates.append((position, wanted))
    is_compound = any(_outside(argument) in ("STRUCT", "ARRAY") for argument in arguments)
    return Match(result, slots, None, tuple(dates), is_compound, is_open)


def _inner(argument: Argument, slot: Slot) -> Argument:
    """The argument's element, if its slot is an array."""
    is_array = slot.type.startswith("ARRAY<") and argument.type.startswith("ARRAY<")
    return argument._replace(type=argument.type[6:-1]) if is_array else argument


def _outside(argument: Argument) -> str:
    """STRUCT, ARRAY or `scalar`; "" if it may be any."""
    kind = argument.type.partition("<")[0]
    return kind if kind in ("STRUCT", "ARRAY") else "" if kind in (UNKNOWN, NULL_TYPE) else "scalar"


def _common(signatures: Sequence[Signature]) -> str:
    results = {signature.result for signature in signatures} - {"REFUSED"}
    if len(results) == 1:
        return results.pop()
    return f"ARRAY<{UNKNOWN}>" if all(each.startswith("ARRAY<") for each in results) else UNKNOWN


def _fitting(
    signatures: Sequence[Signature], arguments: Sequence[Argument]
) -> Iterator[tuple[int, Signature, tuple[Slot, ...]]]:
    for signature in signatures:
        slots = _placed(signature.slots, arguments)
        if slots is not None:
            costs = [_cost(*pair) for pair in zip(arguments, slots, strict=True)]
            if None not in costs and _takes_literals(signature, slots, arguments):
                yield sum(filter(None, costs)), signature, slots


def _takes_literals(
    signature: Signature, slots: Sequence[Slot], arguments: Sequence[Argument]
) -> bool:
    coerced = {(argument.type, slot.type) for argument, slot in zip(arguments, slots, strict=True)}
    if signature.is_strict and any(("STRING", type_) in coerced for type_ in TIMES):
        return False
    # A fraction is a NUMERIC only beside one.
    is_exact = any(argument.type in (*_EXACT, UNKNOWN) for argument in arguments)
    return is_exact or not any(("FLOAT64", type_) in coerced for type_ in _EXACT)


def _placed(slots: Sequence[Slot], arguments: Sequence[Argument]) -> tuple[Slot, ...] | None:
    """The slot of each argument, by their number and names alone."""
    named = {slot.name: slot for slot in slots if slot.name}
    names = [argument.name for argument in arguments if argument.name]
    count = len(arguments) - len(names)
    single = [slot for slot in slots if slot.by_position and not slot.repeats]
    repeated = [slot for slot in slots if slot.repeats]
    turns = max(0, count - len(single)) // len(repeated) if repeated else 0
    listed = [*single, *repeated * turns]
    left_out = [slot for slot in listed[count:] if not slot.optional and slot.name not in names]
    if count > len(listed) or left_out or not named.keys() >= set(names):
        return None
    return (*listed[:count], *(named[name] for name in names))


def _cost(argument: Argument, slot: Slot) -> int | None:
    given, wanted = argument.type, slot.type
    if wanted == "STEP":
        return 0 if given == "INTERVAL" and argument.keyword else None
    if {given, wanted} & {"KEYWORD", "LAMBDA"}:
        return 0 if given == wanted else None
    if given.startswith("ARRAY<") and wanted.startswith("ARRAY<"):
        cost = _coercion(given[6:-1], wanted[6:-1], argument.literal)
        return cost if argument.literal or not cost else None
    return _coercion(given, wanted, argument.literal)


def _coercion(given: str, wanted: str, literal: bool) -> int | None:
    if given in (wanted, UNKNOWN, NULL_TYPE) or wanted in ("T", "ANY"):
        return 0
    if wanted == "TEXT":
        is_text = given == "STRING" or (
            given not in ("BYTES", *RANGES) and "STRING" in CASTS.get(given, ())
        )
        return _TEXT if is_text else None
    if wanted in COERCIONS.get(given, ()):
        return _LITERAL * (1 + (given in _EXACT and wanted == "FLOAT64")) if literal else _VALUE
    return _LITERAL if literal and wanted in LITERAL_COERCIONS.get(given, ()) else None


def _wrong_keyword(name: str, slots: Sequence[Slot], arguments: Sequence[Argument]) -> str | None:
    for slot, argument in zip(slots, arguments, strict=True):
        if slot.keywords and argument.keyword not in slot.keywords:
            return f"{name} does not support {argument.keyword} for the type {slots[0].type}"
    return None


def _no_signature(function: functions.Function, arguments: Sequence[Argument]) -> str:
    given = ", ".join(
        (f"{each.name} => " if each.name else "")
        + (each.keyword or "?" if each.type == "KEYWORD" else each.type)
        for each in arguments
    )
    taken = "; ".join(
        dict.fromkeys(
            f"({', '.join(map(_shown, each.slots))})"
            for each in function.signatures
            if each.result != "REFUSED"
        )
    )
    types = f"for argument types: {given}" if given else "with no arguments"
    return f"No matching signature for {title(function.name)} {types}. Supported: {taken}"


def _shown(slot: Slot) -> str:
    text = {"STEP": "INTERVAL n part", "KEYWORD": "part"}.get(slot.type, slot.type)
    text = text if slot.by_position else f"{slot.name} => {text}"
    return f"[{text}]" if slot.optional else f"{text}, ..." if slot.repeats else text


def title(name: str) -> str:
    """
    >>> title("IS_TRUE"), title("unary-"), title("IS_NAN")
    ('operator IS TRUE', 'operator -', 'function IS_NAN')
    """
    if name in _WORD_OPERATORS or not name[-1].isalnum():
        return f"operator {name.removeprefix('unary').replace('_', ' ')}"
    return f"function {name}"


_WORD_OPERATORS = frozenset(
    {
        "AND",
        "OR",
        "NOT",
        "IN",
        "IN_UNNEST",
        "IN_QUERY",
        "LIKE",
        "LIKE_QUERY",
        "LIKE_UNNEST",
        "BETWEEN",
    }
    | {"IS_TRUE", "IS_FALSE", "IS_UNKNOWN", "IS_DISTINCT_FROM"}
)
