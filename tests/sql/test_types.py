import pytest
from hypothesis import given
from hypothesis import strategies as st

from nistor.errors import InputError
from nistor.model import Column
from nistor.sql.types import ArrayType, StructType, leaves, parse_type, print_type

NAMES = st.sampled_from(["", "a", "Order", "two words", "options", "int64", "é"])
TYPES = st.recursive(
    st.sampled_from(["INT64", "STRING(9)", "NUMERIC(10, 2)", "RANGE<DATE>", "UNKNOWN"]),
    lambda inner: (
        st.builds(ArrayType, inner)
        | st.builds(StructType, st.lists(st.tuples(NAMES, inner), max_size=3).map(tuple))
    ),
)


@given(TYPES)
def test_a_printed_type_parses_back(type_):
    assert parse_type(print_type(type_)) == type_


def test_synonyms_and_attributes():
    text = "struct<a integer not null, b String COLLATE 'und:ci' OPTIONS(description='x, >')>"
    assert print_type(parse_type(text)) == "STRUCT<a INT64, b STRING>"


@pytest.mark.parametrize("text", ["", "ARRAY<", "STRUCT<a INT64", "INT64 x", "1", "ARRAY<" * 9999])
def test_what_is_no_type(text):
    with pytest.raises(InputError, match=r"is not a GoogleSQL type|100 levels in one type"):
        parse_type(text)


def test_leaves():
    columns = [Column("s", "STRUCT<l ARRAY<STRUCT<k DATE>>, BOOL>"), Column("odd", "<")]
    assert leaves(columns) == [("s.l[].k", "DATE"), ("s._field_2", "BOOL"), ("odd", "UNKNOWN")]
