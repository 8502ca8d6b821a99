"""Tells from a job's labels, id and comments who ran it, and through which tool."""

import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import NamedTuple

from nistor import ids
from nistor.formats.jobs import OWN_LABELS, Job

_BY_LABEL = {
    "looker_studio_report_id": "looker_studio",
    "looker_studio_datasource_id": "looker_studio",
    "looker-context-history_slug": "looker",
    "looker-context-history_id": "looker",
    "looker-context-instance_slug": "looker",
    "looker-context-user_id": "looker",
    "dbt_invocation_id": "dbt",
    "dataform_repository_id": "dataform",
    "dataform_workflow_execution_id": "dataform",
    "dataform_workflow_execution_action_id_name": "dataform",
    "airflow-dag": "airflow",
    "airflow-task": "airflow",
}
_BY_VALUE = {
    ("requestor", "looker_studio"): "looker_studio",
    ("data_source_id", "scheduled_query"): "scheduled_query",
    ("app", "dbt"): "dbt",
}
_BY_JOB_ID = re.compile(
    r"(?P<connected_sheets>sheets_dataconnector)|(?P<scheduled_query>scheduled_query_)"
    r"|(?P<airflow>airflow_)|(?P<dataform>dataform-)|(?P<console>bquxjob_)|(?P<bq>bqjob_)"
)
_BY_COMMENT = {"-- Looker Query Context": "looker", "-- Metabase::": "metabase"}
_DBT = re.compile(r'/\*\s*\{[^*]*?"app":\s*"dbt"[^*]*\*/')
_DBT_NODE = re.compile(r'"node_id":\s*"([a-z_]+\.[\w.-]+)"')
_DATAFORM_ACTION = "dataform_workflow_execution_action_id_"
_STUDIO_PAGES = {
    "looker_studio_report_id": "reporting",
    "looker_studio_datasource_id": "datasources",
}
_ID = re.compile(r"[\w-]{1,63}", re.ASCII)
_ACCOUNT = re.compile(r"[\w.+'@:/=|#-]{1,320}")


class Origin(NamedTuple):
    principal: str | None
    tool: str | None
    url: str | None = None
    asset: str | None = None


def is_own(job: Job) -> bool:
    return OWN_LABELS.items() <= job.labels.items()


def origin_of(job: Job) -> Origin:
    labels, sql = job.labels, job.query or ""
    if '"dbt"' in sql and (comment := _DBT.search(sql)):
        node = _DBT_NODE.search(comment[0])
        return Origin(job.user, "dbt", asset=ids.asset_id("dbt", node[1]) if node else None)
    for label in labels.items():
        if tool := _BY_LABEL.get(label[0]) or _BY_VALUE.get(label):
            return Origin(job.user, tool, _url(labels), _asset(tool, labels))
    if named := _BY_JOB_ID.match(job.job_id):
        return Origin(job.user, named.lastgroup)
    if "-- " in sql:
        return Origin(job.user, next((t for mark, t in _BY_COMMENT.items() if mark in sql), None))
    return Origin(job.user, None)


def completed(origin: Origin, tools: Mapping[str, str]) -> Origin:
    """With the tool that the settings give its account. A cell that slipped is no account."""
    principal = origin.principal if _ACCOUNT.fullmatch(origin.principal or "") else None
    named = (t for name, t in tools.items() if fnmatchcase((principal or "").lower(), name.lower()))
    return origin._replace(principal=principal, tool=origin.tool or next(named, None))


def _url(labels: Mapping[str, str]) -> str | None:
    for label, page in _STUDIO_PAGES.items():
        if label in labels and _ID.fullmatch(labels[label]):
            return f"https://lookerstudio.google.com/{page}/{labels[label]}"
    return None


def _asset(tool: str, labels: Mapping[str, str]) -> str | None:
    if tool == "dbt" and _ID.fullmatch(labels.get("node_id", "")):
        return f"dbt:{labels['node_id']}"
    if tool != "dataform":
        return None
    parts = [labels.get(_DATAFORM_ACTION + part, "") for part in ("schema", "name")]
    return f"dataform:{'.'.join(parts)}" if all(map(_ID.fullmatch, parts)) else None
