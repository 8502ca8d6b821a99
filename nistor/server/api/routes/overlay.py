"""Castor's links, which are shown beside lineage and never mixed into it."""

from litestar import get

from nistor.answers.lineage.overlay import Overlay, overlay
from nistor.server.api.inject import Config, Db
from nistor.server.api.params import NodeId


@get(
    "/lineage/castor_links/{node_id:str}",
    tags=["Dependencies"],
    sync_to_thread=True,
)
def get_castor_links(database: Db, settings: Config, node_id: NodeId) -> Overlay:
    """Table-to-dashboard links that Castor guesses. Impact never follows them."""
    return database.answer(lambda graph: overlay(graph, node_id, settings.castor_links_enabled))
