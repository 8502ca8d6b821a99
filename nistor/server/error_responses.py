"""An error is problem details for a program, and a page for a person."""

from typing import Any

from litestar import Response
from litestar.exceptions import MethodNotAllowedException, NotAuthorizedException, NotFoundException

from nistor.access.providers import IAP_HEADER
from nistor.server.api.problems import problem_for
from nistor.server.console.cookies import session_secret
from nistor.server.console.pages import error_page
from nistor.server.console.render import Page, Visit
from nistor.server.middleware.auth import SIGN_IN_HINT

_SIGNED_IN = ("/api/", "/mcp")
_FOR_PROGRAMS = (*_SIGNED_IN, "/health/", "/metrics")


def page_for(request: Visit, error: Exception) -> Page:
    problem = problem_for(request, error)
    details = problem.content
    page = error_page(request, details.status, details.detail, details.near_matches or [])
    page.headers.update(problem.headers)
    return page


def answer_for(request: Visit, error: Exception) -> Response[Any]:
    """Outside the console's own routes, only a browser that has lost its way gets a page."""
    # The router refuses an unknown route before anyone is asked to sign in.
    has_header = "Authorization" in request.headers or IAP_HEADER in request.headers
    is_anonymous = not has_header and not session_secret(request)
    is_unrouted = isinstance(error, NotFoundException | MethodNotAllowedException)
    if is_anonymous and is_unrouted and request.scope["path"].startswith(_SIGNED_IN):
        error = NotAuthorizedException(SIGN_IN_HINT)
    is_browser = "text/html" in request.headers.get("Accept", "")
    if is_browser and not request.scope["path"].startswith(_FOR_PROGRAMS):
        return page_for(request, error)
    return problem_for(request, error)
