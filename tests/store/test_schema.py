from concurrent.futures import ThreadPoolExecutor

import pytest

from nistor.errors import ConflictError
from nistor.store import schema
from tests.support.estate import dump, publish_edges


def stored_format(database):
    return database.read("store/format")[0]["version"]


def test_a_later_migration_runs_once_and_keeps_the_graph(database, monkeypatch):
    publish_edges(database, [("p.d.a", "p.d.b")])
    before, steps = dump(database), schema.migrations()
    later = {max(steps) + 1: ["CREATE (:Migrated)"]}
    monkeypatch.setattr(schema, "migrations", lambda: steps | later)
    schema.migrate(database)
    schema.migrate(database)
    assert stored_format(database) == max(later)
    assert len(database.run_statement("MATCH (n:Migrated) RETURN n").records) == 1
    assert dump(database) == before


def test_a_database_from_a_later_release_is_refused(database):
    database.write("store/set_format", version=999)
    with pytest.raises(ConflictError, match="upgrade Nistor"):
        schema.migrate(database)
    assert stored_format(database) == 999


def test_replicas_may_migrate_a_new_database_together(database):
    def indexes():
        return {row[0] for row in database.run_statement("SHOW INDEXES YIELD name").records}

    wanted = indexes()
    for name in ("asset_id", "lease_name", "run_number"):
        database.run_statement(f"DROP CONSTRAINT {name}")
    database.write("store/set_format", version=0)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: schema.migrate(database), range(4)))
    assert indexes() == wanted
