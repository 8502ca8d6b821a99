"""An asset as one generation had it, and the steps that take it back to an earlier one.

A version is cut into parts: each fact, and each kind of edge. A step holds only the parts that a
publish replaced, so a change of owner does not store the asset's SQL again.
"""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import batched
from typing import Any, Self, get_origin

import msgspec
from msgspec import Raw, Struct

from nistor.estate.facts import ACTIVITY, Described, Edges, Facts, Feeds
from nistor.store.database import Row, Transaction

Parts = dict[str, Raw]

_ASSETS_AT_ONCE = 250

_EDGE_SHAPES = {field.name: field.type.__args__[0] for field in msgspec.structs.fields(Edges)}
_LISTS = {
    name
    for shape in _EDGE_SHAPES.values()
    for name, kind in shape.__annotations__.items()
    if get_origin(kind) is tuple
}
_ABSENT = Raw(b"null")
_encode = msgspec.json.Encoder(order="deterministic").encode
_parts = msgspec.json.Decoder(Parts)


class Outline(Struct, frozen=True, array_like=True, gc=False):
    """What a walk needs of a version, stored beside its step so that a walk unpacks none."""

    type: str
    name: str
    gaps: str
    feeds: list[Feeds]
    suggests: list[str]
    uses: list[str]  # the assets whose columns its edges start from


class Version(Struct, frozen=True):
    id: str
    type: str
    name: str
    gaps: str  # as the graph holds them
    facts: Facts
    edges: Edges

    @classmethod
    def of_row(cls, row: Row) -> Self:
        """From `read/whole_assets`."""
        edges = Edges(**{kind: list(found) for kind, found in stored_edges(row).items()})
        facts = msgspec.json.decode(row["facts"], type=Facts)
        return cls(row["id"], row["type"], row["name"], row["gaps"], facts, edges)

    @classmethod
    def of_parts(cls, asset_id: str, parts: Parts) -> Self:
        """A part that a later release no longer knows is passed over."""
        whole = _encode({name: part for name, part in parts.items() if part != _ABSENT})
        kind, name, gaps = msgspec.json.decode(parts["card"], type=tuple[str, str, str])
        facts, edges = (msgspec.json.decode(whole, type=Facts), _edges.decode(whole))
        return cls(asset_id, kind, name, gaps, facts, edges)

    @property
    def described(self) -> Described:
        return Described(self.id, self.type, self.name, self.facts)

    def parts(self) -> Parts:
        """Without a query's run counts, or the history would grow with every compile."""
        lasting = {k: v for k, v in self.facts.properties.items() if k not in ACTIVITY}
        parts = _parts.decode(_encode(msgspec.structs.replace(self.facts, properties=lasting)))
        parts["card"] = Raw(_encode([self.type, self.name, self.gaps]))
        for kind in _EDGE_SHAPES:
            if edges := getattr(self.edges, kind):
                parts[kind] = Raw(b"[%s]" % b",".join(sorted(map(_encode, edges))))
        return parts

    def outline(self) -> Outline:
        edges = self.edges
        used = {
            edge.source
            for kind in (edges.derives, edges.influences, edges.named_by)
            for edge in kind
        }
        return Outline(
            self.type,
            self.name,
            self.gaps,
            sorted(edges.feeds),
            sorted(edge.source for edge in edges.suggests),
            sorted({owner for column in used for owner in possible_owners(column)}),
        )


_edges = msgspec.json.Decoder(Edges)
_outlines = msgspec.msgpack.Decoder(Outline)


def stored_edges(row: Row | None) -> dict[str, dict[Any, str]]:
    """By kind, each stored edge as it would be built, with its id in Neo4j."""
    return {
        kind: {
            shape(*(_field(edge, name) for name in shape._fields)): edge["element"]
            for edge in (row[kind] if row else ())
        }
        for kind, shape in _EDGE_SHAPES.items()
    }


def _field(edge: Row, name: str) -> object:
    # The importer leaves out a list that is empty.
    return tuple(edge.get(name) or ()) if name in _LISTS else edge.get(name)


def possible_owners(column: str) -> list[str]:
    """Both an asset's id and a column's path may hold a `#`.

    >>> possible_owners("p.d.t#a"), possible_owners("report:#1#a")
    (['p.d.t'], ['report:', 'report:#1'])
    """
    pieces = column.split("#")
    return ["#".join(pieces[:end]) for end in range(1, len(pieces))]


def published(graph: Transaction, asset_ids: Iterable[str]) -> dict[str, Version]:
    rows = graph.rows("read/whole_assets", ids=list(asset_ids))
    return {row["id"]: Version.of_row(row) for row in rows}


def chunks(items: Sequence[str], size: int = _ASSETS_AT_ONCE) -> Iterator[Sequence[str]]:
    return batched(items, size, strict=False)


def replaced_parts(before: Version, after: Version | None) -> Parts:
    old, new = before.parts(), after.parts() if after else {}
    return {name: old.get(name, _ABSENT) for name in old | new if old.get(name) != new.get(name)}


def step_row(generation: int, asset_id: str, before: Version | None, replaced: Parts) -> Row:
    """For `history/add`. The step of an asset that is new holds nothing."""
    properties: Row = {"generation": generation, "asset": asset_id}
    if before:
        properties |= {"outline": msgspec.msgpack.encode(before.outline()), "undo": pack(replaced)}
    return {"label": "PastAsset", "properties": properties}


def rewound(asset_id: str, latest: Version | None, steps: Iterable[bytes | None]) -> Version | None:
    """The steps come newest first."""
    *_, parts = _undone(latest, steps)
    return Version.of_parts(asset_id, parts) if parts else None


def going_back(
    asset_id: str, latest: Version | None, steps: Iterable[bytes | None]
) -> Iterator[Version]:
    """Every version on the way."""
    return (Version.of_parts(asset_id, parts) for parts in _undone(latest, steps) if parts)


def _undone(latest: Version | None, steps: Iterable[bytes | None]) -> Iterator[Parts]:
    yield (parts := latest.parts() if latest else {})
    for step in steps:
        yield (parts := parts | unpack(step) if step else {})


def pack(value: object) -> bytes:
    return zlib.compress(_encode(value))


def unpack(data: bytes) -> Parts:
    return _parts.decode(zlib.decompress(data))


def unpack_outline(data: bytes) -> Outline:
    return _outlines.decode(data)
