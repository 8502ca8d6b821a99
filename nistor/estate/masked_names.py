"""Restores the masked names of observed queries that resolve to a known column."""

from collections import ChainMap
from functools import cache

from msgspec.structs import replace

from nistor.estate.estate import Estate
from nistor.estate.readings import all_leaves
from nistor.estate.schemas import Lookups
from nistor.model import Query
from nistor.sql.quoted_names import MASK_PREFIX, index_names, list_names, unmask_names


def unmask_queries(estate: Estate) -> dict[str, Query]:
    """Return the queries of `estate` by id, with no digest left in their SQL."""
    queries, lookups = estate.inventory.queries, Lookups(estate.registry)

    @cache
    def index_columns(table: str) -> dict[str, str]:
        paths = all_leaves(lookups.table(table))
        return index_names(name for path in paths for name in path.replace("[]", "").split("."))

    @cache
    def index_query_names() -> dict[str, str]:
        """Index the names in all queries: they are the columns of tables that have no schema."""
        return index_names(sorted({n for q in queries.values() for n in list_names(q.script.sql)}))

    def unmask(query: Query) -> Query:
        tables = (*query.script.depends_on, *query.writes)
        names = ChainMap(*map(index_columns, tables))
        fallback = "masked_value_{}"
        if any(schema is None or schema.open for schema in map(lookups.table, tables)):
            # The engine takes a placeholder for any column.
            names, fallback = names.new_child(index_query_names()), "{{masked_name_{}}}"
        sql = unmask_names(query.script.sql, names, fallback)
        return replace(query, script=replace(query.script, sql=sql))

    return {key: unmask(q) if MASK_PREFIX in q.script.sql else q for key, q in queries.items()}
