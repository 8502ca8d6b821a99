"""Finds the tables and columns that files name outside the SQL that was analyzed."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable

from msgspec import Struct

from nistor import ids
from nistor.estate.estate import Estate
from nistor.estate.file_status import calls_unknown_procedure, gaps_of
from nistor.estate.readings import all_leaves
from nistor.estate.storable import as_text
from nistor.formats.catalogs import looks_like_catalog
from nistor.model import Script
from nistor.sources.dbt import DbtArtifacts
from nistor.sources.dbt.artifacts import project_folders
from nistor.sources.load import Workspace
from nistor.text import NotTextError, open_text
from nistor.workspace.code_search import (
    SQL_FILE,
    TableIndex,
    get_line_number,
    is_code,
    list_words,
    strip_prose,
)
from nistor.workspace.config import FILE_NAME
from nistor.workspace.files import as_prefix, peek

_MAX_CHARACTERS = 20_000_000
_FILTER_PREDICATE = re.compile(
    r"\bfilter_predicate\s*=\s*(?P<value><<-?(?P<marker>\w+)(?s:.*?)\n\s*(?P=marker)\b|.*)"
)


class FileMention(Struct, frozen=True, array_like=True, gc=False):
    file: str
    line: int


class FileMentions:
    """Searches each file that no source reads, and what a template or a parse error hides."""

    def __init__(self, workspace: Workspace, estate: Estate, tables: Iterable[str]) -> None:
        self.tables: dict[str, list[FileMention]] = defaultdict(list)
        self.columns: dict[str, set[str]] = defaultdict(set)  # by table
        self.errors: list[str] = []  # one for each file that could not be searched
        self._root, self._estate = workspace.root, estate
        self._index = TableIndex(filter(ids.is_table, tables))
        scripts: dict[str, list[Script]] = defaultdict(list)
        for script in estate.scripts.values():
            for file in filter(None, (script.file, *script.includes)):
                scripts[file].append(script)
        macro_prefixes = list_macro_prefixes(workspace)
        modules: dict[str, list[str]] = defaultdict(list)  # Terraform files, by directory
        for file in filter(is_code, workspace.list_all_files()):
            is_macro = file.endswith(".sql") and file.startswith(macro_prefixes)
            if file in scripts and (SQL_FILE.search(file) or file.endswith(".py")):
                self._search_script_file(file, scripts[file])
            elif file.endswith(".tf") and workspace.source_of(file):
                modules[posixpath.dirname(file)].append(file)
            elif is_macro or (file != FILE_NAME and not workspace.is_owned(file)):
                self._search_other_file(file)
        for files in modules.values():
            self._search_terraform_module({file: scripts[file] for file in files})

    def _search_other_file(self, file: str) -> None:
        # A catalog names every table and reads none.
        if not (file.endswith(".json") and looks_like_catalog(peek(self._root / file))):
            code = strip_prose(self._read_text(file), file)
            self._add_tables(file, code, self._index.find_tables(code))

    def _search_terraform_module(self, scripts: dict[str, list[Script]]) -> None:
        """Other resources, such as a row access policy or a service, may name a table. Its own
        resource gives the dataset and the table as two attributes. `scripts` is by file."""
        texts = {file: strip_prose(self._read_text(file), file) for file in scripts}
        for file, code in texts.items():
            offsets = self._index.find_qualified_tables(code)
            other_tables = offsets.keys() - list_known_tables(self._estate, scripts[file])
            self._add_tables(file, code, {table: offsets[table] for table in other_tables})
        # A policy may refer to its table by the address of a resource in another file.
        code = "\n".join(texts.values())
        if predicates := [match["value"] for match in _FILTER_PREDICATE.finditer(code)]:
            self._add_columns(self._index.find_tables(code), list_words(" ".join(predicates)))

    def _search_script_file(self, file: str, scripts: list[Script]) -> None:
        text, estate = self._read_text(file), self._estate
        analyzed = [
            script.sql
            for script in scripts
            if not (gaps_of(estate, script) or calls_unknown_procedure(estate, script))
        ]
        if text in analyzed:
            return
        code, analyzed_words = strip_prose(text, file), list_words(" ".join(analyzed))
        known_tables = list_known_tables(estate, scripts)
        offsets = self._index.find_tables(code, analyzed_words)
        self._add_tables(file, code, {t: offsets[t] for t in offsets.keys() - known_tables})
        # Such as the words of a branch that today's variables rule out.
        self._add_columns(known_tables, list_words(code) - analyzed_words)

    def _add_columns(self, tables: Iterable[str], words: set[str]) -> None:
        for table in tables if words else ():
            paths = all_leaves(self._estate.schema(table))
            self.columns[table].update(p for p in paths if not words.isdisjoint(list_words(p)))

    def _add_tables(self, file: str, code: str, offsets: dict[str, int]) -> None:
        for table, offset in offsets.items():
            self.tables[table].append(FileMention(as_text(file), get_line_number(code, offset)))

    def _read_text(self, file: str) -> str:
        """Return "" for a binary file. Undecodable bytes are replaced."""
        try:
            with open_text(self._root / file, file) as stream:
                text = stream.read(_MAX_CHARACTERS + 1)
        except NotTextError:
            return ""
        except OSError as error:
            self.errors.append(as_text(f"{file}: {error.strerror}"))
            return ""
        if len(text) > _MAX_CHARACTERS:
            self.errors.append(as_text(f"{file}: all after {_MAX_CHARACTERS:,} characters"))
        return text


def list_known_tables(estate: Estate, scripts: Iterable[Script]) -> set[str]:
    """Return the tables that the analysis of `scripts` found them to read or write."""
    outlines = estate.outlines(script.id for script in scripts)
    return {table for _, step in outlines for table in (step.target, *step.reads)}


def list_macro_prefixes(workspace: Workspace) -> tuple[str, ...]:
    """A dbt macro that no model calls may still run, with `dbt run-operation`."""
    projects = (source for source in workspace.sources if isinstance(source, DbtArtifacts))
    settings = (project_folders(workspace.root, project.project_dir) for project in projects)
    return tuple(as_prefix(directory) for each in settings for directory in each["macro-paths"])
