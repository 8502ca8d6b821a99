"""Rows of INFORMATION_SCHEMA.JOBS."""

import json
from datetime import UTC, datetime, timedelta
from itertools import count

CONFIG = """default_project = "p"
discover = true
[[sources]]
kind = "query_history"
path = "jobs.json"
"""
STUDIO = {"requestor": "looker_studio", "looker_studio_report_id": "r-1"}
NOON = datetime.now(UTC).replace(hour=12, minute=0, second=0, microsecond=0)

_numbers = count()


def record(table):
    return dict(zip(("project_id", "dataset_id", "table_id"), table.split("."), strict=True))


def job(sql, days_ago=1, user="ann@shop.example", labels=None, reads=(), into=None, **columns):
    number = next(_numbers)
    return {
        "project_id": "p",
        "job_id": f"job_{number}",
        "creation_time": f"{NOON - timedelta(days_ago, -number / 100):%Y-%m-%d %H:%M:%S.%f} UTC",
        "user_email": user,
        "job_type": "QUERY",
        "state": "DONE",
        "query": sql,
        "labels": [{"key": key, "value": value} for key, value in (labels or {}).items()],
        "referenced_tables": list(map(record, reads)),
        "destination_table": record(into or f"p._0f.anon{number}"),
    } | columns


def recurring(sql, days=(2, 1), **more):
    return [job(sql, days_ago, **more) for days_ago in days]


def lines(jobs):
    return "".join(json.dumps(row) + "\n" for row in jobs)
