"""A table and the tables next to it, as an entity-relationship bundle."""

from collections.abc import Collection, Sequence

from msgspec import Struct, structs

from nistor.answers.lineage import assets
from nistor.answers.lineage.assets import TABLE_TYPES
from nistor.answers.lineage.columns import ColumnEdge, column_edges, stored_columns
from nistor.answers.lineage.walk import Direction, WalkOptions, blind_spots_of, walk
from nistor.compiler.directory import referrers
from nistor.impact.blind_spots import BlindSpot
from nistor.model import PROCESS_TYPES
from nistor.store.database import Generation
from nistor.store.matching import Patterns

DEFAULT_MAX_TABLES = 10_000

_Place = tuple[str, str]  # a table and one of its columns


class ErdColumn(Struct, frozen=True, gc=False):
    name: str
    type: str
    primary_key: bool
    personal_data: bool


class ErdTable(Struct, frozen=True):
    id: str
    type: str
    name: str
    columns: list[ErdColumn]


class TableEdge(Struct, frozen=True, order=True):
    source: str
    target: str
    via: list[str]  # the processing nodes between them; none into a view


class ForeignKeyEdge(Struct, frozen=True):
    table: str
    column: str
    referenced_table: str
    referenced_column: str


class Erd(Struct, frozen=True):
    node_id: str
    tables: list[ErdTable]
    table_edges: list[TableEdge]
    column_edges: list[ColumnEdge]
    foreign_keys: list[ForeignKeyEdge]
    blind_spots: list[BlindSpot]
    truncated: bool
    generation: int


def erd(
    graph: Generation,
    node_id: str,
    max_tables: int = DEFAULT_MAX_TABLES,
    exclude_patterns: Sequence[str] = (),
    max_columns: int | None = None,
) -> Erd:
    """A table is left out if a pattern matches it, or every job between it and this one."""
    bare = without_columns(graph, node_id, max_tables, exclude_patterns)
    ids = [table.id for table in bare.tables]
    columns = stored_columns(graph, ids)
    tables = [
        structs.replace(
            table,
            columns=[
                ErdColumn(c.name, c.type, c.primary_key, c.personal_data)
                for c in columns.get(table.id, ())
            ],
        )
        for table in bare.tables
    ]
    edges = [] if max_columns == 0 else column_edges_among(graph, bare, ids)
    whole = structs.replace(bare, tables=tables, column_edges=edges)
    return whole if max_columns is None else _cut(whole, max_columns)


def column_edges_among(graph: Generation, bare: Erd, tables: Collection[str]) -> list[ColumnEdge]:
    """Those between the table in the middle and the ERD's other tables that are in `tables`."""
    middle = bare.node_id
    listed = [table.id for table in bare.tables if table.id in tables]
    fed = {edge.target for edge in bare.table_edges if edge.source == middle}.intersection(listed)
    return column_edges(graph, [middle], listed) + column_edges(graph, fed, [middle])


def without_columns(
    graph: Generation,
    node_id: str,
    max_tables: int = DEFAULT_MAX_TABLES,
    exclude_patterns: Sequence[str] = (),
) -> Erd:
    """The tables, and the edges and keys between them."""
    assets.get(graph, node_id)
    step = WalkOptions(1, exclude_patterns)
    upstream, spots_above = _neighbours(graph, node_id, "ancestors", step)
    downstream, spots_below = _neighbours(graph, node_id, "descendants", step)
    wanted = list(dict.fromkeys([node_id, *sorted(upstream), *sorted(downstream)]))
    tables = assets.load(graph, wanted[:max_tables])
    edges = [TableEdge(table, node_id, via) for table, via in upstream.items() if table in tables]
    edges += [
        TableEdge(node_id, table, via) for table, via in downstream.items() if table in tables
    ]
    referring = assets.load(graph, referrers(graph, node_id)[:max_tables])
    keys = [
        ForeignKeyEdge(table.id, key.column, key.table, key.table_column)
        for table in (tables | referring).values()
        for key in table.facts.foreign_keys
        if node_id in (table.id, key.table) or {table.id, key.table} <= tables.keys()
    ]
    ends = {end for key in keys for end in (key.table, key.referenced_table)} - {node_id}
    left_out = Patterns(exclude_patterns).matching(ends)
    return Erd(
        node_id=node_id,
        tables=[
            ErdTable(table.id, table.type, table.name, [])
            for table in map(tables.__getitem__, wanted[:max_tables])
        ],
        table_edges=sorted(edges),
        column_edges=[],
        foreign_keys=[k for k in keys if left_out.isdisjoint((k.table, k.referenced_table))],
        blind_spots=list(dict.fromkeys(spots_above + spots_below)),
        truncated=len(wanted) > max_tables,
        generation=graph.number,
    )


def _cut(whole: Erd, most: int) -> Erd:
    """Each table keeps its keys first, then what is linked to the columns that the middle keeps."""
    keys = {(key.table, key.column) for key in whole.foreign_keys}
    keys |= {(key.referenced_table, key.referenced_column) for key in whole.foreign_keys}

    def first(table: ErdTable, linked: set[_Place]) -> set[_Place]:
        def rank(column: ErdColumn) -> tuple[bool, bool]:
            place = (table.id, column.name)
            return not (column.primary_key or place in keys), place not in linked

        return {(table.id, column.name) for column in sorted(table.columns, key=rank)[:most]}

    middle, *others = whole.tables
    ends = [{(e.source, e.source_column), (e.target, e.target_column)} for e in whole.column_edges]
    kept = first(middle, set().union(*ends))
    linked = set().union(*(pair for pair in ends if pair & kept))
    kept = kept.union(*(first(table, linked) for table in others))
    message = f"only {most:,} of its {{:,}} columns are listed, with their edges; raise max_columns"
    spots = [
        BlindSpot("size_limit", message.format(len(table.columns)), node_id=table.id)
        for table in whole.tables
        if len(table.columns) > most
    ]
    return structs.replace(
        whole,
        tables=[
            structs.replace(table, columns=[c for c in table.columns if (table.id, c.name) in kept])
            for table in whole.tables
        ],
        column_edges=[e for e, pair in zip(whole.column_edges, ends, strict=True) if pair <= kept],
        blind_spots=spots + whole.blind_spots,
        truncated=whole.truncated or bool(spots),
    )


def _neighbours(
    graph: Generation, node_id: str, direction: Direction, step: WalkOptions
) -> tuple[dict[str, list[str]], list[BlindSpot]]:
    """Each table that is one edge or one processing node away, with those nodes."""
    near = walk(graph, [node_id], direction, step)
    found: dict[str, list[str]] = {node.id: [] for node in near.nodes if node.type in TABLE_TYPES}
    processes = {node.id for node in near.nodes if node.type in PROCESS_TYPES}
    far = walk(graph, list(processes), direction, step)
    tables = {node.id for node in far.nodes if node.type in TABLE_TYPES} - {node_id}
    for edge in far.edges:
        process, table = edge.source, edge.target
        if direction == "ancestors":
            process, table = table, process
        if process in processes and table in tables:
            found.setdefault(table, []).append(process)
    spots = blind_spots_of(graph, near) + blind_spots_of(graph, far)
    return {table: sorted(via) for table, via in found.items()}, spots
