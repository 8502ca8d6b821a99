from concurrent.futures import ThreadPoolExecutor

import pytest

from nistor.access import users
from nistor.access.roles import PERMISSIONS
from nistor.access.sign_on import Identity, admit
from nistor.errors import ConflictError
from tests.support.estate import compile_folder


def add(client, name, role):
    response = client.post("/api/v1/users", json={"name": name, "role": role})
    assert response.status_code == 201, response.text
    return response.json()["token"]


def me(client, token):
    return client.get("/api/v1/me", headers={"Authorization": f"Bearer {token}"})


def test_only_the_admin_template_holds_row_trace(client):
    held = {
        role: me(client, add(client, role, role)).json()["permissions"]
        for role in ("viewer", "operator", "tenant-admin")
    }
    assert held["viewer"] == []
    assert "rules:write" in held["operator"]
    assert not {"lineage:row_trace", "users:admin"} & set(held["operator"])
    assert held["tenant-admin"] == list(PERMISSIONS)


def test_one_permission_is_granted_and_withdrawn(client):
    token = add(client, "ana", "viewer")
    path = "/api/v1/users/ana/permissions/lineage:row_trace"
    assert client.put(path).status_code == 200
    assert me(client, token).json()["permissions"] == ["lineage:row_trace"]
    assert client.delete(path).status_code == 204
    assert me(client, token).json()["permissions"] == []
    assert client.put("/api/v1/users/ana/permissions/everything").status_code == 400


def test_a_permission_of_the_role_can_be_withdrawn(client):
    token = add(client, "ana", "operator")
    client.delete("/api/v1/users/ana/permissions/rules:write")
    assert "rules:write" not in me(client, token).json()["permissions"]


def test_a_revoked_token_stops_working_at_once(client):
    first = add(client, "ana", "viewer")
    second = client.post("/api/v1/users/ana/tokens").json()
    client.delete(f"/api/v1/users/ana/tokens/{second['id']}")
    assert [me(client, t).status_code for t in (first, second["token"])] == [200, 401]
    client.delete("/api/v1/users/ana/tokens")
    assert me(client, first).status_code == 401


def test_a_node_is_read_with_the_check_of_the_token(client, database, tmp_path):
    (tmp_path / "v.sql").write_text("CREATE VIEW p.d.v AS SELECT 1 AS id")
    compile_folder(database, tmp_path)
    headers = {"Authorization": f"Bearer {add(client, 'ana', 'viewer')}"}

    def statuses():
        return [client.get(f"/api/v1/nodes/p.d.{t}", headers=headers).status_code for t in "vw"]

    assert statuses() == [200, 404]
    client.delete("/api/v1/users/ana/tokens")
    assert statuses() == [401, 401]


def test_a_new_user_does_not_inherit_the_tokens_of_a_deleted_namesake(client):
    old = add(client, "ana", "viewer")
    client.delete("/api/v1/users/ana")
    add(client, "ana", "tenant-admin")
    assert me(client, old).status_code == 401


def test_no_token_is_stored(client, database):
    token = add(client, "ana", "viewer")
    stored = str(database.run_statement("MATCH (n) RETURN properties(n)").records)
    assert "ana" in stored
    assert token not in stored


@pytest.mark.parametrize(
    ("name", "role", "status"),
    [
        ("admin", "viewer", 409),
        ("a/b", "viewer", 400),
        ("", "viewer", 400),
        ("ana\n", "viewer", 400),
        ("ana", "king", 400),
        ("zoë@example.com", "viewer", 201),
    ],
)
def test_names_and_roles_are_checked(client, name, role, status):
    assert client.post("/api/v1/users", json={"name": name, "role": role}).status_code == status


def test_the_last_administrator_cannot_be_locked_out(client):
    for path in ("", "/tokens", "/permissions/users:admin"):
        assert client.delete(f"/api/v1/users/admin{path}").status_code == 409
    assert client.put("/api/v1/users/admin/role", json={"role": "viewer"}).status_code == 409
    add(client, "ana", "tenant-admin")
    assert client.delete("/api/v1/users/admin").status_code == 204


def test_administrators_removed_at_the_same_moment_leave_one(database):
    names = [users.create_user(database, f"a{n}", "tenant-admin").name for n in range(6)]
    with ThreadPoolExecutor(6) as pool:
        attempts = [pool.submit(users.delete_user, database, name) for name in names]
    assert sum(isinstance(attempt.exception(), ConflictError) for attempt in attempts) == 1
    assert len(users.list_users(database)) == 1


def test_a_user_who_is_shut_out_loses_every_token_and_gets_none(client, make_client):
    viewer = make_client(role="viewer")
    assert viewer.put("/api/v1/users/admin/shut_out").status_code == 403
    assert client.put("/api/v1/users/admin/shut_out").status_code == 409  # the last administrator
    assert client.put("/api/v1/users/viewer1/shut_out").json()["shut_out"] is True
    assert viewer.get("/api/v1/me").status_code == 401
    assert client.post("/api/v1/users/viewer1/tokens").status_code == 409

    assert client.delete("/api/v1/users/viewer1/shut_out").status_code == 204
    assert viewer.get("/api/v1/me").status_code == 401
    assert client.post("/api/v1/users/viewer1/tokens").status_code == 201


def test_a_name_that_differs_only_in_case_is_refused(client, database):
    assert client.post("/api/v1/users", json={"name": "vera@x", "role": "viewer"}).is_success
    refusal = client.post("/api/v1/users", json={"name": "Vera@x", "role": "viewer"})
    assert (refusal.status_code, "vera@x" in refusal.json()["detail"]) == (409, True)
    assert client.post("/api/v1/users", json={"name": "Bo@x", "role": "viewer"}).is_success
    assert admit(database, Identity("https://issuer.test", "1", "bo@x"), 60).name == "bo@x-2"


def test_tokens_have_a_label_and_a_prefix_that_tell_them_apart(client):
    labelled = client.post("/api/v1/users/admin/tokens", json={"label": "CI"}).json()["token"]
    plain = client.post("/api/v1/users/admin/tokens").json()["token"]
    tokens = client.get("/api/v1/users/admin/tokens").json()["tokens"]
    assert [(token.get("label"), token.get("prefix")) for token in tokens] == [
        ("NISTOR_ADMIN_TOKEN", None),
        ("CI", labelled[:19]),
        (None, plain[:19]),
    ]
