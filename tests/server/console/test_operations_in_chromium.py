"""Incidents, rules and the errors of forms, in Chromium."""

import csv
import re
from datetime import UTC, datetime, timedelta

import httpx
import pytest

from tests.support.database import ADMIN_TOKEN

pytestmark = pytest.mark.tools

RAW_ORDERS, FCT_ORDERS = "shop.raw.orders", "shop.marts.fct_orders"
NOT_NULL = {"type": "data_quality_check", "check": "not_null", "column": "order_id"}


@pytest.fixture
def api(server, shop):
    """A client for a second user, who acts while the page is open."""
    headers = {"Authorization": f"Bearer {ADMIN_TOKEN}"}
    with httpx.Client(base_url=f"{server.url}/api/v1", headers=headers, timeout=60) as client:
        yield client


def create_record(api, collection, **fields):
    """Return the path of the new record, which is the same in the API and the console."""
    response = api.post(collection, json=fields).raise_for_status()
    return f"{collection}/{response.json()['id']}"


def create_incident(api, node_id=RAW_ORDERS):
    return create_record(api, "/incidents", title="Doubled", node_ids=[node_id])


def open_edit_form(page):
    page.get_by_text("Edit", exact=True).press("Enter")


def test_an_incident_form_saves_only_edited_fields_and_shows_a_conflict(api, visit, press, expect):
    path = create_incident(api)
    page = visit(path, "operator")
    other_edit = {"description": "Line 1\r\nLine 2", "node_ids": [RAW_ORDERS, FCT_ORDERS]}
    api.patch(path, json=other_edit)
    open_edit_form(page)
    page.get_by_label("Title").fill("Mine")
    press("Save", "is saved")
    assert api.get(path).json().items() >= (other_edit | {"title": "Mine"}).items()

    api.patch(path, json={"title": "Theirs"})
    open_edit_form(page)
    page.get_by_label("Title").fill("Mine again")
    page.get_by_label("Description").fill("")
    press("Save")
    expect(page.get_by_role("alert")).to_contain_text("changed “Title” to “Theirs”. Save again")
    assert api.get(path).json().items() >= (other_edit | {"title": "Theirs"}).items()
    press("Save", "is saved")
    assert api.get(path).json().items() >= {"title": "Mine again", "description": ""}.items()


def test_a_status_button_on_a_stale_page_changes_nothing(api, visit, press, expect):
    path = create_incident(api)
    page = visit(path, "operator")
    api.patch(path, json={"status": "resolved"})
    press("Acknowledge")
    expect(page.get_by_role("alert")).to_contain_text("The incident is resolved")
    assert api.get(path).json()["status"] == "resolved"

    page.reload()
    for status in ("open", "acknowledged"):
        api.patch(path, json={"status": status})
    press("Reopen")
    expect(page.get_by_role("alert")).to_contain_text("changed the status to acknowledged")
    assert api.get(path).json()["status"] == "acknowledged"


def test_the_blast_radius_clears_no_table_until_the_start_time_is_set(api, visit, press, expect):
    path = create_incident(api)
    page = visit(path, "operator")
    page.get_by_role("link", name=RAW_ORDERS, exact=True).first.click()
    expect(page.get_by_text("does not say when the problem began").first).to_be_visible()
    expect(page.get_by_text("no", exact=True)).to_have_count(0)

    visit(path, "operator")
    open_edit_form(page)
    page.get_by_label("Problem began").fill("2999-01-01T09:00")
    press("Save")
    expect(page.get_by_role("alert")).to_contain_text("Problem began (UTC): must not be after")
    began_at = datetime.now(UTC) - timedelta(hours=3)
    page.get_by_label("Problem began").fill(f"{began_at:%Y-%m-%dT%H:%M}")
    press("Save", "is saved")
    page.get_by_role("link", name=RAW_ORDERS, exact=True).first.click()
    row = page.get_by_role("row").filter(has=page.get_by_role("link", name=FCT_ORDERS, exact=True))
    expect(row).to_contain_text("took it in")


def test_whom_to_tell_is_exported_as_it_is_on_screen(api, visit):
    api.put(f"/users/viewer/subscriptions/{FCT_ORDERS}")
    for path in (create_incident(api, FCT_ORDERS), f"/nodes/{FCT_ORDERS}?tab=impact&max_depth=1"):
        page = visit(path, "operator")
        with page.expect_download() as download:
            page.get_by_role("link", name="Export this list").click()
        rows = csv.DictReader(download.value.path().read_text().splitlines())
        names = [row["name"].removeprefix("'") for row in rows if row["type"] == "person"]
        assert names == page.locator("#people summary strong").all_inner_texts()
        assert {"viewer", *api.get(f"/nodes/{FCT_ORDERS}").json()["owners"]} <= set(names)


def test_a_rule_is_read_back_edited_and_deleted(api, visit, press, expect):
    executor = {"type": "data_quality_check", "check": "row_count", "min_rows": 5, "max_rows": 70}
    path = create_record(
        api,
        "/rules",
        name="Row count",
        description="From the API",
        executor=executor,
        targets=[FCT_ORDERS],
        triggers=[RAW_ORDERS],
        cron="0 7 * * *",
        max_attempts=4,
    )
    original = api.get(path).json()
    page = visit("/rules", "operator")
    page.get_by_role("link", name="Row count", exact=True).click()
    for text in ("From the API", "At least 5, at most 70", RAW_ORDERS, "0 7 * * *", "At most 4"):
        expect(page.locator(".properties")).to_contain_text(text)

    other_edit = {"executor": NOT_NULL, "priority": 9}
    api.patch(path, json=other_edit)
    open_edit_form(page)
    page.get_by_label("Schedule").fill("")
    page.get_by_label("Run after a write to").fill("")
    press("Save", "is saved")
    assert api.get(path).json() == original | other_edit | {"cron": None, "triggers": []}

    api.patch(path, json={"executor": NOT_NULL | {"column": "paid"}, "status": "disabled"})
    open_edit_form(page)
    page.locator("[name='executor.check']").select_option("unique")
    press("Save")
    expect(page.get_by_role("alert")).to_contain_text(re.compile("Nothing was saved.*paid"))
    press("Pause Row count")
    expect(page.get_by_role("alert").first).to_contain_text("changed the status to disabled")

    press("Delete the rule", "is deleted")
    assert api.get(path).status_code == 404


def test_only_a_user_who_may_edit_rules_reads_a_webhooks_path(api, visit, expect):
    executor = {"type": "webhook", "url": "http://127.0.0.1/secret-path"}
    path = create_record(api, "/rules", name="Hook", executor=executor, targets=[FCT_ORDERS])
    page = visit(path, "operator")
    open_edit_form(page)
    expect(page.get_by_label("Address")).to_have_value(executor["url"])
    assert "secret-path" not in visit(path, "viewer").content()
    expect(page.locator("main form")).to_have_count(0)


def test_the_rule_form_validates_against_the_graph_and_names_fields_by_label(visit, press, expect):
    page = visit(f"/rules/new?node_id={RAW_ORDERS}", "operator")
    column, check = page.get_by_label("Column", exact=True), page.locator("[name='executor.check']")

    def assert_refused(expected_text):
        press("Create the rule")
        expect(page.get_by_role("alert")).to_contain_text(expected_text)

    page.get_by_label("Name").fill(" ")
    column.fill("items[].skuu")
    assert_refused("Name: must not be blank")
    page.get_by_label("Name").fill("Every item has a SKU")
    assert_refused(f"Column: {RAW_ORDERS} has no column 'items[].skuu'; did you mean items[].sku")
    expect(column).to_be_focused()
    column.fill("items..sku")
    assert_refused("Column: 'items..sku' is not a column path")
    column.fill("")
    assert_refused("Column: a value is required")

    check.select_option("row_count")
    page.get_by_label("Most rows").fill("0")
    assert_refused("Most rows: must be at least")
    page.get_by_label("Most rows").fill("")
    page.get_by_label("Targets").fill("dashboard:revenue")
    assert_refused("Targets: dashboard:revenue is not a table")
    page.get_by_label("Targets").fill(RAW_ORDERS)
    page.get_by_label("And every id").fill("(")
    assert_refused("And every id that matches: '('")
    page.get_by_label("And every id").fill("")

    check.select_option("not_null")
    column.fill("items[].sku")
    press("Create the rule", "is created")
    expect(page.locator(".properties")).to_contain_text("not null check of items[].sku")


def test_other_forms_show_labels_and_no_regular_expression(visit, press, expect):
    page = visit("/users")
    page.get_by_label("Name").fill("a/b")
    press("Add the user")
    expect(page.get_by_role("alert")).to_have_text("Name: has characters that are not allowed")
    visit("/incidents/new")
    page.get_by_label("Title").fill("No nodes")
    page.get_by_label("Nodes").fill(" ")
    press("Open the incident")
    expect(page.get_by_role("alert")).to_have_text("Nodes: must not be empty")
    visit(f"/nodes/{RAW_ORDERS}")
    page.get_by_label("Exclude ids").fill("(")
    press("Apply")
    expect(page.get_by_role("alert")).to_contain_text("Exclude: '('")
    visit(f"/nodes/{RAW_ORDERS}?max_depth=21")
    expect(page.get_by_role("alert")).to_contain_text("Depth: must be at most 20")


def test_every_column_field_accepts_the_consoles_own_spelling(visit, expect):
    for tab in ("lineage", "impact", "columns", "readers", "history"):
        page = visit(f"/nodes/{RAW_ORDERS}?tab={tab}&column_name=items[].sku")
        expect(page.get_by_role("alert")).to_have_count(0)
    for path in ("/?q=items[].sku", f"/nodes/{RAW_ORDERS}?tab=columns&q=items[].sku"):
        expect(visit(path).locator("tbody")).to_contain_text("items[].sku")
