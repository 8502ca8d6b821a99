"""The user's cache saves work, and whatever it holds, it never changes an answer."""

import sqlite3
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nistor import cache
from nistor.cli import caching
from nistor.estate import estate
from nistor.sources.common.files import Tagged, read_cached_yaml, read_yaml
from nistor.workspace.templates import sql as templates
from tests.check.support import run_check, states, write

SCHEMA = "fields:\n- {name: id, type: INT64}\n- {name: x, type: %s}\n"
BASE = {
    "sql/p/d/raw/schema.yaml": SCHEMA % "INT64",
    "a.sql": "{% set n = 1 %}CREATE VIEW p.d.a AS SELECT id, x, {{ n }} AS n FROM p.d.raw",
    "b.sql": "CREATE VIEW p.d.b AS SELECT x + 1 AS y FROM p.d.a",
}
EDITS = [
    {"a.sql": BASE["a.sql"].replace(" x,", "")},
    {"a.sql": BASE["a.sql"].replace("n = 1", "n = 2")},
    {"sql/p/d/raw/schema.yaml": SCHEMA % "STRING"},
]
FILE = "check/cache.sqlite"


def answer(folders, folder):
    templates._earlier.cache_clear()  # as in a new process
    return run_check(*folders, "--format", "json", NISTOR_CACHE=str(folder)).stdout


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    """The states of each edit, its answer with no cache, and a cache that has seen them all."""
    folder = tmp_path_factory.mktemp("cache")
    pairs = [states(tmp_path_factory.mktemp("states"), BASE, edit) for edit in EDITS]
    answers = [answer(pair, tmp_path_factory.mktemp("empty")) for pair in pairs]
    assert len(set(answers)) == len(EDITS)
    assert [answer(pair, folder) for pair in pairs] == answers
    return pairs, answers, (folder / FILE).read_bytes()


def holding(folder, data):
    (folder / FILE).parent.mkdir()
    (folder / FILE).write_bytes(data)
    return folder


def test_a_second_check_analyses_and_renders_nothing(filled, tmp_path, monkeypatch):
    pairs, answers, data = filled
    monkeypatch.delattr(estate, "summarise")
    monkeypatch.delattr(templates, "Sandbox")
    assert answer(pairs[0], holding(tmp_path, data)) == answers[0]


@settings(max_examples=25)
@given(st.randoms(use_true_random=False), st.sampled_from(["bytes", "cut", "swap", "types"]))
def test_damage_never_changes_an_answer(filled, tmp_path_factory, chance, kind):
    pairs, answers, sound = filled
    data = bytearray(sound[: chance.randrange(len(sound))] if kind == "cut" else sound)
    written = [at for at, byte in enumerate(data) if byte]
    for _ in range(chance.randint(1, 30) if kind == "bytes" else 0):
        data[chance.choice(written)] = chance.randrange(256)
    folder = holding(tmp_path_factory.mktemp("damaged"), data)
    if kind in ("swap", "types"):
        with closing(sqlite3.connect(folder / FILE)) as database, database:
            keys, values = zip(*database.execute("SELECT key, value FROM entries"), strict=True)
            others = values if kind == "swap" else (None, 7, "text", b"")
            rows = [(chance.choice(others), key) for key in keys]
            database.executemany("UPDATE entries SET value = ? WHERE key = ?", rows)
    edit = chance.randrange(len(EDITS))
    assert answer(pairs[edit], folder) == answers[edit]


def test_what_other_code_kept_is_not_used(filled, tmp_path, monkeypatch):
    pairs, _, data = filled
    monkeypatch.setattr(caching, "code_version", lambda: "later")
    monkeypatch.delattr(estate, "summarise")
    with pytest.raises(NameError):
        answer(pairs[0], holding(tmp_path, data))


@pytest.mark.parametrize("blocked", ["cache", "cache/check", f"cache/{FILE}/file"])
def test_a_cache_that_cannot_be_written_is_done_without(filled, tmp_path, blocked):
    pairs, answers, _ = filled
    assert answer(pairs[0], write(tmp_path, {blocked: ""}) / "cache") == answers[0]


def test_another_programs_file_gives_way_to_a_sound_one(filled, tmp_path):
    pairs, answers, _ = filled
    with closing(sqlite3.connect(holding(tmp_path, b"") / FILE)) as database:
        database.execute("CREATE TABLE entries (other)")
    assert [answer(pairs[0], tmp_path) for _ in range(2)] == [answers[0]] * 2
    with closing(sqlite3.connect(tmp_path / FILE)) as database:
        assert database.execute("SELECT key FROM entries").fetchall()


def test_a_cache_inside_the_checked_tree_is_not_used(tmp_path):
    base, head = states(tmp_path, BASE, EDITS[0])
    assert answer((base, head), head / ".cache")
    assert not (head / ".cache").exists()


def test_the_oldest_entries_go_when_it_is_full(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 350_000)
    for name in "abcdef":
        with cache.kept_in(tmp_path / "file", "1"):
            cache.keep(name * 100_000, name)
    with cache.kept_in(tmp_path / "file", "1"):
        assert [name for name in "abcdef" if cache.recall(str, name)] == ["d", "e", "f"]
    assert (tmp_path / "file").stat().st_size < 350_000


@pytest.mark.parametrize(
    "text", ["a: !x {b: !y [1, yes, 1.0]}", "? 1\n: !!set {a}", "!!pairs [a: b]", "9" * 30, ""]
)
def test_yaml_comes_back_as_it_was_read(tmp_path, text):
    write(tmp_path, {"a.yaml": text})
    for _ in range(2):
        with cache.kept_in(tmp_path / "file", "1"):
            found = read_cached_yaml(tmp_path, "a.yaml")
        assert repr(found) == repr(read_yaml(tmp_path, "a.yaml"))
    assert "!x" not in text or isinstance(found["a"].value["b"], Tagged)
