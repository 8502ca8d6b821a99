"""The steps around Neo4j's own upgrade. tests/releases/ upgrades real stores."""

from pathlib import Path

import pytest

from nistor.errors import InputError, UnavailableError
from nistor.store.local import upgrade
from nistor.store.local.upgrade import get_staging_home, upgrade_data


class KilledError(BaseException):
    pass


@pytest.fixture
def directory(tmp_path):
    (tmp_path / "data/databases").mkdir(parents=True)
    (tmp_path / "data/databases/store").write_text("old")
    (tmp_path / "password").write_text("secret")
    return tmp_path


def run_upgrade(directory):
    store = get_staging_home(directory) / "neo4j/data/databases/store"
    upgrade_data(directory, lambda: store.write_text(f"{store.read_text()}, upgraded"))


def read_stores(directory):
    return [file.read_text() for file in sorted(directory.glob("data*/databases/store"))]


@pytest.mark.parametrize("completed_renames", [0, 1])
def test_a_killed_upgrade_is_finished_once(directory, monkeypatch, completed_renames):
    rename, calls = Path.rename, iter(range(completed_renames))

    def rename_until_killed(source, target):
        if next(calls, None) is None:
            raise KilledError
        return rename(source, target)

    with monkeypatch.context() as patch, pytest.raises(KilledError):
        patch.setattr(Path, "rename", rename_until_killed)
        run_upgrade(directory)
    for _ in range(2):
        run_upgrade(directory)
        assert read_stores(directory) == ["old, upgraded", "old"]


def test_a_copy_that_does_not_open_leaves_the_home_unchanged(directory):
    def fail():
        raise UnavailableError("bad store")

    with pytest.raises(UnavailableError, match="so it is unchanged: bad store"):
        upgrade_data(directory, fail)
    assert [path.name for path in (directory / "data").rglob("*")] == ["databases", "store"]


def test_a_full_disk_leaves_the_home_unchanged(directory, monkeypatch):
    def fail(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(upgrade, "_copy_durably", fail)
    with pytest.raises(UnavailableError, match=r"unchanged: \[Errno 28\] No space left on device$"):
        run_upgrade(directory)
    assert read_stores(directory) == ["old"]


def test_a_store_of_a_later_neo4j_is_refused(directory):
    (directory / "data/neo4j-version").write_text("2099.01.0")
    with pytest.raises(InputError, match=r"Neo4j 2099\.01\.0.*upgrade Nistor"):
        run_upgrade(directory)
