"""Says how much of a planned graph is traced, and what could not be read."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from msgspec import Struct, field
from msgspec.structs import astuple, replace

from nistor import ids
from nistor.estate.estate import Estate
from nistor.estate.file_status import status_of
from nistor.estate.plan import Plan
from nistor.estate.steps import is_gap, problems_of
from nistor.model import BAD_RECORD, Problem, Script
from nistor.sql.library.tables import well_known
from nistor.sql.result import FAULTS, PLACEHOLDER_NAME
from nistor.sql.syntax.placeholders import has_placeholder

MAX_DIAGNOSTICS = 10_000
MAX_MISSING = 20


class ColumnCounts(Struct):
    """Columns, by how far their lineage is known."""

    traced: int = 0
    constant: int = 0
    partial: int = 0
    untraced: int = 0
    # Columns that nothing is known to write, as in raw tables.
    origin: int = 0

    @property
    def traced_share(self) -> float | None:
        written = self.traced + self.constant + self.partial + self.untraced
        return round((self.traced + self.constant) / written, 4) if written else None


class FileCounts(Struct, frozen=True):
    """The files that hold SQL or that a source could not read, by how much was understood."""

    read: int = 0
    partly_read: int = 0
    unread: int = 0

    @property
    def total(self) -> int:
        return self.read + self.partly_read + self.unread


class TableCounts(Struct, frozen=True):
    """Tables and views, by whether all, some or none of their columns are known."""

    known: int = 0
    partly_known: int = 0
    unknown: int = 0

    @property
    def total(self) -> int:
        return self.known + self.partly_known + self.unknown


class MissingSchema(Struct, frozen=True):
    id: str
    # The scripts that read it, or a table that is open because it takes its `*`.
    scripts: int
    open_tables: int


class MissingVariable(Struct, frozen=True):
    name: str
    scripts: int
    uses: int


class Coverage(Struct, frozen=True):
    assets: int = 0
    assets_by_type: dict[str, int] = {}
    placeholders: int = 0
    columns: ColumnCounts = field(default_factory=ColumnCounts)
    scripts: int = 0
    scripts_with_gaps: int = 0
    diagnostics_by_code: dict[str, int] = {}
    # The gravest first, up to a limit.
    diagnostics: tuple[Problem, ...] = ()
    files: FileCounts = field(default_factory=FileCounts)
    tables: TableCounts = field(default_factory=TableCounts)
    # What would gain the most comes first.
    missing_schemas: tuple[MissingSchema, ...] = ()
    missing_variables: tuple[MissingVariable, ...] = ()

    def with_files_read(self, more: int) -> Coverage:
        """Each is one script with no diagnostic."""
        files = replace(self.files, read=self.files.read + more)
        return replace(self, scripts=self.scripts + more, files=files)

    def exchanged(self, gone: Counted, come: Counted) -> Coverage:
        """With other counts for some assets. Of those that are new, a table has a known schema."""
        new = {asset_id: each for asset_id, each in come.items() if asset_id not in gone}
        known = self.tables.known + sum(map(ids.is_table, new))
        rows = [astuple(self.columns), *(each.columns for each in come.values())]
        rows += (tuple(-count for count in each.columns) for each in gone.values())
        return replace(
            self,
            assets=self.assets + len(new),
            assets_by_type=dict(
                Counter(self.assets_by_type) + Counter(e.type for e in new.values())
            ),
            columns=ColumnCounts(*map(sum, zip(*rows, strict=True))),
            tables=replace(self.tables, known=known),
        )


class AssetCounts(NamedTuple):
    type: str
    placeholder: bool
    columns: list[int]  # in the order of `ColumnCounts`


Counted = Mapping[str, AssetCounts]


def coverage(plan: Plan, assets: Iterable[AssetCounts]) -> Coverage:
    counted = list(assets)
    estate = plan.estate
    by_script = [
        problems_of(script, estate.summaries[script.id].diagnostics)
        for script in estate.scripts.values()
    ]
    problems = [*plan.estate.inventory.problems, *plan.problems]
    problems += (problem for found in by_script for problem in found)
    problems.sort(key=lambda problem: (not is_gap(problem.code), problem.code not in FAULTS))
    return Coverage(
        assets=len(counted),
        assets_by_type=dict(Counter(asset.type for asset in counted)),
        placeholders=sum(asset.placeholder for asset in counted),
        columns=ColumnCounts(*map(sum, zip(*(asset.columns for asset in counted), strict=True))),
        scripts=len(by_script),
        scripts_with_gaps=sum(any(is_gap(p.code) for p in found) for found in by_script),
        diagnostics_by_code=dict(Counter(problem.code for problem in problems)),
        diagnostics=tuple(problems[:MAX_DIAGNOSTICS]),
        files=_files(estate),
        tables=_tables(plan),
        missing_schemas=_missing_schemas(plan),
        missing_variables=_missing_variables(estate),
    )


def _files(estate: Estate) -> FileCounts:
    scripts: dict[str, list[Script]] = defaultdict(list)
    for script in estate.scripts.values():
        if script.file:
            scripts[script.file].append(script)
    statuses = {file: status_of(file, estate, held).status for file, held in scripts.items()}
    for problem in estate.inventory.problems:
        if problem.file and is_gap(problem.code) and statuses.get(problem.file, "read") == "read":
            is_partly = problem.file in scripts or problem.code == BAD_RECORD
            statuses[problem.file] = "partly_read" if is_partly else "unread"
    counts = Counter(statuses.values())
    return FileCounts(counts["read"], counts["partly_read"], counts["unread"])


def _tables(plan: Plan) -> TableCounts:
    known = partly_known = unknown = 0
    for table in filter(ids.is_table, plan.nodes):
        if (packed := plan.estate.registry.table(table)) and packed.is_closed:
            known += 1
            continue
        schema = packed.unpack() if packed else well_known(table)
        if schema is None or not schema.columns:
            unknown += 1
        elif schema.open:
            partly_known += 1
        else:
            known += 1
    return TableCounts(known, partly_known, unknown)


def _missing_schemas(plan: Plan) -> tuple[MissingSchema, ...]:
    estate = plan.estate
    readers: dict[str, set[str]] = defaultdict(set)
    opened: dict[str, set[str]] = defaultdict(set)
    for script, step in estate.outlines():
        for table in step.reads:
            readers[table].add(script.id)
        packed = estate.registry.table(step.target) if step.starred else None
        if packed and not packed.is_closed and packed.unpack().open:
            for table in step.starred:
                opened[table].add(step.target)
    found = []
    for table in filter(ids.is_table, readers):
        # A name with a placeholder needs its variable first.
        if "{" in table or estate.registry.table(table) or well_known(table):
            continue
        reached, pending = {table}, [table]
        for each in pending:
            pending += (more := opened.get(each, set()) - reached)
            reached |= more
        scripts = set[str]().union(*(readers.get(each, ()) for each in reached))
        found.append(MissingSchema(table, len(scripts), len(reached) - 1))
    found.sort(key=lambda each: (-each.scripts, -each.open_tables, each.id))
    return tuple(found[:MAX_MISSING])


def _missing_variables(estate: Estate) -> tuple[MissingVariable, ...]:
    scripts, uses = Counter[str](), Counter[str]()
    for script in estate.scripts.values():
        scripts.update(script.missing_variables.keys())
        uses.update(script.missing_variables)
    names = sorted(scripts, key=lambda name: (-scripts[name], -uses[name], name))
    return tuple(MissingVariable(name, scripts[name], uses[name]) for name in names[:MAX_MISSING])


def templated_tables(estate: Estate) -> tuple[Problem, ...]:
    """The graph links tables by their spelling, so such a reader may be missing from any answer."""
    found = sorted(
        (script.file or script.id, table)
        for script, step in estate.outlines()
        for table in (*step.reads, step.target)
        if ids.is_table(table) and has_placeholder(table)
    )
    if not found:
        return ()
    (file, table), others = found[0], len({file for file, _ in found}) - 1
    message = f"{table} may be any table that fits; give its variables values under [vars]"
    more = f" ({others:,} more files have such names)" if others else ""
    return (Problem(PLACEHOLDER_NAME, message + more, file),)
