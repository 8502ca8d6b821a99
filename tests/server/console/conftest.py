"""Fixtures for tests in Chromium. Each module gets one browser, one server and one compile.

A module that uses them sets `pytestmark = pytest.mark.tools`. Its tests share the database that
`shop` fills, so they use `shared_database`: the `database` and `client` fixtures empty it.
"""

import re
import shutil
from types import SimpleNamespace

import pytest

from nistor.access.sessions import issue_link
from nistor.access.users import create_user, ensure_admin
from nistor.demo import SHOP
from nistor.server import demo
from nistor.server.app import create_app
from nistor.server.listener import listen, serving, url_of
from nistor.settings import Settings
from tests.support.database import ADMIN_TOKEN, clear, environment
from tests.support.estate import compile_folder
from tests.support.operations import HOOKS

CLIPBOARD = ["clipboard-read", "clipboard-write"]
QUIET = (
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
)


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    path = shutil.which("chromium") or shutil.which("chromium-browser")
    assert path, "these tests need Chromium on PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


@pytest.fixture
def expect():
    from playwright.sync_api import expect

    expect.set_options(timeout=30_000)
    return expect


@pytest.fixture(scope="module")
def server(shared_database, tmp_path_factory):
    variables = HOOKS | {"LINEAGE_LEDGER_ENABLED": "true"}
    env = environment(shared_database, tmp_path_factory.mktemp("home"), **variables)
    app, listener = create_app(Settings.from_env(env), shared_database), listen("127.0.0.1", 0)
    with serving(app, listener):
        yield SimpleNamespace(url=url_of(listener), prepared=app.state.prepared)


@pytest.fixture(scope="module")
def shop(shared_database, tmp_path_factory):
    """The demo, with a hub and a long file that has a fault."""
    folder = shutil.copytree(SHOP, tmp_path_factory.mktemp("shop") / "shop")
    views = (f"CREATE VIEW hub.v{n:02} AS SELECT id FROM hub.centre;" for n in range(70))
    (folder / "sql/hub.sql").write_text("\n".join(["CREATE TABLE hub.centre (id INT64);", *views]))
    broken = "CREATE VIEW hub.broken AS" + "\n" * 89 + "SELECT nowhere FROM raw.products"
    (folder / "sql/bro ken.sql").write_text(broken)
    clear(shared_database)
    ensure_admin(shared_database, ADMIN_TOKEN)
    demo.seed(shared_database)
    for role in ("viewer", "operator"):
        create_user(shared_database, role, role)
    compile_folder(shared_database, folder)


@pytest.fixture
def page(browser, server):
    """Fails the test if a script throws, the policy is broken or another host is asked."""
    faults = []

    def refuse(route):
        faults.append(route.request.url)
        route.abort()

    with browser.new_context(base_url=server.url, permissions=CLIPBOARD) as context:
        context.route(re.compile(f"^(?!{re.escape(server.url)}/)"), refuse)
        page = context.new_page()
        page.on("dialog", lambda dialog: dialog.accept())
        page.on("pageerror", faults.append)
        page.on("console", lambda message: "Policy" in message.text and faults.append(message.text))
        yield page
    assert faults == []


@pytest.fixture
def visit(page, shared_database, shop):
    """Opens a path as a user, and returns the page."""
    signed_in = []

    def visit(path, user="admin"):
        if signed_in[-1:] != [user]:
            link = f"/sign-in?code={issue_link(shared_database, user)}"
            page.context.request.get(link, max_redirects=0)
            signed_in.append(user)
        page.goto(path)
        return page

    return visit


@pytest.fixture
def press(page, expect):
    """Presses a button by keyboard, and waits until the page says that it is done."""

    def press(name, done=None):
        button = page.get_by_role("button", name=name, exact=True)
        button.wait_for()
        page.wait_for_load_state()  # it may be there before its page's scripts have run
        button.press("Enter")
        if done:
            expect(page.get_by_role("status")).to_contain_text(done)

    return press
