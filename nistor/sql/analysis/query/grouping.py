"""In a query that aggregates, every selected expression must be grouped or aggregated.

A key that is a column or a field covers it wherever it stands. Any other key covers only a whole
item of the select list, or a whole key of ORDER BY, that is written the same.
"""

from collections.abc import Iterable, Sequence

from nistor.sql.analysis.context import Context
from nistor.sql.analysis.query.projection import Output
from nistor.sql.analysis.scope import WHOLE_ROW, Use, Uses
from nistor.sql.syntax import nodes
from nistor.sql.syntax.nodes import Expression, Item, Name, Node, Select, SortKey, Star

_UNGROUPED = "is neither grouped nor aggregated"


def check(context: Context, select: Select, output: Output, order: Sequence[SortKey]) -> None:
    uses = context.uses
    is_aggregated = select.group or select.group_all or uses.aggregates
    if select.having and not is_aggregated and not uses.unknown_calls:
        context.report("invalid_sql", "HAVING needs GROUP BY or an aggregate", select.having.at)
    # Ordinals cannot be followed through columns that are not known.
    if is_aggregated and not output.row.rest:
        _check_groups(context, select, output, order)
    if select.distinct and order:
        # A star over columns that are not known may show any.
        if not output.row.rest:
            missing = _shown(uses, select, output).missing(order)
            _report(context, "order_by", missing, "is not among the DISTINCT columns")
        for key in filter(_Keys(uses, ()).has_aggregate, order):
            message = "After SELECT DISTINCT, ORDER BY takes no aggregate or window function"
            context.clause = "order_by"
            context.report("invalid_sql", message, key.at)


def _shown(uses: Uses, select: Select, output: Output) -> _Keys:
    """What the select list shows of the FROM clause."""
    items = {item.at: item for item in select.items}
    keys = _Keys(Uses(uses.names), ())
    for at, name in zip(output.positions, output.row.names, strict=True):
        if isinstance(column := _source(items[at], name), Star):
            keys.paths.append(keys.starred(column, name))
        else:
            keys.add(column)
    return keys


def _check_groups(
    context: Context, select: Select, output: Output, order: Sequence[SortKey]
) -> None:
    items = {item.at: item for item in select.items}
    columns = [
        _source(items[at], name)
        for at, name in zip(output.positions, output.row.names, strict=True)
    ]
    positions, written = _grouped_columns(select, output)
    keys = _Keys(context.uses, written)
    if select.group_all:
        positions = {at for at, column in enumerate(columns) if not keys.has_aggregate(column)}
    for position in sorted(positions):
        column, name = columns[position], output.row.names[position]
        if isinstance(column, Star):
            keys.paths.append(keys.starred(column, name))
        elif select.group_all or not keys.has_aggregate(column):
            keys.add(column)
        else:
            context.clause, name = "group_by", name or str(position + 1)
            message = f"GROUP BY {name} names an aggregate or window function"
            context.report("invalid_sql", message, column.at, name)
    for position, (column, name) in enumerate(zip(columns, output.row.names, strict=True)):
        if position not in positions:
            _report(context, "select", keys.missing_in_column(column, name), _UNGROUPED)
    _report(context, "having", keys.missing([select.having]), _UNGROUPED)
    _report(context, "qualify", keys.missing([select.qualify]), _UNGROUPED)
    _report(context, "window", keys.missing((select.windows or {}).values()), _UNGROUPED)
    keys.expressions += [column for column in columns if not isinstance(column, Star | Name)]
    for key in order:
        _report(context, "order_by", keys.missing_in_column(key.value, ""), _UNGROUPED)


def _grouped_columns(select: Select, output: Output) -> tuple[set[int], list[Expression]]:
    """The positions in the select list that GROUP BY names, and its other keys."""
    positions, others = set(), []
    for item in nodes.grouping_keys(select.group):
        key = item.value
        if (number := nodes.ordinal(key)) is not None:
            positions |= {number - 1} if 0 < number <= len(output.positions) else set()
        elif isinstance(key, Name) and (alias := key.text.lower()) in output.row.index:
            positions |= {i for i, name in enumerate(output.row.names) if name.lower() == alias}
        else:
            others.append(key)
    return positions, others


def _source(item: Item | Star, name: str) -> Expression | Star:
    """What computes a column of the select list, or the star that passes it on."""
    if isinstance(item, Item):
        return item.value
    return next((each.value for each in item.replaced if each.name.lower() == name.lower()), item)


def _report(context: Context, clause: str, names: Sequence[Name], why: str) -> None:
    for name in names:
        context.clause = clause
        context.report("ungrouped_column", f"Column {name.text} {why}", name.at, name.text)


class _Keys:
    """What has one value in each group."""

    def __init__(self, uses: Uses, keys: Iterable[Expression]) -> None:
        self.uses = uses
        self.paths: list[Use | None] = []
        self.expressions: list[Expression] = []
        for key in keys:
            self.add(key)

    def add(self, key: Expression) -> None:
        if isinstance(key, Name):
            self.paths.append(self.uses.names.get(id(key)))
        self.expressions.append(key)

    def has_aggregate(self, node: Node) -> bool:
        """Whether it calls an aggregate or window function of this query."""
        if isinstance(node, Name | nodes.Subquery):
            return False
        if id(node) in self.uses.aggregates or (isinstance(node, nodes.Call) and node.window):
            return True
        parts = [node.base] if isinstance(node, Star) else nodes.operands(node)
        return any(self.has_aggregate(part) for part in parts if part)

    def starred(self, star: Star, column: str) -> Use | None:
        base = self.uses.names.get(id(star.base)) if star.base else Use(None, WHOLE_ROW)
        return base and Use(
            base.table, (*(() if base.path == WHOLE_ROW else base.path), column.lower())
        )

    def missing_in_column(self, column: Expression | Star, name: str) -> list[Name]:
        if not isinstance(column, Star):
            missing = self.missing([column])
            if missing and not isinstance(column, nodes.Subquery):
                return [] if any(self._same(key, column) for key in self.expressions) else missing
            return missing
        if column.base and not isinstance(column.base, Name):
            return self.missing([column.base])
        use = self.starred(column, name)
        # The fields that a star takes out of a struct are grouped only by name or by ordinal.
        is_column = use is not None and len(use.path) == 1
        if use is None or (is_column and self._holds(use)):
            return []
        return [Name([name], at=column.at)]

    def missing(self, parts: Iterable[Node | None]) -> list[Name]:
        """The columns in these that are outside any key and any aggregate."""
        uses, found, pending = self.uses, [], [part for part in parts if part]
        for node in pending:
            if isinstance(node, Name):
                use = uses.names.get(id(node))
                if use and not self._holds(use):
                    found.append(node)
            elif id(node) not in uses.aggregates and id(node) not in uses.unknown_calls:
                pending += nodes.operands(node)
        return found

    def _holds(self, use: Use) -> bool:
        is_key = use in self.paths and use.holds(use)
        return is_key or any(key and key.holds(use) for key in self.paths)

    def _same(self, a: object, b: object) -> bool:
        if type(a) is not type(b):
            return False
        if isinstance(a, Name) and isinstance(b, Name):
            ours, theirs = self.uses.names.get(id(a)), self.uses.names.get(id(b))
            if ours and theirs:
                return ours == theirs or (ours.holds(theirs) and theirs.holds(ours))
            return a.text.lower() == b.text.lower()
        if isinstance(a, nodes.Operation) and isinstance(b, nodes.Operation):
            a, b = a.flattened(), b.flattened()
        if isinstance(a, Node):
            kept = nodes.meaningful_fields(type(a))
            return all(self._same(getattr(a, name), getattr(b, name)) for name in kept)
        if isinstance(a, list | tuple) and isinstance(b, list | tuple):
            return len(a) == len(b) and all(map(self._same, a, b, strict=False))
        return a == b
