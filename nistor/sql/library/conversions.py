"""Which scalar types coerce or cast to which, and what each allows."""

import re
from collections.abc import Sequence
from datetime import datetime
from typing import Literal, Protocol

from nistor.sql.types import NULL_TYPE, UNKNOWN

# Each coerces to those after it.
NUMBERS = ("INT64", "NUMERIC", "BIGNUMERIC", "FLOAT64")
TIMES = ("DATE", "DATETIME", "TIME", "TIMESTAMP")
RANGES = ("RANGE<DATE>", "RANGE<DATETIME>", "RANGE<TIMESTAMP>")
SCALARS = (*NUMBERS, *TIMES, *RANGES, "STRING", "BYTES", "BOOL", "JSON", "GEOGRAPHY", "INTERVAL")

COERCIONS = {
    **{type_: NUMBERS[position + 1 :] for position, type_ in enumerate(NUMBERS)},
    "DATE": ("DATETIME",),
}
# Query parameters coerce as literals do.
LITERAL_COERCIONS = {"FLOAT64": ("NUMERIC", "BIGNUMERIC"), "STRING": TIMES}

CASTS = {
    **dict.fromkeys(NUMBERS, (*NUMBERS, "STRING")),
    **dict.fromkeys(("DATETIME", "TIMESTAMP"), (*TIMES, "STRING")),
    **dict.fromkeys(("BYTES", "TIME", "INTERVAL", *RANGES), ("STRING",)),
    "INT64": (*NUMBERS, "STRING", "BOOL"),
    "BOOL": ("INT64", "STRING"),
    "DATE": ("DATETIME", "TIMESTAMP", "STRING"),
    "STRING": (*NUMBERS, *TIMES, *RANGES, "BYTES", "BOOL", "INTERVAL"),
}
# The types that CAST ... FORMAT takes to STRING. It takes all but the numbers back, too.
FORMATTED = (*NUMBERS, *TIMES, "BYTES")

# The types of column that PARTITION BY takes, alone ("") or in a function, and CLUSTER BY.
PARTITIONED = {
    "": ("DATE",),
    "DATE": ("TIMESTAMP", "DATETIME"),
    "DATE_TRUNC": ("DATE", "DATETIME", "TIMESTAMP"),
    **dict.fromkeys(("DATETIME_TRUNC", "TIMESTAMP_TRUNC"), ("DATETIME", "TIMESTAMP")),
    "RANGE_BUCKET": ("INT64",),
}
CLUSTERED = (*NUMBERS[:3], *RANGES, "BOOL", "DATE", "DATETIME", "TIMESTAMP", "STRING", "GEOGRAPHY")
MAX_CLUSTERED = 4

Need = Literal["compared", "ordered", "grouped"]
_REFUSED = {
    "grouped": ("JSON", "GEOGRAPHY"),
    "compared": ("JSON", "GEOGRAPHY", "ARRAY"),
    "ordered": ("JSON", "GEOGRAPHY", "ARRAY", "STRUCT"),
}
_JUDGED = frozenset(SCALARS)

_SPECIFIER = re.compile(r"%[-+ #0']*([\d*]*(?:\.[\d*]*)?)([a-zA-Z%])")
_SPECIFIED = {
    **dict.fromkeys("dioxXu", ("INT64",)),
    **dict.fromkeys("fFeEgG", NUMBERS[1:]),
    **dict.fromkeys("pP", ("JSON",)),
    "s": ("STRING",),
}

_DATE = r"(?P<year>\d{1,4})-(?P<month>\d\d?)-(?P<day>\d\d?)"
_CLOCK = r"(?P<hour>\d\d?):(?P<minute>\d\d?)(?::\d\d?(?:\.\d+)?)?"
_FORMS = {
    "DATE": re.compile(_DATE),
    "TIME": re.compile(_CLOCK),
    "DATETIME": re.compile(rf"{_DATE}(?:[ Tt]{_CLOCK})?"),
    "TIMESTAMP": re.compile(rf"{_DATE}(?:[ Tt]{_CLOCK})?(?:\s*[-+A-Za-z].*)?"),
}


class Typed(Protocol):
    @property
    def type(self) -> str: ...

    @property
    def literal(self) -> bool: ...


def allows(type_: str, need: Need) -> bool:
    """Of an array or a struct, this judges only the outside."""
    return type_.partition("<")[0] not in _REFUSED[need]


def assignable(value: Typed, target: str, compound: bool = False) -> bool:
    """A type that is no known scalar goes with any. With `compound`, it goes only with itself."""
    given = value.type
    if given in (target, NULL_TYPE) or not (compound or (given in _JUDGED and target in _JUDGED)):
        return True
    return target in COERCIONS.get(given, ()) or (
        value.literal and target in LITERAL_COERCIONS.get(given, ())
    )


def castable(given: str, target: str) -> bool:
    return given == target or target in CASTS.get(given, ()) or not {given, target} <= _JUDGED


def supertype(values: Sequence[Typed]) -> str | None:
    """The narrowest scalar type that all the values coerce to; None if there is certainly none."""
    types = {value.type for value in values}
    types.discard(NULL_TYPE)
    if len(types) < 2:
        return types.pop() if types else NULL_TYPE
    known = [value for value in values if value.type in _JUDGED]
    # Literals give way to other values, if they can.
    firm = {value.type for value in known if not value.literal}
    for candidates in (firm, types):
        for type_ in SCALARS:
            if type_ in candidates and all(assignable(value, type_) for value in known):
                return type_ if types <= _JUDGED else UNKNOWN
    return None if known else UNKNOWN


def spells(text: str, type_: str) -> bool:
    """Whether a string literal can stand for a value of the type.

    >>> spells("2026-1-31", "DATE"), spells("2026-02-30", "DATE"), spells("release", "TIMESTAMP")
    (True, False, False)
    """
    if type_ not in _FORMS:
        return True
    match = _FORMS[type_].fullmatch(text.strip())
    if match is None:
        return False
    parts = {name: int(value) for name, value in match.groupdict().items() if value}
    try:
        datetime.min.replace(**parts)  # type: ignore[arg-type]  # noqa: DTZ901
    except ValueError:
        return False
    return True


def format_arguments(pattern: str) -> list[Sequence[str]]:
    """The types that each argument of FORMAT may have; () where any will do.

    >>> format_arguments("%s: %*d%% %t")
    [('STRING',), ('INT64',), ('INT64',), ()]
    """
    wanted: list[Sequence[str]] = []
    for size, letter in _SPECIFIER.findall(pattern):
        wanted += [("INT64",)] * size.count("*")
        wanted += [] if letter == "%" else [_SPECIFIED.get(letter, ())]
    return wanted
