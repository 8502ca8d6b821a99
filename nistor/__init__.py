"""Lineage and impact analysis for BigQuery."""

lazy from nistor.sql.catalog import Catalog
lazy from nistor.sql.lineage import extract_lineage

__all__ = ["Catalog", "extract_lineage"]
