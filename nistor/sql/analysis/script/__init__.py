"""Statements, and what each leaves for the next."""
