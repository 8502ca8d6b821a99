"""The tools that Nistor reads. Nothing else outside a tool's own module names it."""

from pkgutil import resolve_name
from typing import Any

from nistor.sources.base import Tool

# Discovery asks in this order. Plain SQL comes last, and takes the files that are left.
_REGISTERED = (
    "catalog:CatalogTool",
    "bigquery:BigQuery",
    "scheduled_queries:ScheduledQueries",
    "dataform:Dataform",
    "dbt:Dbt",
    "services:Services",
    "microstrategy:MicroStrategy",
    "lookml:LookMLTool",
    "looker:Looker",
    "castor:Castor",
    "query_history:QueryHistory",
    "terraform:Terraform",
    "schemas:Schemas",
    "sql_files:PlainSql",
)
TOOLS: dict[str, type[Tool[Any]]] = {
    tool.kind(): tool for tool in (resolve_name(f"nistor.sources.{name}") for name in _REGISTERED)
}
# Declared assets and pushed events have no entry in `[[sources]]`, and their names are reserved.
BUILT_IN = {"declared": 0, "openlineage": 90}
_RANKS = BUILT_IN | {kind: tool.rank for kind, tool in TOOLS.items()}
# Where two sources disagree, the earlier kind wins: what people declare, then the live
# warehouse, the tools that build it, files that describe it, and last what jobs say of it.
PRECEDENCE = tuple(sorted(_RANKS, key=_RANKS.__getitem__))
