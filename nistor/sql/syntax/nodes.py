"""The syntax tree of expressions and queries.

It keeps all that a script says, and each node knows where: `sql[node.at : node.end]` is its text.
Two trees are equal if their texts differ only in layout, comments, the case of keywords, brackets
that group nothing, and words that say nothing, such as AS.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import Any, ClassVar

from msgspec import Struct
from msgspec.structs import astuple

from nistor.sql.types import Type

_COMPARISONS = ("=", "!=", "<", "<=", ">", ">=", "LIKE", "NOT LIKE")
# Loosest first.
_LEVELS = (
    ("OR",),
    ("AND",),
    (*_COMPARISONS, "IS DISTINCT FROM", "IS NOT DISTINCT FROM"),
    ("|",),
    ("^",),
    ("&",),
    ("<<", ">>"),
    ("+", "-"),
    ("*", "/", "||"),
)
PRECEDENCE = {operator: level for level, operators in enumerate(_LEVELS) for operator in operators}


class Node(Struct, gc=False, eq=False, kw_only=True):
    """Nothing changes a tree once it is parsed, so threads can share one."""

    at: int = 0
    end: int = 0

    # The fields that depend on how the text is spelled, and so say nothing of their own.
    spelling: ClassVar[tuple[str, ...]] = ()

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and all(
            getattr(self, name) == getattr(other, name) for name in meaningful_fields(type(self))
        )

    def __ne__(self, other: object) -> bool:
        return not self == other


@cache
def meaningful_fields(kind: type[Node]) -> tuple[str, ...]:
    return tuple(f for f in kind.__struct_fields__ if f not in ("at", "end", *kind.spelling))


def children(node: Node) -> list[Node]:
    return _nodes_in(astuple(node), [])


def operands(node: Node) -> Iterator[Node]:
    """Its children, less the name of its function or field, which stands for no value."""
    name = node.name if isinstance(node, Call | Field) else None
    return iter([child for child in children(node) if child is not name])


def walk(node: Node) -> list[Node]:
    """The node and all below it, each before its children."""
    found = [node]
    for each in found:
        found += children(each)
    return found


def _nodes_in(values: Iterable[Any], found: list[Node]) -> list[Node]:
    for value in values:
        kind = type(value)
        if kind is list or kind is tuple:
            _nodes_in(value, found)
        elif kind is dict:
            found += value.values()
        elif kind not in (int, str) and isinstance(value, Node):
            found.append(value)
    return found


class Name(Node):
    """A dotted path: a column, field, range variable, table or routine."""

    parts: list[str]

    @property
    def text(self) -> str:
        return self.parts[0] if len(self.parts) == 1 else ".".join(self.parts)


class Words(Node):
    """Text that names no column and has no value, such as a hint, a constraint or `MODEL d.m`."""

    words: tuple[str, ...]


class TypeName(Node):
    type: Type
    # All its words, if it says more than the type: NOT NULL, COLLATE or OPTIONS.
    words: tuple[str, ...] = ()


class Clause(Node):
    """Keywords with what follows them: `ORDER BY a`, `OPTIONS (a = 1)` or just `NOT NULL`."""

    keyword: str
    values: Sequence[Expression] = ()


class Literal(Node):
    type: str
    text: str = ""
    # Its backslashes are backslashes.
    raw: bool = False


class Parameter(Node):
    """`@name`, `@@name`, or the nth `?`, whose name is n."""

    name: str


class SortKey(Node):
    value: Expression
    # As in `DESC NULLS FIRST`; "" if it gives none.
    direction: str = ""
    collation: Expression | None = None


class Window(Node):
    base: str | None
    partition: Sequence[Expression] = ()
    order: Sequence[SortKey] = ()
    unit: str | None = None  # ROWS or RANGE
    # One or two of CURRENT ROW, UNBOUNDED PRECEDING, `n FOLLOWING` and the like.
    bounds: Sequence[Clause] = ()


class Call(Node):
    # In capitals, unless it names a dataset's routine, whose case matters.
    function: str
    name: Name
    arguments: list[Expression]
    # DISTINCT, `*`, and what follows an aggregate's arguments.
    modifiers: Sequence[Clause] = ()
    window: Window | None = None

    spelling: ClassVar = ("name",)

    def has(self, keyword: str) -> bool:
        return any(modifier.keyword == keyword for modifier in self.modifiers)


class NamedArgument(Node):
    """`name => value` in a call, or `name = value` among options."""

    name: str
    value: Expression


class Operation(Node):
    """Binary operators of one precedence, applied from left to right."""

    operators: list[str]
    operands: list[Expression]

    def flattened(self) -> Operation:
        """Without the brackets of `(a + b) + c` or of `a AND (b AND c)`."""
        operators: list[str] = []
        operands: list[Expression] = []
        for operator, operand in zip(["", *self.operators], self.operands, strict=True):
            operators += [operator] if operator else []
            may_join = not operator or operator in ("AND", "OR")
            if (
                may_join
                and isinstance(operand, Operation)
                and PRECEDENCE[operand.operators[0]] == PRECEDENCE[self.operators[0]]
            ):
                inner = operand.flattened()
                operators += inner.operators
                operands += inner.operands
            else:
                operands.append(operand)
        return Operation(operators, operands, at=self.at, end=self.end)


class Unary(Node):
    """A run of NOT, or of `-`, `+` and `~`. The last applies first."""

    operators: list[str]
    value: Expression


class Is(Node):
    value: Expression
    negated: bool
    test: str  # NULL, TRUE, FALSE or UNKNOWN


class Between(Node):
    value: Expression
    negated: bool
    low: Expression
    high: Expression


class In(Node):
    """A test against a list of values, the elements of an array or the rows of a query."""

    value: Expression
    negated: bool
    operator: str  # IN, LIKE ANY or LIKE ALL
    values: Sequence[Expression] = ()
    array: Expression | None = None
    query: Subquery | None = None


class Case(Node):
    subject: Expression | None
    tests: list[Expression]
    results: list[Expression]
    otherwise: Expression | None


class Extract(Node):
    part: str  # as in DAY or WEEK(MONDAY)
    value: Expression
    time_zone: Expression | None


class Interval(Node):
    amount: Expression
    part: str  # as in DAY or YEAR TO MONTH


class Field(Node):
    base: Expression
    name: Name


class Subscript(Node):
    base: Expression
    position: Expression


class Cast(Node):
    safe: bool
    value: Expression
    type: TypeName
    format: Expression | None
    time_zone: Expression | None


class StructOf(Node):
    """`STRUCT(a, b AS c)`, or `(a, b)`, whose items have the alias ""."""

    items: list[Item]
    type: TypeName | None


class ArrayOf(Node):
    elements: list[Expression]
    type: TypeName | None


class Subquery(Node):
    kind: str  # scalar, ARRAY or EXISTS
    query: Query


class Lambda(Node):
    parameters: list[str]
    body: Expression


class Let(Node):
    """`WITH(a AS 1, a + 1)`."""

    bindings: list[tuple[str, Expression]]
    body: Expression


class TableArgument(Node):
    """`TABLE t` or `(SELECT ...)`, passed to a table function."""

    source: Table | TableCall | Derived


Expression = (
    Name
    | Words
    | Literal
    | Parameter
    | SortKey
    | Call
    | NamedArgument
    | Operation
    | Unary
    | Is
    | Between
    | In
    | Case
    | Extract
    | Interval
    | Field
    | Subscript
    | Cast
    | StructOf
    | ArrayOf
    | Subquery
    | Lambda
    | Let
    | TableArgument
)


def subject_of(operands: Iterable[Expression]) -> str | None:
    """The first of them that is a name, which a message about them is said to be about."""
    for operand in operands:
        if isinstance(operand, Name):
            return operand.text
    return None


def ordinal(key: Expression) -> int | None:
    if isinstance(key, Literal) and key.type == "INT64" and key.text.isdigit():
        return int(key.text[:19])
    return None


class Item(Node):
    """An expression with its alias, and the text that lineage shows for it."""

    value: Expression
    alias: str | None
    text: str
    # How `|> AGGREGATE` sorts by it.
    direction: str = ""

    spelling: ClassVar = ("text",)

    @property
    def name(self) -> str:
        """The alias, given or implied; "" if there is none."""
        if self.alias is not None:
            return self.alias
        if isinstance(self.value, Name):
            return self.value.parts[-1]
        return self.value.name.parts[-1] if isinstance(self.value, Field) else ""


class Star(Node):
    base: Expression | None
    excepted: list[Name]
    replaced: list[Item]


class Table(Node):
    """A table, a CTE or a path into an array; which one depends on the names in scope."""

    name: Name
    alias: str | None = None
    offset: str | None = None
    as_of: Expression | None = None
    # The whole path is one quoted identifier.
    quoted: bool = False


class Unnest(Node):
    array: Expression
    alias: str | None
    offset: str | None


class Derived(Node):
    query: Query
    alias: str | None


class TableCall(Node):
    name: Name
    arguments: list[Expression]
    alias: str | None


class JoinStep(Node):
    kind: str  # `,`, CROSS, INNER, LEFT, RIGHT or FULL
    source: Source
    on: Expression | None = None
    using: Sequence[Name] = ()


class Join(Node):
    first: Source
    steps: list[JoinStep]


class Pivot(Node):
    aggregates: list[Item]
    column: Expression
    values: list[Item]
    alias: str | None


class UnpivotGroup(Node):
    columns: list[Name]
    label: Expression | None


class Unpivot(Node):
    keeps_nulls: bool
    value_names: list[str]
    label_name: str
    groups: list[UnpivotGroup]
    alias: str | None


class MatchRecognize(Node):
    partition: list[Item]
    order: list[SortKey]
    measures: list[Item]
    # AFTER MATCH and PATTERN.
    pattern: Words
    definitions: list[tuple[str, Expression]]
    options: Clause | None
    alias: str | None


TableOperator = Pivot | Unpivot | MatchRecognize


class Transformed(Node):
    source: Source
    operator: TableOperator


class Sampled(Node):
    source: Source
    sample: Words


Source = Table | Unnest | Derived | TableCall | Join | Transformed | Sampled


class GroupingSet(Node):
    kind: str  # ROLLUP, CUBE, GROUPING SETS, or "" for a list in brackets
    keys: list[Item | GroupingSet]


def grouping_keys(keys: Iterable[Item | GroupingSet]) -> list[Item]:
    """Every key of a GROUP BY, whichever set it is in."""
    return [
        item
        for key in keys
        for item in (grouping_keys(key.keys) if isinstance(key, GroupingSet) else (key,))
    ]


class Select(Node):
    items: list[Item | Star]
    distinct: bool = False
    value_table: str | None = None  # STRUCT or VALUE
    # DIFFERENTIAL_PRIVACY or AGGREGATION_THRESHOLD, with its options.
    privacy: Clause | None = None
    source: Source | None = None
    where: Expression | None = None
    group: Sequence[Item | GroupingSet] = ()
    group_all: bool = False
    having: Expression | None = None
    qualify: Expression | None = None
    windows: dict[str, Window] | None = None


class SetOperator(Node):
    name: str  # UNION, INTERSECT or EXCEPT
    distinct: bool
    # None matches by position; else STRICT, INNER, LEFT or FULL.
    by_name: str | None
    columns: Sequence[Name]


class SetOperation(Node):
    """Arms joined by one operator, whose span is that of its first mention."""

    operator: SetOperator
    arms: list[Select | SetOperation | Query]


class Cte(Node):
    name: str
    query: Query
    # Under WITH RECURSIVE, the names that it reads as tables.
    mentions: frozenset[str]


class With(Node):
    ctes: list[Cte]
    recursive: bool


class Limit(Node):
    count: Expression | None  # None for ALL
    offset: Expression | None


class PipeItems(Node):
    """EXTEND, SET, RENAME or DROP, each of which edits columns."""

    operator: str
    items: list[Item | Star]
    windows: dict[str, Window] | None = None


class PipeAggregate(Node):
    items: list[Item | Star]
    keys: list[Item | GroupingSet]
    # GROUP AND ORDER BY.
    sorts: bool


class PipeKeys(Node):
    """WHERE, ORDER BY, DISTINCT, TABLESAMPLE or ASSERT, none of which changes the columns."""

    clause: str
    keys: Sequence[Expression]


class PipeAlias(Node):
    alias: str


class PipeSet(Node):
    operator: SetOperator
    arms: list[Query]


Pipe = (
    Select | PipeItems | PipeAggregate | PipeKeys | PipeAlias | PipeSet | JoinStep | TableCall
) | (With | Limit | TableOperator)


class Query(Node):
    with_: With | None
    body: Select | SetOperation | Query | Source
    order: Sequence[SortKey] = ()
    limit: Limit | None = None
    pipes: Sequence[Pipe] = ()
