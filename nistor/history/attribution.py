"""Selects, among the edits of a file, those that made a change."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NamedTuple

from nistor.sql.keywords import RESERVED

# Returns what a change concerns, given a file's text, or None if that text cannot be read.
GetState = Callable[[str], Hashable | None]


class TextEdit(NamedTuple):
    before: str
    after: str


def select_causes(edits: Sequence[TextEdit], get_state: GetState) -> list[int]:
    """Return the indexes of the `edits`, oldest first, that changed the state and still stand."""
    causes: list[tuple[Hashable, list[int]]] = []  # each with the state before it
    for run in _group_until_readable(edits, get_state):
        before, after = get_state(edits[run[0]].before), get_state(edits[run[-1]].after)
        earlier_states = [state for state, _ in causes]
        if after is not None and after in earlier_states:  # a revert
            del causes[earlier_states.index(after) :]
        elif before != after:
            causes.append((before, _drop_syntax_edits(edits, run)))
    return [index for _, indexes in causes for index in indexes]


def _group_until_readable(edits: Sequence[TextEdit], get_state: GetState) -> Iterator[range]:
    start = 0
    for end, edit in enumerate(edits, 1):
        if end == len(edits) or get_state(edit.after) is not None:
            yield range(start, end)
            start = end


def _drop_syntax_edits(edits: Sequence[TextEdit], run: range) -> list[int]:
    """The revisions inside `run` do not parse, so only their tokens can be compared.

    An edit counts if it added or removed a name or a literal that the whole run added or removed.
    If the run changed none, keywords and operators decide.
    """
    total = _diff_tokens(TextEdit(edits[run[0]].before, edits[run[-1]].after))
    operands = {(sign, t) for sign, t in total if re.match(r"\w", t) and t not in RESERVED}
    return [index for index in run if _diff_tokens(edits[index]) & (operands or total)] or list(run)


def _diff_tokens(edit: TextEdit) -> set[tuple[str, str]]:
    before, after = (Counter(re.findall(r"\w+|\S", text.upper())) for text in edit)
    return {("+", token) for token in after - before} | {("-", token) for token in before - after}
