"""Tells whether Dataform's compiled JSON still matches the project's files."""

import re
from collections import defaultdict
from collections.abc import Iterator

from nistor.errors import SourceError
from nistor.model import Problem
from nistor.workspace.files import Tree, join, read_source_text
lazy from nistor.sources.dataform.graph import Action, read_graph

_MAX_BYTES = 10_000_000
_OPENING = re.compile(
    r"(?m)\$\{|^[ \t]*(?:config|js|pre_operations|post_operations|incremental_where)[ \t]*\{"
)
_STRING = r""""(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'"""
# Braces, and the strings and comments in which they do not count.
_BRACES = re.compile(rf"[{{}}]|{_STRING}|//[^\n]*")
_COMMENT = re.compile(rf"{_STRING}|(--[^\n]*|/\*.*?\*/)", re.DOTALL)


def stale_files(tree: Tree, file: str, project_dir: str) -> Iterator[Problem]:
    try:
        graph = read_graph(tree.root, file)
        actions = graph.actions()
    except SourceError:
        return  # reading the source reports it
    by_file: dict[str, list[Action]] = defaultdict(list)
    for action in actions:
        by_file[join(project_dir, action.file_name)].append(action)
    errors = graph.graph_errors.compilation_errors
    excused = {join(project_dir, error.file_name) for error in errors}
    excused |= {join(project_dir, test.file_name) for test in graph.tests}
    present = tree.under(join(project_dir, "definitions"), ".sqlx")
    for path in present:
        if path in excused:
            continue
        if path not in by_file:
            yield _problem(path, f"is not in {file}")
        elif not _matches(tree, path, by_file[path]):
            yield _problem(path, f"has changed since {file} was written")
    for path in sorted(by_file.keys() - present):
        if path.endswith(".sqlx") and not (tree.root / path).exists():
            yield _problem(path, f"is gone, but is still in {file}")


def _problem(path: str, cause: str) -> Problem:
    return Problem("not_compiled", f"{path} {cause}; compile the Dataform project again", path)


def _matches(tree: Tree, path: str, actions: list[Action]) -> bool:
    """The output keeps no source text, but a file's plain SQL must be there, word for word."""
    try:
        fragments = _plain_sql(read_source_text(tree.root, path, _MAX_BYTES))
    except SourceError:
        return False
    if fragments is None or any(action.type == "declaration" for action in actions):
        return True
    return any(_fits(fragments, _words("\n".join((a.query, *a.queries)))) for a in actions)


def _plain_sql(text: str) -> list[str] | None:
    """The words between the `${...}` holes, without the blocks. None if they cannot be told."""
    fragments = [""]
    text = _COMMENT.sub(lambda found: re.sub(r"[{}]", "", found[1] or "") or found[0], text)
    position = 0
    while opening := _OPENING.search(text, position):
        fragments[-1] += text[position : opening.start()]
        depth = 1
        for token in _BRACES.finditer(text, opening.end()):
            depth += (token[0] == "{") - (token[0] == "}")
            if depth == 0:
                position = token.end()
                break
        else:
            return None
        if opening[0] == "${":
            fragments.append("")
    fragments[-1] += text[position:]
    if any(part.count("{") != part.count("}") for part in fragments):
        return None
    return [_words(fragment) for fragment in fragments]


def _words(text: str) -> str:
    return re.sub(r"\W+", "", text)


def _fits(fragments: list[str], compiled: str) -> bool:
    if len(fragments) == 1:
        return compiled == fragments[0]
    first, *middle, last = fragments
    position = len(first)
    for fragment in middle:
        position = compiled.find(fragment, position)
        if position < 0:
            return False
        position += len(fragment)
    return compiled.startswith(first) and compiled[position:].endswith(last)
