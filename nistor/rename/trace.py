"""Records what every expression, query and write of a script resolves to, whatever its spelling.

Each FROM item and each computed value marks its leaves with its offset, and marks propagate as
side inputs do. A leaf is thus identified by where it was defined and how it was reached. An edited
script is equivalent to the original if its trace, mapped back to the original offsets and column
names, contains the original's trace. That one comparison detects every kind of name capture, and
every change in what is matched by name or by position.
"""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from nistor.estate.schemas import bare
from nistor.model import Output
from nistor.rename.patch import Edit, map_to_original
from nistor.rename.renaming import Renaming
from nistor.sql.analysis.scope import Relation, Scope
from nistor.sql.analysis.values import MARK, Array, Record, Scalar, Side, Value, map_leaves, scalars
from nistor.sql.analyze import Analyzer
from nistor.sql.limits import with_room
from nistor.sql.names import Defaults
from nistor.sql.result import RESULT, UNREADABLE, Schemas
from nistor.sql.syntax import nodes

# These select or group values, and compute none.
_STRUCTURAL = (nodes.Name, nodes.Field, nodes.StructOf, nodes.Let, nodes.SortKey)


class Event(NamedTuple):
    # In the original script. None for a write, and inside dynamic SQL or a stored routine.
    offset: int | None
    subject: str  # what would differ, for the error message
    value: Hashable


class Trace(NamedTuple):
    events: dict[Event, None]  # an ordered set, in evaluation order
    skipped_statement_count: int


@with_room
def trace_script(
    sql: str,
    schemas: Schemas,
    defaults: Defaults,
    outputs: Sequence[Output],
    renaming: Renaming,
    edits: Sequence[Edit] = (),
) -> Trace:
    """Return the trace of `sql`, which already has `edits` and reads the fields of `renaming`
    under their new name. For the original script, `renaming` has no paths."""
    tracer = _Tracer(sql, schemas, defaults, renaming, edits)
    tracer.run(outputs).check_uncalled(True)
    tracer.record_writes()
    diagnostics = (each for trail in tracer.trails.values() for each in trail.diagnostics)
    return Trace(tracer.events, len({each for each in diagnostics if each.code in UNREADABLE}))


class _Tracer(Analyzer):
    def __init__(
        self,
        sql: str,
        schemas: Schemas,
        defaults: Defaults,
        renaming: Renaming,
        edits: Sequence[Edit],
    ) -> None:
        super().__init__(sql, schemas, defaults)
        self.events: dict[Event, None] = {}
        self._renaming, self._inverse = renaming, renaming.invert()
        map_offset = map_to_original(edits)
        # By node `id`. A node that an edit inserted has None, and one of other text no entry.
        self._offsets = {
            id(node): map_offset(node.at) for each in self.statements for node in nodes.walk(each)
        }
        self._values: dict[int, Value] = {}

    def evaluate(self, node: nodes.Expression, scope: Scope) -> Value:
        value = super().evaluate(node, scope)
        if not isinstance(node, _STRUCTURAL):
            if isinstance(value, Scalar):
                self._record_operands(node, value)
            value = self._add_mark(value, node, replaces_marks=isinstance(value, Scalar))
        is_name, is_array = isinstance(node, nodes.Name), isinstance(value, Array)
        subject = "what a name refers to" if is_name else "the value of an expression"
        # An array has the same leaves as the lambda parameter that iterates over it.
        self._record(node, subject, ((is_array, self._identify_leaf(x)) for x in scalars(value)))
        self._values[id(node)] = value
        return value

    def query(self, node: nodes.Query, outer: Scope) -> Relation:
        relation = super().query(node, outer)
        self._record(node, "a column of a query", map(self._identify_leaf, scalars(relation.row)))
        self._record(node, "the rows of a query", [self._identify_sides(relation.sides)])
        return relation

    def note_source(self, source: nodes.Source, scope: Scope) -> None:
        scope.replace_values(lambda value: self._add_mark(value, source))

    def note_exposed_names(self, value: Value, node: nodes.Node, subject: str) -> None:
        self._record(node, subject, [tuple(self._list_field_names(value))])

    def record_writes(self) -> None:
        for table, target in self.targets.items():
            for rows in target.rows:
                for index, (path, leaf, _) in enumerate(rows.leaves, 1):
                    # A `*` may pass the new name to the script's result.
                    column = f"column {index} of the result"
                    if table != RESULT:
                        column = f"{table}.{self._restore_path(table, path)}"
                    self.events[Event(None, column, self._identify_leaf(leaf))] = None
            subject = f"the rows of {'the result' if table == RESULT else table}"
            for sides in target.sides:
                self.events[Event(None, subject, self._identify_sides(sides))] = None

    def _record(self, node: nodes.Node, subject: str, values: Iterable[Hashable]) -> None:
        offset = self._offsets.get(id(node))
        self.events.update((Event(offset, subject, value), None) for value in values)

    def _record_operands(self, node: nodes.Expression, result: Scalar) -> None:
        """A scalar that is computed from a struct depends on the order of its fields, and on
        their names if it is JSON or a type's name, or comes from an unknown function."""
        operands = [self._values.get(id(each)) for each in nodes.operands(node)]
        function = node.function.removeprefix("SAFE.") if isinstance(node, nodes.Call) else None
        for operand in filter(None, operands):
            if not isinstance(operand, Scalar) and not isinstance(node, nodes.Is):
                leaves = tuple(map(self._identify_leaf, scalars(operand)))
                self._record(node, "the field order of a struct", [leaves])
            if function == "TO_JSON_STRING" or (function and result.type == "JSON"):
                self.note_exposed_names(operand, node, "a key of JSON")
            elif function == "TYPEOF":
                self.note_exposed_names(operand, node, "the result of TYPEOF")
            elif id(node) in self.uses.unknown_calls:
                self.note_exposed_names(operand, node, f"a field name that {function} receives")

    def _add_mark(self, value: Value, node: nodes.Node, replaces_marks: bool = False) -> Value:
        if (offset := self._offsets.get(id(node))) is None:
            return value
        mark = (MARK, str(offset), "")

        def mark_leaf(leaf: Scalar) -> Scalar:
            sides = (side for side in leaf.sides if not replaces_marks or side[0] != MARK)
            return replace(leaf, sides=frozenset((*sides, mark)))

        return map_leaves(value, mark_leaf)

    def _identify_leaf(self, leaf: Scalar) -> Hashable:
        inputs = frozenset((i.table, self._restore_path(i.table, i.path)) for i in leaf.inputs)
        return inputs, self._identify_sides(leaf.sides)

    def _identify_sides(self, sides: Iterable[Side]) -> Hashable:
        return frozenset((table, self._restore_path(table, path)) for table, path, _ in sides)

    def _restore_path(self, table: str, path: str) -> str | None:
        """Return `path` as it was before the renaming, or None if the renaming removed it."""
        if table not in self._renaming.paths:
            return bare(path)
        is_removed = self._renaming.path_after(table, path) != bare(path)
        return None if is_removed else self._inverse.path_after(table, path)

    def _list_field_names(self, value: Value) -> Iterator[str]:
        """Yield the names at every depth, and the new name if an unlisted field may have it."""
        new = self._renaming.new
        if isinstance(value, Array):
            yield from self._list_field_names(value.element)
        elif isinstance(value, Record):
            yield from value.names
            for field in value.values:
                yield from self._list_field_names(field)
            if value.rest and value.may_have(new.lower()):
                yield from self._list_field_names(value.rest.row)
        elif any(self._inverse.has_field_below(table, path) for table, path in value.loose):
            yield new
