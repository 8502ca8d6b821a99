"""Compiler runs and coverage."""

import asyncio
import time
from typing import Annotated

from litestar import Response, get, post
from litestar.concurrency import sync_to_thread
from litestar.openapi import ResponseSpec
from litestar.params import FromQuery, PathParameter, QueryParameter
from msgspec import Struct

from nistor.answers.lineage.assets import CoverageAnswer, coverage
from nistor.compiler import runs
from nistor.compiler.runs import Run, request_run
from nistor.errors import NotFoundError
from nistor.server.api.inject import Db, requires

_TAGS = ["Compiler"]
_POLL_SECONDS = 0.05
_MAX_ID = 2**53


class Queued(Struct):
    status: str = "queued"


class RunPage(Struct):
    runs: list[Run]


@post(
    "/compiler/runs",
    tags=_TAGS,
    guards=[requires("compiler:run")],
    status_code=200,
    responses={202: ResponseSpec(Queued, description="The run has not finished yet")},
)
async def request_compile(
    database: Db,
    wait: FromQuery[bool] = False,
    timeout: Annotated[int, QueryParameter(ge=1, le=3600, description="Seconds to wait.")] = 600,
    allow_empty: Annotated[
        bool, QueryParameter(description="Retire what emptied files and folders held.")
    ] = False,
) -> Response[Run | Queued]:
    """Asks for a compile. With `wait`, answers with a run that began after the request."""
    ticket = await sync_to_thread(request_run, database, allow_empty)
    began = time.monotonic()
    while wait and (waited := time.monotonic() - began) < timeout:
        await asyncio.sleep(min(max(_POLL_SECONDS, waited / 50), 1))
        if run := await sync_to_thread(runs.serving, database, ticket):
            return Response(run)
    return Response(Queued(), status_code=202)


@get("/compiler/runs", tags=_TAGS, sync_to_thread=True)
def list_runs(
    database: Db,
    limit: Annotated[int, QueryParameter(ge=1, le=200)] = 20,
    before: Annotated[
        int | None, QueryParameter(ge=1, le=_MAX_ID, description="A run's id.")
    ] = None,
) -> RunPage:
    """Past runs, newest first, with what each changed."""
    return RunPage(runs.recent(database, limit, before))


@get("/compiler/runs/{run_id:int}", tags=_TAGS, sync_to_thread=True)
def get_run(database: Db, run_id: Annotated[int, PathParameter(ge=0, le=_MAX_ID)]) -> Run:
    found = runs.recent(database, 1, before=run_id + 1)
    if not found or found[0].id != run_id:
        raise NotFoundError(f"no run has the id {run_id}")
    return found[0]


@get("/lineage/coverage", tags=_TAGS, sync_to_thread=True)
def get_coverage(database: Db) -> CoverageAnswer:
    """How much of the estate is traced, and what could not be read, with file and line."""
    return database.answer(coverage)
