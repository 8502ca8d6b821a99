"""Transactions on Neo4j, with timeouts, and reads of one whole generation."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any, LiteralString, Self

import neo4j
from msgspec import Struct
from neo4j import exceptions

from nistor.errors import NistorError, UnavailableError
from nistor.store.errors import explained, may_repeat
from nistor.store.queries import all_queries, query

log = logging.getLogger(__name__)

Row = dict[str, Any]

# Every supported server has Cypher 5, whichever language is its default.
_LANGUAGE = "CYPHER 5\n"
_READ_ATTEMPTS = 8
_PAUSE_SECONDS = 0.5
_MIGRATION_SECONDS = 600


class Connection(Struct, frozen=True):
    uri: str
    user: str
    password: str
    database: str = "neo4j"

    def __repr__(self) -> str:
        return f"Connection({self.uri!r})"


class _AutoCommit:
    """Makes each query a transaction of its own, which takes one round trip and not three."""

    def __init__(self, session: neo4j.Session, timeout: float) -> None:
        self._session = session
        self._timeout = timeout

    def run(self, text: LiteralString, parameters: Row) -> neo4j.Result:
        return self._session.run(neo4j.Query(text, timeout=self._timeout), parameters)


_Runner = neo4j.ManagedTransaction | _AutoCommit


class Transaction:
    """Runs queries by name. `max_depth` bounds the query's walk; other keywords are parameters."""

    def __init__(self, tx: _Runner, **shared: Any) -> None:
        self._tx = tx
        self._shared = shared

    def rows(self, name: str, /, max_depth: int | None = None, **parameters: Any) -> list[Row]:
        result = self._tx.run(_LANGUAGE + query(name, max_depth), self._shared | parameters)
        keys = result.keys()
        return [dict(zip(keys, record, strict=True)) for record in result]

    def value(self, name: str, /, max_depth: int | None = None, **parameters: Any) -> Any:
        """The first column of the first row, or None if there is no row."""
        rows = self.rows(name, max_depth, **parameters)
        return next(iter(rows[0].values())) if rows else None

    def generation(self) -> Generation:
        """This transaction, as a read of the generation that is published now."""
        return Generation(self._tx)


class Generation(Transaction):
    """A read of one generation of the graph. Every query gets its number as `$g`."""

    def __init__(self, tx: _Runner, number: int | None = None) -> None:
        self.number: int = number or Transaction(tx).value("read/generation")
        super().__init__(tx, g=self.number)

    def generation(self) -> Self:
        return self

    def staged(self) -> Generation:
        """The next generation, for the compiler that has written it and not yet published it."""
        return Generation(self._tx, self.number + 1)

    def is_current(self) -> bool:
        return bool(self.value("read/generation") == self.number)


class _MovedError(Exception):
    """A publish swept away part of the generation that was being read."""


class Database:
    """Safe to share among threads. The driver may run `work` again, so keep it free of effects.

    Once Neo4j has answered, a transaction waits out an outage of up to `patience` seconds.
    `diagnose` may know a cause of an outage that Neo4j does not tell.
    """

    def __init__(
        self,
        connection: Connection,
        timeout: float = 30,
        patience: float = 0,
        diagnose: Callable[[], str | None] = lambda: None,
    ) -> None:
        all_queries()  # a broken install shows at start-up
        self.connection = connection
        self._timeout = timeout
        self._patience = patience
        self._diagnose = diagnose
        self._give_up_at: float | None = 0  # None for as long as Neo4j answers
        self._stopping = threading.Event()
        self._driver = neo4j.GraphDatabase.driver(
            connection.uri,
            auth=(connection.user, connection.password),
            connection_timeout=3,
            connection_acquisition_timeout=5,
            # Long enough to drop dead connections and ride out a deadlock, short enough for a 503.
            max_transaction_retry_time=1.5,
            initial_retry_delay=0.05,
            notifications_min_severity=neo4j.NotificationMinimumSeverity.OFF,
            telemetry_disabled=True,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def stop_waiting(self) -> None:
        """Ends its patience, so that an outage does not hold up a shutdown."""
        self._stopping.set()

    def close(self) -> None:
        self.stop_waiting()
        self._driver.close()

    def read(self, name: str, /, **parameters: Any) -> list[Row]:
        def work(tx: Transaction) -> list[Row]:
            return tx.rows(name, **parameters)

        def run() -> list[Row]:
            with self._session() as session:
                try:
                    return work(Transaction(_AutoCommit(session, self._timeout)))
                except (exceptions.DriverError, exceptions.Neo4jError) as error:
                    if not error.is_retryable():
                        raise
            # The driver retries only a managed transaction, as when a pooled connection has died.
            return self.reading(work)

        return self._patiently(run, write=False)

    def write(self, name: str, /, **parameters: Any) -> list[Row]:
        return self.writing(lambda tx: tx.rows(name, **parameters))

    def reading[T](self, work: Callable[[Transaction], T], timeout: float | None = None) -> T:
        return self._execute(lambda tx: work(Transaction(tx)), timeout, write=False)

    def writing[T](self, work: Callable[[Transaction], T], timeout: float | None = None) -> T:
        return self._execute(lambda tx: work(Transaction(tx)), timeout, write=True)

    def answer[T](self, work: Callable[[Generation], T], timeout: float | None = None) -> T:
        """Runs `work` on one whole generation, starting again if a publish overtakes it."""

        def checked(tx: neo4j.ManagedTransaction) -> T:
            graph = Generation(tx)
            try:
                result = work(graph)
            except exceptions.ClientError as error:
                if (error.code or "").endswith("EntityNotFound"):
                    raise _MovedError from error
                raise
            except NistorError, LookupError, TypeError, ValueError, AttributeError:
                # A half-swept graph can look like a missing node or a broken row.
                if graph.is_current():
                    raise
                raise _MovedError from None
            if not graph.is_current():
                raise _MovedError
            return result

        for _ in range(_READ_ATTEMPTS):
            try:
                return self._execute(checked, timeout, write=False)
            except _MovedError:
                continue
        raise UnavailableError("the graph kept changing while it was read; try again")

    def run_statement(self, text: str, **parameters: Any) -> neo4j.EagerResult:
        """Runs Cypher as given. For migrations, whose files hold several statements."""
        statement, name = (
            neo4j.Query(_LANGUAGE + text, timeout=_MIGRATION_SECONDS),
            self.connection.database,
        )

        def run() -> neo4j.EagerResult:
            try:
                return self._driver.execute_query(statement, parameters, database_=name)
            except exceptions.ClientError as error:
                if not (error.code or "").endswith("AlreadyExists"):
                    raise
                # Two replicas passed IF NOT EXISTS together. Now it holds for this one too.
                return self._driver.execute_query(statement, parameters, database_=name)

        return self._patiently(run)

    def run_together(self, texts: Sequence[str]) -> None:
        """`run_statement` for each, but in one transaction if Neo4j lets it, which is quicker."""

        def work(tx: neo4j.ManagedTransaction) -> None:
            for text in texts:
                tx.run(_LANGUAGE + text).consume()

        try:
            self._execute(work, _MIGRATION_SECONDS, write=True)
        except exceptions.Neo4jError, NistorError:
            for text in texts:  # another replica may have been at the same work
                self.run_statement(text)

    def _execute[T](
        self, work: Callable[[neo4j.ManagedTransaction], T], timeout: float | None, *, write: bool
    ) -> T:
        timed = neo4j.unit_of_work(timeout=timeout or self._timeout)(work)

        def run() -> T:
            with self._session() as session:
                return session.execute_write(timed) if write else session.execute_read(timed)

        return self._patiently(run, write=write)

    def _session(self) -> neo4j.Session:
        return self._driver.session(
            database=self.connection.database,
            default_access_mode=neo4j.READ_ACCESS,
            # On a cluster, this lets a process read its own writes.
            bookmark_manager=self._driver.execute_query_bookmark_manager,
        )

    def _patiently[T](self, run: Callable[[], T], *, write: bool = True) -> T:
        # The driver could retry for longer itself, but its pauses double and cannot be cut short.
        deadline = None
        while True:
            try:
                result = run()
            except (exceptions.DriverError, exceptions.Neo4jError) as error:
                if self._patience and may_repeat(error, write=write):
                    deadline = deadline or self._outage_deadline()
                    if time.monotonic() < deadline and not self._stopping.wait(_PAUSE_SECONDS):
                        continue
                if told := explained(error, self._diagnose()):
                    raise told from error
                raise
            self._give_up_at = None
            return result

    def _outage_deadline(self) -> float:
        """One for the whole outage, or each step of a clean-up would wait as long again."""
        if (deadline := self._give_up_at) is None:
            deadline = self._give_up_at = time.monotonic() + self._patience
            log.warning("Neo4j is not answering; waiting for up to %d s", self._patience)
        return deadline
