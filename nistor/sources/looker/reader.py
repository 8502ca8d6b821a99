"""Joins the tiles that Looker's API describes to the fields of the workspace's LookML."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from urllib.parse import quote

from msgspec.structs import replace

from nistor import ids
from nistor.errors import SourceError
from nistor.model import Asset, Field, Flaw, Report, Script
from nistor.sources.base import OutageError
from nistor.sources.common.records import BadRecords, combine
from nistor.sources.common.web import Http
from nistor.sources.looker import LookerConfig
from nistor.sources.looker.api import Session, Tile
from nistor.sources.lookml import LookMLFiles
from nistor.sources.lookml.queries import OWN_MODELS, numbered, unread_tile
from nistor.sources.lookml.queries import Tile as Query
from nistor.sources.lookml.views import Views

# An asset's properties. With them, one that has not changed costs no call.
_UPDATED, _TILES = "updated_at", "tiles"


def read_looker(config: LookerConfig, projects: Sequence[LookMLFiles], previous: Report) -> Report:
    bad = BadRecords()
    with Http("Looker", config) as http:
        try:
            assets = list(_assets(Session(config, http), previous, bad))
        except ValueError, ExceptionGroup:
            raise SourceError(
                "Looker: the answer is not in the form that its SDK expects"
            ) from None
    inputs = repr((assets, [project.fingerprint() for project in projects]))
    fingerprint = hashlib.blake2b(inputs.encode()).hexdigest() if assets else ""
    if fingerprint and fingerprint == previous.fingerprint and not bad.report().unread:
        return previous
    views = [project.lookml().views for project in projects] if assets else []
    tiles = {asset.id: json.loads(asset.properties[_TILES]) for asset in assets}
    scripts = []
    for asset in assets:
        with bad.reading(asset.name or asset.id, asset.id):
            fields = tuple(_fields(tiles[asset.id], tiles, views))
            scripts.append(
                Script(asset.id, "", asset.type, asset.name, fields=fields, by_field=True)
            )
    report = combine([Report(tuple(assets), tuple(scripts)), bad.report()])
    return replace(report, fingerprint=fingerprint)


def _assets(session: Session, previous: Report, bad: BadRecords) -> Iterator[Asset]:
    known = {asset.id: asset.properties for asset in previous.assets}
    kinds = (
        ("dashboard", "dashboard", session.dashboards(), session.dashboard_tiles),
        ("look", "report", session.looks(), session.look_tiles),
    )
    for kind, asset_type, rows, fetch in kinds:
        for row in rows:
            key, updated = str(row.id), row.updated_at.isoformat() if row.updated_at else ""
            node = ids.asset_id("looker", kind, key)
            tiles = known.get(node, {}).get(_TILES)
            if not (tiles and updated and updated == known[node].get(_UPDATED)):
                try:
                    tiles = json.dumps(fetch(key))
                except OutageError:
                    raise
                except (SourceError, ValueError, ExceptionGroup) as error:
                    bad.add(row.title or node, error, node)
                    continue
            yield Asset(
                node,
                asset_type,
                row.title,
                row.description or None,
                owners=(row.user_name,) if row.user_name else (),
                url=f"{session.site}/{kind}s/{quote(key, safe='')}",
                properties={_UPDATED: updated, _TILES: tiles},
            )


def _fields(
    tiles: list[Tile], everything: Mapping[str, list[Tile]], views: list[Views]
) -> Iterator[Field]:
    titles = Counter[str]()
    for tile in tiles:
        title = numbered(tile["title"] or "Untitled", titles)
        # A Look can change while the dashboard that shows it does not.
        look = everything.get(ids.asset_id("looker", "look", tile.get("look") or ""), [tile])
        if not (queries := look[0]["queries"]):
            yield unread_tile(title, Flaw("unsupported", f'the tile "{title}" shows no query'))
        for query in (query for query in queries if query.get("model") not in OWN_MODELS):
            heard = [field for view, field in tile.get("listens", ()) if view == query["explore"]]
            yield from _resolved(title, query | {"filters": query["filters"] + heard}, views)


def _resolved(title: str, query: dict[str, str], views: list[Views]) -> Iterator[Field]:
    for each in views:
        for model in (model for model in each.library.models if model.name == query["model"]):
            if renderer := each.renderer(model, query["explore"]):
                yield from Query(each, renderer, title, query, 0).fields()
                return
    message = (
        f'the tile "{title}" needs the explore {query["explore"]} of the model {query["model"]}, '
        "which the workspace's LookML does not have"
    )
    yield unread_tile(title, Flaw("unsupported", message))
