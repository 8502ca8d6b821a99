"""Starts, finds and stops the Neo4j of one home. Several processes may share it."""

import logging
import secrets
import shutil
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
import psutil
from filelock import FileLock, Timeout
from neo4j.exceptions import AuthError

from nistor.errors import InputError, NistorError, UnavailableError
from nistor.settings import Settings
from nistor.store.database import Connection, Database
from nistor.store.errors import HaltedError
from nistor.store.local.jars import ensure_jars, locked_jars
from nistor.store.local.jvm import (
    COMPILER_DIRECTIVES,
    SERVER_OPTIONS,
    find_java,
    free_port,
    initial_user,
    neo4j_conf,
)
from nistor.store.local.upgrade import get_staging_home, upgrade_data

log = logging.getLogger(__name__)

_SLOW_START = 40
_STOP_SECONDS = 120
_REVIVAL_PAUSE = 15  # or a server that cannot start would take a whole core
_PROBE_SECONDS = 2
_ROOM_BYTES = 16 * 2**20  # with less, Neo4j would halt again at once


class _Record(msgspec.Struct):
    pid: int = 0
    bolt_port: int = 0
    http_port: int = 0


class LocalNeo4j:
    def __init__(self, settings: Settings, more_conf: str = "") -> None:
        self._settings = settings
        self._more_conf = more_conf
        self.folder = settings.home.resolve() / "neo4j"
        self.password_file = self.folder / "password"
        try:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            for name in ("conf", "logs", "users"):
                (self.folder / name).mkdir(exist_ok=True)
        except OSError as error:
            raise InputError(f"NISTOR_HOME: {self.folder}: {error.strerror}") from None
        self._lock = FileLock(self.folder / "launch.lock")
        self._next_revival = self._next_probe = 0.0

    @property
    def connection(self) -> Connection:
        uri = f"bolt://127.0.0.1:{self._record().bolt_port}"
        return Connection(uri, "neo4j", self.password_file.read_text("utf-8").strip())

    @property
    def browser_url(self) -> str:
        record = self._record()
        bolt = f"bolt://neo4j@127.0.0.1:{record.bolt_port}"
        return f"http://127.0.0.1:{record.http_port}/browser/?dbms={bolt}"

    def process(self) -> psutil.Process | None:
        """The JVM, if it is alive. Its command line tells it from a later holder of its id."""
        with suppress(psutil.Error):
            if pid := self._record().pid:
                process = psutil.Process(pid)
                if f"--home-dir={self.folder}" in process.cmdline():
                    return process
        return None

    def lack_of_room(self) -> str | None:
        with suppress(OSError):
            if shutil.disk_usage(self.folder).free < _ROOM_BYTES:
                return f"the disk of NISTOR_HOME is full; free at least {_ROOM_BYTES >> 20} MiB"
        return None

    @contextmanager
    def running(self) -> Iterator[Connection]:
        """Keeps the server up, and enters once it answers."""
        with self.starting():
            yield self.start()

    @contextmanager
    def starting(self) -> Iterator[None]:
        """Enters at once. The last of the server's users to leave stops it, whoever started it."""
        users = self.folder / "users"
        # The system frees a killed user's lock, so a file that can be locked is a leftover.
        mine = FileLock(users / secrets.token_hex(8), thread_local=False)
        with self._lock:
            mine.acquire()
        try:
            with self._lock:
                if self.process() is None:
                    self._launch()
            yield
        finally:
            with self._lock:
                mine.release()
                if not [path for path in users.iterdir() if _is_held(path)]:
                    self.stop()

    def start(self) -> Connection:
        """Starts the server unless it runs already, and waits until it answers."""
        with self._lock:
            for _ in range(3):
                if self.process() is None:
                    self._launch()
                if self._wait():
                    return self.connection
                # Another program may have taken a port between our look and Neo4j's.
                if "already in use" not in self._failure():
                    break
        raise UnavailableError(
            f"the local Neo4j did not start: {self._failure()}\n"
            f"Its logs are in {self.folder / 'logs'}"
        )

    def revive(self, database: Database) -> None:
        """Starts a dead or halted server again, on the ports that its clients know.

        It does not wait for the start, and makes none until the disk has room.
        """
        if time.monotonic() < self._next_revival:
            return
        with suppress(Timeout), self._lock.acquire(timeout=0):
            process = self.process()
            if process and not self._has_halted(database):
                return
            self._next_revival = time.monotonic() + _REVIVAL_PAUSE
            if lack := self.lack_of_room():
                log.warning(
                    "The local Neo4j has stopped, and will start again once it can: %s", lack
                )
                return
            log.warning("The local Neo4j has stopped; starting it again")
            if process:
                # It can write nothing more, and its log holds all that it has acknowledged.
                _end(process, grace=0)
            try:
                self._launch(same_ports=True)
            except (OSError, NistorError) as error:
                log.warning("The local Neo4j did not start: %s", error)

    def stop(self) -> None:
        with self._lock:
            if process := self.process():
                _end(process, _STOP_SECONDS)

    def _has_halted(self, database: Database) -> bool:
        if time.monotonic() < self._next_probe:
            return False
        try:
            database.reading(lambda tx: tx.rows("store/format"), _PROBE_SECONDS)
        except UnavailableError as error:
            return isinstance(error, HaltedError)
        finally:
            self._next_probe = time.monotonic() + _PROBE_SECONDS
        return False

    def _record(self) -> _Record:
        try:
            return msgspec.json.decode((self.folder / "server.json").read_bytes(), type=_Record)
        except OSError, msgspec.DecodeError:
            return _Record()

    def _launch(self, *, same_ports: bool = False) -> None:
        if lack := self.lack_of_room():
            raise UnavailableError(f"the local Neo4j cannot start: {lack}")
        settings, record = self._settings, self._record()
        java = find_java(settings.java_home)
        classpath = str(ensure_jars(locked_jars(), settings.cache, settings.maven_mirror) / "*")
        self._upgrade_data()
        if not same_ports:
            record.bolt_port = free_port(record.bolt_port)
            record.http_port = free_port(record.http_port, taken=record.bolt_port)
        conf = self.folder / "conf"
        text = neo4j_conf(settings, record.bolt_port, record.http_port) + self._more_conf
        (conf / "neo4j.conf").write_text(text)
        (conf / "directives.json").write_text(COMPILER_DIRECTIVES)
        if not self.password_file.exists():
            self._set_password()
        with suppress(FileNotFoundError):
            (self.folder / "logs/neo4j.log").replace(self.folder / "logs/neo4j.previous.log")
        command = [java, f"-Xmx{settings.neo4j_heap}", *SERVER_OPTIONS, "-cp", classpath]
        command += [f"-XX:CompilerDirectivesFile={conf / 'directives.json'}"]
        command += ["org.neo4j.server.Neo4jCommunity", f"--home-dir={self.folder}"]
        with (self.folder / "logs/java.log").open("wb") as output:
            child = subprocess.Popen(
                [*command, f"--config-dir={conf}"],
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,  # Ctrl-C must stop its clients first
            )
        record.pid = child.pid
        _write_privately(self.folder / "server.json", msgspec.json.encode(record))
        threading.Thread(target=child.wait, daemon=True).start()
        # A new process shows no command line for an instant.
        while self.process() is None and psutil.pid_exists(child.pid):
            time.sleep(0.01)

    def _upgrade_data(self) -> None:
        if (self.folder / "data/databases/system").exists() and not self.password_file.exists():
            raise InputError(
                f"{self.password_file} is missing. Put the database's password back in it, or "
                f"delete {self.folder} to start empty"
            )
        staging = self._settings.model_copy(update={"home": get_staging_home(self.folder)})
        if staging.home.exists():
            LocalNeo4j(staging).stop()  # the server of a killed upgrade

        def verify_staging_home() -> None:
            with LocalNeo4j(staging).running() as connection, Database(connection) as database:
                database.read("store/format")

        upgrade_data(self.folder, verify_staging_home)

    def _set_password(self) -> None:
        users = self.folder / "data/dbms"
        shutil.rmtree(users, ignore_errors=True)
        users.mkdir(parents=True)
        password = secrets.token_hex(16)
        _write_privately(users / "auth.ini", initial_user("neo4j", password).encode())
        _write_privately(self.password_file, password.encode())

    def _wait(self) -> bool:
        slow_at = time.monotonic() + _SLOW_START
        while self.process():
            if self._answers():
                return True
            if time.monotonic() > slow_at:
                log.warning("Neo4j is still starting; after a crash it first replays its log")
                slow_at += _SLOW_START
            time.sleep(0.05)
        return False

    def _answers(self) -> bool:
        try:
            # The driver would log each of its retries on a closed port.
            socket.create_connection(("127.0.0.1", self._record().bolt_port), timeout=1).close()
            with Database(self.connection) as database:
                database.read("store/format")
        except (OSError, UnavailableError) as error:
            if isinstance(error.__cause__, AuthError):
                raise InputError(f"Neo4j refused the password in {self.password_file}") from None
            return isinstance(error, HaltedError)  # it has started; waiting will not mend it
        return True

    def _failure(self) -> str:
        lines: list[str] = []
        for name in ("java.log", "neo4j.log"):
            with suppress(OSError):
                lines += (self.folder / "logs" / name).read_text("utf-8", "replace").splitlines()
        causes = [line for line in lines if "Caused by" in line or "ERROR" in line]
        return (causes or lines or ["it left no message"])[-1].strip()


def _end(process: psutil.Process, grace: float) -> None:
    with suppress(psutil.NoSuchProcess):
        process.terminate()
        deadline = time.monotonic() + grace
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            if time.monotonic() > deadline:
                process.kill()
            time.sleep(0.05)


def _is_held(path: Path) -> bool:
    try:
        with FileLock(path, timeout=0):
            pass
    except Timeout:
        return True
    path.unlink(missing_ok=True)
    return False


def _write_privately(path: Path, data: bytes) -> None:
    with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
        file.write(data)
    Path(file.name).replace(path)
