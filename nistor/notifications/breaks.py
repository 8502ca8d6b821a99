"""Finds the SQL that has broken since the last look at the published graph."""

from msgspec import Struct, json

from nistor.estate.digest import digest
from nistor.model import Problem
from nistor.operations.notices import Notice, post
from nistor.sql.result import FAULTS
from nistor.store.database import Database, Generation, Transaction

_BREAKS = FAULTS | {"syntax_error"}


class _Facts(Struct):
    diagnostics: tuple[Problem, ...] = ()


def post_new_breaks(database: Database) -> None:
    """The first look only takes stock, or an estate's old faults would all be news."""
    number, faults = database.answer(_faults)
    if faults is None:
        return

    def compare(tx: Transaction) -> None:
        (seen,) = tx.rows("notifications/lock")
        if number == seen["generation"] or number != tx.value("read/generation"):
            return  # another scheduler was quicker, or a compile was
        if seen["generation"] is not None:
            known = set(seen["faults"])
            post(tx, *_notices([fault for key, fault in faults.items() if key not in known]))
        tx.rows("notifications/set_seen", generation=number, faults=sorted(faults))

    database.writing(compare)


def _faults(graph: Generation) -> tuple[int, dict[str, tuple[str, Problem]] | None]:
    """None if they have been seen. A fault's key has no line, since an edit above would move it."""
    if graph.number in (0, graph.value("notifications/seen_generation")):
        return graph.number, None
    return graph.number, {
        digest([row["id"], problem.code, problem.message]): (row["id"], problem)
        for row in graph.rows("read/faulty_assets", codes=sorted(_BREAKS))
        for problem in json.decode(row["facts"], type=_Facts).diagnostics
        if problem.code in _BREAKS
    }


def _notices(faults: list[tuple[str, Problem]]) -> list[Notice]:
    by_node: dict[str, list[str]] = {}
    for node_id, problem in faults:
        by_node.setdefault(node_id, []).append(str(problem))
    return [
        Notice(kind="new_break", title=node_id, detail="; ".join(problems), node_ids=(node_id,))
        for node_id, problems in sorted(by_node.items())
    ]
