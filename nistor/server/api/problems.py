"""Turns every error into RFC 9457 problem details."""

import logging
from http import HTTPStatus
from typing import Any, Literal, get_args, get_origin

from litestar import Request, Response
from litestar.exceptions import HTTPException, SerializationException
from msgspec import DecodeError, Struct

from nistor import errors
from nistor.formats.validation import describe_validation_error

log = logging.getLogger(__name__)

MEDIA_TYPE = "application/problem+json"

_STATUS = {
    errors.InputError: 400,
    errors.ForbiddenError: 403,
    errors.NotFoundError: 404,
    errors.ConflictError: 409,
    errors.UnavailableError: 503,
    errors.SourceError: 503,
}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "2"}}


class ProblemDetails(Struct, omit_defaults=True):
    type: str
    title: str
    status: int
    detail: str
    near_matches: list[str] | None = None
    conflicts: dict[str, object] | None = None


def problem(status: int, detail: str, near: list[str] | None = None) -> Response[ProblemDetails]:
    printable = detail.encode(errors="replace").decode()
    body = ProblemDetails("about:blank", HTTPStatus(status).phrase, status, printable, near)
    return Response(body, status_code=status, media_type=MEDIA_TYPE, headers=_HEADERS.get(status))


def problem_for(request: Request[Any, Any, Any], error: Exception) -> Response[ProblemDetails]:
    for kind, status in _STATUS.items():
        if isinstance(error, kind):
            near = error.near if isinstance(error, errors.NotFoundError) else None
            response = problem(status, str(error), near)
            if isinstance(error, errors.EditConflictError):
                response.content.conflicts = error.conflicts
            return response
    if isinstance(error, HTTPException) and error.status_code != 500:
        response = problem(error.status_code, _detail(request, error))
        response.headers.update(error.headers or {})
        return response
    if isinstance(error, SerializationException) and isinstance(error.__cause__, DecodeError):
        return problem(400, str(error))
    if isinstance(error, UnicodeError):
        return problem(400, "the request holds text that is not valid Unicode")
    if isinstance(error, OverflowError):
        return problem(400, "a number or time in the request is out of range")
    log.error("Unexpected error", exc_info=error)
    return problem(500, "Nistor failed. Its log has the cause, under this answer's X-Request-Id")


def _detail(request: Request[Any, Any, Any], error: HTTPException) -> str:
    if not isinstance(error.extra, list) or not error.extra:
        return error.detail
    return "; ".join(_fault(request, f.get("key", "body"), f["message"]) for f in error.extra)


def _fault(request: Request[Any, Any, Any], key: str, message: str) -> str:
    """The validator gives a parameter's Python name, and leaves out the values that it takes."""
    parameter = request.route_handler.parsed_fn_signature.parameters.get(key)
    if parameter is None or key == "data":  # `data` is the request's body
        return describe_validation_error(message, "" if key == "data" else key)
    name = getattr(parameter.kwarg_definition, "name", None) or key
    choices = _literals(parameter.annotation)
    hint = f"; give one of {', '.join(choices)}" if choices else ""
    return describe_validation_error(message, name) + hint


def _literals(annotation: Any) -> list[str]:
    if get_origin(annotation) is Literal:
        return [str(value) for value in get_args(annotation)]
    return [value for member in get_args(annotation) for value in _literals(member)]
