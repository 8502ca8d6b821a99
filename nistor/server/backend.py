"""The backend's life: it listens at once, and answers 503 until Neo4j does."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from msgspec import Struct

from nistor.access.sessions import issue_link
from nistor.access.users import FIRST_ADMIN, ensure_admin
from nistor.errors import UnavailableError
from nistor.server.listener import listen, serving, url_of
from nistor.settings import Settings
from nistor.store.connect import connect, when_up
from nistor.store.database import Database
from nistor.store.local.server import LocalNeo4j
from nistor.store.schema import migrate
lazy from nistor.server.app import create_app
lazy from nistor.server.console.sign_in import link_path


class Backend(Struct):
    url: str
    database: Database
    local: LocalNeo4j | None
    prepared: threading.Event
    new_token: str | None = None  # the first administrator's, if this start generated it

    def open(self, admin_token: str | None) -> None:
        """Sees that an administrator can sign in, and lets callers in."""
        self.new_token = self.when_up(lambda database: ensure_admin(database, admin_token))
        self.prepared.set()

    def example_node(self) -> str | None:
        """An asset to ask about first; "" if none will do, and None until the first publish."""
        try:
            return self.database.answer(
                lambda graph: (
                    (graph.value("operations/example_node") or "") if graph.number else None
                )
            )
        except UnavailableError:
            return None

    def sign_in_link(self) -> str | None:
        """Signs the first administrator in to the console, once."""
        try:
            code = issue_link(self.database, FIRST_ADMIN)
        except UnavailableError:
            return None
        return code and self.url + link_path(code)

    def keep_alive(self) -> None:
        if self.local:
            self.local.revive(self.database)

    def when_up[T](self, work: Callable[[Database], T]) -> T:
        return when_up(self.database, work, self.keep_alive)


@contextmanager
def run_backend(settings: Settings) -> Iterator[Backend]:
    with migrated_backend(settings) as backend:
        backend.open(settings.admin_token)
        yield backend


@contextmanager
def migrated_backend(settings: Settings) -> Iterator[Backend]:
    """Callers get 503 until its `open`."""
    listen(settings.host, settings.port).close()  # fail before Neo4j's slow start, not after
    local = None if settings.neo4j_uri else LocalNeo4j(settings)
    with ExitStack() as stack:
        if local:
            stack.enter_context(local.starting())
        build_app = create_app  # the lazy import takes seconds, and now overlaps Neo4j's start
        prepared = threading.Event()
        database = stack.enter_context(connect(settings))
        listener = stack.enter_context(listen(settings.host, settings.port))
        stack.enter_context(serving(build_app(settings, database, prepared), listener))
        backend = Backend(settings.public_url or url_of(listener), database, local, prepared)
        backend.when_up(migrate)
        yield backend
