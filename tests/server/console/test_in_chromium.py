"""One server, one browser and one compile serve all of these, since each is slow to start."""

import re

import pytest

from nistor.access.sessions import issue_link
from nistor.access.users import ensure_admin
from nistor.model import Asset, Column, ColumnLink
from tests.support.database import ADMIN_TOKEN
from tests.support.estate import publish

pytestmark = pytest.mark.tools

ORDERS = "/nodes/shop.marts.fct_orders"


def lit(page):
    rows = page.locator(".row.lit > a:first-child").all()
    return {row.get_attribute("data-stay").removeprefix("shop.") for row in rows}


def test_from_signing_in_to_a_nested_column_and_its_blast_radius(page, shop, expect):
    page.goto("/")
    page.get_by_label("Token").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("unknown")
    page.get_by_label("Token").fill(ADMIN_TOKEN)
    page.keyboard.press("Enter")

    page.get_by_role("searchbox").fill("raw.orders")
    page.keyboard.press("Enter")
    page.wait_for_url("**/?q=raw.orders")
    page.get_by_role("link", name="orders", exact=True).click()
    page.get_by_label("Follow customer.address.postcode of shop.raw.orders").click()
    expect(page.get_by_label("The chosen column")).to_contain_text("clean_postcode")
    path = lit(page)
    assert {"raw.orders#customer.address.postcode", "staging.orders#postcode"} < path
    assert all("postcode" in column for column in path if ":" not in column)
    page.reload()
    assert lit(page) == path

    page.get_by_role("link", name="What breaks").click()
    expect(page.get_by_role("row").filter(has_text="shop.staging.orders").first).to_contain_text(
        "fails"
    )
    page.get_by_role("link", name="Blast Radius").click()
    page.get_by_role("link", name="Go to depth 20").click()
    expect(page.get_by_role("link", name="dashboard:revenue").first).to_be_visible()
    expect(page.locator(".tier")).to_have_text("critical")
    expect(page.get_by_text("Every order has an id").first).to_be_visible()
    with page.expect_download() as download:
        page.get_by_role("link", name="Export CSV").click()
    assert download.value.suggested_filename == "shop.raw.orders-impact-depth-20.csv"
    assert "dashboard:revenue" in download.value.path().read_text()

    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("Token")).to_be_visible()


def test_the_graph_works_by_keyboard_and_pointer_and_keeps_its_place(visit, expect):
    page = visit(ORDERS)
    origin = page.locator(".origin > .body")
    start = origin.bounding_box()
    page.locator(".graph").focus()
    page.keyboard.press("ArrowLeft")
    assert origin.bounding_box()["x"] == pytest.approx(start["x"] + 80, abs=1)
    page.keyboard.press("+")
    assert origin.bounding_box()["width"] > start["width"]

    before = origin.bounding_box()
    page.mouse.move(before["x"] + 60, before["y"] + 20)
    page.mouse.down()
    page.mouse.move(before["x"] + 10, before["y"] + 50, steps=3)
    page.mouse.up()
    assert origin.bounding_box()["x"] == pytest.approx(before["x"] - 50, abs=1)

    toggle = page.get_by_label("Columns of shop.staging.orders")
    toggle.focus()
    card = page.locator('[data-card="shop.staging.orders"] > .body')
    place = card.bounding_box()
    page.keyboard.press("Enter")
    expect(toggle).to_have_attribute("aria-expanded", "true")
    expect(toggle).to_be_focused()
    assert [card.bounding_box()[axis] - place[axis] for axis in "xy"] == pytest.approx(
        [0, 0], abs=2
    )
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.get_by_label("The chosen column")).to_contain_text("order_id")
    page.keyboard.press("Escape")
    expect(page.get_by_label("The chosen column")).to_have_count(0)
    page.go_back()
    expect(page.get_by_label("The chosen column")).to_be_visible()


def test_an_incident_is_opened_told_of_updated_and_resolved(visit, press, expect):
    page = visit(ORDERS, "operator")
    page.get_by_role("link", name="Open an incident").press("Enter")
    page.get_by_label("Title").press_sequentially("EUR/USD")
    page.get_by_label("Nodes").fill("shop.marts.fct_order")
    press("Open the incident")
    expect(page.get_by_role("alert")).to_contain_text("Did you mean shop.marts.fct_orders")
    page.get_by_label("Nodes").fill("shop.marts.fct_orders\n")
    press("Open the incident", "is open")

    expect(page.locator("#people")).to_contain_text("No owner")
    page.locator("summary", has_text="finance@shop.example").press("Enter")
    press("Copy")
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    message = page.evaluate("navigator.clipboard.readText()")
    assert re.match(r"To: finance@shop.example\n.*EUR/USD\n", message)
    assert "\n- dashboard:revenue\n" in message
    assert message.endswith(page.url)

    page.get_by_text("Edit", exact=True).press("Enter")
    page.get_by_label("Description").fill("The rate is stale")
    press("Save", "is saved")
    press("Acknowledge", "is acknowledged")
    press("Resolve", "is resolved")
    expect(page.locator(".prose")).to_have_text("The rate is stale")
    expect(page.get_by_role("row").filter(has_text="operator")).to_have_count(4)


def test_a_rule_is_created_paused_and_run_and_a_compile_is_asked_for(visit, press, expect):
    page = visit("/rules/new?node_id=shop.raw.products", "operator")
    page.get_by_label("Name").fill("Tell")
    page.get_by_label("It runs").select_option("webhook")
    expect(page.get_by_label("Column", exact=True)).to_be_hidden()
    page.get_by_label("Address").fill("https://elsewhere.example/hook")
    press("Create the rule")
    expect(page.get_by_role("alert")).to_contain_text("elsewhere.example")
    page.get_by_label("It runs").select_option("data_quality_check")
    page.locator("[name='executor.check']").select_option("row_count")
    page.get_by_label("Fewest rows").fill("5")
    press("Create the rule", "is created")
    press("Pause Tell", "is paused")
    expect(page.locator(".badge.paused")).to_be_visible()
    press("Resume Tell", "is active")
    press("Run Tell", "is queued")
    expect(page.locator(".badge.queued")).to_be_visible()
    visit("/runs", "operator")
    press("Compile now", "is queued")


def test_a_columns_flags_are_set_and_handed_back(visit, press, expect):
    page = visit("/nodes/shop.raw.products?tab=columns", "operator")
    for choice, badges in (("Yes", 1), ("As the sources say", 0)):
        page.get_by_label("Flags of sku").press("Enter")
        page.get_by_label("Personal data").select_option(label=choice)
        press("Set the flags", "are set")
        expect(page.locator(".badge", has_text="personal")).to_have_count(badges)
        expect(page.locator(".badge", has_text="key")).to_have_count(1)


def test_an_administrator_manages_a_user_and_their_tokens(visit, press, expect):
    page = visit("/users")

    def new_token():
        expect(page.get_by_role("dialog")).to_be_visible()
        token = page.get_by_label("Token", exact=True).input_value()
        press("Done", "The ")
        return token

    def status(token):
        return page.request.get("/api/v1/me", headers={"Authorization": f"Bearer {token}"}).status

    page.get_by_label("Name").fill("o'neil b")
    press("Add the user")
    first = new_token()
    page.get_by_role("link", name="o'neil b").press("Enter")
    page.get_by_label("Role").select_option("operator")
    press("Set the role", "is set")
    press("Withdraw rules:write", "is withdrawn")
    press("Grant rules:write", "is granted")
    assert status(first) == 200
    page.get_by_role("button", name="Revoke").press("Enter")
    expect(page.get_by_text("No tokens")).to_be_visible()
    press("Issue a token")
    second = new_token()
    assert (status(first), status(second)) == (401, 200)
    press("Shut out", "are shut out")
    assert status(second) == 401
    press("Let back in", "sign in again")
    press("Delete the user", "is deleted")
    visit("/audit?subject=o'neil b")
    expect(page.locator("tbody tr")).to_have_count(9)


def test_a_viewer_may_only_subscribe_and_manage_their_own_tokens(visit, press, expect):
    page = visit(f"{ORDERS}?tab=impact", "viewer")
    press("Subscribe", "among those to tell")
    visit("/nodes/shop.raw.payments?tab=impact", "viewer")
    expect(page.locator("#people summary", has_text="viewer")).to_contain_text("fct_orders")
    visit("/users/viewer", "viewer")
    press("Unsubscribe from shop.marts.fct_orders", "has ended")

    offers = "form[data-api]:not([data-api*='/viewer/subscriptions'], [data-api*='/viewer/tokens'])"
    offers += ", a[href*='/new'], a[href='/users']"
    paths = ["/incidents", "/incidents/demo-orders-sent-twice", "/rules", "/runs", "/users/viewer"]
    for path in [*paths, f"{ORDERS}?tab=impact", f"{ORDERS}?tab=columns&column_name=paid"]:
        assert visit(path, "viewer").locator(offers).count() == 0, path
    for path in ("/incidents/new", "/rules/new", "/users", "/users/admin", "/audit"):
        assert page.request.get(path).status == 403, path


def test_an_action_is_refused_without_the_csrf_token_or_the_permission(visit, press, expect):
    page = visit("/incidents/demo-orders-sent-twice", "operator")
    page.locator("[name=csrf]").evaluate("field => field.value = 'stale'")
    press("Resolve")
    expect(page.get_by_role("alert")).to_contain_text("X-CSRF-Token")
    page.reload()
    permission = "/api/v1/users/operator/permissions/incidents:write"
    admin = {"Authorization": f"Bearer {ADMIN_TOKEN}"}
    page.request.delete(permission, headers=admin)
    press("Resolve")
    expect(page.get_by_role("alert")).to_contain_text("needs the permission incidents:write")
    page.request.put(permission, headers=admin)


def test_a_wrong_type_is_explained_in_place_and_does_not_become_a_name(visit, expect):
    page = visit("/nodes/shop.raw.products?tab=impact&column_name=sku&change=retype&to=STRNG")
    to = page.locator("[name=to]")
    expect(to).to_be_focused()
    expect(to).to_have_accessible_description(re.compile("did you mean STRING"))
    assert "BIGNUMERIC" in to.evaluate("field => [...field.list.options].map(o => o.value)")
    page.locator("[name=change]").select_option("rename")
    expect(to).to_have_value("")
    expect(page.get_by_role("alert")).to_have_count(0)


def test_the_blast_radius_has_guesses_and_own_rules_and_keeps_a_wrong_form(visit, press, expect):
    page = visit(f"{ORDERS}?tab=impact&max_depth=5")
    expect(page.locator("#guesses")).to_contain_text("regional-sales")
    expect(page.locator("#own-rules")).to_contain_text("No order is counted twice")
    expect(page.locator("#own-rules .fault")).to_contain_text("order_id")
    since, exclude = page.get_by_label("Writes since"), page.get_by_label("Exclude ids").first
    since.fill("2999-01-01T09:00")
    press("Apply")
    expect(page.get_by_role("alert")).to_contain_text("in the future")
    since.fill("2020-01-01T09:00")
    exclude.fill("(")
    press("Apply")
    expect(page.get_by_role("alert")).to_contain_text("not RE2")
    expect(since).to_have_value(re.compile("2020-01-01T09:00"))
    expect(exclude).to_have_value("(")
    expect(page.get_by_label("Depth")).to_have_value("5")


def test_the_toolbar_matches_the_picture_and_holds_between_tabs(visit, press, expect):
    page = visit(ORDERS)
    depth = page.get_by_label("Depth")
    depth.fill("2")
    page.get_by_label("Exclude ids").fill("refunds")
    press("Apply")
    page.wait_for_url("**max_depth=2**")
    page.go_back()
    expect(depth).to_have_value("4")
    page.go_forward()
    page.get_by_role("link", name="Columns").first.click()
    press("Filter")
    page.wait_for_url("**q=**")
    page.get_by_role("link", name="Blast Radius").click()
    expect(depth).to_have_value("2")
    page.get_by_role("link", name="Lineage").click()
    page.get_by_role("link", name="ERD", exact=True).click()
    expect(page.get_by_label("Legend")).to_contain_text("Personal data")
    expect(page.locator('[data-card="shop.raw.payments"]')).to_be_visible()
    expect(page.locator('[data-card="shop.raw.refunds"]')).to_have_count(0)


def test_the_erd_has_the_tables_that_refer_to_this_one_and_marks_personal_data(visit, expect):
    page = visit("/nodes/shop.raw.orders?erd=true")
    expect(page.locator('[data-card="shop.raw.refunds"]')).to_be_visible()
    visit(f"{ORDERS}?erd=true")
    neighbour = page.locator('[data-card="shop.marts.dim_customers"]')
    expect(neighbour.locator(".tag.personal")).to_be_visible()


def test_search_finds_dotted_columns_and_functions(visit, expect):
    for words, found in [
        ("orders.customer_id", "shop.marts.fct_orders"),
        ("items.sku", "items[].sku"),
        ("clean_postcode", "shop.staging.orders"),
    ]:
        expect(visit(f"/?q={words}").locator("tbody")).to_contain_text(found)


def test_a_column_is_followed_through_a_temp_table(visit, expect):
    steps = visit(f"{ORDERS}?column_name=paid").get_by_label("Steps inside the script").first
    expect(steps.locator("pre")).to_have_text(["IFNULL(money.paid, 0)", "SUM(paid)"])
    expect(steps).to_contain_text("money.paid temp table")


def test_the_neighbours_of_a_hub_page_and_filter(visit, expect):
    for view, rows in (("column_name=id", ".derivation"), ("tab=details", "tr")):
        page = visit(f"/nodes/shop.hub.centre?{view}")
        page.get_by_role("link", name="Next").press("Enter")
        expect(page.locator(f"#downstream {rows}").last).to_contain_text("v69")
        page.wait_for_load_state()  # which moves the focus to the address's fragment
        page.get_by_label("Filter the").fill("V07")
        page.get_by_label("Filter the").press("Enter")
        expect(page.locator(f"#downstream {rows}")).to_have_text([re.compile("v07")])


def test_a_diagnostic_leads_to_its_line(visit, expect):
    page = visit("/coverage")
    page.get_by_role("link", name="sql/bro ken.sql:90").press("Enter")
    expect(page.locator(".sql li:target")).to_contain_text("SELECT nowhere")
    expect(page.locator(".sql li:target")).to_be_in_viewport()


def test_the_page_for_an_outage_comes_back_by_itself(visit, server, expect):
    page = visit("/runs")
    server.prepared.clear()
    try:
        assert page.reload().status == 503
    finally:
        server.prepared.set()
    expect(page.get_by_role("heading", name="Compiler runs")).to_be_visible()


FAULTS_OF_LAYOUT = """() => [
  document.documentElement.scrollWidth > innerWidth && "it scrolls sideways",
  ...[...document.querySelectorAll("input:not([type=hidden]), select, textarea")]
    .filter((field) => !field.labels.length && !field.ariaLabel)
    .map((field) => `${field.name} has no label`),
  document.querySelector("a:not([href]), :is(a, button, input)[tabindex='-1']") && "out of reach",
].filter(Boolean)"""


def test_every_page_fits_a_phone_in_light_and_dark(page, visit):
    page.set_viewport_size({"width": 375, "height": 700})
    tabs = ("lineage&column_name=paid", "impact", "columns", "readers", "history", "details")
    paths = ["/", "/incidents", "/incidents/new", "/incidents/demo-orders-sent-twice", "/rules"]
    paths += ["/rules/new", "/runs", "/coverage", "/unused", "/users", "/users/admin", "/audit"]
    paths.append(visit("/rules").locator("tbody a").first.get_attribute("href"))
    for path in [*paths, *(f"{ORDERS}?tab={tab}" for tab in tabs)]:
        assert visit(path).evaluate(FAULTS_OF_LAYOUT) == [], path
        colours = set()
        for scheme in ("dark", "light"):
            page.emulate_media(color_scheme=scheme)
            colours.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
        assert len(colours) == 2, path


# Last, since it empties the database.
def test_a_table_and_a_column_named_with_html_stay_text(page, database, expect):
    name, column = "\"><img src=x onerror='alert(1)'>", '<b onclick="alert(2)">&amp;\''
    source, columns = f"p.d.{name}", (Column(column, "STRING"),)
    link = ColumnLink(source, column, "p.d.copy", column, expression=f"UPPER({name})")
    publish(
        database,
        Asset(source, "table", columns=columns, description=name, owners=(name,)),
        Asset("p.d.copy", "table", columns=columns, upstream=(source,), column_links=(link,)),
    )
    ensure_admin(database, ADMIN_TOKEN)
    page.goto(f"/sign-in?code={issue_link(database, 'admin')}")

    def shows(text):
        expect(page.locator("main")).to_contain_text(text)
        assert page.locator("main img, main b, [onerror], [onclick]").count() == 0

    page.goto("/?q=onclick")
    shows(column)
    page.goto("/")
    page.get_by_role("link", name=name).click()
    page.get_by_label(f"Follow {column} of {source}").click()
    shows(f"UPPER({name})")
    page.get_by_role("link", name="What breaks").click()
    shows(f"If {column} is dropped")
    for tab, text in (("Columns", column), ("Details", name), ("Blast Radius", name)):
        page.get_by_role("link", name=tab).click()
        shows(text)
