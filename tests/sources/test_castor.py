import pytest

from nistor.errors import SourceError
from tests.sources import fakes
from tests.sources.loopback import Reply
from tests.sources.reading import read_all

TABLES = [{"id": "t", "name": "orders", "schema": {"name": "marts", "database": {"name": "shop"}}}]


@pytest.fixture
def read(write):
    config = '[[sources]]\nkind = "castor"\npath = "saved.json"'
    return lambda export: read_all(write({"nistor.toml": config, "saved.json": export}))


def test_a_table_reaches_a_dashboard_through_its_tile_as_a_suggestion_only(read):
    links = [
        {"parentTableId": "t", "childDashboardId": "tile"},
        {"parentDashboardId": "tile", "childDashboardId": "board"},
        {"parentDashboardId": "board", "childDashboardId": "tile"},
    ]
    boards = [{"id": "tile", "type": "TILE"}, {"id": "board", "type": "DASHBOARD"}]
    (asset,) = read({"lineages": links, "tables": TABLES, "dashboards": boards}).assets
    assert (asset.id, asset.upstream, asset.suggested_upstream) == (
        "castor:board",
        (),
        ("shop.marts.orders",),
    )


def test_a_library_link_identifies_the_microstrategy_object(read):
    url = f"https://bi.example/MicroStrategyLibrary/app/{'A' * 32}/{'B' * 32}/K53--K46"
    answer = {
        "getLineages": {
            "data": [{"parentTableId": key, "childDashboardId": "d"} for key in ("t", "hidden")]
        },
        "getTables": {"data": TABLES},
        "getDashboards": {"data": [{"id": "d", "url": url}]},
    }
    report = read({"data": answer})
    assert [asset.id for asset in report.assets] == [f"mstr:{'A' * 32}:{'B' * 32}"]
    assert report.problems[0].message.startswith("1 of Castor's links")


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({"errors": [{"message": "no secret-castor_token"}]}, r"getLineages: no \.\.\.$"),
        ({"data": {"getLineages": {"totalCount": 9, "data": [{"id": "a"}]}}}, "gave 1 of 9 rows"),
    ],
)
def test_a_bad_answer_with_status_200_fails_the_source(server, remote, body, message):
    server.fail("POST", Reply(200, body))
    with pytest.raises(SourceError, match=message):
        remote("castor").read(None)


def test_a_missing_token_is_named_before_any_request(server, remote):
    fakes.Castor(server)
    with pytest.raises(SourceError, match="NO_SUCH_TOKEN is not set"):
        remote("castor", token_env="NO_SUCH_TOKEN").read(None)
    assert not server.requests


def test_a_saved_answer_with_one_page_of_several_is_refused(read):
    with pytest.raises(SourceError, match="getTables holds 1 of 700 rows"):
        read({"data": {"getTables": {"totalCount": 700, "data": TABLES}}})


@pytest.mark.parametrize(
    ("rows", "change"),
    [
        ("getDashboards", {"url": 7}),
        ("getDashboards", {"name": "\ud800"}),
        ("getTables", {"schema": None}),
    ],
)
def test_a_bad_row_costs_only_itself(server, remote, rows, change):
    fakes.Castor(server).rows[rows][1] |= change
    report = remote("castor").read(None)
    assert ([asset.id for asset in report.assets], report.unread) == (
        ["castor:a", "castor:c"],
        ("",),
    )
    assert "could not be read" in report.problems[0].message
