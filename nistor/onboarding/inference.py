"""Guesses a workspace's default project, and the tables that its bare SELECTs fill."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import PurePosixPath
from typing import Literal, NamedTuple

from msgspec import Struct

from nistor import ids
from nistor.estate.estate import Estate
from nistor.model import Script
from nistor.sources.common.names import qualify
from nistor.sql.analysis.script.outputs import is_query
from nistor.sql.analyze import parse
from nistor.sql.syntax.statements import flatten
from nistor.workspace.templates.unknowns import placeholder

_COMMENT = re.compile(r"(?:--|#)[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_FULL_NAME = re.compile(
    r"\b(?:(from|join)|table|view|into|merge|update|exists|function|procedure)\s+"
    r"`?([a-z][a-z0-9-]*)`?\.`?\w+`?\.`?[\w{]",
    re.IGNORECASE,
)
_TESTS = {"test", "tests", "fixtures", "testdata"}
_PUBLIC = "bigquery-public-data"
# A file of such a name takes its table's name from its folder.
_GENERIC = {"query", "view", "table", "select", "main", "model"}
# A layout is believed once this share of its files bears it out. Nothing reads the last marts.
_LEAST_SHARE = 0.25


class Inferred(Struct, frozen=True):
    """An entry for `[[destinations]]`, and the grounds for it."""

    file: str
    table: str
    kind: Literal["table", "view"]
    mode: Literal["replace", "append"]
    files: int  # that it covers
    confirmed: int  # those whose table another file reads or describes


class _Guess(NamedTuple):
    file: str  # as a rule has them
    table: str
    table_id: str


def default_project(scripts: Iterable[Script], tables: Iterable[str]) -> str | None:
    """The project that most tables are made in, or else read from or described in."""
    made, read = Counter[str](), Counter[str]()
    for script in scripts:
        for is_read, project in set(_FULL_NAME.findall(_COMMENT.sub("", script.sql))):
            (read if is_read else made)[project] += 1
        made.update(parts[0] for each in script.outputs if (parts := ids.split_table(each.table)))
    read.update(parts[0] for table in tables if (parts := ids.split_table(table)))
    del read[_PUBLIC]
    for counts in (made, read):
        for project, count in counts.most_common(1):
            if 2 * count > counts.total() and re.fullmatch(r"[\w-]+", project):
                return project
    return None


def destinations(estate: Estate, project: str | None) -> tuple[list[Inferred], list[str]]:
    """The rules, and the bare queries that are left without one."""
    tables = _Tables(estate)
    by_rule: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for file in tables.queries:
        for guess in _guesses(PurePosixPath(file), project):
            by_rule[guess.file, guess.table][file] = guess.table_id

    def confirmed(files: Mapping[str, str]) -> int:
        return sum(tables.bears_out(file, table) for file, table in files.items())

    found: list[Inferred] = []
    placed: dict[str, str] = {}
    # Of two layouts that fit as well, the one that takes more from the path holds for more.
    for rule in sorted(by_rule, key=lambda r: (-confirmed(by_rule[r]), -r[1].count("{"), r)):
        files = {file: table for file, table in by_rule[rule].items() if file not in placed}
        hits = confirmed(files)
        is_safe = not any(tables.is_look(f, t) or t in tables.made for f, t in files.items())
        if hits >= max(2, _LEAST_SHARE * len(files)) and (is_safe or 2 * hits > len(files)):
            found.append(tables.inferred(*rule, files, hits))
            placed |= files
    taken = set(placed.values())
    named: dict[str, list[str]] = defaultdict(list)
    for file in sorted(tables.queries.keys() - placed.keys()):
        if (table := tables.named_like(file)) and table not in taken and "{" not in file:
            named[table].append(file)
    for table, (file, *rivals) in named.items():
        if not rivals:
            found.append(tables.inferred(file, tables.as_written(table), {file: table}, 1))
            placed[file] = table
    for file in sorted(filter(None, {problem.file for problem in estate.inventory.problems})):
        is_unplaced_schema = file.endswith((".json", ".yaml", ".yml")) and "{" not in file
        if is_unplaced_schema and (table := tables.named_like(file)) and table not in estate.assets:
            found.append(Inferred(file, tables.as_written(table), "table", "replace", 1, 1))
    return found, sorted(tables.queries.keys() - placed.keys())


def _guesses(file: PurePosixPath, project: str | None) -> Iterator[_Guess]:
    """Each way to read a path as `project/dataset/table` or `dataset.table`."""
    stem, dot, suffix = re.split(r"(?i)(\.)(?=sql(?:\.\w+)?$)", file.name, maxsplit=1)
    folders, end = list(file.parts[:-1]), dot + suffix
    if stem.lower() in _GENERIC:
        names, separator, end = folders, "/", f"/{file.name}"
        folders = []
    elif "." in stem:
        names, separator = stem.split("."), "."
    else:
        names, separator, folders = [*folders, stem], "/", []
    for keys in (("project", "dataset", "table"), ("dataset", "table")):
        above, own = names[: -len(keys)], names[-len(keys) :]
        if len(own) == len(keys) and not (above and separator == ".") and "{" not in str(file):
            fields = [f"{{{key}}}" for key in keys]
            pattern = "/".join([*folders, *above, separator.join(fields)]) + end
            yield _Guess(pattern, ".".join(fields), qualify(".".join(own), project))


def _may_fill_a_table(script: Script, file: str) -> bool:
    """A test's copy of a query fills nothing, nor does an export or a check."""
    if not script.id.startswith("sql:") or _TESTS.intersection(file.lower().split("/")):
        return False
    return any(map(is_query, flatten(parse(script.sql))))


class _Tables:
    """Who reads and who makes each table."""

    def __init__(self, estate: Estate) -> None:
        self._estate = estate
        self.queries: dict[str, set[str]] = {}  # what each bare query's file reads
        self.made: set[str] = set()
        self._readers: dict[str, set[str | None]] = defaultdict(set)
        for script, step in estate.outlines():
            for table in step.reads:
                self._readers[table].add(script.file)
            if step.mode in ("replace", "create"):
                self.made.add(step.target)
            summary = estate.summaries[script.id]
            is_bare = all(each.kind == "result" for each in summary.steps) and not summary.defines
            if is_bare and script.file and _may_fill_a_table(script, script.file):
                self.queries[script.file] = set(step.reads)
        self._by_name: dict[str, list[str]] = defaultdict(list)
        for table in self._readers.keys() - self.made:
            self._by_name[table.rpartition(".")[2].lower()].append(table)
        self._variables = {
            placeholder(name): name
            for script in estate.scripts.values()
            for name in script.missing_variables
        }

    def is_look(self, file: str, table: str) -> bool:
        """A query of nothing but the table that it is named after does not fill it."""
        return self.queries[file] == {table}

    def bears_out(self, file: str, table: str) -> bool:
        is_known = table in self._estate.assets or bool(self._readers.get(table, set()) - {file})
        return is_known and table not in self.made and not self.is_look(file, table)

    def named_like(self, file: str) -> str | None:
        """The table of the file's name that others read, and that it does not read itself.

        Of several, it is the one whose dataset the path names, or else the one that most read.
        """
        path = PurePosixPath(file.lower())
        *before, stem = re.sub(r"\.(sql.*|json|ya?ml)$", "", path.name).split(".")
        name = path.parent.name if stem in _GENERIC else stem
        plain = re.sub(r"^\d+[_-]+", "", name).replace("-", "_")
        found = self._by_name.get(name) or self._by_name.get(plain, [])
        words = {*path.parts[:-1], *before}
        datasets = {table: table.lower().rpartition(".")[0].rpartition(".")[2] for table in found}
        near = [table for table in found if datasets[table] in words] or [
            table for table in found if words.intersection(re.split(r"[_{}]", datasets[table]))
        ]
        own = self.queries.get(file, ())
        choices = Counter({t: len(self._readers[t]) for t in near or found if t not in own})
        for table, readers in choices.most_common(1):
            is_clear = len(choices) == 1 or (
                file in self.queries and 3 * readers > 2 * choices.total()
            )
            if is_clear and ids.split_table(table):
                return table
        return None

    def as_written(self, table: str) -> str:
        """With `${name}` for each placeholder, so that it follows the variable once that is set."""
        return re.sub(r"\{(\w+)\}", lambda m: f"${{{self._variables.get(m[0], m[1])}}}", table)

    def inferred(self, file: str, table: str, files: Mapping[str, str], hits: int) -> Inferred:
        # A table with a schema of its own is loaded into, and does not take the query's.
        assets = [self._estate.assets.get(each) for each in files.values()]
        is_loaded = 2 * sum(bool(asset and asset.columns) for asset in assets) > len(assets)
        if "view" in PurePosixPath(file.lower()).name.split(".") or "/views/" in f"/{file}":
            return Inferred(file, table, "view", "replace", len(files), hits)
        return Inferred(
            file, table, "table", "append" if is_loaded else "replace", len(files), hits
        )
