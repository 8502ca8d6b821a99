"""Tells which table a schema file describes. The file itself seldom says."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path, PurePosixPath
from typing import Any

from nistor import ids
from nistor.sources.common.files import read_inside
from nistor.sources.common.names import qualify
from nistor.workspace.files import FileError

_NAME = r"(`?[\w-]++(?:`?[.:]`?[\w-]++){1,3}+`?)"
_NAMED = re.compile(rf"\b(?:from|join|into|update|merge|table|view|exists)\s+{_NAME}", re.I)
_CREATED = re.compile(
    r"^\s*create\s+(?:or\s+replace\s+)?(?:external\s+|materialized\s+)?(table|view)\s+"
    rf"(?:if\s+not\s+exists\s+)?{_NAME}",
    re.I | re.M,
)
_SCHEMA_WORD = re.compile(r"(?:^|[._-])(?:bq[._-]|bigquery[._-]|table[._-])?schema$", re.I)
_WHOLE = re.compile(r"[a-z][a-z0-9-]*\.\w+\.[a-z_][\w-]*", re.I)
# Folders that group files, and are no dataset.
_GROUPING = {"schema", "schemas", "table", "tables", "views", "sql", "bigquery", "bq", "json"}


@lru_cache(maxsize=8192)
def is_for_folder(file: str) -> bool:
    """Whether it is named as `schema.yaml` is, so that its folder stands for the table."""
    return not _SCHEMA_WORD.sub("", PurePosixPath(file).stem)


@lru_cache(maxsize=8192)
def place_of(file: str) -> tuple[str, ...]:
    """Its folders, and last the table's name as the path gives it."""
    path = PurePosixPath(file)
    name = _SCHEMA_WORD.sub("", path.stem) if path.stem.lower() != "metadata" else ""
    return (*path.parts[:-1], *filter(None, [name]))


@lru_cache(maxsize=8192)
def _found_in(text: str, pattern: re.Pattern[str]) -> tuple[Any, ...]:
    """Both sides of a check have most files alike."""
    return tuple(dict.fromkeys(pattern.findall(text)))


class Names:
    def __init__(
        self, root: Path, sql_files: Iterable[str], project: str | None, dataset: str | None
    ) -> None:
        self._root, self._project, self._dataset = root, project, dataset
        self._texts: dict[str, str] = {}
        self._by_folder: dict[str, list[str]] = defaultdict(list)
        for file in sql_files:
            self._by_folder[posixpath.dirname(file)].append(file)

    def sql_beside(self, file: str) -> list[str]:
        """The SQL files that are about the same table."""
        place = place_of(file)
        beside = self._by_folder.get(posixpath.dirname(file), [])
        if len(place) < file.count("/") + 1:
            return beside
        return [sql for sql in beside if PurePosixPath(sql).stem == place[-1]]

    def created(self, file: str) -> tuple[str, str] | None:
        """The table or view of that name which the SQL beside it creates, and which it is."""
        for sql in self.sql_beside(file):
            for kind, name in _found_in(self._text(sql), _CREATED):
                table = qualify(name, self._project)
                if (table.rpartition(".")[2],) == place_of(file)[-1:] and ids.split_table(table):
                    return table, kind.lower()
        return None

    def by_path(self, file: str) -> str | None:
        """From `PROJECT/DATASET/TABLE`, `DATASET/TABLE` or a file's dotted name."""
        *folders, name = place_of(file) or ("",)
        *given, table = name.split(".")
        if len(given) > 1:
            return name if _WHOLE.fullmatch(name) else None
        read = self._read.get(table, set())
        near = given or [folder for folder in folders if folder.lower() not in _GROUPING][-1:]
        above = (folders if given else folders[:-1])[-1:]
        fitting = {full for full in read if [full.rsplit(".", 2)[1]] == near}
        if near and above and self._is_project(above[0], folders):
            return f"{above[0]}.{near[0]}.{table}"
        if len(fitting) == 1:
            return fitting.pop()
        if near and self._project and (given or near[0] in self._datasets):
            return f"{self._project}.{near[0]}.{table}"
        return None

    def by_name(self, file: str) -> str | None:
        """For a file whose folders say nothing: the one table of its name that SQL names."""
        *folders, table = place_of(file) or ("",)
        # Any other folder may be a dataset, with a table of its own by this name.
        if folders and folders[-1].lower() not in _GROUPING and not self.sql_beside(file):
            return None
        if read := self._read.get(table):
            return min(read) if len(read) == 1 else None
        named = qualify(table, self._project, self._dataset)
        return named if ids.split_table(named) else None

    def _is_project(self, name: str, folders: list[str]) -> bool:
        is_conventional = len(folders) > 2 and folders[-3] == "sql" and name not in _GROUPING
        return name == self._project or name in self._projects or is_conventional

    @cached_property
    def _read(self) -> dict[str, set[str]]:
        """The tables that the workspace's SQL names, by their last part."""
        found: dict[str, set[str]] = defaultdict(set)
        for file in (file for files in self._by_folder.values() for file in files):
            for name in _found_in(self._text(file), _NAMED):
                if parts := ids.split_table(table := qualify(name, self._project)):
                    found[parts[2]].add(table)
        return found

    @cached_property
    def _projects(self) -> set[str]:
        return {table.rsplit(".", 2)[0] for tables in self._read.values() for table in tables}

    @cached_property
    def _datasets(self) -> set[str | None]:
        named = (table.rsplit(".", 2)[1] for tables in self._read.values() for table in tables)
        return {self._dataset, *named}

    def _text(self, file: str) -> str:
        if file not in self._texts:
            self._texts[file] = ""
            with suppress(FileError):  # the source of that file reports it
                self._texts[file] = read_inside(self._root, file)
        return self._texts[file]
