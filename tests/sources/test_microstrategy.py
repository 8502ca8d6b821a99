import pytest
from hypothesis import given
from hypothesis import strategies as st

from nistor.errors import SourceError
from nistor.model import Asset, Report
from nistor.sources.microstrategy.sql_view import as_script
from tests.sources import fakes
from tests.sources.loopback import Reply
from tests.sources.reading import by_id

PREFIX = f"mstr:{fakes.MSTR_PROJECT}:"

SAVED_VIEW = """Report:\t\tSales by region
Number of Rows Returned:\t4

Tables Accessed:
orders

SQL Statements:

Pass0 - \t[Warehouse]
\tQuery Pass Start Time:\t\t1/2/2026 9:00:00 AM
\tQuery Execution:\t0:00:01.00
\tcreate table `shop.tmp.T4K2MD000` as
select\ta11.region  region,
\tsum(a11.total)  WJXBFS1
from\torders\ta11
group by\ta11.region

Pass1 - \tQuery Pass Start Time:\t\t1/2/2026 9:00:01 AM
\tRows selected: 4
\tselect\tpa11.region  region,
\tpa11.WJXBFS1  WJXBFS1
from\tshop.tmp.T4K2MD000\tpa11

Pass2 - \tQuery Pass Start Time:\t\t1/2/2026 9:00:02 AM
\t[Populate Report Data]

Pass3 - \tQuery Pass Start Time:\t\t1/2/2026 9:00:02 AM
\tdrop table shop.tmp.T4K2MD000

[Analytical engine calculation steps:
\t1.  Calculate metric: <Share>
select [Region]@[ID]
from Sales to Ex0_tempcube0
\t2.  Perform cross-tabbing
]
"""

PASSES = [
    "select a,\n\n  b\nfrom t",
    "select a from t\nunion all\n\nselect a from u",
    "with x as (\nselect 1 a\n)\n\nselect a from x",
    "insert into kept\n\nselect a from t where b = '('",
    "insert into kept (a)\nvalues (1)",
    "update kept\nset a = 1 where true",
    "select\n[a, b] c\nfrom (\n\nselect a, b from t)",
]


def statements(script):
    return [" ".join(text.split()) for text in script.split("\n;") if text]


@pytest.fixture
def service(server):
    return fakes.MicroStrategy(server)


@pytest.fixture
def read(service, remote):
    return lambda **more: remote("microstrategy", default_dataset="marts", **more).read(None)


def test_a_saved_view_becomes_a_script_with_temp_tables():
    assert statements(as_script(SAVED_VIEW.replace("\n", "\r\n"))) == [
        "CREATE OR REPLACE TEMP TABLE `T4K2MD000` as select a11.region region, "
        "sum(a11.total) WJXBFS1 from orders a11 group by a11.region",
        "select pa11.region region, pa11.WJXBFS1 WJXBFS1 from `T4K2MD000` pa11",
    ]


@given(
    st.lists(st.sampled_from(PASSES), max_size=6),
    st.sampled_from(["\n", "\n\n", ";\n", "\nPass1 - \n"]),
)
def test_passes_come_apart_however_they_are_joined(passes, separator):
    assert statements(as_script(separator.join(passes))) == [" ".join(p.split()) for p in passes]


def test_a_created_table_is_temporary_whatever_its_name():
    text = (
        "SET x = 1\n\ncreate volatile table sales (a int64)\n\n"
        "select a, 'sales' from sales\nwith parameters:\n\t7"
    )
    assert statements(as_script(text)) == [
        "CREATE OR REPLACE TEMP TABLE `sales` (a int64)",
        "select a, 'sales' from `sales`",
    ]


def test_a_datamart_leaves_its_table_behind():
    text = "create table z as select 1 a\n\ncreate table d.mart as select a from z\n\ndrop table z"
    assert (
        statements(as_script(text, datamart=True))[1] == "create table d.mart as select a from `z`"
    )


def test_a_pass_that_is_cut_short_costs_only_itself():
    assert len(statements(as_script("select sum(a from t\n\ninsert into u select 1"))) == 2


def test_objects_are_typed_and_linked(read, service):
    report = read()
    assert {a.id.removeprefix(PREFIX): (a.type, a.upstream) for a in report.assets} == {
        "CUBE": ("cube", ()),
        "GRID": ("report", ()),
        "ONCUBE": ("report", (f"{PREFIX}CUBE",)),
        "BOARD": ("dashboard", (f"{PREFIX}CUBE",)),
        "DOC": ("document", (f"{PREFIX}GRID",)),
    }
    grid = by_id(report.scripts)[f"{PREFIX}GRID"]
    assert (grid.default_project, grid.default_dataset, grid.owners) == ("shop", "marts", ("Ada",))
    assert [r.query for r in service.server.seen("instances$")] == [
        {"executionStage": "resolve_prompts"}
    ]
    assert not service.sessions


def test_a_prompted_report_falls_back_on_the_tables_behind_it(read, service):
    del service.sql["GRID"]
    service.uses["GRID", "53"] = [{"id": name, "name": name} for name in "abc"]
    script = by_id(read().scripts)[f"{PREFIX}GRID"]
    assert script.depends_on == ("shop.marts.a", "shop.marts.b", "shop.marts.c")
    assert "prompts" in script.problems[0].message


def test_an_embedded_dataset_is_a_blind_spot(read, service):
    service.datasets["BOARD"].append("INSIDE")
    assert by_id(read().scripts)[f"{PREFIX}INSIDE"].problems


def test_one_object_that_is_refused_costs_only_itself(read, service):
    service.server.fail("cubes/CUBE", 403)
    report = read()
    assert (len(report.assets), report.unread) == (4, (f"{PREFIX}CUBE",))


def test_a_project_that_is_no_longer_shown_retires_nothing(service, remote):
    previous = Report((Asset("mstr:F:1", "report", properties={"project": "Finance"}),))
    for projects, unread in (([], ("mstr:F:",)), (["Finance"], ("mstr:F:",)), (["Shop"], ())):
        assert remote("microstrategy", projects=projects).read(previous).unread == unread


def test_a_wrong_password_is_tried_once_and_never_shown(read, service, monkeypatch):
    monkeypatch.setenv("MICROSTRATEGY_PASSWORD", "hunter2")
    with pytest.raises(SourceError, match=r"refused the login: HTTP 401$"):
        read()
    assert len(service.server.requests) == 1


@pytest.mark.parametrize(
    ("status", "kept", "unread"),
    [(200, True, ()), (403, False, (f"{PREFIX}CUBE",)), (404, False, ())],
)
def test_an_object_that_the_index_drops_goes_only_on_a_404(service, remote, status, kept, unread):
    source = remote("microstrategy")
    first, cube = source.read(None), service.objects.pop(0)
    service.server.route("GET /api/objects/CUBE", lambda _: Reply(status, cube))
    if status == 404:
        service.datasets["BOARD"].clear()
    second = source.read(first)
    assert (f"{PREFIX}CUBE" in by_id(second.scripts), second.unread) == (kept, unread)


def test_a_search_that_ends_early_retires_no_edge(read, service):
    service.server.fail("GET /api/metadataSearches", Reply(200, []))
    assert read().unread == (f"{PREFIX}ONCUBE",)


@pytest.mark.parametrize(
    "body",
    [
        {"code": "ERR001", "iServerCode": -2147072488},
        {"iServerCode": "-2147072488"},
        {"errors": [{"code": "-2147072488"}]},
    ],
)
def test_an_unpublished_cube_is_kept_with_a_gap_and_asked_for_once(server, remote, body):
    service = fakes.MicroStrategy(server)
    server.fail("cubes/CUBE", Reply(500, body))
    report = remote("microstrategy").read(None)
    assert (by_id(report.assets).keys(), report.unread) == (service.expected, ())
    assert "not published" in by_id(report.scripts)[f"{PREFIX}CUBE"].problems[0].message
    assert len(server.seen("v2/cubes/CUBE")) == 1


@pytest.mark.parametrize("still_listed", [True, False])
@pytest.mark.parametrize(
    ("reply", "unread"),
    [
        (Reply(500, {"iServerCode": -2147216373}), ()),
        (Reply(500, {"iServerCode": -2147214568}), (f"{PREFIX}GRID",)),
        (Reply(404, {"code": "ERR004", "message": "HTTP 404 Not Found"}), (f"{PREFIX}GRID",)),
        (Reply(503), (f"{PREFIX}GRID",)),
    ],
)
def test_only_a_deleted_object_is_retired_and_none_costs_its_project(
    server, remote, reply, unread, still_listed
):
    service = fakes.MicroStrategy(server)
    service.datasets["DOC"] = []
    source = remote("microstrategy", retry_for=0.1)
    before = source.read(None)
    service.objects[:] = [o for o in service.objects if still_listed or o["id"] != "GRID"]
    server.fail("/GRID", reply)
    report = source.read(before)
    assert by_id(report.assets).keys() == service.expected - {f"{PREFIX}GRID"}
    assert report.unread == unread


def test_a_timeout_within_the_server_is_retried(server, remote):
    fakes.MicroStrategy(server)
    server.fail("cubes/CUBE", Reply(500, {"iServerCode": -2147206497}), times=1)
    assert remote("microstrategy").read(None).problems == ()


def test_a_bad_object_in_the_list_costs_only_itself(server, remote):
    service = fakes.MicroStrategy(server)
    service.objects[2]["owner"] = "Ada"
    report = remote("microstrategy").read(None)
    assert by_id(report.assets).keys() == service.expected - {f"{PREFIX}GRID"}
    assert report.unread == (f"{PREFIX}GRID",)
    assert "object Grid could not be read" in report.problems[0].message
