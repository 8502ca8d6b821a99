"""Finds every mention of one name in a script, and what each means."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from nistor.model import Output
from nistor.sql.analysis.bindings import Bindings, Tracked
from nistor.sql.analyze import Analyzer
from nistor.sql.limits import StatementError, with_room
from nistor.sql.names import Defaults
from nistor.sql.result import Schemas
from nistor.sql.syntax import nodes
from nistor.sql.syntax.scripts import parse_script
from nistor.sql.syntax.statements import ColumnChange, Statement, flatten
from nistor.sql.syntax.tokens import BYTES, STRING, tokenize
from nistor.sql.types import ArrayType, StructType, Type


class Mentions(NamedTuple):
    statements: list[Statement]  # in which each mention is `Tracked`, with its offset
    offsets: list[int]
    bindings: Bindings


@with_room
def find_mentions(
    sql: str, name: str, schemas: Schemas, defaults: Defaults, outputs: Sequence[Output]
) -> Mentions:
    context = Analyzer(sql, schemas, defaults)
    context.bindings = bindings = Bindings(name)
    offsets = offsets_of(sql, name)
    for statement in context.statements:
        for node in nodes.walk(statement):
            inside = offsets[bisect_left(offsets, node.at) : bisect_left(offsets, node.end)]
            if inside:
                _track(node, bindings.name, inside, sql)
    context.run(outputs).check_uncalled(True)
    return Mentions(context.statements, offsets, bindings)


def offsets_of(sql: str, name: str) -> list[int]:
    """Where the name stands as a word, outside strings and comments."""
    word = re.compile(rf"(?<!\w){re.escape(name)}(?!\w)", re.IGNORECASE)
    return [
        found.start()
        for token, kind in zip(*tokenize(sql), strict=True)
        if kind not in (STRING, BYTES)
        for found in word.finditer(sql, token.start, token.end + 1)
    ]


@with_room
def list_statements(sql: str) -> list[nodes.Node]:
    """Return the statements at every depth, or none if `sql` exceeds the parser's limits."""
    try:
        return [statement.action for statement in flatten(parse_script(sql))]
    except StatementError:
        return []


def fields_in_type(text: str, type_: Type, name: str, start: int = 0) -> Iterator[tuple[str, int]]:
    """The path and offset of each field of that name, in the text of a type."""
    offsets = (at for at in offsets_of(text, name) if _is_field(text, at, name))
    paths = (path for path in _paths(type_, "") if path.rpartition(".")[2] == name.lower())
    return ((path, start + at) for path, at in zip(paths, offsets, strict=False))


def _is_field(text: str, at: int, name: str) -> bool:
    """In `STRUCT<date DATE>`, only the first word is."""
    before, after = text[:at].rstrip("`"), text[at + len(name) :].removeprefix("`")
    return bool(re.search(r"[<,\n]\s*$", before) and re.match(r"\s*[\w`]", after))


def _paths(type_: Type, prefix: str) -> Iterator[str]:
    if isinstance(type_, ArrayType):
        yield from _paths(type_.element, prefix)
    elif isinstance(type_, StructType):
        for name, inner in type_.fields:
            yield prefix + name.lower()
            yield from _paths(inner, f"{prefix}{name.lower()}.")


def _track(node: nodes.Node, name: str, offsets: list[int], sql: str) -> None:
    """The tree is this call's own, so it may be changed."""
    if isinstance(node, nodes.Name):
        places = iter(offsets)
        node.parts = [
            Tracked(part, next(places, node.at)) if part.lower() == name else part
            for part in node.parts
        ]
    elif isinstance(node, nodes.Item) and node.alias and node.alias.lower() == name:
        # In the pipe operator SET, it comes first.
        node.alias = Tracked(node.alias, offsets[0 if offsets[0] < node.value.at else -1])
    elif isinstance(node, ColumnChange) and node.new_name.lower() == name:
        node.new_name = Tracked(node.new_name, offsets[-1])
    elif isinstance(node, nodes.TypeName):
        found = fields_in_type(sql[node.at : node.end], node.type, name, node.at)
        node.type = _tracked_type(node.type, "", dict(found))


def _tracked_type(type_: Type, prefix: str, offsets: dict[str, int]) -> Type:
    if isinstance(type_, ArrayType):
        return ArrayType(_tracked_type(type_.element, prefix, offsets))
    if not isinstance(type_, StructType):
        return type_
    fields = []
    for name, inner in type_.fields:
        path = prefix + name.lower()
        shown = Tracked(name, offsets[path]) if path in offsets else name
        fields.append((shown, _tracked_type(inner, f"{path}.", offsets)))
    return StructType(tuple(fields))
