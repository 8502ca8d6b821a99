"""A node's Blast Radius tab: what the whole node reaches, or the verdicts on one field."""

from functools import partial
from typing import Any

from nistor import ids
from nistor.answers.impact.column import column_impact
from nistor.answers.impact.node import NodeImpact, node_impact
from nistor.answers.impact.people import people_of, unowned
from nistor.answers.impact.reach import DEFAULT_DEPTH
from nistor.answers.lineage.assets import owners_of
from nistor.answers.lineage.overlay import OverlayLink, overlay_links
from nistor.history.timeline import answer_as_of
from nistor.impact.field_change import FieldChange
from nistor.server.console.news import News
from nistor.server.console.render import page_of
from nistor.server.console.view import View, query_of
from nistor.server.console.wording import moment
from nistor.settings import Settings
from nistor.store.database import Database, Generation
from nistor.store.matching import Patterns

Values = dict[str, Any]


def impact_tab(
    database: Database, settings: Settings, node_id: str, view: View, base_url: str
) -> Values:
    route = f"/api/v1{ids.console_path(node_id)}"
    if view.column_name:
        return _verdicts(database, node_id, view.column_name, view, route)
    options = view.walk_options(DEFAULT_DEPTH)
    since = view.start

    def answer(graph: Generation) -> tuple[NodeImpact, Values]:
        found = node_impact(graph, node_id, options, "", since, settings.ledger_enabled)
        # The message says that the node is wrong, which its own people need to hear too.
        owners = {node_id: owners_of(graph, [node_id]).get(node_id, ())}
        owners |= {node.id: node.owners for node in found.affected_nodes}
        return found, {
            "guesses": _guesses(graph, found, view) if settings.castor_links_enabled else {},
            "people": people_of(graph, owners),
            "unowned": unowned(owners),
        }

    impact, values = answer_as_of(database, view.time, answer)
    news = News(
        f"There is a problem with {node_id}" + (f", since {moment(since)}." if since else "."),
        base_url + ids.console_path(node_id) + view.link(page=1),
        bool(impact.blind_spots or view.exclude_patterns),
    )
    export = partial(
        query_of,
        format="csv",
        max_depth=options.max_depth,
        exclude_patterns=view.exclude_patterns,
        include_scheduler_deps=view.include_scheduler_deps,
        as_of=view.as_of,
    )
    return values | {
        "impact": impact,
        "listed": page_of(impact.affected_nodes, view.page),
        "export": f"{route}/impact{export(since=view.since)}",
        "people_export": f"{route}/people{export()}",
        "news": news,
    }


def _guesses(graph: Generation, impact: NodeImpact, view: View) -> dict[str, list[OverlayLink]]:
    """The dashboards that only Castor links to the blast radius, each with its links."""
    reached = {impact.node_id, *(node.id for node in impact.affected_nodes)}
    links = overlay_links(graph, list(reached))
    skipped = reached | Patterns(view.exclude_patterns).matching(link.target for link in links)
    guesses: dict[str, list[OverlayLink]] = {}
    for link in (link for link in links if link.target not in skipped):
        guesses.setdefault(link.target, []).append(link)
    return guesses


def _verdicts(database: Database, node_id: str, column: str, view: View, route: str) -> Values:
    new_name = view.to if view.change == "rename" else None
    new_type = view.to if view.change == "retype" else None
    impact = column_impact(
        database, FieldChange(node_id, column, view.change, new_name, new_type), as_of=view.time
    )
    export = query_of(
        format="csv",
        column_name=column,
        change=view.change,
        new_name=new_name,
        new_type=new_type,
        as_of=view.as_of,
    )
    return {
        "impact": impact,
        "listed": page_of(impact.affected_nodes, view.page),
        "export": f"{route}/column_impact{export}",
    }
