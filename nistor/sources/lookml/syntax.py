"""Reads a LookML file into nodes that know their places.

`lkml` parses. Its lexer is not used: it never ends on a lone `;`, refuses `sql :`, knows only some
of the keys that hold SQL, lets a missing `;;` swallow the next field, and keeps no offsets.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator
from typing import Any

from lkml import tokens, tree
from lkml.keys import CHARACTER_TO_TOKEN
from lkml.parser import Parser
from msgspec import Struct

from nistor.workspace.files import FileError

_TOKEN = re.compile(
    r"""(?:\s+|\#[^\n]*)*+(?:
      (?P<key>sql(?:_\w+)?|html|expression(?:_custom_filter)?)[ \t]*:
      (?P<code>(?:[^;]++|;(?!;))*+)(?P<end>;*)
    | (?P<prose>(?:\w*label|description|\w*url|suggest_persist_for|hidden)[ \t]*:\s*
      (?:"(?:[^"\\]++|\\.)*+"|yes\b|no\b))
    | "(?P<string>(?:[^"\\]++|\\.)*+)"
    | (?P<mark>[{}\[\],:])
    | (?P<word>[^\s{}\[\],:"\#;]+)
    | (?P<stray>.) | \Z)""",
    re.VERBOSE | re.DOTALL,
)
# In SQL that has lost its `;;`, the LookML that follows it.
_SWALLOWED = re.compile(
    r"""'[^'\n]*'|"[^"\n]*"|(?:--|\#)[^\n]*|/\*.*?\*/|\{%.*?%\}|\{\{.*?\}\}"""
    r"|(?P<key>(?<![\w.-])(?:sql(?:_\w+)?|html)[ \t]*:\s)",
    re.DOTALL,
)
_MAX_DEPTH = 50


class Node(Struct, frozen=True, eq=False, gc=False):
    """`key: value`, `key: value { children }` or `key: [children]`. An item has no key."""

    key: str
    value: str
    file: str
    line: int
    # Where `value` starts, in characters of the file's text as `nistor.text.decode` gives it.
    offset: int
    children: tuple[Node, ...] = ()

    def all(self, key: str) -> list[Node]:
        return [child for child in self.children if child.key == key]

    def get(self, key: str) -> Node | None:
        return next((child for child in reversed(self.children) if child.key == key), None)

    def text(self, key: str) -> str:
        return child.value if (child := self.get(key)) else ""

    def items(self, key: str) -> list[Node]:
        """Of all its lists with this key."""
        return [item for found in self.all(key) for item in found.children]


def parse(text: str, file: str) -> Node:
    """Raises FileError, with the line."""
    starts = [0, *(found.end() for found in re.finditer("\n", text))]

    def refused(cause: str, offset: int) -> FileError:
        line = bisect_right(starts, offset)
        return FileError(f"{file}:{line}: {cause}", "unsupported", line)

    def node(key: str, value: Any, children: Any = ()) -> Node:
        at, stripped = value.line_number, value.value
        if isinstance(value, tree.ExpressionSyntaxToken):
            at = text.index(stripped, at)
        return Node(
            key, stripped, file, bisect_right(starts, at), at, tuple(map(lowered, children))
        )

    def lowered(item: Any) -> Node:
        if isinstance(item, tree.PairNode):
            return node(item.type.value, item.value)
        if isinstance(item, tree.SyntaxToken):
            return node("", item)
        name = getattr(item, "name", None) or tree.SyntaxToken("", item.type.line_number)
        inner = item.items if isinstance(item, tree.ListNode) else item.container.items
        return node(item.type.value, name, inner)

    # Each token's "line number" is its offset.
    try:
        parser = Parser(list(_tokens(text)))
    except _LexicalError as error:
        raise refused(*error.args) from None
    try:
        items = parser.parse().container.items
    except KeyError as error:
        key = str(error).split('"')[1]
        raise refused(f"`{key}` is given twice in this block", parser.peek().line_number) from None
    except SyntaxError:
        raise refused("this is not LookML", parser.tokens[parser.progress].line_number) from None
    return Node("", "", file, 1, 0, tuple(map(lowered, items)))


class _LexicalError(Exception):
    """Its cause and its offset."""


def _tokens(text: str) -> Iterator[tokens.Token]:
    """Less comments, and the labels and links that say nothing of lineage."""
    opened: list[int] = []
    in_list = False
    for found in _TOKEN.finditer(text):
        kind = found.lastgroup
        if kind is None:
            break
        at, value = found.start(kind), found[kind]
        if kind == "end":
            yield from _code(found)
        elif kind == "word":
            yield tokens.LiteralToken(value, at)
        elif kind == "string":
            yield tokens.QuotedLiteralToken(value, at)
        elif kind == "prose" and in_list:  # as in `filters: [label: "x"]`
            yield tokens.LiteralToken(value.partition(":")[0].strip(), at)
            yield from (tokens.ValueToken(at), tokens.QuotedLiteralToken("", at))
        elif kind == "stray":
            raise _LexicalError("a string is not closed" if value == '"' else "a stray `;`", at)
        elif kind == "mark":
            if value == "}" and not opened:
                raise _LexicalError("this `}` closes nothing", at)
            opened = [*opened, at] if value == "{" else opened[:-1] if value == "}" else opened
            if len(opened) > _MAX_DEPTH:
                raise _LexicalError(f"more than {_MAX_DEPTH} levels of nesting", at)
            in_list = value == "[" or (in_list and value != "]")
            yield CHARACTER_TO_TOKEN[value](at)
    if opened:
        raise _LexicalError("this `{` is not closed", opened[-1])
    yield tokens.StreamEndToken(len(text))


def _code(found: re.Match[str]) -> Iterator[tokens.Token]:
    at, code = found.start("key"), found["code"]
    has_swallowed = ":" in code and any(each["key"] for each in _SWALLOWED.finditer(code))
    if not found["end"] or has_swallowed:
        raise _LexicalError(f"`{found['key']}` does not end in `;;`", at)
    yield tokens.LiteralToken(found["key"], at)
    yield tokens.ValueToken(at)
    yield tokens.ExpressionBlockToken(code, found.start("code"))
    yield tokens.ExpressionBlockEndToken(at)
