"""Lets one compiler write at a time, and fences off one that has lost its turn."""

import contextlib
import os
import socket
import threading
from typing import Any, Self

import psutil

from nistor.errors import ConflictError, NistorError
from nistor.store.database import Database, Row, Transaction

_WRITE_TIMEOUT = 120


class LeaseLostError(ConflictError):
    def __init__(self) -> None:
        super().__init__("another compiler took over this run")


class Lease:
    """Enter it to keep it renewed; leaving releases it."""

    def __init__(self, database: Database, token: int, seconds: float) -> None:
        self.database = database
        self._token = token
        self._seconds = seconds
        self._done = threading.Event()
        self._renewer = threading.Thread(target=self._keep_renewed, daemon=True)

    @classmethod
    def acquire(cls, database: Database, seconds: float, last: Self | None = None) -> Self | None:
        """`last` is the caller's previous lease, which an outage may have left unreleased."""

        def take(tx: Transaction) -> int | None:
            # A WHERE takes no lock, so lock first and look afterwards.
            lease = tx.rows("compiler/lock_lease")[0]
            ours = last is not None and lease["token"] == last._token
            if lease["held"] and not ours and not _has_died(lease["host"], lease["pid"]):
                return None
            token: int = tx.value(
                "compiler/take_lease", host=socket.gethostname(), pid=os.getpid(), seconds=seconds
            )
            return token

        token = database.writing(take)
        return None if token is None else cls(database, token, seconds)

    def __enter__(self) -> Self:
        self._renewer.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._renewer.join()
        with contextlib.suppress(NistorError):  # it expires by itself
            self.database.writing(lambda tx: self._fence(tx, 0))

    def write(self, name: str, /, **parameters: Any) -> list[Row]:
        """Runs a query in a transaction that holds the lease's lock and has checked its token."""

        def fenced(tx: Transaction) -> list[Row]:
            self._fence(tx, self._seconds)
            return tx.rows(name, **parameters)

        return self.database.writing(fenced, _WRITE_TIMEOUT)

    def _fence(self, tx: Transaction, seconds: float) -> None:
        if not tx.rows("compiler/renew_lease", token=self._token, seconds=seconds):
            raise LeaseLostError

    def _keep_renewed(self) -> None:
        while not self._done.wait(self._seconds / 3):
            with contextlib.suppress(NistorError):  # the next write finds out
                self.database.writing(lambda tx: self._fence(tx, self._seconds))


def _has_died(host: str, pid: int) -> bool:
    """Saves waiting for a crashed neighbour's lease. The fence makes a wrong guess harmless."""
    if host != socket.gethostname():
        return False
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.Error as error:
        return isinstance(error, psutil.NoSuchProcess)
