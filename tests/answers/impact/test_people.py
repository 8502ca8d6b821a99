import csv
from datetime import UTC, datetime

from nistor.model import Asset
from tests.support.estate import publish
from tests.support.operations import add_incident, fetch


def publish_owned(database, b_owner="ana@x.example"):
    publish(
        database,
        Asset("p.d.a", "table", owners=("source@x.example",)),
        Asset("p.d.b", "table", upstream=("p.d.a",), owners=(b_owner, "=bo")),
        Asset("p.d.c", "table", upstream=("p.d.b",)),
        Asset("dashboard:é/1", "dashboard", upstream=("p.d.c",), owners=("Ana@x.example",)),
        Asset("p.d.other", "table", owners=("stranger",)),
    )


def test_the_blast_radius_names_owners_and_subscribers_and_what_has_no_owner(client, database):
    publish_owned(database)
    for node in ("p.d.c", "p.d.other"):
        client.put(f"/api/v1/users/admin/subscriptions/{node}")
    impact = fetch(client, "nodes/p.d.a/impact")
    owners = [node["owners"] for node in impact["affected_nodes"]]
    assert owners == [["ana@x.example", "=bo"], [], ["Ana@x.example"]]
    assert impact["people"] == [
        {"name": "ana@x.example", "node_ids": ["p.d.b", "dashboard:é/1"]},
        {"name": "=bo", "node_ids": ["p.d.b"]},
        {"name": "admin", "node_ids": ["p.d.c"]},
    ]
    assert impact["unowned"] == ["p.d.c"]
    rows = csv.DictReader(client.get("/api/v1/nodes/p.d.a/impact?format=csv").text.splitlines())
    assert [(row["owners"], row["subscribers"]) for row in rows] == [
        ("ana@x.example; =bo", ""),
        ("", "admin"),
        ("Ana@x.example", ""),
    ]


def test_an_incident_names_the_people_of_its_own_nodes_too(client, database):
    publish_owned(database)
    incident = fetch(client, f"incidents/{add_incident(client, 'a')}")
    assert [p["name"] for p in incident["people"]] == ["ana@x.example", "=bo", "source@x.example"]
    assert incident["unowned"] == ["p.d.c"]


def test_the_past_has_the_owners_of_its_time(client, database):
    publish_owned(database, "earlier")
    then = datetime.now(UTC).isoformat()
    publish_owned(database)
    impact = fetch(client, "nodes/p.d.a/impact", as_of=then, max_depth=1)
    assert [person["name"] for person in impact["people"]] == ["=bo", "earlier"]


def test_a_csv_file_is_named_for_its_node_and_question(client, database):
    publish_owned(database)

    def name(path):
        return client.get(f"/api/v1/nodes/{path}&format=csv").headers["Content-Disposition"]

    assert name("p.d.a/impact?max_depth=2&exclude_patterns=%22c%0A") == (
        'attachment; filename="p.d.a-impact-depth-2-without-_c.csv"'
    )
    assert name("dashboard:é%2F1/impact?max_depth=3").endswith(
        "filename*=UTF-8''dashboard_%C3%A9_1-impact-depth-3.csv"
    )


def test_the_export_of_whom_to_tell_includes_the_origins_owner(client, database):
    publish_owned(database)
    incident_id = add_incident(client, "a")
    expected_rows = [
        ["type", "name", "node_ids"],
        ["person", "ana@x.example", "p.d.b; dashboard:é/1"],
        ["person", "'=bo", "p.d.b"],
        ["person", "source@x.example", "p.d.a"],
        ["unowned", "", "p.d.c"],
    ]
    for path in (f"incidents/{incident_id}", "nodes/p.d.a"):
        text = client.get(f"/api/v1/{path}/people?format=csv").text
        assert list(csv.reader(text.splitlines())) == expected_rows
    contacts = fetch(client, f"incidents/{incident_id}/people")
    assert contacts["people"] == fetch(client, f"incidents/{incident_id}")["people"]
    assert "\nblind_spot," in client.get("/api/v1/nodes/p.d.a/people?format=csv&max_depth=1").text
    assert client.get("/api/v1/nodes/p.d.typo/people").status_code == 404


def test_users_whose_names_differ_only_in_case_are_separate_people(client, database):
    publish_owned(database, "vera")
    # Such users exist only in databases of earlier releases.
    for name in ("vera", "Vera"):
        database.write("access/save_user", name=name, role="viewer", granted=[], withdrawn=[])
    client.put("/api/v1/users/Vera/subscriptions/p.d.b")
    people = fetch(client, "nodes/p.d.a/impact", max_depth=1)["people"]
    assert [person["name"] for person in people] == ["=bo", "vera", "Vera"]
    rows = csv.DictReader(client.get("/api/v1/nodes/p.d.a/impact?format=csv").text.splitlines())
    assert next(rows)["subscribers"] == "Vera"
