import hashlib
import socket
from contextlib import contextmanager

import pytest

from nistor.errors import InputError, UnavailableError
from nistor.store.local import jars
from nistor.store.local.jars import Jar, ensure_jars, locked_jars
from nistor.store.local.jvm import find_java, free_port
from tests.sources.loopback import Reply, serving

CONTENT = b"the real jar"
JAR = Jar("org.example", "tool", "1.0", "", len(CONTENT), hashlib.sha256(CONTENT).hexdigest())


@contextmanager
def mirror_of(content):
    with serving() as mirror:
        mirror.route(r"GET .*\.jar", lambda _: Reply(200, content))
        yield mirror


def test_a_jar_is_downloaded_once_and_again_if_it_is_damaged(tmp_path):
    with mirror_of(CONTENT) as mirror:
        path = ensure_jars([JAR], tmp_path, mirror.url) / JAR.file_name
        assert mirror.requests[0].path == "/org/example/tool/1.0/tool-1.0.jar"
        mirror.requests.clear()
        ensure_jars([JAR], tmp_path, mirror.url)
        assert mirror.requests == []
        path.write_bytes(b"damaged")
        ensure_jars([JAR], tmp_path, mirror.url)
    assert path.read_bytes() == CONTENT


def test_a_jar_with_another_checksum_never_enters_the_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(jars, "_ATTEMPTS", 1)
    with mirror_of(b"something else") as mirror, pytest.raises(UnavailableError, match="SHA-256"):
        ensure_jars([JAR], tmp_path, mirror.url)
    assert list(tmp_path.rglob("*.jar")) == []


def test_no_two_locked_jars_share_a_file():
    assert len({jar.file_name for jar in locked_jars()}) == len(locked_jars()) > 100


def test_a_missing_or_old_java_says_how_to_install_one(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match=r"(?s)none was found.*apt install"):
        find_java(None)
    (tmp_path / "java").write_text("#!/bin/sh\necho 'java version \"1.8.0_402\"' >&2\n")
    (tmp_path / "java").chmod(0o755)
    with pytest.raises(InputError, match="is Java 8"):
        find_java(None)


def test_a_port_is_kept_only_while_it_is_free():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert free_port(port) != port
    assert free_port(port) == port
