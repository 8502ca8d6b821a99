"""The rows of a query's result, however it was saved: a JSON array, JSON lines or CSV."""

import csv
import io
import json
import re
from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache
from itertools import chain, islice
from typing import Any, NamedTuple, TextIO

from nistor.errors import InputError

_BETWEEN = re.compile(r"[\s,\[\]]*")
_DECODER = json.JSONDecoder()
_MAX_TITLE_LINES = 1000
_CHUNK = 1_000_000  # characters

csv.field_size_limit(max(csv.field_size_limit(), 2**31 - 1))  # a cell may hold a whole query


class Row(NamedTuple):
    line: int
    value: Any  # of CSV, a dict by `column_key`
    fault: str | None = None  # why it is broken. `value` then holds what could be read.
    offset: int = 0  # of JSON, where it starts in the text, or where its syntax breaks


def read_rows(text: str, name: str, columns: Collection[str], no_header: str) -> Iterator[Row]:
    """The header of a CSV is the first line that has `columns`; `no_header` is the error if none.

    Raises InputError where nothing more can be read.
    """
    return stream_rows(io.StringIO(text), name, columns, no_header)


def stream_rows(file: TextIO, name: str, columns: Collection[str], no_header: str) -> Iterator[Row]:
    """As `read_rows`, with only a part of the file in memory at a time."""
    head = file.read(_CHUNK)
    if re.match(r"\s*[\[{]", head):
        return json_rows(head, name, rest=file)
    # A spreadsheet may put a title, or the separator, above the header.
    lines = chain(io.StringIO(head + file.readline()), file)
    for above, line in enumerate(islice(lines, _MAX_TITLE_LINES)):
        if any(re.search(rf'"{column}"\s*:', line) for column in columns):
            raise InputError(f"{name}:1: text stands before the JSON; remove it")
        for delimiter in sorted(",;\t|", key=line.count, reverse=True):
            if set(map(column_key, line.split(delimiter))).issuperset(columns):
                return _csv_rows(chain("\n" * above, [line], lines), name, delimiter)
    raise InputError(f"{name}:1: {no_header}")


def json_rows(text: str, name: str, at: int = 0, rest: TextIO | None = None) -> Iterator[Row]:
    """Value by value, so that arrays and JSON lines read alike and each row knows its line.

    `rest` has what follows `text`.
    """
    is_array = re.compile(r"\s*\[").match(text, at)
    line, counted, open_arrays, dropped = 1, 0, 0, 0
    while gap := _BETWEEN.match(text, at):
        open_arrays += gap[0].count("[") - gap[0].count("]")
        at = gap.end()
        line, counted = line + text.count("\n", counted, at), at
        try:
            value, at = _DECODER.raw_decode(text, at)
            row = Row(line, value, None, dropped + counted)
        except json.JSONDecodeError as error:
            # No string holds a line break, so a value that is only cut off breaks on the last line.
            is_cut = text.find("\n" if is_array else "\n{", error.pos) < 0
            if is_cut and rest and (more := rest.read(max(_CHUNK, len(text) - at))):
                text, dropped, at, counted = text[at:] + more, dropped + at, 0, 0
                continue
            if at == len(text):
                break
            if is_array:
                line += text.count("\n", at, error.pos)
                raise InputError(f"{name}:{line}: not valid JSON: {error.msg}") from None
            row = Row(line, None, f"not valid JSON: {error.msg}", dropped + error.pos)
            at, open_arrays = text.find("\n{", at) + 1 or len(text), 0
        except RecursionError, ValueError:
            raise InputError(f"{name}:{line}: nested too deeply, or a number is too long") from None
        yield row
    if open_arrays > 0:
        raise InputError(
            f"{name}:{line}: not valid JSON: the array is not closed; the file was cut short"
        )


@lru_cache(maxsize=1024)
def column_key(header: str) -> str:
    """`Table Name`, `TABLE_NAME` and `tableName` are all `table_name`."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header)
    return "_".join(re.findall(r"[a-z0-9]+", words.lower()))


def _csv_rows(lines: Iterable[str], name: str, delimiter: str) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    header: list[str] = []
    while True:
        line = reader.line_num + 1
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            if not header or "end of data" in str(error):
                raise InputError(f"{name}:{line}: not valid CSV: {error}") from None
            yield Row(line, None, f"not valid CSV: {error}")
            continue
        # Exports that were pasted together have their header more than once.
        is_header = all(column_key(c) == key for c, key in zip(cells, header, strict=False))
        if not header:
            header = list(map(column_key, cells))
        elif any(map(str.strip, cells)) and not is_header:
            is_long = any(map(str.strip, cells[len(header) :]))
            fault = "more cells than the header has; quote those with commas" if is_long else None
            yield Row(line, dict(zip(header, cells, strict=False)), fault)
