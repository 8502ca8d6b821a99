"""Each timeframe and interval runs on DuckDB, and gives the value that Looker documents."""

import duckdb
import pytest
import sqlglot

from nistor.sources.load import load_workspace

ROW = "TIMESTAMP '2026-08-19 14:47:23.456789' AS a, TIMESTAMP '2028-09-18 16:00:00' AS b"
TIMEFRAMES = {
    "time": "2026-08-19 14:47:23",
    "time_of_day": "14:47",
    "hour": "2026-08-19 14",
    "hour6": "2026-08-19 12",
    "hour_of_day": 14,
    "minute": "2026-08-19 14:47",
    "minute15": "2026-08-19 14:45",
    "second": "2026-08-19 14:47:23",
    "date": "2026-08-19",
    "week": "2026-08-17",
    "day_of_week": "Wednesday",
    "day_of_week_index": 2,
    "day_of_month": 19,
    "day_of_year": 231,
    "week_of_year": 34,
    "month": "2026-08",
    "month_num": 8,
    "month_name": "August",
    "year": 2026,
    "fiscal_month_num": 11,
    "fiscal_year": "FY2026",
}
INTERVALS = {"hour": 18265, "day": 761, "week": 108, "month": 24, "quarter": 8, "year": 2}


@pytest.fixture
def render_field(write):
    def render(field, settings="fiscal_month_offset: -3"):
        model = f"{settings}\nview: v {{ sql_table_name: p.d.t ;; {field} }}"
        workspace = load_workspace(write({"m.model.lkml": model}))
        (script,) = next(s for s in workspace.sources if s.kind == "lookml").read(None).scripts
        return script.sql

    return render


def format_group(timeframe):
    return f"dimension_group: x {{ type: time timeframes: [{timeframe}] sql: ${{TABLE}}.a ;; }}"


def fetch_value(sql):
    db = duckdb.connect()
    db.execute("SET TimeZone = 'UTC'; ATTACH ':memory:' AS p; CREATE SCHEMA p.d")
    db.execute(f"CREATE TABLE p.d.t AS SELECT {ROW}")
    return str(db.execute(sqlglot.transpile(sql, "bigquery", "duckdb")[0]).fetchone()[0])


@pytest.mark.parametrize(("timeframe", "expected"), TIMEFRAMES.items())
def test_a_timeframe(render_field, timeframe, expected):
    assert fetch_value(render_field(format_group(timeframe))) == str(expected)


@pytest.mark.parametrize(("interval", "expected"), INTERVALS.items())
def test_a_duration(render_field, interval, expected):
    field = f"dimension: x {{ type: duration_{interval} sql_end: b ;; sql_start: a ;; }}"
    assert fetch_value(render_field(field)) == str(expected)


@pytest.mark.parametrize(
    ("timeframe", "formula"),
    [
        ("quarter", "'%Y-Q%Q', DATE(DATE_TRUNC(`v`.a, QUARTER))"),
        (
            "fiscal_quarter_of_year",
            "'Q%Q', DATE(DATE_TRUNC(DATE_SUB(DATE(`v`.a), INTERVAL -3 MONTH)",
        ),
        ("millisecond250", "DIV(UNIX_MICROS(`v`.a), 250000) * 250000"),
        ("microsecond", "%E6S"),
    ],
)
def test_a_timeframe_that_duckdb_cannot_format(render_field, timeframe, formula):
    assert formula in render_field(format_group(timeframe))


def test_the_first_day_of_the_week(render_field):
    sql = render_field(format_group("week, day_of_week_index"), "week_start_day: sunday")
    assert "WEEK(SUNDAY)" in sql
    assert "+ 6, 7)" in sql
