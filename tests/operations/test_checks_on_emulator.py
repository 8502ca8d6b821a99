from contextlib import closing

import pytest

from nistor.operations.bigquery import bigquery_client, google_config
from nistor.operations.checks import run_check
from nistor.operations.model import Check
from nistor.settings import Settings
from tests.sources.test_real_tools import emulator  # noqa: F401

pytestmark = pytest.mark.tools


def test_every_check_through_the_official_client(emulator):  # noqa: F811
    settings = Settings(bigquery_project="demo", bigquery_endpoint=emulator)
    with closing(bigquery_client(google_config(settings.bigquery_access(), 30), "demo")) as client:
        client.create_dataset("d")
        client.query_and_wait(
            "CREATE TABLE d.t AS SELECT id, STRUCT(NULLIF(id, 2) AS zip) AS address, "
            "DATE '2020-01-01' AS day, CURRENT_TIMESTAMP() AS loaded, "
            "[STRUCT(id AS sku, NULLIF(id, 2) AS size), STRUCT(id, id)] AS items "
            "FROM UNNEST([1, 2]) AS id"
        )
    expected = {
        Check("not_null", "id"): "passed",
        Check("not_null", "address.zip"): "failed",
        Check("unique", "id"): "passed",
        Check("unique", "day"): "failed",
        Check("not_null", "items[].sku"): "passed",
        Check("not_null", "items[].size"): "failed",
        Check("unique", "items[].sku"): "failed",
        Check("freshness", "loaded"): "passed",
        Check("freshness", "day"): "failed",
        Check("freshness"): "passed",
        Check("row_count", min_rows=3): "failed",
        Check("not_null", "missing"): "error",
    }
    results = {check: run_check(check, "demo.d.t", settings, 20).result for check in expected}
    assert results == expected
