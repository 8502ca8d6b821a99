"""Pieces of SQL from which estates are drawn and then edited. `{x}` and `{y}` lie upstream."""

HEADS = [*["CREATE VIEW {} AS", "CREATE OR REPLACE TABLE {} AS"] * 3, "INSERT {}", "-- {}\n"]
USUAL = [
    "SELECT * FROM {x}",
    "SELECT * FROM {x} WHERE a > {n}",
    "SELECT a, b + {n} AS b FROM {x}",
    "SELECT a, b, {n} AS n{n} FROM {x}",
    "SELECT x.*, y.a AS y{n} FROM {x} AS x JOIN {y} AS y ON x.a = y.b",
]
ODD = [
    "SELECT a, c FROM {x}",
    "SELECT a, p.d.f(b) AS b FROM {x}",
    "SELECT * FROM {any}",
    "SELECT * FROM p.d.unknown",
    "SELECT a, n{n} AS b FROM p.d.unknown",
    "SELECT * FROM `p.d.e_*`",
    "SELECT * FROM `p.d.t*`",
    "SELECT * FROM {x}; ALTER TABLE {y} ADD COLUMN z{n} INT64",
    "SELECT * FROM {x}; INSERT {y} (a) SELECT {n}",
    "SELEC a FROM {x}",
]
