"""Works out the text of a string expression, as far as it is constant."""

import re
from collections.abc import Sequence
from itertools import islice, product

from sqlglot.tokenizer_core import Token

from nistor.sql.analysis.context import Context
from nistor.sql.analysis.state import CUT, MAX_TEXTS, few_texts
from nistor.sql.analysis.typecheck import HOLE
from nistor.sql.syntax.nodes import Call, Case, Cast, Expression, Literal, Name, Operation
from nistor.sql.syntax.placeholders import RUN_TIME
from nistor.sql.syntax.scripts import parse_script
from nistor.sql.syntax.statements import Statement, Unreadable, flatten
from nistor.sql.syntax.tokens import BROKEN, STRING, tokenize

_MAX_LENGTH = 1_000_000
_SPECIFIER = re.compile(r"%[-+ #0']*\d*(?:\.\d+)?[a-zA-Z%]")


def texts(context: Context, node: Expression) -> tuple[str, ...]:
    """Each string that `node` may be, with HOLE for the parts that are not known."""
    if isinstance(node, Literal) and node.type in ("STRING", "INT64"):
        return (node.text.replace(RUN_TIME, HOLE),)
    if isinstance(node, Name) and (variable := context.state.variables.get(node.text.lower())):
        return variable.texts or (HOLE,)
    if isinstance(node, Cast) and node.type.type == "STRING" and not node.format:
        return texts(context, node.value)
    if isinstance(node, Operation) and set(node.operators) == {"||"}:
        return _apply(context, "CONCAT", node.operands)
    if isinstance(node, Case):
        return _any_of(context, [*node.results, node.otherwise or Literal("NULL")])
    if isinstance(node, Call) and node.arguments:
        return _apply(context, node.function, node.arguments)
    return (HOLE,)


def read(text: str) -> tuple[list[Statement], bool]:
    """The statements, with a placeholder for each hole, and whether all of those are values.

    There are none if the holes leave too little to parse.
    """
    if HOLE not in text:
        return parse_script(text), True
    filled = text.replace(HOLE, RUN_TIME)
    clauses: list[Token] = []
    tokens, words = tokenize(filled, clauses)
    if CUT in text or BROKEN in words:
        return [], False
    names = (
        token.text
        for token, word, before in zip(tokens, words, ["", *words], strict=False)
        if word != STRING and before != "@"
    )
    statements = parse_script(filled)
    if any(isinstance(each.action, Unreadable) for each in flatten(statements)):
        return [], False
    return statements, not clauses and not any(RUN_TIME in name for name in names)


def _any_of(context: Context, branches: Sequence[Expression]) -> tuple[str, ...]:
    return few_texts(text for branch in branches for text in texts(context, branch))


def _apply(context: Context, function: str, arguments: Sequence[Expression]) -> tuple[str, ...]:
    if function == "IF":
        return _any_of(context, arguments[1:])
    if function not in ("CONCAT", "FORMAT") and (function, len(arguments)) != ("REPLACE", 3):
        return (HOLE,)
    choices = product(*(texts(context, argument) for argument in arguments))
    return few_texts(_result(function, choice) for choice in islice(choices, MAX_TEXTS + 1))


def _result(function: str, arguments: Sequence[str]) -> str:
    first, *others = arguments
    if function == "REPLACE":
        old, new = others
        if not old or first.count(old) * len(new) > _MAX_LENGTH:
            return HOLE if old else first
        return first + CUT if HOLE in old else first.replace(old, new)
    if sum(map(len, arguments)) > _MAX_LENGTH:
        return HOLE
    if function == "CONCAT":
        return "".join(arguments)
    values = iter(others)

    def fill(match: re.Match[str]) -> str:
        if match[0] == "%%":
            return "%"
        value = next(values, HOLE)
        return value if match[0] in ("%s", "%d", "%i", "%t") else HOLE

    return _SPECIFIER.sub(fill, first)
