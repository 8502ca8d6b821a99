"""Google's client talks to a loopback server that plays BigQuery."""

import pytest

from nistor.model import Access, Asset, Column
from tests.ledger.entries import ON, load, send
from tests.sources.loopback import error, serving
from tests.support import estate
from tests.support.operations import fetch

TAG = {"policyTags": {"names": ["projects/p/locations/eu/taxonomies/1/policyTags/2"]}}
SECRET = {"name": "zip", "type": "STRING"} | TAG
FIELDS = [
    {"name": "email", "type": "STRING"} | TAG,
    {"name": "id", "type": "INTEGER"},
    {
        "name": "home",
        "type": "RECORD",
        "fields": [{"name": "at", "type": "RECORD", "fields": [SECRET]}],
    },
    {"name": "masked", "type": "STRING", "dataPolicies": [{"name": "projects/p/dataPolicies/1"}]},
    {"name": "listed", "type": "STRING", "dataPolicyList": {"dataPolicies": [{"name": "1"}]}},
    {"name": "declared", "type": "STRING"},
    {"name": "code", "type": "STRING"},
    {"name": "SYS_LOAD_ID", "type": "STRING"},
    {"name": "SYS_ROW_KEY_HASH", "type": "STRING"} | TAG,
]
ROW = {"id": "7", "code": "c", "SYS_LOAD_ID": "job7"}
LOOKUP = {"node_id": "p.d.t", "key_column": "ID", "key_value": "7"}


@pytest.fixture
def bigquery(database):
    columns = (Column("id", "INT64"), Column("declared", "STRING"))
    estate.publish(
        database,
        Asset("p.d.t", "table", columns=columns, policy_tags={"declared": ("personal",)}),
        view="CREATE VIEW p.d.v AS SELECT id FROM p.d.t",
    )
    with serving() as service:
        reference = {"projectId": "p", "datasetId": "d", "tableId": "t"}
        service.table = {"tableReference": reference, "type": "TABLE", "numRows": "500"}
        service.table["schema"] = {"fields": FIELDS}
        service.estimate = {"totalBytesProcessed": "1000"}
        service.matches = 1

        def rows(request):
            asked = request.query["selectedFields"].split(",")
            cells = [{"v": ROW.get(f["name"], "secret")} for f in FIELDS if f["name"] in asked]
            return {"rows": [{"f": cells}] * int(request.query["maxResults"])}

        def dry_run(request):
            assert request.json["configuration"]["dryRun"]
            done = {"status": {"state": "DONE"}, "statistics": {"query": service.estimate}}
            return request.json | done

        def answer(_):
            return {
                "jobComplete": True,
                "totalRows": str(service.matches),
                "schema": {"fields": [{"name": "SYS_LOAD_ID", "type": "STRING"}]},
                "rows": [{"f": [{"v": "job7"}]}] * service.matches,
            }

        service.route("GET .*/tables/t", lambda _: service.table)
        service.route("GET .*/tables/t/data", rows)
        service.route("POST .*/jobs", dry_run)
        service.route("POST .*/queries", answer)
        yield service


@pytest.fixture
def client(make_client, bigquery):
    probes = {"ROW_TRACE_BQ_PROBES_ENABLED": "true"}
    return make_client(**ON, **probes, NISTOR_BIGQUERY_ENDPOINT=bigquery.url)


def refusal(client, route, **parameters):
    response = client.get(f"/api/v1/lineage/{route}", params={"node_id": "p.d.t"} | parameters)
    return response.status_code, response.json().get("detail")


def test_a_preview_has_100_rows_no_guarded_column_and_runs_no_job(client, bigquery):
    found = fetch(client, "lineage/row_preview", node_id="p.d.t")
    assert found["rows"] == [{"id": 7, "code": "c", "SYS_LOAD_ID": "job7"}] * 100
    assert found["omitted_columns"] == [f["name"] for f in FIELDS if f["name"] not in ROW]
    assert (found["truncated"], bigquery.seen("POST")) == (True, [])
    assert refusal(client, "row_preview", limit=101)[0] == 400


def test_with_every_column_tagged_no_row_is_asked_for(client, bigquery):
    bigquery.table["schema"] = {"fields": FIELDS[:1]}
    assert fetch(client, "lineage/row_preview", node_id="p.d.t")["rows"] == []
    assert bigquery.seen("/data$") == []


def test_cells_that_cannot_be_named_for_sure_are_not_shown(client, bigquery):
    def tagged_meanwhile(request):
        bigquery.table["schema"] = {"fields": [field | TAG for field in FIELDS]}
        return {"rows": [{"f": [{"v": "1"}] * 3}]}

    bigquery.route("GET .*/data", lambda _: {"rows": [{"f": [{"v": "1"}] * len(FIELDS)}]})
    assert refusal(client, "row_preview")[0] == 503
    bigquery.route("GET .*/data", tagged_meanwhile)
    assert refusal(client, "row_preview")[0] == 503


def test_a_view_is_never_read_even_if_the_graph_takes_it_for_a_table(client, bigquery):
    bigquery.table["type"] = "VIEW"
    assert refusal(client, "row_preview", node_id="p.d.v")[0] == 400
    assert refusal(client, "row_preview")[0] == refusal(client, "row_trace", **LOOKUP)[0] == 400
    assert bigquery.seen("POST|/data$") == []


def test_the_lookup_is_off_by_default_and_rows_need_a_connection(make_client, bigquery):
    client = make_client(**ON, NISTOR_BIGQUERY_ENDPOINT=bigquery.url)
    status, detail = refusal(client, "row_trace", **LOOKUP)
    assert (status, "ROW_TRACE_BQ_PROBES_ENABLED" in detail) == (403, True)
    assert "NISTOR_BIGQUERY_PROJECT" in refusal(make_client(**ON), "row_preview")[1]
    assert bigquery.requests == []


def test_the_key_is_a_parameter_and_the_query_is_capped(client, bigquery):
    asked = LOOKUP | {"key_column": "code", "key_value": "O'Neil"}
    row = fetch(client, "lineage/row_trace", **asked)["row"]
    assert row["audit_columns"] == {"SYS_LOAD_ID": "job7"}
    assert (row["omitted_columns"], row["estimated_bytes"]) == (["SYS_ROW_KEY_HASH"], 1000)
    [sent] = [request.json for request in bigquery.seen("/queries")]
    assert sent["query"] == (
        "SELECT `traced`.`SYS_LOAD_ID` FROM `p.d.t` AS `traced` "
        "WHERE `traced`.`code` = @key LIMIT 2"
    )
    assert sent["queryParameters"][0]["parameterValue"] == {"value": "O'Neil"}
    assert sent["maximumBytesBilled"] == str(30 * 10**9)


def test_a_key_that_does_not_fit_the_schema_sends_no_query(client, bigquery):
    cases = [("id` OR", "7", 400), ("id", "x", 400), ("email", "a", 403), ("home.at.zip", "a", 403)]
    for column, value, status in cases:
        assert refusal(client, "row_trace", key_column=column, key_value=value)[0] == status
    assert bigquery.seen("POST") == []


def test_an_estimate_above_the_limit_or_missing_refuses_the_query(client, bigquery):
    limit = 30 * 10**9
    for estimate in (
        {"totalBytesProcessed": str(limit + 1)},
        {"totalBytesProcessed": "0", "totalBytesProcessedAccuracy": "UNKNOWN"},
        {},
    ):
        bigquery.estimate = estimate
        status, detail = refusal(client, "row_trace", **LOOKUP)
        assert (status, "ROW_TRACE_MAX_SCAN_BYTES" in detail) == (409, True)
    assert bigquery.seen("/queries") == []
    bigquery.estimate = {"totalBytesProcessed": str(limit)}
    assert fetch(client, "lineage/row_trace", **LOOKUP)["row"]["found"]


def test_bigquerys_refusals_are_explained(client, bigquery):
    for route, call, fault, status, words in [
        ("row_preview", "/data$", error(403, "accessDenied"), 403, "roles/bigquery.dataViewer"),
        ("row_trace", "/jobs", error(403, "accessDenied"), 403, "roles/bigquery.dataViewer"),
        ("row_trace", "/jobs", error(403, "quotaExceeded"), 503, "quotaExceeded"),
        ("row_trace", "/jobs", error(400, "invalidQuery"), 400, "refused the lookup"),
        ("row_trace", "/queries", error(400, "bytesBilledLimitExceeded"), 409, "MAX_SCAN_BYTES"),
        ("row_preview", "/tables/t", error(404, "notFound"), 404, "has no table"),
    ]:
        bigquery.fail(call, fault, times=1)
        found, detail = refusal(client, route, **LOOKUP)
        assert (found, words in detail) == (status, True), detail


def test_a_journey_starts_from_a_key_that_names_one_row(client, bigquery):
    send(client, load("job7", 0, "t"))
    assert fetch(client, "lineage/row_journey", **LOOKUP)["match"]["write"]["job_id"] == "job7"
    for bigquery.matches, status in ((0, 404), (2, 409)):
        assert refusal(client, "row_journey", **LOOKUP)[0] == status


def test_the_preview_uses_the_connection_that_discovered_the_table(bigquery, database, make_client):
    access = Access("p", bigquery.url, anonymous=True)
    estate.publish(database, Asset("p.d.t", "table", access=access))
    answer = make_client(**ON).get("/api/v1/lineage/row_preview?node_id=p.d.t&limit=1").json()
    assert [row["code"] for row in answer["rows"]] == ["c"]
