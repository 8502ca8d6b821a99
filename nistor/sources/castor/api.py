"""Fetches Castor's links from its GraphQL API."""

from collections.abc import Iterable
from itertools import batched, count
from typing import Any

from msgspec import Struct

from nistor.errors import SourceError
from nistor.model import Report
from nistor.sources.castor import CastorConfig, Export, report_of
from nistor.sources.common.records import text_in
from nistor.sources.common.web import Http, secret
from nistor.workspace.files import convert

Row = dict[str, Any]

_PAGE_SIZE = 500
_FIELDS = {
    "Lineages": "id parentTableId parentDashboardId childDashboardId",
    "Tables": "id name schema { name database { name } }",
    "Dashboards": "id name url type",
}


class _Page(Struct, rename="camel"):
    total_count: int
    data: list[Any]


class _Reply(Struct):
    data: dict[str, _Page | None] | None = None
    errors: list[Row] | None = None


def read_castor(config: CastorConfig, default_project: str | None) -> Report:
    token = secret(config.token_env).strip()
    if not (token.isascii() and token.isprintable()):
        raise SourceError(f"{config.token_env} holds characters that no token has")
    with Http("Castor", config) as http:
        api = _Api(http, config.url, token)
        links = api.all("Lineages", {"withChildAssetType": "DASHBOARD"})
        ends = ("parentDashboardId", "childDashboardId")
        export = {
            "lineages": links,
            "tables": api.by_id("Tables", (text_in(link, "parentTableId") for link in links)),
            "dashboards": api.by_id(
                "Dashboards", (text_in(link, e) for link in links for e in ends)
            ),
        }
    return report_of(convert(export, Export, "Castor"), default_project)


class _Api:
    def __init__(self, http: Http, url: str, token: str) -> None:
        self._http = http
        self._url = url
        self._token = token

    def by_id(self, what: str, keys: Iterable[str]) -> list[Row]:
        wanted = sorted(filter(None, set(keys)))
        return [
            row
            for page in batched(wanted, _PAGE_SIZE, strict=False)
            for row in self.all(what, {"ids": page})
        ]

    def all(self, what: str, scope: Row) -> list[Row]:
        rows: dict[str, Row] = {}
        for number in count():
            page = self._page(what, scope, number)
            before = len(rows)
            rows |= {text_in(row, "id") or repr(row): row for row in page.data}
            if len(rows) >= page.total_count:
                break
            if len(rows) == before:
                raise SourceError(f"Castor: get{what} gave {before} of {page.total_count} rows")
        return list(rows.values())

    def _page(self, what: str, scope: Row, number: int) -> _Page:
        name = f"get{what}"
        # Inline, since the name of the pagination's type differs between Castor's schemas.
        query = (
            f"query ($scope: Get{what}Scope) {{ "
            f"{name}(scope: $scope, pagination: {{nbPerPage: {_PAGE_SIZE}, page: {number}}}) "
            f"{{ totalCount data {{ {_FIELDS[what]} }} }} }}"
        )
        answer = self._http.send(
            "POST",
            self._url,
            params={"op": name},
            headers={"Authorization": f"Token {self._token}"},
            json={"query": query, "variables": {"scope": scope}},
        )
        if answer.status == 401:
            raise SourceError("Castor refused the token: it has expired or was revoked")
        reply = answer.json(_Reply)
        page = (reply.data or {}).get(name)
        if reply.errors or page is None:
            cause = str((reply.errors or [{}])[0].get("message", "no data"))
            raise SourceError(f"Castor: {name}: {cause.replace(self._token, '...')[:300]}")
        return page
