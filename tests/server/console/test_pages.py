import re
from datetime import UTC, datetime, timedelta
from html import unescape
from itertools import combinations

from nistor.model import Asset
from nistor.server.console.folding import MAX_DRAWN
from nistor.server.console.outline import MAX_EDGES
from tests.server.console.support import cards, publish_shop, text_of
from tests.support.estate import publish, publish_edges, table
from tests.support.operations import add_incident

TABS = ("tab=lineage", "erd=true", "tab=impact", "tab=columns", "tab=details")


def link(response, pattern):
    return unescape(re.search(rf'href="([^"]*{pattern}[^"]*)"', response.text)[1])


def test_every_page_of_the_demo_renders_under_a_strict_policy(client, database):
    publish_shop(database)
    nodes = {n["type"]: n["id"] for n in client.get("/api/v1/nodes").json()["nodes"]}
    paths = ["/", "/?q=post", "/incidents", "/runs", "/runs/1", "/coverage"]
    for path in paths + [f"/nodes/{id_}?{tab}" for id_ in nodes.values() for tab in TABS]:
        response = client.get(path)
        assert response.status_code == 200, path
        assert "default-src 'none'" in response.headers["Content-Security-Policy"]
        assert not re.search(r' style=|<style|(src|<link[^>]*href)="(https?:)?//', response.text), (
            path
        )


def test_before_the_first_compile_each_page_says_so(client):
    assert "Nothing is published yet" in client.get("/").text
    assert "Nothing is published yet" in client.get("/coverage").text
    assert "No runs" in client.get("/runs").text
    assert "No ongoing incidents" in client.get("/incidents").text


def test_the_url_that_impact_returns_is_the_nodes_page(client, database):
    odd = "report:50% of Q1? #1 & é"
    publish_edges(database, [("p.d.a", odd)], {odd: "report"})
    [node] = client.get("/api/v1/nodes/p.d.a/impact").json()["affected_nodes"]
    assert cards(client.get(node["url"])) == {"p.d.a", odd}


def test_a_wrong_address_gets_a_page_that_says_what_is_wrong(client, database):
    publish(database, table("p.d.orders", id="INT64"))
    for path, status, words in [
        ("/nodes/p.d.ordres", 404, "p.d.orders"),
        ("/nodes/p.d.orders?column_name=idd", 404, "Near matches: id"),
        ("/nodes/p.d.orders?exclude_patterns=(", 400, "not RE2"),
        ("/nodes/p.d.orders?max_depth=99", 400, "Depth: must be at most 20"),
        ("/nodes/p.d.orders?tab=impact&since=soon", 400, "not a time"),
        ("/runs/7", 404, "No run"),
        ("/nowhere", 404, "Not Found"),
    ]:
        response = client.get(path, headers={"Accept": "text/html"})
        assert (response.status_code, words in text_of(response)) == (status, True), path
        assert response.headers["Content-Type"].startswith("text/html")


def test_a_wide_fan_folds_and_unfolds_up_to_a_limit(client, database):
    publish_edges(database, [("p.d.hub", f"p.d.t{n:03}") for n in range(500)])
    first = client.get("/nodes/p.d.hub")
    assert "+492 more" in first.text
    assert "+472 more" in client.get("/nodes/p.d.hub" + link(first, "more=")).text
    full = client.get("/nodes/p.d.hub", params={"more": ["downstream:p.d.hub"] * 30})
    assert len(cards(full)) == MAX_DRAWN + 1
    assert "1 to 50 of 500" in client.get(link(full, "#downstream")).text


def test_a_dense_graph_is_thinned_and_says_so(client, database):
    publish_edges(database, list(combinations([f"p.d.t{n:02}" for n in range(45)], 2)))
    response = client.get("/nodes/p.d.t00", params={"more": ["downstream:p.d.t00"] * 2})
    assert len(cards(response)) == 45
    assert f"Only {MAX_EDGES} of the 990 edges" in response.text


def test_depth_direction_and_exclusions_shape_the_graph(client, database):
    publish_edges(database, [("p.d.a", "p.d.b"), ("p.d.b", "p.d.c"), ("p.d.c", "p.d.d")])

    def drawn(query):
        return "".join(sorted(key[-1] for key in cards(client.get(f"/nodes/p.d.b?{query}"))))

    assert drawn("exclude_patterns=&max_depth=") == "abcd"
    assert drawn("max_depth=1") == "abc"
    assert drawn("direction=upstream") == "ab"
    assert drawn("exclude_patterns=c$") == "ab"
    assert "more lies downstream" in client.get("/nodes/p.d.b?max_depth=1").text


def test_a_column_of_a_wide_table_is_drawn_however_far_down_it_is(client, database):
    wide = table("p.d.wide", **{f"c{n}": "INT64" for n in range(300)})
    publish(database, wide, v="CREATE VIEW p.d.v AS SELECT c299 + 1 AS x FROM p.d.wide")
    response = client.get("/nodes/p.d.wide?column_name=C299")
    assert "Follow c299 of p.d.wide" in response.text
    assert "+279 more columns" in response.text
    assert "c299 + 1" in text_of(response)


def test_the_erd_shows_linked_columns_and_counts_the_edges_that_it_leaves_out(client, database):
    wide = table("p.d.wide", **{f"c{n}": "INT64" for n in range(100)})
    publish(
        database,
        wide,
        one="CREATE VIEW p.d.one AS SELECT c99 FROM p.d.wide",
        star="CREATE VIEW p.d.star AS SELECT * FROM p.d.wide",
    )
    narrow = client.get("/nodes/p.d.one?erd=true").text
    assert re.findall(r"Follow (\w+) of p.d.wide", narrow) == ["c99"]
    assert "+99 more columns" in narrow and "Not drawn" not in narrow
    hub = client.get("/nodes/p.d.wide?erd=true").text
    assert "Follow c99 of p.d.wide" in hub and "2 downstream" in hub
    lines = len(re.findall(r'class="line column" d="M(?!0 4H20)', hub))
    assert f"Not drawn: {101 - lines} column edges" in hub


def test_castor_is_badged_and_can_be_turned_off(make_client, database):
    publish_shop(database)
    path, guess = "/nodes/shop.marts.daily_revenue", "castor:regional-sales"
    client = make_client()
    assert guess in cards(client.get(path)) and ">Castor<" in client.get(path).text
    assert guess not in cards(client.get(f"{path}?hide_castor=true"))
    assert guess not in cards(make_client(LINEAGE_CASTOR_LINKS_ENABLED="false").get(path))


def test_write_evidence_that_is_absent_never_looks_like_zero(make_client, database):
    publish_shop(database)

    def row(client, hours):
        since = (datetime.now(UTC) - timedelta(hours=hours)).isoformat()
        query = {"tab": "impact", "max_depth": 20, "since": since}
        text = text_of(client.get("/nodes/shop.raw.orders", params=query))
        return re.search(
            r"shop\.marts\.refund_rate table \S+ (.*?) (shop\.|Depth|[a-z]+:\w)", text
        )[1]

    assert row(make_client(LINEAGE_LEDGER_ENABLED="true"), 3) == "no None recorded 0 0"
    assert "≥ 1" in row(make_client(LINEAGE_LEDGER_ENABLED="true"), 100)
    assert row(make_client(), 3) == "Not measured"


def test_unread_sql_is_a_blind_spot_in_every_view(client, database):
    publish(database, table("p.d.a", x="INT64"), v="CREATE VIEW p.d.v AS SELECT x FROM p.d.a WHERE")
    for query in ("", "erd=true", "tab=impact", "tab=impact&column_name=x"):
        assert re.search("blind spot|could not be read", client.get(f"/nodes/p.d.a?{query}").text)
    assert "v.sql:1" in client.get("/coverage").text


def test_a_new_incident_has_its_tier_at_once(client, database):
    publish_edges(database, [("p.d.a", f"p.d.t{n}") for n in range(10)])
    client.get("/incidents")
    add_incident(client, "a")
    assert re.search("high a open .* Reaches 10 nodes", text_of(client.get("/incidents")))


def test_only_a_web_address_becomes_a_link(client, database):
    publish(database, Asset("report:r", "report", url="javascript:alert(1)"))
    assert "javascript:" not in client.get("/nodes/report:r?tab=details").text


def test_the_blast_radius_names_the_nodes_own_subscribers_too(client, database):
    publish_edges(database, [("p.d.a", "p.d.b")])
    client.put("/api/v1/users/admin/subscriptions/p.d.a")
    text = text_of(client.get("/nodes/p.d.a?tab=impact"))
    assert "To: admin There is a problem with p.d.a." in text
    assert "No owner p.d.a , p.d.b" in text


def test_a_time_in_the_future_measures_nothing(make_client, database):
    publish_shop(database)
    client = make_client(LINEAGE_LEDGER_ENABLED="true")
    for tab in ("impact", "history"):
        assert (
            "in the future" in client.get(f"/nodes/shop.raw.orders?tab={tab}&since=2999-01-01").text
        )
    impact = client.get("/api/v1/nodes/shop.raw.orders/impact?since=2999-01-01").json()
    assert "in the future" in impact["window"]["note"]
    assert not any("writes_since" in node for node in impact["affected_nodes"])
