import pytest

from tests.answers.usage.support import T
from tests.check.support import catalog, write
from tests.support.estate import compile_folder
from tests.support.jobs import CONFIG, lines


@pytest.fixture
def publish(database, tmp_path):
    def compile_history(jobs, files=None, settings="", **tables):
        own = {"catalog.json": catalog(t=T, **tables), "jobs.json": lines(jobs)}
        root = write(tmp_path / "w", {"nistor.toml": CONFIG + settings, **own, **(files or {})})
        return compile_folder(database, root)

    return compile_history


@pytest.fixture
def get(client):
    return lambda path, **params: client.get(f"/api/v1{path}", params=params).json()
