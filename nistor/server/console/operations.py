"""The pages of incidents and rules. Their forms act through the API."""

from typing import Literal

from litestar import get
from litestar.params import FromPath, FromQuery
from msgspec import structs, to_builtins

from nistor.answers.impact.incidents import IncidentImpact, incident_detail
from nistor.operations import rules
from nistor.operations.actions import list_actions
from nistor.operations.audit import list_entries
from nistor.operations.incidents import IncidentCreate, list_incidents
from nistor.operations.model import RuleDraft
from nistor.server.api.inject import BaseUrl, Config, Db, Summaries, requires
from nistor.server.console.history import BEFORE_INCIDENT, before_incidents
from nistor.server.console.news import News
from nistor.server.console.render import Page, PageNumber, Visit, page, page_of
from nistor.server.console.wording import moment, segment

_MAX_RESOLVED = 2000
_ACTIONS = 50


@get("/incidents", sync_to_thread=True)
def incidents_page(
    request: Visit,
    database: Db,
    summaries: Summaries,
    status: FromQuery[Literal["ongoing", "resolved"]] = "ongoing",
    number: PageNumber = 1,
) -> Page:
    if status == "resolved":
        found = database.reading(lambda tx: list_incidents(tx, ("resolved",), limit=_MAX_RESOLVED))
        reach: dict[str, IncidentImpact] = {}
    else:
        found, reach = summaries.ongoing()
    listed = page_of(found, number)
    return page(
        request,
        "incidents",
        resolved=status == "resolved",
        listed=listed,
        reach=reach,
        earlier=database.answer(lambda graph: before_incidents(graph, listed.rows)),
        lead_time=BEFORE_INCIDENT,
    )


@get("/incidents/new", guards=[requires("incidents:write")], sync_to_thread=True)
def new_incident_page(request: Visit, node_id: FromQuery[list[str] | None] = None) -> Page:
    return page(request, "incident_new", node_ids=node_id or ())


@get("/incidents/{incident_id:str}", sync_to_thread=True)
def incident_page(
    request: Visit, database: Db, base_url: BaseUrl, incident_id: FromPath[str]
) -> Page:
    incident = database.answer(lambda graph: incident_detail(graph, incident_id))
    news = News(
        f"Incident of {moment(incident.opened_at)}, now {incident.status}: {incident.title}",
        f"{base_url}/incidents/{segment(incident.id)}",
        bool(incident.blind_spots),
    )
    entries = database.reading(lambda tx: list_entries(tx, subject=incident.id))
    before = database.answer(lambda graph: before_incidents(graph, [incident]))[incident.id]
    return page(
        request,
        "incident",
        incident=incident,
        stored=to_builtins(
            {name: getattr(incident, name) for name in IncidentCreate.__struct_fields__}
        ),
        news=news,
        entries=entries,
        before=before,
        lead_time=BEFORE_INCIDENT,
    )


@get("/rules", sync_to_thread=True)
def rules_page(request: Visit, database: Db, settings: Config, number: PageNumber = 1) -> Page:
    return page(
        request,
        "rules",
        listed=page_of(rules.list_rules(database), number),
        actions=list_actions(database, limit=_ACTIONS),
        is_scheduled=settings.scheduler_enabled,
    )


@get("/rules/new", guards=[requires("rules:write")], sync_to_thread=True)
def new_rule_page(request: Visit, node_id: FromQuery[list[str] | None] = None) -> Page:
    draft = {field.name: field.default for field in structs.fields(RuleDraft)}
    draft |= {"name": "", "executor": {}, "executor_type": None, "targets": node_id or ()}
    return page(request, "rule_new", draft=draft)


@get("/rules/{rule_id:str}", sync_to_thread=True)
def rule_page(request: Visit, database: Db, settings: Config, rule_id: FromPath[str]) -> Page:
    rule = rules.as_seen_by(database.reading(lambda tx: rules.get_rule(tx, rule_id)), request.user)
    return page(
        request,
        "rule",
        rule=rule,
        stored=to_builtins(rule),
        actions=list_actions(database, rule_id=rule_id, limit=_ACTIONS),
        is_scheduled=settings.scheduler_enabled,
    )


handlers = [incidents_page, new_incident_page, incident_page, rules_page, new_rule_page, rule_page]
