"""Walks the app's own list of routes, so a new route is covered without a word here."""

import re

from tests.support.operations import publish


def operations(app):
    """Method, template and a path that fits it."""
    for route in app.routes:
        for method in sorted(set(route.methods) - {"OPTIONS"}):
            if route.path_format.startswith(("/api/", "/metrics")):
                yield method, route.path_format, re.sub(r"\{\w+\}", "1", route.path_format)


def test_every_route_refuses_an_anonymous_caller(make_client):
    anonymous = make_client(role=None)
    answers = {
        (method, template): anonymous.request(method, path, json={}).status_code
        for method, template, path in operations(anonymous.app)
    }
    assert len(answers) > 40
    assert {route: status for route, status in answers.items() if status != 401} == {}


def test_only_a_signed_in_caller_learns_that_a_route_is_unknown(make_client):
    for role, statuses in ((None, [401, 401]), ("viewer", [404, 405])):
        client = make_client(role=role)
        answers = (client.get("/api/v1/nowhere"), client.delete("/api/v1/me"))
        assert [answer.status_code for answer in answers] == statuses


def test_a_viewer_can_change_nothing_of_anyone_elses(make_client):
    viewer = make_client(role="viewer")
    answers = {
        (method, template): viewer.request(method, path, json={}).status_code
        for method, template, path in operations(viewer.app)
        if method not in ("GET", "HEAD") and template != "/api/v1/check/sql"  # it only asks
    }
    assert len(answers) > 20
    assert {route: status for route, status in answers.items() if status != 403} == {}


def test_of_their_own_a_viewer_changes_only_subscriptions_and_tokens(make_client, database):
    viewer = make_client(role="viewer")
    publish(database, "a")
    assert viewer.put("/api/v1/users/viewer1/subscriptions/p.d.a").status_code == 204
    assert viewer.post("/api/v1/users/viewer1/tokens").status_code == 201
    assert viewer.put("/api/v1/users/viewer1/permissions/users:admin").status_code == 403
    assert viewer.put("/api/v1/users/viewer1/role", json={"role": "operator"}).status_code == 403
    assert viewer.delete("/api/v1/users/viewer1").status_code == 403
    assert viewer.delete("/api/v1/users/viewer1/tokens").status_code == 204


def test_metrics_tell_the_graphs_age_and_each_sources_last_success(client, database):
    publish(database, "a")
    client.get("/api/v1/nodes/p.d.a/impact")
    text = client.get("/metrics").text
    assert re.search(r"^nistor_graph_age_seconds -?\d", text, re.MULTILINE)
    assert re.search(r'last_success_timestamp_seconds\{kind="catalog",source="fixed"\} 1\.', text)
    assert 'route="/api/v1/nodes/{node_id}/impact",status="200"' in text
