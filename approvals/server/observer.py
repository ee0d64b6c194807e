"""Giving each request an id, counting it, and logging it. Every agent's call passes here, so it does little."""

import logging
import re
import secrets
from collections.abc import Awaitable
from itertools import count
from time import perf_counter

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from approvals.server.logs import request_id
from approvals.service.counters import Counters, waited

_HEADER = b"x-request-id"
_is_usable_id = re.compile(rb"[\w.:=+/-]{1,128}").fullmatch
_LOWEST_LOGGED_STATUS = {"all": 0, "failed": 400, "none": 1000}
_PROBES = ("/healthz", "/readyz", "/metrics")

log = logging.getLogger("approvals.requests")


class Observer:
    def __init__(self, app: ASGIApp, counters: Counters, log_requests: str) -> None:
        self._app = app
        self._counters = counters
        self._lowest_logged_status = _LOWEST_LOGGED_STATUS[log_requests]
        self._id_start = secrets.token_hex(6).encode()
        self._serials = count(1)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began, own_id = perf_counter(), self._id_of(scope)
        # A connection's next request may inherit this one's context, so both are set afresh.
        request_id.set(own_id.decode())
        waited.set(False)

        def observed_send(message: Message) -> Awaitable[None]:
            if message["type"] == "http.response.start":
                route, status, seconds = _route_of(scope), message["status"], perf_counter() - began
                self._counters.count_request("waited" if waited.get() else route, status, seconds)
                if status >= self._lowest_logged_status:
                    _log_request(scope, status, seconds)
                headers = message["headers"]
                # The other side's request id is kept, since that is the one that its support asks for.
                if route not in ("gateway", "connection") or all(name != _HEADER for name, _ in headers):
                    message["headers"] = [*headers, (_HEADER, own_id)]
            return send(message)

        await self._app(scope, receive, observed_send)

    def _id_of(self, scope: Scope) -> bytes:
        headers: list[tuple[bytes, bytes]] = scope["headers"]
        for name, value in headers:
            if name == _HEADER and _is_usable_id(value):
                return value
        return b"%b-%x" % (self._id_start, next(self._serials))


def _route_of(scope: Scope) -> str:
    path = scope["path"]
    if path.startswith("/v1/"):
        if scope["method"] != "POST":
            return "api"
        return "ask" if path.endswith("/actions") else "settle" if path.endswith("/settle") else "api"
    if path.startswith("/connections/") or path == "/mcp":
        return "connection"
    return "gateway" if path.startswith("/gateway/") else "probe" if path in _PROBES else "page"


def _log_request(scope: Scope, status: int, seconds: float) -> None:
    """The query string is left out: it holds searches, and the codes of single sign-on."""
    method, path, client = scope["method"], scope["path"], scope["client"] and scope["client"][0]
    fields = {"method": method, "path": path, "status": status, "ms": round(seconds * 1000, 1), "client": client}
    level = logging.WARNING if status >= 500 else logging.INFO
    log.log(level, "%s %s %d from %s", method, path, status, client, extra={"fields": fields})
