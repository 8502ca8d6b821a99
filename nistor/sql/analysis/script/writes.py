"""Collects what a script writes to each permanent table, and turns it into results."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import attrgetter

from nistor.sql.analysis.context import Context
from nistor.sql.analysis.disguise import as_one_input
from nistor.sql.analysis.flow import either
from nistor.sql.analysis.state import Trail, combined
from nistor.sql.analysis.targets import Kind, Mode, Rows, Target
from nistor.sql.analysis.values import NOTHING, Record, Scalar, Side, union
from nistor.sql.limits import MAX_REPEATED_SIDES
from nistor.sql.result import ColumnLineage, Diagnostic, Input, Passed, Reference, SideInput, Write
from nistor.sql.syntax.placeholders import RUN_TIME
from nistor.sql.types import NULL_TYPE, UNKNOWN, leaves
from nistor.sql.unchecked import Unchecked

# A later statement changes the mode only to one that decides more of the schema.
_RANK = {"modify": 0, "alter": 1, "create": 2, "replace": 3}


def target(
    context: Context,
    name: str,
    kind: Kind,
    mode: Mode,
    salvaged: bool = False,
    in_place: bool = False,
) -> Target:
    """The record of writes to this table, to which the statement at hand now belongs."""
    found = context.targets.get(name)
    if found is None:
        found = context.targets[name] = Target(
            name, kind, mode, context.line(context.position(context.at))
        )
        found.salvaged = salvaged
    elif mode == "drop" or found.mode == "drop":
        found.mode = "replace" if mode == "create" else mode
    elif _RANK[mode] > _RANK[found.mode] and (mode != "create" or not found.schema):
        found.mode = mode
    if mode in ("replace", "create"):
        found.kind = kind
    found.salvaged &= salvaged
    found.in_place &= in_place or mode == "alter"
    found.trails.add(context.trail)
    found.sides.append(context.guards)
    return found


def record(
    context: Context,
    into: Target,
    row: Record,
    sides: frozenset[Side],
    ordering: frozenset[Side] = NOTHING,
    positions: Sequence[int] = (),
) -> None:
    """`row` has the table's names for its columns, and only those that are written."""
    rows = Rows(union((sides, ordering, context.guards)))
    if len(positions) != len(row.names) or context.call_site is not None:
        positions = [context.position(context.at)] * len(row.names)
    lines = {position: context.line(position) for position in set(positions)}
    for name, value, position in zip(row.names, row.values, positions, strict=True):
        if RUN_TIME not in name:
            rows.add(name, value, lines[position])
    into.is_incomplete |= context.frame.is_partly_known
    context.spend(sum(len(leaf.inputs) + len(leaf.sides) for _, leaf, _ in rows.leaves))
    into.rows.append(rows)
    into.sides.append(sides)


def pass_on(into: Target, row: Record) -> None:
    """Notes the tables whose unlisted columns the row takes along, each under its own name."""
    if row.rest:
        whole, hidden = row.rest.row, tuple(sorted(row.rest.excluded.union(row.index)))
        is_whole = not whole.gap and {(i.table, i.path) for i in whole.inputs} <= whole.loose
        copy = is_whole and whole.wrappers == NOTHING
        into.passed.update(Passed(*place, hidden, is_whole, copy) for place in whole.loose)


def finish(context: Context, target: Target) -> Write:
    trail = combined(target.trails)
    if target.mode == "replace" and target.schema:
        # Where branches make the table differently, it may have the columns of any.
        target.schema = context.state.schemas.get(target.name) or target.schema
    return Write(
        name=target.name,
        kind=target.kind,
        mode=target.mode,
        schema=target.schema,
        columns=tuple(_columns(target)),
        reads=tuple(sorted(trail.reads)),
        starred=tuple(sorted(trail.starred)),
        side_inputs=side_inputs(union(target.sides)),
        references=references(context, trail),
        diagnostics=diagnostics(trail),
        line=target.line,
        calls=tuple(sorted(trail.calls)),
        salvaged=target.salvaged,
        in_place=target.in_place,
        unchecked=unchecked(trail),
        excluded=tuple(sorted(target.excluded)),
        passed=tuple(sorted(target.passed)),
    )


def references(context: Context, trail: Trail) -> tuple[Reference, ...]:
    line = context.line
    found = {
        (line(position), table, path, clause)
        for places, clause, position in trail.references
        for table, path in places
        if path
    }
    return tuple([Reference(table, path, clause, at) for at, table, path, clause in sorted(found)])


def diagnostics(trail: Trail) -> tuple[Diagnostic, ...]:
    def order(each: Diagnostic) -> tuple[int, int, str, str, str, str]:
        return (
            each.line,
            each.column,
            each.code,
            each.message,
            each.clause or "",
            each.subject or "",
        )

    return tuple(sorted(trail.diagnostics, key=order))


def unchecked(trail: Trail) -> tuple[Unchecked, ...]:
    place = attrgetter("line", "column", "operation", "position", "columns", "types")
    found: list[Unchecked] = []
    for _, group in groupby(sorted(trail.unchecked, key=place), place):
        # Those inside a routine all stand at its call, and a set's order differs from run to run.
        alike = list(group)
        found += sorted(alike, key=repr) if len(alike) > 1 else alike
    return tuple(found)


def _columns(target: Target) -> Iterator[ColumnLineage]:
    shown: dict[tuple[frozenset[Side], frozenset[Side]], tuple[SideInput, ...]] = {}
    merged = list(_merged_leaves(target))
    repeats = sum(len(row_sides) for _, _, row_sides, _ in merged) <= MAX_REPEATED_SIDES
    for path, leaf, row_sides, line in merged:
        key = (row_sides, leaf.sides)
        if key not in shown:
            # With DISTINCT every column shapes every other, which says nothing about any one.
            sides = frozenset(
                side for side in (row_sides if repeats else ()) if side[2] != "distinct"
            )
            shown[key] = side_inputs(sides | leaf.sides)
        inputs, gap = _inputs(leaf)
        gap = gap or target.is_incomplete
        copy = leaf.wrappers is not None and len(inputs) == 1 and not gap
        yield ColumnLineage(
            path,
            UNKNOWN if leaf.type == NULL_TYPE else leaf.type,
            leaf.expression,
            inputs,
            shown[key],
            ("partial" if inputs else "untraced") if gap else "traced" if inputs else "constant",
            copy,
            tuple(sorted(leaf.wrappers)) if copy and leaf.wrappers else (),
            line,
        )


def _merged_leaves(target: Target) -> Iterator[tuple[str, Scalar, frozenset[Side], int]]:
    """Each leaf once, however many statements write it, in the order of the final schema."""
    if len(target.rows) == 1 and not target.reshaped:
        (rows,) = target.rows
        yield from ((path, leaf, rows.sides, line) for path, leaf, line in rows.leaves)
        return
    by_path: dict[str, list[tuple[str, Scalar, frozenset[Side], int]]] = {}
    for rows in target.rows:
        for path, leaf, line in rows.leaves:
            by_path.setdefault(path.lower(), []).append((path, leaf, rows.sides, line))
    keys = list(by_path)
    if keys and target.schema and not target.schema.open and target.mode != "create":
        keys = [path.lower() for path, _ in leaves(target.schema.columns)]
    unions: dict[tuple[frozenset[Side], ...], frozenset[Side]] = {}
    for key in dict.fromkeys(keys):
        if key in by_path:
            paths, values, sides, lines = zip(*by_path[key], strict=True)
            merged = either(values)
            assert isinstance(merged, Scalar)
            if sides not in unions:
                unions[sides] = union(sides)
            written = (line for line, leaf in zip(lines, values, strict=True) if leaf.expression)
            yield paths[-1], merged, unions[sides], next(written, lines[0])


def _inputs(leaf: Scalar) -> tuple[tuple[Input, ...], bool]:
    """The inputs in order, each once, and whether there are others."""
    if len(leaf.inputs) == 1:
        (only,) = leaf.inputs
        inputs = (as_one_input([only]),)
        return (inputs, leaf.gap) if only.path else ((), True)
    distinct: dict[tuple[str, str], list[Input]] = {}
    for each in sorted(leaf.inputs):
        distinct.setdefault((each.table, each.path.lower()), []).append(each)
    known = tuple([as_one_input(uses) for (_, path), uses in distinct.items() if path])
    return known, leaf.gap or len(known) < len(distinct)


def side_inputs(sides: frozenset[Side]) -> tuple[SideInput, ...]:
    found: dict[tuple[str, str], tuple[str, list[str]]] = {}
    for table, path, clause in sorted(sides):
        if path:
            found.setdefault((table, path.lower()), (path, []))[1].append(clause)
    return tuple(
        SideInput(table, path, tuple(sorted(set(clauses)) if len(clauses) > 1 else clauses))
        for (table, _), (path, clauses) in found.items()
    )
