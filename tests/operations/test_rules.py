import pytest

from nistor.model import Asset
from tests.support import estate
from tests.support.operations import CHECK, HOOKS, add_rule, fetch, publish


def test_a_rule_is_created_read_changed_and_deleted(client, database):
    publish(database, "a b")
    rule_id = add_rule(client, "a", cron="0 6 * * *")
    path = f"/api/v1/rules/{rule_id}"
    rule = client.get(path).json()
    assert (rule["status"], rule["executor"]) == ("active", CHECK)
    assert client.patch(path, json={"priority": 4}).json() == rule | {"priority": 4}
    assert client.patch(path, json={"priority": "high"}).status_code == 400
    assert client.put(path, json=rule | {"name": "new"}).json() == rule | {"name": "new"}
    assert fetch(client, "rules")["rules"] == [rule | {"name": "new"}]
    assert client.delete(path).status_code == 204
    assert client.get(path).status_code == 404


def test_a_wrong_rule_is_refused_with_its_cause(client, database):
    publish(database, "a")
    for change, status, cause in [
        ({"targets": []}, 400, "targets: a rule needs"),
        ({"targets": ["p.d.typo"]}, 404, "p.d.typo"),
        ({"triggers": ["p.d.typo"]}, 404, "p.d.typo"),
        ({"trigger": ["p.d.a"]}, 400, "trigger"),
        ({"target_patterns": ["("]}, 400, "target_patterns"),
        ({"cron": "daily"}, 400, "cron"),
        ({"cron": "@daily", "timezone": "../x"}, 400, "time zone"),
        ({"priority": 10**30}, 400, "priority: must be at most 1000000"),
        ({"name": " "}, 400, "name: must not be blank"),
        ({"executor": CHECK | {"max_age": "soon"}}, 400, "executor.max_age: 'soon' is not"),
        ({"executor": {"type": "shell"}}, 400, "shell"),
        ({"executor": CHECK | {"column": None}}, 400, "executor.column: a value is required"),
        ({"executor": CHECK | {"column": "x` OR 1"}}, 400, "column"),
        ({"executor": {"type": "webhook", "url": "http://127.0.0.1"}}, 400, "ALLOWED_HOSTS"),
    ]:
        rule = {"name": "r", "targets": ["p.d.a"], "executor": CHECK} | change
        response = client.post("/api/v1/rules", json=rule)
        assert (response.status_code, cause in response.text) == (status, True), response.text
    assert fetch(client, "rules")["rules"] == []


def test_a_rule_can_be_paused_after_its_target_has_gone(client, database):
    publish(database, "a")
    rule = add_rule(client, "a")
    publish(database, "b")
    assert client.patch(f"/api/v1/rules/{rule}", json={"status": "paused"}).status_code == 200
    assert client.post(f"/api/v1/rules/{rule}/runs").status_code == 409


@pytest.mark.parametrize(
    ("change", "left"),
    [({"targets": ["p.d.b"]}, 1), ({"status": "paused"}, 2), ({"status": "disabled"}, 0)],
)
def test_an_edit_cancels_the_actions_that_it_rules_out(client, database, change, left):
    publish(database, "a b")
    rule = add_rule(client, "a b")
    client.post(f"/api/v1/rules/{rule}/runs")
    client.patch(f"/api/v1/rules/{rule}", json=change)
    assert len(fetch(client, "actions", status="queued")["actions"]) == left
    client.delete(f"/api/v1/rules/{rule}")
    assert len(fetch(client, "actions", status="cancelled")["actions"]) == 2


def test_a_viewer_does_not_see_a_webhooks_path(make_client, database):
    publish(database, "a")
    admin, viewer = make_client(**HOOKS), make_client(role="viewer")
    rule = add_rule(admin, "a", executor={"type": "webhook", "url": "http://127.0.0.1/hunter2"})
    for path in ("rules", f"rules/{rule}"):
        assert "hunter2" in str(fetch(admin, path))
        assert "hunter2" not in str(fetch(viewer, path))


def test_a_patch_conflicts_only_on_fields_that_changed_since_they_were_read(client, database):
    publish(database, "a")
    path = f"/api/v1/rules/{add_rule(client, 'a')}"
    unique = CHECK | {"check": "unique"}
    first_patch = {"executor": unique, "expected": {"executor": CHECK}}
    for patch in (first_patch, first_patch, {"priority": 2, "expected": {"priority": 0}}):
        assert client.patch(path, json=patch).status_code == 200
    response = client.patch(
        path,
        json={"name": "new", "executor": CHECK | {"column": "y"}, "expected": {"executor": CHECK}},
    )
    assert (response.status_code, response.json()["conflicts"]) == (409, {"executor": unique})
    rule = client.get(path).json()
    assert (rule["name"], rule["executor"], rule["priority"]) == ("on a", unique, 2)
    for expected in ({"nmae": "x"}, {"priority": "high"}, []):
        assert client.patch(path, json={"expected": expected}).status_code == 400


def publish_orders(database, **extra_columns):
    items = "ARRAY<STRUCT<sku STRING, tags ARRAY<STRING>>>"
    columns = {"id": "INT64", "at": "TIMESTAMP", "items": items, "body": "JSON"} | extra_columns
    estate.publish(
        database,
        estate.table("p.d.orders", **columns),
        estate.table("p.d.other", items="STRUCT<sku STRING>"),
        Asset("p.d.no_schema", "table"),
        Asset("dashboard:sales", "dashboard"),
        view="CREATE VIEW p.d.view AS SELECT id FROM p.d.orders",
    )


def post_check(client, check, column, targets=("p.d.orders",), **fields):
    executor = {"type": "data_quality_check", "check": check, "column": column}
    rule = {"name": "r", "executor": executor, "targets": targets} | fields
    return client.post("/api/v1/rules", json=rule)


def test_a_checks_column_is_resolved_against_its_targets(client, database):
    publish_orders(database)
    for check, column, expected in [
        ("not_null", "ID", "ID"),
        ("not_null", "items[].sku", "items[].sku"),
        ("not_null", "items.sku", "items[].sku"),
        ("not_null", "items", "items"),
        ("unique", "items.tags", "items[].tags[]"),
        ("not_null", "body.address.city", "body.address.city"),
        ("freshness", "at", "at"),
        ("freshness", "_PARTITIONTIME", "_PARTITIONTIME"),
    ]:
        assert post_check(client, check, column).json()["executor"]["column"] == expected
    assert post_check(client, "unique", "any", ["p.d.no_schema"]).status_code == 201
    assert post_check(client, "unique", "id", [], target_patterns=[r"d\.o"]).status_code == 201


def test_a_check_that_cannot_run_on_its_targets_is_refused(client, database):
    publish_orders(database)
    for response, expected in [
        (post_check(client, "unique", "items[].skuu"), "did you mean items[].sku"),
        (
            post_check(client, "unique", "id", ["p.d.orders", "p.d.other"]),
            "p.d.other has no column",
        ),
        (post_check(client, "unique", "idd", [], target_patterns=[r"d\.o"]), "has no column 'idd'"),
        (post_check(client, "unique", "items.sku", ["p.d.orders", "p.d.other"]), "a rule for each"),
        (post_check(client, "row_count", None, ["dashboard:sales"]), "not a table or a view"),
        (post_check(client, "freshness", "id"), "has the type INT64"),
        (post_check(client, "freshness", None, ["p.d.view"]), "p.d.view is a view"),
    ]:
        assert response.status_code == 400 and expected in response.json()["detail"], response.text
    assert fetch(client, "rules")["rules"] == []


def test_an_edit_validates_only_what_it_changes(client, database):
    publish_orders(database, x="INT64")
    path = f"/api/v1/rules/{add_rule(client, 'orders')}"
    publish_orders(database)
    for patch, expected_status in [
        ({"status": "paused", "name": "new"}, 200),
        ({"targets": ["p.d.orders", "p.d.no_schema"]}, 200),
        ({"targets": ["p.d.orders", "p.d.other"]}, 400),
        ({"target_patterns": ["other"]}, 400),
        ({"executor": CHECK | {"check": "unique"}}, 400),
    ]:
        assert client.patch(path, json=patch).status_code == expected_status, patch
