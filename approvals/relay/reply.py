"""Passing an answer on to the caller as it comes."""

from typing import Protocol

from starlette.requests import Request
from starlette.types import Send

from approvals.errors import Refusal
from approvals.relay.refusals import error_reply
from approvals.service.views.actions import Decision

Headers = list[tuple[bytes, bytes]]

# The last one keeps nginx from buffering a stream.
OWN_HEADERS = [(b"cache-control", b"no-store"), (b"x-content-type-options", b"nosniff"), (b"x-accel-buffering", b"no")]


class Reply(Protocol):
    async def start(self, status: int, headers: Headers) -> None: ...

    async def write(self, body: bytes) -> None:
        """Waits while the caller is behind, so that nothing piles up in memory."""


def id_headers(decision: Decision) -> Headers:
    return [(b"x-approvals-run", decision.run.id.encode()), (b"x-approvals-action", decision.action_id.encode())]


class HttpReply:
    def __init__(self, request: Request, send: Send) -> None:
        self._request, self._send = request, send
        self.started = False

    async def start(self, status: int, headers: Headers) -> None:
        self.started = True
        await self._send({"type": "http.response.start", "status": status, "headers": headers + OWN_HEADERS})

    async def write(self, body: bytes) -> None:
        await self._send({"type": "http.response.body", "body": body, "more_body": True})

    async def end(self, body: bytes = b"") -> None:
        await self._send({"type": "http.response.body", "body": body})

    async def fail(self, fault: Refusal) -> None:
        """An answer that has begun is left unfinished, so the connection drops and half is never taken for whole."""
        if not self.started:
            await error_reply(fault)(self._request.scope, self._request.receive, self._send)
