"""The BigQuery client of the backend and the scheduler. Importing this needs the `google` extra."""

from google.cloud import bigquery

from nistor.model import Access
from nistor.sources.common import google_cloud
from nistor.workspace.config import GoogleConfig


def google_config(access: Access, timeout: float) -> GoogleConfig:
    return GoogleConfig(
        endpoint=access.endpoint,
        anonymous=access.anonymous,
        credentials_env=access.credentials_env,
        timeout=timeout,
        retry_for=timeout,
    )


def bigquery_client(config: GoogleConfig, project: str) -> bigquery.Client:
    """`project` runs the queries and pays for them."""
    return bigquery.Client(
        project,
        google_cloud.credentials_for(config),
        client_options=google_cloud.client_options(config),
    )
