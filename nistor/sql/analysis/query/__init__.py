"""Expressions and queries."""
