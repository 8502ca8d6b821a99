import pytest

from nistor.demo import SHOP
from nistor.sources.load import load_workspace
from tests.support.estate import compile_folder


@pytest.fixture
def shop(database, client):
    compile_folder(database, SHOP)
    return lambda path, **params: client.get(f"/api/v1{path}", params=params).json()


def test_the_demo_needs_only_its_own_files():
    workspace = load_workspace(SHOP)
    assert all(source.local for source in workspace.sources)
    assert workspace.uncompiled == ()


def test_the_demo_is_traced_whole_from_a_nested_field_to_its_consumers(shop):
    coverage = shop("/lineage/coverage")
    assert (coverage["diagnostics"], coverage["placeholders"]) == ([], 0)
    assert (coverage["columns"]["untraced"], coverage["columns"]["partial"]) == (0, 0)

    reached = {node["id"] for node in shop("/dependencies/descendants/shop.raw.orders")["nodes"]}
    assert {"dashboard:revenue", "notebook:churn_model", "service:newsletter"} <= reached
    assert "castor:regional-sales" not in reached

    columns = {
        c["name"]: c for c in shop("/lineage/columns", node_id="shop.staging.orders")["columns"]
    }
    assert [s["column_name"] for s in columns["postcode"]["sources"]] == [
        "customer.address.postcode"
    ]


def test_a_consumer_that_names_its_columns_is_spared_the_others(shop):
    def verdicts(column):
        answer = shop(
            "/nodes/shop.marts.daily_revenue/column_impact", column_name=column, change="drop"
        )
        return {node["id"]: node["verdict"] for node in answer["affected_nodes"]}

    assert verdicts("revenue") == {"dashboard:revenue": "fails"}
    assert verdicts("orders") == {}


def test_a_nested_field_is_followed_to_a_looker_tile_and_a_report_on_a_cube(shop):
    field = {"column_name": "customer.address.postcode"}
    reached = shop("/lineage/column_descendants/shop.raw.orders", **field, max_depth=20)["columns"]
    assert {
        ("lookml:dashboard:looker:deliveries", "Revenue by area.orders.delivery_area"),
        ("mstr:SHOP:TOP_POSTCODES", "Delivery Postcode"),
    } <= {(column["node_id"], column["column_name"]) for column in reached}

    answer = shop("/nodes/shop.marts.fct_orders/column_impact", column_name="postcode")
    verdicts = {node["id"]: node["verdict"] for node in answer["affected_nodes"]}
    assert verdicts["lookml:dashboard:looker:deliveries"] == "fails"
    assert verdicts["mstr:SHOP:TOP_POSTCODES"] == "blocked"
    assert "lookml:dashboard:looker:markets" not in verdicts


def test_personal_data_shows_in_each_form(shop):
    columns = shop("/lineage/personal_data", node_id="shop.raw.customers")["columns"]
    staged = {c["column_name"]: c["form"] for c in columns if c["depth"] == 1}
    assert staged.items() >= {
        ("email", "clear"),
        ("email_hash", "hashed"),
        ("phone_ending", "masked"),
    }
