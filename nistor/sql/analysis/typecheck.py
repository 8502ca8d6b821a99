"""Type checks on whole values, fields and elements included."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from nistor.sql.analysis.values import Array, Record, Scalar, Value, describe, scalars, type_of
from nistor.sql.library.conversions import SCALARS, TIMES, Need, allows, spells
from nistor.sql.library.matching import Argument
from nistor.sql.syntax.placeholders import has_placeholder
from nistor.sql.types import NULL_TYPE, UNKNOWN, print_type

# Stands in a string for a part that is only known when the script runs.
HOLE = "\ue000"

_KNOWN = frozenset({*SCALARS, NULL_TYPE})
_PLAIN = {type_: Argument(type_) for type_ in _KNOWN}
_LITERAL = {type_: Argument(type_, True) for type_ in _KNOWN}
_UNKNOWN = Argument(UNKNOWN)
_STRUCT = Argument("STRUCT")


class Clash(Struct, frozen=True):
    code: str
    message: str
    subject: str | None = None


class Doubt(Struct):
    """Operands that could not be checked against each other. `Unchecked` explains the fields."""

    values: Sequence[Value]
    rule: str | None = None
    arguments: tuple[Argument, ...] = ()
    is_settled: bool = False


class Clashes(list[Clash]):
    """What BigQuery would or might refuse, gathered where the place in the text is not known."""

    doubts: Sequence[Doubt] = ()

    def add(self, code: str, message: str, subject: str | None = None) -> None:
        self.append(Clash(code, message, subject))

    def doubt(
        self, values: Sequence[Value], rule: str | None = None, settled: bool = False
    ) -> None:
        if not isinstance(self.doubts, list):
            self.doubts = []
        self.doubts.append(
            Doubt(values, rule, tuple(map(argument, values)) if rule else (), settled)
        )


def argument(value: Value) -> Argument:
    if isinstance(value, Scalar):
        return (_LITERAL if value.literal else _PLAIN).get(value.type, _UNKNOWN)
    if isinstance(value, Record):
        return _STRUCT
    element = argument(value.element)
    return Argument(f"ARRAY<{element.type}>", element.literal)


def is_known(leaf: Scalar) -> bool:
    return leaf.type in _KNOWN


def shown(value: Value) -> str:
    """Its type, as far as that is known."""
    if isinstance(value, Record) and value.rest:
        return print_type(type_of(Record(value.names, value.values))).removesuffix(">") + ", ...>"
    return value.type if isinstance(value, Scalar) else print_type(type_of(value))


def lacks(value: Value, need: Need) -> bool:
    """Whether the value's type certainly does not allow it to be compared, ordered or grouped."""
    if isinstance(value, Scalar):
        return not allows(value.type, need)
    return not all(allows(describe(part), need) for part in _parts(value))


def _parts(value: Value) -> Iterator[Value]:
    pending = [value]
    for each in pending:
        yield each
        if not isinstance(each, Scalar):
            pending += [each.element] if isinstance(each, Array) else each.values


def check_literal(value: Value, type_: str, beside: Sequence[Value], clashes: Clashes) -> None:
    """A string that has to stand for a date or time must spell one."""
    for leaf in scalars(value) if type_ in TIMES else ():
        if leaf.type != "STRING" or not leaf.literal:
            continue
        if leaf.constant is None or has_placeholder(leaf.constant):
            clashes.doubt(beside)
        elif not spells(leaf.constant, type_):
            message = f"Could not cast literal {leaf.constant[:40]!r} to type {type_}"
            clashes.add("type_mismatch", message)


def array_of(element: Value, clashes: Clashes) -> Array:
    if isinstance(element, Array):
        clashes.add("type_mismatch", f"An array cannot have elements of type {shown(element)}")
    return Array(element)
