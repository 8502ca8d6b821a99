"""Matches names, as any text may spell them, with the tables that they may mean.

A match may be too wide and is never too narrow. Projects and letter case count for nothing.
"""

import re
import string
from collections import defaultdict
from collections.abc import Iterable

from nistor import ids
from nistor.check.loose_names import PLACEHOLDER

_NOT_IN_NAMES = {code: " " for code in range(128) if not re.fullmatch(r"[\w.]", chr(code))}
_WORD = re.compile(r"\w*")


def in_lower_case(text: str) -> str:
    """As long as it was, with `?` for all that is not ASCII."""
    return text.encode("ascii", "replace").decode().lower()


def names_in(text: str) -> set[str]:
    """Its words, with the dots between them."""
    joined = in_lower_case(text).replace("`.", ".").replace(".`", ".").replace("%s.", " .")
    return set(joined.translate(_NOT_IN_NAMES).split())


def key_of(name: str) -> str:
    """The dataset if that is clear, and the table, or how it starts if it stands for several.

    >>> [key_of(name) for name in ("p.d.Orders", "{d}.t", "d.events_20260101", "d.a_{x}")]
    ['d.orders', '.t', 'd.events_*', '.a_*']
    """
    if not ids.is_table(name):
        return f"no dataset.{name.replace('.', ' ')}"
    *_, dataset, table = in_lower_case(f".{ids.names_of(name)[-1]}").split(".")
    word = _WORD.findall(table)[0]
    # A placeholder may stand for several parts of a name.
    is_clear = _WORD.fullmatch(dataset) and not PLACEHOLDER.search(".".join(name.split(".")[-2:]))
    if word != table:
        is_in_placeholder = table.count("}") > table.count("{")
        table = "*" if is_in_placeholder else f"{word.rstrip(string.digits)}*"
    return f"{dataset if is_clear else ''}.{table}"


class Keys:
    """The keys of the tables, routines and other assets that something makes."""

    def __init__(self, keys: Iterable[str], names: Iterable[str]) -> None:
        """`names` are all that will be asked about."""
        self._by_table: dict[str, list[str]] = defaultdict(list)
        for key in keys:
            self._by_table[key.partition(".")[2]].append(key)
        self._stems = tuple(table[:-1] for table in self._by_table if table.endswith("*"))
        self._sure: dict[str, set[str]] = defaultdict(set)
        self._any: dict[str, set[str]] = defaultdict(set)
        stems = "|".join(map(re.escape, self._stems)) if self._stems else "$."
        by_stem = re.compile(rf"(?:.*\.)?(?:{stems})|.*\*", re.DOTALL).match
        tables = self._by_table.keys()
        for name in names:
            if not tables.isdisjoint(name.split(".")) or by_stem(name):
                self._match(name)

    def meant_by(self, names: set[str], *, in_any_dataset: bool) -> set[str]:
        """With `in_any_dataset`, a name that gives no dataset may mean a table of each."""
        found = self._any if in_any_dataset else self._sure
        return set[str]().union(*(found[name] for name in names if name in found))

    def _match(self, name: str) -> None:
        dataset, *tables = name.split(".") if "." in name else ("", name)
        for table in tables:
            for key in self._with_table(table):
                is_sure = key.startswith((".", f"{dataset}."))
                if is_sure:
                    self._sure[name].add(key)
                if is_sure or not dataset:
                    self._any[name].add(key)
            dataset = table

    def _with_table(self, table: str) -> Iterable[str]:
        if not (table.endswith("*") or table.startswith(self._stems)):
            return self._by_table.get(table, ())
        found = [table, *(f"{stem}*" for stem in self._stems if table.startswith(stem))]
        if table.endswith("*"):
            found += (other for other in self._by_table if other.startswith(table[:-1]))
        return (key for each in found for key in self._by_table.get(each, ()))
