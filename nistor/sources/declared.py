"""Assets that `nistor.toml` declares: consumers that no tool reports, and facts about tables."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from nistor import ids
from nistor.errors import InputError
from nistor.model import BAD_RECORD, Asset, ForeignKey, Problem, Report, Script
from nistor.sources.base import LocalSource, Scan
from nistor.sources.common.names import node_id, qualify
from nistor.workspace.config import FILE_NAME, ConfigFile, DeclaredAsset, as_tuple
from nistor.workspace.files import join

_PATH = re.compile(r"[\w -]+(\[\])?(\.[\w -]+(\[\])?)*")


@dataclass(frozen=True)
class Declared(LocalSource):
    entries: Sequence[DeclaredAsset]
    default_project: str | None
    default_dataset: str | None
    problems: tuple[Problem, ...] = ()
    project_aliases: dict[str, str] = field(default_factory=dict)
    name = "declared"
    kind = "declared"

    def claims(self, file: str) -> bool:
        return file == FILE_NAME

    def read(self, previous: Report | None) -> Report:
        assets = [self._asset(entry) for entry in self.entries]
        scripts = [
            Script(
                asset.id,
                sql,
                type=asset.type,
                name=asset.name or asset.id.rpartition(":")[2],
                file=FILE_NAME,
                verbatim=False,
                default_project=self.default_project,
                default_dataset=self.default_dataset,
                owners=asset.owners,
            )
            for asset, entry in zip(assets, self.entries, strict=True)
            if (sql := entry.sql or self._query(entry))
        ]
        # The fault of a bad entry may lie in its id, so any that is missing could be that one.
        unread = ("",) if any(problem.code == BAD_RECORD for problem in self.problems) else ()
        return Report(
            tuple(assets),
            tuple(scripts),
            problems=self.problems,
            unread=unread,
            project_aliases=self.project_aliases,
        )

    def id_of(self, text: str) -> str:
        return node_id(text, self.default_project, self.default_dataset)

    def _asset(self, entry: DeclaredAsset) -> Asset:
        asset_id = self.id_of(entry.id)
        return Asset(
            asset_id,
            entry.type or ("table" if ids.is_table(asset_id) else asset_id.partition(":")[0]),
            name=entry.name,
            description=entry.description,
            primary_key=entry.primary_key,
            foreign_keys=tuple(self._foreign_key(*pair) for pair in entry.foreign_keys.items()),
            policy_tags={path: as_tuple(tags) for path, tags in entry.policy_tags.items()},
            labels=entry.labels,
            owners=as_tuple(entry.owners),
            url=entry.url,
            streamed=entry.streamed,
            upstream=tuple(dict.fromkeys(map(self.id_of, entry.reads))),
            downstream=tuple(dict.fromkeys(map(self.id_of, entry.writes))),
        )

    def _query(self, entry: DeclaredAsset) -> str | None:
        """The columns that a consumer reads, as a query, so that they are judged like any other."""
        if not isinstance(entry.reads, dict) or not entry.reads:
            return None
        reads: dict[str, list[str]] = {}
        for table, listed in entry.reads.items():
            reads.setdefault(self.id_of(table), []).extend(listed)
        selected: dict[str, str] = {}
        tables = []
        for table, paths in reads.items():
            tables.append(f"`{table}` AS `{table}`")  # a fault quotes the alias
            for path in paths:
                name = re.sub(r"\W+", "_", path).strip("_").lower()
                name += f"_{len(selected)}" if name in selected else ""
                selected[name] = f"  {_value(table, path)} AS `{name}`"
        return "SELECT\n" + ",\n".join(selected.values()) + f"\nFROM {', '.join(tables)}"

    def _foreign_key(self, column: str, target: str) -> ForeignKey:
        table, _, key = target.rpartition(".")
        return ForeignKey(column, qualify(table, self.default_project, self.default_dataset), key)


def declared_source(scan: Scan, lenient: bool) -> Declared | None:
    """If `lenient`, a bad `[[assets]]` entry is a problem of the source, and not an error."""
    file = scan.file
    assets, faults = _declared_assets(file, scan.default_project)
    if faults and not lenient:
        raise faults[0]
    problems = [Problem(BAD_RECORD, str(f).replace(str(file.path), FILE_NAME, 1)) for f in faults]
    for index, rule in enumerate(scan.config.destinations):
        if "{" not in rule.file and join(rule.file) not in scan.taken:
            message = f"{rule.file} has a destination, but is not among the SQL files"
            line = file.line_of("destinations", index, "file")
            problems.append(Problem("unknown_file", message, FILE_NAME, line))
    dataset, aliases = scan.config.default_dataset, scan.config.project_aliases
    source = Declared(assets, scan.default_project, dataset, tuple(problems), aliases)
    return source if assets or problems or aliases else None


def _declared_assets(
    file: ConfigFile, project: str | None
) -> tuple[list[DeclaredAsset], list[InputError]]:
    """The sound entries, and what is wrong with each of the others."""
    sound: dict[str, DeclaredAsset] = {}
    faults = []
    dataset = file.config.default_dataset
    for index, entry in enumerate(file.assets):
        if isinstance(entry, InputError):
            faults.append(entry)
        elif fault := next(_faults_of(entry, project, dataset), None):
            faults.append(file.error(fault[1], "assets", index, fault[0]))
        elif sound.setdefault(own := node_id(entry.id, project, dataset), entry) is not entry:
            faults.append(file.error(f"{own} is declared twice", "assets", index, "id"))
    return list(sound.values()), faults


def _faults_of(
    entry: DeclaredAsset, project: str | None, dataset: str | None
) -> Iterator[tuple[str, str]]:
    """Each with the key that it is at."""
    named = {
        "id": [entry.id],
        "reads": list(entry.reads),
        "writes": list(entry.writes),
        "foreign_keys": [key.rpartition(".")[0] or key for key in entry.foreign_keys.values()],
    }
    for key, names in named.items():
        for name in names:
            found = node_id(name, project, dataset)
            if ids.is_table(found) and ("/" in found or ids.split_table(found) is None):
                yield key, f"`{name}` is neither project.dataset.table nor kind:name"
    is_table = ids.is_table(node_id(entry.id, project, dataset))
    if entry.sql and is_table:
        yield "sql", "`sql` is for a consumer; put a table's SQL in a file of its own"
    for name, paths in entry.reads.items() if isinstance(entry.reads, dict) else ():
        if is_table or not ids.is_table(name) or entry.sql:
            yield (
                "reads",
                "`reads` can name columns only for a consumer of tables that has no `sql`",
            )
        if wrong := next((path for path in paths if not _PATH.fullmatch(path)), None):
            yield "reads", f"`{wrong}` is not a column, such as total, address.city or items[].sku"


def _value(row: str, path: str) -> str:
    """
    >>> _value("t", "items[].sku")
    'ARRAY(SELECT `t.items[]`.`sku` FROM UNNEST(`t`.`items`) AS `t.items[]`)'
    """
    head, _, rest = path.partition("[].")
    parts = [row, *head.removesuffix("[]").split(".")]
    field, element = ".".join(f"`{part}`" for part in parts), f"{row}.{head}[]"
    return (
        f"ARRAY(SELECT {_value(element, rest)} FROM UNNEST({field}) AS `{element}`)"
        if rest
        else field
    )
