"""Masks the text in backticks that may be a misquoted value, until a schema shows it to be a name.

>>> masked = mask_quoted_names("SELECT `a b` FROM `d.t` WHERE c = `Ann`", lambda name: False)
>>> "Ann" in masked, unmask_names(masked, index_names(["a b", "c"]), "masked_value_{}")
(False, 'SELECT `a b` FROM `d.t` WHERE c = `masked_value_1`')
"""

import hashlib
import re
from collections.abc import Callable, Iterable, Iterator, Mapping

from nistor.sql.syntax.tokens import NOT_NAMES, NUMBER, QUOTED, STRING, tokenize

MASK_PREFIX = "`_masked_"

_MASK = re.compile(rf"{MASK_PREFIX}([0-9a-f]{{8}})`")
_QUOTED_TEXT = re.compile(r"`((?:[^`\\]|\\.)*)`")
# After these, a name is an alias, a field or a table.
_BEFORE_NAME = frozenset({"AS", ".", ")", "]", "END", "JOIN", "INTO", "WITH", NUMBER, STRING})
# After any other word, it is an alias with no AS, or an object such as `MODEL m`.
_BEFORE_VALUE = NOT_NAMES | {"IMMEDIATE", "ZONE"}


def mask_quoted_names(sql: str, is_object: Callable[[str], bool]) -> str:
    """Replace each name in backticks with its digest, unless `sql` shows that it is a name.

    `is_object` says whether a name is a table or a routine that `sql` uses.
    """
    if "`" not in sql:
        return sql
    names = set(map(str.lower, list_names(sql)))

    def mask(match: re.Match[str]) -> str:
        is_name = match[1].lower() in names or is_object(match[1])
        return match[0] if is_name else f"{MASK_PREFIX}{_hash_name(match[1])}`"

    return _QUOTED_TEXT.sub(mask, sql)


def list_names(sql: str) -> Iterator[str]:
    """Yield each identifier of `sql` that is unquoted, or that stands where no value can."""
    tokens, words = tokenize(sql)
    words = [*words, "", ""]  # so that every token has neighbours
    for index, token in enumerate(tokens):
        word, before, after = words[index], words[index - 1], words[index + 1]
        if word == STRING and before == "IMMEDIATE":
            yield from list_names(token.text)
        elif word != QUOTED:
            yield from [token.text] if word not in NOT_NAMES else ()
        elif (
            before in _BEFORE_NAME
            or before not in _BEFORE_VALUE
            or after in (".", "(")
            or (before == "FROM" and words[index - 2] != "DISTINCT")
        ):
            yield token.text


def index_names(names: Iterable[str]) -> dict[str, str]:
    """Return `names` by the digest that masks each."""
    return {_hash_name(name): name for name in names}


def unmask_names(sql: str, names: Mapping[str, str], fallback: str) -> str:
    """Restore the masked names in the index `names`. Number the others, and format `fallback`."""
    numbers: dict[str, int] = {}

    def unmask(match: re.Match[str]) -> str:
        if name := names.get(match[1]):
            return f"`{name}`"
        return f"`{fallback.format(numbers.setdefault(match[1], len(numbers) + 1))}`"

    return _MASK.sub(unmask, sql)


def _hash_name(name: str) -> str:
    return hashlib.sha256(name.lower().encode(errors="replace")).hexdigest()[:8]
