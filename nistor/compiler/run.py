"""One compile: read the sources, parse what changed, publish the difference."""

import logging
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec import Struct

from nistor.compiler import home, runs
from nistor.compiler.buckets import StoredMap, stored_cache
from nistor.compiler.coverage import templated_tables
from nistor.compiler.gather import forget_others, gather, held_sources, stored_name
from nistor.compiler.lease import Lease, LeaseLostError
from nistor.compiler.publish import flag_failed_run, publish
from nistor.compiler.pushed import PushedEvents
from nistor.compiler.quick import QuickRuns
from nistor.compiler.record import age_out
from nistor.compiler.runs import empty_is_allowed
from nistor.compiler.usage import save_usage
from nistor.compiler.usage_history import compact_steps
from nistor.errors import InputError, UnavailableError
from nistor.estate.estate import Estate, ParseCache
from nistor.estate.facts import Health, StaleSource
from nistor.estate.nodes import unplaced
from nistor.estate.plan import Owners, Plan
from nistor.estate.queries import with_queries
from nistor.estate.reports import by_precedence, merge
from nistor.estate.storable import as_text
from nistor.estate.summary import Summary
from nistor.history.git import Checkout
from nistor.memory import rarer_collection
from nistor.sources.base import Source
from nistor.sources.load import Workspace, load_workspace
from nistor.sources.sql_files import SqlFiles
from nistor.store.database import Database
from nistor.workspace.templates.variables import Variables

log = logging.getLogger(__name__)


class Inputs(Struct, frozen=True):
    sources: Sequence[Source]
    owners: Owners = lambda _id, _file: ()
    # Whether what was emptied is meant to be, and may be retired.
    allow_empty: bool = False
    workspace: Workspace | None = None
    checkout: Checkout | None = None


def workspace_inputs(
    database: Database,
    root: Path,
    default_project: str | None,
    allow_empty: bool = False,
    switch_workspace: bool = False,
    variables: Variables | None = None,
) -> Inputs:
    """Raises InputError if the workspace is not the database's own, or has been emptied."""
    allow_empty = allow_empty or switch_workspace or empty_is_allowed(database)
    earlier = () if allow_empty else held_sources(database)
    workspace = load_workspace(
        root, default_project, earlier=earlier, lenient=True, variables=variables
    )
    if not switch_workspace:
        home.refuse_other_workspace(database, workspace)
    if not allow_empty:
        home.refuse_emptied(database, workspace)
    sources = [*workspace.sources, PushedEvents(database)]
    return Inputs(sources, workspace.owners_of, allow_empty, workspace, Checkout.at(workspace.root))


def compile_under(
    lease: Lease, load: Callable[[], Inputs], after: Callable[[], None], history_days: float
) -> runs.Run:
    """Records the run, however it ends, unless Neo4j or the lease is gone."""
    run = runs.start(lease)
    began = time.monotonic()
    try:
        with rarer_collection():
            _compile(lease, load(), run)
        age_out(lease, history_days)
        compact_steps(lease, history_days)
        after()
    except LeaseLostError, UnavailableError:
        raise
    except Exception as error:
        if not isinstance(error, InputError):
            log.exception("the compile failed")
        run.status, run.error = "failed", as_text(str(error)) or type(error).__name__
        flag_failed_run(lease, run.error)
    run.seconds = round(time.monotonic() - began, 3)
    runs.finish(lease, run)
    return run


def _compile(lease: Lease, inputs: Inputs, run: runs.Run) -> None:
    if inputs.workspace:
        home.remember(lease, home.KnownWorkspace.of(inputs.workspace))
    forget_others(lease, inputs.sources)
    status = runs.status(lease.database)
    before = {source.name: source for source in status.sources}
    quick = inputs.workspace and QuickRuns(lease, inputs.workspace, run, time.time())
    gathered, unread = [], inputs.sources
    if quick and quick.may_serve(status.generation) and not inputs.allow_empty:
        others = [source for source in unread if not isinstance(source, SqlFiles)]
        gathered = gather(lease, others, before, allow_empty=False)
        run.sources = _in_order([*quick.source_runs(), *(g.run for g in gathered)], inputs.sources)
        if quick.serve([each.held for each in gathered], inputs.checkout):
            run.status = runs.outcome(run.sources)
            return
        unread = quick.sparing_unchanged()
    gathered += gather(lease, unread, before, inputs.allow_empty)
    run.sources = _in_order([each.run for each in gathered], inputs.sources)
    cache = stored_cache()
    parsed = cache.load(lease.database)
    known = Estate(merge(by_precedence(each.held for each in gathered)), parsed)
    plan, health = plan_of(known, parsed, run.sources, inputs.owners)
    store_plan(lease, plan, health, run, inputs.checkout, cache, inputs.workspace)
    if quick:
        quick.leave_note(plan, gathered)


def _in_order(found: list[runs.SourceRun], sources: Sequence[Source]) -> list[runs.SourceRun]:
    by_name = {each.name: each for each in found}
    return [by_name[name] for name in map(stored_name, sources) if name in by_name]


def plan_of(
    known: Estate, parsed: ParseCache, sources: Sequence[runs.SourceRun], owners: Owners
) -> tuple[Plan, Health]:
    estate = with_queries(known, parsed)
    stale = (
        StaleSource(source.name, source.error or source.status, source.last_success)
        for source in sources
        if source.status != "ok"
    )
    health = Health(tuple(stale), (*unplaced(estate), *templated_tables(estate)))
    return Plan(estate, owners), health


def store_plan(
    lease: Lease,
    plan: Plan,
    health: Health,
    run: runs.Run,
    checkout: Checkout | None,
    cache: StoredMap[list[Summary]],
    workspace: Workspace | None,
) -> None:
    save_usage(lease, plan, workspace)
    publish(lease, plan, health, run, checkout)
    cache.save(lease, plan.estate.cache)
    run.status = runs.outcome(run.sources)
