"""Pub/Sub topics, their subscriptions, and what those deliver to."""

from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import SplitResult, urlsplit

from google import pubsub_v1
from google.cloud import run_v2

from nistor import ids
from nistor.errors import SourceError
from nistor.model import Asset, Report
from nistor.sources.common.google_cloud import as_json, call_options, explained, rest_client
from nistor.sources.common.names import qualify
from nistor.sources.common.records import BadRecords, combine, text_in, unread
from nistor.sources.services import ServicesConfig
from nistor.workspace.config import OWNER_LABELS
from nistor.workspace.owners import owners_from_labels

Resource = dict[str, Any]

_PAGE_SIZE = 1000


def read_services(config: ServicesConfig, projects: Sequence[str], previous: Report) -> Report:
    subscriptions, failures = _subscriptions(config, projects)
    running = _cloud_run(config, projects) if config.regions else Report()
    # While a region cannot be listed, its services keep the hosts that they had.
    known = [*(a for a in previous.assets if a.id.startswith(running.unread)), *running.assets]
    by_host = {host: a.id for a in known for host in a.properties.get("hosts", "").split()}
    earlier = {asset.id: (*asset.upstream, *asset.downstream) for asset in previous.assets}
    assets: list[Asset] = []
    bad = BadRecords()
    for item in subscriptions:
        name = text_in(item, "name")
        own = _pubsub(name, "subscription").id if name else ""
        # While it is kept, so are the topic and the targets that only it tells of.
        with bad.reading(f"the subscription {name or 'with no name'}", own, *earlier.get(own, ())):
            assets += list(_subscription(item, by_host))
    # A subscription that could not be listed may have had any topic, table or endpoint.
    unlisted = (unread(error, "") for error in failures)
    return combine([Report(assets=tuple(assets)), running, bad.report(), *unlisted])


def _subscriptions(
    config: ServicesConfig, projects: Sequence[str]
) -> tuple[list[Resource], list[SourceError]]:
    found: list[Resource] = []
    failures = []
    with rest_client(pubsub_v1.SubscriberClient, config) as client:
        for project in projects:
            request = {"project": f"projects/{project}", "page_size": _PAGE_SIZE}
            try:
                with explained(f"subscriptions of {project}"):
                    found += map(
                        as_json, client.list_subscriptions(request, **call_options(config))
                    )
            except SourceError as error:
                failures.append(error)
    if len(failures) == len(projects):
        raise failures[0]
    return found, failures


def _cloud_run(config: ServicesConfig, projects: Sequence[str]) -> Report:
    parts, bad = [], BadRecords()
    with rest_client(run_v2.ServicesClient, config) as client:
        for project, region in ((p, r) for p in projects for r in config.regions):
            prefix = ids.asset_id("run", project, region, "")
            request = {"parent": f"projects/{project}/locations/{region}"}
            try:
                with explained(f"Cloud Run services of {project} in {region}"):
                    services = list(
                        map(as_json, client.list_services(request, **call_options(config)))
                    )
            except SourceError as error:
                parts.append(unread(error, prefix))
                continue
            for service in services:
                name = text_in(service, "name").rpartition("/")[2]
                with bad.reading(f"the Cloud Run service {name or 'with no name'}", prefix + name):
                    parts.append(Report(assets=(_service(prefix, service),)))
    return combine([*parts, bad.report()])


def _service(prefix: str, service: Resource) -> Asset:
    name = service["name"].rpartition("/")[2]
    tagged = [status.get("uri") for status in service.get("trafficStatuses", ())]
    urls = filter(None, [service.get("uri"), *service.get("urls", ()), *tagged])
    labels = service.get("labels", {})
    return Asset(
        prefix + name,
        "service",
        name=name,
        description=service.get("description"),
        labels=labels,
        owners=owners_from_labels(labels, OWNER_LABELS),
        properties={"hosts": " ".join(sorted({_split(url).hostname or "" for url in urls}))},
    )


def _subscription(subscription: Resource, by_host: dict[str, str]) -> Iterator[Asset]:
    topic = subscription.get("topic", "")
    topics = [_pubsub(topic, "topic")] if topic.startswith("projects/") else []  # or deleted
    targets = list(_targets(subscription, by_host))
    own = _pubsub(subscription["name"], "subscription")
    labels = subscription.get("labels", {})
    kinds = {
        "pushConfig": "push",
        "bigqueryConfig": "bigquery",
        "cloudStorageConfig": "storage",
        "bigtableConfig": "bigtable",
    }
    delivery = next((word for key, word in kinds.items() if subscription.get(key)), "pull")
    yield from topics
    yield from (target for target in targets if target.type != "service")
    yield Asset(
        own.id,
        own.type,
        name=own.name,
        labels=labels,
        owners=owners_from_labels(labels, OWNER_LABELS),
        properties={"delivery": delivery},
        upstream=tuple(asset.id for asset in topics),
        downstream=tuple(target.id for target in targets),
    )


def _targets(subscription: Resource, by_host: dict[str, str]) -> Iterator[Asset]:
    if endpoint := subscription.get("pushConfig", {}).get("pushEndpoint"):
        url = _split(endpoint)
        if url.hostname in by_host:
            yield Asset(by_host[url.hostname or ""], "service")
        else:
            # A password or a query string may be a secret.
            address = url.netloc.rpartition("@")[2].lower() + url.path.rstrip("/")
            yield Asset(ids.asset_id("endpoint", address), "endpoint", name=address)
    if table := subscription.get("bigqueryConfig", {}).get("table"):
        yield Asset(qualify(table), "table", streamed=True)
    if bucket := subscription.get("cloudStorageConfig", {}).get("bucket"):
        yield Asset(ids.asset_id("gcs", bucket), "bucket", name=bucket)
    if table := subscription.get("bigtableConfig", {}).get("table"):
        parts = table.split("/")[1::2]  # of projects/P/instances/I/tables/T
        yield Asset(ids.asset_id("bigtable", *parts), "dataset", name=table.rpartition("/")[2])
    if topic := subscription.get("deadLetterPolicy", {}).get("deadLetterTopic"):
        yield _pubsub(topic, "topic")


def _split(url: str) -> SplitResult:
    try:
        return urlsplit(url)
    except ValueError:  # whose message may quote a password
        raise ValueError("it has an address that is not a URL") from None


def _pubsub(resource: str, kind: str) -> Asset:
    path = resource.removeprefix("projects/")
    return Asset(ids.asset_id("pubsub", path), kind, name=path.rpartition("/")[2])
