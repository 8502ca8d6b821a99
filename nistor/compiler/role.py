"""The compiler as a process: one run, or a run each period and on each request."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime

lazy from apscheduler.executors.debug import DebugExecutor
lazy from apscheduler.schedulers.background import BackgroundScheduler

from nistor.compiler.lease import Lease
from nistor.compiler.run import Inputs, compile_under
from nistor.compiler.runs import Run, is_due
from nistor.errors import NistorError
from nistor.settings import HISTORY_DAYS
from nistor.store.database import Database
from nistor.store.errors import CommitInDoubtError
from nistor.store.schema import migrate

_TICK_SECONDS = 0.25
_SPARE_RUNS = 2

log = logging.getLogger(__name__)


class Compiler:
    """`after` is called in each run before its end is recorded, so a waiting caller sees both."""

    def __init__(
        self,
        database: Database,
        load: Callable[[], Inputs],
        lease_seconds: float,
        after: Callable[[], None] = lambda: None,
        history_days: float = HISTORY_DAYS,
    ) -> None:
        self._history_days = history_days
        self._database = database
        self._load = load
        self._lease_seconds = lease_seconds
        self._after = after
        self._lease: Lease | None = None
        self._has_run = False
        self._last_fault: str | None = None

    def run_once(self) -> Run:
        """Waits for its turn if another compiler is at work."""
        for _ in range(_SPARE_RUNS):
            # A commit in doubt cannot be sent again, but a new run repairs what this one left.
            with suppress(CommitInDoubtError):
                return self._run_in_turn()
        return self._run_in_turn()

    def _run_in_turn(self) -> Run:
        migrate(self._database)
        while not (lease := self._acquire()):
            time.sleep(_TICK_SECONDS)
        with lease:
            return compile_under(lease, self._load, self._after, self._history_days)

    def run_forever(self, every: float, report: Callable[[Run], None]) -> None:
        """The job ticks often and asks Neo4j whether a run is due, so replicas share one period."""
        # Runs stay on the scheduler's daemon thread, so a signal ends the process at once. The
        # next run repairs what this one left.
        scheduler = BackgroundScheduler(executors={"default": DebugExecutor()}, timezone=UTC)
        scheduler.add_job(
            self._tick,
            "interval",
            args=(every, report),
            seconds=min(_TICK_SECONDS, every),
            next_run_time=datetime.now(UTC),
            misfire_grace_time=None,
            coalesce=True,
        )
        scheduler.start()
        threading.Event().wait()

    def _tick(self, every: float, report: Callable[[Run], None]) -> None:
        try:
            if not self._has_run:
                migrate(self._database)
            if self._is_due(every) and (lease := self._acquire()):
                with lease:
                    if self._is_due(every):  # another replica may just have finished
                        report(compile_under(lease, self._load, self._after, self._history_days))
                        self._has_run = True
            self._last_fault = None
        except NistorError as error:
            if str(error) != self._last_fault:
                log.warning("The compiler will try again: %s", error)
            self._last_fault = str(error)

    def _acquire(self) -> Lease | None:
        lease = Lease.acquire(self._database, self._lease_seconds, self._lease)
        self._lease = lease or self._lease
        return lease

    def _is_due(self, every: float) -> bool:
        return not self._has_run or is_due(self._database, every)
