"""What each release stored must open whole. Never write the archives again.

Each archive is named after the commit that wrote it, with `nistor up --demo` on Neo4j 5.26:

- `home/` is the home after a clean stop, and `crashed/` a copy taken while Neo4j was running;
- `export.jsonl` and `snapshot.json` are its export and its snapshot;
- `answers.json` has its users' tokens, and that release's answer for each of some API paths.
"""

import json
import os
import re
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
from click.testing import CliRunner
from litestar.testing import TestClient

from nistor.access.users import authenticate
from nistor.cli.main import main
from nistor.errors import SourceError
from nistor.server.app import create_app
from nistor.store.connect import open_database
from nistor.store.local.server import LocalNeo4j
from nistor.store.local.upgrade import get_staging_home
from tests.support.database import local_settings
from tests.support.estate import Fixed, compile_sources
from tests.support.waiting import eventually

RELEASES = ("af65a4f", "49fb411")


def extract_release(release, directory):
    with tarfile.open(Path(__file__).with_name(f"{release}.tar.xz")) as archive:
        archive.extractall(directory)
    text = (directory / "answers.json").read_text()
    recorded = json.loads(re.sub(r"http://127\.0\.0\.1:\d+", "http://testserver.local", text))
    return recorded["tokens"], recorded["answers"]


def select_fields(actual, expected):
    """Drop the fields that later releases added to an answer."""
    if isinstance(actual, dict) and isinstance(expected, dict):
        return {key: select_fields(actual[key], expected[key]) for key in actual.keys() & expected}
    if isinstance(actual, list) and isinstance(expected, list) and len(actual) == len(expected):
        return list(map(select_fields, actual, expected, strict=True))
    return actual


def assert_answers(client, token, answers):
    client.headers["Authorization"] = f"Bearer {token}"
    for path, expected in answers.items():
        actual = client.get(f"/api/v1/{path}").json()
        if path == "users":  # a role gains the permissions that later releases add
            actual, expected = (
                [(u["name"], u["role"]) for u in a["users"]] for a in (actual, expected)
            )
        assert select_fields(actual, expected) == expected, path


def read_files(directory):
    return {p.relative_to(directory): p.read_bytes() for p in directory.rglob("*") if p.is_file()}


@pytest.mark.parametrize(("release", "state"), [("af65a4f", "home"), ("49fb411", "crashed")])
def test_a_home_opens_whole_after_its_first_start_was_killed(release, state, tmp_path):
    tokens, answers = extract_release(release, tmp_path)
    settings = local_settings(tmp_path / state)
    directory = settings.home / "neo4j"
    original = read_files(directory / "data")

    staging = settings.model_copy(update={"home": get_staging_home(directory)})
    env = {name: value for name, value in os.environ.items() if not name.startswith("NEO4J_")}
    command = [sys.executable, "-m", "nistor", "export"]
    with subprocess.Popen(command, env=env | {"NISTOR_HOME": str(settings.home)}) as first:
        eventually((staging.home / "neo4j/server.json").exists, 120)
        first.kill()
    orphan = LocalNeo4j(staging).process()

    with open_database(settings) as database, TestClient(create_app(settings, database)) as client:
        assert_answers(client, tokens["admin"], answers)
        assert [authenticate(database, tokens[n]).name for n in ("vera", "Vera")] == [
            "vera",
            "Vera",
        ]
    assert not orphan.is_running() or orphan.status() == "zombie"
    assert not staging.home.exists()
    assert [read_files(backup) for backup in directory.glob("data-5.26-*")] == [original]


@pytest.mark.parametrize("release", RELEASES)
def test_an_export_gives_the_answers_of_its_release(release, database, env, client, tmp_path):
    tokens, answers = extract_release(release, tmp_path)
    database.run_statement("MATCH (n:User|Token|Latch) DETACH DELETE n")
    result = CliRunner().invoke(main, ["import", str(tmp_path / "export.jsonl")], env=env)
    assert result.exit_code == 0, result.output
    # The compile takes each source's stored report, as the source itself fails.
    names = [source["name"] for source in answers["compiler/runs/1"]["sources"]]
    compile_sources(database, *(Fixed(SourceError("unavailable"), name) for name in names))
    stored = ("users", "rules", "incidents", "actions", "audit")
    assert_answers(
        client, tokens["admin"], {p: a for p, a in answers.items() if p.startswith(stored)}
    )
    walk = "dependencies/descendants/shop.raw.orders"
    assert_answers(client, tokens["admin"], {walk: {"nodes": answers[walk]["nodes"]}})


@pytest.mark.parametrize("release", RELEASES)
def test_a_snapshot_still_names_the_consumers_of_a_dropped_column(release, tmp_path):
    extract_release(release, tmp_path)
    view = "CREATE OR REPLACE VIEW shop.staging.products AS SELECT {} FROM shop.raw.products"
    for state, columns in (("base", "*"), ("head", "1 AS other")):
        (tmp_path / state).mkdir()
        (tmp_path / state / "products.sql").write_text(view.format(columns))
    arguments = [tmp_path / "base", tmp_path / "head", "--snapshot", tmp_path / "snapshot.json"]
    result = CliRunner().invoke(main, ["check", *map(str, arguments)])
    assert result.exit_code == 1
    assert "product_margins" in result.output
