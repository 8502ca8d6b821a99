"""Who was seen to read each table, and whether anything needs it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from fnmatch import filter as matching
from typing import Literal

from msgspec import Struct

from nistor import ids
from nistor.estate.file_mentions import FileMention, FileMentions
from nistor.estate.nodes import describe, feeds
from nistor.estate.plan import Plan
from nistor.estate.queries import one_offs
from nistor.estate.readings import Reading, TableRead, is_doubt, reading_of
from nistor.estate.steps import VIEW_KINDS
from nistor.model import PROCESS_TYPES, Observed, Query
from nistor.sql.key_columns import KeyColumn, find_key_columns
from nistor.sql.names import Defaults
from nistor.sql.syntax.placeholders import PLACEHOLDER, is_anonymous

_ANY_COLUMN = TableRead((), is_whole=False, is_starred=False)

_BUILDERS = PROCESS_TYPES - {"assertion", "test"}

Need = Literal["needed", "feeds_unused", "unused"]


class Runner(Struct, frozen=True, array_like=True, gc=False):
    principal: str | None
    tool: str | None
    url: str | None
    node_id: str | None  # the asset that these were runs of
    runs: int
    last_run_at: datetime


class Use(Struct, frozen=True, array_like=True, gc=False):
    query: str
    read: TableRead
    runners: tuple[Runner, ...]
    is_one_off: bool


class TableUsage(Struct, array_like=True, gc=False):
    uses: list[Use] = []
    need: Need | None = None  # None if it is no table, or one that no source describes
    # The unused tables that it feeds next, if that is all that it does.
    leads_to: tuple[str, ...] = ()
    # Something may read any of its columns.
    is_opaque: bool = False
    # The columns that are in use with no reader: keys, and those that a template names.
    reserved_columns: tuple[str, ...] = ()
    mentions: tuple[FileMention, ...] = ()


class Watch(Struct, frozen=True):
    """What one compile knew of the jobs that ran."""

    sources: dict[str, Observed]
    unplaced_runs: int
    # Since when it, and the usage of each table, has been as it is.
    saved_at: datetime | None = None
    unsearched_files: tuple[str, ...] = ()  # the error for each


class Usage:
    def __init__(
        self, plan: Plan, earlier: Mapping[str, Reading], files: FileMentions | None
    ) -> None:
        self._plan, self._estate = plan, plan.estate
        self.tables: dict[str, TableUsage] = defaultdict(TableUsage)
        self.readings: dict[str, Reading] = {}
        # The runs of SQL that was not understood, and for which BigQuery names no table.
        self.unplaced_runs = 0
        self._sources = {node: feeds(plan, node) for node in plan.nodes}
        self._all_tables = sorted(filter(ids.is_table, plan.nodes))
        self._needed: set[str] = set()
        one_off_ids = {query.script.id for query in one_offs(self._estate)}
        for key, query in self._estate.inventory.queries.items():
            self.readings[key] = reading_of(query.script, self._estate, earlier.get(key))
            self._add_query(query, self.readings[key], key in one_off_ids)
        self._add_assets()
        self._add_keys()
        if files:
            self._add_files(files)
        self._add_needs()

    def _add_query(self, query: Query, reading: Reading, is_one_off: bool) -> None:
        key, inventory = query.script.id, self._estate.inventory
        own = key if key in inventory.activity else None
        runners = tuple(
            Runner(
                runs.principal,
                runs.tool,
                runs.url,
                inventory.run_of.get((key, runs.asset), own),
                sum(runs.daily),
                runs.last_at,
            )
            for runs in query.runs
        )
        read: dict[str, TableRead] = {}
        for name, found in reading.tables.items():
            read |= dict.fromkeys(self._maybe_meant(name), _ANY_COLUMN)
            for table in (name, *self._estate.registry.names.shards(name)):
                read[table] = _both(read[table], found) if table in read else found
        # BigQuery's own list shows what lies behind a routine or a view that Nistor cannot read.
        listed = set(map(self._estate.registry.names.canonical, query.referenced))
        listed.update(*map(self._estate.registry.names.shards, query.referenced))
        listed -= {*read, *map(self._estate.registry.names.canonical, query.writes)}
        read |= dict.fromkeys(listed - self._beneath(read) if listed else (), _ANY_COLUMN)
        for table, found in read.items():
            self.tables[table].uses.append(Use(key, found, runners, is_one_off))
        if own in self._plan.nodes:
            self.tables[key].uses.append(Use(key, TableRead((), True, False), runners, False))
        # What a known job reads is needed only if what it writes is.
        if not query.writes or not all(runner.node_id for runner in runners):
            self._needed.update(read)
        else:
            self._needed.update(read.keys() - self._read_by(runners))
        if reading.has_gap and not query.referenced:
            self.unplaced_runs += sum(runner.runs for runner in runners)

    def _read_by(self, runners: Iterable[Runner]) -> set[str]:
        summaries = self._estate.summaries
        scripts = (runner.node_id for runner in runners if runner.node_id in summaries)
        return {
            table
            for _, step in self._estate.outlines(filter(None, scripts))
            for table in step.reads
        }

    def _beneath(self, tables: Iterable[str]) -> set[str]:
        """What the SQL of these views and wildcards reads, to any depth."""
        found, pending = set[str](), list(tables)
        for table in pending:
            planned = self._plan.nodes.get(table)
            is_view = planned and planned.own and self._plan.outline(planned.own).kind in VIEW_KINDS
            if is_view or table.endswith("*"):
                more = {edge.source for edge in self._sources.get(table, ()) if edge.traced} - found
                found |= more
                pending += more
        return found

    def _maybe_meant(self, name: str) -> list[str]:
        """The tables that fit a name which lacks its dataset, or has a placeholder."""
        if ("{" not in name and ids.split_table(name)) or not ids.is_table(name):
            return []
        if is_anonymous(name) and is_anonymous(name.rpartition(".")[0] or name):
            return []  # it may be any table at all, which is a blind spot
        pattern = PLACEHOLDER.sub("*", name).replace("[", "[[]")
        return matching(self._all_tables, pattern if ids.split_table(name) else f"*.{pattern}")

    def _add_assets(self) -> None:
        opaque: set[str] = set()
        for script, step in self._estate.outlines():
            if script.problems or any(map(is_doubt, step.diagnostics)):
                opaque.update(step.reads)
            self._needed.update(
                meant := [t for name in step.reads for t in self._maybe_meant(name)]
            )
            opaque.update(meant)
        for asset in self._estate.assets.values():
            self._needed.update(asset.suggested_upstream)
            opaque.update(asset.suggested_upstream)
        for node, edges in self._sources.items():
            is_read = (edge for edge in edges if ids.is_table(edge.source))
            opaque.update(edge.source for edge in is_read if edge.starred or not edge.traced)
            if self._plan.nodes[node].uncalled:
                self._needed.add(node)
                opaque.add(node)
        for table in opaque:
            self.tables[table].is_opaque = True

    def _add_keys(self) -> None:
        """Reserve the columns that partition, cluster or constrain a table."""
        keys: list[KeyColumn] = []
        for asset in self._estate.assets.values():
            columns = [*asset.primary_key, *asset.layout_columns]
            columns += [asset.partition.column] if asset.partition else []
            columns += (key.column for key in asset.foreign_keys)
            keys += (KeyColumn(asset.id, column, False) for column in columns)
            keys += (KeyColumn(key.table, key.table_column, True) for key in asset.foreign_keys)
        for script in self._estate.scripts.values():
            defaults = Defaults(script.default_project, script.default_dataset)
            keys += find_key_columns(script.sql, defaults)
        for key in keys:
            table = self._estate.registry.names.canonical(key.table)
            self._reserve_columns(table, [key.column])
            if key.is_referenced:
                self._needed.add(table)

    def _add_files(self, files: FileMentions) -> None:
        for table, mentions in files.tables.items():
            self._needed.add(table)
            self.tables[table].is_opaque = True
            self.tables[table].mentions = tuple(mentions)
        for table, columns in files.columns.items():
            self._reserve_columns(table, columns)

    def _reserve_columns(self, table: str, columns: Iterable[str]) -> None:
        usage = self.tables[table]
        usage.reserved_columns = tuple(sorted({*usage.reserved_columns, *columns}))

    def _may_serve_queries(self, table: str) -> bool:
        """BigQuery may answer a query on a base table from a materialized view of it."""
        sources = (self.tables.get(edge.source) for edge in self._sources[table])
        is_queried = any(usage and usage.uses for usage in sources)
        return is_queried and describe(self._plan, table).type == "materialized_view"

    def _add_needs(self) -> None:
        readers: dict[str, list[str]] = defaultdict(list)
        for node, edges in self._sources.items():
            for edge in edges:
                readers[edge.source].append(node)
        # A job is there for the tables that it writes. All else that is no table is a consumer.
        writers = {
            node
            for node in self._plan.nodes
            if not ids.is_table(node) and any(map(ids.is_table, readers[node]))
            if describe(self._plan, node).type in _BUILDERS
        }
        pending = [
            *self._needed,
            *filter(self._may_serve_queries, self._all_tables),
            *(n for n in self._plan.nodes if not ids.is_table(n) and n not in writers),
        ]
        needed = set(pending)
        for node in pending:
            pending += (more := {edge.source for edge in self._sources.get(node, ())} - needed)
            needed |= more
        for table in filter(self._is_described, self._all_tables):
            usage = self.tables[table]
            if table in needed:
                usage.need = "needed"
            elif readers[table] or usage.uses:
                usage.need = "feeds_unused"
                usage.leads_to = tuple(sorted(set(_next_tables(table, readers)) - {table}))
            else:
                usage.need = "unused"

    def _is_described(self, table: str) -> bool:
        is_known = table in self._estate.assets or self._plan.nodes[table].writers
        return bool(is_known) and "{" not in table


def _both(first: TableRead, second: TableRead) -> TableRead:
    columns = tuple(sorted({*first.columns, *second.columns}))
    is_whole = first.is_whole and second.is_whole
    return TableRead(columns, is_whole, first.is_starred or second.is_starred)


def _next_tables(table: str, readers: Mapping[str, list[str]]) -> Iterator[str]:
    for reader in readers[table]:
        yield from [reader] if ids.is_table(reader) else filter(ids.is_table, readers[reader])
