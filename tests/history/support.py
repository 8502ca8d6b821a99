from datetime import UTC, datetime
from urllib.parse import quote

from nistor.compiler import runs
from tests.support.operations import fetch


def published_at(database):
    return runs.status(database).published_at.isoformat()


def now():
    return datetime.now(UTC).isoformat()


def changes(client, node, **params):
    return fetch(client, f"nodes/{quote(node)}/changes", **params)["changes"]


def told(client, node, *fields, **params):
    """Each change as its node, kind and column, with any other `fields`."""
    fields = ("node_id", "kind", "column_name", *fields)
    return [tuple(change[field] for field in fields) for change in changes(client, node, **params)]


def answers(client, nodes, columns=("a",), **params):
    """What every route that takes `as_of` says of the nodes."""
    asked = []
    for node in nodes:
        asked += [
            (f"nodes/{node}", {}),
            (f"nodes/{node}/impact", {"max_depth": 2}),
            (f"dependencies/ancestors/{node}", {"max_depth": 2}),
            (f"dependencies/descendants/{node}", {"exclude_patterns": "t3"}),
            ("lineage/columns", {"node_id": node}),
            (f"lineage/erd/{node}", {}),
        ]
        asked += [
            (route, {"column_name": column})
            for column in columns
            for route in (
                f"lineage/column_ancestors/{node}",
                f"lineage/column_descendants/{node}",
                f"lineage/column_field_group/{node}",
                f"nodes/{node}/column_impact",
            )
        ]
    found = {}
    for route, own in asked:
        response = client.get(f"/api/v1/{route}", params=own | params)
        assert response.status_code in (200, 400, 404), response.text
        found[route, str(own)] = response.json() if response.is_success else response.status_code
    return found


def assert_history_of_format_2(client):
    """The frozen database and the frozen export hold the same three generations."""
    found = changes(client, "p.d.top", upstream=True)
    assert [(c["generation"], c["node_id"], c["kind"], c["author"]) for c in found] == [
        (3, "p.d.top", "removed", "Cy"),
        (2, "p.d.mid", "expression_changed", "Bo"),
    ]
    first = fetch(client, "nodes/p.d.mid/changes")["history_begins"]
    walk = fetch(client, "lineage/column_ancestors/p.d.top", column_name="town", as_of=first)
    assert [edge["expression"] for edge in walk["edges"]] == ["town", "TRIM(buyer.town)"]
    assert "+SELECT UPPER(buyer.town)" in found[1]["diff"]
