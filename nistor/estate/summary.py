"""What is remembered of a parsed script, so that it need not be parsed again."""

from msgspec import Struct

from nistor.estate.digest import code_version, digest
from nistor.estate.order import Hints
from nistor.estate.schemas import Lookups, Packed, PathIndex
from nistor.estate.steps import Dropped, Mode, Step, Trace, trace, unread
from nistor.estate.storable import as_text
from nistor.ids import MAX_ID_LENGTH
from nistor.model import Routine, Script
from nistor.sql.library.tables import well_known
from nistor.sql.result import Diagnostic, Passed, Schemas


class Named(Struct, frozen=True, array_like=True, gc=False):
    """A leaf that the SQL spells out, as itself or as the struct at `path`."""

    table: str
    leaf: str
    path: str
    clause: str
    line: int


class Detail(Struct, frozen=True):
    """A script's steps, and for each the leaves that it names."""

    steps: tuple[Step, ...]
    named: tuple[tuple[Named, ...], ...]


class Outline(Struct, frozen=True, array_like=True, gc=False):
    """A step less its columns."""

    node: str
    target: str
    kind: str
    mode: Mode
    schema: Packed | None
    reads: tuple[str, ...]
    starred: tuple[str, ...]
    calls: tuple[str, ...]
    diagnostics: tuple[Diagnostic, ...]
    passed: tuple[Passed, ...]


class Summary(Struct, frozen=True, array_like=True, gc=False):
    text: str  # see `text_digest`
    hints: Hints
    # The digest of each schema and routine that the engine was given; "" if there was none.
    tables: dict[str, str]
    routines: dict[str, str]
    detail: str  # the digest of its `Detail`
    steps: tuple[Outline, ...]
    defines: tuple[Routine, ...]
    dropped: Dropped
    # Columns that it uses and that their table's final schema may not have.
    unlisted: dict[str, tuple[str, ...]]
    diagnostics: tuple[Diagnostic, ...]
    any_case_datasets: tuple[str, ...]


def text_digest(script: Script) -> str:
    return digest((code_version(), script))


def summarise(script: Script, hints: Hints, lookups: Lookups) -> tuple[Summary, Detail]:
    """The summary's `detail` is left for the caller, who encodes the detail anyway."""
    traced = as_text(trace(script, lookups))  # an escape in a name can stand for any character
    detail, unlisted = _expand(traced, lookups)
    if not _fits(traced, unlisted):
        fault = Diagnostic("limit_exceeded", "a table's name is too long to store", 1, 1)
        traced = unread(script, fault)
        detail, unlisted = _expand(traced, lookups)
    outlines = tuple(
        Outline(
            s.node,
            s.target,
            s.kind,
            s.mode,
            Packed.made(s.schema) if s.schema else None,
            s.reads,
            s.starred,
            s.calls,
            s.diagnostics,
            s.passed,
        )
        for s in traced.steps
    )
    summary = Summary(
        text=text_digest(script),
        hints=hints,
        tables=as_text(lookups.tables),
        routines=as_text(lookups.routines),
        detail="",
        steps=outlines,
        defines=traced.routines,
        dropped=traced.dropped,
        unlisted=unlisted,
        diagnostics=traced.diagnostics,
        any_case_datasets=traced.any_case_datasets,
    )
    return summary, detail


def _fits(traced: Trace, unlisted: dict[str, tuple[str, ...]]) -> bool:
    tables = [*unlisted, *(name for step in traced.steps for name in (step.target, *step.reads))]
    return all(len(table) <= MAX_ID_LENGTH for table in tables)


def _expand(traced: Trace, schemas: Schemas) -> tuple[Detail, dict[str, tuple[str, ...]]]:
    made = {step.target: step.schema for step in traced.steps if step.schema}
    read = {table for step in traced.steps for table in step.reads}
    indexes: dict[str, PathIndex] = {}
    unlisted: dict[str, set[str]] = {}

    def resolve(table: str, path: str) -> list[str]:
        if table not in indexes:
            schema = made.get(table) or schemas.table(table)
            indexes[table] = PathIndex(schema or well_known(table))
            if table not in read:
                unlisted[table] = set()  # so that it becomes an asset all the same
        found = indexes[table].under(path)
        # Another script may have the last word on the schema of a table that this one makes.
        # And a wildcard's final schema may come from such a table.
        if not found or table in made or (made and "*" in table):
            unlisted.setdefault(table, set()).update(found or [path])
        return found or [path]

    def require(table: str, path: str) -> None:
        if path not in resolve(table, path):
            unlisted.setdefault(table, set()).add(path)

    named = []
    for step in traced.steps:
        used = {(side.table, side.path) for side in step.side_inputs}
        for column in step.columns:
            used.update((source.table, source.path) for source in column.inputs)
            used.update((side.table, side.path) for side in column.side_inputs)
        for table, path in used:
            require(table, path)
        named.append(
            tuple(
                Named(ref.table, leaf, ref.path, ref.clause, ref.line)
                for ref in step.references
                for leaf in resolve(ref.table, ref.path)
            )
        )
    return Detail(traced.steps, tuple(named)), {
        t: tuple(sorted(unlisted[t])) for t in sorted(unlisted)
    }
