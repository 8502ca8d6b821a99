import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from nistor.text import NotTextError, decode, decode_exactly

TEXT = st.text(st.characters(codec="utf-8", exclude_characters="\0\r\ufeff"))


@given(TEXT, st.sampled_from(["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"]))
@example("", "utf-16-le")
def test_a_byte_order_mark_names_the_encoding(text, encoding):
    data = f"\ufeff{text}".encode(encoding)
    assert decode(data, "f") == text
    assert decode_exactly(data, "f").has_mark


@given(TEXT)
@example("\N{EURO SIGN}")
@example("\N{SECTION SIGN}")
def test_utf_8_is_never_taken_for_anything_else(text):
    assert decode_exactly(text.encode(), "f") == (text, "utf_8", False)


@pytest.mark.parametrize("text", ["é", "€", "SELECT 'café'\r\n", "-" * 100_000 + "ü"], ids=len)
def test_windows_1252_can_be_written_back(text):
    found = decode_exactly(text.encode("cp1252"), "f")
    assert (found.text, found.text.encode(found.encoding)) == (text, text.encode("cp1252"))


def test_a_windows_1252_edit_of_a_marked_file_reads():
    assert decode(b"\xef\xbb\xbfcaf\xe9\r\n", "f") == "café\n"


@pytest.mark.parametrize(("data", "line"), [(b"a\n\x81", 2), (b"\xff\xfea\0b", 1)])
def test_what_is_not_text_is_refused_at_its_line(data, line):
    with pytest.raises(NotTextError, match=f"^f:{line}: "):
        decode(data, "f")
