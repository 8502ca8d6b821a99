"""Every changed file is accounted for, and one that was not read is never a pass."""

import json
import subprocess

import pytest

from tests.check.support import catalog, outcome, run_check, states, write

BASE = {
    "catalog.json": catalog(raw={"id": "INT64", "amount": "INT64", "s": "STRUCT<f STRING>"}),
    "orders.sql": "CREATE OR REPLACE TABLE p.d.orders AS SELECT id, amount, s FROM p.d.raw",
}
DROP = {"orders.sql": BASE["orders.sql"].replace(" amount,", "")}


def answer(tmp_path, base, edits, *flags):
    result = run_check(*states(tmp_path, BASE | base, edits), "--format", "json", *flags)
    found = json.loads(result.stdout)
    return result.exit_code, {file["path"]: file["status"] for file in found["files"]}, found


GOOD, BAD = "CREATE VIEW p.d.good AS SELECT {} AS a;\n", "CREATE VIEW p.d.bad AS SELECT ) {};\n"
SCHEMA = '[{"name": "id", "type": "%s", "mode": "NULLABLE"}]'
DAG = 'every = {}\nSQL = """CREATE OR REPLACE TABLE p.d.raw AS SELECT {} FROM p.x.y"""\n'
EDITS = {
    "SQL": ("a.sql", GOOD.format(1), GOOD.format(2), 0, "read"),
    "a fixture": ("tests/raw.schema.json", SCHEMA % "INT64", SCHEMA % "BOOL", 0, "ignored"),
    "deleted SQL": ("a.sql", GOOD.format(1), None, 0, "read"),
    "SQL that was unreadable before": ("a.sql", BAD.format(1), BAD.format(2), 3, "unread"),
    "SQL that is mended": ("a.sql", BAD.format(1), GOOD.format(1), 0, "read"),
    "unreadable SQL of a known table, deleted": ("a.sql", BAD.format(1), None, 0, "read"),
    "a template, deleted": ("a.sql", "CREATE VIEW {{ name }} AS SELECT 1", None, 3, "unread"),
    "the readable part": (
        "a.sql",
        BAD.format(1) + GOOD.format(1),
        BAD.format(1) + GOOD.format(2),
        0,
        "partly_read",
    ),
    "the unreadable part": (
        "a.sql",
        BAD.format(1) + GOOD.format(1),
        BAD.format(2) + GOOD.format(1),
        3,
        "partly_read",
    ),
    "a temp table that the unreadable part may use": (
        "a.sql",
        "CREATE TEMP TABLE t AS SELECT 1 AS a;\n" + BAD.format("a FROM t"),
        "CREATE TEMP TABLE t AS SELECT 1 AS b;\n" + BAD.format("a FROM t"),
        3,
        "partly_read",
    ),
    "new dynamic SQL": ("a.sql", None, "EXECUTE IMMEDIATE @text", 3, "partly_read"),
    "a template of another suffix": ("a.sql.tmpl", "SELECT {{ a }}", "SELECT {{ b }}", 3, "unread"),
    "a schema file": ("t.json", SCHEMA % "INT64", SCHEMA % "STRING", 3, "partly_read"),
    "a deleted schema file": (
        "t/schema.yaml",
        "fields:\n- name: id\n  type: string",
        None,
        3,
        "unread",
    ),
    "a seed's column": ("seeds/raw.csv", "id,amount\n1,2", "id\n1", 3, "unread"),
    "a seed's rows": ("seeds/raw.csv", "id,amount\n1,2", "id,amount,more\n3,4,5", 0, "ignored"),
    "other data": ("sample.csv", "id,amount\n1,2", "id\n1", 0, "ignored"),
    "LookML": ("t.view.lkml", "view: a {}", "view: b {", 3, "unread"),
    "Terraform's table": (
        "main.tf",
        None,
        'resource "google_bigquery_table" "t" {}',
        3,
        "partly_read",
    ),
    "other Terraform": ("main.tf", None, 'resource "google_storage_bucket" "b" {}', 0, "ignored"),
    "DDL in Python": ("dag.py", DAG.format(1, "id, amount"), DAG.format(1, "id"), 3, "unread"),
    "Python beside DDL": ("dag.py", DAG.format(1, "id"), DAG.format(2, "id"), 0, "ignored"),
    "a hidden file": (".github/workflows/ci.yml", "name: a", "name: b", 0, "ignored"),
    "a package's settings": ("package.json", None, '{"name": "a", "type": "module"}', 0, "ignored"),
    "settings": ("nistor.toml", None, 'default_project = "p"', 0, "read"),
}


@pytest.mark.parametrize("case", EDITS)
def test_a_changed_file_has_its_status(tmp_path, case):
    file, before, after, exit_status, status = EDITS[case]
    assert answer(tmp_path, {file: before}, {file: after})[:2] == (exit_status, {file: status})


def test_an_unreadable_file_that_only_moves_passes(tmp_path):
    assert answer(tmp_path, {"a.sql": BAD}, {"a.sql": None, "old/a.sql": BAD})[0] == 0


def test_an_unread_file_can_be_waived_or_excluded(tmp_path):
    base, edits = {"a.sql": BAD.format(1)}, {"a.sql": BAD.format(2)}
    assert answer(tmp_path, base, edits, "--waive", "a.sql=legacy")[0] == 0
    base["nistor.toml"] = 'exclude = ["a.sql"]'
    assert answer(tmp_path, base, edits)[:2] == (0, {"a.sql": "ignored"})


CODE = [
    ('import x\nSQL = "SELECT amount FROM `p.d.orders`"', 2),
    ('SQL = "SELECT\\namount\\nFROM\\nd.orders"', 1),
    ('rows = read(f"{project}.{dataset}.orders")\n\nrows["Amount"]', 3),
    ('"SELECT amount FROM %s.d.orders" % project', 1),
    ('bq query "SELECT amount FROM $PROJECT:d.orders"', 1),
    ('bq query "SELECT amount FROM $dataset.orders"', 1),
    ('"SELECT amount FROM " + dataset + ".orders"', 1),
    ('Check(dataset_id="d", table_id="orders",\n  column="amount")', 2),
    ('SQL = "SELECT id FROM p.d.orders"', None),
    ('SQL = "SELECT amount_due FROM p.d.orders"', None),
    ('SQL = "SELECT amount FROM p.d.orders_v2"', None),
    ('SQL = "SELECT amount FROM p.other.orders"', None),
    ('SQL = "SELECT amount FROM `another-project.d.orders`"', None),
    ('postgres.execute("SELECT amount FROM orders")', None),
    ("for order in self.orders: print(order.amount)", None),
    ('# p.d.orders used to have amount\nSQL = "SELECT id FROM p.d.orders"', None),
]


@pytest.mark.parametrize(("code", "line"), CODE)
def test_code_that_names_the_table_and_the_column_is_unknown(tmp_path, code, line):
    status, _, found = answer(tmp_path, {"job.py": code}, DROP)
    places = [(e["file"], e["line"]) for node in found["affected_nodes"] for e in node["evidence"]]
    assert (status, places) == ((3, [("job.py", line)]) if line else (0, []))


@pytest.mark.parametrize(
    ("file", "text", "status"),
    [
        ("README.md", "SELECT amount FROM p.d.orders", 0),
        ("CHANGELOG", "p.d.orders has amount", 0),
        ("about.yaml", "description: >\n  The amount in\n  p.d.orders\nowner: me", 0),
        ("job.yaml", "description: Sums\nsql: |\n  SELECT amount FROM p.d.orders", 3),
        ("a.ipynb", '[{"cell_type": "markdown", "source": ["p.d.orders amount"]}]', 0),
        ("a.ipynb", '[{"cell_type": "code", "source": ["SELECT amount FROM p.d.orders"]}]', 3),
        (".ci/nightly", "bq query 'SELECT amount FROM p.d.orders'", 3),
    ],
)
def test_prose_is_no_consumer(tmp_path, file, text, status):
    assert answer(tmp_path, {file: text}, DROP)[0] == status


@pytest.mark.parametrize(
    ("edits", "status"),
    [
        ({"orders.sql": None}, 3),
        ({"orders.sql": BASE["orders.sql"].replace(", s ", " ")}, 3),
        ({"orders.sql": BASE["orders.sql"].replace(", s ", ", s, 1 AS more ")}, 0),
    ],
)
def test_code_loses_a_table_or_a_whole_struct(tmp_path, edits, status):
    assert answer(tmp_path, {"job.go": '"SELECT s FROM p.d.orders"'}, edits)[0] == status


def test_code_that_is_fixed_in_the_same_change_passes(tmp_path):
    base, edits = {"job.py": CODE[0][0]}, {"job.py": CODE[0][0].replace("amount", "id")}
    assert answer(tmp_path, base, DROP | edits)[:2] == (
        0,
        {"job.py": "ignored", "orders.sql": "read"},
    )


WIDE, NARROW = "SELECT id, amount FROM p.d.raw", "SELECT id FROM p.d.raw"
READER = {"mart.sql": "SELECT amount FROM p.d.stage"}


@pytest.mark.parametrize(
    ("file", "after", "status"),
    [
        ("stage.sql", NARROW, 3),
        ("stage.sql", None, 3),
        ("d/stage/query.sql", NARROW, 3),
        ("d.stage.sql", NARROW, 3),
        ("02_stage.sql", NARROW, 3),
        ("stage.sql", f"-- why\n{WIDE}", 0),
        ("look.sql", NARROW, 0),
        ("raw.sql", NARROW, 0),
        ("scratch/orders.sql", NARROW, 0),
    ],
)
def test_a_bare_select_may_be_the_query_of_the_table_it_is_named_like(
    tmp_path, file, after, status
):
    base = READER | {file: WIDE, "top.sql": "SELECT id FROM p.d.orders"}
    assert answer(tmp_path, base, {file: after})[0] == status


@pytest.mark.parametrize(
    ("base", "edits", "status"),
    [
        (
            READER | {"q/stage.sql": WIDE},
            {
                "q/stage.sql": NARROW,
                "nistor.toml": '[[destinations]]\nfile = "q/{t}.sql"\ntable = "p.d.{t}"',
            },
            1,
        ),
        (
            {"v.sql": "SELECT amount FROM d.orders JOIN p.x.users USING (id)"},
            DROP | {"nistor.toml": 'default_project = "p"'},
            1,
        ),
        (
            {"v.sql": "SELECT amount FROM p.d.orders"},
            DROP | {"nistor.toml": 'exclude = ["v.sql"]'},
            3,
        ),
        ({"v.sql": "SELECT amount FROM p.d.orders", "nistor.toml": 'exclude = ["v.sql"]'}, DROP, 0),
    ],
)
def test_settings_that_come_with_a_change_hide_no_break(tmp_path, base, edits, status):
    assert answer(tmp_path, base, edits)[0] == status


@pytest.mark.parametrize(
    ("form", "line"),
    [
        ("text", "files    1 read; 1 unread (a.sql); 1 ignored (README.md)"),
        ("github", "::warning file=a.sql,line=1,title=a.sql unknown::it is edited, and could not"),
        ("markdown", "**Files:** 1 read; 1 unread (`a.sql`); 1 ignored (`README.md`)"),
    ],
)
def test_every_format_accounts_for_the_files(tmp_path, form, line):
    edits = DROP | {"a.sql": BAD.format(2), "README.md": "Hello"}
    folders = states(tmp_path, BASE | {"a.sql": BAD.format(1)}, edits)
    assert f"\n{line}" in run_check(*folders, "--format", form).stdout


def test_what_git_ignores_is_no_part_of_the_change(tmp_path):
    folder = write(tmp_path, BASE | {".gitignore": "build/\n"})
    git = ["git", "-C", folder, "-c", "user.name=t", "-c", "user.email=t@example.com"]
    for call in (["init", "-q"], ["add", "."], ["commit", "-qm", "Start"]):
        subprocess.run([*git, *call], check=True)
    write(folder, DROP | {"build/job.py": CODE[0][0], "new.py": ""})
    result = run_check("--base", "HEAD", folder, "--format", "json")
    files = [file["path"] for file in json.loads(result.stdout)["files"]]
    assert (result.exit_code, files) == (0, ["new.py", "orders.sql"])


SQLX = """config {
  type: "view",
  columns: { amount: "The amount" }
}

SELECT
  id,
  %s
FROM ${ref("orders")}
%s
"""


def dataform(source, query):
    action = {
        "type": "view",
        "query": query,
        "fileName": "definitions/v.sqlx",
        "target": {"database": "p", "schema": "d", "name": "v"},
    }
    graph = {"tables": [action], "projectConfig": {}, "dataformCoreVersion": "3.0.0"}
    return {"compiled.json": json.dumps(graph), "definitions/v.sqlx": source}


@pytest.mark.parametrize(
    ("written", "compiled", "line"),
    [
        (("amount", ""), ("amount", ""), 8),
        (("${lib.scale} * amount AS a", ""), ("100 * amount AS a", ""), 8),
        (("1 AS a", "WHERE amount > ${lib.least}"), ("1 AS a", "WHERE amount > 5"), 10),
        (("${lib.total()} AS a", ""), ("IF(\nid > 0,\namount, 0) AS a", ""), 8),
    ],
)
def test_evidence_has_the_line_of_the_sqlx(tmp_path, written, compiled, line):
    query = "\n\nSELECT\n  id,\n  {}\nFROM `p.d.orders`\n{}\n".format(*compiled)
    _, _, found = answer(tmp_path, dataform(SQLX % written, query), DROP)
    (evidence,) = found["affected_nodes"][0]["evidence"]
    assert (evidence["file"], evidence["line"], evidence["compiled"]) == (
        "definitions/v.sqlx",
        line,
        False,
    )


@pytest.mark.parametrize(
    "files",
    [{"a.sqlx": "SELECT 1 AS x"}, dataform("SELECT 2 AS x", "SELECT 1 AS x")],
    ids=["no output", "stale output"],
)
def test_sqlx_files_with_no_project_file_are_an_uncompiled_project(tmp_path, files):
    result = run_check(*states(tmp_path, BASE, files))
    assert (result.exit_code, ".sqlx" in result.stderr) == (2, True)


def test_a_change_of_nothing_lists_no_file(tmp_path):
    assert answer(tmp_path, {}, {})[:2] == (0, {})


def test_a_first_settings_file_reports_no_fault_that_was_there_before(tmp_path):
    base = {
        "t.sql": "CREATE TABLE d.t (a INT64)",
        "old_fault.sql": "CREATE VIEW d.v AS SELECT gone FROM `{{ project }}.d.t`",
        "reader.sql": "CREATE VIEW d.w AS SELECT a FROM `p.d.t`",
    }
    settings = {"nistor.toml": 'default_project = "p"\n[vars]\nproject = "p"\n'}
    assert outcome(*states(tmp_path, base, settings)) == (0, {})
    status, verdicts = outcome(
        *states(tmp_path, base, settings | {"t.sql": "CREATE TABLE d.t (b INT64)"})
    )
    assert (status, verdicts["p.d.w"]) == (1, "fails")
