"""The parts of an OpenLineage event that Nistor reads and writes."""

import json
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct, field

from nistor.errors import InputError

Name = Annotated[str, Meta(min_length=1, max_length=2000, pattern=r"\A[^\x00]*\Z")]

UNREADABLE_RUN = "unreadable"

_MAX_NESTING = 30


class _Shape(Struct, frozen=True, rename="camel", omit_defaults=True, kw_only=True):
    pass


class Facet(_Shape, frozen=True, kw_only=True):
    producer: str | None = field(default=None, name="_producer")
    schema_url: str | None = field(default=None, name="_schemaURL")


class Transformation(_Shape, frozen=True, kw_only=True):
    type: str
    subtype: str | None = None
    description: str | None = None
    masking: bool | None = None


class InputField(_Shape, frozen=True, kw_only=True):
    namespace: Name
    name: Name
    field: Name
    transformations: tuple[Transformation, ...] | None = None


class FieldLineage(_Shape, frozen=True, kw_only=True):
    input_fields: tuple[InputField, ...]
    # What producers sent before `transformations`.
    transformation_type: str | None = None
    transformation_description: str | None = None


class ColumnLineage(Facet, frozen=True, kw_only=True):
    fields: dict[Name, FieldLineage] | None = None
    dataset: tuple[InputField, ...] | None = None


class SchemaField(_Shape, frozen=True, kw_only=True):
    name: Name
    type: str | None = None
    fields: tuple[SchemaField, ...] | None = None


class Schema(Facet, frozen=True, kw_only=True):
    fields: tuple[SchemaField, ...] | None = None


class Owner(_Shape, frozen=True, kw_only=True):
    name: str


class Ownership(Facet, frozen=True, kw_only=True):
    owners: tuple[Owner, ...] | None = None


class Documentation(Facet, frozen=True, kw_only=True):
    description: str | None = None


class LineageInput(_Shape, frozen=True, kw_only=True):
    """A dataset, one of its fields, or a job. A job with no name is the event's own."""

    type: str = "DATASET"
    namespace: Name | None = None
    name: Name | None = None
    field: Name | None = None
    transformations: tuple[Transformation, ...] | None = None


class LineageField(_Shape, frozen=True, kw_only=True):
    inputs: tuple[LineageInput, ...] = ()


class LineageEntry(_Shape, frozen=True, kw_only=True):
    """What feeds one dataset or job."""

    type: str = "DATASET"
    namespace: Name | None = None
    name: Name | None = None
    inputs: tuple[LineageInput, ...] | None = None
    fields: dict[Name, LineageField] | None = None


class Lineage(Facet, frozen=True, kw_only=True):
    """A job's has `entries`. A dataset's has `inputs` and `fields`."""

    entries: tuple[LineageEntry, ...] | None = None
    inputs: tuple[LineageInput, ...] | None = None
    fields: dict[Name, LineageField] | None = None


class Facets(_Shape, frozen=True, kw_only=True):
    schema: Schema | None = None
    column_lineage: ColumnLineage | None = None
    lineage: Lineage | None = None
    ownership: Ownership | None = None
    documentation: Documentation | None = None


class Entity(_Shape, frozen=True, kw_only=True):
    """A job or a dataset."""

    namespace: Name
    name: Name
    facets: Facets | None = None


class Run(_Shape, frozen=True, kw_only=True):
    run_id: Name
    facets: Any = None

    def airflow(self, part: str, key: str) -> Any:
        """A value of Airflow's own facet, whose form no standard fixes."""
        value = self.facets
        for name in ("airflow", part, key):
            value = value.get(name) if isinstance(value, dict) else None
        return value


class Event(_Shape, frozen=True, kw_only=True):
    """A run event; without `run`, a job event; with only `dataset`, a dataset event."""

    event_time: datetime
    event_type: Literal["START", "RUNNING", "COMPLETE", "ABORT", "FAIL", "OTHER"] | None = None
    producer: str | None = None
    schema_url: str | None = field(default=None, name="schemaURL")
    run: Run | None = None
    job: Entity | None = None
    dataset: Entity | None = None
    inputs: tuple[Entity, ...] | None = None
    outputs: tuple[Entity, ...] | None = None

    def __post_init__(self) -> None:
        if self.job is None and self.dataset is None:
            raise ValueError("an event needs a `job` or a `dataset`")
        for entity in (self.dataset, *(self.inputs or ()), *(self.outputs or ())):
            schema = entity and entity.facets and entity.facets.schema
            level = schema.fields if schema else None
            for _ in range(_MAX_NESTING):
                level = tuple(inner for outer in level or () for inner in outer.fields or ())
            if level:
                raise ValueError(f"a schema is nested deeper than {_MAX_NESTING} levels")

    @property
    def timestamp(self) -> float:
        time = self.event_time
        return (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp()


def parse_event(data: bytes | msgspec.Raw) -> Event:
    try:
        return msgspec.json.decode(data, type=Event)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InputError(f"not an OpenLineage event: {error}") from None
    except RecursionError:
        raise InputError("not an OpenLineage event: it is nested too deeply") from None


def split_batch(data: bytes) -> list[bytes]:
    """Each event's JSON. A byte or an escape that is not valid text stays with its own event."""
    try:
        items = json.loads(data.decode(errors="surrogateescape"))
        if not isinstance(items, list):
            raise ValueError("it is JSON of another kind")
        return [json.dumps(item).encode() for item in items]
    except (ValueError, RecursionError) as error:
        raise InputError(f"not an array of OpenLineage events: {error}") from None


def without_facets(data: bytes) -> Event | None:
    """What a run or job event that was refused still tells: which datasets the job uses."""

    def named(entity: dict[str, Any]) -> dict[str, Any]:
        return {"namespace": entity["namespace"], "name": entity["name"]}

    try:
        event = json.loads(data)
        event["job"] = named(event["job"])
        for side in ("inputs", "outputs"):
            event[side] = [named(dataset) for dataset in event.get(side) or ()]
        if not event["inputs"] and not event["outputs"]:
            return None
        # As a run that never completes, it adds to the job's lineage and retires none.
        event |= {"eventType": "OTHER", "run": {"runId": UNREADABLE_RUN}}
        return parse_event(json.dumps(event).encode())
    except LookupError, TypeError, ValueError:
        return None
