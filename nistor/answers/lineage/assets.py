"""Looks assets up by id, and tells how much of them is traced."""

from collections.abc import Iterable

import msgspec
from msgspec import Struct, structs

from nistor.compiler.coverage import Coverage
from nistor.estate.facts import Described, Health, StaleSource
from nistor.estate.remedies import get_remedies
from nistor.model import Problem
from nistor.store.database import Generation, Row
from nistor.store.matching import not_found

TABLE_TYPES = frozenset({"table", "view", "materialized_view"})


class AssetDetail(Struct, frozen=True):
    id: str
    type: str
    name: str
    description: str | None
    placeholder: bool
    stale: bool
    sources: tuple[str, ...]
    owners: tuple[str, ...]
    labels: dict[str, str]
    external_url: str | None
    properties: dict[str, str]
    file: str | None
    sql: str | None
    # False if it may have more columns than Nistor knows.
    schema_complete: bool
    diagnostics: tuple[Problem, ...]
    generation: int


def load(graph: Generation, ids: Iterable[str]) -> dict[str, Described]:
    """The assets among `ids` that exist."""
    return {row["id"]: Described.of_row(row) for row in graph.rows("read/assets", ids=list(ids))}


def owners_of(graph: Generation, ids: Iterable[str]) -> dict[str, tuple[str, ...]]:
    """An asset with no owner is left out."""
    return {id_: tuple(owners) for id_, owners in graph.value("read/owners_of", ids=list(ids))}


def get(graph: Generation, node_id: str) -> Described:
    found = load(graph, [node_id])
    if not found:
        raise not_found(graph, node_id)
    return found[node_id]


def describe(graph: Generation, node_id: str) -> AssetDetail:
    return _detail(get(graph, node_id), graph.number)


def describe_current(row: Row) -> AssetDetail:
    """From the row of `read/current_asset`."""
    return _detail(Described.of_row(row["asset"]), row["generation"])


def _detail(asset: Described, generation: int) -> AssetDetail:
    facts = asset.facts
    return AssetDetail(
        id=asset.id,
        type=asset.type,
        name=asset.name,
        description=facts.description,
        placeholder=facts.placeholder,
        stale=facts.stale,
        sources=facts.sources,
        owners=facts.owners,
        labels=facts.labels,
        external_url=facts.url,
        properties=facts.properties,
        file=facts.script.file if facts.script else None,
        sql=facts.script.sql if facts.script else None,
        schema_complete=bool(facts.schema and not facts.schema.open),
        diagnostics=facts.diagnostics,
        generation=generation,
    )


def health(graph: Generation) -> Health:
    return msgspec.json.decode(graph.value("read/health") or "{}", type=Health)


class CoverageAnswer(Coverage, frozen=True, kw_only=True):
    # Of the columns that something writes, the share whose sources are all known.
    traced_share: float | None
    stale_sources: tuple[StaleSource, ...]
    remedies: dict[str, str]  # what to do about each code in `diagnostics_by_code`
    truncated: bool
    generation: int


def coverage(graph: Generation) -> CoverageAnswer:
    stored = msgspec.json.decode(graph.value("read/coverage") or "{}", type=Coverage)
    return CoverageAnswer(
        **structs.asdict(stored),
        traced_share=stored.columns.traced_share,
        stale_sources=health(graph).stale_sources,
        remedies=get_remedies(stored.diagnostics_by_code),
        truncated=sum(stored.diagnostics_by_code.values()) > len(stored.diagnostics),
        generation=graph.number,
    )
