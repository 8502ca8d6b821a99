"""Every release must open these databases, one of each stored format. Never write them again."""

import base64
import json
from datetime import datetime
from pathlib import Path

import pytest

from nistor.errors import SourceError
from nistor.store.schema import migrate, migrations
from tests.history.support import assert_history_of_format_2, changes, now
from tests.support.estate import Fixed, compile_sources, dump, publish, table
from tests.support.operations import fetch


def decoded(value):
    if "bytes" in value:
        return base64.b64decode(value["bytes"])
    return datetime.fromisoformat(value["time"]) if "time" in value else value


def load(database, file):
    """An edge names its ends by their lines in the file."""
    rows = [json.loads(line, object_hook=decoded) for line in file.read_text().splitlines()]
    patterns = [
        f"(n{place}:{':'.join(row['labels'])} $p{place})"
        if "labels" in row
        else f"(n{row['from']})-[:{row['type']} $p{place}]->(n{row['to']})"
        for place, row in enumerate(rows)
    ]
    database.run_statement("MATCH (n) DETACH DELETE n")
    properties = {f"p{place}": row["properties"] for place, row in enumerate(rows)}
    database.run_statement(f"CREATE {', '.join(patterns)}", **properties)


def verdicts(client):
    impact = fetch(client, "nodes/p.d.raw/column_impact", column_name="buyer.town")
    return {node["id"]: node["verdict"] for node in impact["affected_nodes"]}


def test_a_database_of_format_1_answers_and_compiles(database, make_client):
    load(database, Path(__file__).with_name("format_1.jsonl"))
    migrate(database)
    client = make_client()
    broken = {"sql:mid.sql": "fails"} | dict.fromkeys(
        ("p.d.mid", "p.d.top", "sql:odd.sql"), "blocked"
    )
    assert verdicts(client) == broken
    assert fetch(client, "nodes/p.d.top")["owners"] == ["@bi"]
    assert (
        len(fetch(client, "lineage/column_field_group/p.d.top", column_name="town")["columns"]) == 3
    )
    assert fetch(client, "lineage/coverage")["diagnostics_by_code"] == {"syntax_error": 1}
    assert fetch(client, "compiler/runs/1")["status"] == "succeeded"

    # With its sources away, the next generation rests on their stored reports.
    away = (Fixed(SourceError("away"), name) for name in ("catalog:catalog.json", "sql"))
    assert compile_sources(database, *away).generation == 2
    assert verdicts(client) == broken


@pytest.mark.parametrize("done", [0, len(migrations()[2]) - 1, len(migrations()[2])])
def test_a_migration_that_was_killed_is_finished_and_starts_the_history(
    database, make_client, done
):
    load(database, Path(__file__).with_name("format_1.jsonl"))
    graph, before = dump(database), now()
    for statement in migrations()[2][:done]:
        database.run_statement(statement)
    migrate(database)
    client, migrated = make_client(), now()
    assert dump(database) == graph
    then = fetch(client, "lineage/columns", node_id="p.d.top")
    publish(database, table("p.d.raw", id="STRING"))
    assert fetch(client, "lineage/columns", node_id="p.d.top", as_of=migrated) == then
    assert client.get("/api/v1/nodes/p.d.top", params={"as_of": before}).status_code == 400
    assert [c["kind"] for c in changes(client, "p.d.raw")] == ["column_dropped", "column_retyped"]


def test_a_database_of_format_2_has_its_history(database, make_client):
    load(database, Path(__file__).with_name("format_2.jsonl"))
    migrate(database)
    assert_history_of_format_2(make_client())
