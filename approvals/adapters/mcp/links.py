"""The proxy's two ends: its own standard streams, and the server behind it."""

import asyncio
import os
import signal
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any, Protocol

import anyio
import httpx2
from mcp.client.streamable_http import streamable_http_client
from mcp.os.posix.utilities import terminate_posix_process_tree
from mcp.shared import inbound
from mcp.shared.message import ClientMessageMetadata, SessionMessage
from mcp.types import PROTOCOL_VERSION_META_KEY, jsonrpc_message_adapter

from approvals import ApprovalsError
from approvals.adapters.mcp.pipes import PipeLink
from approvals.client.fields import Json

# How long a tool may take is the policy's to say.
_HTTP_TIMEOUT = httpx2.Timeout(30, read=None)
_EXIT_WITHIN_S = 2


class Link(Protocol):
    """JSON-RPC messages as plain data. Each is parsed and written anew, so the other side reads just what we read."""

    def messages(self) -> AsyncIterator[Json]: ...

    async def send(self, message: Json, headers: Callable[[], dict[str, str]] = dict) -> None: ...


class _HttpLink:
    def __init__(self, streams: Sequence[Any]) -> None:
        self._incoming, self._outgoing = streams

    async def messages(self) -> AsyncIterator[Json]:
        with suppress(anyio.ClosedResourceError):
            async for item in self._incoming:
                if isinstance(item, SessionMessage):  # The transport has dealt with anything malformed.
                    yield item.message.model_dump(by_alias=True, exclude_unset=True)

    async def send(self, message: Json, headers: Callable[[], dict[str, str]] = dict) -> None:
        item = SessionMessage(
            jsonrpc_message_adapter.validate_python(message), ClientMessageMetadata(headers=headers())
        )
        with suppress(anyio.ClosedResourceError, anyio.BrokenResourceError):  # The end of `messages` reports that.
            await self._outgoing.send(item)


def to_client() -> Link:
    link = PipeLink(0, 1)
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, link.hang_up)
    return link


@asynccontextmanager
async def to_command(words: Sequence[str], environment: dict[str, str]) -> AsyncIterator[Link]:
    """It is ended as the protocol says: by closing its input, then by SIGTERM, then by SIGKILL."""
    (its_input, outgoing), (incoming, its_output) = os.pipe(), os.pipe()
    try:
        server = await anyio.open_process(
            words, stdin=its_input, stdout=its_output, stderr=None, env=environment, start_new_session=True
        )
    except OSError as error:
        raise ApprovalsError(f"Cannot run {words[0]!a}: {error.strerror}.") from None
    finally:
        os.close(its_input)
        os.close(its_output)
    link = PipeLink(incoming, outgoing)
    try:
        yield link
    finally:
        os.close(outgoing)
        with anyio.move_on_after(_EXIT_WITHIN_S) as patience:
            await link.discard_the_rest()
            await server.wait()
        if patience.cancelled_caught:
            await terminate_posix_process_tree(server, _EXIT_WITHIN_S)


@asynccontextmanager
async def to_url(url: str, headers: Mapping[str, str]) -> AsyncIterator[Link]:
    async with (
        httpx2.AsyncClient(headers=headers, timeout=_HTTP_TIMEOUT) as http,
        streamable_http_client(url, http_client=http, max_sse_event_size=None, keep_open_on_network_error=True) as ends,
    ):
        yield _HttpLink(ends)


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
