import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nistor.errors import InputError
from nistor.formats.openlineage import parse_event
from nistor.model import Column, ColumnLink
from nistor.sources.openlineage import report_of
from nistor.sources.openlineage.state import dataset_id, merge
from tests.sources.events import dataset, event, field


def state_after(*events):
    state = None
    for each in events:
        state = merge(state, parse_event(json.dumps(each).encode()))
    return state


def job_after(*events):
    return report_of([state_after(*events)]).assets[0]


datasets = st.builds(
    lambda name, column: dataset(
        name, **({"schema": {"fields": [{"name": column}]}} if column else {})
    ),
    st.sampled_from("abc"),
    st.sampled_from(["", "x", "y"]),
)
events = st.builds(
    event,
    st.sampled_from(["START", "RUNNING", "COMPLETE", "FAIL", "OTHER"]),
    st.sampled_from("123"),
    st.integers(0, 3),
    st.lists(datasets, max_size=2),
    st.lists(datasets, max_size=2),
)


@given(st.lists(events, min_size=1, max_size=6), st.data())
def test_neither_order_nor_repeats_change_the_state(sent, data):
    assert state_after(*data.draw(st.permutations(sent + sent[:2]))) == state_after(*sent)


def test_a_complete_event_need_not_repeat_the_inputs():
    job = job_after(event("COMPLETE", minute=1, outputs="b"), event("START", inputs="a"))
    assert (job.id, job.upstream, job.downstream) == ("job:etl:load", ("p.d.a",), ("p.d.b",))


@pytest.mark.parametrize(
    ("kind", "inputs", "upstream"),
    [("COMPLETE", "c", "c"), ("COMPLETE", "", "a"), ("FAIL", "c", "ac"), ("START", "c", "ac")],
)
def test_only_a_complete_run_with_datasets_replaces_the_last(kind, inputs, upstream):
    job = job_after(event(inputs="a"), event(kind, run="2", minute=1, inputs=inputs))
    assert job.upstream == tuple(f"p.d.{name}" for name in upstream)


def test_a_long_history_stays_small_and_keeps_the_last_good_run():
    state = state_after(event(inputs="a"), *(event("FAIL", f"r{n}", n) for n in range(1, 50)))
    assert len(json.loads(state)["runs"]) == 11
    assert report_of([state]).assets[0].upstream == ("p.d.a",)


def test_the_column_facet_tells_copies_values_and_filters_apart():
    columns = {
        "copy": [field("a", "x", "DIRECT IDENTITY"), field("a", "day", "INDIRECT FILTER")],
        "unsaid": [field("a", "x")],
        "picked": [field("a", "x", "DIRECT IDENTITY"), field("a", "y", "INDIRECT CONDITIONAL")],
    }
    facet = {
        "fields": {name: {"inputFields": inputs} for name, inputs in columns.items()},
        "dataset": [field("k", "id", "INDIRECT JOIN")],
    }
    job = job_after(event(outputs=[dataset("b", columnLineage=facet)]))
    assert job.upstream == ("p.d.a", "p.d.k")
    assert set(job.column_links) == {
        ColumnLink("p.d.a", "x", "p.d.b", "copy", copy=True),
        ColumnLink("p.d.a", "day", "p.d.b", clause="where"),
        ColumnLink("p.d.a", "x", "p.d.b", "unsaid"),
        ColumnLink("p.d.a", "x", "p.d.b", "picked"),
        ColumnLink("p.d.a", "y", "p.d.b", "picked", holds_value=False),
        ColumnLink("p.d.k", "id", "p.d.b", clause="join"),
    }


def test_a_dataset_event_gives_a_nested_schema():
    fields = [{"name": "s", "type": "RECORD", "fields": [{"name": "f", "type": "long"}]}]
    sent = {"eventTime": "2026-01-01T00:00:00", "dataset": dataset("a", schema={"fields": fields})}
    assert job_after(sent).columns == (Column("s", "STRUCT<`f` INT64>"),)


@pytest.mark.parametrize(
    ("namespace", "name", "expected"),
    [
        ("bigquery", "p:d.t$20260101", "p.d.t"),
        ("bigquery", "a/b", "dataset:bigquery:a:b"),
        ("gs://bucket", "/in/file.csv", "gcs:bucket:in:file.csv"),
        ("postgres://u:secret@db:5432?password=secret", "s.t", "dataset:postgres:db:5432:s.t"),
        ("mysql://u:se/cr;e=t@db", "t", "dataset:mysql:db:t"),
        ("abfss://raw@lake.example", "t", "dataset:abfss:raw@lake.example:t"),
        ("s3://in", "day=1/a.csv?Signature=secret", "dataset:s3:in:day=1:a.csv"),
    ],
)
def test_dataset_ids(namespace, name, expected):
    assert dataset_id(namespace, name) == expected


def test_a_password_in_a_namespace_is_not_stored():
    source = {"namespace": "mysql://u:secret@db", "name": "t?token=secret"}
    facet = {"fields": {"x": {"inputFields": [source | {"field": "x"}]}}}
    assert "secret" not in state_after(
        event(inputs=[source], outputs=[dataset("b", columnLineage=facet)])
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"job": None}, "needs a `job` or a `dataset`"),
        ({"eventTime": "yesterday"}, "eventTime"),
        ({"inputs": [{"name": "t"}]}, r"`namespace` - at `\$.inputs\[0\]`"),
    ],
)
def test_a_bad_event_is_refused_with_its_place(change, message):
    with pytest.raises(InputError, match=message):
        parse_event(json.dumps(event() | change).encode())


def mapped(index, night=0, kind="COMPLETE", reads=None):
    sent = event(kind, f"{night}-{index}", night, [reads or f"in{index}"])
    airflow = {"dagRun": {"run_id": f"night {night}"}, "taskInstance": {"map_index": index}}
    sent["run"]["facets"] = {"airflow": airflow}
    return sent


def reads(job):
    return {table.removeprefix("p.d.") for table in job.upstream}


def test_every_index_of_a_mapped_task_keeps_its_lineage():
    assert reads(job_after(*map(mapped, range(25)))) == {f"in{index}" for index in range(25)}


@pytest.mark.parametrize(
    ("later", "expected"),
    [
        ([mapped(0, 1, reads="new")], {"new", "in1"}),
        ([mapped(0, 1), mapped(0, 2)], {"in0"}),
        ([mapped(0, 1), mapped(0, 2), mapped(1, 2, "FAIL", "new")], {"in0", "in1", "new"}),
        ([mapped(-1, 1, reads="a"), mapped(-1, 2, reads="b")], {"b"}),
    ],
)
def test_an_index_is_replaced_by_its_next_run_or_by_two_dag_runs_without_it(later, expected):
    assert reads(job_after(mapped(0), mapped(1), *later)) == expected


@given(
    st.lists(
        st.builds(
            mapped, st.integers(-1, 2), st.integers(0, 4), st.sampled_from(["COMPLETE", "FAIL"])
        ),
        min_size=1,
        max_size=8,
    ),
    st.data(),
)
def test_the_order_of_a_mapped_tasks_events_does_not_matter(sent, data):
    sent = list({each["run"]["runId"]: each for each in sent}.values())
    assert job_after(*data.draw(st.permutations(sent))) == job_after(*sent)


def test_a_hidden_table_is_no_asset_and_its_reader_follows_its_writer():
    hidden = dataset("x", schema={"fields": [{"name": "a"}]}) | {"name": "p._3fa9.anon77"}
    states = [
        state_after(event(inputs="a", outputs=[hidden], job="ask")),
        state_after(event(inputs=[hidden], outputs="b", job="keep")),
    ]
    ask, keep = report_of(states).assets
    assert (ask.upstream, ask.downstream, ask.partly_traced) == (("p.d.a",), (), True)
    assert (keep.upstream, keep.downstream) == (("job:etl:ask",), ("p.d.b",))


FACET = {
    "inputs": [dataset("c"), field("a", "day", "INDIRECT FILTER")],
    "fields": {"y": {"inputs": [field("a", "x", "DIRECT IDENTITY")]}},
}
WITH_JOB_FACET = event()
WITH_JOB_FACET["job"]["facets"] = {"lineage": {"entries": [dataset("b") | FACET]}}


@pytest.mark.parametrize(
    "sent",
    [
        WITH_JOB_FACET,
        event(outputs=[dataset("b", lineage=FACET)]),
        {"eventTime": "2026-01-01T00:00:00Z", "dataset": dataset("b", lineage=FACET)},
    ],
)
def test_the_lineage_facet_gives_edges_and_columns_wherever_it_stands(sent):
    asset = job_after(sent)
    assert (reads(asset), "p.d.b" in (asset.id, *asset.downstream)) == ({"a", "c"}, True)
    assert asset.column_links == (
        ColumnLink("p.d.a", "x", "p.d.b", "y", copy=True),
        ColumnLink("p.d.a", "day", "p.d.b", clause="where"),
    )


def test_the_lineage_facet_links_jobs_keeps_no_secret_and_replaces_the_last_run():
    sources = [
        {"type": "JOB", "namespace": "etl", "name": "extract"},
        {"type": "DATASET", "namespace": "postgres://ada:hunter2@db", "name": "orders"},
    ]
    sent = event(run="2", minute=1)
    sent["job"]["facets"] = {"lineage": {"entries": [{"type": "JOB", "inputs": sources}]}}
    state = state_after(event(inputs="a"), sent)
    assert "hunter2" not in state
    assert report_of([state]).assets[0].upstream == (
        "dataset:postgres:db:orders",
        "job:etl:extract",
    )
