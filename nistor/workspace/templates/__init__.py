"""Turns SQL templates into the SQL that they stand for. They may be a stranger's."""
