"""Where BigQuery's writes come in."""

from functools import partial
from typing import Any

from litestar import Request, Response, post
from litestar.background_tasks import BackgroundTask
from litestar.concurrency import sync_to_thread
from litestar.exceptions import NotAuthorizedException
from litestar.params import RawBody

from nistor.access.roles import User
from nistor.access.signed_tokens import AuthenticationError
from nistor.access.users import authenticate_each
from nistor.errors import UnavailableError
from nistor.formats.jobs import read_jobs
from nistor.ledger.backfill import Backfill, backfill
from nistor.ledger.batcher import Batcher
from nistor.ledger.events import Inbox, Receipt
from nistor.ledger.push_tokens import PushTokens
from nistor.ledger.store import Retention, require_ledger
from nistor.server.api.inject import Config, Db, requires
from nistor.settings import Settings
from nistor.store.database import Database
from nistor.text import decode

_JWT_START = "eyJ"  # `{"` in base64


class _Intake:
    """What one backend's requests share."""

    def __init__(self, database: Database, settings: Settings) -> None:
        self.inbox = Inbox(database)
        self.users: Batcher[str, User | None] = Batcher(partial(authenticate_each, database))
        self.push_tokens = PushTokens(settings)
        self.retention = Retention(settings.ledger_retention_days)


# Outside the common authentication, which knows nothing of Google's tokens.
@post("/ledger/events", exclude_from_auth=True, status_code=200)
async def record_events(request: Request[Any, Any, Any], body: RawBody) -> Response[Receipt]:
    """Takes a BigQuery audit log entry, an array of them, or a Pub/Sub push of one. The token has
    `ledger:write`, or is Google's for the configured account. It answers once all is stored."""
    state = request.app.state
    if "intake" not in state:
        state.intake = _Intake(state.database, state.settings)
    intake: _Intake = state.intake
    from_google = await _authenticate(request, intake)
    require_ledger(state.settings)
    receipt = await intake.inbox.receive(body, pushed=from_google)
    if not intake.retention.take_turn():
        return Response(receipt)
    return Response(receipt, background=BackgroundTask(intake.retention.trim, state.database))


@post("/ledger/jobs", guards=[requires("ledger:write")], status_code=200, sync_to_thread=True)
def backfill_ledger(database: Db, settings: Config, body: RawBody) -> Backfill:
    """The body is an export of `INFORMATION_SCHEMA.JOBS`. Its writes fire no rules."""
    require_ledger(settings)
    export = read_jobs(decode(body, "body"), "body")
    return backfill(database, export, settings.ledger_retention_days)


async def _authenticate(request: Request[Any, Any, Any], intake: _Intake) -> bool:
    """Returns whether the token is Google's."""
    state = request.app.state
    settings: Settings = state.settings
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    token = token.strip()
    if scheme.lower() != "bearer" or not token:
        raise NotAuthorizedException("send the header `Authorization: Bearer TOKEN`")
    if not state.prepared.is_set():
        raise UnavailableError("Neo4j is not answering yet")
    refusal = "the token is unknown or has been revoked"
    # Google's comes first, since checking it needs no query.
    if settings.ledger_push_accounts and token.startswith(_JWT_START) and token.count(".") == 2:
        try:
            await sync_to_thread(intake.push_tokens.verify, token)  # it may fetch the keys
        except AuthenticationError as error:
            refusal = str(error)
        else:
            return True
    user = await intake.users.submit(token)
    if user is None:
        raise NotAuthorizedException(refusal)
    user.require("ledger:write")
    return False
