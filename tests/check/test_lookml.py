"""Verdicts by field, from a warehouse's column to a dashboard's tile."""

import json

import pytest

from tests.check.support import catalog, outcome, run_check, states

TABLES = {
    "orders": {
        "id": "INT64",
        "user_id": "INT64",
        "total": "NUMERIC",
        "status": "STRING",
        "note": "STRING",
        "spare": "STRING",
        "made": "TIMESTAMP",
        "items": "ARRAY<STRUCT<sku STRING, qty INT64>>",
    },
    "users": {"id": "INT64", "city": "STRING", "spare": "STRING"},
}
ORDERS = """view: orders {
  sql_table_name: `p.d.orders` ;;
  dimension: id { primary_key: yes type: number }
  dimension: user_id { type: number sql: ${TABLE}.user_id ;; }
  dimension: amount { type: number sql: ${TABLE}.total ;; }
  dimension: status {}
  dimension: items { hidden: yes sql: ${TABLE}.items ;; }
  dimension_group: made { type: time timeframes: [raw, date, month] sql: ${TABLE}.made ;; }
  measure: revenue { type: sum sql: ${amount} ;; }
  measure: count { type: count }
}
view: lines {
  dimension: sku { sql: ${TABLE}.sku ;; }
}
"""
USERS = """view: users {
  sql_table_name: p.d.users ;;
  dimension: id { primary_key: yes type: number }
  dimension: city {}
}
"""
MODEL = """connection: "warehouse"
include: "/views/*.view"
include: "*.dashboard"
explore: orders {
  join: buyers { from: users sql_on: ${orders.user_id} = ${buyers.id} ;; }
  join: lines { sql: LEFT JOIN UNNEST(${orders.items}) AS lines ;; relationship: one_to_many }
}
"""


def board(name, tile, more=""):
    head = f"- dashboard: {name}\n  elements:\n  - title: The tile\n    explore: orders\n"
    return {f"{name}.dashboard.lookml": head + f"    {tile}\n{more}"}


BASE = (
    {"catalog.json": catalog(**TABLES), "shop.model.lkml": MODEL}
    | {"views/orders.view.lkml": ORDERS, "views/users.view.lkml": USERS}
    | board("money", "fields: [orders.revenue]")
    | board("places", "fields: [buyers.city]")
    | board("goods", "fields: [lines.sku]")
)


def retyped(column, dtype):
    table, name = column.split(".")
    columns = {k: v for k, v in (TABLES[table] | {name: dtype}).items() if v}
    return {"catalog.json": catalog(**TABLES | {table: columns})}


def without(column):
    return retyped(column, None)


def model(more):
    return {"shop.model.lkml": MODEL + more}


def refined(body):
    return model(f"view: +orders {{ {body} }}")


def derived(table, fields="dimension: x {}"):
    return model(f"view: extra {{ derived_table: {{ {table} }} {fields} }}")


def tile(text, more=""):
    return board("new", text, more)


COUNT = "fields: [orders.count]\n    "
NOTE, STATUS = without("orders.note"), without("orders.status")
NO_STATUS = {"views/orders.view.lkml": ORDERS.replace("dimension: status {}", "")}
ALL = "explore:orders goods money places"
NATIVE = "explore_source: orders { column: x { field: buyers.city } %s }"
DATA_TEST = model(
    "test: t { explore_source: orders { column: status {} } "
    "assert: a { expression: NOT is_null(${orders.status}) ;; } }"
)
# What is added to the base, the change, and all that fails. A number is the exit status instead.
CASES = {
    "an unused column": ({}, without("orders.spare"), 0),
    "through two fields": ({}, without("orders.total"), "orders money"),
    "a field that no tile uses": ({}, STATUS, "orders"),
    "a join's key": ({}, without("orders.user_id"), "orders explore:orders places"),
    "a join's key of another type": ({}, retyped("users.id", "STRING"), "explore:orders places"),
    "a sum of text": ({}, retyped("orders.total", "STRING"), "orders money"),
    "a wider number": ({}, retyped("orders.total", "FLOAT64"), 0),
    "a nested field": ({}, retyped("orders.items", "ARRAY<STRUCT<qty INT64>>"), "lines goods"),
    "another nested field": ({}, retyped("orders.items", "ARRAY<STRUCT<sku STRING>>"), 0),
    "the array": ({}, without("orders.items"), "orders lines explore:orders goods"),
    "a table": (
        {},
        {"catalog.json": catalog(orders=TABLES["orders"])},
        "users explore:orders places",
    ),
    "a timeframe": (tile("fields: [orders.made_month]"), without("orders.made"), "orders new"),
    "a filter": (tile(COUNT + "filters: {orders.status: paid}"), STATUS, "orders new"),
    "a filter's type": (
        tile(COUNT + "filters: {orders.status: paid}"),
        retyped("orders.status", "INT64"),
        3,
    ),
    "a sort": (tile(COUNT + "sorts: [orders.status desc 0]"), STATUS, "orders new"),
    "listen": (tile(COUNT + "listen: {Status: orders.status}"), STATUS, "orders new"),
    "a dashboard's filter": (
        tile(COUNT, "  filters:\n  - {name: S, explore: orders, field: orders.status}"),
        STATUS,
        "orders new",
    ),
    "a merged query": (
        tile("merged_queries: [{explore: orders, fields: [orders.status]}]"),
        STATUS,
        "orders new",
    ),
    "a custom field": (
        tile("fields: [c]\n    dynamic_fields: [{dimension: c, expression: '${orders.status}'}]"),
        STATUS,
        "orders new",
    ),
    "a custom field that is not shown": (
        tile(COUNT + "dynamic_fields: [{dimension: c, expression: '${orders.status}'}]"),
        STATUS,
        "orders",
    ),
    "an extended dashboard": (
        {"new.dashboard.lookml": "- dashboard: new\n  extends: money"},
        without("orders.total"),
        "orders money new",
    ),
    "a key for a fan-out": (
        tile("fields: [lines.sku, orders.revenue]"),
        without("orders.id"),
        "orders new",
    ),
    "a refinement's column": (
        refined("dimension: amount { sql: note ;; }"),
        without("orders.total"),
        0,
    ),
    "a refinement's own": (refined("dimension: x { sql: ${TABLE}.note ;; }"), NOTE, "orders"),
    "EXTENDED": (
        refined("dimension: amount { sql: ${EXTENDED} * 2 ;; }"),
        without("orders.total"),
        "orders money",
    ),
    "a measure's filter": (
        refined('measure: revenue { filters: [status: "x"] }'),
        STATUS,
        "orders money",
    ),
    "an older filter": (
        refined('measure: revenue { filters: { field: status value: "x" } }'),
        STATUS,
        "orders money",
    ),
    "a case": (refined('dimension: x { case: { when: { sql: note = "" ;; } } }'), NOTE, "orders"),
    "a duration": (
        refined("dimension_group: x { type: duration sql_start: ${made_raw} ;; sql_end: note ;; }"),
        NOTE,
        "orders",
    ),
    "another view's field": (
        refined("measure: revenue { sql: LENGTH(${buyers.city}) ;; }"),
        without("users.city"),
        "users orders money places",
    ),
    "a comment": (refined("dimension: x { sql: 1 -- ${TABLE}.note, ${gone}\n ;; }"), NOTE, 0),
    "either branch": (
        refined("dimension: x { sql: {% if a %} spare {% else %} note {% endif %} ;; }"),
        NOTE,
        "orders",
    ),
    "very many branches": (
        refined(
            "dimension: x { sql: COALESCE(" + "{% if a %}${TABLE}.note,{% endif %}" * 9 + ") ;; }"
        ),
        NOTE,
        "orders",
    ),
    "a parameter's values": (
        refined(
            'parameter: by { type: unquoted allowed_value: { value: "spare" } '
            'allowed_value: { value: "note" } } '
            "dimension: x { sql: ${TABLE}.{% parameter by %} ;; }"
        ),
        NOTE,
        "orders",
    ),
    "a parameter of any value": (
        refined(
            "parameter: by { type: unquoted } dimension: x { sql: ${TABLE}.{% parameter by %} ;; }"
        ),
        NOTE,
        3,
    ),
    "SQL that does not parse": (refined("dimension: x { sql: note ( ( ;; }"), NOTE, 3),
    "beside SQL that does not parse": (
        refined("dimension: x { sql: ( ;; }"),
        without("orders.total"),
        "orders money",
    ),
    "sql_always_where": (
        model("explore: +orders { sql_always_where: orders.note > '' ;; }"),
        NOTE,
        ALL,
    ),
    "always_filter": (
        model('explore: +orders { always_filter: { filters: [orders.status: "x"] } }'),
        STATUS,
        f"orders {ALL}",
    ),
    "a template": (
        model("view: t { extension: required sql_table_name: p.d.orders ;; dimension: note {} }"),
        NOTE,
        0,
    ),
    "a derived table": (derived("sql: SELECT note AS x FROM p.d.orders ;;"), NOTE, "extra"),
    "a derived table's star": (
        derived("sql: SELECT * FROM p.d.orders ;;", "dimension: id {}"),
        NOTE,
        0,
    ),
    "SQL_TABLE_NAME": (
        derived("sql: SELECT note x FROM ${orders.SQL_TABLE_NAME} ;;"),
        NOTE,
        "extra",
    ),
    "explore_source": (derived(NATIVE % ""), without("users.city"), "users extra places"),
    "its filter": (derived(NATIVE % 'filters: [orders.status: "x"]'), STATUS, "orders extra"),
    "what it leaves": (derived(NATIVE % ""), STATUS, "orders"),
    "a datagroup": (
        model("datagroup: g { sql_trigger: SELECT MAX(note) FROM p.d.orders ;; }"),
        NOTE,
        "datagroup:g",
    ),
    "production's table": (
        model(
            "view: v { sql_table_name: -- if prod -- p.d.orders\n"
            "-- if dev -- p.x.y\n ;; dimension: note {} }"
        ),
        NOTE,
        "v",
    ),
    "a table with no dataset": (
        model("view: v { sql_table_name: orders ;; dimension: note {} }"),
        NOTE,
        3,
    ),
    "a constant with no value": (
        model("view: v { sql_table_name: `p.@{set}.orders` ;; dimension: note {} }"),
        NOTE,
        3,
    ),
    "a variable": (
        model("view: v { sql_table_name: `p.@{set}.orders` ;; dimension: note {} }")
        | {"nistor.toml": '[vars]\nset = "d"', "manifest.lkml": 'constant: set { value: "e" }'},
        NOTE,
        "v",
    ),
    "a view of a project that is not here": (
        {"x.view.lkml": 'include: "//hub/v.view"\nview: +v { dimension: note {} }'},
        NOTE,
        3,
    ),
    "a file that cannot be read": ({"x.view.lkml": "view: +orders { dimension: note { }"}, NOTE, 3),
    "a time that becomes text": ({}, retyped("orders.made", "STRING"), "orders"),
    "a view's only field does not parse": (
        model("view: v { sql_table_name: p.d.orders ;; dimension: x { sql: ( ;; } }"),
        NOTE,
        3,
    ),
    "sql_create": (
        derived("sql_create: CREATE TABLE t AS SELECT note FROM p.d.orders ;;"),
        NOTE,
        3,
    ),
    "a join's own table": (
        model("explore: +orders { join: buyers { sql_table_name: p.d.orders ;; } }"),
        without("orders.id"),
        "orders users explore:orders places",
    ),
    "a constant is removed": (
        model("view: v { sql_table_name: p.d.@{t} ;; }")
        | {"manifest.lkml": 'constant: t { value: "users" }'},
        {"manifest.lkml": ""},
        "v",
    ),
    "a field that Liquid asks about is removed": (
        refined("dimension: x { sql: {% if status._in_query %} 1 {% endif %} ;; }"),
        NO_STATUS,
        "orders",
    ),
    "a field that an unreadable dashboard names is removed": (
        tile("fields: [orders.status"),
        NO_STATUS,
        3,
    ),
    "a field that a tile of an unknown explore names is removed": (
        tile("merged_queries: [{model: other, explore: other, fields: [orders.status]}]"),
        NO_STATUS,
        3,
    ),
    "a field is removed": (
        {},
        {"views/users.view.lkml": USERS.replace("dimension: city {}", "")},
        "places",
    ),
    "an unused field is removed": (
        {},
        NO_STATUS,
        0,
    ),
    "a field that another names is removed": (
        {},
        {"views/orders.view.lkml": ORDERS.replace("dimension: amount", "dimension: sum")},
        "orders money",
    ),
    "a field is renamed, with an alias": (
        {},
        {"views/users.view.lkml": USERS.replace("city {}", "town { alias: [city] sql: city ;; }")},
        0,
    ),
    "a field gets a column that is not there": (
        {},
        refined("dimension: amount { sql: ${TABLE}.gone ;; }"),
        "orders money",
    ),
    "the column and its field go together": (
        {},
        STATUS | NO_STATUS,
        0,
    ),
    "a set leaves a field out": (
        refined("set: hidden { fields: [revenue] }"),
        model(
            "view: +orders { set: hidden { fields: [revenue] } }\n"
            "explore: +orders { fields: [ALL_FIELDS*, -orders.hidden*] }"
        ),
        "money",
    ),
    "a field of a set is removed": (
        refined("set: s { fields: [id, status] }"),
        NO_STATUS,
        "orders",
    ),
    "a field to drill into is removed": (
        model("view: +users { dimension: city { drill_fields: [orders.status] } }"),
        NO_STATUS,
        "users",
    ),
    "a set to drill into is not there": ({}, refined("drill_fields: [detail*]"), "orders"),
    "lists of what is there": (
        {},
        refined(
            "set: s { fields: [ALL_FIELDS*, -id, made, made_date, was, buyers.city, away.x] } "
            "dimension: status { alias: [was] drill_fields: [s*, orders.s*] }"
        ),
        0,
    ),
    "a set was wrong already": (refined("set: s { fields: [gone] }"), NO_STATUS, 0),
    "a test's field is removed": (DATA_TEST, NO_STATUS, "test:t"),
    "a test's column is dropped": (DATA_TEST, STATUS, "orders test:t"),
    "a test's table loses another": (DATA_TEST, without("orders.total"), "orders money"),
    "a tile is put on a broken field": (STATUS, tile("fields: [orders.status]"), "new"),
    "a tile is put on a broken join": (
        without("orders.user_id"),
        tile("fields: [buyers.city]"),
        "new",
    ),
    "a tile is put beside a broken field": (STATUS, tile("fields: [orders.count]"), 0),
    "a broken tile is edited": (
        STATUS | tile("fields: [orders.status]"),
        tile("fields: [orders.count, orders.status]"),
        0,
    ),
    "a join is removed": ({}, {"shop.model.lkml": MODEL.replace("join: buyers", "# ")}, "places"),
    "a view is deleted": ({}, {"views/users.view.lkml": None}, "explore:orders places"),
    "a view is moved": (
        {"shop.model.lkml": MODEL.replace("/views/*", "/**/*")},
        {"views/users.view.lkml": None, "other/users.view.lkml": USERS},
        0,
    ),
    "a tile gets a field that is not there": ({}, tile("fields: [orders.gone]"), "new"),
    "a comment is added": ({}, {"views/users.view.lkml": "# Ours\n" + USERS}, 0),
    "a lost `;;`": ({}, {"views/users.view.lkml": USERS.replace(";;", "")}, 3),
    "a dashboard is cut short": ({}, tile("fields: [orders.count"), 3),
}


def short(node):
    return (
        node.removeprefix("lookml:")
        .removeprefix("view:")
        .removeprefix("dashboard:")
        .removeprefix("views:")
    )


@pytest.mark.parametrize(("more", "change", "expected"), CASES.values(), ids=CASES)
def test_what_fails(tmp_path, more, change, expected):
    status, verdicts = outcome(*states(tmp_path, BASE | more, change))
    stopped = {short(node) for node, verdict in verdicts.items() if verdict in ("fails", "blocked")}
    if isinstance(expected, int):
        assert (status, stopped) == (expected, set())
    else:
        assert (status, stopped) == (1, set(expected.split()))


def answer(tmp_path, more, change):
    return json.loads(run_check(*states(tmp_path, BASE | more, change), "--format", "json").stdout)


def test_evidence_has_the_file_and_line_of_the_field_and_the_name_of_the_tile(tmp_path):
    more = model("view: +orders {\n  dimension: tax { sql:\n    ${TABLE}.total / 5 ;; }\n}")
    nodes = answer(tmp_path, more, without("orders.total"))["affected_nodes"]
    dashboard, view = ({(e["file"], e["line"]) for e in n["evidence"]} for n in nodes)
    assert view == {("views/orders.view.lkml", 5), ("shop.model.lkml", 10)}
    assert nodes[1]["columns"] == ["amount", "revenue", "tax"]
    assert dashboard == {("money.dashboard.lookml", 5)}
    assert 'the tile "The tile" uses revenue' in nodes[0]["evidence"][0]["message"]


def test_a_failing_table_blocks_only_the_dashboards_that_read_it(tmp_path):
    more = {
        "catalog.json": catalog(orders=TABLES["orders"], people=TABLES["users"]),
        "users.sql": "CREATE VIEW p.d.users AS SELECT id, city, spare FROM p.d.people",
    }
    change = {
        "catalog.json": catalog(orders=TABLES["orders"], people={"id": "INT64", "city": "STRING"})
    }
    _, verdicts = outcome(*states(tmp_path, BASE | more, change))
    blocked = {short(node) for node, verdict in verdicts.items() if verdict == "blocked"}
    assert blocked == {"users", "explore:orders", "places"}


def test_each_changed_file_has_its_status(tmp_path):
    change = {
        "views/users.view.lkml": USERS + "# Ours",
        "views/orders.view.lkml": ORDERS + "view: +lines { dimension: x { sql: ( ;; } }",
        "views/x.view.lkml": "view: x {",
    }
    found = answer(tmp_path, {}, change)
    assert {file["path"]: file["status"] for file in found["files"]} == {
        "views/users.view.lkml": "read",
        "views/orders.view.lkml": "partly_read",
        "views/x.view.lkml": "unread",
    }
    assert found["exit_status"] == 3
