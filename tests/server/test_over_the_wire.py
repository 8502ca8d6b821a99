"""Whole paths through a server on a real port, with the real clock and real TLS."""

import re
import ssl
import threading
from contextlib import contextmanager

import httpx
import pytest
import trustme
import uvicorn

from nistor.access import sessions
from nistor.access.users import ensure_admin
from nistor.operations.scheduler import Scheduler
from nistor.server.app import create_app
from nistor.server.console.sign_in import link_path
from nistor.server.listener import listen
from nistor.settings import Settings
from tests.ledger.entries import EVENTS, ON, at, push, write
from tests.server.console.support import sign_in, text_of
from tests.sources.loopback import serving
from tests.support.database import ADMIN_TOKEN, environment
from tests.support.operations import add_rule, fetch, publish
from tests.support.waiting import eventually


@contextmanager
def over_https(app, authority):
    with (
        listen("127.0.0.1", 0) as listener,
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.tempfile() as pem,
    ):
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, ssl_certfile=pem))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            eventually(lambda: server.started)
            yield f"https://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture(scope="module")
def site(shared_database, tmp_path_factory):
    authority, trust = trustme.CA(), ssl.create_default_context()
    authority.configure_trust(trust)
    env = environment(shared_database, tmp_path_factory.mktemp("home"), **ON)
    with over_https(create_app(Settings.from_env(env), shared_database), authority) as url:
        yield {"base_url": url, "verify": trust, "timeout": 60}


@pytest.fixture
def browser(site, database):
    ensure_admin(database, ADMIN_TOKEN)
    with httpx.Client(**site) as client:
        yield client


@pytest.fixture
def api(site, browser):
    with httpx.Client(**site, headers={"Authorization": f"Bearer {ADMIN_TOKEN}"}) as client:
        yield client


def test_over_https_the_cookie_is_bound_to_the_host_and_to_tls(browser):
    pair, *attributes = sign_in(browser).headers["Set-Cookie"].split("; ")
    assert pair.startswith(f"__Host-nistor_session_{browser.base_url.port}=")
    assert set(attributes) == {"HttpOnly", "Max-Age=43200", "Path=/", "SameSite=lax", "Secure"}
    assert browser.get("/").status_code == 200
    plain = browser.build_request("GET", browser.base_url.copy_with(scheme="http"))
    assert "Cookie" not in plain.headers
    # A cookie without the prefix could have been planted over HTTP.
    planted = {"Cookie": pair.removeprefix("__Host-")}
    assert browser.get("/", headers=planted).status_code == 401


def test_a_link_and_a_session_expire(browser, database, monkeypatch):
    monkeypatch.setattr(sessions, "SESSION_SECONDS", 3)
    link = link_path(sessions.issue_link(database, "admin"))
    monkeypatch.setattr(sessions, "LINK_SECONDS", 1)
    unused = link_path(sessions.issue_link(database, "admin"))
    assert browser.get(link, follow_redirects=True).status_code == 200
    eventually(lambda: browser.get("/api/v1/me").status_code == 401, 20)
    assert browser.cookies  # the server ended it, though the browser still sends it
    assert 'name="next" value="/runs"' in browser.get("/runs").text
    refusal = browser.get(unused)
    assert (refusal.status_code, "has expired" in refusal.text) == (401, True)


def test_a_check_that_fails_opens_an_incident_on_the_page(browser, api, database):
    publish(database, "a b dashboard:x")
    api.post(f"/api/v1/rules/{add_rule(api, 'a', name='Has x')}/runs")
    answer = {
        "jobComplete": True,
        "totalRows": "1",
        "schema": {"fields": [{"name": "measure", "type": "INTEGER"}]},
        "rows": [{"f": [{"v": "7"}]}],
    }
    with serving() as bigquery:
        bigquery.route("POST .*/projects/payer/queries", lambda _: answer)
        with Scheduler(
            database, Settings(bigquery_project="payer", bigquery_endpoint=bigquery.url)
        ):
            (incident,) = eventually(lambda: fetch(api, "incidents")["incidents"])
    assert incident["description"] == "rows where x is null: 7"
    sign_in(browser)
    for path in ("/incidents", "/nodes/p.d.a?tab=impact"):
        assert "Has x failed on p.d.a" in text_of(browser.get(path))


def test_a_pushed_audit_entry_shows_as_write_evidence(browser, api, database):
    publish(database, "a b")
    sign_in(browser)

    def row_after(*entries):
        for entry in entries:
            api.post(EVENTS, json=push(entry)).raise_for_status()
        page = browser.get("/nodes/p.d.a", params={"tab": "impact", "since": at(5)})
        rows = re.findall(r"<tr\b.*?</tr>", page.text, re.DOTALL)
        row = next(row for row in reversed(rows) if "p.d.b" in row)
        return text_of(httpx.Response(200, text=row))

    assert re.search(r"\bno None recorded 0 0\b", row_after(*write("early", 0, "b", "a")))
    row = row_after(*write("late", 10, "b", "a", rows=1234))
    assert re.search(r"took it in directly .*12:10.* 1 1,234\b", row), row
