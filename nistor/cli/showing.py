"""Prints an answer so that nothing in it can act on a terminal or a CI log."""

from collections.abc import Iterable

import msgspec

from nistor.cli.ci_log import inert, inert_json
from nistor.text import printable


def as_json(answer: object) -> str:
    return inert_json(msgspec.json.format(msgspec.json.encode(answer)).decode()) + "\n"


def as_lines(lines: Iterable[str]) -> str:
    return "".join(f"{inert(printable(line))}\n" for line in lines)
