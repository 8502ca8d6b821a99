"""Terraform's files as blocks, and its templates as pieces. Expressions stay the parser's trees."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

lazy import hcl2
lazy from lark.exceptions import LarkError

from nistor.sources.terraform.values import EvaluationError
from nistor.workspace.files import FileError

MAX_CHARACTERS = 1_000_000

Tree = Any

_IDLE = "new_line_or_comment"
_TAG = re.compile(r"\$\$\{|%%\{|[$%]\{")
_WITHIN = re.compile(r'\\.|\$\$\{|[$%]?\{|["}]', re.DOTALL)
_DIRECTIVE = re.compile(
    r"(if)\b(.*)|(for)\s+([\w\s,-]+?)\s+in\b(.*)|(else|endif|endfor)", re.DOTALL
)
_ESCAPE = re.compile(r'\\(?:u([0-9a-fA-F]{4})|([nrt"\\]))')
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t"}
_DIRECTIVES = {"interpolation": "value", "template_if_start": "if", "template_for_start": "for"}


@dataclass
class Block:
    type: str
    labels: tuple[str, ...]
    file: str
    line: int
    attributes: dict[str, Tree] = field(default_factory=dict)
    blocks: list[Block] = field(default_factory=list)


class Piece(NamedTuple):
    kind: str  # text, value, if, else, endif, for or endfor
    line: int
    content: Any = None
    names: tuple[str, ...] = ()


def parse(text: str, file: str) -> Block:
    """Raises FileError."""
    return _block("", (), _tree(text).children[0], file, 1)


@lru_cache(maxsize=1024)
def _tree(text: str) -> Tree:
    if len(text) > MAX_CHARACTERS:
        raise FileError(f"longer than {MAX_CHARACTERS:,} characters", "limit_exceeded")
    try:
        return hcl2.parses_to_tree(text.replace("\r\n", "\n") + "\n")
    except LarkError as error:
        line = getattr(error, "line", 0)
        raise FileError("not valid HCL", line=line if line > 0 else None) from None


def parts(tree: Tree) -> list[Tree]:
    """Its subtrees, less punctuation and comments."""
    return [c for c in tree.children if getattr(c, "data", _IDLE) != _IDLE]


def word(tree: Tree) -> str:
    if tree.data == "string":
        return "".join(str(part.children[0]) for part in parts(tree))
    return str(tree.children[0])


def _block(kind: str, labels: tuple[str, ...], body: Tree, file: str, line: int) -> Block:
    block = Block(kind, labels, file, line)
    for item in parts(body):
        name, *others, last = parts(item)
        if item.data == "attribute":
            block.attributes[word(name)] = last
        else:
            given = tuple(map(word, others))
            block.blocks.append(_block(word(name), given, last, file, name.meta.line))
    return block


def quoted(tree: Tree) -> Iterator[Piece]:
    line = tree.meta.line
    for part in (each.children[0] for each in parts(tree)):
        if not isinstance(part, str):
            *names, value = parts(part) or [None]
            kind = _DIRECTIVES.get(part.data) or part.data.removeprefix("template_")
            yield Piece(kind, line, value, tuple(map(word, names)))
        elif getattr(part, "type", "") == "STRING_CHARS":
            yield Piece("text", line, _ESCAPE.sub(_unescaped, part))
        else:
            yield Piece("text", line, part[1:])


def _unescaped(found: re.Match[str]) -> str:
    return chr(int(found[1], 16)) if found[1] else _ESCAPED.get(found[2], found[2])


def heredoc(tree: Tree) -> list[Piece]:
    _, *lines, _, _ = str(tree.children[0]).split("\n")
    if tree.data == "heredoc_template_trim":
        indent = min((len(s) - len(s.lstrip()) for s in lines if s.strip()), default=0)
        lines = [line[indent:] for line in lines]
    return template("".join(f"{line}\n" for line in lines), tree.meta.line + 1)


@lru_cache(maxsize=256)
def template(text: str, line: int = 1) -> list[Piece]:
    pieces, at = [], 0
    while tag := _TAG.search(text, at):
        before, is_escape = text[at : tag.start()], len(tag[0]) == 3
        end = tag.end() if is_escape else _end_of_tag(text, tag.end())
        inside, tag_line = text[tag.end() : end - 1], line + before.count("\n")
        if is_escape:
            pieces.append(Piece("text", line, before + tag[0][1:]))
        else:
            pieces.append(Piece("text", line, before.rstrip() if inside[:1] == "~" else before))
            pieces.append(_tag(tag[0], inside.strip("~").strip(), tag_line))
        while inside[-1:] == "~" and text[end : end + 1].isspace() and text[end - 1] != "\n":
            end += 1
        at, line = end, line + text.count("\n", at, end)
    return [*pieces, Piece("text", line, text[at:])]


def _end_of_tag(text: str, start: int) -> int:
    opened = ["{"]
    for mark in _WITHIN.finditer(text, start):
        in_string = opened[-1] == '"'
        if mark[0] == ('"' if in_string else "}"):
            opened.pop()
        elif mark[0] in ("${", "%{") or (mark[0] in ("{", '"') and not in_string):
            opened.append(mark[0][-1])
        if not opened:
            return mark.end()
    raise EvaluationError("a template has a tag that is not closed")


def _tag(opening: str, inside: str, line: int) -> Piece:
    if opening == "${":
        return Piece("value", line, _expression(inside))
    if not (found := _DIRECTIVE.fullmatch(inside)):
        raise EvaluationError(f"line {line} of a template has a directive that is not valid")
    if found[6]:
        return Piece(found[6], line)
    names = tuple(re.findall(r"[\w-]+", found[4] or ""))
    return Piece(found[1] or found[3], line, _expression(found[2] or found[5] or ""), names)


def _expression(text: str) -> Tree:
    try:
        return parse(f"value = (\n{text}\n)", "").attributes["value"]
    except FileError:
        raise EvaluationError(f"`{text[:80]}` is not a valid expression") from None
