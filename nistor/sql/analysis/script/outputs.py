"""Tells which bare query of a script each output receives."""

import re
from collections.abc import Sequence

from nistor.model import Output
from nistor.sql.analysis.context import Context
from nistor.sql.syntax.statements import (
    BareQuery,
    Statement,
    Unreadable,
    flatten,
)

_QUERY_START = re.compile(r"\(|(?:SELECT|WITH|FROM)\b", re.IGNORECASE)


def assign_outputs(
    context: Context, statements: Sequence[Statement], outputs: Sequence[Output]
) -> dict[int, list[Output]]:
    """The outputs by the offset of their query."""
    found: dict[int, list[Output]] = {}
    if not outputs:
        return found
    everything = list(flatten(statements))
    starts = [statement.at for statement in everything if is_query(statement)]
    # Text that is not even recognizable as a query was most likely meant to be the one.
    starts = starts or [s.at for s in everything if isinstance(s.action, Unreadable)]
    for output in outputs:
        if output.line is None:
            chosen = starts[-1:]
        else:
            chosen = [at for at in starts if context.line(at) >= output.line][:1]
        for at in chosen:
            found.setdefault(at, []).append(output)
    return found


def is_query(statement: Statement) -> bool:
    if isinstance(statement.action, Unreadable):
        return _QUERY_START.match(statement.text) is not None
    return isinstance(statement.action, BareQuery)
