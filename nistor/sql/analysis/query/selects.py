"""One SELECT, clause by clause."""

from collections.abc import Sequence

from nistor.sql.analysis.context import Context
from nistor.sql.analysis.flow import as_sides
from nistor.sql.analysis.query import from_clause, grouping, keys, projection
from nistor.sql.analysis.scope import Relation, Scope, Uses
from nistor.sql.analysis.values import UNTRACED, Record, Side, Value, size_of
from nistor.sql.syntax.nodes import (
    Expression,
    Name,
    NamedArgument,
    Select,
    SortKey,
    grouping_keys,
    ordinal,
    subject_of,
)

_SELECT_STEPS = 10


def select(context: Context, node: Select, outer: Scope, order: Sequence[SortKey]) -> Relation:
    scope = Scope(outer)
    if node.source is not None:
        from_clause.add(context, node.source, scope)
    if node.where is not None:
        scope.restrict(keys.condition(context, "where", node.where, scope))
    for option in node.privacy.values if node.privacy else ():
        if isinstance(option, NamedArgument) and option.name == "privacy_unit_column":
            (unit,) = keys.evaluate(context, "group_by", [option.value], scope)
            keys.check_grouped(
                context, unit, "A privacy unit", option.at, subject_of([option.value])
            )
            scope.restrict(as_sides([unit], "group_by"))
    return project(context, node, scope, order)


def project(context: Context, node: Select, scope: Scope, order: Sequence[SortKey]) -> Relation:
    """The select list, and the clauses that can see its aliases."""
    outer = context.uses, context.clause
    scope.uses = context.uses = Uses()
    scope.windows = node.windows
    output = projection.evaluate(context, node.items, scope)
    row = scope.aliases = output.row
    context.spend(_SELECT_STEPS + output.built)
    if node.group or node.group_all:
        scope.restrict(_group(context, node, output, scope))
    if node.having is not None:
        scope.restrict(keys.condition(context, "having", node.having, scope, ["aggregate"]))
    if node.qualify is not None:
        scope.restrict(
            keys.condition(context, "qualify", node.qualify, scope, ["aggregate", "window"])
        )
    if node.distinct:
        context.clause = "distinct"
        keys.check_distinct(context, row, "SELECT DISTINCT", node.at)
        scope.restrict(as_sides([row], "distinct"))
    if order:
        scope.ordering |= sort(context, order, scope, row)
    # A window that nothing uses must still make sense.
    columns_first, context.columns_first = context.columns_first, True
    for window in (node.windows or {}).values():
        keys.window(context, window, scope)
    context.columns_first = columns_first
    grouping.check(context, node, output, order)
    scope.aliases = scope.uses = None
    context.uses, context.clause = outer
    value: Value = row
    if node.value_table == "VALUE":
        value = row.values[0] if row.values else UNTRACED
    positions = () if node.value_table == "VALUE" else output.positions
    is_value_table = node.value_table is not None
    return Relation(value, is_value_table, scope.sides, scope.ordering, positions, output.literals)


def sort(context: Context, order: Sequence[SortKey], scope: Scope, row: Record) -> frozenset[Side]:
    outer, context.clause = context.clause, "order_by"
    values = []
    for key in order:
        values.append(_numbered(context, key.value, row) or context.evaluate(key.value, scope))
        keys.check_sorted(context, values[-1], key.at, subject_of([key.value]))
    context.clause = outer
    context.spend(size_of(values))
    return as_sides(values, "order_by")


def _group(
    context: Context, node: Select, output: projection.Output, scope: Scope
) -> frozenset[Side]:
    context.clause, row = "group_by", output.row
    found: list[tuple[Value, int, str | None]] = []
    if node.group_all:
        columns = zip(row.values, output.positions, row.names, strict=False)
        found = [(value, at, name or None) for value, at, name in columns if at in output.plain]
    outer, before = context.columns_first, context.uses.count()
    for key in (item.value for item in grouping_keys(node.group)):
        # Only a key that is a bare name looks at the select list first.
        context.columns_first = outer or type(key) is not Name
        value = _numbered(context, key, row) or context.evaluate(key, scope)
        if isinstance(key, Name) and key.parts[1:] and _is_only_alias(key.parts[0].lower(), scope):
            message = f"Cannot GROUP BY a field of {key.parts[0]}, which the select list names"
            context.report("invalid_sql", message, key.at, key.text)
        found.append((value, key.at, subject_of([key])))
    context.columns_first = outer
    if context.uses.count() != before:
        message = "Aggregate and window functions are not allowed in GROUP BY"
        context.report("invalid_sql", message, node.group[0].at)
    for value, at, subject in found:
        keys.check_grouped(context, value, "GROUP BY", at, subject)
    values = list(output.plain.values()) if node.group_all else [value for value, _, _ in found]
    context.spend(size_of(values))
    return as_sides(values, "group_by")


def _is_only_alias(name: str, scope: Scope) -> bool:
    """Whether `name.field` would be a field of a selected column, and not a table's column."""
    position = scope.aliases.index.get(name) if scope.aliases else None
    row = scope.ranges.get(name) or scope.loose_ranges.get(name)
    return (
        position is not None
        and scope.aliases is not None
        and row in (None, scope.aliases.values[position])
    )


def _numbered(context: Context, key: Expression, row: Record) -> Value | None:
    """The column of the select list that a number stands for; None if the key is no number."""
    number = ordinal(key)
    if number is None:
        return None
    if 0 < number <= (row.rest.before if row.rest else len(row.values)):
        context.refer(row.values[number - 1].origins, key.at)
        return row.values[number - 1]
    if not row.rest:
        context.report("unknown_column", f"There is no column {number}", key.at, str(number))
    return UNTRACED
