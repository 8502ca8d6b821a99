"""The scheduler role. Replicas share nothing but Neo4j, so any number may run."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Self

from apscheduler.schedulers.background import BackgroundScheduler

from nistor.errors import UnavailableError
from nistor.operations import actions, costs
from nistor.operations.actions import Claim
from nistor.operations.checks import run_check
from nistor.operations.firing import fire_due
from nistor.operations.model import Outcome, Webhook
from nistor.operations.store import prune
from nistor.operations.webhook import call_webhook
from nistor.settings import Settings
from nistor.store.database import Database

log = logging.getLogger(__name__)

WORKERS = 4
HISTORY = timedelta(days=30)
# An attempt cut short by a crash is made again even past `max_attempts`, this many times.
_SPARE_ATTEMPTS = 2
_STOP_SECONDS = 3
_NOTIFY_SECONDS = 5

# One round of notifications. It ends early once the event is set.
Notify = Callable[[Database, threading.Event], None]


class Scheduler:
    """Runs in the background while it is entered."""

    def __init__(
        self,
        database: Database,
        settings: Settings,
        workers: int = WORKERS,
        notify: Notify | None = None,
    ) -> None:
        self._notify = notify
        self._database = database
        self._settings = settings
        self._workers = workers
        self._running: dict[str, threading.Thread] = {}  # by claim
        self._dispatching = threading.Lock()
        self._stopping = threading.Event()
        self._next_warning = 0.0
        self._clock = BackgroundScheduler(timezone=UTC)

    def __enter__(self) -> Self:
        self._every(1, self._tick)
        self._every(self._settings.lease_seconds / 3, self._renew)
        self._every(3600, self._prune)
        if notify := self._notify:
            self._every(_NOTIFY_SECONDS, lambda: notify(self._database, self._stopping))
        self._clock.start()
        return self

    def __exit__(self, *_: object) -> None:
        """An action that does not end in a moment is taken over when its lease does."""
        self._stopping.set()
        self._clock.shutdown()
        deadline = time.monotonic() + _STOP_SECONDS
        for thread in list(self._running.values()):
            thread.join(max(0, deadline - time.monotonic()))

    def _every(self, seconds: float, job: Callable[[], None]) -> None:
        def patient() -> None:
            try:
                job()
            except UnavailableError as error:
                if time.monotonic() >= self._next_warning:
                    self._next_warning = time.monotonic() + 60
                    log.warning("The scheduler is waiting: %s", error)

        self._clock.add_job(
            patient,
            "interval",
            seconds=seconds,
            next_run_time=datetime.now(UTC),
            coalesce=True,
            misfire_grace_time=None,
        )

    def _tick(self) -> None:
        try:
            fire_due(self._database, datetime.now(UTC))
        finally:
            self._dispatch()

    def _dispatch(self) -> None:
        with self._dispatching:
            while len(self._running) < self._workers and not self._stopping.is_set():
                claim = actions.claim_next(self._database, self._settings.lease_seconds)
                if claim is None:
                    return
                thread = threading.Thread(target=self._work, args=(claim,), daemon=True)
                self._running[claim.id] = thread
                thread.start()

    def _work(self, claim: Claim) -> None:
        try:
            outcome = execute(claim, self._settings)
            log.info("%s on %s: %s", claim.rule.name, claim.action.node_id, outcome.detail)
            self._store(claim, outcome)
        finally:
            del self._running[claim.id]
        with suppress(UnavailableError):
            self._dispatch()

    def _store(self, claim: Claim, outcome: Outcome) -> None:
        """Outlasts an outage, so that work already done is not done again."""
        while True:
            try:
                return actions.finish(self._database, claim, outcome)
            except UnavailableError:
                if self._stopping.wait(1):
                    return None

    def _renew(self) -> None:
        if claims := list(self._running):
            actions.renew(self._database, claims, self._settings.lease_seconds)

    def _prune(self) -> None:
        prune(self._database, "operations/prune_actions", HISTORY)
        prune(self._database, "operations/prune_costs", costs.WINDOW)
        prune(self._database, "notifications/prune_deliveries", HISTORY)
        if not self._notify:  # or turning notifications on would send all the old news
            prune(self._database, "notifications/prune_notices", timedelta(days=1))
        if self._settings.ledger_enabled:
            prune(self._database, "ledger/trim", timedelta(self._settings.ledger_retention_days))


def execute(claim: Claim, settings: Settings) -> Outcome:
    action, rule = claim.action, claim.rule
    if action.attempts > rule.max_attempts + _SPARE_ATTEMPTS:
        return Outcome("error", "its scheduler died at every attempt")
    try:
        if isinstance(rule.executor, Webhook):
            return call_webhook(rule.executor, action, settings, rule.timeout_seconds)
        return run_check(rule.executor, action.node_id, settings, rule.timeout_seconds)
    except Exception as error:
        log.exception("Action %s broke", action.id)
        return Outcome("error", f"unexpected {type(error).__name__}; the scheduler's log has more")
