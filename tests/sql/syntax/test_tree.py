"""The tree keeps all that a script says, and where. NISTOR_TEST_SQL adds a folder of real SQL."""

import os
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nistor.sql.keywords import RESERVED
from nistor.sql.library import functions
from nistor.sql.syntax import nodes
from nistor.sql.syntax.scripts import Parser, parse_script
from nistor.sql.syntax.statements import Statement, Unreadable
from nistor.sql.syntax.tokens import NUMBER, STRING, tokenize
from tests.sql.support import cases

EVERY_CLAUSE = [
    """SELECT @{k=1} WITH DIFFERENTIAL_PRIVACY OPTIONS (epsilon = 1) DISTINCT AS STRUCT
    ARRAY_AGG(DISTINCT a IGNORE NULLS HAVING MAX b ORDER BY c DESC NULLS LAST LIMIT 2),
    SUM(a) OVER (w PARTITION BY b ORDER BY c ROWS BETWEEN 1 PRECEDING AND CURRENT ROW), COUNT(*),
    SAFE_CAST(a AS STRING FORMAT 'x' AT TIME ZONE 'UTC'), EXTRACT(WEEK(MONDAY) FROM d),
    INTERVAL '1-2' YEAR TO MONTH, - - a, NOT NOT b, a NOT BETWEEN 1 AND 2, a IS NOT TRUE,
    a NOT IN UNNEST(b), a NOT LIKE ANY ('x', 'y'), a IS NOT DISTINCT FROM b, a | b & c << 2,
    (a).f.g, (a).LOWER(), CASE a WHEN 1 THEN 2 END, RANGE<DATE> '[UNBOUNDED, UNBOUNDED)', (1, 2)
    FROM t TABLESAMPLE SYSTEM (10 PERCENT) LEFT HASH JOIN u JOIN v ON p ON q
    GROUP BY ROLLUP (a, (b, c)) WINDOW w AS (ORDER BY a COLLATE 'und:ci') LIMIT 5 OFFSET 6""",
    """CREATE OR REPLACE TABLE d.t (a STRING(9) DEFAULT 'x' NOT NULL OPTIONS (description = 'y'),
    s STRUCT<f INT64 NOT NULL>, PRIMARY KEY (a) NOT ENFORCED) PARTITION BY DATE(b) CLUSTER BY a
    OPTIONS (require_partition_filter = TRUE)""",
    "ALTER TABLE IF EXISTS t SET OPTIONS (a = 1), ALTER COLUMN b DROP NOT NULL, DROP COLUMN c",
    "CREATE MODEL d.m TRANSFORM (a + 1 AS b) OPTIONS (input_label_cols = ['n']) AS SELECT 1",
    "EXPORT DATA WITH CONNECTION us.c OPTIONS (uri = 'x') AS SELECT 1; GRANT r ON TABLE d.t TO 'a'",
    "CREATE FUNCTION f(a INT64) RETURNS BOOL LANGUAGE js OPTIONS (library = ['x']) AS 'return 1'",
    "FROM t |> AGGREGATE SUM(a) DESC GROUP AND ORDER BY b |> ORDER BY c DESC |> LIMIT 1 OFFSET 2",
]


def is_readable(sql):
    found = (node for statement in parse_script(sql) for node in nodes.walk(statement))
    return not any(isinstance(node, Unreadable) for node in found)


SCRIPTS = [*EVERY_CLAUSE, *filter(is_readable, (case.sql for case in cases()))]
# Each of these can stand for another of its group, and none means the same.
SWAPS = [
    *("= != < <= > >=", "+ - * / || & | ^", "AND OR", "ASC DESC", "FIRST LAST", "TRUE FALSE NULL"),
    *("ROWS RANGE", "PRECEDING FOLLOWING", "IGNORE RESPECT", "MAX MIN", "CAST SAFE_CAST"),
    *("LEFT RIGHT", "ALL DISTINCT", "UNION INTERSECT", "ROLLUP CUBE", "TABLE VIEW", "CLONE COPY"),
]
NEEDED = {"NOT", "DISTINCT", "DESC", "RECURSIVE", "TEMP", "LEFT", "UNBOUNDED", "-", "~"}


def pieces(sql):
    tokens, words = tokenize(sql)
    return [sql[token.start : token.end + 1] for token in tokens], words, tokens


def edits(text, word):
    if word in (NUMBER, STRING):
        return ["987654", "'another'"]
    found = [other for group in SWAPS if word in group.split() for other in group.split()]
    found += [""] * (word in NEEDED) + ["another"] * (text.islower() and text.isidentifier())
    return [other for other in found if other != word]


def misplaced(sql):
    """The nodes that reach outside their parent, or whose text parses to something else."""
    for node in (each for statement in parse_script(sql) for each in nodes.walk(statement)):
        text = sql[node.at : node.end]
        if not all(node.at <= each.at <= each.end <= node.end for each in nodes.children(node)):
            yield node
        elif isinstance(node, Statement):
            yield from [node] * (text != node.text)
        elif isinstance(node, nodes.Name):
            yield from [node] * (
                "".join(text.replace("`", "").split()) != node.text.replace(" ", "")
            )
        elif isinstance(node, nodes.Query | nodes.Select):
            query = Parser(text).query()
            yield from [node] * (node not in (query, query.body))
        elif isinstance(node, nodes.Expression) and not isinstance(node, NOT_ALONE):
            yield from [node] * ("?" not in text and Parser(text).expression() != node)
        elif not text or text != text.strip():
            yield from [node] * (not isinstance(node, nodes.Words))


NOT_ALONE = nodes.Words | nodes.SortKey | nodes.NamedArgument | nodes.TableArgument


def test_the_samples_are_readable():
    assert all(map(is_readable, EVERY_CLAUSE))


def test_each_span_covers_its_own_text():
    folder = os.environ.get("NISTOR_TEST_SQL")
    real = [path.read_text() for path in Path(folder).rglob("*.sql")] if folder else []
    assert [(sql[n.at : n.end], n) for sql in SCRIPTS + real for n in misplaced(sql)] == []


@settings(max_examples=1500)
@given(st.sampled_from(EVERY_CLAUSE) | st.sampled_from(SCRIPTS), st.data())
def test_an_edit_of_meaning_gives_another_tree(sql, data):
    texts, words, tokens = pieces(sql)
    choices = [
        (t, new) for t, *old in zip(tokens, texts, words, strict=True) for new in edits(*old)
    ]
    if choices:
        token, new = data.draw(st.sampled_from(choices))
        assert parse_script(f"{sql[: token.start]}{new}{sql[token.end + 1 :]}") != parse_script(sql)


@settings(max_examples=300)
@given(st.sampled_from(EVERY_CLAUSE) | st.sampled_from(SCRIPTS), st.randoms(use_true_random=False))
def test_layout_comments_and_keyword_case_do_not(sql, random):
    texts, words, tokens = pieces(sql)
    edited, end = "", 0
    for position, (text, word, token) in enumerate(zip(texts, words, tokens, strict=True)):
        if token.start > end:
            edited += random.choice([" ", "\r\n\t", " /* ' */ ", " -- ;\n", " # (\n"])
        is_keyword = text.isupper() and words[position - 1] != "."
        is_call = words[position + 1 : position + 2] == ["("] and functions.find(word)
        edited += text.title() if is_keyword and (word in RESERVED or is_call) else text
        end = token.end + 1
    assert parse_script(edited) == parse_script(sql)


@pytest.mark.parametrize(
    ("plain", "bracketed", "other"),
    [
        ("a OR b AND c", "a OR (b AND c)", "(a OR b) AND c"),
        ("a | b & c", "a | (b & c)", "(a | b) & c"),
        ("a & b << c", "a & (b << c)", "(a & b) << c"),
        ("a + b || c", "a + (b || c)", "(a + b) || c"),
        ("a * b - c", "(a * b) - c", "a * (b - c)"),
        ("NOT a = b", "NOT (a = b)", "(NOT a) = b"),
        ("-a[0]", "-(a[0])", "(-a)[0]"),
        ("a + 1 IS NULL", "(a + 1) IS NULL", "a + (1 IS NULL)"),
    ],
)
def test_operators_bind_as_in_googlesql(plain, bracketed, other):
    assert Parser(plain).expression() == Parser(bracketed).expression()
    assert Parser(plain).expression() != Parser(other).expression()
