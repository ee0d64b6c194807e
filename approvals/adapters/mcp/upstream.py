"""The MCP server behind the proxy, and what is learned of it from the messages that pass."""

import asyncio
import uuid
from collections.abc import AsyncIterator
from contextlib import suppress

from mcp.types import HEADER_MISMATCH

from approvals.adapters.mcp.links import Link, routing_headers
from approvals.adapters.mcp.timeouts import CANCELLED, Timeouts
from approvals.client.fields import Json


class Upstream:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._timeouts = Timeouts()
        self._version: str | None = None
        self._tools: dict[str, Json] = {}
        self._noted: dict[object, str] = {}
        self._awaited: dict[object, asyncio.Future[Json]] = {}

    def claimed_effect(self, tool: str) -> str | None:
        """By its annotations. Left out, they mean that a tool may destroy things, and then they settle nothing."""
        match self._tools.get(tool):
            case {"annotations": {"readOnlyHint": True}}:
                return "read"
            case {"annotations": {"destructiveHint": False}}:
                return "write"
        return None

    async def send(self, message: Json) -> None:
        if message.get("method") in ("initialize", "tools/list") and "id" in message:
            self._noted[message["id"]] = message["method"]
        self._timeouts.note_from_client(message)
        await self._link.send(message, lambda: routing_headers(message, self._version, self._tools))

    async def call(self, request: Json, timeout: float, run_seconds: float) -> Json:
        async with self._timeouts.limit(timeout, run_seconds):
            response = await self._exchange(request)
            # Over HTTP some arguments go in headers too, and only a tool's listing says which.
            if response.get("error", {}).get("code") == HEADER_MISMATCH:
                await self._list_tools(request["params"].get("_meta"))
                response = await self._exchange(request)
            return response

    async def _list_tools(self, meta: object) -> None:
        params: Json | None = {"_meta": meta}
        while params:
            request = {"jsonrpc": "2.0", "id": uuid.uuid4().hex, "method": "tools/list", "params": params}
            page = (await self._exchange(request)).get("result", {})
            params = params | {"cursor": page["nextCursor"]} if page.get("nextCursor") else None

    async def _exchange(self, request: Json) -> Json:
        """The server is told if its response is no longer waited for."""
        response = self._awaited[request["id"]] = asyncio.Future[Json]()
        try:
            await self.send(request)
            return await response
        except asyncio.CancelledError:
            response.cancel()
            with suppress(TimeoutError):
                async with asyncio.timeout(1):  # A server that hangs may have stopped reading.
                    await self.send({"jsonrpc": "2.0", "method": CANCELLED, "params": {"requestId": request["id"]}})
            raise

    async def messages(self) -> AsyncIterator[Json]:
        """All that it sends, but for the responses to `call`."""
        async for message in self._link.messages():
            self._timeouts.note_from_server(message)
            if message.get("method") == "notifications/tools/list_changed":
                self._tools.clear()
            answered = None if "method" in message else message.get("id")
            self._learn(self._noted.pop(answered, None), message.get("result"))
            response = self._awaited.pop(answered, None)
            if response is None:
                yield message
            elif not response.done():
                response.set_result(message)

    def _learn(self, method: str | None, result: object) -> None:
        match method, result:
            case "initialize", {"protocolVersion": str(version)}:
                self._version = version
            case "tools/list", {"tools": list(tools)}:
                self._tools |= {str(tool.get("name")): tool for tool in tools if isinstance(tool, dict)}
