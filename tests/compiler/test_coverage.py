import re
from importlib import import_module
from pathlib import Path

import nistor
from nistor.cli.commands.compile import summary
from nistor.compiler.coverage import FileCounts, MissingSchema, MissingVariable, TableCounts
from nistor.estate.remedies import REMEDIES
from nistor.sql.result import FAULTS, UNREAD_PLACEHOLDER, UNREADABLE
from tests.server.console.support import sign_in
from tests.support.estate import compile_folder

FILES = {
    "low": "CREATE VIEW p.d.low AS SELECT * FROM p.d.raw",
    "top": "CREATE VIEW p.d.top AS SELECT email FROM p.d.low",
    "side": "CREATE VIEW p.d.side AS SELECT a, 1 AS b FROM p.d.rare WHERE a > {{ floor }}",
    "broken": "SELEC 1",
}


def test_coverage_says_what_was_not_read_and_what_would_help(database, client, tmp_path):
    for name, sql in FILES.items():
        (tmp_path / f"{name}.sql").write_text(sql)
    run = compile_folder(database, tmp_path)
    assert run.coverage.files == FileCounts(read=3, unread=1)
    assert run.coverage.tables == TableCounts(known=2, unknown=3)
    assert run.coverage.missing_schemas == (
        MissingSchema("p.d.raw", scripts=2, open_tables=1),
        MissingSchema("p.d.rare", scripts=1, open_tables=0),
    )
    assert run.coverage.missing_variables == (MissingVariable("floor", 1, 1),)
    assert "3 of 4 files read, 2 of 5 tables with a known schema" in summary(run)
    assert client.get("/api/v1/lineage/coverage").json()["missing_schemas"][0]["id"] == "p.d.raw"
    walk = client.get("/api/v1/lineage/column_descendants/p.d.raw?column_name=email")
    assert "p.d.top" in walk.text


def test_every_diagnostic_code_in_the_source_has_a_remedy():
    codes = FAULTS | UNREADABLE | {UNREAD_PLACEHOLDER}
    for path in Path(nistor.__file__).parent.rglob("*.py"):
        for argument in re.findall(
            r'\b(?:Problem|StatementError|Diagnostic)\(\s*("\w+"|[A-Z_]+\b)', path.read_text()
        ):
            module = ".".join(
                path.relative_to(Path(nistor.__file__).parents[1]).with_suffix("").parts
            )
            is_literal = argument.startswith('"')
            codes |= {
                argument.strip('"')
                if is_literal
                else getattr(import_module(module.removesuffix(".__init__")), argument)
            }
    assert len(codes) > 25
    assert codes - REMEDIES.keys() == set()


def test_a_table_with_no_schema_comes_with_its_remedy(database, client, tmp_path):
    (tmp_path / "v.sql").write_text("CREATE VIEW p.d.v AS SELECT * FROM p.d.unlisted")
    compile_folder(database, tmp_path)
    remedies = client.get("/api/v1/lineage/coverage").json()["remedies"]
    assert remedies == {"unknown_table": REMEDIES["unknown_table"]}
    sign_in(client)
    assert client.get("/coverage").text.count("INFORMATION_SCHEMA.COLUMNS as a <code>catalog") == 2
