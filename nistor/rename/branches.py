"""Finds a name in the parts of a template that its rendering left out."""

import posixpath
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from nistor.impact.verdicts import Evidence
from nistor.model import Script
from nistor.rename.origins import Origins
from nistor.rename.patch import Edit
from nistor.rename.renaming import Renaming
from nistor.rename.unanalysed import STAR
from nistor.sources.lookml.liquid import IN_DEVELOPMENT
from nistor.sql.mentions import offsets_of
from nistor.workspace.code_search import get_line_number

_TAG = re.compile(r"\{%[-+]?\s*(?P<word>\w+).*?%\}|\{\{.*?\}\}|\{#.*?#\}", re.DOTALL)
_STRING = re.compile(r"""'[^']*'|"[^"]*\"""")
_INCLUDE = re.compile(r"""\{%[-+]?\s*include\s*['"]([^'"]+)""")
_MESSAGE = "a branch that Nistor does not render names {}"
_DEPTH_CHANGES = {"if": 1, "for": 1, "endif": -1, "endfor": -1}


class _Mention(NamedTuple):
    file: str
    offset: int
    # The text of its branch up to it and from it on, without whitespace. Empty inside a tag.
    before: str = ""
    after: str = ""


def find_unrendered_field(
    script: Script, renaming: Renaming, read: Callable[[str], str], origins: Origins
) -> Evidence | None:
    """For a script that uses a renamed table. Its new name could capture a name in a branch."""
    for name in (renaming.old, renaming.new):
        if found := _find_unrendered_mention(script, name, read, origins):
            return Evidence(_MESSAGE.format(name), *found)
    return None


def find_unrendered_table(
    script: Script, source: str, table_pattern: re.Pattern[str], renaming: Renaming
) -> Evidence | None:
    """For a script that, as it is rendered from `source`, uses no renamed table."""
    if source != script.sql and (renaming.word_pattern.search(source) or STAR.search(source)):
        for span in _list_conditional_spans(source):
            table = table_pattern.search(source, *span)
            if table and not table_pattern.search(script.sql):
                line = get_line_number(source, table.start())
                return Evidence(_MESSAGE.format(table[0]), script.file, line)
    return None


def _find_unrendered_mention(
    script: Script, name: str, read: Callable[[str], str], origins: Origins
) -> tuple[str, int] | None:
    """Return the file and line of a conditional mention of `name` that is not in `script.sql`."""
    files = [script.file] if script.by_field else [script.file, *script.includes]
    templates = (file for file in files if file and read(file) != script.sql)
    mentions = [each for file in templates for each in _list_mentions(script, file, name, read)]
    sql, mapped, unmapped = script.sql, set(), []
    for offset in offsets_of(sql, name) if mentions else ():
        if found := origins.of(script, Edit(offset, offset + len(name), name)):
            mapped.add((found[0], found[1].at))
        else:
            unmapped.append((_strip_whitespace(sql[:offset]), _strip_whitespace(sql[offset:])))
    for file, offset, before, after in mentions:
        if (file, offset) not in mapped and not any(
            head.endswith(before) and tail.startswith(after) for head, tail in unmapped
        ):
            return file, get_line_number(read(file), offset)
    return None


def _list_conditional_spans(source: str) -> Iterator[tuple[int, int]]:
    """Yield the text and tags inside `if` and `for`, each `set` and each conditional expression."""
    depth, start = 0, 0
    for tag in _TAG.finditer(source):
        if depth > 0:
            yield start, tag.start()
        is_expression = tag[0].startswith("{{")
        if (
            tag["word"] == "set"
            or (is_expression and re.search(r"\sif\s", tag[0]))
            or (depth > 0 and (is_expression or tag["word"] in ("include", "do")))
        ):
            yield tag.span()
        depth += _DEPTH_CHANGES.get(tag["word"], 0)
        start = tag.end()


def _list_mentions(
    script: Script, file: str, name: str, read: Callable[[str], str]
) -> Iterator[_Mention]:
    source = read(file)
    development_lines = (found.span(1) for found in IN_DEVELOPMENT.finditer(source))
    for start, end in development_lines if script.by_field else _list_conditional_spans(source):
        text = source[start:end]
        if include := _INCLUDE.match(text):
            paths = {include[1], posixpath.join(posixpath.dirname(file), include[1])}
            for path in sorted(paths) if paths.isdisjoint(script.includes) else ():
                yield from (_Mention(path, offset) for offset in offsets_of(read(path), name))
        elif _TAG.fullmatch(text):
            for string in _STRING.finditer(source, start, end):
                offsets = offsets_of(string[0][1:-1], name)
                yield from (_Mention(file, string.start() + 1 + offset) for offset in offsets)
        else:
            for offset in offsets_of(text, name):
                # Only the adjacent lines, since a variable or a project's alias may alter others.
                before, after = text[:offset].split("\n")[-2:], text[offset:].split("\n")[:2]
                context = (_strip_whitespace("".join(lines)) for lines in (before, after))
                yield _Mention(file, start + offset, *context)


def _strip_whitespace(text: str) -> str:
    return "".join(text.split())
