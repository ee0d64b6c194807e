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
        self._held: list[bytes] | None = None

    def join_two_writes(self) -> None:
        """Uvicorn sends a reply's head and its body apart, which wakes the client twice."""
        self._held = []

    def write(self, data: bytes) -> None:
        if self._held is None:
            self._transport.write(data)
        elif self._held:
            self._transport.write(self._held[0] + data)
            self._held = None
        else:
            self._held.append(data)


def wait_options(request: Request, wait_ms: int) -> WaitOptions:
    """Use them only once the body has been read, when the next message is the disconnect."""
    return WaitOptions(wait_ms / 1000, request.scope[LINE].is_closing, request.receive)
