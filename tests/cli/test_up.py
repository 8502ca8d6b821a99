import re
import signal
from contextlib import suppress
from urllib.parse import urlsplit

import httpx
import psutil
import pytest
from click.testing import CliRunner

from nistor.cli.main import main
from nistor.server.listener import listen
from nistor.store.connect import open_database
from nistor.store.local.server import LocalNeo4j
from tests.support.database import local_settings
from tests.support.operations import command
from tests.support.waiting import eventually


def printed(output, pattern):
    return eventually(lambda: re.search(pattern, output.read_text()), 180)[1]


def compilers(process):
    found = []
    for child in psutil.Process(process.pid).children():
        with suppress(psutil.Error):
            found += [child] if "compile" in child.cmdline() else []
    return found


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_the_demo_on_its_own_neo4j_through_a_crash_and_a_restart(tmp_path):
    """One test, since each start of Neo4j takes many seconds."""
    env = {"NISTOR_HOME": str(tmp_path / "home"), "NISTOR_NEO4J_HEAP": "1g"}
    settings = local_settings(tmp_path / "home")
    neo4j, first, second = LocalNeo4j(settings), tmp_path / "1.log", tmp_path / "2.log"
    try:
        with command("up", "--demo", "--port", 0, env=env, output=first) as up:
            url = printed(first, r"curl .* (http\S+)")
            headers = {"Authorization": printed(first, r"Authorization: (Bearer \w+)")}

            def get(path):
                return httpx.get(httpx.URL(url).join(path), headers=headers, timeout=60)

            before = get(url).json()
            assert before["dq_checks"]
            assert get("/api/v1/dashboard/impact-summary").json()["incidents"][0]["top_consumers"]
            assert httpx.get(printed(first, r"Neo4j Browser +(\S+)")).status_code == 200

            jvm, connection = neo4j.process(), neo4j.connection
            with open_database(settings) as shared:
                assert shared.connection == connection
            assert neo4j.process() == jvm
            assert {c.laddr.ip.removeprefix("::ffff:") for c in jvm.net_connections()} == {
                "127.0.0.1"
            }

            jvm.kill()
            assert get(url).status_code == 503
            eventually(lambda: get(url).status_code != 503, 180)
            assert get(url).json() == before
            children = psutil.Process(up.pid).children(recursive=True)
        assert up.returncode == 0
        assert [child for child in children if not has_ended(child)] == []

        with command("up", "--demo", "--port", urlsplit(url).port, env=env, output=second):
            printed(second, "(Nistor is ready)")
            assert get(url).json() == before
            assert neo4j.connection == connection
        assert "nistor_" not in second.read_text()
    finally:
        neo4j.stop()


def test_a_dead_compiler_is_replaced_and_none_outlives_a_killed_up(env, tmp_path):
    (tmp_path / "a.sql").write_text("CREATE VIEW d.v AS SELECT 1 AS x")
    output = tmp_path / "up.log"
    arguments = ("up", tmp_path, "--port", 0, "--default-project", "p")
    with command(*arguments, env=env, output=output) as up:
        assert printed(output, r"curl .*/nodes/(\S+)/impact") == "p.d.v"
        [first] = compilers(up)
        first.kill()
        [second] = eventually(lambda: [child for child in compilers(up) if child != first])
        up.send_signal(signal.SIGKILL)
        eventually(lambda: has_ended(second))


def test_serve_listens_while_neo4j_is_away(tmp_path):
    with listen("127.0.0.1", 0) as one, listen("127.0.0.1", 0) as other:
        port, closed = one.getsockname()[1], other.getsockname()[1]
    env, output = {"NEO4J_URI": f"bolt://127.0.0.1:{closed}"}, tmp_path / "serve.log"
    with command("serve", "--port", port, env=env, output=output) as serve:
        printed(output, "(Waiting for)")
        with httpx.Client(base_url=f"http://127.0.0.1:{port}") as http:
            assert [http.get(f"/health/{p}").status_code for p in ("live", "ready")] == [200, 503]
    assert serve.returncode == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing"], "not a folder"),
        (["broken"], "nistor.toml"),
        (["--every", "often"], "not a duration"),
        (["broken", "--demo"], "either"),
    ],
)
def test_a_wrong_call_stops_before_neo4j_starts(tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "broken").mkdir()
    (tmp_path / "broken/nistor.toml").write_text("[[sources]")
    result = CliRunner().invoke(main, ["up", *arguments], env={"NISTOR_HOME": "home"})
    assert (result.exit_code, message in result.output) == (2, True), result.output
    assert not (tmp_path / "home").exists()


def test_a_taken_port_is_an_error(env, tmp_path):
    output = tmp_path / "serve.log"
    with (
        listen("127.0.0.1", 0) as taken,
        command("serve", "--port", taken.getsockname()[1], env=env, output=output) as serve,
    ):
        assert serve.wait(60) == 2
    assert "cannot listen on 127.0.0.1" in output.read_text()
