"""What is upstream and downstream of an asset."""

from litestar import get
from litestar.handlers import HTTPRouteHandler

from nistor.answers.lineage.walk import (
    DEFAULT_MAX_NODES,
    Dependencies,
    Direction,
    WalkOptions,
    dependencies,
)
from nistor.server.api.inject import Db
from nistor.server.api.params import (
    AsOf,
    ExcludePatterns,
    MaxDepth,
    MaxNodes,
    NodeId,
    SchedulerDeps,
    answer_at,
)


def _route(name: str, direction: Direction, summary: str) -> HTTPRouteHandler:
    @get(
        f"/dependencies/{name}/{{node_id:str}}",
        tags=["Dependencies"],
        operation_id=f"get_{name}",
        summary=summary,
        sync_to_thread=True,
    )
    def get_dependencies(
        database: Db,
        node_id: NodeId,
        max_depth: MaxDepth = None,
        exclude_patterns: ExcludePatterns = None,
        include_scheduler_deps: SchedulerDeps = False,
        max_nodes: MaxNodes = DEFAULT_MAX_NODES,
        as_of: AsOf = None,
    ) -> Dependencies:
        depth = 1 if name.startswith("first_") else max_depth
        options = WalkOptions(depth, exclude_patterns or (), include_scheduler_deps, max_nodes)
        return answer_at(
            database, as_of, lambda graph: dependencies(graph, node_id, direction, options)
        )

    return get_dependencies


get_ancestors = _route("ancestors", "ancestors", "Every upstream node")
get_descendants = _route("descendants", "descendants", "Every downstream node")
get_first_ancestors = _route("first_ancestors", "ancestors", "The nodes that feed it directly")
get_first_descendants = _route(
    "first_descendants", "descendants", "The nodes that it feeds directly"
)
