"""Keeps users' text from being a command to the GitHub Actions runner that reads the output.

The runner obeys a line that starts with `::`, however it is indented, and `##[` anywhere in a line.
"""

import re

from nistor.text import printable

_COMMAND = re.compile(r"^(\s*)::|(##)\[")


def inert(text: str) -> str:
    r"""
    >>> print(inert("  ::error::a.sql ##[group]"))
      \::error::a.sql ##\[group]
    """
    return "\n".join(_COMMAND.sub(_escaped, printable(line)) for line in text.splitlines())


def inert_json(text: str) -> str:
    """The same value. No line of JSON can start with `::`."""
    return text.replace("##[", r"##\u005b")


def _escaped(match: re.Match[str]) -> str:
    return r"##\[" if match[2] else rf"{match[1]}\::"
