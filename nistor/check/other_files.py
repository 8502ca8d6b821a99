"""Looks through the files that no source reads, for definitions and for uses of what changed."""

import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path, PurePosixPath

from nistor.impact.verdicts import Evidence
from nistor.workspace.code_search import SQL_FILE, find_table, get_line_number
from nistor.workspace.files import FileError, read_source_text
lazy from nistor.sources.common.files import FIXTURES

# By table, the paths of the fields that go or change type; None if the table itself goes.
Losses = Mapping[str, Collection[str] | None]

_TERRAFORM = re.compile(r"google_bigquery_(?:table|routine|data_transfer_config|job)\b")
_TYPES = "STRING|BYTES|INTEGER|INT64|FLOAT(?:64)?|(?:BIG)?NUMERIC|BOOL(?:EAN)?|DATE|TIME\\w*|RECORD"
_TYPED_FIELD = rf"""\b(?:data_)?type["']?\s*:\s*["']?(?:{_TYPES}|DATETIME|STRUCT|JSON)\b"""
_DDL = re.compile(
    r"\b(?:create|alter|drop)\s+(?:\w+\s+){0,3}?(?:table|view)\s+(?:if\s+(?:not\s+)?exists\s+)?"
    r"(?P<name>(?:\{\{[^{}]*\}\}|[^\s(;\"'])++)(?s:.*?)(?:;|\"{3}|'{3}|[\"'],?\)?$|\Z)",
    re.IGNORECASE | re.MULTILINE,
)


def defines(sql: str) -> bool:
    return bool(_DDL.search(sql))


def unread_definition(file: str, before: str, after: str, tables: Collection[str]) -> str | None:
    """Why an edit of this file may change a table or a consumer, if it may."""
    name, both = PurePosixPath(file).name.lower(), before + after
    if before.split() == after.split():
        return None
    if SQL_FILE.search(name):
        return "it holds SQL, and no source reads it"
    if name.endswith((".lkml", ".lookml")):
        return "it is LookML, and no source reads it"
    if name.endswith((".tf", ".tf.json")) and _TERRAFORM.search(both):
        return "it is Terraform for BigQuery, which Nistor does not read"
    # In lower case, the types are also those of JSON Schema, OpenAPI and much else.
    any_case = re.IGNORECASE if "schema" in file.lower() and '"properties"' not in both else 0
    is_typed = re.search(_TYPED_FIELD, both, any_case) and re.search(r"""name["']?\s*:""", both)
    if is_typed and name.endswith((".json", ".yaml", ".yml")) and not FIXTURES.search(file):
        return "it holds a table's schema, in a form that Nistor does not read"
    was, now = (
        {(found["name"], *found[0].split()) for found in _DDL.finditer(text)}
        for text in (before, after)
    )
    for made, *_ in sorted(was ^ now):
        if table := next((t for t in tables if find_table(t, made, None) is not None), None):
            return f"it defines {table} in SQL that Nistor does not read"
    return None


def lost_headings(base: Path, head: Path, file: str) -> list[str]:
    """The columns that a CSV file no longer has."""

    def headings(root: Path) -> set[str]:
        try:
            first = read_source_text(root, file).lstrip().partition("\n")[0]
        except FileError:
            return set()
        return set(re.findall(r"\w+", first.lower()))

    return sorted(headings(base) - headings(head)) if file.lower().endswith(".csv") else []


def mentions(file: str, code: str, losses: Losses, dataset: str | None) -> Iterator[Evidence]:
    """Where the code names a changed table, if it also names what that table loses."""
    for table, columns in sorted(losses.items()) if code else ():
        if (at := find_table(table, code, dataset)) is None:
            continue
        if columns is None:
            message = f"Nistor does not read it, and it names {table}, which the change removes"
            yield Evidence(message, file, get_line_number(code, at), subject=table)
        for path in sorted(columns or ()):
            *parents, column = path.split(".")
            # A field is reached through the structs around it.
            if (places := _places(column, code)) and all(_places(p, code) for p in parents):
                message = f"Nistor does not read it, and it names {table} and its changed {column}"
                nearest = min(places, key=lambda place: abs(place - at))
                yield Evidence(message, file, get_line_number(code, nearest), subject=column)


def _places(word: str, code: str) -> list[int]:
    return [found.start() for found in re.finditer(rf"(?<!\w){re.escape(word)}(?!\w)", code, re.I)]
