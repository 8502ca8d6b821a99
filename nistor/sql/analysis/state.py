"""What a script has made so far, and the statements that made it."""

from collections.abc import Hashable, Iterable, Sequence
from itertools import takewhile

from msgspec import Struct
from msgspec.structs import replace

from nistor.model import TableSchema
from nistor.sql.analysis.flow import either
from nistor.sql.analysis.typecheck import HOLE
from nistor.sql.analysis.values import Record, Side, Value, fields, signature, union
from nistor.sql.result import Diagnostic
from nistor.sql.types import Type
from nistor.sql.unchecked import Unchecked

# A variable that holds SQL is followed through this many alternatives.
MAX_TEXTS = 8
# A hole after which anything may follow.
CUT = HOLE + "\ue001"


class Trail:
    """What one statement read and reported, and the earlier statements that it rests on."""

    __slots__ = ("calls", "diagnostics", "earlier", "reads", "references", "starred", "unchecked")

    def __init__(self) -> None:
        self.reads: set[str] = set()
        self.starred: set[str] = set()
        self.calls: set[str] = set()
        # The places, the clause and the offset.
        self.references: set[tuple[frozenset[tuple[str, str]], str, int]] = set()
        self.diagnostics: set[Diagnostic] = set()
        self.unchecked: set[Unchecked] = set()
        self.earlier: set[Trail] = set()


def rested_on(trails: Iterable[Trail]) -> set[Trail]:
    """These, and all that they rest on."""
    pending = list(trails)
    seen = set(pending)
    for trail in pending:
        pending += trail.earlier - seen
        seen |= trail.earlier
    return seen


def combined(trails: Iterable[Trail]) -> Trail:
    """One trail for all of these and all that they rest on."""
    total = Trail()
    for trail in rested_on(trails):
        total.reads |= trail.reads
        total.starred |= trail.starred
        total.calls |= trail.calls
        total.references |= trail.references
        total.diagnostics |= trail.diagnostics
        total.unchecked |= trail.unchecked
    return total


class Variable(Struct, frozen=True):
    value: Value
    type: Type
    trails: frozenset[Trail]
    # The strings that it may hold, for EXECUTE IMMEDIATE.
    texts: tuple[str, ...] = (HOLE,)


class TempTable(Struct, frozen=True):
    row: Record
    sides: frozenset[Side]
    ordering: frozenset[Side]
    trails: frozenset[Trail]


class State:
    __slots__ = ("is_reached", "schemas", "temp_tables", "variables")

    def __init__(self) -> None:
        self.variables: dict[str, Variable] = {}
        self.temp_tables: dict[str, TempTable] = {}
        # The permanent tables that the script has changed; None for one that it has dropped.
        self.schemas: dict[str, TableSchema | None] = {}
        # False after a jump. What follows is still read, but does not flow on.
        self.is_reached = True

    def size(self) -> int:
        return len(self.variables) + len(self.temp_tables) + len(self.schemas)

    def copy(self) -> State:
        other = State()
        other.is_reached = self.is_reached
        other.variables = self.variables.copy()
        other.temp_tables = self.temp_tables.copy()
        other.schemas = self.schemas.copy()
        return other

    def absorb(self, other: State) -> None:
        """Becomes the state after either this path through the script or the other."""
        if self.is_reached and not other.is_reached:
            return
        if other.is_reached and not self.is_reached:
            self.variables, self.temp_tables, self.is_reached = {}, {}, True
        for key, variable in other.variables.items():
            if (own := self.variables.setdefault(key, variable)) is not variable:
                self.variables[key] = _either_variable(own, variable)
        for key, table in other.temp_tables.items():
            if (own_table := self.temp_tables.setdefault(key, table)) is not table:
                self.temp_tables[key] = _either_table(own_table, table)
        for name, schema in other.schemas.items():
            if (own_schema := self.schemas.setdefault(name, schema)) is not schema:
                self.schemas[name] = _either_schema(own_schema, schema)

    def same_lineage(self, other: State) -> bool:
        return self.schemas == other.schemas and self._changes(other) == other._changes(self)

    def _changes(self, other: State) -> dict[tuple[bool, str], Hashable]:
        changes: dict[tuple[bool, str], Hashable] = {}
        for key, variable in self.variables.items():
            if other.variables.get(key) is not variable:
                changes[False, key] = signature(variable.value), variable.texts, variable.trails
        for key, table in self.temp_tables.items():
            if other.temp_tables.get(key) is not table:
                changes[True, key] = signature(table.row), table.sides, table.trails
        return changes


def either_by_name(records: Sequence[Record]) -> Record:
    """A row with the columns of all of `records`."""
    columns: dict[str, tuple[str, list[Value]]] = {}
    for record in records:
        for name, value in fields(record):
            columns.setdefault(name.lower(), (name, []))[1].append(value)
    names = [name for name, _ in columns.values()]
    rest = next((record.rest for record in records if record.rest), None)
    return Record(names, [either(values) for _, values in columns.values()], rest)


def few_texts(texts: Iterable[str]) -> tuple[str, ...]:
    """Once there are too many, only what they all start with is kept.

    That still shows the statement and its table, and it lets a text that grows in a loop settle.
    """
    distinct = tuple(dict.fromkeys(texts))
    if len(distinct) <= MAX_TEXTS and not any(CUT in text for text in distinct):
        return distinct
    pairs = zip(min(distinct), max(distinct), strict=False)
    start = "".join(first for first, _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
    return (start.partition(HOLE)[0] + CUT,)


def _either_variable(a: Variable, b: Variable) -> Variable:
    texts = few_texts((*a.texts, *b.texts))
    return Variable(either([a.value, b.value]), a.type, a.trails | b.trails, texts)


def _either_table(a: TempTable, b: TempTable) -> TempTable:
    sides, ordering = union((a.sides, b.sides)), union((a.ordering, b.ordering))
    return TempTable(either_by_name([a.row, b.row]), sides, ordering, a.trails | b.trails)


def _either_schema(a: TableSchema | None, b: TableSchema | None) -> TableSchema | None:
    if a is None or b is None:
        return a or b
    known = {column.name.lower() for column in a.columns}
    extra = tuple(column for column in b.columns if column.name.lower() not in known)
    return replace(a, columns=a.columns + extra, open=a.open or b.open)
