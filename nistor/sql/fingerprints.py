"""Tells whether an edit of a script can change the rows or the values that it writes.

The script is analysed as for its lineage, but each expression and each query leaves a mark: a hash
of its own tree in which every operand stands as the hash of its value. Marks travel as side inputs
do, through CTEs, variables, temp tables and routines. So a constant that is changed anywhere shows
in just the columns and rows that it reaches, and a name that is only an alias shows nowhere.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from nistor.model import Output
from nistor.sql.analysis.flow import with_sides
from nistor.sql.analysis.query import routines, tables
from nistor.sql.analysis.scope import Relation, Scope
from nistor.sql.analysis.state import rested_on
from nistor.sql.analysis.targets import Target
from nistor.sql.analysis.values import MARK, Array, Record, Scalar, Side, Value, map_leaves
from nistor.sql.analyze import Analyzer, parse
from nistor.sql.library import functions as library
from nistor.sql.limits import with_room
from nistor.sql.names import Defaults, qualify
from nistor.sql.result import Schemas
from nistor.sql.syntax import defaults, nodes
from nistor.sql.syntax import statements as ast
from nistor.sql.syntax.nodes import Expression, Name, Node, Query

# A loop or a recursive CTE settles only once its marks stop changing.
_TURNS = 4
# These only take a value apart, put one together or pass one on.
_PLUMBING = (Name, nodes.Field, nodes.StructOf, nodes.Let)
# What a node calls things, and what is marked where it is used.
_NAMES = frozenset({"alias", "parameters", "quoted", "windows", "with_"})


class Fingerprint(Struct, frozen=True):
    """Compare these only within one process, as Python's hashes differ between processes."""

    rows: int
    # By path, in lower case.
    columns: dict[str, int]

    def revalued_in(self, later: Fingerprint) -> set[str]:
        """The columns that both have, and whose values may differ."""
        return {key for key, mark in self.columns.items() if later.columns.get(key, mark) != mark}


@with_room
def fingerprints(
    sql: str,
    schemas: Schemas,
    default_project: str | None = None,
    default_dataset: str | None = None,
    outputs: Sequence[Output] = (),
) -> dict[str, Fingerprint]:
    """For each table that the script writes, and for its result."""
    context = _Marker(sql, schemas, Defaults(default_project, default_dataset))
    context.run(outputs)
    return {name: context.fingerprint(target) for name, target in context.targets.items()}


@with_room
def is_same_sql(old: str, new: str) -> bool:
    """Whether two texts differ at most in layout, comments and the case of keywords."""
    return old == new or parse(old) == parse(new)


def _mark(digest: int) -> frozenset[Side]:
    return frozenset(((MARK, str(digest), ""),))


def _digest(value: Value) -> int:
    if isinstance(value, Scalar):
        # The case of a path may be the SQL's own, if its table is not known.
        inputs = frozenset((each.table, each.path.lower()) for each in value.inputs)
        return hash((inputs, _sides(value.sides)))
    if isinstance(value, Array):
        return hash((_digest(value.element),))
    # The names of fields show in functions such as TO_JSON_STRING.
    return hash((*value.names, *map(_digest, value.values), value.rest and _digest(value.rest.row)))


def _sides(sides: Iterable[Side]) -> frozenset[Side]:
    return frozenset((table, path.lower(), clause) for table, path, clause in sides)


class _Marker(Analyzer):
    def __init__(self, sql: str, schemas: Schemas, defaults: Defaults) -> None:
        super().__init__(sql, schemas, defaults)
        # By the `id` of a node, which is kept beside its digest so that no other gets that id.
        self._digests: dict[int, tuple[Node, int]] = {}
        self._ctes: dict[str, Query] = {}
        self._turns: Counter[Hashable] = Counter()
        self._last: dict[Hashable, int] = {}

    def evaluate(self, node: Expression, scope: Scope) -> Value:
        plain = defaults.without_defaults(node, scope.windows or {})
        value = super().evaluate(plain, scope)
        if not isinstance(plain, _PLUMBING):
            value = self._marked(plain, value)
        elif isinstance(plain, Name | nodes.Field) and _hides_its_name(value):
            path = plain.name.parts if isinstance(plain, nodes.Field) else _path(plain, scope)
            value = self._stamped(plain, value, tuple(path))
        self._digests[id(node)] = self._digests[id(plain)] = (plain, _digest(value))
        return value

    def query(self, node: Query, outer: Scope) -> Relation:
        for clause in (node.with_, *node.pipes):
            if isinstance(clause, nodes.With):
                self._ctes |= {cte.name.lower(): cte.query for cte in clause.ctes}
        relation = super().query(node, outer)
        order = hash(self._shape(node.order))
        rows = self._shape(node.body)
        if node.limit or node.pipes:
            rows = rows, order, self._shape(node.limit), self._shape(node.pipes)
        digest = self._settled(node, rows if isinstance(rows, int) else hash(rows))
        self._digests[id(node)] = node, digest
        ordering = relation.ordering | _mark(order) if node.order else relation.ordering
        return replace(relation, sides=relation.sides | _mark(digest), ordering=ordering)

    def placed(self, value: Value, node: Node, position: int) -> Value:
        return self._stamped(node, value, position)

    def fingerprint(self, target: Target) -> Fingerprint:
        trails = rested_on(target.trails)
        starts = {key[0] for key, trail in self.trails.items() if trail in trails}
        sides = frozenset().union(*map(_sides, target.sides))
        columns: dict[str, int] = {}
        for rows in target.rows:
            for path, leaf, _ in rows.leaves:
                key = path.lower()
                columns[key] = hash((columns.get(key), _digest(leaf)))
        return Fingerprint(hash((sides, self._steps(self.statements, starts))), columns)

    def _marked(self, node: Expression, value: Value) -> Value:
        is_passed = isinstance(node, nodes.Subscript | nodes.Subquery | nodes.SortKey) or (
            isinstance(node, nodes.Call) and len(node.arguments) == 1
        )
        if isinstance(value, Scalar) or not is_passed:
            return self._stamped(node, value, self._own_shape(node))
        # ARRAY_AGG and the like keep each field as it was, whatever becomes of the others.
        first = next(nodes.operands(node))
        self._digests[id(first)] = first, 0
        return with_sides(value, _mark(self._settled(node, hash(self._own_shape(node)))))

    def _stamped(self, node: Node, value: Value, shape: Hashable) -> Value:
        """Each leaf gets one mark, in place of those that it had."""
        digest = self._settled(node, hash(shape))
        if self._turns[self._key(node)] > _TURNS:
            return with_sides(value, _mark(digest))

        def stamp(leaf: Scalar) -> Scalar:
            kept = frozenset(side for side in leaf.sides if side[0] != MARK)
            return replace(leaf, sides=kept | _mark(hash((digest, _digest(leaf)))))

        return map_leaves(value, stamp)

    def _settled(self, node: Node, digest: int) -> int:
        key = self._key(node)
        self._turns[key] += 1
        if self._turns[key] <= _TURNS:
            self._last[key] = digest
        return self._last[key]

    def _key(self, node: Node) -> Hashable:
        return type(node), node.at, node.end, self.call_site, *self.calling[-1:]

    def _own_shape(self, node: Expression) -> Hashable:
        self._digests.pop(id(node), None)
        if not isinstance(node, nodes.Call) or library.find(node.function):
            return self._shape(node)
        # The analysis does not enter a body in another language.
        definition = routines.find(self, node.name.text, node.at)
        clauses = definition.routine.clauses if definition else []
        return self._shape([node, [each for each in clauses if each.keyword == "AS"]])

    def _shape(self, part: object) -> Hashable:
        """A tree as plain tuples, in which whatever has been analysed stands as its digest."""
        if isinstance(part, list | tuple):
            return tuple(self._shape(each) for each in part)
        if not isinstance(part, Node):
            return part if isinstance(part, Hashable) else None
        if isinstance(part, nodes.SortKey):
            return self._shape(part.value), defaults.direction(part), self._shape(part.collation)
        if id(part) in self._digests:
            return self._digests[id(part)][1]
        match part:
            case Name():
                return part.text.lower()
            case nodes.Item():
                return self._shape(part.value), part.direction
            case nodes.Derived():
                return self._shape(part.query)
            case nodes.Unnest():
                return "UNNEST", self._shape(part.array)
            case nodes.Table():
                return self._table(part)
            case nodes.Select():
                return self._select(part)
            case nodes.JoinStep(kind=","):
                part = replace(part, kind="CROSS")
            case nodes.PipeItems() | nodes.PipeAlias() | nodes.With():
                return None
            case nodes.PipeAggregate():
                part = replace(part, items=[])
        fields = (name for name in nodes.meaningful_fields(type(part)) if name not in _NAMES)
        return type(part), *(self._shape(getattr(part, name)) for name in fields)

    def _table(self, table: nodes.Table) -> Hashable:
        name = table.name
        if id(name) in self._digests:
            return "UNNEST", self._shape(name)
        if cte := self._ctes.get(name.text.lower()):
            return self._digests.get(id(cte), (cte, 0))[1]
        is_temp = tables.temp_table(self, name) is not None
        return hash((is_temp or qualify(name.parts, self.defaults), self._shape(table.as_of)))

    def _select(self, select: nodes.Select) -> Hashable:
        """What decides its rows. Plain grouping keys are among the side inputs already."""
        sets = [key for key in select.group if isinstance(key, nodes.GroupingSet)]
        clauses = (
            select.distinct,
            select.privacy,
            select.where,
            sets,
            select.having,
            select.qualify,
        )
        is_grouped = bool(select.group or select.group_all)
        source = self._shape(select.source)
        return (source, is_grouped, self._shape(clauses)) if is_grouped or any(clauses) else source

    def _steps(self, statements: Iterable[ast.Statement], starts: set[int]) -> tuple[Hashable, ...]:
        """How the statements at `starts` follow one another, and what each does with rows."""
        steps: list[Hashable] = []
        for statement in statements:
            action = statement.action
            if isinstance(action, ast.Block):
                steps += self._steps(action.body, starts)
                steps += filter(None, [self._steps(action.handler or (), starts)])
            elif statement.at in starts:
                steps += filter(None, [self._step(action, starts)])
            elif isinstance(action, ast.Jump):
                steps.append(self._shape(action))
        return tuple(steps)

    def _step(self, action: ast.Action, starts: set[int]) -> Hashable:
        match action:
            case ast.Branches():
                arms = [*action.arms, (action.subject, action.otherwise)]
                return tuple((self._shape(test), self._steps(body, starts)) for test, body in arms)
            case ast.Loop():
                return (
                    action.keyword,
                    self._shape(action.condition),
                    self._steps(action.body, starts),
                )
            case ast.Modify():
                return self._change(action.action), self._shape([action.source, action.where])
            case ast.Merge():
                kinds = Counter(type(when.action) for when in action.whens)
                whens = (
                    # Two clauses of one kind could swap their values.
                    self._shape(when)
                    if kinds[type(when.action)] > 1
                    else (when.sees, self._shape(when.condition), self._change(when.action))
                    for when in action.whens
                )
                return self._shape([action.source, action.on]), *whens
            case ast.CallProcedure():
                definition = routines.find(self, action.name.text, action.at)
                return self._shape(action), definition and self._shape(definition.routine.body)
            case ast.CreateTable() if action.external or action.model:
                return self._shape([action.keywords, action.clauses, action.model])
            case ast.ExecuteImmediate() | ast.Unreadable():
                return self._shape(action)
        return None

    def _change(self, action: ast.Insert | ast.Update | ast.Delete) -> Hashable:
        has_rows = isinstance(action, ast.Insert) and len(action.rows) > 1
        return type(action), self._shape(action) if has_rows else None


def _hides_its_name(value: Value) -> bool:
    """A field of JSON, or a column that could not be traced, has the lineage of any other."""
    if not isinstance(value, Scalar):
        return False
    return value.gap or (
        value.type in ("JSON", "UNKNOWN") and not value.loose and not value.expression
    )


def _path(name: Name, scope: Scope | None) -> list[str]:
    """Its parts, less any range variable."""
    while scope and not isinstance(scope.ranges.get(name.parts[0].lower()), Record):
        scope = scope.parent
    return name.parts[1:] if scope else name.parts
