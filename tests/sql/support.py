"""A small catalog, and the reader of the cases in `cases/`."""

from dataclasses import dataclass
from pathlib import Path

from nistor.model import Column, Routine, TableSchema
from nistor.sql.analyze import analyze
from nistor.sql.catalog import Catalog

TABLES = {
    "t": "id INT64; a INT64; b STRING",
    "u": "id INT64; c INT64; e STRING",
    "v": "id INT64; x FLOAT64; day DATE; ts TIMESTAMP; ok BOOL",
    "n": "id INT64; s STRUCT<f INT64, g STRING>; tags ARRAY<STRING>; j JSON",
    "o": "id INT64; items ARRAY<STRUCT<sku STRING, parts ARRAY<STRUCT<qty INT64>>>>",
    "dst": "k INT64; val STRING",
    "dst_n": "k INT64; r STRUCT<one INT64, two STRING>",
    "ev_*": "name STRING; n INT64",
    "same": "same INT64; other STRING",
    "vague": "id INT64; blob UNKNOWN",
}
ROUTINES = {
    "twice": "CREATE FUNCTION d.twice(x INT64, unused INT64) AS (x * 2)",
    "top_c": "CREATE FUNCTION d.top_c() AS ((SELECT MAX(c) FROM d.u))",
    "rows_of": "CREATE TABLE FUNCTION d.rows_of(k INT64) AS SELECT a, b FROM d.t WHERE id = k",
    "opaque_rows": "CREATE TABLE FUNCTION d.opaque_rows(k INT64) RETURNS TABLE<z INT64>",
    "fill": "CREATE PROCEDURE d.fill(k INT64) BEGIN INSERT d.dst SELECT k, b FROM d.t; END",
    "stale": "CREATE FUNCTION d.stale() AS (\n\n(SELECT gone FROM d.t))",
}


def table(name, columns, **options):
    listed = tuple(Column(*column.split(" ", 1)) for column in columns.split("; ") if column)
    return TableSchema(f"p.d.{name}", listed, **options)


CATALOG = Catalog(
    [*(table(*each) for each in TABLES.items()), table("ajar", "id INT64", open=True)],
    [Routine(f"p.d.{name}", sql) for name, sql in ROUTINES.items()],
)


def run(sql, catalog=CATALOG, **options):
    return analyze(sql, catalog, default_project="p", default_dataset="d", **options)


def only_write(sql, **options):
    (write,) = run(sql, **options).writes
    return write


def short(name):
    return name.removeprefix("p.d.")


def places(found):
    return [f"{short(each.table)}:{each.path}" for each in found]


def outline(analysis, with_sides=False):
    """An analysis in the notation of the cases."""
    lines = []
    for write in analysis.writes:
        if write.kind != "result":
            lines.append(f"[{short(write.name)}]")
        for column in write.columns:
            gap = ["?"] if column.status in ("partial", "untraced") else []
            lines.append(" ".join([column.path, "<-", *places(column.inputs), *gap]))
            if with_sides:
                sides = zip(places(column.side_inputs), column.side_inputs, strict=True)
                lines += [f"  {place} {' '.join(side.clauses)}" for place, side in sides]
        if write.schema and write.schema.open:
            lines.append("...")
    lines += dict.fromkeys(f"! {each.code}" for each in analysis.diagnostics)
    return lines


@dataclass
class Case:
    """`=== title`, the SQL, `---`, and then all that it must give.

    `[table]` starts a written table, `a <- t:x u:y` is a column with its inputs, `?` marks inputs
    that could not be traced, `...` unknown columns, and `! code` a diagnostic. In `sides.txt`,
    each side input follows its column.
    """

    file: str
    title: str
    sql: str
    expected: list[str]


def cases():
    for path in sorted((Path(__file__).parent / "cases").glob("*.txt")):
        for block in f"\n{path.read_text('utf-8')}".split("\n=== ")[1:]:
            title, _, rest = block.partition("\n")
            sql, _, expected = f"{rest}\n".partition("\n---\n")
            yield Case(path.stem, title, sql, expected.strip().splitlines())
