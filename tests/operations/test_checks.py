"""Google's client talks to a loopback server, which runs the check's SQL on DuckDB."""

import time

import duckdb
import pytest
import sqlglot

from nistor.operations.checks import run_check
from nistor.operations.model import Check
from nistor.settings import Settings
from tests.sources.loopback import error, serving

ROWS = """
ATTACH ':memory:' AS p; CREATE SCHEMA p.d;
CREATE TABLE p.d.t AS SELECT * FROM (VALUES
    (1, 'a', {'zip': 'x'}, now() - INTERVAL 3 HOUR, NULL::TIMESTAMP),
    (2, 'a', {'zip': NULL}, now() - INTERVAL 9 HOUR, NULL),
    (3, NULL, {'zip': NULL}, NULL, NULL)
) AS v(id, "select", address, loaded, never);
ALTER TABLE p.d.t ADD COLUMN items STRUCT(sku TEXT, note TEXT, tags TEXT[])[];
UPDATE p.d.t SET items = [{'sku': 'a' || id, 'note': NULL, 'tags': ['x']}] WHERE id < 3
"""


def answer_query(request):
    with duckdb.connect() as warehouse:
        warehouse.execute(ROWS)
        [sql] = sqlglot.transpile(request.json["query"], "bigquery", "duckdb")
        [(value,)] = warehouse.execute(sql).fetchall()
    return {
        "jobComplete": True,
        "totalRows": "1",
        "schema": {"fields": [{"name": "measure", "type": "INTEGER"}]},
        "rows": [{"f": [{"v": None if value is None else str(value)}]}],
    }


@pytest.fixture
def bigquery():
    with serving() as service:
        service.route("POST .*/projects/payer/queries", answer_query)
        service.settings = Settings(bigquery_project="payer", bigquery_endpoint=service.url)
        yield service


@pytest.mark.parametrize(
    ("check", "result"),
    [
        (Check("not_null", "id"), "passed"),
        (Check("not_null", "address.zip"), "failed"),
        (Check("unique", "address.zip"), "passed"),
        (Check("unique", "select"), "failed"),
        (Check("not_null", "items[].sku"), "passed"),
        (Check("not_null", "items[].note"), "failed"),
        (Check("unique", "items[].sku"), "passed"),
        (Check("unique", "items[].tags[]"), "failed"),
        (Check("row_count", "items[].sku", min_rows=3), "passed"),
        (Check("freshness", "loaded", max_age="4h"), "passed"),
        (Check("freshness", "loaded", max_age="2h"), "failed"),
        (Check("freshness", "never"), "failed"),
        (Check("row_count", min_rows=3, max_rows=3), "passed"),
        (Check("row_count", min_rows=4), "failed"),
        (Check("row_count", max_rows=2), "failed"),
    ],
)
def test_each_check_runs_under_the_byte_cap(bigquery, check, result):
    assert run_check(check, "p.d.t", bigquery.settings, 10).result == result
    assert bigquery.requests[0].json["maximumBytesBilled"] == str(10**10)


@pytest.mark.parametrize(("kind", "result"), [("TABLE", "passed"), ("VIEW", "refused")])
def test_freshness_without_a_column_reads_a_tables_metadata(bigquery, kind, result):
    table = {
        "tableReference": {"projectId": "p", "datasetId": "d", "tableId": "t"},
        "type": kind,
        "lastModifiedTime": str(int(time.time() * 1000)),
    }
    bigquery.route("GET .*/tables/t", lambda _: table)
    assert run_check(Check("freshness"), "p.d.t", bigquery.settings, 10).result == result


@pytest.mark.parametrize(
    ("fault", "result"),
    [(error(400, "bytesBilledLimitExceeded"), "refused"), (error(403, "accessDenied"), "error")],
)
def test_a_check_that_could_not_run_neither_passes_nor_fails(bigquery, fault, result):
    bigquery.fail("POST", fault)
    assert run_check(Check("row_count"), "p.d.t", bigquery.settings, 10).result == result


@pytest.mark.parametrize("table", ["p.d.t` WHERE FALSE --", "dashboard:sales"])
def test_what_is_not_a_plain_table_name_is_never_sent(bigquery, table):
    assert run_check(Check("row_count"), table, bigquery.settings, 10).result == "refused"
    assert bigquery.requests == []


def test_without_a_project_a_check_is_refused_and_so_not_retried():
    outcome = run_check(Check("row_count"), "p.d.t", Settings(), 10)
    assert outcome.result == "refused"
    assert "NISTOR_BIGQUERY_PROJECT" in outcome.detail
