"""The proxy's two ends, on the MCP library's transports: its own standard streams, and the server behind it."""

import asyncio
import math
import signal
import threading
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any, cast

import anyio
import httpx2
from mcp import StdioServerParameters, stdio_client, stdio_server
from mcp.client.streamable_http import streamable_http_client
from mcp.shared import inbound
from mcp.shared.message import ClientMessageMetadata, SessionMessage
from mcp.types import PROTOCOL_VERSION_META_KEY, jsonrpc_message_adapter

from approvals import ApprovalsError
from approvals.client.fields import Json

# How long a tool may take is the policy's to say.
_HTTP_TIMEOUT = httpx2.Timeout(30, read=None)


class Link:
    """JSON-RPC messages as plain data. Each is parsed and written anew, so the other side reads just what we read."""

    def __init__(self, streams: Sequence[Any]) -> None:
        self._incoming, self._outgoing = streams

    async def messages(self) -> AsyncIterator[Json]:
        with suppress(anyio.ClosedResourceError):
            async for item in self._incoming:
                if isinstance(item, SessionMessage):  # The transport has dealt with anything malformed.
                    yield item.message.model_dump(by_alias=True, exclude_unset=True)

    async def send(self, message: Json, headers: dict[str, str] | None = None) -> None:
        item = SessionMessage(jsonrpc_message_adapter.validate_python(message), ClientMessageMetadata(headers=headers))
        with suppress(anyio.ClosedResourceError, anyio.BrokenResourceError):  # The end of `messages` reports that.
            await self._outgoing.send(item)


@asynccontextmanager
async def to_client() -> AsyncIterator[Link]:
    """The library's own reader cannot be stopped while the client keeps quiet, so it is fed from a daemon thread."""
    loop = asyncio.get_running_loop()
    feed, lines = anyio.create_memory_object_stream[str](math.inf)

    def read() -> None:
        with suppress(RuntimeError), open(0, encoding="utf-8", errors="replace", closefd=False) as stdin:
            for line in stdin:
                loop.call_soon_threadsafe(feed.send_nowait, line)
            loop.call_soon_threadsafe(feed.close)

    threading.Thread(target=read, daemon=True).start()
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        loop.add_signal_handler(number, feed.close)
    async with lines, stdio_server(cast(Any, lines)) as (incoming, outgoing), outgoing:
        try:
            yield Link((incoming, outgoing))
        finally:
            feed.close()
            async for _ in incoming:
                pass


@asynccontextmanager
async def to_command(words: Sequence[str], environment: dict[str, str]) -> AsyncIterator[Link]:
    server = StdioServerParameters(command=words[0], args=list(words[1:]), env=environment)
    async with AsyncExitStack() as parts:
        try:
            streams = await parts.enter_async_context(stdio_client(server))
        except OSError as error:
            raise ApprovalsError(f"Cannot run {words[0]!a}: {error.strerror}.") from None
        yield Link(streams)


@asynccontextmanager
async def to_url(url: str, headers: Mapping[str, str]) -> AsyncIterator[Link]:
    async with (
        httpx2.AsyncClient(headers=headers, timeout=_HTTP_TIMEOUT) as http,
        streamable_http_client(url, http_client=http, max_sse_event_size=None, keep_open_on_network_error=True) as ends,
    ):
        yield Link(ends)


def routing_headers(message: Json, agreed_version: str | None, tools: Mapping[str, Json]) -> dict[str, str]:
    """What HTTP repeats outside the body, and a client on standard streams does not send."""
    method, params = message.get("method", ""), message.get("params") or {}
    meta = params.get("_meta")
    version = meta.get(PROTOCOL_VERSION_META_KEY) if isinstance(meta, dict) else None
    if not isinstance(version, str):
        return {inbound.MCP_PROTOCOL_VERSION_HEADER: agreed_version} if agreed_version else {}
    named = {inbound.MCP_PROTOCOL_VERSION_HEADER: version, inbound.MCP_METHOD_HEADER: method}
    name = params.get(inbound.NAME_BEARING_METHODS.get(method))
    if isinstance(name, str):
        named[inbound.MCP_NAME_HEADER] = name
    headers = {header: inbound.encode_header_value(value) for header, value in named.items()}
    schema = tools.get(params["name"], {}).get("inputSchema") if method == "tools/call" else None
    if schema and inbound.find_invalid_x_mcp_header(schema) is None:
        headers |= inbound.mcp_param_headers(inbound.x_mcp_header_map(schema), params.get("arguments") or {})
    return headers
