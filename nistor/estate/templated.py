"""What differs for SQL that came from a template: its lines, and names that it leaves open."""

import re
from typing import Any

from msgspec.structs import replace

from nistor import ids
from nistor.estate.digest import digest
from nistor.model import Routine, Script, TableSchema
from nistor.sql.result import (
    FAULTS,
    PLACEHOLDER_NAME,
    UNREAD_PLACEHOLDER,
    Analysis,
    Diagnostic,
    Schemas,
    Write,
)
from nistor.sql.syntax.placeholders import PLACEHOLDER, is_anonymous

_QUOTED = re.compile(r"""'[^'\n]*'|"[^"\n]*"|`[^`\n]*`""")
_UNQUOTED = re.compile(r"(?<![\w.])\{[A-Za-z_][\w.]*\}(?![\w.])")


class OwnTables:
    """Two files that both read `{table}` need not mean one table, so each gets its own.

    The shard of the day of the run is any of its family.
    """

    def __init__(self, script: Script, schemas: Schemas) -> None:
        self._script, self._schemas = script, schemas

    def table(self, name: str) -> TableSchema | None:
        if name.endswith(self._script.run_dates) and (family := ids.shard_family(name)):
            return self._schemas.table(family) or TableSchema(family, (), open=True)
        if not is_anonymous(name):
            return self._schemas.table(name)
        start, _, end = name.rpartition("}")
        return TableSchema(f"{start}_{digest(self._script.id)[:6]}}}{end}", (), open=True)

    def routine(self, name: str) -> Routine | None:
        return self._schemas.routine(name)


def as_in_file(script: Script, analysis: Analysis) -> Analysis:
    """With the lines of the script's file. A column whose name is not known opens its table."""
    if not script.lines and "{" not in script.sql:
        return analysis

    def moved(items: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple(dict.fromkeys(replace(i, line=script.file_line(i.line)) for i in items))

    def excused(found: Diagnostic) -> Diagnostic:
        """Text that does not parse next to a placeholder may do so once that has its value."""
        if found.code != "syntax_error":
            return found
        near = "\n".join(script.sql_lines[max(found.line - 2, 0) : found.line])
        if script.problems or _UNQUOTED.search(_QUOTED.sub("", near)):
            return replace(found, code="unsupported")
        return found

    def placed[T: (Analysis, Write)](found: T) -> T:
        return replace(
            found,
            references=moved(found.references),
            diagnostics=moved(_without_false_faults(tuple(map(excused, found.diagnostics)))),
            unchecked=moved(found.unchecked),
        )

    def write(old: Write) -> Write:
        schema = old.schema
        if schema and any(PLACEHOLDER.search(column.name) for column in schema.columns):
            schema = replace(schema, open=True)
        line = script.file_line(old.line)
        return replace(placed(old), schema=schema, columns=moved(old.columns), line=line)

    return replace(placed(analysis), writes=tuple(map(write, analysis.writes)))


def _without_false_faults(found: tuple[Diagnostic, ...]) -> tuple[Diagnostic, ...]:
    """What seems to be missing, such as a GROUP BY or a join, may be in a placeholder."""
    gaps = [each for each in found if each.code in (PLACEHOLDER_NAME, UNREAD_PLACEHOLDER)]
    adds_columns = any(gap.code == PLACEHOLDER_NAME and gap.clause == "select" for gap in gaps)

    def is_in_doubt(fault: Diagnostic) -> bool:
        *path, column = (fault.subject or "").split(".")
        if fault.code != "unknown_column":
            return bool(gaps) and fault.code not in ("type_mismatch", "ambiguous_column")
        lacks_table = bool(gaps and path) and fault.message.endswith(f" name {path[0]}")
        return adds_columns or lacks_table or "{" in column

    return tuple(
        replace(each, code=PLACEHOLDER_NAME) if each.code in FAULTS and is_in_doubt(each) else each
        for each in found
    )
