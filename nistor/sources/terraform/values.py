"""The values of Terraform's language, and what evaluating them may cost."""

import json
import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from nistor.errors import SourceError
from nistor.workspace.templates.unknowns import placeholder

MAX_STEPS = 2_000_000
MAX_SECONDS = 20  # of the processor, for one root module
MAX_VALUE = 10_000_000
MAX_MADE = 200_000_000

_PLACEHOLDER = re.compile(r"\{\w+\}")


class EvaluationError(SourceError):
    """Terraform too would refuse the expression, so `try` and `can` catch it."""


class LimitError(SourceError):
    pass


@dataclass(frozen=True)
class Unknown:
    """`why` is None for a variable, to which the user can give a value."""

    name: str
    why: str | None = None


@dataclass(frozen=True)
class Lazy:
    """A resource or a module, whose attributes are worked out only if they are used."""

    get: Callable[[str], Any]


class Text(str):
    """A string that knows its file, and that file's line for each of its own."""

    file: str
    lines: tuple[int, ...]

    @classmethod
    def at(cls, text: str, file: str, lines: tuple[int, ...] = ()) -> Text:
        made = cls(text)
        made.file, made.lines = file, lines or tuple(range(1, text.count("\n") + 2))
        return made


def like(source: str, text: str) -> str:
    """`text` was made of `source`, and keeps its place if it can."""
    if not isinstance(source, Text):
        return text
    start = source.count("\n", 0, max(source.find(text), 0))
    return Text.at(text, source.file, source.lines[start:])


class Run:
    """The evaluation of one root module."""

    def __init__(self) -> None:
        self.placeholders: dict[str, Unknown] = {}
        self.files: set[str] = set()  # those that the value at hand was made from
        self._steps = self._made = 0
        self._deadline = time.thread_time() + MAX_SECONDS

    def step(self) -> None:
        self._steps += 1
        if self._steps > MAX_STEPS:
            raise LimitError(f"it needs more than {MAX_STEPS:,} steps")
        if not self._steps % 64 and time.thread_time() > self._deadline:
            raise LimitError(f"it needs more than {MAX_SECONDS} seconds")

    def spend(self, size: int) -> None:
        self._made += size
        if size > MAX_VALUE or self._made > MAX_MADE:
            raise LimitError("it makes too much text")

    def weigh(self, value: Any) -> int:
        """About the length of its text. A list that is held twice counts twice."""
        total = 0
        for each in members(value):
            total += 8 + (len(each) if isinstance(each, str) else 0)
            if total > MAX_VALUE:
                break
        self.spend(total)
        return total

    def text(self, value: Any) -> str:
        if isinstance(value, Unknown):
            self.placeholders[placeholder(value.name)] = value
            return placeholder(value.name)
        if isinstance(value, str):
            return value
        if not isinstance(value, bool | int | float):
            raise EvaluationError("a string is needed, and the value is null or a collection")
        return json.dumps(int(value) if isinstance(value, float) and value.is_integer() else value)

    def unknowns(self, value: Any) -> Iterator[Unknown]:
        """Those within the value, and those that its strings hold as placeholders."""
        self.weigh(value)
        for each in members(value):
            if isinstance(each, Unknown):
                yield each
            elif isinstance(each, str) and "{" in each:
                yield from filter(None, map(self.placeholders.get, _PLACEHOLDER.findall(each)))


def members(value: Any) -> Iterator[Any]:
    pending = [value]
    while pending:
        yield (each := pending.pop())
        if isinstance(each, dict):
            pending += [*each, *each.values()]
        elif isinstance(each, list):
            pending += each


def derived(source: Unknown, operation: str) -> Unknown:
    """It is not the variable itself, so it does not take the variable's placeholder."""
    why = source.why or f"the variable {source.name} has no value; give it one in [vars]"
    return Unknown(f"{source.name}_{operation}"[:200], why)


class Set(list[Any]):
    """Sorted, with each member once. In a loop, a member is its own key."""


def pairs(collection: Any) -> list[tuple[Any, Any]]:
    if isinstance(collection, dict):
        return sorted(collection.items(), key=lambda item: item[0])
    if isinstance(collection, Set):
        return [(member, member) for member in collection]
    if isinstance(collection, list):
        return list(enumerate(collection))
    raise EvaluationError("a loop needs a list, a set or a map")
