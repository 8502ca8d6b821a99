"""Who reads a table or a field, and what nobody reads."""

from typing import Annotated

from litestar import get
from litestar.params import QueryParameter

from nistor.answers.usage.readers import DEFAULT_READERS, Readers, readers_of
from nistor.answers.usage.unused import DEFAULT_LIMIT, MAX_LIMIT, Unused, unused
from nistor.formats.times import optional_time
from nistor.history.timeline import answer_as_of
from nistor.server.api.inject import Caller, Config, Db
from nistor.server.api.params import AsOf, NodeId


@get("/nodes/{node_id:str}/readers", sync_to_thread=True)
def get_readers(
    database: Db,
    user: Caller,
    node_id: NodeId,
    column_name: Annotated[str | None, QueryParameter(max_length=10_000)] = None,
    limit: Annotated[int, QueryParameter(ge=1, le=MAX_LIMIT)] = DEFAULT_READERS,
    as_of: AsOf = None,
) -> Readers:
    """The queries, assets and files that read it. `principal` needs `lineage:readers`."""
    names = "lineage:readers" in user.permissions
    time = optional_time(as_of, "as_of")
    return answer_as_of(
        database,
        time,
        lambda graph: readers_of(
            graph, node_id, column_name or None, names_accounts=names, limit=limit, as_of=time
        ),
    )


@get("/lineage/unused", sync_to_thread=True)
def get_unused(
    database: Db,
    settings: Config,
    prefix: Annotated[str, QueryParameter(max_length=1200)] = "",
    limit: Annotated[int, QueryParameter(ge=1, le=MAX_LIMIT)] = DEFAULT_LIMIT,
) -> Unused:
    """The tables and fields that no asset and no observed query reads."""
    return unused(database, settings.price_per_tib, prefix, limit)
