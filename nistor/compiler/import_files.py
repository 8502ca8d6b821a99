"""Writes a plan as the CSV files from which Neo4j's importer makes generation 1.

The result equals that of `cypher/publish/`, except that the importer leaves out an empty list.
"""

import csv
import secrets
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from nistor.compiler import diff
from nistor.compiler.cores import in_shares
from nistor.compiler.runs import Delta
from nistor.estate.facts import Derives, Edges, HasColumn
from nistor.estate.nodes import build_edges, describe
from nistor.estate.plan import Plan
from nistor.store.database import Row
from nistor.store.local.importer import LIST_SEPARATOR, MOST_KEY, ImportFiles

_NODES = {
    "Asset": ":ID(Asset) id :LABEL type name facts gaps fingerprint search owners:string[] "
    "counts:long[] placeholder:boolean since:long",
    "Column": ":ID(Column) id path search",
}
_EDGES = {
    "HAS_COLUMN": ":START_ID(Asset) :END_ID(Column) since:long path type position:long status "
    "expression primary_key:boolean policy_tags:string[] tagged:boolean",
    "FEEDS": ":START_ID(Asset) :END_ID(Asset) since:long starred:boolean traced:boolean",
    "SUGGESTS": ":START_ID(Asset) :END_ID(Asset) since:long",
    "DERIVES": ":START_ID(Column) :END_ID(Column) since:long via expression copy:boolean "
    "wrappers:string[] holds_value:boolean line:long disguise",
    "INFLUENCES": ":START_ID(Column) :END_ID(Asset) since:long via clauses:string[] "
    "columns:string[]",
    "NAMED_BY": ":START_ID(Column) :END_ID(Asset) since:long paths:string[] clauses:string[] "
    "lines:long[]",
}
_BOOLEAN = ("false", "true")
_list = LIST_SEPARATOR.join


class _Null(int):
    """`csv` quotes all but numbers, and to the importer only a field without quotes is null."""

    def __str__(self) -> str:
        return ""


_NULL = _Null()


def write_files(plan: Plan, folder: Path, added: Delta) -> ImportFiles:
    """Also counts what they hold into `added`."""
    folder.mkdir()
    for kind, header in (_NODES | _EDGES).items():
        (folder / f"{kind}.csv").write_text(header.replace(" ", ",") + "\n")
    shares = in_shares(partial(_write_share, plan, folder), list(plan.nodes))
    for _, counted, _ in shares:
        added.merge(counted)

    def files(kind: str) -> list[str]:
        return [f"{kind}.csv", *(f"{kind}-{name}.csv" for name, _, _ in shares)]

    return ImportFiles(
        folder,
        nodes={kind: files(kind) for kind in _NODES},
        edges={kind: files(kind) for kind in _EDGES},
        longest=max(longest for _, _, longest in shares),
    )


def _write_share(plan: Plan, folder: Path, asset_ids: Sequence[str]) -> tuple[str, Delta, int]:
    """The name of its files, what they hold, and the length of the longest text in them."""
    name, added, longest = secrets.token_hex(8), Delta(), 0
    with ExitStack() as stack:
        writers = {
            kind: csv.writer(
                stack.enter_context(
                    (folder / f"{kind}-{name}.csv").open("w", encoding="utf-8", newline="")
                ),
                quoting=csv.QUOTE_NONNUMERIC,
                lineterminator="\n",
            )
            for kind in _NODES | _EDGES
        }
        for asset_id in asset_ids:
            asset = describe(plan, asset_id)
            edges = build_edges(plan, asset)
            card = diff.card(asset, edges) | {"fingerprint": plan.fingerprint(asset_id)}
            diff.count_new(asset_id, edges, added)
            longest = max(longest, len(card["facts"]))
            for kind, rows in _rows(card, edges):
                writers[kind].writerows(rows)
    return name, added, longest


def _key(node_id: str) -> int:
    """The importer matches numbers sooner than text. Should two be equal, it fails."""
    return hash(node_id) % MOST_KEY


def _rows(card: Row, edges: Edges) -> Iterator[tuple[str, Iterable[tuple[object, ...]]]]:
    asset = _key(card["id"])
    texts = [card[name] for name in ("id", "label", "type", "name", "facts", "gaps", "fingerprint")]
    lists = (_list(card["owners"]), _list(map(str, card["counts"])))
    yield "Asset", [(asset, *texts, card["search"], *lists, _BOOLEAN[card["placeholder"]], 1)]
    yield (
        "Column",
        [
            (_key(e.column), e.column, e.path, e.path[: diff.SEARCH_LENGTH].lower())
            for e in edges.has_column
        ],
    )
    yield "HAS_COLUMN", [_has_column(asset, e) for e in edges.has_column]
    yield "DERIVES", map(_derives, edges.derives)
    yield (
        "FEEDS",
        [(_key(e.source), asset, 1, _BOOLEAN[e.starred], _BOOLEAN[e.traced]) for e in edges.feeds],
    )
    yield "SUGGESTS", [(_key(e.source), asset, 1) for e in edges.suggests]
    for e in edges.influences:
        yield "INFLUENCES", [(_key(e.source), asset, 1, e.via, _list(e.clauses), _list(e.columns))]
    for n in edges.named_by:
        places = _list(n.paths), _list(n.clauses), _list(map(str, n.lines))
        yield "NAMED_BY", [(_key(n.source), asset, 1, *places)]


def _has_column(asset: int, edge: HasColumn) -> tuple[object, ...]:
    column, path, kind, position, status, expression, is_key, tags = edge
    return (
        *(asset, _key(column), 1, path, kind, position, status),
        _NULL if expression is None else expression,
        *(_BOOLEAN[is_key], _list(tags), "true" if tags else _NULL),
    )


def _derives(edge: Derives) -> tuple[object, ...]:
    source, target, via, expression, copy, wrappers, holds_value, line, disguise = edge
    return (
        *(_key(source), _key(target), 1, via),
        _NULL if expression is None else expression,
        *(_BOOLEAN[copy], _list(wrappers), _BOOLEAN[holds_value]),
        _NULL if line is None else line,
        disguise or _NULL,
    )
