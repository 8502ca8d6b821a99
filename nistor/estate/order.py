"""Puts scripts after the scripts that make what they read."""

import re
from collections.abc import Iterable, Mapping

from msgspec import Struct

from nistor.model import Script

_NAME = r"([\w-]+(?:\.[\w*-]+){0,2})"
_MADE = re.compile(
    r"\b(?:create|alter)\s+(?:(?:or|replace|materialized|external|snapshot|aggregate)\s+)*"
    rf"(?:table\s+function|table|view|function|procedure)\s+(?:if\s+(?:not\s+)?exists\s+)?{_NAME}"
)
_USED = re.compile(rf"\b(?:from|join|using|into|insert|merge|update|clone|copy|call)\s+{_NAME}")
_CALLED = re.compile(r"\.(\w+)\(")


class Hints(Struct, frozen=True, array_like=True):
    """Names that a script makes and uses, in lower case."""

    makes: tuple[str, ...]
    uses: tuple[str, ...]


def guess(script: Script) -> Hints:
    """A glance at the text, far cheaper than parsing it. A miss only costs a second parse."""
    text = script.sql.replace("`", "").lower()
    scope = [(script.default_project or "").lower(), (script.default_dataset or "").lower()]

    def qualified(name: str) -> str:
        return ".".join([*scope[: 2 - name.count(".")], name]).lstrip(".")

    made = [qualified(name) for name in _MADE.findall(text)]
    made += [output.table.lower() for output in script.outputs]
    used = [qualified(name) for name in _USED.findall(text)]
    if "function" in text:
        made += [f"{name.rpartition('.')[2]}()" for name in made]
    used += [f"{name}()" for name in _CALLED.findall(text)]
    return Hints(tuple(dict.fromkeys(made)), tuple(dict.fromkeys(used)))


def upstream_first(hints: Mapping[str, Hints]) -> list[str]:
    """Script ids, makers first. A cycle is broken the same way each time, unlike in graphlib."""
    makers: dict[str, list[str]] = {}
    for script, hint in hints.items():
        for name in hint.makes:
            makers.setdefault(name, []).append(script)

    # Whoever takes a maker from one of these visits it, so no other reader need pass it again.
    unvisited = {name: iter(scripts) for name, scripts in makers.items()}

    def needs(script: str) -> Iterable[str]:
        return (maker for name in hints[script].uses for maker in unvisited.get(name, ()))

    order: list[str] = []
    seen: set[str] = set()
    for root in hints:
        if root in seen:
            continue
        seen.add(root)
        stack = [(root, iter(needs(root)))]
        while stack:
            script, waiting = stack[-1]
            for maker in waiting:
                if maker not in seen:
                    seen.add(maker)
                    stack.append((maker, iter(needs(maker))))
                    break
            else:
                order.append(script)
                stack.pop()
    return order


def waves(hints: Mapping[str, Hints]) -> list[list[str]]:
    """Groups of scripts that need only those of earlier groups, cycles aside."""
    found: list[list[str]] = []
    ready: dict[str, int] = {}  # by name, the first wave after its makers
    for script in upstream_first(hints):
        wave = max((ready.get(name, 0) for name in hints[script].uses), default=0)
        if wave == len(found):
            found.append([])
        found[wave].append(script)
        for name in hints[script].makes:
            ready[name] = max(ready.get(name, 0), wave + 1)
    return found
