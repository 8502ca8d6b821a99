"""How much of a file's SQL was understood."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from msgspec import Struct

from nistor.estate.estate import Estate
from nistor.estate.steps import is_gap, problems_of
from nistor.model import Problem, Script, Span
from nistor.sql.limits import StatementError, with_room
from nistor.sql.mentions import list_statements
from nistor.sql.result import PLACEHOLDER_NAME, UNREAD_PLACEHOLDER
from nistor.sql.syntax.scripts import parse_script
from nistor.sql.syntax.statements import CallProcedure, flatten

Status = Literal["read", "partly_read", "unread", "ignored"]

# Only a statement that parsed can show these.
_OF_PARSED = {"dynamic_sql", PLACEHOLDER_NAME, UNREAD_PLACEHOLDER}


class FileStatus(Struct, frozen=True):
    path: str
    status: Status
    reason: str


class StatementText(NamedTuple):
    text: str
    first_line: int
    last_line: int

    def spans(self, line: int) -> bool:
        return self.first_line <= line <= self.last_line


def status_of(file: str, estate: Estate, scripts: Sequence[Script]) -> FileStatus:
    """For the file that holds these scripts."""
    # Fields are read apart, so a gap in one costs only the file that it stands in.
    gaps = [g for s in scripts for g in gaps_of(estate, s) if g.file == file or not s.by_field]
    if not (unread := [gap for gap in gaps if gap.code != PLACEHOLDER_NAME]):
        return FileStatus(file, "read", gaps[0].message if gaps else "")
    is_partly = any(is_partly_read(estate, script) for script in scripts)
    return FileStatus(file, "partly_read" if is_partly else "unread", unread[0].message)


def calls_unknown_procedure(estate: Estate, script: Script) -> bool:
    """Such a procedure may build SQL from the names that it receives as strings."""
    diagnostics = estate.summaries[script.id].diagnostics
    unknown = {each.subject for each in diagnostics if each.code == "unknown_function"}
    statements = list_statements(script.sql) if unknown and "CALL" in script.sql.upper() else ()
    return any(isinstance(each, CallProcedure) and each.name.text in unknown for each in statements)


def gaps_of(estate: Estate, script: Script) -> list[Problem]:
    diagnostics = estate.summaries[script.id].diagnostics
    return list(problems_of(script, (found for found in diagnostics if is_gap(found.code))))


def is_partly_read(estate: Estate, script: Script) -> bool:
    """Whether any statement of it was understood."""
    gaps = gaps_of(estate, script)
    if not gaps or script.problems:
        # A template that was rendered in part has the lines of what it gave.
        return not gaps or bool(script.sql and script.lines)
    lines = [gap.line or 1 for gap in gaps if gap.code not in _OF_PARSED]
    return any(not any(map(each.spans, lines)) for each in statements_of(script))


def _spans(script: Script) -> list[Span]:
    spans = (span for f in script.fields for span in (f.span or (f.line, f.line), f.source))
    return list(dict.fromkeys(filter(None, spans)))


def _part(script: Script, span: Span) -> StatementText:
    """A field, or a FROM clause, is read or not by itself, as a statement is."""
    lines = [script.origin(line)[1] or 0 for line in range(span[0], span[1] + 1)]
    text = "\n".join(script.sql_lines[span[0] - 1 : span[1]])
    return StatementText(text, min(lines), max(lines))


@with_room
def statements_of(script: Script) -> list[StatementText]:
    """With the lines of its file."""
    if script.by_field:
        return [_part(script, span) for span in _spans(script)]
    sql = script.sql
    try:
        parsed = list(flatten(parse_script(sql)))
    except StatementError:
        return []
    found, line, at = [], 1, 0
    for statement in parsed:
        line, at = line + sql.count("\n", at, statement.at), statement.at
        text = sql[at : statement.end]
        lines = [script.file_line(each) for each in range(line, line + text.count("\n") + 1)]
        found.append(StatementText(text, min(lines), max(lines)))
    return found
