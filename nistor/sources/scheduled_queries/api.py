"""BigQuery's scheduled queries, from the Data Transfer API."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

from google.cloud import bigquery_datatransfer_v1 as transfers
from msgspec.structs import replace

from nistor.errors import SourceError
from nistor.model import Problem, Report
from nistor.sources.common.google_cloud import as_json, call_options, explained, rest_client
from nistor.sources.common.records import BadRecords, combine, unread
from nistor.sources.scheduled_queries import (
    DATA_SOURCE,
    OwnerInfo,
    ScheduledQueriesConfig,
    TransferConfig,
    configs_of,
    report_of,
)

_CONCURRENCY = 8


def read_scheduled_queries(
    config: ScheduledQueriesConfig, project: str, previous: Report
) -> Report:
    found: list[TransferConfig] = []
    failures: list[SourceError] = []
    bad = BadRecords()
    options = call_options(config)
    with rest_client(transfers.DataTransferServiceClient, config) as client:
        for location in config.locations:
            parent = f"projects/{project}/locations/{location}"
            request = {"parent": parent, "data_source_ids": [DATA_SOURCE]}
            try:
                with explained(f"scheduled queries of {parent}"):
                    listed = list(map(as_json, client.list_transfer_configs(request, **options)))
                found += configs_of(listed, bad)
            except SourceError as error:
                failures.append(error)
        if len(failures) == len(config.locations):
            raise failures[0]
        owners = _Owners(client, options, previous)
        with ThreadPoolExecutor(_CONCURRENCY) as pool:
            found = list(pool.map(owners.fill, found))
    notes = Report(
        problems=(Problem("source_error", str(owners.failure)),) if owners.failure else ()
    )
    report = report_of(found, project, previous, bad)
    return combine([report, notes, *(unread(error, "") for error in failures)])


class _Owners:
    """The list leaves out each query's owner, so each is asked for by itself."""

    def __init__(self, client: Any, options: dict[str, Any], previous: Report) -> None:
        self._client = client
        self._options = options
        self._known = {s.properties.get("transfer_config"): s.owners for s in previous.scripts}
        self.failure: SourceError | None = None

    def fill(self, config: TransferConfig) -> TransferConfig:
        if config.owner_info.email:
            return config
        if self.failure is None:
            try:
                with explained(f"the owner of {config.display_name}"):
                    whole = self._client.get_transfer_config({"name": config.name}, **self._options)
                return replace(config, owner_info=OwnerInfo(whole.owner_info.email))
            except SourceError as error:
                self.failure = error
        return replace(config, owner_info=OwnerInfo(*self._known.get(config.name, ())[:1]))
