"""Every release must open `format_1.jsonl`, which the first one exported. Never write it again."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

from click.testing import CliRunner

from nistor.cli.main import main
from nistor.compiler.pushed import PushedEvents
from nistor.errors import SourceError
from nistor.operations import actions, costs
from nistor.operations.firing import fire_due
from tests.ledger.entries import ON, data, send
from tests.support.estate import Fixed, compile_sources
from tests.support.operations import fetch

FILE = Path(__file__).with_name("format_1.jsonl")
TOKEN = "the-token-of-the-format-1-fixture"
ORDERS, SALES, FORECAST = "shop.raw.orders", "shop.marts.sales", "shop.ml.forecast"
CHECK_RULE, WEBHOOK_RULE = "b789689fc3ea96fe", "ae9a87505febd323"


def picked(records, *fields):
    return [tuple(record.get(field) for field in fields) for record in records]


def test_an_export_of_format_1_gives_its_answers(make_client, database, env, monkeypatch):
    monkeypatch.setattr(costs, "WINDOW", timedelta(days=36500))
    client = make_client(**ON)
    result = CliRunner().invoke(main, ["import", str(FILE)], env=env)
    assert "Imported 25 records" in result.output
    client.headers["Authorization"] = f"Bearer {TOKEN}"
    assert "lineage:readers" in fetch(client, "users/admin")["permissions"]
    assert fetch(client, "users/ana")["permissions"] == ["lineage:row_trace"]

    # With its sources away, the graph comes from their last good reports and the pushed job.
    away = (Fixed(SourceError("away"), name) for name in ("catalog:catalog.json", "sql"))
    compile_sources(database, *away, PushedEvents(database))
    columns = fetch(client, "lineage/columns", node_id=SALES)["columns"]
    assert picked(columns[1]["sources"], "node_id", "column_name") == [(ORDERS, "buyer.email")]
    orders = fetch(client, f"lineage/erd/{ORDERS}")["tables"][0]
    assert picked(orders["columns"], "personal_data") == [(False,), (True,)]

    impact = fetch(client, f"nodes/{ORDERS}/impact", max_depth=4, since="2026-12-24 09:00")
    assert picked(impact["affected_nodes"], "id", "rows_written", "took_in") == [
        ("sql:marts.sql", None, None),
        (SALES, 120, "confirmed"),
        ("job:airflow:forecast", None, None),
        (FORECAST, 0, "no"),
    ]
    assert picked(impact["rules"], "id", "targets") == [
        (CHECK_RULE, [SALES]),
        (WEBHOOK_RULE, [FORECAST]),
    ]
    assert picked(fetch(client, "actions")["actions"], "rule_id", "status", "attempts") == [
        (CHECK_RULE, "failed", 1),
        (WEBHOOK_RULE, "queued", 2),
    ]
    incidents = fetch(client, "dashboard/impact-summary")["incidents"]
    assert picked(incidents, "status", "downstream_count") == [("acknowledged", 4), ("open", 2)]
    subscribers = fetch(client, f"rules/{CHECK_RULE}/impact")["subscribers"]
    assert subscribers == [{"name": "ana", "node_ids": [FORECAST]}]
    assert fetch(client, f"nodes/{SALES}/cost")["estimate"]["cost_30d"] == 3.125

    # A job that is told again is still one write, and what was trimmed stays unmeasured.
    again = data(None, 0, SALES, 120, jobName="projects/shop/jobs/merge_1")
    assert send(client, again)["new_writes"] == 0
    send(client, data("late", 0, "t") | {"timestamp": "2026-01-01T00:00:00Z"})
    trace = fetch(client, "lineage/row_trace", node_id=SALES)
    assert trace["ledger_starts_at"] == "2026-12-24T08:00:00Z"
    assert picked(trace["writes"], "job_id", "shape", "rows_updated", "files") == [
        ("merge_1", "merge", 20, []),
        ("load_1", "partition_rewrite", None, ["gs://shop/orders.csv"]),
    ]

    fire_due(database, datetime(2027, 1, 2, tzinfo=UTC))
    causes = {action.cause for action in actions.list_actions(database, rule_id=WEBHOOK_RULE)}
    assert causes == {f"write to {ORDERS}", "schedule at 2027-01-01T06:00Z"}
