import json

import pytest

from nistor.errors import SourceError
from nistor.model import Output
from tests.sources import fakes
from tests.sources.fakes import transfer_config
from tests.sources.reading import read_all


def read(write, content, project="shop"):
    return read_all(write({"scheduled_queries.json": content}), default_project=project)


@pytest.mark.parametrize(
    ("template", "disposition", "output"),
    [
        ("t", "WRITE_TRUNCATE", Output("shop.marts.t")),
        ("t", "WRITE_APPEND", Output("shop.marts.t", mode="append", strict=False)),
        ("t_{run_date}", "WRITE_TRUNCATE", Output("shop.marts.t_*")),
        ('t_{run_time-1.5h|"%Y%m%d"}', "WRITE_TRUNCATE", Output("shop.marts.t_*")),
        ("t${run_date}", "WRITE_TRUNCATE", Output("shop.marts.t", mode="append", strict=False)),
    ],
)
def test_the_destination_comes_from_the_configuration(write, template, disposition, output):
    config = transfer_config(
        "a", destination_table_name_template=template, write_disposition=disposition
    )
    report = read(write, [config])
    assert report.scripts[0].outputs == (output,)
    assert [asset.id for asset in report.assets] == (
        ["shop.marts.t_*"] if "*" in output.table else []
    )


def test_a_script_names_its_own_tables_and_other_transfers_are_left_out(write):
    other = transfer_config("b") | {"dataSourceId": "google_ads"}
    (script,) = read(write, [transfer_config("a", "DELETE marts.t WHERE TRUE"), other]).scripts
    assert (script.outputs, script.default_project) == ((), "shop")
    assert script.properties["schedule"] == "every 24 hours"


def test_every_form_of_the_export_reads_alike(write):
    configs = [transfer_config("a"), transfer_config("b") | {"ownerInfo": None}]
    lines = "\r\n\r\n".join(map(json.dumps, configs))
    assert read(write, configs) == read(write, {"transferConfigs": configs}) == read(write, lines)
    assert len(read(write, configs).scripts) == 2


def test_a_project_known_only_by_number_is_not_guessed(write):
    config = transfer_config("a", destination_table_name_template="t")
    (script,) = read(write, [config], project=None).scripts
    assert "set `default_project`" in script.problems[0].message


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", ":1: not valid JSON: the file is empty"),
        ("[\n{,", ":2: not valid JSON"),
        ({"a": 1}, "needs a `name`"),
    ],
)
def test_a_broken_export_names_the_cause(write, content, message):
    with pytest.raises(SourceError, match=message):
        read(write, content)


def test_owners_are_fetched_and_outlive_an_outage(server, remote):
    fakes.ScheduledQueries(server)
    source = remote("scheduled_queries", locations=["eu"])
    first = source.read(None)
    assert [script.owners for script in first.scripts] == [
        (f"{key}@shop.example",) for key in "abc"
    ]
    server.fail(r"transferConfigs/\w", 403)
    second = source.read(first)
    assert (second.scripts, len(second.problems)) == (first.scripts, 1)


def test_one_location_that_fails_retires_nothing(server, remote):
    fakes.ScheduledQueries(server)
    report = remote("scheduled_queries", locations=["eu", "us"]).read(None)
    assert (len(report.scripts), report.unread) == (3, ("",))


def test_exports_that_were_appended_or_saved_from_python_read_alike(write):
    a, b = (transfer_config(key, destination_table_name_template=key) for key in "ab")
    appended = "".join(f"{json.dumps(each, indent=2)}\n" for each in ([a], [], [b]))
    spelled = json.dumps([a, b]).replace("DatasetId", "_dataset_id").replace("Name", "_name")
    assert read(write, appended) == read(write, spelled) == read(write, [a, b])


def test_a_renamed_query_keeps_its_id(server, remote):
    service = fakes.ScheduledQueries(server)
    source = remote("scheduled_queries", locations=["eu"])
    first = source.read(None)
    service.configs[0]["displayName"] = "Hourly load"
    second = source.read(first)
    assert {script.id for script in second.scripts} == service.expected
    assert second.scripts[0].name == "Hourly load"


@pytest.mark.parametrize(
    "change",
    [
        {"params": "none"},
        {"params": {"query": "SELECT '\ud800'"}},
        {"scheduleOptionsV2": {"timeBasedSchedule": "daily"}, "schedule": ""},
    ],
)
def test_a_bad_query_costs_only_itself(write, change):
    report = read(
        write, [transfer_config("a"), transfer_config("b") | {"displayName": "B"} | change]
    )
    assert (len(report.scripts), report.unread) == (1, ("",))
    assert report.problems[0].message.startswith("the scheduled query B could not be read")
