"""Uses of columns whose types could not be checked, and what a change of those types means there.

The type of a query parameter, of a column of an unknown table or of an unknown function's argument
is not known. But SQL that ran before a change shows which types it can have.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Literal

from msgspec import Struct

from nistor.sql.library.conversions import SCALARS, assignable
from nistor.sql.library.matching import Argument, match
from nistor.sql.types import UNKNOWN

# The rule of a value, the first operand, that goes into a column, the second.
ASSIGNMENT = "assignment"

_BY_POSITION = ("UNION", "INTERSECT", "EXCEPT", "IF", "IFNULL", "COALESCE", "CASE")
_FIELD = re.compile(r"(?:(?<=<)|(?<=, ))(`[^`]+`|\w+)(?= )")
_CANDIDATES = [
    shape.format(type_) for type_ in (*SCALARS, "STRUCT") for shape in ("{}", "ARRAY<{}>")
]


class Unchecked(Struct, frozen=True, gc=False):
    # A function, an operator or a clause, as a message would call it.
    operation: str
    subject: str | None
    line: int
    column: int
    clause: str | None
    # Each operand's whole type.
    types: tuple[str, ...]
    # The tables and paths of the columns in the operands whose types are known.
    columns: tuple[tuple[str, str], ...]
    # A function of the library or ASSIGNMENT, with its operands; None if there is no rule to try.
    rule: str | None = None
    arguments: tuple[Argument, ...] = ()
    # The query parameter that is its operand of unknown type.
    parameter: str | None = None
    # The type of its result is known, so whatever uses that is checked.
    is_settled: bool = False
    # Its place among the unchecked columns of one UNION, which a rename leaves as it is.
    position: int = 0


class Finding(Struct, frozen=True):
    verdict: Literal["fails", "unknown"]
    message: str
    use: Unchecked


def after_change(
    before: Sequence[Unchecked], after: Sequence[Unchecked], is_changed: Callable[[str, str], bool]
) -> Iterator[Finding]:
    """The uses of changed columns that the SQL as it was does not prove right.

    `is_changed` says whether the leaf with this table and path is new, gone or of another type.
    """
    earlier, later = _by_place(before), _by_place(after)
    gone = [
        use
        for place, uses in earlier.items()
        if len(uses) > len(later.get(place, ()))
        for use in uses
        if _operands(use) not in map(_operands, later.get(place, ()))
    ]
    for place, uses in later.items():
        # A use of a renamed column stands where one of the old name did.
        alike = [use for use in gone if _action(use) == _action(uses[0])]
        olds = earlier.get(place, [])
        # Those that are as they were take no part in the pairing by order.
        kept = {_operands(use) for use in olds}.intersection(map(_operands, uses))
        was, now = ([use for use in side if _operands(use) not in kept] for side in (olds, uses))
        for position, use in enumerate(now):
            old = was[position] if len(was) == len(now) else None
            columns = use.columns + old.columns if old else use.columns
            is_same = any(_is_as(use, each) for each in ([old] if old else olds or alike))
            if not is_same and any(is_changed(*column) for column in columns):
                yield from _judged(old, use, before)


def _action(use: Unchecked) -> tuple[str, str | None]:
    """An assignment is called by its column's name, which is left out here."""
    return use.operation.removesuffix(f" {use.subject}"), use.clause


def _operands(use: Unchecked) -> tuple[object, ...]:
    return use.types, use.columns


def _is_as(new: Unchecked, old: Unchecked) -> bool:
    """Built-in operations take a struct's fields by position, so a field may get a new name."""
    if new.types == old.types or not (new.rule or new.operation in _BY_POSITION):
        return new.types == old.types
    was, now = (_FIELD.split(" ; ".join(use.types)) for use in (old, new))
    renamed = {(a, b) for a, b in zip(was[1::2], now[1::2], strict=False) if a != b}
    # Two that change places are no rename.
    return was[::2] == now[::2] and len(renamed) == 1


def _by_place(uses: Iterable[Unchecked]) -> dict[tuple[str, str, str | None], list[Unchecked]]:
    """Lines move when SQL is edited, so a use is known by what it does."""
    found: dict[tuple[str, str, str | None], list[Unchecked]] = {}
    for use in uses:
        found.setdefault((use.operation, (use.subject or "").lower(), use.clause), []).append(use)
    return found


def _judged(
    old: Unchecked | None, new: Unchecked, before: Sequence[Unchecked]
) -> Iterator[Finding]:
    witnesses = [old] if old else []
    if new.parameter:
        witnesses = [use for use in before if use.parameter == new.parameter]
    shown = [fits for fits in map(_fits, witnesses) if fits]
    possible, fitting = set.intersection(*shown) if shown else None, _fits(new)
    other = new.parameter or "its other operand"
    types = ", ".join(each if len(each) < 40 else each.partition("<")[0] for each in new.types)
    if possible and fitting is not None and possible.isdisjoint(fitting):
        known = " or ".join(each for each in _CANDIDATES if each in possible)
        yield Finding("fails", f"{new.operation} cannot take ({types}), as {other} is {known}", new)
    elif not (possible and fitting and possible <= fitting and new.is_settled):
        reason = f"the type of {other} is not known" if new.rule else "Nistor cannot check that"
        yield Finding("unknown", f"{new.operation} now gets ({types}), and {reason}", new)


def _fits(use: Unchecked) -> set[str] | None:
    """The types that its one operand of unknown type can have."""
    unknown = [at for at, each in enumerate(use.arguments) if UNKNOWN in each.type]
    if use.rule is None or len(unknown) != 1:
        return None
    arguments, (at,) = list(use.arguments), unknown
    found = set()
    for type_ in _CANDIDATES:
        arguments[at] = arguments[at]._replace(type=type_, literal=use.parameter is not None)
        if use.rule == ASSIGNMENT:
            fits = assignable(arguments[0], arguments[1].type, compound=True)
        else:
            fits = match(use.rule, tuple(arguments)).fault is None
        if fits:
            found.add(type_)
    return found
