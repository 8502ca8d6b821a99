import csv
import io

import pytest

from tests.support.operations import HOOKS, add_rule, depths, fetch, publish


def impact(client, **parameters):
    return fetch(client, "nodes/p.d.a/impact", **parameters)


def test_the_walk_goes_three_edges_downstream_by_default(client, database):
    publish(database, "up a b c d e", "a c", "apart")
    answer = impact(client)
    assert depths(answer["affected_nodes"]) == {"b": 1, "c": 1, "d": 2, "e": 3}
    node = answer["affected_nodes"][0]
    assert node["type"] == "table"
    assert node["url"].startswith("http://testserver.local/")
    assert node["url"].endswith("p.d.b")
    assert answer["summary"] == {
        "affected_nodes": 4,
        "rules": 0,
        "dq_checks": 0,
        "scheduled_actions": 0,
    }
    assert (answer["truncated"], answer["generation"], answer["blind_spots"]) == (False, 1, [])


def test_max_depth_runs_from_1_to_20_and_a_cut_is_a_blind_spot(client, database):
    publish(database, "a " + " ".join(f"n{n}" for n in range(25)))
    assert len(impact(client)["affected_nodes"]) == 3
    for depth in (1, 20):
        answer = impact(client, max_depth=depth)
        assert len(answer["affected_nodes"]) == depth
        assert [spot["kind"] for spot in answer["blind_spots"]] == ["depth_limit"]
    for depth in (0, 21, "deep", 10**30):
        assert client.get(f"/api/v1/nodes/p.d.a/impact?max_depth={depth}").status_code == 400


def test_an_excluded_node_is_not_walked_through(client, database):
    publish(database, "a tmp behind", "a b c", "tmp c")
    answer = impact(client, exclude_patterns=["tmp", "x{1,2}"])
    assert depths(answer["affected_nodes"]) == {"b": 1, "c": 2}


def test_an_unknown_node_is_404_with_near_matches(client, database):
    publish(database, "orders")
    response = client.get("/api/v1/nodes/p.d.order/impact")
    assert (response.status_code, response.json()["near_matches"]) == (404, ["p.d.orders"])


def test_tier_boundaries(client, database):
    tiers = {0: "low", 2: "low", 3: "medium", 9: "medium", 10: "high", 19: "high", 20: "critical"}
    publish(database, "from0", *(f"from{size} to{n}" for size in tiers for n in range(size)))
    assert {size: fetch(client, f"nodes/p.d.from{size}/impact")["tier"] for size in tiers} == tiers


def test_rules_checks_and_actions_on_affected_nodes(make_client, database):
    client = make_client(**HOOKS)
    publish(database, "a b c", "apart")
    check = add_rule(client, "b apart", priority=7)
    hook = add_rule(
        client,
        "",
        name="hook",
        target_patterns=[r"\.[bc]$"],
        status="paused",
        executor={"type": "webhook", "url": "http://127.0.0.1/never-called"},
    )
    add_rule(client, "a apart")
    client.post(f"/api/v1/rules/{check}/runs")

    answer = impact(make_client(role="viewer"))
    fields = ("id", "executor_type", "priority", "status", "targets")
    assert [tuple(rule[field] for field in fields) for rule in answer["rules"]] == [
        (check, "data_quality_check", 7, "active", ["p.d.b"]),
        (hook, "webhook", 0, "paused", ["p.d.b", "p.d.c"]),
    ]
    assert [rule["id"] for rule in answer["dq_checks"]] == [check]
    assert [(a["rule_id"], a["node_id"], a["status"]) for a in answer["scheduled_actions"]] == [
        (check, "p.d.b", "queued")
    ]
    assert list(answer["summary"].values()) == [2, 2, 1, 1]


def test_a_rule_links_its_trigger_to_its_targets_only_on_request(client, database):
    publish(database, "a b", "t u")
    rule = add_rule(client, "t", triggers="b")
    linked = {"include_scheduler_deps": True}
    assert depths(impact(client)["affected_nodes"]) == {"b": 1}
    assert depths(impact(client, **linked)["affected_nodes"]) == {"b": 1, "t": 2, "u": 3}
    assert depths(fetch(client, "dependencies/ancestors/p.d.t", **linked)["nodes"]) == {
        "b": 1,
        "a": 2,
    }
    client.patch(f"/api/v1/rules/{rule}", json={"status": "paused"})
    assert depths(impact(client, **linked)["affected_nodes"]) == {"b": 1}


def test_rule_links_follow_assets_as_they_come_and_go(client, database):
    def reached():
        return set(depths(impact(client, include_scheduler_deps=True)["affected_nodes"]))

    publish(database, "a", "t")
    rule = add_rule(client, "t", triggers="a", target_patterns=["mart_"])
    publish(database, "a", "mart_new")
    assert reached() == {"mart_new"}
    publish(database, "a", "t")
    assert reached() == {"t"}
    client.delete(f"/api/v1/rules/{rule}")
    assert reached() == set()


@pytest.mark.parametrize("name", ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\t1"])
def test_csv_holds_no_formula_and_owns_up_to_a_cut(client, database, name):
    publish(database, "a b c")
    add_rule(client, "b", name=name)
    response = client.get("/api/v1/nodes/p.d.a/impact?format=csv&max_depth=1")
    assert response.headers["content-type"].startswith("text/csv")
    node, spot = csv.DictReader(io.StringIO(response.text))
    assert (node["id"], node["depth"], node["rules"]) == ("p.d.b", "1", f"'{name}")
    assert spot["type"] == "blind_spot"


def test_mermaid_keeps_names_as_text(client, database):
    publish(database, 'a dashboard:x"]<b>')
    assert client.get("/api/v1/nodes/p.d.a/impact?format=mermaid").text.split("\n    ")[:4] == [
        "flowchart LR",
        'n0["p.d.a"]',
        'n1["dashboard:x#34;#93;#60;b#62;"]',
        "n0 --> n1",
    ]
