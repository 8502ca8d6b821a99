import pytest

from nistor.errors import InputError
from nistor.impact.field_change import check_name, check_type


@pytest.mark.parametrize(
    "text",
    [
        *("integer", "Float", "DECIMAL(38, 9)", "BIGNUMERIC(76,38)", "STRING(10)", "interval"),
        *("RANGE<date>", "STRING COLLATE 'und:ci'", "ARRAY<STRUCT<a ARRAY<JSON>, GEOGRAPHY>>"),
    ],
)
def test_every_spelling_of_a_real_type_is_taken(text):
    assert check_type(text) is None


@pytest.mark.parametrize(
    "text",
    [
        *("INTEGR", "VARCHAR(10)", "UNKNOWN", " ", "ARRAY", "STRUCT", "RANGE", "RANGE<INT64>"),
        *("ARRAY<INTEGR>", "STRUCT<a>", "STRUCT<a INT64, b ARRAY<STRUCT<c TEXT>>>"),
        *("ARRAY<ARRAY<INT64>>", "INT64(5)", "STRING(0)", "STRING(x)", "NUMERIC(30)"),
        *("NUMERIC(12, 10)", "NUMERIC(2, 3)"),
    ],
)
def test_a_type_that_bigquery_lacks_is_refused(text):
    with pytest.raises(InputError, match=r"^new_type: "):
        check_type(text)


def test_a_name_follows_the_rules_for_flexible_column_names():
    for name in ("1st", "größe in %", "a-b", "x" * 300):
        check_name(name)
    for name in ("a.b", "a/b", "a,b", "a\nb", " ", "x" * 301):
        with pytest.raises(InputError, match=r"^new_name: "):
            check_name(name)
