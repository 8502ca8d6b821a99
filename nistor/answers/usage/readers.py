"""The queries, assets and files that read a table or one of its fields, through views too."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from datetime import datetime
from typing import NamedTuple

from msgspec import Struct

from nistor import ids
from nistor.answers.lineage import assets
from nistor.answers.lineage.columns import leaves_named, stored_columns
from nistor.answers.lineage.published import PublishedGraph
from nistor.answers.usage.window import ObservedTime, load_watch, observed_time
from nistor.compiler.usage import stored_usage
from nistor.compiler.usage_history import load_step_since, undo_step
from nistor.estate.facts import Described
from nistor.estate.graph import Reader as GraphReader
from nistor.estate.readings import TableRead
from nistor.estate.steps import VIEW_KINDS
from nistor.estate.usage import Runner, TableUsage, Use
from nistor.impact.blind_spots import BlindSpot
from nistor.model import REPORT_TYPES
from nistor.store.database import Generation

DEFAULT_READERS = 1000


class Reader(Struct, frozen=True):
    principal: str | None
    tool: str | None
    runs: int
    last_run_at: datetime
    columns: list[str]
    url: str | None
    # False if some of its SQL was not understood, so that it may read more than `columns`.
    columns_complete: bool
    # The assets that these were runs of, and how many of the runs were of none.
    node_ids: list[str]
    one_off_runs: int
    through: list[str]  # the views that it names, where it does not name the table


class AssetReader(Struct, frozen=True):
    id: str
    type: str
    name: str
    columns: list[str]
    columns_complete: bool


class FileReader(Struct, frozen=True):
    file: str
    line: int
    node_id: str  # the table or view that it names


class Readers(Struct, frozen=True):
    node_id: str
    column_name: str | None
    readers: list[Reader]
    runs: int
    principals: int
    observed: ObservedTime
    blind_spots: list[BlindSpot]
    truncated: bool
    generation: int
    # The views, jobs and reports that use it, whether or not a run of theirs was observed.
    assets: list[AssetReader] = []
    # The files that name it outside analyzed SQL, and so may read any column.
    files: list[FileReader] = []


class _Way(Struct):
    """What a view, or the table itself, needs of the table's columns."""

    columns: dict[str, set[str]] = {}  # for each of its own, by the path in lower case
    rows: set[str] = set()  # for any read at all
    is_whole: bool = True

    def list_columns(self) -> set[str]:
        return self.rows.union(*self.columns.values())

    def needs(self, read: TableRead) -> set[str]:
        return self.rows.union(*(self.columns.get(path.lower(), ()) for path in read.columns))


class _Seen(NamedTuple):
    use: Use
    columns: set[str]
    is_whole: bool
    tables: set[str]


def readers_of(
    graph: Generation,
    node_id: str,
    column_name: str | None = None,
    *,
    names_accounts: bool,
    limit: int = DEFAULT_READERS,
    as_of: datetime | None = None,
) -> Readers:
    """Most runs first. With a field, a query that may read it is listed too.

    With `as_of`, `graph` must be the generation of that time.
    """
    schema = assets.get(graph, node_id).facts.schema
    if column_name and schema and not schema.open:
        leaves_named(graph, node_id, column_name)  # a misspelt field would seem to have no reader
    published = PublishedGraph(graph)
    ways = _ways(graph, published, node_id)
    usage, observed, spots = _load_usage(graph, ways, as_of)
    by_reader: dict[tuple[str | None, ...], list[tuple[Runner, _Seen]]] = defaultdict(list)
    for seen in _queries(usage, ways, node_id, column_name):
        for runner in seen.use.runners:
            by_reader[runner.principal, runner.tool, runner.url].append((runner, seen))
    readers = [_reader(node_id, found, names_accounts) for found in by_reader.values()]
    # Never by the account, whose place in the alphabet the order would give away.
    readers.sort(key=lambda r: (r.runs, r.last_run_at, r.tool or "", r.columns), reverse=True)
    users = _list_assets(graph, published, ways, node_id, column_name)
    files = [
        FileReader(mention.file, mention.line, table)
        for table in sorted(usage)
        if table == node_id
        or _may_read(ways[table].list_columns(), ways[table].is_whole, column_name)
        for mention in usage[table].mentions
    ]
    return Readers(
        node_id,
        column_name,
        readers[:limit],
        sum(reader.runs for reader in readers),
        len({principal for principal, *_ in by_reader if principal}),
        observed,
        spots,
        max(len(readers), len(users), len(files)) > limit,
        graph.number,
        users[:limit],
        files[:limit],
    )


def _load_usage(
    graph: Generation, tables: Collection[str], as_of: datetime | None
) -> tuple[dict[str, TableUsage], ObservedTime, list[BlindSpot]]:
    usage, watch = stored_usage().some(graph, tables), load_watch(graph)
    if as_of and (step := load_step_since(graph, as_of)):
        usage, watch = undo_step(step, usage, tables), step.watch
    if as_of and watch and not (watch.saved_at and watch.saved_at <= as_of):
        message = f"the queries that were known at {as_of:%Y-%m-%d %H:%M} UTC were not recorded"
        return {}, ObservedTime(), [BlindSpot("before_history", message)]
    return usage, *observed_time(graph, watch, as_of)


def count_one_offs(graph: Generation, node_id: str, column_name: str | None = None) -> int:
    if not load_watch(graph):
        return 0
    ways = _ways(graph, PublishedGraph(graph), node_id)
    usage = stored_usage().some(graph, ways)
    return sum(seen.use.is_one_off for seen in _queries(usage, ways, node_id, column_name))


def _reader(node_id: str, found: list[tuple[Runner, _Seen]], names_accounts: bool) -> Reader:
    runners, first = [runner for runner, _ in found], found[0][0]
    return Reader(
        principal=first.principal if names_accounts else None,
        tool=first.tool,
        runs=sum(runner.runs for runner in runners),
        last_run_at=max(runner.last_run_at for runner in runners),
        columns=sorted(set[str]().union(*(seen.columns for _, seen in found))),
        url=first.url,
        columns_complete=all(seen.is_whole for _, seen in found),
        node_ids=sorted({runner.node_id for runner in runners if runner.node_id}),
        one_off_runs=sum(runner.runs for runner in runners if not runner.node_id),
        through=sorted({t for _, seen in found if node_id not in seen.tables for t in seen.tables}),
    )


def _queries(
    tables: Mapping[str, TableUsage],
    ways: Mapping[str, _Way],
    node_id: str,
    column_name: str | None,
) -> list[_Seen]:
    found: dict[str, _Seen] = {}
    for table, usage in tables.items():
        for use in usage.uses:
            seen = found.get(use.query) or _Seen(use, set(), True, set())
            seen.columns.update(ways[table].needs(use.read))
            # A table of unknown schema has only the columns that assets name.
            own = ways[table].columns if table == node_id else None
            seen.columns.update(
                c for c in use.read.columns if own is not None and c.lower() not in own
            )
            seen.tables.add(table)
            is_whole = seen.is_whole and use.read.is_whole and ways[table].is_whole
            found[use.query] = seen._replace(is_whole=is_whole)
    return [seen for seen in found.values() if _may_read(seen.columns, seen.is_whole, column_name)]


def _may_read(columns: Collection[str], is_complete: bool, column_name: str | None) -> bool:
    if not (column_name and is_complete):
        return True
    return any(ids.is_within(path, column_name) for path in columns)


def _list_assets(
    graph: Generation,
    published: PublishedGraph,
    ways: Mapping[str, _Way],
    node_id: str,
    column_name: str | None,
) -> list[AssetReader]:
    """List the assets that read the table or one of the views and reports in `ways`."""
    needs: dict[str, _Way] = defaultdict(_Way)
    for reader in published.readers(ways):
        needs[reader.id].rows |= ways[reader.source].rows
        needs[reader.id].is_whole &= _is_traced(reader, ways[reader.source])
    for source, report in graph.value("read/suggested", ids=list(ways)):
        if source in ways:  # Castor's link has no columns
            needs[report].is_whole = False
    columns = _index_columns(ways, ways)
    for column, uses in published.uses(columns).items():
        users = {use.via for each in (uses.flows, uses.influences, uses.mentions) for use in each}
        for user in needs.keys() & users.union(flow.target for flow in uses.flows):
            needs[user].rows |= columns[column]
    return [
        AssetReader(asset.id, asset.type, asset.name, sorted(need.rows), need.is_whole)
        for _, asset in sorted(published.describe(needs.keys() - {node_id}).items())
        if not asset.id.startswith("query:")  # an observed query is among the readers
        if _may_read((need := needs[asset.id]).rows, need.is_whole, column_name)
    ]


def _is_traced(reader: GraphReader, source: _Way) -> bool:
    return source.is_whole and reader.traced and not reader.unread


def _index_columns(ways: Mapping[str, _Way], sources: Collection[str]) -> dict[str, set[str]]:
    """Return the table's columns that each column of `sources` needs, by column id."""
    return {ids.column_id(t, path): each for t in sources for path, each in ways[t].columns.items()}


def _passes_reads(asset: Described) -> bool:
    """Whether a read of `asset` is a read of its sources, as for a view or a LookML view."""
    if ids.is_table(asset.id):
        return asset.type in VIEW_KINDS or asset.id.endswith("*")
    return asset.type in REPORT_TYPES and not asset.id.startswith("query:")


def _ways(graph: Generation, published: PublishedGraph, node_id: str) -> dict[str, _Way]:
    own = stored_columns(graph, [node_id]).get(node_id, [])
    ways = {node_id: _Way({column.name.lower(): {column.name} for column in own})}
    wave: Collection[str] = [node_id]
    # A view that is reached again by a longer way passes on what that adds.
    while wave:
        readers = published.readers(wave)
        described = published.describe([reader.id for reader in readers])
        readers = [r for r in readers if _passes_reads(described[r.id])]
        before = {r.id: _size(ways.get(r.id)) for r in readers if r.id != node_id}
        for reader in (reader for reader in readers if reader.id in before):
            way, source = ways.setdefault(reader.id, _Way()), ways[reader.source]
            way.rows |= source.rows
            way.is_whole &= _is_traced(reader, source)
        needs = _index_columns(ways, {reader.source for reader in readers})
        for column, uses in published.uses(needs).items():
            shaped = [(flow.target, flow.path) for flow in uses.flows]
            shaped += [
                (side.target, path) for side in uses.influences for path in side.paths or [""]
            ]
            for view, path in (each for each in shaped if each[0] in before):
                way = ways[view]
                (way.columns.setdefault(path.lower(), set()) if path else way.rows).update(
                    needs[column]
                )
        wave = [view for view, size in before.items() if _size(ways[view]) != size]
    return ways


def _size(way: _Way | None) -> tuple[int, bool] | None:
    return (len(way.rows) + sum(map(len, way.columns.values())), way.is_whole) if way else None
