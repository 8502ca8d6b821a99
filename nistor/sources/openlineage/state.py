"""What is kept of a job's events. They may come in any order, and more than once."""

import re
from collections import defaultdict

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from nistor import ids
from nistor.formats.openlineage import (
    ColumnLineage,
    Entity,
    Event,
    Facets,
    InputField,
    Lineage,
    LineageEntry,
    LineageField,
    LineageInput,
)
from nistor.sources.common.names import qualify

_KEPT_RUNS = 10
_KEPT_RUNS_OF_INDEX = 3  # a mapped task can have a thousand indexes
_PARAMETERS = re.compile(r"[?;][\w.-]+=.*", re.DOTALL)
_QUERY = re.compile(r"\?[\w.-]+=.*", re.DOTALL)
_LOGIN = re.compile(r"(?<=://)(?:[^/]*|[^/:]*:(?!\d+/).*)@")
# Before the `@` of these stands a container.
_AZURE = re.compile(r"(?:abfs|wasb)s?://[\w$-]+@")


class Seen(Struct):
    """A job or dataset, with the newest of each facet, and when that was sent."""

    namespace: str
    name: str
    facets: Facets
    times: dict[str, float]


class RunState(Struct):
    subject: Seen
    last_event: float
    completed: float | None = None
    inputs: dict[str, Seen] = {}
    outputs: dict[str, Seen] = {}
    # Airflow runs a mapped task once for each index of a DAG run, all as the same job.
    map_index: int | None = None
    dag_run: str | None = None

    @property
    def has_lineage(self) -> bool:
        return bool(self.inputs or self.outputs or self.subject.facets.lineage)


class State(Struct):
    """Stored as JSON. Give a new field a default, and never rename one."""

    id: str
    is_job: bool
    runs: dict[str, RunState] = {}

    def current(self) -> list[RunState]:
        """For each map index, the last run that completed and those since: a failed run may add,
        but never retire."""
        indexes = self.by_index()
        bases = {index: self.last_complete(keys) for index, keys in indexes.items()}
        times = {i: self.runs[key].completed or 0 for i, key in bases.items() if key}
        floors = self._floors(times)
        keys = [
            key
            for key, run in self.runs.items()
            if run.last_event >= floors[run.map_index]
            and (run.completed is None or bases[run.map_index] in (key, None))
        ]
        return [self.runs[key] for key in sorted(keys, key=self.age)]

    def by_index(self) -> dict[int | None, list[str]]:
        """The keys of the runs, oldest first."""
        indexes = defaultdict(list)
        for key in sorted(self.runs, key=self.age):
            indexes[self.runs[key].map_index].append(key)
        return indexes

    def last_complete(self, keys: list[str]) -> str | None:
        done = (
            (run.completed, key)
            for key in keys
            if (run := self.runs[key]).completed is not None and run.has_lineage
        )
        return max(done, default=(0, None))[1]

    def _floors(self, completed: dict[int | None, float]) -> dict[int | None, float]:
        """For each map index, the time before which its runs no longer count."""
        never = float("-inf")
        began: dict[str, float] = {}
        for run in self.runs.values():
            if run.dag_run and run.completed is not None and run.has_lineage:
                began[run.dag_run] = min(run.completed, began.get(run.dag_run, run.completed))
        # The newest DAG run may be under way. An index that the one before lacked too is gone.
        dropped = sorted(began.values())[-2] if len(began) > 1 else never
        floors = {
            index: dropped
            if self.runs[keys[-1]].last_event < dropped
            else max(completed.get(None, never), completed.get(index, never))
            for index, keys in self.by_index().items()
        }
        return floors | {None: max(completed.values(), default=never)}

    def age(self, key: str) -> tuple[float, str]:
        return self.runs[key].last_event, key


def dataset_id(namespace: str, name: str) -> str:
    if namespace.lower().rstrip(":/") == "bigquery":
        table = qualify(name)
        if ids.split_table(table) and "/" not in table and len(table) <= ids.MAX_ID_LENGTH:
            return table
    name = _QUERY.sub("", name) or "unnamed"  # a signed URL
    place = _without_secrets(namespace).replace("://", ":").rstrip("/")
    if place.startswith("gs:"):
        return ids.asset_id("gcs", *filter(None, (place.removeprefix("gs:"), name.strip("/"))))
    return ids.asset_id("dataset", place, name.lstrip("/"))


def job_id(namespace: str, name: str) -> str:
    return ids.asset_id("job", _without_secrets(namespace).replace("://", ":"), name)


def state_id(event: Event) -> str:
    if event.job:
        return job_id(event.job.namespace, event.job.name)
    assert event.dataset
    return dataset_id(event.dataset.namespace, event.dataset.name)


def merge(stored: str | None, *events: Event) -> str:
    """The stored state after these events, which all have one `state_id`."""
    state = load(stored) if stored else State(state_id(events[0]), events[0].job is not None)
    for event in events:
        _add(state, event)
    kept: set[str | None] = set()
    for index, keys in state.by_index().items():
        count = _KEPT_RUNS if index is None else _KEPT_RUNS_OF_INDEX
        kept.update(keys[-count:], [state.last_complete(keys)])
    state.runs = {key: run for key, run in state.runs.items() if key in kept}
    return msgspec.json.encode(state, order="deterministic").decode()


def load(stored: str) -> State:
    return msgspec.json.decode(stored, type=State)


def _add(state: State, event: Event) -> None:
    time, subject = event.timestamp, event.job or event.dataset
    assert subject
    # An event without a run states a job's whole lineage.
    key = event.run.run_id if event.run else f"static {time}" if event.job else "dataset"
    run = state.runs.setdefault(key, RunState(_unseen(subject), time))
    run.last_event = max(run.last_event, time)
    if event.event_type == "COMPLETE" or event.run is None:
        run.completed = time if run.completed is None else max(run.completed, time)
    index = event.run and event.run.airflow("taskInstance", "map_index")
    if event.run and str(index).isdecimal() and len(str(index)) < 10:  # -1 if it is not mapped
        run.map_index = int(str(index))
        run.dag_run = str(event.run.airflow("dagRun", "run_id") or "") or None
    _update(run.subject, subject, time)
    for known, datasets in ((run.inputs, event.inputs), (run.outputs, event.outputs)):
        for dataset in datasets or ():
            seen = known.setdefault(dataset_id(dataset.namespace, dataset.name), _unseen(dataset))
            _update(seen, dataset, time)


def _unseen(entity: Entity) -> Seen:
    return Seen(*_spelling(entity), Facets(), {})


def _spelling(entity: Entity | InputField) -> tuple[str, str]:
    return _without_secrets(entity.namespace), _QUERY.sub("", entity.name) or "unnamed"


def _update(seen: Seen, entity: Entity, time: float) -> None:
    seen.namespace, seen.name = min((seen.namespace, seen.name), _spelling(entity))
    for name in Facets.__struct_fields__:
        new, old = getattr(entity.facets, name, None), getattr(seen.facets, name)
        if new is None:
            continue
        if isinstance(new, ColumnLineage):
            new = _scrubbed(new)
        elif isinstance(new, Lineage):
            new = _scrubbed_lineage(new)
        # At equal times the text decides, so that the order of arrival does not.
        if old is None or (time, repr(new)) > (seen.times[name], repr(old)):
            seen.facets = replace(seen.facets, **{name: new})
            seen.times[name] = time


def _scrubbed(facet: ColumnLineage) -> ColumnLineage:
    def clean(fields: tuple[InputField, ...] | None) -> tuple[InputField, ...]:
        spelled = ((f, *_spelling(f)) for f in fields or ())
        return tuple(replace(f, namespace=namespace, name=name) for f, namespace, name in spelled)

    columns = sorted((facet.fields or {}).items())
    return ColumnLineage(
        fields={name: replace(c, input_fields=clean(c.input_fields)) for name, c in columns},
        dataset=clean(facet.dataset),
    )


def _scrubbed_lineage(facet: Lineage) -> Lineage:
    def named[Named: (LineageEntry, LineageInput)](item: Named) -> Named:
        if not (item.namespace and item.name):
            return item
        name = item.name if item.type == "JOB" else _QUERY.sub("", item.name) or "unnamed"
        return replace(item, namespace=_without_secrets(item.namespace), name=name)

    def inputs(sources: tuple[LineageInput, ...] | None) -> tuple[LineageInput, ...]:
        return tuple(map(named, sources or ()))

    def fields(given: dict[str, LineageField] | None) -> dict[str, LineageField]:
        return {n: LineageField(inputs=inputs(f.inputs)) for n, f in sorted((given or {}).items())}

    entries = tuple(
        replace(named(entry), inputs=inputs(entry.inputs), fields=fields(entry.fields))
        for entry in facet.entries or ()
    )
    return Lineage(entries=entries, inputs=inputs(facet.inputs), fields=fields(facet.fields))


def _without_secrets(namespace: str) -> str:
    """A namespace is often a connection string."""
    place = namespace if _AZURE.match(namespace) else _LOGIN.sub("", namespace)
    return _PARAMETERS.sub("", place) or "unnamed"
