"""A session with MicroStrategy's REST API, and the few calls that lineage needs."""

import json
import re
from contextlib import suppress
from typing import Any, Self
from urllib.parse import quote

from msgspec import Struct

from nistor.errors import SourceError
from nistor.sources.base import OutageError
from nistor.sources.common.records import text_in
from nistor.sources.common.web import Answer, Http, secret
from nistor.sources.microstrategy import MicroStrategyConfig

_LOGIN_MODES = {"standard": 1, "ldap": 16, "api_token": 4096}
_TOKEN = "X-MSTR-AuthToken"
_PAGE_SIZE = 500
_READY = 1
_NO_ROUTE = re.compile(r"(?:HTTP )?(?:404 )?Not Found", re.IGNORECASE)
# Intelligence Server's codes. It sends them with status 500 too, so they count for more than that.
_NOT_IN_METADATA = -2147216373
_NO_SQL = {
    -2147072488: "the cube is not published",
    -2147072542: "the cube is offline",
    -2147212800: "the cube is for dynamic sourcing",
}
_CAUSES = _NO_SQL | {_NOT_IN_METADATA: "not in the metadata", -2147214568: "access is denied"}
_PASSING = (-2147206497, -2147207419)  # a timeout, and a broken connection


class LoginError(SourceError):
    """No later call can work either."""


class NotInMetadataError(SourceError):
    """The object that was asked for, or one that it needs, was deleted."""


class NoSqlError(SourceError):
    """The cube is there, but cannot show its SQL."""


class Named(Struct, frozen=True):
    id: str
    name: str = ""


class Item(Struct, frozen=True, rename="camel"):
    id: str
    name: str = ""
    type: int = 0
    subtype: int = 0
    ext_type: int = 0
    view_media: int = 0
    description: str | None = None
    owner: Named | None = None


class _Listing(Struct, rename="camel"):
    total_items: int
    result: list[Any] = []


class _Search(Struct, rename="camel"):
    id: str
    total_items: int | None = None


class _Definition(Struct):
    datasets: list[Named] = []


class _Instance(Struct, rename="camel"):
    instance_id: str
    status: int = _READY


class _SqlView(Struct, rename="camel"):
    sql_statement: str = ""


class Session:
    """For one thread: a session runs only one metadata search at a time."""

    def __init__(self, config: MicroStrategyConfig) -> None:
        self.library_url = (config.url or "").rstrip("/").removesuffix("/api")
        self._config = config
        self._http = Http("MicroStrategy", config, _is_final)
        self._lacking: set[str] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        # A session that is left open holds one of the user's few.
        with self._http, suppress(SourceError):
            if _TOKEN in self._http.client.headers:
                self._http.send("POST", f"{self.library_url}/api/auth/logout", retry=False)

    def projects(self) -> list[Named]:
        return self._call("GET", "/projects", None).json(list[Named])

    def objects(self, project: str, object_type: int) -> list[Any]:
        """Each is yet to be read as an `Item`."""
        found: dict[str, Any] = {}
        offset = 0
        while True:
            query = {"type": object_type, "offset": offset, "limit": _PAGE_SIZE}
            page = self._call("GET", "/searches/results", project, query).json(_Listing)
            before = len(found)
            found |= {text_in(row, "id") or repr(row): row for row in page.result}
            offset += len(page.result)
            if len(found) >= page.total_items:
                return list(found.values())
            if len(found) == before:
                raise SourceError(f"MicroStrategy listed {before} of {page.total_items} objects")

    def find(self, project: str, object_id: str, object_type: int) -> Item | None:
        """None if it was deleted."""
        try:
            answer = self._call("GET", f"/objects/{object_id}", project, {"type": object_type})
        except NotInMetadataError:
            return None
        # A release that lacks the route answers 404 too, with only the status for a message.
        lacks_route = _NO_ROUTE.fullmatch(text_in(_error(answer), "message"))
        return None if answer.status == 404 and not lacks_route else answer.json(Item)

    def used_by(self, project: str, item: Item, object_type: int, recursive: bool) -> list[Item]:
        """What `item` is built on."""
        query = {
            "domain": 2,
            "usedByObject": f"{item.id};{item.type}",
            "usedByRecursive": recursive,
            "type": object_type,
        }
        search = self._call("POST", "/metadataSearches/results", project, query).json(_Search)
        found: dict[str, Item] = {}
        while search.total_items is None or len(found) < search.total_items:
            query = {"searchId": search.id, "offset": len(found), "limit": _PAGE_SIZE}
            page = self._call("GET", "/metadataSearches/results", project, query).json(list[Item])
            if all(other.id in found for other in page):
                break
            found |= {other.id: other for other in page}
        if len(found) < (search.total_items or 0):
            raise SourceError(f"MicroStrategy listed {len(found)} of {search.total_items} objects")
        return list(found.values())

    def datasets(self, project: str, item: Item, is_dashboard: bool) -> list[Named]:
        path = f"{'/v2/dossiers' if is_dashboard else '/documents'}/{item.id}/definition"
        return self._call("GET", path, project).json(_Definition).datasets

    def cube_sql(self, project: str, item: Item) -> str:
        return (
            self._call("GET", f"/v2/cubes/{item.id}/sqlView", project).json(_SqlView).sql_statement
        )

    def report_sql(self, project: str, item: Item) -> str | None:
        """None if the report waits for the answers to its prompts."""
        path = f"/v2/reports/{item.id}/instances"
        # Without this stage, the report would run against the warehouse.
        stage = {"executionStage": "resolve_prompts"}
        for _ in range(2):
            instance = self._call("POST", path, project, stage).json(_Instance)
            if instance.status != _READY:
                return None
            answer = self._call("GET", f"{path}/{instance.instance_id}/sqlView", project)
            if answer.status != 404:  # an instance dies with its session
                break
        return answer.json(_SqlView).sql_statement

    def model(self, project: str, route: str, key: str) -> dict[str, Any] | None:
        """From the Modeling service. None if the release, or this user, cannot show it."""
        if route in self._lacking:
            return None
        # A metric's tree can end at an embedded object, where its tokens name the fact.
        query = {"showExpressionAs": "tokens" if route == "metrics" else "tree"}
        try:
            answer = self._call("GET", f"/model/{route}/{quote(key, safe='')}", project, query)
        except OutageError, LoginError:
            raise
        except SourceError:
            return None
        if answer.status == 405 or _NO_ROUTE.fullmatch(text_in(_error(answer), "message")):
            self._lacking.add(route)
        return answer.json(dict[str, Any]) if answer.status < 400 else None

    def _call(
        self, method: str, path: str, project: str | None, query: dict[str, Any] | None = None
    ) -> Answer:
        headers = {"X-MSTR-ProjectID": project} if project else {}
        for _ in range(2):
            if _TOKEN not in self._http.client.headers:
                self._log_in()
            url = f"{self.library_url}/api{path}"
            answer = self._http.send(method, url, params=query, headers=headers)
            if answer.status != 401:
                return _unless_refused(answer)
            del self._http.client.headers[_TOKEN]
        raise LoginError("MicroStrategy ended the session as soon as it began")

    def _log_in(self) -> None:
        config = self._config
        body: dict[str, Any] = {"loginMode": _LOGIN_MODES[config.login_mode]}
        if config.login_mode == "api_token":
            body["username"] = secret(config.password_env)
        else:
            body |= {
                "username": secret(config.username_env),
                "password": secret(config.password_env),
            }
        self._http.client.cookies.clear()
        try:
            answer = self._http.send("POST", f"{self.library_url}/api/auth/login", json=body)
        except OutageError as error:
            raise LoginError(str(error)) from None
        if answer.status >= 300 or _TOKEN not in answer.headers:
            raise LoginError(f"MicroStrategy refused the login: HTTP {answer.status}")
        self._http.client.headers[_TOKEN] = answer.headers[_TOKEN]


def _error(answer: Answer) -> dict[str, Any]:
    with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
        body = json.loads(answer.body) if answer.status >= 400 else {}
        return dict(body["errors"][0] if body.get("errors") else body)
    return {}


def _server_code(answer: Answer) -> int | None:
    error = _error(answer)
    codes = (str(error.get(key)) for key in ("iServerCode", "code"))
    return next((int(code) for code in codes if re.fullmatch(r"-\d{1,10}", code)), None)


def _is_final(answer: Answer) -> bool:
    code = _server_code(answer)
    return answer.status == 500 and code is not None and code not in _PASSING


def _unless_refused(answer: Answer) -> Answer:
    code = _server_code(answer)
    if code is None or (code not in _CAUSES and answer.status == 404):
        return answer
    if code in _NO_SQL:
        raise NoSqlError(_NO_SQL[code])
    cause = _CAUSES.get(code, f"HTTP {answer.status}")
    kind = NotInMetadataError if code == _NOT_IN_METADATA else SourceError
    raise kind(f"{answer.subject}: {cause} (iServerCode {code})")
