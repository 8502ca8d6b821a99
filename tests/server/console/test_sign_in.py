import re
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from nistor.access import sessions
from nistor.access.users import create_user, ensure_admin, issue_token, revoke_tokens
from tests.server.console.support import sign_in
from tests.support.database import ADMIN_TOKEN
from tests.support.operations import command
from tests.support.waiting import eventually

PAGES = ("/", "/nodes/p.d.a?tab=impact", "/incidents", "/runs", "/runs/1", "/coverage")
NEW_USER = {"name": "ana", "role": "viewer"}


@pytest.fixture
def visitor(make_client):
    return make_client(role=None)


def csrf_of(client):
    return re.search(r'name="csrf" value="(\w+)"', client.get("/").text)[1]


def expire(database, label):
    database.run_statement(f"MATCH (n:{label}) SET n.expires_at = datetime() - duration('PT1S')")


def test_every_page_is_401_with_a_form_that_leads_back_to_it(visitor):
    for path in PAGES:
        response = visitor.get(path)
        assert (response.status_code, response.headers["WWW-Authenticate"]) == (401, "Bearer")
        assert f'name="next" value="{path}"' in response.text
    assert sign_in(visitor, then=PAGES[1]).headers["Location"] == PAGES[1]


def test_a_session_works_on_any_backend_and_only_its_hash_is_stored(make_client, database):
    first, second = make_client(role=None), make_client(role=None)
    cookie = sign_in(first).headers["Set-Cookie"].lower()
    assert "httponly" in cookie and "samesite=lax" in cookie and "secure" not in cookie
    second.cookies = first.cookies
    assert second.get("/api/v1/me").json()["name"] == "admin"
    stored = str(database.run_statement("MATCH (n) RETURN properties(n)").records)
    assert first.cookies["nistor_session"] not in stored
    assert ADMIN_TOKEN not in stored


def test_the_cookie_is_secure_behind_https_and_named_for_its_port(make_client):
    client = make_client(role=None, NISTOR_PUBLIC_URL="https://lineage.test")
    cookie = sign_in(client, Host="lineage.test:8443").headers["Set-Cookie"]
    assert cookie.startswith("__Host-nistor_session_8443=") and "Secure" in cookie


def test_a_change_by_session_needs_the_csrf_token(visitor):
    sign_in(visitor)
    for headers in ({}, {"X-CSRF-Token": "wrong"}):
        assert visitor.post("/api/v1/users", json=NEW_USER, headers=headers).status_code == 403
    assert visitor.post("/mcp", json={}).status_code == 403
    assert visitor.post("/sign-out").status_code == 403
    headers = {"X-CSRF-Token": csrf_of(visitor)}
    assert visitor.post("/api/v1/users", json=NEW_USER, headers=headers).status_code == 201


def test_a_session_has_only_its_users_permissions(visitor, database):
    sign_in(visitor, create_user(database, "bo", "viewer").token)
    headers = {"X-CSRF-Token": csrf_of(visitor)}
    assert visitor.post("/api/v1/users", json=NEW_USER, headers=headers).status_code == 403


def test_a_form_from_another_site_signs_nobody_in(visitor):
    for headers in ({"Sec-Fetch-Site": "same-site"}, {"Origin": "http://elsewhere.test"}):
        assert sign_in(visitor, **headers).status_code == 403
    assert sign_in(visitor, Origin=str(visitor.base_url).rstrip("/")).status_code == 303


def test_signing_in_never_leads_to_another_site(visitor):
    for then in ("//x.test", "/\\x.test", "https://x.test", "/\t/x.test", "/a\r\nB: c", ""):
        assert sign_in(visitor, then=then).headers["Location"] == "/"


def test_signing_out_ends_the_session_on_the_server(visitor, database):
    sign_in(visitor)
    secret = visitor.cookies["nistor_session"]
    assert "Sign in" in visitor.post("/sign-out", data={"csrf": csrf_of(visitor)}).text
    assert sessions.session_user(database, secret) is None


def test_a_session_ends_with_its_token_and_with_age(visitor, database):
    token = issue_token(database, "admin")
    sign_in(visitor, token.token)
    assert visitor.get("/").status_code == 200
    revoke_tokens(database, "admin", token.id)
    assert visitor.get("/").status_code == 401
    ensure_admin(database, token.token)  # the same text again is another token
    assert visitor.get("/").status_code == 401

    sign_in(visitor, token.token)
    expire(database, "Session")
    assert visitor.get("/").status_code == 401


def test_failures_are_limited_across_backends_and_for_a_while(make_client, database):
    clients = [make_client(role=None), make_client(role=None)]
    assert sign_in(clients[0]).status_code == 303  # a success is not counted
    answers = [sign_in(clients[n % 2], "wrong").status_code for n in range(sessions.MAX_FAILURES)]
    assert set(answers) == {401}
    refusal = sign_in(clients[1])
    assert (refusal.status_code, "Retry-After" in refusal.headers) == (429, True)
    assert sessions.sign_in(database, ADMIN_TOKEN, "another address")
    expire(database, "SignInTries")
    assert sign_in(clients[1]).status_code == 303


def test_a_link_works_once_and_for_a_while(make_client, database):
    first, second = make_client(role=None), make_client(role=None)
    link = f"/sign-in?code={sessions.issue_link(database, 'admin')}"
    assert [client.get(link).status_code for client in (first, second, first)] == [200, 401, 200]
    code = sessions.issue_link(database, "admin")
    expire(database, "SignInLink")
    assert sessions.redeem_link(database, code) is None
    assert sessions.issue_link(database, "nobody") is None


def test_of_callers_who_race_for_a_link_one_wins(visitor, database):
    code = sessions.issue_link(database, "admin")
    with ThreadPoolExecutor(6) as pool:
        secrets = list(pool.map(lambda _: sessions.redeem_link(database, code), range(6)))
    assert sum(secret is not None for secret in secrets) == 1


def test_nistor_up_prints_a_link_that_signs_in(env, tmp_path):
    (tmp_path / "a.sql").write_text("CREATE VIEW p.d.v AS SELECT 1 AS x")
    output = tmp_path / "up.log"
    with command("up", tmp_path, "--port", 0, env=env, output=output):
        link = eventually(lambda: re.search(r"Sign in +(\S+)", output.read_text()), 180)[1]
        with httpx.Client(follow_redirects=True, timeout=60) as http:
            assert "p.d.v" in http.get(link).text
    assert output.read_text().count(link.partition("=")[2]) == 1  # it is in no log line
