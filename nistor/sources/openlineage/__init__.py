"""The jobs and datasets that OpenLineage events have told of."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from nistor import ids
from nistor.formats.openlineage import (
    UNREADABLE_RUN,
    ColumnLineage,
    Facets,
    FieldLineage,
    InputField,
    LineageEntry,
    LineageInput,
    SchemaField,
    Transformation,
)
from nistor.model import Asset, Column, ColumnLink, Report
from nistor.sources.openlineage.state import RunState, Seen, State, dataset_id, job_id, load

CLAUSES = {
    "JOIN": "join",
    "GROUP_BY": "group_by",
    "FILTER": "where",
    "SORT": "order_by",
    "WINDOW": "window",
}
_TYPES = {
    **{
        name: name
        for name in (
            *("STRING", "BYTES", "INT64", "FLOAT64", "BOOL", "NUMERIC", "BIGNUMERIC", "JSON"),
            *("DATE", "TIME", "DATETIME", "TIMESTAMP", "GEOGRAPHY"),
        )
    },
    **dict.fromkeys(("INTEGER", "INT", "BIGINT", "LONG"), "INT64"),
    **dict.fromkeys(("FLOAT", "DOUBLE"), "FLOAT64"),
    **dict.fromkeys(("VARCHAR", "TEXT"), "STRING"),
    "BOOLEAN": "BOOL",
    "DECIMAL": "NUMERIC",
}


def report_of(states: Iterable[str]) -> Report:
    jobs: list[Asset] = []
    stated: dict[str, Asset] = {}  # what datasets' own events say feeds them
    sightings: dict[str, list[tuple[bool, Seen]]] = {}
    for state in sorted(map(load, states), key=lambda state: state.id):
        runs = state.current()
        if not state.is_job:
            runs = [replace(run, outputs={state.id: run.subject}) for run in runs]
        runs = list(map(_spelled_out, runs))
        if state.is_job:
            jobs.append(_job(state, runs))
        else:
            stated[state.id] = _flow(state.id, runs)
        for run in runs:
            for written, datasets in ((False, run.inputs), (True, run.outputs)):
                for key, seen in datasets.items():
                    sightings.setdefault(key, []).append((written, seen))
    datasets_seen = (
        _dataset(key, sightings[key], _without_hidden(stated.get(key, Asset(key, "")), {}))
        for key in sorted(sightings)
        if not key.startswith("job:") and not ids.is_temporary(key)
    )
    writers: dict[str, list[str]] = {}
    for job in jobs:
        for table in filter(ids.is_temporary, job.downstream):
            writers.setdefault(table, []).append(job.id)
    shown = (_without_hidden(job, writers) for job in jobs)
    return Report(assets=(*shown, *filter(None, datasets_seen)))


def _flow(asset_id: str, runs: list[RunState]) -> Asset:
    """The edges and column links of the runs."""
    facets = {
        (run.map_index, table): seen.facets.column_lineage
        for run in runs
        for table, seen in sorted(run.outputs.items())
        if seen.facets.column_lineage
    }
    links = [link for (_, table), facet in facets.items() for link in _links(table, facet)]
    inputs = {key for run in runs for key in run.inputs} | {link.source for link in links}
    return Asset(
        asset_id,
        "job",
        upstream=tuple(sorted(inputs - {asset_id})),
        downstream=tuple(sorted({key for run in runs for key in run.outputs} - {asset_id})),
        column_links=tuple(dict.fromkeys(links)),
    )


def _job(state: State, runs: list[RunState]) -> Asset:
    subjects = [run.subject for run in runs]
    unreadable = state.runs.get(UNREADABLE_RUN)
    return replace(
        _flow(state.id, runs),
        name=subjects[-1].name,
        description=_description(subjects),
        owners=_owners(subjects),
        properties=_origin(subjects[-1]),
        partly_traced=unreadable is not None and unreadable in runs,
    )


def _without_hidden(asset: Asset, writers: dict[str, list[str]]) -> Asset:
    """A query's result or a temp table is no asset. Who reads one depends on the job behind it."""
    upstream = {
        source
        for key in asset.upstream
        for source in (writers.get(key, ()) if ids.is_temporary(key) else (key,))
    }
    return replace(
        asset,
        upstream=tuple(sorted(upstream - {asset.id})),
        downstream=tuple(key for key in asset.downstream if not ids.is_temporary(key)),
        column_links=tuple(
            link
            for link in asset.column_links
            if not ids.is_temporary(link.source) and not ids.is_temporary(link.target)
        ),
        partly_traced=asset.partly_traced or any(map(ids.is_temporary, asset.downstream)),
    )


def _dataset(asset_id: str, sightings: list[tuple[bool, Seen]], flow: Asset) -> Asset | None:
    """A reader may list only the columns that it reads, so a writer's schema comes first."""
    ordered = sorted(sightings, key=lambda pair: (pair[0], pair[1].times.get("schema", 0)))
    seen = [each for _, each in ordered]
    fields = next((s.facets.schema.fields for s in reversed(seen) if s.facets.schema), None)
    is_table = ids.is_table(asset_id)
    asset = Asset(
        asset_id,
        "table" if is_table else "dataset",
        name=None if is_table else seen[-1].name,
        description=_description(seen),
        columns=tuple(Column(f.name, _dtype(f)) for f in _distinct(fields)) or None,
        owners=_owners(seen),
        properties={} if is_table else _origin(seen[-1]),
        upstream=flow.upstream,
        column_links=flow.column_links,
    )
    # A table that is only named stays a placeholder.
    return None if asset == Asset(asset_id, "table") else asset


def _origin(seen: Seen) -> dict[str, str]:
    return {"openlineage_namespace": seen.namespace, "openlineage_name": seen.name}


def _description(seen: list[Seen]) -> str | None:
    found = (s.facets.documentation for s in reversed(seen))
    return next((facet.description for facet in found if facet), None)


def _owners(seen: list[Seen]) -> tuple[str, ...]:
    owners = next((s.facets.ownership.owners for s in reversed(seen) if s.facets.ownership), None)
    return tuple(dict.fromkeys(owner.name for owner in owners or ()))


def _distinct(fields: tuple[SchemaField, ...] | None) -> list[SchemaField]:
    return list({field.name.lower(): field for field in fields or ()}.values())


def _dtype(field: SchemaField) -> str:
    name = (field.type or "").upper().partition("(")[0].strip()
    inner = _distinct(field.fields)
    if not inner:
        return "ARRAY<UNKNOWN>" if name.startswith("ARRAY") else _TYPES.get(name, "UNKNOWN")
    if [each.name for each in inner] == ["_element"]:  # Spark's name for an array's items
        return f"ARRAY<{_dtype(inner[0])}>"
    struct = "STRUCT<" + ", ".join(f"`{f.name.replace('`', '')}` {_dtype(f)}" for f in inner) + ">"
    return f"ARRAY<{struct}>" if name.startswith("ARRAY") else struct


def _links(table: str, facet: ColumnLineage) -> Iterator[ColumnLink]:
    for column, lineage in (facet.fields or {}).items():
        yield from _column_links(table, column, lineage)
    for source in facet.dataset or ():
        for step in source.transformations or (Transformation(type="INDIRECT"),):
            yield _side_link(source, step, table, None)


def _column_links(table: str, column: str, lineage: FieldLineage) -> Iterator[ColumnLink]:
    # With no word on how a value is made, it is not taken for a copy.
    unsaid = Transformation(
        type="DIRECT",
        subtype=lineage.transformation_type,
        description=lineage.transformation_description,
    )
    values: dict[tuple[str, str], list[Transformation]] = {}
    for source in lineage.input_fields:
        for step in source.transformations or (unsaid,):
            if step.type == "INDIRECT" and step.subtype != "CONDITIONAL":
                # Spark can repeat the filters and joins of the whole table under every column.
                yield _side_link(source, step, table, column if step.subtype == "WINDOW" else None)
            else:
                key = dataset_id(source.namespace, source.name), source.field
                values.setdefault(key, []).append(step)
    for (source_id, source_column), steps in values.items():
        same = all(step.subtype == "IDENTITY" and not step.masking for step in steps)
        yield ColumnLink(
            source_id,
            source_column,
            table,
            column,
            expression=next((step.description for step in steps if step.description), None),
            copy=same and len(values) == 1,
            holds_value=any(step.type != "INDIRECT" for step in steps),
        )


def _side_link(
    source: InputField, step: Transformation, table: str, column: str | None
) -> ColumnLink:
    clause = CLAUSES.get(step.subtype or "", "where")
    origin = dataset_id(source.namespace, source.name)
    return ColumnLink(origin, source.field, table, column, clause=clause)


def _spelled_out(run: RunState) -> RunState:
    """Puts the `lineage` facets as inputs, outputs and `columnLineage`. A job may be among them."""
    inputs, outputs = dict(run.inputs), dict(run.outputs)
    for entry in _entries(run):
        sources = [*(entry.inputs or ())]
        sources += (source for field in (entry.fields or {}).values() for source in field.inputs)
        inputs = dict(filter(None, map(_named, sources))) | inputs
        if target := _named(entry):
            key, seen = target
            outputs[key] = _with_columns(outputs.get(key, seen), entry)
    return replace(run, inputs=inputs, outputs=outputs)


def _entries(run: RunState) -> Iterator[LineageEntry]:
    if facet := run.subject.facets.lineage:
        yield from facet.entries or ()
    for seen in run.outputs.values():
        if facet := seen.facets.lineage:
            yield LineageEntry(
                namespace=seen.namespace, name=seen.name, inputs=facet.inputs, fields=facet.fields
            )


def _named(item: LineageEntry | LineageInput) -> tuple[str, Seen] | None:
    if not (item.namespace and item.name):
        return None
    key = (job_id if item.type == "JOB" else dataset_id)(item.namespace, item.name)
    return key, Seen(item.namespace, item.name, Facets(), {})


def _with_columns(seen: Seen, entry: LineageEntry) -> Seen:
    """Where `columnLineage` tells of the same column, the `lineage` facet wins."""
    known = seen.facets.column_lineage or ColumnLineage()
    fields = (known.fields or {}) | {
        name: FieldLineage(input_fields=_fields(field.inputs))
        for name, field in (entry.fields or {}).items()
    }
    if not fields:
        return seen
    facet = ColumnLineage(
        fields=fields, dataset=(*(known.dataset or ()), *_fields(entry.inputs or ()))
    )
    return replace(seen, facets=replace(seen.facets, column_lineage=facet))


def _fields(sources: Iterable[LineageInput]) -> tuple[InputField, ...]:
    return tuple(
        InputField(
            namespace=s.namespace, name=s.name, field=s.field, transformations=s.transformations
        )
        for s in sources
        if s.namespace and s.name and s.field
    )
