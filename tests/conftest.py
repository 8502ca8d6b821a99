"""Fixtures on a real Neo4j. Set NISTOR_TEST_HOME to keep one server warm between runs."""

import gc
import os
from contextlib import ExitStack
from functools import cache
from itertools import count
from types import SimpleNamespace

import hypothesis
import pytest
from litestar.testing import TestClient

from nistor.access.users import create_user, ensure_admin
from nistor.server.listener import listen, serving, url_of
from nistor.settings import Settings
from nistor.store.database import Database
from nistor.store.local.server import LocalNeo4j
from tests.support.database import ADMIN_TOKEN, clear, environment, local_settings, prepare

hypothesis.settings.register_profile(
    "nistor",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=50,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("nistor")

# A test server lives too briefly to repay the optimising compiler, or the bytecode verifier.
os.environ.setdefault(
    "JDK_JAVA_OPTIONS",
    "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=240m -XX:+UseSerialGC "
    "-XX:+UnlockDiagnosticVMOptions -XX:-BytecodeVerificationRemote",
)


def pytest_collection_finish():
    # The imported modules stay, and every full collection would go through them again.
    gc.freeze()


def _server(home):
    # Each test changes the graph's statistics, and planning again would take most of the run.
    return LocalNeo4j(local_settings(home), "dbms.cypher.min_replan_interval=24h\n")


def _app(env, database):
    # The backend imports nearly everything. Tests of one part should not depend on all the others.
    from nistor.server.app import create_app

    return create_app(Settings.from_env(env), database)


@pytest.fixture(scope="session")
def neo4j_server(tmp_path_factory):
    """The connection to the one server that all tests share."""
    if home := os.environ.get("NISTOR_TEST_HOME"):
        # Tests empty their database, so each parallel worker has its own.
        yield _server(home + os.environ.get("PYTEST_XDIST_WORKER", "")).start()
    else:
        with _server(tmp_path_factory.mktemp("home")).running() as connection:
            yield connection


@pytest.fixture(scope="session")
def shared_database(neo4j_server):
    """Migrated, and holding whatever the last test left."""
    with Database(neo4j_server) as database:
        prepare(database)
        yield database


@pytest.fixture
def database(shared_database):
    clear(shared_database)
    return shared_database


@pytest.fixture
def env(database, tmp_path):
    """The environment for a `nistor` command that works on the test database."""
    return environment(database, tmp_path / "home")


@pytest.fixture
def settings(env):
    return Settings.from_env(env)


@pytest.fixture(scope="session")
def running_app(shared_database, tmp_path_factory):
    """A client that keeps an app running, one for each set of variables: apps are slow to build."""
    env = environment(shared_database, tmp_path_factory.mktemp("home"))
    with ExitStack() as stack:

        @cache
        def start(**variables):
            return stack.enter_context(TestClient(_app(env | variables, shared_database)))

        yield start


@pytest.fixture
def make_client(database, running_app):
    """`make_client(role="viewer", LINEAGE_LEDGER_ENABLED="true")`; `role=None` is anonymous.

    The administrator is named `admin`; the others `viewer1`, `operator2` and so on.
    """
    numbers = count(1)

    def make(role="tenant-admin", **variables):
        ensure_admin(database, ADMIN_TOKEN)
        running = running_app(**variables)
        # This cache is all that an app remembers of the database.
        running.app.dependencies["summaries"].dependency().clear()
        client = TestClient(running.app)
        client.blocking_portal = running.blocking_portal
        if role == "tenant-admin":
            client.headers["Authorization"] = f"Bearer {ADMIN_TOKEN}"
        elif role:
            user = create_user(database, f"{role}{next(numbers)}", role)
            client.headers["Authorization"] = f"Bearer {user.token}"
        return client

    return make


@pytest.fixture
def client(make_client):
    return make_client()


@pytest.fixture
def make_live_server(database, env):
    """The app on a loopback port, with `url`, and the administrator's `token` and `headers`."""
    with ExitStack() as stack:

        def make(**variables):
            ensure_admin(database, ADMIN_TOKEN)
            listener = listen("127.0.0.1", 0)
            app = _app(env | variables, database)
            stack.enter_context(serving(app, listener))
            headers = {"Authorization": f"Bearer {ADMIN_TOKEN}"}
            return SimpleNamespace(url=url_of(listener), token=ADMIN_TOKEN, headers=headers)

        yield make


@pytest.fixture
def live_server(make_live_server):
    return make_live_server()
