import json
from datetime import UTC, datetime, timedelta

from tests.support.operations import add_rule, depths, fetch, publish


def job(job_id, table, tib, days_ago=1, **more):
    return {
        "project_id": "p",
        "job_id": job_id,
        "creation_time": (datetime.now(UTC) - timedelta(days=days_ago)).isoformat(),
        "destination_table": {"project_id": "p", "dataset_id": "d", "table_id": table},
        "total_bytes_billed": None if tib is None else str(tib * 2**40),
    } | more


def test_what_the_targets_reach_is_merged_at_the_least_depth(client, database):
    publish(database, "a x y", "b y z", "a b", "apart w")
    rule = add_rule(client, "a", target_patterns=[r"\.b$"])
    answer = fetch(client, f"rules/{rule}/impact")
    assert answer["targets"] == ["p.d.a", "p.d.b"]
    assert depths(answer["affected_nodes"]) == {"b": 1, "x": 1, "y": 1, "z": 2}
    assert (answer["tier"], answer["subscribers"], answer["cost_estimates"]) == ("medium", [], [])
    assert client.get("/api/v1/rules/none/impact").status_code == 404


def test_subscribers_of_affected_nodes(make_client, database):
    admin, viewer = make_client(), make_client(role="viewer")
    publish(database, "a b c", "apart")
    rule = add_rule(admin, "a")
    for node in ("b", "b", "c", "apart"):
        assert viewer.put(f"/api/v1/users/viewer1/subscriptions/p.d.{node}").status_code == 204
    admin.put("/api/v1/users/admin/subscriptions/p.d.apart")
    viewer.delete("/api/v1/users/viewer1/subscriptions/p.d.c")
    assert fetch(viewer, "users/viewer1/subscriptions")["node_ids"] == ["p.d.apart", "p.d.b"]
    assert fetch(admin, f"rules/{rule}/impact")["subscribers"] == [
        {"name": "viewer1", "node_ids": ["p.d.b"]}
    ]
    admin.delete("/api/v1/users/viewer1")
    assert fetch(admin, f"rules/{rule}/impact")["subscribers"] == []


def test_costs_count_each_job_of_the_last_30_days_once(make_client, database):
    client = make_client(NISTOR_PRICE_PER_TIB="5")
    publish(database, "a paid", "a free", "a unknown", "a events_*")
    rule = add_rule(client, "a")
    jobs = [
        job("1", "paid", 2),
        job("2", "paid$20260101", 1, days_ago=29),
        job("old", "paid", 50, days_ago=31),
        job("parent", "paid", 50, statement_type="SCRIPT"),
        job("load", "unknown", None),
        job("cached", "free", 0),
        job("shard", "events_20260101", 1),
    ]
    for _ in range(2):
        result = client.post("/api/v1/costs/jobs", content=json.dumps(jobs)).json()
    assert list(result.values()) == [7, 4, 1, 1, 1]
    estimates = fetch(client, f"rules/{rule}/impact")["cost_estimates"]
    assert {estimate["node_id"]: estimate["cost_30d"] for estimate in estimates} == {
        "p.d.paid": 15,
        "p.d.events_*": 5,
        "p.d.free": 0,
    }
    assert fetch(client, "nodes/p.d.unknown/cost")["estimate"] is None


def test_without_the_scheduler_only_node_impact_is_served(make_client, database):
    client = make_client(NISTOR_SCHEDULER_ENABLED="false")
    publish(database, "a b")
    assert client.get(f"/api/v1/rules/{add_rule(client, 'a')}/impact").status_code == 403
    assert client.get("/api/v1/nodes/p.d.a/impact").status_code == 200
