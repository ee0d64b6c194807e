"""The MCP client's HTTP requests, made by the relay: signed in, to the connection's address alone, and never twice."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack

import aiohttp
import httpx2
import msgspec
from yarl import URL

from approvals.connections.credentials import Credentials
from approvals.connections.echoes import Replacer
from approvals.errors import Refusal
from approvals.relay.outbound import Outbound
from approvals.relay.refusals import BadGateway, NotServed, secret_refused
from approvals.service.connections.opening import OpenConnection

# An answer is limited, because the MCP library parses it on the event loop.
MAX_ANSWER_BYTES = 8 * 1024 * 1024
# Cancelling a call and ending a session are courtesies, which must not keep a call from ending at its deadline.
_COURTESY_SECONDS = 2
_OF_THE_HOP = ("host", "connection", "content-length", "accept-encoding")
_PASSED_BACK = ("content-type", "mcp-session-id")
_TURNED_AWAY = (403, 404, 408, 429)


class _Message(msgspec.Struct):
    method: str = ""


class Transport(httpx2.AsyncBaseTransport):
    """The library words every failure alike, so the first is kept in `fault`."""

    def __init__(self, connection: OpenConnection, credentials: Credentials, outbound: Outbound) -> None:
        self._name, self._url = connection.name, URL(connection.target.address, encoded=True)
        self._credentials, self._outbound = credentials, outbound
        self.fault: Refusal | None = None
        self.status = 0
        # How many tool calls the server may have acted on.
        self.calls_sent = 0

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        # Nothing here would read what a server says between calls.
        if request.method == "GET" and "last-event-id" not in request.headers:
            return httpx2.Response(405)
        body = await request.aread()
        method = msgspec.json.decode(body or b"{}", type=_Message).method
        is_courtesy = request.method == "DELETE" or method == "notifications/cancelled"
        try:
            async with asyncio.timeout(_COURTESY_SECONDS if is_courtesy else None):
                return await self._send(request, body, is_call=method == "tools/call")
        except (Refusal, TimeoutError) as fault:
            if is_courtesy:
                return httpx2.Response(202 if method else 204)
            raise self.failed(fault if isinstance(fault, Refusal) else self.broke_off()) from None

    def failed(self, fault: Refusal) -> httpx2.TransportError:
        self.fault = self.fault or fault
        return httpx2.TransportError(fault.code)

    def broke_off(self) -> Refusal:
        return BadGateway("upstream_broke_off", f"The answer from {self._name} broke off.")

    async def _send(self, request: httpx2.Request, body: bytes, *, is_call: bool) -> httpx2.Response:
        own = {name: value for name, value in request.headers.items() if name not in _OF_THE_HOP}
        headers = await self._credentials.signed(request.method, self._url, own | {"accept-encoding": "identity"}, body)
        self.calls_sent += is_call
        async with AsyncExitStack() as parts:
            try:
                answer = await parts.enter_async_context(
                    self._outbound.request(request.method, self._url, headers, body, to=self._name, writes=True)
                )
                self._refuse_unless_taken(answer.status, is_call=is_call)
            except NotServed:
                self.calls_sent -= is_call
                raise
            masking = Replacer(self._credentials.masks)
            shown = {
                name: masking.whole(answer.headers[name].encode(errors="replace"))
                for name in _PASSED_BACK
                if name in answer.headers
            }
            stream = _Body(self, self._name, answer, masking, parts.pop_all())
        return httpx2.Response(answer.status, headers=[(k.encode(), v) for k, v in shown.items()], stream=stream)

    def _refuse_unless_taken(self, status: int, *, is_call: bool) -> None:
        name, self.status = self._name, status if status >= 300 else self.status
        if status == 401:
            self._credentials.forget()
            raise secret_refused(name)
        if 300 <= status < 400:
            kind = NotServed if status in (301, 307, 308) else BadGateway
            raise kind(
                "outside_address", f"{name} answered {status}, a redirect, which is not followed. Tell an admin."
            )
        if is_call and status in _TURNED_AWAY:
            raise NotServed("upstream_refused", f"{name} turned the call away with the status {status}.")


class _Body(httpx2.AsyncByteStream):
    def __init__(
        self, transport: Transport, name: str, answer: aiohttp.ClientResponse, masking: Replacer, parts: AsyncExitStack
    ) -> None:
        self._transport, self._name, self._answer, self._masking, self._parts = transport, name, answer, masking, parts

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        try:
            async for piece in self._answer.content.iter_any():
                if (size := size + len(piece)) > MAX_ANSWER_BYTES:
                    words = f"The answer from {self._name} is larger than {MAX_ANSWER_BYTES // 2**20} MiB."
                    raise self._transport.failed(BadGateway("answer_too_large", words))
                yield self._masking.feed(piece)
        except aiohttp.ClientError:
            raise self._transport.failed(self._transport.broke_off()) from None
        yield self._masking.end()

    async def aclose(self) -> None:
        await self._parts.aclose()
