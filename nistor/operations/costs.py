"""What a node costs in 30 days: the bytes billed by the jobs that wrote it, at a price."""

from collections.abc import Collection, Iterable
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import batched

from msgspec import Struct

from nistor.formats.jobs import JobsExport
from nistor.ids import names_of
from nistor.operations.store import derived_id
from nistor.operations.targets import require_nodes
from nistor.store.database import Database, Row, Transaction
from nistor.store.values import to_struct

WINDOW = timedelta(days=30)
_BATCH = 5000


class JobCost(Struct, frozen=True):
    project: str  # the one that ran the job
    job_id: str
    node_id: str
    bytes_billed: int
    at: datetime


class CostEstimate(Struct, frozen=True):
    node_id: str
    cost_30d: float
    bytes_billed: int
    jobs: int
    # If these are close together, the data covers less than the 30 days, and so does the cost.
    first_job_at: datetime
    last_job_at: datetime


class NodeCost(Struct, frozen=True):
    node_id: str
    estimate: CostEstimate | None


class CostImport(Struct, frozen=True, omit_defaults=True):
    jobs: int
    recorded: int
    not_writes: int
    without_bytes_billed: int
    older_than_30_days: int
    unreadable: str | None = None


def record_costs(tx: Transaction, costs: Iterable[JobCost]) -> None:
    tx.rows("operations/record_costs", costs=cost_rows(costs))


def cost_rows(costs: Iterable[JobCost]) -> list[Row]:
    """A job counts once, however often and from whichever source it is recorded."""
    return [
        {
            "id": derived_id(cost.project, cost.job_id, node_id),
            "node_id": node_id,
            "bytes_billed": cost.bytes_billed,
            "at": cost.at.isoformat(),  # the driver is slow to pack a time
        }
        for cost in costs
        for node_id in names_of(cost.node_id)
    ]


def import_costs(database: Database, export: JobsExport) -> CostImport:
    jobs = export.jobs
    writes = [job for job in jobs if job.written_table]
    billed = [
        JobCost(job.project, job.job_id, table, job.bytes_billed, job.ended_at)
        for job in writes
        if job.bytes_billed is not None and (table := job.written_table)
    ]
    since = datetime.now(UTC) - WINDOW
    recent = [cost for cost in billed if cost.at >= since]
    for batch in batched(recent, _BATCH, strict=False):
        database.writing(partial(record_costs, costs=batch))
    return CostImport(
        jobs=len(jobs),
        recorded=len(recent),
        not_writes=len(jobs) - len(writes),
        without_bytes_billed=len(writes) - len(billed),
        older_than_30_days=len(billed) - len(recent),
        unreadable=export.unreadable,
    )


def node_cost(tx: Transaction, node_id: str, price_per_tib: float) -> NodeCost:
    require_nodes(tx, [node_id])
    return NodeCost(node_id, next(iter(estimates(tx, [node_id], price_per_tib)), None))


def estimates(
    tx: Transaction, node_ids: Collection[str], price_per_tib: float
) -> list[CostEstimate]:
    """Dearest first. A node with no recorded job has no estimate."""
    rows = tx.rows("operations/costs", node_ids=list(node_ids), since=datetime.now(UTC) - WINDOW)
    return [
        to_struct(
            row | {"cost_30d": round(row["bytes_billed"] / 2**40 * price_per_tib, 6)}, CostEstimate
        )
        for row in rows
    ]
