"""Placeholders that no variable filled: `{name}`, `${name}`, `@{name}` and `{{ name }}`.

What one stands for is told from the words around it: a value, a clause, or else (part of) a name.
"""

import re
from bisect import bisect_left

from sqlglot.tokenizer_core import Token, TokenType

from nistor.sql.keywords import RESERVED

_NAME = r"[A-Za-z_][\w.]*+"
_WRITTEN = re.compile(rf"\{{\{{ *({_NAME}) *\}}\}}|[$@]?\{{({_NAME})\}}", re.ASCII)
# Within the names that the parser gives.
PLACEHOLDER = re.compile(r"\{[A-Za-z_]\w*\}")
_MASK = "\u01c2"  # a letter that no SQL has
# Stands for what a script works out as it runs, in the text of EXECUTE IMMEDIATE.
RUN_TIME = "{built_at_run_time}"

_BEFORE_VALUE = frozenset(
    {"=", "<", ">", "<=", ">=", "<>", "!=", "+", "-", "*", "/", "||", "=>"}
    | {"INTERVAL", "LIMIT", "OFFSET", "BETWEEN", "LIKE", "THEN", "ELSE", "DEFAULT", "OF"}
)
_BEFORE_LIST = frozenset({"IN", "UNNEST", "OFFSET", "SAFE_OFFSET", "ORDINAL", "SAFE_ORDINAL"})
_BEFORE_NAME = frozenset(
    {"TABLE", "VIEW", "INSERT", "UPDATE", "DELETE", "FUNCTION", "PROCEDURE", "CALL", "MODEL"}
    | {"CLONE", "COPY", "SCHEMA", "COLUMN", "DECLARE", "IMMEDIATE", "CONNECTION", "ZONE", "VALUES"}
)
_ENDS_OPERAND = frozenset({")", "]", "'", "b'", "0", "`", "END", "NULL", "TRUE", "FALSE", "DESC"})
_OPENS_LIST = frozenset({"SELECT", "DISTINCT", ",", "."})


def spelled(text: str) -> str:
    """Each placeholder in one form, with no dot, since names are split at those.

    >>> spelled("${project}.{{ params.dataset }}.orders")
    '{project}.{params_dataset}.orders'
    """
    if "{" not in text:
        return text
    return _WRITTEN.sub(lambda found: f"{{{(found[1] or found[2]).replace('.', '_')}}}", text)


def has_placeholder(text: str) -> bool:
    return "{" in text and _WRITTEN.search(text) is not None


def is_anonymous(table: str) -> bool:
    """Whether the table's own name has no literal text, so that it may be any table."""
    return "{" in table and not PLACEHOLDER.sub("", table.rpartition(".")[2]).strip("_")


def masked(sql: str) -> tuple[str, list[int]]:
    """The text with a word as long as each placeholder in its place, and where those start."""
    starts: list[int] = []

    def mask(found: re.Match[str]) -> str:
        starts.append(found.start())
        return _MASK * len(found[0])

    return _WRITTEN.sub(mask, sql) if "{" in sql else sql, starts


def settle(
    sql: str, starts: list[int], tokens: list[Token], words: list[str], clauses: list[Token]
) -> tuple[list[Token], list[str]]:
    """Takes the tokens of the masked text. A value becomes a query parameter, and a clause is
    moved to `clauses`, so that the rest can be read."""
    kept: list[Token] = []
    kept_words: list[str] = []
    closer = None  # of the brackets around a subquery, which is read as a table of no known name
    for index, (token, word) in enumerate(zip(tokens, words, strict=True)):
        if index == closer:
            continue
        first, last = bisect_left(starts, token.start), bisect_left(starts, token.end)
        written = sql[token.start : token.end + 1] if first < last else ""
        if written and word in ("'", "b'"):
            hidden = iter("".join(found[0] for found in _WRITTEN.finditer(written)))
            token.text = "".join(next(hidden, c) if c == _MASK else c for c in token.text)
        elif written:
            token.text = spelled(written.strip("`"))
        after = words[index + 1] if index + 1 < len(words) else ""
        if written and _WRITTEN.fullmatch(written) and not _is_part(sql, token, after):
            if _is_clause(kept_words, after):
                clauses.append(token)
                continue
            if after == ")" and kept_words[-2:] in (["FROM", "("], ["JOIN", "("]):
                del kept[-1], kept_words[-1]
                closer = index + 1
            elif _is_value(kept_words, after):
                kept.append(Token(TokenType.PARAMETER, "@", start=token.start, end=token.start))
                kept_words.append("@")
                token.start += 1
        kept.append(token)
        kept_words.append(word)
    return kept, kept_words


def _is_part(sql: str, token: Token, after: str) -> bool:
    """As in `{dataset}.orders` and `shop-{env}`."""
    return after == "." or bool(re.fullmatch(r"[\w}]-", sql[token.start - 2 : token.start]))


def _is_clause(before: list[str], after: str) -> bool:
    """Nothing that is named or has a value can follow an operand, but an alias with no AS."""
    last = before[-1] if before else ";"
    if last == "*":
        return len(before) > 1 and before[-2] in _OPENS_LIST
    if last in ("WHERE", "AND", "OR", "SELECT") and after.isidentifier():
        return after not in RESERVED
    if last in _BEFORE_NAME or last in _BEFORE_VALUE or before[-2:-1] == ["INTERVAL"]:
        return False
    return last == ";" or last in _ENDS_OPERAND or (last.isidentifier() and last not in RESERVED)


def _is_value(before: list[str], after: str) -> bool:
    if after == "(" or not before:
        return False
    if before[-1] == "AND":
        return "BETWEEN" in before[-4:]
    is_listed = before[-1] == "(" and len(before) > 1 and before[-2] in _BEFORE_LIST
    return is_listed or before[-1] in _BEFORE_VALUE
