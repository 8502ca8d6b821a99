from datetime import UTC, datetime, timedelta
from io import BytesIO

from nistor.operations.backup import export_to, import_from
from tests.support.database import clear
from tests.support.operations import add_incident, fetch, publish


def test_an_incident_is_resolved_reopened_and_deleted(client, database):
    publish(database, "a")
    path = f"/api/v1/incidents/{add_incident(client, 'a')}"
    assert client.get(path).json()["opened_by"] == "admin"
    assert client.patch(path, json={"status": "resolved"}).json()["resolved_at"]
    assert fetch(client, "incidents", status="ongoing")["incidents"] == []
    assert client.patch(path, json={"status": "open"}).json()["resolved_at"] is None
    assert client.patch(path, json={"node_ids": ["p.d.typo"]}).status_code == 404
    assert client.patch(path, json={"node_ids": []}).status_code == 400
    client.delete(path)
    assert fetch(client, "incidents")["incidents"] == []


def test_acknowledging_a_resolved_incident_is_a_conflict(client, database):
    publish(database, "a")
    path = f"/api/v1/incidents/{add_incident(client, 'a')}"
    resolved = client.patch(path, json={"status": "resolved"}).json()
    assert client.patch(path, json={"status": "acknowledged"}).status_code == 409
    assert fetch(client, "incidents")["incidents"] == [resolved]
    notices = database.read("notifications/notices", limit=10)
    assert [row["notice"]["kind"] for row in notices] == ["incident_opened", "incident_resolved"]


def test_a_patch_conflicts_only_on_fields_that_changed_since_they_were_read(client, database):
    publish(database, "a b c")
    path = f"/api/v1/incidents/{add_incident(client, 'a')}"

    def patch_incident(original, **changes):
        expected = {name: original[name] for name in changes}
        return client.patch(path, json=changes | {"expected": expected})

    original = client.get(path).json()
    assert patch_incident(original, node_ids=["p.d.b"], began_at="2020-01-01").status_code == 200
    saved = patch_incident(original, title="new").json()
    assert (saved["title"], saved["node_ids"]) == ("new", ["p.d.b"])
    response = patch_incident(original, node_ids=["p.d.c"], description="unsaved")
    assert (response.status_code, response.json()["conflicts"]) == (409, {"node_ids": ["p.d.b"]})
    assert fetch(client, "incidents")["incidents"] == [saved]
    assert patch_incident(saved, began_at=None).json()["began_at"] is None
    assert "expected" not in str(fetch(client, "audit"))


def test_began_at_is_validated_and_survives_an_export(client, database):
    publish(database, "a")
    draft = {"title": "t", "node_ids": ["p.d.a"], "began_at": "2020-01-01T09:30+02:00"}
    incident = client.post("/api/v1/incidents", json=draft).json()
    assert incident["began_at"] == "2020-01-01T07:30:00Z"
    for began_at in ("2999-01-01", "0001-01-01", "yesterday"):
        for response in (
            client.post("/api/v1/incidents", json=draft | {"began_at": began_at}),
            client.patch(f"/api/v1/incidents/{incident['id']}", json={"began_at": began_at}),
        ):
            assert response.status_code == 400
            assert response.json()["detail"].startswith("began_at: ")
    export_to(database, file := BytesIO())
    clear(database)
    import_from(database, file.getvalue().decode().splitlines(), "export")
    assert fetch(client, "incidents")["incidents"] == [incident]


def test_upstream_changes_are_listed_from_before_the_problem_began(client, database):
    publish(database, "a b")
    publish(database, "a b", "c b")
    path = f"/incidents/{add_incident(client, 'b')}"
    began_at = datetime.now(UTC)
    database.run_statement(
        "MATCH (incident:Incident) SET incident.opened_at = $time", time=began_at + timedelta(30)
    )
    assert "Changed upstream" not in client.get(path).text
    client.patch(f"/api/v1{path}", json={"began_at": began_at.isoformat()})
    assert "Changed upstream" in client.get(path).text
