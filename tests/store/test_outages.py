"""Neo4j is real. What goes wrong is the way to it, its speed, or its disk."""

import select
import shutil
import socket
import socketserver
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from types import SimpleNamespace
from urllib.parse import urlsplit

import httpx
import psutil
import pytest
from msgspec import structs

from nistor.compiler.lease import Lease
from nistor.errors import UnavailableError
from nistor.operations.store import lock
from nistor.server.backend import run_backend
from nistor.store.connect import connect
from nistor.store.database import Database
from tests.support.database import ADMIN_TOKEN, local_settings
from tests.support.estate import publish
from tests.support.operations import command
from tests.support.waiting import eventually

BOLT_COMMIT = b"\x00\x02\xb0\x12"


class Relay(socketserver.BaseRequestHandler):
    def handle(self):
        link = self.server.link
        with suppress(OSError), socket.create_connection(link.target) as neo4j:
            other = {self.request: neo4j, neo4j: self.request}
            while not link.cut:
                for end in select.select(list(other), [], [], 0.05)[0]:
                    if not (data := end.recv(65536)):
                        return
                    other[end].sendall(data)
                    if link.cut_commit and BOLT_COMMIT in data:
                        link.cut_commit = False
                        return


@pytest.fixture
def link(database):
    """A way to Neo4j that can be `cut`, as a leader's is when it goes."""
    target = urlsplit(database.connection.uri)
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as server:
        server.link = SimpleNamespace(
            uri=f"bolt://127.0.0.1:{server.server_address[1]}",
            target=(target.hostname, target.port),
            cut=False,
            cut_commit=False,
        )
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.link
        server.link.cut = True
        server.shutdown()


def test_a_patient_role_outlasts_an_outage_that_fails_a_request(link, settings):
    relayed = settings.model_copy(update={"neo4j_uri": link.uri})
    with (
        connect(relayed) as hasty,
        connect(relayed, patient=True) as patient,
        ThreadPoolExecutor(1) as pool,
    ):
        assert hasty.read("store/format") == patient.read("store/format")
        link.cut = True
        run = pool.submit(publish, patient, v="CREATE VIEW p.d.v AS SELECT 1 AS x")
        for _ in range(2):
            with pytest.raises(UnavailableError, match="not answering"):
                hasty.read("store/format")
        assert not run.done()
        link.cut = False
        assert run.result().published


def test_patience_ends(link, database):
    relayed = structs.replace(database.connection, uri=link.uri)
    with ExitStack() as stack, ThreadPoolExecutor(3) as pool:
        unanswered, stopped, spent = (
            stack.enter_context(Database(relayed, patience=seconds)) for seconds in (600, 600, 0.1)
        )
        assert stopped.read("store/format") == spent.read("store/format")
        link.cut = True
        reads = [pool.submit(each.read, "store/format") for each in (unanswered, stopped, spent)]
        stopped.stop_waiting()
        assert all(isinstance(read.exception(60), UnavailableError) for read in reads)


def test_a_compile_whose_commit_is_cut_runs_again(link, settings, monkeypatch):
    write, cuts = Lease.write, ["publish/add/feeds"]

    def cutting(lease, name, /, **parameters):
        if name in cuts:
            cuts.remove(name)
            link.cut_commit = True
        return write(lease, name, **parameters)

    monkeypatch.setattr(Lease, "write", cutting)
    with connect(settings.model_copy(update={"neo4j_uri": link.uri}), patient=True) as patient:
        run = publish(patient, v="CREATE VIEW p.d.v AS SELECT x FROM p.d.t")
        edges = patient.run_statement("MATCH ()-[edge:FEEDS]->() RETURN edge").records
    assert (run.id, run.published, len(edges)) == (2, True, 1)


def test_a_first_up_waits_for_queries_that_time_out(database, env, tmp_path):
    output = tmp_path / "up.log"

    def hold(take_lock):
        """Keeps a lock that a step of start-up needs, until that step has timed out."""

        def work(tx):
            take_lock(tx)
            held.release()
            while not wanted[take_lock].is_set():
                time.sleep(0.1)

        database.writing(work, 300)

    def waits():
        return output.read_text().count("did not finish the query in time")

    locks = (lambda tx: tx.rows("access/lock"), lock)
    held, wanted = threading.Semaphore(0), {each: threading.Event() for each in locks}
    slow = env | {"NISTOR_QUERY_TIMEOUT": "1s"}
    with ThreadPoolExecutor(2) as pool, ExitStack() as stack:
        for each in locks:
            pool.submit(hold, each)
            stack.callback(wanted[each].set)
            assert held.acquire(timeout=60)
        up = stack.enter_context(command("up", "--demo", "--port", 0, env=slow, output=output))
        for count, each in enumerate(locks):
            eventually(lambda n=count: waits() > n or up.poll() is not None, 120)
            wanted[each].set()
        eventually(lambda: "Compiling" in output.read_text() or up.poll() is not None, 120)
        assert up.poll() is None, output.read_text()


@pytest.mark.skipif(sys.platform != "linux", reason="limits the file size of a running process")
def test_a_full_disk_is_503_until_there_is_room_again(tmp_path, monkeypatch):
    settings = local_settings(tmp_path).model_copy(update={"admin_token": ADMIN_TOKEN, "port": 0})
    headers = {"Authorization": f"Bearer {ADMIN_TOKEN}"}
    with run_backend(settings) as backend, httpx.Client(headers=headers, timeout=60) as http:
        users = f"{backend.url}/api/v1/users"

        def add(name):
            return http.post(users, json={"name": name, "role": "viewer"})

        assert add("before").status_code == 201
        jvm = backend.local.process()
        # Its writes now fail as they do on a full disk, which only root could make.
        jvm.rlimit(psutil.RLIMIT_FSIZE, (0, 0))
        with monkeypatch.context() as patch:
            patch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=0))
            patch.setattr("nistor.store.local.server._REVIVAL_PAUSE", 0)
            for answer in (add("during"), http.get(users)):
                assert answer.status_code == 503
                assert "the disk of NISTOR_HOME is full" in answer.json()["detail"]
            backend.keep_alive()
            assert backend.local.process() == jvm
        eventually(lambda: backend.keep_alive() or http.get(users).is_success, 180)
        assert add("after").status_code == 201
        names = {user["name"] for user in http.get(users).json()["users"]}
        assert names == {"admin", "before", "after"}
