"""Analyses earlier revisions of a script, to tell which of them changed what."""

import re
from collections.abc import Hashable, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from nistor import ids
from nistor.estate.templated import OwnTables
from nistor.history.changes import Change
from nistor.model import Routine, Script, TableSchema
from nistor.sql.analyze import analyze
from nistor.sql.fingerprints import Fingerprint, fingerprints
from nistor.sql.result import RESULT, UNREADABLE, Analysis, Schemas, Write
from nistor.workspace.templates.sql import SqlTemplates

# What a revision has in place of a table, column or routine that it does not define.
_ABSENT = "absent"
_SQLX_BLOCK = re.compile(
    r"^(?:config|js|\w+_operations)\s*\{(?:.*\}\s*$|(?s:.*?)^\})", re.MULTILINE
)
_SQLX_EXPRESSION = re.compile(r"\$\{([^{}]*)\}")


class _Revision(NamedTuple):
    analysis: Analysis
    fingerprints: dict[str, Fingerprint]


class _WithRoutines:
    def __init__(self, schemas: Schemas, routines: Sequence[Routine]) -> None:
        self._schemas, self._routines = schemas, {each.name: each for each in routines}

    def table(self, name: str) -> TableSchema | None:
        return self._schemas.table(name)

    def routine(self, name: str) -> Routine | None:
        return self._routines.get(name) or self._schemas.routine(name)


class Replay:
    """Every revision is read against today's `schemas`, so only its own text makes a difference.

    A template is rendered with no variables and no macros. Each unknown value becomes a placeholder
    that is named after its expression, which is enough to compare two revisions.
    """

    def __init__(self, script: Script, schemas: Schemas, root: Path) -> None:
        self._script, self._schemas = script, OwnTables(script, schemas)
        self._templates = SqlTemplates(root, {})
        self._analyse_script = cache(self._analyse_script_uncached)
        self._analyse_caller = cache(self._analyse_caller_uncached)

    def get_script_state(self, change: Change, text: str) -> Hashable | None:
        """Return what `change` concerns if the script's file has `text`; None if unreadable."""
        return _get_state(change, self._analyse_script(text))

    def get_caller_state(self, change: Change, text: str) -> Hashable | None:
        """Like `get_script_state`, for the `text` of a file that defines routines."""
        revision = self._analyse_caller(text)
        return revision and _get_state(change, revision)

    def _analyse_script_uncached(self, text: str) -> _Revision:
        return self._analyse_revision(self._render(text), self._schemas)

    def _analyse_caller_uncached(self, text: str) -> _Revision | None:
        definitions = self._analyse_revision(self._render(text), self._schemas).analysis
        if _has_unreadable_sql(definitions):
            return None
        return self._analyse_revision(
            self._script, _WithRoutines(self._schemas, definitions.routines)
        )

    def _render(self, text: str) -> Script:
        file = self._script.file or ""
        if file.endswith(".sqlx"):
            text = _SQLX_EXPRESSION.sub(r"{{ \1 }}", _SQLX_BLOCK.sub("", text))
        sql = self._templates.read(text, file)
        outputs = dict.fromkeys(
            structs.replace(output, line=line)
            for output in self._script.outputs
            for line in sql.queries or [None]
        )
        return structs.replace(self._script, sql=sql.text, outputs=tuple(outputs))

    def _analyse_revision(self, script: Script, schemas: Schemas) -> _Revision:
        project, dataset = script.default_project, script.default_dataset
        analysis = analyze(
            script.sql,
            schemas,
            default_project=project,
            default_dataset=dataset,
            outputs=script.outputs,
        )
        return _Revision(
            analysis, fingerprints(script.sql, schemas, project, dataset, script.outputs)
        )


def _has_unreadable_sql(found: Analysis | Write) -> bool:
    return any(each.code in UNREADABLE for each in found.diagnostics)


def _get_state(change: Change, revision: _Revision) -> Hashable | None:
    name = change.node_id if ids.is_table(change.node_id) else RESULT
    write = next((each for each in revision.analysis.writes if each.name == name), None)
    if _has_unreadable_sql(write or revision.analysis):
        return None
    if write is None:
        return _ABSENT
    if (fingerprint := revision.fingerprints.get(name)) is None:
        return None
    if change.kind == "type_changed":
        return write.kind
    if change.column_name is None:
        return write.reads if change.kind == "inputs_changed" else (fingerprint.rows, write.mode)
    path = change.column_name.lower()
    if change.kind in ("column_added", "column_dropped"):
        return path in fingerprint.columns
    if change.kind == "column_retyped":
        return next((each.type for each in write.columns if each.path.lower() == path), _ABSENT)
    return fingerprint.columns.get(path, _ABSENT)
