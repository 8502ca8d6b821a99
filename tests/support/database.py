"""The tests' database. `python -m tests.support.database HOME...` stops servers that were kept."""

import os
import sys
from pathlib import Path

from nistor.settings import Settings
from nistor.store.connect import connection_env
from nistor.store.local.server import LocalNeo4j
from nistor.store.schema import migrate, migrations

ADMIN_TOKEN = "the-test-administrators-token"


def clear(database):
    """Empties the database and keeps its indexes."""
    while database.run_statement(
        "MATCH (n) WITH n LIMIT 20000 DETACH DELETE n RETURN count(*)"
    ).records[0][0]:
        pass
    database.write("store/set_format", version=max(migrations()))


def prepare(database):
    """Runs every migration again, since a kept server may predate a change to one."""
    database.write("store/set_format", version=0)
    migrate(database)


def environment(database, home, **env):
    """The variables that lead a command, or `Settings.from_env`, to the test database."""
    return {
        **connection_env(database.connection),
        "NISTOR_HOME": str(home),
        "NISTOR_ADMIN_TOKEN": ADMIN_TOKEN,
        **env,
    }


def local_settings(home):
    """Settings for a small local server. Java and the download cache are the developer's own."""
    kept = ("JAVA_HOME", "NISTOR_CACHE", "NISTOR_MAVEN_MIRROR")
    return Settings.from_env(
        {name: os.environ[name] for name in kept if name in os.environ}
        | {"NISTOR_HOME": str(home), "NISTOR_NEO4J_HEAP": "1g", "NISTOR_NEO4J_PAGE_CACHE": "256m"}
    )


if __name__ == "__main__":
    for home in filter(Path.is_dir, map(Path, sys.argv[1:])):
        LocalNeo4j(local_settings(home)).stop()
