"""What the console shows of the history: a node's tab, and the changes before an incident."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from nistor.answers.lineage.changes import Changes, Question, changes_among, changes_of
from nistor.history.timeline import answer_as_of
from nistor.operations.incidents import Incident
from nistor.server.console.render import page_of
from nistor.server.console.view import View
from nistor.settings import Settings
from nistor.store.database import Database, Generation

BEFORE_INCIDENT = timedelta(days=7)

_MAX_CHANGES = 10_000
_MAX_INCIDENTS = 20
_CHANGES_OF_INCIDENT = 10


def history_tab(database: Database, settings: Settings, node_id: str, view: View) -> dict[str, Any]:
    asked = Question(view.start, view.upstream, view.column_name, _MAX_CHANGES)
    found = answer_as_of(database, view.time, lambda graph: changes_of(graph, node_id, asked))
    return {"history": found, "listed": page_of(found.changes, view.page)}


def before_incidents(graph: Generation, incidents: Sequence[Incident]) -> dict[str, Changes]:
    """By id, for the first few: each takes a walk."""
    return {
        incident.id: changes_among(
            graph,
            incident.node_ids,
            Question(incident.earliest_at - BEFORE_INCIDENT, True, limit=_CHANGES_OF_INCIDENT),
            until=incident.opened_at,
        )
        for incident in incidents[:_MAX_INCIDENTS]
    }
