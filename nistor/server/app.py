"""The backend: every route, behind one set of middleware."""

import asyncio
import importlib
import pkgutil
import threading
from concurrent.futures import ThreadPoolExecutor

from litestar import Litestar, Router
from litestar.datastructures import State
from litestar.handlers import HTTPRouteHandler
from litestar.middleware import DefineMiddleware

from nistor.access.providers import IdentityAwareProxy, OpenId
from nistor.server import monitoring
from nistor.server.api import routes
from nistor.server.api.inject import dependencies
from nistor.server.api.params import check_spelling
from nistor.server.console.pages import console_router
from nistor.server.console.sign_in import CALLBACK_PATH
from nistor.server.error_responses import answer_for, page_for
from nistor.server.mcp.server import create_server, http_route
from nistor.server.middleware.audit import Audit
from nistor.server.middleware.auth import Authentication
from nistor.server.middleware.limits import RequestLimits
from nistor.server.middleware.path_segments import decode_parameters, keep_segments
from nistor.server.middleware.traffic import Traffic
from nistor.server.openapi import openapi_config, openapi_document
from nistor.settings import Settings
from nistor.store.database import Database


def create_app(
    settings: Settings, database: Database, prepared: threading.Event | None = None
) -> Litestar:
    """`prepared` is set once the database is migrated. Until then, callers get 503."""
    if prepared is None:
        prepared = threading.Event()
        prepared.set()
    registry = monitoring.new_registry(database)
    mcp = create_server(settings, database)

    async def widen_thread_pool() -> None:
        # Handlers mostly wait on Neo4j, and asyncio's own pool is sized by the cores.
        pool = ThreadPoolExecutor(settings.max_in_flight + 4, "request")
        asyncio.get_running_loop().set_default_executor(pool)

    app = Litestar(
        route_handlers=[
            _api(),
            console_router(page_for),
            http_route(mcp, settings),
            *monitoring.handlers,
            openapi_document,
        ],
        dependencies=dependencies(settings, database),
        middleware=[
            decode_parameters,
            DefineMiddleware(Authentication),
            RequestLimits(settings.max_body_bytes),
        ],
        exception_handlers={Exception: answer_for},
        state=State(
            {
                "database": database,
                "settings": settings,
                "prepared": prepared,
                "registry": registry,
                "open_id": OpenId(settings, CALLBACK_PATH) if settings.oidc_client_id else None,
                "proxy": IdentityAwareProxy(settings) if settings.iap_audience else None,
            }
        ),
        on_startup=[widen_thread_pool],
        lifespan=[lambda _: mcp.session_manager.run()],
        request_max_body_size=settings.max_body_bytes,
        openapi_config=openapi_config(),
        logging_config=None,
    )
    # Outside the router, so that it sees the requests that match no route too.
    app.asgi_handler = keep_segments(Traffic(app.asgi_handler, settings.max_in_flight, registry))
    return app


def _api() -> Router:
    """Every route handler in nistor.server.api.routes. A module's name is its OpenAPI tag."""
    routers = []
    for found in pkgutil.iter_modules(routes.__path__):
        module = importlib.import_module(f"{routes.__name__}.{found.name}")
        handlers = [item for item in vars(module).values() if isinstance(item, HTTPRouteHandler)]
        routers.append(Router("/", route_handlers=handlers, tags=[found.name.title()]))
    return Router(
        "/api/v1", route_handlers=routers, before_request=check_spelling, middleware=[Audit()]
    )
