from io import BytesIO

from nistor.operations.backup import export_to, import_from
from tests.support.database import clear
from tests.support.operations import HOOKS, add_incident, add_rule, fetch, publish


def logged(client, **filters):
    entries = fetch(client, "audit", **filters)["entries"]
    return [(e["user"], e["action"], e["subject"], e["detail"]) for e in reversed(entries)]


def test_each_change_is_recorded_and_a_refused_one_is_not(make_client, database):
    admin, operator, viewer = make_client(), make_client("operator"), make_client("viewer")
    publish(database, "a b")
    incident = add_incident(operator, "a")
    assert viewer.patch(f"/api/v1/incidents/{incident}", json={}).status_code == 403
    assert operator.patch(f"/api/v1/incidents/{incident}", json={"x": 1}).status_code == 400
    operator.patch(f"/api/v1/incidents/{incident}", json={"status": "resolved"})
    viewer.put("/api/v1/users/viewer2/subscriptions/p.d.b")
    admin.post("/api/v1/compiler/runs")
    assert logged(admin) == [
        ("operator1", "open_incident", incident, 'title: a; node_ids: ["p.d.a"]'),
        ("operator1", "update_incident", incident, "status: resolved"),
        ("viewer2", "subscribe", "viewer2", "p.d.b"),
        ("admin", "request_compile", "", ""),
    ]
    assert len(logged(admin, subject=incident)) == 2
    assert len(logged(admin, user_name="admin")) == 1
    assert operator.get("/api/v1/audit").status_code == 403


def test_tokens_and_webhook_addresses_stay_out(make_client, database):
    client = make_client(**HOOKS)
    publish(database, "a b")
    add_rule(client, "a", executor={"type": "webhook", "url": "http://127.0.0.1/hidden"})
    first = client.post("/api/v1/users", json={"name": "ana", "role": "viewer"}).json()
    second = client.post("/api/v1/users/ana/tokens").json()
    assert logged(client, subject="ana") == [
        ("admin", "create_user", "ana", "name: ana; role: viewer"),
        ("admin", "issue_token", "ana", second["id"]),
    ]
    text = client.get("/api/v1/audit").text
    assert "create_rule" in text
    assert not any(secret in text for secret in ("hidden", first["token"], second["token"]))


def test_the_log_survives_an_export(client, database):
    publish(database, "a b")
    add_incident(client, "a")
    before, file = fetch(client, "audit"), BytesIO()
    export_to(database, file)
    clear(database)
    import_from(database, file.getvalue().decode().splitlines(), "backup")
    assert fetch(client, "audit") == before
    assert len(before["entries"]) == 1
