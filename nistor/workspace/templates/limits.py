"""Bounds a template's time and memory, which Jinja's sandbox does not do.

No single operation can be interrupted, so each is weighed before it runs.
"""

import re
import time
from collections.abc import ItemsView, KeysView, Mapping, Sequence, ValuesView
from typing import Any

lazy from jinja2.utils import Namespace

from nistor.errors import SourceError

MAX_TAGS = 10_000
MAX_STEPS = 200_000  # turns of loops, calls and pieces of output, for all the arms of a file
MAX_SECONDS = 5  # of the processor; the other limits usually come first
MAX_VALUE = 1_000_000  # characters in one value
MAX_OUTPUT = 8_000_000
MAX_MADE = 50_000_000  # characters in all the values that one file makes
MAX_ARMS = 32

_ITEM = 16  # what a member of a list weighs, beside its text
_MAX_WIDTH = 1_000
_MAX_SEARCH = 1_000_000_000
_COLLECTIONS = (list, tuple, set, frozenset, KeysView, ValuesView, ItemsView)
# A number among their arguments is a size.
_SIZED = {"center", "ljust", "rjust", "zfill", "indent", "batch", "slice", "round", "tojson"}
_WIDE_FIELD = re.compile(r"%(?:\(.*?\))?[-+ #0-9.]*?(?:\*|[1-9]\d{3})|\{[^{}]*:[^{}]*(?:\{|\d{4})")


class TemplateError(SourceError):
    """The template gives no SQL. `code` is that of the problem to report."""

    def __init__(self, message: str, code: str = "unreadable", line: int | None = None) -> None:
        super().__init__(message)
        self.code, self.line = code, line


def exceeded(limit: int, what: str) -> TemplateError:
    return TemplateError(f"The template passes the limit of {limit:,} {what}", "limit_exceeded")


class Budget:
    """What one file may still use."""

    def __init__(self) -> None:
        self._steps = self._made = 0
        self._deadline = time.thread_time() + MAX_SECONDS

    def step(self) -> None:
        self._steps += 1
        if self._steps > MAX_STEPS:
            raise exceeded(MAX_STEPS, "steps")
        if time.thread_time() > self._deadline:
            raise exceeded(MAX_SECONDS, "seconds")

    def spend(self, characters: int) -> None:
        self.step()
        self._made += characters
        if self._made > MAX_MADE:
            raise exceeded(MAX_MADE, "characters of memory")


def weigh(value: object) -> int:
    """About the length of its text. A list that is held twice counts twice, as it prints."""
    total, pending = 0, [value]
    while pending:
        each = pending.pop()
        members: Any = ()
        if isinstance(each, str):
            total += len(each)
        elif isinstance(each, int) and each.bit_length() > 64:
            raise exceeded(64, "bits for a number")
        elif isinstance(each, dict):
            members = [*each, *each.values()]
        elif isinstance(each, Namespace):
            members = [each._Namespace__attrs]
        elif isinstance(each, _COLLECTIONS):
            members = each
        total += _ITEM * len(members)
        _allow(total)
        pending += members
    return total


def check_operator(operator: str, left: Any, right: Any) -> None:
    weigh((left, right))
    if operator == "*":
        for repeated, times in ((left, right), (right, left)):
            if isinstance(repeated, str | list | tuple) and isinstance(times, int):
                _allow(weigh(repeated) * times)
    elif operator == "**" and isinstance(right, int) and right > 64:
        raise exceeded(64, "bits for a number")
    elif operator == "%" and isinstance(left, str):
        check_call("format", left, [right], {})


def check_call(name: str, subject: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
    """Refuses a filter or a method of text whose result would be far larger than its input."""
    given = [*args, *kwargs.values()]
    size, extra = weigh(subject), weigh(given)
    texts = [len(each) for each in given if isinstance(each, str)]
    if size * max(texts, default=0) > _MAX_SEARCH:
        raise exceeded(_MAX_SEARCH, "comparisons for one search")
    if name in _SIZED:
        width = max([abs(each) for each in given if isinstance(each, int)] + texts, default=4)
        if width > _MAX_WIDTH:
            raise exceeded(_MAX_WIDTH, "characters of padding")
        _allow(width * (str(subject).count("\n") if name == "indent" else 1))
        _allow(width * size // _ITEM if name == "tojson" else 0)
    elif name == "replace":
        old = args[0] if args else kwargs.get("old", "")
        _allow(str(subject).count(str(old)) * extra // 4)
    elif name == "join":
        _allow(len(subject) * extra // 4 if hasattr(subject, "__len__") else 0)
    elif name in ("format", "format_map"):
        text = str(subject)
        _allow((fields := text.count("%") + text.count("{")) * extra // 4)
        if fields * size > _MAX_SEARCH // 100 or _WIDE_FIELD.search(text):
            raise exceeded(_MAX_WIDTH, "characters of padding")


def _allow(size: int) -> None:
    if size > MAX_VALUE:
        raise exceeded(MAX_VALUE, "characters for one value")
