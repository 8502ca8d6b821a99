import csv
import io
import json
import random
from datetime import UTC, datetime, timedelta

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nistor.errors import SourceError
from nistor.sources.load import load_workspace
from nistor.sources.query_history import jobless
from tests.sources.loopback import google_page
from tests.support.jobs import CONFIG, NOON, STUDIO, job, lines, recurring

SQL = "SELECT a FROM p.d.t WHERE b = 'secret'"
SHAPE = "SELECT a FROM p.d.t WHERE b = '...'"


@pytest.fixture
def read(write):
    def read_export(jobs, previous=None, settings=""):
        content = jobs if isinstance(jobs, str | bytes) else lines(jobs)
        root = write({"nistor.toml": CONFIG + settings, "jobs.json": content})
        return load_workspace(root).sources[0].read(previous)

    return read_export


def runs(report):
    return {q.script.sql: sum(sum(r.daily) for r in q.runs) for q in report.queries}


def test_only_what_ran_and_read_something_is_counted(read):
    report = read(
        [
            *recurring(SQL),
            job("SELECT failed FROM p.d.t", error_result={"reason": "invalidQuery"}),
            job("SELECT own FROM p.d.t", labels={"requestor": "nistor"}),
            job("SELECT 1"),
            job("SELECT * FROM `region-us`.INFORMATION_SCHEMA.JOBS"),
            job(None, job_type="LOAD"),
        ]
    )
    assert (runs(report), report.observed.hidden) == ({SHAPE: 2}, {})


@pytest.mark.parametrize(
    ("row", "tool", "more"),
    [
        ({"labels": STUDIO}, "looker_studio", "https://lookerstudio.google.com/reporting/r-1"),
        ({"labels": {"looker-context-user_id": "7"}}, "looker", None),
        ({"job_id": "sheets_dataconnector_scheduled_1"}, "connected_sheets", None),
        ({"job_id": "scheduled_query_1"}, "scheduled_query", None),
        ({"labels": {"airflow-dag": "nightly"}}, "airflow", None),
        ({"query": f"-- Metabase:: userID: 1\n{SQL}"}, "metabase", None),
        ({"query": SQL + '/* {"app": "dbt", "node_id": "model.s.m"} */'}, "dbt", "dbt:model.s.m"),
        ({"user": "Tableau-1@p.example"}, "tableau", None),
        ({}, None, None),
    ],
)
def test_the_tool(read, row, tool, more):
    (query,) = read([job(SQL, **row)], settings='tools = { "tableau-*" = "tableau" }').queries
    assert [(each.tool, each.url or each.asset) for each in query.runs] == [(tool, more)]


def test_a_default_dataset_shows_in_the_tables_that_were_read(read):
    sql = "SELECT a FROM t"
    report = read([job(sql, reads=["other.d.t"]), job(sql, cache_hit=True)])
    assert [(q.script.depends_on, runs(report)) for q in report.queries] == [
        (("other.d.t",), {sql: 2})
    ]


PARTS = ["CREATE TEMP TABLE x AS SELECT a FROM p.d.t", "SELECT a FROM x"]


def script(text, parts, name):
    children = [job(part, parent_job_id=name) for part in parts]
    return children + ([job(text, job_id=name, statement_type="SCRIPT")] if text else [])


def test_a_script_is_one_run_with_or_without_its_own_row(read):
    whole = ";\n".join(PARTS)
    assert runs(read(script(whole, PARTS, "s1") + script(None, PARTS, "s2"))) == {whole: 2}


def test_the_parts_of_a_script_that_began_in_one_second_keep_their_order(read):
    at = {"parent_job_id": "s", "creation_time": "2026-01-31 09:00:00"}
    parts = [job(sql, job_id=f"script_job_9f_{n}", **at) for n, sql in enumerate(PARTS)]
    assert runs(read(parts[::-1])) == {";\n".join(PARTS): 1}


def test_the_text_of_dynamic_sql_is_in_no_log(read, caplog):
    sql = "EXECUTE IMMEDIATE \"SELECT JSON_VALUE(j, 'secret[') FROM p.d.t WHERE a = \" || @a"
    with caplog.at_level("DEBUG"):
        report = read([job(sql), job(sql + "; SELECT JSON_EXTRACT(j, 'secret[')")])
    assert "secret" not in caplog.text + str(report)


def test_dynamic_sql_is_known_by_the_jobs_that_it_ran(read):
    text = "DECLARE n INT64; EXECUTE IMMEDIATE CONCAT('SELECT a FROM p.d.t WHERE a > ', n)"
    report = read(script(text, ["SELECT a FROM p.d.t WHERE a > 5"], "s"))
    assert runs(report) == {"DECLARE n INT64;\nSELECT a FROM p.d.t WHERE a > 1": 1}
    (alone,) = read(script(text, [], "s")).queries
    assert alone.script.depends_on == ("p.d.t",)


def test_a_statement_of_a_session_comes_with_the_temp_tables_that_it_uses(read):
    texts = [PARTS[0], SQL, PARTS[1], PARTS[1]]
    report = read([job(text, session_info={"session_id": "s"}) for text in texts])
    assert runs(report) == {";\n".join(PARTS): 2, SHAPE: 1}


@pytest.mark.parametrize(
    "row",
    [
        {"query": "SELECT a FROM p.d.t WHERE b ~~ 'secret'"},
        {"query": "SELECT a FROM p.d.t WHERE b = 'secret"},
        {"query": "SELECT a FROM [p:d.t] // secret from john.secret"},
        {"query": "SELECT secret FROM p.d.t", "query_dialect": "LEGACY_SQL"},
    ],
)
def test_a_query_that_cannot_be_parsed_keeps_its_tables_and_no_text(read, row):
    report = read([job("", **row)])
    assert [(q.script.sql, q.script.depends_on) for q in report.queries] == [("", ("p.d.t",))]
    assert b"secret" not in msgspec.json.encode(report)


JOBS = [job(SQL, days_ago, user) for days_ago in (9, 5, 5, 5, 2, 2, 1) for user in ("a@x", "b@x")]


def test_order_and_repeats_change_nothing(read):
    shuffled = random.Random(1).sample(JOBS * 2, len(JOBS) * 2)
    assert read(shuffled).queries == read(JOBS).queries


@given(st.integers(1, len(JOBS)), st.integers(0, len(JOBS) - 1))
def test_exports_that_overlap_add_up_to_the_whole(read, end, start):
    whole = read(JOBS).queries
    both = read(JOBS[min(start, end) :], read(JOBS[:end]))
    assert both.queries == whole
    assert read(JOBS[start:], both).queries == whole


def test_a_folder_of_exports(write):
    files = {"jobs/1.json": lines(JOBS[:9]), "jobs/2.jsonl": lines(JOBS[4:])}
    root = write({"nistor.toml": CONFIG.replace("jobs.json", "jobs"), **files})
    assert runs(load_workspace(root).sources[0].read(None)) == {SHAPE: len(JOBS)}


def test_a_query_ages_out(read):
    earlier = read(recurring("SELECT old FROM p.d.t", (40, 39)), settings="days = 30")
    assert len(earlier.queries) == 1
    assert runs(read([job(SQL)], earlier, "days = 30")) == {SHAPE: 1}


def as_csv(jobs, delimiter=","):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter)
    writer.writerow(map(str.upper, jobs[0]))
    for row in jobs:
        writer.writerow(v if isinstance(v, str) else json.dumps(v) for v in row.values())
    return text.getvalue()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "form", [as_csv, lambda j: "sep=;\r\n" + as_csv(j, ";"), lambda j: json.dumps(j, indent=1)]
)
def test_an_export_that_was_saved_again_reads_alike(read, encoding, form):
    jobs = recurring('SELECT `größe`\nFROM p.d.t -- a, "b";\nWHERE a', [2, 1] * 150, labels=STUDIO)
    assert read(form(jobs).encode(encoding)).queries == read(jobs).queries


def test_a_bad_row_costs_only_itself_and_is_named(read):
    slipped = job(SQL, creation_time="WHERE b = 'secret'")
    report = read(lines([job(SQL), slipped]) + '{"query": "secret\n' + lines([job(SQL)]))
    assert runs(report) == {SHAPE: 3}
    assert [(p.file, p.line) for p in report.observed.problems] == [
        ("jobs.json", 2),
        ("jobs.json", 3),
    ]
    assert b"secret" not in msgspec.json.encode(report)


def test_an_export_without_sql_is_refused(read):
    with pytest.raises(SourceError, match="no row has a query"):
        read("project_id,job_id,creation_time\np,j,2026-01-31\n")


class Jobs:
    """`jobs.list`, `datasets.list` and `jobs.query`, as their references describe them."""

    def __init__(self, server):
        self.jobs, self.unreachable = [], []
        self.jobless = []  # the location, creation time and SQL of each query that created no job
        project = r"/bigquery/v2/projects/([\w-]+)"
        server.route(f"GET {project}/jobs", self._list)
        server.route(f"GET {project}/datasets", self._list_datasets)
        server.route(f"POST {project}/queries", self._query_jobs_view)

    def _list_datasets(self, request, project):
        reference = {"projectId": project, "datasetId": "d"}
        datasets = [{"datasetReference": reference, "location": "asia-east1"}]
        return google_page(request, "datasets", datasets)

    def _query_jobs_view(self, request, project):
        location = request.json["location"]
        assert f"`region-{location.lower()}`.INFORMATION_SCHEMA.JOBS" in request.json["query"]
        assert request.json["labels"] == {"requestor": "nistor"}
        since, until = (
            datetime.fromisoformat(parameter["parameterValue"]["value"])
            for parameter in request.json["queryParameters"]
        )
        names = ("project_id", "job_id", "creation_time", "query")
        fields = [{"name": n, "type": "TIMESTAMP" if "time" in n else "STRING"} for n in names]
        rows = [
            {"f": [{"v": v} for v in (project, f"q{n}", str(int(at.timestamp() * 1e6)), sql)]}
            for n, (region, at, sql) in enumerate(self.jobless)
            if region == location and since <= at < until
        ]
        reference = {"projectId": project, "jobId": "own", "location": location}
        page = {"schema": {"fields": fields}, "rows": rows, "totalRows": str(len(rows))}
        return page | {"jobComplete": True, "jobReference": reference}

    def add(self, name, sql, minutes_ago, project="shop", parent=None, children=0, **query):
        at = datetime.now(UTC) - timedelta(minutes=minutes_ago)
        statistics = {
            "creationTime": str(int(at.timestamp() * 1000)),
            "numChildJobs": str(children),
        }
        resource = {
            "jobReference": {"projectId": project, "jobId": name, "location": "EU"},
            "state": "DONE",
            "statistics": statistics | ({"parentJobId": parent} if parent else {}),
        }
        if sql:
            configuration = {"query": {"query": sql, "useLegacySql": False, **query}}
            resource |= {"configuration": configuration, "user_email": "ann@shop.example"}
        self.jobs.append(resource)
        return resource

    def _list(self, request, project):
        assert request.query["allUsers"].lower() == "true"
        found = [
            each
            for each in sorted(self.jobs, key=lambda each: each["statistics"]["creationTime"])
            if each["jobReference"]["projectId"] == project
            and request.query.get("stateFilter", "").upper() in ("", each["state"])
            and each["statistics"].get("parentJobId") == request.query.get("parentJobId")
            and int(each["statistics"]["creationTime"])
            >= int(request.query.get("minCreationTime", 0))
        ]
        return google_page(request, "jobs", found[::-1]) | {"unreachable": self.unreachable}


@pytest.fixture
def service(server):
    return Jobs(server)


def test_the_api_with_pages_child_jobs_and_redaction(service, remote):
    for number in range(5):
        service.add(f"j{number}", SQL, 60 + number, ["shop", "bi"][number % 2])
    service.add("bare", "SELECT c FROM t", 50, defaultDataset={"datasetId": "d"})
    service.add("script", "CALL d.nightly()", 40, children=2)
    for number, part in enumerate(PARTS):
        service.add(f"part{number}", part, 39 - number, parent="script")
    service.add("theirs", None, 30)
    report = remote("query_history", projects=["shop", "bi"]).read(None)
    assert runs(report) == {SHAPE: 5, "SELECT c FROM t": 1, ";\n".join(PARTS): 1}
    assert ("shop.d.t",) in [query.script.depends_on for query in report.queries]
    assert ["hidden" in why for why in report.observed.hidden] == [True]


def test_only_what_is_new_is_asked_for_and_no_job_counts_twice(server, service, remote):
    source = remote("query_history")
    service.add("old", SQL, 600)
    service.add("recent", SQL, 1)
    slow = service.add("slow", SQL, 120)
    slow["state"] = "RUNNING"
    first = source.read(None)
    slow["state"] = "DONE"
    service.add("late", SQL, 2)
    second = source.read(first)
    last_listing = server.seen("GET .*/jobs$")[-1]
    assert last_listing.query["minCreationTime"] == slow["statistics"]["creationTime"]
    assert [runs(each)[SHAPE] for each in (first, second, source.read(second))] == [2, 4, 4]


@pytest.mark.parametrize("status", [429, 500, 503])
def test_a_passing_fault_is_waited_out(server, service, remote, status):
    service.add("j", SQL, 5)
    server.fail("GET", status, times=2)
    assert runs(remote("query_history").read(None)) == {SHAPE: 1}


def test_a_project_that_fails_loses_nothing_and_catches_up(server, service, remote):
    source = remote("query_history", projects=["shop", "bi"], retry_for=0.1)
    service.add("a", SQL, 30, "bi")
    first = source.read(None)
    service.add("b", SQL, 1, "bi")
    server.fail("GET .*/bi/", 403, times=1)
    second = source.read(first)
    assert (runs(second), bool(second.unread)) == ({SHAPE: 1}, True)
    assert runs(source.read(second)) == {SHAPE: 2}


def test_an_outage_or_a_region_that_is_away_is_no_empty_answer(server, service, remote):
    source = remote("query_history", retry_for=0.1)
    service.unreachable = ["asia-east1"]
    with pytest.raises(SourceError, match="asia-east1 did not answer"):
        source.read(None)
    server.fail("GET", 503)
    with pytest.raises(SourceError, match="HTTP 503"):
        source.read(None)


def test_queries_that_created_no_job_count_once_in_every_region(
    server, service, remote, monkeypatch
):
    source, now = remote("query_history"), datetime.now(UTC)
    service.add("job", "SELECT c FROM p.d.t", 60)
    service.jobless += [(region, now - timedelta(days=1), SQL) for region in ("EU", "asia-east1")]
    first = source.read(None)
    assert (runs(first)[SHAPE], first.observed.problems) == (2, ())
    second = source.read(first)
    assert len(server.seen("POST")) == 2  # the view is billed, so it is not queried again yet
    monkeypatch.setattr(jobless, "_MIN_INTERVAL", timedelta())
    service.jobless.append(("EU", first.observed.jobless_until["shop/eu"], SQL))
    assert runs(source.read(second))[SHAPE] == 3


def test_a_refused_query_of_the_jobs_view_is_reported_and_retried(server, service, remote):
    source = remote("query_history")
    service.add("job", SQL, 60)
    service.jobless.append(("EU", datetime.now(UTC) - timedelta(days=1), SQL))
    server.fail("POST", 403, times=2)
    first = source.read(None)
    assert runs(first) == {SHAPE: 1}
    assert "INFORMATION_SCHEMA.JOBS of shop in eu: HTTP 403" in first.observed.problems[1].message
    second = source.read(first)
    assert (runs(second), second.observed.problems) == ({SHAPE: 2}, ())


def test_the_api_counts_a_continuous_query_that_started_before_the_window(service, remote):
    source = remote("query_history", days=5)
    service.add("stream", SQL, 100 * 24 * 60, continuous=True)["state"] = "RUNNING"
    first = source.read(None)
    assert [runs(report) for report in (first, source.read(first))] == [{SHAPE: 5}] * 2


ENDED_YESTERDAY = {"end_time": str(NOON - timedelta(1)), "error_result": {"reason": "stopped"}}


@pytest.mark.parametrize(
    ("days_ago", "columns", "run_count"),
    [
        (100, {"state": "RUNNING", "continuous": "true"}, 5),
        (100, {"state": "RUNNING"}, 5),
        (3, ENDED_YESTERDAY, 3),
        (1, ENDED_YESTERDAY | {"continuous": True}, 1),
        (1, {"state": "RUNNING"}, 1),
        (1, ENDED_YESTERDAY, None),
    ],
)
def test_a_continuous_query_counts_on_each_day_that_it_ran(read, days_ago, columns, run_count):
    jobs = [job(SQL, days_ago, **columns), job("SELECT 1")]
    report = read(jobs, settings="days = 5")
    assert runs(report).get(SHAPE) == run_count
    assert len(report.observed.days) == 1
    assert runs(read(jobs, report, "days = 5")) == runs(report)


@pytest.mark.parametrize(
    "cells",
    [
        {"total_bytes_billed": "lots"},
        {"total_bytes_billed": -1, "dml_statistics": {"inserted_row_count": "n/a"}},
        {"end_time": "soon", "start_time": "#####"},
        {"creation_time": "#VALUE!"},
        {"creation_time": None},
        {"state": "finished"},
        {"job_id": None},
        {"project_id": "no project"},
        {"labels": "[{broken"},
        {"error_result": "{broken", "session_info": "{broken"},
        {"destination_table": "t"},
        {"referenced_tables": [{"table_id": "t"}]},
        {"user_email": "\ud800"},
    ],
    ids=lambda cells: "-".join(cells),
)
def test_a_job_with_an_invalid_cell_still_counts_as_a_read(read, cells):
    report = read([job(SQL) | cells, job("SELECT 1")])
    assert runs(report) == {SHAPE: 1}
    assert [(p.file, p.line) for p in report.observed.problems] == [("jobs.json", 1)]


def test_the_only_job_of_an_export_counts_despite_an_invalid_cell(read):
    assert runs(read([job(SQL, total_bytes_billed="lots")])) == {SHAPE: 1}


@pytest.mark.parametrize("text", ["project_id,job_id,creation_time,query\n,,,\n", "[]", " [\n]"])
def test_an_export_without_rows_is_refused(read, text):
    with pytest.raises(SourceError, match=r"jobs\.json:1: the export has no rows"):
        read(text)
