"""The pages as an ASGI app: Flask on a few threads, and whatever waits on the event loop."""

import string
from contextlib import suppress
from typing import Any
from urllib.parse import quote, urlsplit

from a2wsgi import WSGIMiddleware
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.routing import Route, Router
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from approvals.service.service import Service
from approvals.web.app import create_app
from approvals.web.audit_download import AuditDownload
from approvals.web.live import LiveUpdates

MAX_FORM_BYTES = 256 * 1024
_THREADS = 8


def create_site(service: Service) -> ASGIApp:
    app: Any = create_app(service)
    flask: Any = WSGIMiddleware(app, workers=_THREADS)
    prefix = urlsplit(service.context.settings.public_url).path

    async def pages(scope: Scope, receive: Receive, send: Send) -> None:
        # The body is read here, so that a slow sender holds no thread.
        with suppress(ClientDisconnect):
            request = Request(scope, receive)
            body = await request.body()

            async def replay() -> Message:
                return {"type": "http.request", "body": body}

            query = quote(scope["query_string"], safe=string.punctuation).encode()
            inner = {**scope, "root_path": prefix, "path": prefix + scope["path"], "query_string": query}
            await flask(inner, replay, await _paced(service, request, send))

    routes = [
        Route("/live", LiveUpdates(service, app).stream),
        Route("/audit/export", AuditDownload(service, app).stream),
    ]
    return Router(routes, redirect_slashes=False, default=RequestBodyLimitMiddleware(pages, MAX_FORM_BYTES))


async def _paced(service: Service, request: Request, send: Send) -> Send:
    """Waits for this browser's turn without holding a thread. Browsers are told apart by their cookies."""
    cookies = request.headers.get("cookie")
    if not cookies or request.method != "GET" or request.scope["path"].startswith("/static/"):
        return send
    charge = await service.shares.turn_for_page(hash(cookies))

    async def charging(message: Message) -> None:
        if message["type"] == "http.response.start":
            charge()
        await send(message)

    return charging
