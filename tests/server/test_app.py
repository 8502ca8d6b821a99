import json
import logging
import socket
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from litestar.testing import TestClient

from nistor.server.app import create_app
from nistor.server.listener import listen
from nistor.server.logs import JsonFormatter
from nistor.store.database import Connection, Database
from tests.support.waiting import eventually


def assert_problem(response, status):
    assert response.status_code == status, response.text
    assert response.headers["content-type"].startswith("application/problem+json")
    assert response.json()["status"] == status
    return response.json()


def test_ready_waits_for_the_first_generation(make_client, database):
    anonymous = make_client(role=None)
    assert anonymous.get("/health/live").status_code == 200
    assert_problem(anonymous.get("/health/ready"), 503)
    database.run_statement("MATCH (graph:Graph) SET graph.generation = 1")
    assert anonymous.get("/health/ready").status_code == 200


@pytest.mark.parametrize("header", ["", "Bearer", "Bearer wrong", "Basic YTpi"])
def test_a_caller_without_a_good_token_gets_401(client, header):
    response = client.get("/api/v1/me", headers={"Authorization": header})
    assert_problem(response, 401)
    assert response.headers["WWW-Authenticate"] == "Bearer"


def test_errors_are_problem_details(client):
    assert assert_problem(client.get("/api/v1/users/admn"), 404)["near_matches"] == ["admin"]
    assert_problem(client.get("/api/v1/nothing"), 404)
    assert_problem(client.patch("/api/v1/me"), 405)
    assert "role" in assert_problem(client.post("/api/v1/users", json={"name": "a"}), 400)["detail"]


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"null",
        b"{",
        b"[" * 200 + b"]" * 200,
        b"[" * 100_000,
        b'{"name": "a\\u0000", "role": "viewer"}',
        b'{"name": "a\\ud800", "role": "viewer"}',
        b'{"name": "a\xff", "role": "viewer"}',
        b'{"name": ' + b"9" * 9000 + b', "role": "viewer"}',
    ],
    ids=lambda body: repr(body[:20]),
)
def test_a_malformed_body_is_400(client, body):
    assert_problem(client.post("/api/v1/users", content=body), 400)


@pytest.mark.parametrize("path", ["users/a%00", "users/%ED%A0%80", "me?x=%00"])
def test_a_malformed_address_is_400(client, path):
    assert_problem(client.get(f"/api/v1/{path}"), 400)


def test_a_large_body_is_refused_with_or_without_a_declared_length(make_live_server):
    server = make_live_server(NISTOR_MAX_BODY_BYTES="1kB")
    for body in (b" " * 1001, iter([b" " * 600] * 2)):
        response = httpx.post(f"{server.url}/api/v1/users", content=body, headers=server.headers)
        assert_problem(response, 413)


def test_an_absent_neo4j_is_503(settings):
    with listen("127.0.0.1", 0) as closed:
        port = closed.getsockname()[1]
    with (
        Database(Connection(f"bolt://127.0.0.1:{port}", "neo4j", "none")) as away,
        TestClient(create_app(settings, away)) as client,
    ):
        response = client.get("/api/v1/me", headers={"Authorization": "Bearer any"})
        assert_problem(response, 503)
        assert response.headers["Retry-After"]
        assert client.get("/health/live").status_code == 200


def test_the_openapi_document_is_whole_and_unambiguous(make_client):
    document = make_client(role=None).get("/openapi.json").json()
    operations = [operation for path in document["paths"].values() for operation in path.values()]
    assert "/api/v1/users" in document["paths"]
    targets = document["components"]["schemas"]["RuleDraft"]["properties"]["targets"]
    assert targets["items"] == {"type": "string"}
    assert len({operation["operationId"] for operation in operations}) == len(operations)


def test_a_request_is_logged_under_its_id_without_its_token(client, caplog):
    caplog.handler.setFormatter(JsonFormatter())
    with caplog.at_level(logging.INFO, "nistor.requests"):
        response = client.get("/api/v1/me", headers={"X-Request-Id": "abc-1"})
    lines = [json.loads(line) for line in caplog.text.splitlines()]
    [entry] = [line for line in lines if line["logger"] == "nistor.requests"]
    assert response.headers["X-Request-Id"] == entry["request_id"] == "abc-1"
    assert (entry["user"], entry["status"], entry["path"]) == ("admin", 200, "/api/v1/me")
    assert client.headers["Authorization"].split()[1] not in caplog.text


def test_requests_past_the_limit_are_shed_while_probes_pass(make_live_server):
    server = make_live_server(NISTOR_MAX_IN_FLIGHT="1")
    head = (
        f"POST /api/v1/users HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {server.token}\r\n"
        "Content-Length: 2\r\nExpect: 100-continue\r\n\r\n"
    )
    with httpx.Client(base_url=server.url, headers=server.headers) as http:
        with socket.create_connection(("127.0.0.1", http.base_url.port)) as slow:
            slow.sendall(head.encode())
            assert b"100 Continue" in slow.recv(100)
            assert "in flight" in assert_problem(http.get("/api/v1/me"), 503)["detail"]
            assert http.get("/health/live").status_code == 200
        eventually(lambda: http.get("/api/v1/me").status_code == 200)


def test_32_steady_clients_are_never_shed(live_server):
    with (
        httpx.Client(base_url=live_server.url, headers=live_server.headers, timeout=60) as http,
        ThreadPoolExecutor(32) as pool,
    ):
        statuses = set(pool.map(lambda _: http.get("/api/v1/me").status_code, range(200)))
    assert statuses == {200}
