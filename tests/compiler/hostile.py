"""Makes scripts, catalogs and OpenLineage events that are legal, nearly legal or just odd."""

import json
from random import Random

_APPLE = "\U0001f34e"  # four bytes
_ODD = [
    *("a b", "in/out", "a#b", "a%2Fb", "a?b&c", "é", "İ", "ß", _APPLE, "..", "a.b", "a[]", "a:b"),
    *("'", '"', "\\", "<b>", "$1", "{x}", "*", "select", "\n", " ", "\0", "\ud800", "\u202e"),
    *("x" * 1190, _APPLE * 290, _APPLE * 2000, "9" * 400),
]
_TABLES = ["t0", "t1", "t2", "T0", "ev_20260101", "ev_20260102", "ev_*", "ev_2026*", "*"]
_COLUMNS = ["a", "b", "A", "s", "r"]
_QUERIES = [
    "SELECT * FROM {t}",
    "SELECT {c}, {d} + 1 AS {e} FROM {t} WHERE {d} > 1e999",
    "SELECT * EXCEPT ({c}), 99999999999999999999999 AS {d} FROM {t}",
    "SELECT * REPLACE ({c} AS {d}) FROM {t}",
    "SELECT s.*, s.{c} AS {d}, s FROM {t}",
    "SELECT x, STRUCT(x.{c} AS {d}, [x.{e}] AS {c}) AS s FROM {t} x",
    "SELECT i.*, i.{c} AS {d} FROM {t}, UNNEST(r) i",
    "SELECT {c}, SUM({d}) OVER (PARTITION BY {e}) AS b FROM {t} JOIN {u} USING ({c})",
    "SELECT * FROM {t} UNION ALL SELECT * FROM {u}",
    "SELECT {c}, {c}, _TABLE_SUFFIX FROM {t} GROUP BY ALL",
    "SELECT p.d.f({c}) AS {d} FROM p.d.tf(1)",
    "WITH RECURSIVE w AS (SELECT {c} FROM {t} UNION ALL SELECT {c} FROM w) SELECT * FROM w",
]
_STATEMENTS = [
    "{query}",
    "CREATE OR REPLACE VIEW {t} AS {query}",
    "CREATE OR REPLACE VIEW {u} AS {query}",
    "CREATE OR REPLACE TABLE {u} AS {query}",
    "CREATE TABLE IF NOT EXISTS {t} AS {query}",
    "CREATE TABLE {t} ({c} {type}, {d} {type})",
    "CREATE TABLE {t} LIKE {u}",
    "INSERT {u} {query}",
    "INSERT {t} ({c}, {d}) {query}",
    "UPDATE {t} SET {c} = {c} + {d}, s.{e} = s.{c} WHERE {d} IN ({query})",
    "DELETE {t} WHERE {c} IN ({query})",
    "MERGE {t} x USING {u} y ON x.{c} = y.{d} WHEN MATCHED THEN UPDATE SET {e} = x.{e} "
    "WHEN NOT MATCHED THEN INSERT ROW",
    "ALTER TABLE {t} RENAME COLUMN {c} TO {d}",
    "ALTER TABLE {t} DROP COLUMN {c}, ADD COLUMN {d} {type}",
    "ALTER TABLE {t} RENAME TO {c}",
    "DROP TABLE {t}",
    "CREATE FUNCTION p.d.f(x ANY TYPE) AS ((SELECT p.d.f({c}) FROM {t}))",
    "CREATE TABLE FUNCTION p.d.tf(x INT64) AS {query}",
    "CREATE PROCEDURE p.d.run() BEGIN INSERT {u} {query}; CALL p.d.run(); END",
    "CALL p.d.run()",
    'EXECUTE IMMEDIATE """INSERT {u} {query}"""',
    "EXECUTE IMMEDIATE @{c}",
    "CREATE VIEW {u} AS ({query}",
    "{{{{ macro({t}) }}}}",
    "",
]


class Hostile(Random):
    """Draws from few names, so that what it makes meets, clashes and runs in circles."""

    def __init__(self, seed):
        super().__init__(seed)
        odd = self.sample(_ODD, 4)
        self.tables = [*self.sample(_TABLES, 3), *odd[:2]]
        self.columns = [*_COLUMNS, *odd[2:]]

    def some(self, make, most):
        return [make() for _ in range(self.randint(1, most))]

    def table(self):
        return f"p.d.{self.choice(self.tables)}"

    def column(self):
        return self.choice(self.columns)

    def path(self):
        return self.choice([".", "[]."]).join(self.some(self.column, 2))

    def type(self, depth=2):
        if not depth or self.random() < 0.5:
            return self.choice(["INT64", "STRING", "JSON", "ARRAY<INT64>"])
        fields = ", ".join(self.some(lambda: f"{_quoted(self.column())} {self.type(depth - 1)}", 2))
        return self.choice(["STRUCT<{}>", "ARRAY<STRUCT<{}>>"]).format(fields)

    def statement(self):
        names = {key: _quoted(self.table()) for key in "tu"}
        names |= {key: _quoted(self.column()) for key in "cde"}
        query = self.choice(_QUERIES).format(**names)
        return self.choice(_STATEMENTS).format(query=query, type=self.type(), **names)

    def script(self):
        return ";\n".join(self.some(self.statement, 3)).encode(errors="surrogatepass")

    def catalog(self):
        def entry():
            columns = [{"name": n, "dtype": self.type()} for n in self.sample(self.columns, 3)]
            return {
                "name": self.table(),
                "kind": self.choice(["table", "view"]),
                "columns": columns,
            }

        return json.dumps({"schema_objects": self.some(entry, 4)}).encode()

    def event(self):
        def dataset():
            namespace = self.choice(["bigquery", "bigquery", "bigquery", self.column()])
            return {"namespace": namespace, "name": self.table()}

        def fields(depth):
            return [
                {"name": name, "type": self.choice(["INT64", "ARRAY", name])}
                | ({"fields": fields(depth - 1)} if depth and self.random() < 0.4 else {})
                for name in self.some(self.column, 2)
            ]

        def source():
            how = {"type": self.choice(["DIRECT", "INDIRECT"]), "description": self.column()}
            how["subtype"] = self.choice(["IDENTITY", "WINDOW", "FILTER"])
            return dataset() | {"field": self.path(), "transformations": [how]}

        def output():
            links = {
                path: {"inputFields": self.some(source, 2)} for path in self.some(self.path, 2)
            }
            facets = {"schema": {"fields": fields(3)}, "columnLineage": {"fields": links}}
            return dataset() | {
                "facets": dict(self.sample(sorted(facets.items()), self.randint(1, 2)))
            }

        event = {
            "eventTime": self.choice(["0001-01-02", "2026-01-01", "9999-12-30"]) + "T00:00:00Z",
            "eventType": self.choice(["START", "COMPLETE"]),
            "run": {"runId": self.column()},
            "job": {"namespace": self.column(), "name": self.column()},
            "inputs": self.some(dataset, 2),
            "outputs": self.some(output, 2),
        }
        return json.dumps(event).encode()


def _quoted(name):
    return f"`{name}`"
