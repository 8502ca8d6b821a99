"""Looker's SDK, and the few calls that lineage needs."""

import json
import re
from collections.abc import Callable, Iterator, MutableMapping, Sequence
from typing import Any

from looker_sdk.rtl import api_settings, auth_session, auth_token, serialize, transport
from looker_sdk.sdk.api40 import methods, models

from nistor.errors import SourceError
from nistor.sources.common.web import Http, secret
from nistor.sources.looker import LookerConfig
from nistor.sources.lookml.queries import slim

# A tile's `title`, and its `queries` or the `look` that it shows.
Tile = dict[str, Any]

_PAGE_SIZE = 500
_LISTED = "id,title,description,updated_at,user_name"
_QUERY = "model,view,fields,pivots,fill_fields,filters,sorts,filter_expression,dynamic_fields"


class _Settings(api_settings.ApiSettings):
    """From `nistor.toml` and its variables, and never from a `looker.ini`."""

    def __init__(self, config: LookerConfig) -> None:
        self._config = config
        super().__init__(filename="")

    def read_config(self) -> api_settings.SettingsConfig:
        return {
            "base_url": re.sub(r"(/api(/4\.0)?)?/*$", "", self._config.url),
            "client_id": secret(self._config.client_id_env),
            "client_secret": secret(self._config.client_secret_env),
        }


class _Transport(transport.Transport):
    """The SDK's own has no retries. And given an error, the SDK asks Looker's CDN about it."""

    def __init__(self, http: Http, forget_token: Callable[[], None]) -> None:
        self._http, self._forget_token = http, forget_token

    @classmethod
    def configure(cls, settings: transport.PTransportSettings) -> transport.Transport:
        raise TypeError("it is made from a client")

    def request(
        self,
        method: transport.HttpMethod,
        path: str,
        query_params: MutableMapping[str, str] | None = None,
        body: bytes | None = None,
        authenticator: transport.TAuthenticator = None,
        transport_options: transport.TransportOptions | None = None,
    ) -> transport.Response:
        for _ in range(2):
            headers = dict((transport_options or {}).get("headers", {}))
            headers |= authenticator({}) if authenticator else {}
            answer = self._http.send(
                method.name, path, params=query_params, content=body, headers=headers
            )
            if answer.status != 401 or not authenticator:
                break
            self._forget_token()
        data = answer.json(list if path.endswith("/search") else dict)
        return transport.Response(True, json.dumps(data).encode(), transport.ResponseMode.STRING)


class Session:
    def __init__(self, config: LookerConfig, http: Http) -> None:
        settings = _Settings(config)
        sender = _Transport(http, lambda: setattr(auth, "token", auth_token.AuthToken()))
        auth = auth_session.AuthSession(settings, sender, serialize.deserialize40, "4.0")
        self._sdk = methods.Looker40SDK(
            auth, serialize.deserialize40, serialize.serialize40, sender, "4.0"
        )
        # Older instances serve the API on a port of its own.
        self.site = settings.base_url.removesuffix(":19999")

    def dashboards(self) -> list[models.Dashboard]:
        """Not those that are LookML files."""
        return _pages(lambda **page: self._sdk.search_dashboards(deleted="false", **page))

    def looks(self) -> list[models.Look]:
        return _pages(lambda **page: self._sdk.search_looks(deleted=False, **page))

    def look_tiles(self, look: str) -> list[Tile]:
        found = self._sdk.look(look, fields=f"title,query({_QUERY})")
        return [{"title": found.title, "queries": [_query(found.query)] if found.query else []}]

    def dashboard_tiles(self, dashboard: str) -> list[Tile]:
        found = self._sdk.dashboard(dashboard, fields="dashboard_elements,dashboard_filters")
        tiles = [tile for each in found.dashboard_elements or () if (tile := self._tile(each))]
        for each in found.dashboard_filters or ():
            if each.dimension:
                query = {"model": each.model, "explore": each.explore, "filters": [each.dimension]}
                tiles.append({"title": f"Filter {each.name}", "queries": [query]})
        return tiles

    def _tile(self, element: models.DashboardElement) -> Tile | None:
        maker = element.result_maker
        shown = element.query or (maker and maker.query) or (element.look and element.look.query)
        merged = element.merge_result_id or (maker and maker.merge_result_id)
        queries = list(self._merged(merged)) if merged else [_query(shown)] if shown else []
        listens = [
            [each.view, listen.field]
            for each in (maker and maker.filterables) or ()
            for listen in each.listen or ()
        ]
        if not (queries or element.look_id or (maker and maker.sql_query_id)):
            return None  # text, or a button
        title = element.title or (element.look and element.look.title) or f"Tile {element.id}"
        return {"title": title, "queries": queries, "look": element.look_id, "listens": listens}

    def _merged(self, merge: str) -> Iterator[dict[str, Any]]:
        for source in self._sdk.merge_query(merge, fields="source_queries").source_queries or ():
            yield _query(self._sdk.query(source.query_id or source.query_slug or "", fields=_QUERY))


def _query(query: models.Query) -> dict[str, Any]:
    return slim({key: getattr(query, key) for key in _QUERY.split(",")} | {"explore": query.view})


def _pages[Row: (models.Dashboard, models.Look)](
    fetch: Callable[..., Sequence[Row]],
) -> list[Row]:
    """A server may give shorter pages than it is asked for, so only an empty one is the end."""
    found: dict[str | None, Row] = {}
    offset = 0
    while page := fetch(fields=_LISTED, sorts="id", limit=_PAGE_SIZE, offset=offset):
        if all(row.id in found for row in page):
            raise SourceError("Looker gives the same page again")
        found |= {row.id: row for row in page}
        offset += len(page)
    return list(found.values())
