"""The OpenAPI document. No viewer is served, since each one loads its script from a CDN."""

from importlib.metadata import version
from typing import Any

from litestar import Request, Router, get
from litestar.handlers import HTTPRouteHandler
from litestar.openapi import OpenAPIConfig
from litestar.openapi.plugins import JsonRenderPlugin
from litestar.openapi.spec import Components, SecurityScheme

from nistor.server.api.problems import MEDIA_TYPE

_PROBLEM = {
    "type": "object",
    "required": ["type", "title", "status", "detail"],
    "properties": {
        "type": {"type": "string"},
        "title": {"type": "string"},
        "status": {"type": "integer"},
        "detail": {"type": "string"},
        "near_matches": {"type": "array", "items": {"type": "string"}},
    },
}
_TEXT_FORMATS = {kind: {"schema": {"type": "string"}} for kind in ("text/csv", "text/plain")}
_ERROR = {
    "description": "RFC 9457 problem details",
    "content": {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/ProblemDetails"}}},
}


def openapi_config() -> OpenAPIConfig:
    return OpenAPIConfig(
        title="Nistor",
        version=version("nistor"),
        components=Components(security_schemes={"token": SecurityScheme("http", scheme="bearer")}),
        security=[{"token": []}],
        use_handler_docstrings=True,
        operation_id_creator=_operation_id,
        render_plugins=[_Json()],
        openapi_router=Router(
            "/schema", route_handlers=[], opt={"exclude_from_auth": True}, include_in_schema=False
        ),
    )


@get("/openapi.json", exclude_from_auth=True, include_in_schema=False, sync_to_thread=True)
def openapi_document(request: Request[Any, Any, Any]) -> dict[str, Any]:
    return _corrected(request.app.openapi_schema.to_schema())


class _Json(JsonRenderPlugin):
    """The same document at Litestar's usual address, /schema/openapi.json."""

    def render(self, request: Request[Any, Any, Any], openapi_schema: dict[str, Any]) -> bytes:
        return super().render(request, _corrected(openapi_schema))


def _corrected(document: dict[str, Any]) -> dict[str, Any]:
    """Mends what Litestar cannot tell from the handlers' types."""
    schemas = document["components"]["schemas"]
    for schema in schemas.values():
        for field in schema.get("properties", {}).values():
            # It takes the `...` of a constrained tuple for a second type of item.
            match field:
                case {"items": {"oneOf": [item, second]}} if second == {}:
                    field["items"] = item
    schemas["ProblemDetails"] = _PROBLEM
    for path in document["paths"].values():
        for operation in path.values():
            responses = operation["responses"]
            responses.pop("400", None)  # Litestar's own shape of error, which Nistor never sends
            responses["default"] = _ERROR
            if any(parameter["name"] == "format" for parameter in operation.get("parameters", ())):
                responses["200"]["content"] |= _TEXT_FORMATS
    return document


def _operation_id(handler: HTTPRouteHandler, *_: object) -> str:
    return handler.handler_name
