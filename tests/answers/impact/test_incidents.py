from nistor.answers.impact.incidents import SummaryCache
from tests.support.operations import add_incident, fetch, publish


def test_each_ongoing_incident_has_the_union_of_its_reach(client, database):
    publish(database, "a s t u v dashboard:far", "b s", "b report:near", "b script:step", "c d")
    wide, narrow, over = (add_incident(client, nodes) for nodes in ("a b", "c", "a"))
    client.patch(f"/api/v1/incidents/{narrow}", json={"status": "acknowledged"})
    client.patch(f"/api/v1/incidents/{over}", json={"status": "resolved"})
    incidents = fetch(client, "dashboard/impact-summary")["incidents"]
    assert [(i["id"], i["downstream_count"], i["tier"]) for i in incidents] == [
        (wide, 7, "medium"),
        (narrow, 1, "low"),
    ]
    consumers = incidents[0]["top_consumers"]
    assert [node["id"] for node in consumers] == ["dashboard:far", "report:near", "p.d.s"]
    assert consumers[0]["url"].startswith("http://testserver.local/")


def test_an_incident_on_a_retired_node_says_so(client, database):
    publish(database, "a b")
    add_incident(client, "a")
    publish(database, "b")
    [incident] = fetch(client, "dashboard/impact-summary")["incidents"]
    assert (incident["downstream_count"], incident["missing_node_ids"]) == (0, ["p.d.a"])


def test_the_answer_is_cached_for_60_seconds(client, database):
    publish(database, "a b")
    now = 0
    cache = SummaryCache(database, lambda: now)
    first = fetch(client, "dashboard/impact-summary")
    cache.get()
    add_incident(client, "a")
    assert fetch(client, "dashboard/impact-summary") == first
    now = 59.9
    assert cache.get().incidents == []
    now = 60
    assert len(cache.get().incidents) == 1
