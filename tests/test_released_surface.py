"""`released_surface.json` is what `surface` gave for the last release, 49fb411."""

import json
import re
from pathlib import Path

import pytest

from nistor.server.mcp.server import create_server
from nistor.server.spelling import refuse_misspelt
from tests.support.surface import surface

RELEASED = json.loads(Path(__file__).with_name("released_surface.json").read_text())


@pytest.fixture(scope="module")
def current(shared_database):
    return surface(shared_database, create_server)


def still_holds(key, released, now):
    """A limit may be widened."""
    if limit := re.search(r" (min|max)(imum|Length|Items)$", key):
        return now <= released if limit[1] == "min" else now >= released
    return now == released


def test_every_released_route_flag_setting_and_tool_is_as_it_was(current):
    changed = {
        key: (value, current.get(key, "gone"))
        for key, value in RELEASED.items()
        if not key.endswith(" required")
        and not (key in current and still_holds(key, value, current[key]))
    }
    assert changed == {}


def test_no_released_call_needs_more_than_it_did(current):
    added = [key.removesuffix(" required") for key in current.keys() - RELEASED.keys()]
    required = [name for name in added if f"{name} required" in current]
    assert [name for name in required if re.sub(r"[ .][^ .]+$", "", name) in RELEASED] == []


def test_a_client_may_send_one_routes_parameters_to_another():
    names = {match[1] for key in RELEASED if (match := re.fullmatch(r"GET \S+ ([a-z_]+)", key))}
    assert len(names) > 25
    for name in names:
        refuse_misspelt([name], names - {name})
