import hashlib
import hmac
from datetime import UTC, datetime

import msgspec
import pytest

from nistor.errors import InputError
from nistor.operations.model import Action, Webhook
from nistor.operations.webhook import call_webhook, check_url
from nistor.settings import Settings
from tests.sources.loopback import HANG, Reply, serving

ACTION = Action(
    id="1",
    rule_id="r",
    rule_name="r",
    node_id="p.d.a",
    executor_type="webhook",
    priority=0,
    status="running",
    cause="test",
    queued_at=datetime.now(UTC),
)
LOOPBACK = Settings(webhook_allowed_hosts=("127.0.0.1",), webhook_secret="secret")


def call(reply, settings=LOOPBACK, timeout=10):
    with serving() as receiver:
        receiver.fail("POST", reply)
        return call_webhook(Webhook(receiver.url), ACTION, settings, timeout), receiver.requests


def test_the_call_is_signed_over_its_time_and_body():
    outcome, [request] = call(Reply(204))
    signed = f"{request.headers['X-Nistor-Timestamp']}.".encode() + msgspec.json.encode(
        request.json
    )
    signature = hmac.new(b"secret", signed, hashlib.sha256).hexdigest()
    assert request.headers["X-Nistor-Signature"] == f"sha256={signature}"
    assert (outcome.result, request.json["node_id"]) == ("passed", "p.d.a")


@pytest.mark.parametrize(("status", "result"), [(503, "error"), (429, "error"), (404, "failed")])
def test_only_passing_faults_are_worth_a_retry(status, result):
    assert call(status)[0].result == result


@pytest.mark.parametrize("status", [429, 503])
def test_the_outcome_has_the_retry_after_header(status):
    assert call(Reply(status, headers={"Retry-After": "120"}))[0].retry_after_seconds == 120


def test_a_redirect_is_not_followed():
    outcome, requests = call(Reply(307, headers={"Location": "/elsewhere"}))
    assert (outcome.result, len(requests)) == ("failed", 1)


def test_a_silent_host_times_out():
    assert "did not answer within 0.3 s" in call(HANG, timeout=0.3)[0].detail


def test_a_host_taken_off_the_list_is_not_called():
    outcome, requests = call(Reply(), Settings(webhook_secret="secret"))
    assert (outcome.result, requests) == ("refused", [])


# These are only parsed; nothing is called.
LISTED = Settings(webhook_allowed_hosts=("a.test", "*.b.test", "c.test:8443"), webhook_secret="s")


@pytest.mark.parametrize("url", ["https://A.test/x", "http://x.b.test:81", "https://c.test:8443"])
def test_listed_hosts(url):
    assert check_url(url, LISTED).host.endswith(".test")


@pytest.mark.parametrize(
    "url",
    [
        "https://a.test.other.test",
        "https://a.test@other.test",
        "https://user:password@a.test",
        "https://xb.test",
        "https://c.test",
        "ftp://a.test",
        "http://[",
    ],
)
def test_other_addresses(url):
    with pytest.raises(InputError):
        check_url(url, LISTED)
