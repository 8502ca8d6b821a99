"""Traces a BI tool's fields: those with SQL through the engine, the others by what they use."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal

from msgspec.structs import replace

from nistor.estate.templated import OwnTables, as_in_file
from nistor.model import ANY_OF, Column, Field, Script, Span, TableSchema
from nistor.sql.analyze import analyze, parse
from nistor.sql.result import (
    RESULT,
    UNREADABLE,
    Analysis,
    ColumnLineage,
    Diagnostic,
    Input,
    Reference,
    Schemas,
    SideInput,
    Write,
)
from nistor.sql.syntax.statements import Unreadable
from nistor.sql.types import UNKNOWN

_Status = Literal["traced", "constant", "partial", "untraced"]
_NOTHING = Write(RESULT, "result", "replace", None, (), (), (), (), (), (), 1)


def with_fields(script: Script, schemas: Schemas, whole: Analysis | None) -> Analysis:
    """Adds the fields to the script's result. `whole` is its SQL's, unless it runs by field."""
    own = next((w for w in whole.writes if w.name == RESULT), _NOTHING) if whole else _NOTHING
    arms: dict[str, list[ColumnLineage]] = defaultdict(list)
    parts = [own]
    for source, fields in _by_source(script).items():
        parts += _selected(script, fields, source, schemas, arms)
    parts.append(_stated(script.id, script.fields, arms))
    # A field that is named like a column of the SQL is that column.
    names = {name.lower(): name for name in arms}
    kept = [
        replace(_joined(column.path, [column, *arms.pop(name)]), type=column.type)
        if (name := names.pop(column.path.lower(), None))
        else column
        for column in own.columns
    ]
    columns = [_joined(name, found) for name, found in arms.items()]
    listed = (
        *(own.schema.columns if own.schema else ()),
        *(Column(c.path, c.type) for c in columns),
    )
    result = replace(
        own,
        schema=TableSchema(RESULT, listed, open=bool(own.schema and own.schema.open)),
        columns=(*kept, *columns),
        reads=tuple(sorted({name for part in parts for name in part.reads} - {script.id})),
        starred=tuple(sorted({name for part in parts for name in part.starred})),
        calls=tuple(sorted({name for part in parts for name in part.calls})),
        references=tuple(dict.fromkeys(each for part in parts for each in part.references)),
        diagnostics=tuple(dict.fromkeys(each for part in parts for each in part.diagnostics)),
        unchecked=tuple(each for part in parts for each in part.unchecked),
    )
    whole = whole or Analysis((), (), (), (), (), ())
    diagnostics = tuple(dict.fromkeys((*whole.diagnostics, *result.diagnostics)))
    whole = replace(whole, diagnostics=diagnostics)
    return replace(whole, writes=(*(w for w in whole.writes if w.name != RESULT), result))


def _by_source(script: Script) -> dict[Span, list[Field]]:
    """Fields that are selected from the same tables stand in one SELECT."""
    found: dict[Span, list[Field]] = defaultdict(list)
    for field in script.fields:
        if field.source:
            found[field.source].append(field)
    return found


def _selected(
    script: Script,
    fields: list[Field],
    source: Span,
    schemas: Schemas,
    arms: dict[str, list[ColumnLineage]],
) -> Iterator[Write]:
    """Adds each field's lineage to `arms`. One that does not parse costs only itself."""
    found = _analysed(script, fields, source, schemas)
    if any(each.code in UNREADABLE for each in found.diagnostics):
        faults = {field: fault for field in fields if (fault := _syntax_fault(script, field))}
        if faults:
            yield replace(_NOTHING, diagnostics=tuple(faults.values()))
            found = _analysed(
                script, [field for field in fields if field not in faults], source, schemas
            )
    result = next((write for write in found.writes if write.name == RESULT), _NOTHING)
    by_alias: dict[str, list[ColumnLineage]] = defaultdict(list)
    for column in result.columns:
        by_alias[column.path.partition(".")[0].partition("[")[0]].append(column)
    for field in fields:
        alias = field.alias or field.name
        # A field is one column, even if it holds a struct.
        leaves = [c if c.path == alias else replace(c, type=UNKNOWN) for c in by_alias[alias]]
        arms[field.name] += leaves or [_column(field, (), (), "untraced")]
    # Dimensions and measures share the SELECT, which no query of the tool does ungrouped.
    real = (d for d in found.diagnostics if d.code != "ungrouped_column" and d.subject != ANY_OF)
    yield replace(
        result,
        reads=found.reads,
        starred=found.starred,
        references=found.references,
        diagnostics=tuple(real),
        unchecked=found.unchecked,
    )


def _analysed(script: Script, fields: Sequence[Field], source: Span, schemas: Schemas) -> Analysis:
    """Every line keeps its number."""
    lines = script.sql_lines
    spans = [*(field.span for field in fields if field.span), source]
    text, at = ["SELECT 1" if not fields else "SELECT"], 1
    for first, last in spans:
        text += ["\n" * (first - at), "\n".join(lines[first - 1 : last])]
        at = last
    found = analyze(
        "".join(text),
        OwnTables(script, schemas),
        default_project=script.default_project,
        default_dataset=script.default_dataset,
    )
    return as_in_file(script, found)


def _syntax_fault(script: Script, field: Field) -> Diagnostic | None:
    first, last = field.span or (1, 0)
    statements = parse("SELECT " + "\n".join(script.sql_lines[first - 1 : last]) + " 1")
    if len(statements) == 1 and not isinstance(statements[0].action, Unreadable):
        return None
    # The tool's own rewriting may well make SQL of it.
    return Diagnostic("unsupported", f"the SQL of {field.name} does not parse", first, 1)


def _stated(node: str, fields: Sequence[Field], arms: dict[str, list[ColumnLineage]]) -> Write:
    """What the tool says of its fields, with no SQL to show for it."""
    references: list[Reference] = []
    diagnostics: list[Diagnostic] = []
    for field in fields:
        references += (Reference(u.asset, u.field, u.clause, u.line) for u in field.uses)
        diagnostics += (
            Diagnostic(flaw.code, flaw.message, flaw.line, 1, None, flaw.subject)
            for flaw in field.flaws
        )
        if field.source:
            continue  # what it uses is written out in its SQL
        values = [
            use
            for use in field.uses
            if use.clause == "select"
            and (use.asset, use.field.lower()) != (node, field.name.lower())
        ]
        inputs = tuple(Input(use.asset, use.field, field.holds_value) for use in values)
        sides = tuple(
            SideInput(use.asset, use.field, (use.clause,))
            for use in field.uses
            if use.clause != "select"
        )
        if field.flaws:
            arms[field.name].append(_column(field, inputs, sides, "partial"))
        else:
            arms[field.name].append(_column(field, inputs, sides, "traced"))
    reads = tuple({use.table for use in references})
    return replace(
        _NOTHING, reads=reads, references=tuple(references), diagnostics=tuple(diagnostics)
    )


def _column(
    field: Field, inputs: tuple[Input, ...], sides: tuple[SideInput, ...], status: _Status
) -> ColumnLineage:
    expression = field.expression or ", ".join(each.path for each in inputs) or None
    copy = len(inputs) == 1 and not field.expression
    name, line = field.name, field.line
    return ColumnLineage(name, UNKNOWN, expression, inputs, sides, status, copy, (), line)


def _joined(name: str, arms: list[ColumnLineage]) -> ColumnLineage:
    """A field with a template has one arm for each way that it can be rendered."""
    inputs = tuple(sorted({each for arm in arms for each in arm.inputs}))
    is_whole = all(arm.status in ("traced", "constant") for arm in arms)
    if is_whole:
        status: _Status = "traced" if inputs else "constant"
    else:
        status = "partial" if inputs else "untraced"
    return replace(
        arms[0],
        path=name,
        type=arms[0].type if len({arm.type for arm in arms}) == 1 else UNKNOWN,
        inputs=inputs,
        side_inputs=tuple(dict.fromkeys(each for arm in arms for each in arm.side_inputs)),
        status=status,
        copy=len(inputs) == 1 and all(arm.copy for arm in arms),
    )
