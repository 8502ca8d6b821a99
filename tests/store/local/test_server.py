import pytest

from nistor.errors import UnavailableError
from nistor.store.local.importer import ImportFiles, import_graph
from tests.support.database import local_settings


def test_the_local_server_reports_to_nobody(database):
    rows = database.run_statement("SHOW SETTINGS YIELD name, value").records
    values = dict(map(tuple, rows))
    names = ("dbms.usage_report.enabled", "client.allow_telemetry")
    names += ("server.fleet_discovery.enabled", "dbms.fleet_manager.enabled")
    assert {name: values[name] for name in names} == dict.fromkeys(names, "false")


def test_queries_are_cypher_5_though_the_default_is_cypher_25(database):
    default = database.run_statement("SHOW DATABASE neo4j YIELD defaultLanguage").records[0][0]
    plan = database.run_statement("EXPLAIN RETURN 1").summary.plan
    assert (default, plan["args"]["version"]) == ("CYPHER 25", "5")


def test_the_importer_says_why_it_failed(tmp_path):
    (directory := tmp_path / "a, b").mkdir()
    (directory / "nodes.csv").write_text(":ID\n1\n")
    (directory / "edges.csv").write_text(":START_ID,:END_ID\n1,7\n")
    files = ImportFiles(directory, {"Asset": ["nodes.csv"]}, {"FEEDS": ["edges.csv"]}, 1)
    with pytest.raises(UnavailableError, match=r"exited with \d+: .* missing node 7$"):
        import_graph(local_settings(tmp_path / "home"), files)
