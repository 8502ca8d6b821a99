"""A misspelt parameter would be passed over, and the answer would be to another question."""

import re
from collections.abc import Collection
from difflib import SequenceMatcher
from itertools import product

from nistor.errors import InputError

_ALIKE = 0.8
_SEPARATORS = re.compile(r"[\W_]")


def refuse_misspelt(given: Collection[str], known: Collection[str]) -> None:
    """Any other unknown name is let through: clients and proxies add their own."""
    for name, left_out in product(given, known):
        if name not in known and left_out not in given and _is_slip(name.lower(), left_out):
            raise InputError(f"there is no parameter {name!r}; did you mean {left_out}?")


def _is_slip(name: str, meant: str) -> bool:
    """A prefix or suffix, as in `_format` or `timeout_ms`, makes a name of the client's own."""
    letters, wanted = _SEPARATORS.sub("", name), _SEPARATORS.sub("", meant)
    return (
        name[:1] == meant[0]
        and abs(len(letters) - len(wanted)) <= 1
        and SequenceMatcher(None, letters, wanted).ratio() >= _ALIKE
    )
