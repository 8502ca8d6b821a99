"""Table functions: those written in SQL, those known only by their columns, and BigQuery's own."""

from collections.abc import Sequence

from msgspec.structs import replace

from nistor.sql.analysis.assignment import conform
from nistor.sql.analysis.context import Context, Definition, Frame
from nistor.sql.analysis.flow import as_sides
from nistor.sql.analysis.query import builtin_tables, routines
from nistor.sql.analysis.query.projection import existing
from nistor.sql.analysis.scope import Relation, Scope, as_value
from nistor.sql.analysis.typecheck import Clashes, Doubt
from nistor.sql.analysis.values import UNTRACED, Record, Rest, Value, source, union
from nistor.sql.syntax import nodes
from nistor.sql.types import StructType

Argument = Value | Relation


def call(
    context: Context, node: nodes.TableCall, scope: Scope, piped: Relation | None = None
) -> Relation:
    """`piped` is the input of `|> CALL`, which is the first table argument."""
    name = node.name
    is_own = name.text.upper() in builtin_tables.ROWS
    definition = None if is_own else routines.find(context, name.text, name.at)
    parameters = definition.routine.parameters if definition else []
    written = list(node.arguments)
    arguments = [_argument(context, each, scope) for each in written]
    if piped is not None:
        position = next((i for i, each in enumerate(parameters) if each.mode == "TABLE"), 0)
        written.insert(position, nodes.Words(()))
        arguments.insert(position, piped)
    if definition is None or definition.routine.body is None:
        given = [each.row if isinstance(each, Relation) else each for each in arguments]
        if name.text.upper() not in builtin_tables.ANY_COLUMNS:
            context.note_unchecked(Doubt(given), name.text, name.at, None)
    if definition is None and name.text.upper() not in builtin_tables.WITHOUT_MODEL:
        for table in (each for each in arguments if isinstance(each, Relation)):
            context.note_exposed_names(table.row, node, f"a column name that {name.text} receives")
    if definition is not None:
        return _defined(context, definition, written, arguments, name.at)
    if is_own or routines.in_namespace(name.text):
        return _built_in(context, name, written, arguments)
    return _opaque(arguments)


def _argument(context: Context, node: nodes.Expression, scope: Scope) -> Argument:
    """A subquery stays a relation here, since only its parameter says whether it is a value."""
    if isinstance(node, nodes.NamedArgument):
        node = node.value
    if isinstance(node, nodes.Subquery) and node.kind == "scalar":
        return context.query(node.query, scope)
    if not isinstance(node, nodes.TableArgument):
        return context.evaluate(node, scope)
    table = context.query(nodes.Query(None, node.source), scope.parent or Scope())
    return Relation(table.row, False, table.sides)


def _defined(
    context: Context,
    definition: Definition,
    written: Sequence[nodes.Expression],
    arguments: Sequence[Argument],
    at: int,
) -> Relation:
    routine, body = definition.routine, definition.routine.body
    returns = routine.returns if isinstance(routine.returns, StructType) else None
    values = [as_value(each) if isinstance(each, Relation) else each for each in arguments]
    frame = Frame(routines.bind(context, definition, written, values, at))
    given = routines.by_parameter(routine, written, arguments)
    for parameter in routine.parameters:
        if parameter.mode == "TABLE":
            table = given.get(parameter.name.lower())
            table = table if isinstance(table, Relation) else _opaque([])
            if isinstance(parameter.type, StructType):
                table = _narrowed(context, table, parameter.type, at)
            frame.tables[parameter.name.lower()] = table
    if not isinstance(body, nodes.Query) or definition.name in context.calling:
        if returns is None:
            return _opaque(arguments)
        name = f"{definition.name}(*)"
        context.trail.reads.add(name)
        columns = [source(name, column, type_) for column, type_ in returns.fields]
        return replace(_opaque(arguments), row=Record([c for c, _ in returns.fields], columns))

    def evaluate_body() -> Relation:
        relation = replace(context.query(body, Scope()), positions=())
        return _narrowed(context, relation, returns, at) if returns else relation

    return routines.expand(context, definition, frame, at, evaluate_body)


def _narrowed(context: Context, relation: Relation, type_: StructType, at: int) -> Relation:
    """The columns that a TABLE<...> type lists, which are matched by name."""
    row, clashes = relation.columns, Clashes()
    values = []
    for name, inner in type_.fields:
        found = existing(context, row, nodes.Name([name], at=at)) or [UNTRACED]
        values.append(conform(found[0], inner, clashes))
    context.report_clashes(clashes, "TABLE", at, None)
    return Relation(Record([name for name, _ in type_.fields], values), False, relation.sides)


def _opaque(arguments: Sequence[Argument]) -> Relation:
    sides = [each.sides for each in arguments if isinstance(each, Relation)]
    values = [each.row if isinstance(each, Relation) else each for each in arguments]
    return Relation(
        Record((), (), Rest(UNTRACED)), False, union([*sides, as_sides(values, "from")])
    )


def _built_in(
    context: Context,
    name: nodes.Name,
    written: Sequence[nodes.Expression],
    arguments: Sequence[Argument],
) -> Relation:
    inputs = [each for each in arguments if isinstance(each, Relation)]
    options = {each.name: each.value for each in written if isinstance(each, nodes.NamedArgument)}
    builtin_tables.named_columns(context, options, [each.columns for each in inputs])
    make_row = builtin_tables.ROWS.get(name.text.upper())
    if not inputs or make_row is None:
        message = f"The columns of {name.text} are not known"
        context.report("unknown_function", message, name.at, name.text)
        return _opaque(arguments)
    rows = [each.columns for each in inputs]
    row = make_row(builtin_tables.Arguments(context, written, rows, name.at))
    return Relation(row, False, union(each.sides for each in inputs))
