"""Puts each change that a user makes through the API in the audit log.

The console acts through the API, so this sees its changes too. Every route that changes anything
for a user has a guard. One that takes in a machine's events opts out with `unaudited=True`.
"""

import logging
from datetime import UTC, datetime
from typing import Any

import msgspec
from litestar import Request
from litestar.concurrency import sync_to_thread
from litestar.enums import ScopeType
from litestar.middleware import ASGIMiddleware
from litestar.types import ASGIApp, Message, Receive, Scope, Send

from nistor.errors import UnavailableError
from nistor.operations.audit import AuditEntry, get_names, save_entry
from nistor.operations.store import new_id

log = logging.getLogger(__name__)

# Of any other field only the name is kept, since it may hold a secret, as a webhook's address does.
_SHOWN = {"title", "name", "label", "status", "role", "node_ids", "targets"}
_SHOWN |= {"column_name", "primary_key", "personal_data", "allow_empty"}
_ID_PARAMETERS = ("incident_id", "rule_id", "token_id")
_MAX_VALUE = 300
_MAX_DETAIL = 2000
_MAX_BODY = 2_000_000


class Audit(ASGIMiddleware):
    scopes = (ScopeType.HTTP,)
    exclude_opt_key = "unaudited"

    async def handle(self, scope: Scope, receive: Receive, send: Send, next_app: ASGIApp) -> None:
        is_read = scope.get("method") in ("GET", "HEAD", "OPTIONS")
        if is_read or not scope["route_handler"].guards:
            await next_app(scope, receive, send)
            return
        request: Request[Any, Any, Any] = Request(scope, receive)
        sent = await request.body()  # the handler gets it from the request's cache
        database, path = request.app.state.database, request.path_params
        names: dict[str, str] = {}
        if ids := [path[key] for key in _ID_PARAMETERS if key in path]:
            # Before the handler, which may delete what they name.
            names = await sync_to_thread(
                database.reading, lambda tx: get_names(tx, ids, path.get("name"))
            )
        held: list[Message] = []

        async def hold(message: Message) -> None:
            held.append(message)

        # The answer waits, so that whoever has it finds the change in the log.
        await next_app(scope, receive, hold)
        answer: list[Any] = held
        if answer[0]["status"] < 300:
            entry = _entry(request, _fields(sent), _fields(answer[1]["body"]), names)
            try:
                await sync_to_thread(database.writing, lambda tx: save_entry(tx, entry))
            except UnavailableError:
                # The change was made, and its answer may hold a token that is shown only once.
                log.error("Could not add to the audit log: %r", entry)
        for message in held:
            await send(message)


def _entry(
    request: Request[Any, Any, Any],
    sent: dict[str, Any],
    answer: dict[str, Any],
    names: dict[str, str],
) -> AuditEntry:
    # What the path does not name has just been made, and the answer names it.
    path = [*request.path_params.values()] or [answer.get("id") or answer.get("name") or ""]
    given = dict(request.query_params.multi_items()) | sent
    given.pop("expected", None)  # the precondition of a PATCH, which changes nothing
    details = [f"{names[id_]} ({id_})" if id_ in names else id_ for id_ in path[1:]]
    details += (f"{k}: {_text(v)}" if k in _SHOWN else k for k, v in given.items())
    if "token" in answer and "id" in answer:
        details.append(answer["id"])
    new_name = answer.get("title") or answer.get("name")
    return AuditEntry(
        id=new_id(),
        at=datetime.now(UTC),
        user=request.user.name,
        action=request.route_handler.handler_name,
        subject=str(path[0]),
        subject_name=new_name if answer.get("id") == path[0] else names.get(path[0]),
        detail="; ".join(details)[:_MAX_DETAIL],
    )


def _fields(body: bytes) -> dict[str, Any]:
    """A long body is an upload, whose fields say nothing of who did what."""
    try:
        return msgspec.json.decode(body, type=dict[str, Any]) if len(body) < _MAX_BODY else {}
    except msgspec.DecodeError, UnicodeDecodeError:
        return {}


def _text(value: object) -> str:
    return (value if isinstance(value, str) else msgspec.json.encode(value).decode())[:_MAX_VALUE]
