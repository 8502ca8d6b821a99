"""What the engine finds in a script.

A path names a leaf (`a`, `s.f`, `items[].sku`, `tags[]`) in the case that its schema spells it.
Every sequence is in a fixed order, so equal lineage encodes to equal bytes.
"""

from typing import Literal, Protocol

from msgspec import Struct

from nistor.model import Routine, TableSchema
from nistor.sql.unchecked import Unchecked

RESULT = "!result"

# The statement was not read at all.
UNREADABLE = frozenset({"syntax_error", "unsupported", "limit_exceeded", "internal_error"})
# The statement was read, but a placeholder in it may be any column of its tables.
PLACEHOLDER_NAME = "placeholder_name"
# It was read but for a placeholder that stands for a whole clause.
UNREAD_PLACEHOLDER = "unread_placeholder"
# Given these schemas, BigQuery would refuse the statement.
FAULTS = frozenset(
    {"unknown_column", "ambiguous_column", "duplicate_column", "column_mismatch", "type_mismatch"}
    | {"ungrouped_column", "invalid_sql"}
)


Form = Literal["clear", "masked", "hashed"]


class Schemas(Protocol):
    """All that the engine knows of the world outside the script."""

    def table(self, name: str) -> TableSchema | None:
        """The answer's own name is the one that lineage uses, so a shard can fold."""

    def routine(self, name: str) -> Routine | None: ...


class Diagnostic(Struct, frozen=True):
    code: str
    message: str
    line: int
    column: int
    clause: str | None = None
    # The table, function or column that it is about, as written.
    subject: str | None = None


class Input(Struct, frozen=True, order=True, gc=False):
    table: str
    path: str
    # False if the value cannot be had back from the result: counts, sums, conditions, subscripts.
    holds_value: bool = True
    form: Form = "clear"
    # During the analysis, the start and length of what a mask leaves.
    piece: tuple[int, int] = (0, 0)


class SideInput(Struct, frozen=True, gc=False):
    table: str
    path: str
    clauses: tuple[str, ...]


class Reference(Struct, frozen=True, gc=False):
    """A column or struct of a permanent table that the SQL spells out.

    It counts when the name has come through `*`, a whole struct, a CTE or a temp table.
    """

    table: str
    path: str
    clause: str
    line: int


class ColumnLineage(Struct, frozen=True, gc=False):
    path: str
    type: str
    expression: str | None
    inputs: tuple[Input, ...]
    side_inputs: tuple[SideInput, ...]
    # `partial`: it has more inputs than these. `untraced`: it has inputs, but none is known.
    status: Literal["traced", "constant", "partial", "untraced"]
    # One input, and nothing on the way but `wrappers`.
    copy: bool
    wrappers: tuple[str, ...]
    line: int


class Passed(Struct, frozen=True, order=True, gc=False):
    """A `*` over a row or struct whose columns are not all known."""

    table: str
    path: str  # of the struct; "" for the table's row
    # Names, in lower case, that do not come this way.
    hidden: tuple[str, ...]
    # The columns have no inputs but those that `Passed` entries give.
    is_whole: bool
    copy: bool


class Write(Struct, frozen=True):
    """All that a script does to one permanent table or view, or its final query (`RESULT`)."""

    name: str
    kind: Literal["table", "view", "materialized_view", "result"]
    # `replace`: the script decides the schema. `create`: only if the table is not there yet (IF
    # NOT EXISTS, an appending output). `modify`: DML. `alter`: it edits the schema it was given.
    mode: Literal["replace", "create", "modify", "alter", "drop"]
    # The schema that the script leaves it with; None after DML alone, or if that is not known.
    schema: TableSchema | None
    columns: tuple[ColumnLineage, ...]
    # These five cover every statement that leads to this write, through temp tables, variables,
    # routines and the conditions around it, and no others.
    reads: tuple[str, ...]
    # The tables whose columns a `*` or a whole row expands, wherever that leads.
    starred: tuple[str, ...]
    # What decides which rows it holds; for DELETE, that is all there is.
    side_inputs: tuple[SideInput, ...]
    references: tuple[Reference, ...]
    diagnostics: tuple[Diagnostic, ...]
    line: int
    # The persistent routines that those statements call, known or not.
    calls: tuple[str, ...] = ()
    # It is known only from the words of a statement that could not be read.
    salvaged: bool = False
    # Columns, in lower case, that it is sure to lack though its schema is not known whole.
    excluded: tuple[str, ...] = ()
    # It adds no rows, as with UPDATE, DELETE and ALTER, so it writes only the listed columns.
    in_place: bool = False
    # The uses of columns, in those statements, whose types could not be checked.
    unchecked: tuple[Unchecked, ...] = ()
    # Where the columns that its schema does not list come from.
    passed: tuple[Passed, ...] = ()


class Analysis(Struct, frozen=True):
    writes: tuple[Write, ...]
    # These four cover the whole script, with the statements that lead to no write.
    reads: tuple[str, ...]
    starred: tuple[str, ...]
    references: tuple[Reference, ...]
    diagnostics: tuple[Diagnostic, ...]
    # The persistent routines that it defines.
    routines: tuple[Routine, ...]
    calls: tuple[str, ...] = ()
    # What it drops beside tables.
    dropped_routines: tuple[str, ...] = ()
    dropped_datasets: tuple[str, ...] = ()
    unchecked: tuple[Unchecked, ...] = ()
    # All that it reads and all its faults are in the bodies of routines that it never calls.
    only_defines: bool = False
    any_case_datasets: tuple[str, ...] = ()
