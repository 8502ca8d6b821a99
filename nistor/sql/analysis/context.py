"""Everything that one analysis carries from statement to statement."""

from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import accumulate
from typing import Any

from msgspec import Struct

from nistor.sql.analysis.bindings import Bindings
from nistor.sql.analysis.inner_graph import InnerGraph
from nistor.sql.analysis.scope import Relation, Scope, Uses
from nistor.sql.analysis.state import State, Trail
from nistor.sql.analysis.targets import Target
from nistor.sql.analysis.typecheck import Clashes, Doubt, is_known, shown
from nistor.sql.analysis.values import NOTHING, Place, Side, Value, scalars, union
from nistor.sql.limits import MAX_NESTING, Budget, exceeded
from nistor.sql.names import Defaults
from nistor.sql.result import FAULTS, Diagnostic, Schemas
from nistor.sql.syntax.nodes import Expression, Node, Query, Source
from nistor.sql.syntax.statements import CreateRoutine
from nistor.sql.unchecked import Unchecked


class Definition(Struct, frozen=True):
    """A routine, with the defaults under which its body is read."""

    routine: CreateRoutine
    name: str
    defaults: Defaults


class Frame(Struct):
    """The names that a routine's body, or dynamic SQL, gets from its caller."""

    arguments: dict[str, Value] = {}
    tables: dict[str, Relation] = {}
    parameters: dict[str, Value] = {}
    # EXECUTE IMMEDIATE ... INTO takes the rows of its query, which are then no result.
    captures: bool = False
    # More than a value of its text is built at run time, so nothing in it is certainly wrong.
    is_partly_known: bool = False


class Context(ABC):
    """Expressions and queries hold one another, so their analyses meet through this."""

    def __init__(self, sql: str, schemas: Schemas, defaults: Defaults) -> None:
        self.sql = sql
        self.schemas = schemas
        self.defaults = defaults
        self.state = State()
        self.frame = Frame()
        self.inner_graph: InnerGraph | None = None
        self.bindings: Bindings | None = None
        # Whether a table is taken for a well-known one by its name, and those that were.
        self.trusts_names = True
        self.assumed: set[str] = set()

        self.targets: dict[str, Target] = {}
        self.definitions: dict[str, Definition | None] = {}
        self.called: set[str] = set()
        self.dropped_datasets: set[str] = set()
        # The routine that is being read without a call, and so without arguments.
        self.on_trial: Definition | None = None
        self.trails: dict[tuple[Any, ...], Trail] = {}

        # The statement at hand, where it starts, and the conditions around it.
        self.trail = Trail()
        self.at = 0
        self.guards: frozenset[Side] = NOTHING
        self.guard_trails: frozenset[Trail] = NOTHING
        # The partitioning columns that it must still filter on, and where their tables are read.
        self.unfiltered: dict[Place, int] = {}
        self.budget = Budget()
        self.spend = self.budget.spend

        # The expression at hand.
        self.clause = "select"
        self.uses = Uses()
        # Inside an aggregate, for one, a column comes before a select alias of the same name.
        self.columns_first = False
        # Inside UNNEST, a path may go on through arrays.
        self.flattens = False

        # Inside a routine or dynamic SQL, all is reported at the outermost call.
        self.call_site: int | None = None
        self.calling: list[str] = []
        self.call_results: dict[Hashable, Value | Relation] | None = None

        # As bytes, since text is also split at form feeds and the like.
        lines = f"{sql} ".encode("ascii", "replace").splitlines(keepends=True)
        self._line_starts = [0, *accumulate(map(len, lines[:-1]))]
        self.line: Callable[[int], int] = partial(bisect_right, self._line_starts)

    @abstractmethod
    def evaluate(self, node: Expression, scope: Scope) -> Value: ...

    @abstractmethod
    def query(self, node: Query, outer: Scope) -> Relation: ...

    def placed(self, value: Value, node: Node, position: int) -> Value:
        """The value as it comes from one of a join's sources, or of a set operation's arms."""
        return value

    def note_source(self, source: Source, scope: Scope) -> None:  # noqa: B027
        """Hook: `scope` has just received the columns of the FROM item `source`, and no others."""

    def note_exposed_names(self, value: Value, node: Node, subject: str) -> None:  # noqa: B027
        """Hook: `node` turns the field names of `value` into data, which `subject` describes."""

    def trail_at(self, at: int) -> Trail:
        """A statement that runs again in a loop keeps its trail, so that the loop can settle."""
        return self.trails.setdefault((at, self.call_site, *self.calling), Trail())

    def begin(self, at: int) -> None:
        self.trail = self.trail_at(at)
        self.trail.earlier |= self.guard_trails
        self.at, self.clause, self.uses = at, "", Uses()
        self.columns_first = self.flattens = False

    def position(self, at: int) -> int:
        return at if self.call_site is None else self.call_site

    def _place(self, at: int) -> tuple[int, int]:
        position = self.position(at)
        line = self.line(position)
        return line, position - self._line_starts[line - 1] + 1

    def report(self, code: str, message: str, at: int | None, subject: str | None = None) -> None:
        if self.frame.is_partly_known and code in FAULTS:
            return
        line, column = self._place(self.at if at is None else at)
        if self.calling:
            message += f" (in {self.calling[-1]})"
        clause = self.clause or None
        self.trail.diagnostics.add(Diagnostic(code, message, line, column, clause, subject))

    def report_clashes(self, clashes: Clashes, where: str, at: int, subject: str | None) -> None:
        for clash in clashes:
            self.report(clash.code, f"{where}: {clash.message}", at, clash.subject or subject)
        for doubt in clashes.doubts:
            self.note_unchecked(doubt, where, at, subject)

    def note_unchecked(
        self, doubt: Doubt, where: str, at: int, subject: str | None, position: int = 0
    ) -> None:
        """Keeps it if a column's type bears on it, or if it shows something of a parameter's."""
        columns: set[Place] = set()
        parameter = None
        for value in doubt.values:
            for leaf in scalars(value):
                if is_known(leaf):
                    columns.update([(each.table, each.path) for each in leaf.inputs])
                elif leaf.literal:
                    parameter = leaf.constant
        if columns or parameter:
            place = (where, subject, *self._place(at), self.clause or None)
            types = tuple(map(shown, doubt.values))
            rule = (doubt.rule, doubt.arguments, parameter, doubt.is_settled, position)
            self.trail.unchecked.add(Unchecked(*place, types, tuple(sorted(columns)), *rule))

    def note_filter(self, sides: frozenset[Side]) -> None:
        for table, path, _ in sides if self.unfiltered else ():
            self.unfiltered.pop(
                (table, path.lower().replace("_partitiondate", "_partitiontime")), None
            )

    def report_unfiltered(self) -> None:
        self.clause = "from"
        for (table, column), at in self.unfiltered.items():
            message = (
                f"Cannot query over {table} without a filter on {column}, its partitioning column"
            )
            self.report("invalid_sql", message, at, table)
        self.unfiltered = {}

    def refer(self, places: frozenset[Place], at: int) -> None:
        if places:
            position = at if self.call_site is None else self.call_site
            self.trail.references.add((places, self.clause, position))

    @contextmanager
    def under(self, sides: frozenset[Side] = NOTHING) -> Iterator[None]:
        """The statements inside rest on the one at hand, and on the columns of its condition."""
        outer = self.guards, self.guard_trails
        self.guards, self.guard_trails = union((self.guards, sides)), frozenset((self.trail,))
        try:
            yield
        finally:
            self.guards, self.guard_trails = outer

    @contextmanager
    def inside(self, name: str, at: int, frame: Frame, defaults: Defaults) -> Iterator[None]:
        """Reads other text than the script's: a routine's body, or dynamic SQL."""
        if len(self.calling) >= MAX_NESTING:
            raise exceeded("calls inside one another", MAX_NESTING)
        saved = self.frame, self.defaults, self.call_site, self.columns_first, self.flattens
        self.frame, self.defaults, self.call_site = frame, defaults, self.position(at)
        self.columns_first = self.flattens = False
        self.calling.append(name)
        try:
            yield
        finally:
            self.calling.pop()
            self.frame, self.defaults, self.call_site, self.columns_first, self.flattens = saved
