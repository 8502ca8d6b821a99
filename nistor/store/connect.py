"""Opens the database that the settings name: NEO4J_URI, or else the local server."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from nistor.errors import UnavailableError
from nistor.settings import Settings
from nistor.store.database import Connection, Database
from nistor.store.local.server import LocalNeo4j
from nistor.store.schema import migrate

log = logging.getLogger(__name__)


# How long the compiler and the scheduler wait for Neo4j, as while a cluster elects a leader.
PATIENCE_SECONDS = 60


@contextmanager
def open_database(settings: Settings) -> Iterator[Database]:
    """A migrated database. A local server is started if need be, and stops with its last user."""
    with connect(settings) as database:
        migrate(database)
        yield database


@contextmanager
def connect(settings: Settings, *, patient: bool = False) -> Iterator[Database]:
    """The same without migrating, for roles that must outlast a Neo4j that is not up yet.

    `patient` is for work that nobody is waiting on. A request should rather fail at once.
    """
    timeout, patience = settings.query_timeout, PATIENCE_SECONDS if patient else 0
    with ExitStack() as stack:
        if settings.neo4j_uri:
            connection = Connection(
                settings.neo4j_uri,
                settings.neo4j_user,
                settings.neo4j_password,
                settings.neo4j_database,
            )
            database = Database(connection, timeout, patience)
        else:
            local = LocalNeo4j(settings)
            connection = stack.enter_context(local.running())
            database = Database(connection, timeout, patience, local.lack_of_room)
        yield stack.enter_context(database)


def when_up[T](
    database: Database, work: Callable[[Database], T], meanwhile: Callable[[], None] = lambda: None
) -> T:
    """Tries a step of start-up for as long as Neo4j is away or too slow, and says why."""
    while True:
        try:
            return work(database)
        except UnavailableError as error:
            log.warning("Waiting for %s: %s", database.connection.uri, error)
            meanwhile()
            time.sleep(2)


def connection_env(connection: Connection) -> dict[str, str]:
    """The variables that lead another process to the same database."""
    return {
        "NEO4J_URI": connection.uri,
        "NEO4J_USER": connection.user,
        "NEO4J_PASSWORD": connection.password,
        "NEO4J_DATABASE": connection.database,
    }
