"""Resolves names as BigQuery does: range variables, then columns, from the inside out."""

from collections.abc import Sequence

from msgspec.structs import replace

from nistor.sql.analysis.context import Context
from nistor.sql.analysis.flow import chosen, computed, is_constant
from nistor.sql.analysis.scope import WHOLE_ROW, Found, Scope, Use, assume
from nistor.sql.analysis.values import (
    AMBIGUOUS,
    NOTHING,
    UNTRACED,
    Array,
    Record,
    Scalar,
    Value,
    describe,
    inside,
    signature,
    source,
)
from nistor.sql.library.tables import is_well_known_struct, well_known
from nistor.sql.result import PLACEHOLDER_NAME, Input
from nistor.sql.syntax.nodes import Name
from nistor.sql.syntax.placeholders import PLACEHOLDER, RUN_TIME
from nistor.sql.types import NULL_TYPE, UNKNOWN

_PSEUDO_COLUMNS = {
    "_table_suffix": "STRING",
    "_partitiontime": "TIMESTAMP",
    "_partitiondate": "DATE",
    "_file_name": "STRING",
    "_change_type": "STRING",
    "_change_sequence_number": "STRING",
}
# Functions that need no brackets, and the variable that dbt declares around a model.
_BARE_NAMES = {
    "current_date": "DATE",
    "current_time": "TIME",
    "current_datetime": "DATETIME",
    "current_timestamp": "TIMESTAMP",
    "_dbt_max_partition": UNKNOWN,
}
# An array with no alias is there for its fields, and BigQuery's usual ones are these.
_PAIR = ("key", "value")


def resolve(context: Context, name: Name, scope: Scope) -> Value:
    parts = name.parts
    found = _find(context, parts, scope)
    if found is None and "." in parts[0]:
        return resolve(context, Name([*parts[0].split("."), *parts[1:]], at=name.at), scope)
    is_open = "{" in parts[0] and found is not None and found.how != "known"
    if found is None or is_open or found.how in ("ambiguous", "uncertain"):
        report_name(context, found, name)
        # Whichever table has it, it is a column of this FROM clause, and must be grouped.
        if found and found.scope and not is_open:
            _note_use(found, found.scope, name, context.clause)
        return UNTRACED
    value = found.value
    if context.bindings:
        context.bindings.bind(parts[0], found.name, value)
    if found.scope and found.scope.uses is not None:
        _note_use(found, found.scope, name, context.clause)
    if len(parts) > 1:
        if parts[1].lower() in _PSEUDO_COLUMNS:
            value = _pseudo_column(scope, parts[1].lower(), parts[0].lower()) or value
            if value is not found.value:
                parts = parts[1:]
        for part in parts[1:]:
            value = field(context, value, part, name)
    elif type(value) is Record and _is_row(value):
        note_whole_row(context, value)
    context.refer(value.origins, name.at)
    return value


def _note_use(found: Found, scope: Scope, name: Name, clause: str) -> None:
    if scope.uses is None:
        return
    parts = name.parts
    path = (parts[0].lower(),) if len(parts) == 1 else tuple(map(str.lower, parts))
    # Beside an alias of the same name, it may mean either.
    is_hidden = len(path) > 1 and scope.aliases and path[0] in scope.aliases.index
    if is_hidden and clause != "group_by":
        return
    if found.is_range and describe(found.value) in ("STRUCT", UNKNOWN):
        inner = path[1:] or (() if path[0] in scope.value_tables else WHOLE_ROW)
        scope.uses.names[id(name)] = Use(path[0], inner)
    else:
        scope.uses.names[id(name)] = Use(None, path)


def report_name(context: Context, found: Found | None, name: Name) -> None:
    first = name.parts[0]
    if PLACEHOLDER.search(first):
        _report_placeholder(context, name)
    elif found is None:
        context.report("unknown_column", f"Unrecognized name {first}", name.at, name.text)
    elif found.how == "ambiguous":
        context.report("ambiguous_column", f"Column {first} is ambiguous", name.at, name.text)
    else:
        message = f"Cannot tell where {first} comes from, as not all columns in scope are known"
        context.report("unresolved_column", message, name.at, name.text)


def _report_placeholder(context: Context, name: Name) -> None:
    message = f"{name.text} has no value, so it may name any column"
    # EXECUTE IMMEDIATE has said so itself.
    if RUN_TIME not in name.text:
        context.report(PLACEHOLDER_NAME, message, name.at, name.text)


def field(context: Context, value: Value, name: str, written: Name) -> Value:
    found = _field(context, value, name, written)
    if context.bindings and not isinstance(value, Array):
        context.bindings.bind(name, value.spelling(name) if type(value) is Record else None, found)
    return found


def _field(context: Context, value: Value, name: str, written: Name) -> Value:
    is_placeholder = "{" in name and PLACEHOLDER.search(name)
    if is_placeholder and not (isinstance(value, Record) and name.lower() in value.index):
        _report_placeholder(context, written)
        return UNTRACED
    if isinstance(value, Record):
        position = value.index.get(name.lower())
        if position is not None and position != AMBIGUOUS:
            return value.values[position]
        if position is not None:
            context.report("ambiguous_column", f"{name} is ambiguous", written.at, written.text)
        elif value.rest and value.may_have(name.lower()):
            return inside(value.rest.row, name)
        elif added := _added_field(context, value, name, written):
            return added
        else:
            message = f"There is no column or field {name} in {written.text}"
            context.report("unknown_column", message, written.at, written.text)
        return UNTRACED
    if isinstance(value, Array) and context.flattens:
        inner = field(context, value.element, name, written)
        return inner if isinstance(inner, Array) else Array(inner, inner.origins)
    if isinstance(value, Scalar) and value.type in (UNKNOWN, NULL_TYPE, "JSON"):
        context.spend(len(value.loose))
        return inside(value, name)
    message = f"Cannot take the field {name} of a value of type {describe(value)}"
    context.report("type_mismatch", message, written.at, written.text)
    context.refer(value.origins, written.at)
    return chosen(computed(UNKNOWN, [value, UNTRACED]))


def _added_field(context: Context, struct: Record, name: str, written: Name) -> Scalar | None:
    """Google adds fields to the structs of its exports, and so to the copies of those."""
    places = frozenset(place for place in struct.origins if place[1])
    whole = Scalar(UNKNOWN, frozenset(Input(*p) for p in places), NOTHING, NOTHING, loose=places)
    tables = {table for table, _ in places}
    if tables and tables <= context.assumed:
        return inside(replace(whole, origins=places), name)
    # A catalog that lists an export has the last word on its fields.
    if not is_well_known_struct(struct.names) or any(map(well_known, tables - context.assumed)):
        return None
    message = f"Cannot tell whether {written.text} exists, as its struct may have gained fields"
    context.report("unresolved_column", message, written.at, written.text)
    return UNTRACED


def note_whole_row(context: Context, row: Record) -> None:
    """Records the tables whose columns a `*`, or a row used as a value, takes along."""
    context.trail.starred.update(table for table, _ in row.origins)


def range_named(context: Context, key: str, scope: Scope) -> Value | None:
    """The row or struct that `key.x` in a FROM clause would be a path into."""
    current: Scope | None = scope
    while current is not None:
        if value := current.ranges.get(key) or current.loose_ranges.get(key):
            return value
        found = current.column(key)
        if found and isinstance(found.value, Record):
            return found.value
        current = current.parent
    argument = context.frame.arguments.get(key)
    return argument if isinstance(argument, Record) else None


def _is_row(record: Record) -> bool:
    return not any(path for _, path in record.origins)


def _find(context: Context, parts: Sequence[str], scope: Scope) -> Found | None:
    key = parts[0].lower()
    candidates: list[Scalar] = []
    owner = None
    is_settled = False
    current: Scope | None = scope
    while current is not None:
        if key in current.ranges and current.aliases is None:
            return Found(current.ranges[key], "known", current, True)
        if current.aliases is None and key not in current.loose_ranges:
            found = current.column(key)
        else:
            found = _find_here(context, current, key, parts)
        if found and not candidates:
            return found
        if found:
            # A nearer table of unknown columns may have the name too, and would win.
            is_column = key not in current.ranges and key not in current.loose_ranges
            is_hidden = is_column and not all(map(is_constant, candidates))
            if is_hidden and context.bindings:
                context.bindings.bind_perhaps(found.name)
            return Found(UNTRACED, "uncertain") if is_hidden else found
        if key in _PSEUDO_COLUMNS and (pseudo := _pseudo_column(current, key, None)):
            return Found(pseudo)
        if not is_settled and current.columns and (more := current.candidates(key)):
            if key in _PAIR and not candidates and (elements := current.bare_elements()):
                more, is_settled = elements, True
            # Of several queries that may have the column, nothing says which.
            owner = None if candidates else current
            candidates += more
        current = current.parent
    if key in context.frame.arguments:
        return Found(context.frame.arguments[key])
    if variable := context.state.variables.get(key):
        context.trail.earlier |= variable.trails
        return Found(variable.value)
    if key in _BARE_NAMES:
        return Found(Scalar(_BARE_NAMES[key]))
    if not candidates:
        return None
    found = assume(candidates, parts[0], bool(context.trail.reads))
    found.scope = owner
    return found


def _find_here(context: Context, scope: Scope, key: str, parts: Sequence[str]) -> Found | None:
    column = (
        Found(scope.ranges[key], "known", scope, True) if key in scope.ranges else scope.column(key)
    )
    alias = _alias(scope.aliases, key) if scope.aliases else None
    # An aggregate's arguments are read before the select list is made.
    order = [column, alias] if context.columns_first or len(parts) > 1 else [alias, column]
    if key in scope.loose_ranges and (len(parts) > 1 or not scope.candidates(key)):
        order.append(Found(scope.loose_ranges[key], "known", scope, True))
    choices = [found for found in order if found]
    if len(parts) > 1 and len(choices) > 1:
        choices.sort(key=lambda found: not _has_field(found.value, parts[1]))
    return choices[0] if choices else None


def _alias(aliases: Record, key: str) -> Found | None:
    position = aliases.index.get(key)
    if position is None:
        return None
    if position != AMBIGUOUS:
        return Found(aliases.values[position], name=aliases.names[position])
    same = [v for n, v in zip(aliases.names, aliases.values, strict=True) if n.lower() == key]
    if len(set(map(signature, same))) == 1:
        return Found(same[0], name=aliases.spelling(key))
    return Found(UNTRACED, "ambiguous")


def _has_field(value: Value, name: str) -> bool:
    if isinstance(value, Record):
        return value.get(name) is not None
    return isinstance(value, Scalar) and value.type in (UNKNOWN, "JSON")


def _pseudo_column(scope: Scope, key: str, alias: str | None) -> Value | None:
    tables = [table for table, name in scope.tables if alias in (None, name)]
    if alias and not tables and scope.parent:
        return _pseudo_column(scope.parent, key, alias)
    if key == "_table_suffix":
        tables = [table for table in tables if table.endswith("*")] or tables
    if len(set(tables)) > 1:
        return Scalar(_PSEUDO_COLUMNS[key], gap=True)
    return source(tables[0], key.upper(), _PSEUDO_COLUMNS[key]) if tables else None
