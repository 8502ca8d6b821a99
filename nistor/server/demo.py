"""What `nistor up --demo` adds to the shop: rules, an incident, a user, costs and writes."""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from nistor.access.users import FIRST_ADMIN, create_user, list_users
from nistor.ledger.store import record
from nistor.ledger.writes import Kind, Shape, Sighting
from nistor.operations.audit import AuditEntry, save_entry
from nistor.operations.costs import JobCost, record_costs
from nistor.operations.incidents import Incident, save_incident
from nistor.operations.model import Check, Rule
from nistor.operations.rules import save_rule
from nistor.operations.store import lock
from nistor.operations.subscriptions import save_subscription
from nistor.settings import Settings
from nistor.store.database import Database, Transaction

EXAMPLE = "shop.raw.orders"

_RULES = (
    Rule(
        id="demo-orders-have-ids",
        name="Every order has an id",
        targets=("shop.staging.orders",),
        triggers=("shop.raw.orders",),
        executor=Check("not_null", "order_id"),
        priority=10,
    ),
    Rule(
        id="demo-orders-counted-once",
        name="No order is counted twice",
        targets=("shop.marts.fct_orders",),
        triggers=("shop.raw.refunds",),
        executor=Check("unique", "order_id"),
        priority=5,
    ),
    Rule(
        id="demo-marts-have-rows",
        name="No mart is empty",
        target_patterns=(r"^shop\.marts\.",),
        cron="0 7 * * *",
        executor=Check("row_count"),
    ),
)
_SUBSCRIBER = "finance-on-call"
_GIB_A_NIGHT = {"shop.marts.fct_orders": 310, "shop.marts.dim_customers": 45}


class _Job(NamedTuple):
    table: str
    hours: int  # between runs
    minutes_ago: int  # when it last ran
    kind: Kind
    shape: Shape
    rows: int
    sources: tuple[str, ...] = ()
    views: tuple[str, ...] = ()


# The incident began three hours ago. Since then fct_orders and customer_value have taken the
# orders in, while refund_rate and sales_by_postcode have not run.
_JOBS = (
    _Job("raw.orders", 1, 58, "stream", "append", 420),
    _Job("raw.customers", 1, 50, "load", "append", 35),
    _Job("raw.payments", 2, 45, "load", "append", 790),
    _Job("raw.refunds", 6, 200, "load", "append", 40),
    _Job("raw.products", 24, 900, "load", "full_rewrite", 1_800),
    _Job("raw.exchange_rates", 24, 840, "load", "append", 31),
    _Job(
        "marts.dim_customers", 4, 40, "merge", "merge", 140, ("raw.customers",),
        ("staging.customers",),
    ),
    _Job(
        "marts.fct_orders", 2, 30, "create", "full_rewrite", 1_204_000,
        ("raw.exchange_rates", "raw.orders", "raw.payments", "raw.refunds"),
        ("staging.order_items", "staging.orders"),
    ),
    _Job("staging.sessions", 6, 110, "insert", "append", 9_300, ("raw.web_events_*",)),
    _Job(
        "marts.customer_value", 6, 95, "create", "full_rewrite", 88_000,
        ("marts.dim_customers", "marts.fct_orders", "staging.sessions"),
    ),
    _Job("marts.refund_rate", 24, 480, "query", "append", 1, ("marts.fct_orders",)),
    _Job("marts.sales_by_postcode", 24, 470, "query", "full_rewrite", 6_100, ("marts.fct_orders",)),
)  # fmt: skip


def environment(env: Mapping[str, str]) -> dict[str, str]:
    """The demo keeps out of the user's own database, unless NISTOR_HOME says where to go."""
    home = str(Settings.from_env(env).home / "demo")
    defaults = {"NISTOR_HOME": home, "LINEAGE_LEDGER_ENABLED": "true"}
    # The shop is made up, so its checks must never reach a real warehouse.
    kept = {k: v for k, v in env.items() if k != "NISTOR_BIGQUERY_PROJECT"}
    return kept | {name: env.get(name) or value for name, value in defaults.items()}


def seed(database: Database) -> None:
    """Runs only before the first publish, so that what the user changes stays changed."""
    now = datetime.now(UTC)

    def work(tx: Transaction) -> bool:
        lock(tx)
        if tx.value("read/generation"):
            return False
        record(tx, list(_day_of_writes(now)))  # before the rules, so that it fires none
        for rule in _RULES:
            save_rule(tx, rule)
        incident = Incident(
            id="demo-orders-sent-twice",
            title="The checkout sent some orders twice",
            node_ids=(EXAMPLE,),
            began_at=now - timedelta(hours=3),
            opened_at=now - timedelta(hours=3),
            opened_by=FIRST_ADMIN,
        )
        save_incident(tx, incident)
        save_subscription(tx, FIRST_ADMIN, "shop.marts.daily_revenue")
        save_subscription(tx, _SUBSCRIBER, "shop.marts.fct_orders")
        save_entry(
            tx,
            AuditEntry(
                id=incident.id,
                at=incident.opened_at,
                user=FIRST_ADMIN,
                action="open_incident",
                subject=incident.id,
                detail=f"title: {incident.title}",
            ),
        )
        _fail(tx, _RULES[1], "214 values of order_id occur more than once")
        nights = (
            JobCost("shop", f"nightly_{night}", table, gib * 2**30, now - timedelta(days=night))
            for table, gib in _GIB_A_NIGHT.items()
            for night in range(30)
        )
        record_costs(tx, nights)
        return True

    if database.writing(work) and _SUBSCRIBER not in (user.name for user in list_users(database)):
        create_user(database, _SUBSCRIBER, "viewer")


def _fail(tx: Transaction, rule: Rule, detail: str) -> None:
    action = {
        "id": rule.id,
        "rule_id": rule.id,
        "rule_name": rule.name,
        "node_id": rule.targets[0],
        "executor_type": rule.executor_type,
        "priority": rule.priority,
        "status": "failed",
        "cause": f"a write to {rule.triggers[0]}",
        "detail": detail,
    }
    tx.rows("operations/queue_actions", actions=[action], shared={})


def _day_of_writes(now: datetime) -> Iterator[Sighting]:
    for job in _JOBS:
        for minutes in range(job.minutes_ago, 24 * 60, job.hours * 60):
            at = now.replace(second=0, microsecond=0) - timedelta(minutes=minutes)
            name = f"{job.table.partition('.')[2]}_{at:%Y%m%d_%H%M}"
            streamed = job.kind == "stream"
            yield Sighting(
                witness="data" if streamed else "job",
                table=f"shop.{job.table}",
                at=at,
                started_at=None if streamed else at - timedelta(minutes=1),
                job_project=None if streamed else "shop",
                job_id=None if streamed else name,
                entry_id=name if streamed else None,
                writer="pipelines@shop.example" if job.sources else "ingestion@shop.example",
                kind=job.kind,
                shape=job.shape,
                sources=tuple(f"shop.{source}" for source in job.sources),
                views=tuple(f"shop.{view}" for view in job.views),
                sources_complete=bool(job.sources),
                inserted=job.rows - minutes % 17 * job.rows // 1000,
            )
