"""Judges SQL that nobody has run yet against the published estate."""
