"""The audit log, tokens and coverage, in Chromium."""

import httpx
import pytest

from tests.support.database import ADMIN_TOKEN

pytestmark = pytest.mark.tools


def test_the_audit_log_names_incidents_and_rules_also_once_deleted(server, visit, expect):
    headers = {"Authorization": f"Bearer {ADMIN_TOKEN}"}
    with httpx.Client(base_url=f"{server.url}/api/v1", headers=headers, timeout=60) as api:
        incident = api.post("/incidents", json={"title": "Late", "node_ids": ["shop.raw.orders"]})
        api.delete(f"/incidents/{incident.json()['id']}").raise_for_status()
        api.delete("/rules/demo-marts-have-rows").raise_for_status()
    subjects = visit("/audit").locator("tbody td a")
    expect(subjects).to_have_text(
        ["No mart is empty", "Late", "Late", "The checkout sent some orders twice"]
    )
    expect(visit("/audit?subject=Late").locator("tbody tr")).to_have_count(2)


def test_a_token_shows_its_label_and_how_it_starts(visit, press, expect):
    page = visit("/users/viewer")
    page.get_by_label("What the token is for").fill("Nightly job")
    press("Issue a token")
    dialog = page.get_by_role("dialog")
    expect(dialog).to_be_visible()
    token = dialog.get_by_label("Token").input_value()
    press("Done")
    expect(page.get_by_role("row", name="Nightly job")).to_contain_text(f"{token[:19]}…")
    press("Revoke Nightly job", "The token is revoked.")
    expect(visit("/audit").locator("tbody tr").first).to_contain_text("Nightly job")


def test_coverage_gives_a_remedy_for_each_kind_of_diagnostic(visit, expect):
    page = visit("/coverage")
    kinds = page.get_by_role("navigation", name="Kind").get_by_role("link")
    expect(page.locator("#diagnostics .remedy")).to_have_count(kinds.count() - 1)
    expect(page.locator("#diagnostics")).to_contain_text("Correct the column's name")
