import json
from datetime import UTC, datetime

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from nistor.access.users import authenticate, create_user, ensure_admin, revoke_tokens
from nistor.cli.main import main
from nistor.operations.backup import KEPT
from nistor.store.values import from_json, to_json
from tests.support.database import clear
from tests.support.operations import add_incident, add_rule, fetch, publish

GRAPH = ("a b c", "t dashboard:x")
# Labels that a compile rebuilds, or that only a running process cares for.
REBUILT = {"Asset", "Column", "Compiler", "Graph", "Lease", "Run"}
REBUILT |= {"Session", "SignInLink", "SignInTries"}  # after a restore, people sign in again


@pytest.fixture
def nistor(env):
    return lambda *arguments: CliRunner().invoke(main, list(map(str, arguments)), env=env)


def test_an_import_into_an_empty_database_gives_the_same_answers(
    make_client, database, nistor, tmp_path
):
    admin, viewer = make_client(), make_client(role="viewer")
    publish(database, *GRAPH)
    rule = add_rule(admin, "a")
    admin.post(f"/api/v1/rules/{add_rule(admin, 't', triggers='b', cron='@daily')}/runs")
    add_incident(admin, "a t")
    viewer.put("/api/v1/users/viewer1/subscriptions/p.d.c")
    (tmp_path / "jobs.csv").write_text(
        "project_id,job_id,end_time,destination_table,total_bytes_billed\r\n"
        f"p,j,{datetime.now(UTC)},p.d.b,5000000000\r\n",
        "utf-16",
    )
    assert "1 of 1 jobs" in nistor("import-jobs", tmp_path / "jobs.csv").output

    def answers():
        paths = (f"rules/{rule}/impact", "rules", "actions", "incidents", "me")
        summary = fetch(make_client(), "dashboard/impact-summary")["incidents"]
        return [*(fetch(viewer, path, include_scheduler_deps=True) for path in paths), summary]

    before = answers()
    assert all(before[0][key] for key in ("scheduled_actions", "subscribers", "cost_estimates"))
    file = tmp_path / "backup.jsonl"
    assert nistor("export", file).exit_code == 0
    assert file.stat().st_mode & 0o077 == 0
    clear(database)
    for _ in range(2):
        assert nistor("import", file).exit_code == 0
    assert nistor("export").stdout == file.read_text()
    publish(database, *GRAPH)
    assert answers() == before


@pytest.mark.parametrize("revoked", [True, False])
def test_a_restore_brings_back_no_token_that_the_setting_gave(database, nistor, tmp_path, revoked):
    ensure_admin(database, "the old one")
    create_user(database, "second", "tenant-admin")
    if revoked:
        revoke_tokens(database, "admin")
    nistor("export", tmp_path / "backup")
    clear(database)
    nistor("import", tmp_path / "backup")
    ensure_admin(database, "the old one" if revoked else "a new one")
    assert authenticate(database, "the old one") is None


def test_an_empty_database_does_not_overwrite_a_backup(client, database, nistor, tmp_path):
    file = tmp_path / "backup"
    nistor("export", file)
    clear(database)
    assert nistor("export", file).exit_code == 2
    assert "admin" in file.read_text()


def test_every_stored_label_is_exported_or_rebuilt(database):
    constraints = database.run_statement("SHOW CONSTRAINTS YIELD labelsOrTypes, properties").records
    keys = {labels[0]: properties[0] for labels, properties in constraints}
    assert {label: key for label, key in keys.items() if label not in REBUILT} == {
        label: kept.key for label, kept in KEPT.items()
    }


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda lines: lines[:-1], "incomplete"),
        (lambda lines: lines[:1] + lines[2:], "incomplete"),
        (lambda lines: lines[1:], "backup:1: not a file from"),
        (lambda lines: ['{"nistor_export": 99}'], "later release"),
        (lambda lines: [*lines[:2], '{"label": "Asset"}'], "backup:3: "),
        (lambda lines: [lines[0], '{"label": "Action", "properties": {"id": "1"}}'], "`rule_id`"),
        (lambda lines: [*lines[:2], lines[2][:30]], "backup:3: "),
    ],
)
def test_a_damaged_export_changes_nothing(client, database, nistor, tmp_path, damage, message):
    (tmp_path / "backup").write_text("\n".join(damage(nistor("export").stdout.splitlines())))
    clear(database)
    result = nistor("import", tmp_path / "backup")
    assert (result.exit_code, message in result.output) == (2, True), result.output
    assert database.read("access/users") == []


@given(st.binary() | st.text() | st.lists(st.text()) | st.integers(-(2**62), 2**62))
def test_property_values_survive_json(value):
    assert from_json(json.loads(json.dumps(to_json(value)))) == value
