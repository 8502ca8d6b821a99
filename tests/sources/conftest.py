import json

import pytest
from google.auth.credentials import Credentials

from nistor.sources.common import google_cloud
from nistor.sources.load import load_workspace
from tests.sources.loopback import serving


class CountingCredentials(Credentials):
    """Each refresh gives the next token, with no call to anyone."""

    refreshes = 0

    def refresh(self, request):
        self.refreshes += 1
        self.token = f"secret-token-{self.refreshes}"


@pytest.fixture
def server():
    with serving() as service:
        yield service


@pytest.fixture
def write(tmp_path):
    """Writes files into the workspace. What is neither text nor bytes is written as JSON."""

    def write_files(files):
        for name, content in files.items():
            path = tmp_path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            text = content if isinstance(content, str | bytes) else json.dumps(content, indent=1)
            path.write_bytes(text.encode() if isinstance(text, str) else text)
        return tmp_path

    return write_files


@pytest.fixture
def remote(write, server, monkeypatch):
    """`remote("bigquery", projects=["shop"])` is that source, aimed at the loopback server."""
    monkeypatch.setattr(google_cloud, "credentials_for", lambda _: CountingCredentials())
    logins = ("MICROSTRATEGY_USERNAME", "MICROSTRATEGY_PASSWORD", "CASTOR_TOKEN")
    for variable in (*logins, "LOOKER_CLIENT_ID", "LOOKER_CLIENT_SECRET"):
        monkeypatch.setenv(variable, f"secret-{variable.lower()}")

    def make(kind, **settings):
        address = "url" if kind in ("microstrategy", "castor", "looker") else "endpoint"
        settings = {"kind": kind, address: server.url, "timeout": 5, "retry_for": 2} | settings
        lines = [f"{key} = {json.dumps(value)}" for key, value in settings.items()]
        text = "\n".join(['default_project = "shop"', "[[sources]]", *lines])
        (source,) = load_workspace(write({"nistor.toml": text})).sources
        return source

    return make
