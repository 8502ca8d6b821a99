"""The graph as OpenLineage job events, for other catalogs to take in."""

from collections import defaultdict
from datetime import UTC, datetime
from typing import Any

from msgspec import Struct

from nistor import ids
from nistor.answers.lineage import assets
from nistor.estate.facts import Described
from nistor.formats import openlineage as ol
from nistor.sources.openlineage import CLAUSES
from nistor.store.database import Generation, Row

PRODUCER = "urn:nistor"
_SPEC = "https://openlineage.io/spec"
_JOB_EVENT = f"{_SPEC}/2-0-2/OpenLineage.json#/$defs/JobEvent"
_SUBTYPES = {clause: subtype for subtype, clause in CLAUSES.items()}
_DATA_TYPES = assets.TABLE_TYPES | {"dataset", "bucket", "topic"}


class EventPage(Struct):
    events: list[ol.Event]
    # Pass it as `after` for the next page. A page may be empty though more follow.
    next_after: str | None
    generation: int


def export_page(graph: Generation, after: str, limit: int) -> EventPage:
    rows = graph.rows("read/neighbours_page", after=after, limit=limit + 1)
    page = rows[:limit]
    near = {key for row in page for key in (row["id"], *row["upstream"], *row["downstream"])}
    known = assets.load(graph, near)
    jobs = [job for row in page if (job := _job(row, known))]
    written = sorted({key for _, _, outputs in jobs for key in outputs})
    edges = {row["id"]: row for row in graph.rows("read/edges_into_columns", ids=written)}
    columns = {row["id"]: row["columns"] for row in graph.rows("read/columns", ids=written)}
    sources = {e[1] for row in edges.values() for e in (*row["derives"], *row["influences"])}
    known |= assets.load(graph, sources - known.keys())
    now = datetime.now(UTC)
    events = [
        ol.Event(
            event_time=now,
            producer=PRODUCER,
            schema_url=_JOB_EVENT,
            job=_entity(known[job], ol.Facets(ownership=_ownership(known[job])), is_job=True),
            inputs=tuple(_entity(known[key], None) for key in inputs),
            outputs=tuple(
                _entity(known[key], _facets(job, edges[key], columns.get(key, []), known))
                for key in outputs
            ),
        )
        for job, inputs, outputs in jobs
    ]
    return EventPage(events, page[-1]["id"] if len(rows) > limit else None, graph.number)


def _job(row: Row, known: dict[str, Described]) -> tuple[str, list[str], list[str]] | None:
    """OpenLineage joins datasets only by jobs, so a view or a report is the job that makes it."""
    node, upstream = row["id"], sorted(row["upstream"])
    if known[node].type in _DATA_TYPES:
        direct = [key for key in upstream if known[key].type in _DATA_TYPES]
        return (node, direct, [node]) if direct else None
    outputs = sorted(key for key in row["downstream"] if known[key].type in _DATA_TYPES)
    if not outputs or len(outputs) < len(row["downstream"]):
        outputs.append(node)
    return (node, upstream, outputs) if upstream or outputs != [node] else None


def _name(asset: Described, is_job: bool = False) -> dict[str, Any]:
    given = asset.facts.properties
    if "openlineage_name" in given and is_job == (asset.type == "job"):
        return {"namespace": given["openlineage_namespace"], "name": given["openlineage_name"]}
    in_bigquery = ids.is_table(asset.id) and not is_job
    return {"namespace": "bigquery" if in_bigquery else "nistor", "name": asset.id}


def _entity(asset: Described, facets: ol.Facets | None, is_job: bool = False) -> ol.Entity:
    return ol.Entity(**_name(asset, is_job), facets=facets)


def _stamp(version: str, facet: str) -> dict[str, Any]:
    url = f"{_SPEC}/facets/{version}/{facet}.json#/$defs/{facet}"
    return {"producer": PRODUCER, "schema_url": url}


def _ownership(asset: Described) -> ol.Ownership | None:
    owners = tuple(ol.Owner(name=name) for name in asset.facts.owners)
    return ol.Ownership(owners=owners, **_stamp("1-0-1", "OwnershipJobFacet")) if owners else None


def _facets(job: str, edges: Row, columns: list[Any], known: dict[str, Described]) -> ol.Facets:
    # By target column, or None for the whole table, and then by source column.
    steps: dict[str | None, dict[tuple[str, str], list[ol.Transformation]]]
    steps = defaultdict(lambda: defaultdict(list))
    for via, source, path, target, expression, is_copy, holds_value in edges["derives"]:
        if via == job:
            steps[target][source, path].append(_value_step(expression, is_copy, holds_value))
    for via, source, path, clauses, shaped in edges["influences"]:
        subtypes = sorted({_SUBTYPES.get(clause, "FILTER") for clause in clauses})
        for target in (shaped or [None]) if via == job else ():
            steps[target][source, path] += (
                ol.Transformation(type="INDIRECT", subtype=subtype) for subtype in subtypes
            )

    def inputs(target: str | None) -> tuple[ol.InputField, ...]:
        return tuple(
            ol.InputField(**_name(known[source]), field=path, transformations=tuple(found))
            for (source, path), found in sorted(steps[target].items())
        )

    targets = sorted(filter(None, steps))
    lineage = ol.ColumnLineage(
        fields={target: ol.FieldLineage(input_fields=inputs(target)) for target in targets},
        dataset=inputs(None),
        **_stamp("1-2-0", "ColumnLineageDatasetFacet"),
    )
    fields = _schema_fields([(path, dtype) for path, dtype, *_ in columns])
    schema = ol.Schema(fields=fields, **_stamp("1-2-0", "SchemaDatasetFacet"))
    return ol.Facets(schema=schema if fields else None, column_lineage=lineage)


def _value_step(expression: str | None, is_copy: bool, holds_value: bool) -> ol.Transformation:
    if not holds_value:
        return ol.Transformation(type="INDIRECT", subtype="CONDITIONAL", description=expression)
    subtype = "IDENTITY" if is_copy else "TRANSFORMATION"
    return ol.Transformation(type="DIRECT", subtype=subtype, description=expression)


def _schema_fields(leaves: list[tuple[str, str]]) -> tuple[ol.SchemaField, ...]:
    """Nests leaves such as `items[].sku` again."""
    groups: dict[str, list[tuple[str, str]]] = defaultdict(list)
    for path, dtype in leaves:
        head, _, rest = path.partition(".")
        groups[head].append((rest, dtype))
    fields = []
    for head, members in groups.items():
        inner = _schema_fields([member for member in members if member[0]])
        dtype = "STRUCT" if inner else members[0][1]
        if head.endswith("[]") and not dtype.startswith("ARRAY"):
            dtype = f"ARRAY<{dtype}>"
        fields.append(
            ol.SchemaField(name=head.removesuffix("[]"), type=dtype, fields=inner or None)
        )
    return tuple(fields)
