from contextlib import closing

import pytest
from google.cloud import bigquery
from google.cloud.bigquery import SchemaField

from nistor.model import Asset
from nistor.operations.bigquery import bigquery_client, google_config
from nistor.settings import Settings
from tests.ledger.entries import ON, at, load, send
from tests.sources.test_real_tools import TAG, emulator  # noqa: F401
from tests.support import estate
from tests.support.operations import fetch

pytestmark = pytest.mark.tools


def test_preview_and_lookup_through_the_official_client(emulator, make_client, database):  # noqa: F811
    tags = bigquery.PolicyTagList([TAG])
    home = [SchemaField("zip", "STRING", policy_tags=tags), SchemaField("city", "STRING")]
    schema = [
        SchemaField("email", "STRING", policy_tags=tags),
        SchemaField("id", "INT64"),
        SchemaField("home", "RECORD", fields=home),
        SchemaField("item", "RECORD", fields=[SchemaField("sku", "STRING")]),
        SchemaField("price", "NUMERIC"),
        SchemaField("raw", "BYTES"),
        SchemaField("day", "DATE"),
        SchemaField("SYS_UPDATED_AT", "TIMESTAMP"),
    ]
    config = google_config(Settings(bigquery_endpoint=emulator).bigquery_access(), 30)
    with closing(bigquery_client(config, "demo")) as warehouse:
        warehouse.create_dataset("d")
        warehouse.create_table(bigquery.Table("demo.d.t", schema))
        warehouse.query_and_wait(
            "INSERT d.t SELECT 'secret', id, STRUCT('secret' AS zip, 'Cluj' AS city), "
            "STRUCT(CONCAT('s', CAST(id AS STRING)) AS sku), NUMERIC '1.5', b'a', "
            f"DATE_ADD(DATE '2026-01-01', INTERVAL id DAY), TIMESTAMP '{at(-0.5)}' "
            "FROM UNNEST(GENERATE_ARRAY(1, 150)) AS id"
        )
    estate.publish(database, Asset("demo.d.t", "table"))
    client = make_client(**ON, NISTOR_BIGQUERY_ENDPOINT=emulator, ROW_TRACE_BQ_PROBES_ENABLED="1")

    preview = fetch(client, "lineage/row_preview", node_id="demo.d.t")
    assert (len(preview["rows"]), preview["omitted_columns"]) == (100, ["email", "home"])
    assert "secret" not in str(preview)
    first = preview["rows"][0]
    assert first == first | {"id": 1, "item": {"sku": "s1"}, "raw": "YQ==", "day": "2026-01-02"}
    assert float(first["price"]) == 1.5

    send(client, load("j", 0, "demo.d.t"))
    for column, value in (("id", "7"), ("item.sku", "s7"), ("day", "2026-01-08")):
        asked = {"node_id": "demo.d.t", "key_column": column, "key_value": value}
        match = fetch(client, "lineage/row_journey", **asked)["match"]
        assert (match["write"]["job_id"], match["confidence"]) == ("j", "medium")
    assert not fetch(client, "lineage/row_trace", **asked | {"key_value": "2020-01-01"})["row"][
        "found"
    ]
