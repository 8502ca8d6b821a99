"""BigQuery's own table functions."""

from collections.abc import Callable, Mapping, Sequence

from nistor.sql.analysis.context import Context
from nistor.sql.analysis.flow import computed
from nistor.sql.analysis.query.projection import existing
from nistor.sql.analysis.values import UNTRACED, Record, Rest, Scalar, Value, concatenate
from nistor.sql.syntax import nodes
from nistor.sql.types import UNKNOWN


class Arguments:
    """The rows of a call's tables, and the columns that its string literals name."""

    def __init__(
        self, context: Context, written: Sequence[nodes.Expression], rows: Sequence[Record], at: int
    ) -> None:
        self.context = context
        self.written = written
        self.rows = rows
        self.at = at

    def names(self, position: int, keyword: str) -> list[str]:
        for argument in self.written:
            if isinstance(argument, nodes.NamedArgument) and argument.name == keyword:
                return _strings(argument.value)
        return _strings(self.written[position]) if position < len(self.written) else []

    def columns(self, row: Record, names: Sequence[str]) -> list[Value]:
        found = (existing(self.context, row, nodes.Name([name], at=self.at)) for name in names)
        return [each[0] if each else UNTRACED for each in found]


def named_columns(
    context: Context, options: Mapping[str, nodes.Expression], rows: Sequence[Record]
) -> None:
    """Options of models such as `data_col` and `input_label_cols` name columns of an input."""
    for option, value in options.items():
        for name in _strings(value) if option.endswith(("_col", "_cols")) else ():
            if name.isidentifier() and rows:
                row = next((row for row in rows if row.get(name) is not None), rows[0])
                existing(context, row, nodes.Name([name], at=value.at))


def _strings(node: nodes.Expression) -> list[str]:
    if isinstance(node, nodes.ArrayOf):
        return [text for element in node.elements for text in _strings(element)]
    if isinstance(node, nodes.StructOf) and node.items:
        return _strings(node.items[0].value)
    return [node.text] if isinstance(node, nodes.Literal) and node.type == "STRING" else []


def _changes(arguments: Arguments) -> Record:
    return concatenate([_appends(arguments), Record(["_CHANGE_IS_FOR_UPDATE"], [Scalar("BOOL")])])


def _appends(arguments: Arguments) -> Record:
    added = Record(["_CHANGE_TYPE", "_CHANGE_TIMESTAMP"], [Scalar("STRING"), Scalar("TIMESTAMP")])
    return concatenate([arguments.rows[0], added])


def _predictions(arguments: Arguments) -> Record:
    """The input's columns, and others that depend on the model and may use any of them."""
    row = arguments.rows[0]
    return concatenate([Record((), (), Rest(computed(UNKNOWN, [row]))), row])


def _vector_search(arguments: Arguments) -> Record:
    base, *others = arguments.rows
    query = others[0] if others else Record((), (), Rest(UNTRACED))
    searched = arguments.names(1, "column_to_search")
    queried = arguments.names(3, "query_column_to_search") or searched
    compared = [*arguments.columns(base, searched), *arguments.columns(query, queried)]
    return Record(["query", "base", "distance"], [query, base, computed("FLOAT64", (), compared)])


def _range_sessionize(arguments: Arguments) -> Record:
    row = arguments.rows[0]
    ranges = arguments.columns(row, arguments.names(1, "range_column"))
    keys = arguments.columns(row, arguments.names(2, "partitioning_columns"))
    return concatenate([row, Record(["session_range"], [computed(UNKNOWN, ranges, keys)])])


def _gap_fill(arguments: Arguments) -> Record:
    row = arguments.rows[0]
    names = arguments.names(1, "ts_column") + arguments.names(3, "partitioning_columns")
    filled = arguments.names(4, "value_columns")
    values = arguments.columns(row, names + filled)
    return Record(names + filled, values) if filled else row


_WITH_MODELS = """
    ML.PREDICT ML.EXPLAIN_PREDICT ML.DETECT_ANOMALIES ML.GENERATE_TEXT ML.GENERATE_EMBEDDING
    ML.GENERATE_TEXT_EMBEDDING ML.UNDERSTAND_TEXT ML.TRANSLATE ML.ANNOTATE_IMAGE ML.TRANSCRIBE
    ML.PROCESS_DOCUMENT AI.GENERATE_TABLE AI.GENERATE_TEXT AI.GENERATE_EMBEDDING
"""
ROWS: dict[str, Callable[[Arguments], Record]] = {
    **dict.fromkeys(_WITH_MODELS.split(), _predictions),
    "APPENDS": _appends,
    "CHANGES": _changes,
    "EXTERNAL_OBJECT_TRANSFORM": lambda arguments: arguments.rows[0],
    "VECTOR_SEARCH": _vector_search,
    "RANGE_SESSIONIZE": _range_sessionize,
    "GAP_FILL": _gap_fill,
}
# These read a column by name only if an argument names it. A model matches its features by name.
WITHOUT_MODEL = frozenset(ROWS).difference(_WITH_MODELS.split())
# These pass a table on, whatever the types of its columns.
ANY_COLUMNS = frozenset({"APPENDS", "CHANGES"})
