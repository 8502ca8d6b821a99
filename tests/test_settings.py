import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nistor.errors import InputError
from nistor.settings import WRAPPER_KINDS, Settings, parse_duration

VARIABLES = [name for field in Settings.model_fields for name in Settings.list_variables(field)]


def test_the_defaults():
    settings = Settings.from_env({"NEO4J_URI": "", "LINEAGE_LEDGER_ENABLED": " "})
    assert settings.neo4j_uri is None
    assert settings.same_field_kinds == WRAPPER_KINDS
    assert settings.castor_links_enabled
    assert not settings.ledger_enabled
    assert not settings.row_trace_probes_enabled
    assert settings.row_trace_max_scan_bytes == 30 * 10**9


@pytest.mark.parametrize(
    ("relaxed", "kinds", "expected"),
    [
        ("", "CAST, whitespace", ("whitespace", "cast")),
        ("True", "all", WRAPPER_KINDS),
        ("false", "cast", ()),
    ],
)
def test_same_field_kinds(relaxed, kinds, expected):
    env = {"SAME_FIELD_RELAXED_PASSTHROUGH_ENABLED": relaxed, "SAME_FIELD_PASSTHROUGH_KINDS": kinds}
    assert Settings.from_env(env).same_field_kinds == expected


@pytest.mark.parametrize(
    ("text", "size"), [("1000", 1000), ("1.5 GB", 15 * 10**8), ("2MiB", 2**21)]
)
def test_sizes(text, size):
    assert Settings.from_env({"ROW_TRACE_MAX_SCAN_BYTES": text}).row_trace_max_scan_bytes == size


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("SAME_FIELD_PASSTHROUGH_KINDS", "cast,trim"),
        ("LINEAGE_LEDGER_ENABLED", "maybe"),
        ("ROW_TRACE_MAX_SCAN_BYTES", "-1"),
        ("NISTOR_LEASE_SECONDS", "0"),
        ("NEO4J_URI", "http://localhost:7474"),
        ("NEO4J_URI", "bolt://neo4j:hunter2@localhost"),
        ("NISTOR_ADMIN_TOKEN", "hunter2 and more"),
    ],
)
def test_a_bad_value_names_its_variable_and_no_secret(name, text):
    with pytest.raises(InputError, match=name) as error:
        Settings.from_env({name: text})
    assert "hunter2" not in str(error.value)


@given(st.sampled_from(sorted(VARIABLES)), st.text("0123456789.,:/-ehms[ é²", max_size=12))
def test_any_text_is_taken_or_explained(name, text):
    try:
        assert isinstance(Settings.from_env({name: text}), Settings)
    except InputError as error:
        assert str(error).startswith(name)


def test_only_documented_variables_are_read_and_a_password_keeps_its_spaces():
    env = {"host": "a", "NISTOR_PORT": "tcp://b", "NEO4J_USERNAME": "c", "NEO4J_USER": " d "}
    settings = Settings.from_env(env | {"NEO4J_PASSWORD": " e "})
    assert (settings.host, settings.port) == ("127.0.0.1", None)
    assert (settings.neo4j_user, settings.neo4j_password) == ("d", " e ")


def test_secrets_stay_out_of_repr():
    names = ("NEO4J_PASSWORD", "NISTOR_ADMIN_TOKEN", "NISTOR_TOKEN", "NISTOR_WEBHOOK_SECRET")
    assert "hunter2" not in repr(Settings.from_env(dict.fromkeys(names, "hunter2")))


@given(st.integers(0, 99), st.integers(0, 99), st.integers(1, 99))
def test_durations_add_up(hours, minutes, seconds):
    assert parse_duration(f"{hours}h {minutes}M{seconds}s") == hours * 3600 + minutes * 60 + seconds


@pytest.mark.parametrize("text", ["", "0", "-5m", "soon", "5 months", "1e9", "9999w"])
def test_what_is_not_a_duration(text):
    with pytest.raises(InputError):
        parse_duration(text)


def test_every_setting_is_documented():
    page = (Path(__file__).parent.parent / "docs/configuration.md").read_text()
    assert set(VARIABLES) <= set(re.findall(r"`(\w+)`", page))
