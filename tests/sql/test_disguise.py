"""Whether a column shows its input in the clear, masked or hashed."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.sql.support import only_write

HASHED = [
    "SHA256(b)",
    "TO_HEX(MD5(CONCAT('salt', LOWER(TRIM(b)))))",
    "SAFE.sha1(b)",
    "MOD(ABS(FARM_FINGERPRINT(b)), 10)",
    "IF(b IS NULL, NULL, SHA512(b))",
    "LEFT(TO_HEX(SHA256(b)), 4)",
    "SHA256(LEFT(b, 2))",
]
MASKED = [
    "CONCAT('***', RIGHT(b, 4))",
    "LEFT(LOWER(b), 2) || REPEAT('*', LENGTH(b)) || SUBSTR(b, -2)",
    "SUBSTR(b, 1, 3) || TO_HEX(MD5(b))",
    "REGEXP_REPLACE(b, r'^[^@]+', 'XXXXX')",
    "REGEXP_REPLACE(b, '.', '*')",
]
CLEAR = [
    "CONCAT(TO_HEX(SHA256(b)), b)",
    "COALESCE(TO_HEX(SHA256(b)), b)",
    "IF(ok, RIGHT(b, 4), b)",
    "TO_BASE64(CAST(b AS BYTES))",
    "TO_HEX(CAST(REVERSE(b) AS BYTES))",
    "AEAD.ENCRYPT(b'key', b, '')",
    "TRANSLATE(b, 'abc', 'xyz')",
    "LEFT(b, 5)",
    "LEFT(b, a)",
    "SUBSTR(b, 2)",
    "LEFT(b, 4) || SUBSTR(b, 5, 4)",
    "LEFT(b, 4) || LEFT(SUBSTR(b, 5), 4)",
    "(SELECT STRING_AGG(LEFT(letter, 1)) FROM UNNEST(SPLIT(b, '')) letter)",
    r"REGEXP_REPLACE(b, r'\d', '*')",
    r"REGEXP_REPLACE(b, '.', r'\0')",
    "REGEXP_REPLACE('x', '.', b)",
    "TO_JSON_STRING(STRUCT(SHA256(b) AS digest, b))",
]


def form(sql):
    (used,) = (each for each in only_write(sql).columns[0].inputs if each.path == "b")
    assert used.holds_value
    return used.form


@pytest.mark.parametrize(
    ("expression", "expected"),
    [(e, "hashed") for e in HASHED]
    + [(e, "masked") for e in MASKED]
    + [(e, "clear") for e in CLEAR],
)
def test_an_expression(expression, expected):
    assert form(f"SELECT {expression} FROM t") == expected


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("WITH w AS (SELECT MD5(b) AS h, b FROM t) SELECT TO_HEX(h) FROM w", "hashed"),
        ("SELECT TO_HEX(MD5(b)) FROM t UNION ALL SELECT b FROM t", "clear"),
        ("CREATE TEMP FUNCTION f(s STRING) AS (MD5(s)); SELECT f(b) FROM t", "hashed"),
        ("CREATE TEMP FUNCTION sha256(s STRING) AS (s); SELECT sha256(b) FROM t", "clear"),
        ("SELECT lib.hash(b) FROM t", "clear"),
        ("INSERT dst (k) SELECT b FROM t; INSERT dst (k) SELECT RIGHT(b, 4) FROM t", "clear"),
    ],
)
def test_a_script(sql, expected):
    assert form(sql) == expected


@given(st.lists(st.sampled_from(HASHED + MASKED), max_size=3), st.sampled_from(CLEAR), st.randoms())
def test_whatever_is_mixed_with_a_clear_value_is_clear_until_it_is_hashed(others, clear, random):
    random.shuffle(parts := [*others, clear])
    mixed = f"TO_JSON_STRING(STRUCT({', '.join(parts)}))"
    assert form(f"SELECT {mixed} FROM t") == "clear"
    assert form(f"SELECT MD5({mixed}) FROM t") == "hashed"
