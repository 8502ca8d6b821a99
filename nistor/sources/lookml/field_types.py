"""The SQL that each type of field wraps around what its parameters say."""

from collections.abc import Iterator

from nistor.model import ANY_OF
from nistor.sources.lookml.definitions import Member, Model
from nistor.sources.lookml.sql import Sql, all_of, at, into, listed
from nistor.sources.lookml.syntax import Node
from nistor.sources.lookml.timeframes import build_duration, build_timeframe

# The parameters whose value is the name of another field.
NAME_FIELDS = ("start_location_field", "end_location_field", "based_on", "based_on_time")
_AGGREGATES = {
    "count": "COUNT({})",
    "count_distinct": "COUNT(DISTINCT {})",
    "min": "MIN({})",
    "max": "MAX({})",
    "list": "STRING_AGG(CAST({} AS STRING))",
    **dict.fromkeys(("sum", "sum_distinct"), "SUM({})"),
    **dict.fromkeys(("average", "average_distinct", "median", "median_distinct"), "AVG({})"),
    **dict.fromkeys(("percentile", "percentile_distinct"), "AVG({})"),
}
_DIMENSIONS = {"yesno": "IF({}, TRUE, FALSE)", "tier": "IF(({}) < 0, '', '')"}
_DIMENSIONS["bin"] = _DIMENSIONS["tier"]


def field_sql(
    member: Member, alias: str, written: dict[str, Sql], conditions: list[Sql], model: Model
) -> Sql:
    """`written` has its parameters that hold SQL, and `conditions` its filters or its cases."""
    node, kind = member.node, member.node.text("type")
    others = [sql for key, sql in written.items() if key != "sql"]
    value = written.get("sql") or Sql(at(node, f"`{alias}`.`{node.value}`"))
    if node.key in ("parameter", "filter"):
        return written.get("sql") or Sql(at(node, f"{ANY_OF}()"))
    if node.key == "measure":
        if "sql" not in written and (others or kind in ("count", "")):
            value = others.pop(0) if others else Sql(at(node, "1"))
        if conditions := [*conditions, *(into("({}) IS NOT NULL", key) for key in others)]:
            value = Sql("IF(", all_of(conditions, node), ",\n", value, ", NULL)")
        return into(_AGGREGATES.get(kind, "{}"), value)
    if conditions:
        return into("IF({}, '', '')", all_of(conditions, node))
    if kind.startswith("duration"):
        start, end = (written.get(key, Sql(at(node, "NULL"))) for key in ("sql_start", "sql_end"))
        interval = member.part or kind.removeprefix("duration_")
        return build_duration(interval, start, end, node.text("datatype"))
    if others and "sql" not in written:
        return into("TO_JSON_STRING(STRUCT({}))", listed(others, ",\n"))
    if member.part or kind.startswith("date"):
        timeframe = member.part or kind.removeprefix("date_")
        return build_timeframe(timeframe, value, node.text("datatype"), model)
    return into(_DIMENSIONS.get(kind, "{}"), value)


def unwritten(node: Node) -> Iterator[str]:
    """What decides the field's values, and does not show in its SQL here."""
    if (kind := node.text("type")).startswith(("median", "percentile")):
        yield from (kind, node.text("percentile"))
    yield from (item.value for key in ("tiers", "bins") for item in node.items(key))
    for case in node.all("case"):
        yield from (*(when.text("label") for when in case.all("when")), case.text("else"))
