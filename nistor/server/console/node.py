"""A node's page and its tabs."""

from collections.abc import Callable
from datetime import datetime
from typing import Any

from litestar import get
from litestar.params import FromPath
from msgspec import structs

from nistor import ids
from nistor.access.roles import User
from nistor.answers.impact.reach import DEFAULT_DEPTH
from nistor.answers.lineage import assets
from nistor.answers.lineage.columns import columns_of, leaves_named, stored_columns
from nistor.answers.usage.readers import readers_of
from nistor.errors import InputError, NistorError, NotFoundError
from nistor.history.timeline import answer_as_of, last_seen, span
from nistor.impact.field_change import PLAIN_TYPES
from nistor.operations.incidents import list_incidents
from nistor.operations.own_rules import own_rules
from nistor.operations.subscriptions import subscriptions_of
from nistor.server.api.inject import BaseUrl
from nistor.server.console import drawing, outline
from nistor.server.console.details import details
from nistor.server.console.history import history_tab
from nistor.server.console.impact import impact_tab
from nistor.server.console.render import Page, Visit, page, page_of
from nistor.server.console.view import View
from nistor.server.console.wording import exact_time
from nistor.settings import Settings
from nistor.store.database import Database, Generation

Values = dict[str, Any]

_MAX_SUGGESTED_FIELDS = 2000


@get("/nodes/{node_id:str}", sync_to_thread=True)
def node_page(request: Visit, base_url: BaseUrl, node_id: FromPath[str]) -> Page:
    database: Database = request.app.state.database
    settings: Settings = request.app.state.settings
    view = View.parse(request.query_params.multi_items())
    if view.column_of == node_id:
        view = structs.replace(view, column_of=None)
    try:
        values = answer_as_of(database, view.time, lambda graph: _heading(graph, node_id, view))
    except (InputError, NotFoundError) as fault:
        if view.as_of:
            return _render_as_of_error(request, node_id, view, fault)
        if not (last := database.answer(lambda graph: last_seen(graph, node_id))):
            raise
        # A link to an asset that has gone opens it as it last was.
        view = structs.replace(view, as_of=exact_time(last))
        values = answer_as_of(database, last, lambda graph: _heading(graph, node_id, view))
        values["is_gone"] = True
    values |= {
        "own": own_rules(database, node_id),
        "is_subscribed": node_id in subscriptions_of(database, request.user.name),
        "types": PLAIN_TYPES,
    }
    status, error = 200, None
    # A wrong pattern or column keeps the page and its form, so that it can be put right.
    try:
        if view.tab == "readers":
            values |= _readers(database, node_id, view, request.user)
        elif view.tab == "impact":
            values |= impact_tab(database, settings, node_id, view, base_url)
        else:
            values |= _TABS[view.tab](database, settings, node_id, view)
    except (InputError, NotFoundError) as fault:
        status, error = 400 if isinstance(fault, InputError) else 404, fault
    # A fault in the new name or type is explained next to its field.
    parameter, _, cause = str(error).partition(": ")
    values["to_fault"] = cause if parameter in ("new_name", "new_type") else None
    return page(request, f"node_{view.tab}", status, view=view, error=error, **values)


def _render_as_of_error(request: Visit, node_id: str, view: View, error: NistorError) -> Page:
    """Explain why `view.as_of` shows nothing. Raises NotFoundError if no time has the asset."""

    def load_history_start(graph: Generation) -> datetime | None:
        if not last_seen(graph, node_id):
            assets.get(graph, node_id)
        history = span(graph)
        return history.begins if history else None

    is_missing = isinstance(error, NotFoundError)
    return page(
        request,
        "as_of_error",
        404 if is_missing else 400,
        node_id=node_id,
        requested=view,
        cause=None if is_missing else str(error).removeprefix("as_of: "),
        history_start=request.app.state.database.answer(load_history_start),
    )


def _heading(graph: Generation, node_id: str, view: View) -> Values:
    columns = stored_columns(graph, [node_id]).get(node_id, [])
    return {
        "node": assets.describe(graph, node_id),
        "incidents": list_incidents(graph, node_id=node_id, limit=3),
        "is_gone": False,
        "column_count": len(columns),
        "fields": [column.name for column in columns[:_MAX_SUGGESTED_FIELDS]],
        "depth": view.max_depth
        or (outline.DEFAULT_DEPTH if view.tab == "lineage" else DEFAULT_DEPTH),
    }


def _lineage(database: Database, settings: Settings, node_id: str, view: View) -> Values:
    found = answer_as_of(
        database, view.time, lambda graph: outline.outline(graph, node_id, view, settings)
    )
    return {"outline": found, "drawing": drawing.draw(found, view)}


def _columns(database: Database, settings: Settings, node_id: str, view: View) -> Values:
    columns = answer_as_of(database, view.time, lambda graph: columns_of(graph, node_id)).columns
    matching = [column for column in columns if view.q.lower() in column.name.lower()]
    leaves = []
    if name := view.column_name:
        leaves = answer_as_of(database, view.time, lambda graph: leaves_named(graph, node_id, name))
    return {
        "listed": page_of(matching, view.page),
        "chosen": {leaf.name for leaf in leaves},
        "flagged": next((leaf for leaf in leaves if ids.is_within(name or "", leaf.name)), None),
    }


def _readers(database: Database, node_id: str, view: View, user: User) -> Values:
    names = "lineage:readers" in user.permissions
    column, time = view.column_name, view.time
    found = answer_as_of(
        database, time, lambda g: readers_of(g, node_id, column, names_accounts=names, as_of=time)
    )
    return {"found": found, "listed": page_of(found.readers, view.page), "names_accounts": names}


def _details(database: Database, settings: Settings, node_id: str, view: View) -> Values:
    return answer_as_of(database, view.time, lambda graph: details(graph, node_id, view))


_TABS: dict[str, Callable[[Database, Settings, str, View], Values]] = {
    "lineage": _lineage,
    "columns": _columns,
    "history": history_tab,
    "details": _details,
}
