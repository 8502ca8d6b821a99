import pytest

from nistor.errors import SourceError
from nistor.model import ForeignKey, Output
from nistor.sources.bigquery import BigQueryConfig
from nistor.sources.common import google_cloud
from tests.sources import fakes
from tests.sources.fakes import table, view
from tests.sources.loopback import error
from tests.sources.reading import by_id

TAG = "projects/p/locations/eu/taxonomies/1/policyTags/2"
INT = {"typeKind": "INT64"}


@pytest.fixture
def service(server):
    return fakes.BigQuery(server)


@pytest.fixture
def read(service, remote):
    return lambda previous=None, **more: remote("bigquery", **more).read(previous)


def datasets(report):
    return {asset.id.rpartition(".")[0] for asset in report.assets}


def test_a_table_comes_with_its_keys_tags_and_owners(service, read):
    sku = {"name": "sku", "type": "STRING", "policyTags": {"names": [TAG]}}
    key = {
        "referencedTable": {"projectId": "shop", "datasetId": "raw", "tableId": "b"},
        "columnReferences": [{"referencingColumn": "id", "referencedColumn": "x"}],
    }
    fields = [
        {"name": "id", "type": "INTEGER"},
        {"name": "items", "type": "RECORD", "mode": "REPEATED", "fields": [sku]},
    ]
    service.labels["shop.raw"] = {"team": "ingestion"}
    service.datasets["shop.raw"]["a"] = table(
        schema={"fields": fields},
        tableConstraints={"primaryKey": {"columns": ["id"]}, "foreignKeys": [key]},
        labels={"owner": "ada"},
        streamingBuffer={},
    )
    assets = by_id(read().assets)
    found = assets["shop.raw.a"]
    assert [c.dtype.replace("`", "") for c in found.columns] == [
        "INT64",
        "ARRAY<STRUCT<sku STRING>>",
    ]
    assert (found.primary_key, found.foreign_keys) == (
        ("id",),
        (ForeignKey("id", "shop.raw.b", "x"),),
    )
    assert found.access.project == "shop"
    assert found.access.endpoint.startswith("http://127.0.0.1:")
    assert (found.policy_tags, found.streamed) == ({"items[].sku": (TAG,)}, True)
    assert (found.owners, assets["shop.raw.b"].owners) == (("ada",), ("ingestion",))


def test_shards_fold_into_the_schema_of_the_last_created(service, read):
    service.datasets["shop.tmp"] = {
        "events_20260101": table("refilled", creationTime="3000"),
        "events_20260102": table("old", creationTime="2000"),
        "report_20260101": view("SELECT 1 AS x", "x"),
    }
    assets = by_id(read(include=["tmp"]).assets)
    assert set(assets) == {"shop.tmp.events_*", "shop.tmp.report_20260101"}
    assert assets["shop.tmp.events_*"].columns[0].name == "refilled"
    assert len(service.server.seen("tables/events")) == 1


def test_views_are_scripts_and_a_legacy_view_keeps_its_tables(service, read):
    service.datasets["shop.marts"] = {
        "m": table(
            "x", type="MATERIALIZED_VIEW", materializedView={"query": "SELECT x FROM raw.a"}
        ),
        "old": view("SELECT x FROM [other:raw.a] JOIN raw.b ON 1 = 1", "x", useLegacySql=True),
    }
    materialized, legacy = read().scripts
    assert materialized.outputs == (Output("shop.marts.m", "materialized_view"),)
    assert (legacy.problems[0].code, legacy.depends_on) == (
        "unsupported",
        ("other.raw.a", "shop.raw.b"),
    )


def test_routines_become_the_statements_that_create_them(service, read):
    one = [{"name": "n", "dataType": {"typeKind": "ARRAY", "arrayElementType": INT}}]
    service.routines["shop.raw"] = {
        "f": {
            "routineType": "SCALAR_FUNCTION",
            "arguments": one,
            "definitionBody": "n[0] -- first",
        },
        "j": {"routineType": "SCALAR_FUNCTION", "language": "JAVASCRIPT", "returnType": INT},
        "t": {"routineType": "TABLE_VALUED_FUNCTION", "definitionBody": "SELECT x FROM raw.a"},
        "p": {
            "routineType": "PROCEDURE",
            "arguments": [{"name": "n", "mode": "OUT", "dataType": INT}],
            "definitionBody": "BEGIN SET n = 1; END",
        },
    }
    assert [routine.sql for routine in read().routines] == [
        "CREATE FUNCTION `shop.raw.f`(`n` ARRAY<INT64>) AS (\nn[0] -- first\n)",
        "CREATE FUNCTION `shop.raw.j`() RETURNS INT64 LANGUAGE js AS 'opaque'",
        "CREATE TABLE FUNCTION `shop.raw.t`() AS (\nSELECT x FROM raw.a\n)",
        "CREATE PROCEDURE `shop.raw.p`(OUT `n` INT64)\nBEGIN SET n = 1; END",
    ]


def test_patterns_choose_among_the_datasets_of_several_projects(service, read):
    service.datasets |= {"lab.raw": {"t": table("x")}, "lab.marts": {"t": table("x")}}
    report = read(projects=["shop", "lab"], include=["raw", "shop.*"], exclude=["t?p"])
    assert datasets(report) == {"shop.raw", "shop.marts", "lab.raw"}


def test_one_project_that_fails_costs_only_itself(service, read):
    service.server.fail("projects/lab/", 403)
    report = read(projects=["shop", "lab"])
    assert (len(report.assets), report.unread) == (5, ("lab.",))


def test_a_dataset_that_is_no_longer_listed_stays_until_it_is_known_to_be_gone(service, read):
    first = read()
    service.forbidden.add("shop.raw")
    hidden = read(first)
    assert (hidden.unread, hidden.problems[0].code) == (("shop.raw.",), "stale_dataset")
    assert read(first, deleted=["raw"]).unread == read(first, exclude=["raw"]).unread == ()
    service.forbidden.clear()
    del service.datasets["shop.raw"]
    assert read(first).unread == ()


def test_a_table_that_vanishes_is_gone_and_one_that_is_refused_is_unread(service, read):
    service.server.fail("tables/a$", 404)
    service.server.fail("tables/b$", 403)
    report = read(include=["raw"])
    assert ([asset.id for asset in report.assets], report.unread) == (
        ["shop.raw.c"],
        ("shop.raw.b",),
    )


def test_a_rate_limit_that_comes_as_403_is_retried(service, read):
    service.server.fail("tables/a$", error(403, "rateLimitExceeded"), times=1)
    assert read().unread == ()


def test_an_outage_is_not_waited_out_table_by_table(service, read):
    service.datasets = {"shop.raw": {f"t{n}": table("x") for n in range(40)}}
    service.server.fail("tables/", 503)
    assert len(read(retry_for=0.01, concurrency=2).unread) == 40
    assert len({request.path for request in service.server.seen("tables/")}) <= 12


def test_a_key_pasted_in_place_of_its_path_is_not_shown(monkeypatch):
    monkeypatch.setenv("KEY", '{"private_key": "secret"}')
    with pytest.raises(SourceError, match=r"^no Google credentials; point KEY at a key file$"):
        google_cloud.credentials_for(BigQueryConfig(credentials_env="KEY"))


@pytest.mark.parametrize(
    "change",
    [
        {"schema": {"fields": [{"type": "STRING"}]}},
        {"tableConstraints": {"foreignKeys": [{}]}},
        {"description": 7},
        {"description": "\ud800"},
    ],
)
def test_a_bad_table_or_routine_costs_only_itself(service, read, change):
    service.datasets["shop.raw"]["b"] |= change
    service.routines["shop.raw"] = {"f": {"arguments": ["x"]}}
    report = read()
    assert by_id(report.assets).keys() == service.expected - {"shop.raw.b"}
    assert report.unread == ("shop.raw.b", "shop.raw.f")
    assert report.problems[0].message.startswith("shop.raw.b could not be read")


def test_a_hidden_dataset_is_read_unless_bigquery_generated_it(service, read):
    service.datasets = {name: {"t": table("x")} for name in ("shop._work", "shop._" + "3f" * 20)}
    assert datasets(read()) == {"shop._work"}
