"""Whether BigQuery would take this SQL, what it would give, and what it would break."""

from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta, Struct, structs

from nistor import ids
from nistor.answers.lineage import assets
from nistor.answers.lineage.column_walk import details
from nistor.answers.lineage.columns import Source
from nistor.answers.lineage.published import PublishedGraph
from nistor.answers.sql.downstream import verdicts_downstream
from nistor.answers.sql.near import near_columns
from nistor.answers.sql.reading import Reading, read
from nistor.estate.schemas import PathIndex
from nistor.estate.steps import is_gap
from nistor.impact import blind_spots
from nistor.impact.blind_spots import BlindSpot
from nistor.impact.verdicts import NodeVerdict
from nistor.model import Script
from nistor.sql.library.tables import well_known
from nistor.sql.limits import MAX_CHARACTERS
from nistor.sql.names import Defaults, qualify
from nistor.sql.result import FAULTS, Diagnostic, Input, Reference, SideInput
from nistor.store.database import Database, Generation
from nistor.store.matching import not_found

_TIMEOUT = 120  # the engine works inside the read
_MAX_SUGGESTED = 20  # faults that get near matches
_SCRIPT = "sql:checked"

_Name = Annotated[str, Meta(max_length=1024)]


class SqlQuestion(Struct, frozen=True, forbid_unknown_fields=True):
    sql: Annotated[str, Meta(pattern=r"\S", max_length=MAX_CHARACTERS)]
    default_project: _Name | None = None
    default_dataset: _Name | None = None


class Finding(Diagnostic, frozen=True):
    near_matches: Sequence[str] = ()


class OutputColumn(Struct, frozen=True):
    name: str
    type: str
    table: str | None  # that it is written to; None for a query's result
    status: str
    sources: list[Source]


class PersonalColumn(Source, frozen=True):
    """A column that is flagged, or takes its value from one that is."""

    flagged_sources: list[Source]


class SqlCheck(Struct, frozen=True):
    valid: bool | None  # None where Nistor cannot tell
    diagnostics: list[Finding]
    columns: list[OutputColumn]
    personal_data: list[PersonalColumn]
    affected_nodes: list[NodeVerdict]
    blind_spots: list[BlindSpot]
    generation: int


def check_sql(database: Database, asked: SqlQuestion, base_url: str = "") -> SqlCheck:
    return database.answer(lambda graph: _answer(graph, asked, base_url), _TIMEOUT)


def _answer(graph: Generation, asked: SqlQuestion, base_url: str) -> SqlCheck:
    script = Script(
        _SCRIPT,
        asked.sql.removeprefix("\ufeff").replace("\r\n", "\n"),
        default_project=asked.default_project,
        default_dataset=asked.default_dataset,
    )
    published = PublishedGraph(graph)
    reading = read(script, graph, published)
    diagnostics = reading.traced.diagnostics
    is_refused = any(each.code in FAULTS or each.code == "syntax_error" for each in diagnostics)
    doubts = _doubts(reading)
    # SQL that cannot run changes nothing downstream.
    verdicts, spots = ([], []) if is_refused else verdicts_downstream(script, reading, published)
    writes = any(step.kind != "result" for step in reading.traced.steps)
    if not is_refused and (writes or reading.traced.dropped.tables):
        spots += blind_spots.everywhere(assets.health(graph))
    return SqlCheck(
        valid=False if is_refused else None if doubts else True,
        diagnostics=[
            Finding(
                **structs.asdict(each),
                near_matches=_near(each, script, reading, graph) if number < _MAX_SUGGESTED else (),
            )
            for number, each in enumerate(diagnostics)
        ],
        columns=[
            OutputColumn(
                column.path,
                column.type,
                None if step.kind == "result" else step.target,
                column.status,
                [Source(each.table, each.path) for each in column.inputs],
            )
            for step in reading.traced.steps
            for column in step.columns
        ],
        personal_data=_personal_data(graph, reading),
        affected_nodes=[
            structs.replace(v, url=base_url + ids.console_path(v.id)) for v in verdicts
        ],
        blind_spots=doubts + spots,
        generation=graph.number,
    )


def _doubts(reading: Reading) -> list[BlindSpot]:
    """Why the SQL may fail although no fault was found."""
    spots = [
        BlindSpot(
            "unknown_table" if each.code == "unknown_table" else "unread_sql",
            each.message,
            code=each.code,
            line=each.line,
        )
        for each in reading.traced.diagnostics
        if each.code not in FAULTS and each.code != "syntax_error"
        if is_gap(each.code) or each.code.startswith(("unknown", "unresolved"))
    ]
    for step in reading.traced.steps:
        for use in (use for use in step.references if not _is_listed(reading, use.table, use.path)):
            message = f"no schema shows whether {use.table} has {use.path}"
            spots.append(BlindSpot("unknown_table", message, use.table, line=use.line))
        # The caller gives a query parameter the type that it needs.
        for each in (each for each in step.unchecked if not each.parameter):
            message = f"the types in {each.operation} are not all known"
            spots.append(BlindSpot("unread_sql", message, code="unchecked", line=each.line))
    return list(dict.fromkeys(spots))


def _is_listed(reading: Reading, table: str, path: str) -> bool:
    """An unknown table has a diagnostic of its own, and one that the script makes is its own."""
    schemas = (s for s in reading.known.tables.values() if s and s.name == table)
    schema = next(schemas, None) or well_known(table)
    return not (schema and schema.open) or path[0] == "_" or bool(PathIndex(schema).under(path))


def _near(fault: Diagnostic, script: Script, reading: Reading, graph: Generation) -> list[str]:
    if fault.code == "unknown_column" and fault.subject:
        tables = filter(None, reading.known.tables.values())
        return near_columns(fault.subject, fault.message, script.sql, tables)
    if fault.code == "unknown_table" and fault.subject:
        table = qualify([fault.subject], Defaults(script.default_project, script.default_dataset))
        return [n for n in not_found(graph, table).near if ids.is_table(n) and n != table]
    return []


def _personal_data(graph: Generation, reading: Reading) -> list[PersonalColumn]:
    """Of all the columns that the SQL names, or that a star takes into its output."""
    schemas = {s.name: PathIndex(s) for s in reading.known.tables.values() if s}
    uses: list[Reference | SideInput | Input] = []
    for step in reading.traced.steps:
        uses += [*step.references, *step.side_inputs, *(i for c in step.columns for i in c.inputs)]
    used = {
        ids.column_id(use.table, leaf)
        for use in uses
        for leaf in (use.table in schemas and schemas[use.table].under(use.path)) or [use.path]
    }
    rows = graph.value("read/personal_sources", ids=sorted(used)) if used else []
    known = details(graph, {i for id_, flagged in rows for i in (id_, *flagged)}) if rows else {}
    sources = {id_: Source(column.node_id, column.path) for id_, column in known.items()}
    return [
        PersonalColumn(known[id_].node_id, known[id_].path, [sources[i] for i in sorted(flagged)])
        for id_, flagged in sorted(rows)
    ]
