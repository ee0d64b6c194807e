"""The pages as an ASGI app: Flask on a few threads, and whatever waits on the event loop."""

import string
from contextlib import nullcontext, suppress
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
            # A browser is told by its cookies, so that it holds no thread while it rests.
            cookies = request.headers.get("cookie")
            is_a_page = cookies and request.method == "GET" and not scope["path"].startswith("/static/")
            async with service.shares.loading_page(hash(cookies)) if is_a_page else nullcontext():
                await flask(inner, replay, send)

    routes = [
        Route("/live", LiveUpdates(service, app).stream),
        Route("/audit/export", AuditDownload(service, app).stream),
    ]
    return Router(routes, redirect_slashes=False, default=RequestBodyLimitMiddleware(pages, MAX_FORM_BYTES))
