"""An import never undoes a revocation."""

import io
import random

import pytest

from nistor.access import users
from nistor.access.sign_on import Identity, admit
from nistor.access.users import authenticate, create_user, ensure_admin, get_user, issue_token
from nistor.errors import NistorError
from nistor.operations.backup import export_to, import_from
from nistor.operations.subscriptions import save_subscription, subscriptions_of
from nistor.store.schema import migrate
from tests.support.database import clear


def export(database):
    export_to(database, file := io.BytesIO())
    return file.getvalue().decode().split("\n")


def restore(database, *exports):
    for lines in exports:
        import_from(database, lines, "backup")


def get_permissions(database, token):
    user = authenticate(database, token)
    return set(user.permissions) | {"read"} if user else set()


REVOCATIONS = {
    "shut out": lambda db, name: users.set_shut_out(db, name, shut_out=True),
    "delete": users.delete_user,
    "all tokens": users.revoke_tokens,
    "one token": lambda db, name: users.revoke_tokens(db, name, users.list_tokens(db, name)[0].id),
    "role": lambda db, name: users.set_role(db, name, "viewer"),
    "permission": lambda db, name: users.set_permission(db, name, "rules:write", held=False),
}


@pytest.mark.parametrize("revoke", REVOCATIONS.values(), ids=REVOCATIONS)
def test_a_revocation_outlasts_an_earlier_export(database, revoke):
    ana, bo = (create_user(database, name, "operator").token for name in ("ana", "bo"))
    earlier = export(database)
    revoke(database, "ana")
    expected, later = (get_permissions(database, ana), users.list_users(database)), export(database)
    restore(database, earlier)
    assert (get_permissions(database, ana), users.list_users(database)) == expected
    for order in ((earlier, later), (later, earlier)):
        clear(database)
        restore(database, *order)
        assert get_permissions(database, ana) == expected[0]
        assert "rules:write" in get_permissions(database, bo)


@pytest.mark.parametrize("seed", range(5))
def test_no_earlier_export_gives_any_token_more_access(database, seed):
    rng, tokens, exports = random.Random(seed), [], []
    grants = [
        lambda db, name: tokens.append(create_user(db, name, "operator").token),
        lambda db, name: tokens.append(issue_token(db, name).token),
        lambda db, name: users.set_shut_out(db, name, shut_out=False),
        lambda db, name: users.set_role(db, name, "operator"),
    ]
    for _ in range(24):
        try:
            rng.choice([*grants * 3, *REVOCATIONS.values()])(database, rng.choice("ab"))
        except NistorError, IndexError:
            continue
        if rng.random() < 0.3:
            exports.append(export(database))
    before = [get_permissions(database, token) for token in tokens]
    restore(database, *rng.sample(exports, len(exports)))
    assert tokens and exports
    assert all(get_permissions(database, t) <= held for t, held in zip(tokens, before, strict=True))


def test_revocations_of_two_databases_add_up(database):
    token = create_user(database, "ana", "operator").token
    common = export(database)
    users.set_permission(database, "ana", "rules:write", held=False)
    fork = export(database)
    clear(database)
    restore(database, common)
    users.set_permission(database, "ana", "costs:write", held=False)
    restore(database, fork)
    assert get_permissions(database, token) & {"rules:write", "costs:write", "read"} == {"read"}


def test_a_new_user_of_a_deleted_name_inherits_nothing(database):
    token = create_user(database, "ana", "operator").token
    database.writing(lambda tx: save_subscription(tx, "ana", "p.d.t"))
    earlier = export(database)
    users.delete_user(database, "ana")
    create_user(database, "ana", "viewer")
    restore(database, earlier)
    assert (authenticate(database, token), get_user(database, "ana").role) == (None, "viewer")
    assert subscriptions_of(database, "ana") == []


def test_a_rotated_admin_token_stays_replaced(database):
    ensure_admin(database, "old")
    earlier = export(database)
    ensure_admin(database, "new")
    create_user(database, "second", "tenant-admin")
    users.revoke_tokens(database, "admin")
    restore(database, earlier)
    assert authenticate(database, "old") is None
    ensure_admin(database, "new")
    assert authenticate(database, "new") is None


def test_a_user_who_signs_on_before_the_restore_gets_their_role_back(database):
    identity = Identity("https://issuer.test", "1", "ana@shop.test")
    users.set_role(database, admit(database, identity, 60).name, "operator")
    earlier = export(database)
    clear(database)
    admit(database, identity, 60)
    restore(database, earlier)
    assert admit(database, identity, 60).role == "operator"


def test_what_was_revoked_before_format_3_stays_revoked(database, client):
    tokens = [create_user(database, name, "viewer").token for name in ("ana", "bo")]
    earlier = export(database)
    users.revoke_tokens(database, "ana")
    client.delete("/api/v1/users/bo")
    database.run_statement("MATCH (n:Revocation) DELETE n")
    database.write("store/set_format", version=2)
    migrate(database)
    restore(database, earlier)
    assert [authenticate(database, token) for token in tokens] == [None, None]
    assert [user.name for user in users.list_users(database)] == ["admin", "ana"]


@pytest.mark.parametrize("exported_token", [None, "old"])
def test_a_configured_token_is_replaced_after_an_import(database, exported_token):
    ensure_admin(database, exported_token)
    earlier = export(database)
    clear(database)
    ensure_admin(database, "current")
    restore(database, earlier)
    ensure_admin(database, "next")
    assert [t for t in ("old", "current", "next") if authenticate(database, t)] == ["next"]


@pytest.mark.parametrize("exported_token", [None, "old"])
def test_a_configured_token_revoked_after_an_import_stays_revoked(database, exported_token):
    ensure_admin(database, exported_token)
    create_user(database, "second", "tenant-admin")
    earlier = export(database)
    clear(database)
    ensure_admin(database, "current")
    restore(database, earlier)
    users.revoke_tokens(database, "admin")
    ensure_admin(database, "current")
    assert authenticate(database, "current") is None


@pytest.mark.parametrize("configured", ["old", "current"])
def test_only_the_configured_token_remains_at_the_start_after_an_import(database, configured):
    ensure_admin(database, "old")
    earlier = export(database)
    clear(database)
    ensure_admin(database, "current")
    restore(database, earlier)
    ensure_admin(database, configured)
    assert [token for token in ("old", "current") if authenticate(database, token)] == [configured]


def test_a_deletion_in_a_later_export_applies_in_either_order(database):
    identity = Identity("https://issuer.test", "1", "ana@shop.test")
    users.set_role(database, admit(database, identity, 60).name, "operator")
    earlier = export(database)
    users.delete_user(database, identity.email)
    later = export(database)
    for order in ((earlier, later), (later, earlier)):
        clear(database)
        restore(database, *order)
        assert admit(database, identity, 60).role == "viewer"


def test_a_deletion_in_an_export_spares_a_newer_user_of_that_name(database):
    create_user(database, "ana", "operator")
    users.delete_user(database, "ana")
    earlier = export(database)
    clear(database)
    token = create_user(database, "ana", "viewer").token
    restore(database, earlier)
    assert authenticate(database, token).name == "ana"
