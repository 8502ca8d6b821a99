"""Names that have no value, and the conditions that depend on them."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from jinja2 import Undefined

from nistor.workspace.templates.limits import Budget, weigh


@dataclass
class Run:
    """One pass through a template, with one answer for each condition that has no value."""

    budget: Budget
    forced: Mapping[str, bool]
    folders: tuple[str, ...] = ()  # where its includes are looked for
    answers: dict[str, bool] = field(default_factory=dict)
    missing: Counter[str] = field(default_factory=Counter)
    included: set[str] = field(default_factory=set)
    absent: set[str] = field(default_factory=set)  # where it looked for a file in vain
    handed: set[str] = field(default_factory=set)  # the texts given to unknown functions
    line: int = 1  # of the file, for the text that is being written
    is_literal: bool = False  # whether that text is the file's own, line for line
    equal: dict[str, str] = field(default_factory=dict)  # what each name was taken to be
    place: int = 0  # the `if` that is being decided
    # For each condition that has its usual answer, the places where it was asked.
    places: dict[str, set[tuple[str, int]]] = field(default_factory=dict)

    def decide(self, condition: str, usual: bool) -> bool:
        answer = self.answers.setdefault(condition, self.forced.get(condition, usual))
        if answer == usual:
            self.places.setdefault(condition, set()).add((condition, self.place))
        return answer


RUN: ContextVar[Run] = ContextVar("template_run")


def placeholder(name: str) -> str:
    """How SQL spells a name with no value. It has no dot, since a table's id is split at those.

    >>> placeholder("params.dataset")
    '{params_dataset}'
    """
    return "{" + re.sub(r"\W|^(?=\d)", "_", name, flags=re.ASCII) + "}"


class Unknown(Undefined):
    """A value that Nistor was not given. It prints as a placeholder.

    `variable` is what the user can set to give it a value, if anything.
    """

    __slots__ = ("_name", "_variable")

    def __init__(self, name: str, variable: str | None = None) -> None:
        super().__init__(name=name)
        self._name, self._variable = name[:200], variable

    def __str__(self) -> str:
        self._note()
        return placeholder(self._name)

    __repr__ = __str__

    def __format__(self, specification: str) -> str:
        return str(self)

    def __getattr__(self, name: str) -> Unknown:
        # Jinja asks these of whatever it calls.
        if name.startswith(("_", "jinja_")) or name in ("unsafe_callable", "alters_data"):
            raise AttributeError(name)
        return self[name]

    def __getitem__(self, key: Any) -> Unknown:  # type: ignore[override]
        if not isinstance(key, str):
            return derived(self, "item", key)
        is_path = self._variable == self._name
        path = f"{self._name}.{key}"
        return Unknown(path, path if is_path else self._variable)

    def __call__(self, *args: Any, **kwargs: Any) -> Unknown:  # type: ignore[override]
        owner, _, method = self._name.rpartition(".")
        if owner and method == "get" and args and isinstance(args[0], str):
            return Unknown(owner, self._variable and owner)[args[0]]
        # No variable can stand for a function, but one can for the text whose method this is.
        is_method = hasattr(str, method) or hasattr(dict, method)
        function = Unknown(self._name, owner if owner and is_method and self._variable else None)
        result = derived(function, "", *args, *kwargs.items())
        if not is_method and (run := RUN.get(None)):
            run.handed.update(_texts_in([args, kwargs]))
        return result

    def __bool__(self) -> bool:
        return ask(self, "")

    def __iter__(self) -> Iterator[Unknown]:
        yield derived(self, "item")

    def __len__(self) -> int:
        return 1

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Unknown) and self._name == other._name

    def __hash__(self) -> int:
        return hash(self._name)

    def _note(self) -> None:
        if self._variable and (run := RUN.get(None)):
            run.missing[self._variable] += 1


def derived(source: Unknown, operation: str, *operands: object) -> Unknown:
    """What an operation makes of an unknown. The same operation gives the same placeholder."""
    parts = [source._name, operation]
    if operands:
        weigh(operands)
        parts.append(hashlib.sha256(ascii(operands).encode()).hexdigest()[:6])
    return Unknown("_".join(filter(None, parts)), source._variable)


def _texts_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(each)


def ask(value: Unknown, question: str, usual: bool = False) -> bool:
    """This run's answer to a question about an unknown. Another run gives the other answer."""
    value._note()
    return RUN.get().decide(f"{value._name} {question}".strip(), usual)


def equals(value: Unknown, other: object) -> bool:
    """Within a run, a name is equal to one thing at most: usually the first that is named."""
    taken, text = RUN.get().equal, repr(other)
    if value._name not in taken and ask(value, f"== {text}", usual=True):
        taken[value._name] = text
    return taken.get(value._name) == text


class Values(dict[str, Any]):
    """A table of variables, such as `params`. A key that it lacks is unknown, by its full name."""

    __slots__ = ("_path",)

    def __init__(self, path: str, values: Mapping[str, Any]) -> None:
        super().__init__({key: copied(value, f"{path}.{key}") for key, value in values.items()})
        self._path = path

    def __missing__(self, key: str) -> Unknown:
        return Unknown(f"{self._path}.{key}", f"{self._path}.{key}")


def copied(value: Any, path: str) -> Any:
    """A variable's value for one run, so that no template can change it for another."""
    if isinstance(value, Mapping):
        return Values(path, value)
    return [copied(each, path) for each in value] if isinstance(value, list) else value
