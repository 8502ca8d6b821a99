"""What changed in the graph."""

from typing import Annotated

from litestar import get
from litestar.params import QueryParameter

from nistor.answers.lineage.changes import DEFAULT_LIMIT, MAX_LIMIT, Changes, Question, changes_of
from nistor.formats.times import optional_time
from nistor.server.api.inject import Db
from nistor.server.api.params import AsOf, NodeId, answer_at


@get("/nodes/{node_id:str}/changes", sync_to_thread=True)
def get_changes(
    database: Db,
    node_id: NodeId,
    since: Annotated[str | None, QueryParameter(description="ISO 8601, UTC if bare.")] = None,
    upstream: Annotated[
        bool, QueryParameter(description="Also all that is upstream now, or was since then.")
    ] = False,
    column_name: Annotated[
        str | None, QueryParameter(description="Only what can have touched this field.")
    ] = None,
    limit: Annotated[int, QueryParameter(ge=1, le=MAX_LIMIT)] = DEFAULT_LIMIT,
    as_of: AsOf = None,
) -> Changes:
    """What changed in a node, newest first, with before and after, file, line and commit."""
    asked = Question(optional_time(since, "since"), upstream, column_name, limit)
    return answer_at(database, as_of, lambda graph: changes_of(graph, node_id, asked))
