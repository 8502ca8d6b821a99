"""Tabs, history, readers, unused, runs, search and traces, on the demo."""

import shutil
from datetime import UTC, datetime, timedelta

import pytest

from nistor.demo import SHOP
from tests.history.test_changes import ALIASED, FILTERED, MID, commit, git
from tests.support.estate import compile_folder

pytestmark = pytest.mark.tools

ORDERS = "/nodes/shop.staging.orders"
VIEW = "CREATE VIEW hub.renamed AS SELECT {} FROM raw.products"


@pytest.fixture(scope="module")
def workspace(shop, shared_database, tmp_path_factory):
    """The demo after two more compiles, which add a view and then edit it."""
    root = shutil.copytree(SHOP, tmp_path_factory.mktemp("edited") / "shop")
    for column in ("sku", "title"):
        (root / "sql/catalogue_feed.sql").write_text(VIEW.format(column))
        compile_folder(shared_database, root, switch_workspace=True)
    return root


def open_tab(page, name):
    page.get_by_label("Views of this asset").get_by_role("link", name=name).click()


@pytest.mark.parametrize("column", ["customer.address.postcode", "customer.address"])
def test_the_chosen_column_is_kept_between_tabs(visit, expect, column):
    page = visit("/nodes/shop.raw.orders?column_name=" + column)
    for tab in ("Blast Radius", "Readers", "History"):
        open_tab(page, tab)
        expect(page.get_by_label("Field", exact=True)).to_have_value(column)
    open_tab(page, "Columns")
    expect(page.locator("tr[aria-current]").first).to_contain_text(column)
    open_tab(page, "Details")
    open_tab(page, "Lineage")
    expect(page.get_by_label("The chosen column")).to_contain_text(column)


def test_a_column_that_was_clicked_in_the_graph_is_kept(visit, expect):
    page = visit(ORDERS)
    page.get_by_label("Follow postcode of shop.staging.orders").click()
    expect(page.get_by_label("The chosen column")).to_be_visible()
    open_tab(page, "Readers")
    expect(page.get_by_label("Field", exact=True)).to_have_value("postcode")


def test_a_column_of_another_asset_does_not_filter_this_assets_tabs(visit, expect):
    page = visit(f"{ORDERS}?column_name=order_id&column_of=shop.raw.orders")
    open_tab(page, "Readers")
    expect(page.get_by_label("Field", exact=True)).to_be_empty()
    page.go_back()
    expect(page.get_by_label("The chosen column")).to_contain_text("raw.orders")


@pytest.mark.parametrize(
    "path",
    [
        "shop.raw.orders?column_name=customer.address.postcode&max_depth=20",
        "shop.marts.daily_revenue?column_name=revenue",
    ],
)
def test_a_trace_opens_with_both_ends_in_view(visit, page, path):
    page.set_viewport_size({"width": 1280, "height": 800})
    visit(f"/nodes/{path}")
    frame = page.locator(".graph").bounding_box()
    boxes = [card.bounding_box() for card in page.locator("[data-card].lit").all()]
    assert len(boxes) > 3
    for start, size in (("x", "width"), ("y", "height")):
        assert min(box[start] for box in boxes) >= frame[start]
        assert max(box[start] + box[size] for box in boxes) <= frame[start] + frame[size]


def test_readers_lists_the_assets_that_use_a_field(visit, expect):
    page = visit("/nodes/shop.marts.daily_revenue?tab=readers&column_name=revenue")
    expect(page.get_by_role("link", name="dashboard:revenue")).to_be_visible()
    expect(page.locator("h2 .count").first).not_to_have_text("0")
    visit("/nodes/shop.marts.sales_by_postcode?tab=readers&column_name=postcode")
    expect(page.get_by_role("row").filter(has_text="castor")).to_contain_text("perhaps more")


def test_unused_matches_a_dataset_and_reports_a_prefix_with_no_match(visit, expect):
    page = visit("/unused?show=columns")
    for prefix, expected in (("marts", "shop.marts."), ("nowhere", "No table matches")):
        page.get_by_label("Names that start with").fill(prefix)
        page.keyboard.press("Enter")
        page.wait_for_url(f"**prefix={prefix}")
        expect(page.locator("main")).to_contain_text(expected)
        expect(page.locator("main")).not_to_contain_text("shop.raw.")


def test_search_finds_a_view_by_its_file_name(workspace, visit, expect):
    page = visit("/?q=catalogue_feed.sql")
    expect(page.get_by_role("link", name="renamed", exact=True)).to_be_visible()


def test_a_change_links_to_the_state_before_it(workspace, visit, expect):
    page = visit("/nodes/shop.hub.renamed?tab=history")
    page.get_by_role("link", name="Before this change").first.click()
    expect(page.locator("main")).to_contain_text(VIEW.format("sku"))
    open_tab(page, "History")
    expect(page.locator("table.history")).to_contain_text("added")
    expect(page.locator("table.history")).not_to_contain_text("title")
    page.goto(page.url.replace("hub.renamed", "raw.products").replace("history", "readers"))
    expect(page.get_by_role("row").filter(has_text="hub.renamed")).to_contain_text("sku")


def test_an_invalid_as_of_can_be_corrected(workspace, visit, expect):
    tomorrow = f"{datetime.now(UTC) + timedelta(1):%Y-%m-%d}"
    causes = {"soon": "is not a time", tomorrow: "in the future", "2020-01-01": "history begins"}
    for as_of, cause in causes.items():
        page = visit(f"/nodes/shop.hub.renamed?tab=columns&as_of={as_of}")
        expect(page.get_by_role("alert")).to_contain_text(cause)
    page.get_by_role("link", name="Go to the earliest time").click()
    expect(page.get_by_role("alert")).to_contain_text("It did not exist at")
    expect(page.get_by_label("As of")).not_to_be_empty()
    page.get_by_role("link", name="Back to today").click()
    expect(page.get_by_role("link", name="title", exact=True)).to_be_visible()


def test_runs_follows_a_compile(workspace, visit, press, expect, shared_database):
    page = visit("/runs")
    press("Compile now", "is queued")
    expect(page.locator("#runs")).to_contain_text("waiting for the compiler")
    run = compile_folder(shared_database, workspace)
    expect(page.get_by_role("row").filter(has_text=f"Run {run.id}")).to_contain_text("No change")
    expect(page.locator("#runs")).not_to_contain_text("waiting")


def test_history_names_the_commit_that_added_a_filter(visit, expect, shared_database, tmp_path):
    root = shutil.copytree(SHOP, tmp_path / "shop")
    (root / "sql/raw.sql").write_text("CREATE TABLE p.d.raw (a INT64, b INT64, c INT64)")
    git(root, "init")
    git(root, "add", ".")
    commit(root / "sql", MID, "Ana")
    compile_folder(shared_database, root, switch_workspace=True)
    filter_commit = commit(root / "sql", FILTERED, "Bo")
    commit(root / "sql", ALIASED, "Cy")
    compile_folder(shared_database, root)
    page = visit("/nodes/p.d.mid?tab=history")
    row = page.get_by_role("row").filter(has_text="rows changed")
    expect(row.locator("p[title]")).to_have_text([f"{filter_commit[:8]} Bo: By Bo"])
