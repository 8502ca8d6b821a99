"""Tokenizes with sqlglot, and keeps a broken string from spoiling the rest of the script."""

import re
from operator import attrgetter
from typing import ClassVar

from sqlglot.dialects.bigquery import BigQuery
from sqlglot.errors import TokenError
from sqlglot.tokenizer_core import Token, TokenType

from nistor.sql.keywords import RESERVED
from nistor.sql.syntax import placeholders

# The word of a token is its text in capitals, or one of these.
STRING = "'"
BYTES = "b'"
NUMBER = "0"
QUOTED = "`"
BROKEN = "'..."
END = ""

_OPERATORS = ("<=", ">=", "<>", "!=", "||", "|>", "=>", "->")
_QUOTES = ("'", '"', "'''", '"""')
_REPAIR_CHARACTERS = 500_000
_text = attrgetter("text")
_OPENER = re.compile(r"""(?:\s+|(?:--|\#)[^\n]*|/\*.*?\*/)*+""", re.DOTALL)
_MULTILINE = re.compile(r"""[rRbB]{0,2}(?:'{3}|"{3})|/\*""")


class _Tokenizer(BigQuery.Tokenizer):
    """Leaves every word a plain name: GoogleSQL reserves far fewer than sqlglot knows."""

    KEYWORDS: ClassVar = {text: BigQuery.Tokenizer.KEYWORDS[text] for text in _OPERATORS}
    COMMANDS: ClassVar = set()
    RAW_STRINGS: ClassVar = [
        (prefix + quote, quote)
        for prefix in ("r", "R", "rb", "rB", "Rb", "RB", "br", "bR", "Br", "BR")
        for quote in _QUOTES
    ]


DIALECT = BigQuery()
NOT_NAMES = frozenset(
    {*RESERVED, *_OPERATORS, *_Tokenizer.SINGLE_TOKENS, STRING, BYTES, NUMBER, BROKEN, END}
) - {QUOTED}

_WORDS = {
    TokenType.STRING: STRING,
    TokenType.RAW_STRING: STRING,
    TokenType.NATIONAL_STRING: STRING,
    TokenType.BYTE_STRING: BYTES,
    TokenType.NUMBER: NUMBER,
    TokenType.HEX_STRING: NUMBER,
    TokenType.IDENTIFIER: QUOTED,
    TokenType.UNKNOWN: BROKEN,
}


def tokenize(sql: str, clauses: list[Token] | None = None) -> tuple[list[Token], list[str]]:
    """The tokens and their words. Placeholders that stand for a clause go to `clauses` instead."""
    text, starts = placeholders.masked(sql)
    tokens, words = _tokenize(text)
    if not starts:
        return tokens, words
    return placeholders.settle(sql, starts, tokens, words, [] if clauses is None else clauses)


def _tokenize(sql: str) -> tuple[list[Token], list[str]]:
    """An unclosed quote is one BROKEN token to the end of its line."""
    tokens: list[Token] = []
    start = 0
    # Each repair scans the rest of the text again.
    budget = _REPAIR_CHARACTERS + 2 * len(sql)
    while True:
        found, broken_at = _scan(sql, start)
        tokens += found
        if broken_at is None:
            break
        budget -= len(sql) - broken_at
        start = _resume_at(sql, broken_at) if budget > 0 else len(sql)
        tokens.append(Token(TokenType.UNKNOWN, "", start=broken_at, end=start - 1))
    word_of, plain = _WORDS.get, TokenType.VAR
    return tokens, [
        token.text.upper() if token.token_type is plain else word_of(token.token_type, token.text)
        for token in tokens
    ]


def _scan(sql: str, start: int) -> tuple[list[Token], int | None]:
    """The tokens from `start` up to the first broken one, and where that one begins."""
    tokenizer = _Tokenizer(DIALECT)
    try:
        tokens, failed = tokenizer.tokenize(sql[start:]), False
    except TokenError:
        tokens, failed = tokenizer.tokens, True
    if start:
        for token in tokens:
            token.start += start
            token.end += start
    # sqlglot lets any quote run over a line's end; BigQuery only triple ones.
    has_line_end = "\n" in "".join(map(_text, tokens))
    for token in [token for token in tokens if "\n" in token.text] if has_line_end else ():
        if "\n" in sql[token.start : token.end] and not _MULTILINE.match(sql, token.start):
            return tokens[: tokens.index(token)], token.start
    if not failed:
        return tokens, None
    gap = _OPENER.match(sql, tokens[-1].end + 1 if tokens else start)
    return tokens, min(gap.end() if gap else start, len(sql) - 1)


def _resume_at(sql: str, broken_at: int) -> int:
    end = sql.find("\n", broken_at)
    if _MULTILINE.match(sql, broken_at):
        return len(sql)
    line = sql[broken_at : end if end >= 0 else len(sql)].rstrip()
    return broken_at + max(1, len(line.removesuffix(";")))
