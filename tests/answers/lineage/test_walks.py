import random
from collections import deque

import pytest

from nistor.answers.lineage.walk import WalkOptions, walk
from nistor.store.queries import all_queries, query
from tests.support.estate import publish_edges

WALKS = sorted(
    name for name, text in all_queries().items() if "*1..20]" in text and name.startswith("read/")
)


def plain_search(edges, origin, max_depth, excluded):
    depths, queue = {origin: 0}, deque([origin])
    while queue:
        node = queue.popleft()
        for source, target in edges:
            within = max_depth is None or depths[node] < max_depth
            if source == node and within and target not in depths and not excluded(target):
                depths[target] = depths[node] + 1
                queue.append(target)
    return depths


def operators(plan):
    return [
        plan["operatorType"],
        *(op for child in plan.get("children", ()) for op in operators(child)),
    ]


def get(client, route, node, **params):
    response = client.get(f"/api/v1/dependencies/{route}/{node}", params=params)
    assert response.status_code == 200, response.text
    return response.json()


def diamonds(count):
    return [
        edge
        for n in range(count)
        for side in "lr"
        for edge in ((f"p.d.top{n}", f"p.d.{side}{n}"), (f"p.d.{side}{n}", f"p.d.top{n + 1}"))
    ]


@pytest.mark.parametrize("seed", range(6))
def test_walks_on_random_graphs_equal_a_plain_search(database, seed):
    rng = random.Random(seed)
    nodes = [f"p.d.n{number}" for number in range(30)]
    edges = {tuple(rng.sample(nodes, 2)) for _ in range(rng.randint(25, 80))}
    publish_edges(database, edges, dict.fromkeys(nodes, "table"))
    for _ in range(25):
        origin, depth = rng.choice(nodes), rng.choice([None, 1, 2, 3, 5])
        digits = rng.sample("0123456789", rng.randint(0, 2))
        direction = rng.choice(["ancestors", "descendants"])
        options = WalkOptions(depth, [f"{digit}$" for digit in digits])

        found = database.answer(lambda g, o=origin, d=direction, w=options: walk(g, [o], d, w))

        arrows = edges if direction == "descendants" else {(b, a) for a, b in edges}
        left_out = lambda node, digits=digits: node[-1] in digits  # noqa: E731
        expected = plain_search(arrows, origin, depth, left_out)
        assert {origin: 0} | {node.id: node.depth for node in found.nodes} == expected
        assert len(found.nodes) == len(expected) - 1
        assert {(e.source, e.target) for e in found.edges} == {
            edge for edge in edges if expected.keys() >= set(edge)
        }
        assert found.deeper == (len(plain_search(arrows, origin, None, left_out)) > len(expected))


@pytest.mark.parametrize("depth", [None, 3])
@pytest.mark.parametrize("name", WALKS)
def test_every_walk_plans_as_a_pruning_breadth_first_search(database, name, depth):
    plan = database.run_statement(f"EXPLAIN {query(name, depth)}").summary.plan
    expansions = [op for op in operators(plan) if op.startswith("VarLengthExpand")]
    assert expansions
    assert all("Pruning,BFS" in op for op in expansions)


def test_every_query_is_valid_cypher(database):
    for name, text in all_queries().items():
        if not name.startswith(("schema/", "browser/")):
            assert database.run_statement(f"EXPLAIN {text}").summary.plan, name


def test_a_chain_of_diamonds_is_not_walked_path_by_path(client, database):
    publish_edges(database, diamonds(40))  # a trillion paths
    answer = get(client, "descendants", "p.d.top0")
    assert len(answer["nodes"]) == 120
    assert answer["nodes"][-1] == {"id": "p.d.top40", "type": "table", "name": "top40", "depth": 80}


def test_a_pattern_that_backtracks_elsewhere_is_answered(client, database):
    publish_edges(database, [("p.d.t", "p.d." + "a" * 60 + "b"), ("p.d.t", "p.d." + "a" * 60)])
    answer = get(client, "descendants", "p.d.t", exclude_patterns="(.*a){20}$")
    assert [node["id"][-1] for node in answer["nodes"]] == ["b"]


def test_patterns_are_not_split_on_commas(client, database):
    publish_edges(database, [("p.d.t", "p.d.xx"), ("p.d.t", "p.d.y"), ("p.d.t", "p.d.z")])
    answer = get(client, "descendants", "p.d.t", exclude_patterns=["x{1,2}", "y"])
    assert [node["id"] for node in answer["nodes"]] == ["p.d.z"]


@pytest.mark.parametrize(
    "params",
    [
        {"exclude_patterns": "("},
        {"exclude_patterns": "(?=a)"},
        {"exclude_patterns": "a" * 513},
        {"exclude_patterns": ["a"] * 21},
        {"max_depth": 0},
        {"max_depth": "deep"},
    ],
)
def test_bad_parameters_are_refused(client, database, params):
    publish_edges(database, [("p.d.a", "p.d.b")])
    assert client.get("/api/v1/dependencies/ancestors/p.d.b", params=params).status_code == 400


def test_first_neighbours_stop_at_one_edge(client, database):
    publish_edges(database, [("p.d.a", "p.d.b"), ("p.d.b", "p.d.c"), ("p.d.c", "p.d.e")])
    assert get(client, "first_descendants", "p.d.b")["edges"] == [
        {"source": "p.d.b", "target": "p.d.c"}
    ]
    assert [node["id"] for node in get(client, "first_ancestors", "p.d.c")["nodes"]] == ["p.d.b"]


def test_a_cut_by_size_keeps_the_nearest_and_says_so(client, database):
    publish_edges(database, diamonds(3))
    answer = get(client, "descendants", "p.d.top0", max_nodes=3)
    assert [node["depth"] for node in answer["nodes"]] == [1, 1, 2]
    assert answer["truncated"]


def test_an_unknown_id_gets_near_matches(client, database):
    publish_edges(database, [("shop.raw.orders", "shop.mart.revenue")])
    for typed in ("shop.raw.ordres", "orders", "SHOP.RAW.ORDERS"):
        response = client.get(f"/api/v1/dependencies/descendants/{typed}")
        assert response.status_code == 404
        assert response.json()["near_matches"][0] == "shop.raw.orders"
