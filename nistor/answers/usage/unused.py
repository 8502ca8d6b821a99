"""The tables and fields that no asset and no observed query reads."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import Any

from msgspec import Struct

from nistor import ids
from nistor.answers.usage.window import ObservedTime, load_watch, observed_time
from nistor.compiler.usage import stored_usage
from nistor.estate.usage import TableUsage
from nistor.impact.blind_spots import BlindSpot
from nistor.operations.costs import estimates
from nistor.operations.model import Check
from nistor.operations.store import all_rules
from nistor.store.database import Database, Generation

DEFAULT_LIMIT = 50_000
MAX_LIMIT = 1_000_000
_TABLES_AT_ONCE = 200
_MAX_FILES = 10
_TIMEOUT = 120  # it looks at every column


class UnusedTable(Struct, frozen=True):
    id: str
    # What its jobs cost in 30 days, if any were imported.
    cost_30d: float | None
    # For a table that only feeds what is unused: the tables that come next.
    leads_to: tuple[str, ...] = ()


class UnusedColumn(Struct, frozen=True, gc=False):
    node_id: str
    column_name: str
    type: str


class Unused(Struct, frozen=True):
    # These come first, since the lists can be very long and mean little without them.
    observed: ObservedTime
    blind_spots: list[BlindSpot]
    tables: list[UnusedTable]
    only_feed_unused: list[UnusedTable]
    columns: list[UnusedColumn]
    truncated: bool
    generation: int
    # How many tables `prefix` matches, in use or not. It is 0 without history.
    matched_tables: int = 0


def unused(
    database: Database, price_per_tib: float, prefix: str = "", limit: int = DEFAULT_LIMIT
) -> Unused:
    """Of the tables that match `prefix`; the dearest first. With no history, nothing."""
    return database.answer(lambda graph: _answer(graph, price_per_tib, prefix, limit), _TIMEOUT)


def _answer(graph: Generation, price_per_tib: float, prefix: str, limit: int) -> Unused:
    observed, spots = observed_time(graph, load_watch(graph))
    stored = stored_usage().whole(graph) if observed.start else {}
    _keep_tables_of_rules(graph, stored)
    tables = {t: u for t, u in sorted(stored.items()) if u.need and _has_prefix(t, prefix)}
    spots += _describe_mentions(tables)
    idle = [table for table, usage in tables.items() if usage.need != "needed"]
    costs = {each.node_id: each.cost_30d for each in estimates(graph, idle, price_per_tib)}
    listed = [UnusedTable(table, costs.get(table), tables[table].leads_to) for table in idle]
    listed.sort(key=lambda table: -(table.cost_30d or 0))
    unread = [table for table in listed if tables[table.id].need == "unused"]
    feeding = [table for table in listed if tables[table.id].need == "feeds_unused"]
    columns = list(islice(_columns(graph, tables), limit + 1))
    truncated = max(len(unread), len(feeding), len(columns)) > limit
    if truncated:
        spots.append(
            BlindSpot("size_limit", f"each list stops at {limit:,}; narrow it by a prefix")
        )
    lists = unread[:limit], feeding[:limit], columns[:limit]
    return Unused(observed, spots, *lists, truncated, graph.number, len(tables))


def _has_prefix(table: str, prefix: str) -> bool:
    """Whether `project.dataset.table`, `dataset.table` or `table` starts with `prefix`."""
    return table.startswith(prefix) or any(
        ".".join(table.split(".")[-part_count:]).startswith(prefix) for part_count in (1, 2)
    )


def _keep_tables_of_rules(graph: Generation, tables: dict[str, TableUsage]) -> None:
    """Mark the tables that a rule lists, and their sources, as needed.

    Query history omits the jobs of rules, and a rule can change between two compiles.
    """
    sources = defaultdict(list)
    for table, usage in tables.items():
        for successor in usage.leads_to:
            sources[successor].append(table)
    pending: list[str] = []
    for rule in all_rules(graph):
        pending += (*rule.targets, *rule.triggers)
        for table in tables.keys() & rule.targets if isinstance(rule.executor, Check) else ():
            tables[table].is_opaque = True
    for table in pending:
        pending += sources.pop(table, ())
        if table in tables and tables[table].need:
            tables[table].need = "needed"


def _describe_mentions(tables: dict[str, TableUsage]) -> list[BlindSpot]:
    """Name the files that keep tables off the lists, since one stray file can keep them all."""
    counts = Counter(mention.file for usage in tables.values() for mention in usage.mentions)
    if not counts:
        return []
    files = [f"{file} ({count:,})" for file, count in counts.most_common(_MAX_FILES)]
    files += [f"{len(counts) - _MAX_FILES:,} more files"] if len(counts) > _MAX_FILES else []
    message = (
        f"tables that these files name outside analyzed SQL are not listed: {', '.join(files)}"
    )
    return [BlindSpot("unread_sql", message)]


def _columns(graph: Generation, tables: dict[str, TableUsage]) -> Iterator[UnusedColumn]:
    known = [
        table
        for table, usage in tables.items()
        if not usage.is_opaque
        and all(u.read.is_whole and not u.read.is_starred for u in usage.uses)
    ]
    for start in range(0, len(known), _TABLES_AT_ONCE):
        rows = graph.rows("read/column_reads", ids=known[start : start + _TABLES_AT_ONCE])
        for row in sorted(rows, key=lambda row: row["id"]):
            yield from _unread(row["id"], row["columns"], tables[row["id"]])


def _unread(table: str, columns: list[Any], usage: TableUsage) -> Iterator[UnusedColumn]:
    read = {path.lower() for use in usage.uses for path in use.read.columns}
    read.update(path.lower() for path, _, is_read, _ in columns if is_read)
    # To count the elements of an array needs the array, so not all of its fields can go.
    unnested = {name for *_, is_read, names in columns if not is_read for name in names}
    counted = [name for name in unnested if not any(ids.is_within(path, name) for path in read)]
    in_use = [*counted, *usage.reserved_columns]
    for path, type_, *_ in columns:
        if path.lower() not in read and not any(ids.is_within(path, name) for name in in_use):
            yield UnusedColumn(table, path, type_)
