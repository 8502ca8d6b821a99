"""A quick run must leave all that is stored as a whole run would."""

import json
import os
from random import Random

import pytest

from nistor.compiler import quick
from nistor.compiler.buckets import StoredMap
from nistor.estate.ties import Ties
from nistor.sources import sql_files
from nistor.workspace import stamps
from tests.support.edits import HEADS, ODD, USUAL
from tests.support.estate import compile_folder, dump

SEEDS = range(int(os.environ.get("NISTOR_TEST_EDITS", "2")) // 2)
COLUMNS = [{"name": name, "dtype": "INT64"} for name in "abc"]
CATALOG = {"schema_objects": [{"name": f"p.d.{t}", "columns": COLUMNS} for t in ("r", "e_1", "t5")]}
CHAIN = {
    "one": "CREATE VIEW p.d.one AS SELECT * FROM p.d.r",
    "two": "CREATE TABLE p.d.two AS SELECT a FROM p.d.one",
    "three": "CREATE VIEW p.d.three AS SELECT * FROM p.d.two",
}


@pytest.fixture
def served(monkeypatch):
    """Whether each run that could be quick was."""
    monkeypatch.setattr(quick, "LEAST_SCRIPTS", 1)
    monkeypatch.setattr(stamps, "_SETTLED_SECONDS", 0)
    outcomes, serve = [], quick.QuickRuns.serve

    def watched(*given):
        outcomes.append(serve(*given))
        return outcomes[-1]

    monkeypatch.setattr(quick.QuickRuns, "serve", watched)
    return outcomes


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "catalog.json").write_text(json.dumps(CATALOG))
    for name, sql in CHAIN.items():
        (tmp_path / f"{name}.sql").write_text(sql)
    return tmp_path


def stored(database):
    graph = database.run_statement("MATCH (g:Graph) RETURN properties(g)").records[0][0]
    reports = "MATCH (s:Shelf) WHERE s.name STARTS WITH 'report:' RETURN s.data ORDER BY s.key"
    ties = StoredMap("ties", Ties).load(database)
    return dump(database), graph, database.run_statement(reports).records, ties


def assert_is_whole(database, folder, run):
    before = stored(database)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(quick, "TRUSTED_SECONDS", 0)
        whole = compile_folder(database, folder)
    assert (whole.published, whole.scripts_parsed, whole.coverage) == (False, 0, run.coverage)
    assert [(s.name, s.scripts) for s in whole.sources] == [
        (s.name, s.scripts) for s in run.sources
    ]
    *same, ties = stored(database)
    assert tuple(same) == before[:3]
    assert ties.items() <= before[3].items()  # a name that is no longer looked up may stay


def test_an_edit_is_followed_as_far_as_its_schema_reaches(database, folder, served):
    compile_folder(database, folder)
    (folder / "two.sql").write_text("CREATE TABLE p.d.two AS SELECT a, b FROM p.d.one")
    run = compile_folder(database, folder)
    assert (served, run.scripts_parsed) == ([True], 2)
    assert sorted(run.added.columns.ids) == ["p.d.three#b", "p.d.two#b"]
    assert not compile_folder(database, folder).published
    assert served == [True, True]
    assert_is_whole(database, folder, run)


def test_new_files_that_make_new_tables_get_a_quick_run(database, folder, served):
    compile_folder(database, folder)
    (folder / "four.sql").write_text("CREATE TABLE p.d.four AS SELECT * FROM p.d.three")
    (folder / "five.sql").write_text("CREATE VIEW p.d.five AS SELECT a FROM p.d.four")
    assert compile_folder(database, folder).scripts_parsed == 2
    (folder / "two.sql").write_text("CREATE TABLE p.d.two AS SELECT a, b FROM p.d.one")
    run = compile_folder(database, folder)
    assert (served, "p.d.four#b" in run.added.columns.ids) == ([True, True], True)
    assert_is_whole(database, folder, run)


@pytest.mark.parametrize(
    "sql",
    [
        "CREATE OR REPLACE TABLE p.d.r AS SELECT 1 AS a, 2 AS z",
        "ALTER TABLE p.d.r ADD COLUMN z INT64",
        "DECLARE v INT64 DEFAULT p.d.f(); CREATE TABLE p.d.new AS SELECT a FROM p.d.r",
    ],
)
def test_a_new_file_that_bears_on_what_was_there_beside_an_edit(database, folder, served, sql):
    (folder / "f.sql").write_text("CREATE FUNCTION p.d.f() AS ((SELECT MAX(a) FROM p.d.t5))")
    (folder / "edited.sql").write_text("CREATE VIEW p.d.edited AS SELECT a FROM p.d.r")
    compile_folder(database, folder)
    (folder / "edited.sql").write_text("CREATE VIEW p.d.edited AS SELECT a FROM p.d.r WHERE a > 0")
    (folder / "new.sql").write_text(sql)
    assert_is_whole(database, folder, compile_folder(database, folder))


@pytest.mark.parametrize("file", ["more.sql", "more.txt"])
def test_an_optional_include_that_appears_is_seen_at_once(database, folder, served, file):
    compile_folder(database, folder)
    (folder / "uses.sql").write_text(
        f"CREATE VIEW p.d.uses AS SELECT a {{% include '{file}' ignore missing %}} FROM p.d.r"
    )
    compile_folder(database, folder)
    (folder / file).write_text(", b")
    run = compile_folder(database, folder)
    assert list(run.added.columns.ids) == ["p.d.uses#b"]
    assert_is_whole(database, folder, run)


def test_a_whole_run_reads_only_the_files_that_changed(database, folder, served, monkeypatch):
    compile_folder(database, folder)
    (folder / "three.sql").rename(folder / "moved.sql")
    read, real = set(), sql_files.read_source_text

    def watched(root, file, limit):
        read.add(file)
        return real(root, file, limit)

    monkeypatch.setattr(sql_files, "read_source_text", watched)
    run = compile_folder(database, folder)
    assert (served, read) == ([False], {"moved.sql"})
    assert_is_whole(database, folder, run)
    assert len(read) == len(CHAIN)


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("four.sql", "CREATE VIEW p.d.four AS SELECT * FROM p.d.unknown"),
        ("four.sql", "INSERT p.d.two SELECT a FROM p.d.r"),
        ("two.sql", "CREATE TABLE p.d.other AS SELECT a FROM p.d.one"),
        ("two.sql", "CREATE TABLE p.d.two AS SELECT * FROM p.d.three"),
        ("two.sql", ""),
        ("one.sql", "CREATE VIEW p.d.one AS SELECT b FROM p.d.r"),
        ("CODEOWNERS", "* @team"),
        ("nistor.toml", '[owners]\n"p.d.*" = "team"'),
        ("catalog.json", json.dumps(CATALOG).replace("INT64", "NUMERIC")),
        ("columns.txt", "a, b"),
        ("u/columns.txt", "a, b"),
        ("t/metadata.yaml", "owners: [other]"),
    ],
)
def test_a_wider_change_gets_a_whole_run(database, folder, served, file, text):
    (folder / "columns.txt").write_text("a")
    (folder / "u").mkdir()
    (folder / "u/uses.sql").write_text(
        "CREATE VIEW p.d.uses AS SELECT {% include 'columns.txt' %} FROM p.d.r"
    )
    (folder / "t").mkdir()
    (folder / "t/query.sql").write_text("SELECT a FROM p.d.r")
    (folder / "t/metadata.yaml").write_text("owners: [first]")
    compile_folder(database, folder)
    (folder / file).write_text(text)
    assert compile_folder(database, folder).published
    assert served == [False]


def test_a_run_that_left_no_note_is_followed_by_a_whole_one(database, folder, served):
    compile_folder(database, folder)
    database.write("compiler/start_run")  # as if it was then killed
    compile_folder(database, folder)
    assert served == []


def test_a_file_that_was_just_written_is_never_trusted(tmp_path):
    (file := tmp_path / "a.sql").write_text("1")
    now = file.stat().st_ctime
    assert stamps.stamps(tmp_path, ["a.sql", "gone.sql"], now + 1) == [stamps.UNSURE] * 2
    assert stamps.UNSURE not in stamps.stamps(tmp_path, ["a.sql"], now + 3)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_edits_leave_what_a_whole_run_would(database, folder, served, seed):
    draw = Random(seed)
    tables = ["p.d.r", *(f"p.d.t{number}" for number in range(1, 8))]
    heads = {number: draw.choice(HEADS[:6] if number < 6 else HEADS) for number in range(1, 8)}

    def write(number, bodies):
        names = dict(zip("xy", draw.choices(tables[: min(number, 6)], k=2), strict=True))
        body = draw.choice(bodies).format(**names, any=draw.choice(tables), n=draw.randrange(99))
        target = tables[number if number < 6 else draw.choice([number, 5])]
        (folder / f"t{number}.sql").write_text(f"{heads[number].format(target)} {body}")

    (folder / "f.sql").write_text("CREATE FUNCTION p.d.f(x INT64) AS (x + 1)")
    for number in heads:
        write(number, USUAL)
    compile_folder(database, folder)
    for _ in range(12):
        for number in draw.sample(list(heads), draw.choice([1, 1, 2])):
            write(number, USUAL if draw.random() < 0.8 else ODD)
        if (chance := draw.random()) < 0.3:
            body = draw.choice(USUAL).format(x=draw.choice(tables), y="p.d.r", n=1)
            made = draw.choice(["p.d.r", "p.d.t1", *(f"p.new.t{each}" for each in range(4))])
            head = draw.choice(HEADS).format(made)
            (folder / f"new{draw.randrange(4)}.sql").write_text(f"{head} {body}")
        elif chance < 0.4:
            (folder / f"t{draw.choice(list(heads))}.sql").unlink(missing_ok=True)
        run = compile_folder(database, folder)
        if draw.random() < 0.6:
            assert_is_whole(database, folder, run)
    assert any(served)
