"""Finds the uses of a renamed field that no analysis of SQL against schemas can show."""

import re
from collections.abc import Iterator
from contextlib import suppress

from nistor import ids
from nistor.check import trees
from nistor.estate.estate import Estate
from nistor.estate.file_mentions import list_known_tables, list_macro_prefixes
from nistor.estate.file_status import calls_unknown_procedure
from nistor.estate.reports import Inventory
from nistor.impact.verdicts import Evidence
from nistor.model import REFUSED, Script
from nistor.rename.renaming import Renaming
from nistor.sources.load import Workspace
from nistor.sql.analyze import analyze
from nistor.sql.mentions import list_statements, offsets_of
from nistor.sql.names import Defaults, qualify
from nistor.sql.result import Analysis
from nistor.sql.syntax.statements import Alter, CreateTable, options_in
from nistor.sql.syntax.tokens import STRING, tokenize
from nistor.text import NotTextError, decode
from nistor.workspace.code_search import TableIndex, code_in, get_line_number, is_code
from nistor.workspace.files import walk

STAR = re.compile(r"(?:\b(?:SELECT|DISTINCT|STRUCT)\b|[,.])\s*\*", re.IGNORECASE)
_RUNS_QUERY = re.compile(r"\b(?:run_query|statement)\s*\(")
_PRIVACY = "privacy_policy"
_SCHEMA_VIEW = re.compile(r"INFORMATION_SCHEMA\.(?:COLUMN|\w+_COLUMN_USAGE)", re.IGNORECASE)


def find_mixed_wildcard(estate: Estate, script: Script, renaming: Renaming) -> Evidence | None:
    """A wildcard matches the columns of its tables by name, so all need the same name."""
    names, summary = estate.registry.names, estate.summaries[script.id]
    tables = set(summary.tables)
    # The estate does not follow a procedure that nothing calls.
    if summary.defines and "*`" in script.sql:
        tables.update(_analyse_script(estate, script).reads)
    for written in sorted(name for name in tables if name.endswith("*")):
        wildcard = names.canonical(written)
        renamed = {t for t in renaming.paths if t == wildcard or ids.covers(written, t)}
        for path in sorted({path for table in renamed for path in renaming.paths[table]}):
            members = {wildcard, *names.shards(written)}
            if all(renaming.has(member, path) for member in members):
                continue
            if _may_use_field(estate, script, wildcard, path, renaming):
                message = (
                    f"it reads {written}, where {min(renamed)} gets {renaming.new} "
                    f"and other tables keep {renaming.old}"
                )
                return Evidence(message, script.file)
    return None


def _may_use_field(
    estate: Estate, script: Script, table: str, path: str, renaming: Renaming
) -> bool:
    if offsets_of(script.sql, renaming.old) or offsets_of(script.sql, renaming.new):
        return True
    analysis = _analyse_script(estate, script)
    whole_structs = (each.path for each in analysis.references if each.table == table)
    return table in analysis.starred or any(ids.is_within(path, each) for each in whole_structs)


def _analyse_script(estate: Estate, script: Script) -> Analysis:
    return analyze(
        script.sql,
        estate.lookups(script.id),
        default_project=script.default_project,
        default_dataset=script.default_dataset,
        run_procedures=True,
    )


def find_metadata_query(
    estate: Estate, script: Script, table: re.Pattern[str], renaming: Renaming
) -> Evidence | None:
    """In INFORMATION_SCHEMA, the name of a column is a value. A query selects it by that name,
    or by the name of its table, which `table` matches."""
    if not any(map(_SCHEMA_VIEW.search, estate.summaries[script.id].tables)):
        return None
    names = rf"['\".%](?i:{re.escape(renaming.old)})['\".%]|['\"]{table.pattern}['\"]"
    if not (found := re.search(names, script.sql)):
        return None
    line = script.file_line(get_line_number(script.sql, found.start()))
    return Evidence.at(script, f"it may look {renaming.old} up in INFORMATION_SCHEMA", line)


def find_procedure_argument(
    estate: Estate, script: Script, table: re.Pattern[str], renaming: Renaming
) -> Evidence | None:
    """Find the names of the table and the field in a script that calls an unknown procedure."""
    if not (table.search(script.sql) and calls_unknown_procedure(estate, script)):
        return None
    for token, kind in zip(*tokenize(script.sql), strict=True):
        found = renaming.word_pattern.search(script.sql, token.start, token.end + 1)
        if found and kind == STRING:
            line = script.file_line(get_line_number(script.sql, found.start()))
            message = f"it may pass the name {renaming.old} to a procedure that no source defines"
            return Evidence.at(script, message, line)
    return None


def find_privacy_policy(script: Script, renaming: Renaming) -> Evidence | None:
    """The option `privacy_policy` names columns of its view inside a JSON string."""
    defaults = Defaults(script.default_project, script.default_dataset)
    for statement in list_statements(script.sql) if _PRIVACY in script.sql.lower() else ():
        if not isinstance(statement, CreateTable | Alter):
            continue
        policy = options_in(statement.clauses).get(_PRIVACY)
        is_renamed = qualify(statement.name.parts, defaults) in renaming.paths
        if (
            policy
            and is_renamed
            and renaming.word_pattern.search(script.sql, policy.at, policy.end)
        ):
            line = script.file_line(get_line_number(script.sql, policy.at))
            return Evidence.at(script, f"its {_PRIVACY} names {renaming.old}", line)
    return None


def search_unread_files(
    workspace: Workspace, inventory: Inventory, table: re.Pattern[str], renaming: Renaming
) -> Iterator[Evidence]:
    """Search the bytes of each file that could not be decoded, parsed or evaluated.

    `table` matches the unqualified name of any renamed table.
    """
    scripts = (script for script in inventory.scripts.values() if not script.sql)
    problems = (*inventory.problems, *(each for script in scripts for each in script.problems))
    causes = {each.file: each.message for each in problems if each.code != REFUSED}
    for file in trees.files_in(trees.Tree(workspace.root)):
        is_source = file in causes or workspace.source_of(file)
        if workspace.excludes(file) or not (file in causes or is_code(file)):
            continue
        data = b""
        with suppress(OSError):  # a broken link has no content
            data = (workspace.root / file).read_bytes()
        # The zeros are those of UTF-16 in a source file. Any other file with zeros is binary.
        text = (data.replace(b"\0", b"") if is_source else data).decode("ascii", "replace")
        if "\0" in text or not table.search(text):
            continue
        cause = causes.get(file) or _find_decoding_error(data, file)
        if cause and (found := renaming.word_pattern.search(text) or STAR.search(text)):
            message = f"it could not be read, and may use {renaming.old}: {cause}"
            yield Evidence(message, file, get_line_number(text, found.start()))


def search_unanalysed_code(
    workspace: Workspace, estate: Estate, renaming: Renaming
) -> Iterator[Evidence]:
    """Search the files that a source claims, and in which it does not analyse all SQL: dbt macros
    that run their own queries, and Terraform, where any resource may hold a query."""
    index, macro_prefixes = TableIndex(renaming.paths), list_macro_prefixes(workspace)
    for file in filter(workspace.source_of, walk(workspace.root, suffixes=(".sql", ".tf")).files):
        is_macro = file.startswith(macro_prefixes)
        code = code_in(workspace.root, file) if is_macro or file.endswith(".tf") else ""
        if not (found := renaming.word_pattern.search(code)):
            continue
        if is_macro:
            tables = set(index.find_tables(code) if _RUNS_QUERY.search(code) else ())
        else:
            scripts = (script for script in estate.scripts.values() if script.file == file)
            tables = index.find_qualified_tables(code).keys() - list_known_tables(estate, scripts)
        if tables:
            message = f"it names {min(tables)} and {renaming.old} outside the SQL that was analysed"
            yield Evidence(message, file, get_line_number(code, found.start()))


def _find_decoding_error(data: bytes, file: str) -> str | None:
    try:
        decode(data, file)
    except NotTextError as error:
        return str(error)
    return None
