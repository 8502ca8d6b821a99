"""The syntax tree of statements and scripts.

`keywords` is all that a statement says before its name, as in `CREATE OR REPLACE TEMP TABLE`.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import ClassVar, Literal

from nistor.sql.limits import StatementError
from nistor.sql.syntax.nodes import (
    Clause,
    Expression,
    Item,
    Name,
    NamedArgument,
    Node,
    Query,
    Source,
    Star,
    Table,
    TypeName,
    Words,
)
from nistor.sql.types import UNKNOWN, Type

TableKind = Literal["table", "view", "materialized_view"]


def options_in(clauses: Iterable[Clause]) -> dict[str, Expression]:
    return {
        option.name: option.value
        for clause in clauses
        if clause.keyword in ("OPTIONS", "SET OPTIONS")
        for option in clause.values
        if isinstance(option, NamedArgument)
    }


class BareQuery(Node):
    query: Query


class Command(Node):
    """A statement that touches no column, such as GRANT, COMMIT or DROP MODEL."""

    words: tuple[str, ...]


class Assert(Node):
    condition: Expression
    message: Expression | None


class Raise(Node):
    message: Expression | None


class ExportData(Node):
    clauses: list[Clause]
    query: Query


class CreateModel(Node):
    keywords: str
    name: Name
    transform: list[Item | Star]
    clauses: list[Clause]
    # Its training data and any other inputs, by name. A lone query has "".
    queries: list[tuple[str, Query]]


class CreateSchema(Node):
    """Or an ALTER SCHEMA that sets options."""

    keywords: str
    name: Name
    clauses: list[Clause]


class GraphElement(Node):
    table: Table
    # KEY, REFERENCES, PROPERTIES and the like.
    clauses: list[Clause]


class CreateGraph(Node):
    keywords: str
    name: Name
    nodes: list[GraphElement]
    edges: list[GraphElement]


class ColumnDefinition(Node):
    name: Name
    # A view's columns have none.
    declared: TypeName | None
    # NOT NULL, DEFAULT, OPTIONS and constraints.
    clauses: Sequence[Clause] = ()

    @property
    def type(self) -> Type:
        return self.declared.type if self.declared else UNKNOWN


class CreateTable(Node):
    """CREATE of a table or view, or LOAD DATA."""

    keywords: str
    name: Name
    kind: TableKind
    temporary: bool
    if_missing: bool
    columns: list[ColumnDefinition]
    # Constraints, PARTITION BY, CLUSTER BY, OPTIONS and the like.
    clauses: list[Clause]
    query: Query | None = None
    model: Table | None = None
    # How it follows its model: CLONE, COPY or REPLICA, which bring the rows, or LIKE.
    model_keyword: str = ""
    # Its rows come from files: an external table, or LOAD DATA.
    external: bool = False
    # Files may bring columns that the statement does not list.
    open: bool = False


class Insert(Node):
    """With neither `rows` nor `query`, it is MERGE's INSERT ROW."""

    columns: list[Name]
    rows: list[list[Item]]
    query: Query | None


class Assignment(Node):
    target: Name
    value: Item


class Update(Node):
    assignments: list[Assignment]


class Delete(Node):
    truncates: bool = False


class When(Node):
    sees: Literal["both", "source", "target"]
    condition: Expression | None
    action: Insert | Update | Delete


class Modify(Node):
    """INSERT, UPDATE, DELETE or TRUNCATE."""

    target: Table
    action: Insert | Update | Delete
    source: Source | None = None
    where: Expression | None = None


class Merge(Node):
    target: Table
    source: Source
    on: Expression
    whens: list[When]


class ColumnChange(Node):
    action: Literal["add", "drop", "rename", "retype", "touch"]
    column: ColumnDefinition
    # IF EXISTS or IF NOT EXISTS.
    optional: bool
    new_name: str = ""


class Alter(Node):
    keywords: str
    name: Name
    changes: list[ColumnChange]
    # What it changes beside columns, such as SET OPTIONS.
    clauses: list[Clause]
    new_name: Name | None = None


class Drop(Node):
    keywords: str
    name: Name
    kind: TableKind | Literal["routine"]


class DropDataset(Node):
    """With CASCADE. Without it, BigQuery drops only a dataset that is empty."""

    keywords: str
    name: Name


class Attach(Node):
    """A row access policy or an index, with its expressions on the table's row."""

    keywords: str
    table: Name
    clause: str
    parts: Sequence[Expression]


class RoutineParameter(Node):
    name: str
    # None for ANY TYPE and ANY TABLE.
    declared: TypeName | None
    mode: str = "IN"  # IN, OUT, INOUT or TABLE

    @property
    def type(self) -> Type:
        return self.declared.type if self.declared else UNKNOWN


class CreateRoutine(Node):
    keywords: str
    name: Name
    kind: Literal["function", "table_function", "procedure"]
    temporary: bool
    aggregate: bool
    parameters: list[RoutineParameter]
    # LANGUAGE, OPTIONS and the like, and a body that is not SQL.
    clauses: list[Clause]
    declared: TypeName | None = None
    # None if it is not written in SQL, or not given.
    body: Expression | Query | Block | None = None
    sql: str = ""

    spelling: ClassVar = ("sql",)

    @property
    def returns(self) -> Type:
        return self.declared.type if self.declared else UNKNOWN


class Declare(Node):
    names: list[Name]
    declared: TypeName | None
    value: Item | None


class SetVariables(Node):
    names: list[Name]
    # `SET (a, b) = ...` takes a struct apart.
    unpacks: bool
    value: Item


class CallProcedure(Node):
    name: Name
    arguments: list[Expression]


class ExecuteImmediate(Node):
    text: Expression
    into: list[Name]
    using: list[Item]


class Block(Node):
    body: list[Statement]
    handler: list[Statement] | None = None
    label: str | None = None


class Branches(Node):
    """IF or CASE. Without an ELSE, `otherwise` is empty."""

    subject: Expression | None
    arms: list[tuple[Expression, list[Statement]]]
    otherwise: list[Statement]


class Loop(Node):
    keyword: str  # LOOP, WHILE, REPEAT or FOR
    body: list[Statement]
    label: str | None
    condition: Expression | None = None
    variable: str | None = None
    query: Query | None = None


class Jump(Node):
    kind: Literal["break", "continue", "return"]
    label: str | None = None


class Unreadable(Node):
    error: StatementError
    words: tuple[str, ...] = ()

    spelling: ClassVar = ("error",)


Action = (
    BareQuery
    | Command
    | Assert
    | Raise
    | ExportData
    | CreateModel
    | CreateSchema
    | CreateGraph
    | CreateTable
    | Modify
    | Merge
    | Alter
    | Drop
    | DropDataset
    | Attach
    | CreateRoutine
    | Declare
    | SetVariables
    | CallProcedure
    | ExecuteImmediate
    | Block
    | Branches
    | Loop
    | Jump
    | Unreadable
)


class Statement(Node):
    action: Action
    text: str
    # Its hints, and whatever else it says that has no bearing on any column.
    remarks: Sequence[Words] = ()
    # The placeholders in it that stand for a clause.
    unread: Sequence[Name] = ()

    spelling: ClassVar = ("text",)


def flatten(statements: Iterable[Statement]) -> Iterator[Statement]:
    """Every statement in the order of the text, but for those in the bodies of procedures."""
    for statement in statements:
        yield statement
        action = statement.action
        if isinstance(action, Block):
            yield from flatten([*action.body, *(action.handler or ())])
        elif isinstance(action, Loop):
            yield from flatten(action.body)
        elif isinstance(action, Branches):
            yield from flatten([*(s for _, body in action.arms for s in body), *action.otherwise])
