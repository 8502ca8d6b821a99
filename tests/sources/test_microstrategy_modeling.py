import pytest

from nistor.model import Report
from tests.sources import fakes
from tests.sources.loopback import Reply
from tests.sources.reading import by_id
from tests.sources.test_microstrategy import PREFIX
from tests.support import estate

ORDERS = "shop.marts.orders"
SQL = "select region, sum(total) WJXBFS1, max(note) WJXBFS2 from orders where paid group by region"


def on(*tables, column):
    leaf = {"type": "column_reference", "columnName": column}
    written = {"text": column, "tree": leaf}
    return {"expressions": [{"expression": written, "tables": [{"objectId": t} for t in tables]}]}


def named(key, kind):
    return {"objectId": key, "subType": kind, "name": key}


def metric(text, key, kind, **more):
    tokens = [{"target": named("Sum", "function")}, {"target": named(key, kind)}]
    return {"expression": {"text": text, "tokens": tokens}} | more


def template(*metrics):
    elements = [{"id": key, "name": key, "subType": "metric"} for key in metrics]
    area = {"id": "Area", "name": "Sales Area", "type": "attribute"}
    return {"rows": [area], "columns": [{"type": "metrics", "elements": elements}]}


@pytest.fixture
def model(server):
    service = fakes.MicroStrategy(server)
    service.sql["CUBE"] = SQL
    paid = {"conditionality": {"filter": named("IsPaid", "filter")}}
    definitions = {
        "cubes/CUBE": {"template": template("Revenue", "Remark")},
        "reports/ONCUBE": {
            "dataSource": {"cube": named("CUBE", "report_cube")},
            "grid": {"viewTemplate": template("Doubled")},
        },
        "attributes/Area": {"forms": [on("T1", "T2", column="region"), on("T1", column="label")]},
        "attributes/Paid": {"forms": [on("T1", column="paid")]},
        "filters/IsPaid": {"qualification": {"tree": {"attribute": named("Paid", "attribute")}}},
        "metrics/Revenue": metric("Sum(Total)", "Total", "fact", **paid),
        "metrics/Remark": metric("Max(Note)", "Note", "fact"),
        "metrics/Doubled": metric("Revenue * 2", "Revenue", "metric"),
        "facts/Total": on("T1", "T2", column="total"),
        "facts/Note": on("T1", column="note"),
        "tables/T1": {"physicalTable": {"tableName": "orders", "namespace": ""}},
        "tables/T2": {"physicalTable": {"tableName": "monthly_orders", "namespace": ""}},
    }
    server.route("GET /api/model/(.+)", lambda _, key: definitions.get(key, Reply(404)))
    return definitions


@pytest.fixture
def compiled(database, remote, client):
    def compile_all():
        columns = dict.fromkeys(("region", "label", "note"), "STRING")
        orders = estate.table(ORDERS, total="INT64", paid="BOOL", x="INT64", y="INT64", **columns)
        source = remote("microstrategy", default_dataset="marts")
        estate.compile_sources(database, source, estate.Fixed(Report((orders,))))
        return lambda path, **params: client.get(f"/api/v1{path}", params=params).json()

    return compile_all


def sources_of(get, key):
    columns = get("/lineage/columns", node_id=PREFIX + key)["columns"]
    return {c["name"]: [source["column_name"] for source in c["sources"]] for c in columns}


def verdicts(get, column, change):
    answer = get(f"/nodes/{ORDERS}/column_impact", column_name=column, change=change)
    return {n["id"].removeprefix(PREFIX): n["verdict"] for n in answer["affected_nodes"]}


def test_columns_have_the_names_that_people_see_and_keep_those_of_the_sql(model, compiled):
    get = compiled()
    shown = {"Sales Area": ["region"], "Revenue": ["total"], "Remark": ["note"]}
    in_sql = {"region": ["region"], "WJXBFS1": ["total"], "WJXBFS2": ["note"]}
    assert sources_of(get, "CUBE") == shown | in_sql
    assert sources_of(get, "ONCUBE") == {"Sales Area": ["Sales Area"], "Doubled": ["Revenue"]}
    assert sources_of(get, "BOARD") == {name: [name] for name in shown}
    assert verdicts(get, "note", "values") == {"CUBE": "changes", "BOARD": "changes"}
    assert verdicts(get, "note", "drop") == {
        "CUBE": "fails",
        "BOARD": "blocked",
        "ONCUBE": "blocked",
    }


def test_a_report_on_a_metric_that_was_not_traced_is_unknown(model, compiled):
    del model["facts/Total"]
    assert verdicts(compiled(), "total", "values") == {
        "CUBE": "changes",
        "ONCUBE": "unknown",
        "BOARD": "unknown",
    }


def test_a_free_form_cubes_fields_lead_through_its_sql(model, compiled):
    def output(key, column):
        return {"id": key, "expression": {"tree": {"type": "column_reference", "name": column}}}

    table = {"attributes": [output("Area", "region")], "metrics": [output("Revenue", "WJXBFS1")]}
    model["cubes/CUBE"] = {"template": template("Revenue"), "table": table}
    get = compiled()
    assert sources_of(get, "CUBE")["Revenue"] == ["WJXBFS1"]
    assert verdicts(get, "total", "values")["ONCUBE"] == "changes"


@pytest.mark.parametrize(
    "refusal",
    [
        Reply(404, {"code": "ERR004", "message": "HTTP 404 Not Found"}),
        Reply(405, {"code": "ERR001", "message": "HTTP 405 Method Not Allowed"}),
        Reply(500, {"iServerCode": -2147214568}),
        Reply(200, {"template": {"rows": 7}, "table": 7, "dataSource": 7}),
    ],
    ids=["no route", "no method", "denied", "another form"],
)
def test_without_the_service_the_sql_is_still_traced(model, server, remote, refusal):
    server.fail("/model/", refusal)
    report = remote("microstrategy").read(None)
    assert (by_id(report.assets).keys(), report.unread) == (fakes.MicroStrategy.expected, ())
    assert [bool(s.sql) for s in report.scripts if not s.fields] == [True, True]
