import random
from datetime import UTC, datetime

import pytest
from msgspec import structs

from nistor.answers.lineage.column_walk import field_group
from nistor.model import Asset, ForeignKey
from nistor.settings import WRAPPER_KINDS
from nistor.store.database import Transaction
from tests.support.estate import publish, table

PEOPLE = structs.replace(
    table("p.d.people", id="INT64", contact="STRUCT<email STRING, city STRING>", age="INT64"),
    primary_key=("id",),
    policy_tags={"contact.email": ("tags/1",)},
)


@pytest.fixture
def get(client, database):
    publish(
        database,
        PEOPLE,
        Asset("p.d.stats", "table", foreign_keys=(ForeignKey("id", "p.d.flat", "id"),)),
        Asset(
            "dash:board", "dashboard", upstream=("p.d.flat",), suggested_upstream=("p.d.people",)
        ),
        flat="""CREATE VIEW p.d.flat AS
                SELECT id, LOWER(contact.email) AS email, contact.city, 'x' AS tag
                FROM p.d.people""",
        stats="""CREATE TABLE p.d.stats AS
                 SELECT id, COUNT(email) AS emails, MAX(email) AS one, CONCAT(city, '!') AS loud
                 FROM p.d.flat GROUP BY id, city""",
    )

    def call(path, status=200, **params):
        response = client.get(f"/api/v1/{path}", params=params)
        assert response.status_code == status, response.text
        return response.json()

    return call


def pairs(columns):
    return [(column["node_id"], column["column_name"]) for column in columns]


def test_columns_give_their_sources_and_a_summary(get):
    columns = {c["name"]: c for c in get("lineage/columns", node_id="p.d.flat")["columns"]}
    assert list(columns) == ["id", "email", "city", "tag"]
    assert columns["email"]["sources"] == [
        {"node_id": "p.d.people", "column_name": "contact.email"}
    ]
    assert columns["email"]["summary"] == "LOWER(contact.email)"
    assert columns["id"]["summary"] == "Copy of p.d.people.id"
    assert (columns["tag"]["has_lineage"], columns["tag"]["status"]) == (False, "constant")


def test_a_struct_is_followed_across_tables(get):
    answer = get("lineage/column_descendants/p.d.people", column_name="CONTACT")
    assert {(c["node_id"], c["column_name"], c["depth"]) for c in answer["columns"]} == {
        ("p.d.flat", "email", 1),
        ("p.d.flat", "city", 1),
        ("p.d.stats", "emails", 2),
        ("p.d.stats", "one", 2),
        ("p.d.stats", "loud", 2),
    }


@pytest.mark.parametrize(
    ("params", "expected"),
    [
        ({}, [("p.d.flat", "city"), ("p.d.people", "contact.city")]),
        ({"max_depth": 1}, [("p.d.flat", "city")]),
        ({"exclude_patterns": "people"}, [("p.d.flat", "city")]),
        ({"exclude_patterns": "flat"}, []),
        ({"exclude_patterns": "^sql:"}, []),
    ],
)
def test_column_ancestors_stop_at_a_depth_or_an_exclusion(get, params, expected):
    answer = get("lineage/column_ancestors/p.d.stats", column_name="loud", **params)
    assert pairs(answer["columns"]) == expected
    assert len(answer["edges"]) == len(expected)


def test_a_path_has_each_steps_expression(get):
    ends = {"source_id": "p.d.people", "target_id": "p.d.stats", "target_column": "one"}
    path = get("lineage/column_path", source_column="contact.email", **ends)
    assert [step["expression"] for step in path["steps"]] == ["LOWER(contact.email)", "MAX(email)"]
    assert not get("lineage/column_path", source_column="age", **ends)["found"]


def test_an_unknown_column_gets_near_matches(get):
    problem = get("lineage/column_field_group/p.d.flat", 404, column_name="emial")
    assert problem["near_matches"] == ["email"]


def test_the_erd_steps_through_processing_nodes_to_tables(get):
    erd = get("lineage/erd/p.d.flat")
    assert [table["id"] for table in erd["tables"]] == ["p.d.flat", "p.d.people", "p.d.stats"]
    assert erd["table_edges"] == [
        {"source": "p.d.flat", "target": "p.d.stats", "via": ["sql:stats.sql"]},
        {"source": "p.d.people", "target": "p.d.flat", "via": []},
    ]
    assert len(erd["column_edges"]) == 7
    assert [key["referenced_table"] for key in erd["foreign_keys"]] == ["p.d.flat"]
    people = erd["tables"][1]["columns"]
    assert [c["name"] for c in people if c["primary_key"]] == ["id"]
    assert [c["name"] for c in people if c["personal_data"]] == ["contact.email"]


def test_personal_data_is_followed_but_not_through_a_count(get):
    assert pairs(get("lineage/personal_data")["columns"]) == [
        ("p.d.flat", "email"),
        ("p.d.stats", "one"),
    ]


def test_a_flag_from_the_api_overrides_the_tag_until_it_is_handed_back(get, client):
    def flag(node, column, value):
        url = f"/api/v1/lineage/column_flags/{node}?column_name={column}"
        assert client.put(url, json={"personal_data": value}).status_code == 200
        return pairs(get("lineage/personal_data")["columns"])

    assert flag("p.d.flat", "email", True) == [("p.d.stats", "one")]
    assert flag("p.d.flat", "email", None) == [("p.d.flat", "email"), ("p.d.stats", "one")]
    assert flag("p.d.people", "contact", False) == []


def test_castor_links_stay_apart_and_can_be_switched_off(get, make_client):
    assert [link["target"] for link in get("lineage/castor_links/p.d.people")["links"]] == [
        "dash:board"
    ]
    assert "dash:board" not in str(get("dependencies/first_descendants/p.d.people"))
    off = make_client(LINEAGE_CASTOR_LINKS_ENABLED="false")
    assert off.get("/api/v1/lineage/castor_links/p.d.people").json()["links"] == []


def test_search_pages_through_assets_and_then_columns(get):
    hits = [(hit["id"], hit["column_name"]) for hit in get("nodes", q="EMAIL")["nodes"]]
    assert hits == [("p.d.flat", "email"), ("p.d.people", "contact.email"), ("p.d.stats", "emails")]
    assert get("nodes", q="people email")["nodes"][0]["column_name"] == "contact.email"
    first = get("nodes", q="stats", limit=1)
    assert (first["nodes"][0]["id"], first["next_offset"]) == ("p.d.stats", 1)
    assert get("nodes", q="stats", limit=1, offset=1)["nodes"][0]["id"] == "sql:stats.sql"
    assert len(get("nodes")["nodes"]) == 5
    assert get("nodes", q="') DETACH DELETE n //")["nodes"] == []


@pytest.mark.parametrize(
    ("env", "expected"),
    [
        ({}, 2),
        ({"SAME_FIELD_PASSTHROUGH_KINDS": "cast,whitespace"}, 1),
        ({"SAME_FIELD_PASSTHROUGH_KINDS": "case_fold"}, 2),
        ({"SAME_FIELD_RELAXED_PASSTHROUGH_ENABLED": "false"}, 1),
    ],
)
def test_same_field_settings_need_no_recompile(get, make_client, env, expected):
    url = "/api/v1/lineage/column_field_group/p.d.flat?column_name=email"
    group = pairs(make_client(**env).get(url).json()["columns"])
    assert group == [("p.d.flat", "email"), ("p.d.people", "contact.email")][:expected]


def test_a_group_is_cut_at_its_size_nearest_first(get):
    group = get("lineage/column_field_group/p.d.stats", column_name="id", max_group_size=2)
    assert (pairs(group["columns"]), group["truncated"]) == (
        [("p.d.stats", "id"), ("p.d.flat", "id")],
        True,
    )
    get("lineage/column_field_group/p.d.stats", 400, column_name="id", max_group_size=501)


FORMS = {
    "{0}": set(),
    "TRIM({0})": {"whitespace"},
    "SAFE_CAST(UPPER({0}) AS STRING)": {"cast", "case_fold"},
    "IFNULL({0}, '')": {"coalesce"},
    "LOWER({0})": {"case_fold"},
    "CONCAT({0}, 'x')": None,
    "COALESCE({0}, {1})": None,
}


@pytest.mark.parametrize("seed", range(3))
def test_same_field_groups_equal_a_union_find(database, seed):
    rng = random.Random(seed)
    scripts, written = {}, {}
    for number in range(1, 14):
        for writer in range(rng.choice([1, 1, 1, 2])):
            source, select = rng.randrange(number), []
            for column in "abc":
                form, names = rng.choice([*FORMS, "{0}", "{0}"]), rng.sample("abc", 2)
                written.setdefault((number, column), []).append(((source, names[0]), FORMS[form]))
                select.append(form.format(*names))
            scripts[f"w{number}_{writer}"] = (
                f"INSERT p.d.t{number} SELECT {', '.join(select)} FROM p.d.t{source}"
            )
    tables = [table(f"p.d.t{n}", a="STRING", b="STRING", c="STRING") for n in range(14)]
    publish(database, *tables, **scripts)

    for kinds in ((), WRAPPER_KINDS, *((kind,) for kind in WRAPPER_KINDS), ("cast", "case_fold")):
        parent = {}

        def root(column, parent=parent):
            return root(parent[column]) if column in parent else column

        for column, writes in written.items():
            allowed = all(needs is not None and needs <= set(kinds) for _, needs in writes)
            if allowed and len({source for source, _ in writes}) == 1:
                parent[root(column)] = root(writes[0][0])
        everything = [(n, column) for n in range(14) for column in "abc"]
        for number, column in rng.sample(everything, 10):
            group = database.answer(
                lambda g, n=number, c=column, k=kinds: field_group(g, f"p.d.t{n}", c, k, 500)
            )
            assert sorted((m.node_id, m.column_name) for m in group.columns) == sorted(
                (f"p.d.t{n}", c) for n, c in everything if root((n, c)) == root((number, column))
            )


def test_a_column_walk_says_when_its_depth_left_something_out(get):
    def walked(**params):
        found = get("lineage/column_descendants/p.d.people", column_name="id", **params)
        return len(found["columns"]), len(found["edges"]), found["more_beyond_depth"]

    assert walked(max_depth=1) == (1, 1, True)
    assert walked(max_depth=2) == walked() == (2, 2, False)
    assert walked(max_depth=1, exclude_patterns="stats") == (1, 1, False)


def test_lineage_routes_name_the_sql_that_was_not_read(client, database):
    publish(
        database,
        table("p.d.a", x="INT64"),
        table("p.d.apart", x="INT64"),
        bad="INSERT p.d.b SELECT x FROM p.d.a WHERE",
    )
    for route in (
        "dependencies/descendants/{}",
        "lineage/column_descendants/{}?column_name=x",
        "lineage/erd/{}",
    ):
        [spot] = client.get(f"/api/v1/{route.format('p.d.a')}").json()["blind_spots"]
        assert (spot["kind"], spot["file"]) == ("unread_sql", "bad.sql")
        assert client.get(f"/api/v1/{route.format('p.d.apart')}").json()["blind_spots"] == []


def test_a_wrong_choice_is_answered_with_the_right_ones(get):
    detail = get("nodes/p.d.flat/impact", 400, format="xml")["detail"]
    assert detail.startswith("format:") and detail.endswith("json, csv, mermaid")
    problem = get("nodes/p.d.flat/column_impact", 400, column_name="id", change="delete")
    assert "drop, rename, retype, values" in problem["detail"]


def test_an_empty_database_is_given_as_the_cause_of_an_unknown_id(client):
    assert "no compile has been published" in client.get("/api/v1/nodes/p.d.a").json()["detail"]


@pytest.mark.parametrize(
    "sql",
    [
        "UPDATE p.d.stock SET units = units + 1 WHERE TRUE",
        "INSERT p.d.stock (units) SELECT units + 1 FROM p.d.stock",
        "MERGE p.d.stock USING (SELECT 1) ON TRUE WHEN MATCHED THEN UPDATE SET units = units + 1",
    ],
)
def test_a_column_computed_from_itself_is_its_own_source(client, database, sql):
    publish(database, table("p.d.stock", units="INT64"), restock=sql)

    def get(path, **params):
        return client.get(f"/api/v1/lineage/{path}", params=params).raise_for_status().json()

    [units] = get("columns", node_id="p.d.stock")["columns"]
    assert (units["status"], pairs(units["sources"])) == ("traced", [("p.d.stock", "units")])
    assert "units + 1" in units["summary"]
    [edge] = get("erd/p.d.stock")["column_edges"]
    assert (edge["source_column"], edge["target_column"]) == ("units", "units")
    [event] = get("openlineage")["events"]
    fields = event["outputs"][0]["facets"]["columnLineage"]["fields"]
    assert [field["field"] for field in fields["units"]["inputFields"]] == ["units"]
    for tab in ("columns", "lineage"):
        page = client.get("/nodes/p.d.stock", params={"tab": tab, "column_name": "units"})
        assert page.status_code == 200


def test_an_erd_that_is_cut_keeps_keys_and_linked_columns_and_says_so(get):
    whole = get("lineage/erd/p.d.flat")
    widest = max(len(table["columns"]) for table in whole["tables"])
    assert get("lineage/erd/p.d.flat", max_columns=widest) == whole
    for most in range(widest):
        cut = get("lineage/erd/p.d.flat", max_columns=most)
        listed = {(t["id"], column["name"]) for t in cut["tables"] for column in t["columns"]}
        assert [len(t["columns"]) for t in cut["tables"]] == [
            min(most, len(t["columns"])) for t in whole["tables"]
        ]
        assert cut["column_edges"] == [
            edge
            for edge in whole["column_edges"]
            if {(edge[end], edge[f"{end}_column"]) for end in ("source", "target")} <= listed
        ]
        assert bool(cut["column_edges"]) == (("p.d.people", "id") in listed) == (most > 0)
        assert cut["truncated"] and cut["table_edges"] == whole["table_edges"]
        assert [s["node_id"] for s in cut["blind_spots"] if s["kind"] == "size_limit"] == [
            t["id"] for t in whole["tables"] if len(t["columns"]) > most
        ]


def test_a_node_is_read_in_one_query_with_its_sign_in(client, get, monkeypatch):
    def counted(tx, name, *arguments, **parameters):
        names.append(name)
        return rows(tx, name, *arguments, **parameters)

    names, rows = [], Transaction.rows
    monkeypatch.setattr(Transaction, "rows", counted)
    quick = get("nodes/p.d.flat")
    assert names == ["access/users_of_tokens+read/current_asset"]
    assert quick == get("nodes/p.d.flat", as_of=datetime.now(UTC).isoformat())
