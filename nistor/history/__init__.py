"""Lineage as it was, and what changed between its generations."""
