"""Notifications, against loopback HTTP and SMTP servers."""

import email
import email.policy
import io
import logging
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from unittest.mock import ANY

import pytest
from aiosmtpd.controller import Controller
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import structs

from nistor.access.sign_on import Identity, admit
from nistor.errors import InputError
from nistor.notifications import deliveries
from nistor.notifications.addresses import AddressBook
from nistor.notifications.messages import message
from nistor.notifications.notifier import Notifier
from nistor.notifications.sending import send
from nistor.operations import actions
from nistor.operations.backup import export_to, import_from
from nistor.operations.model import Outcome
from nistor.operations.notices import Delivery
from nistor.operations.scheduler import Scheduler
from nistor.settings import Settings
from tests.sources.loopback import Reply, serving
from tests.support.database import clear
from tests.support.estate import publish, table
from tests.support.operations import add_incident, add_rule, fetch
from tests.support.waiting import eventually

SLACK, CHAT = "/services/T1/B1/hush1", "/v1/spaces/S1/messages"
VIEW = "CREATE VIEW p.d.mid AS SELECT x FROM p.d.raw"


def estate(database, view=VIEW, **columns):
    raw = table("p.d.raw", **columns or {"x": "INT64"})
    owners = ("@Data", "bo@shop.test", "eve@elsewhere.test")
    mid = structs.replace(table("p.d.mid"), owners=owners)
    publish(database, raw, mid, table("p.d.other", x="INT64"), mid=view)


class Mailbox:
    def __init__(self):
        self.mails, self.refusals = [], 0

    async def handle_DATA(self, server, session, envelope):  # noqa: N802
        if self.refusals:
            self.refusals -= 1
            return "451 Try later"
        mail = email.message_from_bytes(envelope.content, policy=email.policy.default)
        self.mails.append((envelope.rcpt_tos, mail))
        return "250 OK"


class World:
    def __init__(self, database, http, smtp, file):
        self.database, self.http, self.mailbox, self.file = database, http, smtp.handler, file
        http.route(f"POST {SLACK}", lambda _: Reply(200, b"ok"))
        http.route(f"POST {CHAT}", lambda _: {})
        file.write_text(
            f'[slack]\r\n"@data" = "{http.url}{SLACK}"\r\nadmin = "{http.url}{SLACK}"\r\n'
            f'[google_chat]\r\n"*" = "{http.url}{CHAT}?key=hush2&token=hush3%3D"\r\n',
            "utf-8-sig",
        )
        self.env = {
            "NISTOR_PUBLIC_URL": "https://lineage.test",
            "NISTOR_NOTIFY_FILE": str(file),
            "NISTOR_NOTIFY_ALLOWED_HOSTS": http.url.removeprefix("http://"),
            "NISTOR_NOTIFY_WAIT": "1ms",
            "NISTOR_NOTIFY_EMAIL_DOMAINS": "shop.test",
            "NISTOR_SMTP_URL": f"smtp+plain://127.0.0.1:{smtp.port}",
            "NISTOR_SMTP_FROM": "nistor@shop.test",
        }

    def round(self, **env):
        """Each round has a new notifier, as after a restart."""
        Notifier(Settings.from_env(self.env | env))(self.database, threading.Event())

    def time_passes(self):
        self.database.run_statement(
            "MATCH (d:Delivery) SET d.due_at = datetime() - duration('P1D')"
        )

    def slack(self):
        return [request.json["attachments"][0]["text"] for request in self.http.seen(SLACK)]

    def chat(self):
        return [request.json["text"] for request in self.http.seen(CHAT)]

    def counts(self):
        return len(self.slack()), len(self.chat()), len(self.mailbox.mails)


@pytest.fixture
def world(database, tmp_path):
    with closing(socket.create_server(("127.0.0.1", 0))) as free:
        smtp = Controller(Mailbox(), "127.0.0.1", free.getsockname()[1], server_hostname="test")
    smtp.start()
    estate(database)
    with serving() as http:
        yield World(database, http, smtp, tmp_path / "notify.toml")
    smtp.stop()


def test_each_address_gets_one_digest_once_however_many_schedulers_run(world, client):
    client.put("/api/v1/users/admin/subscriptions/p.d.raw")
    incident = add_incident(client, "raw")
    for status in ("acknowledged", "resolved", "resolved"):
        client.patch(f"/api/v1/incidents/{incident}", json={"status": status})
    add_incident(client, "other")
    world.round(NISTOR_NOTIFY_WAIT="1h")
    assert world.counts() == (0, 0, 0)

    world.time_passes()
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: world.round(), range(3)))
    world.time_passes()
    world.round()
    assert world.counts() == (1, 1, 1)
    reach = f"You own or follow: p.d.mid\nhttps://lineage.test/incidents/{incident}"
    ((recipients, mail),) = world.mailbox.mails
    assert recipients == ["bo@shop.test"]  # and not eve, whose domain is not allowed
    assert mail["Subject"] == "Nistor: incident opened, incident resolved"
    assert mail.get_content_type() == "text/plain"
    assert mail.get_content().replace("\r", "").strip() == (
        f"Incident opened: raw\n{reach}\n\nIncident resolved: raw\n{reach}"
    )
    assert "p.d.mid, p.d.raw" in world.slack()[0] and "other" not in world.slack()[0]
    assert "Incident opened: `other`" in world.chat()[0]
    assert world.http.seen(CHAT)[0].query == {"key": "hush2", "token": "hush3=", "requestId": ANY}


def test_names_stay_text(world, client):
    title = "<!channel> <users/all> & `*x*` <https://x.test|y>\r\nBcc: eve@shop.test"
    client.post("/api/v1/incidents", json={"title": title, "node_ids": ["p.d.raw"]})
    world.round()
    assert "&lt;!channel&gt; &lt;users/all&gt; &amp; `" in world.slack()[0]
    assert "<" not in world.slack()[0] + world.chat()[0]
    assert world.http.seen(SLACK)[0].json["mrkdwn"] is False
    assert world.chat()[0].count("`") == 2
    ((recipients, mail),) = world.mailbox.mails
    assert (recipients, mail["Bcc"]) == (["bo@shop.test"], None)
    assert title.replace("\r\n", " ") in mail.get_content()


def test_a_failure_is_retried_through_a_restore_and_gives_no_address_away(
    world, client, database, caplog
):
    caplog.set_level(logging.DEBUG, "nistor")
    add_incident(client, "raw")
    with serving() as elsewhere:
        world.http.fail(SLACK, Reply(307, headers={"Location": elsewhere.url + SLACK}), times=1)
        world.http.fail(CHAT, Reply(307, headers={"Location": elsewhere.url + CHAT}), times=1)
        world.mailbox.refusals = 1
        world.round()
        assert elsewhere.requests == []
    add_incident(client, "mid")
    world.round()  # the pause holds the later news back too
    assert world.counts() == (1, 1, 0)
    waiting = fetch(client, "notifications", status="queued")["notifications"]
    assert len(waiting) == 6 and "307" in str(waiting)

    add_incident(client, "other")
    export_to(database, file := io.BytesIO())
    stored = database.run_statement("MATCH (n) RETURN properties(n)").records
    assert "Digest by slack" in caplog.text
    assert "hush" not in f"{caplog.text} {waiting} {file.getvalue()} {[r[0] for r in stored]}"
    clear(database)
    import_from(database, file.getvalue().decode().splitlines(), "export")
    estate(database)
    world.time_passes()
    world.round()
    assert world.counts() == (2, 2, 1)
    assert world.chat()[1].count("Incident opened") == 3
    assert {d["status"] for d in fetch(client, "notifications")["notifications"]} == {"sent"}


def test_a_dead_schedulers_digest_is_taken_over_and_retries_end(world, client, monkeypatch):
    add_incident(client, "other")
    world.round(NISTOR_NOTIFY_WAIT="1h")
    world.time_passes()
    dead = deliveries.claim_digest(world.database)
    world.round()
    assert world.counts() == (0, 0, 0)
    monkeypatch.setattr(deliveries, "MAX_ATTEMPTS", 3)
    world.http.fail(CHAT, 429)
    for _ in range(3):
        world.time_passes()
        world.round()
    deliveries.finish(world.database, dead, Outcome("passed", "too late"))
    (delivery,) = fetch(client, "notifications")["notifications"]
    assert (delivery["status"], world.counts()) == ("failed", (0, 2, 0))


def test_nothing_goes_to_an_address_that_is_no_longer_allowed(world, client):
    add_incident(client, "raw")
    world.round(NISTOR_NOTIFY_WAIT="1h")
    world.time_passes()
    with pytest.raises(InputError, match="not in NISTOR_NOTIFY_ALLOWED_HOSTS"):
        world.round(NISTOR_NOTIFY_ALLOWED_HOSTS="127.0.0.1:1")
    world.round(NISTOR_NOTIFY_FILE="", NISTOR_NOTIFY_EMAIL_DOMAINS="other.test")
    assert world.counts() == (0, 0, 0)
    assert len(fetch(client, "notifications", status="failed")["notifications"]) == 3


def test_mail_is_not_sent_in_the_clear_to_a_server_without_starttls(world, client):
    add_incident(client, "raw")
    world.round(NISTOR_SMTP_URL=world.env["NISTOR_SMTP_URL"].replace("+plain", ""))
    assert world.counts() == (1, 1, 0)


def test_a_signed_on_subscriber_gets_mail_until_shut_out(world, client, database):
    admit(database, Identity("i", "s", "cy@shop.test"), 60)
    admit(database, Identity("i", "s", "cy.new@shop.test"), 60)
    client.put("/api/v1/users/cy@shop.test/subscriptions/p.d.other")
    for _ in range(2):
        add_incident(client, "other")
        world.round()
        client.put("/api/v1/users/cy@shop.test/shut_out")
    assert [recipients for recipients, _ in world.mailbox.mails] == [["cy.new@shop.test"]]


def test_a_check_is_news_when_it_starts_to_fail_and_when_it_passes(world, client, database):
    rule = add_rule(client, "raw", name="Has x")
    for result in ("passed", "failed", "failed", "refused", "passed"):
        client.post(f"/api/v1/rules/{rule}/runs")
        actions.finish(database, actions.claim_next(database, 30), Outcome(result, "nulls: 3"))
    with Scheduler(database, Settings(), notify=Notifier(Settings.from_env(world.env))):
        eventually(lambda: world.counts() == (1, 1, 1))
    assert [item.split("\nYou")[0] for item in world.slack()[0].split("\n\n")] == [
        "Check failed: Has x failed on p.d.raw\nnulls: 3",
        "Incident resolved: Has x failed on p.d.raw",
    ]
    (incident,) = fetch(client, "incidents")["incidents"]
    assert world.slack()[0].count(f"https://lineage.test/incidents/{incident['id']}") == 2


def test_a_break_is_news_once_and_an_old_one_is_not(world, database):
    view = "CREATE VIEW p.d.mid AS SELECT x, y FROM p.d.raw"
    estate(database, view)
    world.round()
    assert world.counts() == (0, 0, 0)
    for text in (view, f"-- moved down\n{view}"):
        estate(database, text, z="INT64")
        world.round()
    (sent,) = world.slack()
    assert sent.startswith("New break: p.d.mid\nmid.sql:1: ")
    assert " x" in sent and " y" not in sent
    assert sent.endswith("https://lineage.test/nodes/p.d.mid?tab=impact")


def export_and_restore(database):
    export_to(database, file := io.BytesIO())
    clear(database)
    import_from(database, file.getvalue().decode().splitlines(), "export")
    estate(database)


@pytest.mark.parametrize(
    ("patches", "expected"),
    [
        (
            [{"node_ids": ["p.d.other", "p.d.raw"]}, {"status": "resolved"}],
            ["extended", "resolved"],
        ),
        ([{"node_ids": ["p.d.raw"]}, {"node_ids": ["p.d.other"]}], ["extended", "narrowed"]),
        # p.d.mid is downstream of p.d.raw, so it stays affected.
        ([{"node_ids": ["p.d.raw", "p.d.mid"]}, {"node_ids": ["p.d.raw"]}], ["extended"]),
        ([{"node_ids": ["p.d.raw"], "status": "resolved"}, {"node_ids": ["p.d.mid"]}], []),
        ([{"status": "resolved"}, {"node_ids": ["p.d.raw"], "status": "open"}], ["opened"]),
        (
            [{"node_ids": ["p.d.raw"]}, {"node_ids": ["p.d.other"], "status": "resolved"}],
            ["extended", "resolved"],
        ),
    ],
)
def test_an_owner_is_notified_when_an_edit_starts_or_ends_their_part_in_an_incident(
    world, client, database, patches, expected
):
    incident_id = add_incident(client, "other")
    for patch in patches:
        assert client.patch(f"/api/v1/incidents/{incident_id}", json=patch).status_code == 200
    export_and_restore(database)
    world.round()
    notifications = fetch(client, "notifications")["notifications"]
    assert [
        (delivery["kind"], delivery["incident_id"], delivery["status"])
        for delivery in reversed(notifications)
        if delivery["recipient"] == "bo@shop.test"
    ] == [(f"incident_{kind}", incident_id, "sent") for kind in expected]


def test_a_subscriber_of_an_added_node_is_told_which_node_was_added(world, client):
    client.put("/api/v1/users/admin/subscriptions/p.d.other")
    incident_id = add_incident(client, "raw")
    world.round()
    client.patch(f"/api/v1/incidents/{incident_id}", json={"node_ids": ["p.d.raw", "p.d.other"]})
    world.round()
    assert world.slack()[1].splitlines() == [
        "Incident extended: raw",
        "Added p.d.other.",
        "You own or follow: p.d.other",
        f"https://lineage.test/incidents/{incident_id}",
    ]
    assert len(world.mailbox.mails) == 1  # the owner of p.d.mid is not notified again


def test_deleting_an_ongoing_incident_notifies_without_a_link_to_it(world, client):
    incident_id = add_incident(client, "raw")
    world.round(NISTOR_PUBLIC_URL="")
    client.delete(f"/api/v1/incidents/{incident_id}")
    world.round()
    opened, deleted = world.slack()
    assert opened.endswith(f"In the console: /incidents/{incident_id}")
    assert deleted.startswith("Incident deleted: raw") and incident_id not in deleted


def test_users_whose_names_differ_only_in_case_get_their_own_messages(world, client, database):
    # Such users exist only in databases of earlier releases.
    for name, node_id in (("vera", "p.d.raw"), ("Vera", "p.d.other")):
        database.write("access/save_user", name=name, role="viewer", granted=[], withdrawn=[])
        client.put(f"/api/v1/users/{name}/subscriptions/{node_id}")
    paths = {"vera": "/services/T1/B1/lower", "Vera": "/services/T1/B1/upper"}
    world.http.route("POST /services/.*", lambda _: Reply(200, b"ok"))

    def collect_messages(*listed_names):
        entries = (f'{name} = "{world.http.url}{paths[name]}"' for name in listed_names)
        world.file.write_text("\n".join(["[slack]", *entries]))
        world.http.requests.clear()
        add_incident(client, "raw other")
        world.round()
        return {
            request.path: request.json["attachments"][0]["text"].splitlines()[1].split(": ")[1]
            for request in world.http.requests
        }

    assert collect_messages(*paths) == {paths["vera"]: "p.d.raw", paths["Vera"]: "p.d.other"}
    assert collect_messages("vera") == {paths["vera"]: "p.d.raw"}
    client.put("/api/v1/users/vera/shut_out")
    assert collect_messages(*paths) == {paths["Vera"]: "p.d.other"}


def test_a_digest_keeps_its_id_and_content_after_a_crash_during_the_send(world, client, database):
    add_incident(client, "raw")
    world.round(NISTOR_NOTIFY_WAIT="1h")
    world.time_passes()
    world_settings = Settings.from_env(world.env)
    while digest := deliveries.claim_digest(database):  # sent, and the outcome is never stored
        assert send(digest, AddressBook(world_settings), world_settings).result == "passed"
    add_incident(client, "mid")
    export_and_restore(database)
    # A rejection of the retry does not show that the first attempt was not delivered.
    world.http.fail(CHAT, 429, times=1)
    for _ in range(2):
        world.time_passes()
        world.round()

    request_ids = [request.query["requestId"] for request in world.http.seen(CHAT)]
    assert len(set(request_ids[:3])) == len(set(world.chat()[:3])) == 1
    assert request_ids[3] != request_ids[0] and "`mid`" in world.chat()[3]
    first, retry, later = (mail for _, mail in world.mailbox.mails)
    assert first["Message-ID"] == retry["Message-ID"] != later["Message-ID"]
    assert first.get_content() == retry.get_content() != later.get_content()
    titles = [request.json["attachments"][0]["title"] for request in world.http.seen(SLACK)]
    assert ["possible duplicate" in title for title in titles] == [False, True, False]


def test_a_digest_keeps_its_id_after_a_server_error(world, client):
    world.http.fail(CHAT, 504, times=1)
    for _ in range(2):
        add_incident(client, "other")
        world.time_passes()
        world.round()
    first, retry, later = (request.query["requestId"] for request in world.http.seen(CHAT))
    assert first == retry != later


@pytest.mark.parametrize(
    ("retry_after", "expected_seconds"), [("7200", 7200), ("30", 30), ("date", 900), ("soon", 60)]
)
def test_retry_after_sets_the_time_of_the_next_attempt(
    world, client, database, retry_after, expected_seconds
):
    add_incident(client, "raw")
    delay, start = timedelta(seconds=expected_seconds), datetime.now(UTC).replace(microsecond=0)
    header = format_datetime(start + delay, usegmt=True) if retry_after == "date" else retry_after
    world.http.fail(SLACK, Reply(429, b"rate_limited", {"Retry-After": header}), times=1)
    world.round()
    ((due_at,),) = database.run_statement(
        "MATCH (d:Delivery {channel: 'slack', status: 'queued'}) RETURN d.due_at"
    ).records
    assert start <= due_at.to_native() - delay + timedelta(milliseconds=1)
    assert due_at.to_native() - delay <= datetime.now(UTC)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[slack]\nana = "https://hooks.slack.com.x.test/services/T/B/hush"', "ALLOWED_HOSTS"),
        ('[slack]\nana = "https://hooks.slack.com@x.test/services/T/B/hush"', "of the form"),
        ('[slack]\nana = "http://hooks.slack.com/services/T/B/hush"', "of the form"),
        ('[slack]\nana = "https://hooks.slack.com/services/T/B/hush?redirect=yes"', "of the form"),
        (
            '[google_chat]\nana = "https://chat.googleapis.com/v1/spaces/S/messages?key=hush"',
            "form",
        ),
        ('[email]\nana = "hush@x.test"', "EMAIL_DOMAINS"),
        ('[slak]\nana = "hush"', "unknown field `slak`"),
        ("[slack]\nana = hush", "line 2"),
    ],
)
def test_a_bad_file_is_explained_without_its_secrets(tmp_path, text, cause):
    (file := tmp_path / "notify.toml").write_text(text)
    with pytest.raises(InputError, match=f"notify.toml.*{cause}") as error:
        AddressBook(Settings(notify_file=file))
    assert "hush" not in str(error.value).removeprefix(str(file))


@settings(max_examples=15)
@given(
    st.lists(
        st.tuples(st.text("a <\n\0é", min_size=1, max_size=5), st.integers(1, 900)),
        min_size=1,
        max_size=30,
    )
)
def test_a_digest_fits_its_limit_and_accounts_for_all_its_news(titles):
    usual = {"id": "", "channel": "slack", "recipient": "", "kind": "new_break", "at": None}
    news = [
        Delivery(title=text * n, detail=text, origin="a", node_ids=(), node_count=0, **usual)
        for text, n in titles
    ]
    body = message(news, None, str, 1500).body
    items = body.split("\n\n")
    left_out = int(items.pop().split()[1]) if items[-1].startswith("And ") else 0
    assert (len(body) <= 1500, len(items) + left_out) == (True, len(news))
