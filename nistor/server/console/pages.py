"""The console's routes: search, runs, coverage and unused, and the page for an error."""

from collections.abc import Callable
from http import HTTPStatus
from typing import Annotated, Literal
from urllib.parse import quote

from litestar import Router, get
from litestar.params import FromQuery, PathParameter, QueryParameter

from nistor.answers.lineage.assets import coverage
from nistor.answers.lineage.changes import changes_in
from nistor.answers.lineage.search import search
from nistor.answers.usage.unused import unused
from nistor.compiler import directory, runs
from nistor.errors import NotFoundError
from nistor.operations.incidents import list_incidents
from nistor.server.api.inject import Config, Db
from nistor.server.console import operations, sign_in, users
from nistor.server.console.node import node_page
from nistor.server.console.render import Page, PageNumber, Visit, page, page_of, static_file

_HITS = 50
_RUNS = 30
_CHANGES = 200
_MAX_RUN = 2**53


@get("/", sync_to_thread=True)
def search_page(
    request: Visit,
    database: Db,
    q: Annotated[str, QueryParameter(max_length=500)] = "",
    number: PageNumber = 1,
) -> Page:
    found = database.answer(lambda graph: search(graph, q, _HITS, (number - 1) * _HITS))
    estate = None
    if not q.strip() and number == 1:
        estate = database.answer(
            lambda graph: {
                "coverage": coverage(graph),
                "incidents": len(list_incidents(graph)),
            }
        ) | {"status": runs.status(database)}
    return page(request, "search", q=q.strip(), number=number, found=found, estate=estate)


@get("/runs", sync_to_thread=True)
def runs_page(
    request: Visit,
    database: Db,
    before: Annotated[int | None, QueryParameter(ge=1, le=_MAX_RUN)] = None,
) -> Page:
    is_queued = runs.is_requested(database)
    found = runs.recent(database, _RUNS + 1, before)
    older = found[_RUNS - 1].id if len(found) > _RUNS else None
    status = runs.status(database)
    return page(
        request,
        "runs",
        runs=found[:_RUNS],
        before=before,
        older=older,
        state=status,
        is_queued=is_queued and not any(run.status == "running" for run in found[:1]),
    )


@get("/runs/{run_id:int}", sync_to_thread=True)
def run_page(
    request: Visit, database: Db, run_id: Annotated[int, PathParameter(ge=0, le=_MAX_RUN)]
) -> Page:
    run = next(iter(runs.recent(database, 1, before=run_id + 1)), None)
    if run is None or run.id != run_id:
        raise NotFoundError(f"no run has the id {run_id}; only the latest are kept")
    published = run.generation if run.published else None
    changed = published and database.answer(lambda graph: changes_in(graph, published, _CHANGES))
    diagnosed = database.answer(directory.diagnosed)
    return page(request, "run", run=run, changed=changed, diagnosed=diagnosed, most=_CHANGES)


@get("/coverage", sync_to_thread=True)
def coverage_page(
    request: Visit, database: Db, code: FromQuery[str] = "", number: PageNumber = 1
) -> Page:
    found, diagnosed = database.answer(lambda graph: (coverage(graph), directory.diagnosed(graph)))
    problems = [problem for problem in found.diagnostics if code in ("", problem.code)]
    return page(
        request,
        "coverage",
        coverage=found,
        code=code,
        diagnosed=diagnosed,
        listed=page_of(problems, number),
    )


@get("/unused", sync_to_thread=True)
def unused_page(
    request: Visit,
    database: Db,
    settings: Config,
    show: FromQuery[Literal["tables", "only_feed_unused", "columns"]] = "tables",
    prefix: Annotated[str, QueryParameter(max_length=1200)] = "",
    number: PageNumber = 1,
) -> Page:
    found = unused(database, settings.price_per_tib, prefix.strip())
    listed = page_of(getattr(found, show), number)
    return page(request, "unused", found=found, show=show, prefix=prefix.strip(), listed=listed)


def error_page(request: Visit, status: int, detail: str, near: list[str]) -> Page:
    if status == HTTPStatus.UNAUTHORIZED:
        query = request.scope["query_string"].decode("ascii", errors="ignore")
        here = quote(request.scope["path"], safe="/:@*%") + (f"?{query}" if query else "")
        return sign_in.sign_in_form(request, status, here)
    title = HTTPStatus(status).phrase
    return page(request, "error", status, code=status, title=title, detail=detail, near=near)


def console_router(on_error: Callable[[Visit, Exception], Page]) -> Router:
    pages = [
        search_page,
        node_page,
        runs_page,
        run_page,
        coverage_page,
        unused_page,
    ]
    return Router(
        "/",
        route_handlers=[
            *pages,
            *operations.handlers,
            *users.handlers,
            *sign_in.handlers,
            static_file,
        ],
        exception_handlers={Exception: on_error},
        include_in_schema=False,
    )
