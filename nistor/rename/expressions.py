"""Edits a SQL expression that a setting holds, such as the predicate of a row access policy."""

import re

from nistor.model import Script
from nistor.rename.patch import Edit
from nistor.rename.renaming import Renaming
from nistor.rename.scripts import ScriptEditor
from nistor.sql.result import Schemas

_TEMPLATE_TAG = re.compile(r"\{\{.*?\}\}|\$\{.*?\}", re.DOTALL)
# dbt puts the tested column before an expression such as `>= 0`.
_LEADING_OPERATOR = re.compile(r"\s*(?:[<>=!]|(?:is|in|between|like)\b)", re.IGNORECASE)
# In a merge, dbt has these two names for the model's own rows.
_DESTINATION, _SOURCE = "DBT_INTERNAL_DEST", "DBT_INTERNAL_SOURCE"


def list_expression_edits(
    expression: str, table: str, schemas: Schemas, renaming: Renaming
) -> list[Edit] | None:
    """Return the edits of `expression` over `table`, or None if none could be proved."""
    # Each substitution keeps the length, and so the offsets.
    sql = _TEMPLATE_TAG.sub(lambda tag: "@".ljust(len(tag[0]), "p"), expression)
    sql = sql.replace(_SOURCE, _DESTINATION.rjust(len(_SOURCE))).replace('\\"', ' "')
    prefix = "SELECT (NULL " if _LEADING_OPERATOR.match(sql) else "SELECT ("
    # `IS NULL` keeps a bare column from being a select item, which would get an alias.
    query = f"{prefix}{sql}\n) IS NULL FROM `{table}` AS {_DESTINATION}"
    project = table.partition(".")[0]
    editor = ScriptEditor(Script(table, query, default_project=project), schemas, renaming)
    outcome = editor.edited({})
    edits = [Edit(at - len(prefix), end - len(prefix), text) for at, end, text in outcome.edits]
    is_inside = all(edit.end <= len(expression) for edit in edits)
    return edits if is_inside and not outcome.obstacle and editor.is_fully_resolved() else None
