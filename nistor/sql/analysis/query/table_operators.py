"""PIVOT, UNPIVOT and MATCH_RECOGNIZE."""

from collections.abc import Iterable, Iterator

from nistor.sql.analysis.assignment import conform
from nistor.sql.analysis.context import Context
from nistor.sql.analysis.flow import as_sides, chosen, computed, either, labelled, with_sides
from nistor.sql.analysis.query import expressions, keys
from nistor.sql.analysis.query.resolution import note_whole_row, resolve
from nistor.sql.analysis.scope import Relation, Scope, Uses
from nistor.sql.analysis.typecheck import Clashes
from nistor.sql.analysis.values import Record, Rest, Scalar, Value, concatenate, describe, type_of
from nistor.sql.syntax import nodes
from nistor.sql.syntax.placeholders import has_placeholder
from nistor.sql.types import UNKNOWN


def apply(context: Context, operator: nodes.TableOperator, scope: Scope) -> Relation:
    # Their aggregates are not those of a select list around them.
    outer = context.clause, context.uses
    context.uses = Uses()
    if isinstance(operator, nodes.Pivot):
        row = _pivot(context, operator, scope)
    elif isinstance(operator, nodes.Unpivot):
        row = _unpivot(context, operator, scope)
    else:
        row = _match_recognize(context, operator, scope)
    context.clause, context.uses = outer
    context.spend(row.size)
    return Relation(row, False, scope.sides, scope.ordering)


def _pivot(context: Context, pivot: nodes.Pivot, scope: Scope) -> Record:
    """The columns that the PIVOT does not name are its grouping keys."""
    context.clause = "pivot_aggregate"
    aggregates = [expressions.evaluate_item(context, item, scope) for item in pivot.aggregates]
    column = expressions.evaluate_in(context, "pivot_column", pivot.column, scope)
    _check_pivot(context, pivot, column)
    sides = as_sides([column], "pivot_column")
    named = _columns_named([*pivot.aggregates, pivot.column], scope)
    kept = _all_columns(context, scope).without(frozenset(named))
    keys.check_distinct(context, kept, "GROUP BY", pivot.at)
    scope.restrict(as_sides([kept], "group_by"))
    context.spend(len(pivot.values) * len(aggregates))
    filtered = [with_sides(value, sides) for value in aggregates]
    # A placeholder stands for any number of values, each of which names columns.
    listed = [value for value in pivot.values if value.alias or not _is_placeholder(value)]
    rest = Rest(computed(UNKNOWN, filtered)) if len(listed) < len(pivot.values) else None
    names = [
        _column_name(item.alias, value, column) for value in listed for item in pivot.aggregates
    ]
    return concatenate([kept, Record(names, filtered * len(listed), rest)])


def _is_placeholder(item: nodes.Item) -> bool:
    return has_placeholder(item.text)


def _check_pivot(context: Context, pivot: nodes.Pivot, column: Value) -> None:
    subject, clashes = nodes.subject_of([pivot.column]), Clashes()
    keys.check_grouped(context, column, "PIVOT", pivot.column.at, subject)
    for item in pivot.values:
        conform(context.evaluate(item.value, Scope()), type_of(column), clashes)
    context.report_clashes(clashes, "PIVOT's list of values", pivot.column.at, subject)


def _column_name(prefix: str | None, item: nodes.Item, column: Value) -> str:
    name = item.alias or _value_name(item.value, describe(column))
    if prefix:
        return f"{prefix}_{name}"
    is_text = isinstance(item.value, nodes.Literal) and item.value.type == "STRING"
    is_kept = item.alias or (is_text and describe(column) != "DATE")
    return f"_{name}" if name[:1].isdigit() and not is_kept else name


def _value_name(value: nodes.Expression, column_type: str) -> str:
    if isinstance(value, nodes.StructOf):
        parts = ((item.alias, _value_name(item.value, "")) for item in value.items)
        return "_".join(name for part in parts for name in part if name)
    if not isinstance(value, nodes.Literal):
        return value.parts[-1] if isinstance(value, nodes.Name) else ""
    if value.type == "NULL":
        return "NULL"
    if "DATE" in (value.type, column_type):
        return value.text.replace("-", "_")
    if value.type == "STRING":
        return value.text or "empty_string_value"
    return value.text.lower().replace("-", "minus_").replace(".", "_point_")


def _unpivot(context: Context, unpivot: nodes.Unpivot, scope: Scope) -> Record:
    context.clause = "unpivot_column"
    groups = [[resolve(context, name, scope) for name in each.columns] for each in unpivot.groups]
    for group, columns in zip(unpivot.groups, groups, strict=True):
        # With no label of its own, a row is labelled with the names of its columns.
        if not group.label:
            labelled_row = Record([name.parts[-1] for name in group.columns], columns)
            context.note_exposed_names(labelled_row, unpivot, "a label of UNPIVOT")
    clashes = Clashes()
    if any(len(group) != len(unpivot.value_names) for group in groups):
        clashes.add("column_mismatch", "Its groups of columns differ in length")
    values: list[Value] = [
        labelled(
            chosen(either(column, clashes, exact=True)), f"UNPIVOT({name} FOR {unpivot.label_name})"
        )
        for name, column in zip(unpivot.value_names, zip(*groups, strict=False), strict=False)
    ]
    context.report_clashes(
        clashes, "UNPIVOT", unpivot.at, unpivot.value_names[0] if values else None
    )
    if not unpivot.keeps_nulls:
        scope.restrict(as_sides(values, "unpivot_column"))
    kept = _all_columns(context, scope).without(frozenset(_columns_named(unpivot.groups, scope)))
    names = [*unpivot.value_names[: len(values)], unpivot.label_name]
    labels = [each.label for each in unpivot.groups if isinstance(each.label, nodes.Literal)]
    label_type = "INT64" if any(each.type == "INT64" for each in labels) else "STRING"
    label = Scalar(label_type, expression=f"UNPIVOT(... FOR {unpivot.label_name})")
    return concatenate([kept, Record(names, [*values, label])])


def _match_recognize(context: Context, node: nodes.MatchRecognize, scope: Scope) -> Record:
    row = concatenate(scope.parts)
    inner = Scope(scope.parent)
    inner.ranges = scope.ranges
    # A column comes before a pattern variable of the same name, as in `high AS high > 0`.
    inner.parts = scope.parts
    inner.loose_ranges = {name.lower(): row for name, _ in node.definitions}
    context.clause = "match_recognize"
    partition = [expressions.evaluate_item(context, item, scope) for item in node.partition]
    for item, value in zip(node.partition, partition, strict=True):
        keys.check_partition(context, value, item.value)
    scope.restrict(as_sides(partition, context.clause))
    scope.restrict(keys.sides(context, context.clause, node.order, scope))
    for _, condition in node.definitions:
        scope.restrict(keys.condition(context, context.clause, condition, inner, ["aggregate"]))
    measures = [expressions.evaluate_item(context, item, inner) for item in node.measures]
    return Record(
        [item.name for item in (*node.partition, *node.measures)], [*partition, *measures]
    )


def _all_columns(context: Context, scope: Scope) -> Record:
    for part in scope.parts:
        note_whole_row(context, part)
    return concatenate(scope.parts)


def _columns_named(parts: Iterable[nodes.Node], scope: Scope) -> Iterator[str]:
    for node in parts:
        if isinstance(node, nodes.Name):
            path = [part.lower() for part in node.parts]
            is_qualified = path[0] in scope.ranges or path[0] in scope.loose_ranges
            yield path[1] if is_qualified and len(path) > 1 else path[0]
        else:
            yield from _columns_named(nodes.operands(node), scope)
