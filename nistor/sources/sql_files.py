"""SQL files in the workspace, each a script."""

import hashlib
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from msgspec.structs import replace

from nistor import ids
from nistor.model import Output, Problem, Report, Script
from nistor.sources.base import LocalSource, Scan, Source, Tool, relative
from nistor.sources.common.names import qualify
from nistor.workspace.config import (
    ConfigFile,
    Dataset,
    Destination,
    Project,
    SourceConfig,
    Text,
    Texts,
)
from nistor.workspace.files import FileError, as_prefix, is_bare, join, matcher, read_source_text
from nistor.workspace.templates.sql import Given, Sql, SqlTemplates
from nistor.workspace.templates.variables import Variables, value_of
lazy from nistor.workspace.templates.unknowns import placeholder

SUFFIXES = (".sql", ".sql.j2", ".sql.jinja", ".sql.jinja2")
MAX_SQL_BYTES = 10_000_000
_EMPTIED = "all its files are gone; if that is meant, run `nistor compile --allow-empty`"
_WRITES = re.compile(r"(?im)^[ \t]*(?:CREATE(?! +(?:OR +REPLACE +)?TEMP)|INSERT +INTO|MERGE)\b")
_PLACEHOLDER = re.compile(r"(?<!\$)\{(\w+)\}")
_VARIABLE = re.compile(r"\$\{([A-Za-z_][\w.]*)\}")


class SqlConfig(SourceConfig, frozen=True, kw_only=True, tag="sql"):
    path: Text = "."
    include: Texts = ("*",)
    exclude: tuple[Text, ...] = ()
    default_project: Project | None = None
    default_dataset: Dataset | None = None


class PlainSql(Tool[SqlConfig]):
    settings = SqlConfig
    rank = 50
    suffixes = SUFFIXES

    def __init__(self, scan: Scan) -> None:
        super().__init__(scan)
        _check_destinations(scan.file, scan.default_project)
        self._names: set[str] = set()

    def listed(self, entry: SqlConfig) -> Source:
        scan, path = self.scan, relative(entry.path)
        if (scan.root / path).is_file():
            files, unlisted = {path}, {}
        else:
            tree = scan.tree_of(path) if path else scan.tree
            included, excluded = matcher(entry.include), matcher(entry.exclude)
            start, unlisted = len(as_prefix(path)), tree.unlisted
            files = {
                f
                for f in tree.under(path, SUFFIXES)
                if included(f[start:]) and not excluded(f[start:])
            }
            if not scan.is_owned(as_prefix(path)):  # or else a tool's folder was asked for by name
                files = scan.unowned(files)
        files -= scan.taken
        scan.taken |= files
        self._names.add(name := entry.name or self.name_for(path))
        return SqlFiles(
            name,
            scan.root,
            frozenset(files),
            unlisted,
            Destinations(scan.config.destinations, scan.variables),
            entry.default_project or scan.default_project,
            entry.default_dataset or scan.config.default_dataset,
            path,
            scan.variables,
            scan.complete,
            scan.given_to,
        )

    def discover(self) -> list[Source]:
        return [] if self.kind() in self._names else [self.listed(SqlConfig())]


def _check_destinations(file: ConfigFile, project: str | None) -> None:
    config = file.config
    sql = [source for source in config.sources if isinstance(source, SqlConfig)]
    project = project or next((s.default_project for s in sql if s.default_project), None)
    dataset = config.default_dataset or next(
        (s.default_dataset for s in sql if s.default_dataset), None
    )
    for index, rule in enumerate(file.config.destinations):
        try:
            _file_pattern(rule)
        except ValueError as error:
            raise file.error(str(error), "destinations", index, "table") from None
        if "{" not in rule.table and not ids.split_table(qualify(rule.table, project, dataset)):
            cause = f"`{rule.table}` needs a project and a dataset; name them, or set the defaults"
            raise file.error(cause, "destinations", index, "table")


class Destinations:
    """Gives a plain SELECT file the table of the first rule that matches it."""

    def __init__(self, rules: Sequence[Destination], variables: Variables) -> None:
        self._variables = variables
        self._exact = {join(r.file): r for r in reversed(rules) if "{" not in r.file}
        self._templates = [(_file_pattern(r), r) for r in rules if "{" in r.file]

    def of(self, file: str, project: str | None, dataset: str | None) -> tuple[Output, ...]:
        if rule := self._exact.get(file):
            return (_output(rule, qualify(self._filled(rule.table), project, dataset)),)
        for pattern, rule in self._templates:
            if found := pattern.fullmatch(file):
                table = self._filled(found.expand(_PLACEHOLDER.sub(r"\\g<\1>", rule.table)))
                return (_output(rule, qualify(table, project, dataset)),)
        return ()

    def _filled(self, table: str) -> str:
        def fill(found: re.Match[str]) -> str:
            value = value_of(found[1], self._variables)
            return placeholder(found[1]) if value is None else str(value)

        return _VARIABLE.sub(fill, table)


def _output(rule: Destination, table: str) -> Output:
    # BigQuery appends by name, and leaves NULL in a column that the query lacks.
    return Output(table, rule.kind, rule.mode, strict=rule.mode != "append")


def _file_pattern(rule: Destination) -> re.Pattern[str]:
    """Raises ValueError if the rule's placeholders do not fit together."""
    parts = _PLACEHOLDER.split(join(rule.file))
    names = parts[1::2]
    if len(set(names)) < len(names) or not all(name.isidentifier() for name in names):
        raise ValueError("each {placeholder} in `file` needs a name of its own")
    if missing := set(_PLACEHOLDER.findall(rule.table)) - set(names):
        raise ValueError(f"`table` uses {{{min(missing)}}}, which `file` does not have")
    if re.search(r"[{}/\s]", _VARIABLE.sub("", _PLACEHOLDER.sub("", rule.table))):
        raise ValueError("`table` must look like project.dataset.table")
    return re.compile(
        "".join(f"(?P<{part}>[^/]+)" if i % 2 else re.escape(part) for i, part in enumerate(parts))
    )


@dataclass(frozen=True)
class SqlFiles(LocalSource):
    name: str
    root: Path
    files: frozenset[str]
    unlisted: dict[str, str]
    destinations: Destinations
    default_project: str | None
    default_dataset: str | None
    folder: str = ""  # the one that a listed source names
    variables: Variables = field(default_factory=dict)
    complete: Callable[[Script], Script] = lambda script: script
    given_to: Callable[[str], Given | None] = lambda file: None
    # The files whose text and settings are known to be those of the previous report.
    unchanged: frozenset[str] = frozenset()
    kind = "sql"

    def claims(self, file: str) -> bool:
        return file in self.files

    def rendered(self, file: str, text: str) -> str:
        """The SQL that one of its files would give with this text."""
        return SqlTemplates(self.root, self.variables).read(text, file, self.given_to(file)).text

    def read(self, previous: Report | None) -> Report:
        scripts: dict[str, Script] = {}
        templates = SqlTemplates(self.root, self.variables)
        earlier = {script.id: script for script in previous.scripts} if previous else {}
        for file in sorted(self.files):
            shown = _printable(file)
            script_id = ids.asset_id("sql", shown)
            if script_id in scripts:  # `a/b.sql` and `a:b.sql`
                script_id += "~" + hashlib.sha256(shown.encode()).hexdigest()[:8]
            script = earlier.get(script_id) if file in self.unchanged else None
            if not script or script.file != file or _may_rest_on_other_files(script):
                script = self._script(script_id, file, shown, templates)
            scripts[script_id] = script
        included = {file for script in scripts.values() for file in script.includes}
        scripts = {
            key: script
            for key, script in scripts.items()
            if script.file not in included or _stands_alone(script)
        }
        folders = {_printable(folder): why for folder, why in sorted(self.unlisted.items())}
        if previous:
            folders |= dict.fromkeys(self._emptied(previous, scripts), _EMPTIED)
        return Report(
            scripts=tuple(scripts.values()),
            problems=tuple(
                Problem("unreadable", f"{folder or '.'}: {why}", folder or None)
                for folder, why in folders.items()
            ),
            unread=tuple(ids.asset_id("sql", folder) for folder in folders),
        )

    def _emptied(self, previous: Report, scripts: dict[str, Script]) -> list[str]:
        """Folders that are still there and have lost all their files.

        One file is taken to be deleted on purpose, unless it was all that a listed source had.
        """
        lost: Counter[str] = Counter()
        texts = {script.sql for script in scripts.values()}  # a file that was moved is not lost
        for script in previous.scripts:
            if script.file and script.id not in scripts and script.sql not in texts:
                lost.update(map(str, PurePosixPath(script.file).parents[:-1]))
        return [
            f"{folder}/"
            for folder, count in sorted(lost.items())
            if (count > 1 or folder == self.folder) and is_bare(self.root / folder)
        ]

    def _script(self, script_id: str, file: str, shown: str, templates: SqlTemplates) -> Script:
        outputs = self.destinations.of(shown, self.default_project, self.default_dataset)
        try:
            text = read_source_text(self.root, file, MAX_SQL_BYTES)
            sql = templates.read(text, shown, self.given_to(file))
        except FileError as error:
            problem = Problem(error.code, _printable(str(error)), shown, error.line)
            sql = Sql("", problems=(problem,))
        script = Script(
            script_id,
            sql.text,
            name=shown,
            file=shown,
            default_project=self.default_project,
            default_dataset=self.default_dataset,
            outputs=outputs,
            problems=sql.problems,
            lines=sql.lines,
            run_dates=tuple(sorted(sql.run_dates)),
            handed_texts=tuple(sorted(sql.handed)),
            includes=tuple(sorted(sql.included)),
            absent_files=tuple(sorted(sql.absent)),
            missing_variables=dict(sorted(sql.missing.items())),
        )
        script = self.complete(script)
        if sql.queries:
            outputs = tuple(replace(o, line=line) for o in script.outputs for line in sql.queries)
            return replace(script, outputs=outputs)
        return script


def _may_rest_on_other_files(script: Script) -> bool:
    return bool(script.lines or script.includes or script.absent_files)


def _stands_alone(script: Script) -> bool:
    """Whether a file that another includes is also run by itself. If not, it is read in there."""
    return bool(script.outputs) or _WRITES.search(script.sql) is not None


def _printable(text: str) -> str:
    """A file's name need not be UTF-8, but whatever is stored must be."""
    if text.isascii():
        return text
    return text.encode(errors="surrogateescape").decode(errors="backslashreplace")
