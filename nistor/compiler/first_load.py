"""The first compile of a large workspace into a new home, through Neo4j's offline importer.

The database is made whole in a folder beside the home's, and only then moved into place. So a kill
at any moment leaves a home that holds all of it or nothing.
"""

import logging
import shutil
import time
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from tempfile import mkdtemp

from filelock import FileLock
from msgspec import structs

from nistor.compiler import home, runs
from nistor.compiler.buckets import stored_cache
from nistor.compiler.cores import in_shares
from nistor.compiler.gather import read_afresh, store
from nistor.compiler.import_files import write_files
from nistor.compiler.lease import Lease
from nistor.compiler.quick import QuickRuns
from nistor.compiler.run import plan_of, store_plan
from nistor.compiler.runs import Delta, Run
from nistor.errors import ConflictError, UnavailableError
from nistor.estate.estate import Estate
from nistor.estate.reports import by_precedence, merge
from nistor.history.git import Checkout
from nistor.memory import rarer_collection
from nistor.settings import Settings
from nistor.sources.load import Workspace
from nistor.store.connect import connect
from nistor.store.local.importer import import_graph
from nistor.store.local.jvm import find_java
from nistor.store.local.server import LocalNeo4j
from nistor.store.schema import await_indexes, migrate

log = logging.getLogger(__name__)

# With fewer, the importer's own start costs about what it saves.
LEAST_SQL_FILES = 5000
_NOT_SQL = (".json", ".yml", ".yaml", ".py")


def first_load(settings: Settings, load: Callable[[], Workspace]) -> Run | None:
    """None if it is not for this home or workspace, or failed. An ordinary compile then serves."""
    if settings.neo4j_uri:
        return None
    database, drafts = settings.home / "neo4j", settings.home / "first-load"
    is_wanted = not database.exists() and _is_large((workspace := load()).files)
    if not (is_wanted or drafts.exists()):
        return None
    find_java(settings.java_home)
    try:
        settings.home.mkdir(parents=True, exist_ok=True)
        with FileLock(settings.home / "first-load.lock"):
            try:
                if database.exists() or not is_wanted:
                    return None
                _discard(settings, drafts)
                drafts.mkdir(mode=0o700)
                # A name of its own, since the importer of a killed load may still be writing.
                draft = settings.model_copy(update={"home": Path(mkdtemp(dir=drafts))})
                with rarer_collection():
                    run = _load(draft, workspace)
                # This fails if another command has begun to use the home meanwhile.
                (draft.home / "neo4j").rename(database)
                return run
            finally:
                _discard(settings, drafts)
    except Exception as error:
        is_expected = isinstance(error, OSError | UnavailableError)
        log.warning("Compiling without the importer: %s", error, exc_info=not is_expected)
        return None


def _is_large(files: Sequence[str]) -> bool:
    return sum(not file.lower().endswith(_NOT_SQL) for file in files) >= LEAST_SQL_FILES


def _discard(settings: Settings, drafts: Path) -> None:
    for record in drafts.glob("*/neo4j/server.json"):
        LocalNeo4j(settings.model_copy(update={"home": record.parents[1]})).stop()
    shutil.rmtree(drafts, ignore_errors=True)


def _load(settings: Settings, workspace: Workspace) -> Run:
    started_at, began = datetime.now(UTC), time.monotonic()
    log.info("First load, 1 of 4: reading %s files", f"{len(workspace.files):,}")
    gathered = read_afresh(workspace.sources)
    sources = [each.run for each in gathered]
    known = Estate(merge(by_precedence(each.held for each in gathered)), spread=in_shares)
    plan, health = plan_of(known, {}, sources, workspace.owners_of)

    log.info("First load, 2 of 4: writing %s assets", f"{len(plan.nodes):,}")
    added = Delta()
    files = write_files(plan, settings.home / "files", added)
    log.info("First load, 3 of 4: importing %s columns", f"{added.columns.count:,}")
    import_graph(settings, files)
    shutil.rmtree(files.folder)

    log.info("First load, 4 of 4: indexing")
    with connect(settings) as database:
        migrate(database, awaits=False)  # the text indexes fill while the run is stored
        if not (lease := Lease.acquire(database, settings.lease_seconds)):
            raise ConflictError("another compiler is at work on the new database")
        with lease:
            run = structs.replace(
                runs.start(lease),
                started_at=started_at,
                sources=sources,
                added=added,
                assets_written=len(plan.nodes),
            )
            home.remember(lease, home.KnownWorkspace.of(workspace))
            store(lease, gathered)
            checkout = Checkout.at(workspace.root)
            store_plan(lease, plan, health, run, checkout, stored_cache(), workspace)
            QuickRuns(lease, workspace, run, started_at.timestamp()).leave_note(plan, gathered)
            await_indexes(database)
            run.seconds = round(time.monotonic() - began, 3)
            runs.finish(lease, run)
    return run
