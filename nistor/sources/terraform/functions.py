"""The functions of Terraform that read no file."""

import json
import posixpath
import re
from collections.abc import Callable, Iterator
from itertools import product
from math import prod
from typing import Any

import re2

from nistor.sources.terraform.values import (
    EvaluationError,
    Lazy,
    Run,
    Set,
    Unknown,
    derived,
    like,
    pairs,
)

_VERB = re.compile(r"%(?:%|[sdvq])|%")


def _flattened(items: list[Any]) -> Iterator[Any]:
    for item in items:
        yield from _flattened(item) if isinstance(item, list) else [item]


def _distinct(items: list[Any]) -> list[Any]:
    return list({repr(item): item for item in items}.values())


def _lookup(mapping: Any, key: str, *default: Any) -> Any:
    if isinstance(mapping, Lazy):
        return mapping.get(key)
    return mapping[key] if key in mapping else default[0]


def _merge(*maps: dict[str, Any] | None) -> dict[str, Any]:
    return {key: value for each in maps for key, value in (each or {}).items()}


def _regex(pattern: str) -> Any:
    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(str(pattern), options)
    except re2.error:
        raise EvaluationError("a regular expression is not valid") from None


def _captured(found: Any) -> Any:
    return found.groupdict() or list(found.groups()) or found[0]


def _replace(run: Run, text: str, old: str, new: str) -> str:
    if len(old) > 1 and old[0] == old[-1] == "/":
        pattern = _regex(old[1:-1])
        run.spend((len(pattern.findall(str(text))) + len(text) * ("$" in new)) * len(new))
        groups = re.sub(r"\$\{?(\d)\}?", r"\\\1", new.replace("\\", "\\\\"))
        return like(text, pattern.sub(groups, str(text)))
    run.spend(text.count(old) * len(new))
    return like(text, text.replace(old, new))


def _join(run: Run, separator: str, *lists: list[Any]) -> str:
    texts = [run.text(item) for items in lists for item in items]
    run.spend(len(separator) * len(texts))
    return separator.join(texts)


def _format(run: Run, text: str, *values: Any) -> Any:
    given = list(reversed(values))
    if "%" in _VERB.findall(text):
        return Unknown("format", "`format` has a verb that is not evaluated")

    def filled(verb: re.Match[str]) -> str:
        value = "%" if verb[0] == "%%" else run.text(given.pop())
        return json.dumps(value) if verb[0] == "%q" else value

    return like(text, _VERB.sub(filled, text))


def _jsonencode(run: Run, value: Any) -> str:
    return json.dumps(value, default=run.text, sort_keys=True, separators=(",", ":"))


def _range(run: Run, *bounds: int) -> list[int]:
    run.spend(len(numbers := range(*bounds)) * 100)
    return list(numbers)


def _setproduct(run: Run, *lists: list[Any]) -> list[Any]:
    run.spend(prod(map(len, lists)) * 100 * len(lists))
    return [list(each) for each in product(*lists)]


# These only arrange their arguments, so an unknown member does not spoil the result.
_ARRANGING: dict[str, Callable[..., Any]] = {
    "coalesce": lambda *given: [v for v in given if v not in (None, "")][0],  # noqa: RUF015
    "compact": lambda items: [item for item in items if item not in (None, "")],
    "concat": lambda *lists: [item for items in lists for item in items],
    "distinct": _distinct,
    "element": lambda items, index: items[index % len(items)],
    "keys": lambda mapping: sorted(mapping.keys()),
    "length": len,
    "lookup": _lookup,
    "merge": _merge,
    "nonsensitive": lambda value: value,
    "one": lambda items: items[0] if items else None,
    "reverse": lambda items: items[::-1],
    "slice": lambda items, start, end: items[start:end],
    "tolist": list,
    "tomap": dict,
    "toset": lambda items: Set(sorted(_distinct(items), key=str)),
    "values": lambda mapping: [value for _, value in pairs(mapping)],
    "zipmap": lambda keys, values: dict(zip(keys, values, strict=True)),
    # Of a text, they leave a placeholder as it is.
    "basename": posixpath.basename,
    "chomp": lambda text: like(text, text.rstrip("\r\n")),
    "dirname": lambda path: posixpath.dirname(path) or ".",
    "indent": lambda _, text: text,
    "jsondecode": json.loads,
    "split": lambda separator, text: text.split(separator) if separator else list(text),
    "trim": lambda text, cut: like(text, text.strip(cut)),
    "trimprefix": lambda text, cut: like(text, text.removeprefix(cut)),
    "trimspace": lambda text: like(text, text.strip()),
    "trimsuffix": lambda text, cut: like(text, text.removesuffix(cut)),
}
_EXACT: dict[str, Callable[..., Any]] = {
    "alltrue": all,
    "anytrue": any,
    "coalescelist": lambda *lists: [items for items in lists if items][0],  # noqa: RUF015
    "contains": lambda items, value: value in items,
    "endswith": str.endswith,
    "index": list.index,
    "lower": lambda text: like(text, text.lower()),
    "max": max,
    "min": min,
    "regex": lambda pattern, text: _captured(_regex(pattern).search(str(text))),
    "regexall": lambda pattern, text: list(map(_captured, _regex(pattern).finditer(str(text)))),
    "sort": sorted,
    "startswith": str.startswith,
    "strcontains": lambda text, part: part in text,
    "substr": lambda text, start, length: text[start:][: None if length < 0 else length],
    "title": lambda text: re.sub(r"\b\w", lambda first: first[0].upper(), text),
    "tobool": lambda value: value in (True, "true"),
    "tonumber": lambda value: json.loads(value) if isinstance(value, str) else value,
    "upper": lambda text: like(text, text.upper()),
}
_WRITING: dict[str, Callable[..., Any]] = {
    "format": _format,
    "join": _join,
    "jsonencode": _jsonencode,
    "range": _range,
    "replace": _replace,
    "setproduct": _setproduct,
    "tostring": Run.text,
}


def call(run: Run, name: str, arguments: list[Any]) -> Any:
    run.weigh(arguments)
    if name == "flatten":
        items = list(_flattened(arguments))
        return next((derived(item, name) for item in items if isinstance(item, Unknown)), items)
    if name not in _ARRANGING | _EXACT | _WRITING:
        return Unknown(name, f"the function `{name}` is not evaluated")
    decisive = {"format": arguments[:1], "lookup": arguments[:2], "tostring": []}.get(
        name, arguments
    )
    found = run.unknowns(arguments) if name in _EXACT else decisive
    if unknown := next((each for each in found if isinstance(each, Unknown)), None):
        return unknown if name == "coalesce" else derived(unknown, name)
    if name in _WRITING:
        return _WRITING[name](run, *arguments)
    return (_ARRANGING.get(name) or _EXACT[name])(*arguments)
