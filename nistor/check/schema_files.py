"""Finds where a change makes a table's query and its schema file disagree.

The query decides the table's columns, so an edit of the file alone would otherwise go unseen.
"""

import re
from collections.abc import Iterator
from pathlib import Path

from nistor.check.states import State
from nistor.impact.verdicts import Evidence
from nistor.sql.types import UNKNOWN, leaves
from nistor.workspace.code_search import code_in
lazy from nistor.sources.common.files import SCHEMA_FILE


def new_disagreements(before: State, after: State, root: Path) -> Iterator[tuple[str, Evidence]]:
    """By schema file. `root` is the head's workspace."""
    for table, asset in after.own.assets.items():
        if not (file := asset.properties.get(SCHEMA_FILE)):
            continue
        for path in sorted(_no_longer_filled(before, after, table)):
            message = f"the query of {table} no longer fills {path}, which this file still lists"
            yield file, Evidence(message, file, _line_of(code_in(root, file), path))
        if found := _disagreements(after, table):
            was = before.own.assets.get(table)
            if was and was.columns and _disagreements(before, table) is None:
                continue  # nothing shows that they agreed
            known = _disagreements(before, table) or {}
            for path in sorted(path for path in found if found[path] != known.get(path)):
                line = _line_of(code_in(root, file), path)
                yield file, Evidence(f"the query of {table} {found[path]}", file, line)


def _no_longer_filled(before: State, after: State, table: str) -> set[str]:
    """A table that is appended to keeps such a column, and its readers get NULL."""
    schema = after.estate.schema(table)
    if table not in before.plan.nodes or after.estate.maker(table) or not schema:
        return set()
    old, new = ([script for script, _ in s.plan.nodes[table].writers] for s in (before, after))
    if not new or [before.estate.summaries[s].text for s in old] == [
        after.estate.summaries[s].text for s in new
    ]:
        return set()
    listed = {_bare(path) for path, _ in leaves(schema.columns)}
    return listed & _filled(before, old, table) - _filled(after, new, table)


def _filled(state: State, scripts: list[str], table: str) -> set[str]:
    steps = (step for script in scripts for step in state.estate.detail(script).steps)
    return {_bare(c.path) for step in steps if step.target == table for c in step.columns}


def _disagreements(state: State, table: str) -> dict[str, str] | None:
    """A listed column that the query lacks is left to the verdicts of those who read it."""
    asset, made = state.own.assets.get(table), state.estate.schema(table)
    if not (asset and asset.columns and made and state.estate.maker(table)):
        return None
    listed = {_bare(path): (path, dtype) for path, dtype in leaves(asset.columns)}
    vague = tuple(f"{path}." for path, (_, dtype) in listed.items() if UNKNOWN in dtype)
    parents = {path[: dot.start()] for path in listed for dot in re.finditer(r"\.", path)}
    found = {}
    for path, dtype in leaves(made.columns):
        if f"{(bare := _bare(path))}.".startswith(vague):
            continue
        if bare not in listed and bare not in parents:
            found[bare] = f"writes {bare}, which this file does not list"
        elif bare in listed and UNKNOWN not in dtype:
            given, wanted = _shape(path, dtype), _shape(*listed[bare])
            if given != wanted:
                found[bare] = f"writes {bare} as {given}, and this file says {wanted}"
    return found


def _bare(path: str) -> str:
    return path.lower().replace("[]", "")


def _shape(path: str, dtype: str) -> str:
    plain = dtype.partition("(")[0]
    return f"repeated {plain}" if "[]" in path else plain


def _line_of(text: str, path: str) -> int | None:
    found = re.search(rf"""name["' :=]+{re.escape(path.rpartition(".")[2])}\b""", text, re.I)
    return text.count("\n", 0, found.start()) + 1 if found else None
