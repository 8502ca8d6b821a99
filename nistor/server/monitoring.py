"""Health probes and Prometheus metrics. The probes are open, so they tell nothing of the estate."""

from collections.abc import Iterator
from datetime import UTC, datetime

from litestar import Response, get
from litestar.datastructures import State
from msgspec import Struct
from prometheus_client import PROCESS_COLLECTOR, CollectorRegistry, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from nistor.compiler import runs
from nistor.errors import UnavailableError
from nistor.server.api.inject import Db
from nistor.store.database import Database


class Health(Struct):
    status: str


@get("/health/live", exclude_from_auth=True, security=[{}], sync_to_thread=False)
def live() -> Health:
    return Health("live")


@get("/health/ready", exclude_from_auth=True, security=[{}], sync_to_thread=True)
def ready(database: Db, state: State) -> Health:
    """200 once the first compile is published, for as long as Neo4j answers."""
    if not state.prepared.is_set():
        raise UnavailableError("Neo4j is not answering yet")
    if not database.reading(lambda tx: tx.value("read/generation"), timeout=3):
        raise UnavailableError("the first compile has not been published yet")
    return Health("ready")


class _Graph(Collector):
    def __init__(self, database: Database) -> None:
        self._database = database

    def collect(self) -> Iterator[Metric]:
        status = runs.status(self._database)
        yield GaugeMetricFamily("nistor_graph_generation", "Publishes so far", status.generation)
        if status.compiled_at:
            yield GaugeMetricFamily(
                "nistor_graph_age_seconds",
                "Time since a compile brought the graph up to date, or found that it was",
                (datetime.now(UTC) - status.compiled_at).total_seconds(),
            )
        successes = GaugeMetricFamily(
            "nistor_source_last_success_timestamp_seconds",
            "When the source was last read whole; 0 if it never was",
            labels=("source", "kind"),
        )
        for source in status.sources:
            when = source.last_success.timestamp() if source.last_success else 0
            successes.add_metric((source.name, source.kind), when)
        yield successes


def new_registry(database: Database) -> CollectorRegistry:
    registry = CollectorRegistry()
    registry.register(PROCESS_COLLECTOR)
    registry.register(_Graph(database))
    return registry


@get("/metrics", include_in_schema=False, sync_to_thread=True)
def metrics(state: State) -> Response[bytes]:
    return Response(generate_latest(state.registry), media_type="text/plain; version=0.0.4")


handlers = [live, ready, metrics]
