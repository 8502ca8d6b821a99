"""Column lineage."""

from typing import Annotated

from litestar import get, put
from litestar.handlers import HTTPRouteHandler
from litestar.params import FromQuery, JSONBody, QueryParameter

from nistor.answers.impact.personal_data import PersonalData, unflagged_copies
from nistor.answers.lineage import column_walk
from nistor.answers.lineage.columns import ColumnFlags, Columns, FlagsUpdate, columns_of, set_flags
from nistor.answers.lineage.erd import DEFAULT_MAX_TABLES, Erd, erd
from nistor.answers.lineage.walk import DEFAULT_MAX_NODES, Direction, WalkOptions
from nistor.errors import InputError
from nistor.server.api.inject import Config, Db, requires
from nistor.server.api.params import (
    AsOf,
    ColumnName,
    ExcludePatterns,
    MaxDepth,
    MaxNodes,
    NodeId,
    NodeIdQuery,
    answer_at,
)

_TAGS = ["Columns"]


@get("/lineage/columns", tags=_TAGS, sync_to_thread=True)
def get_columns(database: Db, node_id: NodeIdQuery, as_of: AsOf = None) -> Columns:
    """Every leaf column of a node, with how it is derived and from what."""
    return answer_at(database, as_of, lambda graph: columns_of(graph, node_id))


def _walk_route(direction: Direction) -> HTTPRouteHandler:
    @get(
        f"/lineage/column_{direction}/{{node_id:str}}",
        tags=_TAGS,
        operation_id=f"get_column_{direction}",
        summary=f"The {direction} of a column or struct, across any number of tables",
        sync_to_thread=True,
    )
    def get_column_dependencies(
        database: Db,
        node_id: NodeId,
        column_name: ColumnName,
        max_depth: MaxDepth = None,
        exclude_patterns: ExcludePatterns = None,
        max_nodes: MaxNodes = DEFAULT_MAX_NODES,
        as_of: AsOf = None,
    ) -> column_walk.ColumnDependencies:
        options = WalkOptions(max_depth, exclude_patterns or (), max_nodes=max_nodes)
        return answer_at(
            database,
            as_of,
            lambda g: column_walk.column_dependencies(g, node_id, column_name, direction, options),
        )

    return get_column_dependencies


get_column_ancestors = _walk_route("ancestors")
get_column_descendants = _walk_route("descendants")


@get("/lineage/column_path", tags=_TAGS, sync_to_thread=True)
def get_column_path(
    database: Db,
    source_id: NodeIdQuery,
    source_column: ColumnName,
    target_id: NodeIdQuery,
    target_column: ColumnName,
    as_of: AsOf = None,
) -> column_walk.ColumnPath:
    """A shortest way from one column to another, with each step's expression."""
    source, target = (source_id, source_column), (target_id, target_column)
    return answer_at(database, as_of, lambda graph: column_walk.column_path(graph, source, target))


@get(
    "/lineage/column_field_group/{node_id:str}",
    tags=_TAGS,
    operation_id="get_column_field_group",
    sync_to_thread=True,
)
def get_field_group(
    database: Db,
    settings: Config,
    node_id: NodeId,
    column_name: ColumnName,
    max_group_size: Annotated[
        int, QueryParameter(ge=1, le=column_walk.MAX_GROUP_SIZE)
    ] = column_walk.DEFAULT_GROUP_SIZE,
    as_of: AsOf = None,
) -> column_walk.FieldGroup:
    """The columns that hold the same field, nearest first."""
    kinds = settings.same_field_kinds
    return answer_at(
        database,
        as_of,
        lambda graph: column_walk.field_group(graph, node_id, column_name, kinds, max_group_size),
    )


@get("/lineage/erd/{node_id:str}", tags=_TAGS, sync_to_thread=True)
def get_erd(
    database: Db,
    node_id: NodeId,
    max_tables: MaxNodes = DEFAULT_MAX_TABLES,
    exclude_patterns: ExcludePatterns = None,
    as_of: AsOf = None,
    max_columns: Annotated[
        int | None,
        QueryParameter(ge=0, le=10**6, description="Of each table, keys first. Without it, all."),
    ] = None,
) -> Erd:
    """A table and the tables next to it, with their columns, flags and edges."""
    return answer_at(
        database,
        as_of,
        lambda graph: erd(graph, node_id, max_tables, exclude_patterns or (), max_columns),
    )


@put(
    "/lineage/column_flags/{node_id:str}",
    tags=_TAGS,
    guards=[requires("catalog:write")],
    sync_to_thread=True,
)
def set_column_flags(
    database: Db, node_id: NodeId, column_name: ColumnName, data: JSONBody[FlagsUpdate]
) -> list[ColumnFlags]:
    """Marks a column, or each field of a struct, as a primary key or as personal data."""
    return set_flags(database, node_id, column_name, data)


@get("/lineage/personal_data", tags=_TAGS, sync_to_thread=True)
def get_personal_data(
    database: Db, node_id: FromQuery[str | None] = None, column_name: FromQuery[str | None] = None
) -> PersonalData:
    """The columns that hold a flagged field's value and have no flag themselves."""
    if column_name and node_id is None:
        raise InputError("column_name needs node_id")
    return database.answer(lambda graph: unflagged_copies(graph, node_id, column_name))
