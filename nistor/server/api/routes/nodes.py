"""Search, and one asset."""

from typing import Annotated, Any

from litestar import Request, get
from litestar.concurrency import sync_to_thread
from litestar.params import QueryParameter

from nistor.answers.lineage import assets
from nistor.answers.lineage.search import SearchPage, search
from nistor.server.api.inject import Db
from nistor.server.api.params import AsOf, NodeId, answer_at
from nistor.store.database import Row


@get("/nodes", tags=["Nodes"], sync_to_thread=True)
def search_nodes(
    database: Db,
    q: Annotated[str, QueryParameter(max_length=500)] = "",
    limit: Annotated[int, QueryParameter(ge=1, le=10_000)] = 50,
    offset: Annotated[int, QueryParameter(ge=0, le=10_000_000)] = 0,
) -> SearchPage:
    """Assets, then columns, whose names hold every word of `q`."""
    return database.answer(lambda graph: search(graph, q, limit, offset))


@get("/nodes/{node_id:str}", tags=["Nodes"], read_with_token="read/current_asset")
async def get_node(
    request: Request[Any, Row | None, Any], database: Db, node_id: NodeId, as_of: AsOf = None
) -> assets.AssetDetail:
    """One asset, with its SQL, owners and diagnostics."""
    if as_of is None and request.auth and request.auth["asset"]:
        return assets.describe_current(request.auth)
    return await sync_to_thread(answer_at, database, as_of, lambda g: assets.describe(g, node_id))
