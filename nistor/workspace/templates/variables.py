"""The values of `[vars]` and `--var`, and the placeholders that take them without Jinja."""

import re
import tomllib
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from nistor.errors import InputError
from nistor.workspace.templates.limits import MAX_OUTPUT, exceeded
lazy from nistor.workspace.templates.sandbox import Arm

Variables = Mapping[str, Any]

_NAME = r"[A-Za-z_]\w*+(?:\.\w++)*+"
# A comment or a string. Quoted names are among them only so that a quote in one starts nothing.
QUOTED = (
    r"(?P<comment>(?:--|(?<!\{)\#)[^\n]*|/\*[\s\S]*?(?:\*/|\Z))"
    r"""|(?P<string>(?P<triple>'{3}|"{3})(?:\\[\s\S]|[^\\])*?(?:(?P=triple)|\\?\Z)"""
    r"""|'(?:\\.|[^'\\\n])*+'?|"(?:\\.|[^"\\\n])*+"?)"""
)
_SHELL = rf"\$\{{(?P<shell>{_NAME})(?::?-(?P<default>[^{{}}\n]*))?\}}"
_IN_STRING = re.compile(rf"{_SHELL}|@\{{(?P<name>{_NAME})\}}")
_IN_CODE = re.compile(rf"{_SHELL}|(?<!\{{)@?\{{(?P<name>{_NAME})\}}|{QUOTED}")


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """Reads `--var`. A value is text, unless it is TOML's true, false, list or table, or a count.

    >>> parse_assignments(["params.days=7", "env=007", "all=false"])
    {'params': {'days': 7}, 'env': '007', 'all': False}
    """
    found: dict[str, Any] = {}
    for assignment in assignments:
        name, is_given, text = assignment.partition("=")
        if not is_given or not re.fullmatch(_NAME, name):
            raise InputError("--var takes NAME=VALUE, such as params.dataset=raw")
        value: Any = text
        if re.fullmatch(r"true|false|0|-?[1-9]\d{0,17}|\[.*\]|\{.*=.*\}", text):
            try:
                value = tomllib.loads(f"value = {text}")["value"]
            except tomllib.TOMLDecodeError, RecursionError:
                raise InputError(f"--var {name}: not a list or a table as TOML has them") from None
        found = merged(found, {name: value})
    return found


def merged(*layers: Variables) -> dict[str, Any]:
    """The later wins, key by key. A quoted key with dots is a path all the same."""
    found: dict[str, Any] = {}
    for layer in layers:
        for path, given in layer.items():
            key, _, rest = path.partition(".")
            value = {rest: given} if rest else given
            if isinstance(value, Mapping):
                value = merged(old if isinstance(old := found.get(key), Mapping) else {}, value)
            found[key] = value
    return found


def substitute(arm: Arm, variables: Variables, missing: Counter[str]) -> Arm:
    """Fills in `${name}`, `@{name}` and, outside strings, `{name}`. Counts those that it cannot."""
    made = 0

    def fill(found: re.Match[str]) -> str:
        nonlocal made
        if found.re is _IN_CODE and found["string"]:
            return _IN_STRING.sub(fill, found[0])
        name = found["shell"] or found["name"]
        if not name:
            return found[0]
        value = value_of(name, variables)
        if value is None and (value := found["default"]) is None:
            missing[name] += found.re is _IN_CODE  # in a string, it may be JavaScript's
            return found[0]
        text = ", ".join(map(str, value)) if isinstance(value, list) else str(value)
        if (made := made + len(text)) > MAX_OUTPUT:
            raise exceeded(MAX_OUTPUT, "characters of output")
        return text.replace("\n", "\0")  # until each of its lines has been given the file's

    if "{" not in arm.sql:
        return arm
    sql = _IN_CODE.sub(fill, arm.sql)
    pairs = zip(arm.lines, sql.split("\n"), strict=True)
    lines = tuple(line for line, text in pairs for _ in range(text.count("\0") + 1))
    return Arm(sql.replace("\0", "\n"), lines, arm.answers)


def value_of(name: str, variables: Variables) -> Any:
    value: Any = variables
    for key in name.split("."):
        value = value.get(key) if isinstance(value, Mapping) else None
    return None if isinstance(value, Mapping) else value
