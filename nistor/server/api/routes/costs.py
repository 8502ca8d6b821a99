"""Cost estimates, and the jobs that they come from."""

from litestar import get, post
from litestar.params import RawBody

from nistor.formats.jobs import read_jobs
from nistor.operations import costs
from nistor.operations.costs import CostImport, NodeCost
from nistor.server.api.inject import Config, Db, requires
from nistor.server.api.params import NodeId
from nistor.text import decode


@post("/costs/jobs", guards=[requires("costs:write")], status_code=200, sync_to_thread=True)
def import_jobs(database: Db, body: RawBody) -> CostImport:
    """The body is an export of `INFORMATION_SCHEMA.JOBS`: a JSON array, JSON lines or CSV."""
    return costs.import_costs(database, read_jobs(decode(body, "body"), "body"))


@get("/nodes/{node_id:str}/cost", sync_to_thread=True)
def get_node_cost(database: Db, settings: Config, node_id: NodeId) -> NodeCost:
    """`estimate` is null if no job that wrote the node in the last 30 days is known."""
    return database.reading(lambda tx: costs.node_cost(tx, node_id, settings.price_per_tib))
