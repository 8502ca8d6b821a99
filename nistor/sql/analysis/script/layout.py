"""What a table's definition says beside names and types: partitioning, clustering and defaults."""

from collections.abc import Sequence

from msgspec.structs import replace

from nistor.model import Partitioning
from nistor.sql.analysis.assignment import conform
from nistor.sql.analysis.context import Context
from nistor.sql.analysis.query.expressions import evaluate_in
from nistor.sql.analysis.scope import Scope
from nistor.sql.analysis.typecheck import Clashes
from nistor.sql.analysis.values import describe
from nistor.sql.library.conversions import CLUSTERED, MAX_CLUSTERED, PARTITIONED
from nistor.sql.syntax.nodes import Call, Clause, Expression, Literal, Name, walk
from nistor.sql.syntax.statements import ColumnDefinition, CreateTable, options_in
from nistor.sql.types import NULL_TYPE, UNKNOWN, Type

_CLAUSES = {"PARTITION BY": "partition_by", "CLUSTER BY": "cluster_by"}


def partitioning(clauses: Sequence[Clause]) -> Partitioning | None:
    key = next((each.values[0] for each in clauses if each.keyword == "PARTITION BY"), None)
    parts = key.arguments if isinstance(key, Call) else [key] if key else []
    if not parts or not isinstance(parts[0], Name):
        return None
    column = parts[0].text.lower().replace("_partitiondate", "_partitiontime")
    # DAY or MONTH, or the bounds of integer ranges.
    steps = (
        n.text.upper() for part in parts[1:] for n in walk(part) if isinstance(n, Name | Literal)
    )
    unit = " ".join(step for step in steps if step != "GENERATE_ARRAY") or "DAY"
    return with_options(Partitioning(column, unit), clauses)


def with_options(partition: Partitioning | None, clauses: Sequence[Clause]) -> Partitioning | None:
    required = options_in(clauses).get("require_partition_filter")
    if partition is None or not isinstance(required, Literal):
        return partition
    return replace(partition, needs_filter=required.text == "TRUE")


def clustering(clauses: Sequence[Clause]) -> list[str]:
    keys = (key for each in clauses if each.keyword == "CLUSTER BY" for key in each.values)
    return [key.text.lower() for key in keys if isinstance(key, Name)]


def check_default(context: Context, column: ColumnDefinition, type_: Type) -> None:
    for clause in (clause for clause in column.clauses if clause.keyword == "DEFAULT"):
        clashes, name = Clashes(), column.name.text
        conform(context.evaluate(clause.values[0], Scope()), type_, clashes)
        context.report_clashes(clashes, f"The default of {name}", clause.at, name)


def check(context: Context, statement: CreateTable, scope: Scope) -> None:
    for column in statement.columns:
        check_default(context, column, column.type)
    query = statement.query
    is_sorted = bool(query and query.order and not (query.limit or query.pipes))
    for clause in statement.clauses:
        if clause.keyword == "CLUSTER BY" and len(clause.values) > MAX_CLUSTERED:
            message = f"CLUSTER BY takes at most {MAX_CLUSTERED} columns"
            context.report("invalid_sql", message, clause.at)
        if clause.keyword == "PARTITION BY" and is_sorted:
            message = "The result of a query with ORDER BY cannot be partitioned"
            context.report("invalid_sql", message, clause.at)
        for key in clause.values if clause.keyword in _CLAUSES else ():
            context.clause = _CLAUSES[clause.keyword]
            evaluate_in(context, context.clause, key, scope)
            _check_type(context, clause.keyword, key, scope)


def _check_type(context: Context, keyword: str, key: Expression, scope: Scope) -> None:
    column, function = key, ""
    if isinstance(key, Call) and key.arguments:
        column, function = key.arguments[0], key.function
    taken = CLUSTERED if keyword == "CLUSTER BY" else PARTITIONED.get(function)
    if isinstance(column, Name) and taken:
        given = describe(context.evaluate(column, scope))
        if given not in (*taken, UNKNOWN, NULL_TYPE):
            written = f"{function}({column.text})" if function else column.text
            message = f"{keyword} {written} takes {' or '.join(taken)}, not {given}"
            context.report("type_mismatch", message, column.at, column.text)
