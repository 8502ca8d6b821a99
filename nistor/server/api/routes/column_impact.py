"""Verdicts on a change to one field."""

from typing import Annotated

from litestar import Response, get
from litestar.params import FromQuery, QueryParameter

from nistor.answers.impact.column import ColumnImpact, column_impact
from nistor.answers.impact.formats import verdicts_as_csv, verdicts_as_mermaid
from nistor.answers.lineage.walk import DEFAULT_MAX_NODES
from nistor.formats.times import optional_time
from nistor.impact.field_change import ChangeKind, FieldChange
from nistor.server.api.inject import BaseUrl, Db
from nistor.server.api.params import (
    AsOf,
    ColumnName,
    Format,
    MaxNodes,
    NodeId,
    formatted,
)


@get(
    "/nodes/{node_id:str}/column_impact",
    tags=["Impact"],
    sync_to_thread=True,
)
def get_column_impact(
    database: Db,
    base_url: BaseUrl,
    node_id: NodeId,
    column_name: ColumnName,
    change: FromQuery[ChangeKind] = "drop",
    new_name: Annotated[str | None, QueryParameter(max_length=300)] = None,
    new_type: Annotated[str | None, QueryParameter(max_length=10_000)] = None,
    max_nodes: MaxNodes = DEFAULT_MAX_NODES,
    form: Format = "json",
    as_of: AsOf = None,
) -> Response[ColumnImpact | str]:
    """Which consumers fail, are blocked, change or cannot be judged. Safe ones are left out."""
    asked = FieldChange(node_id, column_name, change, new_name, new_type)
    impact = column_impact(database, asked, base_url, max_nodes, optional_time(as_of, "as_of"))
    to = impact.new_name or impact.new_type
    question = (node_id, change, column_name, to and f"to-{to}", as_of and f"as-of-{as_of}")
    return formatted(impact, form, verdicts_as_csv, verdicts_as_mermaid, question)
