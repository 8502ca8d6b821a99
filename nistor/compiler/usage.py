"""Stores what query history says of each table, apart from the graph, which any user may read."""

from datetime import UTC, datetime

from msgspec.structs import replace

from nistor.compiler.buckets import StoredMap
from nistor.compiler.lease import Lease
from nistor.compiler.usage_history import compute_step, save_step
from nistor.estate.file_mentions import FileMentions
from nistor.estate.plan import Plan
from nistor.estate.readings import Reading
from nistor.estate.usage import TableUsage, Usage, Watch
from nistor.sources.load import Workspace


def stored_usage() -> StoredMap[TableUsage]:
    return StoredMap("usage", TableUsage)


def stored_watch() -> StoredMap[Watch]:
    """Its one item has the key ""."""
    return StoredMap("watch", Watch)


def save_usage(lease: Lease, plan: Plan, workspace: Workspace | None) -> None:
    tables, watch, cache = stored_usage(), stored_watch(), StoredMap("readings", Reading)
    observed = plan.estate.inventory.observed
    old_watch = watch.load(lease.database).get("")
    if not (old_watch or observed):
        return
    old_tables, earlier = tables.load(lease.database), cache.load(lease.database)
    files = FileMentions(workspace, plan.estate, plan.nodes) if workspace and observed else None
    usage = Usage(plan, earlier, files) if observed else None
    new_tables = usage.tables if usage else {}
    errors = tuple(files.errors) if files else ()
    saved_at = old_watch.saved_at if old_watch else None
    new_watch = Watch(observed, usage.unplaced_runs, saved_at, errors) if usage else None
    step = compute_step(old_watch, old_tables, new_tables)
    if step.tables or new_watch != old_watch or not saved_at:
        now = datetime.now(UTC)
        save_step(lease, now, step)
        new_watch = new_watch and replace(new_watch, saved_at=now)
    tables.save(lease, new_tables)
    cache.save(lease, usage.readings if usage else {})
    watch.save(lease, {"": new_watch} if new_watch else {})
