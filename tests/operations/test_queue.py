from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from io import BytesIO

import pytest

from nistor.operations import actions
from nistor.operations.backup import export_to, import_from
from nistor.operations.firing import fire_due, fire_now, fire_on_write
from nistor.operations.model import Outcome
from tests.support.database import clear
from tests.support.operations import HOOKS, add_rule, fetch, publish
from tests.support.waiting import eventually

PASSED, FAILED, ERROR = (Outcome(result, result) for result in ("passed", "failed", "error"))


@pytest.fixture(autouse=True)
def graph(database):
    publish(database, "a", "b", "c", "events_*")


def write(database, table, write_id):
    return database.writing(lambda tx: fire_on_write(tx, f"p.d.{table}", write_id))


def run_next(database, outcome):
    claim = actions.claim_next(database, 30)
    actions.finish(database, claim, outcome)
    return claim


def test_racing_schedulers_queue_a_firing_once(client, database):
    add_rule(client, "a b", cron="@yearly")
    add_rule(client, "c", cron="@yearly", status="paused")
    fire_due(database, datetime.now(UTC))
    assert actions.list_actions(database) == []
    three_years_on = datetime.now(UTC) + timedelta(days=1100)
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda _: fire_due(database, three_years_on), range(6)))
    assert sorted(a.node_id for a in actions.list_actions(database)) == ["p.d.a", "p.d.b"]


def test_a_write_told_twice_fires_once(client, database):
    add_rule(client, "b", triggers="a events_*")
    writes = [("a", "1"), ("a", "1"), ("a", "2"), ("c", "3"), ("events_20260101", "4")]
    assert [len(write(database, *told)) for told in writes] == [1, 0, 1, 0, 1]


def test_actions_run_by_priority_then_age(client, database):
    rules = [add_rule(client, "a", priority=priority) for priority in (0, 9, 0, -1)]
    for rule in rules:
        fire_now(database, rule, "test")
    assert [rules.index(run_next(database, PASSED).rule.id) for _ in rules] == [1, 0, 2, 3]
    assert actions.claim_next(database, 30) is None


def test_a_rule_works_on_a_target_once_at_a_time(client, database):
    rule = add_rule(client, "a")
    for _ in range(2):
        fire_now(database, rule, "test")
    first = actions.claim_next(database, 30)
    assert actions.claim_next(database, 30) is None
    actions.finish(database, first, PASSED)
    assert actions.claim_next(database, 30).action.id != first.action.id


def test_retry_after_delays_all_of_a_rules_actions_until_its_url_changes(
    make_client, database, monkeypatch
):
    monkeypatch.setattr(actions, "FIRST_RETRY_SECONDS", 0)
    client, webhook = make_client(**HOOKS), {"type": "webhook", "url": "http://127.0.0.1/old"}
    rule_id = add_rule(client, "a b", executor=webhook)
    fire_now(database, rule_id, "test")
    run_next(database, Outcome("error", "429", retry_after_seconds=600))
    client.patch(f"/api/v1/rules/{rule_id}", json={"name": "renamed"})
    export_to(database, file := BytesIO())
    clear(database)
    import_from(database, file.getvalue().decode().splitlines(), "export")
    publish(database, "a", "b", "c")
    fire_now(database, add_rule(client, "c", priority=-1), "test")
    assert run_next(database, PASSED).action.node_id == "p.d.c"
    assert actions.claim_next(database, 30) is None
    new_webhook = webhook | {"url": "http://127.0.0.1/new"}
    client.patch(f"/api/v1/rules/{rule_id}", json={"executor": new_webhook})
    assert actions.claim_next(database, 30).rule.id == rule_id


def test_retries_wait_and_are_bounded(client, database, monkeypatch):
    fire_now(database, add_rule(client, "a"), "test")
    run_next(database, ERROR)
    assert actions.claim_next(database, 30) is None
    monkeypatch.setattr(actions, "FIRST_RETRY_SECONDS", 0)
    fire_now(database, add_rule(client, "b", max_attempts=2), "test")
    run_next(database, ERROR)
    run_next(database, ERROR)
    [action] = actions.list_actions(database, node_id="p.d.b")
    assert (action.status, action.attempts) == ("failed", 2)
    assert fetch(client, "incidents")["incidents"] == []


def test_a_scheduler_that_lost_its_lease_cannot_store_a_result(client, database):
    fire_now(database, add_rule(client, "a"), "test")
    stalled = actions.claim_next(database, 0.01)
    successor = eventually(lambda: actions.claim_next(database, 30))
    actions.finish(database, successor, PASSED)
    actions.finish(database, stalled, FAILED)
    assert [action.status for action in actions.list_actions(database)] == ["succeeded"]
    assert fetch(client, "incidents")["incidents"] == []


def test_failed_checks_open_one_incident_and_a_pass_resolves_it(client, database):
    rule, seen = add_rule(client, "a"), []
    for outcome in (FAILED, FAILED, PASSED, FAILED):
        fire_now(database, rule, "test")
        run_next(database, outcome)
        seen.append([incident["status"] for incident in fetch(client, "incidents")["incidents"]])
    assert seen == [["open"], ["open"], ["resolved"], ["open", "resolved"]]


@pytest.mark.parametrize("circle", ["a", "a b", "a b c"])
def test_rules_that_trigger_each_other_stop_after_one_turn(make_client, database, circle):
    client, tables = make_client(**HOOKS), circle.split()
    hook = {"type": "webhook", "url": "http://127.0.0.1/never-called"}
    for trigger, target in zip(tables, tables[1:] + tables[:1], strict=True):
        add_rule(client, target, triggers=trigger, executor=hook)
    write(database, "a", "from outside")
    for turn, _ in enumerate(tables):
        claim = run_next(database, PASSED)
        fired = write(database, claim.action.node_id.removeprefix("p.d."), str(turn))
    assert [action.status for action in fired] == ["skipped"]
    assert actions.claim_next(database, 30) is None

    database.run_statement(
        "MATCH (a:Action) SET a.first_write_at = a.first_write_at - duration('PT1H')"
    )
    assert [action.status for action in write(database, "a", "an hour on")] == ["queued"]
