import pytest
from hypothesis import given
from hypothesis import strategies as st

from nistor.model import Report
from nistor.sources.load import load_workspace
from nistor.sources.lookml.syntax import parse
from nistor.workspace.files import FileError
from tests.check.test_lookml import BASE, ORDERS, USERS
from tests.sources.reading import by_id
from tests.support import estate

VIEW = "view: v {\n  sql_table_name: p.d.t ;;\n  dimension: a { sql: ${TABLE}.b ;; }\n}\n"


@pytest.fixture
def read(write):
    def read_files(files, previous=None):
        source = next(s for s in load_workspace(write(files)).sources if s.kind == "lookml")
        return source.read(previous)

    return read_files


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_as_people_save_it_reads_like_a_clean_one(read, encoding):
    saved = VIEW.replace("\n", "\r\n").replace("sql:", "sql :") + "# café"
    assert read({"v.lkml": saved.encode(encoding)}).scripts == read({"v.lkml": VIEW}).scripts


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        (VIEW.replace("p.d.t ;;", "p.d.t"), 2, "`sql_table_name` does not end in `;;`"),
        (VIEW.replace("b ;;", "b ;"), 3, "`sql` does not end in `;;`"),
        (VIEW + ";", 5, "a stray `;`"),
        (VIEW + "}" + VIEW, 5, "this `}` closes nothing"),
        (VIEW[:-2], 1, "this `{` is not closed"),
        (VIEW + 'include: "x', 5, "a string is not closed"),
        (VIEW.replace("{ sql", "{ type: a type: b sql"), 3, "`type` is given twice"),
        (VIEW + "\nview v {}", 6, "this is not LookML"),
        ("a: {" * 500, 1, "levels of nesting"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_what_would_be_misread_has_a_line_and_keeps_its_last_views(read, text, line, cause):
    report = read({"views/v.lkml": text})
    (problem,) = report.problems
    assert (problem.file, problem.line) == ("views/v.lkml", line)
    assert cause in problem.message
    assert "lookml:view:views:v".startswith(report.unread)


PIECES = [*'{}[]:,;"#\n ', ";;", "view", "sql:", "x", "label:", "{% if %}", "${x}"]


@given(st.lists(st.sampled_from(PIECES)).map("".join), st.integers(0, len(ORDERS)))
def test_a_node_stands_where_it_says_or_the_file_is_refused(noise, at):
    text = ORDERS[:at] + noise + ORDERS[at:]
    try:
        nodes = [parse(text, "f")]
    except FileError as error:
        assert 1 <= error.line <= text.count("\n") + 1
        return
    for node in nodes:
        nodes += node.children
        assert text.startswith(node.value, node.offset)
        assert node.line == text.count("\n", 0, node.offset) + 1


def test_refinements_win_over_the_view_and_the_view_over_what_it_extends(read):
    text = """
    view: base { extension: required dimension: a { sql: base ;; } dimension: b { sql: base ;; } }
    view: more { extension: required dimension: a { sql: more ;; } dimension: b { sql: more ;; } }
    view: +v { extends: [more] dimension: c { sql: first ;; } }
    view: v { extends: [base] dimension: b { sql: own ;; } dimension: c { sql: own ;; } }
    view: +v { dimension: c { sql: last ;; } }
    """
    (script,) = read({"v.lkml": text}).scripts
    assert script.sql_lines[1:4] == ["more AS `a`,", "own AS `b`,", "last AS `c`,"]


def test_a_view_is_one_node_for_each_way_that_models_refine_it(read):
    plain = 'include: "v"\nexplore: v {}'
    files = {"v.lkml": VIEW, "a.model.lkml": plain, "b.model.lkml": plain}
    report = read(files | {"c.model.lkml": plain + "view: +v { dimension: x {} }"})
    views = [script.id for script in report.scripts if script.type == "lookml_view"]
    assert views == ["lookml:view:v", "lookml:view:v@c"]


def test_an_importing_project_overrides_a_constant(read):
    report = read(
        {
            "lib/manifest.lkml": 'project_name: "hub" constant: set { value: "dev" }',
            "lib/views/v.view.lkml": VIEW.replace(".d.", ".@{set}."),
            "app/manifest.lkml": 'local_dependency: { project: "hub" '
            'override_constant: set { value: "live" } }',
            "app/m.model.lkml": 'include: "//hub/**/*.view"\nview: +v { dimension: x {} }',
        }
    )
    script = by_id(report.scripts)["lookml:view:lib:views:v"]
    assert "p.live.t" in script.sql
    assert [script.origin(field.line) for field in script.fields] == [
        ("lib/views/v.view.lkml", 3),
        ("app/m.model.lkml", 2),
    ]


@pytest.mark.parametrize(
    "body",
    [
        "dimension: a { sql: ${a} ;; }",
        "extends: [v]",
        "dimension: f0 {} "
        + " ".join(f"dimension: f{n + 1} {{ sql: ${{f{n}}} + ${{f{n}}} ;; }}" for n in range(20)),
        " ".join(f"dimension: f{n} {{ sql: ${{f{n + 1}}} ;; }}" for n in range(500)),
        "dimension: a { sql: {% if x %} 1 ;; }",
    ],
    ids=["a cycle", "a cycle of extends", "doubling", "a long chain", "an open tag"],
)
def test_what_has_no_end_is_a_flaw(read, body):
    (script,) = read({"v.lkml": f"view: v {{ {body} }}"}).scripts
    assert any(field.flaws for field in script.fields)


def test_files_that_are_as_they_were_are_not_read_again(read):
    first = read({"v.lkml": VIEW})
    marked = Report(fingerprint=first.fingerprint)
    assert read({}, marked) is marked
    assert read({"v.lkml": VIEW + "view: w {}"}, marked).scripts


@pytest.fixture
def get(client, database, write):
    tags = '[[assets]]\nid = "p.d.orders"\npolicy_tags = { "items[].sku" = "personal" }'
    elsewhere = USERS.replace("view: users", "view: copy").replace("p.d.", "views.d.")
    estate.compile_folder(database, write(BASE | {"nistor.toml": tags, "copy.lkml": elsewhere}))
    return lambda path, **params: client.get(f"/api/v1{path}", params=params).json()


def test_the_server_judges_by_field_as_the_check_does(get):
    def failing(node, column):
        nodes = get(f"/nodes/{node}/column_impact", column_name=column)["affected_nodes"]
        return {n["id"]: n["evidence"][0]["file"] for n in nodes if n["verdict"] != "changes"}

    view, file = "lookml:view:views:orders", "views/orders.view.lkml"
    money = {"lookml:dashboard:money": "money.dashboard.lookml"}
    assert failing("p.d.orders", "total") == {view: file} | money
    assert failing("p.d.orders", "status") == {view: file}
    assert failing("p.d.orders", "spare") == {}
    assert failing(view, "amount") == {view: file} | money
    assert set(failing("lookml:view:views:users", "id")) == {
        "lookml:explore:orders",
        "lookml:dashboard:places",
    }

    (spot,) = get("/nodes/p.d.users/column_impact", column_name="city")["blind_spots"]
    assert (spot["code"], spot["file"]) == ("other_project", "copy.lkml")


def test_a_nested_field_is_followed_to_a_tile(get):
    goods, column = "lookml:dashboard:goods", "The tile.lines.sku"
    assert {"id": goods, "column_name": column}.items() <= get("/nodes", q="tile sku")["nodes"][
        0
    ].items()
    ends = {"source_id": "p.d.orders", "source_column": "items.sku", "target_id": goods}
    path = get("/lineage/column_path", **ends, target_column=column)
    assert "lookml:view:views:lines" in str(path)
    exposed = {(c["node_id"], c["column_name"]) for c in get("/lineage/personal_data")["columns"]}
    assert {("lookml:view:views:lines", "sku"), (goods, column)} <= exposed
