"""Stands in for Google's registry module, terraform-google-modules/bigquery/google.

Many repositories define their tables through it, and none holds its code.
"""

import re

SOURCE = re.compile(
    r"terraform-google-modules/(?:bigquery/google|terraform-google-bigquery(?:\.git)?(?:\?.*)?)$"
)

TEXT = """
variable "tables" { default = [] }
variable "external_tables" { default = [] }
variable "views" { default = [] }
variable "materialized_views" { default = [] }
variable "routines" { default = [] }

output "project" { value = var.project_id }
output "bigquery_dataset" { value = { project = var.project_id, dataset_id = var.dataset_id } }
output "bigquery_tables" { value = google_bigquery_table.tables }

resource "google_bigquery_table" "tables" {
  for_each    = { for t in concat(var.tables, var.external_tables) : t.table_id => t }
  project     = var.project_id
  dataset_id  = var.dataset_id
  table_id    = each.key
  schema      = try(each.value.schema, null)
  description = try(each.value.description, null)
  labels      = try(each.value.labels, null)
}

resource "google_bigquery_table" "views" {
  for_each   = { for v in var.views : v.view_id => v }
  project    = var.project_id
  dataset_id = var.dataset_id
  table_id   = each.key
  labels     = try(each.value.labels, null)
  view {
    query          = each.value.query
    use_legacy_sql = try(each.value.use_legacy_sql, false)
  }
}

resource "google_bigquery_table" "materialized_views" {
  for_each   = { for v in var.materialized_views : v.view_id => v }
  project    = var.project_id
  dataset_id = var.dataset_id
  table_id   = each.key
  materialized_view { query = each.value.query }
}

resource "google_bigquery_routine" "routines" {
  for_each        = { for r in var.routines : r.routine_id => r }
  project         = var.project_id
  dataset_id      = var.dataset_id
  routine_id      = each.key
  routine_type    = each.value.routine_type
  language        = try(each.value.language, null)
  definition_body = each.value.definition_body
  return_type     = try(each.value.return_type, null)
  dynamic "arguments" {
    for_each = coalesce(try(each.value.arguments, null), [])
    content {
      name      = arguments.value.name
      mode      = try(arguments.value.mode, null)
      data_type = try(arguments.value.data_type, null)
    }
  }
}
"""
