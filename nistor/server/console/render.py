"""Renders pages, cuts long lists into pages, and serves the files that they load."""

import hashlib
from collections.abc import Sequence
from contextvars import ContextVar, copy_context
from functools import cache
from inspect import isfunction
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from litestar import Request, Response, get
from litestar.params import FromPath, QueryParameter
from msgspec import Struct

from nistor import ids
from nistor.access.sessions import csrf_token
from nistor.answers.text import place_of
from nistor.compiler.directory import file_and_line
from nistor.errors import NotFoundError
from nistor.estate import remedies
from nistor.server.console import wording
from nistor.server.console.cookies import session_secret
from nistor.server.console.view import View, query_of

Visit = Request[Any, Any, Any]
Page = Response[str]
PageNumber = Annotated[int, QueryParameter(name="page", ge=1, le=100_000)]

_HERE = Path(__file__).parent
_MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "X-Frame-Options": "DENY",
}
PAGE_SIZE = 200

# On a page of the past, every link to a node stays in that time, even from inside a macro.
_as_of: ContextVar[str | None] = ContextVar("as_of", default=None)


def page(request: Visit, template: str, status: int = 200, **values: Any) -> Page:
    secret = session_secret(request)
    context = copy_context()
    context.run(_as_of.set, values["view"].as_of if "view" in values else None)
    user = request.scope.get("user")
    body = context.run(
        _templates().get_template(f"{template}.html").render,
        user=user,
        may=user.permissions if user else (),
        csrf=csrf_token(secret) if secret else None,
        **values,
    )
    return Response(body, status_code=status, media_type="text/html", headers=dict(_HEADERS))


def node_link(node_id: str, **view: Any) -> str:
    view.setdefault("as_of", _as_of.get())
    return ids.console_path(node_id) + View(**view).link().removesuffix("?")


def line_link(node_id: str, file: str | None, line: int | None) -> str:
    """To the node's SQL, at the line that a diagnostic names."""
    anchor = f"#{quote(file_and_line(file, line), safe='/:')}" if file and line else ""
    return node_link(node_id, tab="details") + anchor


@get("/static/{version:str}/{name:str}", exclude_from_auth=True, sync_to_thread=False)
def static_file(version: FromPath[str], name: FromPath[str]) -> Response[bytes]:
    if name not in _files():
        raise NotFoundError("the console has no such file")
    # During an upgrade, a page from one release can ask a backend of another.
    keep = "public, max-age=31536000, immutable" if version == _version() else "no-store"
    media_type = _MEDIA_TYPES[Path(name).suffix]
    return Response(_files()[name], media_type=media_type, headers={"Cache-Control": keep})


@cache
def _files() -> dict[str, bytes]:
    paths = sorted((_HERE / "static").iterdir())
    return {path.name: path.read_bytes() for path in paths if path.suffix in _MEDIA_TYPES}


@cache
def _version() -> str:
    return hashlib.sha256(b"".join(_files().values())).hexdigest()[:12]


@cache
def _templates() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(_HERE / "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        lstrip_blocks=True,
        auto_reload=False,
    )
    filters: list[Any] = [file_and_line, place_of, *filter(isfunction, vars(wording).values())]
    environment.filters |= {function.__name__: function for function in filters}
    environment.globals.update(
        node_link=node_link, line_link=line_link, query=query_of, static=f"/static/{_version()}"
    )
    environment.globals["remedies"] = remedies
    return environment


class Slice(Struct, frozen=True):
    rows: Sequence[Any]
    number: int
    first: int
    total: int

    @property
    def last(self) -> int:
        return self.first + len(self.rows) - 1


def page_of(rows: Sequence[Any], number: int, size: int = PAGE_SIZE) -> Slice:
    """A number past the end gives the last page."""
    number = max(1, min(number, -(-len(rows) // size)))
    start = (number - 1) * size
    return Slice(rows[start : start + size], number, start + 1, len(rows))
