"""A request's network connection, for two things that are slow to do through ASGI, on every agent's call."""

import asyncio

from starlette.requests import Request

from approvals.service.waiting import WaitOptions

# Where the server puts it in a request's scope.
LINE = "approvals.line"


class Line:
    """It stands in for the transport that Uvicorn writes replies to."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self.close, self.is_closing = transport.close, transport.is_closing
        self._holds_next, self._held = False, b""

    def join_two_writes(self) -> None:
        """Uvicorn sends a reply's head and its body apart, which wakes the client twice."""
        self._holds_next = True

    def write(self, data: bytes) -> None:
        if self._holds_next:
            self._holds_next, self._held = False, data
        else:
            self._transport.write(self._held + data)
            self._held = b""


def wait_options(request: Request, wait_ms: int) -> WaitOptions:
    """Use them only once the body has been read, when the next message is the disconnect."""
    return WaitOptions(wait_ms / 1000, request.scope[LINE].is_closing, request.receive)
