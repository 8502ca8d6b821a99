"""What a node, a rule or an incident reaches."""

from collections.abc import Iterable
from typing import Annotated, Literal

from litestar import Response, get
from litestar.params import FromPath, QueryParameter

from nistor.answers.impact.formats import as_csv, as_mermaid, format_contacts_csv
from nistor.answers.impact.incidents import ImpactSummary
from nistor.answers.impact.node import NodeImpact, RuleImpact, node_impact, rule_impact
from nistor.answers.impact.people import Contacts, find_contacts
from nistor.answers.impact.reach import DEFAULT_DEPTH, MAX_DEPTH
from nistor.answers.lineage import assets
from nistor.answers.lineage.walk import DEFAULT_MAX_NODES, WalkOptions
from nistor.errors import ForbiddenError
from nistor.formats.times import parse_time
from nistor.operations.incidents import get_incident
from nistor.server.api.inject import BaseUrl, Config, Db, Summaries
from nistor.server.api.params import (
    AsOf,
    ExcludePatterns,
    Format,
    MaxNodes,
    NodeId,
    SchedulerDeps,
    answer_at,
    build_csv_response,
    formatted,
)
from nistor.store.database import Generation

_Depth = Annotated[int, QueryParameter(ge=1, le=MAX_DEPTH, description="Edges to follow.")]
_Since = Annotated[
    str | None,
    QueryParameter(
        description="Adds the ledger's writes from this time on: ISO 8601, UTC if bare."
    ),
]
_PeopleFormat = Annotated[Literal["json", "csv"], QueryParameter(name="format")]


@get("/nodes/{node_id:str}/impact", sync_to_thread=True)
def get_node_impact(
    database: Db,
    settings: Config,
    base_url: BaseUrl,
    node_id: NodeId,
    max_depth: _Depth = DEFAULT_DEPTH,
    exclude_patterns: ExcludePatterns = None,
    include_scheduler_deps: SchedulerDeps = False,
    since: _Since = None,
    max_nodes: MaxNodes = DEFAULT_MAX_NODES,
    form: Format = "json",
    as_of: AsOf = None,
) -> Response[NodeImpact | str]:
    """What lies downstream of a node, whom to tell, and the rules and queued actions on it."""
    options = WalkOptions(max_depth, exclude_patterns or (), include_scheduler_deps, max_nodes)
    start = None if since is None else parse_time(since, "since")
    impact = answer_at(
        database,
        as_of,
        lambda graph: node_impact(
            graph, node_id, options, base_url, start, settings.ledger_enabled
        ),
    )
    question = (
        node_id,
        "impact",
        *_describe_walk(options),
        since and f"since-{since}",
        as_of and f"as-of-{as_of}",
    )
    return formatted(impact, form, as_csv, as_mermaid, question)


@get("/nodes/{node_id:str}/people", sync_to_thread=True)
def get_node_people(
    database: Db,
    node_id: NodeId,
    max_depth: _Depth = DEFAULT_DEPTH,
    exclude_patterns: ExcludePatterns = None,
    include_scheduler_deps: SchedulerDeps = False,
    form: _PeopleFormat = "json",
    as_of: AsOf = None,
) -> Response[Contacts | str]:
    """The owners and subscribers of a node, and of what lies downstream of it."""
    options = WalkOptions(max_depth, exclude_patterns or (), include_scheduler_deps)

    def find_node_contacts(graph: Generation) -> Contacts:
        return find_contacts(graph, [assets.get(graph, node_id).id], options)

    contacts = answer_at(database, as_of, find_node_contacts)
    name_parts = (node_id, "people", *_describe_walk(options), as_of and f"as-of-{as_of}")
    return _build_contacts_response(contacts, form, name_parts)


@get("/incidents/{incident_id:str}/people", sync_to_thread=True)
def get_incident_people(
    database: Db, incident_id: FromPath[str], form: _PeopleFormat = "json"
) -> Response[Contacts | str]:
    """The owners and subscribers of an incident's nodes, and of all that they reach."""
    contacts = database.answer(
        lambda graph: find_contacts(graph, get_incident(graph, incident_id).node_ids)
    )
    return _build_contacts_response(contacts, form, ("incident", incident_id, "people"))


@get("/rules/{rule_id:str}/impact", sync_to_thread=True)
def get_rule_impact(
    database: Db,
    settings: Config,
    base_url: BaseUrl,
    rule_id: FromPath[str],
    max_depth: _Depth = DEFAULT_DEPTH,
    exclude_patterns: ExcludePatterns = None,
    include_scheduler_deps: SchedulerDeps = False,
    max_nodes: MaxNodes = DEFAULT_MAX_NODES,
) -> RuleImpact:
    """What a rule's targets reach together, with its subscribers and 30-day costs."""
    if not settings.scheduler_enabled:
        raise ForbiddenError("rule impact needs the scheduler; NISTOR_SCHEDULER_ENABLED is false")
    options = WalkOptions(max_depth, exclude_patterns or (), include_scheduler_deps, max_nodes)
    price = settings.price_per_tib
    return database.answer(lambda graph: rule_impact(graph, rule_id, options, price, base_url))


@get("/dashboard/impact-summary", sync_to_thread=True)
def get_impact_summary(summaries: Summaries, base_url: BaseUrl) -> ImpactSummary:
    """The tier and top consumers of every ongoing incident. Cached for 60 seconds."""
    return summaries.get(base_url)


def _describe_walk(options: WalkOptions) -> tuple[str | None, ...]:
    """Return the parts of a file name that distinguish `options`."""
    return (
        f"depth-{options.max_depth}",
        "with-rules" if options.include_scheduler_deps else None,
        f"without-{'-'.join(options.exclude_patterns)}" if options.exclude_patterns else None,
    )


def _build_contacts_response(
    contacts: Contacts, form: str, name_parts: Iterable[str | None]
) -> Response[Contacts | str]:
    if form == "csv":
        return build_csv_response(format_contacts_csv(contacts), name_parts)
    return Response(contacts)
