import json
from datetime import UTC, datetime

import pytest
from msgspec.structs import replace

from nistor.errors import InputError
from nistor.formats.jobs import Job, read_jobs

JOB = Job(
    project="p",
    job_id="j",
    ended_at=datetime(2026, 1, 31, 9, tzinfo=UTC),
    destination="p.d.t",
    bytes_billed=1_200_000,
)
TABLE = {"project_id": "p", "dataset_id": "d", "table_id": "t"}
ROW = {
    "project_id": "p",
    "job_id": "j",
    "creation_time": "2026-01-31 09:00:00",
    "destination_table": TABLE,
    "total_bytes_billed": "1200000",
    "error_result": None,
}
HEADER = "project_id,job_id,creation_time,destination_table,total_bytes_billed\n"


@pytest.mark.parametrize(
    "text",
    [
        json.dumps([ROW], indent=2),
        json.dumps(ROW | {"creation_time": "2026-01-31T10:00:00+01:00"}) + "\n\n",
        json.dumps(ROW | {"creation_time": "1.76985E9", "destination_table": json.dumps(TABLE)}),
        json.dumps(ROW | {"creation_time": 1769850000000}),
        HEADER + "p,j,2026-01-31 09:00:00.000000 UTC,p.d.t,1200000\n,,,,\n",
        "Jobs, January\n\n" + HEADER.upper() + 'p,j,2026-01-31 09:00,p:d.t,"1,200,000"',
        "sep=;\n" + HEADER.replace(",", ";") + "p;j;2026-01-31 09:00;p.d.t;1,2E+06",
        "project_id\tjob_id\tend_time\ttotal_bytes_billed\tdestination_table.project_id\t"
        "destination_table.dataset_id\tdestination_table.table_id\n"
        "p\tj\t2026-01-31 09:00\t1200000\tp\td\tt",
    ],
)
def test_every_form_of_export_reads_alike(text):
    assert read_jobs(text, "jobs").jobs == [JOB]


def test_sources_and_row_counts():
    row = ROW | {"referenced_tables": [TABLE], "dml_statistics": {"inserted_row_count": "4"}}
    assert read_jobs(json.dumps(row), "jobs").jobs == [
        replace(JOB, referenced_tables=("p.d.t",), inserted_rows=4)
    ]


def test_a_source_read_at_a_time_is_its_table_and_only_dml_counts_rows():
    row = ROW | {"referenced_tables": [TABLE | {"table_id": "t@1769850000000"}]}
    row |= {"job_type": "LOAD", "dml_statistics": {"inserted_row_count": "0"}}
    [job] = read_jobs(json.dumps(row), "jobs").jobs
    assert (job.referenced_tables, job.inserted_rows) == (("p.d.t",), None)


@pytest.mark.parametrize(
    "change",
    [
        {"error_result": {"reason": "invalidQuery"}},
        {"error_reason": "invalidQuery"},
        {"statement_type": "CREATE_VIEW"},
        {"statement_type": "DROP_TABLE"},
        {"state": "RUNNING"},
        {"statement_type": "SCRIPT"},
        {"destination_table": TABLE | {"dataset_id": "_3f2a", "table_id": "anon7c"}},
        {"destination_table": None},
    ],
)
def test_jobs_that_wrote_nothing(change):
    assert read_jobs(json.dumps(ROW | change), "jobs").jobs[0].written_table is None


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "jobs:1: not a JOBS export"),
        (HEADER + "p,j,01/02/2026,p.d.t,1", "jobs:2: '01/02/2026' is not a time"),
        (HEADER + "p,j,2026-01-31,p.d.t,lots", "jobs:2: total_bytes_billed"),
        (HEADER + "p,j,2026-01-31,t,1", "jobs:2: 't' is not a table"),
        (json.dumps(ROW | {"state": "finished"}), "jobs:1: state is 'finished'"),
        ("project_id,job_id,end_time,table_id\np,j,2026-01-31,t", "no row has a destination_table"),
        (f"Waiting on bqjob_r1 ... DONE\n{json.dumps([ROW])}", "jobs:1: text stands before"),
        (HEADER + 'p,j,2026-01-31,p.d.t,"1,200', "jobs:2: not valid CSV: unexpected end of data"),
        (f"[{json.dumps(ROW)},", "cut short"),
    ],
)
def test_a_bad_row_is_named(text, message):
    with pytest.raises(InputError, match=message):
        read_jobs(text, "jobs")


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ("{}", "the row has no project_id"),
        ('{"job', "not valid JSON"),
        (json.dumps(ROW | {"job_id": "\ud800"}), "surrogates not allowed"),
    ],
)
def test_a_bad_row_costs_only_itself(bad, message):
    export = read_jobs("\n".join([json.dumps(ROW), bad, json.dumps(ROW)]), "jobs")
    assert len(export.jobs) == 2
    assert export.unreadable.startswith("jobs:2: ")
    assert message in export.unreadable


@pytest.mark.parametrize("chunk", [1, 7, 300])
@pytest.mark.parametrize("is_array", [True, False])
def test_rows_and_their_lines_do_not_depend_on_where_a_read_ends(monkeypatch, chunk, is_array):
    listed = [ROW, ROW | {"state": "lost"}, ROW | {"query": "SELECT '[{\\n'"}]
    lines = [*map(json.dumps, listed), '{"job', json.dumps(ROW)]
    text = json.dumps(listed, indent=1) if is_array else "\n".join(lines)
    whole = read_jobs(text, "jobs")
    monkeypatch.setattr("nistor.formats.rows._CHUNK", chunk)
    assert read_jobs(text, "jobs") == whole


def test_no_cell_is_quoted_from_an_export_that_has_sql():
    text = "project_id,job_id,query,creation_time,destination_table\n"
    text += "p,j,SELECT 1,2026-01-31,\np,k,SELECT 1,'secret',\n" + 'p,l,"SELECT "secret,,\n'
    export = read_jobs(text, "jobs")
    assert [row.message[:7] for row in export.bad_rows] == ["jobs:3:", "jobs:4:"]
    assert "secret" not in export.unreadable


@pytest.mark.parametrize(
    "times",
    [
        ("2/1/2026 9:00", "1/31/2026 9:00 AM"),
        ("01/02/2026 09:00", "31/01/2026 09:00"),
        ("01.02.2026 09:00", "31.01.26 09:00"),
        ("1 Feb 2026 09:00", '"Jan 31, 2026 9:00"'),
        ("46054.375", "46053.375"),
    ],
)
def test_times_as_spreadsheets_write_them(times):
    export = read_jobs(HEADER + "".join(f"p,j,{time},p.d.t,1\n" for time in times), "jobs")
    found = sorted(f"{job.ended_at:%Y-%m-%d %H:%M}" for job in export.jobs)
    assert found == ["2026-01-31 09:00", "2026-02-01 09:00"]
