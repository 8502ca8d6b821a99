"""Dataform's compilation results, from its API."""

from typing import Any

from google.cloud import dataform_v1

from nistor.errors import SourceError
from nistor.model import Report
from nistor.sources.common.google_cloud import as_json, call_options, explained, rest_client
from nistor.sources.dataform import DataformConfig
from nistor.sources.dataform.graph import graph_of
from nistor.sources.dataform.reader import report_of
from nistor.workspace.files import join

_PAGE_SIZE = 500


def read_dataform(config: DataformConfig, default_project: str | None, canonical: bool) -> Report:
    subject = f"Dataform repository {config.repository}"
    options = call_options(config)
    with explained(subject), rest_client(dataform_v1.DataformClient, config) as client:
        name = _released(client, config) or _last_run(client, config)
        if not name:
            raise SourceError(f"{subject}: has neither a release nor a workflow that succeeded")
        result = as_json(client.get_compilation_result(request={"name": name}, **options))
        request = {"name": name, "page_size": _PAGE_SIZE}
        actions = list(map(as_json, client.query_compilation_result_actions(request, **options)))
    graph = {
        "compilationResultActions": actions,
        "graphErrors": {"compilationErrors": result.get("compilationErrors", [])},
        "projectConfig": result.get("codeCompilationConfig"),
    }
    folder = join(config.project_dir or "")
    return report_of(graph_of(graph, subject), folder, default_project, canonical)


def _released(client: Any, config: DataformConfig) -> str | None:
    """The list of results mixes in developers' workspaces, so ask what production runs."""
    options = call_options(config)
    if config.release_config:
        name = f"{config.repository}/releaseConfigs/{config.release_config}"
        release = client.get_release_config(request={"name": name}, **options)
        if not release.release_compilation_result:
            raise SourceError(f"the Dataform release {name} has not been compiled yet")
        return str(release.release_compilation_result)
    releases = {
        release.name.rpartition("/")[2]: str(release.release_compilation_result)
        for release in client.list_release_configs({"parent": config.repository}, **options)
        if release.release_compilation_result
    }
    if len(releases) > 1:
        names = ", ".join(sorted(releases))
        raise SourceError(
            f"{config.repository} has several releases; set `release_config`: {names}"
        )
    return next(iter(releases.values()), None)


def _last_run(client: Any, config: DataformConfig) -> str | None:
    request = {"parent": config.repository, "page_size": _PAGE_SIZE}
    runs = [
        run
        for run in client.list_workflow_invocations(request, **call_options(config))
        if run.state == dataform_v1.WorkflowInvocation.State.SUCCEEDED
    ]
    last = max(runs, key=lambda run: run.invocation_timing.start_time.seconds, default=None)
    return str(last.resolved_compilation_result or last.compilation_result) if last else None
