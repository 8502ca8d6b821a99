import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nistor.model import Column
from nistor.onboarding.survey import survey
from nistor.sources.load import load_workspace
from nistor.sources.terraform.expressions import Scope
from nistor.sources.terraform.syntax import parse
from nistor.sources.terraform.values import Run
from tests.check.support import outcome, run_check, states
from tests.sources.reading import by_id, read_all

PROVIDER = 'provider "google" { project = "shop" }\n'


def view(query, more=""):
    return f"""resource "google_bigquery_table" "v" {{
  dataset_id = "d"
  table_id = "v"
  view {{
    use_legacy_sql = false
    query = {query}
  }}
  {more}
}}
{PROVIDER}"""


def value(expression, root=None):
    tree = parse(f"x = {expression}\n", "main.tf").attributes["x"]
    return Scope(Run(), root, "", "main.tf", {}.__getitem__, {}).value(tree)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ('"a${1 + 2 * 3}$${b}\\n"', "a7${b}\n"),
        ('"%{ if 1 > 2 }a%{ else }b%{ endif }"', "b"),
        ('<<-E\n  %{ for n in [1, 2] ~}\n  c${n},\n  %{ endfor ~}\n  ${"}"}\n  E', "c1,\nc2,\n}\n"),
        ("{ for k, v in { a = 1, b = 2 } : upper(k) => v if v != 2 }", {"A": 1}),
        ('{ for v in ["a", "b"] : "k" => v... }', {"k": ["a", "b"]}),
        ("[{ a = 1 }, { a = 2 }][*].a", [1, 2]),
        ('try({}.a, lookup({}, "a", "none"))', "none"),
        ("merge([{ a = 1 }, { b = !true }]...)", {"a": 1, "b": False}),
        ('replace("a-b", "/(\\\\w)-/", "$${1}_")', "a_b"),
        ('format("%s.%d", join("_", split("-", "a-b")), 3)', "a_b.3"),
        ('yamldecode("a: [1]").a.0', 1),
    ],
)
def test_expressions(expression, expected):
    assert value(expression) == expected


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.recursive(
        st.none() | st.booleans() | st.integers(-99, 99) | st.text('ab "\\\n', max_size=4),
        lambda inner: (
            st.lists(inner, max_size=3) | st.dictionaries(st.text("ab"), inner, max_size=3)
        ),
        max_leaves=8,
    )
)
def test_json_is_a_literal_that_encodes_as_itself(data):
    assert json.loads(value(f"jsonencode({json.dumps(data)})")) == data


def test_variables_locals_files_and_modules(write):
    files = {
        "infra/main.tf": """
            variable "project" { default = "wrong" }
            variable "stage" { default = "wrong" }
            provider "google" { project = var.project }
            locals { names = [for f in fileset("fields", "*.json") : trimsuffix(f, ".json")] }
            resource "google_bigquery_dataset" "main" { dataset_id = "raw_${var.stage}" }
            module "tables" {
              source   = "../modules/table"
              for_each = toset(local.names)
              table = { name = each.key, schema = file("${path.module}/fields/${each.key}.json") }
              dataset  = google_bigquery_dataset.main.dataset_id
            }""",
        "infra/terraform.tfvars": 'project = "shop"\nstage = "wrong"',
        "infra/fields/orders.json": [{"name": "id", "type": "INTEGER"}],
        "modules/table/main.tf": """
            variable "dataset" {}
            variable "table" {
              type = object({ name = string, schema = string, team = optional(string, "data") })
            }
            resource "google_bigquery_table" "this" {
              dataset_id = var.dataset
              table_id   = var.table.name
              schema     = var.table.schema
              labels     = { owner = var.table.team }
            }""",
        "nistor.toml": '[vars]\nstage = "live"',
    }
    report = read_all(root := write(files))
    (table,) = report.assets
    assert (table.id, table.columns) == ("shop.raw_live.orders", (Column("id", "INT64"),))
    assert (table.owners, report.problems) == (("data",), ())
    assert load_workspace(root).source_of("infra/fields/orders.json").kind == "terraform"


def test_routines_scheduled_queries_and_googles_module(write):
    text = """
        resource "google_bigquery_routine" "f" {
          dataset_id      = "d"
          routine_id      = "twice"
          definition_body = "x * 2"
          arguments {
            name      = "x"
            data_type = jsonencode({ typeKind = "INT64" })
          }
        }
        resource "google_bigquery_data_transfer_config" "q" {
          display_name           = "daily"
          data_source_id         = "scheduled_query"
          destination_dataset_id = "d"
          params = { query = "SELECT 1 AS a", destination_table_name_template = "t_{run_date}" }
        }
        module "m" {
          source     = "terraform-google-modules/bigquery/google"
          project_id = "shop"
          dataset_id = "d"
          views      = [{ view_id = "v", query = "SELECT ${var.n} AS a" }]
        }"""
    report = read_all(write({"main.tf": PROVIDER + text}))
    routine, scheduled, made = report.scripts
    assert routine.sql == "CREATE FUNCTION `shop.d.twice`(`x` INT64) AS (\nx * 2\n)"
    assert (scheduled.type, scheduled.outputs[0].table) == ("scheduled_query", "shop.d.t_*")
    assert (made.outputs[0].table, made.file, made.lines) == ("shop.d.v", "main.tf", (22,))
    assert (made.missing_variables, report.problems) == ({"n": 1}, ())


DOUBLING = "locals {\n a0 = [1]\n" + "".join(
    f" a{n + 1} = [local.a{n}, local.a{n}]\n" for n in range(40)
)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (view('file("../secret.sql")'), "hidden or outside"),
        (view('try(file(".env"), "SELECT 1")'), "hidden or outside"),
        (view('file("link.sql")'), "hidden or outside"),
        (view('file("gone.sql")'), "no such file"),
        (view('base64decode("")'), "`base64decode` is not evaluated"),
        (view("data.http.page.body"), "only Terraform knows"),
        (view('"SELECT 1"', "for_each = var.names"), "names has no value"),
        (view('"SELECT 1"', "count = 1e12"), "too much"),
        (view("local.a") + "locals { a = local.a }", "depends on itself"),
        (view("jsonencode(local.a40)") + DOUBLING + "}", "too much"),
        (
            view("var.key") + 'variable "key" {\n sensitive = true\n default = "hunter2"\n}',
            "sensitive",
        ),
        (view("= 1"), "not valid HCL"),
        ('module "m" { source = "acme/bigquery/google" }', "not in the workspace"),
    ],
    ids=range(13),
)
def test_what_is_not_evaluated_is_reported_and_costs_nothing_else(write, text, cause):
    other = view('"SELECT 1"').replace('"v"', '"w"')
    root = write(
        {"w/main.tf": text, "w/z/main.tf": other, "w/.env": "hunter2", "secret.sql": "hunter2"}
    )
    (root / "w/link.sql").symlink_to(root / "secret.sql")
    report = read_all(root / "w")
    assert any(p.file == "main.tf" and cause in p.message for p in report.problems)
    assert "hunter2" not in repr([s for s in report.scripts if s.id.startswith("terraform")])
    assert "shop.d.w" in by_id(report.assets)


TABLE = "CREATE OR REPLACE TABLE shop.d.t AS SELECT 1 AS id"


@pytest.mark.parametrize(
    ("query", "place"),
    [
        ("<<-SQL\n  SELECT id,\n    amount\n  FROM d.t\n  SQL", ["main.tf", 8]),
        ('"SELECT id,\\namount FROM d.t"', ["main.tf", 6]),
        ('templatefile("v.sql", { names = ["id", "1 AS b"] })', ["v.sql", 5]),
    ],
)
def test_evidence_has_the_line_as_git_holds_it(tmp_path, query, place):
    template = "SELECT\n%{ for n in names ~}\n  ${n},\n%{ endfor ~}\n  amount\nFROM d.t"
    base = {"main.tf": view(query), "t.sql": f"{TABLE}, 2 AS amount"}
    base |= {"v.sql": template} if "v.sql" in query else {}
    result = run_check(*states(tmp_path, base, {"t.sql": TABLE}), "--format", "json")
    node = by_name(json.loads(result.stdout)["affected_nodes"])["shop.d.v"]
    assert (result.exit_code, [node["evidence"][0][key] for key in ("file", "line")]) == (1, place)


def by_name(nodes):
    return {node["id"]: node for node in nodes}


def test_an_edit_of_a_file_that_is_not_understood_does_not_pass(tmp_path):
    base = {"main.tf": view('sha1(file("v.sql"))'), "v.sql": "SELECT 1", "t.sql": TABLE}
    assert outcome(*states(tmp_path, base, {"v.sql": "SELECT 2"}))[0] == 3


def test_init_lists_the_variables_of_a_table_that_has_no_sql(write):
    text = 'resource "google_bigquery_table" "t" {\n dataset_id = var.zone\n table_id = "t"\n}'
    found = survey(write({"main.tf": text}), None, {}, print)
    assert [variable.name for variable in found.variables] == ["project", "zone"]
