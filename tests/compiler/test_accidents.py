"""Emptied files and folders, and the wrong workspace, retire nothing."""

import json
import shutil
import subprocess
from functools import partial

import pytest
from click.testing import CliRunner

from nistor.cli.main import main
from nistor.compiler.role import Compiler
from nistor.compiler.run import workspace_inputs
from tests.support.operations import fetch

CATALOG = {"schema_objects": [{"name": "p.d.raw", "columns": [{"name": "a", "dtype": "INT64"}]}]}
FILES = {
    "catalog.json": json.dumps(CATALOG),
    "nistor.toml": '[[assets]]\nid = "notebook:n"\nreads = ["p.d.raw"]',
    "marts/v.sql": "CREATE VIEW p.d.v AS SELECT a FROM p.d.raw",
    "marts/deep/w.sql": "CREATE VIEW p.d.w AS SELECT a FROM p.d.raw",
}
ALL = {"notebook:n", "p.d.v", "p.d.w"}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def delete(folder, *names):
    for name in names:
        (folder / name).unlink()


@pytest.fixture
def compile_(database):
    def run(folder, **options):
        load = partial(workspace_inputs, database, folder, None, **options)
        return Compiler(database, load, 30).run_once()

    return run


@pytest.fixture
def root(tmp_path, compile_):
    folder = write(tmp_path / "workspace", FILES)
    assert compile_(folder).status == "succeeded"
    return folder


@pytest.fixture
def impact(client):
    """What reads the raw table, and whether the answer admits a doubt."""

    def ask():
        answer = fetch(client, "nodes/p.d.raw/impact")
        return {node["id"] for node in answer["affected_nodes"]}, bool(answer["blind_spots"])

    return ask


def forget_workspace(database):
    """As in a database of the first release."""
    database.run_statement("MATCH (compiler:Compiler) REMOVE compiler.workspace")


ACCIDENTS = {
    "file": (lambda root: write(root, {"marts/v.sql": ""}), {"p.d.v"}),
    "blank file": (lambda root: write(root, {"marts/v.sql": "\ufeff\r\n"}), {"p.d.v"}),
    "catalog": (lambda root: write(root, {"catalog.json": "[]"}), set()),
    "nistor.toml": (lambda root: write(root, {"nistor.toml": ""}), {"notebook:n"}),
    "folder": (lambda root: delete(root, "marts/v.sql", "marts/deep/w.sql"), {"p.d.v", "p.d.w"}),
    "all but nistor.toml": (
        lambda root: delete(root, *set(FILES) - {"nistor.toml"}),
        {"p.d.v", "p.d.w"},
    ),
}


@pytest.mark.parametrize("is_upgraded", [False, True])
@pytest.mark.parametrize("accident", ACCIDENTS)
def test_what_is_emptied_stays_until_that_is_allowed(
    database, root, compile_, impact, accident, is_upgraded
):
    empty, lost = ACCIDENTS[accident]
    if is_upgraded:
        forget_workspace(database)
    empty(root)
    for _ in range(2):
        assert compile_(root).removed.columns.count == 0
        assert impact() == (ALL, True)
    compile_(root, allow_empty=True)
    assert compile_(root).status == "succeeded"
    assert impact() == (ALL - lost, False)


def test_an_emptied_workspace_stays_until_a_request_allows_it(root, compile_, impact, client):
    delete(root, *FILES)
    assert "all its files are gone" in compile_(root).error
    assert impact() == (ALL, True)
    assert client.post("/api/v1/compiler/runs?allow_empty=true").status_code == 202
    assert compile_(root).coverage.assets == 0
    # The permission was for that one run.
    compile_(write(root, FILES))
    delete(root, *FILES)
    assert compile_(root).status == "failed"


@pytest.mark.parametrize(
    ("edit", "lost"),
    [
        (lambda root: delete(root, "marts/deep/w.sql"), {"p.d.w"}),
        (lambda root: write(root, {"marts/v.sql": "-- retired"}), {"p.d.v"}),
        (lambda root: delete(root, "nistor.toml"), {"notebook:n"}),
        (lambda root: write(root, {"nistor.toml": "# nothing"}), {"notebook:n"}),
        (lambda root: write(root, {"nistor.toml": 'exclude = ["marts/"]'}), ALL),
        (lambda root: shutil.rmtree(root / "marts"), {"p.d.v", "p.d.w"}),
        (lambda root: ((root / "marts").rename(root / "new"), (root / "marts").mkdir()), set()),
        (lambda root: write(root, {"draft.sql": ""}), set()),
    ],
)
def test_what_is_plainly_meant_is_retired_at_once(root, compile_, impact, edit, lost):
    edit(root)
    assert compile_(root).status == "succeeded"
    assert impact() == (ALL - lost, False)


@pytest.mark.parametrize("is_upgraded", [False, True])
def test_another_workspace_is_refused(database, env, root, tmp_path, compile_, impact, is_upgraded):
    compile_(write(root, {"marts/v.sql": "CREATE VIEW ("}))
    if is_upgraded:
        forget_workspace(database)
    other = write(tmp_path / "other", {k: FILES[k] for k in ("catalog.json", "nistor.toml")})
    refused = CliRunner().invoke(main, ["compile", str(other)], env=env)
    assert (refused.exit_code, "--switch-workspace" in refused.output) == (2, True)
    assert compile_(root).status == "succeeded"
    assert impact()[0] == ALL
    assert compile_(other, switch_workspace=True).status == "succeeded"
    assert impact() == ({"notebook:n"}, False)


def test_a_workspace_with_only_the_same_file_names_is_refused(root, tmp_path, compile_):
    other = write(tmp_path / "other", {k: v.replace("p.d.", "q.e.") for k, v in FILES.items()})
    assert "is not the workspace" in compile_(other).error


@pytest.mark.parametrize("is_upgraded", [False, True])
@pytest.mark.parametrize("carry", [shutil.move, shutil.copytree])
def test_a_workspace_is_known_in_another_place(
    database, root, tmp_path, compile_, impact, carry, is_upgraded
):
    compile_(write(root, {"marts/v.sql": "CREATE VIEW ("}))
    if is_upgraded:
        forget_workspace(database)
    moved = carry(root, tmp_path / "elsewhere")
    delete(moved, "marts/deep/w.sql")
    assert compile_(moved).status == "succeeded"
    assert impact() == (ALL - {"p.d.w"}, True)


def test_a_link_may_be_pointed_at_a_checkout_that_is_quite_different(root, tmp_path, compile_):
    current = tmp_path / "current"
    for checkout in (root, write(tmp_path / "next", {"all.sql": FILES["marts/v.sql"]})):
        current.unlink(missing_ok=True)
        current.symlink_to(checkout)
        assert compile_(current).status == "succeeded"


def test_clones_of_one_repository_are_one_workspace(tmp_path, compile_):
    def compile_clone(name, url):
        folder = write(tmp_path / name, {f"{name}.sql": FILES["marts/v.sql"]})
        for call in (["init", "--quiet"], ["remote", "add", "origin", url]):
            subprocess.run(["git", "-C", folder, *call], check=True)
        return compile_(folder).status

    assert compile_clone("first", "https://ci:one@git.example/shop") == "succeeded"
    assert compile_clone("second", "https://ci:two@git.example/shop") == "succeeded"
    assert compile_clone("third", "https://git.example/lab") == "failed"
