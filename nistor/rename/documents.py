"""Reads YAML, CSV and the languages of braces into one shape, in which each word has its offset."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import yaml

from nistor.formats.rows import column_key

_TOKEN = re.compile(
    r"""(?:\#|//)[^\n]*|"(?P<double>(?:\\.|[^"\\\n])*+)"|'(?P<single>(?:\\.|[^'\\\n])*+)'"""
    # A heredoc is one string, unless it holds JSON.
    r"|<<-?(?P<delimiter>\w+)\n(?P<heredoc>(?!\s*[\[{])(?s:.*?))\n[ \t]*(?P=delimiter)$"
    r"|(?P<word>[\w.-]+)|(?P<mark>[\[\]{}():=,\n])",
    re.MULTILINE,
)
_CELL = re.compile(r'"(?P<quoted>(?:""|[^"])*+)"|(?P<plain>[^,;\t\n]*+)')


class Word(NamedTuple):
    text: str  # as the file spells it, less any quotes
    at: int


class Entry(NamedTuple):
    """A mapping or a list. The members of a list have the key ""."""

    members: list[tuple[Word, Word | Entry]]
    tag: str = ""

    def word(self, *keys: str) -> Word | None:
        """The value of the first of these keys that it has, in any letter case."""
        found = {column_key(key.text): v for key, v in self.members if isinstance(v, Word)}
        return next((found[key] for key in keys if key in found), None)

    def entry(self, key: str) -> Entry | None:
        found = (value for name, value in self.members if name.text == key)
        return next((value for value in found if isinstance(value, Entry)), None)


_NO_KEY = Word("", 0)


def read_document(text: str, file: str) -> Entry:
    if file.lower().endswith((".yaml", ".yml")):
        return _yaml(text)
    if file.lower().endswith((".csv", ".tsv")) and text.lstrip()[:1] not in "[{":
        return Entry([(_NO_KEY, row) for row in _rows(text)])
    return _braces(text)


def _yaml(text: str) -> Entry:
    seen: set[int] = set()

    def converted(node: yaml.Node) -> Word | Entry:
        if isinstance(node, yaml.ScalarNode):
            start, end = node.start_mark.index, node.end_mark.index
            at = text.find(node.value, start, end)
            if at >= 0:
                return Word(node.value, at)
            # It has escapes or folded lines. The replacement keeps every offset.
            start, end = start + bool(node.style), end - (node.style in ("'", '"'))
            return Word(text[start:end].replace("''", "' " if node.style == "'" else "''"), start)
        # What an alias repeats is edited where it is written.
        if id(node) in seen:
            return Entry([])
        seen.add(id(node))
        if isinstance(node, yaml.SequenceNode):
            return Entry([(_NO_KEY, converted(item)) for item in node.value], node.tag)
        pairs = ((converted(key), converted(value)) for key, value in node.value)
        return Entry([(key, value) for key, value in pairs if isinstance(key, Word)], node.tag)

    try:
        root = yaml.compose(text, yaml.SafeLoader)
        return Entry([(_NO_KEY, converted(root))] if root else [])
    except yaml.YAMLError, RecursionError:
        return Entry([])  # the source of that file reports it


def _braces(text: str) -> Entry:
    """JSON, Terraform, or the `config` of a Dataform action or a dbt model."""
    stack = [Entry([])]
    key, last = _NO_KEY, None
    for token in _TOKEN.finditer(text):
        mark = token["mark"]
        if token.lastgroup and not mark:
            last = Word(token[token.lastgroup], token.start(token.lastgroup))
            if not text.startswith((":", "=", "(", "{"), _next_character(text, token.end())):
                stack[-1].members.append((key, last))
                key = _NO_KEY
        elif mark in (":", "="):
            key, last = last or _NO_KEY, None
        elif mark and mark in "[{(":
            # A block or a call goes by its name, unless it is the value of a key.
            stack[-1].members.append((key if key.text else last or key, inner := Entry([])))
            stack.append(inner)
            key, last = _NO_KEY, None
        elif mark and mark != "\n":
            if mark != "," and len(stack) > 1:
                stack.pop()
            key, last = _NO_KEY, None
    return stack[0]


def _next_character(text: str, at: int) -> int:
    while text[at : at + 1] in (" ", "\t"):
        at += 1
    return at


def _rows(text: str) -> Iterator[Entry]:
    header: list[Word] = []
    cells: list[Word] = []
    at = 0
    while at < len(text) and (cell := _CELL.match(text, at)):
        group = cell.lastgroup or "plain"
        cells.append(Word(cell[group], cell.start(group)))
        at = cell.end() + 1
        if text[at - 1 : at] in ("\n", ""):
            if header:
                yield Entry(list(zip(header, cells, strict=False)))
            elif "column_name" in (column_key(each.text) for each in cells):
                header = cells
            cells = []
