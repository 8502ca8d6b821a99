"""One round of notifying. Every scheduler makes them, and they share nothing but Neo4j."""

import logging
import threading
from datetime import timedelta

from nistor.errors import UnavailableError
from nistor.notifications import deliveries
from nistor.notifications.addresses import AddressBook
from nistor.notifications.breaks import post_new_breaks
from nistor.notifications.deliveries import Digest
from nistor.notifications.routing import route
from nistor.notifications.sending import send
from nistor.operations.model import Outcome
from nistor.settings import Settings
from nistor.store.database import Database

log = logging.getLogger(__name__)


class Notifier:
    def __init__(self, settings: Settings) -> None:
        """Raises InputError for an address that is malformed or not allowed."""
        self._settings = settings
        self._book = AddressBook(settings)

    def __call__(self, database: Database, stopping: threading.Event) -> None:
        try:
            post_new_breaks(database)
            route(database, self._book, timedelta(seconds=self._settings.notify_wait_seconds))
        finally:  # a walk that times out must not hold back what is ready
            while not stopping.is_set() and (digest := deliveries.claim_digest(database)):
                _store(database, digest, self._send(digest), stopping)

    def _send(self, digest: Digest) -> Outcome:
        try:
            outcome = send(digest, self._book, self._settings)
        except Exception as error:
            # No more than its kind, since its text may hold the address.
            outcome = Outcome("error", f"unexpected {type(error).__name__}")
        level = logging.INFO if outcome.result == "passed" else logging.WARNING
        log.log(level, "Digest by %s for %s: %s", *digest.recipient, outcome.detail)
        return outcome


def _store(database: Database, digest: Digest, outcome: Outcome, stopping: threading.Event) -> None:
    """Outlasts an outage, so that a message that was sent is not sent again."""
    while True:
        try:
            return deliveries.finish(database, digest, outcome)
        except UnavailableError:
            if stopping.wait(1):
                raise
