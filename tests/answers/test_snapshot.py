import pytest
from msgspec import structs

from nistor.answers import snapshot
from nistor.compiler import run
from nistor.compiler.lease import Lease
from tests.check.support import catalog, write
from tests.support.estate import compile_folder

OLD = {
    "catalog.json": catalog(raw={"a": "INT64"}),
    "kept.sql": "CREATE VIEW p.d.kept AS SELECT a FROM p.d.raw",
    "gone.sql": "CREATE VIEW p.d.gone AS SELECT a FROM p.d.raw",
    "CODEOWNERS": "*.sql @old\n",
}
EDITS = {
    "catalog.json": None,
    "more/catalog.json": catalog(raw={"b": "INT64"}),
    "kept.sql": "CREATE VIEW p.d.kept AS SELECT b FROM p.d.raw",
    "gone.sql": None,
    "born.sql": "CREATE VIEW p.d.born AS SELECT b FROM p.d.raw",
    "CODEOWNERS": "*.sql @new\n",
}


def taken(database):
    whole = snapshot.take(database)
    return structs.replace(whole, taken_at=None, cache="", tables=sorted(whole.tables))


def scripts(saved):
    return {script.file: script.sql for h in saved.sources for script in h.report.scripts}


def test_a_snapshot_at_any_step_of_a_compile_is_of_one_generation(database, tmp_path, monkeypatch):
    folder = write(tmp_path / "estate", OLD)
    compile_folder(database, folder)
    old, seen, step = taken(database), [], Lease.write

    def watched(lease, name, /, **parameters):
        rows = step(lease, name, **parameters)
        seen.append(taken(database))
        return rows

    monkeypatch.setattr(Lease, "write", watched)
    compile_folder(database, write(folder, EDITS))
    new = taken(database)
    assert scripts(new) == {name: EDITS[name] for name in ("kept.sql", "born.sql")}
    assert (old.owners["p.d.kept"], new.owners["p.d.kept"]) == (["@old"], ["@new"])
    assert (seen[0], seen[-1]) == (old, new)
    assert [saved for saved in seen if saved not in (old, new)] == []


def test_a_failed_compile_leaves_the_snapshot_with_the_graph(database, tmp_path, monkeypatch):
    folder = write(tmp_path / "estate", OLD)
    compile_folder(database, folder)
    old = taken(database)
    with monkeypatch.context() as patch, pytest.raises(AssertionError, match="by zero"):
        patch.setattr(run, "merge", lambda _: 1 / 0)
        compile_folder(database, write(folder, EDITS))
    assert taken(database).sources == old.sources
    compile_folder(database, folder)
    assert "born.sql" in scripts(taken(database))


def test_an_edit_that_leaves_the_graph_alone_reaches_the_snapshot(database, tmp_path):
    folder = write(tmp_path / "estate", OLD | {"catalog.json": catalog(raw={"a": "INT64"})})
    compile_folder(database, folder)
    compile_folder(database, write(folder, {"catalog.json": catalog(raw={"a": "INTEGER"})}))
    assets = [asset for held in taken(database).sources for asset in held.report.assets]
    assert [column.dtype for asset in assets for column in asset.columns] == ["INTEGER"]
