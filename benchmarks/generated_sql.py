"""Seeded statements over every function, clause and type. Many are wrong, but only just."""

import re
from random import Random

from nistor.sql.library import functions
from nistor.sql.library.conversions import NUMBERS, SCALARS
from nistor.sql.types import StructType, parse_type

STRUCTS = (
    "STRUCT<a INT64, b STRING>",
    "STRUCT<a FLOAT64, b STRING>",
    "STRUCT<a INT64>",
    "STRUCT<a JSON>",
)
TYPES = (*SCALARS, *STRUCTS, *(f"ARRAY<{each}>" for each in (*SCALARS, *STRUCTS)))
COLUMNS = {type_: "c_" + re.sub(r"\W+", "_", type_).strip("_").lower() for type_ in TYPES}
TABLE = StructType(tuple((name, parse_type(type_)) for type_, name in COLUMNS.items()))

_LITERALS = {
    "INT64": ["1", "2"],
    "FLOAT64": ["0.5", "1"],
    "NUMERIC": ["NUMERIC '1'", "0.5"],
    "STRING": ["'2026-01-31'", "'word'"],
    "BYTES": ["b'x'"],
    "BOOL": ["TRUE"],
    "DATE": ["DATE '2026-01-31'", "'2026-01-31'"],
    "DATETIME": ["'2026-01-31 10:00:00'", "DATE '2026-01-31'"],
    "TIME": ["'10:00:00'"],
    "TIMESTAMP": ["'2026-01-31 10:00:00+01'", "'2026-01-31'"],
    "INTERVAL": ["INTERVAL 1 DAY"],
    "ARRAY<INT64>": ["[1, 2]"],
    "ARRAY<FLOAT64>": ["[0.5]", "[1, 2]"],
    "ARRAY<STRING>": ["['word']"],
    "ARRAY<DATE>": ["['2026-01-31']", "[DATE '2026-01-31']"],
    STRUCTS[0]: ["(1, 'word')", "STRUCT(c_int64 AS a, NULL AS b)"],
}
_PARTS = "MICROSECOND SECOND HOUR DAY WEEK ISOWEEK MONTH QUARTER YEAR ISOYEAR DAYOFWEEK".split()  # noqa: SIM905
# How the library's operators are written.
_SPELLINGS = {
    **{f"unary{sign}": f"({sign} {{0}})" for sign in "-+~"},
    **{f"IS_{test}": f"({{0}} IS {test})" for test in ("NULL", "TRUE", "FALSE", "UNKNOWN")},
    **{f"EXTRACT_{part}": f"EXTRACT({part} FROM {{0}})" for part in ("DATE", "TIME", "DATETIME")},
    **{
        name: f"c_array_int64[{name}({{0}})]"
        for name in ("OFFSET", "SAFE_OFFSET", "ORDINAL", "SAFE_ORDINAL")
    },
    **{
        name: f"({{0}} {name} {{1}})"
        for name in [
            "+",
            "-",
            "*",
            "/",
            "&",
            "|",
            "^",
            "<<",
            ">>",
            "||",
            "=",
            "!=",
            "<",
            "<=",
            ">",
            ">=",
            "LIKE",
            "AND",
            "OR",
        ]
    },
    "NOT": "(NOT {0})",
    "IN": "({0} IN ({1}, {0}))",
    "BETWEEN": "({0} BETWEEN {1} AND {1})",
    "IS_DISTINCT_FROM": "({0} IS DISTINCT FROM {1})",
    "IN_QUERY": "({0} IN (SELECT {1}))",
    "IN_UNNEST": "({0} IN UNNEST({1}))",
    "LIKE_UNNEST": "({0} LIKE ANY UNNEST({1}))",
    "EXTRACT": "EXTRACT({1} FROM {0})",
    "INTERVAL": "(INTERVAL {0} DAY)",
    "COUNT(*)": "COUNT(*)",
}
# These stand only in MATCH_RECOGNIZE, or take a lambda or a grouping key.
_LEFT_OUT = re.compile(
    r"LIKE_QUERY|PREV|NEXT|FIRST|LAST|MATCH_.*|CLASSIFIER|GROUPING|FLATTEN|ARRAY_(FILTER|TRANSFORM|ZIP)"
)
# x and y have the same type more often than not. p and q are plain columns, T is a type's name.
_STATEMENTS = [
    f"SELECT {text} FROM t" if "FROM t" not in text else text
    for text in (
        *(
            "CAST({x} AS {T})",
            "SAFE_CAST({p} AS {T})",
            "CAST({p} AS STRING FORMAT '9')",
            "[{x}, {y}]",
        ),
        *("ARRAY<{T}>[{x}]", "STRUCT<{T}>({x})", "{p}[{y}]", "{p}[OFFSET(0)]", "{p}.a", "{p}.*"),
        *(
            "CASE WHEN {x} THEN 1 END",
            "CASE {x} WHEN {y} THEN 1 END",
            "CASE WHEN c_bool THEN {x} ELSE {y} END",
        ),
        *("{x} IN (SELECT {y})", "ARRAY(SELECT {x})", "({x}, 1) = ({y}, 1)", "COUNT(DISTINCT {p})"),
        *(
            "ARRAY_AGG(1 ORDER BY {p})",
            "ANY_VALUE(1 HAVING MAX {p})",
            "COUNT(*) OVER (PARTITION BY {p})",
        ),
        *(
            "COUNT(*) OVER (ORDER BY {p})",
            "COUNT(*) OVER (ORDER BY {p} RANGE 1 PRECEDING)",
            "DISTINCT {p}",
        ),
        *(f"FORMAT('%{letter}', {{p}})" for letter in ("d", "x", "s", ".2f", "T", "p")),
        "SELECT 1 FROM t WHERE {x}",
        "SELECT 1 FROM t ORDER BY {p}",
        "SELECT {p} FROM t GROUP BY 1",
        "SELECT 1 FROM t, UNNEST({x})",
        "SELECT 1 FROM t GROUP BY {p} HAVING {p}",
        "SELECT {x} FROM t UNION ALL SELECT {y} FROM t",
        "SELECT {p} FROM t UNION DISTINCT SELECT {q} FROM t",
        "SELECT {p} FROM t EXCEPT DISTINCT SELECT {y} FROM t",
        "SELECT k = {p} FROM t, (SELECT {y} AS k FROM t)",
        "SELECT k FROM (SELECT {p} AS k FROM t) FULL JOIN (SELECT {q} AS k FROM t) USING (k)",
        "SELECT * FROM (SELECT {p} k, {q} g FROM t) PIVOT (COUNT(*) FOR k IN ({literal} v))",
        "SELECT v FROM (SELECT t.{p} AS a, u.{q} AS b FROM t, t AS u) UNPIVOT (v FOR n IN (a, b))",
        "FROM t |> AGGREGATE COUNT(*) GROUP BY {p} |> ORDER BY {p}",
        "INSERT t ({p}) SELECT {y} FROM t",
        "UPDATE t SET {p} = {y} WHERE TRUE",
    )
]
_GROUPED = [
    *(
        "a",
        "l.a",
        "b",
        "s",
        "s.a",
        "l.s.b",
        "a + 1",
        "a + 1 + 2",
        "1 + a",
        "(a + 1) * 2",
        "1",
        "LOWER(b)",
    ),
    *("lower(l.b)", "SUM(a)", "SUM(a) + a", "MAX(SUM(a))", "SUM(SUM(a)) OVER ()", "SUM(a) OVER ()"),
    *(
        "RANK() OVER (ORDER BY b)",
        "(SELECT a)",
        "(SELECT MAX(v) FROM UNNEST([a]) v)",
        "k",
        "z",
        "l",
    ),
]


class Generator:
    def __init__(self, seed: int) -> None:
        self.random = Random(seed)
        self.names = [name for name in functions.names() if not _LEFT_OUT.fullmatch(name)]

    def statement(self) -> str:
        draw = self.random.random()
        if draw < 0.55:
            return f"SELECT {self._call(self.random.choice(self.names), nested=True)} FROM t"
        return self._clause() if draw < 0.85 else self._grouping()

    def _near(self, type_: str) -> str:
        """Mostly the type itself."""
        if self.random.random() < 0.7 and type_ in COLUMNS:
            return type_
        families = [
            NUMBERS,
            ("DATE", "DATETIME", "TIMESTAMP", "STRING"),
            STRUCTS,
            ("STRING", "BYTES", "JSON"),
        ]
        families += [[f"ARRAY<{each}>" for each in family] for family in families]
        kin = [each for family in families if type_ in family for each in family]
        return self.random.choice(self.random.choice([kin or SCALARS, SCALARS, TYPES]))

    def _value(self, type_: str, nested: bool = False) -> str:
        type_, draw = self._near(type_), self.random.random()
        if draw < 0.2 and type_ in _LITERALS:
            return self.random.choice(_LITERALS[type_])
        if draw > 0.85 and nested:
            scalars = (functions.find(name) for name in self.names)
            makers = [
                f.name
                for f in scalars
                if f.kind == "scalar" and f.signatures[0].result in (type_, "T")
            ]
            return self._call(self.random.choice(makers))
        return COLUMNS[type_]

    def _call(self, name: str, nested: bool = False) -> str:
        random, function = self.random, functions.find(name)
        shared, arguments = random.choice(random.choice([SCALARS, TYPES])), []
        for slot in random.choice(function.signatures).slots:
            if slot.optional and name not in _SPELLINGS and random.random() < 0.5:
                break
            if slot.type in ("KEYWORD", "STEP"):
                part = random.choice(random.choice([_PARTS, sorted(slot.keywords - {"WEEK()"})]))
                text = part if slot.type == "KEYWORD" else f"INTERVAL {self._value('INT64')} {part}"
            else:
                type_ = re.sub(r"\b(T|ANY|TEXT)\b", shared, slot.type)
                text = self._value(type_.replace("STRUCT>", f"{STRUCTS[0]}>"), nested)
                if slot.is_constant and random.random() < 0.8:
                    text = random.choice(_LITERALS.get(type_, [text]))
                elif (
                    slot.is_shared
                    and arguments
                    and name not in _SPELLINGS
                    and random.random() < 0.1
                ):
                    text = "NULL"
            arguments.append(text if slot.by_position else f"{slot.name} => {text}")
        if name in _SPELLINGS:
            return _SPELLINGS[name].format(*arguments)
        window = " OVER (ORDER BY c_int64)" if "PERCENTILE" not in name else " OVER ()"
        return f"{name}({', '.join(arguments)}){window * (function.kind == 'window')}"

    def _clause(self) -> str:
        type_ = self.random.choice(self.random.choice([SCALARS, TYPES]))
        return self.random.choice(_STATEMENTS).format(
            x=self._value(type_, nested=True),
            y="NULL" if self.random.random() < 0.05 else self._value(type_, nested=True),
            p=COLUMNS[type_],
            q=COLUMNS[self._near(type_)],
            T=self._near(type_),
            literal=self.random.choice(_LITERALS.get(self._near(type_), ["NULL"])),
        )

    def _grouping(self) -> str:
        random = self.random
        pool = random.sample(_GROUPED, 3)
        items = [
            f"{random.choice(pool)} AS k",
            random.choice([*pool, *pool, "*", "s.*", "l.* EXCEPT (s)"]),
        ]
        keys = ", ".join(random.sample([*pool, "1", "2", "k"], random.randint(1, 3)))
        group = random.choice(
            [*[f"GROUP BY {keys}"] * 4, f"GROUP BY ROLLUP ({keys})", "GROUP BY ALL", ""]
        )
        after = random.choice(["", "", "HAVING ({}) IS NULL", "ORDER BY {}"]).format(
            random.choice(pool)
        )
        rows = f"(SELECT c_int64 a, c_string b, {COLUMNS[STRUCTS[0]]} s FROM t) l, UNNEST([1]) z"
        distinct = random.choice(["", "", "", "DISTINCT "])
        return f"SELECT {distinct}{', '.join(items)} FROM {rows} {group} {after}"
