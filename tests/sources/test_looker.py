import json

import pytest

from nistor.sources.load import load_workspace
from tests.check.support import outcome, states
from tests.check.test_lookml import BASE, USERS
from tests.sources import fakes
from tests.sources.fakes import looker_query
from tests.sources.reading import by_id
from tests.support import estate

BOARD, LOOK = "looker:dashboard:1", "looker:look:7"


@pytest.fixture
def service(server):
    return fakes.Looker(server)


@pytest.fixture
def root(service, remote, write):
    remote("looker")
    folder = write(BASE)
    return write({"nistor.toml": "discover = true\n" + (folder / "nistor.toml").read_text()})


@pytest.fixture
def read(root):
    def read_looker(previous=None):
        return next(s for s in load_workspace(root).sources if s.kind == "looker").read(previous)

    return read_looker


def used(report, node):
    fields = by_id(report.scripts)[node].fields
    return {(f.tile, use.field) for f in fields for use in f.uses if "view" in use.asset}


def test_every_kind_of_tile_leads_to_its_fields(service, read):
    custom = json.dumps([{"dimension": "c", "expression": '${orders.status} = "Bo"'}])
    listen = [{"view": "orders", "listen": [{"field": "orders.made_date"}]}]
    maker = {"query": looker_query("c", dynamic_fields=custom), "filterables": listen}
    service.queries = {"m": {"source_queries": [{"query_id": "q"}]}, "q": looker_query("lines.sku")}
    service.dashboards["1"]["dashboard_elements"] = [
        {"title": "Own", "query": looker_query("orders.revenue", filters={"orders.id": "Bo"})},
        {"title": "Made", "result_maker": maker},
        {"title": "Merged", "merge_result_id": "m"},
        {"title": "Linked", "look_id": "7"},
        {"title": "Text", "type": "text"},
    ]
    report = read()
    assert used(report, BOARD) == {
        *(("Own", field) for field in ("revenue", "id")),
        *(("Made", field) for field in ("status", "made_date")),
        ("Merged", "sku"),
        ("Linked", "city"),
    }
    asset = by_id(report.assets)[BOARD]
    assert (asset.owners, asset.url) == (("Ada",), f"{service.server.url}/dashboards/1")
    assert 'Bo"' not in repr(report).replace("\\", "")


def test_only_what_changed_is_fetched_again(service, read):
    service.dashboards["1"]["dashboard_elements"] = [{"title": "Linked", "look_id": "7"}]
    first = read()
    service.server.requests.clear()
    assert read(first) is first
    service.looks["7"] |= {"updated_at": "2026-01-03T09:00:00.000+00:00"}
    service.looks["7"]["query"] = looker_query("orders.status")
    assert used(read(first), BOARD) == {("Linked", "status")}
    assert [r.path for r in service.server.seen(r"s/\d")] == ["/api/4.0/looks/7"]


@pytest.mark.parametrize(
    "tile",
    [{"query": looker_query("a.b", model="other")}, {"result_maker": {"sql_query_id": "s"}}],
    ids=["another model", "SQL Runner"],
)
def test_a_tile_that_cannot_be_followed_is_a_gap(service, read, tile):
    service.dashboards["1"]["dashboard_elements"] = [tile | {"title": "Odd"}]
    (field,) = by_id(read().scripts)[BOARD].fields
    assert [flaw.code for flaw in field.flaws] == ["unsupported"]


def test_a_dashboard_that_is_refused_costs_only_itself(service, read):
    service.server.fail("dashboards/1", 403)
    report = read()
    assert (by_id(report.assets).keys(), report.unread) == (service.expected - {BOARD}, (BOARD,))


@pytest.mark.parametrize("text", [USERS.replace("dimension: city {}", ""), None])
def test_removing_a_field_fails_a_look_that_only_the_server_knows(
    root, database, live_server, tmp_path_factory, text
):
    estate.compile_folder(database, root)
    folders = states(tmp_path_factory.mktemp("change"), BASE, {"views/users.view.lkml": text})
    status, verdicts = outcome(
        *folders, "--server", live_server.url, NISTOR_TOKEN=live_server.token
    )
    assert (status, verdicts[LOOK]) == (1, "fails")
    assert BOARD not in verdicts
