"""A query's shape: its SQL with no comment, and a stand-in for each literal and date shard.

A stand-in has its literal's type, and coerces as that did, so the engine judges the shape as it
would the query.

>>> shape_of("SELECT a, 7 FROM d.t_20260131 WHERE b = 'x' /* mine */ GROUP BY 1, 2").sql
"SELECT a, 1 FROM d.t_19700101 WHERE b = '...' GROUP BY 1, 2"
"""

import hashlib
import re
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from nistor import ids
from nistor.sql.keywords import RESERVED
from nistor.sql.library.conversions import spells
from nistor.sql.syntax.placeholders import RUN_TIME
from nistor.sql.syntax.tokens import BROKEN, BYTES, NOT_NAMES, NUMBER, QUOTED, STRING, tokenize

# Stands for the day in the name of any date shard.
SHARD_DATE = "19700101"

_TEXT = "..."
_TIMES = {
    "DATE": "1970-01-01",
    "DATETIME": "1970-01-01 00:00:00",
    "TIMESTAMP": "1970-01-01 00:00:00+00",
    "TIME": "00:00:00",
}
_TYPED = {"JSON": "null", ">": "[UNBOUNDED, UNBOUNDED)"}
_TYPED |= dict.fromkeys(("NUMERIC", "BIGNUMERIC", "DECIMAL", "BIGDECIMAL"), "1")
# The engine takes a placeholder in PIVOT's list for columns of any name.
_PIVOTED = "{value}"
_SPECIFIER = re.compile(r"%[-+ #0']*([\d*]*(?:\.[\d*]*)?)([a-zA-Z%])")
_NAMES_COLUMNS = frozenset({"VECTOR_SEARCH", "GAP_FILL", "RANGE_SESSIONIZE"})
_POSITIONS = frozenset({"OFFSET", "ORDINAL", "SAFE_OFFSET", "SAFE_ORDINAL"})
_CLAUSES = frozenset(
    {"SELECT", "FROM", "WHERE", "HAVING", "QUALIFY", "WINDOW", "LIMIT", "SET", "|>", ";", "BY"}
    | {"UNION", "INTERSECT", "EXCEPT", "ROWS", "RANGE", "ON"}
)
_AFTER_KEY = frozenset({",", ")", "ASC", "DESC", "NULLS", "COLLATE", "ORDER", ""}) | _CLAUSES
_BEFORE_TABLE = frozenset(
    {"FROM", "JOIN", "INTO", "TABLE", "VIEW", "UPDATE", "MERGE", "USING", "INSERT", "DELETE"}
    | {"EXISTS", "CLONE", "COPY"}
)
_DECORATOR = re.compile(r"(?<=\w)(?:\$\w+|@-?\d[-\d]*)$")
_HIDDEN_DATASET = re.compile(r"(?:.*\.)?_(?:script)?[0-9a-f]{20,}\.(anon|.*).*", re.DOTALL)
_LIST = re.compile(
    r"\b(IN\s*(?:\(|UNNEST\s*\(\s*\[)\s*)('[^']*'|[\d.]+)(?:\s*,\s*\2(?=\s*[,)\]]))+", re.IGNORECASE
)
_MAX_NESTING = 3

_VARYING = re.compile(
    r"""(?=[-#/'"`\d])(?:(?P<comment>(?:--|\#)[^\n]*|/\*.*?\*/)|(?P<name>`[^`]*`)"""
    r"""|(?P<long>'{3}.*?'{3}|"{3}.*?"{3})|(?P<text>'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+")"""
    r"""|(?P<number>(?<=[ =<>(,])\d{4,}\b|(?<=[=<>] )\d+\b))""",
    re.DOTALL,
)
_DOUBLE_QUOTES = "\u201c-\u201f\u00ab\u00bb\u2033\u300c-\u300f\uff02"
_SINGLE_QUOTES = "\u2018-\u201b\u2039\u203a\u00b4\u2032\uff07"
_CURLY_STRING = re.compile(
    rf"{_VARYING.pattern}|(?P<curly>[{_DOUBLE_QUOTES}][^{_DOUBLE_QUOTES}]*+[{_DOUBLE_QUOTES}]"
    rf"|[{_SINGLE_QUOTES}][^{_SINGLE_QUOTES}]*+[{_SINGLE_QUOTES}])",
    re.DOTALL,
)
# In an unquoted word, such a character is an unpaired quote.
_NON_ASCII_SYMBOL = re.compile(r"[^\w\x00-\x7f]")
_DATED = re.compile(r"(?<=\D)20\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])(?=`)")
# With these, the text of a literal may decide the shape.
_READS_LITERALS = (
    "immediate",
    "format(",
    "format (",
    "@@",
    "options",
    *map(str.lower, _NAMES_COLUMNS),
)


class Shape(NamedTuple):
    sql: str
    # The same for shapes that differ only in spacing, in the case of keywords or in stand-ins.
    digest: str
    # False if `sql` stops where a literal could no longer be told from a name.
    is_whole: bool
    # It runs SQL that is not in its text.
    is_dynamic: bool


def likeness(sql: str) -> str:
    """Texts for which this is equal have one shape. It costs far less than `shape_of`."""
    lowered = sql.lower()
    if any(word in lowered for word in _READS_LITERALS):
        return sql
    return _VARYING.sub(_likeness, sql)


def _likeness(found: re.Match[str]) -> str:
    if found.lastgroup == "text":
        return f"'{_stand_in(found[0][1:-1])}'"
    if found.lastgroup == "name" and "." in found[0]:
        return _DATED.sub(SHARD_DATE, found[0])
    return {"comment": " ", "number": "0000"}.get(found.lastgroup or "", found[0])


def shape_of(sql: str) -> Shape:
    return _Shaper(sql, 0).shape()


def _replace_curly_strings(sql: str) -> str:
    """Replace text in typographic quotes, which the tokenizer takes for names, with a literal."""
    if sql.isascii():
        return sql
    return _CURLY_STRING.sub(lambda match: f"'{_TEXT}'" if match["curly"] else match[0], sql)


def _stand_in(text: str) -> str:
    return _spelled_like(text) if text[:1].isdigit() and len(text) < 60 else _TEXT


@lru_cache(maxsize=4096)
def _spelled_like(text: str) -> str:
    found = (example for type_, example in _TIMES.items() if spells(text, type_))
    return next(found, "1" if text.isdigit() else _TEXT)


@dataclass
class _Brackets:
    opener: str  # the word before them
    clause: str = ""  # the one that is under way in them
    argument: str = ""  # the name of the last named argument or option
    is_pivot_list: bool = False


class _Shaper:
    def __init__(self, sql: str, depth: int) -> None:
        self._sql, self._depth = _replace_curly_strings(sql), depth
        self._tokens, words = tokenize(self._sql)
        self._end = self._readable_length(words)
        self._words = [*words[: self._end], "", "", ""]  # so that any word has neighbours
        self._open = [_Brackets("")]
        self._shards: dict[str, str] = {}
        self._is_dynamic = "CALL" in words or any(
            word == "IMMEDIATE" and not self._is_constant_sql(at + 1)
            for at, word in enumerate(self._words)
        )
        self._is_whole = self._end == len(words)

    def shape(self) -> Shape:
        pieces, keys = [], []
        for at in range(self._end):
            self._follow(at)
            word, text = self._words[at], self._replaced(at)
            pieces += [self._gap(at), text]
            keys.append(_key(word, text))
        # A table's own name may stand for it before its FROM clause.
        for at in range(self._end) if self._shards else ():
            if self._words[at + 1] == "." and pieces[2 * at + 1] in self._shards:
                pieces[2 * at + 1] = keys[at] = self._shards[pieces[2 * at + 1]]
        sql = _LIST.sub(r"\1\2", "".join(pieces)).rstrip("; \n")
        key = _LIST.sub(r"\1\2", " ".join(keys)).rstrip("; ")
        digest = hashlib.sha256(key.encode(errors="replace")).hexdigest()
        return Shape(sql, digest, self._is_whole, self._is_dynamic)

    def _readable_length(self, words: list[str]) -> int:
        """Legacy SQL has `//` comments, which are not known for what they are."""
        for at, word in enumerate(words):
            if word == BROKEN or (word == "/" and words[at + 1 : at + 2] == ["/"]):
                return at
            if not word.isascii() and _NON_ASCII_SYMBOL.search(word):
                return at
        return len(words)

    def _is_constant_sql(self, at: int) -> bool:
        is_alone = self._words[at + 1] in (";", "", "USING", "INTO")
        return self._words[at] == STRING and is_alone and self._depth < _MAX_NESTING

    def _gap(self, at: int) -> str:
        """The spacing before a token, less any comment and blank line."""
        if not at:
            return ""
        gap = self._sql[self._tokens[at - 1].end + 1 : self._tokens[at].start]
        if "\n" not in gap:
            return gap and " "
        last = gap.rpartition("\n")[2]
        return "\n" + last[: len(last) - len(last.lstrip(" \t"))]

    def _follow(self, at: int) -> None:
        word, before, inner = self._words[at], self._words[at - 1], self._open[-1]
        if word in ("(", "["):
            is_list = inner.is_pivot_list or (inner.opener, before) == ("PIVOT", "IN")
            opened = _Brackets(before, is_pivot_list=is_list)
            if before in ("(", ",", "=>", "=", "[", "BY", "ROLLUP", "CUBE", "SETS"):
                # A list or a tuple is part of what it stands in.
                opened = _Brackets(inner.opener, inner.clause, inner.argument, is_list)
            self._open.append(opened)
        elif word in (")", "]") and len(self._open) > 1:
            self._open.pop()
        elif word in _CLAUSES:
            is_keys = word == "BY" and before in ("GROUP", "ORDER")
            inner.clause = "keys" if is_keys else word
        elif word in ("=>", "="):
            inner.argument = before

    def _replaced(self, at: int) -> str:
        word, token = self._words[at], self._tokens[at]
        written = self._sql[token.start : token.end + 1]
        if word == STRING:
            prefix = "b" if written[:2].lower() in ("rb", "br") else ""
            return prefix + _quoted(_TEXT if prefix else self._string(at))
        if word == BYTES:
            return f"b'{_TEXT}'"
        if word == NUMBER:
            return self._number(at, written)
        if word == QUOTED or word[-1:].isdigit() or word[:1] == "_":
            return self._name(at, written)
        return written

    def _string(self, at: int) -> str:
        text, words, inner = self._tokens[at].text, self._words, self._open[-1]
        before = words[at - 1]
        if before == STRING:
            return ""  # a literal in several parts
        if before == "IMMEDIATE" and self._is_constant_sql(at):
            inside = _Shaper(text, self._depth + 1).shape()
            self._is_whole &= inside.is_whole
            self._is_dynamic |= inside.is_dynamic
            return inside.sql
        if inner.is_pivot_list:
            return _PIVOTED
        if self._is_a_name(at) and re.fullmatch(r"[\w.:-]+", text):
            return text
        if (words[at - 2], before) == ("FORMAT", "(") and not self._is_dynamic:
            found = _SPECIFIER.findall(text)
            return " ".join(f"%{'*' * size.count('*')}{letter}" for size, letter in found)
        if before in _TYPED and (before != ">" or words[at - 4 : at - 2] == ["RANGE", "<"]):
            return _TYPED[before]
        stand_in = _stand_in(text)
        return RUN_TIME if self._is_dynamic and stand_in in (_TEXT, "1") else stand_in

    def _is_a_name(self, at: int) -> bool:
        """Whether the string names a column, the default dataset or the format of an export."""
        inner = self._open[-1]
        if self._words[at - 1] == "=" and self._words[at - 3] == "@":
            return inner.argument in ("DATASET_ID", "DATASET_PROJECT_ID")
        if inner.clause:
            return False
        if inner.opener == "OPTIONS":
            return inner.argument.endswith(("_COL", "_COLS")) or inner.argument == "FORMAT"
        return inner.opener in _NAMES_COLUMNS and (not inner.argument or "COLUMN" in inner.argument)

    def _number(self, at: int, written: str) -> str:
        words, inner = self._words, self._open[-1]
        before, after = words[at - 1], words[at + 1]
        if self._is_in_table_name(at):
            return written  # as in `shop-123.raw.orders`
        if inner.is_pivot_list:
            return f"CAST('{_PIVOTED}' AS {'INT64' if written.isdigit() else 'NUMERIC'})"
        is_ordinal = inner.clause == "keys" and before in ("BY", ",", "(") and after in _AFTER_KEY
        # The position of a struct's field is as good as its name.
        is_subscript = (before, after) == ("[", "]") and words[at - 2] not in NOT_NAMES
        is_position = is_subscript or (before == "(" and words[at - 2] in _POSITIONS)
        if written.isdigit() and len(written) <= (3 if is_ordinal else 2 if is_position else 0):
            return written
        is_whole = written.isdigit() or written[:2].lower() == "0x"
        return "1" if is_whole or before == "." else "1.0"

    def _name(self, at: int, written: str) -> str:
        """A date shard, a partition and a temp table have names that differ from run to run."""
        word, name = self._words[at], written.strip("`")
        is_table = self._is_in_table_name(at) or (word == QUOTED and "." in name)
        if not is_table:
            return written
        if hidden := _HIDDEN_DATASET.fullmatch(name):
            return f"_SESSION.`{hidden[1]}`"
        if self._words[at + 1] == ".":
            return written
        name = _DECORATOR.sub("", name)
        if family := ids.shard_family(name):
            # A wildcard keeps one digit, so that `events_2026*` takes in no `events_intraday_`.
            stem = family[:-1]
            folded = f"{name[: len(stem) + 1]}*" if name.endswith("*") else stem + SHARD_DATE
            self._shards[name.rpartition(".")[2]] = folded.rpartition(".")[2]
            name = folded
        return f"`{name}`" if word == QUOTED else name

    def _is_in_table_name(self, at: int) -> bool:
        tokens, words, inner = self._tokens, self._words, self._open[-1]
        while (
            at and tokens[at - 1].end + 1 == tokens[at].start and _joins(words[at - 1], words[at])
        ):
            at -= 1
        before = words[at - 1]
        if words[at] in NOT_NAMES or inner.opener == "EXTRACT" or words[at - 2] == "DISTINCT":
            return False
        return before in _BEFORE_TABLE or (before == "," and inner.clause == "FROM")


def _joins(first: str, second: str) -> bool:
    """Whether two tokens that touch can be of one table's name."""
    is_part = first in (".", "-", ":", NUMBER, QUOTED) or first.isidentifier()
    return is_part and first not in _BEFORE_TABLE and second not in ("(", "[")


def _key(word: str, text: str) -> str:
    if word == STRING and text[1:-1] in (_TEXT, "1", *_TIMES.values()):
        return "''"
    return "TRUE" if word == "FALSE" else word if word in RESERVED else text


def _quoted(text: str) -> str:
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'").replace("\n", "\\n") + "'"
